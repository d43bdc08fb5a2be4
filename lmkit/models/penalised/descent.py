"""The minimum of a quadratic plus an elastic net: x'Hx / 2 + c'x + a'|x| + b'x^2 / 2.

Coordinate descent soon finds which coefficients are not zero, and their signs, but with correlated
columns it then crawls. Given the signs, the problem is a linear system. So when descent is slow,
or the answer must be exact, that system is solved. If a sign would change, the step ends where that
coefficient is zero, and it leaves. A tiny ridge makes a singular system step along its null
direction, until some coefficient leaves in that way.
"""

from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.compiled import compiled_with_cost

_SWEEPS, _MOST_ROUNDS = 60, 100
_TINY_RIDGE = 1e-13


class Penalty(NamedTuple):
    """The factors on each coefficient's size and on half its square."""

    absolute: Floats
    squared: Floats

    def times(self, strength: float) -> Penalty:
        return Penalty(self.absolute * strength, self.squared * strength)

    def take(self, places: Ints) -> Penalty:
        return Penalty(self.absolute[places], self.squared[places])

    def at(self, x: Floats) -> float:
        return float(self.absolute @ np.abs(x) + self.squared @ np.square(x) / 2)


def descend(
    hessian: Floats, linear: Floats, start: Floats, penalty: Penalty, tolerance: float, exact: bool
) -> Floats:
    """It ends when no coordinate gains `tolerance`, and if `exact`, with the system solved."""
    x = start.copy()
    if not penalty.absolute.any():
        _solve_given_signs(hessian, linear, x, penalty)
        return x
    for attempt in range(_MOST_ROUNDS):
        n_sweeps = _sweep(hessian, hessian @ x + linear, x, *penalty, tolerance, _SWEEPS)
        if n_sweeps < _SWEEPS and not (exact and (n_sweeps or not attempt)):
            break
        _solve_given_signs(hessian, linear, x, penalty)
    return x


def _solve_given_signs(hessian: Floats, linear: Floats, x: Floats, penalty: Penalty) -> None:
    while len(free := np.flatnonzero((x != 0) | (penalty.absolute == 0))):
        (absolute, squared), own, rows = penalty.take(free), x[free], hessian[free]
        gradient = rows @ x + linear[free] + squared * own + absolute * np.sign(own)
        system = rows[:, free]
        system.flat[:: len(free) + 1] += squared + _TINY_RIDGE * system.diagonal().max() + 1e-300
        step = np.linalg.solve(system, -gradient)
        if not len(crossing := np.flatnonzero((absolute > 0) & (own * (own + step) < 0))):
            x[free] += step
            return
        shares = -own[crossing] / step[crossing]
        x[free] += shares.min() * step
        x[free[crossing[shares.argmin()]]] = 0.0


@compiled_with_cost(lambda hessian, *_: hessian.size * _SWEEPS)
def _sweep(
    hessian: Floats,
    gradient: Floats,
    x: Floats,
    absolute: Floats,
    squared: Floats,
    tolerance: float,
    most: int,
) -> int:
    """Coordinate descent on `x`, in place. It gives the number of sweeps that gained enough."""
    for count in range(most):
        largest = 0.0
        for j in range(len(x)):
            curvature = hessian[j, j] + squared[j]
            pull, new = hessian[j, j] * x[j] - gradient[j], 0.0
            if abs(pull) > absolute[j] and curvature > 0:
                new = (pull - absolute[j] if pull > 0 else pull + absolute[j]) / curvature
            change = new - x[j]
            if change != 0:
                x[j], line = new, hessian[j]
                largest = max(largest, curvature * change * change)
                for i in range(len(x)):
                    gradient[i] += change * line[i]
        if largest <= tolerance:
            return count
    return most
