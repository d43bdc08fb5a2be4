"""Which rows are held out together, and what that does to standard errors."""

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close
from tests.validation.simulations import MODELS, quietly, simulate


@pytest.mark.parametrize("name", ["lm", "logistic"])
def test_a_seed_deals_the_shuffled_rows_out_class_by_class(name):
    data = simulate(0, 53)
    order = np.random.default_rng(7).permutation(53)
    order = order if name == "lm" else sorted(order, key=data.event.get)
    folds = lk.evaluate(MODELS[name](data), cv=4, seed=7).folds
    assert folds[order].tolist() == [i % 4 for i in range(53)]


@pytest.mark.parametrize("name", ["lm", "logistic"])
@pytest.mark.parametrize(("cv", "count"), [(None, 10), (4, 4), (50, 20), ("loo", 20)])
def test_folds_keep_clusters_whole(name, cv, count):
    data = simulate(0, 200, cluster_size=10)
    other = MODELS["knn" if name == "logistic" else "knn of numbers"](data)
    result = lk.compare(other, MODELS[name](data, cluster=data.g.to_numpy()), cv=cv)
    for evaluation in result.evaluations.values():
        assert evaluation.folds.groupby(data.g).nunique().max() == 1
        assert evaluation.folds.nunique() == count


def test_noise_that_varies_by_cluster_is_not_crowned(rng):
    g = np.repeat(np.arange(30), 40)
    x, y = rng.normal(size=30)[g], rng.normal(size=30)[g] + 0.3 * rng.normal(size=1200)
    curve = lk.lm("y ~ poly(x, 5)", {"g": g, "x": x, "y": y}, cluster="g")
    assert lk.compare({"none": curve.update(". ~ 1"), "curve": curve}).best == "none"
    assert lk.select(curve).terms == []
    # The search within each fold keeps the clusters whole too.
    assert lk.evaluate(lk.select(curve), cv=3).rmse == lk.evaluate(curve.update(". ~ 1"), cv=3).rmse


@pytest.mark.parametrize("how", ["cluster", "labels", "test"])
def test_standard_errors_take_the_group_as_the_unit(how):
    data, test = (simulate(seed, 203, cluster_size=8) for seed in (0, 1))
    fit = MODELS["lm"](data, cluster=None if how == "labels" else "g")
    rows = {"cluster": {}, "labels": {"cv": "g"}, "test": {"test": test}}[how]
    result = lk.compare(fit, fit.update(". ~ z"), score="mae", **rows)
    a, b = ((e.observed - e.predictions).abs() for e in result.evaluations.values())
    sums = [(x - x.mean()).groupby(data.g).sum() for x in (b, b - a)]
    expected = [np.sqrt((x**2).sum() * 26 / 25) / 203 for x in sums]
    assert_close(result.table.iloc[1][["mae_se", "difference_se"]], expected)
    assert "each of the 26" in " ".join(str(result).split())


@pytest.mark.parametrize("cv", [None, "g"])
def test_auc_sees_a_predictor_that_is_constant_within_clusters(rng, cv):
    g = np.repeat(np.arange(10), 36)
    x = np.linspace(-3, 3, 10)[g]
    data = pd.DataFrame({"g": g, "x": x, "y": rng.logistic(size=360) < x})
    found = lk.evaluate(lk.glm("y ~ x", data, family="binomial", cluster="g"), cv=cv).table.loc[
        "auc"
    ]
    pairs = np.sign(np.subtract.outer(x[data.y], x[~data.y]))
    assert 0.6 < found.lower < pairs.mean() / 2 + 0.5 < found.upper


def test_leave_one_out_survives_larger_folds_that_fail():
    result = quietly(lk.evaluate, lk.knn("event ~ x", simulate(0, 30), k=29), cv="loo")
    assert (np.isnan(result.auc), result.nobs) == (True, 30)
    assert "larger ones failed" in " ".join(result.notes)


def test_models_with_different_clusters_need_folds(cars):
    fits = [lk.lm("Fuel ~ HP", cars, cluster=name) for name in ("Type", "Country")]
    with pytest.raises(lk.DataError, match="different clusters"):
        lk.compare(*fits)
    assert lk.compare(*fits, cv="Type").table.rmse.nunique() == 1


def test_test_rows_without_usable_clusters_are_taken_as_independent():
    fit, test = MODELS["lm"](simulate(0, 200, cluster_size=5), cluster="g"), simulate(1, 50)
    expected = lk.evaluate(fit.update(cluster=None), test=test).table
    for rows in (test.drop(columns="g"), test.assign(g=1), test.assign(g=test.g.where(test.x > 0))):
        result = lk.evaluate(fit, test=rows)
        assert (result.table.equals(expected), "independent" in result.notes[0]) == (True, True)
    assert "independent" in str(lk.compare(fit, fit.update(cluster="count"), test=test))


def test_classes_that_each_fold_would_cut_anew_are_refused():
    fit = lk.multinom("cut(Fuel, 3) ~ HP", lk.load("cars"))
    with pytest.raises(lk.DataError, match="other classes in each fold"):
        lk.evaluate(fit, cv=3)


def test_folds_need_a_whole_number_for_a_seed():
    with pytest.raises(lk.DataError, match="seed must be a whole number"):
        lk.evaluate(lk.lm("Fuel ~ HP", lk.load("cars")), seed=None)
