"""What ranks models and chooses terms, and what the comparison shows."""

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close
from tests.validation.simulations import MODELS, quietly, simulate


@pytest.fixture
def rare(rng):
    x, z = rng.normal(size=(2, 5000))
    return pd.DataFrame({"x": x, "z": z, "y": rng.logistic(size=5000) < x - 4})


def test_a_strong_predictor_of_a_rare_event_is_chosen(rare):
    fit = lk.glm("y ~ x + z", rare, family="binomial")
    assert "x" in lk.select(fit).terms
    assert lk.compare({"none": fit.update(". ~ 1"), "x": fit.update(". ~ x")}).best == "x"
    assert "predicts FALSE for every row" in str(lk.evaluate(fit.update(". ~ z")))


@pytest.mark.parametrize(
    ("names", "intercept", "options", "score"),
    [
        (["logistic"], 0, {}, "log_loss"),
        (["logistic"], -1.5, {}, "log_loss"),
        (["logistic", "knn"], 0, {}, "error"),
        (["logistic", "discriminant"], -1.5, {}, "brier"),
        (["tree"], 1.5, {}, "brier"),
        (["logistic", "knn"], -1.5, {"losses": {True: 3}}, "expected_loss"),
        (["logistic"], 0, {"priors": {True: 0.2, False: 0.8}}, "expected_loss"),
        (["logistic", "knn"], 0, {"score": "auc"}, "auc"),
        (["lm", "knn of numbers"], 0, {}, "rmse"),
        (["lm", "knn of numbers"], 0, {"score": "mae"}, "mae"),
    ],
)
def test_what_ranks(names, intercept, options, score):
    data = simulate(0, 300, intercept=intercept)
    fits = [MODELS[name](data) for name in names]
    result = lk.compare(*fits, fits[0].update(". ~ 1"), **options)
    values = result.table[score] * (-1 if score == "auc" else 1)
    assert (result.score, result.best) == (score, values.idxmin())
    assert_close(result.table.difference, values - values.min())
    assert f"Ranked by {score}" in str(result)
    if len(fits) == 1 and not options:
        assert f"by {score} on" in str(lk.select(fits[0], cv=3).summary())


def test_a_score_that_cannot_rank_is_refused(rare):
    fit = lk.glm("y ~ x", rare[:2000], family="binomial")
    for call in (lk.compare, lk.select):
        with pytest.raises(lk.DataError, match="'brier'"):
            call(fit, score="rmse")
    with pytest.raises(lk.DataError, match="Leave out criterion"):
        lk.select(fit, score="auc", criterion="aic")
    with pytest.raises(lk.DataError, match="lack a class"):
        lk.compare(fit, test=rare[2000:].query("not y"), score="auc")


@pytest.mark.parametrize("name", ["logistic", "discriminant", "knn", "tree", "selection"])
@pytest.mark.parametrize("given", [{"losses": {True: 9}}, {"priors": {True: 0.5, False: 0.5}}])
@pytest.mark.slow
def test_given_losses_and_priors_reach_the_decisions(name, given):
    make = MODELS.get(name, lambda d: lk.select(MODELS["logistic"](d), cv=3))
    plain = quietly(make, simulate(0, 400, intercept=-2))
    for rows in ({"cv": 3}, {"test": simulate(1, 400, intercept=-2)}):
        found = lk.compare(plain, **rows, **given).table.expected_loss.item()
        assert found == lk.evaluate(plain.update(**given), **rows).expected_loss
        assert lk.evaluate(plain, **rows, **given).recall > lk.evaluate(plain, **rows).recall


def test_a_rule_that_the_losses_do_not_move_is_remarked_on():
    plain = MODELS["logistic"](simulate(0, 300))
    assert "does not decide" in str(lk.compare(plain, plain.update(losses={True: 5})))
    notes = lk.evaluate(plain.update(threshold=0.6), losses={True: 5}).notes
    assert "threshold was given" in notes[0]


def test_no_training_figure_passes_for_a_held_out_one():
    train, test = simulate(0, 14), simulate(1, 200)
    fit = lk.lm("y ~ poly(x, 9)", train)
    result, errors = lk.compare(fit, test=test), test.y - fit.predict(test)
    assert_close(result.table.r_squared, [1 - (errors**2).mean() / test.y.var(ddof=0)])
    held_out, of_fit = str(result).split("Of the fit to the training rows")
    assert ("aic" in held_out, "aic" in of_fit, "r_squared" in of_fit) == (False, True, False)


def test_wide_tables_fit_100_columns(rng):
    names = [f"{word} grey soil with stubble" for word in "ABCDEF"]
    codes = rng.integers(6, size=3000)
    data = pd.DataFrame(rng.normal(size=(3000, 12)) + codes[:, None]).add_prefix("wavelength_")
    formula = "y ~ " + " + ".join(data)
    data["y"] = np.take(names, codes)
    fits = [lk.discriminant(formula, data), lk.knn(formula, data, k=9)]
    result = lk.compare(*fits, cv=2, losses={names[0]: 2})
    lines = str(result).splitlines() + str(next(iter(result.evaluations.values()))).splitlines()
    assert max(map(len, lines)) <= 100
    assert sum(line.startswith("true ") for line in lines) == 6
    assert sum(line.startswith("[2]") and line.endswith(")") for line in lines) == 1


def test_thresholds_are_told_apart_by_the_error():
    fit = MODELS["logistic"](simulate(0, 300))
    result = lk.compare({"low": fit.update(threshold=0.1), "usual": fit})
    assert result.best == "usual"
    assert all(words in str(result) for words in ("above 0.1", "tie in log_loss"))


@pytest.mark.parametrize("rows", [30, 500, 9000])
def test_a_confusion_table_of_fractions_prints(rows):
    result = lk.evaluate(MODELS["logistic"](simulate(0, rows)), cv=2, repeats=3)
    printed = str(result).partition("true TRUE")[2].split()[1]
    assert float(printed.replace(",", "")) == pytest.approx(result.confusion.iloc[1, 1], abs=0.5)


def test_select_repeats_its_folds_and_warns_of_wild_validation_rows():
    fit = MODELS["lm"](simulate(0, 100))
    score = lk.select(fit, repeats=3).path.score[0]
    assert_close(score, lk.evaluate(fit.update(". ~ x"), repeats=3).rmse)
    with pytest.warns(lk.FitWarning, match="x is -999"):
        lk.select(fit, validation=simulate(1, 50).assign(x=lambda d: d.x.mask(d.g == 3, -999)))
