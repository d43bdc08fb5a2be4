"""The marks that all plots share. They stay readable and quick at millions of rows."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.text import Annotation

from lmkit.arrays import Floats, Ints
from lmkit.display.document import printable
from lmkit.errors import DataError, are_row_labels_shown
from lmkit.ties import merge_ties

INK, ACCENT, FAINT = "#31688e", "#d1495b", "#888888"
MOST_PANELS = 36
MOST_POINTS = 5000
_MOST_SMOOTHED = 20_000
_MOST_BOXES = 60
_DENSITY = LinearSegmentedColormap.from_list("density", ["#9ec3dd", "#0b2942"])


def literal(text: object, most: int = 50) -> str:
    """Users' text, cut to a length that fits, in a form that matplotlib will not read as maths."""
    words = printable(str(text))
    if len(words) > most:
        words = f"{words[: most // 2 - 1]}…{words[-(most // 2) :]}"
    return words.replace("$", r"\$")


class _ShownOnce(Figure):
    """A notebook shows a cell's value, and then all open figures. So showing this closes it."""

    def _repr_html_(self) -> None:
        if "inline" in pyplot.get_backend():
            pyplot.close(self)


def new_figure(size: tuple[float, float], layout: Any = None) -> Figure:
    return pyplot.figure(figsize=size, layout=layout, FigureClass=_ShownOnce)


def panels(
    count: int, ax: Any, size: tuple[float, float] = (4.6, 3.6), margins: Any = None
) -> list[Axes]:
    """`count` axes: those given, or new ones in a grid."""
    if ax is not None:
        given = list(np.ravel(np.array(ax, dtype=object)))
        if len(given) < count or not all(isinstance(axes, Axes) for axes in given):
            raise DataError(
                f"this plot has {count} panel(s), so ax= needs as many matplotlib axes."
            )
        return given[:count]
    across = 2 if count == 4 else min(count, 3 if count <= 9 else 4)
    down = ceil(count / across)
    scale = 1.35 if count == 1 else 1.0 if across < 4 else 0.8
    width, height = size[0] * across * scale, size[1] * down * scale
    figure = new_figure((width, height), layout=None if margins else "constrained")
    if margins:
        figure.subplots_adjust(**margins)
    made = [figure.add_subplot(down, across, i + 1) for i in range(count)]
    for axes in made:
        axes.spines[["top", "right"]].set_visible(False)
        if margins:
            axes.locator_params("x", nbins=5)  # so that numbers of six digits stay apart
    return made


def finished(axes: Sequence[Axes]) -> Any:
    """What a plot returns: its one axes, or the figure of several."""
    return axes[0] if len(axes) == 1 else axes[0].figure


def name_axes(ax: Axes, x: str, y: str, title: str = "") -> None:
    ax.set(xlabel=literal(x, 64), ylabel=literal(y, 40))
    if title:
        ax.set_title(literal(title, 60))


def scatter(ax: Axes, x: Floats, y: Floats, colour: str = INK) -> None:
    """Points, or past a few thousand their density, in which a lone point still shows."""
    x, y = _finite(x, y)
    if len(x) <= MOST_POINTS:
        size, alpha = (20, 0.75) if len(x) < 500 else (7, 0.4)
        ax.scatter(x, y, s=size, alpha=alpha, color=colour, linewidths=0)
        return
    (x_edges, across), (y_edges, down) = _bins(x, 160), _bins(y, 120)
    counts = np.bincount(down * 160 + across, minlength=120 * 160).reshape(120, 160)
    shown = np.ma.masked_equal(counts, 0)
    mesh = ax.pcolormesh(x_edges, y_edges, shown, cmap=_DENSITY, norm=LogNorm(), rasterized=True)
    mesh.sticky_edges.x[:] = mesh.sticky_edges.y[:] = []


def _bins(values: Floats, count: int) -> tuple[Floats, Ints]:
    low, high = values.min(), values.max()
    if low == high:
        low, high = low - 0.5, high + 0.5
    bins = ((values - low) * (count / (high - low))).astype(np.intp).clip(max=count - 1)
    return np.linspace(low, high, count + 1), bins


def smooth(
    ax: Axes,
    x: Floats,
    y: Floats,
    method: str = "lowess",
    span: float | None = None,
    colour: str = ACCENT,
    robust: bool = True,
) -> None:
    """A lowess curve as R draws it, or a moving average. `span` is the window's share of rows."""
    x, y = _finite(x, y)
    if method == "lowess" and len(x) > _MOST_SMOOTHED:
        sample = np.random.default_rng(0).choice(len(x), _MOST_SMOOTHED, replace=False)
        x, y = x[sample], y[sample]
    if len(x) < 4 or x.min() == x.max():
        return
    order = np.argsort(x)
    x, y = merge_ties(x[order]), y[order]
    if method == "lowess":
        from statsmodels.nonparametric.smoothers_lowess import lowess

        with np.errstate(all="ignore"):
            delta = (x[-1] - x[0]) / 100
            curve = lowess(y, x, span or 2 / 3, 3 * robust, delta, is_sorted=True)[:, 1]
        shown = np.unique(
            x.searchsorted(np.append(np.linspace(x[0], x[-1], 200), x[:: len(x) // 200 + 1]))
        )
        ax.plot(x[shown], curve[shown], color=colour, linewidth=1.6)
        return
    # Each window takes in all rows tied with its ends, so that row order has no say.
    half = max(round(len(x) * (span or 0.25) / 2), 1)
    at = np.unique(x[np.linspace(0, len(x) - 1, min(len(x), 400)).round().astype(int)])
    middle = (x.searchsorted(at) + x.searchsorted(at, "right") - 1) // 2
    first = x.searchsorted(x[(middle - half).clip(min=0)])
    last = x.searchsorted(x[(middle + half).clip(max=len(x) - 1)], "right")
    totals = np.append(0, np.cumsum(y))
    ax.plot(at, (totals[last] - totals[first]) / (last - first), color=colour, linewidth=1.6)


def boxes(ax: Axes, y: Floats, codes: Ints, levels: Sequence[str]) -> None:
    """A box for each level, with Tukey's whiskers. Of very many levels, the commonest are shown."""
    is_known = np.isfinite(y)
    y, codes = y[is_known], codes[is_known]
    counts = np.bincount(codes, minlength=len(levels))
    shown = np.sort(
        np.argsort(-counts, kind="stable")[: min(_MOST_BOXES, np.count_nonzero(counts))]
    )
    groups = np.split(y[np.argsort(codes, kind="stable")], np.cumsum(counts)[:-1])
    ax.bxp(
        [_box(groups[i]) | {"label": literal(levels[i], 20)} for i in shown],
        widths=0.6,
        patch_artist=True,
        boxprops={"facecolor": "#d6e6f2", "edgecolor": INK},
        medianprops={"color": ACCENT, "linewidth": 1.6},
        whiskerprops={"color": INK},
        capprops={"color": INK},
        flierprops={"markersize": 3, "markeredgecolor": INK, "alpha": 0.7},
    )
    letters = ax.get_window_extent().width / ax.figure.dpi * 11  # that fit across
    if len(shown) * max((len(levels[i][:20]) + 1 for i in shown), default=0) > letters:
        upright = len(shown) > 12
        ax.tick_params("x", labelrotation=90 if upright else 35, labelsize=min(9, 300 / len(shown)))
        pyplot.setp(ax.get_xticklabels(), ha="center" if upright else "right")
    if len(shown) < np.count_nonzero(counts):
        ax.set_title(f"the {len(shown)} commonest of {len(levels):,} levels", loc="right", size=8)


def _box(values: Floats) -> dict[str, Any]:
    values = np.sort(values)
    depth = ((len(values) + 1) // 2 - 1) / 2  # of Tukey's hinges, which R's boxplot uses
    low, middle, high = np.interp(
        [depth, (len(values) - 1) / 2, len(values) - 1 - depth], np.arange(len(values)), values
    )
    first = values.searchsorted(low - 1.5 * (high - low))
    last = values.searchsorted(high + 1.5 * (high - low), "right")
    beyond = np.concatenate([values[:first], values[last:]])
    if len(beyond) > 300:  # one mark for all that would fall on the same spot
        beyond = beyond[np.unique(_bins(beyond, 300)[1], return_index=True)[1]]
    whiskers = {"whislo": values[first], "whishi": values[last - 1]}
    return {"q1": low, "med": middle, "q3": high, "fliers": beyond, **whiskers}


class _ClearLabel(Annotation):
    """A label that moves clear of the `earlier` ones when it is drawn, and sizes are known."""

    earlier: Sequence[Annotation] = ()

    def draw(self, renderer: Any) -> None:
        taken = [label.get_window_extent(renderer).padded(1) for label in self.earlier]
        assert self.axes is not None
        panel = self.axes.bbox
        for height in (0, -10, 10, -20, 20, -30, 30):  # points
            self.set_y(height)
            box = self.get_window_extent(renderer)
            is_inside = not height or panel.y0 <= box.y0 <= panel.y1 - box.height
            if is_inside and not any(map(box.overlaps, taken)):
                break
        super().draw(renderer)


def name_extremes(
    ax: Axes, x: Floats, y: Floats, sizes: Floats, labels: Any, count: int = 3
) -> None:
    """Write the labels of the rows with the largest `sizes`."""
    if not are_row_labels_shown():
        return
    sizes = np.where(np.isfinite(x + y + sizes), sizes, -np.inf)
    top = np.argpartition(-sizes, min(count, len(sizes)) - 1)[:count]
    written = list[Annotation]()
    for row in sorted(top[np.isfinite(sizes[top])], key=lambda row: -y[row]):
        ax.plot(x[row], y[row], "o", color=INK, markersize=4, scalex=False, scaley=False)
        on_right = x[row] > sum(ax.get_xlim()) / 2
        label = _ClearLabel(
            literal(labels[row], 24),
            (x[row], y[row]),
            xytext=(-5 if on_right else 5, 0),
            textcoords="offset points",
            ha="right" if on_right else "left",
            va="center",
            fontsize=8,
            in_layout=False,
            clip_on=False,
        )
        label.earlier = tuple(written)
        written.append(label)
        ax.add_artist(label)


def legend(ax: Axes, keys: Sequence[Any], labels: Sequence[str], title: str) -> None:
    """A key beside the panel, where it hides nothing."""
    ax.legend(
        keys,
        [literal(label, 20) for label in labels],
        title=literal(title, 20),
        frameon=False,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        fontsize=9,
    )


def zero_line(ax: Axes) -> None:
    ax.axhline(0, color=FAINT, linewidth=0.8, linestyle=":")


def _finite(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    known = np.isfinite(x) & np.isfinite(y)
    return (x, y) if known.all() else (x[known], y[known])
