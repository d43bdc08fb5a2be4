"""k-NN against brute force, on data full of ties."""

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close


def tied(rng, rows, columns, classes=3):
    data = pd.DataFrame(rng.integers(4, size=(rows, columns)) / 10 + 100).add_prefix("x")
    return data.assign(g=rng.choice(list("pqrs"), rows), y=rng.choice(list("cba")[:classes], rows))


def voters(train, new, k, scale, leave_out=False):
    """Which training rows vote for each new row."""
    x, z = (d.filter(like="x").to_numpy() for d in (train, new))
    squares = (((z[:, None] - x) / (x.std(axis=0, ddof=1) if scale else 1)) ** 2).sum(axis=2)
    squares += 2 * (new.g.to_numpy()[:, None] != train.g.to_numpy())
    if leave_out:
        np.fill_diagonal(squares, np.inf)
    return squares <= np.sort(squares, axis=1)[:, [k - 1]] + 1e-9


def winners(train, mask):
    by_share = train.y.value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    return (mask @ pd.get_dummies(train.y, dtype=int)[by_share]).idxmax(axis=1).tolist()


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("columns", [1, 3, 12, 70])
@pytest.mark.parametrize("k", [1, 4, 15, 300])
def test_equals_brute_force(rng, columns, k, scale):
    train, new = tied(rng, 300, columns), tied(rng, 80, columns)
    new.loc[0, "g"] = "unseen"
    mask = voters(train, new, k, scale)
    fit = lk.knn("y ~ .", train, k=k, scale=scale)
    assert fit.predict(new).tolist() == winners(train, mask)
    assert_close(
        fit.predict(new, type="prob"),
        mask @ pd.get_dummies(train.y, dtype=int) / mask.sum(1)[:, None],
    )
    y = rng.normal(size=300)
    assert_close(fit.update(data=train.assign(y=y)).predict(new), mask @ y / mask.sum(axis=1))


@pytest.mark.parametrize("columns", [2, 70])
def test_k_is_chosen_by_leave_one_out(rng, columns):
    train, ks = tied(rng, 200, columns), [1, 2, 7, 30]
    fit = lk.knn("y ~ .", train, k=ks)
    errors = [
        (train.y != winners(train, voters(train, train, k, True, leave_out=True))).mean()
        for k in ks
    ]
    assert_close(fit.tidy().error, errors)
    assert errors[ks.index(fit.k)] == min(errors)
    y = rng.normal(size=200)
    mask = voters(train, train, 7, True, leave_out=True)
    expected = np.sqrt(np.mean((mask @ y / mask.sum(axis=1) - y) ** 2))
    assert_close(fit.update(data=train.assign(y=y)).tidy().rmse[7], expected)


@pytest.mark.parametrize("seed", range(8))
def test_the_order_of_rows_and_columns_has_no_say(seed):
    rng = np.random.default_rng(seed)
    train, new = tied(rng, 400, 4, classes=2), tied(rng, 2500, 4)
    shuffled = train.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    assert (
        lk.knn("y ~ .", train, k=6).predict(new).equals(lk.knn("y ~ .", shuffled, k=6).predict(new))
    )


def test_a_tied_vote_goes_to_the_commoner_class_and_then_to_the_first():
    data = pd.DataFrame({"x": [-1, 1, 9], "y": ["a", "b", "b"]})
    assert lk.knn("y ~ x", data, k=1).predict({"x": 0}).item() == "b"
    assert lk.knn("y ~ x", data[:2], k=1).predict({"x": 0}).item() == "a"
    assert lk.knn("y ~ x", data, k=1, losses={"a": 2}).predict({"x": 0}).item() == "a"


def test_a_constant_column_has_no_effect(cars):
    fit = lk.knn("Fuel ~ HP + same", cars.assign(same=0.1), k=3)
    assert fit.predict(cars.assign(same=1e9)).equals(lk.knn("Fuel ~ HP", cars, k=3).predict())


@pytest.mark.parametrize(
    ("k", "words"), [(61, "60 rows"), ([1, 60], "leaving one out"), (0, "from 1"), (2.5, "whole")]
)
def test_a_bad_k(cars, k, words):
    with pytest.raises(lk.DataError, match=words):
        lk.knn("Type ~ HP", cars, k=k)


def test_a_fold_with_two_values_of_a_number_is_still_a_regression():
    data = {"x": range(9), "y": [10, 20] * 4 + [70]}
    assert lk.evaluate(lk.knn("y ~ x", data, k=2), cv="loo").predictions[8] == 15


def test_k_for_a_rare_class_is_chosen_by_the_brier_score(rng):
    train = tied(rng, 200, 2).assign(y=rng.random(200) < 0.1)
    fit, y = lk.knn("y ~ .", train, k=[1, 7, 30]), train.y.to_numpy() * 1.0
    masks = [voters(train, train, k, True, leave_out=True) for k in (1, 7, 30)]
    assert_close(fit.tidy().brier, [np.mean((m @ y / m.sum(axis=1) - y) ** 2) for m in masks])
    assert (fit.k, list(fit.tidy())) == (fit.tidy().brier.idxmin(), ["brier", "error"])


def test_a_row_whose_scaled_distances_overflow_is_equally_far_from_all(rng):
    data = pd.DataFrame(rng.normal(size=(40, 3)) * [1e-60, 1e-60, 1], columns=["x", "z", "y"])
    found = lk.knn("y ~ x + z", data, k=3).predict({"x": [1e100], "z": [1e100]})
    assert found.item() == pytest.approx(data.y.mean())
