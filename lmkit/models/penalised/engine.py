"""What the two ways to fit a path share: the penalty of each column, and the way back from them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Mask
from lmkit.linalg.ridge import Ridge
from lmkit.models.penalised.descent import Penalty
from lmkit.models.penalised.solver import Solver

NEVER = 1e100  # a penalty that holds a coefficient at zero


class Shape(NamedTuple):
    """A penalty of strength one, on standardised coefficients' sizes and on their squares."""

    is_penalised: Mask  # for each column
    absolute: float
    squared: float
    n_predictors: int

    def penalty(self, spreads: Floats) -> Penalty:
        """The penalty for columns with these standard deviations. The first is the intercept."""
        is_constant = spreads < 1e-7
        is_constant[0] = False
        absolute = self.is_penalised * spreads * self.absolute
        squared = self.is_penalised * spreads**2 * self.squared
        if self.absolute:
            absolute[is_constant] = NEVER
        else:
            squared[is_constant] = 1.0
        return Penalty(np.tile(absolute, self.n_predictors), np.tile(squared, self.n_predictors))


class Engine(ABC):
    """Fits to all rows, and in step with those, to all but each fold."""

    shape: Shape
    weight: float  # of all rows
    fold_weights: Floats

    @abstractmethod
    def solver(self, start: Floats) -> Solver:
        """A solver for the fit to all rows."""

    @abstractmethod
    def fit_of(self, coef: Floats) -> Ridge:
        """These standardised coefficients as a fit on the design's own columns."""

    @abstractmethod
    def held_out(self, whole: Solver, strength: float) -> Sequence[float]:
        """Each fold's deviance under the fit without it, once `whole` is at this strength."""

    @abstractmethod
    def deviance(self, whole: Solver) -> float: ...
