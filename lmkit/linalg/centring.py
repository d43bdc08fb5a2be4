"""Moving columns to about zero, which changes the basis of a fit but not the fit.

A column of timestamps is nearly a multiple of the intercept, and what tells them apart is in
its last digits. Taking a shift m from the numbers u of a column u * c(cell) loses nothing,
and gives the same span as long as c is a combination T of earlier columns, the anchors:

    u c = (u - m) c + m X[:, anchors] T,    so    X = Xs (I + A),  with m T in A's columns.

Anchors are never shifted themselves, so A A = 0, and coefficients go back by b = (I - A) bs.
With an intercept and no factor in the column, T is just 1. Otherwise T takes a solve on the
grid of cells, which is done only for numbers far from zero. The response is shifted in the
same way, as one more column at the end.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.linalg.matrix import Matrix, Part, count_cells

_SAMPLE_ROWS = 256
_FAR = 20.0


class Centring(NamedTuple):
    """A shift for each part and the response, and the rows `anchors` of A, as `lift`."""

    shifts: list[float]
    response_shift: float
    anchors: Ints
    lift: Floats  # anchors x (p + 1)

    def to_raw(self, shifted: Floats) -> Floats:
        """(I - A) @ shifted: coefficient vectors, as columns, on the user's own variables."""
        raw = shifted.copy()
        raw[self.anchors] -= self.lift[:, :-1] @ shifted
        return raw


def choose_centring(
    matrix: Matrix, y: Floats, weights: Floats | None, *, by_cell: bool = True
) -> Centring:
    """Shifts from a sample of the rows. Without `by_cell`, only the intercept is an anchor."""
    parts = [*matrix.parts, Part([matrix.n_columns], (y,))]
    rows: slice | Ints = slice(None, None, matrix.n_rows // _SAMPLE_ROWS or 1)
    if weights is not None and not weights[rows].all():
        rows = np.flatnonzero(weights)
        if len(rows):
            rows = rows[:: len(rows) // _SAMPLE_ROWS or 1]
        else:  # only a stand-in for partitions can have no weight at all
            rows, weights = slice(1), None
    numeric = [i for i, part in enumerate(parts) if part.numbers]
    sample = np.array([parts[i].multiplier(rows) for i in numeric])
    shares = np.ones(sample.shape[1]) if weights is None else weights[rows]
    # Measured from the first value, so that a constant is shifted to exactly zero.
    means = sample[:, 0] + (sample - sample[:, :1]) @ shares / shares.sum()

    has_intercept = not (parts[0].numbers or parts[0].factors)
    shifts = [0.0] * len(parts)
    lift = {0: np.zeros(matrix.n_columns + 1)} if has_intercept else {}
    for i, mean, values in zip(numeric, means.tolist(), sample, strict=True):
        part = parts[i]
        if has_intercept and not part.factors:
            shifts[i] = lift[0][part.columns[0]] = mean
        elif by_cell and abs(mean) > _FAR * values.std():
            for anchor, amounts in _anchor(part, parts).items():
                shifts[i] = mean
                line = lift.setdefault(anchor, np.zeros(matrix.n_columns + 1))
                line[list(part.columns)] = mean * amounts
    lines = np.array(list(lift.values())).reshape(len(lift), matrix.n_columns + 1)
    return Centring(shifts[:-1], shifts[-1], np.array(list(lift), dtype=np.intp), lines)


def _anchor(part: Part, parts: Sequence[Part]) -> dict[int, Floats]:
    """T by anchor column, or nothing if the earlier factor columns do not span the cells."""
    earlier = [p for p in parts if not p.numbers and p.columns[-1] < part.columns[0]]
    if earlier and earlier[0].factors and not part.factors:
        grid = earlier[0].factors  # with no intercept, these columns add up to one
    else:
        grid = part.factors
    inside = [p for p in earlier if {*map(id, p.factors)} <= {*map(id, grid)}]
    anchors = [j for p in inside for j in p.columns]
    if len(anchors) != count_cells(grid):
        return {}

    def on_grid(p: Part) -> Floats:
        return p.coding[p.cells_on(grid)] if p.factors else np.ones((len(anchors), 1))

    try:
        amounts = np.linalg.solve(np.hstack([on_grid(p) for p in inside]), on_grid(part))
    except np.linalg.LinAlgError:
        return {}
    amounts[np.abs(amounts) < 1e-12] = 0.0  # a huge shift would magnify this rounding
    return dict(zip(anchors, amounts, strict=True))
