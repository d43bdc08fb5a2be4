"""A text file or a workbook as a table, whose columns are interpreted when they are used."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from lmkit.arrays import AnyIndex, Ints
from lmkit.errors import warn
from lmkit.sources.columns import Column, read_column
from lmkit.sources.files.codes import as_spelt, has_zeros, might_be_codes, two_spellings
from lmkit.sources.files.delimited import parse_delimited
from lmkit.sources.files.grid import Batch
from lmkit.sources.files.layout import Layout, find_table
from lmkit.sources.files.numbers import find_decimal_marks
from lmkit.sources.files.options import ReadOptions
from lmkit.sources.files.values import Reading, read_values
from lmkit.sources.files.workbook import WORKBOOKS, parse_workbook
from lmkit.sources.table import TableOnDemand, Use


class ColumnReader:
    """Interprets the cells of a column, in the context of the options and of the other columns."""

    def __init__(self, layout: Layout, options: ReadOptions) -> None:
        self.layout, self.options = layout, options

    def describe_column(
        self, position: int, lines: Ints, counts: Ints | None = None, *, is_for_model: bool = False
    ) -> Reading:
        name, options = self.layout.names[position], self.options
        return Reading(
            name,
            lines,
            counts,
            self.layout.sample.cells[position],
            options.get_decimal_mark(name),
            self._usual_decimal,
            self._doubts_commas,
            options.day_first,
            options.missing,
            name in options.text,
            self.layout.quotes_text,
            is_for_model,
        )

    def _usual_decimal(self, seen: str) -> str | None:
        """The decimal mark of a column such as 1,811 or 1.811, if the rest of the file shows it."""
        separator = self.layout.separator
        if len(self._marks) == 1:
            (mark,) = self._marks
            # Where commas must be quoted, a bare 1.811 may well be another hand's decimal.
            return None if (mark, seen, separator) == (",", ".", ",") else mark
        return "." if seen == "." and separator != ";" and not self._marks else None

    def _doubts_commas(self, n_lists: int) -> bool:
        """Whether the rest of the file speaks against decimal commas in a column such as 1,3."""
        points, commas, separator = self._marks["."], self._marks[","], self.layout.separator
        if separator == ";":
            return points > commas or (points == commas and n_lists > 0)
        if not separator:  # a workbook stores its numbers, whatever mark it shows
            return n_lists > 0
        return points >= commas or (n_lists > 1 and separator == "," and commas == 1)

    @cached_property
    def _marks(self) -> Counter[str]:
        """How many columns show each decimal mark."""
        return Counter(m for cells in self.layout.sample.cells for m in find_decimal_marks(cells))


def read_cells(cells: Any, reading: Reading, *, is_factor: bool = False) -> Any:
    """Return a column's values. `is_factor` says that a formula uses it for its levels."""
    values, name = read_values(cells, reading), reading.name
    if values.dtype.kind in "if" and might_be_codes(cells) and (pair := two_spellings(cells)):
        if not is_factor:
            warn(
                f"{name} has both {pair[0]!r} and {pair[1]!r}, so it is read as codes, which "
                f"stay apart. If they are the same number, write as.numeric({name})."
            )
        return as_spelt(cells, values)
    return values


def restore_codes(cells: Any, values: Any, reading: Reading) -> Any:
    """Return a column that was text in the fit, though these rows may have only 07 or NA."""
    if values.dtype.kind not in "if":
        return values
    if pd.isna(values).all():
        return read_values(cells, reading._replace(is_text=True))
    return as_spelt(cells, values) if has_zeros(cells) else values


class Spreadsheet(TableOnDemand):
    """The rows of a whole file, or a batch of them that starts at the row index `start`."""

    def __init__(self, reader: ColumnReader, batch: Batch, start: int = 0) -> None:
        self._reader, self._cells, self._start = reader, batch.cells, start
        self._spelled_levels: dict[int, Any] = {}
        super().__init__(reader.layout.names, len(batch))
        self.empty = reader.layout.empty
        self.names = self.names[: len(self.names) - len(self.empty)]  # a dot skips the empty ones
        self._lines, self.lines = batch.lines, batch.lines if reader.layout.has_gaps else None

    @cached_property
    def index(self) -> AnyIndex:
        return self._reader.layout.row_labels[self._start : self._start + self.n_rows]

    def _read(self, position: int) -> Any:
        reading = self._reader.describe_column(position, self._lines, is_for_model=bool(self.use))
        is_factor = bool(self.use and reading.name in self.use.levels)
        return read_cells(self._cells[position], reading, is_factor=is_factor)

    def for_use(self, use: Use) -> Self:
        """Numbers that are used as levels stay apart wherever their spellings do."""
        table, columns = super().for_use(use), {}
        for name in filter(self._positions.__contains__, use.levels):
            cells, values = self._cells[position := self._positions[name]], table.series(name)
            if values.dtype.kind in "if" and position not in self._spelled_levels:
                self._spelled_levels[position] = two_spellings(cells) and as_spelt(cells, values)
            if (spelled := self._spelled_levels.get(position)) is not None:
                columns[position] = pd.Series(spelled, self.index, name=name)
        if not columns:
            return table
        return self._twin(use=use, _columns=self._columns | columns, _cached_columns={})

    def codes(self, name: str) -> Column:
        if name not in self._positions:
            return super().codes(name)
        reading = self._reader.describe_column(position := self._positions[name], self._lines)
        values = restore_codes(self._cells[position], self.series(name), reading)
        return read_column(pd.Series(values, name=name))

    def as_written(self, name: str) -> Any:
        return pd.array(self._cells[self._positions[name]].fill_null("NA"), "str")


def open_cells(
    path: Path, options: ReadOptions, *, is_streamed: bool = False
) -> tuple[ColumnReader, Iterable[Batch]]:
    if path.suffix.lower() in WORKBOOKS:
        grid = parse_workbook(path, options.sheet, options.decimal)
    else:
        grid = parse_delimited(path, options, is_streamed)
    layout, batches = find_table(grid, options, path.name)
    reader = ColumnReader(layout, options)
    by_column: Collection[str] = options.decimal if isinstance(options.decimal, Mapping) else ()
    for name in [*by_column, *options.text] if options.requires_columns else ():
        Spreadsheet(reader, layout.sample).require(name)
    return reader, batches
