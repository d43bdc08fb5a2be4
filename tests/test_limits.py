"""Input past a stated limit is refused before the work or the memory is spent."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import lmkit as lk

N = 30_000
SUM = " + ".join(f"x{i}" for i in range(40))
CALLS = {
    "levels": lambda d: lk.lm("y ~ C(id)", d),
    "cells": lambda d: lk.glm("y ~ C(id %% 900) * C(id %/% 90)", d, family="gaussian"),
    "terms": lambda d: lk.lm(f"y ~ ({SUM})^20", d),
    "nesting": lambda d: lk.lm("y ~ " + "(" * 10**5 + "x0" + ")" * 10**5, d),
    "degree": lambda d: lk.lm("y ~ poly(x0, x1, x2, x3, degree = 90)", d),
    "knots": lambda d: lk.lm("y ~ ns(x0, df = 1e9)", d),
    "breaks": lambda d: lk.lm("y ~ cut(x0, 1e9)", d),
    "classes of a tree": lambda d: lk.tree("C(id) ~ x0", d),
    "classes of knn": lambda d: lk.knn("C(id) ~ x0", d),
    "classes of a discriminant": lambda d: lk.discriminant("C(id) ~ x0", d),
    "depth": lambda d: lk.tree("y ~ x0", d, max_depth=10**9),
    "subsets": lambda d: lk.select(
        lk.lm(f"y ~ {SUM} + id", d), criterion="aic", direction="exhaustive"
    ),
    "wide columns": lambda d: lk.lm("y ~ C(id %% 9000) + C(id %/% 4)", d, penalty="lasso"),
    "grid": lambda d: lk.effects(lk.lm("y ~ x0", d), "x0", at={"x0": range(10**4)}),
}


@pytest.fixture(scope="module")
def data():
    columns = np.random.default_rng(0).normal(size=(N, 41))
    return pd.DataFrame(columns).add_prefix("x").rename(columns={"x40": "y"}).assign(id=range(N))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.slow
def test_it_is_refused_in_little_memory(name, data):
    tracemalloc.start()
    try:
        with pytest.raises((lk.DataError, lk.FormulaError), match=r"limit|from \d|nest|5,000"):
            CALLS[name](data)
        assert tracemalloc.get_traced_memory()[1] < 150e6
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore::lmkit.FitWarning")
@pytest.mark.slow
def test_a_model_that_builds_no_columns_takes_any_number_of_levels(data, tmp_path):
    rows = data.assign(group=pd.Categorical(data.id % 15_000), y=data.id % 2 * 1.0 + data.id % 5)
    for fit in lk.tree("y ~ group", rows, cv=0), lk.knn("y ~ group", rows, k=2):
        fit.save(tmp_path / "fit.lmkit")
        found = lk.load_model(tmp_path / "fit.lmkit").predict(rows[:9])
        assert found.tolist() == pytest.approx(rows.y[:9].tolist())
