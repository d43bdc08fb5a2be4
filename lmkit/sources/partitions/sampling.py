"""Rows kept from partitions in one pass, of which any two sets can be merged."""

from collections.abc import Hashable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, Ints
from lmkit.errors import DataError
from lmkit.sources.partitions.base import Piece

MOST_ROWS = 100_000
_FEWEST_ROWS, _MOST_CELLS, _LEAST_QUOTA = 5000, 4_000_000, 2000


class Sample(NamedTuple):
    """Every row gets a random key from 0 to 1, and these are all with keys under `fraction`."""

    rows: pd.DataFrame
    keys: Floats
    order: Ints  # of the rows in the data
    fraction: float

    @classmethod
    def of(cls, piece: Piece, n_parts: int, among: Ints | None = None) -> Sample:
        """A partition sends twice its share, so that uneven ones still give enough."""
        frame, rng = piece.to_pandas(), np.random.default_rng([1, piece.start])
        quota = max(2 * _most_rows(frame) // n_parts, _LEAST_QUOTA)
        count = len(frame) if among is None else len(among)
        rows = rng.choice(count, min(quota, count), replace=False)
        if among is not None:
            rows = among[rows]
        keys = (np.arange(len(rows)) + rng.random()) / count
        return cls(frame.take(rows), keys, piece.start + rows, len(rows) / count if count else 1.0)

    def merge(self, other: Sample) -> Sample:
        keys, fraction = np.append(self.keys, other.keys), min(self.fraction, other.fraction)
        if len(keys) > (most := _most_rows(self.rows)):
            fraction = min(fraction, float(np.partition(keys, most)[most]))
        rows, order = joined([self.rows, other.rows]), np.append(self.order, other.order)
        (kept,) = (keys < fraction).nonzero()
        return Sample(rows.take(kept), keys[kept], order[kept], fraction)

    @property
    def is_whole(self) -> bool:
        return self.fraction == 1

    def in_order(self) -> pd.DataFrame:
        return self.rows.take(np.argsort(self.order))


def _most_rows(frame: pd.DataFrame) -> int:
    return min(max(_MOST_CELLS // max(frame.shape[1], 1), _FEWEST_ROWS), MOST_ROWS)


class ExampleRows(NamedTuple):
    """One row for each thing that was seen, such as a level of a factor."""

    rows: pd.DataFrame
    things: list[Hashable]

    @classmethod
    def of(cls, piece: Piece, places: Mapping[Hashable, int]) -> ExampleRows:
        return cls(piece.to_pandas().take(list(places.values())), list(places))

    def merge(self, other: ExampleRows) -> ExampleRows:
        known = set(self.things)
        new = [i for i, thing in enumerate(other.things) if thing not in known]
        rows = joined([self.rows, other.rows.take(new)])
        return ExampleRows(rows, self.things + [other.things[i] for i in new])


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One above another. Categories are united, where pandas would make text."""
    for name, dtype in frames[0].dtypes.items():
        dtypes = [frame[name].dtype for frame in frames]
        if all(isinstance(d, pd.CategoricalDtype) for d in dtypes) and len(set(dtypes)) > 1:
            lists = [frame[name].cat.categories.tolist() for frame in frames]
            # Categories that each partition found for itself are sorted, as pandas would the whole.
            is_declared = dtype.ordered and not all(map(_is_sorted, lists))
            levels = united_levels(lists, str(name), is_ordered=is_declared)
            united = pd.CategoricalDtype(levels, dtype.ordered)
            frames = [frame.astype({name: united}) for frame in frames]
    return pd.concat(frames)


def united_levels(lists: Sequence[list[Any]], name: str, *, is_ordered: bool) -> list[Any]:
    """One order that agrees with each list. For an ordered factor, there must be just one."""
    distinct = list(dict.fromkeys(map(tuple, lists)))
    seen = list(dict.fromkeys(level for levels in distinct for level in levels))
    if len(distinct) < 2:
        return seen
    if not is_ordered and all(map(_is_sorted, distinct)):
        return sorted(seen)
    steps = dict.fromkeys(pair for levels in distinct for pair in pairwise(levels))
    sorter = TopologicalSorter[Any](dict.fromkeys(seen, ()))
    for lower, higher in steps:
        sorter.add(higher, lower)
    try:
        order = list(sorter.static_order())
        unclear = next((pair for pair in pairwise(order) if pair not in steps), None)
    except CycleError as error:
        order, unclear = seen, error.args[1]
    if is_ordered and unclear:
        raise DataError(
            f"{name} is ordered, but the parts of the data do not settle whether {unclear[0]!r} or "
            f"{unclear[1]!r} comes first. Give every part the same categories."
        )
    return order


def _is_sorted(levels: Sequence[Any]) -> bool:
    return bool(pd.Index(levels).is_monotonic_increasing)
