"""What leaving out each row would do, from its residual and leverage alone.

Without row i, the coefficients move by C x[i] w[i] r[i] / (1 - h[i]), where h is the leverage,
and the sum of squares falls by w[i] r[i]^2 / (1 - h[i]). Every measure here follows from those
two. They are exact for least squares, and the usual one-step approximation for a glm.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmkit.arrays import Floats


@dataclass(frozen=True)
class Influence:
    """Measures by row, from weighted residuals. A row of leverage 1 has none, and gets NaN."""

    leverage: Floats
    pearson: Floats
    deviance: Floats
    dispersion: float
    is_dispersion_known: bool
    rank: float  # for a ridge, the effective degrees of freedom
    df_resid: float
    weights: Floats | float = 1.0  # frequency or sampling weights, which the residuals lack
    is_repeated: bool = False  # whether they are frequencies

    @cached_property
    def _one_minus_leverage(self) -> Floats:
        """1 - leverage, or NaN where that is zero."""
        return np.where(self.leverage < 1, 1 - self.leverage, np.nan)

    @property
    def deletion_weights(self) -> Floats | float:
        """The weight that leaves the fit with one observation."""
        return 1.0 if self.is_repeated else self.weights

    @cached_property
    def sigma_without(self) -> Floats:
        """The residual standard error without each row."""
        if self.df_resid < 2:
            return np.full(len(self.leverage), np.nan)
        left: Floats = (
            float(self.deviance * self.weights @ self.deviance)
            - self.deletion_weights * self.deviance**2 / self._one_minus_leverage
        )
        return np.sqrt(np.maximum(left, 0.0) / (self.df_resid - 1))

    def standardised(self, residuals: Floats) -> Floats:
        return _ratio(residuals, np.sqrt(self.dispersion * self._one_minus_leverage))

    @cached_property
    def std_residual(self) -> Floats:
        return self.standardised(self.deviance)

    @cached_property
    def student_residual(self) -> Floats:
        if self.pearson is self.deviance:
            return self.deleted_residual * np.sqrt(self._one_minus_leverage)
        size = np.sqrt(
            self.deviance**2 + self.leverage * self.pearson**2 / self._one_minus_leverage
        )
        signed = np.copysign(size, self.deviance)
        return signed if self.is_dispersion_known else _ratio(signed, self.sigma_without)

    @cached_property
    def cooks_d(self) -> Floats:
        return _ratio(
            (self.pearson / self._one_minus_leverage) ** 2 * self.leverage * self.deletion_weights,
            self.dispersion * self.rank,
        )

    @cached_property
    def deleted_residual(self) -> Floats:
        """The residual that each row would have if left out, in standard errors."""
        return _ratio(self.deviance / self._one_minus_leverage, self.sigma_without)

    @property
    def dffits(self) -> Floats:
        return self.deleted_residual * np.sqrt(self.leverage * self.deletion_weights)


def _ratio(above: Floats, below: Floats | float) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has no scale
        return above / below
