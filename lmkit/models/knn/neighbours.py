"""Exact nearest neighbours, where every row as near as the k-th has a vote.

Equal rows are merged first, into one point with a count, so data full of ties is cheap. A factor
is one coordinate whose codes lie 2 apart, and whose square difference is capped at 2, which is
the distance between dummy columns without the columns.

In few dimensions a k-d tree finds the neighbours. Where it would visit most points anyway, BLAS
bounds all the distances from below, a block of queries at a time, and only those that might be
within the radius are computed exactly. Both feed one sorted list, so they give the same answer.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lmkit.arrays import AnyArray, Floats, Ints
from lmkit.linalg.matrix import row_squares
from lmkit.models.knn import kernels
from lmkit.threads import in_threads

_ALWAYS_TREE, _NEVER_TREE = 5, 64  # dimensions
_TRIAL_QUERIES = 32
_MOST_DUMMIES = 1000
_BLOCK_DISTANCES = 2**22


class Axis(NamedTuple):
    """One coordinate of some rows: numbers, or with `n_levels` a factor's codes, -1 for unseen."""

    values: Floats | Ints
    n_levels: int = 0


def _as_points(axes: Sequence[Axis], n_rows: int) -> Floats:
    lines = [axis.values * 2.0 if axis.n_levels else axis.values for axis in axes]
    return np.array(lines or np.zeros((1, n_rows)), dtype=np.float64).T.copy()


class Voters:
    """Training rows. Each puts its amount in one of `n_slots`: 1 for its class, or its y."""

    def __init__(
        self, axes: Sequence[Axis], slots: Ints, amounts: Floats | None, n_slots: int
    ) -> None:
        points, slots = _as_points(axes, len(slots)), slots.astype(np.intp, copy=False)
        firsts, sets = kernels.find_distinct(points.view(np.uint64), slots)
        self._points, self._n_slots = points.take(firsts, axis=0), n_slots
        self._levels = [axis.n_levels for axis in axes] or [0]
        self._caps = np.array([2.0 if count else kernels.FAR for count in self._levels])
        self._can_multiply = len(axes) > _ALWAYS_TREE and sum(self._levels) <= _MOST_DUMMIES
        self._tree, order = None, np.arange(len(firsts))
        if len(axes) <= _NEVER_TREE or not self._can_multiply:
            order, spans, boxes = kernels.build_tree(self._points, self._caps)
            self._tree = spans, boxes
        counts = np.bincount(sets).astype(np.float64)[order]
        totals = counts if amounts is None else np.bincount(sets, amounts)[order]
        self._ballots = counts, slots[firsts[order]], totals

    def poll(
        self, axes: Sequence[Axis], n_rows: int, ks: Sequence[int], *, threads: bool = True
    ) -> tuple[Floats, Ints]:
        """The totals for each distinct query, and which of those each row is.

        They are queries x ks x slots, with one more slot for the number of rows that voted.
        `ks` must ascend.
        """
        queries = _as_points(axes, n_rows)
        firsts, sets = kernels.find_distinct(queries.view(np.uint64), np.zeros(n_rows, np.intp))
        queries, sizes = queries.take(firsts, axis=0), np.array(ks, dtype=np.intp)
        out = np.zeros((len(queries), len(ks), self._n_slots + 1))

        def by_tree(rows: slice) -> int:
            assert self._tree is not None
            data = self._points, self._caps, *self._tree, self._ballots
            return kernels.search_tree(*data, queries[rows], sizes, out[rows])

        start, uses_tree = 0, self._tree is not None
        if uses_tree and self._can_multiply:
            # Try the tree on the first queries, and compare its cost with that of the products.
            start, width = _TRIAL_QUERIES, len(self._caps)
            tree_cost = by_tree(slice(start)) * (width + 8)
            uses_tree = tree_cost <= start * len(self._points) * (4 + width / 8)
        if not uses_tree:
            self._by_products(queries[start:], sizes, out[start:])
        elif threads and len(queries) > 2000:
            in_threads(by_tree, (slice(i, i + 1000) for i in range(start, len(queries), 1000)))
        else:
            by_tree(slice(start, None))
        return out, sets

    def _with_dummies(self, points: Floats) -> Floats:
        if not any(self._levels):
            return points
        blocks = [
            points[:, [j]] == 2.0 * np.arange(-1, count) if count else points[:, [j]]
            for j, count in enumerate(self._levels)
        ]
        return np.hstack(blocks, dtype=np.float64)

    @cached_property
    def _centred(self) -> tuple[Floats, AnyArray, Floats]:
        points = self._with_dummies(self._points)
        middle = points.mean(axis=0)
        return middle, *_directions_and_lengths(points - middle)

    def _by_products(self, queries: Floats, ks: Ints, out: Floats) -> None:
        """|p - q|^2 = |p|^2 + |q|^2 - 2 |p| |q| cos, where single precision gives the cosines."""
        middle, directions, lengths = self._centred
        slack = float(np.finfo(np.float32).eps) * (len(middle) + 8)
        step = max(_BLOCK_DISTANCES // len(lengths), 16)
        for start in range(0, len(queries), step):
            rows = slice(start, start + step)
            own, own_lengths = _directions_and_lengths(self._with_dummies(queries[rows]) - middle)
            bounds = own @ directions.T, lengths, own_lengths, slack
            kernels.search_estimates(
                self._points, self._caps, *bounds, self._ballots, queries[rows], ks, out[rows]
            )


def _directions_and_lengths(points: Floats) -> tuple[AnyArray, Floats]:
    lengths, directions = np.sqrt(row_squares(points)), np.empty(points.shape, np.float32)
    np.multiply(points, 1 / np.maximum(lengths, 1e-300)[:, None], out=directions, casting="unsafe")
    return directions, lengths
