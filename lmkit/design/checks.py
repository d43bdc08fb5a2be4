"""Refusing values that would make a fit meaningless, in words that point at the cells."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from lmkit.arrays import Floats, Ints, Mask
from lmkit.design.values import parse_number
from lmkit.errors import DataError, counted, listing, warn
from lmkit.sources.columns import Factor
from lmkit.sources.table import Table

_LARGEST, _SMALLEST = 1e140, 1e-140
_WITH_UNIT = re.compile(r"[-+]?[\d.,]+\s*([^\d\s.,][^\s]{0,7})")
_FLAGGED = re.compile(r"([-+]?[\d.,]*\d)(\s*)([(\[]?[A-Za-z]{1,3}( [a-z])*[)\]]?|[*†ᵃ-ᶻ]+)\s*")
_CLOCK = re.compile(r"\d+:\d\d(:\d\d)?(\.\d+)?")
_ISO_DATE = re.compile(r"[12]\d{3}-(0[1-9]|1[0-2])(-[0-3]\d([ T]\d\d:\d\d\S*( \S+)?)?)?")
_FORMATTING = str.maketrans("", "", ",$€£¥% \xa0")


def is_clean(values: Floats) -> bool:
    """A quick test that nothing is missing, infinite or extreme. False only means 'look closer'."""
    return _SMALLEST**2 < float(np.vdot(values, values)) < _LARGEST**2


def check_size(values: Floats, name: str, rows_named: Callable[[Ints], str]) -> None:
    """Refuse infinite values, and those whose squares leave float64's range."""
    sizes = np.fmax.reduce(np.abs(np.atleast_2d(values)), axis=0, initial=0)
    if len(infinite := np.flatnonzero(np.isinf(sizes))):
        where = rows_named(infinite)
        cause = (
            " It may take the log of zero, or divide by zero." if "(" in name or "/" in name else ""
        )
        raise DataError(f"{name} is infinite in {where}.{cause} Fix or drop those rows.")
    largest = sizes.max(initial=0)
    if largest and not _SMALLEST < largest < _LARGEST:
        raise DataError(f"{name} reaches {largest:.3g}, too extreme to be squared. Rescale it.")


def refuse_undefined(undefined: Mask, name: str, table: Table) -> None:
    """R drops the rows where it takes log(-1). That biases a fit, so it is an error here."""
    if undefined.any():
        raise DataError(
            f"{name} is undefined in {table.rows_named(np.flatnonzero(undefined))}, as the log or "
            "root of a negative number is, or 0/0. Fix or drop those rows."
        )


def check_text(
    factor: Factor, name: str, rows_named: Callable[[Ints], str], *, can_be_factor: bool = True
) -> None:
    """Keep a column of numbers or dates that was read as text from becoming a factor."""
    if not any(level.lstrip(" +-.$€£¥")[:1].isdigit() for level in factor.levels[:1000]):
        return
    bare = [level.translate(_FORMATTING) for level in factor.levels]
    numbers = np.array([*map(parse_number, bare)], dtype=np.float64)
    counts = factor.counts()
    is_number = ~np.isnan(numbers) & (counts > 0)
    n_distinct, n_numbers = int(is_number.sum()), int(counts[is_number].sum())
    n_strays = int(counts.sum()) - n_numbers
    override = f" If it really is a factor, write C({name})." if can_be_factor else ""
    _refuse_dates(factor.present(), name, override)
    warning = _warning_of_flags(factor, is_number, name, override)
    if n_numbers <= n_strays or n_distinct < 2:
        if warning:
            warn(warning)
        else:
            _warn_of_units(factor.present(), name)
        return
    measured = _is_measured(n_distinct, n_numbers)
    if measured:
        _refuse_formatted_numbers(factor.levels, bare, name, override)
    if n_strays and (measured or n_strays <= min(max(3, n_numbers / 20), n_numbers / 4)):
        cells = _text_cells(factor, is_number, rows_named)
        raise DataError(
            f"{name} holds numbers, but for {counted(n_strays, 'cell')} of text: {listing(cells)}. "
            f"Fix them, or write as.numeric({name}) to count them as missing.{override}"
        )
    if measured and not n_strays:
        message = (
            f"{name} holds numbers stored as text, so it would get a level for each of its "
            f"{n_distinct:,} values. Write as.numeric({name}) for the numbers.{override}"
        )
        if n_distinct > n_numbers / 2 or (numbers[is_number] % 1).any():
            raise DataError(message)
        if can_be_factor:
            warn(message)
    if warning:
        warn(warning)


def _refuse_dates(levels: list[str], name: str, override: str) -> None:
    """Two dates are allowed, since their one dummy fits as their trend does."""
    dates = [level for level in levels[:1000] if _ISO_DATE.fullmatch(level.strip())]
    if len(dates) > max(2, len(levels[:1000]) / 2):
        raise DataError(
            f"{name} holds dates as text, such as {dates[0]!r}, so it would get a level for each "
            f"of its {len(levels):,} values. Write as.Date({name}) for a trend in days.{override}"
        )


def _refuse_formatted_numbers(
    levels: Sequence[str], bare: Sequence[str], name: str, override: str
) -> None:
    """`bare` has the levels without their commas and symbols."""
    for level, plain in zip(levels, bare, strict=True):
        if level.strip() != plain and parse_number(plain) is not None:
            raise DataError(
                f"{name} holds numbers written as text, such as {level!r}. Take out the commas "
                f"or symbols, and convert it with pandas.to_numeric.{override}"
            )


def _text_cells(factor: Factor, is_number: Mask, rows_named: Callable[[Ints], str]) -> list[str]:
    """Each level that is not a number, with the first row that has it, for a message."""
    rows = np.flatnonzero(~np.append(is_number, True)[factor.codes])
    _, firsts = np.unique(factor.codes[rows], return_index=True)
    return [
        f"{factor.levels[factor.codes[rows[i]]]!r} in {rows_named(rows[i : i + 1])}"
        for i in np.sort(firsts)[:50]
    ]


def _is_measured(n_distinct: int, n_rows: int) -> bool:
    """Whether so many distinct numbers suggest a measurement, and not codes for groups."""
    return n_distinct > 10 or (n_distinct > 2 and n_distinct > n_rows / 2)


def _warning_of_flags(factor: Factor, is_number: Mask, name: str, override: str) -> str | None:
    """A warning for numbers with flags after them, or an error where that is certain.

    Statistical offices write "125 b" for a break in a series.
    """
    counts = factor.counts()
    matches = enumerate(map(_FLAGGED.fullmatch, factor.levels))
    flagged = {i: match for i, match in matches if match and counts[i]}
    n_rows = counts[is_number].sum() + counts[list(flagged)].sum()
    if not flagged or n_rows <= counts.sum() / 2:
        return None
    numbers = {match[1] for match in flagged.values()}
    numbers.update(factor.levels[i].strip() for i in np.flatnonzero(is_number))
    is_spaced = any(match[2] for match in flagged.values())
    is_mixed = is_number.any() or len({match[3] for match in flagged.values()}) > 1
    is_measured = _is_measured(len(numbers), int(n_rows))
    example = next(iter(flagged.values()))[0]
    message = (
        f"{name} holds numbers with letters after them, such as {example!r}, so each would be a "
        f"level. Take the letters off, and convert it to numbers.{override}"
    )
    if is_measured and is_spaced and is_number.any():
        raise DataError(message)
    # Without a space, they may well be codes, such as the school classes 5a and 5b.
    is_code = not is_number.any() and len(numbers) <= n_rows / 2 and "." not in "".join(numbers)
    is_doubtful = is_number.any() or (is_mixed and is_spaced) or (is_measured and not is_code)
    return message if is_doubtful else None


def _warn_of_units(levels: list[str], name: str) -> None:
    if len(levels) > 10 and all(map(_CLOCK.fullmatch, levels[:1000])):
        warn(
            f"{name} holds times as text, such as {levels[0]!r}, so it gets a level for each of "
            f"its {len(levels):,} values. Convert it with pandas.to_timedelta, or write C({name})."
        )
    units = {match and match[1] for match in map(_WITH_UNIT.fullmatch, levels[:1000])}
    if len(levels) > 10 and len(units) == 1 and None not in units:
        warn(
            f"{name} holds numbers with a unit, such as {levels[0]!r}, so it gets a level for each "
            f"of its {len(levels):,} values. Take the unit off, or write C({name})."
        )
