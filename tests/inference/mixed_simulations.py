"""Grouped data with a known truth, on which the tests and benchmarks/levels.py count errors."""

import numpy as np
import pandas as pd
from scipy.special import expit

import lmkit as lk
from tests.inference.simulations import misses, rejects


def split_plot(seed, n_blocks=4):
    """Three varieties on whole plots and four doses within them, with one row in ten lost."""
    rng = np.random.default_rng(seed)
    block, variety, dose = np.indices((n_blocks, 3, 4)).reshape(3, -1)
    y = rng.normal(size=n_blocks)[block] + 0.8 * rng.normal(size=(n_blocks, 3))[block, variety]
    d = pd.DataFrame({"block": block, "variety": variety, "dose": dose}).astype(str)
    d = d.assign(y=y + rng.normal(size=len(y)))[rng.random(len(y)) > 0.1]
    fit = lk.lmer("y ~ variety * dose + (1 | block/variety)", d)
    found = {term: rejects(p) for term, p in lk.anova(fit).p_value.items()}
    return found | {"pairs": rejects(lk.effects(fit, "variety").pairs.p_value)}


def subjects(seed, n_subjects, n_rows, slope_sd):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(n_subjects), n_rows)
    d = pd.DataFrame({"g": g, "arm": g % 2, "time": rng.normal(size=len(g))})
    intercepts, slopes = rng.normal(size=(2, n_subjects))[:, g]
    return d, intercepts + slope_sd * slopes * d.time, rng


def growth(seed, n_subjects=10):
    d, eta, rng = subjects(seed, n_subjects, 6, 0.6)
    fit = lk.lmer("y ~ arm * time + (time | g)", d.assign(y=eta + rng.normal(size=len(d))))
    found = {term: rejects(p) for term, p in fit.tidy().p_value.items()}
    truths = {"sd_(Intercept)|g": 1, "sd_time|g": 0.6, "cor_time.(Intercept)|g": 0, "sigma": 1}
    bounds = fit.confint(list(truths))
    found |= {name: misses(bounds.loc[name], truth) for name, truth in truths.items()}
    ends = fit.predict({"arm": [0], "time": [1]}, groups=False, interval="prediction")
    return found | {"prediction": misses(ends, rng.normal() * (2 + 0.6**2) ** 0.5)}


def idle_terms(seed, n_subjects=10):
    """Likelihood ratios for two variances and the arms, none of which is there."""
    d, eta, rng = subjects(seed, n_subjects, 6, 0)
    d = d.assign(noise=rng.normal(size=len(d))).assign(y=lambda d: d.noise + eta)
    fit = lk.lmer("y ~ time + (1 | g)", d)
    pairs = {
        "intercept": (lk.lm("noise ~ time", d), fit.update("noise ~ .")),
        "slope": (fit, fit.update("y ~ time + (time | g)")),
        "arm": (fit, fit.update(". ~ . + arm")),
    }
    return {name: rejects(lk.anova(*pair).p_value.iloc[1]) for name, pair in pairs.items()}


def draw(rng, eta, family):
    if family == "gaussian":
        return eta + rng.normal(size=len(eta))
    return rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))


def generalized(seed, family, n_subjects=40):
    d, eta, rng = subjects(seed, n_subjects, 10, 0)
    d["y"] = draw(rng, 0.8 * eta + 0.5, family)
    fit = lk.glmer("y ~ arm + time + (1 | g)", d, family=family)
    found = {term: rejects(p) for term, p in fit.tidy().p_value[1:].items()}
    found["sd"] = misses(fit.confint("sd_(Intercept)|g"), 0.8)
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    mean = (np.exp if family == "poisson" else expit)(0.5 + 0.8 * nodes) @ weights / weights.sum()
    return found | {"mean": misses(lk.effects(fit, "arm").table.iloc[0], mean)}


def sound_model(seed, family, n_subjects, n_rows):
    """What `check` flags in a model that is right."""
    d, eta, rng = subjects(seed, n_subjects, n_rows, 0)
    d["y"] = draw(rng, eta + d.time / 2, family)
    formula = "y ~ arm + time + (1 | g)"
    fit = lk.lmer(formula, d) if family == "gaussian" else lk.glmer(formula, d, family=family)
    return lk.check(fit).table.flagged.astype(float).to_dict()
