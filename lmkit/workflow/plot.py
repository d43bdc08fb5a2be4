"""The picture that suits a formula, before any fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from lmkit.arrays import Floats
from lmkit.design.checks import check_text
from lmkit.design.design import factor_of
from lmkit.design.environment import read_environment
from lmkit.design.evaluator import Evaluator
from lmkit.design.factors import interaction
from lmkit.design.frame import Frame, build_frame
from lmkit.design.learning import read_inputs
from lmkit.design.values import Columns, numeric_column
from lmkit.display import drawing
from lmkit.display.drawing import INK, literal, name_axes
from lmkit.errors import DataError, FormulaError, check_choice, refuse_option
from lmkit.formula.syntax import Node
from lmkit.sources.columns import Column, Factor, as_factor, as_floats

_MOST_COLOURS = 10
_MOST_BARS = 40


def plot(
    formula: str,
    data: Any,
    *,
    smooth: str | None = "lowess",
    span: float | None = None,
    ax: Any = None,
    env: Mapping[str, Any] | None = None,
) -> Any:
    """Draw a panel for each variable on the right, and give its axes, or the figure of several.

    "~ x" is a boxplot, or bars for a factor. "y ~ group" is boxes by group. "y ~ x" is a scatter
    with a curve: `smooth` is "lowess", "moving-average" or None, and `span` is the share of rows
    in its window. "y ~ x * group" colours the scatter by group.

    >>> lk.plot("Fuel ~ Weight", lk.load("cars")).get_xlabel()
    'Weight'
    """
    check_choice("smooth", smooth, ("lowess", "moving-average", None))
    if span is not None and not 0 < span <= 1:
        raise DataError(f"span is a share of the rows, between 0 and 1, not {span!r}.")
    if isinstance(formula, str) and "~" not in formula:
        formula = f"~ {formula}"
    parsed, table = read_inputs(formula, data)
    pairs = [term for term in parsed.terms if len(term) == 2 and parsed.response]
    alone = [(i,) for i in parsed.used if not any(i in pair for pair in pairs)]
    left = [parsed.response] if parsed.response else []
    panels = [[*left, *(parsed.variables[i] for i in term)] for term in alone + pairs] or [left]
    if not panels[0] or len(panels) > drawing.MOST_PANELS:
        raise FormulaError(f"name from 1 to {drawing.MOST_PANELS} variables, as in 'y ~ x'.")
    evaluator = Evaluator(formula, table, read_environment(env))
    # Each panel has its own complete rows. All are read before a figure is opened.
    contents = [_columns(build_frame(evaluator, nodes), nodes) for nodes in panels]
    has_scatter = any(sum(not isinstance(c, Factor) for _, c in own) > 1 for own in contents)
    refuse_option(span is not None and not (smooth and has_scatter), "span", "without a curve")
    refuse_option(smooth == "moving-average" and not has_scatter, "smooth", "without a scatter")
    axes = drawing.panels(len(panels), ax)
    for panel, columns in zip(axes, contents, strict=True):
        _draw(panel, columns, smooth, span)
    return drawing.finished(axes)


def _columns(frame: Frame, nodes: list[Node]) -> list[tuple[str, Column]]:
    if not frame.n_rows:
        raise DataError(f"no row has all of {', '.join(node.text for node in nodes)}.")
    columns: list[tuple[str, Column]] = []
    for node in nodes:
        value = frame.variables[node.text]
        if factor := factor_of(value):
            if factor.kind == "text":
                check_text(factor, node.text, frame.rows_named)
            factor = as_factor(factor)
            columns.append((node.text, factor.with_levels(factor.present())))
        elif isinstance(value, Columns) and len(value.values) > 1:
            raise FormulaError(f"{node.text} has several columns. Plot the variable itself.")
        else:
            columns.append(
                (node.text, value if isinstance(value, np.ndarray) else numeric_column(value))
            )
    return columns


def _draw(ax: Axes, columns: list[tuple[str, Any]], smooth: str | None, span: float | None) -> None:
    (y_name, y), *rest = columns
    rest.sort(key=lambda pair: isinstance(pair[1], Factor))
    if not rest:
        _alone(ax, y_name, y)
        return
    (x_name, x), (by_name, by) = rest[0], rest[1] if len(rest) > 1 else ("", None)
    if by is not None and (isinstance(y, Factor) or not isinstance(by, Factor)):
        raise FormulaError("an interaction is drawn for a numeric response and a factor. Use '+'.")
    if isinstance(x, Factor) and isinstance(by, Factor):
        x, x_name = interaction(x, by, sep=":"), f"{x_name}:{by_name}"
    if isinstance(y, Factor) and isinstance(x, Factor):
        _shares(ax, x, y, y_name)
        y_name = "Share of rows"
    elif isinstance(y, Factor):
        drawing.boxes(ax, as_floats(x), y.codes, y.levels)
        x_name, y_name = y_name, x_name
    elif isinstance(x, Factor):
        drawing.boxes(ax, as_floats(y), x.codes, x.levels)
    else:
        _scatter(ax, as_floats(x), as_floats(y), by, by_name, smooth, span)
        if x.dtype.kind == "M":  # matplotlib's dates are days since 1970 too
            ax.xaxis_date()
            ax.tick_params("x", labelrotation=30)
    name_axes(ax, x_name, y_name)


def _alone(ax: Axes, name: str, values: Column) -> None:
    if not isinstance(values, Factor):
        drawing.boxes(ax, as_floats(values), np.zeros(len(values), dtype=np.int8), [""])
        ax.set(xticks=[], xlim=(0, 2))
        name_axes(ax, "", name)
        return
    _check_levels(values, _MOST_BARS, name)
    ax.barh(range(len(values.levels)), values.counts(), color=INK)
    ax.set_yticks(range(len(values.levels)), [literal(level, 24) for level in values.levels])
    ax.invert_yaxis()
    name_axes(ax, "Rows", name)


def _shares(ax: Axes, x: Factor, y: Factor, y_name: str) -> None:
    _check_levels(x, _MOST_BARS, "the right side")
    _check_levels(y, _MOST_COLOURS, y_name)
    counts = np.zeros((len(y.levels), len(x.levels)))
    np.add.at(counts, (y.codes, x.codes), 1.0)
    shares, places = counts / counts.sum(axis=0), range(len(x.levels))
    bars = [
        ax.bar(places, share, bottom=top - share, color=colormaps["tab10"](i))
        for i, (share, top) in enumerate(zip(shares, shares.cumsum(axis=0), strict=True))
    ]
    ax.set_xticks(
        places, [literal(level, 20) for level in x.levels], rotation=90 * (len(places) > 6)
    )
    drawing.legend(ax, bars, y.levels, y_name)


def _scatter(
    ax: Axes,
    x: Floats,
    y: Floats,
    by: Factor | None,
    by_name: str,
    smooth: str | None,
    span: float | None,
) -> None:
    if by is None or len(x) > drawing.MOST_POINTS:
        drawing.scatter(ax, x, y)
    if by is None:
        if smooth:
            drawing.smooth(ax, x, y, smooth, span)
        return
    _check_levels(by, _MOST_COLOURS, by_name)
    keys = []
    for i in range(len(by.levels)):
        rows, colour = by.codes == i, f"C{i}"
        if len(x) <= drawing.MOST_POINTS:
            drawing.scatter(ax, x[rows], y[rows], colour)
        if smooth:
            drawing.smooth(ax, x[rows], y[rows], smooth, span, colour)
        keys += ax.plot([], [], "o-", color=colour, markersize=4)
    drawing.legend(ax, keys, by.levels, by_name)


def _check_levels(factor: Factor, most: int, name: str) -> None:
    if len(factor.levels) > most:
        raise DataError(
            f"{name} has {len(factor.levels):,} levels, and this picture can show {most}. "
            "Merge levels, or plot some of the rows."
        )
