"""Coefficients of which each belongs to one design column."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.core.coefficients import Coefficients
from lmkit.design.design import Design
from lmkit.design.naming import columns_by_name
from lmkit.linalg.hypotheses import dropping
from lmkit.linalg.least_squares import Solution
from lmkit.linalg.within import Projection


class ColumnCoefficients(Coefficients):
    def __init__(
        self, design: Design, solution: Solution, projection: Projection | None, *errors: Any
    ) -> None:
        super().__init__(*errors)
        self.design, self.basis, self.projection = design, solution.basis, projection
        # An average prediction has one more source of error with absorbed factors: their level.
        self.n_extra = int(projection is not None)
        self.solution = replace(solution, residuals=np.empty(0), ends=None)

    @property
    def names(self) -> list[str]:
        return self.design.names

    @property
    def values(self) -> Floats:
        return self.solution.coef

    @property
    def kept(self) -> Ints:
        return self.basis.kept

    @property
    def root(self) -> Floats:
        return self.basis.root

    @property
    def effects(self) -> Floats:
        return self.solution.effects

    @property
    def n_directions(self) -> int:
        return self.rank + self.n_extra

    def by_name(self) -> dict[str, list[int]]:
        return columns_by_name(self.design)

    def directions(self, columns: Sequence[int], already_gone: Sequence[int] = ()) -> Floats:
        return dropping(self.basis, columns, already_gone)
