"""Each cluster's cross-products under several weights, on the columns that it has.

Small clusters are padded with zeros and summed in batches. A large one is summed on its own, from
the matrix's parts, and so is one that spans partitions.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.lazy import is_lazy, total
from lmkit.linalg.basis import Basis
from lmkit.linalg.crossproducts import cross_products
from lmkit.linalg.matrix import Matrix

_MAX_BATCH_VALUES = 2**17

type Weigher = Callable[[Floats, Floats], Iterable[Floats]]  # from the weights and the variances


class Rows(NamedTuple):
    """A fit's rows, which can be lazy. `variances` are a glm's, and None for least squares."""

    matrix: Matrix
    residuals: Floats
    weights: Floats | None
    variances: Floats | None
    members: Iterable[tuple[Hashable, Ints]]  # each cluster's label, and its rows that have weight


class ClusterProducts(NamedTuple):
    columns: Ints  # (clusters, c)
    values: Floats  # (clusters, weights, c + 1, c + 1), with the residuals as the last column


def iter_cluster_products(basis: Basis, weigh: Weigher, rows: Rows) -> Iterator[ClusterProducts]:
    """The columns are centred or, if the basis is ill-conditioned, whitened."""
    if is_lazy(rows.matrix):
        yield from total(_sum_by_label, basis, weigh, *rows, merge=_merge_by_label).values()
        return
    members, width = sorted((own for _, own in rows.members), key=len), rows.matrix.n_columns
    while members:
        size = len(members[-1])
        count = _MAX_BATCH_VALUES // (max(size, min(width, 64)) * width)
        if count < 2:
            yield _sum_cluster(basis, weigh, rows, members.pop())
        else:
            yield _sum_batch(basis, weigh, rows, members[-count:])
            del members[-count:]


def _take_rows(basis: Basis, weigh: Weigher, rows: Rows, indices: Ints) -> tuple[Matrix, Any]:
    block = basis.centred(rows.matrix).take(indices)
    if basis.is_ill_conditioned:
        block = Matrix(block.n_rows, []).beside(block.times_all(basis.whitener).T)
    by_row: Any = [None if x is None else x[indices] for x in (rows.weights, rows.variances)]
    return block, iter(weigh(*by_row))


def _sum_batch(basis: Basis, weigh: Weigher, rows: Rows, members: list[Ints]) -> ClusterProducts:
    is_row = np.arange(len(members[-1])) < np.array([[len(own)] for own in members])
    indices = np.full(is_row.shape, members[0][0])
    indices[is_row] = np.concatenate(members)
    block, weights = _take_rows(basis, weigh, rows, indices.ravel())
    dense = block.dense().reshape(-1, *is_row.shape).swapaxes(0, 1) * is_row[:, None]
    is_used = dense.any(axis=2)
    columns = np.argsort(~is_used, axis=1, kind="stable")[:, : is_used.sum(axis=1).max()]
    used = dense[np.arange(len(members))[:, None], columns]
    lines = np.concatenate([used, (rows.residuals[indices] * is_row)[:, None]], axis=1)
    weighted = (lines if w is None else lines * w.reshape(is_row.shape)[:, None] for w in weights)
    return ClusterProducts(columns, np.stack([left @ lines.mT for left in weighted], axis=1))


def _sum_cluster(basis: Basis, weigh: Weigher, rows: Rows, indices: Ints) -> ClusterProducts:
    (block, weights), residuals = _take_rows(basis, weigh, rows, indices), rows.residuals[indices]
    first = cross_products(block, residuals, next(weights))
    used = np.append(np.flatnonzero(first.diagonal()[:-1]), block.n_columns)
    block = block.on_columns(used[:-1].tolist())
    rest = (cross_products(block, residuals, line) for line in weights)
    return ClusterProducts(used[None, :-1], np.array([first[np.ix_(used, used)], *rest])[None])


def _sum_by_label(basis: Basis, weigh: Weigher, *fields: Any) -> dict[Hashable, ClusterProducts]:
    rows = Rows(*fields)
    return {label: _sum_cluster(basis, weigh, rows, own) for label, own in rows.members}


def _merge_by_label(a: dict[Hashable, Any], b: dict[Hashable, Any]) -> dict[Hashable, Any]:
    return a | b | {label: _add_products(a[label], b[label]) for label in a.keys() & b.keys()}


def _add_products(a: ClusterProducts, b: ClusterProducts) -> ClusterProducts:
    columns = np.union1d(a.columns, b.columns)
    values = np.zeros((*a.values.shape[:2], len(columns) + 1, len(columns) + 1))
    for part in (a, b):
        indices = np.append(columns.searchsorted(part.columns[0]), len(columns))
        values[:, :, indices[:, None], indices] += part.values
    return ClusterProducts(columns[None], values)
