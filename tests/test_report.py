"""`report`, and the pictures and parts of a prediction that are handed over with it."""

import html
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text

import lmkit as lk
from lmkit.errors import held_warnings
from tests.reference import assert_close
from tests.storage.kinds import fitted, rows

pytestmark = pytest.mark.filterwarnings("ignore::lmkit.FitWarning")


def page_of(folder, *models, **options):
    lk.report(*models, path=folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["iv", "ordinal", "glmer", "knn_numbers", "selection"])
@pytest.mark.slow
def test_a_report_is_whole_and_its_call_fits_the_model_again(name, tmp_path):
    page = page_of(tmp_path, model := fitted(name))
    assert len(re.findall("<h2>", page)) == 8
    assert "Not shown" not in page
    assert "No terms" in page
    assert not pyplot.get_fignums()
    call = html.unescape(re.findall("<pre>(.*?)</pre>", page, re.DOTALL)[-1]).rpartition("\n")[0]
    exec(call, names := {"data": rows()})  # noqa: S102
    assert names["models"]["Model 1"].predict().equals(model.predict())


def test_findings_are_the_effects_in_words_and_text_stays_text(cars, tmp_path):
    cars["g"] = np.where(cars.HP > 120, "z<script>$x^$", "a")
    page = page_of(tmp_path, {"<b>": (fit := lk.lm("Mileage ~ Weight + g", cars))}, test=cars[:20])
    estimate, (low, high) = -fit.coef.Weight, -fit.confint().loc["Weight"]
    assert f"{estimate:.3g} lower (95% interval: {low:.3g} lower to {high:.3g} lower)" in page
    assert not re.search(r"<script|<b>|https?:|\bcaus", re.sub('src="[^"]*"', "", page))
    assert "has seen all the rows" in page


def test_a_loaded_model_says_what_it_lacks(tmp_path):
    fitted("glm").save(tmp_path / "model")
    page = page_of(tmp_path, lk.load_model(tmp_path / "model"))
    assert "The coefficient of Weight is 0.00161" in page
    assert "update(data=...)" in page


def test_terms_are_those_of_r(cars):
    # predict(lm(Fuel ~ Weight + Type, cars), type = "terms"), by its definition
    fit, x = (
        lk.lm("Fuel ~ Weight + Type", cars, weights="HP"),
        lk.model_matrix("~ Weight + Type", cars),
    )
    parts, found = (x - x.mean()) * fit.coef, fit.predict(cars[:7], type="terms")
    assert_close(found.Weight, parts.Weight[:7])
    assert_close(found.Type, parts.filter(like="Type").sum(axis=1)[:7])
    assert_close(found.attrs["constant"], x.mean() @ fit.coef)


@pytest.mark.parametrize("name", ["lm", "lm_absorbed", "lm_lasso", "glm", "glmer", "ordinal"])
def test_terms_add_up_to_the_link(name):
    parts = (fit := fitted(name)).predict(type="terms")
    assert_close(
        parts.sum(axis=1, skipna=False) + parts.attrs["constant"], fit.predict(type="link")
    )


def test_augment_takes_new_rows(cars):
    fit, new = lk.lm("Fuel ~ Reliability", cars), cars[:12].assign(fitted=0)
    found = fit.augment(new)
    assert found.fitted_.equals(fit.predict(new).rename("fitted_"))
    assert_close(found.residual, new.Fuel - found.fitted_)
    assert "residual" not in fit.augment(new.drop(columns="Fuel"))
    assert_close(fitted("tree").augment(cars).filter(like="prob_").sum(axis=1), np.ones(60))


def test_coefficients_sorted_and_standardised(cars):
    columns = cars[["Fuel", "HP", "Weight", "Price"]]
    expected = lk.lm("Fuel ~ .", columns / columns.std()).coef[1:].sort_values(ascending=False)
    panel = lk.lm("Fuel ~ .", columns).plot("coefficients", sort=True, standardise=True)
    assert [label.get_text() for label in panel.get_yticklabels()] == list(expected.index)
    assert_close(np.float64(panel.containers[0][0].get_xdata()), expected)


def test_point_labels_keep_apart(rng):
    data = pd.DataFrame({"x": rng.normal(size=50), "y": rng.normal(size=50)}).rename(
        "a long {}".format
    )
    data.iloc[:3] = [[1, 9], [1.01, 9.01], [1.02, 9.02]]
    figure, axes = pyplot.subplots(2, 2, figsize=(4, 3))
    lk.lm("y ~ x", data).plot(ax=axes)
    figure.canvas.draw()
    for panel in axes.flat:
        boxes = [text.get_window_extent() for text in panel.texts]
        assert len(boxes) == 3
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_tree_labels_keep_their_words(cars):
    name = "weight_of_the_vehicle_when_it_is_fully_loaded_in_pounds"
    panel = lk.tree(f"Fuel ~ {name}", cars.rename(columns={"Weight": name})).plot()
    rules = [text.get_text() for text in panel.texts if "weight" in text.get_text()]
    assert rules
    assert all(name in rule for rule in rules)


def test_a_summary_echoes_values(cars):
    fit = lk.knn("I(Fuel > 4) ~ HP", cars, k=[3, 5], losses={True: 2, False: 1})
    assert "k = c(3, 5), losses = c(TRUE = 2, FALSE = 1))" in str(fit.summary())


def test_models_of_other_rows_are_scored_apart_beside_a_plain_mean(cars, tmp_path):
    absorbed = lk.lm("Fuel ~ HP | Type", cars)
    page = page_of(tmp_path, absorbed, lk.lm("Fuel ~ HP", cars[:40]))
    scores = re.findall(r"No terms</th><td>([\d.]+)", page)
    expected = [lk.evaluate(lk.lm("Fuel ~ 1", data)).rmse for data in (cars, cars[:40])]
    assert_close(np.float64(scores), expected, 1e-3)


@pytest.mark.parametrize("row_labels", [False, True])
def test_a_report_identifies_rows_only_when_asked(row_labels, rng, tmp_path, monkeypatch):
    drawn_texts, savefig = [], Figure.savefig

    def record_texts(figure, *arguments, **options):
        drawn_texts.extend(text.get_text() for text in figure.findobj(Text))
        return savefig(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", record_texts)
    data = pd.DataFrame(rng.normal(size=(50, 2)), [f"Patient {i}" for i in range(50)], ["x", "y"])
    data.iloc[7] = 6, 20
    page = page_of(tmp_path, lk.lm("y ~ x", data), row_labels=row_labels)
    assert "Flagged, outliers" in page
    assert ("Patient" in page, "Patient" in "".join(drawn_texts)) == (row_labels, row_labels)


def test_a_report_refuses_folds_that_cannot_be_used(cars, tmp_path):
    with pytest.raises(lk.DataError, match="cv=100"):
        page_of(tmp_path, lk.lm("Fuel ~ HP", cars), cv=100)


def test_a_class_of_only_incomplete_rows_does_not_stop_the_scores(cars, tmp_path):
    data = cars.assign(Weight=cars.Weight.mask(cars.Type == "Large"))
    with held_warnings():
        lk.report(lk.discriminant("Type ~ Weight", data), path=tmp_path / "report.html", cv=3)
    assert "Scored on 57 rows" in (tmp_path / "report.html").read_text("utf-8")
