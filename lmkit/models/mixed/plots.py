"""The pictures of a mixed model: its residuals, and its random effects with intervals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from lmkit.arrays import FloatSeries
from lmkit.display import drawing
from lmkit.display.drawing import FAINT, INK, literal, name_axes
from lmkit.display.effect_plots import plot_estimates
from lmkit.errors import DataError, check_choice, one_or_several, refuse_option, suggestion
from lmkit.models.mixed.components import random_effect_tables
from lmkit.models.mixed.training import MixedRegression
from lmkit.models.regression.plots import plot_regression
from lmkit.sources.columns import label

_KINDS = (
    "diagnostics",
    "random",
    "residuals",
    "binned",
    "qq",
    "scale",
    "predictors",
    "coefficients",
)
_MOST_NAMED, _MOST_DRAWN = 40, 600


def plot_mixed(model: MixedRegression, kind: str, terms: Any, ax: Any) -> Any:
    check_choice("kind", kind, _KINDS)
    if kind not in ("diagnostics", "random"):
        return plot_regression(model, kind, terms, ax)
    effects = _effects(model, one_or_several(terms))
    if kind == "random":
        residuals = []
    elif isinstance(ax, Axes):
        refuse_option(terms is not None, "terms", "on one panel, which shows the residuals")
        residuals, effects = [model.plot_style.first_panel], []
    else:
        residuals, effects = [model.plot_style.first_panel, "qq"], effects[:4]
    tallest = max((len(own) for _, own, _ in effects if len(own) <= _MOST_NAMED), default=0)
    axes = drawing.panels(len(residuals) + len(effects), ax, (4.6, max(3.6, 0.15 * tallest)))
    for name, panel in zip(residuals, axes, strict=False):
        plot_regression(model, name, None, panel)
    for own, panel in zip(effects, axes[len(residuals) :], strict=True):
        _caterpillar(*own, panel)
    if ax is None and len(axes) > 1:
        axes[0].figure.suptitle(literal(model.data.formula, 90))
    return drawing.finished(axes)


def _effects(
    model: MixedRegression, groups: list[str] | None
) -> list[tuple[str, FloatSeries, FloatSeries]]:
    """Each column of each factor's effects, with their standard errors."""
    tables, errors = random_effect_tables(model.components), model.random_effect_errors
    for name in groups or ():
        if name not in tables:
            raise DataError(f"cannot plot {name!r}. {suggestion(name, tables, 'grouping factors')}")
    return [
        (name, tables[name].iloc[:, j], errors[name].iloc[:, j])
        for name in groups or tables
        for j in range(tables[name].shape[1])
    ]


def _caterpillar(group: str, effects: FloatSeries, errors: FloatSeries, ax: Axes) -> None:
    """The levels in order. If too many to name, they stand at their normal quantiles."""
    order, count = np.argsort(effects.to_numpy()), len(effects)
    values, half = effects.to_numpy()[order], ndtri(0.975) * errors.to_numpy()[order]
    what = f"{effects.name}, with 95% interval"
    if count <= _MOST_NAMED:
        names = [label(level) for level in effects.index[order]]
        plot_estimates(
            names[::-1], np.array([values, values - half, values + half])[:, ::-1], what, ax
        )
        ax.tick_params("y", labelsize=8)
    else:
        ranks = np.unique(
            np.r_[:30, np.linspace(0, count - 1, _MOST_DRAWN).astype(int), count - 30 : count]
        )
        places, values, half = ndtri((ranks + 0.5) / count), values[ranks], half[ranks]
        ax.hlines(places, values - half, values + half, color=FAINT, alpha=0.4, linewidth=0.7)
        ax.plot(values, places, "o", color=INK, markersize=3)
        ax.axvline(0, color=FAINT, linewidth=0.8, linestyle=":")
        name_axes(ax, what, "Theoretical quantiles")
    ax.set_title(literal(f"Random effects of {group}"))
