"""Comparisons of scores that treat rounding differences as ties.

A BLAS kernel sums a row's products in an order that depends on the row's position in its block, so
equal rows can get scores that differ in the last bits. Code that ranks, bins or thresholds scores
compares them through this module.
"""

import numpy as np

from lmkit.arrays import Floats, Mask

_TOLERANCE = 1e-10
_MAX_FLOAT = float(np.finfo(np.float64).max)


def compute_tie_margin(scores: Floats | float) -> Floats:
    """Return the distance within which values tie with `scores`, whose natural unit is 1.

    It is finite, so that an infinite score ties only with itself.
    """
    margin: Floats = _TOLERANCE * np.clip(np.abs(scores), 1.0, _MAX_FLOAT)
    return margin


def is_above(scores: Floats, cut: float) -> Mask:
    """Return whether each score exceeds `cut` and does not tie with it."""
    return scores > cut + compute_tie_margin(cut)


def merge_ties(values: Floats) -> Floats:
    """Replace each run of tied `values` by its minimum. They are finite, and in any unit."""
    order = np.argsort(values)
    ordered = values[order]
    margin = 1e-13 * np.abs(ordered).max(initial=0)
    is_run_start = np.diff(ordered, prepend=-np.inf) > margin
    merged = np.empty_like(values)
    merged[order] = ordered[is_run_start][np.cumsum(is_run_start) - 1]
    return merged
