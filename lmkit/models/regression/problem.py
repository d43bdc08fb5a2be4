"""A generalised linear model on some rows, and its state at any linear predictor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf, isfinite
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from lmkit.arrays import EPSILON, Floats, Ints
from lmkit.errors import DataError
from lmkit.lazy import Promise, each, sampled, soon, total, whole
from lmkit.linalg.matrix import Matrix
from lmkit.linalg.within import Absorbed
from lmkit.models.regression.families import LINKS, Family, Link
from lmkit.models.regression.training import response_sums

_CHUNK = 65_536


@dataclass(frozen=True)
class Problem:
    n_rows: int
    matrix: Matrix
    y: Floats
    weights: Floats | None
    offset: Floats | None
    family: Family
    link: Link
    precision: Floats | float = EPSILON
    firth: bool = False
    information: Callable[[Floats, Floats], Floats] | None = None  # observed, from y and mu
    absorbed: Absorbed | None = None

    @property
    def rows(self) -> Problem:
        """The problem as an argument of `each` or `total`."""
        return whole(self)

    @property
    def is_canonical(self) -> bool:
        return self.link is LINKS[self.family.links[0]] and not self.family.theta

    @property
    def can_separate(self) -> bool:
        """Whether a mean reaches the end of its range only as the linear predictor runs off."""
        return all(
            self.link is not LINKS[name] for name in ("identity", "sqrt", "inverse", "1/mu^2")
        )

    def take(self, rows: Ints | slice) -> Problem:
        weights, offset = (None if v is None else v[rows] for v in (self.weights, self.offset))
        own = {"matrix": self.matrix.take(rows), "weights": weights, "offset": offset}
        return replace(self, n_rows=len(self.y[rows]), y=self.y[rows], **own)  # type: ignore[arg-type]

    def on_columns(self, columns: Sequence[int]) -> Problem:
        precision = self.precision
        precision = precision if isinstance(precision, float) else precision[list(columns)]
        matrix = each(Matrix.on_columns, self.matrix, columns)
        return replace(self, matrix=matrix, precision=precision)

    def with_offset(self, values: Floats) -> Floats:
        return values if self.offset is None else each(np.add, values, self.offset)

    def constant(self, mean: float) -> Floats:
        """The linear predictor that has this mean in every row."""
        with np.errstate(all="ignore"):
            return each(np.full_like, self.y, self.link.link(np.array([mean]))[0])


class Point(NamedTuple):
    """The state at one linear predictor."""

    eta: Floats
    residuals: Floats  # (y - mu) / s
    weights: Floats
    promised: Promise[float]

    @property
    def deviance(self) -> float:
        """The deviance, which is infinite if any mean is outside the family's range."""
        return self.promised.value


def evaluate_at(problem: Problem, eta: Floats) -> Point:
    return point_of(eta, each(working_values, problem.rows, eta))


def point_of(eta: Floats, found: tuple[Floats, Floats, float]) -> Point:
    residuals, weights = each(itemgetter(0), found), each(itemgetter(1), found)
    return Point(eta, residuals, weights, soon(itemgetter(2), found))


def working_values(problem: Problem, eta: Floats) -> tuple[Floats, Floats, float]:
    family, link = problem.family, problem.link
    residuals, weights, deviance = np.empty_like(eta), np.empty_like(eta), 0.0
    with np.errstate(all="ignore"):
        for start in range(0, len(eta), _CHUNK):  # so that the temporaries stay in cache
            rows = slice(start, start + _CHUNK)
            y, own = problem.y[rows], eta[rows]
            if problem.weights is not None and not problem.weights[rows].all():
                # A row of no weight must not hold the fit back, so it gets a mean that is valid.
                own = np.where(problem.weights[rows] > 0, own, link.link(np.array([0.5])))
            mu = link.mean(own)
            if not (family.bounds[0] < mu.min() and mu.max() < family.bounds[1]):
                deviance = inf
                break
            slope, units = link.slope(own, mu), family.unit_deviance(y, mu)
            np.divide(y - mu, slope, out=residuals[rows])
            np.multiply(slope / family.variance(mu), slope, out=weights[rows])
            if problem.information:  # Newton's step, in place of Fisher's
                observed = problem.information(y, mu)
                residuals[rows] *= weights[rows] / observed
                weights[rows] = observed
            if problem.weights is not None:
                weights[rows] *= problem.weights[rows]
                units *= problem.weights[rows]
            deviance += float(units.sum())
    if not isfinite(deviance):  # other sums in the same pass must stay finite
        return np.zeros_like(eta), np.ones_like(eta), inf
    return residuals, weights, deviance


def typical_sizes(problem: Problem) -> tuple[float, float]:
    """The mean size of the response, roughly, and the deviance below which changes are rounding."""
    y, weights = sampled(problem.y), sampled(problem.weights)
    amount, weight = response_sums(np.abs(y), weights)
    if not amount:
        return 1.0, 0.1
    typical, weight = amount / weight, weight * problem.n_rows / len(y)
    mean = np.array([min(typical, problem.family.bounds[1] / 2)])
    scale = weight * float((mean / problem.family.variance(mean) * mean)[0])
    return typical, min(max(0.1, 1e-7 * scale), 0.1 * scale)


def sample_of(problem: Problem, fewest_rows: int) -> Problem | None:
    """Some of the rows, if there are so many that starting from a sample's fit pays."""
    in_memory = sampled(problem.rows)
    n, p = len(in_memory.y), in_memory.matrix.n_columns
    if problem.absorbed or problem.n_rows < max(fewest_rows, 1000 * p):
        return None
    # Every 17th row: a prime, so as not to fall in step with a pattern in the data.
    sample = in_memory.take(np.arange(0, n, 17 if n >= fewest_rows else 1))
    n_counted = sample.n_rows if sample.weights is None else np.count_nonzero(sample.weights)
    return sample if n_counted > 50 * p else None


def at_the_mean(problem: Problem) -> Floats:
    """A start for when the usual one, or the step from it, leaves the family's range."""
    amount, weight = total(response_sums, problem.y, problem.weights)
    eta = problem.constant(amount / weight)
    if evaluate_at(problem, eta).deviance == inf:
        raise DataError("this link cannot reach the mean of the response. Use the default link.")
    return eta
