"""The penalised fit at one strength after another, by Newton's method with a working set.

It minimises the deviance over twice the rows' weight, plus the penalty, which is glmnet's
objective. Each step minimises a quadratic expansion with the penalty (see `descent`). A coefficient
stays zero while its gradient is within its penalty, so only those that come near that are worked
on, and the gradient of all the others then proves that they belong at zero.

Coefficients are of standardised columns, with the intercept first, one linear predictor after
another.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.errors import DataError
from lmkit.models.penalised.descent import Penalty, descend

# As shares of the deviance: a coordinate's gain, and a Newton step's, at which to stop.
ROUGH, _EXACT = (3e-7, 2e-4), (1e-24, 1e-19)
_MOST_STEPS, _MOST_ROUGH_STEPS, _MOST_HALVINGS = 300, 20, 30
_MOST_WORKING = 8000


class TooManyCoefficients(DataError):
    pass


class Expansion(NamedTuple):
    coef: Floats
    value: float
    gradient: Floats
    state: Any  # from which its objective finds the Hessian


class Objective(ABC):
    penalty: Penalty  # at a strength of one
    is_quadratic: bool
    has_whole_hessian: bool

    @abstractmethod
    def at(self, coef: Floats) -> Expansion: ...

    @abstractmethod
    def hessian(self, origin: Expansion, working: Ints) -> Floats:
        """The Hessian of the `working` coefficients, which start with those of the last call."""


class Solver:
    """`origin` is where the deviance was last expanded, which may be a little way from `coef`."""

    def __init__(self, objective: Objective, start: Floats) -> None:
        self.objective, self.coef, self.origin = objective, start, objective.at(start)
        self._floor, self.n_steps = 1e-9 * self.origin.value, 0
        self._is_working = (
            (start != 0) | (objective.penalty.absolute == 0) | objective.has_whole_hessian
        )
        self._working = np.flatnonzero(self._is_working)

    @property
    def gradient(self) -> Floats:
        """The gradient at `coef`, from the expansion at `origin`."""
        origin = self.origin
        if origin.coef is self.coef:
            return origin.gradient
        return origin.gradient + self.objective.hessian(origin, self._working) @ (
            self.coef - origin.coef
        )

    def _admit(self, strength: float) -> bool:
        """Add to the working set the coefficients that would leave zero, and say if any did."""
        is_steep = np.abs(self.origin.gradient) > self.objective.penalty.absolute * strength
        if len(new := np.flatnonzero(is_steep & ~self._is_working)):
            self._is_working[new], self._working = True, np.append(self._working, new)
        if len(self._working) > _MOST_WORKING:
            raise TooManyCoefficients(
                f"over {_MOST_WORKING:,} coefficients would not be zero, which is the limit. Give "
                "a greater strength or mix, or use penalty='ridge'."
            )
        return bool(len(new))

    def solve(self, strength: float, *, exact: bool = False) -> bool:
        """Move `coef` to the fit at this strength, and say whether that converged."""
        objective, (least_gain, least_step) = self.objective, _EXACT if exact else ROUGH
        self._admit(0.97 * strength)
        for self.n_steps in range(1, 1 + (_MOST_STEPS if exact else _MOST_ROUGH_STEPS)):
            origin, working, scale = self.origin, self._working, self.origin.value + self._floor
            hessian, own = objective.hessian(origin, working), origin.coef[working]
            penalty = objective.penalty.take(working).times(strength)
            linear = origin.gradient[working] - hessian @ own
            target = descend(
                hessian, linear, self.coef[working], penalty, least_gain * scale, exact
            )
            is_settled = (
                objective.is_quadratic
                or (target - own) @ hessian @ (target - own) < least_step * scale
            )
            self.coef = np.zeros_like(self.coef)
            self.coef[working] = target
            if is_settled and objective.has_whole_hessian:
                return True
            if not self._step(penalty, bool(is_settled)):
                return bool((target - own) @ hessian @ (target - own) < 1e-10 * scale)
            if not self._admit(strength) and is_settled:
                return True
        return False

    def _step(self, penalty: Penalty, is_safe: bool) -> bool:
        """Move the origin to the coefficients, halving the move while the objective rises."""
        origin, working = self.origin, self._working
        limit = (
            np.inf if is_safe else (origin.value + penalty.at(origin.coef[working])) * (1 + 1e-12)
        )
        for _ in range(_MOST_HALVINGS):
            found = self.objective.at(self.coef)
            if found.value + (0 if is_safe else penalty.at(self.coef[working])) < limit:
                self.origin = found
                return True
            self.coef = (self.coef + origin.coef) / 2
        self.coef = origin.coef
        return False
