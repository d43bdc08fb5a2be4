"""The residual diagnostics, each tested and put in plain words."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import isnan, nan, sqrt
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, Ints
from lmkit.core.model import Model
from lmkit.design.inputs import plain_predictors, source_columns
from lmkit.display.document import Report, wrapped
from lmkit.display.statistics import format_p_values
from lmkit.distributions import chi_square_tail, critical_value, two_sided_p
from lmkit.errors import DataError, held_warnings, listing
from lmkit.formula.syntax import Name
from lmkit.inference import mixed_checks
from lmkit.inference.autocorrelation import check_autocorrelation
from lmkit.inference.curvature import curvatures
from lmkit.inference.findings import (
    HINT,
    LEVEL,
    Finding,
    allowed_for,
    curve_words,
    judged,
    normality_test,
)
from lmkit.inference.influence import group_inflation
from lmkit.inference.parallel_slopes import parallel_slope_tests
from lmkit.inference.spread import spread_tests
from lmkit.inference.terms import estimation_of, refitted
from lmkit.models.categorical.ordinal import OrdinalRegression
from lmkit.models.glm.training import GeneralizedRegression
from lmkit.models.iv.training import WEAK, TwoStageRegression
from lmkit.models.mixed.training import MixedRegression
from lmkit.models.regression.training import Estimation, Regression

_LEAST_CURVE = 0.002  # share of the residual variance
_LEAST_SPREAD = 0.003  # share of the variance of the squared residuals
_MOST_COOKS, _MOST_INFLATION = 0.5, 10.0
_MOST_PASSES_SHOWN = 12


def check(model: Model) -> Report:
    """Test the model's assumptions, and say what to do about each that fails.

    It prints a report. Its `table` has a row a check, with `flagged` and `next_step`.

    >>> lk.check(lk.lm("Fuel ~ Weight + Type", lk.load("cars"))).table.flagged.sum().item()
    0
    """
    fit = estimation_of(model, "check")
    checks = _checks_of(fit)
    if fit.data.sampling.weight_type == "frequency" and not fit.data.scan:
        fit = _refit_by_observation(fit)
        checks = [run for run in checks if run is not check_autocorrelation]  # copies are adjacent
    findings = [finding for run in checks for finding in run(fit)]
    flagged = [finding.check for finding in findings if finding.flagged]
    closing = f"Flagged: {listing(flagged, 12)}." if flagged else "Nothing is flagged."
    straight = [f for f in findings if f.check.startswith("non-linearity") and f.p_value >= HINT]
    blocks = [wrapped(f"Checks of {model.formula}") + "\n"]
    shown = findings
    if len(straight) > _MOST_PASSES_SHOWN:
        blocks.append(f"ok    non-linearity in {len(straight):,} of the variables: see .table")
        shown = [finding for finding in findings if finding not in straight]
    blocks += [*map(_lines, shown), "\n" + wrapped(closing)]
    return Report(blocks, pd.DataFrame(findings).set_index("check"))


def _refit_by_observation(fit: Estimation) -> Estimation:
    """Return a fit whose residuals are those of single observations, and not of their counts."""
    data = fit.data
    with held_warnings():  # the fit gave them
        if data.sampling.has_individuals:
            return refitted(fit, data.repeat_rows(may_group=False))
        return refitted(fit, data.with_options({"weight_type": "sampling"}))


def _checks_of(model: Estimation) -> Sequence[Callable[[Any], Iterator[Finding]]]:
    if not isinstance(model, Regression):
        of_order = [_parallel_slopes] if isinstance(model, OrdinalRegression) else []
        return _separation, *of_order, _collinearity
    if model.df_resid < 3 or model.is_exact:
        raise DataError(
            "the residuals cannot be checked: the fit is perfect, or has under 3 degrees of "
            "freedom. Use fewer terms or more rows."
        )
    of_errors = (_spread, _normality) if model.has_normal_errors else (_separation, _overdispersion)
    if isinstance(model, MixedRegression):
        own = [mixed_checks.variance_fit, mixed_checks.linearity, mixed_checks.missing_slopes]
        of_effects = [mixed_checks.normal_effects] if model.has_normal_errors else []
        return *own, *of_errors, *of_effects, _outliers, _collinearity
    if isinstance(model, TwoStageRegression):
        return _instruments, _spread, check_autocorrelation, _collinearity
    return _linearity, *of_errors, check_autocorrelation, _outliers, _influence, _collinearity


def _lines(finding: Finding) -> str:
    numbers = f"{finding.test} = {finding.statistic:.3g}"
    if isnan(finding.statistic):
        return wrapped(f"{finding.check}: {finding.verdict}", "-     ", " " * 8)
    if not isnan(finding.p_value):
        p_value = format_p_values([finding.p_value], 2)[0]
        numbers += f", p < {p_value[1:]}" if p_value[0] == "<" else f", p = {p_value}"
    mark, indent = "FLAG  " if finding.flagged else "ok    ", " " * 8
    lines = [wrapped(f"{finding.check} ({numbers}): {finding.verdict}", mark, indent)]
    if finding.next_step:
        lines.append(wrapped(f"Next: {finding.next_step}", indent, indent))
    return "\n".join(lines)


def _linearity(model: Regression) -> Iterator[Finding]:
    predictors = plain_predictors(model.data.design, model.data.frame)
    numeric = {name: x for name, x in predictors.items() if isinstance(x, np.ndarray)}
    overall = "the fitted values"
    # Fitted values hold the absorbed effects' own errors, which would look like a curve.
    if len(predictors) > 1 and not (model.is_shrunk or model.data.absorbed):
        numeric[overall] = model.link_values
    found = curvatures(model, numeric, LEVEL)
    for name, (statistic, p_value, share, is_robust) in found.items():
        passed, failed, step = curve_words(name)
        if name == overall:
            last = "a log of the response" if _may_take_log(model) else "another link or scale"
            step = f"Fix any curved predictor, then try an interaction or {last}."
        if is_robust:
            cause = "correlation" if model.data.sampling.has_dependent_errors else "uneven spread"
            passed = f"What looks like a curve may be only {cause}, or a few rows."
        test = "robust F" if is_robust else "F"
        words = passed, failed, step
        matters = share > _LEAST_CURVE
        yield judged(f"non-linearity in {name}", test, statistic, p_value, matters, words)


def _may_take_log(model: Regression) -> bool:
    """Whether the response is a plain positive number, of a model with no link."""
    is_plain = isinstance(model.data.design.formula.response, Name)
    return is_plain and model.has_normal_errors and bool(model.observed.min() > 0)


def _spread(model: Regression) -> Iterator[Finding]:
    if not (tests := spread_tests(model)):
        return
    best = min(tests, key=lambda test: test.p_value)
    verdict, vcov = "The spread is even.", "HC3"
    if model.data.absorbed:
        # The spread between absorbed levels is not tested, and HC3 may lack exact leverages.
        verdict, vcov = "The spread does not follow the regressors.", "HC1"
    robust = "Either " if model.data.design.random else f"Use update(vcov={vcov!r}), or "
    change = "take the log of" if _may_take_log(model) else "find another scale for"
    weights = "weights" if model.data.weights is None else "other weights"
    words = (
        verdict,
        f"The spread changes with {best.against}, so the standard errors are off.",
        f"{robust}give {weights}, or {change} the response.",
    )
    p_value = min(best.p_value * len(tests), 1)
    matters = best.statistic > _LEAST_SPREAD * model.data.nobs
    finding = judged("unequal spread", best.name, best.statistic, p_value, matters, words)
    yield allowed_for(finding, model)


def _normality(model: Regression) -> Iterator[Finding]:
    residuals = model.influence.std_residual[model.influence.leverage < 1]
    if not np.ptp(residuals) > 1e-10:  # with no intercept, they can all be equal
        return
    test, statistic, p_value, shape, matters = normality_test(residuals)
    change = "a log or root of" if _may_take_log(model) else "another scale for"
    words = (
        "The residuals look normal.",
        f"The residuals {shape}. Prediction intervals suffer most.",
        f"See plot('qq'). Try {change} the response, or a glm.",
    )
    yield judged("non-normality", test, statistic, p_value, matters, words)


def _separation(model: Estimation) -> Iterator[Finding]:
    if separation := model.separation:
        verdict = "Some estimates are infinite."
        step = "See summary() for what to do."
        yield Finding("separation", "Rows", separation.n_rows, nan, True, verdict, step)


def _parallel_slopes(model: OrdinalRegression) -> Iterator[Finding]:
    if model.basis.rank < 2 or len(model.classes.levels) < 3 or model.separation:
        return
    whole, by_term = parallel_slope_tests(model)
    worst = min(by_term, key=lambda term: (by_term[term].p_value, -by_term[term].statistic))
    words = (
        "Each coefficient holds at every cut point.",
        f"The coefficients differ between the cut points, most clearly for {worst}.",
        "Try another link, merge rare classes, or compare() it with multinom.",
    )
    name = "proportional odds" if model.model.link == "logit" else "parallel slopes"
    matters = whole.statistic - whole.df > _LEAST_CURVE * model.basis.total_weight
    yield judged(name, "Score chi-square", whole.statistic, whole.p_value, matters, words)


def _overdispersion(model: Regression) -> Iterator[Finding]:
    """Single trials cannot be overdispersed, and the other families estimate their dispersion."""
    plain = model.plain if isinstance(model, MixedRegression) else model
    assert isinstance(plain, GeneralizedRegression)
    if (
        not model.is_dispersion_known
        or model.data.classes
        or plain.n_parameters > plain.n_coefficients
    ):
        return
    squares, df = model.influence.pearson**2, model.influence.df_resid
    ratio = float(np.sum(squares * model.influence.weights)) / df
    p_value = chi_square_tail(ratio * df, df)
    if ratio < 2:
        # With small counts the squares vary more than a chi-square's, so their spread counts too.
        z = (ratio - 1) * sqrt(model.data.nobs) / (squares.std() or 1.0)
        p_value = max(p_value, float(two_sided_p(np.array(z), np.inf)) / 2)
    if plain.theta:
        refit = "update(family='negative_binomial', theta=None)"
    elif plain.family.is_binomial:
        refit = "update(family='quasibinomial')"
    else:
        refit = "update(family='negative_binomial') or update(family='quasipoisson')"
    vcov = "HC1" if model.data.absorbed else "HC3"
    step = f"Use {refit}, or update(vcov={vcov!r})."
    if model is not plain:
        step = "Add (1 | row), where row is a column that numbers the rows."
    words = (
        "The counts vary as the family allows.",
        "The counts vary more than the family allows, so the standard errors are too small.",
        step,
    )
    yield allowed_for(
        judged("overdispersion", "Dispersion", ratio, p_value, ratio > 1.1, words), model
    )


def _instruments(model: TwoStageRegression) -> Iterator[Finding]:
    least = min(model.strengths.values())
    verdict, step = "The instruments predict the regressors well.", ""
    if least < WEAK:
        verdict = "The instruments say little of a regressor."
        step = "See summary() for what to do."
    yield Finding("weak instruments", "F", least, nan, bool(step), verdict, step)
    if (sargan := model.diagnostics["Sargan"]).df:
        words = (
            "The instruments agree with each other.",
            "The instruments give different answers, so one may act on the response directly.",
            "Fit with each instrument alone, and compare.",
        )
        yield judged("invalid instruments", "Sargan", sargan.statistic, sargan.p_value, True, words)


def _outliers(model: Regression) -> Iterator[Finding]:
    sizes = np.fmax(np.abs(model.influence.student_residual), 0)
    count = np.count_nonzero(model.influence.leverage < 1)
    # No smaller residual is significant, even under the normal distribution's lighter tails.
    suspects = _largest(sizes, min(critical_value(1 - LEVEL / count, np.inf), sizes.max()))
    p_values = np.minimum(count * two_sided_p(sizes[suspects], model.df_tests - 1), 1)
    words = (
        "No row is further from the fit than chance allows.",
        f"The fit is far from {_rows(model, suspects[p_values < LEVEL])}.",
        "Look for errors in those rows, and compare the fit without them.",
    )
    statistic = model.influence.student_residual[suspects[0]]
    yield judged("outliers", "Bonferroni t", statistic, p_values[0], True, words)


def _influence(model: Regression) -> Iterator[Finding]:
    distances = np.fmax(model.influence.cooks_d, 0)
    heavy = _largest(distances, _MOST_COOKS)
    verdict, step = "No single row moves the fit much.", ""
    if len(heavy):
        verdict = f"The fit leans on {_rows(model, heavy)}."
        step = "See influence() for what moves, and compare the fit without those rows."
    if len(exact := np.flatnonzero(model.influence.leverage == 1)):
        verdict += f" It passes exactly through {_rows(model, exact)}, which cannot be judged."
    yield Finding("influential rows", "Cook's D", distances.max(), nan, bool(step), verdict, step)


def _collinearity(model: Estimation) -> Iterator[Finding]:
    """Collinearity between predictors. A column's own powers and interactions do not count."""
    if not model.data.design.formula.has_constant and any(
        p.levels for p in model.data.design.predictors.values()
    ):
        # The levels stand in for an intercept, so measure about the mean as usual.
        formula = replace(model.data.design.formula, intercept=True)
        model = refitted(
            model, model.data.replace(design=replace(model.data.design, formula=formula))
        )
    design = model.data.design
    groups: dict[str, list[int]] = {}
    for term, span in zip(design.formula.terms, design.spans, strict=True):
        if len(term) == 1:
            groups.setdefault(", ".join(source_columns(design, term[0])), []).extend(span)
    factors = group_inflation(model, list(groups.values()))
    factors **= 1 / np.array([len(group) for group in groups.values()], dtype=float)
    names = np.array(list(groups), dtype=object)[_largest(factors, _MOST_INFLATION)]
    verdict, step = "The predictors do not repeat each other.", ""
    if aliased := [design.names[j] for j in model.data_basis.aliased]:
        fate = "the summary shows as NA" if model.basis.aliased else "only the penalty fixes"
        verdict = f"The data cannot determine {listing(aliased)}, which {fate}."
        step = "Drop the terms that repeat others, or merge levels to fill empty cells."
        if not model.basis.aliased:
            step = "Use the fit to predict, and do not read much into single coefficients."
    elif len(names):
        verdict = f"The other predictors nearly repeat {listing(names)}, which blurs the effects."
        step = "See vif(). Drop or combine predictors, unless you only need predictions."
    yield Finding("collinearity", "VIF", factors.max(initial=1), nan, bool(step), verdict, step)


def _largest(values: Floats, least: float) -> Ints:
    """The indices of the values that are at least `least`, largest first."""
    found = np.flatnonzero(values >= least)
    return found[np.argsort(-values[found], kind="stable")]


def _rows(model: Regression, rows: Ints) -> str:
    rows = model.data.counted_rows[rows]
    if model.data.resample:  # the individuals of one row share its label
        rows = rows[~model.data.table.index[rows].duplicated()]
    return model.data.table.rows_named(rows)
