"""Checks of whether neighbouring rows have like residuals: overall, or within a panel's units."""

from collections.abc import Iterator
from math import nan, sqrt

import numpy as np

from lmkit.arrays import Floats, Ints, Mask
from lmkit.core.sampling import SamplingFactor
from lmkit.design.design import factor_of
from lmkit.distributions import two_sided_p
from lmkit.inference.findings import Finding, allowed_for, judged
from lmkit.models.regression.training import Regression

_MIN_CORRELATION = 0.05
_REFIT_COUNT, _MAX_REFIT_VALUES = 6, 10**6


def check_autocorrelation(model: Regression) -> Iterator[Finding]:
    """Test neighbors in time order, or without `time=` in row order, within any panel's units."""
    data, unit = model.data, _find_series_unit(model)
    yield from _check_series(model, unit)
    if unit and not (data.sampling.is_ordered or data.sampling.unit):
        # An absorbed factor that changes in each row may be the season of a single series.
        is_interleaved = np.diff(unit.encode(data.counted_frame)).astype(bool).mean() > 0.9
        findings = _check_series(model, None) if is_interleaved else ()
        yield from (finding for finding in findings if finding.flagged and finding.statistic < 2)


def _check_series(model: Regression, unit: SamplingFactor | None) -> Iterator[Finding]:
    data, sampling, frame = model.data, model.data.sampling, model.data.counted_frame
    units = unit.encode(frame) if unit else np.zeros(data.nobs, np.intp)
    if sampling.time:
        periods = sampling.rank_periods(frame)
        order = np.lexsort((periods, units))
        is_adjacent = np.diff(periods[order]) == 1
    else:
        order, is_adjacent = np.argsort(units, kind="stable"), np.ones(data.nobs - 1, bool)
    is_same_unit = np.diff(units[order]) == 0
    name = "serial correlation" if unit else "autocorrelation"
    if not sampling.is_ordered and _is_sorted_by_response(model, order, is_same_unit):
        verdict = "Not tested: the rows are sorted by the response. If they have times, give time=."
        yield Finding(name, "Lag-1 correlation", nan, nan, False, verdict)
        return
    residuals = _refit_by_unit_variance(model, units) if unit else model.influence.pearson
    residuals, is_adjacent = residuals[order], is_adjacent & is_same_unit
    if unit or not is_adjacent.all():
        if not (result := _test_within_units(residuals, units[order], is_adjacent)):
            return
        test, statistic, (correlation, z) = "Lag-1 correlation", result[0], result
    else:
        steps = np.diff(residuals)
        test, statistic = "Durbin-Watson", float(steps @ steps / (residuals @ residuals))
        mean, variance = _durbin_watson_moments(model, order)
        correlation = (mean - statistic) / 2
        z = (mean - statistic) / sqrt(variance) if variance > 1e-12 else 0.0
    rows = "Neighbouring rows" + (f" of one {unit.name}" if unit else "")
    words = (
        f"{rows} look independent.",
        f"{rows} have {'similar' if z > 0 else 'opposite'} residuals.",
        _format_advice(model, unit),
    )
    p_value = float(two_sided_p(np.array(z), np.inf))
    finding = judged(name, test, statistic, p_value, abs(correlation) > _MIN_CORRELATION, words)
    is_allowed = sampling.is_serial and sampling.lags != 0
    for factor in sampling.error_clusters if finding.flagged else ():
        is_allowed |= bool(
            (np.diff(factor.read(frame).codes[order]) == 0)[is_adjacent].mean() >= 0.5
        )
    yield allowed_for(finding, model) if is_allowed else finding


def _find_series_unit(model: Regression) -> SamplingFactor | None:
    sampling, absorbed = model.data.sampling, model.data.design.absorbed
    if sampling.unit or (not sampling.is_ordered and not absorbed):
        return sampling.unit
    if sampling.is_ordered:
        is_one_series = sampling.rank_periods(model.data.counted_frame).max() + 1 == model.data.nobs
        return None if is_one_series else next(iter(sampling.clusters), None)
    factor = max(absorbed, key=lambda factor: len(factor.levels), default=None)
    return SamplingFactor(factor.name, factor.texts) if factor else None


def _format_advice(model: Regression, unit: SamplingFactor | None) -> str:
    sampling = model.data.sampling
    given = [name for name in ("cluster", "vcov", "lags") if model.data.options[name] is not None]
    if sampling.unit or (sampling.time and not unit):  # the default errors allow for it
        return f"Use update({', '.join(f'{name}=None' for name in given)})."
    if unit:
        return f"Use update(cluster={unit.name!r}{', vcov=None' * ('vcov' in given)})."
    return (
        "If the rows are in time order, give time=, for HAC standard errors. If they come in "
        "groups, use cluster=. If they are only sorted, look for a missing term."
    )


def _is_sorted_by_response(model: Regression, order: Ints, is_same_unit: Mask) -> bool:
    """Whether the response only rises or only falls, overall or within the runs of a factor."""
    data = model.data
    steps, runs = np.diff(model.observed[data.counted][order]), [is_same_unit]
    for predictor in data.design.predictors.values():
        if factor := factor_of(data.frame.variables[predictor.text]):
            is_same = np.diff(factor.codes[data.counted][order]) == 0
            runs += [is_same & is_same_unit] if is_same.mean() > 0.8 else []
    return any((steps[run] >= 0).all() or (steps[run] <= 0).all() for run in runs)


def _refit_by_unit_variance(model: Regression, units: Ints) -> Floats:
    """Return residuals that are free of the error which noisy units put into the coefficients.

    In a quiet unit that error can exceed the noise, and it is as autocorrelated as the predictors.
    """
    residuals, sizes, rank = model.influence.pearson, np.bincount(units), model.basis.rank
    variances = np.bincount(units, residuals**2) / sizes
    leak = rank * (sizes @ variances**2) / (sizes @ variances) / len(units)
    if (
        not rank
        or leak < 0.01 * np.quantile(variances, 0.25)
        or len(units) * rank > _MAX_REFIT_VALUES
    ):
        return residuals
    columns = _compute_orthonormal_columns(model)
    for _ in range(_REFIT_COUNT):
        scales = np.sqrt(variances + 1e-12 * variances.max())[units]
        residuals = (
            residuals - columns @ np.linalg.lstsq(columns / scales[:, None], residuals / scales)[0]
        )
        variances = np.bincount(units, residuals**2) / sizes
    return residuals


def _test_within_units(
    residuals: Floats, units: Ints, is_adjacent: Mask
) -> tuple[float, float] | None:
    """Return the mean lag-1 correlation within units, less its bias, and its z statistic.

    Each unit's is Moran's I, so that one of large variance cannot outweigh the others. For n rows
    with m adjacent pairs, c of which follow each other, the ratio r of the pairs' products to the
    sum of squares has the mean -m / (n (n - 1)) under independence, and the second moment
    (m n^2 - 2 n (m + c) + 3 m^2) / (n^2 (n^2 - 1)).
    """
    n = np.bincount(units).astype(np.float64)
    centered = residuals - (np.bincount(units, residuals) / n)[units]
    by_pair = (
        centered[1:] * centered[:-1] * is_adjacent,
        is_adjacent,
        np.append(is_adjacent[1:] & is_adjacent[:-1], 0),
    )
    products, m, c = (np.bincount(units[1:], values, len(n)) for values in by_pair)
    squares = np.bincount(units, centered**2)
    if not (is_used := (n > 2) & (m > 0) & (squares > 1e-20 * squares.max())).any():
        return None
    n, m, c, ratios = n[is_used], m[is_used], c[is_used], products[is_used] / squares[is_used]
    means = -m / (n * (n - 1))
    variances = (m * n**2 - 2 * n * (m + c) + 3 * m**2) / (n**2 * (n**2 - 1)) - means**2
    excess = float(n @ (ratios - means))
    return excess / m.sum(), excess / sqrt(n**2 @ variances)


def _durbin_watson_moments(model: Regression, order: Ints) -> tuple[float, float]:
    """The statistic's mean and variance under independence, which depend on the design.

    It is r'Ar / r'r with A = D'D for the differences D. With M = I - QQ' and m = n - p, the
    mean is tr(MA) / m and the variance is 2 (tr(MAMA) - tr(MA)^2 / m) / (m (m + 2)).
    """
    n, m, basis = model.data.nobs, model.df_resid, model.basis
    if n > max(2000, 100 * basis.rank):
        return 2.0, 4 / n
    columns = _compute_orthonormal_columns(model)
    steps = np.diff(columns[order], axis=0)
    inner = steps.T @ steps
    first = 2 * (n - 1) - inner.trace()
    bends = np.diff(steps, axis=0, prepend=0, append=0)
    second = 2 * (3 * n - 4) - 2 * np.sum(bends**2) + np.sum(inner**2)
    return first / m, 2 * (second - first**2 / m) / (m * (m + 2))


def _compute_orthonormal_columns(model: Regression) -> Floats:
    columns = model.basis.whitened_rows(model.counted_matrix)
    if model.working_weights is not None:
        columns *= np.sqrt(model.working_weights[model.data.counted, None])
    return columns
