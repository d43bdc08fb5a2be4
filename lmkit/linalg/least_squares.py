"""Weighted least squares, paying for accuracy only where the problem needs it.

1. Centre the columns (`centring`) and sum their cross-products (`crossproducts`).
2. Find R with R'R = X'WX, and the aliased columns (`triangle`). Then b = R^-1 Q'y.
3. Estimate what rounding did to b. Each sum is off by about eps * s, where s is
   |y| + sum |b[k]| |x[k]|, which moves b[j] by about eps * s * sqrt(inflation * C[j, j]) for
   C = (X'WX)^-1. If that shows beside b[j] and its standard error, refine (`refinement`).

The rows may be in memory or in partitions (`lazy`).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from lmkit.arrays import EPSILON, Floats
from lmkit.errors import DataError
from lmkit.lazy import Promise, each, extremes, is_lazy, sampled, soon, total, widest
from lmkit.linalg.basis import Basis
from lmkit.linalg.centring import choose_centring
from lmkit.linalg.crossproducts import cross_products
from lmkit.linalg.matrix import Matrix
from lmkit.linalg.refinement import refine
from lmkit.linalg.triangle import from_cross_products, from_rows, reduce_rows, stacked

# Our own rounding, relative to a centred column, with room for values saved to 15 digits.
_ARITHMETIC_NOISE = 2e-13
# Refinement costs several passes, so a larger problem is allowed more rounding error without it.
_TINY_CELLS, _TINY_TOLERANCE, _SMALL_TOLERANCE, _LARGE_TOLERANCE = 2000, 1e-13, 1e-11, 1e-9


@dataclass(frozen=True)
class Solution:
    """A solved problem. Aliased coefficients are zero here."""

    basis: Basis
    coef: Floats
    shifted_coef: Floats
    residuals: Floats
    rss: float
    ends: Promise[tuple[float, float]] | None = None  # weighted residuals' range, if lazy

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are no more than the rounding in values saved to 15 digits."""
        whole, centred = np.linalg.norm(self.effects), np.linalg.norm(self.basis.triangle.effects)
        terms = np.minimum(np.abs(self.shifted_coef) @ self.basis.raw_norms, 1e5 * whole)
        return bool(sqrt(self.rss) <= 2e-15 * (whole + terms) + 1e-12 * centred)

    @cached_property
    def effects(self) -> Floats:
        """Q'y, with the constant put back that centring took from the response."""
        basis, centring = self.basis, self.basis.centring
        effects = basis.triangle.effects.copy()
        if centring.anchors[:1].tolist() == [0] and not centring.lift[1:, -1].any():
            effects[0] += centring.lift[0, -1] / basis.triangle.inverse[0, 0]
        elif centring.response_shift:
            constant = np.zeros(len(self.coef))
            constant[centring.anchors] = centring.lift[:, -1]
            effects += np.linalg.solve(basis.triangle.inverse, constant[basis.kept])
        return effects

    def predict(self, matrix: Matrix) -> Floats:
        """X b for any rows, in the centred form, where no digits cancel."""
        values = self.basis.centred(matrix).times(self.shifted_coef)
        values += self.basis.centring.response_shift
        return values


def least_squares(
    matrix: Matrix,
    y: Floats,
    weights: Floats | None = None,
    precision: Floats | float = EPSILON,
    *,
    refined: bool = True,
) -> Solution:
    """Minimise the sum of w (y - X b)^2. `precision` is that of each column's stored values."""
    basis, shifted, target = decompose(matrix, y, weights, precision)
    centring, triangle = basis.centring, basis.triangle
    shifted_coef, coef = coefficients(basis)
    residuals = each(_residuals, shifted, shifted_coef, target)
    ends = soon(_weighted_ends, residuals, weights, merge=widest)
    rss = total(sum_of_squares, residuals, weights)

    scale = float(np.abs(shifted_coef) @ basis.norms) + sqrt(rss)
    unit_errors = basis.unit_errors
    rounding = EPSILON * scale * sqrt(triangle.inflation) * unit_errors
    rounding[centring.anchors] += EPSILON * np.abs(centring.lift[:, -1])
    sigma = sqrt(rss / max(basis.n_counted - basis.rank, 1))
    tolerance = _SMALL_TOLERANCE if sampled(matrix).is_small else _LARGE_TOLERANCE
    if basis.n_counted * len(coef) <= _TINY_CELLS:
        tolerance = _TINY_TOLERANCE
    if refined and (rounding > tolerance * np.maximum(np.abs(coef), sigma * unit_errors)).any():
        shifted_coef, coef, residuals = refine(matrix, y, weights, centring, triangle, shifted_coef)
        ends = soon(_weighted_ends, residuals, weights, merge=widest)
        rss = total(sum_of_squares, residuals, weights)
    if basis.rank == basis.n_counted:
        residuals, rss = each(_fitted_exactly, residuals, weights), 0.0
    return Solution(basis, coef, shifted_coef, residuals, rss, ends if is_lazy(y) else None)


def _residuals(matrix: Matrix, coef: Floats, y: Floats) -> Floats:
    fitted = matrix.times(coef)
    return np.subtract(y, fitted, out=fitted)


def _fitted_exactly(residuals: Floats, weights: Floats | None) -> Floats:
    return np.zeros_like(residuals) if weights is None else np.where(weights > 0, 0.0, residuals)


def weighted(residuals: Floats, weights: Floats | None) -> Floats:
    return residuals if weights is None else residuals * np.sqrt(weights)


def _weighted_ends(residuals: Floats, weights: Floats | None) -> tuple[float, float]:
    return extremes(weighted(residuals, weights))


def coefficients(basis: Basis) -> tuple[Floats, Floats]:
    """The solution for the centred columns, and for the user's own."""
    shifted = basis.whitener @ basis.triangle.effects
    raw = basis.centring.to_raw(shifted)
    raw[basis.centring.anchors] += basis.centring.lift[:, -1]
    return shifted, raw


type Decomposition = tuple[Basis, Matrix, Floats]


def decompose(
    matrix: Matrix,
    y: Floats,
    weights: Floats | None,
    precision: Floats | float,
    *,
    by_cell: bool = True,
) -> Decomposition:
    """The basis of a problem, with its centred matrix and response."""
    return start_decomposing(matrix, y, weights, precision, None, by_cell=by_cell)()


def start_decomposing(
    matrix: Matrix,
    y: Floats,
    weights: Floats | None,
    precision: Floats | float,
    ridge: Floats | None,
    *,
    by_cell: bool = True,
) -> Callable[[], Decomposition]:
    """Start `decompose`, and give the function that finishes it.

    Until that is called, the cross-products can be summed in another pass over the partitions.
    `ridge` is a penalty on the square of each coefficient but the intercept.
    """
    by_cell = by_cell and ridge is None
    with np.errstate(over="ignore", invalid="ignore"):
        centring = choose_centring(sampled(matrix), sampled(y), sampled(weights), by_cell=by_cell)
    shifted = each(Matrix.shifted, matrix, centring.shifts)
    target = each(_less, y, centring.response_shift)
    promised = soon(_sums, shifted, target, weights)

    def finish() -> Decomposition:
        sums, n_counted, total_weight = promised.value
        if not sums.trace() < 1e300:
            raise DataError("products of these variables are too large for float64. Rescale them.")
        if ridge is not None:
            sums[np.diag_indices(len(ridge))] += ridge
        squares = sums.diagonal()[:-1]
        norms = np.sqrt(squares)
        raw_norms = norms + norms.take(centring.anchors) @ np.abs(centring.lift[:, :-1])
        noise = _ARITHMETIC_NOISE * norms + 2 * precision * raw_norms
        triangle = from_cross_products(
            sums, noise, shifted, target, weights, is_penalised=ridge is not None
        )
        triangle = triangle or from_rows(
            total(reduce_rows, shifted, target, weights, merge=stacked),
            n_counted,
            noise,
            squares,
            ridge,
        )
        if by_cell and triangle.null.size and not np.isin(centring.anchors, triangle.kept).all():
            return decompose(matrix, y, weights, precision, by_cell=False)
        basis = Basis(centring, triangle, norms, raw_norms, noise, total_weight, n_counted)
        return basis, shifted, target

    return finish


def _less(y: Floats, shift: float) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        return y - shift


def _sums(matrix: Matrix, y: Floats, weights: Floats | None) -> tuple[Floats, int, float]:
    """All that a partition sends: the cross-products, the rows that count, and their weight."""
    with np.errstate(over="ignore", invalid="ignore"):
        products = cross_products(matrix, y, weights)
    if weights is None:
        return products, matrix.n_rows, matrix.n_rows
    return products, int(np.count_nonzero(weights)), float(weights.sum())


def sum_of_squares(values: Floats, weights: Floats | None) -> float:
    return float(
        values @ values if weights is None else np.einsum("i,i,i", values, values, weights)
    )
