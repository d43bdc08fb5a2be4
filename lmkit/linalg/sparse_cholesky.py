"""A sparse positive definite matrix of a fixed pattern: its factor, and part of its inverse.

M = L D L', with ones on L's diagonal. Eliminating column j links every pair of rows that it holds,
so row i of L has the columns met on the way up the elimination tree from those of row i of M. The
last columns often fill in completely. They form a dense tail, which LAPACK factors, and the split
is put where the work is least.

Takahashi's equations give the inverse on L's pattern without the rest of it. From the last column
back, with r the rows below the diagonal in column j,

    Z[r, j] = -Z[r, r] L[r, j],    Z[j, j] = 1 / D[j] - L[r, j]' Z[r, j].

One array holds the values: the sparse columns, each with its diagonal first, and then the tail.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from lmkit.arrays import Floats, Ints
from lmkit.compiled import compiled

MOST_FILL = 50_000_000  # which is a dense triangle of 10,000 columns
_DENSE_SPEED = 40  # how many of LAPACK's operations take the time of one sparse one
_FEWEST_DENSE, _FEWEST_THREADED = 48, 200


class TooMuchFill(Exception):
    """The factor would have more than `MOST_FILL` entries that the matrix lacks."""


class Pattern:
    """The pattern of a lower triangle, given as entries that may repeat.

    `places` has each entry's index in the array of values.
    """

    def __init__(self, size: int, rows: Ints, columns: Ints) -> None:
        self.size = size
        last, earlier, parents = np.full(size, -1), np.empty_like(rows), np.full(size, -1)
        counts, marks = np.ones(size, np.int64), np.full(size, -1)
        if not _count(rows, columns, last, earlier, parents, counts, marks, MOST_FILL + len(rows)):
            raise TooMuchFill
        self.n_sparse = n_sparse = _cheapest_split(counts)
        self.starts = np.zeros(n_sparse + 1, np.int64)
        np.cumsum(counts[:n_sparse], out=self.starts[1:])
        self.rows, self.places = np.empty(self.starts[-1], np.int64), np.empty_like(rows)
        marks[:], ends = -1, self.starts[:-1].copy()
        _place(columns, last, earlier, parents, marks, self.starts, ends, self.rows, self.places)
        self.n_dense = size - n_sparse

    def zeros(self) -> Floats:
        return np.zeros(len(self.rows) + self.n_dense**2)

    def factorised(self, values: Floats) -> SparseCholesky:
        return SparseCholesky(self, values)

    def cores_for_tail(self) -> AbstractContextManager[Any]:
        """Limit NumPy's own BLAS to one thread, since its idle ones halve SciPy's speed."""
        if self.n_dense < _FEWEST_THREADED:
            return nullcontext()
        pools = ThreadpoolController()
        own = [pool["filepath"] for pool in pools.info() if "numpy" in pool["filepath"]]
        limits: AbstractContextManager[Any] = pools.select(filepath=own).limit(limits=1)
        return limits

    def tail(self, values: Floats) -> Floats:
        """A view of the dense tail, in the Fortran order that LAPACK can change in place."""
        return values[len(self.rows) :].reshape(self.n_dense, self.n_dense).T


def _cheapest_split(counts: Ints) -> int:
    if counts.max() < _FEWEST_DENSE:
        return len(counts)
    sparse = np.append(0, np.cumsum(np.square(counts, dtype=np.float64)))
    dense = np.arange(len(counts), -1.0, -1)
    return int(np.argmin(sparse + dense**3 / _DENSE_SPEED + dense**2))


class SparseCholesky:
    """It takes over `values`, and raises LinAlgError unless they are positive definite."""

    def __init__(self, pattern: Pattern, values: Floats) -> None:
        self.pattern, self._values = pattern, values
        self._layout = pattern.starts, pattern.rows, pattern.n_dense, values
        self.log_determinant: float = _eliminate(*self._layout)
        if pattern.n_dense:
            tail, failure = lapack.dpotrf(pattern.tail(values), lower=1, overwrite_a=1, clean=0)
            self.log_determinant += np.nan if failure else 2 * np.log(tail.diagonal()).sum()
        if not np.isfinite(self.log_determinant):
            raise np.linalg.LinAlgError("not positive definite")

    def solve(self, lines: Floats) -> Floats:
        """Solve M x = b, for each line b."""
        pattern, found = self.pattern, lines.copy()
        _forward(*self._layout, found)
        if pattern.n_dense:
            dense = found[:, pattern.n_sparse :]
            dense[:] = lapack.dpotrs(pattern.tail(self._values), dense.T, lower=1)[0].T
        _backward(*self._layout, found)
        return found

    def inverse(self) -> Floats:
        """The inverse's values on the pattern. They overwrite the factor, which ends its use."""
        if self.pattern.n_dense:
            lapack.dpotri(self.pattern.tail(self._values), lower=1, overwrite_c=1)
        _invert(*self._layout, np.empty(self.pattern.size))
        self._layout = None  # type: ignore[assignment]
        return self._values


@compiled
def _count(
    rows: Ints,
    columns: Ints,
    last: Ints,
    earlier: Ints,
    parents: Ints,
    counts: Ints,
    marks: Ints,
    most: int,
) -> bool:
    """Chain each row's entries, grow the elimination tree, and count each column of L."""
    for entry in range(len(rows)):
        earlier[entry] = last[rows[entry]]
        last[rows[entry]] = entry
    for i in range(len(last)):
        marks[i], entry = i, last[i]
        while entry >= 0:
            j = columns[entry]
            while marks[j] != i:
                marks[j] = i
                counts[j] += 1
                most -= 1
                if parents[j] < 0:
                    parents[j] = i
                j = parents[j]
            entry = earlier[entry]
        if most < 0:
            return False
    return True


@compiled
def _place(
    columns: Ints,
    last: Ints,
    earlier: Ints,
    parents: Ints,
    marks: Ints,
    starts: Ints,
    ends: Ints,
    rows: Ints,
    places: Ints,
) -> None:
    n_sparse = len(ends)
    n_dense = len(last) - n_sparse
    for i in range(len(last)):
        marks[i], entry = i, last[i]
        if i < n_sparse:
            rows[ends[i]] = i
            ends[i] += 1
        while entry >= 0:
            j = column = columns[entry]
            while j < n_sparse and marks[j] != i:
                marks[j], rows[ends[j]] = i, i
                ends[j] += 1
                j = parents[j]
            if column < n_sparse:
                places[entry] = ends[column] - 1
            else:
                places[entry] = starts[-1] + (column - n_sparse) * n_dense + i - n_sparse
            entry = earlier[entry]


@compiled
def _eliminate(starts: Ints, rows: Ints, n_dense: int, values: Floats) -> float:
    """Take each sparse column out of those after it. It gives the sum of the logs of D."""
    n_sparse, logs = len(starts) - 1, 0.0
    for j in range(n_sparse):
        pivot, end = values[starts[j]], starts[j + 1]
        if pivot <= 0:
            return np.inf
        logs += math.log(pivot)
        for a in range(starts[j] + 1, end):
            column, share = rows[a], values[a] / pivot
            if column < n_sparse:
                place = starts[column]
                for b in range(a, end):
                    while rows[place] < rows[b]:
                        place += 1
                    values[place] -= share * values[b]
            else:
                place = starts[-1] + (column - n_sparse) * n_dense - n_sparse
                for b in range(a, end):
                    values[place + rows[b]] -= share * values[b]
            values[a] = share
    return logs


@compiled
def _invert(starts: Ints, rows: Ints, n_dense: int, values: Floats, sums: Floats) -> None:
    n_sparse = len(starts) - 1
    for j in range(n_sparse - 1, -1, -1):
        first, end = starts[j] + 1, starts[j + 1]
        for a in range(first, end):
            sums[a - first] = 0.0
        diagonal = 1 / values[first - 1]
        for a in range(first, end):
            column, share = rows[a], values[a]
            if column < n_sparse:
                place = starts[column]
                own = sums[a - first] + values[place] * share
                for b in range(a + 1, end):
                    while rows[place] < rows[b]:
                        place += 1
                    own += values[place] * values[b]
                    sums[b - first] += values[place] * share
            else:
                place = starts[-1] + (column - n_sparse) * n_dense - n_sparse
                own = sums[a - first] + values[place + column] * share
                for b in range(a + 1, end):
                    known = values[place + rows[b]]
                    own += known * values[b]
                    sums[b - first] += known * share
            diagonal += share * own
            values[a] = -own
        values[first - 1] = diagonal


@compiled
def _forward(starts: Ints, rows: Ints, _: Any, values: Floats, lines: Floats) -> None:
    for k in range(len(lines)):
        for j in range(len(starts) - 1):
            known = lines[k, j]
            for a in range(starts[j] + 1, starts[j + 1]):
                lines[k, rows[a]] -= values[a] * known


@compiled
def _backward(starts: Ints, rows: Ints, _: Any, values: Floats, lines: Floats) -> None:
    for k in range(len(lines)):
        for j in range(len(starts) - 2, -1, -1):
            found = lines[k, j] / values[starts[j]]
            for a in range(starts[j] + 1, starts[j + 1]):
                found -= values[a] * lines[k, rows[a]]
            lines[k, j] = found
