"""Pictures of a tree.

It is drawn from left to right, with a row for each leaf. A node stands midway between its
children and to the left of both, and two branches never share a row, so no labels can meet.
"""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath

from lmkit.arrays import Floats, FloatSeries
from lmkit.display import drawing
from lmkit.display.drawing import ACCENT, FAINT, INK, literal, name_axes

MOST_LEAVES = 60
_MOST_BARS = 25
_SIZE, _GAP, _TITLE = 9.0, 9.0, 30.0  # points
_LINE, _LONGEST = 20, 200  # letters


def plot_tree(nodes: pd.DataFrame, title: str, ax: Any) -> Axes:
    """`nodes` are depth first, with the columns that `drawn_nodes` describes."""
    rules, parents, leaves = list(map(_folded, nodes.rule)), nodes.parent, nodes[nodes.is_leaf]
    verdicts = [literal(text, _LONGEST) for text in leaves.verdict]
    widths, lefts = _widths(rules), np.full(len(nodes), _GAP)
    for i in nodes.index[1:]:
        lefts[i] = lefts[parents[i]] + widths[parents[i]] + 2 * _GAP
    row = _SIZE * (1.0 + 1.2 * (1 + max(rule.count("\n") for rule in rules)))
    heights = np.zeros(len(nodes))
    heights[leaves.index] = row * (np.arange(len(leaves)) + 0.5)
    for i in nodes.index[:0:-1]:
        heights[parents[i]] += heights[i] / 2
    verdict_at = (lefts + widths).max() + 2 * _GAP
    detail_at = verdict_at + _widths(verdicts).max() + _GAP
    extent = detail_at + _widths(list(leaves.detail)).max() + _GAP, row * len(leaves)
    panel, size = _panel_for(extent, ax)

    forks = (lefts + widths + _GAP)[parents]
    ends = np.where(nodes.is_leaf, verdict_at, lefts + widths + _GAP)
    branches = [
        [(forks[i], heights[parents[i]]), (forks[i], heights[i]), (ends[i], heights[i])]
        for i in nodes.index[1:]
    ]
    root = [(lefts[0], heights[0]), (ends[0], heights[0])]
    panel.add_collection(LineCollection([root, *branches], colors=FAINT, linewidths=0.8))

    def write(x: float, y: float, text: str, fill: Any = None, colour: str = "black") -> None:
        box = fill and {"boxstyle": "round,pad=0.3", "facecolor": fill, "linewidth": 0}
        panel.text(x, y, text, size=size, va="center", color=colour, bbox=box)

    for left, height, rule in zip(lefts, heights, rules, strict=True):
        write(left, height, rule, "white")
    for i, verdict, fill in zip(
        leaves.index, verdicts, _fills(leaves.tone.to_numpy()), strict=True
    ):
        write(verdict_at, heights[i], verdict, fill)
        write(detail_at, heights[i], nodes.detail[i], colour="#555555")
    panel.set_title(literal(title, 70), loc="left")
    return panel


def _folded(rule: str) -> str:
    """A rule in a few lines, which break only at spaces."""
    name, sign, rest = min((rule.partition(s) for s in (">=", "< ", "=")), key=lambda p: len(p[0]))
    text = f"{name} {sign.replace('>=', '≥').strip()} {rest.replace(',', ', ')}".strip()
    if len(text) <= _LINE + 6:
        return literal(text)
    width = max(_LINE, min(len(text) // 2 + 4, 2 * _LINE))
    lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(literal(line, _LONGEST) for line in lines)


def _widths(texts: list[str]) -> Floats:
    """In points, with room for the rounding of letters to pixels."""
    measure, font = TextToPath().get_text_width_height_descent, FontProperties(size=_SIZE)
    lines = [text.split("\n") for text in texts]
    return np.array([1.04 * max(measure(x, font, False)[0] for x in own) for own in lines])


def _panel_for(extent: tuple[float, float], ax: Any) -> tuple[Axes, float]:
    """Axes that count in points, and the size of text. In given axes, all shrinks to fit."""
    if ax is None:
        width, height = max(extent[0], 250), extent[1] + _TITLE + _GAP
        figure = drawing.new_figure(((width + _GAP) / 72, height / 72))
        start = _GAP / (width + _GAP), _GAP / height
        ax = figure.add_axes((*start, extent[0] / (width + _GAP), extent[1] / height))
    (panel,) = drawing.panels(1, ax)
    room = np.array(panel.get_window_extent().size) * 72 / panel.figure.dpi
    panel.set(xlim=(0, extent[0]), ylim=(extent[1], 0))
    panel.set_axis_off()
    return panel, _SIZE * min(1.0, *(room / extent))


def _fills(tones: Any) -> list[Any]:
    """A pale colour for each class, or a shade for each number."""
    if tones.dtype.kind == "f":
        colours = colormaps["Blues"](0.08 + 0.47 * (tones - tones.min()) / (np.ptp(tones) or 1))
    else:
        colours = 0.6 + 0.4 * colormaps["tab10"](tones % 10)
    return list(map(tuple, colours))


def plot_subtrees(table: pd.DataFrame, n_leaves: int, ax: Any) -> Axes:
    (panel,) = drawing.panels(1, ax)
    leaves, marker = table.n_split + 1, "o" if len(table) <= 60 else ""
    panel.plot(leaves, table.rel_error, color=FAINT, marker=marker, ms=3, label="training")
    if "x_error" in table:
        errors, std_errors = table.x_error, table.x_std
        panel.plot(leaves, errors, color=INK, marker=marker, ms=4, label="cross-validated")
        lower, upper = errors - std_errors, errors + std_errors
        panel.fill_between(leaves, lower, upper, color=INK, alpha=0.15, lw=0)
        bar = upper.iloc[errors.argmin()]
        panel.axhline(bar, color=INK, linestyle=":", linewidth=1, label="least + 1 standard error")
    panel.axvline(n_leaves, color=ACCENT, linestyle="--", linewidth=1, label="this tree")
    if leaves.max() > 40:
        panel.set_xscale("log")
    else:
        panel.locator_params("x", integer=True)
    panel.legend(frameon=False)
    name_axes(panel, "Leaves", "Error, as a share of the root's")
    return panel


def plot_importance(importance: FloatSeries, ax: Any) -> Axes:
    (panel,) = drawing.panels(1, ax)
    shares = (100 * importance / importance.sum())[:_MOST_BARS][::-1]
    panel.barh(range(len(shares)), shares, color=INK)
    panel.set_yticks(range(len(shares)), [literal(name, 30) for name in shares.index])
    name_axes(panel, "Importance, in percent", "")
    return panel
