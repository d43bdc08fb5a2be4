"""Splits that are not drawn at random: forward in time, or given by the user."""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from lmkit.arrays import Ints
from lmkit.core.data import TrainingData
from lmkit.design.splits import IndexPairs
from lmkit.errors import DataError

type Split = tuple[Ints, Ints]  # the training rows and the test rows, as positions in the table


def rank_shared_periods(datasets: Sequence[TrainingData], rows: Ints) -> Ints | None:
    """Return the period of each of `rows`, from 0 up, if any model's rows are in time order."""
    rankings: list[Ints] = []
    for data in (data for data in datasets if data.sampling.is_ordered):
        periods = data.sampling.rank_periods(data.frame)[data.frame.positions.searchsorted(rows)]
        rankings.append(np.unique(periods, return_inverse=True)[1])
    if not all(np.array_equal(rankings[0], other) for other in rankings[1:]):
        raise DataError(
            "the models order their rows by different times, so they cannot share folds. Give "
            "them the same time=, or give cv= or test=."
        )
    return rankings[0] if rankings else None


def count_test_periods(periods: Ints) -> int:
    """The first half of the periods only trains, so that no fit is far smaller than the model's."""
    return (int(periods.max()) + 1) // 2


def split_forward(rows: Ints, periods: Ints, fold_count: int) -> list[Split]:
    order, test_count = np.argsort(periods, kind="stable"), count_test_periods(periods)
    starts = periods.max() + 1 - test_count + np.arange(fold_count + 1) * test_count // fold_count
    rows, bounds = rows[order], periods[order].searchsorted(starts)
    return [(rows[:start], rows[start:stop]) for start, stop in pairwise(bounds)]


def _drop_shared_period(train: Ints, test: Ints, periods: Ints | None) -> Ints:
    """A forward splitter counts rows, so it can cut through one of a panel's periods."""
    if periods is None or periods[train].max() > periods[test].min():
        return train
    return train[periods[train] < periods[test].min()]


def read_custom_splits(
    cv: Any, data: TrainingData, rows: Ints, groups: Ints | None, periods: Ints | None
) -> list[Split]:
    """Index pairs are positions in the table. A splitter divides `rows`, in their given order."""
    limit = data.table.n_rows
    if not isinstance(cv, IndexPairs):
        features = data.table.take(rows).to_pandas()
        response = data.frame.spread_out(data.y)[rows]
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                pairs = IndexPairs.read(list(cv.split(features, response, groups))).pairs
            pairs = [
                (rows[_drop_shared_period(train, test, periods)], rows[test])
                for train, test in pairs
            ]
        except DataError:
            raise
        except (TypeError, ValueError, IndexError) as error:
            advice = " Its groups are the model's cluster=." * (
                groups is None and "groups" in str(error)
            )
            raise DataError(f"cv={cv!r} cannot split the rows: {error}{advice}") from None
        cv = IndexPairs(pairs)
    if (
        largest := max((side.max(initial=0) for pair in cv.pairs for side in pair), default=0)
    ) >= limit:
        raise DataError(
            f"cv has the index {largest:,}, but the data has {limit:,} rows. Give row positions."
        )
    rows = np.sort(rows)
    if not (splits := [(rows[train], rows[test]) for train, test in cv.take(rows).pairs]):
        raise DataError("no split of cv has both training and test rows that the model can use.")
    return splits
