"""Satterthwaite's degrees of freedom for the coefficients of a linear mixed model, as in lmerTest.

An estimated variance v is taken as a scaled chi-square, on 2 v^2 / var(v) degrees of freedom. The
delta method gives var(v), from the Hessian of the deviance. In the coefficients' effects, v = d'd
for a direction d, and each independent error of the variance parameters moves it by d'E d.

Several directions are Fai and Cornelius's: the F whose mean is that of their squared t statistics.
"""

from dataclasses import dataclass

import numpy as np

from lmkit.arrays import Floats
from lmkit.linalg.matrix import row_squares


@dataclass(frozen=True)
class MixedDegreesOfFreedom:
    errors: Floats  # each E
    df_resid: float  # which the residual variance would have if the others were known

    def df(self, directions: Floats) -> Floats:
        shares = np.array([np.einsum("ij,ij->i", directions @ e, directions) for e in self.errors])
        found: Floats = 1 / (
            np.square(shares / row_squares(directions)).sum(axis=0) / 2 + 1 / self.df_resid
        )
        return found

    def joint(self, directions: Floats) -> tuple[float, float]:
        each = self.df(directions)
        if np.ptp(each) < 1e-4:
            return 1.0, float(each.mean())
        if each.min() <= 2:
            return 1.0, 2.0
        mean = float(np.sum(each / (each - 2)))
        return 1.0, 2 * mean / (mean - len(each))
