"""Finding the table in a grid of cells: its rows and columns, less any blanks, notes and totals."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lmkit.arrays import AnyIndex, Ints, Mask
from lmkit.errors import DataError, counted, listing, warn
from lmkit.sources.files.delimited import build_open_quote_error
from lmkit.sources.files.footer import iter_first_table
from lmkit.sources.files.grid import (
    HEAD_ROWS,
    SAMPLE_ROWS,
    Batch,
    Grid,
    concat_batches,
    map_batches,
    set_width,
    take_first_rows,
)
from lmkit.sources.files.header import Row, find_header, is_number, is_year
from lmkit.sources.files.options import ReadOptions
from lmkit.sources.files.totals import TAIL_ROWS, Matcher, find_labels, find_totals

_ROW_NAMES = ("", "Unnamed: 0", "rownames", "row.names")


class Layout(NamedTuple):
    names: list[str]  # of the columns, which end with the `empty` ones
    empty: list[str]  # the columns that have a name and no cell
    row_labels: AnyIndex
    sample: Batch  # the first rows
    has_gaps: bool  # whether lines between the rows are left out
    separator: str
    quotes_text: bool


def find_table(grid: Grid, options: ReadOptions, source: str) -> tuple[Layout, Iterable[Batch]]:
    """Return the table's layout, and batches that have only its rows and columns."""
    head = _read_head(grid, HEAD_ROWS + (0 if options.header is True else options.header))
    names, start = find_header(head, grid, options.header, source)
    header_row = head[start - 1] if start else []
    body = map_batches(partial(_select_body, start, len(names), grid.merged), grid.batches)
    names = [*names, ""]
    first_table = iter_first_table(body, take_first_rows(body, 20), header_row, source)
    survey = _survey_rows(first_table, header_row, grid)
    end = survey.tail.lines.max(initial=0)
    body = map_batches(lambda batch: batch[: batch.lines.searchsorted(end, "right")], body)
    if survey.has_labels and options.totals != "keep":
        totals = _find_total_lines(body, survey.tail, names, options, grid, source)
        body = map_batches(lambda batch: batch[~np.isin(batch.lines, totals)], body)
        survey = _survey_rows(body, header_row, grid) if totals else survey
    used = [
        j for j, name in enumerate(names) if j in survey.used or (name and not survey.row_count)
    ]
    _check_lengths(grid, survey.irregular_lines, names, used, source)
    empty = [j for j, name in enumerate(names) if name and j not in used]
    index: AnyIndex = pd.RangeIndex(survey.row_count)
    if survey.row_count and names[used[0]] in _ROW_NAMES:
        cells = pa.chunked_array([c for batch in body for c in batch.cells[used[0]].chunks])
        if len(cells.unique()) == len(cells):
            index, used = _build_index(cells), used[1:]
    columns = [*used, *empty]
    body = map_batches(lambda batch: Batch(batch.cells.select(columns), batch.lines), body)
    sample, labels = take_first_rows(body, SAMPLE_ROWS), [names[j] or f"V{j + 1}" for j in columns]
    for name, column in zip(labels[:2], sample.cells, strict=False):
        _warn_of_merged_labels(column, name)
    has_gaps = bool(len(sample) and survey.tail.lines[-1] - sample.lines[0] >= survey.row_count)
    separator, quotes_text = grid.separator, grid.quotes_text
    return Layout(
        labels, labels[len(used) :], index, sample, has_gaps, separator, quotes_text
    ), body


def _read_head(grid: Grid, row_count: int) -> list[Row]:
    head = take_first_rows(grid.batches, row_count)
    if grid.separator:  # longer rows further down must not widen it
        lengths = (grid.lengths.get(row, 0) for row in range(len(head)))
        head = Batch(set_width(head.cells, max(grid.usual_length, *lengths)), head.lines)
    if not any(map(any, rows := head.to_rows())):
        raise DataError("it is empty.")
    return rows


def _select_body(
    start: int, width: int, merged: Sequence[tuple[int, int, int]], batch: Batch
) -> Batch:
    """Select the rows below line `start` that are not blank. Cells past `width` become one."""
    batch = batch[batch.lines.searchsorted(start, "right") :]
    columns = set_width(batch.cells, max(batch.cells.num_columns, width + 1)).columns
    if len(columns) > width + 1:
        columns[width:] = [pc.binary_join_element_wise(*columns[width:], "")]
    is_blank = _is_blank(columns[0]).copy()
    for column in columns[1:]:
        if len(rows := np.flatnonzero(is_blank)):
            is_blank[rows] = _is_blank(column.take(rows))
    batch = Batch(pa.table(columns, names=list(map(str, range(width + 1)))), batch.lines)[~is_blank]
    cells, source_rows = batch.cells, dict[int, Ints]()
    for j, first, last in merged:  # a cell that is merged down a column holds for each of its rows
        top, end = batch.lines.searchsorted([first, last + 1])
        if end - top > 1 and batch.lines[top] == first and j < width:
            source_rows.setdefault(j, np.arange(len(batch)))[top:end] = top
    for j, rows in source_rows.items():
        cells = cells.set_column(j, str(j), cells[j].take(rows))
    return Batch(cells, batch.lines)


def _is_blank(column: pa.ChunkedArray) -> Mask:
    return np.asarray(pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(False), bool)


class _Survey(NamedTuple):
    row_count: int
    used: set[int]  # the columns that are not blank throughout
    irregular_lines: list[int]  # those with an unusual number of cells
    has_labels: bool  # such as "Total"
    tail: Batch


def _survey_rows(batches: Iterable[Batch], header_row: Row, grid: Grid) -> _Survey:
    row_count, used, irregular_lines, has_labels = 0, set[int](), list[int](), False
    tail: list[Batch] = []
    for batch in batches:
        _refuse_repeated_header(batch, header_row)
        row_count += len(batch)
        for j, column in enumerate(batch.cells if len(batch) else ()):
            first = column[0].as_py()
            if j not in used and (first is None or first.strip() or not _is_blank(column).all()):
                used.add(j)
        irregular_lines += batch.lines[np.isin(batch.lines - 1, list(grid.lengths))].tolist()
        has_labels = has_labels or bool(find_labels(batch).any())
        tail = [concat_batches([*tail, batch[-TAIL_ROWS:]])[-TAIL_ROWS:]]
    return _Survey(row_count, used, irregular_lines, has_labels, tail[0])


def _refuse_repeated_header(batch: Batch, names: Row) -> None:
    named = [j for j, name in enumerate(names) if name and not is_number(name)]
    if len(named) < 2 or not len(batch):
        return
    indices = pc.indices_nonzero(pc.equal(batch.cells[named[-1]], names[named[-1]]))[:HEAD_ROWS]
    for index in indices.to_pylist():
        (row,) = batch[index : index + 1].to_rows()
        if [row[0].lstrip("\ufeff"), *row[1:-1]] == names:
            raise DataError(
                f"line {batch.lines[index]:,} has the names again. Delete it if the rows below "
                "belong to the same table, or put a blank line above it if they are another."
            )


def _find_total_lines(
    body: Iterable[Batch], tail: Batch, names: Row, options: ReadOptions, grid: Grid, source: str
) -> list[int]:
    marks = {
        j: options.get_decimal_mark(name)
        for j, name in enumerate(names)
        if name not in options.text and (j or name not in _ROW_NAMES)
    }
    sample = take_first_rows(body, SAMPLE_ROWS)
    matcher = Matcher(sample, marks, not grid.separator)
    proven, unclear = find_totals(body, sample, tail, matcher, options.totals == "drop")
    if unclear and options.totals is None:
        batches = (batch[batch.lines == unclear[0]] for batch in body)
        (row,) = next(filter(len, batches)).to_rows()
        raise DataError(
            f"line {unclear[0]:,}, {', '.join(filter(None, row))[:60]!r}, is labeled as a total or "
            "a mean, and its numbers do not show whether it is one. Give totals='drop' to leave "
            "out such rows, or totals='keep' to read them as data."
        )
    if lines := sorted({*proven, *unclear}):
        others = listing((f"{line:,}" for line in lines[1:]), 3)
        warn(
            f"{source}: line {lines[0]:,} sums up the rows above, and is left out"
            + (f", as are the like on line {others}." if others else ".")
        )
    return lines


def _build_index(cells: Any) -> AnyIndex:
    labels: AnyIndex = pd.Index(cells.fill_null("NA").to_pandas()).rename(None).str.strip()
    return labels.astype("int64") if labels.str.fullmatch(r"0|[1-9]\d{0,17}").all() else labels


def _warn_of_merged_labels(column: pa.ChunkedArray, name: str) -> None:
    """Warn of labels that each stand above a run of blanks, as merged cells do in a CSV file."""
    if len(column) < 4 or column[1].as_py() != "" or not column[0].as_py():
        return
    rows = np.flatnonzero(~_is_blank(column))
    labels = [cell or "NA" for cell in column.take(rows[:HEAD_ROWS]).to_pylist()]
    are_apart = len(rows) > 1 and np.diff(rows).mean() >= 2
    if are_apart and not any(is_number(cell) and not is_year(cell) for cell in labels):
        warn(
            f"{name} has {labels[0]!r} and then blanks, as merged cells leave, and those are read "
            f"as missing. If a label holds for the rows below it, use frame[{name!r}].ffill()."
        )


def _check_lengths(grid: Grid, lines: list[int], names: Row, used: list[int], source: str) -> None:
    """A row with a cell too many or too few is misaligned, unless those columns are empty."""
    if not (lengths := {line: grid.lengths[line - 1] for line in lines}):
        return
    if open_quotes := [line for line in lines if line - 1 in grid.open_quote_rows]:
        raise build_open_quote_error(open_quotes[0])
    width = max(grid.usual_length, 1 + max(j for j, name in enumerate(names) if name or j == 0))
    if used[-1] >= width:
        line = next(line for line, length in lengths.items() if length > used[-1])
        raise DataError(
            f"line {line:,} has {lengths[line]} cells, where the others have {width}. If a cell "
            f"holds a {grid.separator!r}, put it in quotes. Or give separator=."
        )
    if short := [f"{line:,}" for line, length in lengths.items() if length <= used[-1]]:
        warn(
            f"{source}: the last cells of {counted(len(short), 'line')} are absent, and are read "
            f"as missing. See that no cell before them was lost, on line {listing(short, 3)}."
        )
