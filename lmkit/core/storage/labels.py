"""Labels as JSON: the values that a class, a level or a row of a table can be named by."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from lmkit.arrays import AnyIndex


def _moment(text: str, zone: Any) -> pd.Timestamp:
    return pd.Timestamp(text) if zone is None else pd.Timestamp(text).tz_convert(zone)


def _zone_parts(zone: datetime.tzinfo) -> list[Any]:
    offset = zone.utcoffset(None)
    return [str(zone) if offset is None else offset.total_seconds()]


def _zone(name: str | float) -> datetime.tzinfo:
    if isinstance(name, str):
        return ZoneInfo(name)
    return datetime.timezone(datetime.timedelta(seconds=float(name)))


def _index_parts(index: AnyIndex) -> list[Any]:
    is_plain = isinstance(index.dtype, np.dtype) and index.dtype.kind != "O"
    return [index.to_numpy() if is_plain else index.tolist(), str(index.dtype), index.name]


# Each tag, in the order tried: its class, what takes one apart, and what builds it from the parts.
LABELS: dict[str, tuple[Any, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "missing": (type(pd.NA), lambda _: [], lambda: pd.NA),
    "bytes": (bytes, lambda x: [x.hex()], bytes.fromhex),
    "decimal": (Decimal, lambda x: [str(x)], Decimal),
    "moment": (datetime.datetime, lambda x: [x.isoformat(), x.tzinfo], _moment),
    "date": (datetime.date, lambda x: [x.isoformat()], datetime.date.fromisoformat),
    "time": (datetime.time, lambda x: [x.isoformat()], datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda x: [pd.Timedelta(x).value], pd.Timedelta),
    "zone": (datetime.tzinfo, _zone_parts, _zone),
    "period": (pd.Period, lambda x: [str(x), x.freqstr], pd.Period),
    "interval": (pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "multi_index": (
        pd.MultiIndex,
        lambda x: [list(x.levels), list(x.codes), list(x.names)],
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "categories": (
        pd.CategoricalIndex,
        lambda x: [x.codes, x.categories, x.ordered, x.name],
        lambda *parts: pd.CategoricalIndex(pd.Categorical.from_codes(*parts[:3]), name=parts[3]),
    ),
    "index": (
        pd.Index,
        _index_parts,
        lambda values, dtype, name: pd.Index(values, dtype, name=name, tupleize_cols=False),
    ),
    "series": (
        pd.Series,
        lambda x: [pd.Index(x.array), x.index],
        lambda values, index: pd.Series(values.array, index),
    ),
    "frame": (
        pd.DataFrame,
        lambda x: [[pd.Index(own.array) for _, own in x.items()], x.index, x.columns],
        lambda lines, index, names: pd.DataFrame(
            dict(enumerate(x.array for x in lines)), index
        ).set_axis(names, axis=1),
    ),
}
