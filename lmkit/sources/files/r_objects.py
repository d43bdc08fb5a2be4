"""The data frames in a file that R saved. Only what is used is converted, and nothing is run."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rdata.conversion import convert_char

from lmkit.errors import DataError, listing, suggestion
from lmkit.notation import format_number
from lmkit.sources.files.r_parser import parse_r_file

_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


def read_r_frame(path: Path, name: str | int | None, encoding: str | None) -> tuple[Any, Any, Any]:
    """Return the column names, the index and the column readers of the named or only data frame."""
    parsed = parse_r_file(path)
    converter = _Converter(encoding or parsed.extra.encoding or "utf-8")
    objects = dict(_iter_pairs(parsed.object)) or {"": parsed.object}
    if parsed.object.info.type.name == "VEC" and not converter.is_frame(parsed.object):
        objects = dict(
            zip(converter.get(parsed.object, "names"), parsed.object.value, strict=False)
        )
    frames = {key: value for key, value in objects.items() if converter.is_frame(value)}
    if not frames:
        raise DataError("it holds no data frame. In R, save as.data.frame() of it.")
    if name is None and len(frames) > 1:
        raise DataError(f"it holds {listing(map(repr, frames))}. Name one with sheet=.")
    name = next(iter(frames)) if name is None else str(name)
    if name not in frames:
        raise DataError(f"no data frame {name!r}. {suggestion(name, frames, 'data frames')}")
    frame = frames[name]
    columns = frame.value[1].value[0].value if frame.info.type.name == "ALTREP" else frame.value
    labels = converter.get(frame, "row.names")
    if np.ma.is_masked(labels):  # NA and then the count stand for 1 to n
        labels = np.arange(abs(labels[1])) + 1
    index = pd.Index(labels, dtype="str" if labels.dtype == object else np.int64)
    index = pd.RangeIndex(len(index)) if index.equals(pd.RangeIndex(1, len(index) + 1)) else index
    readers = [partial(converter.convert_column, column) for column in columns]
    return list(map(str, converter.get(frame, "names"))), index, readers


def _iter_pairs(cell: Any) -> Iterator[tuple[str, Any]]:
    """Yield the tags and the values of a pairlist."""
    while cell is not None and cell.info.type.name == "LIST" and cell.tag is not None:
        symbol = cell.tag.referenced_object or cell.tag
        yield symbol.value.value.decode(errors="replace"), cell.value[0]
        cell = cell.value[1]


def _get_attributes(node: Any) -> dict[str, Any]:
    return dict(_iter_pairs(node.value[2] if node.info.type.name == "ALTREP" else node.attributes))


class _Converter:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding

    def get(self, node: Any, attribute: str) -> Any:
        """Return an attribute's values, which are none if it is absent."""
        value = _get_attributes(node).get(attribute)
        return np.array([], object) if value is None else self._convert_vector(value)

    def is_frame(self, node: Any) -> bool:
        return "data.frame" in self.get(node, "class")

    def _convert_vector(self, node: Any) -> Any:
        kind = node.info.type.name
        if kind == "STR":
            with warnings.catch_warnings(action="error", category=UserWarning):
                try:
                    decode = partial(convert_char, default_encoding=self._encoding)
                    return np.array(list(map(decode, node.value)), object)
                except UserWarning:
                    raise DataError(
                        f"its text is not {self._encoding}. Give encoding=, such as 'cp1252'"
                    ) from None
        if kind in ("LGL", "INT", "REAL"):
            return node.value
        if kind != "ALTREP":
            raise DataError("it is not a vector of numbers or text. In R, make it plain columns")
        symbol, state = node.value[0].value[0], node.value[1]
        form = (symbol.referenced_object or symbol).value.value
        if form.startswith(b"compact"):
            count, start, step = state.value
            return (start + step * np.arange(count)).astype(int if b"int" in form else float)
        values = self._convert_vector(state.value[0])
        if form == b"deferred_string":  # as.character() of numbers
            write = format_number if values.dtype.kind == "f" else "{:.0f}".format
            return np.array([None if np.isnan(x) else write(x) for x in _to_floats(values)], object)
        return values

    def convert_column(self, node: Any) -> tuple[Any, dict[Any, str]]:
        """Return the values, and any value labels by code."""
        values, get = self._convert_vector(node), partial(self.get, node)
        classes = set(get("class"))
        if np.prod(get("dim")[1:]) != 1:
            raise DataError("it is a matrix. In R, make it plain columns")
        if "factor" in classes:  # a level that is NA, as addNA makes, gets the name that R prints
            levels = pd.Index(["<NA>" if level is None else level for level in get("levels")])
            return pd.Categorical.from_codes(
                np.ma.filled(values, 0) - 1, levels, "ordered" in classes
            ), {}
        if "Date" in classes:
            return np.floor(_to_floats(values)).astype("M8[D]").astype("M8[s]"), {}
        if "POSIXct" in classes:
            times = pd.DatetimeIndex(np.round(_to_floats(values) * 1e6).astype("M8[us]"), tz="UTC")
            return times.tz_convert(next(iter(get("tzone")), "") or "UTC"), {}
        if "difftime" in classes:
            return pd.to_timedelta(_to_floats(values) * _SECONDS[get("units")[0]], unit="s"), {}
        if "integer64" in classes:
            return pd.arrays.IntegerArray(bits := values.view(np.int64), bits == -(2**63)), {}
        if values.dtype == bool:
            return pd.arrays.BooleanArray(np.ma.getdata(values), np.ma.getmaskarray(values)), {}
        has_floats = values.dtype.kind == "f" or np.ma.is_masked(values)
        series = pd.Series(_to_floats(values) if has_floats else values)
        if "haven_labelled" not in classes:
            return series, {}
        is_missing = series.isin(get("na_values"))
        if len(get("na_range")):
            is_missing |= series.between(*get("na_range"))
        names = self.get(_get_attributes(node)["labels"], "names") if len(get("labels")) else []
        return series.mask(is_missing), dict(zip(get("labels").tolist(), names, strict=True))


def _to_floats(values: Any) -> Any:
    """R's NA is a signaling NaN, of which NumPy would warn."""
    floats = np.ma.filled(np.asanyarray(values).astype(np.float64), np.nan)
    return np.where(np.isnan(floats), np.nan, floats)
