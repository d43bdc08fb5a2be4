"""What a table or a report says must be what the model shows."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import lmkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::lmkit.FitWarning")


def words(model, folder):
    lk.report(model, path=folder / "report.html")
    text = (folder / "report.html").read_text("utf-8")
    return html.unescape(" ".join(re.findall(r"<(?:p|li|h1)\b[^>]*>([^<]*)", text)))


@pytest.fixture
def panel(rng):
    person = np.repeat(np.arange(40), 5)
    data = pd.DataFrame({"person": person, "school": rng.integers(9, 18, 40)[person]})
    data["share"] = rng.random(200) / 3
    return data.assign(y=2 * data.share + data.school + rng.normal(size=200) / 10)


def test_what_the_absorbed_factors_explain_has_no_effect_to_report(panel, tmp_path):
    fit = lk.lm("y ~ share + school | person", panel, cluster="person")
    slopes = lk.effects(fit).slopes.set_index("variable").estimate
    assert np.isnan(slopes["school"])
    assert slopes["share"] == pytest.approx(fit.coef["share"])
    text = words(fit, tmp_path)
    assert "cannot tell the part of school" in text
    assert f"Where share is 0.1 higher, y is on average {fit.coef['share'] / 10:.3f} higher" in text
    assert "The folds leave out whole levels of person" in text


def test_a_lasso_is_described_by_what_it_kept(rng, tmp_path):
    data = pd.DataFrame(rng.normal(size=(50, 40))).add_prefix("x").assign(y=lambda d: 9 * d.x7)
    fit = lk.lm("y ~ .", data, penalty="lasso", strength=1.0)
    text = str(lk.table(fit))
    assert re.findall(r"x\d+", text) == ["x7"]
    assert "39 coefficients that are zero" in text
    assert "Standard errors" not in text
    assert re.search(r"Strength +1.00", text)
    assert "does not move" not in words(fit, tmp_path)


def test_a_table_shows_what_each_kind_estimates_besides_coefficients(cars):
    counts = lk.glm("HP ~ Type", cars, family="negative_binomial")
    quasi, instrumented = counts.update(family="quasipoisson"), lk.iv("HP ~ Fuel | Weight", cars)
    text = str(lk.table(counts, quasi, instrumented))
    first_stage = lk.anova(lk.lm("Fuel ~ Weight", cars)).statistic.iloc[0]
    assert re.search(rf"Theta +{counts.theta:.1f}\s+Dispersion +{quasi.dispersion:.2f}", text)
    assert re.search(rf"First-stage F +{first_stage:.1f}", text)


def test_a_response_that_is_only_put_in_order_keeps_its_name(cars):
    fit = lk.ordinal("ordered(Reliability, levels = 1:5) ~ HP", cars)
    assert "ordered(" not in str(lk.table(fit)) + str(lk.effects(fit))


def test_check_advises_a_log_only_where_one_can_be_taken(cars):
    advice = "Try a log or root"
    assert advice in lk.check(lk.lm("Price ~ Weight", cars)).table.next_step["non-normality"]
    shifted = lk.check(lk.lm("I(Price - 12000) ~ Weight", cars)).table.loc["non-normality"]
    assert shifted.flagged
    assert advice not in shifted.next_step


def test_seq_takes_its_arguments_by_name(cars):
    names = lk.model_matrix("~ 0 + cut(HP, seq(from = 0, to = 300, by = 150))", cars).columns
    assert [name.rpartition(")(")[2] for name in names] == ["0,150]", "150,300]"]
