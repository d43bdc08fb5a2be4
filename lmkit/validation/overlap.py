"""Finding test rows that a model has seen, without blaming rows that only look the same.

Labels alone prove nothing, since any two frames can be numbered from zero. Nor do values alone,
since data of few values repeats itself. So there are two tests, each against chance.

By label: a test row has the label and the values of a training row. That is beyond chance if every
shared label agrees so, on values too rare for luck, or if rows match at their own labels far more
often than at the neighbouring ones.

By value: take the values that occur just twice in the two tables together. If both are drawn alike,
the pairs that straddle them are binomial, with the share 2nm / (n + m)^2 for n and m rows. Too many
show training rows under new labels. Numbers of many digits never repeat by chance at all.

A design that is run again repeats its predictors, and often a coarse response too. It shows itself
by the rows whose predictors match and whose response does not.
"""

from math import log
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lmkit.arrays import AnyArray, AnySeries, Floats, Ints
from lmkit.core.model import Model
from lmkit.design.conform import conform
from lmkit.design.design import Design
from lmkit.formula.syntax import names_in
from lmkit.lazy import Promise, soon
from lmkit.sources.columns import Column, fingerprints
from lmkit.sources.partitions.base import Partitions
from lmkit.sources.partitions.sampling import MOST_ROWS
from lmkit.sources.table import Table

type Sides = tuple[list[str], list[str]]  # the columns of the predictors, and of the response

_CHANCE = 1e-4
_NEIGHBOURS = (-4, -3, -2, -1, 1, 2, 3, 4)


class _ByLabel(NamedTuple):
    """Counts of the test rows that have a training row's label."""

    n_shared: int = 0
    n_same: int = 0  # with its values too
    log_chance: float = 0.0  # the log of the probability that those match by chance
    n_near: int = 0  # with a neighbour's values
    n_alike: int = 0  # with its predictors alone


class _ByValue(NamedTuple):
    n_rows: int
    n_rows_squared: int  # since pairs within the test set are found only within a partition
    n_equal: int  # to some training row
    n_distinct: int  # among those
    n_straddling: int  # values that each table has once
    n_twice: int  # values that only the test set has, and twice
    n_alike: int  # rows with the predictors of just one training row, but another response


class _Known:
    """Fingerprints of rows that a model has seen."""

    def __init__(self, design: Design, seen: Table, rows: Ints, sides: Sides) -> None:
        self.design, self.sides = design, sides
        columns = {name: _taken(_read(design, seen, name), rows) for name in sides[0] + sides[1]}
        x, y = (fingerprints([columns[name] for name in side], len(rows)) for side in sides)
        whole, labels = _joined(x, y), seen.index.take(rows)
        # Labels repeat after resampling, where each still has one set of values.
        if not labels.is_unique:
            firsts = np.flatnonzero(~labels.duplicated())
            is_named = (whole[firsts][labels[firsts].get_indexer(labels)] == whole).all()
            kept = firsts if is_named else np.arange(len(rows))
            x, y, whole = x[kept], y[kept], whole[kept]
            labels = labels[firsts] if is_named else labels[:0]
        self.labels, self.predictors, self.rows, self.size = labels, x, whole, len(whole)
        self.counts, self.predictor_counts = _counts(whole), _counts(x)
        # How many rows can match by luck for each that misses, which is many for a coarse response.
        self.luck = min(100 * float(np.sum((_counts(y) / self.size) ** 2)), 50)
        n_distinct = len(self.counts)
        self.is_precise = len(columns) > 1 and any(
            _is_precise(column, n_distinct) for column in columns.values()
        )

    def match(self, test: Table) -> tuple[_ByLabel, _ByValue]:
        x, y = (
            fingerprints([_read(self.design, test, name) for name in side], test.n_rows)
            for side in self.sides
        )
        rows = _joined(x, y)
        counts, own = _look_up(self.counts, rows), _counts(rows)
        in_both = _look_up(self.counts, own.index.to_numpy())
        tallies = (
            counts > 0,
            in_both > 0,
            (own == 1) & (in_both == 1),
            (own == 2) & (in_both == 0),
            (_look_up(self.predictor_counts, x) == 1) & (counts == 0),
        )
        by_value = _ByValue(test.n_rows, test.n_rows**2, *(int(np.sum(t)) for t in tallies))
        return self._by_label(test, x, rows, counts), by_value

    def _by_label(self, test: Table, x: AnyArray, rows: AnyArray, counts: Floats) -> _ByLabel:
        if self.labels.nlevels != test.index.nlevels:
            return _ByLabel()
        found = self.labels.get_indexer(test.index)
        shared = found >= 0
        places, x, rows, counts = found[shared], x[shared], rows[shared], counts[shared]
        is_same = self.rows[places] == rows
        n_near = sum(self.rows.take(places + step, mode="wrap") == rows for step in _NEIGHBOURS)
        # Two sorted frames that are numbered afresh are alike at like positions.
        is_telling = is_same & (n_near == 0) if test.has_plain_index else is_same
        repeated = 1 - np.count_nonzero(self.counts == 1) / self.size
        chances = (counts[is_telling] - 1 + max(repeated, _CHANCE)) / self.size
        n_alike = int(np.sum((self.predictors[places] == x) & ~is_same))
        log_chance = float(np.log(chances).sum())
        return _ByLabel(len(places), int(is_same.sum()), log_chance, int(np.sum(n_near)), n_alike)

    def count_seen(self, found: tuple[_ByLabel, _ByValue] | None) -> int:
        if found is None:
            return 0
        by_label, by_value = found
        n_labelled = by_label.n_same if self._are_labels_telling(by_label) else 0
        return by_value.n_equal if self._are_values_telling(by_value, n_labelled) else n_labelled

    def _are_labels_telling(self, found: _ByLabel) -> bool:
        if found.n_same == found.n_shared:
            return found.log_chance < log(_CHANCE) or found.n_same >= max(self.size, 20)
        share = 1 / (1 + len(_NEIGHBOURS))
        return _is_beyond_chance(found.n_same - found.n_alike * self.luck, found.n_near, share)

    def _are_values_telling(self, found: _ByValue, n_labelled: int) -> bool:
        n_lucky = found.n_alike * self.luck + n_labelled
        if self.is_precise and found.n_distinct > 4:  # a few can be limits, at which values pile up
            return found.n_equal > n_lucky
        straddling = 2 * self.size * found.n_rows
        share = straddling / (straddling + self.size**2 + found.n_rows_squared)
        n_within = found.n_twice + int(np.sum(self.counts == 2))
        return _is_beyond_chance(found.n_straddling - n_lucky, n_within, share)


def _is_beyond_chance(count: float, others: int, share: float) -> bool:
    """Whether `count` is too many beside `others`, for a binomial with this share."""
    return count >= 1 and bool(special.betainc(count, others + 1, share) < _CHANCE)


def _joined(predictors: AnyArray, response: AnyArray) -> AnyArray:
    return predictors + response * np.uint64(3)


class Overlap:
    """How many test rows a model has seen. On partitions, they are counted in a shared pass."""

    def __init__(self, model: Model, test: Table, pieces: Table) -> None:
        """`pieces` is the test table as `each` takes it."""
        self._is_whole, self._matches = False, list[tuple[_Known, Promise[Any]]]()
        self._is_sample = bool(model.data.scan and model.data.scan.n_sampled)
        for table, rows in model.rows_seen():
            if isinstance(table, Partitions):
                self._is_whole |= isinstance(test, Partitions) and table.token == test.token
                continue
            rows = np.arange(table.n_rows) if rows is None else rows
            if len(rows) > MOST_ROWS:
                self._is_sample = True
                rows = np.sort(np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False))
            sides = _sides(model.data.design, table, test)
            if len(rows) and _might_share(model.data.design, table, rows, test, sides):
                known = _Known(model.data.design, table, rows, sides)
                self._matches.append((known, soon(known.match, pieces)))

    def description(self, n_rows: int) -> str:
        """Such as '20 of the 50 rows', or nothing if the model has seen none."""
        count = sum(known.count_seen(found.value) for known, found in self._matches)
        if self._is_whole or count >= n_rows:
            return "all the rows"
        if not count:
            return ""
        share = f"{count:,} of the {n_rows:,} rows"
        return f"at least {share}" if self._is_sample else share


def _sides(design: Design, seen: Table, test: Table) -> Sides:
    """The columns of the predictors and of the response that both tables have."""
    assert design.formula.response is not None
    used = set(names_in(design.formula.needed(response=True)))
    names = [
        name for name in design.memory.columns if name in used and name in test and name in seen
    ]
    left = {node.name for node in design.formula.response.names()}
    return [name for name in names if name not in left], [name for name in names if name in left]


def _might_share(design: Design, seen: Table, rows: Ints, test: Table, sides: Sides) -> bool:
    """A quick look, which clears most test sets. Of large ones, it takes only two columns."""
    if isinstance(test, Partitions):
        return True
    is_large = test.n_rows + len(rows) > 20_000
    names = [*sides[1], *sides[0]][: 2 if is_large else None]
    known = fingerprints([_taken(_read(design, seen, name), rows) for name in names], len(rows))
    new = fingerprints([_read(design, test, name) for name in names], test.n_rows)
    if is_large:  # a table of leading bits is far quicker than one of whole keys
        is_known, shift = np.zeros(2**21, bool), np.uint64(64 - 21)
        is_known[known >> shift] = True
        new = new[is_known.take((new >> shift).view(np.intp))]
    return bool(pd.Index(new).isin(known).any())


def _read(design: Design, table: Table, name: str) -> Column:
    return conform(table.column(name), design.memory.columns[name], name)


def _taken(column: Column, rows: AnyArray) -> Column:
    if isinstance(column, np.ndarray):
        return column.take(rows)
    return column._replace(codes=column.codes.take(rows))


def _counts(values: AnyArray) -> AnySeries:
    distinct, counts = np.unique(values, return_counts=True)
    return pd.Series(counts, distinct)


def _look_up(counts: AnySeries, values: AnyArray) -> Floats:
    places = counts.index.get_indexer(pd.Index(values))
    return np.append(counts.to_numpy(), 0.0)[places]


def _is_precise(column: Column, n_distinct: int) -> bool:
    """Whether it has a number for each distinct row, of more digits than anyone writes down."""
    if not (isinstance(column, np.ndarray) and column.dtype.kind == "f" and n_distinct >= 20):
        return False
    return (
        bool((column[:20] != column[:20].round(8)).all()) and len(pd.unique(column)) == n_distinct
    )
