"""The pictures of a regression: residual diagnostics, added variables and coefficients."""

from collections.abc import Callable, Collection
from math import isqrt
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from lmkit.arrays import Floats, Ints
from lmkit.design.inputs import plain_predictors
from lmkit.display import drawing
from lmkit.display.drawing import ACCENT, FAINT, INK, literal, name_axes, name_extremes
from lmkit.display.effect_plots import plot_estimates
from lmkit.errors import DataError, check_choice, one_or_several, suggestion
from lmkit.linalg.matrix import Matrix
from lmkit.linalg.ridge import spreads
from lmkit.models.regression.training import Estimation, Regression
from lmkit.sources.columns import Factor
from lmkit.ties import merge_ties

# The four diagnostics have only numbers by their axes, and measuring those takes half the time.
_MARGINS = {
    "left": 0.1,
    "right": 0.98,
    "bottom": 0.075,
    "top": 0.91,
    "wspace": 0.27,
    "hspace": 0.33,
}
_MOST_COEFFICIENTS = 100


def plot_regression(model: Regression, kind: str, terms: Any, ax: Any) -> Any:
    check_choice("kind", kind, ["diagnostics", *_DIAGNOSTICS, *_BY_TERM])
    if kind in _BY_TERM:
        chosen = one_or_several(terms)
        return drawing.finished(_BY_TERM[kind](model, chosen, ax))
    if terms is not None:
        raise DataError(f"terms= goes with the kinds {', '.join(_BY_TERM)}.")
    first = model.plot_style.first_panel
    usual = [first] if isinstance(ax, Axes) else [first, "qq", "scale", "leverage"]
    painters = [_DIAGNOSTICS[name] for name in (usual if kind == "diagnostics" else [kind])]
    axes = drawing.panels(len(painters), ax, margins=_MARGINS if len(painters) == 4 else None)
    for paint, panel in zip(painters, axes, strict=True):
        paint(model, panel)
    if ax is None and len(axes) > 1:
        axes[0].figure.suptitle(literal(model.data.formula, 90))
    return drawing.finished(axes)


def _labels(model: Regression) -> Any:
    return model.data.frame.index[model.data.counted]


def _against_fitted(model: Regression, ax: Axes, values: Any, name: str, title: str) -> None:
    fitted = model.link_values[model.data.counted]
    drawing.scatter(ax, fitted, values)
    drawing.smooth(ax, fitted, values, robust=model.plot_style.resists_outliers)
    name_extremes(ax, fitted, values, np.abs(values), _labels(model))
    name_axes(ax, model.plot_style.fitted, name, title)


def _residuals(model: Regression, ax: Axes) -> None:
    residuals = model.weighted_residuals[0][model.data.counted]
    _against_fitted(model, ax, residuals, model.plot_style.residuals, "Residuals vs Fitted")
    drawing.zero_line(ax)


def quantile_bins(values: Floats, count: int) -> Ints:
    """Each value's bin, among up to `count` of about equal size. No bin is empty."""
    values = merge_ties(values)
    edges = np.unique(np.quantile(values, np.linspace(0, 1, count + 1)[1:-1]))
    return np.unique(edges.searchsorted(values), return_inverse=True)[1]


def _binned(model: Regression, ax: Axes) -> None:
    """The mean residual among rows of like fitted values, within the band that chance allows."""
    rows = model.data.counted
    fitted = model.means_to_calibrate
    weights = np.ones(model.data.nobs) if model.data.weights is None else model.data.weights[rows]
    variances = model.working_variances
    variances = weights if variances is None else weights**2 * variances[rows]
    bins = quantile_bins(fitted[rows], min(max(isqrt(model.data.nobs) * 2 // 3, 2), 60))
    sizes = np.bincount(bins, weights)
    x, observed = (np.bincount(bins, weights * v[rows]) / sizes for v in (fitted, model.observed))
    half_width = 2 * np.sqrt(np.bincount(bins, variances * model.dispersion)) / sizes
    ax.fill_between(x, -half_width, half_width, color=FAINT, alpha=0.2, linewidth=0)
    is_outside = np.abs(observed - x) > half_width
    ax.scatter(x, observed - x, s=20, c=np.where(is_outside, ACCENT, INK), linewidths=0)
    drawing.zero_line(ax)
    name_axes(ax, "Mean fitted value", "Mean residual, ± 2 standard errors", "Binned residuals")


def _scale(model: Regression, ax: Axes) -> None:
    roots = np.sqrt(np.abs(model.influence.std_residual))
    _against_fitted(model, ax, roots, "√|Standardised residuals|", "Scale-Location")
    ax.set_ylim(bottom=0)


def _qq(model: Regression, ax: Axes) -> None:
    name_axes(ax, "Theoretical quantiles", "Standardised residuals", "Normal Q-Q")
    residuals = model.influence.std_residual
    order = np.argsort(residuals)[: np.count_nonzero(~np.isnan(residuals))]
    n = len(order)
    if not n:
        return
    edge = 3 / 8 if n <= 10 else 1 / 2
    # The middle of a long Q-Q plot is a solid line, so it is thinned, and the tails are not.
    ranks = np.arange(n)
    if n > 3000:
        ranks = np.unique(np.r_[ranks[:500], ranks[:: n // 2000], ranks[-500:]])
    expected, found = ndtri((ranks + 1 - edge) / (n + 1 - 2 * edge)), residuals[order[ranks]]
    drawing.scatter(ax, expected, found)
    low, high = np.quantile(residuals[order], [0.25, 0.75])
    slope = (high - low) / (2 * ndtri(0.75))
    ax.axline((0, (low + high) / 2), slope=slope, color=FAINT, linestyle="--", linewidth=1)
    name_extremes(ax, expected, found, np.abs(found), _labels(model)[order[ranks]])


def _leverage(model: Regression, ax: Axes) -> None:
    influence = model.influence
    leverage, residuals = influence.leverage, influence.standardised(influence.pearson)
    if np.ptp(leverage) < 1e-9:  # as in a balanced design, where it would be one stripe
        order = np.arange(1.0, len(leverage) + 1)
        drawing.scatter(ax, order, residuals)
        drawing.zero_line(ax)
        name_extremes(ax, order, residuals, influence.cooks_d, _labels(model))
        name_axes(ax, "Row", "Standardised residuals", f"Constant leverage: {leverage[0]:.3g}")
        return
    drawing.scatter(ax, leverage, residuals)
    drawing.smooth(ax, leverage, residuals, robust=model.plot_style.resists_outliers)
    drawing.zero_line(ax)
    ax.set_xlim(0, 1.08 * leverage[leverage < 1].max(initial=0) or 1)
    ax.set_ylim(*ax.get_ylim())
    grid = np.linspace(0, min(ax.get_xlim()[1], 0.999), 200)[1:]
    for distance, style in ((0.5, "--"), (1.0, "-.")):
        contour = np.sqrt(distance * influence.rank * (1 - grid) / grid)
        if contour[-1] < np.abs(ax.get_ylim()).max():
            line: dict[str, Any] = {"color": FAINT, "linestyle": style, "linewidth": 1}
            ax.plot(grid, contour, label=f"Cook's distance {distance:g}", **line)
            ax.plot(grid, -contour, **line)
            ax.legend(
                fontsize=8, frameon=False, loc="best" if model.data.nobs < 5000 else "lower right"
            )
    name_extremes(ax, leverage, residuals, influence.cooks_d, _labels(model))
    exact = np.count_nonzero(leverage == 1)
    hidden = f" ({exact:,} with leverage 1 not shown)" if exact else ""
    name_axes(ax, f"Leverage{hidden}", "Standardised residuals", "Residuals vs Leverage")


def _pick(known: Collection[str], chosen: list[str] | None, plural: str) -> list[str]:
    for name in chosen or ():
        if name not in known:
            raise DataError(f"cannot plot {name!r}. {suggestion(name, known, plural)}")
    return list(known if chosen is None else chosen)


def _check_count(count: int, most: int, plural: str) -> None:
    if not count:
        raise DataError(f"this model has no {plural} to plot.")
    if count > most:
        raise DataError(f"{count:,} {plural} are too many to plot. Pick up to {most} with terms=.")


def _predictors(model: Regression, chosen: list[str] | None, ax: Any) -> list[Axes]:
    predictors = plain_predictors(model.data.design, model.data.frame)
    aliases = {p.text: p.name for p in model.data.design.predictors.values()}
    names = _pick(predictors, chosen and [aliases.get(n, n) for n in chosen], "predictors")
    _check_count(len(names), drawing.MOST_PANELS, "predictors")
    axes, rows = drawing.panels(len(names), ax), model.data.counted
    residuals = model.weighted_residuals[0][rows]
    for name, panel in zip(names, axes, strict=True):
        values = predictors[name]
        if isinstance(values, Factor):
            drawing.boxes(panel, residuals, values.codes[rows], values.levels)
        else:
            drawing.scatter(panel, values[rows], residuals)
            drawing.smooth(panel, values[rows], residuals, robust=model.plot_style.resists_outliers)
            name_extremes(panel, values[rows], residuals, np.abs(residuals), _labels(model))
        drawing.zero_line(panel)
        name_axes(panel, name, model.plot_style.residuals)
    return axes


def _columns(model: Estimation, chosen: list[str] | None) -> list[int]:
    """The coefficients of these names, or of all terms, less those that are aliased."""
    known, kept = model.coefficients.by_name(), set(model.coefficients.kept.tolist())
    names = _pick(known, chosen or model.data.terms or model.coefficients.names, "terms")
    return [j for name in names for j in known[name] if j in kept]


def _added(model: Regression, chosen: list[str] | None, ax: Any) -> list[Axes]:
    """The response against one column, each less what the other columns explain."""
    columns = _columns(model, chosen)
    _check_count(len(columns), drawing.MOST_PANELS, "coefficients")
    axes, solution, basis = drawing.panels(len(columns), ax), model.solution, model.basis
    centred = basis.centred(model.counted_matrix)
    residuals = solution.residuals[model.data.counted]
    for j, panel in zip(columns, axes, strict=True):
        x = centred.times(basis.whitener @ basis.root[j] / basis.unit_errors[j] ** 2)
        y = residuals + solution.coef[j] * x
        drawing.scatter(panel, x, y)
        ends = np.array([x.min(), x.max()])
        panel.plot(ends, solution.coef[j] * ends, color=ACCENT, linewidth=1.6)
        name_extremes(panel, x, y, np.abs(x * residuals), _labels(model), count=2)
        name_axes(
            panel, f"{model.data.design.names[j]} | others", f"{model.data.response.name} | others"
        )
    return axes


def _is_linear(model: Estimation) -> bool:
    return model.has_normal_errors and getattr(model, "link", "identity") == "identity"


def _standardising(model: Estimation) -> Floats:
    """Each column's standard deviation, divided by the response's if the model is linear."""
    data, known = model.data, model.coefficients.by_name()
    lines = data.matrix.on_columns([]).beside([data.y]) if _is_linear(model) else None
    found = np.ones(len(model.coefficients.names))
    for name, spread in zip(data.design.names, _spreads(data.matrix, data.weights), strict=True):
        found[known.get(name, [])] = spread
    return found / (1 if lines is None else _spreads(lines, data.weights)[0])


def _spreads(matrix: Matrix, weights: Floats | None) -> Floats:
    weight = matrix.n_rows if weights is None else weights.sum()
    lengths = spreads(matrix.with_intercept(), weights)[1:]
    return np.asarray(lengths / np.sqrt(weight * (1 - 1 / matrix.n_rows)))


def plot_coefficients(
    model: Estimation,
    chosen: list[str] | None,
    ax: Any,
    sort: bool = False,
    standardise: bool = False,
) -> list[Axes]:
    columns, coefficients = _columns(model, chosen), model.coefficients
    _check_count(len(columns), _MOST_COEFFICIENTS, "coefficients")
    values = np.vstack([coefficients.estimates, coefficients.wald_bounds(0.95)])
    values = values * _standardising(model) if standardise else values
    columns = sorted(columns, key=lambda j: -values[0, j]) if sort else columns
    values = values[:, columns]
    ratio = (model.ratio_name or "").replace("_", " ").capitalize()
    errors = f" ({coefficients.robust.kind})" if coefficients.robust else ""
    name = f"{ratio or 'Estimate'} per standard deviation" if standardise else ratio or "Estimate"
    name = "Standardised estimate" if standardise and _is_linear(model) else name
    title = f"{name}, with 95% interval{errors}" if np.isfinite(values[1]).any() else name
    names = [coefficients.names[j] for j in columns]
    shown = np.exp(values.clip(-300, 300)) if ratio else values
    panel = plot_estimates(names, shown, title, ax, is_ratio=bool(ratio))
    panel.set_title(literal(model.data.formula, 60))
    return [panel]


_DIAGNOSTICS: dict[str, Callable[[Regression, Axes], None]] = {
    "residuals": _residuals,
    "binned": _binned,
    "qq": _qq,
    "scale": _scale,
    "leverage": _leverage,
}
_BY_TERM: dict[str, Callable[[Regression, list[str] | None, Any], list[Axes]]] = {
    "predictors": _predictors,
    "added": _added,
    "coefficients": plot_coefficients,
}
