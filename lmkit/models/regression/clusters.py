"""One-way and two-way clustered standard errors, and the default choice between HC1 and CR2."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, Ints
from lmkit.core.coefficients import RobustErrors
from lmkit.core.data import TrainingData
from lmkit.core.sampling import SamplingFactor
from lmkit.errors import DataError, listing
from lmkit.lazy import add_by_label, each, is_lazy, total
from lmkit.linalg import sandwich
from lmkit.linalg.approximate_df import InterpolatedDegreesOfFreedom, calibrate_df
from lmkit.linalg.covariance import Covariance
from lmkit.linalg.effective_clusters import ClusteredRows, count_effective_clusters
from lmkit.linalg.sandwich import RowScores
from lmkit.models.regression.scores import FitScores
from lmkit.sources.columns import Groups, label

# HC1 rejects about 6% of true nulls at these counts. A joint test needs clusters for each slope.
_MIN_EFFECTIVE_CLUSTERS, _MIN_CLUSTERS_PER_SLOPE = 50, 15
_MAX_CR2_CLUSTERS, _MAX_CR2_OPERATIONS = 5000, 2e10  # unless vcov="CR2" asks for it


class ClusterSums(NamedTuple):
    groups: Groups
    meat: Floats  # the sum of the outer products of the clusters' scores
    size: int  # the number of clusters that have weight


def compute_clustered_errors(fit: FitScores) -> RobustErrors:
    data, factors = fit.data, fit.data.sampling.error_clusters
    ways = [sum_clusters(data, fit.scores, each(factor.read, data.frame)) for factor in factors]
    for factor, way in zip(factors, ways, strict=True):
        if way.size < 2:
            raise DataError(
                f"{factor.name} puts every row in one cluster. Clustered standard errors need "
                "several."
            )
    covariance, method = (_combine_two_ways if len(ways) == 2 else _estimate_one_way)(fit, *ways)
    counts = tuple(way.size for way in ways)
    covariance = mark_blind_directions(fit, covariance, factors, ways)
    df = f"{covariance.df:,}"
    if covariance.satterthwaite:
        df = "Satterthwaite's" if method == "CR2" else "each coefficient's effective"
    kind = f"clustered by {listing(factor.name for factor in factors)}"
    sizes = listing(f"{count:,}" for count in counts)
    description = f"{kind} ({sizes} clusters, {method}), on {df} degrees of freedom"
    if min(counts) < _MIN_EFFECTIVE_CLUSTERS and not covariance.satterthwaite:
        description += ". With so few clusters they tend to be too small"
    if data.sampling.cluster_source == "absorbed":
        description += ". That is the first absorbed factor; vcov='classical' does not cluster"
    return RobustErrors(covariance, kind, description, counts)


def mark_blind_directions(
    fit: FitScores,
    covariance: Covariance,
    factors: Iterable[SamplingFactor],
    ways: list[ClusterSums],
) -> Covariance:
    """Mark the directions that a single cluster determines, which cannot be tested."""
    blind = [
        sandwich.within_one_group(fit.scores, each(factor.hash_rows, fit.data.frame))
        for factor, way in zip(factors, ways, strict=True)
        if covariance.blind is None and sandwich.is_singular(way.meat)
    ]
    blind += [] if covariance.blind is None else [covariance.blind]
    if not any(directions.size for directions in blind):
        return covariance
    cluster_size = fit.data.sample_size / min(way.size for way in ways)
    return replace(covariance, blind=np.hstack(blind), cluster_size=cluster_size)


def _estimate_one_way(fit: FitScores, way: ClusterSums) -> tuple[Covariance, str]:
    vcov, rank = fit.data.sampling.vcov, len(way.meat)
    if vcov in ("HC0", "HC1"):
        return _estimate_plain(fit, [way], vcov), vcov
    if vcov != "clustered" or way.size < _MIN_EFFECTIVE_CLUSTERS:
        return _estimate_cr2(fit, way), "CR2"
    operation_count = way.size * min(fit.data.nobs / way.size, rank) ** 2 * rank
    is_affordable = way.size <= _MAX_CR2_CLUSTERS and operation_count <= _MAX_CR2_OPERATIONS
    if is_affordable and way.size < _MIN_CLUSTERS_PER_SLOPE * (rank - 1):
        return _estimate_cr2(fit, way), "CR2"
    counts = _count_effective(fit, way.groups)
    if is_affordable and counts.min() < _MIN_EFFECTIVE_CLUSTERS:
        return _estimate_cr2(fit, way), "CR2"
    covariance = _estimate_plain(fit, [way], fit.many_clusters_vcov)
    if counts.min() < _MIN_EFFECTIVE_CLUSTERS:
        # A cluster's residuals miss its own share of the variance, which averages 1 / count.
        counts = counts if len(counts) == rank else np.full(rank, counts.min())
        df = calibrate_df((counts - 1).clip(0.5), 1 - 1 / counts)
        covariance = replace(covariance, satterthwaite=InterpolatedDegreesOfFreedom(fit.axes, df))
    return covariance, fit.many_clusters_vcov


def _count_effective(fit: FitScores, groups: Groups) -> Floats:
    data = fit.data
    sampling_weights = data.given_weights if data.sampling.is_survey else None
    rows = each(_pair_rows, groups, fit.matrix, fit.weights, data.frequencies, sampling_weights)
    return count_effective_clusters(fit.basis, rows, _MIN_EFFECTIVE_CLUSTERS)


def _pair_rows(groups: Groups, *by_row: Any) -> ClusteredRows:
    return ClusteredRows(*by_row, *groups)  # type: ignore[call-arg]


def _estimate_cr2(fit: FitScores, way: ClusterSums) -> Covariance:
    scores, satterthwaite = fit.adjust(way.groups)
    covariance = Covariance.of(scores.T @ scores, way.size - 1)
    return replace(covariance, satterthwaite=satterthwaite, blind=satterthwaite.blind)


def _estimate_plain(
    fit: FitScores, ways: list[ClusterSums], vcov: str, cells: ClusterSums | None = None
) -> Covariance:
    data, min_size = fit.data, min(way.size for way in ways)
    # Rows that share both clusters are counted twice.
    terms = ways if cells is None else [*ways, cells._replace(meat=-cells.meat)]
    # R's sandwich corrects each sum by its own number of clusters, and fixest by the fewest.
    meat: Any = sum(t.meat / (1 - 1 / (min_size if data.absorbed else t.size)) for t in terms)
    factor = (data.sample_size - 1) / fit.df_resid if vcov == "HC1" else 1
    return Covariance.of(meat * factor, min_size - 1)


def _combine_two_ways(fit: FitScores, *ways: ClusterSums) -> tuple[Covariance, str]:
    cells = sum_clusters(fit.data, fit.scores, each(_cross_groups, *(way.groups for way in ways)))
    if (vcov := fit.data.sampling.vcov) in ("HC0", "HC1"):
        return _estimate_plain(fit, list(ways), vcov, cells), vcov
    coarse, fine = sorted(ways, key=lambda way: way.size)
    if fine.size == cells.size:  # nested
        return _estimate_one_way(fit, coarse)
    one_way = [_estimate_one_way(fit, way)[0] for way in ways]
    if not any(covariance.satterthwaite for covariance in one_way):
        return _estimate_plain(
            fit, list(ways), fit.many_clusters_vcov, cells
        ), fit.many_clusters_vcov
    # Each way adds a variance to that of the cells. With few clusters its estimate is often
    # negative, and that is when a test rejects wrongly, so only its positive part is added.
    meat = shared = _estimate_plain(fit, [cells], "HC1").matrix(identity := np.eye(len(cells.meat)))
    for covariance in one_way:
        variances, axes = np.linalg.eigh(covariance.matrix(identity) - shared)
        meat = meat + axes * variances.clip(0) @ axes.T
    df = np.fmin(one_way[0].df_of(fit.axes), one_way[1].df_of(fit.axes))
    satterthwaite = InterpolatedDegreesOfFreedom(fit.axes, np.fmax(df, np.ones(len(meat))))
    blind = [covariance.blind for covariance in one_way if covariance.blind is not None]
    covariance = Covariance.of(meat, coarse.size - 1)
    return replace(
        covariance, satterthwaite=satterthwaite, blind=np.hstack(blind) if blind else None
    ), "CR2"


def encode_clusters(data: TrainingData) -> list[Ints]:
    """For each clustering, a non-negative code by row that is the same in every partition."""
    groups = (each(factor.read, data.frame) for factor in data.sampling.error_clusters)
    return list(map(encode_groups, groups))


def encode_groups(groups: Groups) -> Ints:
    return each(_hash_labels, groups) if is_lazy(groups) else groups.codes


def _hash_labels(groups: Groups) -> Ints:
    labels = pd.Series([label(value) for value in groups.labels], dtype=object)
    return np.asarray(pd.util.hash_array(labels.to_numpy()) >> 1, np.int64)[groups.codes]


def _cross_groups(a: Groups, b: Groups) -> Groups:
    codes, pairs = pd.factorize(a.codes.astype(np.int64) * len(b.labels) + b.codes)
    levels: Any = [a.labels, b.labels]
    return Groups(codes, pd.MultiIndex(levels, divmod(pairs, len(b.labels))))


def sum_clusters(data: TrainingData, scores: RowScores, groups: Groups) -> ClusterSums:
    sums: Iterable[Floats]
    if is_lazy(scores):
        table = total(_sum_scores_by_label, scores, groups, data.weights, merge=add_by_label)
        sums, count = [table.to_numpy()], len(table)
    else:
        sums = scores.by_group(groups.codes)
        count = int(np.count_nonzero(groups.sums(data.weights)))
    meat: Any = sum(block.T @ block for block in sums)
    return ClusterSums(groups, meat, count)


def _sum_scores_by_label(scores: RowScores, groups: Groups, weights: Floats | None) -> pd.DataFrame:
    """The summed scores of each cluster that has weight, indexed by its label."""
    sums = np.vstack(list(scores.by_group(groups.codes)))
    return pd.DataFrame(sums, groups.labels[: len(sums)]).loc[groups.sums(weights)[: len(sums)] > 0]
