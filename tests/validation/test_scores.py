"""Each score against arithmetic done by hand, and its influence against a numerical derivative."""

from dataclasses import replace
from functools import reduce
from itertools import product

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from lmkit.design.decision import PriorsAndLosses
from lmkit.lazy import add
from lmkit.validation.scores import PredictedRows, score_table
from tests.reference import assert_close, r_data

TABLES = [(0, None), *((k, PriorsAndLosses(None, np.arange(1.0, k + 1))) for k in (2, 4))]
TABLES.append((2, PriorsAndLosses(np.array([0.9, 0.1]), np.array([1.0, 5.0]))))


def drawn(rng, n_classes, rows=60):
    weights, folds = rng.uniform(1, 3, rows), rng.integers(3, size=rows)
    if not n_classes:
        return PredictedRows(*rng.normal(size=(2, rows)), weights=weights)
    probs = rng.dirichlet(np.ones(n_classes), 9)[rng.integers(9, size=rows)]  # so that some tie
    truth, values = rng.integers(n_classes, size=(2, rows))
    return PredictedRows(truth, values, np.log(probs), n_classes, weights, folds, 3)


def some_of(rows, places):
    arrays = {k: v[places] for k, v in vars(replace(rows)).items() if isinstance(v, np.ndarray)}
    return replace(rows, **arrays)


@pytest.mark.parametrize(("n_classes", "priors_and_losses"), TABLES)
def test_sums_of_parts_merge_to_those_of_the_whole(rng, n_classes, priors_and_losses):
    rows = drawn(rng, n_classes)
    parts = [some_of(rows, part) for part in np.split(np.arange(60), [0, 1, 25])]
    for score in score_table(priors_and_losses).values():
        merged = reduce(add, map(score.sums, parts))
        assert_close(score.value(merged), score.value(score.sums(rows)))


@pytest.mark.parametrize(("n_classes", "priors_and_losses"), TABLES)
def test_an_influence_is_the_derivative_by_the_weight(rng, n_classes, priors_and_losses):
    rows = drawn(rng, n_classes)
    for score in score_table(priors_and_losses).values():
        ups, downs = (
            np.array(
                [score.value(score.sums(replace(rows, weights=w))) for w in rows.weights + step]
            )
            for step in (1e-4 * np.eye(60), -1e-4 * np.eye(60))
        )
        assert_close(score.influence(score.sums(rows), rows), (ups - downs) / 2e-4, floor=1e-6)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_scores_of_classes_by_hand(rng, n_classes):
    rows = drawn(rng, n_classes)
    truth, values, w, probs = rows.truth, rows.values, rows.weights, np.exp(rows.log_probs)

    def area(k):
        pairs = [
            (w[i] * w[j], (np.sign(probs[i, k] - probs[j, k]) + 1) / 2)
            for i, j in product(range(60), repeat=2)
            if truth[i] == k != truth[j] and rows.folds[i] == rows.folds[j]
        ]
        return sum(weight * order for weight, order in pairs) / sum(weight for weight, _ in pairs)

    def share(these, among):
        return w[these & among].sum() / w[among].sum()

    classes = [1] if n_classes == 2 else range(n_classes)
    squares = ((probs - np.eye(n_classes)[truth]) ** 2)[:, classes].sum(axis=1)
    expected = {
        "auc": np.mean([area(k) for k in classes]),
        "brier": np.average(squares, weights=w),
        "precision": np.mean([share(truth == k, values == k) for k in classes]),
        "recall": np.mean([share(values == k, truth == k) for k in classes]),
        "specificity": np.mean([share(values != k, truth != k) for k in classes]),
    }
    table = score_table(PriorsAndLosses(None, np.ones(n_classes)))
    for name, value in expected.items():
        assert_close(table[name].value(table[name].sums(rows)), value)


def test_auc_and_its_errors_are_those_of_proc():
    """pROC divides by one less than each class's size, and lmkit by one less than all the rows."""
    pima = r_data("Pima")
    fit = lk.glm("type ~ glu + bmi", pima[:120], family="binomial")
    table = lk.compare(fit, fit.update(". ~ npreg"), test=pima[120:200], score="auc").table
    assert_close(table.auc, [0.8385744235, 0.5534591195])
    assert_close(
        [table.auc_se.iloc[0], table.difference_se.iloc[1]],
        [0.04543332425, 0.08994624936],
        rtol=0.015,
    )


def test_the_roc_curve_has_the_area_and_the_operating_point():
    result = lk.evaluate(lk.glm("type ~ npreg", r_data("Pima"), family="binomial", threshold=0.3))
    curve, point, *_ = result.plot("roc").lines
    assert np.trapezoid(curve.get_ydata(), curve.get_xdata()) == pytest.approx(result.auc, abs=1e-3)
    assert point.get_xydata().tolist() == [[1 - result.specificity, result.recall]]
    assert (result.positive, "Positive class: Yes" in str(result)) == ("Yes", True)


@pytest.mark.parametrize("cv", [10, "loo", "site", "ward"])
def test_a_model_that_knows_nothing_has_an_auc_of_a_half(rng, cv):
    data = pd.DataFrame({"y": rng.random(120) < 0.1, "site": np.arange(120) % 30})
    data["ward"] = data.y * 3 + data.site % 3  # each has one class
    assert lk.evaluate(lk.glm("y ~ 1", data, family="binomial"), cv=cv).auc == 0.5


def test_counts_as_weights_score_as_their_rows_do():
    pima = r_data("Pima").eval("glu = glu // 20")[["glu", "type"]]
    train, test = pima[:100], pima[100:]
    counted = [part.value_counts().reset_index() for part in (train, test)]
    fit = lk.glm("type ~ glu", train, family="binomial")
    weighted = fit.update(data=counted[0], weights=counted[0]["count"])
    found, expected = lk.evaluate(weighted, test=counted[1]), lk.evaluate(fit, test=test)
    assert_close(found.table.estimate, expected.table.estimate)
    assert_close(found.confusion, expected.confusion)


def test_trials_weigh_proportions(made_up):
    result = lk.evaluate(lk.glm("cbind(s, f) ~ x", made_up, family="quasibinomial"))
    errors = result.observed - result.predictions
    assert_close(result.mae, np.average(errors.abs(), weights=made_up.eval("s + f")[errors.index]))


def test_compared_models_weigh_the_rows_alike(cars):
    plain = lk.lm("Fuel ~ Weight", cars)
    price, power = (plain.update(weights=name) for name in ("Price", "HP"))
    by_price = [lk.evaluate(fit, weights="Price").rmse for fit in (plain, price)]
    assert lk.compare(plain, price).table.rmse.tolist() == by_price
    assert by_price[0] != lk.evaluate(plain).rmse
    unlike = lk.compare(price, power)
    assert unlike.table.rmse.tolist() == [lk.evaluate(m, weights=1).rmse for m in (price, power)]
    assert "different weights" in str(unlike)


def test_test_rows_that_lack_the_weights_are_not_passed_over(cars):
    fit = lk.lm("Fuel ~ Weight", cars[:40], weights=np.arange(40) + 1)
    with pytest.warns(lk.FitWarning, match="test rows have none"):
        lk.evaluate(fit, test=cars[40:])
    errors = (cars.Fuel - fit.predict(cars))[40:].abs()
    found = lk.evaluate(fit, test=cars[40:], weights=np.arange(20))
    assert_close([found.mae, found.nobs], [np.average(errors, weights=np.arange(20)), 19])


def test_repeats_average_the_draws_and_do_not_shrink_the_error(cars):
    fit = lk.lm("Fuel ~ Weight + HP", cars)
    single = [lk.evaluate(fit, cv=4, seed=seed).table for seed in (5, 6, 7)]
    repeated = lk.evaluate(fit, cv=4, seed=5, repeats=3).table
    assert_close(repeated.estimate, sum(table.estimate for table in single) / 3)
    assert_close(repeated.std_error, single[0].std_error, rtol=0.2)
    for options in ({"cv": "loo"}, {"cv": "Type"}, {"test": cars}):
        with pytest.raises(lk.DataError, match="random folds"):
            lk.evaluate(fit, repeats=2, **options)
