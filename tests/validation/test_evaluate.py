"""evaluate, compare and split, against refits and arithmetic done by hand."""

import io
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lmkit as lk
from lmkit.display import progress
from tests.reference import assert_close, r_data


@pytest.fixture
def pima():
    return r_data("Pima")


@pytest.mark.parametrize("cv", [4, "loo"])
@pytest.mark.parametrize(
    "right",
    [
        "Weight + C(Type) + Reliability + offset(HP/99)",
        "poly(HP, 2) + I(2 * Weight) + Weight",
        "ns(HP, 3)",
        "0 + scale(HP)",
        "scale(HP):Weight",
        "I((HP - mean(HP))^2)",
    ],
)
def test_the_fast_path_for_lm_equals_real_refits(cars, right, cv):
    cars = cars[cars.Type != "Large"]
    fit = lk.lm(f"Fuel ~ {right}", cars, weights="Price")
    result = lk.evaluate(fit, cv=cv)
    for _, rows in result.folds.groupby(result.folds).groups.items():
        training = cars.loc[result.folds.index.difference(rows)]
        assert_close(result.predictions[rows], fit.update(data=training).predict(cars.loc[rows]))
    errors, weights = result.observed - result.predictions, cars.Price[result.folds.index]
    square, size = (np.average(x, weights=weights) for x in (errors**2, errors.abs()))
    assert_close([result.rmse, result.mae], [square**0.5, size])


@pytest.mark.filterwarnings("ignore::lmkit.FitWarning")
@pytest.mark.parametrize(
    "right", ["x + g", "x * g + offset(w)", "0 + g + x", "g * h", "C(g, sum) + h + I(2 * x) + x"]
)
def test_leave_one_out_with_rare_levels_needs_no_refits(rng, right, monkeypatch):
    levels = np.repeat(list("abcdefghij"), [1, 20, 1, 2, 12, 2, 1, 3, 7, 1])
    data = pd.DataFrame({"g": levels, "h": [*"ppqq" * 12, "r", "p"], "w": rng.integers(1, 4, 50)})
    data = data.assign(x=rng.normal(size=50) + 100, y=rng.normal(size=50))
    fit = lk.lm(f"y ~ {right}", data, weights="w")
    with monkeypatch.context() as patch:
        patch.setattr(lk.LinearModel, "refit", None)
        quick = lk.evaluate(fit, cv="loo")
    monkeypatch.setattr("lmkit.models.linear.shortcuts.held_out", lambda *_: None)
    slow = lk.evaluate(fit, cv="loo")
    assert_close(quick.predictions, slow.predictions, rtol=1e-7)
    assert quick.notes[0] == slow.notes[0]
    assert ("not estimable" in str(quick)) == ("not estimable" in str(slow))


def test_scores_of_a_classifier(pima):
    priors_and_losses = {"priors": {"No": 0.4, "Yes": 0.6}, "losses": {"Yes": 3}}
    fit, test = (
        lk.glm("type ~ npreg", pima[:120], family="binomial", **priors_and_losses),
        pima[120:],
    )
    result = lk.evaluate(fit, test=test)
    raw, share = fit.update(priors=None).predict(test), (pima.type[:120] == "Yes").mean()
    yes = test.type == "Yes"
    odds = raw / (1 - raw) * (0.6 / share) / (0.4 / (1 - share))
    assert_close(fit.predict(test, type="prob")["Yes"], odds / (1 + odds))
    wrong = (3 * odds > 1) != yes
    assert_close([result.error, result.accuracy], [wrong.mean(), 1 - wrong.mean()])
    assert_close(result.expected_loss, 0.4 * wrong[~yes].mean() + 0.6 * 3 * wrong[yes].mean())
    assert_close(result.log_loss, np.log1p(odds.where(~yes, 1 / odds)).mean())
    assert_close(
        result.auc,
        np.sign(np.subtract.outer(*(raw[r].to_numpy() for r in (yes, ~yes)))).mean() / 2 + 0.5,
    )
    assert result.confusion.loc["No", "Yes"] == wrong[~yes].sum()


def test_the_default_is_ten_stratified_folds(pima):
    fit = lk.discriminant("type ~ .", pima)
    result = lk.evaluate(fit)
    counts = pd.crosstab(result.folds, result.observed)
    assert len(counts) == 10
    assert (counts.max() - counts.min() <= 1).all()
    assert result.folds.equals(lk.evaluate(fit).folds)
    assert not result.folds.equals(lk.evaluate(fit, seed=1).folds)


def test_pure_noise_scores_as_chance(rng):
    data = pd.DataFrame(rng.normal(size=(200, 150))).assign(y=[0, 1] * 100)
    fit = lk.discriminant("y ~ .", data, shrinkage=0, cut="two-sided")
    assert 0.4 < lk.evaluate(fit).error < 0.6


@pytest.mark.parametrize(
    "term", ["g", "C(g, Treatment('rare'))", "relevel(g, 'rare')", "ordered(g)", "two"]
)
def test_a_level_absent_from_a_fold_is_taken_as_the_commonest(cars, term):
    cars["g"] = ["rare"] + ["usual"] * 39 + ["other"] * 20
    cars["two"] = cars.g.replace("other", "usual")
    with pytest.warns(lk.FitWarning, match=r"commonest: .* \(1 row\)"):
        result = lk.evaluate(lk.lm(f"Fuel ~ {term}", cars), cv="loo")
    assert result.nobs == 60
    assert_close(result.predictions[0], cars.Fuel[1 : 60 if term == "two" else 40].mean())


def test_a_class_absent_from_a_fold_is_an_error_of_that_row(cars):
    cars["y"] = ["rare", *np.where(cars.HP[1:] > 110, "high", "low")]
    result = lk.evaluate(lk.discriminant("y ~ HP", cars, losses={"rare": 2}), cv=5)
    assert result.confusion.loc["rare"].sum() == 1
    assert result.probabilities.loc[0, "rare"] == 0


def test_compare_uses_the_same_rows_and_folds(cars):
    fits = {"gappy": lk.lm("Fuel ~ Reliability", cars), "weight": lk.lm("Fuel ~ Weight", cars)}
    result, complete = lk.compare(fits, cv=5), fits["weight"].update(data=cars.dropna())
    assert (list(result.table.index), result.best) == (["gappy", "weight"], "weight")
    row = result.table.loc["weight"]
    assert_close(
        row[["rmse", "aic", "r_squared"]],
        [(alone := lk.evaluate(complete, cv=5)).rmse, complete.aic, alone.r_squared],
    )
    assert "11 rows" in str(result)
    assert "<table>" in result._repr_html_()
    assert len(result.plot().get_yticklabels()) == 2


def test_compare_gives_paired_errors(pima):
    result = lk.compare(
        lk.discriminant("type ~ glu + bmi", pima), lk.glm("type ~ bp", pima, family="binomial")
    )
    a, b = ((e.predictions != e.observed) * 1.0 for e in result.evaluations.values())
    assert_close(
        result.table.iloc[1][["error_se", "difference", "difference_se"]],
        [b.sem(), (b - a).mean(), (b - a).sem()],
    )
    assert result.table.aic.isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda d: lk.lm("log(low + 1) ~ age", d), "different responses"),
        (lambda d: lk.discriminant("low ~ age", d), "different tasks"),
        (lambda d: lk.lm("low ~ age", d[1:]), "different data"),
        (lambda d: lk.lm("low ~ age", d.assign(low=1 - d.low)), "differ in their values"),
    ],
)
def test_compare_refuses_what_does_not_compare(other, words):
    data = r_data("birthwt")
    with pytest.raises(lk.DataError, match=words):
        lk.compare(lk.lm("low ~ age", data), other(data))


@pytest.mark.parametrize(
    "options",
    [{"cv": 1}, {"cv": 61}, {"cv": "Reliability"}, {"cv": 5, "test": {}}, {"cv": np.ones(60)}],
)
def test_bad_folds(cars, options):
    with pytest.raises(lk.DataError):
        lk.evaluate(lk.lm("Fuel ~ HP", cars), **options)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_long_work_shows_a_bar_only_on_a_terminal(pima, monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_PATIENCE", -1)
    lk.evaluate(lk.discriminant("type ~ glu", pima))
    assert ("cross-validating" in stream.getvalue()) == is_terminal


def test_split(cars):
    parts = lk.split(cars, (30, 20, 5), seed=1)
    assert [len(part) for part in parts] == [30, 20, 5]
    assert pd.concat(parts).index.is_unique
    assert parts[0].equals(cars.loc[parts[0].index])
    assert not parts[0].equals(lk.split(cars, (30, 20, 5), seed=2)[0])
    assert [len(part) for part in lk.split(cars[:50], (1 / 3,) * 3, seed=1)] == [17, 16, 17]
    first, rest = lk.split(pl.from_pandas(cars), 0.8, seed=1)
    assert (type(first), len(first), len(rest)) == (pl.DataFrame, 48, 12)
    with pytest.raises(lk.DataError, match="60 rows"):
        lk.split(cars, (50, 50), seed=1)


@pytest.mark.parametrize("seed", range(10))
def test_a_stratified_split_keeps_the_shares(pima, seed):
    for part in lk.split(pima, (90, 50, 30), seed=seed, stratify="type"):
        assert abs((part.type == "Yes").sum() - len(part) * (pima.type == "Yes").mean()) <= 1
