"""Uninterpreted cells, in batches of rows.

A file that is read whole is a list of one batch. A streamed file is parsed again at each iteration.
Every rule of the reader is a pass over batches, so it is the same rule for both.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from lmkit.arrays import Ints

HEAD_ROWS = 200  # that are searched for the header
SAMPLE_ROWS = 1000  # that show what each column is likely to hold


@dataclass(frozen=True)
class Batch:
    """Columns of text, where a null is an unquoted NA, and each row's line number from 1.

    A cell with line breaks counts as one line.
    """

    cells: pa.Table
    lines: Ints

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: Any) -> Batch:
        """Select rows by a slice, a mask or indices."""
        if isinstance(rows, slice):
            return Batch(self.cells[rows], self.lines[rows])
        if rows.dtype != bool:
            return Batch(self.cells.take(rows), self.lines[rows])
        return self if rows.all() else Batch(self.cells.filter(rows), self.lines[rows])

    def to_rows(self) -> list[list[str]]:
        columns = [["NA" if c is None else c.strip() for c in x.to_pylist()] for x in self.cells]
        return list(map(list, zip(*columns, strict=True)))


@dataclass(frozen=True)
class BatchStream:
    iterate: Callable[[], Iterator[Batch]]

    def __iter__(self) -> Iterator[Batch]:
        return self.iterate()


@dataclass
class Grid:
    """`lengths` and `open_quote_rows` are by row index, and grow as the batches are parsed."""

    batches: Iterable[Batch] = ()
    separator: str = ""  # empty for a workbook
    usual_length: int = 0
    quotes_text: bool = False  # as R does, so that an unquoted NA is missing
    lengths: dict[int, int] = field(default_factory=dict)  # where not `usual_length`
    open_quote_rows: set[int] = field(default_factory=set)  # short, and ending in several lines
    merged: Sequence[tuple[int, int, int]] = ()  # a column, and its first and last line


def map_batches(function: Callable[[Batch], Batch], batches: Iterable[Batch]) -> Iterable[Batch]:
    if isinstance(batches, list):
        return list(map(function, batches))
    return BatchStream(lambda: map(function, batches))


def concat_batches(batches: Iterable[Batch]) -> Batch:
    """Join batches, and pad the narrower ones with blank cells."""
    batches = list(batches)
    width = max(batch.cells.num_columns for batch in batches)
    cells = pa.concat_tables(set_width(batch.cells, width) for batch in batches)
    return Batch(cells, np.concatenate([batch.lines for batch in batches]))


def take_first_rows(batches: Iterable[Batch], count: int) -> Batch:
    parts: list[Batch] = []
    for batch in batches:
        parts.append(batch[: count - sum(map(len, parts))])
        if sum(map(len, parts)) == count:
            break
    return concat_batches(parts)


def set_width(cells: pa.Table, width: int) -> pa.Table:
    if cells.num_columns == width:
        return cells
    padding = [pa.repeat("", len(cells))] * (width - cells.num_columns)
    return pa.table([*cells.columns[:width], *padding], names=list(map(str, range(width))))


def build_cells(rows: list[list[str]]) -> pa.Table:
    columns = zip_longest(*rows, fillvalue="")
    return pa.table({str(j): pa.array(cells, pa.string()) for j, cells in enumerate(columns)})
