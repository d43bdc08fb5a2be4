"""The covariance G of the random effects, and the coordinates in which it is searched.

Each term's columns are whitened first, so nothing depends on their units. All terms' columns are
then numbered in one run, and G is block diagonal over them. It is held by its eigenvectors and the
roots of its eigenvalues, G = R R' for R = axes * sizes, so a singular G has a size of exactly zero.

A move D, which is lower triangular in each block, leads to the root axes (diag(sizes) + D). The
sizes fall within a block, so these coordinates are regular wherever they start, unlike those of one
fixed Cholesky factor. They have no bounds: the criterion is even in a size, so an optimum at zero
is an ordinary minimum, to which Newton's method converges as quickly as to any other.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats

# As multiples of `resolution`: a size below the first is zero, and the second stands in for zero.
_NEGLIGIBLE, _STAND_IN = 1e-4, 1e-5


class Variances(NamedTuple):
    axes: Floats
    sizes: Floats

    @property
    def root(self) -> Floats:
        return self.axes * self.sizes

    @property
    def matrix(self) -> Floats:
        root = self.root
        return root @ root.T


class Parameters:
    """One for each entry (`rows`, `columns`) in the lower triangle of each term's block.

    `resolution` has, for each column, the size whose effects are as large as their own noise.
    """

    def __init__(self, widths: Sequence[int], resolution: Floats) -> None:
        ends = list(accumulate(widths))
        self.blocks = [slice(end - width, end) for width, end in zip(widths, ends, strict=True)]
        self.resolution, self.size = resolution, ends[-1]
        entries = [
            (i, j, term)
            for term, block in enumerate(self.blocks)
            for i in range(block.start, block.stop)
            for j in range(block.start, i + 1)
        ]
        self.rows, self.columns, self.terms = np.array(entries).T
        self.count = len(entries)
        self.multiples = np.where(self.rows == self.columns, 1.0, 2.0)  # how often each is in G
        self.is_scalar = np.array(widths)[self.terms] == 1
        self._wide = [block for block in self.blocks if block.stop - block.start > 1]

    def lower(self, values: Floats) -> Floats:
        matrix = np.zeros((self.size, self.size))
        matrix[self.rows, self.columns] = values
        return matrix

    def symmetric(self, values: Floats) -> Floats:
        matrix = self.lower(values)
        matrix[self.columns, self.rows] = values
        return matrix

    def entries(self, matrix: Floats) -> Floats:
        return matrix[self.rows, self.columns]

    def from_root(self, root: Floats) -> Variances:
        axes, sizes = np.eye(self.size), np.abs(root.diagonal())
        for block in self._wide:
            axes[block, block], sizes[block], _ = np.linalg.svd(root[block, block])
        return self._settled(axes, sizes)

    def from_matrix(self, matrix: Floats) -> Variances:
        """The positive semi-definite matrix that is nearest to this one."""
        axes, squares = np.eye(self.size), matrix.diagonal().copy()
        for block in self._wide:
            values, vectors = np.linalg.eigh(matrix[block, block])
            squares[block], axes[block, block] = values[::-1], vectors[:, ::-1]
        return self._settled(axes, np.sqrt(np.maximum(squares, 0)))

    def _settled(self, axes: Floats, sizes: Floats) -> Variances:
        sizes[sizes < _NEGLIGIBLE * self.resolution] = 0.0
        return Variances(axes, sizes)

    def root_and_inverse(self, variances: Variances) -> tuple[Floats, Floats]:
        """A root that can be inverted, with next to nothing for a size of zero."""
        sizes = np.maximum(variances.sizes, _STAND_IN * self.resolution)
        return variances.axes * sizes, (variances.axes / sizes).T

    def units(self, variances: Variances) -> Floats:
        """For each entry of a move, the size that changes the model a good deal."""
        units: Floats = np.hypot(variances.sizes, self.resolution)[self.rows]
        return units

    def moved_root(self, variances: Variances, move: Floats) -> Floats:
        return variances.root + variances.axes @ self.lower(move)

    def move_gradient(self, variances: Variances, root: Floats, slope: Floats) -> Floats:
        """The gradient in a move that has led to `root`, given the derivative in G, `slope`."""
        return 2 * self.entries(variances.axes.T @ slope @ root)
