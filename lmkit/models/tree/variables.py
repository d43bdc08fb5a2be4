"""The variables of a tree: as lines of numbers for the search, and in words for its rules."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from lmkit.arrays import AnyArray, Floats, Ints
from lmkit.design.design import Design, factor_of
from lmkit.design.frame import Frame
from lmkit.design.inputs import source_columns
from lmkit.design.values import Columns
from lmkit.models.tree.cart.nodes import NOWHERE, Nodes
from lmkit.sources.columns import as_floats, label


class Variable(NamedTuple):
    name: str
    text: str  # its key in a frame
    column: int = 0  # within a basis
    levels: tuple[str, ...] = ()
    is_ordered: bool = False
    is_date: bool = False
    zone: Any = None


class Variables(tuple[Variable, ...]):
    """In the order of the terms. A basis gives one for each of its columns."""

    def __new__(cls, members: Iterable[Variable]) -> Self:
        return super().__new__(cls, members)

    @property
    def members(self) -> list[Variable]:
        return list(self)

    @classmethod
    def learned(cls, design: Design, frame: Frame) -> Variables:
        found = []
        for (i,) in design.formula.terms:
            predictor = design.predictors[i]
            text, value = predictor.text, frame.variables[predictor.text]
            if factor := factor_of(value):
                # An ordered level with no rows still has its place among the others.
                is_ordered = factor.kind in ("ordered", "logical")
                levels = factor.levels if is_ordered else predictor.levels
                found.append(Variable(predictor.name, text, 0, levels, is_ordered))
            else:
                is_date = isinstance(value, np.ndarray) and value.dtype.kind == "M"
                sources = source_columns(design, i) if is_date else ()
                zone = (
                    getattr(frame.table.series(sources[0]).dtype, "tz", None) if sources else None
                )
                names = enumerate(predictor.column_names(False))
                found += [Variable(name, text, j, (), False, is_date, zone) for j, name in names]
        return cls(found)

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self]

    @property
    def n_levels(self) -> Ints:
        return np.array([0 if v.is_ordered else len(v.levels) for v in self] or [0], np.intp)

    def values(self, frame: Frame, rows: slice = slice(None)) -> Floats:
        """A line for each variable, or a constant if there are none. An unseen level is NaN."""
        n_rows = len(range(frame.n_rows)[rows])
        x = np.empty((len(self), n_rows)) if self else np.zeros((1, n_rows))
        for line, variable in zip(x, self, strict=False):
            value: Any = frame.variables[variable.text]
            if factor := factor_of(value):
                codes = factor._replace(codes=factor.codes[rows]).with_levels(variable.levels).codes
                line[:] = codes
                line[codes < 0] = np.nan
            elif isinstance(value, Columns):
                line[:] = value.values[variable.column, rows]
            else:
                line[:] = value[rows] if value.dtype.kind in "iuf" else as_floats(value[rows])
        return x

    def settle_cuts(self, rules: AnyArray) -> None:
        """As in rpart, an ordered level that lies just on a cut, for lack of rows, goes below."""
        if ordered := [i for i, variable in enumerate(self) if variable.is_ordered]:
            places = np.isin(rules["variable"], ordered)
            rules["cut"][places] = np.floor(rules["cut"][places]) + 0.5

    def condition(self, nodes: Nodes, rule: Any, side: int, most: int | None = None) -> str:
        """What holds of the rows that a rule sends to this side, with up to `most` levels named."""
        variable = self[int(rule["variable"])]
        is_below, cut = rule["below"] == side, float(rule["cut"])
        if not variable.levels:
            return variable.name + ("< " if is_below else ">=") + _cut_text(variable, rule)
        if rule["below"] == NOWHERE:
            levels = [variable.levels[code] for code in nodes.levels_sent(rule, side)]
        else:
            count = int(np.ceil(cut))
            levels = list(variable.levels[:count] if is_below else variable.levels[count:])
        if most and len(levels) > most + 1:
            levels[most:] = [f" and {len(levels) - most:,} more"]
        return f"{variable.name}={','.join(levels)}".replace(", and ", " and ")


def _cut_text(variable: Variable, rule: Any) -> str:
    """Seven digits as in R, or whole seconds, unless a row would then seem to change sides."""
    cut, leeway = float(rule["cut"]), float(rule["leeway"])
    if variable.is_date:
        moment = pd.Timestamp(round(cut * 86400e6), unit="us")
        moment = moment.round("s") if leeway * 86400 > 0.75 else moment
        return label(moment.tz_localize("UTC").tz_convert(variable.zone))
    texts = (f"{cut:.{digits}g}" for digits in range(7, 18))
    return next(text for text in texts if abs(float(text) - cut) <= leeway / 2)
