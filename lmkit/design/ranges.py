"""The range of each numeric column in a fit, and a warning for new values far outside it."""

from collections.abc import Iterator, Mapping

import numpy as np

from lmkit.arrays import AnyArray, Floats
from lmkit.design.design import factor_of
from lmkit.design.frame import Frame
from lmkit.errors import listing, warn
from lmkit.formula.syntax import Name
from lmkit.formula.terms import Formula
from lmkit.lazy import extremes, widest
from lmkit.sources.columns import as_floats

type Ranges = Mapping[str, tuple[float, float]]

_FAR = 10  # a value gets a warning if it is this many training ranges outside the range


def ranges_of(formula: Formula, frame: Frame) -> Ranges:
    """The range of each column that enters a term as numbers, on the rows that have weight."""
    weights, ranges = frame.variables.get("(weights)"), {}
    for name, column in _inputs(formula, frame):
        counted = column[weights > 0] if isinstance(weights, np.ndarray) else column
        ranges[name] = _extremes(as_floats(counted))
    return ranges


def merge_ranges(a: Ranges, b: Ranges) -> Ranges:
    return {**a, **b, **{name: widest(a[name], b[name]) for name in a.keys() & b.keys()}}


def warn_of_extrapolation(ranges: Ranges, formula: Formula, frame: Frame) -> None:
    found = []
    for name, column in _inputs(formula, frame) if ranges else ():
        low, high = ranges.get(name, (0.0, 0.0))
        if not low < high:  # a constant has no effect
            continue
        values, margin = as_floats(column), _FAR * (high - low)
        least, most = _extremes(values)
        if least < low - margin or most > high + margin:
            rows = np.flatnonzero((values < low - margin) | (values > high + margin))
            value, start, end = (_shown(x, column) for x in (values[rows[0]], low, high))
            others = f" and far out in {len(rows) - 1:,} more" if len(rows) > 1 else ""
            where = frame.rows_named(rows[:1]) + others
            found.append(f"{name} is {value} in {where}, where the fit saw {start} to {end}")
    if found:
        warn(
            f"a prediction rests on a value more than {_FAR} training ranges outside the training "
            f"range: {listing(found, 3)}. Check its unit. If it means 'missing', make it NaN."
        )


def _shown(value: float, column: AnyArray) -> str:
    return str(np.datetime64(round(value), "D")) if column.dtype.kind == "M" else f"{value:.5g}"


def _inputs(formula: Formula, frame: Frame) -> Iterator[tuple[str, AnyArray]]:
    """The columns of the data from which the numeric variables are computed."""
    seen = set()
    for node in (formula.variables[i] for i in formula.used):
        value = frame.variables[node.text]
        for name in () if factor_of(value) else (n.name for n in node.names()):
            if name in frame.table and name not in seen:
                seen.add(name)
                if isinstance(node, Name) and isinstance(value, np.ndarray):
                    yield name, value
                elif isinstance(column := frame.table.column(name), np.ndarray):
                    yield name, column if frame.rows is None else column[frame.rows]


def _extremes(values: Floats) -> tuple[float, float]:
    """The minimum and maximum of the values that are not missing."""
    ends = extremes(values)
    return extremes(values[~np.isnan(values)]) if np.isnan(ends[0]) else ends
