"""The rows on which models are scored, what each weighs, and which belong together."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.core.data import TrainingData, share_rows
from lmkit.core.individuals import MAX_INDIVIDUALS, Resample, split_counts
from lmkit.core.model import Model
from lmkit.core.response import Counts
from lmkit.design.row_options import (
    column_or_values,
    named_columns,
    option_name,
    pin,
    read_groups,
    read_weights,
)
from lmkit.design.splits import has_custom_splits, is_splitter, read_splits
from lmkit.errors import DataError, counted, held_warnings, refuse_option, warn
from lmkit.lazy import Root, each, is_lazy, total
from lmkit.linalg.grouping import repeat_indices
from lmkit.sources.columns import Groups
from lmkit.sources.intake import opened, sized
from lmkit.sources.partitions.base import Partitions
from lmkit.sources.table import Table, Use
from lmkit.validation.folds import Folds, Splitter, check_seed, common_rows, distinct_clusters
from lmkit.validation.overlap import Overlap
from lmkit.validation.predicting import HeldOut, cross_validate, on_test_rows

_MOST_REPEATS = 1000


def has_random_folds(model: Model, test: Any, cv: Any) -> bool:
    """Whether a seed can matter. For the AUC of a classifier, small folds are drawn again."""
    if test is not None or model.data.sampling.is_ordered or has_custom_splits(cv):
        return False
    return bool(model.data.classes) or isinstance(cv, Real | None)


def check_seed_applies(seed: Any, model: Model, test: Any, cv: Any) -> None:
    refuse_option(
        seed != 0 and not has_random_folds(model, test, cv), "seed", "without random folds"
    )


class Holdout:
    """The rows on which some models are scored: those of `test`, or their own in folds.

    On partitions, `table`, `weights` and `groups` are lazy.
    """

    def __init__(
        self,
        models: Sequence[Model],
        test: Any = None,
        cv: Any = None,
        seed: int = 0,
        repeats: int = 1,
        weights: Any = None,
    ) -> None:
        if test is not None and cv is not None:
            raise DataError("give test= or cv=, not both.")
        self.notes, self.seed = list[str](), seed
        self.splitter: Splitter | None = None
        self._expansion: tuple[Ints, Resample] | None = None
        named = [weights] if isinstance(weights, str) else []
        if test is None:
            check_seed(seed)
            cv = read_splits(cv)
            read = [*named, *(name for model in models for name in model.columns_read())]
            if weights is None:
                self._expansion = expand_shared_counts([model.data for model in models], cv)
            datasets = [model.data for model in models]
            if self._expansion:
                datasets = [data.take(*self._expansion) for data in datasets]
            self.splitter = Splitter(datasets, cv, read)
            self.source, self.table = datasets[0].table, self.splitter.table
            self.method, self._labels = self.splitter.method, self.splitter.labels
            self.groups = self.splitter.groups
        else:
            self._open_test(models, opened(test), named)
        self._check_repeats(repeats)
        self.draws = self.splitter.draw_all(seed, repeats) if self.splitter else []
        if repeats > 1:
            self.method += f", repeated {repeats:,} times"
        self.has_own_weights = weights is not None
        if self._expansion:
            self.weights = datasets[0].weights
            trials = ", and is scored as 0 or 1" * models[0].data.sampling.has_trials
            self.notes.append(f"The counts are split: each individual is in one fold{trials}.")
        else:
            self.weights = self._shared_weights(models) if weights is None else self._given(weights)
        if test is not None and weights is None and all(map(_has_frequencies_only, models)):
            self._repeat_test_rows()

    def _repeat_test_rows(self) -> None:
        if self.weights is None or is_lazy(self.table):
            return
        if (
            0 < (counts := np.nan_to_num(self.weights)).sum() <= MAX_INDIVIDUALS
            and not (counts % 1).any()
        ):
            rows, self.weights = repeat_indices(counts, MAX_INDIVIDUALS), None
            self.source = self.table = self.table.take(rows)
            self.groups = self.groups and self.groups._replace(codes=self.groups.codes[rows])

    def prepare(self, model: Model) -> Model:
        """Return the model on the rows of the folds, which for counts are its individuals."""
        with held_warnings():  # the fit gave them
            return model.refit(*self._expansion) if self._expansion else model

    def count_candidate_rows(self, models: Sequence[Model]) -> int:
        """Count the rows that the folds would score if the models could use them all."""
        assert self.splitter is not None
        count = (
            self.splitter.n_rows if self._expansion else max(m.data.counts.n_inside for m in models)
        )
        return count - self.splitter.n_rows + self.splitter.test_row_count

    def _open_test(self, models: Sequence[Model], test: Table, named: list[str]) -> None:
        columns = [*named, *(name for model in models for name in model.columns_read())]
        columns += [name for model in models if isinstance(name := _weights_option(model), str)]
        self._labels, self.groups, self.method = None, None, "the test set"
        clusters = distinct_clusters([model.data for model in models])
        name = clusters[0] if len(clusters) == 1 and _is_column(clusters[0], test) else None
        columns += [name] if name else []
        read = [n for model in models for n in model.data.design.formula.read]
        removed = {node.name for model in models for node in model.data.design.formula.removed}
        unread = removed.difference(
            read, named, [name], *(named_columns(m.data.options) for m in models)
        )
        use = Use([n for n in columns if n not in unread], [name] if name else [], unread)
        self.source = self.table = sized(test, columns).for_use(use)
        if isinstance(self.source, Partitions):
            self.table = Root(self.source, columns)
        if name:
            groups = each(read_groups, name, self.table)
            some = total(_some_labels, groups, merge=set.union) or set()
            if len(some) > 1 and None not in some:
                self._labels, self.groups = name, groups
        if clusters and self.groups is None:
            self.notes.append(
                "Standard errors take the test rows as independent. For errors by cluster, the "
                "models must share a cluster column, and the test set must have it in full, with "
                "two or more clusters."
            )

    def _check_repeats(self, repeats: Any) -> None:
        if not (isinstance(repeats, Integral) and 1 <= int(repeats) <= _MOST_REPEATS):
            raise DataError(
                f"repeats must be a whole number from 1 to {_MOST_REPEATS:,}, not {repeats!r}."
            )
        if int(repeats) > 1 and not (self.splitter and self.splitter.is_random):
            raise DataError(
                f"repeats= needs random folds, but {self.method} gives the same scores each time. "
                "Leave it out, or give cv= a smaller number of folds."
            )

    def _given(self, weights: Any) -> Floats | None:
        if isinstance(weights, Real) and float(weights) > 0:
            return None
        if isinstance(weights, str):
            self.source.require(weights)
        self.notes.append("Rows count by the given weights.")
        return each(read_weights, pin(weights, "weights", self.source), self.table)

    def _shared_weights(self, models: Sequence[Model]) -> Floats | None:
        """The models' own weights, if they agree. Scores compare only if rows weigh alike."""
        found, weighted = [], [model for model in models if model.data.is_weighted]
        for model in weighted:
            option = model.data.options["weights"] if self.splitter else _weights_option(model)
            if not (self.splitter or option is None or _is_column(option, self.source)):
                self.notes.append(
                    "The model has weights, but the test rows have none, so each counts the same. "
                    "Give weights= their weights, or weights=1."
                )
                warn(self.notes[-1])
                return None
            table = self.splitter.table_of(model.data) if self.splitter else self.table
            found.append(each(model.data.weights_on, table, option))
        if len(found) > 1 and total(_count_unlike, *found):
            self.notes.append(
                "The models have different weights, so every row counts the same. Give weights= "
                "to score by some."
            )
            return None
        if found:
            whose = ", for every model" if len(weighted) < len(models) else ""
            self.notes.append(f"Rows count by their weights{whose}.")
            has_counts = any(m.data.sampling.has_individuals for m in weighted)
            if self.splitter and self.groups is None and has_counts:
                self.notes[-1] += (
                    " A row goes to a fold with all its count, unless the models have the same "
                    "counts and the rows are in memory."
                )
        scale = weighted[0].data.weight_scale if found else 1
        return each(np.multiply, found[0], scale) if scale != 1 else next(iter(found), None)

    def predict(
        self, models: Sequence[Model], draws: Sequence[Folds], *, lenient: bool = False
    ) -> tuple[list[list[HeldOut]], list[list[str]]]:
        """Each model's held-out predictions under each draw, and what its refits warned of."""
        if self.splitter:
            return cross_validate(list(map(self.prepare, models)), self.splitter, draws)
        found = [[on_test_rows(model, self.table, self.weights, lenient)] for model in models]
        return found, [[] for _ in models]

    def draws_to_rank(self) -> list[Folds]:
        """The draws for the area under the ROC curve, which are `draws` unless those are small."""
        splitter = self.splitter
        if splitter is None or (count := splitter.n_folds_to_rank) == splitter.n_folds:
            return self.draws
        return [splitter.draw(self.seed + i, count) for i in range(len(self.draws))]

    def overlaps(self, models: Sequence[Model]) -> list[Overlap]:
        return [] if self.splitter else [Overlap(m, self.source, self.table) for m in models]

    def unit_note(self, n_units: int) -> list[str]:
        if self.groups is None:
            return []
        kind = "given fold" if self.splitter and self.splitter.are_given else "cluster"
        if self.splitter and self.splitter.groups_are_periods:
            return [
                f"Standard errors take each of {counted(n_units, 'block')} of periods as one unit."
            ]
        of = f" of {option_name(self._labels)}" if isinstance(self._labels, str) else ""
        return [f"Standard errors take each of the {counted(n_units, kind)}{of} as one unit."]


def expand_shared_counts(datasets: Sequence[TrainingData], cv: Any) -> tuple[Ints, Resample] | None:
    """Return the individuals of the models' table of counts, if folds should divide its rows."""
    data = datasets[0]
    is_by_row = not (
        isinstance(cv, Real | None) or is_splitter(cv) or (isinstance(cv, str) and cv == "loo")
    )
    if is_by_row or not (share_rows(datasets) and all(own.is_divisible for own in datasets)):
        return None
    if not data.sampling.is_repeated and any(own.sampling.fold_clusters for own in datasets):
        return None
    rows = common_rows(datasets, data.table)[0]
    counts = [own.count_individuals()[:, own.counted_rows.searchsorted(rows)] for own in datasets]
    if not (len(rows) and all(np.array_equal(counts[0], other) for other in counts)):
        return None
    indices, resample = split_counts(counts[0], may_group=True)
    if len(resample.units) and any(
        x.sampling.fold_clusters or x.sampling.is_ordered for x in datasets
    ):
        return None  # folds keep these rows whole, so their parts would only cost time
    return rows[indices], resample


def _has_frequencies_only(model: Model) -> bool:
    return model.data.sampling.is_repeated and not isinstance(model.data.response, Counts)


def _some_labels(groups: Groups) -> set[Any]:
    """The first and last labels that occur, and None if any is missing."""
    known = groups.codes[groups.codes >= 0]
    ends = set(groups.labels.take([known.min(), known.max()])) if len(known) else set()
    return ends | ({None} if len(known) < len(groups.codes) else set())


def _weights_option(model: Model) -> Any:
    option = model.data.options.get("weights")
    is_array = option is not None and model.data.has_rows
    return column_or_values(option, model.data.table) if is_array else option


def _is_column(option: Any, table: Table) -> bool:
    return isinstance(option, str) and option in table


def _count_unlike(first: Floats, *others: Floats) -> int:
    return sum(not np.allclose(first, other, 1e-9, 0, equal_nan=True) for other in others)
