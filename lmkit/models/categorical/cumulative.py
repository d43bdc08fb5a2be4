"""Cumulative links, with the signs of R's `polr`.

The probability of class j or a lower one is F(c[j] - eta), for rising cut points c. So a row's
likelihood is P = F(u) - F(l), where u and l are its own two cut points less eta. With f the
density, a = f(u) / P and b = f(l) / P, the log-likelihood has the derivatives a by u and -b by l,
and minus its second derivatives are

    by u twice    a^2 - f'(u) / P
    by l twice    b^2 + f'(l) / P
    by u and l    -a b.

Raising eta lowers both u and l, which gives the rest. These densities are log-concave, so the
information is never negative, and Newton's steps need no other.

Among many rows, one with an extreme predictor can have a P that underflows, even at the maximum.
Such rows are done in logs.
"""

from collections.abc import Callable
from itertools import pairwise
from math import inf, log, pi
from typing import NamedTuple

import numpy as np
from scipy import special

from lmkit.arrays import Floats, Ints
from lmkit.linalg.basis import Basis
from lmkit.models.categorical.likelihood import CategoricalLikelihood, Columns, Observations, Sums

_FAR = 1e100  # stands for the cut points below the first class and above the last
_TINY, _LEAST_LOG = 1e-290, -1e7  # a P that needs logs, and a log whose derivatives are rounding


class Curve(NamedTuple):
    """A distribution at some points. Each tail is exact where it is small."""

    below: Floats
    above: Floats
    density: Floats
    slope: Floats  # of the density


def _logistic(x: Floats) -> Curve:
    odds = np.exp(x.clip(-700, 700))
    above = 1 / (1 + odds)
    below = odds * above
    density = below * above
    return Curve(below, above, density, density * (above - below))


def _normal(x: Floats) -> Curve:
    tail, density = special.ndtr(-np.abs(x)), np.exp(-x * x / 2) / (2 * pi) ** 0.5
    rest = 1 - tail
    return Curve(np.where(x < 0, tail, rest), np.where(x < 0, rest, tail), density, -x * density)


def _extreme_value(x: Floats) -> Curve:
    hazard = np.exp(x.clip(-700, 10))
    above = np.exp(-hazard)
    return Curve(-np.expm1(-hazard), above, hazard * above, hazard * above * (1 - hazard))


def _log_logistic(x: Floats) -> Curve:
    below, above = special.log_expit(x), special.log_expit(-x)
    return Curve(below, above, below + above, -np.tanh(x / 2))


def _log_normal(x: Floats) -> Curve:
    return Curve(special.log_ndtr(x), special.log_ndtr(-x), -(x * x + log(2 * pi)) / 2, -x)


def _log_extreme_value(x: Floats) -> Curve:
    x = x.clip(max=100)
    hazard = np.exp(x)
    return Curve(np.where(x < -40, x, np.log(-np.expm1(-hazard))), -hazard, x - hazard, 1 - hazard)


class Link(NamedTuple):
    curve: Callable[[Floats], Curve]
    logs: Callable[[Floats], Curve]  # with the slope of the density's log
    quantile: Callable[[Floats], Floats]


LINKS = {
    "logit": Link(_logistic, _log_logistic, special.logit),
    "probit": Link(_normal, _log_normal, special.ndtri),
    "cloglog": Link(_extreme_value, _log_extreme_value, lambda p: np.log(-np.log1p(-p))),
}


def _between(lower: Curve, upper: Curve) -> Floats:
    return np.where(lower.below > 0.5, lower.above - upper.above, upper.below - lower.below)


def _in_logs(link: Link, low: Floats, high: Floats) -> tuple[Floats, ...]:
    """What `_row_terms` gives, far out in a tail. Cut points that have crossed give NaN."""
    with np.errstate(all="ignore"):
        lower, upper = link.logs(low), link.logs(high)
        more, less = np.where(low > 0, [lower.above, upper.above], [upper.below, lower.below])
        logs = more + np.log(-np.expm1(less - more))
        a, b = np.exp(upper.density - logs), np.exp(lower.density - logs)
        return logs, a, b, a * upper.slope, b * lower.slope


class Cumulative(CategoricalLikelihood):
    first_column = n_predictors = 1

    def __init__(self, n_classes: int, link: str) -> None:
        self.n_classes, self.link = n_classes, link

    def start(self, basis: Basis, shares: Floats, ones: Floats) -> Floats:
        return np.append(np.zeros(basis.rank - 1), LINKS[self.link].quantile(shares.cumsum()[:-1]))

    def linear_predictor(
        self, columns: Columns, offset: Floats | None, parameters: Floats
    ) -> Floats:
        """The linear predictor, with the columns centred at their means."""
        (eta,) = columns.times(parameters[None, : 1 - self.n_classes])
        found: Floats = eta if offset is None else eta + offset
        return found

    def _cuts(self, parameters: Floats) -> Floats:
        return np.concatenate([[-_FAR], parameters[1 - self.n_classes :], [_FAR]])

    def _row_terms(self, rows: Observations, parameters: Floats) -> list[Floats]:
        """For each row, log P, a, b, f'(u) / P and f'(l) / P."""
        eta = self.linear_predictor(rows.columns, rows.offset, parameters)
        link, cuts = LINKS[self.link], self._cuts(parameters)
        low, high = cuts[rows.outcomes] - eta, cuts[1:][rows.outcomes] - eta
        lower, upper = link.curve(low), link.curve(high)
        probs = np.where(rows.weights > 0, _between(lower, upper), 1.0)
        far = np.flatnonzero(probs < _TINY)
        probs[far] = 1.0
        parts = upper.density, lower.density, upper.slope, lower.slope
        terms = [np.log(probs), *(part / probs for part in parts)]
        if len(far):
            for term, exact in zip(terms, _in_logs(link, low[far], high[far]), strict=True):
                term[far] = exact
        return terms

    def sums(self, rows: Observations, parameters: Floats, with_information: bool) -> Sums:
        logs, a, b, upper_slope, lower_slope = self._row_terms(rows, parameters)
        if not logs.min(initial=0) > _LEAST_LOG:
            return Sums(-inf, np.zeros(len(parameters)))
        weights, codes, count = rows.weights, rows.outcomes, self.n_classes

        def by_cut(at_upper: Floats, at_lower: Floats) -> Floats:
            uppers, lowers = (np.bincount(codes, v, count) for v in (at_upper, at_lower))
            return (uppers[:-1] + lowers[1:]).astype(np.float64)

        loglik, lines = float(weights @ logs), (weights * (b - a))[None]
        of_cuts = by_cut(weights * a, -weights * b)
        if not with_information:
            return Sums(loglik, np.append(rows.columns.sums(lines), of_cuts))
        uppers = weights * (a * a - upper_slope)
        lowers, both = weights * (b * b + lower_slope), -weights * a * b
        mixed = self._lines_by_cut(codes, -uppers - both, -lowers - both)
        sums = rows.columns.sums(np.vstack([lines, mixed]))
        beside = np.diag(np.bincount(codes, both, count)[1:-1], 1)
        (slopes,) = rows.columns.products((uppers + lowers + 2 * both).clip(0)[None])
        cuts = np.diag(by_cut(uppers, lowers)) + beside + beside.T
        information = np.vstack([np.hstack([slopes, sums[1:].T]), np.hstack([sums[1:], cuts])])
        return Sums(loglik, np.append(sums[0], of_cuts), information)

    def _lines_by_cut(self, codes: Ints, at_upper: Floats, at_lower: Floats) -> Floats:
        lines, places = np.zeros((self.n_classes + 1, len(codes))), np.arange(len(codes))
        lines[codes + 1, places], lines[codes, places] = at_upper, at_lower
        return lines[1:-1]

    def scores(self, rows: Observations, parameters: Floats) -> tuple[Floats, Floats]:
        a, b = (rows.weights * term for term in self._row_terms(rows, parameters)[1:3])
        return (b - a)[None], self._lines_by_cut(rows.outcomes, a, -b)

    def probabilities(
        self, columns: Columns, offset: Floats | None, parameters: Floats
    ) -> tuple[Floats, Floats]:
        """A line for each class, and a line of densities for each cut point."""
        eta = self.linear_predictor(columns, offset, parameters)
        curve = LINKS[self.link].curve(self._cuts(parameters)[:, None] - eta)
        lower, upper = (
            Curve(*(part[rows] for part in curve)) for rows in (slice(-1), slice(1, None))
        )
        return _between(lower, upper).clip(1e-300), curve.density[1:-1]

    def log_probs(self, columns: Columns, offset: Floats | None, parameters: Floats) -> Floats:
        return np.log(self.probabilities(columns, offset, parameters)[0])

    def gradient_of_logs(
        self, columns: Columns, offset: Floats | None, parameters: Floats, amounts: Floats
    ) -> Floats:
        probs, densities = self.probabilities(columns, offset, parameters)
        by_cut = -densities * np.diff(amounts / probs, axis=0)
        return np.append(columns.sums(-by_cut.sum(axis=0, keepdims=True)), by_cut.sum(axis=1))

    def to_coefficients(self, basis: Basis) -> Floats:
        # What the centred columns add to the intercept is taken from every cut point.
        n_cuts, (shift, *_), slopes = self.n_classes - 1, basis.root[:, 1:], basis.root[1:, 1:]
        cuts = np.hstack([np.tile(-shift, (n_cuts, 1)), np.eye(n_cuts)])
        return np.vstack([np.pad(slopes, [(0, 0), (0, n_cuts)]), cuts])

    def coefficient_names(self, columns: list[str], levels: tuple[str, ...]) -> list[str]:
        return [*columns[1:], *(f"{low}|{high}" for low, high in pairwise(levels))]
