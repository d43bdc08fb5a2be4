"""What must hold for any data, tried on seeded random data."""

import _thread
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lmkit as lk
from lmkit.formula.terms import read_formula
from lmkit.linalg import matrix
from tests.reference import FIXTURES, assert_close

MODELS = {
    "lm": lambda d, **o: lk.lm("y ~ x * g + z", d, **o),
    "logistic": lambda d, **o: lk.glm("two ~ x + g + z", d, family="binomial", **o),
    "poisson": lambda d, **o: lk.glm("count ~ x + g + z", d, family="poisson", **o),
    "discriminant": lambda d: lk.discriminant("two ~ x + g + z", d, shrinkage=0),
    "knn": lambda d: lk.knn("y ~ x + g + z", d),
    "tree": lambda d: lk.tree("y ~ x + g + z", d, cp=0.002),
}


@pytest.fixture(params=range(3))
def data(request):
    rng = np.random.default_rng(request.param)
    x, z, noise = rng.normal(size=(3, 200))
    g = rng.choice(list("abcd"), 200)
    y = x - z + (g == "b") + noise
    columns = {"two": y + rng.normal(size=200) > 0, "count": rng.poisson(np.exp(x / 2))}
    return pd.DataFrame({"y": y, "x": x, "z": np.where(z > 2, np.nan, z), "g": g, **columns})


def predictions(name, data):
    fit = MODELS[name](data)
    return fit.predict(type="score" if name == "discriminant" else None).sort_index()


@pytest.mark.parametrize("name", MODELS)
def test_row_order_units_level_names_and_the_kind_of_frame_change_nothing(name, data, tmp_path):
    data.to_csv(tmp_path / "data.csv", index=False)
    data.to_parquet(tmp_path / "data.parquet")
    expected = predictions(name, data)
    for changed in (
        data.sample(frac=1, random_state=1),
        data.assign(x=data.x * 1e6 + 1e9, z=data.z / 1e4),
        data.assign(g=data.g.map({"a": "zebra", "b": "Ant", "c": "é", "d": "10"})),
        data.astype({"g": "category"}),
        data.convert_dtypes(),
        data.to_dict("list"),
        pl.from_pandas(data),
        pa.Table.from_pandas(data),
        tmp_path / "data.csv",
        tmp_path / "data.parquet",
    ):
        assert_close(predictions(name, changed), expected, floor=1e-9)


@pytest.mark.parametrize("name", ["lm", "logistic", "poisson"])
def test_whole_weights_give_the_coefficients_of_repeated_rows(name, data):
    weights = np.arange(len(data)) % 4
    repeated = data.loc[data.index.repeat(weights)]
    assert_close(MODELS[name](data, weights=weights).coef, MODELS[name](repeated).coef)


@pytest.mark.parametrize("name", ["lm", "logistic", "discriminant"])
def test_sums_by_cell_equal_those_of_the_dummies(name, data, monkeypatch):
    expected = MODELS[name](data)
    monkeypatch.setattr(matrix, "_SMALL_VALUES", 0)
    assert_close(MODELS[name](data).coef, expected.coef)


def test_fits_from_several_threads_agree(data):
    def study(name):
        fit = MODELS[name](data)
        return str(fit.summary()), str(lk.evaluate(fit, cv=3))

    expected = list(map(study, MODELS))
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(study, [*MODELS] * 3)) == expected * 3


@pytest.mark.parametrize("name", ["logistic", "knn", "tree"])
def test_ctrl_c_stops_long_work(name, rng):
    x, z, y = rng.normal(size=(3, 50_000))
    fit = MODELS[name]({"x": x, "z": z, "y": y, "two": y > 0, "g": rng.choice(["a", "b"], len(y))})
    # A shell starts a job in the background with Ctrl-C switched off.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            lk.evaluate(fit, cv=300)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)


def mutated_formulas(chance):
    seeds = (FIXTURES / "formulas.txt").read_text(encoding="utf-8").splitlines()
    bars = [" | a + b:c", " | a | x ~ z", " + (x | a/b)", " + (1 + x || a) + (1 | b:c)", " | x ~ z"]
    seeds += [seed + bar for seed in seeds[:6] for bar in bars]
    pieces = [
        *"~+-*/:^()[],.=<>!&|%`'\"\\#@$; \t\n\0é日0159eEL_",
        "%in%",
        "**",
        "I(",
        "C(",
        "1e999",
    ]
    while True:
        text = chance.choice(seeds)
        for _ in range(chance.randint(0, 6)):
            start, other = chance.randint(0, len(text)), chance.choice(seeds)
            inserted = chance.choice(
                [chance.choice(pieces), other[chance.randrange(len(other)) :], ""]
            )
            text = (
                text[:start]
                + inserted * chance.choice([1, 1, 1, 2, 120])
                + text[start + chance.randint(0, 3) :]
            )
        yield text


@pytest.mark.slow
def test_any_text_is_a_formula_error_or_reads_back_the_same():
    """LMKIT_FUZZ_SECONDS makes it go on for that long."""
    deadline, n_read = time.monotonic() + float(os.environ.get("LMKIT_FUZZ_SECONDS", "0")), 0
    for tried, text in enumerate(mutated_formulas(random.Random(1))):
        formula = None
        with suppress(lk.FormulaError):
            formula = read_formula(text, ("y", "x", "a b"))
        if formula:
            again, n_read = read_formula(formula.written()), n_read + 1
            assert again.variable_sets == formula.variable_sets, text
            assert [t.text for t in again.random] == [t.text for t in formula.random], text
            assert len(again.absorbed) == len(formula.absorbed), text
            assert (again.intercept, len(again.offsets)) == (
                formula.intercept,
                len(formula.offsets),
            )
        if tried > 5000 and time.monotonic() > deadline:
            break
    print(f"{tried:,} tried, {n_read:,} read")
    assert n_read > 500
