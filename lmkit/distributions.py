"""Tail areas and quantiles, from `scipy.special`, which imports far faster than `scipy.stats`."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import inf, isinf, log, pi
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from lmkit.arrays import Floats
from lmkit.errors import DataError, refuse_option

DEFAULT_LEVEL = 0.95


def two_sided_p(statistic: Floats, df: Any) -> Floats:
    """P(|T| > |statistic|) under Student's t, or under the normal if `df` is infinite."""
    below = -np.abs(statistic)
    tail: Floats = special.ndtr(below) if _is_normal(df) else special.stdtr(df, below)
    return 2 * tail


def _is_normal(df: Any) -> bool:
    return isinf(df) if isinstance(df, float | int) else bool(np.isinf(df).all())


def get_level(terms: Any, level: float) -> tuple[Any, float]:
    """Return the `terms` and `level` of `confint`, where a number alone is the level."""
    if not isinstance(terms, Real):
        return terms, level
    check_level_applies(level, False, "after a number in first place, which is the level")
    return None, float(terms)


def check_level_applies(level: float, is_used: object, circumstance: str) -> None:
    refuse_option(level != DEFAULT_LEVEL and not is_used, "level", circumstance)


def critical_value(level: float, df: Any) -> Any:
    """The half-width of a two-sided interval, in standard errors."""
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise DataError(f"level must lie between 0 and 1, as in level=0.95, not {level!r}.")
    tail = (1 - level) / 2
    return -(special.ndtri(tail) if _is_normal(df) else special.stdtrit(df, tail))


def f_tail(statistic: Any, df_above: Any, df_below: Any) -> Any:
    """P(F > statistic), for numbers or arrays."""
    return special.fdtrc(df_above, df_below, statistic)


def chi_square_tail(statistic: float, df: float) -> float:
    """P(chi-square > statistic)."""
    return float(special.chdtrc(df, max(statistic, 0.0)))


class Simultaneous(NamedTuple):
    """Several t statistics that are judged together, by the largest of them."""

    n_tests: int
    # The chance that the largest statistic exceeds each value, with infinite degrees of freedom.
    normal_tail: Callable[[Floats], Floats]

    @classmethod
    def tukey(cls, n_means: int) -> Simultaneous:
        """For all the differences among some means."""
        return cls(n_means * (n_means - 1) // 2, lambda z: _range_tail(z * 2**0.5, n_means))

    @classmethod
    def dunnett(cls, covariance: Floats) -> Simultaneous:
        """For differences from one baseline, whose correlations Hsu takes as products a[i] a[j].

        That is exact when the means are independent. Unless all the covariances are positive, the
        correlations are taken as zero.
        """
        size, std_errors = len(covariance), np.sqrt(covariance.diagonal())
        loadings = np.zeros(size)
        if size > 1 and (covariance > 0).all():
            logs = np.log(covariance / np.outer(std_errors, std_errors)).sum(axis=1)
            logs = (logs - logs.sum() / (2 * size - 2)) / (size - 2) if size > 2 else logs / 2
            loadings = np.exp(logs).clip(max=0.995)
        return cls(size, partial(_largest_tail, loadings))

    def p_values(self, statistics: Floats, df: float) -> Floats:
        """The mean, over the estimated standard deviation s, of the normal tail at t s.

        The trapezoid rule in log s converges very fast, and with its points on one grid of
        log(t s), all the statistics share them. SciPy's own takes 7 ms for each.
        """
        single = two_sided_p(statistics, df)
        if self.n_tests == 1 or not df > 0:
            return single
        logs = np.log(np.nan_to_num(np.abs(statistics), nan=1.0).clip(1e-8, 1e100))
        if df > 1e9:
            tails = self.normal_tail(np.exp(logs))
        else:
            spread = (2 * df) ** -0.5
            step = min(0.04, spread / 1.5)
            offsets = np.arange(-int((9 * spread + 32 / df) / step), int(9 * spread / step) + 1)
            centres, which = np.unique(np.round(logs / step).astype(int), return_inverse=True)
            grid = np.unique(centres[:, None] + offsets)
            beyond = self.normal_tail(np.exp(grid * step))
            tails, weights = np.zeros((2, len(logs)))
            for some in np.array_split(offsets, len(logs) * len(offsets) // 2**18 + 1):
                places = centres[which, None] + some
                u = places * step - logs[:, None]
                density = np.exp(df * (u - np.expm1(2 * u) / 2))
                tails += np.sum(density * beyond[grid.searchsorted(places)], axis=1)
                weights += density.sum(axis=1)
            tails /= weights
        # Far out, where the sums end too soon, Bonferroni's bound is the closer.
        return tails.clip(single, np.minimum(single * self.n_tests, 1))

    def critical_value(self, level: float, df: float) -> float:
        """The half-width of simultaneous intervals, in standard errors."""
        low, high = (critical_value(1 - (1 - level) / n, df) for n in (1, self.n_tests))
        if not low < high:
            return float(low)
        for _ in range(2):  # the log of the tail is nearly straight, so interpolation is enough
            grid = np.geomspace(low, high, 60)
            logs = -np.log(self.p_values(grid, df))
            place = int(logs.searchsorted(-np.log1p(-level)).clip(1, len(grid) - 1))
            low, high = grid[place - 1 : place + 1]
        return float(np.interp(-np.log1p(-level), logs, grid))


def _largest_tail(loadings: Floats, values: Floats) -> Floats:
    """The chance that some |a z + sqrt(1 - a^2) e| passes each value, summed over the shared z."""
    z = np.arange(0.025, 9, 0.05)
    inside = np.zeros((len(values), len(z)))
    distinct, counts = np.unique(loadings.round(9), return_counts=True)
    for a, count in zip(distinct, counts, strict=True):
        tails = sum(
            special.ndtr((s * a * z - values[:, None]) / (1 - a * a) ** 0.5) for s in (1, -1)
        )
        inside += count * np.log1p(-np.minimum(tails, 1 - 1e-16))
    found: Floats = -np.expm1(inside) @ (0.1 * np.exp(-z * z / 2) / (2 * np.pi) ** 0.5)
    return found


def _range_tail(widths: Floats, count: int) -> Floats:
    """The chance that `count` normals span more than each width, summed over their greatest, z."""
    z, tails = np.arange(-8.5, 14, 0.1), np.empty(len(widths))
    below = special.ndtr(z)
    density = 0.1 * count * np.exp(-z * z / 2) / (2 * np.pi) ** 0.5 * below ** (count - 1)
    for start in range(0, len(widths), 1000):
        rows = slice(start, start + 1000)
        outside = (special.ndtr(z - widths[rows, None]) / below).clip(max=1 - 1e-16)
        tails[rows] = -np.expm1((count - 1) * np.log1p(-outside)) @ density
    return tails


def quartiles(values: Floats) -> list[float]:
    """The minimum, three quartiles and maximum, by R's default rule."""
    last = len(values) - 1
    if last < 2000:
        ordered = np.sort(values)
    else:
        # Three single partitions are several times faster than one with three pivots.
        ordered = np.partition(values, last // 2)
        ordered[: last // 2].partition(last // 4)
        ordered[last // 2 + 1 :].partition(3 * last // 4 - last // 2 - 1)
        marks = [-1, last // 4, last // 2, 3 * last // 4, last]
        for mark, following in pairwise(marks):
            ordered[mark + 1] = ordered[mark + 1 : following + 1].min()
        ordered[last] = values.max()
    found = []
    for quarter in range(5):
        below, share = divmod(quarter * last, 4)
        low = ordered.item(below)
        high = ordered.item(below + 1) if share else low
        found.append(low if high == low else (low * (4 - share) + high * share) / 4)
    return found


def normal_loglik(n: int, log_weights: float, deviance: float) -> float:
    """The normal log-likelihood of `n` rows of positive weight, given the sum of log weights."""
    return (log_weights - n * (log(2 * pi * deviance / n) + 1)) / 2 if deviance else inf


def sum_of_logs(weights: Floats) -> float:
    return float(np.log(weights[weights > 0]).sum())
