"""Pictures of estimates: averaged predictions, and coefficients or effects with intervals."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, dates, ticker
from matplotlib.axes import Axes

from lmkit.arrays import Floats
from lmkit.display import drawing
from lmkit.display.drawing import ACCENT, FAINT, INK, literal, name_axes

_MOST_KEYS, _MOST_BANDS, _MOST_TICKS, _MOST_BARS = 20, 8, 80, 30
_FEWEST_IN_LINE = 100


def plot_effects(
    x: Sequence[Any], lines: Mapping[str, Floats], names: tuple[str, str, str], ax: Any
) -> Axes:
    """Each line has values, and perhaps lower and upper bounds. `names` are x, y and the key."""
    is_factor = isinstance(x[0], str)
    keys: list[Any] = []
    width = min(max(4.6, 0.13 * len(x)), 10) if is_factor else 4.6
    (panel,) = drawing.panels(1, ax, size=(width, 3.6))
    for i, (values, *bounds) in enumerate(lines.values()):
        colour: Any = INK if len(lines) == 1 else f"C{i}"
        colour = colormaps["viridis"](i / (len(lines) - 1)) if len(lines) > 10 else colour
        bounds = bounds if len(lines) <= _MOST_BANDS else []  # more would hide the lines
        if is_factor:
            shift = 0.3 * (i + 0.5 - len(lines) / 2) / len(lines) if bounds else 0.0
            half_widths = np.abs(np.array(bounds) - values) if bounds else None
            style = {"color": colour, "markersize": 5 if len(x) < 40 else 2.5, "linewidth": 1.2}
            mark = "o-" if len(lines) > 1 else "o"
            keys.append(
                panel.errorbar(np.arange(len(x)) + shift, values, half_widths, fmt=mark, **style)
            )
        else:
            keys += panel.plot(x, values, color=colour)
            if bounds:
                panel.fill_between(x, bounds[0], bounds[1], color=colour, alpha=0.15, linewidth=0)
    if is_factor:
        places = range(0, len(x), -(-len(x) // _MOST_TICKS))
        labels = [literal(x[i], 20) for i in places]
        rotation = 90 if len("".join(x)) > 50 else 0
        panel.set_xticks(places, labels, rotation=rotation, size=9 if len(x) < 40 else 7)
    elif isinstance(locator := panel.xaxis.get_major_locator(), dates.AutoDateLocator):
        panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    if any(lines):
        step = -(-len(lines) // _MOST_KEYS)  # the colours run in order, so some name the rest
        title = f"{names[2]} (1 in {step})" if step > 1 else names[2]
        drawing.legend(panel, keys[::step], list(lines)[::step], title)
    panel.set(xlabel=literal(names[0]), ylabel=literal(names[1], 55))
    return panel


def plot_estimates(
    names: Sequence[str], values: Floats, title: str, ax: Any, *, is_ratio: bool = False
) -> Axes:
    """`values` has a line of estimates, and perhaps lines of lower and upper bounds."""
    (panel,) = drawing.panels(1, ax, size=(4.8, min(0.9 + 0.22 * len(names), 40)))
    places, (estimates, *bounds) = np.arange(len(names)), values
    panel.axvline(float(is_ratio), color=FAINT, linewidth=0.8, linestyle=":")
    half_widths = np.abs(np.array(bounds) - estimates) if bounds else None
    panel.errorbar(estimates, places, xerr=half_widths, fmt="o", color=INK, markersize=5)
    if is_ratio:
        panel.set_xscale("log")
        low, high = panel.get_xlim()
        is_narrow = high / low < 5
        marks = ticker.LogLocator(
            subs=(1, 2, 5) if high / low < 1000 else (1,), numticks=5 if high / low > 1e5 else None
        )
        panel.xaxis.set_major_locator(
            ticker.MaxNLocator(6, steps=[1, 2, 5, 10]) if is_narrow else marks
        )
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_locator(ticker.NullLocator())
    panel.set_yticks(places, [literal(name, 40) for name in names])
    panel.set_ylim(len(names) - 0.4, -0.6)
    name_axes(panel, title, "")
    return panel


def plot_many_coefficients(names: Sequence[str], values: Floats, spreads: Floats, ax: Axes) -> None:
    """A curve if the names are numbered in order, as in a spectrum, or bars of the largest."""
    if len(names) >= _FEWEST_IN_LINE and (places := numbered_in_order(names)) is not None:
        ax.plot(places, values, color=INK, linewidth=1)
        drawing.zero_line(ax)
        name_axes(ax, f"{names[0]} to {names[-1]}", "Coefficient")
        return
    sizes, count = values * spreads, int(np.count_nonzero(values))
    shown = np.sort(np.argsort(-np.abs(sizes))[: min(_MOST_BARS, max(count, 1))])
    ax.barh(range(len(shown)), sizes[shown], color=INK)
    ax.set_yticks(range(len(shown)), [literal(names[j], 30) for j in shown], size=8)
    ax.invert_yaxis()
    largest = f" (the {len(shown)} largest)" if len(shown) < count else ""
    ax.set_xlabel(f"Coefficient per standard deviation{largest}")


def numbered_in_order(names: Sequence[str]) -> Floats | None:
    """The numbers of names that differ in nothing else, such as nm900, if they rise or fall."""
    matches = [re.fullmatch(r"(\D*)(\d+(?:\.\d+)?)(\D*)", name) for name in names]
    if len({match and (match[1], match[3]) for match in matches}) > 1 or None in matches:
        return None
    numbers = np.array([float(match[2]) for match in matches if match])
    return numbers if abs(np.sign(np.diff(numbers)).sum()) == len(numbers) - 1 else None


def plot_draws(names: Sequence[str], draws: Floats, marks: Floats, ax: Any) -> Any:
    """A histogram of each line, with its estimate and its interval, which are the `marks`."""
    axes = drawing.panels(len(names), ax, (4.2, 3.0))
    for panel, name, values, (estimate, *ends) in zip(axes, names, draws, marks, strict=True):
        panel.hist(values[np.isfinite(values)], 40, color=INK, alpha=0.7)
        panel.axvline(estimate, color=ACCENT)
        panel.axvspan(*ends, color=FAINT, alpha=0.2, linewidth=0, zorder=0)
        panel.locator_params("x", nbins=5)
        name_axes(panel, name, "Draws")
    return drawing.finished(axes)
