"""Ridge regression on standardised columns, with exact leave-one-out fits for every penalty.

Let the centred columns, scaled to length one, be U D V'. With the penalty k, the fit keeps the
share d^2 / (d^2 + k) of y's part c = U'y along each axis. Writing g = k / (d^2 + k) for the
share that it gives up, and r0 and h0 for the residual and leverage at k = 0,

    residual = r0 + U (g c),    1 - leverage = (1 - h0) + (U * U) g,

and their ratio is the residual that a row has when it is left out. So one decomposition serves
all penalties. Where h0 is 1, as when there are more columns than rows, both first terms vanish,
and a tiny k gives the limit: the shortest of the coefficient vectors that fit best.

With more columns than rows, U and D come from the rows' cross-products, and V = X'U / D. So time
and memory are linear in the columns.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.errors import DataError
from lmkit.lazy import each, is_lazy, sampled, total
from lmkit.linalg.centring import Centring, choose_centring
from lmkit.linalg.crossproducts import cross_products
from lmkit.linalg.least_squares import decompose
from lmkit.linalg.matrix import Matrix, row_squares

_MOST_VALUES = 500_000_000
_TINY = 1e-40
_MOST_RESIDUALS = 2**18  # leave-one-out residuals that are held at once


class Ridge(NamedTuple):
    """Coefficients for several responses, a column each, on the matrix less `shifts`."""

    shifts: list[float] | None
    shifted_coef: Floats
    coef: Floats

    def predict(self, matrix: Matrix) -> Floats:
        return (matrix.shifted(self.shifts) if self.shifts else matrix).times_all(self.shifted_coef)


def spreads(matrix: Matrix, weights: Floats | None) -> Floats:
    """The length of each column about its mean. The first must be the intercept."""
    if is_wide(matrix):
        return standardise(matrix, weights).lengths
    return _centred_sums(matrix, weights)[1][2]


def is_wide(matrix: Matrix) -> bool:
    return not is_lazy(matrix) and matrix.n_columns > matrix.n_rows


class Standardised(NamedTuple):
    """`lines` has each column less its mean, over its length, or zero if constant."""

    means: Floats
    lengths: Floats
    lines: Floats

    def axes(self, without: Ints | None = None) -> tuple[Floats, Floats]:
        """D squared and U, from the cross-products of the rows, leaving out some columns."""
        left_out = self.lines[:0] if without is None else self.lines[without]
        squares, u = np.linalg.eigh(self.lines.T @ self.lines - left_out.T @ left_out)
        is_real = squares > 1e-13 * squares.max(initial=0)
        return squares[is_real], u[:, is_real]


def standardise(matrix: Matrix, weights: Floats | None) -> Standardised:
    n, p = matrix.n_rows, matrix.n_columns
    if n * p > _MOST_VALUES:
        raise DataError(
            f"{n:,} rows of {p:,} columns are past the limit of {_MOST_VALUES:,} values. Use fewer."
        )
    lines, shares = matrix.dense(), np.ones(n) if weights is None else weights
    means = lines @ shares / shares.sum()
    lines = lines - means[:, None]
    squares = np.einsum("ij,ij,j->i", lines, lines, shares)
    lengths = np.sqrt(np.where(squares > 1e-26 * shares.sum() * means**2, squares, 0.0))
    lines /= np.where(lengths > 0, lengths, np.inf)[:, None]
    return Standardised(means, lengths, lines)


def _centred_sums(
    matrix: Matrix, weights: Floats | None
) -> tuple[Centring, tuple[Floats, Floats, Floats]]:
    in_memory = sampled(matrix)
    centring = choose_centring(
        in_memory, np.zeros(in_memory.n_rows), sampled(weights), by_cell=False
    )
    return centring, moments(total(_gram, matrix, centring.shifts, weights))


def _gram(matrix: Matrix, shifts: list[float], weights: Floats | None) -> Floats:
    return cross_products(matrix.shifted(shifts), np.zeros(matrix.n_rows), weights)[:-1, :-1]


def moments(gram: Floats) -> tuple[Floats, Floats, Floats]:
    """The means, the cross-products about them, and the lengths, which are zero for constants."""
    means = gram[0] / gram[0, 0]
    centred = gram - np.outer(gram[0], means)
    squares = centred.diagonal()
    return means, centred, np.sqrt(np.where(squares > 1e-13 * gram.diagonal(), squares, 0.0))


class _InAxes:
    """The rows of U, a chunk at a time. They are kept if they are few."""

    def __init__(self, matrix: Matrix, to_axes: Floats, known: Floats | None) -> None:
        self._matrix, self._to_axes = matrix, to_axes
        self._kept = None if known is None else [(slice(0, len(known)), known)]
        if known is None and matrix.n_rows * to_axes.shape[1] < 1e7:
            self._kept = list(matrix.products(to_axes))

    def __iter__(self) -> Iterator[tuple[slice, Floats]]:
        return self._matrix.products(self._to_axes) if self._kept is None else iter(self._kept)

    def at_most(self, size: int) -> Iterator[tuple[slice, Floats]]:
        for rows, u in self:
            for i in range(0, len(u), size):
                yield slice(rows.start + i, min(rows.start + i + size, rows.stop)), u[i : i + size]

    def times(self, responses: Floats) -> Floats:
        """U' @ responses."""
        return reduce(np.add, (u.T @ responses[rows] for rows, u in self))


class RidgePath:
    """All ridge fits of `responses`, a column each. The first column must be the intercept."""

    def __init__(
        self,
        matrix: Matrix,
        responses: Floats,
        means: Floats,
        n_rows: int,
        precision: Floats | float,
    ) -> None:
        self._raw, self._precision, self.means, self._n_rows = matrix, precision, means, n_rows
        self.centred = each(np.subtract, responses, means)
        u = None
        if is_wide(matrix):
            wide = standardise(matrix, None)
            self._column_means, norms, lines = wide
            squares, u = wide.axes()
            self.centring = Centring([], 0.0, np.empty(0, np.intp), np.empty((0, len(norms) + 1)))
            axes = (lines @ (u / np.sqrt(squares)))[norms > 0]
            self._is_ill_conditioned = False
        else:
            self.centring, (self._column_means, centred, norms) = _centred_sums(matrix, None)
            own = norms[norms > 0]
            squares, axes = np.linalg.eigh(
                centred[np.ix_(norms > 0, norms > 0)] / np.outer(own, own)
            )
            self._is_ill_conditioned = bool(len(squares) and squares[0] < 1e-7 * squares[-1])
            is_real = squares > 1e-13 * squares.max(initial=0)
            squares, axes = squares[is_real], axes[:, is_real]
        self._varying, self._scale = np.flatnonzero(norms), norms[norms > 0]
        self._set_axes(squares, axes, u)

    def sharpen(self, penalty: float) -> None:
        """Find D and V again from lm's triangle, if a penalty this small would show their rounding.

        That triangle knows the rank, and does not square the condition number.
        """
        if not self._is_ill_conditioned or penalty >= 1e-6:
            return
        first = each(np.take, self.centred, 0, 1)
        basis = decompose(self._raw, first, None, self._precision, by_cell=False)[0]
        upper = basis.coordinates()[1:, self._varying] / self._scale
        _, values, axes = np.linalg.svd(upper, full_matrices=False)
        self._set_axes(values**2, axes.T)

    def _set_axes(self, squares: Floats, axes: Floats, u: Floats | None = None) -> None:
        self.squares = squares
        # Takes a row of the shifted matrix to its row of U.
        self.to_axes = np.zeros((len(self._column_means), len(squares)))
        self.to_axes[self._varying] = axes / np.sqrt(squares) / self._scale[:, None]
        self.to_axes[0] = -self._column_means @ self.to_axes
        shifted = (
            self._raw if u is not None else each(Matrix.shifted, self._raw, self.centring.shifts)
        )
        self._u = each(_InAxes, shifted, self.to_axes, u)
        self.parts = total(_InAxes.times, self._u, self.centred)

    def _left_out(
        self, chunks: _InAxes, centred: Floats, penalties: Floats
    ) -> Iterator[tuple[slice, Floats]]:
        """Leave-one-out residuals, as rows x penalties x responses."""
        penalties = penalties.clip(_TINY)
        given_up = penalties / (self.squares[:, None] + penalties)
        lost = (given_up[:, :, None] * self.parts[:, None, :]).reshape(
            len(given_up), len(penalties) * len(self.means)
        )
        for rows, u in chunks.at_most(_MOST_RESIDUALS // lost.shape[1] + 1):
            rest = 1 - 1 / self._n_rows - row_squares(u)  # 1 - h0
            plain = centred[rows] - u @ self.parts  # r0
            is_exact = rest < 1e-8
            rest[is_exact] = plain[is_exact] = 0.0
            residuals = plain[:, None, :] + (u @ lost).reshape(len(u), len(penalties), -1)
            yield rows, residuals / (rest[:, None] + (u * u) @ given_up)[:, :, None]

    def press(self, penalties: Floats) -> Floats:
        """The sum of squared leave-one-out residuals under each penalty."""
        return total(self._press, self._u, self.centred, penalties)

    def _press(self, chunks: _InAxes, centred: Floats, penalties: Floats) -> Floats:
        found = self._left_out(chunks, centred, penalties)
        return sum((np.einsum("ijk,ijk->j", r, r) for _, r in found), np.zeros(len(penalties)))

    def left_out_fits(self, penalty: float) -> Floats:
        """What the fit to all other rows predicts for each row."""
        return each(self._left_out_fits, self._u, self.centred, penalty)

    def _left_out_fits(self, chunks: _InAxes, centred: Floats, penalty: float) -> Floats:
        fits = centred + self.means
        for rows, residuals in self._left_out(chunks, centred, np.array([penalty])):
            fits[rows] -= residuals[:, 0]
        return fits

    def fit(self, penalty: float) -> Ridge:
        shifted = self.to_axes @ (self.parts * (self.squares / (self.squares + penalty))[:, None])
        shifted[0] += self.means
        return Ridge(self.centring.shifts, shifted, self.centring.to_raw(shifted))
