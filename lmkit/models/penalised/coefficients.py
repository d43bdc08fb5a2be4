"""Coefficients that are shrunk, and so have no standard errors, tests or intervals."""

from collections.abc import Sequence
from math import inf, nan

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, Ints
from lmkit.core.coefficients import Coefficients
from lmkit.design.design import Design
from lmkit.design.naming import coefficients_by_name
from lmkit.errors import DataError, warn
from lmkit.linalg.covariance import Covariance
from lmkit.linalg.ridge import Ridge


def warn_of_shrinking() -> None:
    warn(
        "a penalised fit's estimates are shrunk, so an interval about them would not cover the "
        "truth, and the bounds are NaN. For intervals, fit with no penalty."
    )


class ShrunkCoefficients(Coefficients):
    """A multinomial has one for each of its `classes` and columns."""

    def __init__(self, design: Design, fit: Ridge, classes: Sequence[str] = ()) -> None:
        super().__init__(Covariance(nan, inf), None, nan)
        self.design, self.fit, self.classes = design, fit, classes

    @property
    def names(self) -> list[str]:
        columns = self.design.names
        return [f"{level}:{name}" for level in self.classes for name in columns] or columns

    @property
    def values(self) -> Floats:
        return self.fit.coef.T.ravel() + 0.0  # no negative zeros

    @property
    def kept(self) -> Ints:
        return np.arange(self.fit.coef.size)

    @property
    def root(self) -> Floats:
        return np.empty((self.fit.coef.size, 0))

    @property
    def effects(self) -> Floats:
        return np.empty(0)

    def by_name(self) -> dict[str, list[int]]:
        known = coefficients_by_name(self.design, self.fit.coef.shape[1])
        return known | {name: [j] for j, name in enumerate(self.names)}

    def directions(self, columns: Sequence[int], already_gone: Sequence[int] = ()) -> Floats:
        raise DataError("a penalised fit has no tests. Use compare() or importance().")

    def vcov(self) -> pd.DataFrame:
        blank = np.broadcast_to(nan, (self.fit.coef.size,) * 2)
        return pd.DataFrame(blank, index=self.names, columns=self.names, copy=False)
