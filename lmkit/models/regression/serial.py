"""Standard errors for rows in time order: HAC for a series or a panel, and Driscoll and Kraay's."""

from dataclasses import replace

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.core.coefficients import RobustErrors
from lmkit.core.sampling_options import refuse_repeated_periods
from lmkit.errors import DataError, counted
from lmkit.linalg import serial
from lmkit.linalg.approximate_df import InterpolatedDegreesOfFreedom
from lmkit.linalg.covariance import Covariance
from lmkit.linalg.sandwich import LinearScores
from lmkit.models.regression.scores import FitScores

_MIN_Z = 3  # of a correlation that contradicts the default unit


def compute_serial_errors(fit: FitScores, df_classical: float) -> RobustErrors:
    data, sampling = fit.data, fit.data.sampling
    frame, lags = data.counted_frame, sampling.lags
    periods, unit = sampling.rank_periods(frame), sampling.unit if sampling.vcov == "HAC" else None
    units = unit.encode(frame) if unit else np.zeros_like(periods)
    if sampling.time and sampling.vcov == "HAC" and not data.parent:
        names = " and ".join(factor.name for factor in (unit, sampling.time) if factor)
        refuse_repeated_periods(frame, units, periods, names)
    period_count = int(periods.max()) + 1
    if period_count <= max(lags or 0, 1):
        raise DataError(
            f"vcov={sampling.vcov!r} needs more than {counted(max(lags or 0, 1), 'period')} with "
            f"lags={lags}, but there are {period_count:,}. Use fewer lags, or cluster=."
        )
    cells, codes = np.unique(units * period_count + periods, return_inverse=True)
    row_codes = np.zeros(data.frame.n_rows, np.intp)  # a row of no weight has no score
    row_codes[data.counted] = codes
    scores = fit.sum_by_group(row_codes)
    if unit and sampling.time is None and data.options["unit"] is None and not data.parent:
        _refuse_wrong_unit(fit, scores[codes], units)
    is_series = unit is None and sampling.vcov == "HAC"
    if lags is None and is_series:
        covariance, method = _estimate_andrews(fit, scores, codes, df_classical)
    else:
        lags = int(period_count**0.25) if lags is None else lags
        scores = serial.separate_series(scores, *np.divmod(cells, period_count), lags)
        meat, df = serial.by_lag(scores, serial.bartlett_kernel(lags)), df_classical
        if sampling.time or unit:  # fixest's corrections. R's NeweyWest, for row order, has none
            df = period_count - 1
            meat *= (data.sample_size - 1) / fit.df_resid * period_count / df
        covariance = Covariance.of(meat, df)
        name = "Driscoll-Kraay" if sampling.vcov == "DK" else "Newey-West"
        method = f"{name}, {counted(lags, 'lag')}"
    order = f"{sampling.time.name if sampling.time else 'row'} order"
    scope = f" within {unit.name}" if unit else "" if is_series else " and within a period"
    description = f"HAC ({method}), robust to unequal spread and to correlation in {order}{scope}"
    return RobustErrors(covariance, sampling.vcov, description)


def _refuse_wrong_unit(fit: FitScores, scores: Floats, units: Ints) -> None:
    """Without `time`, the first absorbed factor may be a season or the period, and not a unit."""
    data = fit.data
    within = _correlate_neighbors(scores, units, None)[0]
    others = (factor.places(data.frame)[data.counted] for factor in data.design.absorbed[1:])
    for series in (np.zeros_like(units), *others):
        correlation, pair_count = _correlate_neighbors(scores, series, units)
        if correlation > max(within, _MIN_Z / max(pair_count, 1) ** 0.5):
            raise DataError(
                f"without time=, vcov='HAC' takes the levels of {data.design.absorbed[0].name} as "
                "independent series, but rows of different levels are correlated. Give time=, "
                "and for a panel unit=."
            )


def _correlate_neighbors(scores: Floats, series: Ints, units: Ints | None) -> tuple[float, int]:
    """Return the correlation of successive rows of a series, if they differ in any `units`."""
    order = np.argsort(series, kind="stable")
    is_pair = np.diff(series[order]) == 0
    if units is not None:
        is_pair &= np.diff(units[order]) != 0
    first, second = scores[order[:-1][is_pair]], scores[order[1:][is_pair]]
    scale = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.vdot(first, second) / (scale or 1)), len(first)


def _estimate_andrews(
    fit: FitScores, scores: Floats, codes: Ints, df_classical: float
) -> tuple[Covariance, str]:
    data, by_coefficient = fit.data, scores @ fit.axes.T
    lines = by_coefficient.T
    if isinstance(fit.scores, LinearScores):  # R's rule is on the scale of the raw columns
        raw = (fit.matrix.dense()[fit.basis.kept] * fit.scores.scores)[:, data.counted]
        raw = raw[1:] if data.design.formula.intercept and len(raw) > 1 else raw
        lines = np.array([np.bincount(codes, line) for line in raw])
    bandwidth = serial.andrews_bandwidth(lines)
    kernel = serial.quadratic_spectral_kernel(bandwidth, len(scores))
    meat = serial.by_lag(scores, kernel) * data.sample_size / fit.df_resid
    df = serial.compute_kernel_df(by_coefficient, kernel).clip(max=fit.df_resid)
    satterthwaite = InterpolatedDegreesOfFreedom(fit.axes, df)
    covariance = replace(Covariance.of(meat, df_classical), satterthwaite=satterthwaite)
    return covariance, f"Andrews' kernel, bandwidth {bandwidth:.3g}"
