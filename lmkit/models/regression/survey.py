"""Linearized standard errors for a survey, equal to those of R's `survey::svyglm`.

A stratum with n sampling units, which are a fraction f of its population, adds
(1 - f) n / (n - 1) times the sum of squares of its units' scores about their mean.
"""

from math import nan

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.coefficients import RobustErrors
from lmkit.core.data import TrainingData
from lmkit.core.sampling import collect_labels
from lmkit.core.survey import read_strata
from lmkit.design.row_options import read_groups
from lmkit.errors import DataError, counted, warn
from lmkit.lazy import each, total
from lmkit.linalg.covariance import Covariance
from lmkit.linalg.sandwich import RowScores
from lmkit.models.regression.clusters import mark_blind_directions, sum_clusters
from lmkit.models.regression.scores import FitScores


def compute_survey_errors(fit: FitScores) -> RobustErrors:
    data, clusters = fit.data, fit.data.sampling.clusters
    scores, between, stratum_count = _scale_partitions(fit) if data.scan else _scale_strata(fit)
    ways = [sum_clusters(data, scores, each(factor.read, data.frame)) for factor in clusters]
    meat = ways[0].meat if ways else total(_sum_squares, scores)
    unit_count = ways[0].size if ways else data.nobs
    df = unit_count - stratum_count + 1 - len(meat) - fit.absorbed_count
    units = f"{counted(unit_count, 'cluster')} of {clusters[0].name}" if ways else "single rows"
    if data.sampling.strata:
        units += f" in {stratum_count:,} strata of {data.sampling.strata.name}"
    if df < 1 and not data.parent:
        warn(
            f"a survey of {units} leaves no degrees of freedom for {len(meat):,} coefficients, so "
            "there are no tests or intervals. Use fewer terms."
        )
    covariance = Covariance.of(meat - between, df if df > 0 else nan)
    covariance = mark_blind_directions(fit, covariance, clusters, ways)
    population = ", from a finite population" * (data.options["population_size"] is not None)
    description = (
        f"linearized for a survey of {units}{population}, on {max(df, 0):,} degrees of freedom"
    )
    return RobustErrors(covariance, "survey", description, tuple(way.size for way in ways))


def _sum_squares(scores: RowScores) -> Floats:
    return scores.squares()


def _scale_strata(fit: FitScores) -> tuple[RowScores, Floats, int]:
    """Return the scaled scores, what the strata's means take from the meat, and their number."""
    data = fit.data
    strata = read_strata(data.options, data.table)
    codes, sizes = strata.groups.codes[data.frame.positions], strata.sample_sizes
    present = np.unique(codes[data.counted])
    is_lonely = (sizes == 1) & (strata.fractions < 1)
    if len(lonely := present[is_lonely[present]]) and not data.parent:
        raise DataError(
            f"{strata.describe(lonely[0])} has one sampling unit, which cannot show its variance. "
            "Merge it with a similar stratum."
        )
    factors = np.sqrt((1 - strata.fractions) * sizes / (sizes - 1).clip(1))
    scores = fit.scores.scale(factors[codes])
    sums = np.vstack(list(scores.by_group(codes)))
    return scores, sums.T / sizes[: len(sums)].clip(1) @ sums, len(present)


def _scale_partitions(fit: FitScores) -> tuple[RowScores, float, int]:
    """Partitions have one stratum, whose scores add up to zero."""
    count = _count_sampled_units(fit.data)
    return each(_scale, fit.scores, (count / max(count - 1, 1)) ** 0.5), 0.0, 1


def _scale(scores: RowScores, factor: float) -> RowScores:
    return scores.scale(factor)


def _count_sampled_units(data: TrainingData) -> int:
    assert data.scan is not None
    if not data.sampling.clusters:
        return data.counts.n_table
    column, table = data.sampling.clusters[0].column, data.scan.root
    return len(total(collect_labels, read_groups, column, table, merge=pd.Index.union))
