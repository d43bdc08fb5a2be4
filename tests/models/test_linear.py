"""What lm does beyond R."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close


def notes_of(fit):
    return " ".join(str(fit.summary()).partition("Notes:")[2].split())


def test_the_summary_adds_what_r_leaves_out(cars):
    cars.loc[[0, 1], "HP"] = np.nan
    cars["Tons"] = cars.Weight / 2000
    text = notes_of(lk.lm("Fuel ~ Weight + Tons + Type + log(HP) + Reliability", cars))
    assert "Baseline level: Type = Compact." in text
    assert "Tons is aliased: it repeats Weight." in text
    assert "cost 13 of 60 rows: Reliability (11) and HP (2)." in text
    assert "uncentred" in notes_of(lk.lm("Fuel ~ 0 + Weight", cars))
    assert "still costs rows: Reliability" in notes_of(lk.lm("Fuel ~ Weight - Reliability", cars))
    assert "perfect" in notes_of(lk.lm("Tons ~ Weight", cars))
    assert not notes_of(lk.lm("Fuel ~ Weight", cars))


def test_an_offset_explains_nothing(cars):
    with_offset = lk.lm("Fuel ~ Weight + offset(HP / 50)", cars)
    assert_close(with_offset.glance(), lk.lm("I(Fuel - HP / 50) ~ Weight", cars).glance())


def test_a_row_of_zero_weight_has_no_say(cars):
    cars.loc[0, ["Fuel", "Weight"]] = 1e30, 10**15
    fit = lk.lm("Fuel ~ Weight", cars, weights=cars.index > 0)
    assert_close(fit.glance(), lk.lm("Fuel ~ Weight", cars[1:]).glance())


def test_a_constant_response(cars):
    fit = lk.lm("Fuel ~ Weight", cars.assign(Fuel=0.1))
    assert_close(fit.coef, [0.1, 0])
    assert np.isnan(fit.r_squared)
    assert "perfect" in notes_of(fit)


def test_a_prediction_that_is_not_estimable_warns(cars):
    fit = lk.lm("Fuel ~ Weight + Tons", cars.assign(Tons=cars.Weight / 2000))
    with pytest.warns(lk.FitWarning, match="training range"):  # and of nothing else
        fit.predict({"Weight": [1e6], "Tons": [500]})
    with pytest.warns(lk.FitWarning, match="not estimable for row 1.*Tons"):
        fit.predict({"Weight": [3000, 3000], "Tons": [1.5, 1.501]})
    with pytest.warns(lk.FitWarning, match="not estimable"):
        lk.lm("Fuel ~ Type * Country", cars).predict({"Type": "Van", "Country": "Korea"})


def test_own_rows_with_a_level_that_was_dropped_predict_as_missing(cars):
    cars.loc[cars.Type == "Van", "Fuel"] = np.nan
    assert lk.lm("Fuel ~ Type", cars).predict().isna().equals(cars.Fuel.isna())


def test_prediction_intervals_of_a_weighted_fit(cars):
    fit = lk.lm("Fuel ~ Weight", cars, weights="HP")
    own = fit.predict(interval="prediction")
    pd.testing.assert_frame_equal(fit.predict(cars, interval="prediction", weights="HP"), own)
    scaled = fit.update(weights=cars.HP * 1000).predict(interval="prediction")
    pd.testing.assert_frame_equal(scaled, own)
    with pytest.warns(lk.FitWarning, match="weight 1"):
        fit.predict(cars, interval="prediction")


def test_update(cars):
    fit = lk.lm("Fuel ~ Weight + C(Type)", cars, weights=cars.HP.to_numpy())
    assert_close(fit.update(data=cars[9:]).coef, lk.lm(fit.formula, cars[9:], weights="HP").coef)
    assert_close(fit.update(weights=None).coef, lk.lm(fit.formula, cars).coef)
    with pytest.raises(lk.FormulaError, match="'Weight'"):
        fit.update(". ~ . - Wieght")
    with pytest.warns(lk.FitWarning, match=r"nothing was removed.*C\(Type\)"):
        fit.update(". ~ . - Type")
    with pytest.raises(lk.DataError, match="labels of weights"):
        fit.update(data=cars[9:].reset_index())
    with pytest.raises(TypeError, match="'weights'"):
        fit.update(wieghts="HP")


def test_results_are_copies(cars):
    fit = lk.lm("Fuel ~ Weight", cars)
    before = str(fit.summary())
    for result in (fit.coef, fit.se, fit.residuals, fit.fitted, fit.vcov, fit.tidy()):
        result.iloc[0] = 99
    assert str(fit.summary()) == before


def test_text_of_users_stays_text_in_html(cars):
    cars["<i>"] = np.where(cars.HP > 120, "<script>", "$a&b$")
    html = lk.lm("Fuel ~ `<i>`", cars).summary()._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    assert "<i>" not in html


def test_a_printed_summary_loads_no_heavy_library():
    program = (
        "import sys, lmkit as lk; print(lk.lm('Fuel ~ HP + C(Type)', lk.load('cars')).summary());"
        "print(*sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", program], capture_output=True, check=True
    )
    heavy = {"scipy.stats", "scipy.interpolate", "matplotlib", "statsmodels", "numba", "narwhals"}
    assert heavy.isdisjoint(done.stdout.decode().split())


@pytest.mark.parametrize(
    "make",
    [
        lambda d: lk.lm("Fuel ~ log(abs(HP)) + Weight", d),
        lambda d: lk.glm("Fuel ~ poly(HP, 2)", d, family="gaussian"),
        lambda d: lk.discriminant("Type ~ HP", d),
        lambda d: lk.step(lk.lm("Fuel ~ HP", d)),
    ],
)
def test_a_prediction_from_a_wild_value_warns(cars, make):
    fit, width = make(cars), cars.HP.max() - cars.HP.min()
    new = cars[:2].set_axis(["a", "b"]).assign(Fuel=1.5)
    fit.predict(new.assign(HP=[cars.HP.min() - 9.9 * width, cars.HP.max() + 9.9 * width]))
    for call in (fit.predict, lambda rows: lk.evaluate(fit, test=rows)):
        with pytest.warns(lk.FitWarning, match="HP is -9999 in row 'b', where the fit saw 63 to"):
            call(new.assign(HP=[100, -9999]))


def test_a_wild_value_that_cannot_run_off_does_not_warn(cars):
    new = {"HP": [-9999], "Weight": [1e-3]}
    for fit in (lk.lm("Fuel ~ I(HP > 99) + offset(log(Weight))", cars), lk.knn("Fuel ~ HP", cars)):
        assert fit.predict(new).notna().all()
