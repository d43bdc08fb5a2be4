"""Test rows that a model has seen are caught, and rows that only look like them are not."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lmkit as lk
from tests.reference import r_data
from tests.validation.simulations import simulate


def coarse(seed, rows):
    return (simulate(seed, rows)[["x", "z", "y"]].round() // 2).astype(int)


def renumbered(*frames):
    return pd.concat(frames, ignore_index=True)


@pytest.mark.parametrize(
    ("make_test", "count"),
    [
        (lambda train, fresh: train, "all the"),
        (lambda train, fresh: train.sample(30, random_state=0), "all the"),
        (lambda train, fresh: pd.concat([train[5:6], fresh]), "1 of the 101"),
        (lambda train, fresh: renumbered(fresh, train[50:75]), "25 of the 125"),
        (lambda train, fresh: pd.concat([renumbered(fresh), train[:9]]), "9 of the 109"),
        (lambda train, fresh: train.set_axis([f"id{i}" for i in train.index]), "all the"),
        (lambda train, fresh: pl.from_pandas(train[::-2]), "all the"),
        (lambda train, fresh: train.assign(z=0).convert_dtypes(), "all the"),
    ],
)
@pytest.mark.parametrize("digits", [2, 17])
def test_seen_rows_are_caught(make_test, count, digits):
    data = simulate(0, 300).round(digits)
    train, fresh = data[:200], data[200:]
    with pytest.warns(lk.FitWarning, match=f"has seen {count} rows"):
        result = lk.evaluate(lk.knn("y ~ x + count + g", train, k=1), test=make_test(train, fresh))
    assert "NOT all held out" in str(result)


def test_seen_rows_of_few_values_are_caught_by_their_labels():
    data = coarse(0, 400).sort_values(["x", "y"], ignore_index=True)
    fit = lk.lm("y ~ x", data[:300])
    for test in (data[:300], data.sample(100, random_state=0)):
        with pytest.warns(lk.FitWarning, match="has seen"):
            lk.evaluate(fit, test=test)


@pytest.mark.parametrize(("digits", "label"), [(2, pd.DataFrame.copy), (17, renumbered)])
def test_resampling_before_the_split_is_caught(digits, label):
    data = simulate(0, 200).round(digits).sample(500, replace=True, random_state=0)
    train, test = map(label, lk.split(data, 0.6, seed=1))
    with pytest.warns(lk.FitWarning, match=f"seen {test.g.isin(train.g).sum()} of the 200"):
        lk.evaluate(lk.knn("event ~ x + z", train, k=1), test=test)


def test_a_renumbered_part_of_real_data_is_caught(cars):
    fit = lk.lm("Fuel ~ Weight + Disp.", renumbered(cars.sample(42, random_state=1)))
    with pytest.warns(lk.FitWarning, match="has seen"):
        lk.evaluate(fit, test=cars)


def test_large_tables_are_checked_on_a_sample():
    data = simulate(0, 150_000)
    fit = lk.lm("y ~ x", data[:120_000])
    assert not lk.evaluate(fit, test=data[120_000:]).notes
    with pytest.warns(lk.FitWarning, match=r"at least \d+ of the 30,100"):
        lk.evaluate(fit, test=renumbered(data[119_900:]))


def test_the_rows_of_a_search_are_seen():
    train, valid, test = lk.split(simulate(0, 300), (100, 100, 100), seed=1)
    best = lk.select(lk.knn("event ~ x + z", train, k=5), validation=valid)
    assert not lk.evaluate(best, test=test).notes
    with pytest.warns(lk.FitWarning, match="seen 100 of the 200"):
        lk.compare(best.model.update(k=9), best, test=pd.concat([valid, test]))
    with pytest.warns(lk.FitWarning, match="validation set"):
        lk.select(best.model, validation=train[:50])


def test_rows_of_no_weight_are_not_seen():
    data = simulate(0, 100)
    fit = lk.lm("y ~ x", data, weights=np.arange(100) < 60)
    assert lk.evaluate(fit, test=data[60:], weights=1).nobs == 40


@pytest.mark.parametrize("seed", range(30))
def test_equal_or_relabelled_rows_raise_no_alarm(seed):
    rng, data = np.random.default_rng(seed), coarse(seed, 20 + 30 * seed)
    design = pd.DataFrame({"x": np.linspace(0, 1, 80), "z": 0})
    cases = [
        lk.split(data, 0.7, seed=seed),
        lk.split(data.sort_values(["y", "x", "z"]), 0.5, seed=seed),
        lk.split(simulate(seed, 400).round(1), 0.5, seed=seed),
        lk.split(renumbered(*[simulate(seed, 50).round(2)] * 2), 0.5, seed=seed),
        [design.round().assign(y=rng.integers(2, size=80)) for _ in range(2)],
        [pd.DataFrame({"x": np.arange(200) % 20, "y": rng.integers(2, size=200)}) for _ in "ab"],
        [simulate(seed, 50), simulate(seed + 99, 50)],
        [design.assign(y=(rng.random(80) < design.x) * 1) for _ in range(2)],
        [data, coarse(seed + 99, 2)],
    ]
    for train, test in cases:
        for label in (renumbered, pd.DataFrame.copy):
            assert not lk.evaluate(lk.lm("y ~ x", label(train)), test=label(test)).notes


@pytest.mark.parametrize("seed", range(10))
def test_real_data_with_a_repeated_row_raises_no_alarm(seed):
    train, test = map(renumbered, lk.split(r_data("iris"), 0.5, seed=seed))
    assert not lk.evaluate(lk.knn("Species ~ .", train, k=3), test=test).notes
