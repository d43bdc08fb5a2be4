"""The deviance of a linear mixed model, from sums that are made once.

After Bates, Mächler, Bolker and Walker (2015). The response has the covariance s^2 V, with V as in
`structure`. X is orthonormal here, and y is the least-squares residual scaled to length one, so
[X y]'W[X y] = I. With S = R'Z'W[X y] and U = M^-1 S,

    [X y]' V^-1 [X y] = I - S'U.

Its Cholesky factor gives the coefficients b, N = X'V^-1 X, and the penalised sum of squares r. With
d = n for ML, or n - p for REML, the deviance is

    log det M  (+ log det N for REML)  +  r / s^2  +  d log(2 pi s^2),

which is least at s^2 = r / d. The modes are u = U[-b; 1]. Times R on both sides, the derivative in
G is the sum over the levels of their blocks of

    I - M^-1  (- U N^-1 U' for REML, with X's columns of U)  -  u u' / s^2.
"""

from dataclasses import dataclass
from math import log, pi, sqrt

import numpy as np

from lmkit.arrays import EPSILON, Floats
from lmkit.linalg.triangle import cholesky, invert
from lmkit.models.mixed.optimiser import Criterion, Point
from lmkit.models.mixed.parameters import Variances
from lmkit.models.mixed.structure import Inverse, Structure


@dataclass(frozen=True, kw_only=True)
class NormalPoint(Point):
    coefficients: Floats
    variance: float  # of the residuals


@dataclass(frozen=True)
class NormalDeviance(Criterion):
    """The free parameters are none, or log s^2, or that and then the coefficients.

    `lines` are Z'W[X y], and `constant` is what the scaling of X, y and W took from the deviance.
    """

    structure: Structure
    sums: list[Floats]
    lines: Floats
    reml: bool
    constant: float

    @property
    def df(self) -> int:
        return self.structure.n_rows - self.reml * (len(self.lines) - 1)

    def at(
        self, variances: Variances, free: Floats, near: Point | None, scoring: bool = False
    ) -> NormalPoint:
        structure, df = self.structure, self.df
        root, inverse_root = self.parameters.root_and_inverse(variances)
        factor, turned = structure.factorised(self.sums, root), structure.times(self.lines, root)
        solved = factor.solve(turned)
        products = np.eye(len(solved)) - turned @ solved.T
        upper = cholesky(products)
        whitener, pivots = invert(upper), upper.diagonal()
        mix = np.append(-free[1:], 1.0) if len(free) > 1 else whitener[:, -1] * pivots[-1]
        squares = float(np.square(upper @ mix).sum())
        variance = float(np.exp(np.clip(free[0], -200, 200))) if len(free) else squares / df
        value = factor.log_determinant + squares / variance + df * log(2 * pi * variance)

        inverse, modes = Inverse(structure, factor), mix[None] @ solved
        expected = inverse.traces()
        if self.reml:
            value += 2 * np.log(pivots[:-1]).sum()
            spread = whitener[:-1, :-1].T @ solved[:-1]
            expected -= structure.squares(spread, spread)
        slope = (
            inverse_root.T @ (expected - structure.squares(modes, modes) / variance) @ inverse_root
        )
        free_slope = np.empty(0)
        if len(free):
            both = np.append(df - squares / variance, -2 * products[:-1] @ mix / variance)
            free_slope = both[: len(free)]

        information = None
        if scoring:  # less what the residual variance can make up for
            traces = self.parameters.entries(inverse_root.T @ expected @ inverse_root)
            traces *= self.parameters.multiples
            information = inverse.information(inverse_root) - traces[:, None] * traces / df
        return NormalPoint(
            variances,
            free,
            value + self.constant,
            slope,
            free_slope,
            modes,
            products[:-1, :-1] / variance,
            information,
            EPSILON / pivots.min() ** 2,
            coefficients=-mix[:-1],
            variance=variance,
        )

    def free_units(self, point: Point) -> Floats:
        units = np.eye(len(point.free)) * sqrt(2 / self.df)
        if len(units) > 1:
            assert point.coefficient_information is not None
            units[1:, 1:] = invert(cholesky(point.coefficient_information))
        return units
