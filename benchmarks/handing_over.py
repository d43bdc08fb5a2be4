"""Saving, loading, tables and reports."""

import tempfile
from functools import partial
from pathlib import Path

import matplotlib
import statsmodels.api as sm
import statsmodels.formula.api as smf
from calls import TERMS, survey
from harness import Benchmark, InPython, InR
from numpy import log  # noqa: F401 (the formula's)

import lmkit as lk

matplotlib.use("Agg")
FOLDER = Path(tempfile.mkdtemp())


def saving(rows):
    data = survey(rows)
    ours, theirs = lk.lm(f"y ~ {TERMS}", data), smf.ols(f"y ~ {TERMS}", data).fit()
    path = str(FOLDER / "model")

    def by_statsmodels():
        theirs.save(path)
        return [sm.load(path)][:0]

    in_r = InR(
        "p <- tempfile(); saveRDS(f, p, compress = FALSE); readRDS(p); NULL",
        f"f <- lm(y ~ {TERMS}, d)",
    )
    return Benchmark(
        f"save and load: {rows:,} rows",
        data,
        lambda: [ours.save(path), lk.load_model(path)][:0],
        {"statsmodels": InPython(by_statsmodels), "R": in_r},
    )


def table():
    data, formulas = survey(400), ["y ~ age", "y ~ age + region", f"y ~ {TERMS}"]
    fits = [lk.lm(formula, data) for formula in formulas]
    setup = f"f <- lapply(c({', '.join(formulas)}), fixest::feols, data = d)"
    peers = {"etable": InR("print(fixest::etable(f)); NULL", setup, "fixest")}
    return Benchmark("a table of three models", data, lambda: [str(lk.table(fits))][:0], peers)


def report(rows):
    fit = lk.lm(f"y ~ {TERMS}", survey(rows))
    work = partial(lk.report, fit, path=FOLDER / "report.html")
    return Benchmark(f"report: {rows:,} rows", None, lambda: [work()][:0], {})


BENCHMARKS = {"table": table} | {
    f"{f.__name__}/{rows}": partial(f, rows) for f in (saving, report) for rows in (400, 1_000_000)
}
