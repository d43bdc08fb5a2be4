"""The checks that only a mixed model needs, and those for which it must be fitted again."""

from collections.abc import Iterator
from math import nan

import numpy as np

from lmkit.design.inputs import plain_predictors
from lmkit.display.progress import progress
from lmkit.errors import DataError, held_warnings
from lmkit.inference.findings import Finding, curve_words, judged, normality_test
from lmkit.inference.mixed_nested import boundary_p_value
from lmkit.inference.terms import refitted
from lmkit.models.mixed.training import MixedRegression
from lmkit.sources.columns import Factor

_LEAST_GAIN = 0.002  # in the deviance, for each row
_FEWEST_LEVELS = 8


def variance_fit(model: MixedRegression) -> Iterator[Finding]:
    verdict, step = "The fit converged, and no variance is at its limit.", ""
    if model.troubles[bool(model.separation) :]:
        verdict, _, step = (model.troubles[-1][0].upper() + model.troubles[-1][1:]).rpartition(". ")
    n_lost = sum(len(component.root) - component.rank for component in model.components)
    yield Finding(
        "variances", "Number at zero", n_lost, nan, bool(step), verdict + "." * bool(step), step
    )


def _with_term(model: MixedRegression, label: str) -> MixedRegression | None:
    try:
        with held_warnings():
            larger = refitted(
                model, model.data.with_terms([*model.data.terms, label], model.data.rows)
            )
    except DataError:  # as when it would have an effect for each row
        return None
    assert isinstance(larger, MixedRegression)
    return larger if larger.n_parameters > model.n_parameters else None


def linearity(model: MixedRegression) -> Iterator[Finding]:
    tests, data = {}, model.data
    for name, x in progress(list(plain_predictors(data.design, data.frame).items()), "checking"):
        degree = min(len(np.unique(x[data.counted])) - 1, 3) if isinstance(x, np.ndarray) else 0
        if degree > 1 and (larger := _with_term(model, f"poly({name}, {degree})")):
            added = larger.coefficients.directions(larger.data.design.columns_not_in(data.design))
            tests[name] = larger.coefficients.wald(added)
    for name, (statistic, p_value, _) in tests.items():
        test = "F" if model.has_normal_errors else "Chi-square"
        adjusted = min(p_value * len(tests), 1)
        matters = statistic > _LEAST_GAIN * data.nobs
        yield judged(
            f"non-linearity in {name}", test, statistic, adjusted, matters, curve_words(name)
        )


def missing_slopes(model: MixedRegression) -> Iterator[Finding]:
    """If a slope differs between groups and the model says not, its test rejects far too often."""
    gains = {}
    for label in progress(list(_slopes_to_try(model)), "checking"):
        if larger := _with_term(model, label):
            gains[label] = max(model.deviance - larger.deviance, 0.0)
    if not gains:
        return
    best = max(gains, key=gains.__getitem__)
    words = (
        "No other effect differs between the groups.",
        "An effect differs between the groups, so its standard error is too small.",
        f"Add {best}, or make it a correlated slope.",
    )
    p_value = min(boundary_p_value(gains[best], 1) * len(gains), 1)
    yield judged("missing random slopes", "Chi-square", gains[best], p_value, True, words)


def _slopes_to_try(model: MixedRegression) -> Iterator[str]:
    """The predictors that vary within a factor's levels, and have no slope there."""
    data = model.data
    for factor in data.design.grouping_factors:
        places = factor.places(data.frame)[data.counted]
        own = [term.columns for term in data.design.random if term.factor is factor]
        slopes = {name for design in own for name in plain_predictors(design, data.frame)}
        for name, x in plain_predictors(data.design, data.frame).items():
            values = (x.codes if isinstance(x, Factor) else x)[data.counted]
            examples = np.zeros(len(factor.levels))
            examples[places] = values
            if name not in slopes and (examples[places] != values).any():
                if isinstance(x, Factor):
                    yield f"(1 | {factor.name}:{_as_group(name)})"
                else:
                    yield f"(0 + scale({name}) | {factor.name})"


def _as_group(name: str) -> str:
    return name if name.replace(".", "_").isidentifier() or name[-1] in ")`" else f"I({name})"


def normal_effects(model: MixedRegression) -> Iterator[Finding]:
    """A level's estimate varies by its term's variance, less what the data leaves unknown."""
    tests = {}
    for component, unknown in zip(model.components, model.level_variances, strict=True):
        effects, columns = component.effects @ component.columns.to_raw.T, component.columns
        for j, name in enumerate(columns.names):
            spreads = component.variances[j] - unknown[:, j]
            if (is_known := spreads > 1e-6 * component.variances[j]).sum() >= _FEWEST_LEVELS:
                values = effects[is_known, j] / np.sqrt(spreads[is_known])
                if np.ptp(values) > 0:
                    tests[f"{name} in {columns.group}"] = normality_test(values)
    if not tests:
        return
    worst = min(tests, key=lambda name: tests[name].p_value)
    test, statistic, p_value, shape, matters = tests[worst]
    words = (
        "The random effects look normal.",
        f"The effects of {worst} {shape}. The intervals of their variance suffer most.",
        "See plot('random'). Look for odd groups, or a term that tells groups apart.",
    )
    yield judged(
        "non-normal random effects", test, statistic, min(p_value * len(tests), 1), matters, words
    )
