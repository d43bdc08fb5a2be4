"""Codes that look like numbers, and that as numbers would merge: 1.1 and 1.10, or 07 and 7."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from lmkit.sources.files.grid import SAMPLE_ROWS
from lmkit.sources.files.numbers import mask_cells

_ZEROS = r"^ *(0\d|\d+[.,]\d*[1-9]0+ *$)"  # that a number does not keep


def has_zeros(column: Any) -> bool:
    return bool(pc.any(pc.match_substring_regex(pc.unique(column), _ZEROS)).as_py())


def might_be_codes(column: Any) -> bool:
    """Whether the first cells have leading zeros in uneven widths, or count on from 1.9 to 1.10."""
    first = column[:SAMPLE_ROWS]
    if not pc.any(pc.match_substring_regex(first, r"^ *(0\d+|\d+\.10) *$")).as_py():
        return False
    cells = [cell.strip() for cell in pc.unique(first).drop_null().to_pylist()]
    cells = [cell for cell in cells if cell[:1].isdigit()]
    if all(map(str.isdigit, cells)):
        return len(set(map(len, cells))) > 1
    if not all(re.fullmatch(r"\d+(\.[1-9]\d?)?", cell) for cell in cells):
        return False
    parts = {int(cell.partition(".")[2] or 0) for cell in cells}
    return 1 in parts and parts.issuperset(range(10, max(parts)))


def two_spellings(column: Any) -> tuple[str, str] | None:
    """Two spellings of one number. 2 and 2.0 count as one spelling."""
    if not has_zeros(column):
        return None
    seen: dict[str, str] = {}
    for cell in pc.unique(column).drop_null().to_pylist():
        spelling = re.sub(r"[.,]0$", "", cell.strip())
        if parts := re.fullmatch(r"0*(\d+?)(?:[.,](\d*?)0*)?", spelling):
            other = seen.setdefault(f"{parts[1]}.{parts[2] or ''}", spelling)
            if other != spelling:
                return other, spelling
    return None


def as_spelt(column: Any, numbers: Any) -> Any:
    """The cells as text, missing where the numbers are."""
    cells = mask_cells(pc.utf8_trim_whitespace(column), np.asarray(pd.isna(numbers)))
    return pd.array(cells, dtype="str")
