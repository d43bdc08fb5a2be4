"""Data with a known truth, on which the tests and benchmarks/truth.py hold the scores."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

import lmkit as lk

MODELS = {
    "lm": lambda d, **o: lk.lm("y ~ x + z", d, **o),
    "poisson": lambda d, **o: lk.glm("count ~ x + z", d, family="poisson", **o),
    "knn of numbers": lambda d: lk.knn("y ~ x + z", d, k=15),
    "tree of numbers": lambda d: lk.tree("y ~ x + z", d),
    "logistic": lambda d, **o: lk.glm("event ~ x + z", d, family="binomial", **o),
    "discriminant": lambda d: lk.discriminant("event ~ x + z", d),
    "knn": lambda d: lk.knn("event ~ x + z", d, k=15),
    "tree": lambda d: lk.tree("event ~ x + z", d),
}
IN_PARTITIONS = ["lm", "poisson", "logistic", "discriminant"]


def simulate(seed, rows, effect=1.0, cluster_size=1, intercept=0.0):
    """Only x has an effect. The rows of a cluster share much of their x, z and noise."""
    rng, g = np.random.default_rng(seed), np.arange(rows) // cluster_size
    x, z, noise = rng.normal(size=(3, g[-1] + 1))[:, g] * 0.8 + rng.normal(size=(3, rows)) * 0.6
    y = effect * x + noise
    count = rng.poisson(np.exp(1 + y / 4))
    return pd.DataFrame(
        {"x": x, "z": z, "y": y, "event": y + intercept > 0, "count": count, "g": g}
    )


def quietly(call, *arguments, **options):
    """On noise a rule can give one class, and warns of it."""
    with warnings.catch_warnings(action="ignore", category=lk.FitWarning):
        return call(*arguments, **options)


def covers(name, seed, rows, cluster_size=1, source=lambda data: data):
    """Whether each interval from ten folds holds the score that the fit has on fresh rows."""
    options = {"cluster": "g"} if cluster_size > 1 else {}
    fit = quietly(MODELS[name], source(simulate(seed, rows, 1.0, cluster_size)), **options)
    table = quietly(lk.evaluate, fit).table
    fresh = simulate(10**6 + seed, 20_000).drop(columns="g")
    truth = lk.evaluate(fit, test=fresh).table.estimate
    return (table.lower <= truth) & (truth <= table.upper)


def on_noise(name, seed, rows, cv=None, source=lambda data: data):
    """The classes are of one size, so that chance is a half."""
    data = simulate(seed, rows, effect=0.0)
    fit = quietly(MODELS[name], source(data.assign(event=data.y > data.y.median())))
    return quietly(lk.evaluate, fit, cv=cv).table.estimate


def chosen_terms(name, seed, rows, intercept=0.0, cv=None, source=lambda data: data):
    fit = quietly(MODELS[name], source(simulate(seed, rows, intercept=intercept)))
    return quietly(lk.select, fit, cv=cv).terms


def noise_importance(seed, kind):
    """How far from zero a variable of noise lies, in its standard errors."""
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(rng.normal(size=(150, 3)), columns=["x", "noise", "e"])
    d["y"] = d.x + d.e > 0 if kind == "logistic" else d.x + d.e
    call = {
        "lm": lk.lm,
        "logistic": partial(lk.glm, family="binomial"),
        "knn": partial(lk.knn, k=9),
    }
    value, error = lk.importance(call[kind]("y ~ x + noise", d), cv=5).table.loc["noise"]
    return value / error


def bootstrap_covers(seed, n_units, size=1):
    """Whether the interval of a slope covers, with skewed errors whose spread follows x."""
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(n_units), size)
    x, shocks = rng.normal(size=n_units)[g], rng.exponential(size=n_units)[g] - 1
    d = pd.DataFrame(
        {"g": g, "x": x, "y": x + shocks * (1 + abs(x) / 3) + rng.normal(size=len(g)) / 2}
    )
    fit = lk.lm("y ~ x", d, cluster="g" if size > 1 else None)
    _, _, lower, upper = lk.bootstrap(fit, n=999, seed=seed).table.loc["x"]
    return lower < 1 < upper
