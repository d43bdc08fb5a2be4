"""Arithmetic, comparison and logic inside terms, with R's rules for missing values."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.design.values import (
    Columns,
    Learn,
    Value,
    column,
    constant_labels,
    constant_numbers,
    numbers,
    refuse_unseen,
    truth,
)
from lmkit.errors import DataError, FormulaError, suggestion, warn
from lmkit.formula.algebra import MAX_COLUMNS
from lmkit.sources.columns import Factor, as_factor, collation_key, label, missing_in


def _power(base: Any, exponent: Any) -> Any:
    return base * base if np.ndim(exponent) == 0 and exponent == 2 else np.power(base, exponent)


_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": _power,
    "%%": operator.mod,
    "%/%": operator.floordiv,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def elementwise(function: Callable[..., Any], *operands: Value) -> Value:
    """Apply a NumPy function. Several columns, or a list of constants, stay what they are."""
    if all(isinstance(value, list | float | bool) for value in operands):
        arrays = [
            constant_numbers(v, "this") if isinstance(v, list) else numbers(v) for v in operands
        ]
        if len({np.size(array) for array in arrays} - {1}) > 1:
            raise FormulaError("these lists of constants differ in length.")
        result: Value = function(*arrays).tolist()
        return result
    several = next((value for value in operands if isinstance(value, Columns)), None)
    values = function(*(v.values if isinstance(v, Columns) else numbers(v) for v in operands))
    return values if several is None else Columns(values, several.suffixes)


def apply_prefix(symbol: str, operand: Value) -> Value:
    if symbol == "!":
        values = numbers(operand)
        return truth(values == 0, np.isnan(values))
    return elementwise(operator.neg if symbol == "-" else operator.pos, operand)


def apply_infix(symbol: str, left: Value, right: Value, learn: Learn) -> Value:
    if symbol in _ARITHMETIC:
        return elementwise(_ARITHMETIC[symbol], left, right)
    if symbol in _COMPARISONS:
        return _compare(symbol, left, right, learn)
    if symbol == "%in%":
        return _is_in(left, right, learn)
    if symbol == ":":
        return _sequence(left, right)
    a, b = numbers(left), numbers(right)
    # One side can settle the answer while the other is missing: FALSE & NA is FALSE.
    settled = (a == 0) | (b == 0) if symbol == "&" else (abs(a) > 0) | (abs(b) > 0)
    return truth(settled ^ (symbol == "&"), ~settled & (np.isnan(a) | np.isnan(b)))


def _compare(symbol: str, left: Value, right: Value, learn: Learn) -> Value:
    if _is_date(left) or _is_date(right):
        left, right = (_as_date(side) if isinstance(side, str) else side for side in (left, right))
    if any(isinstance(side, str) or _has_labels(side) for side in (left, right)):
        a, b = _ranks(symbol, left, right, learn)
    else:
        a, b = numbers(left), numbers(right)
    return truth(_COMPARISONS[symbol](a, b), np.isnan(a) | np.isnan(b))


def _ranks(symbol: str, left: Value, right: Value, learn: Learn) -> list[Any]:
    """Both sides as positions in one order of their labels."""
    if isinstance(left, list) or isinstance(right, list):
        raise FormulaError("to compare with several values, write x %in% c(...).")
    sides = [label(s) if isinstance(s, float | str | bool) else _factor(s) for s in (left, right)]
    factors = [side for side in sides if isinstance(side, Factor)]
    named = [side for side in sides if isinstance(side, str)]
    order = sorted({*named, *(level for f in factors for level in f.levels)}, key=collation_key)
    if symbol in ("==", "!="):
        if factors:
            learn(lambda: _warn_if_absent(named, factors[0]))
    elif ordered := next((f for f in factors if f.kind == "ordered"), None):
        order = learn(lambda: list(ordered.levels))
        for factor in factors:
            refuse_unseen(factor, order, "this")
        if named and named[0] not in order:
            raise DataError(f"no level {named[0]!r}. {suggestion(named[0], order, 'levels')}")
    elif not all(map(_is_text, (left, right))):
        numbers(left), numbers(right)  # one side is a number, so this names what the other holds
    elif any(f.kind != "text" for f in factors):
        raise DataError(f"{symbol!r} needs numbers or an ordered factor. Use ordered().")
    return [
        np.float64(order.index(side)) if isinstance(side, str) else _codes(side.with_levels(order))
        for side in sides
    ]


def _is_in(left: Value, right: Value, learn: Learn) -> Value:
    values = column(left)
    if not isinstance(values, Factor) and not _is_date(values):
        found = np.isin(numbers(values), constant_numbers(right, "the right side of %in%"))
    else:
        factor, wanted = _factor(values), constant_labels(right, "the right side of %in%")
        learn(lambda: _warn_if_absent(wanted, factor))
        found = factor.with_levels(wanted).codes >= 0
    return truth(found & ~missing_in(values), False)


def _sequence(first: Value, last: Value) -> Value:
    if not (isinstance(first, float) and isinstance(last, float)):
        raise FormulaError(
            "inside a function, ':' counts, as in 1:3. Use interaction(a, b) or '*'."
        )
    if not abs(last - first) < MAX_COLUMNS:
        raise FormulaError(f"a sequence can have at most {MAX_COLUMNS:,} numbers.")
    step = 1 if last >= first else -1
    return [first + step * i for i in range(int(abs(last - first) + 1e-10) + 1)]


def _warn_if_absent(labels: list[str], factor: Factor) -> None:
    for name in labels:
        if name not in factor.levels:
            warn(f"no row has the level {name!r}. {suggestion(name, factor.levels, 'levels')}")


def _factor(value: Value) -> Factor:
    found = column(value)
    return found if isinstance(found, Factor) else as_factor(found)


def _codes(factor: Factor) -> Floats:
    return np.where(factor.codes < 0, np.nan, factor.codes)


def _has_labels(value: Value) -> bool:
    return isinstance(value, Factor) and value.kind != "logical"


def _is_text(value: Value) -> bool:
    return isinstance(value, str | Factor)


def _is_date(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "M"


def in_zone(text: str, zone: Any) -> str:
    """A date and time with its offset from UTC, which is that of `zone` if it names none."""
    try:
        moment = pd.to_datetime(text, format="ISO8601")
        return (moment if moment.tz else moment.tz_localize(zone)).isoformat()
    except ValueError:
        raise FormulaError(f"{text!r} is not a date. Write it as '2021-03-31'.") from None


def _as_date(text: str) -> float:
    return (pd.Timestamp(in_zone(text, "UTC")) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
