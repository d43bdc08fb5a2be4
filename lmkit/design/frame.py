"""The model frame: a formula's variables on the rows where all of them are known."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmkit.arrays import AnyIndex, Floats, Ints, Mask
from lmkit.design.checks import check_size, is_clean, refuse_undefined
from lmkit.design.evaluator import Evaluator
from lmkit.design.values import Coded, Columns, Value, kind_of
from lmkit.errors import FormulaError
from lmkit.formula.syntax import Node
from lmkit.sources.columns import Column, Factor, as_floats, missing_in
from lmkit.sources.table import Table

type Variable = Column | Columns | Coded


@dataclass(frozen=True)
class Frame:
    """Variables by their text. `rows` are their positions in the table, or None for all."""

    table: Table
    rows: Ints | None
    variables: dict[str, Variable]
    missing_counts: dict[str, int]  # how many rows each column, or expression, is missing from
    n_without_cause: int  # rows dropped although no column that they need is missing
    n_outside: int = 0  # of the subset

    @property
    def n_rows(self) -> int:
        return self.table.n_rows if self.rows is None else len(self.rows)

    @property
    def positions(self) -> Ints:
        """Where its rows stand in the table."""
        return np.arange(self.n_rows) if self.rows is None else self.rows

    @property
    def index(self) -> AnyIndex:
        return self.table.index if self.rows is None else self.table.index[self.rows]

    def variable(self, name: str) -> Any:
        return self.variables[name]

    def rows_named(self, rows: Ints) -> str:
        """These rows of the frame by their labels, for a message."""
        return self.table.rows_named(rows if self.rows is None else self.rows[rows])

    def names_in_r(self) -> list[str]:
        """The row labels as R would show them: it counts unnamed rows from 1."""
        unnamed = self.table.has_plain_index
        return [str(label + 1 if unnamed else label) for label in self.index]

    def take(self, rows: Ints) -> Frame:
        """These rows of the frame."""
        variables = {name: _take(value, rows) for name, value in self.variables.items()}
        return replace(
            self, rows=rows if self.rows is None else self.rows[rows], variables=variables
        )

    def places_of(self, sets: list[Ints]) -> list[Ints]:
        """Where some sets of the table's rows stand in the frame."""
        return sets if self.rows is None else [self.rows.searchsorted(rows) for rows in sets]

    def spread_out(self, values: Floats) -> Floats:
        """Values for the frame's rows, at their places in the table, with NaN between."""
        if self.rows is None:
            return values
        full = np.full((self.table.n_rows, *values.shape[1:]), np.nan)
        full[self.rows] = values
        return full


def build_frame(
    evaluator: Evaluator,
    nodes: Iterable[Node],
    extras: Mapping[str, Column] | None = None,
    may_be_missing: Collection[str] = (),
    inside: Mask | None = None,
) -> Frame:
    """Evaluate on all rows, as R does, and then drop the incomplete ones.

    `extras` are further values by row, such as weights, which count as variables. The variables in
    `may_be_missing` drop no rows, and keep their missing values. Rows that are not `inside` are
    dropped too, and do not count as incomplete.
    """
    table = evaluator.table
    variables: dict[str, Variable] = {}
    missing_by_name: dict[str, Mask] = {}
    without_cause: dict[str, Mask] = {}  # rows where an expression is missing, and no input is
    doubtful = []  # the variables that may be infinite or extreme
    weights = (extras or {}).get("(weights)")
    pending = [*((node.text, node) for node in nodes), *(extras or {}).items()]
    for name, source in pending:
        if name in variables:
            continue
        value = _as_variable(evaluator, source) if isinstance(source, Node) else source
        variables[name] = value
        missing, is_doubtful = _missing_rows(value)
        if is_doubtful:
            doubtful.append(name)
        if missing is not None and inside is not None:
            missing &= inside
        if missing is None or not missing.any():
            continue
        if not isinstance(source, Node):
            missing_by_name[name[1:-1]] = missing
            continue
        unexplained = missing.copy()
        for column_name, column in evaluator.inputs(source).items():
            if (explained := missing_in(column) & missing).any():
                unexplained &= ~explained
                if name not in may_be_missing:
                    earlier = missing_by_name.get(column_name, explained)
                    missing_by_name[column_name] = earlier | explained
        if evaluator.met_undefined:
            # A proportion of no trials is 0/0, and no observation.
            counts = weights > 0 if isinstance(weights, np.ndarray) else True
            refuse_undefined(unexplained & counts, name, table)
        if unexplained.any() and name not in may_be_missing:
            without_cause[name] = unexplained

    frame = _complete_rows(table, variables, missing_by_name, without_cause, inside)
    for name in doubtful:
        if not is_clean(values := _floats(frame.variables[name])):
            check_size(values, name, frame.rows_named)
    return frame


def _complete_rows(
    table: Table,
    variables: dict[str, Variable],
    missing_by_name: dict[str, Mask],
    without_cause: dict[str, Mask],
    inside: Mask | None,
) -> Frame:
    """The frame of the rows that are in the subset and in no mask, with counts of the others."""
    counts = {name: int(mask.sum()) for name, mask in (missing_by_name | without_cause).items()}
    unexplained = list(without_cause.values())
    n_without_cause = int(np.logical_or.reduce(unexplained).sum()) if unexplained else 0
    outside = [] if inside is None or inside.all() else [~inside]
    n_outside = int(outside[0].sum()) if outside else 0
    frame = Frame(table, None, variables, counts, n_without_cause, n_outside)
    if dropped := [*missing_by_name.values(), *unexplained, *outside]:
        return frame.take(np.flatnonzero(~np.logical_or.reduce(dropped)))
    return frame


def without_blank_rows(frame: Frame, names: Collection[str]) -> Frame:
    """The frame less the rows that have none of these variables."""
    is_blank = np.full(frame.n_rows, bool(names))
    for name in names:
        missing = _missing_rows(frame.variables[name])[0]
        if missing is None or not (is_blank := is_blank & missing).any():
            return frame
    if not is_blank.any():
        return frame
    cause = "every predictor" if len(names) > 1 else next(iter(names))
    counts = frame.missing_counts | {cause: int(is_blank.sum())}
    return replace(frame.take(np.flatnonzero(~is_blank)), missing_counts=counts)


def _take(value: Variable, rows: Ints) -> Variable:
    """These rows of a variable."""
    if isinstance(value, Coded):
        return value._replace(factor=value.factor._replace(codes=value.factor.codes.take(rows)))
    if isinstance(value, Factor):
        return value._replace(codes=value.codes.take(rows))
    if isinstance(value, Columns):
        return value._replace(values=value.values.take(rows, axis=1))
    return value.take(rows)


def _as_variable(evaluator: Evaluator, node: Node) -> Variable:
    value: Value = evaluator.variable(node)
    if isinstance(value, (np.ndarray, Factor, Columns, Coded)):
        return value
    if isinstance(value, float) and node.text.startswith("offset("):
        return np.full(evaluator.table.n_rows, value)
    message = f"{node.text} is {kind_of(value)}, and a term needs a column of the data."
    raise evaluator.located(FormulaError, message, node)


def _floats(value: Any) -> Floats:
    return value.values if isinstance(value, Columns) else as_floats(value)


def _missing_rows(value: Variable) -> tuple[Mask | None, bool]:
    """The rows that are missing, if any are, and whether the others need a closer look."""
    if isinstance(value, np.ndarray) and value.dtype.char == "d" and is_clean(value):
        return None, False  # the usual case, which a wide table meets thousands of times
    if isinstance(value, (Factor, Coded)):
        codes = (value if isinstance(value, Factor) else value.factor).codes
        return (codes < 0 if codes.min(initial=0) < 0 else None), False
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu":
        return None, False
    values = _floats(value)
    if is_clean(values):
        return None, False
    missing = np.isnan(values if values.ndim == 1 else values.max(axis=0))
    return (missing if missing.any() else None), True
