"""What a column of text holds: numbers, dates, truth values or labels.

A clean column of numbers is one cast. Any other is judged on its distinct spellings.
"""

import re
import unicodedata
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lmkit.arrays import AnySeries, Floats, Ints, Mask
from lmkit.errors import DataError, counted, listing, warn
from lmkit.sources.columns import LONG
from lmkit.sources.files.grid import SAMPLE_ROWS
from lmkit.sources.files.numbers import (
    ERRORS,
    MARKERS,
    SYMBOLS,
    build_number_pattern,
    cast_to_floats,
    is_marker,
    mask_cells,
    match_cells,
    might_be_thousands,
    strip_grouping,
    strip_symbols,
)

_MAX_COMPARED_LEVELS = 10_000

_TIME = r"([ T]\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?)?"
_YEAR_FIRST = rf"\d{{4}}[-/]\d\d?[-/]\d\d?{_TIME}( ?(Z|UTC|[-+]\d\d(:?\d\d)?))?"
_YEAR_LAST = rf"(\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d){_TIME}"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_MONTH_NAMED = rf"(\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}}){_TIME}"
# No number, truth value, date or duration starts in this way.
_PLAIN_WORDS = re.compile(
    rf"(?!(?i:inf|nan|true|false)|{_MONTH} \d|PT[\d.])[A-Za-z]([\w /-]*\w)?", re.ASCII
)
_TEXT = pd.api.types.pandas_dtype("str")


class Reading(NamedTuple):
    """What is known of a column besides its cells."""

    name: str
    lines: Ints
    counts: Ints | None  # of the rows that each cell stands for, if not one
    sample: Any  # the first cells
    decimal: str | None
    usual_decimal: Callable[[str], str | None]  # settles a mark that may separate thousands
    doubts_commas: Callable[[int], bool]  # given how many cells might be lists of answers
    day_first: bool | None
    missing: Collection[str]
    is_text: bool
    quotes_text: bool
    is_for_model: bool  # which makes its own check of text that looks like numbers

    def format_cell(self, cells: Any, indices: Ints, index: Any) -> str:
        """Quote `cells[index]`, with the first line whose entry in `indices` refers to it."""
        return f"{str(cells[index])!r} on line {self.lines[(indices == index).argmax()]:,}"

    def count_rows(self, codes: Ints, size: int) -> Ints:
        """Count the rows that have each code from 0 to `size - 1`. A code of -1 is skipped."""
        return np.bincount(codes + 1, self.counts, size + 1)[1:].astype(np.intp)


def cast_plain_numbers(cells: Any, reading: Reading) -> Floats | None:
    """Return the values if one cast reads them all. It does so for a column if for each batch."""
    if reading.is_text or reading.missing or reading.decimal == ",":
        return None
    if len(cells) > SAMPLE_ROWS and cast_to_floats(cells[:SAMPLE_ROWS]) is None:
        return None
    values = cast_to_floats(cells)
    if values is None or np.fmax.reduce(np.abs(values), initial=0) >= LONG:
        return None  # long identifiers would lose digits
    is_unclear = (
        might_be_thousands(reading.sample) and pc.any(pc.match_substring(cells, ".")).as_py()
    )
    return None if is_unclear and (reading.decimal or reading.usual_decimal(".")) != "." else values


def read_values(column: pa.ChunkedArray, reading: Reading) -> Any:
    """The column as an array for pandas."""
    starts_with_word = len(column) and _PLAIN_WORDS.fullmatch(column[0].as_py() or "")
    if not starts_with_word and (numbers := cast_plain_numbers(column, reading)) is not None:
        has_points = pc.any(pc.match_substring(reading.sample, ".")).as_py()
        return numbers if has_points else _downcast_to_integers(numbers)
    column = column.fill_null("" if reading.quotes_text else "NA") if column.null_count else column
    if starts_with_word and _are_plain_labels(pc.unique(column), reading):
        return pd.array(column, dtype=_TEXT)
    coded = column.dictionary_encode().combine_chunks()
    codes, raw = coded.indices.to_numpy(), coded.dictionary
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(raw, r'^ +"(.*)" *$', r"\1"))
    is_missing = np.asarray(pc.is_in(text, pa.array(["", *ERRORS, *reading.missing])))
    is_value = ~(is_missing | is_marker(text))
    if not reading.is_text:
        distinct = text.filter(is_value)
        indices = (
            codes if is_value.all() else np.where(is_value, np.cumsum(is_value) - 1, -1)[codes]
        )
        # A column of nothing but 'None' and 'NA' has labels, and one of only 'NA' has no values.
        for read in (
            (_read_numbers, _read_logicals, _read_dates, _read_durations)
            if len(distinct) or len(text) < 2
            else ()
        ):
            if (values := read(distinct, indices, reading)) is not None:
                return values
    labels = _clean_labels(raw, text, is_missing, codes, reading)
    return pd.array(column if labels.equals(raw) else labels.take(codes), dtype=_TEXT)


def _are_plain_labels(distinct: Any, reading: Reading) -> bool:
    """Whether they are all words that need no cleaning, as most labels are."""
    if len(distinct) > SAMPLE_ROWS or reading.missing:
        return False
    labels = distinct.to_pylist()
    if not all(_PLAIN_WORDS.fullmatch(x) and x.lower() not in MARKERS for x in labels):
        return False
    if not reading.is_text:
        _warn_of_similar_levels(labels, labels, reading)
    return True


def _downcast_to_integers(values: Floats) -> Any:
    is_integral = (
        len(values) and (np.abs(values) < LONG).all() and (values == np.floor(values)).all()
    )
    return values.astype(np.int64) if is_integral else values


def _read_numbers(distinct: Any, indices: Ints, reading: Reading) -> Any:
    first = strip_symbols(distinct.take(indices[:SAMPLE_ROWS][indices[:SAMPLE_ROWS] >= 0]))
    if (
        len(first) > 100
        and not match_cells(first, r"[-+]?[\d.,]+(\D\d{3})*([.,eE][-+]?\d+)*").any()
    ):
        return None  # it is words, however many follow
    if len(distinct) and match_cells(distinct, r"\d+-|\(\d+\)").all():
        return None  # open bands, or references to notes
    stripped = strip_symbols(distinct)
    fits = {
        mark: match_cells(stripped, build_number_pattern(mark)) for mark in reading.decimal or ".,"
    }
    marks = [mark for mark, fit in fits.items() if fit.all()]
    if not marks:
        _warn_of_text_among_numbers(distinct, fits, indices, reading)
        return None
    if len(marks) == 2 and (unclear := match_cells(stripped, ".*[.,].*")).any():
        example = distinct[int(unclear.argmax())].as_py()
        if (resolved_mark := reading.usual_decimal("." if "." in example else ",")) is None:
            raise DataError(
                f"in {reading.name}, {reading.format_cell(distinct, indices, unclear.argmax())} "
                "could have a decimal mark or a thousands separator. Give decimal='.' or "
                f"decimal=',', or for one column decimal={{{reading.name!r}: '.'}}."
            )
        marks = [resolved_mark]
    elif marks == [","] and not reading.decimal and _has_other_commas(distinct, indices, reading):
        return None
    signs = {sign: np.asarray(pc.match_substring(distinct, sign)) for sign in SYMBOLS}
    digits = strip_grouping(stripped, marks[0])
    values = digits.cast(pa.float64()).to_numpy()
    used = [sign for sign, has in signs.items() if has.any()]
    if len(used) > 1 or (used == ["%"] and values[~signs["%"]].any()):
        mixed = listing(map(repr, used)) if len(used) > 1 else "percentages and plain numbers"
        warn(f"{reading.name} mixes {mixed}, so it is left as text. Put it on one scale.")
        return None
    if sentinels := [float(x) for x in reading.missing if re.fullmatch(r"[-+]?\d*\.?\d+", x)]:
        values = np.where(np.isin(values, sentinels), np.nan, values)
    largest = np.fmax.reduce(np.abs(values), initial=0)
    if largest < LONG or not match_cells(digits, r"-?\d+").all():
        return _downcast_to_integers(
            np.append(values / 100 if used == ["%"] else values, np.nan)[indices]
        )
    if largest >= 2**63:
        return None  # identifiers, which as floats would run together
    exact = pd.array(mask_cells(digits, np.isnan(values)).cast(pa.int64()).to_pylist(), "Int64")
    return exact.take(indices, allow_fill=True)


def _has_other_commas(distinct: Any, indices: Ints, reading: Reading) -> bool:
    """Whether the commas are not decimal marks, as in "1,3" for two answers to one question."""
    has_comma = match_cells(distinct, r"\d+,\d+")
    if not (has_comma | match_cells(distinct, r"\d+")).all() or not has_comma.any():
        return False
    lists = (list(map(int, cell.split(","))) for cell in distinct.filter(has_comma).to_pylist())
    might_be_lists = not has_comma.all() and all(0 < low < high < 20 for low, high in lists)
    if is_doubtful := reading.doubts_commas(int(has_comma.sum()) if might_be_lists else 0):
        first = int(has_comma.argmax())
        warn(
            f"{reading.name} is left as text, since nothing else in the file suggests that "
            f"{reading.format_cell(distinct, indices, first)} is a number. If it is, "
            f"give decimal={{{reading.name!r}: ','}}."
        )
    return is_doubtful


def _warn_of_text_among_numbers(
    distinct: Any, fits: dict[str, Mask], indices: Ints, reading: Reading
) -> None:
    counts = reading.count_rows(indices, len(distinct))
    best = max(fits.values(), key=lambda fit: int(counts @ fit))
    is_either = np.logical_or.reduce(list(fits.values()))
    share = counts @ is_either / counts.sum()
    n_decimals = (is_either & match_cells(distinct, r".*[.,]\d+.*")).sum()
    has_flags = match_cells(distinct, r"[-+]?[\d.,]+ \(?[a-z]{1,3}\)?").sum() > 2
    if share < (0.1 if n_decimals > 2 or (has_flags and not reading.is_for_model) else 0.75):
        return
    invalid_indices = np.flatnonzero(~best)
    examples = (reading.format_cell(distinct, indices, i) for i in invalid_indices[:3].tolist())
    cause = "mixes decimal points and commas" if is_either.all() else "holds numbers"
    advice = "" if best[indices[0]] else " If that line has the names, give it as header=."
    cells = counted(int(counts[invalid_indices].sum()), "cell")
    warn(
        f"{reading.name} {cause}, but is left as text for {cells}, "
        f"such as {listing(examples)}. Fix them, name them in missing=[...], or give "
        f"text=[{reading.name!r}].{advice}"
    )


def _read_logicals(distinct: Any, indices: Ints, _: Reading) -> Any:
    if len(distinct) > 8 or not match_cells(distinct, "(?i:true|false)").all():
        return None
    values = np.append(match_cells(distinct, "(?i:true)"), False)[indices]
    return values if (indices >= 0).all() else pd.arrays.BooleanArray(values, indices < 0)


def _read_durations(distinct: Any, indices: Ints, reading: Reading) -> Any:
    """Beside a workbook's durations, its times of day are short durations."""
    stored, clock = r"-?PT[\d.]+S", r"\d\d:\d\d:[\d.]+"
    if not match_cells(distinct[:SAMPLE_ROWS], stored).any():
        return None
    if not (fits := match_cells(distinct, f"{stored}|{clock}")).all():
        index = int(fits.argmin())
        warn(
            f"{reading.name} holds durations, but is left as text for "
            f"{reading.format_cell(distinct, indices, index)}. Fix such cells, or name them in "
            "missing=[...]."
        )
        return None
    strings = [re.sub(r"PT(.*)S", r"\1s", cell) for cell in distinct.to_pylist()]
    return pd.to_timedelta(strings).as_unit("us").array.take(indices, allow_fill=True)


def _read_dates(distinct: Any, indices: Ints, reading: Reading) -> Any:
    is_date = match_cells(distinct[:SAMPLE_ROWS], f"{_YEAR_FIRST}|{_YEAR_LAST}|{_MONTH_NAMED}")
    if is_date.mean() < 0.75:
        return None
    strings, dates = pd.Series(pd.array(distinct, dtype="str")), None
    if match_cells(distinct, _YEAR_FIRST).all():
        is_zoned = bool(match_cells(distinct, r".*:\d.*(Z|UTC|[-+]\d\d(:?\d\d)?)").any())
        layout = "mixed" if match_cells(distinct, ".*[MmC]").any() else "ISO8601"
        dates = pd.to_datetime(strings, format=layout, utc=is_zoned, errors="coerce")
    elif match_cells(distinct, _MONTH_NAMED).all():
        expanded = strings.str.replace(
            r"(?<=[a-zA-Z][- ])(\d\d)(?=$| \d\d?:)", _add_century, regex=True
        )
        dates = pd.to_datetime(expanded, format="mixed", errors="coerce")
    elif match_cells(distinct, _YEAR_LAST).all():
        dates = _parse_year_last(strings, indices, reading)
    if dates is not None and not dates.hasnans:
        return dates.dt.as_unit("us").array.take(indices, allow_fill=bool(indices.min() < 0))
    index = int(is_date.argmin() if dates is None else dates.isna().argmax())
    warn(
        f"{reading.name} is left as text, since its dates are not all of one form. See "
        f"{reading.format_cell(strings, indices, index)}, or give text=[{reading.name!r}]."
    )
    return None


def _add_century(year: re.Match[str]) -> str:
    """As in R, a two-digit year lies between 1969 and 2068."""
    return ("20" if int(year[0]) < 69 else "19") + year[0]


def _parse_year_last(strings: AnySeries, indices: Ints, reading: Reading) -> AnySeries:
    parts = strings.str.replace(r"(?<=\d/)\d\d(?=$|[ T])", _add_century, regex=True).str.extract(
        r"(\d+)(.)(\d+).(\d+)(.*)"
    )
    first, second, year = (parts[j].astype(int) for j in (0, 2, 3))
    day_first = reading.day_first
    if day_first is None:
        day_first = bool((first > 12).any() or ((parts[1] == ".").all() and (second <= 12).all()))
        if not (day_first or (second > 12).any() or (first == second).all()):
            index = int((first != second).argmax())
            raise DataError(
                f"in {reading.name}, {reading.format_cell(strings, indices, index)} could have the "
                "day or the month first. Give day_first=True or day_first=False."
            )
    day, month = (first, second) if day_first else (second, first)
    days = pd.to_datetime(pd.DataFrame({"year": year, "month": month, "day": day}), errors="coerce")
    codes, times = pd.factorize(parts[4])
    moments = pd.to_datetime("1970-01-01" + times, format="mixed", errors="coerce")
    since_midnight = moments - pd.Timestamp("1970-01-01")
    return days + since_midnight[codes]


def _clean_labels(raw: Any, text: Any, is_missing: Mask, codes: Ints, reading: Reading) -> Any:
    text = pc.if_else(is_missing, None, text)
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pa.array(pd.Series(text, dtype="str").str.normalize("NFC"))
    if len(text) <= _MAX_COMPARED_LEVELS and not reading.is_text:
        _warn_of_similar_levels(raw.to_pylist(), text.to_pylist(), reading)
    if (
        not (reading.is_text or reading.quotes_text)
        and (is_na := match_cells(text, "NA|#?N/A|n/a")).any()
    ):
        spelling = text[int(is_na.argmax())].as_py()
        rows = counted(int(reading.count_rows(codes, len(text)) @ is_na), "row")
        warn(
            f"{reading.name} has {spelling!r} in {rows}, which is "
            f"kept as a level. If it means no value, give missing=[{spelling!r}]."
        )
    return text


def _warn_of_similar_levels(raw: list[str], text: list[str | None], reading: Reading) -> None:
    groups: dict[str, dict[str, str]] = {}
    for spelling, level in zip(raw, text, strict=True):
        if level is not None:
            padded = spelling if spelling != spelling.strip() else level
            folded = unicodedata.normalize("NFKC", level).casefold().rstrip(".")
            groups.setdefault("".join(folded.split()), {})[padded] = level
    similar = [set(group) for group in groups.values() if len(group) > 1]
    apart = [levels for group in groups.values() if len(levels := set(group.values())) > 1]
    if not similar:
        return
    if apart:
        outcome = "case, spaces or a last period, and are kept apart"
    else:
        outcome = "the spaces around them, and are read as one"
    named = "; ".join(listing(map(repr, sorted(group))) for group in (apart or similar)[:5])
    warn(f"{reading.name} has levels that differ only in {outcome}: {named}.")
