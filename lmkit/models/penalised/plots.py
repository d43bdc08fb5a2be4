"""The pictures of a penalised fit: its path, its held-out deviance, and its coefficients."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lmkit.display import drawing
from lmkit.display.drawing import ACCENT, FAINT, INK, literal, name_axes
from lmkit.display.effect_plots import plot_many_coefficients
from lmkit.errors import DataError, check_choice, one_or_several
from lmkit.models.penalised.training import PenalisedEstimation
from lmkit.models.regression.plots import plot_coefficients

_MOST_NAMED, _MOST_DRAWN, _MOST_LISTED = 8, 300, 40


def plot_penalised(model: PenalisedEstimation, kind: str, terms: Any, ax: Any) -> Any:
    check_choice("kind", kind, ("path", "score", "coefficients"))
    if kind == "coefficients":
        return drawing.finished(_coefficients(model, one_or_several(terms), ax))
    if terms is not None:
        raise DataError("terms= goes with the kind coefficients.")
    (panel,) = drawing.panels(1, ax, (5.4 if kind == "path" else 4.6, 3.6))
    (_path if kind == "path" else _score)(model, panel)
    panel.axvline(model.strength, color=ACCENT, linestyle="--", linewidth=1)
    panel.set_xscale("log")
    panel.invert_xaxis()
    penalty = model.data.options["penalty"].replace("_", " ").capitalize()
    panel.set_title(f"{penalty}, strength {model.strength:.3g}")
    return panel


def _path(model: PenalisedEstimation, ax: Axes) -> None:
    """The lines that are largest in the fit are named."""
    path, spreads, names = model.path, model.column_spreads, model.coefficients.names
    lines = (path.coefs.mT * spreads).reshape(len(path.strengths), -1)
    own = np.abs(model.coefficients.fit.coef.T * spreads).ravel()
    order = np.lexsort((-np.abs(lines).max(axis=0), -own))
    order = order[lines[:, order].any(axis=0)][:_MOST_DRAWN]
    named = order[:_MOST_NAMED]
    if len(order) > len(named):
        ax.plot(
            path.strengths, lines[:, order[_MOST_NAMED:]], color=FAINT, linewidth=0.6, alpha=0.6
        )
    drawing.legend(
        ax, [ax.plot(path.strengths, lines[:, j])[0] for j in named], [names[j] for j in named], ""
    )
    drawing.zero_line(ax)
    name_axes(ax, "Strength", "Coefficient per standard deviation")


def _score(model: PenalisedEstimation, ax: Axes) -> None:
    path = model.path
    ax.errorbar(
        path.strengths,
        path.scores,
        path.errors,
        fmt="o",
        color=INK,
        ecolor=FAINT,
        markersize=3,
        elinewidth=0.7,
    )
    name = "Mean squared error" if model.has_normal_errors else "Mean deviance"
    if path.errors.any():
        name += ", ± one standard error"
    name_axes(ax, literal(f"Strength, by {path.method}", 64), name)


def _coefficients(model: PenalisedEstimation, terms: list[str] | None, ax: Any) -> list[Axes]:
    coefficients = model.coefficients
    if terms is not None or len(coefficients.names) <= _MOST_LISTED:
        return plot_coefficients(model, terms, ax)
    titles = coefficients.classes or [model.data.response.name]
    if len(titles) > drawing.MOST_PANELS:
        raise DataError(f"{len(titles):,} classes are too many to draw. Use coef.")
    axes = drawing.panels(len(titles), ax)
    for panel, values, title in zip(axes, coefficients.fit.coef[1:].T, titles, strict=True):
        plot_many_coefficients(model.data.design.names[1:], values, model.column_spreads[1:], panel)
        panel.set_title(literal(f"Coefficients: {title}"))
    return axes
