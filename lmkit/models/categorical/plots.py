"""Whether each class occurs as often as the fit says."""

from math import isqrt
from typing import Any

import numpy as np

from lmkit.display import drawing
from lmkit.display.drawing import FAINT, name_axes
from lmkit.errors import DataError
from lmkit.models.categorical.training import CategoricalRegression
from lmkit.models.regression.plots import quantile_bins

_MOST_CLASSES = 10


def plot_calibration(model: CategoricalRegression, ax: Any) -> Any:
    """Rows are binned by each class's fitted probability. The bars are two standard errors."""
    if len(levels := model.classes.levels) > _MOST_CLASSES:
        raise DataError(f"{len(levels):,} classes are too many to draw. Use evaluate().")
    rows = model.rows.take(model.data.counted)
    probs = np.exp(model.model.log_probs(rows.columns, rows.offset, model.maximum.parameters))
    count, keys = min(max(isqrt(int(rows.weights.sum())) // 3, 2), 10), []
    (panel,) = drawing.panels(1, ax, size=(5.6, 4.0))
    for k, fitted in enumerate(probs):
        observed = rows.outcomes[k] if rows.outcomes.ndim == 2 else rows.outcomes == k
        bins = quantile_bins(fitted, count)
        sizes = np.bincount(bins, rows.weights)
        x, y, spread = (
            np.bincount(bins, rows.weights * v) / sizes
            for v in (fitted, observed, fitted * (1 - fitted))
        )
        keys.append(
            panel.errorbar(x, y, 2 * np.sqrt(spread / sizes), fmt="o", markersize=4, linewidth=1)
        )
    panel.axline((probs[0, 0], probs[0, 0]), slope=1, color=FAINT, linestyle=":")
    drawing.legend(panel, keys, levels, model.data.response.name)
    name_axes(panel, "Fitted probability", "Observed share, ± 2 standard errors", "Calibration")
    return panel
