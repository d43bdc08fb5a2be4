"""The pictures of a discriminant: scores, loss, coefficients and images."""

from math import ceil, isqrt
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from lmkit.arrays import Floats, Ints
from lmkit.design.frame import Frame
from lmkit.display import drawing
from lmkit.display.drawing import ACCENT, INK, literal, name_axes
from lmkit.display.effect_plots import numbered_in_order, plot_many_coefficients
from lmkit.display.score_plots import plot_loss_curve
from lmkit.errors import DataError, check_choice, refuse_option
from lmkit.linalg.ridge import spreads
from lmkit.models.discriminant.training import Discrimination
from lmkit.sources.intake import as_table
from lmkit.validation.cuts import loss_curve

_ACROSS = 10
_MOST_MISTAKES = 40
_SMALLEST_SIDE = 8


class _Rows(NamedTuple):
    frame: Frame
    truth: Ints
    scores: Floats
    source: str


def plot_discriminant(
    model: Discrimination, kind: str, data: Any, shape: tuple[int, int] | None, ax: Any
) -> Any:
    check_choice("kind", kind, ("scores", "loss", "coefficients", "samples", "mistakes"))
    if kind == "coefficients":
        return _coefficients(model, _image_shape(model, shape), ax)
    refuse_option(shape is not None and kind in ("scores", "loss"), "shape", f"on plot({kind!r})")
    rows = _Rows(model.data.frame, model.codes, model.rule_scores, "leave-one-out")
    if data is not None:
        frame = model.data.design.frame(as_table(data), response=True)
        scores = model.rule.ridge.predict(model.data.design.matrix(frame))
        rows = _Rows(frame, model.data.response.values(frame).astype(np.intp), scores, "new rows")
    if kind == "loss":
        return _loss(model, rows, ax)
    if kind == "scores":
        (panel,) = drawing.panels(1, ax)
        (_histograms if model.rule.band else _own_scores)(model, rows, panel)
        return panel
    if (shape := _image_shape(model, shape)) is None:
        raise DataError("the columns do not look like a square image. Give shape=(rows, columns).")
    return _images(model, rows, kind, shape, ax)


def _range(model: Discrimination, scores: Floats) -> tuple[float, float]:
    """The span of the cuts, and of all scores that are not outliers."""
    low, high = np.quantile(scores, [0.1, 0.9])
    margin = max(high - low, 0.5)
    usual = scores[(scores > min(low, 0) - margin) & (scores < max(high, 1) + margin)]
    ends = [usual.min(), usual.max(), *_cuts(model)]
    return min(ends) - 0.02, max(ends) + 0.02


def _cuts(model: Discrimination) -> list[float]:
    return [cut for cut in (model.rule.band or ())[:2] if np.isfinite(cut)]


def _mark_cuts(model: Discrimination, ax: Axes) -> list[Any]:
    return [ax.axvline(cut, color=ACCENT, linestyle="--") for cut in _cuts(model)]


def _histograms(model: Discrimination, rows: _Rows, ax: Axes) -> None:
    scores = rows.scores[:, 0]
    low, high = _range(model, scores)
    edges = np.linspace(low, high, min(max(isqrt(len(scores)) * 2, 15), 80))
    keys = [
        ax.stairs(
            np.histogram(scores[rows.truth == i].clip(low, high), edges)[0],
            edges,
            fill=True,
            alpha=0.6,
            color=colour,
        )
        for i, colour in enumerate((INK, "#e69f00"))
    ]
    labels = [*model.classes.levels, *(f"cut {cut:.3g}" for cut in _cuts(model))]
    drawing.legend(ax, keys + _mark_cuts(model, ax), labels, model.data.response.name)
    n_outliers = np.count_nonzero((scores < low) | (scores > high))
    beyond = f"; {n_outliers:,} further out, in the end bars" if n_outliers else ""
    name_axes(ax, f"Score ({rows.source}{beyond})", "Rows", "Scores by class")


def _own_scores(model: Discrimination, rows: _Rows, ax: Axes) -> None:
    """With many classes: the log odds of each row's own class, against the likeliest other."""
    log_probs, places = model.rule.classify(rows.scores).log_probs, np.arange(len(rows.truth))
    assert log_probs is not None
    own = log_probs[places, rows.truth]
    log_probs[places, rows.truth] = -np.inf
    lead = own - log_probs.max(axis=1)
    drawing.boxes(ax, lead.clip(-40, 40), rows.truth, model.classes.levels)
    drawing.zero_line(ax)
    name_axes(
        ax,
        model.data.response.name,
        "Log odds of the true class, up to ±40",
        f"Scores by class ({rows.source})",
    )


def _loss(model: Discrimination, rows: _Rows, ax: Any) -> Axes:
    if model.rule.band is None:
        raise DataError("there is a cut only between two classes. Use plot('scores').")
    grid = np.linspace(*_range(model, scores := rows.scores[:, 0]), 1000)
    curve = loss_curve(scores, rows.truth, model.classes.costs)
    return plot_loss_curve(grid, curve.at(grid), _cuts(model), "cut", ax)


def _image_shape(model: Discrimination, shape: tuple[int, int] | None) -> tuple[int, int] | None:
    size = len(model.data.design.names) - 1
    if shape is None:
        side = isqrt(size)
        return (side, side) if side**2 == size and _is_picture(model, side) else None
    if not shape:
        return None
    if shape[0] * shape[1] != size:
        raise DataError(f"shape={shape} does not fit the model's {size:,} columns.")
    return shape


def _coefficients(model: Discrimination, shape: tuple[int, int] | None, ax: Any) -> Any:
    coef, levels = model.rule.ridge.coef[1:].T, model.classes.levels
    titles = [f"{levels[1]} against {levels[0]}"] if model.rule.band else levels
    if len(titles) > drawing.MOST_PANELS:
        raise DataError(f"{len(titles):,} classes are too many to draw. Use coef.")
    axes = drawing.panels(len(titles), ax)
    for panel, values, title in zip(axes, coef, titles, strict=True):
        if shape is None:
            sizes = spreads(model.data.matrix, None)[1:] / model.data.nobs**0.5
            plot_many_coefficients(model.data.design.names[1:], values, sizes, panel)
        else:
            # A few huge coefficients would wash out the rest.
            limit = np.quantile(np.abs(values), 0.9) or 1.0
            image = panel.imshow(values.reshape(shape), cmap="RdBu_r", vmin=-limit, vmax=limit)
            panel.figure.colorbar(image, ax=panel, extend="both", shrink=0.8)
            panel.set_axis_off()
        panel.set_title(literal(f"Coefficients: {title}"))
    return drawing.finished(axes)


def _is_picture(model: Discrimination, side: int) -> bool:
    """Whether the columns are numbered, and each is like the one below it, as pixels are."""
    if side < _SMALLEST_SIDE or numbered_in_order(model.data.design.names[1:]) is None:
        return False
    pixels = model.data.matrix.dense(slice(0, min(model.data.nobs, 500)))[1:]
    pixels = pixels - pixels.mean(axis=1, keepdims=True)
    below, half_way = (
        np.mean(np.square(pixels[step:] - pixels[:-step])) for step in (side, side // 2)
    )
    return bool(below < 0.8 * half_way)


def _images(model: Discrimination, rows: _Rows, kind: str, shape: tuple[int, int], ax: Any) -> Axes:
    levels, chosen = model.classes.levels, model.rule.classify(rows.scores).values
    if kind == "samples":
        lines = [np.flatnonzero(rows.truth == i)[:_ACROSS] for i in range(min(len(levels), 12))]
        title = "Samples of each class"
    else:
        wrong = np.flatnonzero(chosen != rows.truth)
        shown = wrong[:_MOST_MISTAKES]
        lines = np.split(shown, range(_ACROSS, len(shown), _ACROSS))
        title = f"{len(wrong):,} of {len(chosen):,} misclassified ({rows.source}): true → chosen"
    height, width = shape
    (panel,) = drawing.panels(1, ax, size=(6.0, 0.4 + 0.75 * len(lines)))
    matrix, step = model.data.design.matrix(rows.frame), ceil(height * 1.4)
    sheet = np.full((len(lines) * step, _ACROSS * (width + 1)), np.nan)
    for down, line in enumerate(lines):
        for across, (row, pixels) in enumerate(
            zip(line, matrix.take(line).dense()[1:].T, strict=True)
        ):
            top, left = down * step, across * (width + 1)
            sheet[top : top + height, left : left + width] = pixels.reshape(shape)
            names = [levels[rows.truth[row]]]
            if kind == "mistakes":
                names.append(levels[chosen[row]])
            caption = " → ".join(literal(name, 8) for name in names)
            panel.text(left + width / 2, top + height, caption, ha="center", va="top", size=8)
    panel.imshow(sheet, cmap="gray_r")
    panel.set_axis_off()
    panel.set_title(title)
    return panel
