"""Files, and fits to partitions. The peers get their data in memory, and no reading is charged."""

import atexit
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from classes import binary, with_glum, with_lmkit
from fitting import NUMBERS, simulated
from harness import Benchmark, InPython, InR

import lmkit as lk

FOLDER = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, FOLDER)
ROWS = 10_000_000


def read(is_mixed):
    """About 200 MB."""
    data = simulated(1_550_000, text=True, a=50, b=12) if is_mixed else simulated(950_000)
    if is_mixed:
        days = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.index % 999, "D")
        data = data.round(6).assign(id=data.index, day=days)
    data.to_csv(path := FOLDER / "clean.csv", index=False)
    peers = {"pandas": InPython(lambda: pd.read_csv(path).x1.mean())}
    kind = "numbers, text and dates" if is_mixed else "numbers"
    title = f"a clean CSV of {path.stat().st_size / 1e6:.0f} MB: {kind}"
    return Benchmark(title, None, lambda: lk.read(path).x1.mean(), peers, {"pandas": 1})


def read_wide():
    simulated(2000, 2000).to_parquet(path := FOLDER / "wide.parquet")
    peers = {"pandas": InPython(lambda: pd.read_parquet(path).x1.mean())}
    return Benchmark("Parquet of 2,000 columns", None, lambda: lk.read(path).x1.mean(), peers)


def partitioned(data, source):
    import dask.dataframe as dd

    if source == "Dask":
        return dd.from_pandas(data, npartitions=20).persist()
    data.to_parquet(FOLDER / "rows.parquet")
    return FOLDER / "rows.parquet"


def linear(source, **levels):
    data = simulated(ROWS, **levels)
    parts, formula = partitioned(data, source), " + ".join([f"y ~ {NUMBERS}", *levels])

    def ours():
        fit = lk.lm(formula, parts)
        str(fit.summary())
        return fit.coef["x1"], fit.se["x1"]

    in_chunks = (
        f"fit <- biglm({formula}, chunks[[1]]); for (k in chunks[-1]) fit <- update(fit, k);"
        "summary(fit)$mat['x1', c(1, 4)]"
    )
    setup = "library(biglm); chunks <- split(d, rep(1:20, each = nrow(d) / 20))"
    title = f"lm from {source}: {ROWS:,} rows, {len(levels)} factors"
    return Benchmark(title, data, ours, {"biglm": InR(in_chunks, setup, "biglm")}, {"biglm": 3})


def logistic(source, **levels):
    data = binary(simulated(ROWS, **levels))
    parts, formula = partitioned(data, source), " + ".join([f"y ~ {NUMBERS}", *levels])

    def with_dask_glm():
        from dask_glm.estimators import LogisticRegression

        x, y = (part.to_dask_array(lengths=True) for part in (parts.drop(columns="y"), parts.y))
        return LogisticRegression(solver="newton").fit(x, y).coef_[1]  # it has no errors

    peers = {"glum": InPython(partial(with_glum, formula, data), "glum")}
    if source == "Dask" and not levels:
        peers["dask-glm"] = InPython(with_dask_glm, "dask_glm")
    title = f"logistic from {source}: {ROWS:,} rows, {len(levels)} factors"
    return Benchmark(
        title, None, partial(with_lmkit, formula, parts), peers, {"fastest": 3}, rtol=1e-3
    )


BENCHMARKS = {"read-numbers": partial(read, False), "read-mixed": partial(read, True)}
BENCHMARKS["read-wide"] = read_wide
for name, benchmark in {"lm": linear, "logistic": logistic}.items():
    for source in ("Dask", "Parquet"):
        BENCHMARKS[f"{name}-{source}-numbers"] = partial(benchmark, source)
        BENCHMARKS[f"{name}-{source}-factors"] = partial(benchmark, source, a=50, b=12)
