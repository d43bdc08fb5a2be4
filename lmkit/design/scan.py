"""Learning a design from partitions, by way of a small table that stands in for them all.

One pass draws a random sample of the complete rows. It adds a row for every level that occurs
among them, and for the extremes of the response. On that stand-in, the usual code finds the levels
of the whole. The same pass counts the rows.

If a function in the formula learns from the data, a pass before that makes a stand-in for its
columns, on which it is evaluated. It asks for any totals that it needs, through `Learn`.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import Ints
from lmkit.design.design import Design, factor_of, frame_of_fit
from lmkit.design.environment import Environment
from lmkit.design.evaluator import Evaluator, Memory, has_learners
from lmkit.design.frame import Frame
from lmkit.design.learning import design_on, refuse_no_rows
from lmkit.design.ranges import Ranges, merge_ranges, ranges_of
from lmkit.design.row_options import by_row, row_values
from lmkit.errors import DataError, held_warnings
from lmkit.formula.algebra import MAX_COLUMNS
from lmkit.formula.syntax import names_in
from lmkit.formula.terms import Formula
from lmkit.lazy import NoRows, Root
from lmkit.sources.columns import Factor, as_factor, as_floats
from lmkit.sources.partitions.base import Partitions, Piece, RowFilter
from lmkit.sources.partitions.sampling import ExampleRows, Sample, joined
from lmkit.sources.table import Table, blanked

_FIRST_ROWS, _MOST_DISTINCT_AT_FIRST = 2000, 1200


class RowCounts(NamedTuple):
    """The counts of a frame. `levels` has the weight at each level, by variable."""

    n_table: int
    n_rows: int
    missing_counts: Mapping[str, int]
    n_outside: int = 0  # of the subset
    levels: Mapping[str, Mapping[str, float]] | None = None
    ranges: Ranges = {}  # noqa: RUF012
    # Complete rows that absorbed factors leave with nothing to say: by reason, and in all.
    dropped: Mapping[str, int] = {}
    n_dropped: int = 0

    def merge(self, other: RowCounts) -> RowCounts:
        own, others = self.levels or {}, other.levels or {}
        levels = {k: _added(own.get(k, {}), others.get(k, {})) for k in {*own, *others}}
        sizes = self.n_table + other.n_table, self.n_rows + other.n_rows
        ranges = merge_ranges(self.ranges, other.ranges)
        n_outside = self.n_outside + other.n_outside
        return RowCounts(
            *sizes, _added(self.missing_counts, other.missing_counts), n_outside, levels, ranges
        )

    @property
    def n_missing(self) -> int:
        return self.n_inside - self.n_rows - self.n_dropped

    @property
    def n_inside(self) -> int:
        return self.n_table - self.n_outside


def _added(a: Mapping[str, Any], b: Mapping[str, Any]) -> dict[str, Any]:
    sums = Counter(a)
    sums.update(b)
    return sums


@dataclass(frozen=True)
class FrameMaker:
    """Makes the frame of a fit on any partition. As a `RowFilter`, it picks that frame's rows."""

    formula: Formula
    env: Environment
    memory: Memory | None
    options: Mapping[str, Any]  # those that name columns
    only: RowFilter | None

    @property
    def columns(self) -> list[str]:
        inherited = self.only.columns if self.only else ()
        return [*self.formula.columns, *by_row(self.options).values(), *inherited]

    def evaluated(self, table: Table) -> tuple[Evaluator, Frame]:
        evaluator = Evaluator(self.formula.full_text, table, self.env, self.memory)
        extras = row_values(self.options, table, self.only(table) if self.only else None)
        return evaluator, frame_of_fit(self.formula, evaluator, extras, "none")

    def frame(self, table: Table) -> Frame:
        with held_warnings():  # the scan gave them
            frame = self.evaluated(table)[1]
        if not frame.n_rows:
            raise NoRows
        return frame

    def __call__(self, table: Table) -> Ints:
        with held_warnings():
            rows = self.evaluated(table)[1].rows
        return np.arange(table.n_rows) if rows is None else rows


class _Findings(NamedTuple):
    sample: Sample
    examples: ExampleRows
    counts: RowCounts

    def merge(self, other: _Findings) -> _Findings:
        return _Findings(*(a.merge(b) for a, b in zip(self, other, strict=True)))  # type: ignore[attr-defined]

    def root(self, source: Partitions, columns: Collection[str]) -> Root:
        unread = source.use.missing_only if source.use else ()
        rows = blanked(self.sample.in_order(), unread)
        examples = blanked(self.examples.rows, unread)
        sample = Piece(rows)
        stand_in = sample if self.sample.is_whole else Piece(joined([rows, examples]))
        return Root(source, columns, sample, stand_in)


class DataScan(NamedTuple):
    design: Design
    frame_maker: FrameMaker
    root: Root
    counts: RowCounts

    @property
    def n_sampled(self) -> int | None:
        """How many rows the approximate figures rest on, or None if on all."""
        count: int = self.root.sample.n_rows
        return count if count < self.counts.n_rows else None


def scan_data(source: Partitions, frame_maker: FrameMaker, parent: Design | None) -> DataScan:
    formula, env = frame_maker.formula, frame_maker.env
    for name in by_row(frame_maker.options).values():
        source.require(name)
    Evaluator(formula.full_text, source, env).check_names([*formula.evaluated, *formula.removed])
    memory = _learned_by_transforms(source, formula, env, parent)
    frame_maker = replace(frame_maker, memory=memory)
    found = _pass(source, partial(_look_at_frame, frame_maker, source.n_parts), frame_maker.columns)
    counts = found.counts
    refuse_no_rows(counts.n_table, counts.n_outside, counts.n_rows, counts.missing_counts)
    root = found.root(source, frame_maker.columns)
    with held_warnings():  # the pass gave them
        evaluator, frame = frame_maker.evaluated(root.stand_in)
    design = design_on(formula, evaluator, frame, parent)
    return DataScan(design, replace(frame_maker, memory=design.memory), root, found.counts)


def _pass(source: Partitions, look: Any, columns: Collection[str]) -> _Findings:
    found: _Findings | None = source.reduce(look, _Findings.merge, columns)
    if found is None:
        raise DataError("the data has no rows.")
    return found


def _learned_by_transforms(
    source: Partitions, formula: Formula, env: Environment, parent: Design | None
) -> Memory | None:
    """What the formula's functions learn, or None if none learns from the data."""
    stateful_transforms = [node for node in formula.evaluated if has_learners(node, env)]
    if not stateful_transforms:
        return None
    studied = set(names_in(stateful_transforms))
    found = _pass(source, partial(_look_at_columns, studied, source.n_parts), formula.columns)
    root = found.root(source, studied)
    evaluator = Evaluator(
        formula.full_text, root.stand_in, env, None, parent.memory if parent else None, root
    )
    for node in formula.evaluated:
        evaluator.variable(node)
    if found.sample.is_whole:
        evaluator.memory.estimated.clear()
    return evaluator.memory


def _look_at_columns(studied: Collection[str], n_parts: int, piece: Piece) -> _Findings:
    places: dict[Hashable, int] = {}
    for name in dict.fromkeys([*piece.names, *(name for name in studied if name in piece)]):
        column = piece.column(name)
        factor = _as_levels(column) if name in studied or isinstance(column, Factor) else None
        places |= {(name, level): row for level, row in _examples(factor)}
        places |= {(name, value): row for value, row in _extremes(column)}
    return _Findings(Sample.of(piece, n_parts), ExampleRows.of(piece, places), RowCounts(0, 0, {}))


def _look_at_frame(frame_maker: FrameMaker, n_parts: int, piece: Piece) -> _Findings:
    frame, formula = frame_maker.evaluated(piece)[1], frame_maker.formula
    assert formula.response is not None
    places: dict[Hashable, int] = {"complete": 0} if frame.n_rows else {}
    weights: Any = frame.variables.get("(weights)")
    levels = {}
    absorbed = set(map(id, formula.absorbed_nodes))  # whose levels are too many to keep a row of
    nodes = formula.needed(response=True) if frame.n_rows else []
    for node in nodes:
        if id(node) in absorbed:
            continue
        value, is_response = frame.variables[node.text], node is formula.response
        if is_response:
            places |= {(node.text, number): row for number, row in _extremes(value)}
        if factor := factor_of(value) or (_as_levels(value) if is_response else None):
            places |= {(node.text, level): row for level, row in _examples(factor)}
            sums = np.bincount(factor.codes, weights if is_response else None)
            present = sums.nonzero()[0][: MAX_COLUMNS + 2].tolist()
            levels[node.text] = {factor.levels[code]: sums.item(code) for code in present}
    if frame.rows is not None:
        places = {thing: int(frame.rows[row]) for thing, row in places.items()}
    counts = RowCounts(
        piece.n_rows,
        frame.n_rows,
        frame.missing_counts,
        frame.n_outside,
        levels,
        ranges_of(formula, frame),
    )
    return _Findings(Sample.of(piece, n_parts, frame.rows), ExampleRows.of(piece, places), counts)


def _as_levels(value: Any) -> Factor | None:
    """A column as a factor, unless it is numbers that take many values."""
    if isinstance(value, Factor):
        return value
    if (
        not isinstance(value, np.ndarray)
        or len(pd.unique(value[:_FIRST_ROWS])) > _MOST_DISTINCT_AT_FIRST
    ):
        return None
    return as_factor(value)


def _examples(factor: Factor | None) -> Iterator[tuple[str, int]]:
    """Each level and a row that has it. It stops just past the most that a design can take."""
    if factor is not None:
        rows = np.full(len(factor.levels) + 1, -1)
        rows[factor.codes] = np.arange(len(factor.codes))
        for code in (rows[:-1] >= 0).nonzero()[0][: MAX_COLUMNS + 2].tolist():
            yield factor.levels[code], rows.item(code)


def _extremes(value: Any) -> Iterator[tuple[float, int]]:
    if isinstance(value, np.ndarray) and not np.isnan(numbers := as_floats(value)).all():
        for row in (np.nanargmin(numbers), np.nanargmax(numbers)):
            yield numbers.item(row), int(row)
