"""The user's own constants and functions, given as `env={...}`."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import Ints
from lmkit.design.values import Coded, Columns, ConstantMatrix, Learn, Value, column, numbered
from lmkit.errors import DataError, FormulaError
from lmkit.formula.syntax import Call, Node, Scalar
from lmkit.sources.columns import Factor, as_factor, as_floats, label, read_column

type Environment = dict[str, Value | Callable[..., Any]]


def read_environment(env: Mapping[str, Any] | None) -> Environment:
    """A private copy, with constants in the form that formulas use."""
    if env is None:
        return {}
    if not isinstance(env, Mapping):
        raise DataError("env must be a dict of names, as in env={'k': 3}.")
    return {
        name: value if callable(value) else _constant(value, name) for name, value in env.items()
    }


def _constant(value: Any, name: str) -> Value:
    is_nested = isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple)
    if is_nested or getattr(value, "ndim", 0) == 2:
        return _matrix(value, name)
    if isinstance(value, list | tuple | range | np.ndarray | pd.Series | pd.Index):
        return [_scalar(item, name) for item in value]
    return _scalar(value, name)


def _matrix(value: Any, name: str) -> ConstantMatrix:
    try:
        values = np.array(value, dtype=np.float64)
    except TypeError, ValueError:
        values = np.empty(0)
    if values.ndim != 2 or not np.isfinite(values).all():
        raise DataError(f"env[{name!r}] is not a full matrix of numbers. Give rows of one length.")
    if not isinstance(value, pd.DataFrame):
        return ConstantMatrix(values)
    names, levels = (
        () if isinstance(axis, pd.RangeIndex) else tuple(map(label, axis))
        for axis in (value.columns, value.index)
    )
    return ConstantMatrix(values, names, levels)


def _scalar(value: Any, name: str) -> Scalar:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return float(value)
    if value is None or isinstance(value, str):
        return value
    raise DataError(
        f"env[{name!r}] holds a {type(value).__name__}. Give a number, text, a list, a matrix or "
        "a function, each under the full name that the formula uses."
    )


def call_own(
    function: Callable[..., Any],
    arguments: list[Value],
    keywords: dict[str, Value],
    learn: Learn,
    n_rows: int,
) -> Value:
    """Call a user's function on NumPy arrays.

    A result that is not a column, such as a mean, is kept for later rows. A column must follow
    from each row alone, or it would mean something else on new rows. Trying the function on
    some of the rows shows whether it does.
    """

    def on(rows: slice) -> Value:
        result = function(
            *(_plain(value, rows) for value in arguments),
            **{key: _plain(value, rows) for key, value in keywords.items()},
        )
        return _read_result(result, len(range(n_rows)[rows]))

    fresh: list[Value] = []

    def first_call() -> tuple[bool, Value]:
        whole = on(slice(None))
        if not isinstance(whole, np.ndarray | Factor | Columns):
            learn.note_estimate()
            return True, whole
        fresh.append(whole)
        return _same_on_parts(whole, on, n_rows), None

    by_row, kept = learn(first_call)
    if fresh:
        return fresh[0]
    if not by_row:
        raise DataError(
            "this function's result for a row depends on the other rows, so it cannot be "
            "repeated on new data. Compute it as a column, or use scale(), mean() and the like."
        )
    return on(slice(None)) if kept is None else kept


def _same_on_parts(whole: Value, on: Callable[[slice], Value], n_rows: int) -> bool:
    singles = [slice(row, row + 1) for row in {0, n_rows // 3, n_rows - 1}]
    for rows in (slice(0, n_rows // 2), *singles):
        try:
            a, b = _plain(whole, rows), _plain(on(rows), slice(None))
            pd.testing.assert_frame_equal(pd.DataFrame(a), pd.DataFrame(b), rtol=1e-10, atol=0)
        except Exception:  # whatever goes wrong on fewer rows would go wrong on new ones
            return False
    return True


def calls_env(node: Node, env: Environment) -> bool:
    is_call = isinstance(node, Call) and node.function in env
    return is_call or any(calls_env(child, env) for child in node.children)


def is_permutation(original: Value, shuffled: Value, order: Ints) -> bool:
    """Whether `shuffled` is `original` on the rows `order`, up to rounding."""
    if not isinstance(original, np.ndarray | Factor | Columns | Coded):
        return True
    expected, actual = _plain(original, slice(None))[order], _plain(shuffled, slice(None))
    if expected.dtype.kind != "f" or expected.shape != actual.shape:
        return bool(np.array_equal(expected, actual))
    tolerance = 1e-9 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return bool(np.allclose(expected, actual, 0, tolerance, equal_nan=True))


def _plain(value: Value, rows: slice) -> Any:
    """A value as Python code expects it. Arrays are copies, so the function may change them."""
    if isinstance(value, Columns):
        return value.values[:, rows].T.copy()
    if isinstance(value, ConstantMatrix):
        return value.values.copy()
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if value is None or isinstance(value, str | bool | list):
        return value
    found = column(value)
    if not isinstance(found, Factor):
        return as_floats(found[rows]).copy()
    if found.kind == "logical":
        codes = found.codes[rows]
        return codes == 1 if (codes >= 0).all() else np.where(codes < 0, np.nan, codes)
    return np.array([*found.levels, None], dtype=object)[found.codes[rows]]


def _read_result(result: Any, n_rows: int) -> Value:
    shape = np.shape(result)
    if shape[:1] != (n_rows,):
        if len(shape) > 1 or result is None:
            raise FormulaError(f"this function must give one value for each of the {n_rows} rows.")
        return _constant(result, "the function's result")
    if len(shape) == 2:
        return numbered(np.array(result, dtype=np.float64).T)
    found = read_column(pd.Series(result, copy=True))
    return as_factor(found) if isinstance(found, Factor) and found.kind == "text" else found
