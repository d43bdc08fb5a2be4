"""The effective number of clusters of each coefficient (Carter, Schnepel and Steigerwald, 2017).

A coefficient is a sum of a[i] times the standardized error of row i. Cluster g adds
v[g] = sum(a^2) to its variance if the errors are independent, and sum(a)^2 more if they share an
effect of the same size. The effective number is sum(v)^2 / sum(v^2), under the worse of the two.
It is about the number of treated clusters if those are few, and it falls as sizes become unequal.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import AnyIndex, Floats, Ints
from lmkit.lazy import add_by_label, is_lazy, total
from lmkit.linalg.basis import Basis
from lmkit.linalg.matrix import Matrix, normalize_rows

_MIN_SAMPLE_SIZE, _SAMPLE_SIZE_PER_COLUMN = 4000, 120
_MIN_SAMPLED_VARIANCE = 0.65


class ClusteredRows(NamedTuple):
    matrix: Matrix
    weights: Floats | None  # the working weights
    frequencies: Floats | None
    sampling_weights: Floats | None
    codes: Ints
    labels: AnyIndex

    def take(self, rows: Ints) -> ClusteredRows:
        arrays = [None if array is None else array[rows] for array in self[1:4]]
        codes, used = pd.factorize(self.codes[rows])
        return ClusteredRows(self.matrix.take(rows), *arrays, codes, pd.Index(used))  # type: ignore[arg-type, call-arg]


def count_effective_clusters(basis: Basis, rows: ClusteredRows, enough: float) -> Floats:
    """Return the count for each kept column. Counts well above `enough` can be underestimates."""
    loadings = basis.whitener @ normalize_rows(basis.root[basis.kept]).T
    size = max(_MIN_SAMPLE_SIZE, _SAMPLE_SIZE_PER_COLUMN * basis.rank)
    if not is_lazy(rows) and rows.matrix.n_rows > 4 * size:
        # A sample settles most fits. Under the working weights each variance is 1, which shows
        # whether the sample has missed rows that carry much of it.
        indices = np.sort(np.random.default_rng(0).integers(rows.matrix.n_rows, size=size))
        sums, variances = _sum_by_cluster(basis, loadings, rows.take(indices))
        counts = _compute_counts(sums)
        is_complete = variances.min() * rows.matrix.n_rows / size > _MIN_SAMPLED_VARIANCE
        if is_complete and counts.min() > 2 * enough:
            return counts
    return _compute_counts(total(_sum_by_label, basis, loadings, rows, merge=add_by_label).values)


def _sum_by_label(basis: Basis, loadings: Floats, rows: ClusteredRows) -> pd.DataFrame:
    return pd.DataFrame(_sum_by_cluster(basis, loadings, rows)[0], rows.labels)


def _sum_by_cluster(basis: Basis, loadings: Floats, rows: ClusteredRows) -> tuple[Floats, Floats]:
    """Return each cluster's sum(a^2) beside its sum(a), and the total working variances."""
    from scipy import sparse

    weights = np.ones(rows.matrix.n_rows) if rows.weights is None else rows.weights
    squared = weights if rows.sampling_weights is None else weights * rows.sampling_weights
    linear = np.sqrt(squared if rows.frequencies is None else squared * rows.frequencies)
    sums, variances = np.zeros((len(rows.labels), 2, basis.rank)), np.zeros(basis.rank)
    for chunk, values in basis.centred(rows.matrix).products(loadings):
        codes, used = pd.factorize(rows.codes[chunk])
        values = np.ascontiguousarray(values)
        pointers, squares = np.arange(len(codes) + 1), np.square(values)
        variances += weights[chunk] @ squares
        for index, (multipliers, terms) in enumerate([(squared, squares), (linear, values)]):
            sums[used, index] += sparse.csc_array((multipliers[chunk], codes, pointers)) @ terms
    return sums.reshape(len(sums), -1), variances


def _compute_counts(sums: Floats) -> Floats:
    independent, linear = np.hsplit(sums, 2)
    variances = np.array([independent, independent + linear**2])
    return np.asarray((variances.sum(axis=1) ** 2 / np.square(variances).sum(axis=1)).min(axis=0))
