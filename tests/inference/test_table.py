"""`table`."""

import csv
import io
import re

import numpy as np
import pytest

import lmkit as lk
from tests.reference import assert_close
from tests.storage.kinds import ENV, KINDS, fitted


def cells(table):
    """Each labelled row of the printed table."""
    rows = (re.split(r"\s{2,}", line) for line in table.to_text().splitlines())
    return {label: rest for label, *rest in rows if label and rest}


def records(table):
    return {(term, name): rest for term, name, *rest in csv.reader(io.StringIO(table.to_csv()))}


def test_rows_are_kept_omitted_ordered_and_labelled(cars):
    fit = lk.lm("Fuel ~ Weight + HP + Type", cars)
    labels = {"Type": "Body", "HP": "Power", "n": "Cars"}
    table = lk.table(fit, keep=["HP", "Type", "^W"], omit="TypeS", labels=labels)
    expected = ["Power", "Body: Large", "Body: Medium", "Body: Van", "Weight", "Cars"]
    assert list(cells(table))[1:7] == expected
    with pytest.raises(lk.DataError, match=r"'Wieght'.*Weight"):
        lk.table(fit, omit="Wieght")


def test_an_interaction_is_one_row(cars):
    found = cells(lk.table(lk.lm("Fuel ~ HP * Type", cars), lk.lm("Fuel ~ Type * HP", cars)))
    assert len([name for name in found if ":" in name]) == 5
    assert len(set(found["HP:TypeVan"])) == 1 < len(found["HP:TypeVan"])


def test_numbers_stand_on_the_point_with_no_exponent(cars):
    lines = lk.table(lk.lm("Fuel ~ Price + HP", cars)).to_text().splitlines()[4:10]
    assert len({line.rindex(".") for line in lines}) == 1
    assert not re.search(r"\de", "".join(lines))


def test_ratios_intervals_and_stars(cars):
    fit, plain = lk.glm("I(Fuel > 4) ~ HP", cars, family="binomial"), lk.lm("Fuel ~ HP", cars)
    found = records(lk.table(fit, plain, exponentiate=True, intervals=0.9))
    assert_close(np.float64(found["HP", "estimate"]), [np.exp(fit.coef.HP), plain.coef.HP])
    assert_close(float(found["HP", "upper"][0]), np.exp(fit.confint(0.9).upper.HP))
    assert found["Shown", ""] == ["odds ratio", "coefficient"]
    assert found["Class", ""] == ["TRUE", ""]
    error = records(lk.table(fit, exponentiate=True))["HP", "std_error"][0]
    assert_close(float(error), np.exp(fit.coef.HP) * fit.se.HP)
    assert "*" not in str(lk.table(fit, stars=False))
    p = fit.tidy().p_value.HP
    assert cells(lk.table(fit, stars=(p / 2, 2 * p, 3 * p)))["HP"][0].count("*") == 2


@pytest.mark.filterwarnings("ignore::lmkit.FitWarning")
def test_every_model_with_coefficients_stands_in_one_table(tmp_path):
    models = {name: fitted(name) for name in KINDS if not name.startswith(("knn", "tree"))}
    found = {
        key: dict(zip(models, row, strict=True)) for key, row in records(lk.table(models)).items()
    }
    assert found["Clusters", ""]["lm_absorbed"] == "6, 8"
    assert found["Absorbed", ""]["lm_absorbed"] == "Type, band:usa"
    assert_close(float(found["SD residual", ""]["lmer"]), models["lmer"].sigma)
    assert_close(float(found["HP", "estimate"]["discriminant"]), models["discriminant"].coef.HP)
    loaded = {}
    for name, model in models.items():
        model.save(tmp_path / name)
        loaded[name] = lk.load_model(tmp_path / name, env=ENV)
    assert str(lk.table(loaded, intervals=True)) == str(lk.table(models, intervals=True))


def test_latex_and_csv(cars):
    table = lk.table({"=1+1": lk.lm("Mileage ~ Weight", cars)}, labels={"Weight": "@w"})
    latex = table.to_latex()
    assert all(
        word in latex for word in (r"\toprule", r"\bottomrule", r"$-$0.00819\rlap{$^{***}$}")
    )
    assert records(table)["term", "statistic"] == ["'=1+1"]
    assert_close(float(records(table)["'@w", "estimate"][0]), -0.008192823, 1e-6)


def test_only_a_natural_log_gives_ratios(cars):
    models = [
        lk.lm(f"{y} ~ HP", cars) for y in ("np.log(Price)", "log(Price, 10)", "log(Price) / 2")
    ]
    shown = records(lk.table(*models, exponentiate=True))["Shown", ""]
    assert shown == ["ratio", "coefficient", "coefficient"]


def test_a_separated_coefficient_has_no_number(cars):
    with pytest.warns(lk.FitWarning, match="separation"):
        fit = lk.glm("I(HP > 100) ~ HP", cars, family="binomial")
    assert cells(lk.table(fit))["HP"] == ["separated"]


def test_labels_reach_interactions_and_factors(cars):
    fit = lk.lm("Fuel ~ HP * Weight + factor(Reliability)", cars)
    table = lk.table(
        fit, labels={"Weight:HP": "\N{GREEK SMALL LETTER BETA}", "Reliability": "Grade"}
    )
    assert {"\N{GREEK SMALL LETTER BETA}", "Grade: 5"} < cells(table).keys()
    assert r"$\beta$" in table.to_latex()
