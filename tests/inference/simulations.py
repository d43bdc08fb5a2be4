"""Data with no effect, on which the tests and benchmarks/levels.py count false alarms.

Each function gives, for one seed, whether each test rejects at 5% or each 95% interval misses.
A result that lmkit withholds is NaN.
"""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import lmkit as lk


def rates(simulation, runs, *arguments):
    with warnings.catch_warnings(action="ignore", category=lk.FitWarning):
        return pd.DataFrame(simulation(seed, *arguments) for seed in range(runs)).mean()


def rejects(p_values):
    return float(np.min(p_values) < 0.05) if np.isfinite(p_values).all() else np.nan


def misses(bounds, truth=0.0):
    lower, upper = (np.asarray(bounds[end], dtype=float) for end in ("lower", "upper"))
    is_out = ((truth < lower) | (upper < truth)).any()
    return float(is_out) if not np.isnan(lower + upper).any() else np.nan


def clustered(seed, n_clusters, are_equal, family="gaussian", vcov=None):
    """x and the three arms vary between clusters alone, and z within them too.

    Half of the noise is the cluster's. Unequal clusters have from 4 to 60 rows, most of them few.
    """
    rng = np.random.default_rng(seed)
    sizes = 20 if are_equal else rng.permutation(np.geomspace(4, 60, n_clusters).astype(int))
    g = np.repeat(np.arange(n_clusters), sizes)
    x, z, shock = rng.normal(size=(3, n_clusters))[:, g]
    y = shock + rng.normal(size=len(g))
    data = {"g": g, "x": x, "z": z + rng.normal(size=len(g)), "arm": np.take(list("abc"), g % 3)}
    if family == "gaussian":
        fit, mean = lk.lm("y ~ z + x + arm", data | {"y": y}, cluster="g", vcov=vcov), 0.0
    else:
        data["y"], mean = (y > 0, 0.5) if family == "binomial" else (rng.poisson(4 * expit(y)), 2.0)
        fit = lk.glm("y ~ z + x + arm", data, family=family, cluster="g", vcov=vcov)
    if fit.se.isna().any():  # an arm with no events, which the fit names
        return {}
    table, result = fit.tidy(), lk.effects(fit, "arm")
    return {
        "between": rejects(table.p_value["x"]),
        "within": rejects(table.p_value["z"]),
        "joint": rejects(fit.test("arm").p_value),
        "pairs": rejects(result.pairs.p_value),
        "mean": misses(result.table[:1], mean),
    }


def two_way(seed, n_clusters):
    rng = np.random.default_rng(seed)
    firm, year = np.indices((n_clusters, n_clusters)).reshape(2, -1)
    shocks = rng.normal(size=(2, 2, n_clusters))
    x, y = shocks[0][:, firm] + shocks[1][:, year] + rng.normal(size=(2, len(firm)))
    fit = lk.lm("y ~ x", {"x": x, "y": y, "firm": firm, "year": year}, cluster=["firm", "year"])
    return {"slope": rejects(fit.tidy().p_value["x"])}


def unclustered(seed, family, mean, rows):
    rng = np.random.default_rng(seed)
    draws = {"binomial": rng.random(rows) < mean, "poisson": rng.poisson(mean, rows)}
    data = {"x": rng.normal(size=rows), "arm": np.take(list("abc"), np.arange(rows) % 3)}
    data |= {"on": np.arange(rows) % 2, "y": draws.get(family, mean + rng.normal(size=rows))}
    if np.ptp(data["y"] * 1) == 0:
        return {}
    fit = lk.glm("y ~ x + on + arm", data, family=family)
    result, slopes = lk.effects(fit, "arm"), lk.effects(fit).slopes
    return {
        "Wald": rejects(fit.tidy().p_value["on"]),
        "anova": rejects(lk.drop1(fit).p_value["arm"]),
        "confint": misses(fit.confint("on")),
        "mean": misses(result.table[:1], mean),
        "slope": misses(slopes[:1]),
        "0/1": misses(slopes[1:2]),
        "pairs": misses(result.pairs),
        "baseline": misses(lk.effects(fit, "arm", contrast="baseline").pairs),
        "ratios": misses(lk.effects(fit, "arm", scale="ratio").pairs, 1.0),
    }


def sequential(seed, vcov, size):
    """A slowly moving x, tested before blocks of `size` rows that have no effect either."""
    rng, rows = np.random.default_rng(seed), 240
    x, y = np.cumsum(rng.normal(size=rows)), rng.normal(size=rows + 1)
    y = y[1:] + 0.5 * y[:-1] if vcov == "HAC" else y[1:] * rng.uniform(0.3, 2, rows)
    fit = lk.lm("y ~ x + C(block)", {"x": x, "y": y, "block": np.arange(rows) // size}, vcov=vcov)
    return {"first term": rejects(lk.anova(fit).p_value["x"])}
