"""Pictures of held-out predictions."""

from collections.abc import Mapping, Sequence
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from lmkit.arrays import AnyArray, Floats
from lmkit.display import drawing
from lmkit.display.drawing import ACCENT, FAINT, INK, literal, name_axes
from lmkit.errors import check_choice
from lmkit.ties import compute_tie_margin

_KINDS = ("confusion", "roc", "calibration")


class ClassCurves(NamedTuple):
    """One class's ROC curve, and its log odds with the weight and the outcome at each."""

    false_positive_rates: Floats
    true_positive_rates: Floats
    log_odds: Floats
    weights: Floats
    outcomes: Floats


type Curves = Mapping[str, ClassCurves]
type Point = tuple[float, float]


def plot_classification(
    kind: str | None,
    counts: AnyArray,
    levels: Sequence[str],
    curves: Curves,
    auc: float,
    operating_point: Point | None,
    ax: Any,
) -> Any:
    check_choice("kind", kind, (None, *_KINDS))
    kinds = [kind] if kind else _KINDS[:1] if isinstance(ax, Axes) else _KINDS
    axes = drawing.panels(len(kinds), ax, size=(4.2, 3.8))
    for name, panel in zip(kinds, axes, strict=True):
        if name == "confusion":
            _confusion(panel, counts, levels)
        elif name == "roc":
            _roc(panel, curves, auc, operating_point)
        else:
            _calibration(panel, curves)
    return drawing.finished(axes)


def _confusion(ax: Axes, counts: AnyArray, levels: Sequence[str]) -> None:
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1e-300)
    layout = ",.0f" if counts.max() >= 100 or not (counts % 1).any() else ".3g"
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    names, size = [literal(level, 14) for level in levels], min(11, 75 / len(levels))
    ax.set_xticks(range(len(names)), names, rotation=90 * (len("".join(names)) > 28), size=size)
    ax.set_yticks(range(len(names)), names, size=size)
    fitting = min(size, 200 / (len(levels) * len(format(counts.max(), layout))))
    for down, across in np.ndindex(counts.shape if len(levels) <= 20 else (0, 0)):
        colour = "white" if shares[down, across] > 0.55 else "black"
        ax.text(
            across,
            down,
            format(counts[down, across], layout),
            ha="center",
            va="center",
            color=colour,
            size=fitting,
        )
    name_axes(ax, "Predicted", "True", "Confusion")


def _diagonal(ax: Axes) -> None:
    ax.axline((0, 0), slope=1, color=FAINT, linestyle=":", linewidth=0.8)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")


def _roc(ax: Axes, curves: Curves, auc: float, operating_point: Point | None) -> None:
    colour = INK if len(curves) == 1 else None
    lines = [ax.plot(*curve[:2], color=colour)[0] for curve in curves.values()]
    if operating_point:
        ax.plot(*operating_point, "o", color=ACCENT, label="operating point", clip_on=False)
        ax.legend(loc="lower right", fontsize=8, frameon=False)
    if 1 < len(curves) <= 10:
        ax.legend(
            lines,
            [literal(name, 14) for name in curves],
            loc="lower right",
            fontsize=7,
            frameon=False,
        )
    _diagonal(ax)
    name_axes(ax, "False positive rate", "True positive rate", f"ROC, area {auc:.3f}")


def _calibration(ax: Axes, curves: Curves) -> None:
    """Past two classes, every class's probabilities are pooled."""
    if curves:
        odds, weights, outcomes = np.hstack([curve[2:] for curve in curves.values()])
        predicted, count = expit(odds), min(10, max(isqrt(len(odds)) // 2, 5))
        positions = predicted * count
        bins = (positions + compute_tie_margin(positions)).astype(np.intp).clip(max=count - 1)
        sizes, *sums = (np.bincount(bins, weights * values) for values in (1, predicted, outcomes))
        x, y = (values[sizes > 0] / sizes[sizes > 0] for values in sums)
        std_errors = np.sqrt(x * (1 - x) / sizes[sizes > 0])
        ax.errorbar(x, y, std_errors, fmt="o-", color=INK, markersize=4, elinewidth=0.8)
    _diagonal(ax)
    of = f" of {next(iter(curves))}" if len(curves) == 1 else ""
    name_axes(ax, f"Predicted probability{of}", "Observed share", "Calibration")


def plot_agreement(predicted: Floats, truth: Floats, name: str, ax: Any, label: str) -> Axes:
    (panel,) = drawing.panels(1, ax)
    drawing.scatter(panel, predicted, truth)
    panel.axline((predicted[0], predicted[0]), slope=1, color=FAINT, linestyle=":")
    name_axes(panel, label, name)
    return panel


def plot_loss_curve(
    cuts: Floats, losses: Floats, chosen: Sequence[float], name: str, ax: Any
) -> Axes:
    (panel,) = drawing.panels(1, ax)
    panel.step(cuts, losses, color=INK, where="post")
    for cut in chosen:
        panel.axvline(cut, color=ACCENT, linestyle="--")
    panel.set_ylim(bottom=0)
    marked = f", which is {' and '.join(f'{cut:.3g}' for cut in chosen)}" if chosen else ""
    name_axes(
        panel, name.capitalize(), "Expected loss (leave-one-out)", f"Loss against {name}{marked}"
    )
    return panel


def plot_scores(
    names: Sequence[str],
    scores: Floats,
    std_errors: Floats,
    title: str,
    is_higher_better: bool,
    ax: Any,
) -> Axes:
    (panel,) = drawing.panels(1, ax, size=(4.8, 0.8 + 0.3 * len(names)))
    best, better = (scores.max(), "higher") if is_higher_better else (scores.min(), "lower")
    panel.axvline(best, color=ACCENT, linestyle=":", linewidth=1)
    panel.errorbar(scores, range(len(names)), xerr=std_errors, fmt="o", color=INK)
    panel.set_yticks(range(len(names)), [literal(name, 40) for name in names])
    panel.set_ylim(len(names) - 0.4, -0.6)
    name_axes(panel, f"{title}, ± one standard error ({better} is better)", "")
    return panel


def plot_tuning(
    choices: Sequence[int], scores: Floats, chosen: int, x: str, y: str, ax: Any
) -> Axes:
    (panel,) = drawing.panels(1, ax)
    panel.plot(choices, scores, "o-", color=INK, markersize=4)
    panel.axvline(chosen, color=ACCENT, linestyle="--", linewidth=1)
    name_axes(panel, x, y, f"{x} = {chosen}")
    return panel


def plot_path(
    scores: Sequence[float],
    names: Sequence[str],
    candidates: Sequence[Sequence[float]],
    chosen: int,
    title: str,
    ax: Any,
) -> Axes:
    """The start and each move of a search, among the other candidates of its step."""
    (panel,) = drawing.panels(1, ax)
    for step, others in enumerate(candidates, 1):
        shown = np.array(others[:: len(others) // 300 + 1])
        panel.plot(np.full(len(shown), step), shown, "o", color=FAINT, alpha=0.45, markersize=4)
    panel.plot(scores, "o-", color=INK)
    panel.plot(chosen, scores[chosen], "o", color=ACCENT, markersize=12, fillstyle="none")
    labels = [*(literal(name, 24) for name in names), "(stop)"][: len(candidates) + 1]
    if len(labels) <= 40:
        panel.set_xticks(
            range(len(labels)), labels, rotation=30 if len(labels) < 10 else 90, size=8, ha="right"
        )
    name_axes(panel, "Step", title, "The path, among the candidates")
    return panel
