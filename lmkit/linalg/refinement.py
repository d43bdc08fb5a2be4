"""Iterative refinement: winning back the digits that a solve lost to rounding.

At the solution, g = X'W(y - X b) is zero, and near it b is off by (R'R)^-1 g. R need only be
roughly right, but g is a small difference of large terms, so the final accuracy is that of g.
Taken in doubled precision from the unrounded shifted values, it gives the exact least-squares
solution of the float64 input. A large problem, whose tolerance is wider, needs only 19 more bits.
"""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats
from lmkit.lazy import each, sampled, total
from lmkit.linalg import doubled
from lmkit.linalg.centring import Centring
from lmkit.linalg.matrix import Matrix
from lmkit.linalg.triangle import Triangle

_MOST_STEPS = 6

type Doubled = tuple[Floats, Floats]  # values, and their rounding errors


class Refined(NamedTuple):
    shifted_coef: Floats
    coef: Floats
    residuals: Floats


def refine(
    matrix: Matrix,
    y: Floats,
    weights: Floats | None,
    centring: Centring,
    triangle: Triangle,
    start: Floats,
) -> Refined:
    """Improve the coefficients `start`, which are those of the centred problem."""
    coef, coef_error, previous = start, np.zeros_like(start), np.inf
    # Each step leaves about eps * sqrt(inflation) of the error, so one is nearly always enough.
    is_thorough = sampled(matrix).is_small or triangle.inflation > 1e16
    n_steps, n_slices = (_MOST_STEPS, 3) if is_thorough else (1, 1)
    for _ in range(n_steps):
        found = each(_gradient, matrix, y, weights, centring, (coef, coef_error.copy()), n_slices)
        gradient, gradient_error = total(itemgetter(0), found, merge=_add_doubled)
        residuals = each(itemgetter(1), found)
        change = (gradient + gradient_error)[triangle.kept] @ triangle.inverse
        size = float(np.linalg.norm(change))  # how far the fitted values would move
        if size >= previous / 2 or size <= 1e-26 * np.linalg.norm(triangle.effects):
            break
        previous = size
        coef_error[triangle.kept] += triangle.inverse @ change
        coef, coef_error = doubled.two_sum(coef, coef_error)
    return Refined(coef, _unshifted(coef, coef_error, centring), residuals)


def _gradient(
    matrix: Matrix,
    y: Floats,
    weights: Floats | None,
    centring: Centring,
    coef: Doubled,
    n_slices: int,
) -> tuple[Doubled, Floats]:
    """The gradient g in doubled precision, and the residuals."""
    shifted, lost = matrix.shifted(centring.shifts), _LostInShifting(matrix, centring)
    gradient, residuals = (np.zeros_like(coef[0]), np.zeros_like(coef[0])), np.empty(matrix.n_rows)
    # A width of at least 16 keeps a chunk within the rows that `Sliced` can sum exactly.
    for rows in matrix.chunks(max(4 * matrix.n_columns, 16)):
        lines = doubled.Sliced(shifted.dense(rows), n_slices, lost.at(rows))
        fit, fit_error = lines.combined(*coef)
        target, target_error = doubled.two_sum(y[rows], -centring.response_shift)
        r, r_error = doubled.two_sum(target, -fit)
        r, r_error = doubled.two_sum(r, r_error + target_error - fit_error)
        residuals[rows] = r
        if weights is not None:
            r, product_error = doubled.two_product(r, weights[rows])
            r_error = r_error * weights[rows] + product_error
        gradient = _add_doubled(gradient, lines.times(r, r_error))
    return gradient, residuals


def _add_doubled(a: Doubled, b: Doubled) -> Doubled:
    value, error = doubled.two_sum(a[0], b[0])
    return value, error + a[1] + b[1]


def _unshifted(coef: Floats, coef_error: Floats, centring: Centring) -> Floats:
    """The coefficients of the user's own columns.

    The intercept is a difference of large terms too, so it is summed in doubled precision.
    """
    terms, errors = doubled.two_product(centring.lift, np.append(coef, -1.0))
    errors[:, :-1] += centring.lift[:, :-1] * coef_error
    ones = np.ones(terms.shape[1])
    lifted, lifted_error = doubled.Sliced(terms, 3, errors).times(ones, 0 * ones)
    raw = coef.copy()
    anchors = centring.anchors
    raw[anchors] = (coef[anchors] - lifted) + (coef_error[anchors] - lifted_error)
    return raw


class _LostInShifting:
    """The rounding error in each numeric column less its shift.

    Columns with factors are left out, since they are shifted only when that is nearly exact.
    """

    def __init__(self, matrix: Matrix, centring: Centring) -> None:
        self.n_columns = matrix.n_columns
        self.shifted = [
            (part, shift)
            for part, shift in zip(matrix.parts, centring.shifts, strict=True)
            if shift and not part.factors
        ]

    def at(self, rows: slice) -> Floats:
        errors = np.zeros((self.n_columns, rows.stop - rows.start))
        for part, shift in self.shifted:
            errors[part.columns[0]] = doubled.two_sum(part.multiplier(rows), -shift)[1]
        return errors
