"""The residual sum of squares of any subset of a fit's columns, without the rows.

In the orthonormal basis of the whole fit, each column is a short vector and the response is the
vector of effects. A subset's sum of squares is the whole fit's, plus what its vectors leave of
the effects. One QR of a subset then gives the change from adding or dropping any one column.
"""

from collections.abc import Sequence

import numpy as np

from lmkit.arrays import Floats
from lmkit.linalg.least_squares import Solution
from lmkit.linalg.matrix import row_squares
from lmkit.linalg.triangle import invert

_DEPENDENT = 1e-9


class Subsets:
    """Subsets always hold the intercept, which is column 0 and is not counted in their ranks."""

    def __init__(self, solution: Solution) -> None:
        basis = solution.basis
        self._vectors = basis.coordinates()[1:] / np.where(basis.norms > 0, basis.norms, 1.0)
        self._effects, self._floor = solution.effects[1:], solution.rss
        # Below this a sum of squares is rounding, and must not tell exact fits apart.
        self.least = 1e-20 * float(self._effects @ self._effects)

    def fit(self, columns: Sequence[int]) -> tuple[float, int]:
        """The sum of squares and the rank."""
        axes, sizes, _ = np.linalg.svd(self._vectors[:, list(columns)], full_matrices=False)
        axes = axes[:, sizes > _DEPENDENT]
        left = self._effects - axes @ (self._effects @ axes)
        return self._floor + float(left @ left), axes.shape[1]

    def neighbours(self, columns: list[int]) -> Floats | None:
        """The sum of squares if each one column joined or left, or None if `columns` repeat.

        It is NaN for a column that would add nothing.
        """
        axes, upper = np.linalg.qr(self._vectors[:, columns])
        if len(upper) < len(columns) or (np.abs(upper.diagonal()) <= _DEPENDENT).any():
            return None
        known = self._effects @ axes
        left = self._effects - axes @ known
        new = (self._vectors - axes @ (axes.T @ self._vectors)).T
        sizes, inverse = row_squares(new), invert(upper.astype(np.float64, copy=False))
        changes = -((new @ left) ** 2) / np.where(sizes > _DEPENDENT**2, sizes, np.nan)
        changes[columns] = (inverse @ known) ** 2 / row_squares(inverse)
        found: Floats = self._floor + float(left @ left) + changes
        return found
