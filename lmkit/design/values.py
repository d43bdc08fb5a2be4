"""What an expression in a formula can stand for, and the conversions between those kinds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from lmkit.arrays import Floats
from lmkit.errors import DataError, FormulaError, listing
from lmkit.formula.syntax import Scalar
from lmkit.sources.columns import Column, Factor, as_floats, label, logical


class Columns(NamedTuple):
    """Several numeric columns, such as a spline basis. `values` has a line for each."""

    values: Floats
    suffixes: tuple[str, ...]


class ConstantMatrix(NamedTuple):
    """Numbers for a contrast. `suffixes` name its columns, and `levels` may name its rows."""

    values: Floats
    suffixes: tuple[str, ...] = ()
    levels: tuple[str, ...] = ()


class Contrast(NamedTuple):
    """How a factor's levels become columns."""

    name: str
    base: str | None = None  # of a treatment coding
    count: int | None = None  # type: ignore[assignment]  # of the columns, if it was given
    matrix: ConstantMatrix | None = None


class Coded(NamedTuple):
    """A factor with the contrast that `C` gave it."""

    factor: Factor
    contrast: Contrast


type Constants = list[Scalar]
type Value = Scalar | Constants | ConstantMatrix | Column | Columns | Coded


class Learn(Protocol):
    """Runs `find` in the fit and keeps its result. For new rows, gives back what was kept."""

    def __call__[T](self, find: Callable[[], T], /) -> T: ...

    def refuse(self, is_ignored: bool, message: str) -> None:
        """Refuse an argument that has no effect. A saved model is not held to that."""

    def everywhere(self, argument: Value) -> Value:
        """An argument on all the rows. It is lazy if those at hand only stand in for partitions."""

    def note_estimate(self) -> None:
        """Say that the finding rests on the rows at hand, which may be a sample."""


def numbered(values: Floats) -> Columns:
    """A basis whose columns R would number."""
    return Columns(values, tuple(str(i + 1) for i in range(len(values))))


def numbers(value: Value) -> Any:
    """A value as float64 numbers: an array, or one number for a constant."""
    if isinstance(value, np.ndarray):
        return as_floats(value)
    if isinstance(value, float | bool):
        return np.float64(value)
    if isinstance(value, Factor) and value.kind == "logical":
        return np.where(value.codes < 0, np.nan, value.codes)
    if isinstance(value, Columns) and len(value.values) == 1:
        return value.values[0]
    if isinstance(value, Factor):
        strays = [level for level in value.levels[:1000] if parse_number(level) is None]
        if not strays:
            raise DataError(
                "this needs numbers, but they are held as text or categories. "
                "Convert the column with pandas.to_numeric."
            )
        raise DataError(
            f"this needs numbers, but is given text such as {listing(map(repr, strays[:3]))}. "
            "Fix those cells, or use the column as a factor."
        )
    raise FormulaError(f"this needs numbers, but is given {kind_of(value)}.")


def numeric_column(value: Value) -> Floats:
    """As `numbers`, for a function that needs one number for each row."""
    found = numbers(value)
    if not isinstance(found, np.ndarray):
        raise FormulaError("this needs a column, but is given a constant.")
    return found


def column(value: Value) -> Column:
    """A value that must have one entry for each row, of any kind."""
    if isinstance(value, Coded):
        return value.factor
    return value if isinstance(value, np.ndarray | Factor) else numeric_column(value)


def truth(values: Any, missing: Any) -> Value:
    """The result of a test: a logical column, or a constant if both sides were constants."""
    if np.ndim(values) == 0:
        return np.nan if missing else bool(values)
    return logical(values, np.broadcast_to(missing, values.shape))


def constants(value: Value, argument: str) -> Constants:
    """An argument that must be a constant or a `c(...)` of them."""
    if isinstance(value, list):
        return value
    if isinstance(value, float | str | bool):
        return [value]
    raise FormulaError(f"{argument} must be constants, as in c(1, 2), not {kind_of(value)}.")


def constant_numbers(value: Value, argument: str) -> Floats:
    found = constants(value, argument)
    if not all(isinstance(item, float | bool) and item == item for item in found):
        raise FormulaError(f"{argument} must be numbers.")
    return np.array(found, dtype=np.float64)


def constant_labels(value: Value, argument: str) -> list[str]:
    return [label(item) for item in constants(value, argument)]


def whole_number(value: Value, argument: str, least: int, most: int) -> int:
    if not (isinstance(value, float) and value.is_integer() and least <= value <= most):
        raise FormulaError(f"{argument} must be a whole number from {least:,} to {most:,}.")
    return int(value)


def flag(value: Value, argument: str) -> bool:
    if not (isinstance(value, float | bool) and value in (0, 1)):
        raise FormulaError(f"{argument} must be TRUE or FALSE.")
    return bool(value)


def parse_number(text: str) -> float | None:
    """The finite number that the text spells, if it does."""
    try:
        number = float(text)
    except ValueError:
        return None
    return number if "_" not in text and abs(number) < np.inf else None


def refuse_unseen(factor: Factor, known: Sequence[str], name: str) -> None:
    """Refuse rows whose level was not in the fit."""
    if unseen := set(factor.levels).difference(known):
        found = [level for level in factor.present() if level in unseen]
        if found:
            names = (level for level in known if level is not None)  # a saved model has gaps
            raise DataError(
                f"{name} has the level{'s' * (len(found) > 1)} {listing(map(repr, found))}, which "
                f"the model never saw. It knows {listing(map(repr, names))}. "
                "Drop or recode those rows, or refit with them."
            )


def kind_of(value: Value) -> str:
    """A value's kind, for a message."""
    if isinstance(value, Columns):
        return "several columns"
    if isinstance(value, Factor | Coded):
        return "a factor"
    if isinstance(value, np.ndarray):
        return "a column of numbers"
    if isinstance(value, list | ConstantMatrix):
        return "a list of constants"
    return f"the text {value!r}" if isinstance(value, str) else "a constant"
