"""Cross-validating least squares with no refits.

Leaving out one row turns its residual r into r / (1 - h). For larger folds, the cross-products
of a fold's training rows are those of all rows less the fold's own. They are taken with the
residuals as the response, so what is solved for is the small change in the coefficients.

A row x of leverage 1 is fitted exactly, and has no say in the other rows' fit. Without it, the
coefficients are free along v = (X'WX)^-1 x. A refit would call the last column in v aliased, so it
would give the coefficients b - v b[j] / v[j], for that column j.
"""

import numpy as np

from lmkit.arrays import Floats, Ints, Mask
from lmkit.lazy import each, total
from lmkit.linalg.crossproducts import cross_products
from lmkit.linalg.least_squares import Solution
from lmkit.linalg.matrix import Matrix, row_squares

_LEAST_ROOM = 1e-4
_MOST_SUMS = 2**22  # cross-products that are held at once


def left_out_residuals(residuals: Floats, leverage: Floats) -> Floats:
    """Each row's residual from the fit without it, or NaN where that needs a real refit."""
    return residuals / np.where(1 - leverage > _LEAST_ROOM, 1 - leverage, np.nan)


def predict_without(solution: Solution, own: Matrix, asked: Matrix) -> tuple[Floats, Mask]:
    """What the fit without a row of leverage 1 predicts, and whether that is estimable.

    `own` has such rows, and `asked` has the row to predict for each.
    """
    basis = solution.basis
    rows, others = basis.whitened_rows(own), basis.whitened_rows(asked)
    free = rows @ basis.root.T
    sizes = np.abs(free) * basis.norms
    is_free = sizes > 1e-7 * sizes.max(axis=1, keepdims=True)
    last = free.shape[1] - 1 - is_free[:, ::-1].argmax(axis=1)
    overlaps = np.einsum("ij,ij->i", rows, others)
    overlaps[np.abs(overlaps) < 1e-7 * np.sqrt(row_squares(rows) * row_squares(others))] = 0.0
    change = overlaps * solution.coef[last] / free[np.arange(len(free)), last]
    return solution.predict(asked) - change, (overlaps == 0) & ~basis.not_estimable(asked)


def held_out_residuals(
    solution: Solution, matrix: Matrix, weights: Floats | None, folds: list[Ints], n_folds: int
) -> tuple[Floats, list[int]]:
    """Each row's residual from the fit without its fold, and the folds that need a real refit.

    One does when it alone determines some coefficient, as when it holds all of a level. Its rows
    get NaN.
    """
    basis, whitener = solution.basis, solution.basis.whitener
    blocks = each(_by_fold, basis.centred(matrix), solution.residuals, weights, folds)
    changes: list[Floats | None] = []
    step = max(_MOST_SUMS // len(whitener) ** 2, 1) if len(whitener) else n_folds
    for start in range(0, n_folds, step):
        for sums in total(_fold_sums, blocks, slice(start, start + step)):
            # Whitened, the cross-products of all rows are the identity, and X'Wr is zero.
            room, axes = np.linalg.eigh(np.eye(basis.rank) - whitener.T @ sums[:-1, :-1] @ whitener)
            is_sound = room.min(initial=1) > _LEAST_ROOM and basis.triangle.inflation <= 1e5
            changes.append(
                whitener @ (axes @ (sums[-1, :-1] @ whitener @ axes / room)) if is_sound else None
            )
    pending = [k for k, change in enumerate(changes) if change is None]
    return each(_changed, solution.residuals, blocks, folds, changes), pending


_Block = tuple[Matrix, Floats, Floats | None]


def _by_fold(
    matrix: Matrix, residuals: Floats, weights: Floats | None, folds: list[Ints]
) -> list[_Block]:
    # Gathering each column once, into the order of the folds, is faster than once for each fold.
    ordered, ends = matrix.take(np.concatenate(folds)), np.cumsum([len(rows) for rows in folds])
    return [
        (
            ordered.take(slice(end - len(rows), end)),
            residuals[rows],
            None if weights is None else weights[rows],
        )
        for rows, end in zip(folds, ends.tolist(), strict=True)
    ]


def _fold_sums(blocks: list[_Block], some: slice) -> Floats:
    return np.array([cross_products(*block) for block in blocks[some]])


def _changed(
    residuals: Floats, blocks: list[_Block], folds: list[Ints], changes: list[Floats | None]
) -> Floats:
    out = np.full(len(residuals), np.nan)
    for rows, (matrix, own, _), change in zip(folds, blocks, changes, strict=True):
        if change is not None:
            out[rows] = own + matrix.times(change)
    return out
