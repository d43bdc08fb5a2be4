"""Absorbed factors and instruments."""

from functools import partial

import numpy as np
import pandas as pd
from fitting import FIXEST
from harness import Benchmark, InPython, InR

import lmkit as lk

YEARS, NUMBERS = 10, "x1 + x2 + x3 + x4 + x5"


def workers(rows, moves=False, messy=False):
    """Each has a firm at random every year, or one in twenty moves to a firm nearby."""
    rng, n_workers, n_firms = np.random.default_rng(5), rows // YEARS, rows // 200
    firm = rng.integers(0, n_firms, (n_workers, YEARS))
    if moves:
        steps = rng.integers(-5, 6, firm.shape) * (rng.random(firm.shape) < 0.05)
        firm = (firm[:, :1] + steps.cumsum(axis=1)) % n_firms
    worker, year = np.divmod(np.arange(rows), YEARS)
    d = pd.DataFrame({"worker": worker, "year": year + 2000, "firm": firm.ravel()})
    effects = rng.normal(size=n_workers)[worker] + rng.normal(size=n_firms)[d.firm] + year / 10
    d = d.assign(**{f"x{i}": rng.normal(size=rows) + effects / 3 for i in range(1, 6)})
    d["z"], d["y"] = d.x5 + rng.normal(size=rows), d.x1 - d.x2 + effects + rng.normal(size=rows)
    d["n"] = rng.poisson(np.exp(0.3 * d.x1 + effects / 3))
    if messy:
        d = d.assign(worker="w" + d.worker.astype(str), firm="f" + d.firm.astype(str))
        d = d.sample(frac=1, random_state=0, ignore_index=True)
    return d


def panel(kind, factors, target=2, rows=1_000_000, **layout):
    data = workers(rows, **layout)
    call, in_r, formula = {
        "lm": (lk.lm, "feols", f"y ~ {NUMBERS} | {factors}"),
        "poisson": (partial(lk.glm, family="poisson"), "fepois", f"n ~ {NUMBERS} | {factors}"),
        "iv": (lk.iv, "feols", f"y ~ x1 + x2 + x3 + x4 | {factors} | x5 ~ z"),
    }[kind]

    def with_lmkit():
        fit = call(formula, data, cluster="worker")
        str(fit.summary())
        return fit.coef["x1"], fit.se["x1"]

    def with_pyfixest():
        import pyfixest as pf

        solver = {"demeaner": pf.LsmrDemeaner()} if layout.get("moves") else {}
        fit = getattr(pf, in_r)(formula, data, vcov={"CRV1": "worker"}, **solver)
        return fit.coef()["x1"], fit.se()["x1"]

    work = f"coeftable(summary({in_r}({formula}, d, cluster = ~worker, notes = FALSE)))['x1', 1:2]"
    peers = {"fixest": InR(work, FIXEST, "fixest"), "pyfixest": InPython(with_pyfixest, "pyfixest")}
    words = [", few moves"] * ("moves" in layout) + [", shuffled text"] * ("messy" in layout)
    title = f"{kind} absorbing {factors}{''.join(words)}: {rows:,} rows"
    peers = peers if rows <= 1_000_000 else {}
    return Benchmark(title, data, with_lmkit, peers, {"fastest": target}, rtol=1e-4)


TWO, THREE = "worker + year", "worker + firm + year"
BENCHMARKS = {
    "two": partial(panel, "lm", TWO),
    "three": partial(panel, "lm", THREE),
    "moves": partial(panel, "lm", THREE, 4, moves=True),
    "poisson": partial(panel, "poisson", THREE),
    "iv": partial(panel, "iv", TWO),
    "text": partial(panel, "lm", THREE, messy=True),
    "small": partial(panel, "lm", TWO, rows=1000),
    "tenfold": partial(panel, "lm", THREE, rows=10_000_000),
}
