"""Satterthwaite's degrees of freedom for a saved model, which must not hold any cluster's sums.

In `few_clusters`, a direction d has df = tr(P)^2 / sum(P^2), where P = A A' and A is linear in d.
So tr(P) is a quadratic form d'M d, and sum(P^2)^(1/4) is a norm of d, N(d). Write d as the sum of
c[k] times the direction of coefficient k. By the triangle inequality,

    df(d) >= (d'M d)^2 / sum(|c[k]| N[k])^4,

where N[k] follows from that coefficient's own df. The bound is weak where the c[k] cancel, as in a
prediction. There `floor` takes over. The df are least where one cluster has the largest share of
the variance, so it is the least df along those directions, less a margin.

For q directions that are orthonormal under M, Cauchy's inequality bounds the variance of each entry
of the estimated covariance by 2 / sqrt(df[s] df[t]), and with it Hotelling's degrees of freedom.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lmkit.arrays import Floats
from lmkit.linalg.few_clusters import Satterthwaite, convert_hotelling_df
from lmkit.linalg.matrix import normalize_rows, row_squares

_MAX_CANDIDATES, _FLOOR_MARGIN = 50, 0.8


@dataclass(frozen=True)
class DegreesOfFreedomBound:
    """The exact df of each coefficient, and conservative ones for any other direction."""

    axes: Floats  # (rank, rank): each coefficient's direction, as a row of length one
    by_coefficient: Floats  # (rank,)
    expected: Floats  # (rank, rank): M
    floor: float

    @classmethod
    def from_clusters(cls, exact: Satterthwaite, directions: Floats, df: Floats) -> Self:
        """Summarize `exact`, given the coefficients' directions and df, which can be NaN."""
        expected = np.sum(
            [np.tensordot(b.rows, b.own @ b.rows, ((0, 1), (0, 1))) for b in exact.iter_batches()],
            axis=0,
        )
        variances, vectors = np.linalg.eigh(expected)
        is_visible = variances > 1e-9 * variances[-1]
        whitener, candidates = (
            vectors[:, is_visible] / np.sqrt(variances[is_visible]),
            list[tuple[float, Floats]](),
        )
        for batch in exact.iter_batches() if is_visible.any() else ():
            rows = batch.rows @ whitener
            shares, vectors = np.linalg.eigh(rows.mT @ batch.own @ rows)
            candidates += zip(shares[:, -1], vectors[..., -1] @ whitener.T, strict=True)
        candidates.sort(key=lambda candidate: -candidate[0])
        worst = np.reshape([d for _, d in candidates[:_MAX_CANDIDATES]], (-1, len(expected)))
        floor = _FLOOR_MARGIN * exact.df(worst).min() if candidates else 1.0
        return cls(normalize_rows(directions), np.fmax(df, 1), expected, float(np.fmax(floor, 1)))

    def _compute_variances(self, directions: Floats) -> Floats:
        return np.einsum("ij,ij->i", directions @ self.expected, directions).clip(min=0)  # type: ignore[no-any-return]

    def df(self, directions: Floats) -> Floats:
        units = normalize_rows(directions)
        norms = (self._compute_variances(self.axes) ** 2 / self.by_coefficient) ** 0.25
        sums = np.abs(np.linalg.solve(self.axes.T, units.T)).T @ norms
        bounds = np.fmax(self._compute_variances(units) ** 2 / sums.clip(1e-70) ** 4, self.floor)
        nearest = np.abs(units @ self.axes.T).argmax(axis=1)
        distances = np.minimum(*(row_squares(units + s * self.axes[nearest]) for s in (1, -1)))
        return np.where(distances < 1e-20, self.by_coefficient[nearest], bounds)

    def joint(self, directions: Floats) -> tuple[float, float]:
        variances, vectors = np.linalg.eigh(directions @ self.expected @ directions.T)
        count, each = len(variances), self.df(vectors.T @ directions)
        df = count * (count + 1) / (2 * np.sum(each**-0.5) ** 2) if count > 1 else each[0]
        return convert_hotelling_df(float(df), count)
