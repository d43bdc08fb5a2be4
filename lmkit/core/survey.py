"""The sample size and the population size of a survey's strata.

Sampling units are counted on the whole table, before `subset` and missing values remove rows.
A subpopulation is a random part of the sample, so units without any of its rows still count.
"""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, Ints
from lmkit.design.row_options import read_groups, read_pinned
from lmkit.design.values import numbers
from lmkit.errors import DataError
from lmkit.sources.columns import Groups, label
from lmkit.sources.table import Table

IMPLIED_WEIGHTS = "population_size / sample size"


class Strata(NamedTuple):
    groups: Groups  # of the table's rows
    sample_sizes: Ints  # the number of sampling units in each stratum
    fractions: Floats  # the proportion of the population that they are, or 0 if it is infinite

    def describe(self, index: int) -> str:
        is_stratified = len(self.sample_sizes) > 1
        return f"stratum {label(self.groups.labels[index])!r}" if is_stratified else "the sample"


def read_strata(options: Mapping[str, Any], table: Table) -> Strata:
    groups = Groups(np.zeros(table.n_rows, np.intp), pd.RangeIndex(1))
    if options.get("strata") is not None:
        groups = read_groups(options["strata"], table)
    rows = np.flatnonzero(groups.codes >= 0)
    codes = groups.codes[rows].astype(np.int64)
    if options.get("cluster") is not None:
        clusters = read_groups(options["cluster"], table)
        count, is_known = len(clusters.labels), clusters.codes[rows] >= 0
        codes = pd.unique((codes * count + clusters.codes[rows])[is_known]) // count
    sizes = np.bincount(codes, minlength=len(groups.labels))
    strata = Strata(groups, sizes, np.zeros(len(sizes)))
    if (population := options.get("population_size")) is None:
        return strata
    return strata._replace(fractions=sizes / _read_populations(population, table, strata))


def _read_populations(option: Any, table: Table, strata: Strata) -> Floats:
    codes, sizes = strata.groups.codes, strata.sample_sizes
    values = np.full(table.n_rows, float(option)) if isinstance(option, Real) else None
    try:
        values = numbers(read_pinned(option, table)) if values is None else values
    except DataError as error:
        raise DataError(f"in population_size: {error}") from None
    is_known = (codes >= 0) & ~np.isnan(values)
    codes, values, populations = codes[is_known], values[is_known], np.full(len(sizes), np.inf)
    populations[codes] = values
    if len(varying := codes[populations[codes] != values]):
        raise DataError(
            f"population_size varies within {strata.describe(varying[0])}. Give the number of "
            "sampling units in the population of each row's stratum, and name the strata=."
        )
    if len(too_small := np.flatnonzero(populations < sizes)):
        index = too_small[0]
        raise DataError(
            f"population_size is {populations[index]:g} for {strata.describe(index)}, which has "
            f"{sizes[index]:,} sampling units. Give a count of units, not a sampling fraction."
        )
    return populations


def without_implied_weights(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Drop the weights that `add_implied_weights` gave, since they depend on the data."""
    is_implied = getattr(options.get("weights"), "name", None) == IMPLIED_WEIGHTS
    return {**options, "weights": None} if is_implied else options


def add_implied_weights(options: dict[str, Any], table: Table) -> dict[str, Any]:
    """Without `weights`, weight each row by the inverse of its stratum's sampling fraction."""
    if options.get("population_size") is None or options["weights"] is not None:
        return options
    strata = read_strata(options, table)
    fractions = np.append(strata.fractions, 0.0)[strata.groups.codes]
    values = 1 / np.where(fractions > 0, fractions, np.nan)
    return options | {"weights": pd.Series(values, table.index, name=IMPLIED_WEIGHTS)}
