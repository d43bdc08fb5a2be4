"""A known truth for each sampling design: x has no effect, but it is as dependent as the errors.

The tests make a few runs of each, and benchmarks/designs.py makes the long ones.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtr
from scipy.stats import poisson

import lmkit as lk


def draw_effects(rng, *factors):
    """Return standard normal values with equal variance from each factor and from the rows."""
    values = sum(rng.normal(size=codes.max() + 1)[codes] for codes in factors)
    return (values + rng.normal(size=len(factors[0]))) / (len(factors) + 1) ** 0.5


def draw_ar1(rng, shape, rho):
    noise = rng.normal(size=shape) * (1 - rho**2) ** 0.5
    noise[..., 0] = rng.normal(size=shape[:-1])
    return lfilter([1], [1, -rho], noise).ravel()


def make_independent(rng):
    return {"x": rng.normal(size=200), "e": rng.normal(size=200)}, {}


def make_clustered(rng, count, treated=None, sizes=(10, 10)):
    g = np.repeat(
        np.arange(count), rng.permutation(np.geomspace(*sizes, count).round().astype(int))
    )
    x = rng.normal(size=count)[g] if treated is None else (g < treated) * 1.0
    return {"g": g, "x": x, "e": draw_effects(rng, g)}, {"cluster": "g"}


def make_nested(rng):
    school, room = np.arange(320) // 16, np.arange(320) // 4
    data = {"school": school, "room": room, "x": rng.normal(size=20)[school]}
    return data | {"e": draw_effects(rng, school, room)}, {"suffix": "+ (1 | room) + (1 | school)"}


def make_crossed(rng, shape, is_mixed=False):
    a, b = np.indices(shape).reshape(2, -1)
    data = {"a": a, "b": b, "x": draw_effects(rng, a, b), "e": draw_effects(rng, a, b)}
    return data, {"suffix": "+ (1 | a) + (1 | b)"} if is_mixed else {"cluster": ["a", "b"]}


def make_series(rng, count, rho):
    x, e = draw_ar1(rng, (count,), rho), draw_ar1(rng, (count,), rho)
    return {"t": np.arange(count), "x": x, "e": e}, {"time": "t"}


def make_panel(rng, count):
    firm, t = np.indices((25, count)).reshape(2, -1)
    data = {"firm": firm, "t": t, "x": draw_ar1(rng, (25, count), 0.8)}
    return data | {"e": draw_ar1(rng, (25, count), 0.8)}, {"time": "t", "unit": "firm"}


def make_absorbed(rng, count, treated):
    firm, year = np.indices((count, 20)).reshape(2, -1)
    data = {"firm": firm, "year": year, "x": ((firm < treated) & (year >= 10)) * 1.0}
    return data | {"e": draw_ar1(rng, (count, 20), 0.8)}, {"suffix": "| firm + year"}


def make_counts(rng):
    """600 individuals, of whom those with the same values share a row."""
    individuals = pd.DataFrame({"x": rng.integers(4, size=600), "e": rng.normal(size=600).round(2)})
    table = individuals.value_counts().reset_index()
    return dict(table.items()), {"weights": "count", "weight_type": "frequency"}


def make_survey(rng):
    """Three clusters in each of 15 strata, with weights that differ between and within them."""
    psu = np.arange(540) // 12
    weight = rng.uniform(100, 400, 15)[psu // 3] * rng.uniform(0.5, 1.5, 540)
    data = {"stratum": psu // 3, "psu": psu % 3, "weight": weight}
    data |= {"x": draw_effects(rng, psu), "e": draw_effects(rng, psu)}
    return data, {"weights": "weight", "strata": "stratum", "cluster": "psu"}


REGRESSIONS = ("lm", "logistic", "poisson", "ordinal", "multinom", "iv")
ABSORBING, MIXED = ("lm", "logistic", "poisson", "iv"), ("lmer", "glmer")
DESIGNS = {
    "independent": (make_independent, REGRESSIONS),
    "12 clusters": (partial(make_clustered, count=12), REGRESSIONS),
    "40 unequal clusters": (partial(make_clustered, count=40, sizes=(3, 60)), REGRESSIONS),
    "200 clusters": (partial(make_clustered, count=200, sizes=(4, 4)), REGRESSIONS),
    "3 of 60 treated": (partial(make_clustered, count=60, treated=3), REGRESSIONS),
    "3 of 2,000 treated": (partial(make_clustered, count=2000, treated=3, sizes=(3, 3)), ("lm",)),
    "3 of 6,000 treated": (partial(make_clustered, count=6000, treated=3, sizes=(3, 3)), ("lm",)),
    "nested terms": (make_nested, MIXED),
    "crossed, 8 by 8": (partial(make_crossed, shape=(8, 8)), REGRESSIONS),
    "crossed, 30 by 15": (partial(make_crossed, shape=(30, 15)), REGRESSIONS),
    "crossed terms": (partial(make_crossed, shape=(20, 15), is_mixed=True), MIXED),
    "series of 100, rho 0.5": (partial(make_series, count=100, rho=0.5), REGRESSIONS),
    "series of 300, rho 0.9": (partial(make_series, count=300, rho=0.9), REGRESSIONS),
    "panel": (partial(make_panel, count=16), REGRESSIONS),
    "absorbed, 25 of 50 treated": (partial(make_absorbed, count=50, treated=25), ABSORBING),
    "absorbed, 3 of 20 treated": (partial(make_absorbed, count=20, treated=3), ABSORBING),
    "counts": (make_counts, REGRESSIONS),
    "survey": (make_survey, REGRESSIONS),
}


def draw_data(rng, design, model, **changes):
    columns, options = DESIGNS[design][0](rng, **changes)
    data = pd.DataFrame(columns)
    if model in ("logistic", "glmer"):
        data["y"] = data.e > 0.05
    elif model == "poisson":
        data["y"] = poisson.ppf(ndtr(data.e), 3)
    elif model in ("ordinal", "multinom"):
        data["y"] = np.digitize(data.e, [-0.45, 0.45])
    else:
        data["y"] = data.e
    if model == "iv":  # x is the instrument of p, which is correlated with the error
        data["p"] = data.x + 0.1 * data.x.std() * data.e
    return data, dict(options)


def fit_model(data, options, model):
    suffix = options.pop("suffix", "")
    if model == "iv":
        return lk.iv(f"y ~ 1 {suffix} | p ~ x", data, **options)
    family = {"logistic": "binomial", "glmer": "binomial", "poisson": "poisson"}.get(model)
    call = lk.glm if model in ("logistic", "poisson") else getattr(lk, model)
    return call(f"y ~ x {suffix}", data, **options, **({"family": family} if family else {}))


def simulate_fits(design, model, run_count, first_seed=0):
    for seed in range(first_seed, first_seed + run_count):
        with warnings.catch_warnings(action="ignore", category=lk.FitWarning):
            yield fit_model(*draw_data(np.random.default_rng(seed), design, model), model)


def get_term(model):
    return {"iv": "p", "multinom": "2:x"}.get(model, "x")


def simulate_estimates(design, model, run_count):
    """Return the estimate and p-value of x in each run. A separated fit has neither."""
    rows = [fit.tidy().loc[get_term(model)] for fit in simulate_fits(design, model, run_count)]
    return pd.DataFrame(rows)[["estimate", "p_value"]].dropna()


def measure_bootstrap_error(design, model, run_count, draw_count):
    """Return the root mean square of the bootstrap's standard error for x."""
    variances = [
        lk.bootstrap(fit, n=draw_count).table.std_error[get_term(model)] ** 2
        for fit in simulate_fits(design, model, run_count)
        if np.isfinite(fit.se[get_term(model)])
    ]
    return float(np.mean(variances) ** 0.5)


def measure_optimism(design, model, run_count):
    """Return the mean held-out loss, over that of the same fits on fresh rows.

    Fresh rows are of new groups, or of the periods that follow. Folds do not hold
    out absorbed levels, so there the fresh rows are others of the same levels. Of crossed factors,
    only the one that folds hold out has new levels.
    """
    losses = []
    for seed in range(run_count):
        rng = np.random.default_rng(seed)
        data, options = draw_data(rng, design, model)
        if "absorbed" in design:
            is_fresh = rng.random(len(data)) < 0.2
            data, fresh = data[~is_fresh], data[is_fresh]
        elif "time" in options:
            count = DESIGNS[design][0].keywords["count"]
            data = draw_data(rng, design, model, count=count * 3 // 2)[0]
            data, fresh = data[data.t < count], data[data.t >= count]
        elif "crossed" in design:
            shape = DESIGNS[design][0].keywords["shape"]
            axis = int(np.argmin(shape))
            data = draw_data(
                rng, design, model, shape=np.multiply(shape, 1 + 4 * np.eye(2, dtype=int)[axis])
            )[0]
            is_fresh = data["ab"[axis]] >= shape[axis]
            data, fresh = data[~is_fresh], data[is_fresh]
        else:
            fresh = pd.concat(
                [draw_data(rng, design, model)[0] for _ in range(5)], ignore_index=True
            )
            fresh = fresh.drop(columns=["school", "room"], errors="ignore")
        fit = fit_model(data, options, model)
        results = lk.evaluate(fit), lk.evaluate(fit, test=fresh)
        losses.append([result.brier if fit.data.classes else result.rmse**2 for result in results])
    held_out, truth = np.mean(losses, axis=0)
    return float(held_out / truth)
