"""Where a table ends: above a second table, or above its notes."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from lmkit.errors import warn
from lmkit.sources.files.grid import Batch, concat_batches
from lmkit.sources.files.header import Row, is_another_header, is_number
from lmkit.sources.files.numbers import MARKERS

_MAX_GAPS = 200  # that are examined for the start of a second table
_MAX_NOTE_ROWS, _LOOKAHEAD_ROWS = 100, 6
_CAPTION = re.compile(r"```|[-_=]{3,}$|(sources?|(foot)?notes?|quelle|fuente)\s*:", re.IGNORECASE)
_SENTENCE = re.compile(r"(\S+ ){2,}\w{3,}\.$|.*\n")
_NOTE_MARK = re.compile(  # which a record's label can have too
    r"#\s|[*†‡©]|[(\[]?\w[)\]](\s|$)|.*:$|(sources?|(foot)?notes?)$", re.IGNORECASE
)


def iter_first_table(
    batches: Iterable[Batch], examples: Batch, names: Row, source: str
) -> Iterator[Batch]:
    """Yield the rows of the table that starts with `examples`. Blank rows are gaps in `lines`."""
    window, examined_lines, title_warnings = examples[:0], [0], list[str]()
    for batch in chain(batches, [None]):
        window = window if batch is None else concat_batches([window, batch])
        ready_lines = window.lines if batch is None else window.lines[:-_LOOKAHEAD_ROWS]
        gaps = np.flatnonzero(np.diff(ready_lines) > 1) + 1
        gaps = gaps[window.lines[gaps] > examined_lines[-1]][: _MAX_GAPS + 1 - len(examined_lines)]
        for gap in gaps.tolist():
            examined_lines.append(window.lines[gap])
            above = examples[examples.lines < window.lines[gap]].to_rows()
            below = window[gap : gap + _LOOKAHEAD_ROWS]
            if line := _find_header_line(below, above, names, title_warnings):
                warn(
                    f"{source}: read the table that ends on line {window.lines[gap - 1]:,}. For "
                    f"the one below it, give header={line}."
                )
                window, batch = window[:gap], None
                break
        if batch is None:
            break
        held_count = min(len(window), _MAX_NOTE_ROWS + _LOOKAHEAD_ROWS)
        yield window[: len(window) - held_count]
        window = window[len(window) - held_count :]
    for message in title_warnings[:1]:
        warn(f"{source}: {message}")
    yield window[: len(window) - _count_notes(window[-_MAX_NOTE_ROWS:], examples, source)]


def _find_header_line(below: Batch, above: list[Row], names: Row, warnings: list[str]) -> int:
    """Return the line of a second table's header among the rows `below` a gap, or 0."""
    rows = below.to_rows()
    for index, row in enumerate(rows[:-1]):
        if list(filter(None, row)) == list(filter(None, names)) or is_another_header(
            row, rows[index + 1], above
        ):
            return 0 if _is_marked(next(filter(None, row))) else int(below.lines[index])
        if sum(map(bool, row)) > 1:
            if index and not is_number(title := "".join(rows[0])) and any(map(is_number, row)):
                warnings.append(
                    f"line {below.lines[0]:,} has only {title!r}, like a title. The rows below it "
                    "have no header, and are read as more of the table. If they are not, delete "
                    "them."
                )
            break
    return 0


def _is_marked(cell: str) -> bool:
    return bool(_CAPTION.match(cell) or _NOTE_MARK.match(cell))


def _count_notes(tail: Batch, head: Batch, source: str) -> int:
    """Count the last rows that cannot be records, from the first that is evidently a note."""
    examples = head.to_rows()
    if len(tail) < 2 or (width := sum(map(bool, examples[0]))) < 2:
        return 0
    key = next(j for j, cell in enumerate(examples[0]) if cell)
    values = (
        [c for c in column if c.lower() not in MARKERS] for column in zip(*examples, strict=True)
    )
    numeric = [j for j, cells in enumerate(values) if cells and is_number(cells[0])]
    gaps = np.flatnonzero(np.diff(tail.lines) > 1) + 1
    note_count, warning, are_all_prose = 0, "", True
    for index in range(len(tail) - 1, 0, -1):
        (row,) = tail[index : index + 1].to_rows()
        label, cells = row[key], list(filter(None, row))
        labels = [x[key] for x in examples[: head.lines.searchsorted(tail.lines[index])]]
        words = [row[j] for j in numeric if re.search(r"[^\W\d]{2}", row[j])]
        words = [cell for cell in words if cell.lower() not in MARKERS and not is_number(cell)]
        prose = {cell for cell in words if " " in cell}
        is_record = any(is_number(row[j]) for j in numeric if j != key or not prose) or (
            numeric in ([], [key]) and not prose and len(cells) >= width
        )
        is_caption = _CAPTION.match(label) and not any(map(_CAPTION.match, labels[:1]))
        if is_record and not is_caption:
            break
        # A blank row sets notes apart only if there is none between the records.
        is_apart = gaps[:1].tolist() == [index] or (index in gaps and " " in label)
        is_apart &= label not in labels
        is_lone = len(cells) == 1 and not is_number(label)
        are_all_prose &= bool(is_lone or words or " " in "".join(cells[1:]))
        is_marked = _is_marked(label) and not any(map(_is_marked, labels))
        is_sentence = _SENTENCE.match(label) and not any(" " in x for x in labels[:1])
        is_remark = is_lone and (label in prose or is_sentence)
        is_remark = is_remark or (len(prose) > 1 and (" " in label or key in numeric))
        if (
            is_caption
            or (is_apart and (is_lone or prose or is_marked))
            or (are_all_prose and (is_marked or is_remark))
        ):
            note_count = len(tail) - index
            is_evident = is_apart if is_record else is_caption or (is_marked and is_apart)
            is_evident = is_evident or (is_lone and " " in cells[0])
            warning = "" if is_evident else f"line {tail.lines[index]:,}, {label!r},"
    if warning:
        warn(f"{source}: the table ends above {warning} which is read as a note.")
    return note_count
