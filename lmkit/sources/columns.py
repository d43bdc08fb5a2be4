"""The two kinds of column that the rest of lmkit sees: an array of numbers, or a factor.

An array keeps its own type (integer, float32, date) until arithmetic needs float64, so that
long identifiers stay distinct as levels and dates stay readable.
"""

import unicodedata
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from lmkit.arrays import AnyArray, AnyIndex, AnySeries, Floats, Ints, Mask
from lmkit.errors import DataError
from lmkit.notation import format_number

LOGICAL_LEVELS = ("FALSE", "TRUE")

LONG = 2**53  # from here on, neighbouring whole numbers share a float

_CHUNK = 2**14  # rows whose temporaries stay in cache
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses nothing

type FactorKind = Literal["text", "logical", "category", "ordered"]


class ValueLabel(str):
    """A level that labels a stored number, its `code`, in a file from Stata, SPSS or haven."""

    code: float

    def __new__(cls, text: str, code: float = np.nan) -> Self:
        value_label = super().__new__(cls, text)
        value_label.code = code
        return value_label


class Factor(NamedTuple):
    """Codes into `levels`, with -1 for missing. Text has its levels in no particular order."""

    codes: Ints
    levels: tuple[str, ...]
    kind: FactorKind

    def with_levels(self, levels: Sequence[str]) -> Factor:
        """The same values under other levels. A value that is not among them goes missing."""
        levels = tuple(levels)
        if levels == self.levels:
            return self
        position = {level: i for i, level in enumerate(levels)}
        new_codes = [*(position.get(level, -1) for level in self.levels), -1]
        recode = np.array(new_codes, dtype=np.min_scalar_type(-len(levels) - 1))
        return Factor(recode.take(self.codes), levels, self.kind)

    def counts(self) -> Ints:
        """How many rows each level has."""
        return np.bincount(np.add(self.codes, 1, dtype=np.intp), minlength=len(self.levels) + 1)[1:]

    def present(self) -> list[str]:
        """The levels that occur."""
        return [level for level, n in zip(self.levels, self.counts().tolist(), strict=True) if n]


class Rounded(np.ndarray[Any, Any]):
    """Floats for whole numbers that had to have NaN among them. Levels come from `exact`."""

    exact: Any = None

    @classmethod
    def of(cls, floats: Floats, exact: Any) -> Rounded:
        found = floats.view(cls)
        found.exact = exact
        return found

    def take(self, rows: Ints) -> Rounded:  # type: ignore[override]
        return Rounded.of(np.asarray(self).take(rows), _unrounded(self).take(rows))


def _unrounded(array: AnyArray) -> Any:
    exact = getattr(array, "exact", None)
    return np.asarray(array) if exact is None else exact


type Column = AnyArray | Factor


def logical(truth: Mask, missing: Mask | None = None) -> Factor:
    """A column of R's three-valued logic."""
    codes = truth.astype(np.int8)
    if missing is not None:
        codes[missing] = -1
    return Factor(codes, LOGICAL_LEVELS, "logical")


def read_column(series: AnySeries) -> Column:
    """Any pandas column as numbers or a factor, with no copy where none is needed."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiuMm":
        return np.asarray(series.values, dtype if dtype.isnative else dtype.newbyteorder())
    array: Any = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        kind: FactorKind = "ordered" if dtype.ordered else "category"
        return labelled(array.codes, listed(dtype.categories), kind)
    if dtype.kind == "b":
        return logical(series.to_numpy(bool, na_value=False), series.isna().to_numpy())
    if dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy(np.int64 if dtype.kind == "i" else np.uint64, copy=True)
    if dtype.kind in "iu":
        return Rounded.of(series.to_numpy(np.float64, na_value=np.nan), array)
    if dtype.kind == "f":  # a copy, since Arrow's memory may be an array of the user's
        single = getattr(dtype, "itemsize", 8) == 4
        return series.to_numpy(np.float32 if single else np.float64, copy=True, na_value=np.nan)
    if dtype.kind == "M":
        return pd.DatetimeIndex(pd.to_datetime(series, utc=True)).tz_localize(None).to_numpy()
    if dtype.kind == "m":
        return np.asarray(pd.TimedeltaIndex(series).values)
    if isinstance(dtype, pd.PeriodDtype):
        return read_column(pd.Series(array.to_timestamp()))
    if isinstance(dtype, pd.ArrowDtype):
        from lmkit.sources.arrow import convert_column

        return read_column(pd.Series(convert_column(array.__arrow_array__()), name=series.name))
    if (
        isinstance(array, pd.arrays.ArrowStringArray)
        and (text := arrow_text(array.__arrow_array__())).levels
    ):
        return text
    return _read_objects(series)


def arrow_text(values: Any) -> Factor:
    """Text that Arrow holds, which it codes faster than pandas does."""
    if not len(values):
        return Factor(np.empty(0, np.intp), (), "text")
    coded = values.dictionary_encode()
    coded = coded.combine_chunks() if hasattr(coded, "chunks") else coded
    codes = coded.indices.fill_null(-1) if coded.null_count else coded.indices
    return Factor(codes.to_numpy(), tuple(coded.dictionary.to_pylist()), "text")


def _read_objects(series: AnySeries) -> Column:
    refusal = (
        f"column {series.name!r} holds values that are not numbers, text, dates or categories. "
        "Convert it, or leave it out of the formula."
    )
    array: Any = series.array
    try:
        codes, distinct = pd.factorize(array)
    except TypeError, NotImplementedError:
        raise DataError(refusal) from None
    values = np.asarray(distinct, dtype=object)
    held = pd.api.types.infer_dtype(values)
    if held == "boolean":
        return logical(np.append(values.astype(bool), False)[codes], codes < 0)
    if held in ("date", "datetime", "datetime64"):
        return read_column(pd.to_datetime(series, utc=True))
    if held == "timedelta":
        return read_column(pd.to_timedelta(series))
    if held == "complex":
        raise DataError(refusal)
    if all(hasattr(value, "__float__") and not isinstance(value, str) for value in values):
        try:
            numbers: Floats = np.append(values.astype(np.float64), np.nan)[codes]
        except OverflowError:
            raise DataError(
                f"column {series.name!r} has a number past 1e308. Rescale it."
            ) from None
        if (
            not (LONG <= np.fmax.reduce(np.abs(numbers), initial=0) < np.inf)
            or (numbers % 1 > 0).any()
        ):
            return numbers
        return Rounded.of(numbers, np.array([*map(int, values), None], object)[codes])
    return labelled(codes, values.tolist(), "text")


def listed(index: Any) -> list[Any]:
    """An index's values. pandas keeps text in Arrow, which lists it several times faster itself."""
    if isinstance(index.array, pd.arrays.ArrowStringArray):
        return list(index.array.__arrow_array__().to_pylist())
    return list(index.tolist())


def labelled(codes: Ints, values: Sequence[object], kind: FactorKind) -> Factor:
    """A factor from codes into `values`. Values with one label become one level, as in R."""
    factor = Factor(codes, tuple([v if type(v) is str else label(v) for v in values]), kind)
    return factor.with_levels(tuple(dict.fromkeys(factor.levels)))


def label(value: object) -> str:
    """A value as the name of a level. 4 and 4.0 are the same level."""
    if isinstance(value, ValueLabel):
        return value
    if isinstance(value, bool | np.bool_):
        return LOGICAL_LEVELS[bool(value)]
    if isinstance(value, float | np.floating):
        number = float(str(value))  # by way of text, so that a float32 0.1 is 0.1
        return str(int(number)) if number.is_integer() else format_number(number)
    if isinstance(value, pd.Timestamp | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def as_factor(column: Column) -> Factor:
    """A column as a factor whose levels are in R's order."""
    if not isinstance(column, Factor):
        column = _unrounded(column)
        is_plain = isinstance(column, np.ndarray) and column.dtype.kind in "fi"
        if is_plain and len(ends := np.unique(column[:50])) == 2:
            is_second = column == ends[1]  # two classes, most likely, which need no hashing
            if (is_second | (column == ends[0])).all():
                return labelled(is_second.view(np.int8), list(ends), "category")
        codes, values = pd.factorize(column, sort=True)
        return labelled(codes, list(values), "category")
    if column.kind != "text":
        return column
    return column.with_levels(sorted(column.levels, key=collation_key))._replace(kind="category")


def as_floats(array: AnyArray) -> Floats:
    """Numbers in float64. Dates count in days since 1970-01-01, and durations in days."""
    if array.dtype == np.float64:
        return np.asarray(array)
    if array.dtype.kind == "M":
        array = array - np.datetime64(0, "D")
    if array.dtype.kind == "m":
        array = array / np.timedelta64(1, "D")
    return array.astype(np.float64, copy=False)


class Groups(NamedTuple):
    """Codes into `labels`, with -1 for missing. Unlike a factor's, numbers stay numbers."""

    codes: Ints
    labels: AnyIndex

    @classmethod
    def of(cls, column: Column, *, in_order: bool = False) -> Groups:
        if isinstance(column, Factor):
            factor = as_factor(column) if in_order else column
            return cls(factor.codes, pd.Index(factor.levels))
        codes, labels = pd.factorize(_unrounded(column), sort=in_order)
        return cls(codes, pd.Index(np.asarray(labels)))

    @classmethod
    def with_unused_labels(cls, column: Column) -> Groups:
        """As `of`, but some labels may have no rows, so close whole numbers need no hashing."""
        if isinstance(column, np.ndarray) and column.dtype == np.int64 and len(column):
            low, high = int(column.min()), int(column.max())
            if high - low < 4 * len(column):
                return cls(column - low, pd.RangeIndex(low, high + 1))
        return cls.of(column)

    def sums(self, values: Floats | None, rows: Ints | slice = slice(None)) -> AnyArray:
        """Within each group, the sum of the values of these rows, or their number."""
        return np.bincount(self.codes[rows], values, len(self.labels))


def fingerprints(columns: Sequence[Column], n_rows: int) -> AnyArray:
    """64 bits for each row, which are equal for rows of equal values, however they are stored."""
    found = np.zeros(n_rows, np.uint64)
    lines = [_hashed_levels(c) if isinstance(c, Factor) else c for c in columns]
    rests = list(map(_last_digits, lines))
    for start in range(0, n_rows, _CHUNK):
        rows = slice(start, start + _CHUNK)
        bits = found[rows]
        for line, rest in zip(lines, rests, strict=True):
            values = as_floats(line[rows]) + 0.0  # no negative zeros
            values[np.isnan(values)] = np.nan
            bits ^= values.view(np.uint64)
            if rest is not None:
                bits += rest[rows]
            bits *= _SCRAMBLER
            bits ^= bits >> np.uint64(32)
    return found


def _last_digits(array: AnyArray) -> AnyArray | None:
    """What floats would lose of long whole numbers, if there are any."""
    exact = _unrounded(array)
    if exact.dtype.kind not in "iuO" or not (is_long := np.abs(as_floats(array)) >= LONG).any():
        return None
    digits = np.zeros(len(array), np.uint64)
    digits[is_long] = np.asarray(exact[is_long]) % 2**32
    return digits


def _hashed_levels(factor: Factor) -> Floats:
    hashes = pd.util.hash_array(np.array(factor.levels, dtype=object), categorize=False)
    return np.append(hashes.astype(np.float64), np.nan).take(factor.codes)


def missing_in(column: Column) -> Mask:
    """Which rows have no value."""
    return column.codes < 0 if isinstance(column, Factor) else np.asarray(pd.isna(column))


_BEFORE_DIGITS = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_ALPHABET = {ord(mark): rank for rank, mark in enumerate(_BEFORE_DIGITS)}
_STROKED = str.maketrans({"ø": "o", "đ": "d", "ð": "d", "ł": "l", "æ": "ae", "œ": "oe"})


def collation_key(text: str) -> tuple[str, str, str]:
    """The order of R on a desktop: by letter, then by accent, then lower case before upper."""
    letters = accented = text.casefold()
    if not text.isascii():
        accented = unicodedata.normalize("NFKD", accented)
        letters = "".join(c for c in accented if not unicodedata.combining(c)).translate(_STROKED)
        letters = "".join(c if c.isascii() or c.isalnum() else "$" for c in letters)
    return letters.translate(_ALPHABET), accented, text.swapcase()
