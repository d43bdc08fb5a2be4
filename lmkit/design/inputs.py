"""The predictors as an analyst thinks of them, for diagnostics and plots."""

from collections import Counter

import numpy as np

from lmkit.design.design import Design, factor_of
from lmkit.design.frame import Frame
from lmkit.design.values import Columns
from lmkit.formula.syntax import quote_name
from lmkit.sources.columns import Column, Factor, as_floats


def plain_predictors(design: Design, frame: Frame) -> dict[str, Column]:
    """Factors with the levels of the fit, and numbers as floats, on the frame's rows.

    A basis, or several functions of one column such as `x + I(x^2)`, gives that column once.
    """
    numeric = [i for i, p in design.predictors.items() if not p.levels]
    sources = {i: source_columns(design, i) for i in numeric}
    uses = Counter(sources.values())
    found: dict[str, Column] = {}
    for i, predictor in design.predictors.items():
        value = frame.variables[predictor.text]
        if factor := factor_of(value):
            found[predictor.name] = factor.with_levels(predictor.levels)
        elif isinstance(value, Columns) or (len(sources[i]) == 1 and uses[sources[i]] > 1):
            for name in sources[i]:
                found |= _source(name, frame)
        elif isinstance(value, np.ndarray):
            found[predictor.name] = as_floats(value)
    return found


def source_columns(design: Design, variable: int) -> tuple[str, ...]:
    """The columns of the data that a variable is computed from."""
    names = (node.name for node in design.formula.variables[variable].names())
    return tuple(dict.fromkeys(name for name in names if name in design.memory.columns))


def _source(name: str, frame: Frame) -> dict[str, Column]:
    column = frame.table.column(name)
    if isinstance(column, Factor):
        return {}
    values = as_floats(column if frame.rows is None else column[frame.rows])
    return {quote_name(name): values} if np.isfinite(values).all() else {}
