"""Degrees of freedom that are known for each coefficient, and interpolated for other directions."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from lmkit.arrays import Floats
from lmkit.linalg.few_clusters import convert_hotelling_df
from lmkit.linalg.matrix import normalize_rows

_DF_GRID = np.geomspace(0.5, 1e7, 600)


@dataclass(frozen=True)
class InterpolatedDegreesOfFreedom:
    """A combination of coefficients has the harmonic mean of theirs, weighted by variance."""

    axes: Floats  # (rank, rank): each coefficient's direction, as a row of length one
    by_coefficient: Floats  # (rank,)

    def df(self, directions: Floats) -> Floats:
        weights = np.square(normalize_rows(np.linalg.solve(self.axes.T, directions.T).T))
        return np.asarray(1 / (weights @ (1 / self.by_coefficient)))

    def joint(self, directions: Floats) -> tuple[float, float]:
        count, df = len(directions), float(1 / np.mean(1 / self.df(directions)))
        return convert_hotelling_df(max(df, count) if count > 1 else df, count)


def calibrate_df(df: Floats | float, variance_ratio: Floats) -> Floats:
    """Lower `df` until the 5% critical value also makes up for a variance that is too small.

    `variance_ratio` is the expected value of the estimated variance, over the true variance.
    """
    critical = special.stdtrit(df, 0.975) / np.sqrt(variance_ratio.clip(1e-6, 1))
    inverse_critical = 1 / special.stdtrit(_DF_GRID, 0.975)
    return np.asarray(1 / np.interp(1 / critical, inverse_critical, 1 / _DF_GRID))
