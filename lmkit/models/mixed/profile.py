"""Profile-likelihood intervals for a mixed model's parameters.

A bound is the least or the greatest value that the parameter takes where the deviance is within a
chi-square quantile of its minimum. That is one constrained problem, which SLSQP solves, in
coordinates where the deviance is about the sum of their squares.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import exp, inf, nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from lmkit.arrays import Floats
from lmkit.display.progress import progress
from lmkit.distributions import critical_value
from lmkit.errors import warn
from lmkit.models.mixed.components import Component
from lmkit.models.mixed.optimiser import Criterion, Curvature, Point

_MOST_ROUNDS = 10

# From G and the free parameters: a value, and its derivatives in those.
type Quantity = Callable[[Floats, Floats], tuple[float, Floats, Floats]]


class Profile:
    def __init__(self, criterion: Criterion, point: Point, level: float) -> None:
        curvature = Curvature.at(criterion, point)
        self.chart, self.point, self.rise = curvature.chart, point, critical_value(level, inf) ** 2
        self.turn = curvature.vectors * np.sqrt(2 / np.maximum(curvature.values, 4.0))
        self._deviance = lru_cache(maxsize=1)(self._evaluate)
        # At a size of zero every gradient vanishes, so a search starts beside it.
        parameters, move = criterion.parameters, np.zeros(self.chart.size)
        is_zero = (point.variances.sizes[parameters.rows] == 0) & (
            parameters.rows == parameters.columns
        )
        move[: parameters.count][is_zero] = 0.05
        self.start = np.linalg.solve(self.turn, move).astype(np.float64)

    def _evaluate(self, place: tuple[float, ...]) -> tuple[float, Floats]:
        """How far the deviance is below its limit, and the gradient of that."""
        move = self.turn @ place
        try:
            found = self.chart.at(move)
        except np.linalg.LinAlgError:
            return -1e6, -np.array(place)
        gradient = self.chart.gradient(move, found.slope, found.free_slope) @ self.turn
        return self.point.value + self.rise - found.value, -gradient

    def _value(self, quantity: Quantity, place: Floats) -> tuple[float, Floats]:
        move = self.turn @ place
        root = self.chart.root(move)
        value, slope, free_slope = quantity(root @ root.T, self.chart.free(move))
        return value, self.chart.gradient(move, slope, free_slope) @ self.turn

    def bounds(self, name: str, quantity: Quantity, limits: tuple[float, float]) -> list[float]:
        return [
            self._bound(name, quantity, side, limit)
            for side, limit in zip((-1, 1), limits, strict=True)
        ]

    def _bound(self, name: str, quantity: Quantity, side: int, limit: float) -> float:
        first, gradient = self._value(quantity, self.start)
        steepness = float(np.linalg.norm(gradient))
        place = self.start + 0.7 * sqrt(self.rise) * side * gradient / (steepness or 1.0)
        for _ in range(_MOST_ROUNDS):
            before, gradient = self._value(quantity, place)
            unit = max(abs(before - first) / 2, float(np.linalg.norm(gradient)), 1e-300)
            place, is_settled = self._search(quantity, place, -side / unit)
            value, room = self._value(quantity, place)[0], self._deviance(tuple(place))[0]
            if room > -1e-4 and abs(value - limit) < unit * (1e-6 if room < 1e-4 else 1e-4):
                return limit
            if is_settled and abs(room) < 1e-4:
                return value
            if room < -1e-4:
                place = (place + self.start) / 2
        end = "upper" if side > 0 else "lower"
        warn(f"the profile of {name} did not converge, so its {end} bound is NaN.")
        return nan

    def _search(self, quantity: Quantity, start: Floats, scale: float) -> tuple[Floats, bool]:
        """Run SLSQP in a box about the start, since its quadratic model is poor far away.

        It gives the point, and whether the two gradients are parallel there, as at a solution.
        """
        first = self._value(quantity, start)[0]
        half_width = 2 + float(np.linalg.norm(start))

        def loss(place: Floats) -> tuple[float, Floats]:
            value, gradient = self._value(quantity, place)
            return scale * (value - first), scale * gradient

        inside = {
            "type": "ineq",
            "fun": lambda place: self._deviance(tuple(place))[0],
            "jac": lambda place: self._deviance(tuple(place))[1],
        }
        limits = {"constraints": inside, "bounds": Bounds(start - half_width, start + half_width)}
        with self.chart.criterion.structure.pattern.cores_for_tail():
            found = minimize(loss, start, jac=True, method="SLSQP", tol=1e-6, **limits)
        slopes = loss(found.x)[1], self._deviance(tuple(found.x))[1]
        cosine = slopes[0] @ slopes[1] / (np.prod(np.linalg.norm(slopes, axis=1)) or 1.0)
        return found.x, bool(cosine > 1 - 1e-4)


def coefficient_bounds(
    criterion: Criterion,
    point: Point,
    estimates: Floats,
    moves: Floats,
    places: list[int] | None,
    level: float,
) -> Floats:
    profile, bounds = Profile(criterion, point, level), np.full((2, len(estimates)), nan)
    wanted = range(len(estimates)) if places is None else places
    for j in progress([j for j in wanted if np.isfinite(estimates[j])], "profiling"):
        slopes = np.append(np.zeros(len(point.free) - moves.shape[1]), moves[j])

        def change(
            matrix: Floats, free: Floats, slopes: Floats = slopes
        ) -> tuple[float, Floats, Floats]:
            return float(slopes @ (free - point.free)), np.zeros_like(matrix), slopes

        bounds[:, j] = estimates[j] + np.array(profile.bounds("a coefficient", change, (-inf, inf)))
    return bounds


class VarianceParameter(NamedTuple):
    """A standard deviation has one column's `loadings` on G, a correlation two, and sigma none."""

    name: str
    loadings: tuple[Floats, ...]


def variance_parameters(
    components: Sequence[Component], has_sigma: bool
) -> list[VarianceParameter]:
    """The standard deviations and correlations, and any sigma, under lme4's names."""
    found, start, size = [], 0, sum(len(c.root) for c in components)
    for component in components:
        names, group, width = component.columns.names, component.columns.group, len(component.root)
        loadings = np.pad(component.columns.to_raw, ((0, 0), (start, size - start - width)))
        found += [
            VarianceParameter(f"sd_{name}|{group}", (own,))
            for name, own in zip(names, loadings, strict=True)
        ]
        found += [
            VarianceParameter(f"cor_{names[j]}.{names[i]}|{group}", (loadings[i], loadings[j]))
            for i, j in component.pairs()
        ]
        start += width
    return [*found, VarianceParameter("sigma", ())] if has_sigma else found


def variance_bounds(
    profile: Profile, wanted: Sequence[VarianceParameter], dispersion: float | None
) -> Floats:
    """`dispersion` is the residual variance, if the first free parameter is the log of that."""
    origin, known = profile.point.free, dict[bytes, list[float]]()

    def of_variance(name: str, loading: Floats | None) -> list[float]:
        def variance(matrix: Floats, free: Floats) -> tuple[float, Floats, Floats]:
            scale = 1.0 if dispersion is None else dispersion * exp(min(free[0] - origin[0], 300))
            slope = np.zeros_like(matrix) if loading is None else np.outer(loading, loading) * scale
            value = scale if loading is None else float(np.sum(slope * matrix))
            return value, slope, np.eye(1, len(free))[0] * value * (dispersion is not None)

        key = b"" if loading is None else loading.tobytes()
        if key not in known:
            is_aliased = loading is not None and not loading.any()
            known[key] = [nan, nan] if is_aliased else profile.bounds(name, variance, (0.0, inf))
        return known[key]

    def of_correlation(name: str, a: Floats, b: Floats) -> list[float]:
        def correlation(matrix: Floats, free: Floats) -> tuple[float, Floats, Floats]:
            first, second = a @ matrix @ a, b @ matrix @ b
            value = a @ matrix @ b / sqrt(first * second)
            both = np.outer(a, b) / sqrt(first * second)
            own = np.outer(a, a) / first + np.outer(b, b) / second
            return float(value), (both + both.T - value * own) / 2, np.zeros_like(free)

        least = np.min([of_variance(name, loading)[0] for loading in (a, b)])
        if not least > 0:  # where a variance may be zero, any correlation fits as well
            return [-1.0, 1.0] if least == 0 else [nan, nan]
        return profile.bounds(name, correlation, (-1.0, 1.0))

    return np.array(
        [
            of_correlation(name, *loadings)
            if len(loadings) == 2
            else np.sqrt(of_variance(name, loadings[0] if loadings else None))
            for name, loadings in progress(wanted, "profiling")
        ]
    ).reshape(-1, 2)
