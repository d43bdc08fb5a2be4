"""A sheet of a workbook as a grid of text."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lmkit.errors import DataError, listing, suggestion, warn
from lmkit.sources.files.grid import Batch, Grid, build_cells

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def parse_workbook(path: Path, sheet: str | int | None, decimal: object) -> Grid:
    """By default, the first sheet in view that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        has_merges = path.suffix.lower() != ".ods"  # which calamine does not report
        load = partial(book.get_sheet_by_name, load_merged_cells=has_merges)
        if sheet is None:
            chosen = _first_table(book, load, path.name)
        elif sheet in names or str(sheet) in map(str, range(len(names))):
            chosen = load(str(sheet) if sheet in names else names[int(sheet)])
        else:
            raise DataError(f"no sheet {sheet!r}. {suggestion(str(sheet), names, 'sheets')}")
        rows = chosen.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise DataError(f"it cannot be opened as a workbook ({error}). Save it again.") from None
    ranges = chosen.merged_cell_ranges if has_merges else []
    merged = [(left, top + 1, end + 1) for (top, left), (end, _) in ranges]
    mark = "," if decimal == "," else "."
    cells = build_cells([[_as_text(value, mark) for value in row] for row in rows])
    return Grid([Batch(cells, np.arange(len(cells)) + 1)], merged=merged)


def _first_table(book: Any, load: Callable[[str], Any], source: str) -> Any:
    from python_calamine import SheetVisibleEnum

    shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = list(map(load, shown or book.sheet_names))
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1]
    chosen = (tables or sheets)[0]
    if others := listing(repr(other.name) for other in tables[1:]):
        warn(f"{source}: read the sheet {chosen.name!r}. For {others}, give sheet=.")
    if not tables and (hidden := listing(repr(n) for n in book.sheet_names if n not in shown)):
        warn(f"{source}: read the sheet {chosen.name!r}. For the hidden {hidden}, give sheet=.")
    return chosen


def _as_text(value: Any, mark: str) -> str:
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        # A stored 1.811 could be misread as 1811, and 1.8110 cannot.
        has_three_decimals = text[-4:-3] == "." and text[-3:].isdigit()
        return text.replace(".", mark) + ("0" if has_three_decimals else "")
    if isinstance(value, timedelta):
        return f"{'-' * (value.days < 0)}PT{abs(value).total_seconds():.3f}S"  # as in ISO 8601
    return "#VALUE!" if type(value).__name__ == "CellError" else str(value)
