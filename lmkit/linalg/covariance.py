"""The covariance of a fit's effects, and the tests and intervals that rest on it.

Any combination of the coefficients is a direction among the effects (see `hypotheses`), so this is
all that `tidy`, `test`, `anova`, `predict` and `effects` need to know of the kind of
standard error.
"""

from dataclasses import dataclass
from math import inf, isinf, nan
from typing import NamedTuple, Protocol

import numpy as np

from lmkit.arrays import Floats, Mask
from lmkit.distributions import chi_square_tail, f_tail
from lmkit.linalg.matrix import row_squares

_NEGLIGIBLE = 0.02


class JointTest(NamedTuple):
    """F on `df_resid` degrees of freedom or, if they are infinite, chi-square."""

    statistic: float
    p_value: float
    df_resid: float

    @classmethod
    def of(cls, chi_square: float, df: int, df_resid: float) -> JointTest:
        if not (df and df_resid >= 0):
            return cls(nan, nan, df_resid)
        if isinf(df_resid):
            return cls(chi_square, chi_square_tail(chi_square, df), inf)
        return cls(chi_square / df, float(f_tail(chi_square / df, df, df_resid)), df_resid)


class DegreesOfFreedom(Protocol):
    """Degrees of freedom that depend on the direction tested, as Satterthwaite's do."""

    def df(self, directions: Floats) -> Floats:
        """The degrees of freedom of each direction's t test."""

    def joint(self, directions: Floats) -> tuple[float, float]:
        """For the F of orthonormal directions: a factor on it, and its degrees of freedom."""


@dataclass(frozen=True)
class Covariance:
    """It is `root @ diag(signs) @ root.T`, where a number for `root` stands for a multiple of I.

    The columns of `blind` are directions of which the residuals say nothing. An estimate that has
    more than a negligible share of its variance along them gets no test and no interval, and under
    `hides_blind` no standard error either.
    """

    root: Floats | float
    df: float
    signs: Floats | None = None  # two-way clusters can give negative variances
    blind: Floats | None = None
    hides_blind: bool = False
    cluster_size: float = 1.0
    satterthwaite: DegreesOfFreedom | None = None

    @classmethod
    def of(cls, matrix: Floats, df: float) -> Covariance:
        variances, axes = np.linalg.eigh(matrix)
        is_negative = variances < -1e-12 * np.abs(variances).max(initial=0)
        sizes = np.where(is_negative, -variances, variances.clip(min=0))
        return cls(axes * np.sqrt(sizes), df, 1.0 - 2 * is_negative if is_negative.any() else None)

    def _scaled(self, directions: Floats) -> Floats:
        if isinstance(self.root, float):
            return directions * self.root
        scaled = directions @ self.root
        if self.hides_blind:
            scaled[self.is_blind(directions)] = nan
        return scaled

    def matrix(self, directions: Floats) -> Floats:
        scaled = self._scaled(directions)
        return (scaled if self.signs is None else scaled * self.signs) @ scaled.T

    def standard_errors(self, directions: Floats) -> Floats:
        """The standard error along each direction, or NaN where the variance is negative."""
        if isinstance(self.root, float):
            return np.sqrt(row_squares(directions)) * self.root
        scaled = self._scaled(directions)
        if self.signs is None:
            return np.sqrt(row_squares(scaled))
        variances = np.square(scaled) @ self.signs
        return np.sqrt(np.where(variances < 0, nan, variances))

    def is_blind(self, directions: Floats) -> Mask:
        if self.blind is None:
            return np.zeros(len(directions), bool)
        found: Mask = row_squares(directions @ self.blind) > _NEGLIGIBLE * row_squares(directions)
        return found

    def df_of(self, directions: Floats) -> Floats | float:
        """The degrees of freedom of each direction's t, which are NaN if it cannot be tested."""
        if self.blind is None and self.satterthwaite is None:
            return self.df
        df = np.where(self.is_blind(directions), nan, self.df)
        if self.satterthwaite:
            rows = np.flatnonzero(~np.isnan(df) & (row_squares(directions) > 0))
            df[rows] = self.satterthwaite.df(directions[rows])
        return df

    def chi_square(self, directions: Floats, distances: Floats) -> float:
        """Wald's statistic, for orthonormal directions. It is NaN if they cannot be tested."""
        if isinstance(self.root, float):
            squares = float(distances @ distances)
            return squares / self.root**2 if self.root else inf if squares else nan
        unseen = 0.0 if self.blind is None else np.square(directions @ self.blind).sum()
        # A term that is tested before the clusters' dummies meets their effects, once in each row.
        if not len(directions) or unseen * self.cluster_size > _NEGLIGIBLE:
            return nan
        if self.signs is None:
            sizes = np.sqrt(row_squares(scaled := self._scaled(directions)))
            if not (sizes > 0).all():
                return nan
            axes, spreads, _ = np.linalg.svd(scaled / sizes[:, None], full_matrices=False)
            variances, distances = spreads**2, distances / sizes
        else:
            variances, axes = np.linalg.eigh(self.matrix(directions))
        if variances.min() <= 1e-12 * variances.max():  # as with too few clusters
            return nan
        return float(np.sum((distances @ axes) ** 2 / variances))

    def test(self, directions: Floats, distances: Floats) -> JointTest:
        """Test that the effects along orthonormal directions, estimated as `distances`, are 0."""
        chi_square, count = self.chi_square(directions, distances), len(directions)
        if self.satterthwaite is None or not (count and chi_square >= 0):
            return JointTest.of(chi_square, count, self.df)
        factor, df_resid = self.satterthwaite.joint(directions)
        return JointTest.of(chi_square * factor, count, df_resid)
