"""The columns of a solved problem, and what follows from them alone, such as leverage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from lmkit.arrays import EPSILON, Floats, Ints, Mask
from lmkit.lazy import each
from lmkit.linalg.centring import Centring
from lmkit.linalg.matrix import Matrix, row_squares
from lmkit.linalg.triangle import Triangle, invert


@dataclass(frozen=True)
class Basis:
    """The columns of a fit in the form in which they were solved: centred, then whitened."""

    centring: Centring
    triangle: Triangle
    norms: Floats  # of the centred columns
    raw_norms: Floats  # roughly, of the columns before centring
    noise: Floats
    total_weight: float
    n_counted: int  # the rows that have weight

    @property
    def kept(self) -> Ints:
        """The columns that are not aliased."""
        return self.triangle.kept

    @property
    def aliased(self) -> list[int]:
        return sorted(set(range(len(self.norms))).difference(self.kept.tolist()))

    @property
    def rank(self) -> int:
        return len(self.triangle.kept)

    @property
    def is_ill_conditioned(self) -> bool:
        """Whether sums over the columns would lose too many digits unless whitened first."""
        return self.triangle.inflation > 1e4

    @cached_property
    def whitener(self) -> Floats:
        """The p x rank matrix that takes centred rows to orthonormal columns."""
        if self.rank == len(self.norms):
            return self.triangle.inverse
        whitener = np.zeros((len(self.norms), self.rank))
        whitener[self.kept] = self.triangle.inverse
        return whitener

    @cached_property
    def root(self) -> Floats:
        """B with B B' = (X'WX)^-1 for the user's own columns, and zeros where aliased."""
        return self.centring.to_raw(self.whitener)

    @cached_property
    def unit_errors(self) -> Floats:
        """The standard errors if the residual variance were one."""
        return np.sqrt(row_squares(self.root))

    def coordinates(self) -> Floats:
        """Every centred column, aliased or not, in the orthonormal columns: rank x p."""
        mixes = np.eye(len(self.norms))[self.kept]
        mixes[:, self.aliased] = -self.triangle.null[self.kept]
        return invert(self.triangle.inverse) @ mixes

    def centred(self, matrix: Matrix) -> Matrix:
        return each(Matrix.shifted, matrix, self.centring.shifts)

    def whitened(self, matrix: Matrix) -> Iterator[tuple[slice, Floats]]:
        """The rows in orthonormal columns, a chunk at a time."""
        return self.centred(matrix).products(self.whitener)

    def whitened_rows(self, matrix: Matrix) -> Floats:
        return self.centred(matrix).times_all(self.whitener)

    def leverage(self, matrix: Matrix, weights: Floats | None) -> Floats:
        """The hat matrix's diagonal for the rows of the fit, with 1 for what is 1 to rounding."""
        leverage = np.empty(matrix.n_rows)
        for rows, whitened in self.whitened(matrix):
            leverage[rows] = row_squares(whitened)
        if weights is not None:
            leverage *= weights
        rounding = min(max(100 * EPSILON * self.triangle.inflation, 1e-13), 1e-9)
        leverage[leverage > 1 - rounding] = 1.0
        return leverage

    def project(
        self, matrix: Matrix, weights: Floats | None, lines: Callable[[slice], Floats]
    ) -> Floats:
        """The effects of other responses, a row each. `lines` gives a chunk of them all."""
        total = np.zeros((len(lines(slice(0, 1))), self.rank))
        for rows, whitened in self.whitened(matrix):
            total += (lines(rows) if weights is None else lines(rows) * weights[rows]) @ whitened
        return total

    def project_one(self, matrix: Matrix, weights: Floats | None, values: Floats) -> Floats:
        return self.project(matrix, weights, lambda rows: values[None, rows])

    def not_estimable(self, matrix: Matrix) -> Mask:
        """The rows that break a relation which held among the columns in the fit."""
        broken = np.zeros(matrix.n_rows, dtype=bool)
        if self.triangle.null.size:
            for rows, excesses in self.centred(matrix).products(self._null_per_tolerance):
                broken[rows] = (np.abs(excesses) > 1).any(axis=1)
        return broken

    def excesses(self, centred_rows: Floats) -> Floats:
        """By how much some rows break each of those relations, where up to 1 is rounding."""
        return centred_rows @ self._null_per_tolerance

    @cached_property
    def _null_per_tolerance(self) -> Floats:
        null = self.triangle.null
        bound = (1e-7 * self.norms + 10 * self.noise) @ np.abs(null) / sqrt(self.total_weight)
        return null / np.where(bound > 0, bound, 1e-100)

    @cached_property
    def relations(self) -> Floats:
        """The null vectors for the user's own columns, with what is only rounding set to zero."""
        null, lift, anchors = self.triangle.null, self.centring.lift[:, :-1], self.centring.anchors
        raw, shares = self.centring.to_raw(null), np.abs(null) * self.norms[:, None]
        size = shares.sum(axis=0)
        matters = shares > 1e-7 * size
        rounding = 1e-12 * np.abs(lift) @ np.abs(null) + 1e-7 * size / self.norms[anchors, None]
        matters[anchors] = np.abs(raw[anchors]) > rounding
        matters[self.aliased, np.arange(null.shape[1])] = True
        return np.where(matters, raw, 0.0)

    def repeats(self) -> dict[int, list[int]]:
        """For each aliased column, the kept columns of which it is a combination."""
        sources = self.relations[self.kept].T != 0
        return {j: self.kept[row].tolist() for j, row in zip(self.aliased, sources, strict=True)}

    def nearly_aliased(self, share: float) -> Ints:
        """The kept columns with less than this share of their raw length left by earlier ones."""
        return self.kept[
            np.abs(self.triangle.inverse.diagonal()) * self.raw_norms[self.kept] > 1 / share
        ]
