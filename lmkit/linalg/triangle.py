"""The triangle R with R'R = X'WX, over the columns that are not aliased.

Columns are taken in order, so of two that repeat each other the later one drops. Column j is
aliased when some combination n of it and the columns before has |X n| no larger than rounding
alone could make it:

    |X n|  <=  sum over k of |n[k]| * noise[k].

A column's noise is the rounding in its stored values plus that of our own arithmetic. So the
tenth power in NIST's Filip stays, while `end - start` drops beside two huge timestamps. The
columns of R's inverse are exactly those combinations, scaled to |X n| = 1, so the rule for
all columns at once is noise @ |inverse| >= 1.

Cholesky of the cross-products is fast but squares the condition number. Its answer is used
only if that number is small, and if each column that it would drop passes the rule on the rows
themselves. Up to an inflation of 1e13, that R is still near enough to make X R^-1 almost
orthonormal, so on large data a second Cholesky, of those columns, wins the digits back
faster than QR would. Otherwise a Householder QR, a chunk of rows at a time, decides.

Only NumPy's LAPACK is used on the usual paths. SciPy's has threads of its own, and the two sets
fight for the cores, which made fits of a few hundred columns twice as slow.
"""

from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.lazy import sampled, total
from lmkit.linalg.crossproducts import combined_cross_products
from lmkit.linalg.matrix import Matrix, row_squares

# Cholesky loses about this factor of float64's 1e-16 in the standard errors.
_MOST_INFLATION, _MOST_TO_CORRECT = 2e6, 1e13
_SUSPECT_PIVOT = 1e-9
_PANEL = 64


class Triangle(NamedTuple):
    """R for the `kept` columns, and how they make each of the others."""

    kept: Ints
    inverse: Floats  # of R
    effects: Floats  # Q'y: each kept column's share of the response, after those before it
    null: Floats  # p x aliased; each column n has X n = 0, with 1 for its aliased column
    inflation: float  # the largest variance inflation: about the squared condition number


def from_cross_products(
    sums: Floats,
    noise: Floats,
    matrix: Matrix,
    y: Floats,
    weights: Floats | None,
    *,
    is_penalised: bool,
) -> Triangle | None:
    """The triangle by Cholesky, or None if that cannot be trusted.

    Sums that are penalised are not those of the rows, and so cannot be corrected from them.
    """
    squares = sums.diagonal()[:-1]
    triangle = _keeping_all(sums) or _triangle(*_cholesky_with_skips(sums), squares)
    if not triangle.inflation < _MOST_INFLATION:
        is_correctable = triangle.inflation < _MOST_TO_CORRECT and not triangle.null.size
        if not is_correctable or is_penalised or sampled(matrix).is_small:
            return None
        if (corrected := _corrected(triangle.inverse, squares, matrix, y, weights)) is None:
            return None
        triangle = corrected
    if (noise[triangle.kept] @ np.abs(triangle.inverse) >= 1).any():
        return None
    if triangle.null.size:
        doubtful = triangle.null[:, squares @ np.abs(triangle.null) > 0]
        bounds = (noise @ np.abs(doubtful)) ** 2
        if doubtful.size and (total(_squares, matrix, doubtful, weights) > bounds).any():
            return None
    return triangle


def _keeping_all(sums: Floats) -> Triangle | None:
    """The triangle of every column, or None if one nearly repeats those before it."""
    gram = sums[:-1, :-1]
    try:
        upper = cholesky(gram)
    except np.linalg.LinAlgError:
        return None
    if (upper.diagonal() ** 2 <= gram.diagonal() / _MOST_TO_CORRECT).any():
        return None
    inverse = invert(upper)
    effects, null = sums[-1, :-1] @ inverse, np.empty((len(gram), 0))
    inflation = _largest_inflation(inverse, gram.diagonal())
    return Triangle(np.arange(len(gram)), inverse, effects, null, inflation)


def _corrected(
    rough: Floats, squares: Floats, matrix: Matrix, y: Floats, weights: Floats | None
) -> Triangle | None:
    """The triangle from a rough inverse of R, by the cross-products of the columns it whitens."""
    second = _keeping_all(total(_whitened_sums, matrix, rough, y, weights))
    if second is None or second.inflation > 10:
        return None
    inverse = rough @ second.inverse
    return second._replace(inverse=inverse, inflation=_largest_inflation(inverse, squares))


def _whitened_sums(matrix: Matrix, whitener: Floats, y: Floats, weights: Floats | None) -> Floats:
    """The cross-products of the whitened columns, with y as one more at the end."""
    mixes = np.eye(len(whitener) + 1)
    mixes[:-1, :-1] = whitener
    return combined_cross_products(matrix.beside([y]), mixes, weights)


def reduce_rows(matrix: Matrix, y: Floats, weights: Floats | None) -> Floats:
    """The square R of [X y], a chunk of rows at a time."""
    upper = np.zeros((matrix.n_columns + 1,) * 2)
    both = matrix.beside([y])
    for rows in matrix.chunks(4 * both.n_columns):
        block = both.dense(rows) if weights is None else both.dense(rows) * np.sqrt(weights[rows])
        upper = stacked(upper, block.T)
    return upper


def stacked(a: Floats, b: Floats) -> Floats:
    """The R of two sets of rows, or of two such triangles."""
    return triangle_of(np.concatenate([a.T, b.T], axis=1).T)


def from_rows(
    upper: Floats, n_counted: int, noise: Floats, squares: Floats, ridge: Floats | None
) -> Triangle:
    """The triangle from what `reduce_rows` gives."""
    most = n_counted
    if ridge is not None:
        upper, most = stacked(upper, np.diag(np.append(np.sqrt(ridge), 0))), most + len(upper)
    norms, barred = np.sqrt(squares), list[int]()
    while True:
        triangle = _triangle(*_drop_aliased(upper.copy(), noise, norms, most, barred), squares)
        hidden = np.flatnonzero(noise[triangle.kept] @ np.abs(triangle.inverse) >= 1)
        if not len(hidden):
            return triangle
        # A relation can fade so slowly over the columns that none looks small in its turn, as
        # with polynomial contrasts and an empty level. The last with a real part in it drops.
        shares = np.abs(triangle.inverse[:, hidden[0]]) * norms[triangle.kept]
        barred.append(int(triangle.kept[shares > 1e-6 * shares.max()][-1]))


def _cholesky_with_skips(sums: Floats) -> tuple[Floats, list[int]]:
    size = len(sums) - 1
    upper = np.zeros((size, size + 1))
    kept: list[int] = []
    for start in range(0, size, _PANEL):
        stop, first = min(start + _PANEL, size), len(kept)
        rest = sums[start:stop, start:] - upper[:first, start:stop].T @ upper[:first, start:]
        for j in range(start, stop):
            recent = upper[first : len(kept), j:]
            line = rest[j - start, j - start :] - recent[:, 0] @ recent
            if line[0] > _SUSPECT_PIVOT * sums[j, j]:
                upper[len(kept), j:] = line / np.sqrt(line[0])
                kept.append(j)
    return upper[: len(kept)], kept


def _drop_aliased(
    upper: Floats, noise: Floats, norms: Floats, most: int, barred: list[int]
) -> tuple[Floats, list[int]]:
    """Leave aliased columns out of a QR triangle, and reflect the rest back into shape."""
    kept: list[int] = []
    for j in range(len(noise)):
        if j in barred:
            continue
        rank = len(kept)
        left = float(np.linalg.norm(upper[rank : j + 1, j]))
        bound = noise[j]
        if rank and bound < left < 0.01 * norms[j]:
            from scipy.linalg import solve_triangular

            mix = solve_triangular(upper[:rank, kept], upper[:rank, j], check_finite=False)
            bound += np.abs(mix) @ noise[kept]
        if left <= bound or rank == most:
            upper[rank:, j] = 0.0
            continue
        if rank < j:
            block = upper[rank : j + 1]
            mirror = block[:, j].copy()
            mirror[0] += np.copysign(left, mirror[0])
            mirror /= np.linalg.norm(mirror)
            block -= np.outer(2 * mirror, mirror @ block)
            block[1:, j] = 0.0
        kept.append(j)
    return upper[: len(kept)], kept


def _triangle(upper: Floats, kept: list[int], squares: Floats) -> Triangle:
    """`upper` has a line for each kept column, and runs over all columns and the response."""
    aliased = np.setdiff1d(np.arange(len(squares)), kept)
    inverse = invert(upper[:, kept])
    null = np.zeros((len(squares), len(aliased)))
    null[kept] = -inverse @ upper[:, aliased]
    null[aliased, np.arange(len(aliased))] = 1.0
    inflation = _largest_inflation(inverse, squares[kept])
    return Triangle(np.array(kept, dtype=np.intp), inverse, upper[:, -1].copy(), null, inflation)


def triangle_of(columns: Floats) -> Floats:
    """The R of a QR decomposition."""
    return np.asarray(np.linalg.qr(columns, mode="r"))


def cholesky(matrix: Floats) -> Floats:
    """The upper triangle R whose R'R is the matrix."""
    return np.linalg.cholesky(matrix, upper=True).astype(np.float64, copy=False)


def invert(upper: Floats) -> Floats:
    """The inverse of an upper triangle, by halves, so that most of the work is in products."""
    if len(upper) <= _PANEL:
        return np.linalg.inv(upper).astype(np.float64, copy=False)
    half = len(upper) // 2
    inverse = np.zeros_like(upper)
    inverse[:half, :half] = first = invert(upper[:half, :half])
    inverse[half:, half:] = last = invert(upper[half:, half:])
    inverse[:half, half:] = -(first @ upper[:half, half:]) @ last
    return inverse


def _largest_inflation(inverse: Floats, squares: Floats) -> float:
    return float((row_squares(inverse) * squares).max(initial=1.0))


def _squares(matrix: Matrix, combinations: Floats, weights: Floats | None) -> Floats:
    sums = np.zeros(combinations.shape[1])
    for rows, product in matrix.products(combinations):
        sums += (product**2).sum(axis=0) if weights is None else weights[rows] @ product**2
    return sums
