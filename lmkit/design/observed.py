"""The values that a function learns from: all that are known, wherever the rows are."""

from math import inf, nan
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats
from lmkit.design.values import Columns, Learn, Value, numeric_column
from lmkit.errors import DataError
from lmkit.lazy import each, fairly_sampled, sampled, total


class Moments(NamedTuple):
    count: int  # type: ignore[assignment]
    sum: float
    squares: float  # about the mean
    low: float
    high: float

    @classmethod
    def of(cls, x: Floats) -> Moments:
        if not len(x):
            return cls(0, 0.0, 0.0, inf, -inf)
        return cls(len(x), float(x.sum()), float(x.var()) * len(x), x.min(), x.max())

    def merge(self, other: Moments) -> Moments:
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        between = (self.mean - other.mean) ** 2 * self.count * other.count / count
        ends = min(self.low, other.low), max(self.high, other.high)
        return Moments(count, self.sum + other.sum, self.squares + other.squares + between, *ends)

    @property
    def mean(self) -> float:
        return self.sum / self.count

    @property
    def variance(self) -> float:
        return self.squares / (self.count - 1) if self.count > 1 else nan


class Observed:
    def __init__(self, learn: Learn, x: Value, line: int | None = None) -> None:
        """`line` picks one column of a basis."""
        self._learn = learn
        self.values = each(_known, learn.everywhere(x), line)
        if not len(self.in_memory()):
            raise DataError("every value here is missing. Leave the column out.")

    def in_memory(self) -> Floats:
        return sampled(self.values)

    def moments(self) -> Moments:
        return total(Moments.of, self.values, merge=Moments.merge)

    def for_quantiles(self, low: float = -inf, high: float = inf) -> Floats:
        """The values within these bounds: from partitions, a sample."""
        self._learn.note_estimate()
        values = fairly_sampled(self.values)
        values = values if len(values) else self.in_memory()
        return values[(values >= low) & (values <= high)]

    def quantiles(self, shares: Floats) -> Floats:
        """The minimum and maximum are exact even on partitions, so that breaks cover every row."""
        found = np.quantile(self.for_quantiles(), shares)
        if shares.min() == 0 or shares.max() == 1:
            moments = self.moments()
            found[shares == 0], found[shares == 1] = moments.low, moments.high
        return found


def line_of(x: Value, line: int | None) -> Floats:
    return x.values[line] if isinstance(x, Columns) and line is not None else numeric_column(x)


def _known(x: Value, line: int | None) -> Floats:
    values = line_of(x, line)
    known = values[~np.isnan(values)]
    if np.isinf(known).any():
        raise DataError("this is given an infinite value. Fix or drop those rows.")
    return known
