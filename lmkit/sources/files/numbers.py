"""How numbers and missing values are spelled in cells."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmkit.arrays import Floats, Mask
from lmkit.sources.files.grid import SAMPLE_ROWS
from lmkit.threads import in_threads

# Among numbers or dates, the markers mean that there is no value. The errors do so among text too.
ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#SPILL!")
MARKERS = {
    *("", ".", "..", "...", "-", "--", "\u2013", "\u2014", "?", ":"),
    *("na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "missing", "#n/a", "#na", "#nv"),
    *map(str.lower, ERRORS),
}
SYMBOLS = "$€£¥₹%"
_MIN_THREADED_CELLS = 50_000
_THOUSANDS_MARKS = " '\u00a0\u202f\u2019"  # which can go with either decimal mark


def match_cells(cells: Any, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$").fill_null(False), bool)


def is_marker(cells: Any) -> Mask:
    return np.asarray(pc.is_in(pc.utf8_lower(cells), pa.array(MARKERS, pa.string())), bool)


def build_number_pattern(decimal: str) -> str:
    mark, groups = re.escape(decimal), f"[{'.' if decimal == ',' else ','}{_THOUSANDS_MARKS}]"
    in_lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if decimal == "." else ""
    integer_part = rf"(\d+|[1-9]\d{{0,2}}({groups}\d{{3}})+{in_lakhs})"
    return rf"[-+]?(({integer_part}({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))"


def strip_symbols(cells: Any) -> Any:
    """Remove currency and percent signs, and write any minus sign in front."""
    for pattern, replacement in (
        (r"[A-Z]{1,2}\$", "$"),
        (rf"\s*[{SYMBOLS}][\s\x{{a0}}]*|[\x{{a0}}\x{{202f}}][{SYMBOLS}]", ""),
        ("^[\u2212\u2013]", "-"),
        (r"^\(([\d.].*)\)$", r"-\1"),
        (r"^([\d.].*)-$", r"-\1"),
    ):
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def strip_grouping(cells: Any, decimal: str) -> Any:
    """Rewrite numbers that have no symbols as Arrow can cast them."""
    pattern = f"[+{'.' if decimal == ',' else ','}{_THOUSANDS_MARKS}]"
    return pc.replace_substring(pc.replace_substring_regex(cells, pattern, ""), ",", ".")


def mask_cells(cells: Any, is_null: Mask) -> Any:
    return cells.take(pa.array(np.arange(len(cells)), mask=is_null)) if is_null.any() else cells


def cast_to_floats(cells: Any) -> Floats | None:
    """Return the values, or None unless each cell is blank, null or a plain number."""
    if not pc.min(pc.binary_length(cells)).as_py():
        cells = mask_cells(cells, np.asarray(pc.equal(cells, "").fill_null(False), bool))
    with suppress(pa.ArrowInvalid):
        if len(cells) < _MIN_THREADED_CELLS:
            return np.asarray(cells.cast(pa.float64()))
        return np.concatenate(in_threads(lambda x: np.asarray(x.cast(pa.float64())), cells.chunks))
    return None


def parse_numbers(cells: Any, decimal: str) -> Floats:
    """Return the values, with NaN for each cell that is not a number."""
    if decimal == "." and (values := cast_to_floats(cells)) is not None:
        return values
    cells = strip_symbols(pc.utf8_trim_whitespace(cells))
    is_other = ~match_cells(cells, build_number_pattern(decimal))
    return np.asarray(mask_cells(strip_grouping(cells, decimal), is_other).cast(pa.float64()))


def find_decimal_marks(column: Any) -> set[str]:
    """Return the decimal mark of a column of numbers, if its first cells allow only one."""
    cells = pc.utf8_trim_whitespace(column[:SAMPLE_ROWS]).drop_null()
    cells = strip_symbols(cells.filter(~is_marker(cells)))
    marks = {mark for mark in ".," if match_cells(cells, build_number_pattern(mark)).all()}
    return marks if len(marks) == 1 else set()


def might_be_thousands(column: Any) -> bool:
    """Whether the first cells would all be whole numbers if a point separated thousands."""
    pattern = r"|-?[1-9]\d{0,2}\.\d{3}|-?\d{1,3}"
    if not all(re.fullmatch(pattern, cell or "") for cell in column[:3].to_pylist()):
        return False
    return bool(match_cells(column[:SAMPLE_ROWS].drop_null(), pattern).all())
