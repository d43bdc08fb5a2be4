"""What `cv=` means: which rows are held out together.

Rows in memory are one partition. Its rows are dealt out at random, and groups of rows are dealt
as wholes, by their labels. Rows in time order are split forward; see `fixed_folds`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import AnyArray, AnyIndex, Floats, Ints
from lmkit.core.data import TrainingData, share_rows
from lmkit.core.response import Counts
from lmkit.core.stored import refuse_without_rows
from lmkit.design.frame import Frame
from lmkit.design.row_options import option_name, pin, read_groups
from lmkit.design.splits import has_custom_splits, read_splits
from lmkit.distributions import chi_square_tail
from lmkit.errors import DataError, counted
from lmkit.lazy import Root, add_by_label, each, is_lazy, needs_memory, total
from lmkit.linalg.grouping import rows_by_group
from lmkit.sources.columns import Groups
from lmkit.sources.partitions.base import Partitions, Piece
from lmkit.sources.table import Table
from lmkit.validation.fixed_folds import (
    Split,
    count_test_periods,
    rank_shared_periods,
    read_custom_splits,
    split_forward,
)

_USUAL_FOLDS = 10
_MIN_PERIOD_BLOCKS = 3  # with fewer, a short panel's units give the errors of scores
_MOST_FOLDS_OF_PARTITIONS = 100
_FEWEST_TO_RANK = 3  # rows or groups in a fold, for the area under the ROC curve


@dataclass(frozen=True)
class Folds:
    """The fold of each row of a table, from zero, and -1 for a row that is in none."""

    numbers: Ints
    n_folds: int
    are_single_rows: bool = False
    training: list[Ints] | None = None  # each fold's training rows, unless those are all others

    @classmethod
    def from_splits(cls, splits: Sequence[Split], table_size: int, row_count: int) -> list[Folds]:
        """Collect the splits into draws, in each of which a row is held out at most once."""
        draws = [(np.full(table_size, -1), list[Ints]())]
        for train, test in splits:
            if (draws[-1][0][test] >= 0).any():
                draws.append((np.full(table_size, -1), []))
            numbers, training = draws[-1]
            numbers[test] = len(training)
            training.append(train)
        are_complements = all(len(train) + len(test) == row_count for train, test in splits)
        is_partition = are_complements and all((n >= 0).sum() == row_count for n, _ in draws)
        return [cls(n, len(rows), training=None if is_partition else rows) for n, rows in draws]

    @cached_property
    def members(self) -> list[Ints]:
        return each(rows_by_group, self.numbers, self.n_folds)

    def inside(self, k: int) -> Ints:
        return each(np.flatnonzero, each(np.equal, self.numbers, k))

    def outside(self, k: int) -> Ints:
        if self.training is not None:
            return np.sort(self.training[k])
        return each(_outside, self.numbers, k)


def _outside(numbers: Ints, k: int) -> Ints:
    return np.flatnonzero((numbers != k) & (numbers >= 0))


class Splitter:
    """Draws folds on the rows that are in all of some models' data.

    On partitions, `table`, `rows`, `groups` and the folds' numbers are lazy.
    """

    def __init__(
        self, datasets: Sequence[TrainingData], cv: Any, columns: Sequence[str] = ()
    ) -> None:
        """`columns` are any that will be read besides the models' own."""
        if not all(data.has_rows for data in datasets):
            refuse_without_rows()
        if not share_rows(datasets):
            raise DataError(
                "the models were fitted to different data, so they cannot share folds. Refit "
                "them with update(data=...), or give test=."
            )
        first, source = datasets[0], datasets[0].table
        self._is_loo = isinstance(cv, str) and cv == "loo"
        self.is_custom = has_custom_splits(cv := read_splits(cv))
        self.are_given = not (cv is None or self._is_loo or self.is_custom or isinstance(cv, Real))
        self.is_ordered = not self.are_given and any(data.sampling.is_ordered for data in datasets)
        self.is_forward = self.is_ordered and not self.is_custom
        self.labels = pin(cv, "cv", source) if self.are_given else None
        if not (self.are_given or self.is_forward):
            self.labels = _shared_cluster(datasets)
        self.table: Any = source
        if isinstance(source, Partitions):
            if self.is_custom:
                raise needs_memory("cv= as a splitter or as pairs of indices")
            read = [*columns, *(name for data in datasets for name in data.columns)]
            if self.labels is not None:
                source.require(self.labels)
                self.table = Root(source, [*read, self.labels])
            else:
                self.table = Root(source if self._is_loo else source.in_fixed_order(read), read)
        self.rows, self.n_rows = common_rows(datasets, self.table)
        if not self.n_rows:
            raise DataError("no row is complete for all the models. Compare fewer of them.")
        has_classes = first.classes and not isinstance(first.response, Counts)
        self._classes = each(_codes, first, first.frame, self.rows) if has_classes else None
        self.groups: Groups | None = None
        self.groups_are_periods = False
        self.n_units = self.test_row_count = self.n_rows
        self._strata = None if self.are_given else _read_strata(datasets, self.rows)
        if self.labels is not None:
            owner = next(m for m in datasets if self.are_given or m.cluster is not None)
            self.groups = each(read_groups, self.labels, self.table_of(owner))
            arguments = self.table, self.groups, self.rows, self._classes
            self._by_group = total(_class_sums, *arguments, merge=add_by_label)
            if not self.are_given:  # so that the draw does not depend on the order of the rows
                self._by_group = self._by_group.sort_index()
            self.n_units = len(self._by_group)
        self._periods = rank_shared_periods(datasets, self.rows) if self.is_ordered else None
        if self.is_custom:
            self._fixed_draws = self._read_custom_draws(cv, first)
            self.n_folds = self._fixed_draws[0].n_folds
        else:
            if self._periods is not None:
                self.n_units = count_test_periods(self._periods)
            self.n_folds = self._count_folds(cv)
            self._fixed_draws = [self.draw(0)] if self.is_forward else []
        if self._fixed_draws:
            is_tested = np.any([draw.numbers[self.rows] >= 0 for draw in self._fixed_draws], axis=0)
            self.test_row_count = int(is_tested.sum())
            if self._periods is not None:
                self._group_test_rows(datasets, self._periods[is_tested], self.rows[is_tested])

    def _read_custom_draws(self, cv: Any, data: TrainingData) -> list[Folds]:
        rows, periods = self.rows, self._periods
        if periods is not None:
            rows, periods = rows[np.argsort(periods, kind="stable")], np.sort(periods)
        splits = read_custom_splits(
            cv, data, rows, self.groups and self.groups.codes[rows], periods
        )
        return Folds.from_splits(splits, self.table.n_rows, self.n_rows)

    def _group_test_rows(self, datasets: Sequence[TrainingData], periods: Ints, rows: Ints) -> None:
        """Neighboring periods have correlated losses, so a score's error takes blocks of them."""
        distinct, ranks = np.unique(periods, return_inverse=True)
        if (count := min(len(distinct), _USUAL_FOLDS)) >= _MIN_PERIOD_BLOCKS:
            codes = np.zeros(self.table.n_rows, np.intp)
            codes[rows] = ranks * count // len(distinct)
            self.groups, self.groups_are_periods = Groups(codes, pd.RangeIndex(count)), True
        elif owner := next((data for data in datasets if data.cluster is not None), None):
            self.labels = owner.cluster
            self.groups = read_groups(self.labels, owner.table)

    def table_of(self, data: TrainingData) -> Table:
        """Models in memory share their rows, but each may have other columns."""
        table: Table = self.table if is_lazy(self.table) else data.table
        return table

    def _count_folds(self, cv: Any) -> int:
        count = self.n_units
        if not (self._is_loo or self.are_given):
            if cv is not None and not (isinstance(cv, Integral) and 2 <= int(cv) <= self.n_rows):
                raise DataError(
                    f"cv={cv} must be a whole number from 2 to the {self.n_rows:,} rows, or 'loo'."
                )
            count = min(_USUAL_FOLDS if cv is None else int(cv), count)
            self._is_loo = cv is None and count < _USUAL_FOLDS and not is_lazy(self.rows)
        if count < 2 - self.is_forward:
            raise DataError("cross-validation needs at least two folds. Give more rows or labels.")
        is_by_row = self._is_loo and self.groups is None
        if is_lazy(self.rows) and count > _MOST_FOLDS_OF_PARTITIONS and not is_by_row:
            raise DataError(
                f"with data in partitions, cv must give from 2 to {_MOST_FOLDS_OF_PARTITIONS} "
                f"folds, not {count:,}. Give cv=10, which keeps the rows of a cluster together."
            )
        return count

    @property
    def is_random(self) -> bool:
        """Whether another seed would put other rows together."""
        return not self._fixed_draws and self.n_folds < self.n_units

    @property
    def method(self) -> str:
        if self.are_given:
            return f"cross-validation on {self.n_folds:,} given folds"
        if self.is_custom:
            count = sum(draw.n_folds for draw in self._fixed_draws)
            return f"cross-validation on {counted(count, 'given split')}"
        if self.is_forward:
            periods = counted(self.n_units, "period")
            return f"{counted(self.n_folds, 'forward fold')} over the last {periods}"
        method = "leave-one-out" if self._is_loo else f"{self.n_folds}-fold cross-validation"
        if self.groups is None:
            return method
        clusters = f"the {self.n_units:,} clusters of {option_name(self.labels)}"
        return f"leaving out each of {clusters}" if self._is_loo else f"{method} on {clusters}"

    @property
    def n_folds_to_rank(self) -> int:
        """The area under the ROC curve compares rows within a fold, so it needs larger ones."""
        unit_count = self.test_row_count if self.is_forward else self.n_units
        is_enough = self.is_custom or unit_count >= _FEWEST_TO_RANK * self.n_folds
        if self.are_given and self.n_folds <= _USUAL_FOLDS:
            is_enough = self._are_groups_alike()
        if is_enough or unit_count < 4:
            return self.n_folds
        return min(max(unit_count // _FEWEST_TO_RANK, 2), _USUAL_FOLDS, self.n_units)

    def _are_groups_alike(self) -> bool:
        """Whether the groups' mixes of classes differ only by chance, so each can be ranked."""
        rows, sums, squares = self._by_group.to_numpy().T
        between = np.sum(sums**2 / rows) - sums.sum() ** 2 / self.n_rows
        variance = squares.sum() / self.n_rows - (sums.sum() / self.n_rows) ** 2
        is_mixed = np.mean(squares * rows > sums**2) > 0.5
        return bool(is_mixed and chi_square_tail(between / variance, self.n_units - 1) > 1e-3)

    def draw_all(self, seed: int, repeats: int = 1) -> list[Folds]:
        return self._fixed_draws or [self.draw(seed + index) for index in range(repeats)]

    def list_splits(self, seed: int) -> tuple[list[Ints], list[Ints] | None]:
        """Return each split's test rows, and its training rows unless those are all others."""
        draws = self.draw_all(seed)
        if len(draws) == 1 and draws[0].training is None:
            return draws[0].members, None
        training = [draw.outside(k) for draw in draws for k in range(draw.n_folds)]
        return [rows for draw in draws for rows in draw.members], training

    def draw(self, seed: int, n_folds: int | None = None) -> Folds:
        n_folds, rng = n_folds or self.n_folds, seeded(seed)
        if self.is_custom:
            return self._fixed_draws[0]
        if self._periods is not None:
            splits = split_forward(self.rows, self._periods, n_folds)
            return Folds.from_splits(splits, self.table.n_rows, self.n_rows)[0]
        if self.groups is None and self._is_loo and n_folds == self.n_folds:
            return Folds(each(_one_by_one, self.table, self.rows), n_folds, are_single_rows=True)
        if self.groups is None:
            strata = self._classes
            if self._strata is not None:
                strata = (
                    self._strata
                    if strata is None
                    else self._strata * (int(strata.max()) + 1) + strata
                )
            dealt = each(_deal_rows, self.table, self.rows, strata, n_folds, seed)
            return Folds(dealt, n_folds)
        by_group = np.arange(self.n_units)
        if n_folds < self.n_units:
            by_group = _deal(self.n_units, n_folds, self._group_strata(n_folds, rng), rng)
        arguments = self.groups, self.rows, self._by_group.index, by_group
        return Folds(each(_of_groups, *arguments), n_folds)

    def _group_strata(self, n_folds: int, rng: np.random.Generator) -> Ints | None:
        """A survey's strata, or else sets of `n_folds` groups that have a like mix of classes."""
        if self._strata is not None and self.groups is not None:
            by_code = np.zeros(len(self.groups.labels), np.intp)
            by_code[self.groups.codes[self.rows]] = self._strata
            return by_code[self.groups.labels.get_indexer(self._by_group.index)]
        if self._classes is None:
            return None
        mixes = (self._by_group["sum"] / self._by_group["rows"]).to_numpy()
        strata = np.empty(self.n_units, np.intp)
        order = np.lexsort((rng.random(self.n_units), mixes))
        strata[order] = np.arange(self.n_units) // n_folds
        return strata


def _read_strata(datasets: Sequence[TrainingData], rows: Ints) -> Ints | None:
    for data in datasets:
        if data.sampling.strata:
            codes = data.sampling.strata.encode(data.frame)
            return codes[data.frame.positions.searchsorted(rows)]
    return None


def distinct_clusters(datasets: Sequence[TrainingData]) -> list[Any]:
    """The `cluster` of the first model that has one, and any that differ from it."""
    first, *others = [c for data in datasets if (c := data.cluster) is not None] or [None]

    def differs(other: Any) -> bool:
        if isinstance(first, str) or isinstance(other, str):
            return type(first) is not type(other) or bool(first != other)
        if len(first) != len(other):
            return True
        is_known = pd.notna(np.asarray(first)) & pd.notna(np.asarray(other))
        own, theirs = (pd.factorize(np.asarray(labels)[is_known])[0] for labels in (first, other))
        return not np.array_equal(own, theirs)

    return [] if first is None else [first, *filter(differs, others)]


def _shared_cluster(datasets: Sequence[TrainingData]) -> Any:
    if len(given := distinct_clusters(datasets)) > 1:
        raise DataError(
            "the models have different clusters or outermost grouping factors, so they cannot "
            "share folds. Give cv= the column whose groups must stay together."
        )
    return given[0] if given else None


def common_rows(datasets: Sequence[TrainingData], table: Table) -> tuple[Ints, int]:
    """The rows of the models' one table that count in every fit, and how many they are."""
    lacking = [data for data in datasets if data.nobs < data.counts.n_table]
    rows = each(_in_all, table, *(each(_counted, m.frame, m.weights) for m in lacking))
    return rows, (total(len, rows) or 0) if len(lacking) > 1 else min(m.nobs for m in datasets)


def _counted(frame: Frame, weights: Floats | None) -> Ints:
    rows = frame.positions
    return rows if weights is None else rows[weights > 0]


def _in_all(table: Table, *sets: Ints) -> Ints:
    if not sets:
        return np.arange(table.n_rows)
    return np.flatnonzero(np.bincount(np.concatenate(sets)) == len(sets))


def _codes(data: TrainingData, frame: Frame, rows: Ints) -> Ints:
    return frame.spread_out(data.response.values(frame))[rows].astype(np.int16)


def _class_sums(table: Table, groups: Groups, rows: Ints, classes: Ints | None) -> pd.DataFrame:
    """For each group that has rows: how many, and the sums of their class codes and squares."""
    codes = groups.codes if len(rows) == table.n_rows else groups.codes[rows]
    size = len(groups.labels)
    if codes.min(initial=0) < 0:
        raise DataError(f"cv has no fold for {table.rows_named(rows[codes < 0])}. Give each one.")
    sums: dict[str, AnyArray] = {"rows": np.bincount(codes, minlength=size)}
    for name, power in (("sum", 1.0), ("squares", 2.0)):
        sums[name] = np.zeros(size) if classes is None else np.bincount(codes, classes**power, size)
    return pd.DataFrame(sums, groups.labels).loc[sums["rows"] > 0]


def _one_by_one(table: Table, rows: Ints) -> Ints:
    return _placed(table.n_rows, rows, np.arange(len(rows)))


def _deal_rows(table: Table, rows: Ints, classes: Ints | None, n_folds: int, seed: int) -> Ints:
    start = table.start if isinstance(table, Piece) else 0
    rng = np.random.default_rng([seed, start] if start else seed)
    folds = _deal(len(rows), n_folds, classes, rng)
    if start:  # otherwise the odd rows of every partition would go to the first folds
        folds = rng.permutation(n_folds)[folds]
    return _placed(table.n_rows, rows, folds)


def _of_groups(groups: Groups, rows: Ints, labels: AnyIndex, folds: Ints) -> Ints:
    by_code = folds[labels.get_indexer(groups.labels)]
    codes = groups.codes if len(rows) == len(groups.codes) else groups.codes[rows]
    return _placed(len(groups.codes), rows, by_code.take(codes))


def _placed(n_rows: int, rows: Ints, folds: Ints) -> Ints:
    if len(rows) == n_rows:
        return folds
    numbers = np.full(n_rows, -1)
    numbers[rows] = folds
    return numbers


def _deal(count: int, n_folds: int, strata: Ints | None, rng: np.random.Generator) -> Ints:
    """Shuffle, and deal out in turn, one stratum after another."""
    order = rng.permutation(count)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    folds = np.empty(count, dtype=np.intp)
    folds[order] = np.arange(count) % n_folds
    return folds


def check_seed(seed: int) -> None:
    if not (isinstance(seed, int | np.integer) and seed >= 0):
        raise DataError(f"seed must be a whole number from 0 up, not {seed!r}.")


def seeded(seed: int) -> np.random.Generator:
    check_seed(seed)
    return np.random.default_rng(seed)
