"""Which of a file's first rows has the names, and where the data starts."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd

from lmkit.errors import DataError, counted, warn
from lmkit.sources.files.grid import Grid
from lmkit.sources.files.numbers import MARKERS

type Row = list[str]

_NUMBER = re.compile(r"[-+−($€£¥ ]*[\d.,]*\d[\d.,'\s]*([eE][-+]?\d+)?[-)%$€£ ]*")  # noqa: RUF001
_JUDGED_ROWS = 20
_ANSWERS = {"Response", "Open-Ended Response"}  # which SurveyMonkey puts under its questions


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def find_header(head: list[Row], grid: Grid, header: int | bool, source: str) -> tuple[Row, int]:
    """The names, and how many rows come before the data."""
    if header is False:
        return [f"V{j + 1}" for j in range(len(head[0]))], 0
    line = _header_row(head, grid) + 1 if header is True else header
    if not 0 < line <= len(head):
        raise DataError(f"header={header} must be the line of the names, counted from 1.")
    names, start = head[line - 1], line
    if _is_misaligned(grid, line - 1):
        names = _without_comment_mark(names, grid, line)
    elif _lacks_a_name(head, grid, line - 1):
        names = ["", *names[:-1]]
        if not grid.quotes_text:
            _warn_of_row_names(head, grid, line, source)
    elif ids := [i for i, row in enumerate(head[line : line + 2]) if _has_survey_ids(row)]:
        start += ids[0] + 1
    elif header is True:
        names, start = _stacked(head, line - 1, source)
    names = [unicodedata.normalize("NFC", re.sub(r"\s*\n\s*", " ", name)) for name in names]
    if header is True:
        _refuse_numbers_as_names(names, head[start:], line)
        _warn_of_table_above(head[: line - 1], source)
    return names, start + _count_notes(head[start:], f"{source}, line {start + 1}")


def _is_misaligned(grid: Grid, row: int) -> bool:
    """Whether a row of a space-separated file has the wrong number of cells to be the header."""
    length = grid.lengths.get(row, grid.usual_length)
    return grid.separator == " " and grid.usual_length - length not in (0, 1)


def _without_comment_mark(names: Row, grid: Grid, line: int) -> Row:
    """The names without the '#' that NumPy's savetxt puts before them."""
    count = grid.lengths[line - 1]
    if names[0] != "#" or count != grid.usual_length + 1:
        raise DataError(
            f"line {line} has {counted(count, 'name')} for {grid.usual_length} columns. Put any "
            "name or cell that holds a space in quotes, or give the line of the names as header=."
        )
    return [*names[1:], ""]


def _has_survey_ids(row: Row) -> bool:
    """Whether it is the row of ids that Qualtrics puts under the names and the questions."""
    return any(cell.startswith('{"ImportId"') for cell in row)


def _stacked(head: list[Row], main: int, source: str) -> tuple[Row, int]:
    """Join blank or repeated names to the rows above or below, if that makes them distinct."""
    used = [j for j in range(len(head[main])) if any(row[j] for row in head[main + 1 :])]

    def are_distinct(names: Row) -> bool:
        named = [names[j] for j in used if names[j] or j]  # row names may have none
        return all(named) and len(set(named)) == len(named)

    top, end, names = main, main + 1, head[main]
    if are_distinct(names):
        return names, end
    while end < main + 3 and (
        _is_subheader(head[end:]) or _supplies_missing_names(head[main:], end - main)
    ):
        end += 1
    while not are_distinct(names := _joined(head[top:end], main - top)):
        if top == 0 or end - top >= 3 or not any(head[top - 1][1:]):
            return head[main], main + 1
        top -= 1
    example = next(names[j] for j in used[::-1] if names[j] != head[main][j])
    warn(f"{source}: lines {top + 1} to {end} are joined into names such as {example!r}.")
    return names, end


def _is_subheader(rows: list[Row]) -> bool:
    """Whether the first has words or years above columns of other numbers."""
    if len(rows) < 3 or any(is_number(cell) and not is_year(cell) for cell in rows[0]):
        return False
    below = rows[1:] if _numeric_columns(rows[1:]) else rows[2:]
    pairs = [(rows[0][j], below[0][j]) for j in _numeric_columns(below)]
    return any(cell.lower() not in MARKERS and not is_year(under) for cell, under in pairs)


def _supplies_missing_names(rows: list[Row], count: int) -> bool:
    """Whether the row after these few has a cell wherever they leave a column with no name.

    It is no record if it alone lacks the first cell, or has no other cells, as pandas writes the
    names of row labels.
    """
    below = [row for row in rows[count + 1 :] if any(row)]
    if len(below) < 2:
        return False
    named, own = (np.array(rows[:count]) != "").any(axis=0), np.array(rows[count]) != ""
    filled = np.array([list(map(bool, row)) for row in below])
    used = np.flatnonzero(filled.any(axis=0))
    unnamed = used[~named[used]]
    lacks_a_key = not own[used[0]] and filled[:, used[0]].all()
    names_labels = not ((own & named).any() or _comes_again(rows[count], below))
    return bool(len(unnamed) and own[unnamed].all() and (lacks_a_key or names_labels))


def _joined(rows: list[Row], main: int) -> Row:
    """A cell of an upper row spans the blanks to its right."""
    spread = [pd.Series(row).replace("", None).ffill().fillna("") for row in rows[:-1]]
    names, own = [], rows[main]
    for j, parts in enumerate(zip(*spread, rows[-1], strict=True)):
        spans = main < len(spread) and own[j + 1 : j + 2] == [""]
        stands_alone = own[j] and own.count(own[j]) == 1 and not spans
        names.append(own[j] if stands_alone else "_".join(dict.fromkeys(filter(None, parts))))
    return names


def _warn_of_table_above(rows: list[Row], source: str) -> None:
    lines = [i + 1 for i, row in enumerate(rows) if _is_record(row)]
    if len(lines) > 1:
        warn(
            f"{source}: lines {lines[0]} to {lines[-1]} look like another table, and are left out. "
            "To read that one, give the line of its names as header=."
        )


def _is_record(row: Row) -> bool:
    return not _is_remark(row) and sum(map(bool, row)) > 1 and any(map(is_number, row))


def _is_remark(row: Row) -> bool:
    return row[0].startswith("#") or row[0].endswith(":")


def is_another_header(row: Row, below: Row, first: list[Row]) -> bool:
    """Whether a row has names where a table that starts with these rows has numbers."""
    columns = _numeric_columns(first)
    words = [j for j in columns if row[j].lower() not in MARKERS]
    words = [j for j in words if not (is_year(row[j]) and is_year(first[0][j]))]
    if not words or sum(map(bool, row)) < 2 or any(row[j][0] in "<>" for j in words):
        return False
    if len({row[j] for j in words}) == 1 < sum(is_number(below[j]) for j in columns):
        return False  # one word for several columns stands in for their values
    return not _is_data(row, first)


def _lacks_a_name(head: list[Row], grid: Grid, row: int) -> bool:
    """Whether the row is one cell short, as R's write.table leaves a header above row names."""
    last = grid.usual_length - 1
    return grid.lengths.get(row) == last and any(below[last] for below in head[row + 1 :])


def _warn_of_row_names(head: list[Row], grid: Grid, line: int, source: str) -> None:
    rows = [row for row in head[line:] if any(row)]
    if grid.separator == "," and all(len(row) == 2 and row[1].isdigit() for row in rows):
        raise DataError(
            f"{','.join(rows[0])!r} on line {line + 1} could be one number or two. Give "
            "decimal=',' for one, or name the first column."
        )
    warn(
        f"{source}: line {line} has one name too few, so the first column is taken for row names. "
        "If that line is a title, give the next as header=. If it lacks its last name, add it."
    )


def _header_row(head: list[Row], grid: Grid) -> int:
    """The first row to fill most columns, unless its neighbours show that to be wrong.

    The first column does not count, since titles use it.
    """
    has_numbers_next = len(head) > 1 and any(map(is_number, head[1]))
    is_title = grid.usual_length == 2 and not (len(head) > 1 and is_number(head[1][0]))
    if _lacks_a_name(head, grid, 0) and (grid.quotes_text or (has_numbers_next and not is_title)):
        return 0
    filled = np.fromiter(map(bool, chain.from_iterable(head)), bool).reshape(len(head), -1)
    counts = filled.sum(axis=0)
    used = np.flatnonzero(counts > counts.max() / 2)
    used = used if len(used) > 1 else np.flatnonzero(counts)
    judged = used[1:] if len(used) > 1 else used
    shares = filled[:, judged].mean(axis=1)
    row, *later = np.flatnonzero(shares > 0.5).tolist() or [int(filled.any(axis=1).argmax())]
    if row and shares[row - 1] and _is_data(head[row], head[row + 1 :]):
        return row - 1  # the header leaves some columns with no name
    for other in later:
        if _is_data(head[other], head[other + 1 :]) and not head[other][0].endswith(":"):
            break
        is_remark = _is_remark(head[row])
        is_apart = not filled[row:other].any(axis=1).all()
        if (
            is_remark
            or _is_misaligned(grid, row)
            or (is_apart and _numeric_columns(head[other + 1 :]))
        ):
            row = other
    return int(row)


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether it has a number that is no year, or a cell that comes again in its column."""
    has_number = any(is_number(cell) and not is_year(cell) for cell in row)
    return has_number or _comes_again(row, below)


def _comes_again(row: Row, below: Sequence[Row]) -> bool:
    return any(
        cell and cell in rest for cell, *rest in zip(row, *below[:_JUDGED_ROWS], strict=True)
    )


def is_year(cell: str) -> bool:
    return cell.isdecimal() and len(cell) == 4 and 1800 <= int(cell) <= 2200


def _numeric_columns(rows: Sequence[Row]) -> list[int]:
    columns = zip(*rows[:_JUDGED_ROWS], strict=True)
    cells = ([cell for cell in column if cell.lower() not in MARKERS] for column in columns)
    return [j for j, known in enumerate(cells) if known and all(map(is_number, known))]


def _refuse_numbers_as_names(names: Row, rows: list[Row], line: int) -> None:
    """Years, or positions that go up in even steps, are names all the same."""
    if not any(map(is_number, names)):
        return
    cells = [names[j] for j in _numeric_columns(rows) if names[j].lower() not in MARKERS]
    if not (cells and all(map(is_number, cells))):
        return
    values = [int(cell) for cell in cells] if all(map(str.isdecimal, cells)) else [-1]
    are_even = len(values) > 2 and len(set(np.diff(values))) == 1
    are_labels = (all(map(is_year, cells)) or are_even) and not _comes_again(names, rows)
    if not (are_labels or values == list(range(len(values)))):
        raise DataError(
            f"line {line} holds numbers, such as {cells[0]!r}, where the names should be. Give "
            f"header=False if it is data, or else the line of the names, as in header={line}."
        )


def _count_notes(rows: list[Row], where: str) -> int:
    """How many first rows, of two at most, have words and no numbers above columns of numbers."""
    if len(rows) > 2 and not rows[0][0] and rows[1][0] and _has_years_above_numbers(rows):
        warn(f"{where} has years above the numbers, and is left out as part of the header.")
        return 1
    for count in (2, 1):
        if len(rows) < count + 2 or any(
            _is_record_above(row, rows[count:]) for row in rows[:count]
        ):
            continue
        columns = _numeric_columns(rows[count:])
        cells = ([row[j] for j in columns] for row in rows[:count])
        words = [[c for c in row if c.lower() not in MARKERS and c[0] not in "<>"] for row in cells]
        if count == 1 and not rows[0][0] and (kinds := sorted(_ANSWERS.intersection(rows[0]))):
            words = [kinds]
        if all(_are_notes(found, len(columns)) for found in words):
            also = " with the next" if count == 2 else ""
            warn(
                f"{where} has words above the numbers, such as {words[0][0]!r}, and is left out"
                f"{also}, as units or notes. If it has the names, give "
                "that line as header=."
            )
            return count
    return 0


def _is_record_above(row: Row, below: list[Row]) -> bool:
    return any(map(is_number, row)) or _comes_again(row, below)


def _has_years_above_numbers(rows: list[Row]) -> bool:
    columns = _numeric_columns(rows[1:])
    return bool(columns) and all(is_year(rows[0][j]) and not is_year(rows[1][j]) for j in columns)


def _are_notes(words: list[str], n_columns: int) -> bool:
    is_question = n_columns == 1 and any(word.endswith("?") for word in words)
    is_known = any(word[0] in "([$€£%°" or word in _ANSWERS for word in words)
    return len(words) > 1 or is_question or is_known
