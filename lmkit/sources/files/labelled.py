"""Files from Stata, SPSS, SAS and R, whose value labels become the levels of factors."""

import io
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import AnyIndex, AnySeries
from lmkit.errors import DataError, listing, needs_package, warn
from lmkit.sources.columns import ValueLabel, label
from lmkit.sources.files.options import ReadOptions
from lmkit.sources.files.text import detect_encoding
from lmkit.sources.table import TableOnDemand

type Labels = Mapping[Any, str]
# The column names, the row labels, and for each column a function for its values and labels.
type Contents = tuple[list[str], AnyIndex, list[Callable[[], tuple[Any, Labels]]]]


class Labelled(TableOnDemand):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._program, read, _ = READERS[path.suffix.lower()]
        try:
            names, self.index, self._readers = read(path, options)
        except DataError, MemoryError:
            raise
        except Exception as error:  # these parsers have no one error for a damaged file
            raise DataError(
                f"it cannot be opened as a file from {self._program} ({error})."
            ) from None
        super().__init__(names, len(self.index))

    def _read(self, position: int) -> Any:
        name = self.names[position]
        try:
            stored, labels = self._readers[position]()
        except (ValueError, LookupError) as error:
            raise DataError(f"cannot read the column {name!r}: {error}.") from None
        values: AnySeries = pd.Series(stored)
        if pd.api.types.infer_dtype(values) == "string":
            values = values.astype("str")
            values = values if self._program == "R" else values.mask(values.str.strip() == "")
        elif values.dtype.kind in "iu" and not values.hasnans:
            values = values.astype(np.int64)  # sums of single bytes would overflow
        elif values.dtype.kind in "iuf" and values.dtype != "Int64":
            values = values.astype(np.float64)
        return _as_factor(values, labels, name).array

    def to_pandas(self) -> pd.DataFrame:
        columns = []
        for position in range(len(self.names)):
            try:
                columns.append(self.column_at(position))
            except DataError as error:
                warn(f"{error} It is left out.")
        return pd.concat(columns, axis=1).copy() if columns else pd.DataFrame(index=self.index)


def _as_factor(values: AnySeries, labels: Labels, name: str) -> AnySeries:
    """A factor of the value labels. Numbers of which only some have labels stay numbers."""
    present = sorted(values.dropna().unique()) if labels else []
    if not (named := [code for code in present if code in labels]):
        return values
    if len(named) < len(present) and values.dtype.kind in "iuf":
        some = listing(f"{code:g} is {labels[code]!r}" for code in named)
        warn(
            f"{name} is read as numbers, since only some of its values have labels: {some}. If "
            f"any means no value, make it missing. If it is a factor, write C({name})."
        )
        return values
    levels = [labels.get(code, code) for code in present]
    counts = Counter(levels)
    levels = [
        level if counts[level] == 1 else f"{level} ({label(code)})"
        for level, code in zip(levels, present, strict=True)
    ]
    codes = pd.Index(present).get_indexer(pd.Index(values))
    if values.dtype.kind in "iuf":
        levels = list(map(ValueLabel, levels, map(float, present), strict=True))
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object)))


def _get_column(frame: pd.DataFrame, labels: Mapping[str, Labels], name: str) -> tuple[Any, Labels]:
    return frame[name], labels.get(name, {})


def _to_contents(frame: pd.DataFrame, labels: Mapping[str, Labels]) -> Contents:
    names = list(frame.columns)
    return names, frame.index, [partial(_get_column, frame, labels, name) for name in names]


def _from_stata(path: Path, options: ReadOptions) -> Contents:
    reader: Any = pd.read_stata(path, iterator=True, convert_categoricals=False)
    with reader:
        frame, label_sets = reader.read(), reader.value_labels()
    # pandas has no public access to the version, or to each column's format and set of labels.
    version, formats, keys = (vars(reader)[x] for x in ("_format_version", "_fmtlist", "_lbllist"))
    labels = [label_sets.get(key, {}) for key in keys]
    for name, display_format in zip(frame.columns, formats, strict=True):
        if display_format.startswith("%ty") and frame[name].dtype.kind == "M":
            frame[name] = frame[name].dt.year
    if version >= 118 and options.encoding:
        raise DataError("since Stata 14, a file's text is always UTF-8. Leave out encoding=.")
    if version < 118:  # it records no encoding, and pandas has decoded each byte as Latin-1
        text_columns = [name for name in frame if frame[name].dtype.kind == "O"]
        texts = [*frame, *(text for label_set in labels for text in label_set.values())]
        texts += [text for name in text_columns for text in frame[name].dropna().unique()]
        raw = {text: text.encode("latin-1") for text in texts if not text.isascii()}
        sample = partial(io.BytesIO, b"\n".join(raw.values()))
        encoding = options.encoding or detect_encoding(sample, path.name)
        decoded = {text: content.decode(encoding) for text, content in raw.items()}
        frame = frame.replace(dict.fromkeys(text_columns, decoded)).rename(columns=decoded)
        labels = [
            {code: decoded.get(text, text) for code, text in label_set.items()}
            for label_set in labels
        ]
    return _to_contents(frame, dict(zip(frame.columns, labels, strict=True)))


def _from_spss_or_sas(path: Path, options: ReadOptions) -> Contents:
    """pandas reads SAS too, but gives wrong values, unremarked, for files that haven wrote."""
    library = _extra("pyreadstat")
    read = library.read_sas7bdat if path.suffix.lower() == ".sas7bdat" else library.read_sav
    frame, notes = read(str(path), encoding=options.encoding, dates_as_pandas_datetime=True)
    # As times of day, durations would start again after 24 hours.
    if times := [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "time"]:
        seconds, _ = read(
            str(path), encoding=options.encoding, usecols=times, disable_datetime_conversion=True
        )
        frame[times] = seconds[times].apply(pd.to_timedelta, unit="s")
    return _to_contents(frame, notes.variable_value_labels)


def _from_r(path: Path, options: ReadOptions) -> Contents:
    _extra("rdata")
    from lmkit.sources.files.r_objects import read_r_frame

    return read_r_frame(path, options.sheet, options.encoding)


def _extra(module: str) -> Any:
    return needs_package(module, "this kind of file", "files")


class Reader(NamedTuple):
    program: str
    read: Callable[[Path, ReadOptions], Contents]
    options: tuple[str, ...] = ("encoding",)


READERS = {
    ".dta": Reader("Stata", _from_stata),
    ".sas7bdat": Reader("SAS", _from_spss_or_sas),
    **dict.fromkeys((".sav", ".zsav"), Reader("SPSS", _from_spss_or_sas)),
    **dict.fromkeys((".rds", ".rda", ".rdata"), Reader("R", _from_r, ("encoding", "sheet"))),
}
