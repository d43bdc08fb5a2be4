"""Minimising a mixed model's deviance, over the covariance G and any free parameters.

Fisher's scoring in the entries of G comes first. It is exact in one step for a balanced design,
and far from the optimum it is much better than Newton's method. Its information is approximate,
so the last few changes of the gradient correct it, by the BFGS formula.

Newton's method finishes, in the coordinates of `parameters`, with a Hessian from differences of
the gradient. It reaches a singular optimum, leaves a saddle, and proves that the point is a
minimum. The standard errors need that Hessian anyway, so usually it takes no step at all.

With few groups the deviance can have several minima, and the sign of that is a singular optimum, or
one that scoring could not reach. Then a small problem is also solved from two other starts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np

from lmkit.arrays import EPSILON, Floats
from lmkit.linalg.triangle import cholesky, invert
from lmkit.models.mixed.parameters import Parameters, Variances
from lmkit.models.mixed.structure import Structure

_TOLERANCE = 1e-12  # for each effect, the predicted fall in the deviance at which to stop
_MOST_SCORING, _MOST_NEWTON = 25, 100
_FEW_EFFECTS, _FEW_ROWS = 1000, 20_000
MOST_ROUNDING = 1e-4  # past which a variance is running off to infinity
FLAT = 1e-4  # a curvature, over a move that would change the model a good deal


@dataclass(frozen=True)
class Point:
    """The criterion at some parameters. `slope` is its derivative in G."""

    variances: Variances
    free: Floats
    value: float
    slope: Floats
    free_slope: Floats
    modes: Floats  # the line of u
    # These two are for scoring: about half the Hessian in the coefficients, and the whole in G.
    coefficient_information: Floats | None = None
    information: Floats | None = None
    rounding: float = EPSILON  # relative, in the gradient


class Criterion(ABC):
    """Minus twice a log-likelihood."""

    structure: Structure

    @property
    def parameters(self) -> Parameters:
        return self.structure.parameters

    @abstractmethod
    def at(
        self, variances: Variances, free: Floats, near: Point | None, scoring: bool = False
    ) -> Point:
        """It raises LinAlgError where it cannot be computed. `near` can give it a start."""

    def free_units(self, point: Point) -> Floats:
        """Columns that each move the free parameters by about a standard error."""
        if not len(point.free):
            return np.empty((0, 0))
        if point.information is None:
            point = self.at(point.variances, point.free, point, scoring=True)
        assert point.coefficient_information is not None
        return invert(cholesky(point.coefficient_information))


class Chart:
    """Coordinates about a point, in which a move of length one changes the model a good deal."""

    def __init__(self, criterion: Criterion, origin: Point) -> None:
        self.criterion, self.origin, self.parameters = criterion, origin, criterion.parameters
        self.units = self.parameters.units(origin.variances)
        self.free_units = criterion.free_units(origin)
        self.count = self.parameters.count
        self.size = self.count + len(origin.free)

    def root(self, move: Floats) -> Floats:
        return self.parameters.moved_root(self.origin.variances, move[: self.count] * self.units)

    def free(self, move: Floats) -> Floats:
        return self.origin.free + self.free_units @ move[self.count :]

    def at(self, move: Floats, near: Point | None = None) -> Point:
        variances = self.parameters.from_root(self.root(move))
        return self.criterion.at(variances, self.free(move), near or self.origin)

    def gradient(self, move: Floats, slope: Floats, free_slope: Floats) -> Floats:
        """The gradient in this chart, given the derivatives in G and in the free parameters."""
        own = self.parameters.move_gradient(self.origin.variances, self.root(move), slope)
        return np.concatenate([own * self.units, free_slope @ self.free_units])

    def covariance_change(self, move: Floats) -> Floats:
        """What a small move does to G."""
        half = (self.root(move) - self.origin.variances.root) @ self.origin.variances.root.T
        return half + half.T


class Curvature(NamedTuple):
    """The Hessian in a chart, by its eigenvalues and vectors."""

    chart: Chart
    gradient: Floats
    values: Floats
    vectors: Floats
    # What each coordinate does to the coefficients' information, if the criterion profiles them.
    information_slopes: list[Floats]

    @classmethod
    def at(cls, criterion: Criterion, point: Point) -> Curvature:
        chart, step = Chart(criterion, point), max(1e-6, sqrt(point.rounding))
        gradient = chart.gradient(np.zeros(chart.size), point.slope, point.free_slope)
        hessian, slopes = np.empty((chart.size,) * 2), []
        for line, move in zip(hessian, step * np.eye(chart.size), strict=True):
            near = chart.at(move)
            line[:] = (chart.gradient(move, near.slope, near.free_slope) - gradient) / step
            ends = near.coefficient_information, point.coefficient_information
            if ends[0] is not None and ends[1] is not None and not len(point.free):
                slopes.append((ends[0] - ends[1]) / step)
        return cls(chart, gradient, *np.linalg.eigh((hessian + hessian.T) / 2), slopes)

    @property
    def errors(self) -> Floats:
        """Columns of moves, whose products add up to the covariance."""
        return self.vectors * np.sqrt(2 / np.maximum(np.abs(self.values), FLAT))

    def step(self) -> tuple[Floats, float]:
        """Newton's step, turned downhill where needed, and the predicted fall in the deviance."""
        slopes = self.gradient @ self.vectors
        along = -slopes / np.maximum(np.abs(self.values), FLAT)
        is_saddle = self.values < -10 * FLAT
        along[is_saddle] = np.copysign(np.maximum(np.abs(along), 0.5), along)[is_saddle]
        move = self.vectors @ along
        fall = -slopes @ along / 2 - self.values[is_saddle] @ along[is_saddle] ** 2 / 2
        return move / max(1.0, np.abs(move[: self.chart.count]).max()), float(fall)


class Optimum(NamedTuple):
    point: Point
    curvature: Curvature | None
    converged: bool


def minimise(criterion: Criterion, free: Floats, *, proves: bool) -> Optimum:
    """Without `proves`, the Hessian is not computed if Fisher scoring converges by itself."""
    with criterion.structure.pattern.cores_for_tail():
        return _best_of_starts(criterion, free, proves)


def _best_of_starts(criterion: Criterion, free: Floats, proves: bool) -> Optimum:
    parameters, structure = criterion.parameters, criterion.structure

    def scored(sizes: Floats) -> tuple[Point, bool]:
        return _score(
            criterion, criterion.at(parameters.from_root(np.diag(sizes)), free, None, True)
        )

    point, converged = scored(np.full(parameters.size, 0.5))
    is_regular = converged and point.variances.sizes.all()
    best = Optimum(point, None, True) if is_regular and not proves else newton(criterion, point)
    if is_regular or structure.size > _FEW_EFFECTS or structure.n_rows > _FEW_ROWS:
        return best
    for sizes in (np.full(parameters.size, 3.0), np.where(best.point.variances.sizes, 0.02, 0.5)):
        with suppress(np.linalg.LinAlgError):
            point, converged = scored(sizes)
            if converged and point.value > best.point.value - 1e-7:
                continue
            other = newton(criterion, point)
            if other.converged and other.point.value < best.point.value - 1e-7 * best.converged:
                best = other
    return best


def _tolerance(criterion: Criterion, point: Point) -> float:
    structure = criterion.structure
    return _TOLERANCE * min(structure.size, 10_000) + 100 * structure.n_rows * point.rounding**2


def _score(criterion: Criterion, point: Point) -> tuple[Point, bool]:
    parameters, secants, n_singular = criterion.parameters, list[tuple[Floats, Floats]](), 0
    place, gradient = _coordinates(parameters, point)
    for _ in range(_MOST_SCORING):
        move = _scoring_step(parameters, point, gradient, secants[-6:])
        if (fall := -gradient @ move / 2) < _tolerance(criterion, point):
            return point, point.rounding <= MOST_ROUNDING

        def moved(
            share: float, ends: Floats = place, move: Floats = move, near: Point = point
        ) -> Point:
            entries, free = np.split(ends + share * move, [parameters.count])
            return criterion.at(
                parameters.from_matrix(parameters.symmetric(entries)), free, near, True
            )

        if (better := _lower(criterion, point, moved, 4)) is None:
            break
        point = better
        old_place, old_gradient = place, gradient
        place, gradient = _coordinates(parameters, point)
        if fall < 10:  # near enough for the Hessian to be about constant
            secants.append((place - old_place, gradient - old_gradient))
        is_zero = point.variances.sizes[parameters.rows] == 0
        n_singular += bool((is_zero & ~parameters.is_scalar).any())
        if n_singular > 2:
            break
    return point, False


def _coordinates(parameters: Parameters, point: Point) -> tuple[Floats, Floats]:
    """G's entries and the free parameters, and the gradient in those."""
    place = parameters.entries(point.variances.matrix)
    gradient = parameters.entries(point.slope) * parameters.multiples
    return np.concatenate([place, point.free]), np.concatenate([gradient, point.free_slope])


def _scoring_step(
    parameters: Parameters, point: Point, gradient: Floats, secants: list[tuple[Floats, Floats]]
) -> Floats:
    count, hessian = parameters.count, np.zeros((len(gradient),) * 2)
    hessian[:count, :count] = point.information
    if len(point.free):
        assert point.coefficient_information is not None
        hessian[count:, count:] = 2 * point.coefficient_information
    for move, change in secants:
        expected = hessian @ move
        if 0.1 * (size := move @ expected) < (found := move @ change) < 10 * size:
            hessian += change[:, None] * change / found - expected[:, None] * expected / size
    scale = (np.abs(hessian.diagonal()) + 1e-100) ** -0.5
    # A lone variance of zero stays there while the gradient pushes it below zero.
    is_zero = parameters.is_scalar & (point.variances.sizes[parameters.rows] == 0)
    scale[:count][is_zero & (gradient[:count] > 0)] = 0.0
    values, vectors = np.linalg.eigh(hessian * scale * scale[:, None])
    step: Floats = vectors @ ((gradient * scale) @ vectors / np.maximum(np.abs(values), 1e-8))
    return -scale * step


def newton(criterion: Criterion, point: Point) -> Optimum:
    for _ in range(_MOST_NEWTON):
        if point.rounding > MOST_ROUNDING:
            return Optimum(point, None, False)
        curvature = Curvature.at(criterion, point)
        (move, fall), chart = curvature.step(), curvature.chart
        if fall < 10 * _tolerance(criterion, point):
            return Optimum(point, curvature, True)
        better = _lower(criterion, point, lambda t, chart=chart, move=move: chart.at(t * move), 20)  # type: ignore[misc]
        if better is None or (fall > 1e-6 and better.value >= point.value):
            return Optimum(point, curvature, fall < 1e-5)
        point = better
    curvature = Curvature.at(criterion, point)
    return Optimum(point, curvature, curvature.step()[1] < 1e-5)


def _lower(
    criterion: Criterion, point: Point, moved: Callable[[float], Point], n_tries: int
) -> Point | None:
    """The first of ever shorter steps that does not raise the value by more than rounding."""
    slack = 30 * point.rounding * (criterion.structure.n_rows + abs(point.value))
    for i in range(n_tries):
        try:
            if (found := moved(0.4**i)).value <= point.value + slack:
                return found
        except np.linalg.LinAlgError:
            continue
    return None
