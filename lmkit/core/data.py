"""The rows that a model learns from."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, Ints
from lmkit.core.absorbing import learn_absorbed
from lmkit.core.individuals import Resample, split_counts
from lmkit.core.needs import Needs, check_parts
from lmkit.core.pickling import LightPickle
from lmkit.core.response import Response
from lmkit.core.sampling import SamplingDesign, get_declared_weight_type, sort_by_level_count
from lmkit.core.sampling_options import (
    build_sampling_design,
    check_sampling_options,
)
from lmkit.core.survey import add_implied_weights, without_implied_weights
from lmkit.core.weights import WeightedRows
from lmkit.design.absorbed import SEPARATED
from lmkit.design.classes import is_class_response, learn_classes
from lmkit.design.design import Design, Missing
from lmkit.design.environment import Environment, read_environment
from lmkit.design.frame import Frame
from lmkit.design.grouping import RESAMPLE
from lmkit.design.learning import (
    find_order_dependent_term,
    learn_design,
    learn_repeated,
    read_inputs,
)
from lmkit.design.ranges import Ranges, ranges_of
from lmkit.design.row_options import (
    ROW_OPTIONS,
    by_row,
    column_or_values,
    columns_used,
    named_columns,
    on_rows,
    pin_options,
    row_values,
    with_expressions,
    with_offset_values,
)
from lmkit.design.scan import DataScan, FrameMaker, RowCounts, scan_data
from lmkit.design.values import Columns
from lmkit.errors import DataError, FormulaError
from lmkit.formula.algebra import MAX_COLUMNS
from lmkit.formula.terms import Formula
from lmkit.lazy import each, is_lazy, needs_memory, sampled, total
from lmkit.linalg.crossproducts import transposed_times
from lmkit.linalg.matrix import Matrix
from lmkit.sources.columns import Factor
from lmkit.sources.intake import sized
from lmkit.sources.partitions.base import LazyRows, Partitions
from lmkit.sources.table import Table

Rows = Any  # positions in a table, or for partitions a `RowFilter`


class Parent(NamedTuple):
    """What a fit to a fold keeps from the model of all rows: its levels, and its task."""

    design: Design
    has_classes: bool
    sampling: SamplingDesign
    resample: Resample | None = None


class TrainingData(LightPickle, WeightedRows):
    """The rows that a model learns from, and the table from which it can learn again.

    `options` are the estimator's. Of those, it reads `subset`, `offset`, `priors`, `losses`, and
    those of the sampling design. `only` keeps it to some rows, so that models can be compared, and
    `parent` is given if the table is a fold of another model's.
    """

    scan: DataScan | None = None  # of data in partitions
    has_rows = True  # False in a saved model
    is_derived = False  # from another model's data, by a verb

    def __init__(
        self,
        name: str,
        needs: Needs,
        options: Mapping[str, Any],
        formula: str,
        source: Any,
        env: Mapping[str, Any] | None,
        only: Rows | None = None,
        parent: Parent | None = None,
    ) -> None:
        self.name, self.needs, self.only, self.parent = name, needs, only, parent
        self.kept = only  # less any rows that absorbed factors make useless
        parsed, table = read_inputs(formula, source, needs.instruments)
        check_parts(parsed, table, name, needs, options.get("family"))
        if parsed.response is None:
            raise FormulaError(f"{name} needs a response, as in 'y {formula.strip()}'.")
        parsed = with_expressions(parsed, options, table)
        table = table if isinstance(only, np.ndarray) else sized(table, parsed.columns)
        if isinstance(table, Partitions) and not needs.partitions:
            raise needs_memory(name)
        options = pin_options(options if parent else without_implied_weights(options), table)
        if parent is None:
            check_sampling_options(options, isinstance(table, Partitions))
        self.options = options = options if parent else add_implied_weights(options, table)
        self.table = table.for_use(columns_used(parsed, options))
        if isinstance(options.get("offset"), pd.Series):
            parsed, table = with_offset_values(parsed, options["offset"], self.table)
            self.table = table.for_use(columns_used(parsed, options))
        if parsed.offsets and not needs.offsets:
            raise FormulaError(f"{name} takes no offset. Make it a term, or leave it out.")
        assert parsed.response is not None
        self.response = Response(parsed.response.text, name)
        self._learn(parsed, read_environment(env))

    def _learn(self, formula: Formula, env: Environment) -> None:
        self._learn_design(formula, env)
        is_short = not self.scan and self.counts.n_rows <= MAX_COLUMNS
        if self.needs.columns and not (is_short and self.needs.takes_wide(self.options)):
            self.design.refuse_wide()
        if formula.absorbed:
            self._learn_absorbed(formula, env)
        self.response = self._learn_response()
        given, parent = self.given_weights, self.parent and self.parent.sampling
        self.sampling = build_sampling_design(self, self.options, self.needs, given, parent)
        if given is not None and self.sampling.is_survey:
            self.weight_scale = total(np.count_nonzero, given) / (total(np.sum, given) or 1.0)
        weights = self.weights
        self.nobs = self.counts.n_rows if weights is None else int(total(np.count_nonzero, weights))
        if not self.nobs:
            raise _no_weight()
        if self.scan and self.sampling.is_repeated and self.design.has_learned_statistics:
            raise needs_memory("learning knots or scales under weight_type='frequency'")

    def _learn_design(self, formula: Formula, env: Environment) -> None:
        table, options, only = self.table, self.options, self.kept
        parent = self.parent and self.parent.design
        vars(self).pop("frame", None)
        if isinstance(table, Partitions):
            named = {name: options[name] for name in ROW_OPTIONS if options.get(name) is not None}
            self.scan = scan_data(table, FrameMaker(formula, env, None, named, only), parent)
            self.design, self.counts = self.scan.design, self.scan.counts
            return
        # Once the rows are settled, as in a fold or a search, none may be lost.
        missing: Missing = "some" if parent is None and only is None else "all"
        missing = missing if self.needs.missing_values else "none"
        extras = row_values(options, table, only)
        if self.resample and formula.random:
            for index, lines in enumerate(zip(*self.resample[:2], strict=True)):
                extras |= {name.format(index): x for name, x in zip(RESAMPLE, lines, strict=True)}
        learn = partial(learn_design, formula, table, env, extras, parent, missing=missing)
        self.design, frame = learn()
        if self._has_frequencies and self.design.has_learned_statistics:
            frequencies = np.nan_to_num(np.asarray(extras["(weights)"]))
            self.design, frame = learn(memory=learn_repeated(formula, table, env, frequencies))
        self.frame = frame = self._replace_outcomes(frame)
        self.counts = RowCounts(table.n_rows, frame.n_rows, frame.missing_counts, frame.n_outside)

    @property
    def _has_frequencies(self) -> bool:
        return get_declared_weight_type(self.options) == "frequency"

    def _replace_outcomes(self, frame: Frame) -> Frame:
        if self.resample is None or (outcomes := self.resample.outcomes) is None:
            return frame
        name = self.response.name
        labels = getattr(frame.variables[name], "suffixes", ("", ""))
        response = Columns(outcomes[:, frame.positions], labels)
        return dataclasses.replace(frame, variables=frame.variables | {name: response})

    def _learn_absorbed(self, formula: Formula, env: Environment) -> None:
        inside = self.needs.inside_bounds(self) if self.needs.inside_bounds else None
        texts = [tuple(node.text for node in nodes) for nodes in formula.absorbed]
        maker = self.scan.frame_maker if self.scan else None
        before = self.counts
        counts = self.given_weights
        if counts is not None and not self._has_frequencies:
            counts = each(np.sign, counts)
        found = learn_absorbed(texts, self.frame, counts, inside, maker)
        if found.rows is not None:
            self.kept = found.rows
            self._learn_design(formula, env)
            self.counts = self.counts._replace(
                missing_counts=before.missing_counts,
                dropped=found.dropped,
                n_dropped=before.n_rows - self.counts.n_rows,
            )
        self.design = dataclasses.replace(self.design, absorbed=tuple(found.factors))
        for factor, places in zip(found.factors, found.places, strict=False):
            self.frame = factor.marked(self.frame, places)

    def without_separated(self, rows: Ints) -> Self:
        """The data without these rows of the frame, and any that are then uninformative."""
        kept = np.delete(np.arange(self.table.n_rows) if self.rows is None else self.rows, rows)
        if not len(kept):
            raise DataError(
                f"the terms predict {self.response.name} perfectly in every row, so the "
                "coefficients are infinite. Drop the term that separates it."
            )
        fewer = self._derived(self.options, self.formula, self.table, kept, self.parent)
        factors = zip(self.design.absorbed, fewer.design.absorbed, strict=True)
        absorbed = tuple(new.dropped_from(old) for old, new in factors)
        counts = self.counts._replace(
            n_rows=fewer.counts.n_rows,
            dropped=Counter(self.counts.dropped)
            + Counter({SEPARATED: len(rows), **fewer.counts.dropped}),
            n_dropped=self.counts.n_dropped + self.counts.n_rows - fewer.counts.n_rows,
        )
        return fewer.replace(
            only=self.only,
            counts=counts,
            design=dataclasses.replace(fewer.design, absorbed=absorbed),
        )

    def _learn_response(self) -> Response:
        kind, response = self.needs.response, self.response
        if callable(kind):
            return kind(self)
        if kind == "either" and self.parent:
            kind = "class" if self.parent.has_classes else "number"
        elif kind == "either":
            kind = "class" if is_class_response(sampled(self.frame), response.name) else "number"
        if kind == "class":
            return self.class_response()
        if self.options.get("priors") is not None or self.options.get("losses") is not None:
            raise DataError(f"priors and losses need classes. Write C({response.name}).")
        return response

    def class_response(self) -> Response:
        """The response as a class, with the priors and losses among the options."""
        node, name = self.design.formula.response, self.response.name
        assert node is not None

        def weigh(factor: Factor) -> Floats:
            if (levels := self.counts.levels) is None:
                sums = np.bincount(factor.codes, self.given_weights, len(factor.levels))
            else:
                sums = np.array([levels.get(name, {}).get(x, 0.0) for x in factor.levels])
            if not sums.any():
                raise _no_weight()
            return sums.astype(np.float64)

        classes = learn_classes(sampled(self.frame), node, weigh, self.options, bool(self.parent))
        return Response(name, self.name, classes)

    @cached_property
    def frame(self) -> Frame:  # type: ignore[override]
        if self.scan:
            return each(self.scan.frame_maker.frame, self.scan.root)
        extras = row_values(self.options, self.table, self.kept)
        return self._replace_outcomes(
            self.design.own_frame(self.table, extras, is_learned=self._has_frequencies)
        )

    @property
    def resample(self) -> Resample | None:
        return self.parent.resample if self.parent else None

    @property
    def only_predicts(self) -> bool:
        """Whether it is a fold, whose fit needs no standard errors."""
        return self.parent is not None and not (self.resample and self.resample.needs_errors)

    @property
    def formula(self) -> str:
        return self.design.formula.source

    @property
    def terms(self) -> list[str]:
        return list(self.design.formula.labels)

    @property
    def is_divisible(self) -> bool:
        """Whether some rows hold several individuals, which `split_counts` can separate."""
        if self.scan or not self.sampling.has_individuals:
            return False
        is_grouped = self.resample is not None and len(self.resample.units) > 0
        return not is_grouped and bool(self.count_individuals().sum(axis=0).max() > 1)

    @property
    def rows(self) -> Rows | None:
        """The rows of the frame, in the form that `with_terms` takes, or None for all."""
        if not self.scan:
            return self.frame.rows
        return self.scan.frame_maker if self.counts.n_rows < self.counts.n_table else None

    @property
    def columns(self) -> list[str]:
        """Every name that a refit might read as a column's."""
        return [*self.design.formula.columns, *named_columns(self.options)]

    @property
    def cluster(self) -> Any:
        """What folds keep together, as a column's name or as labels: the coarsest clusters."""
        if self.resample and len(self.resample.units):  # no row may be predicted from its copy
            return pd.Series(self.resample.units[0], self.table.index, name="the resample")
        if not (factors := sort_by_level_count(self.sampling.fold_clusters, self.frame)):
            return None
        factor = factors[0]
        if factor.column is not None:
            return self.table.spelling_of(factor.column)
        labels = by_row(self.options).get(factor.variables[0])
        if labels is not None and len(factor.variables) == 1:
            return column_or_values(labels, self.table)
        codes = self.frame.spread_out(factor.encode(self.frame).astype(np.float64))
        return pd.Series(codes, self.table.index, name=factor.name)

    @cached_property
    def level_counts(self) -> Mapping[str, Mapping[str, float]]:  # type: ignore[override]
        if self.scan:
            return self.scan.counts.levels or {}
        return self.design.level_counts(self.counted_frame)

    @cached_property
    def ranges(self) -> Ranges:  # type: ignore[override]
        if not self.needs.range_check:
            return {}
        return self.scan.counts.ranges if self.scan else ranges_of(self.design.formula, self.frame)

    @cached_property
    def column_means(self) -> Floats:
        """The means of the design's columns. As in R, they are not weighted."""
        if not self.needs.columns:
            return np.empty(0)
        sums: Floats = total(_column_sums, self.matrix)
        return sums / self.counts.n_rows

    # Data for other fits

    def _derived(
        self,
        options: Mapping[str, Any],
        formula: str,
        table: Table,
        only: Rows | None,
        parent: Parent | None,
    ) -> Self:
        env = self.design.env
        found = type(self)(self.name, self.needs, options, formula, table, env, only, parent)
        found.is_derived = True
        return found

    def with_terms(self, labels: Sequence[str], rows: Rows | None) -> Self:
        """The data under other terms, on no more than these rows of the table."""
        if rows is None and self.needs.missing_values:
            rows = np.arange(self.table.n_rows)
        only = LazyRows(rows) if rows is not None and is_lazy(rows) else rows
        formula = self.design.formula.written(labels)
        return self._derived(self.options, formula, self.table, only, self.parent)

    def with_options(self, changes: Mapping[str, Any]) -> Self:
        options = {**self.options, **changes}
        return self._derived(options, self.formula, self.table, self.only, self.parent)

    def take(self, rows: Rows, resample: Resample | None = None) -> Self:
        """Everything learned again, from these rows of the table, which may repeat."""
        options = {name: on_rows(value, rows) for name, value in self.options.items()}
        if not self.scan:
            self.refuse_order_dependence()
        if "subset" in options:  # they are within it, and 'x > median(x)' would cut them again
            options["subset"] = None
        table = LazyRows(rows).table() if is_lazy(rows) else self.table.take(rows)
        if resample is None and self.resample:
            resample = self.resample.take(rows)
        if resample and resample.weights is not None:
            options["weights"] = pd.Series(resample.weights, table.index, name="weights")
            if (resample.weights == 1).all():
                options |= dict.fromkeys(options.keys() & {"weights", "weight_type"})
        parent = Parent(self.design, self.classes is not None, self.sampling, resample)
        return self._derived(options, self.formula, table, None, parent)

    def refuse_order_dependence(self) -> None:
        if self.parent is None and self._order_dependent_term is not None:
            raise DataError(
                f"{self._order_dependent_term} depends on the order of the rows, so the model "
                "cannot be refitted on other rows. Compute it as a column of the data."
            )

    @cached_property
    def _order_dependent_term(self) -> str | None:
        return find_order_dependent_term(self.design, self.table)

    def repeat_rows(self, *, may_group: bool) -> Self:
        """Return the data with each row repeated by its weight; see `split_counts`."""
        weights: Any = self.given_weights
        rows, resample = split_counts(weights[None, self.counted], may_group=may_group)
        return self.take(self.counted_rows[rows], resample)

    def without_copies(self) -> Self:
        """A resample with each row once, so that a held-out row is not predicted by its copies."""
        if self.resample is None or not self.resample.copies.any():
            return self
        return self.take(np.flatnonzero(~self.resample.copies.any(axis=0)))

    def replace(self, **changes: Any) -> Self:
        """The same frame, with a design that codes it in another way, or other such changes."""
        twin = object.__new__(type(self))
        vars(twin).update({n: v for n, v in vars(self).items() if n != "matrix"}, **changes)
        return twin

    def without_rows(self) -> Self:
        """Enough to read new rows, and small enough to send to workers."""
        if self.scan:
            return self
        light, nothing = object.__new__(type(self)), np.empty(0, np.intp)
        options = {name: on_rows(value, nothing) for name, value in self.options.items()}
        learned = {"ranges": self.ranges, "level_counts": self.level_counts, "options": options}
        vars(light).update(super().__getstate__(), table=None, only=None, kept=None, **learned)
        return light

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) if self.table is None else super().__getstate__()


def _column_sums(matrix: Matrix) -> Floats:
    return np.ravel(transposed_times(matrix, np.ones((1, matrix.n_rows))))


def _no_weight() -> DataError:
    return DataError("no rows are left: every weight is zero. Give some rows a weight.")


def share_source(data: Sequence[TrainingData]) -> bool:
    """Whether all are in memory, or all in the same partitions."""
    first, *others = (getattr(one.table, "token", None) for one in data)
    return all(token == first for token in others)


def share_rows(data: Sequence[TrainingData]) -> bool:
    """Whether all are in the same partitions, or in memory under the same row labels."""
    first, *others = data
    return (
        all(one.has_rows for one in data)
        and share_source(data)
        and bool(first.scan or all(other.table.index.equals(first.table.index) for other in others))
    )
