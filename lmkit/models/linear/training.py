"""A least-squares fit on its training rows."""

from functools import cached_property
from math import nan, sqrt

import numpy as np

from lmkit.arrays import Floats
from lmkit.core.contract import Estimator, Likelihood
from lmkit.core.data import TrainingData
from lmkit.distributions import normal_loglik, sum_of_logs
from lmkit.errors import warn
from lmkit.lazy import each, total
from lmkit.linalg.covariance import Covariance, JointTest
from lmkit.linalg.least_squares import Solution, least_squares, sum_of_squares, weighted
from lmkit.models.regression.coefficients import ColumnCoefficients
from lmkit.models.regression.robust import robust_errors
from lmkit.models.regression.training import PlotStyle, Regression, response_sums


class LinearRegression(Regression):
    stored_facts: tuple[str, ...] = ("r_squared", "adj_r_squared", "within_r_squared")
    coefficients: ColumnCoefficients
    within_squares: float | None = None  # if they are not the fit's sums of squares together

    def __init__(self, estimator: Estimator, data: TrainingData) -> None:
        super().__init__(estimator, data)
        self.solution = self._solve()
        if not data.parent and (message := self.too_wide_message()):
            warn(message)
        dispersion, robust = self.dispersion, robust_errors(self, cluster_default="HC1")
        errors = Covariance(sqrt(dispersion), self.df_resid), robust, dispersion
        self.coefficients = ColumnCoefficients(data.design, self.solution, self.projection, *errors)

    def _solve(self) -> Solution:
        data = self.data
        matrix, target, precision = data.matrix, self.target, data.design.precision
        if data.absorbed:
            matrix, target, self.projection = data.absorbed.within(
                matrix, target, data.weights, precision
            )
            self.matrix, precision = matrix, self.projection.precision
        return least_squares(matrix, target, data.weights, precision)

    def too_wide_message(self) -> str | None:
        if self.df_resid or (width := len(self.data.design.names)) <= self.data.nobs:
            return None
        return (
            f"there are more columns ({width:,}) than rows ({self.data.nobs:,}), so the fit passes "
            "through every row, and its coefficients are one choice among many. Use "
            "penalty='ridge' or 'lasso', or choose a few terms with select()."
        )

    @property
    def has_normal_errors(self) -> bool:
        return True

    @property
    def kind(self) -> str:
        return "iv" if self.data.design.instruments else "lm"

    @property
    def observed(self) -> Floats:
        return self.data.y

    @property
    def target(self) -> Floats:
        """The response, less any offset."""
        offset = self.data.offset
        return self.observed if offset is None else each(np.subtract, self.observed, offset)

    @property
    def deviance(self) -> float:
        return self.solution.rss

    @cached_property
    def means(self) -> Floats:
        fitted: Floats = each(np.subtract, self.observed, self.solution.residuals)
        return fitted

    @property
    def link_values(self) -> Floats:
        return self.means

    @property
    def weighted_residuals(self) -> tuple[Floats, Floats]:
        residuals = each(weighted, self.solution.residuals, self.data.precision_weights)
        return residuals, residuals

    @property
    def plot_style(self) -> PlotStyle:
        residuals = "Residuals" if self.data.precision_weights is None else "Weighted residuals"
        return PlotStyle("Fitted values", residuals, resists_outliers=True)

    @cached_property
    def log_weights(self) -> float:
        weights = self.data.precision_weights
        return 0.0 if weights is None else total(sum_of_logs, weights)

    def likelihood(self) -> Likelihood:
        n, count = self.data.sample_size, self.n_coefficients + 1 + self.survey_excess
        return Likelihood(normal_loglik(n, self.log_weights, self.deviance), count, n)

    @property
    def df_model(self) -> int:
        return self.basis.rank - self.data.design.formula.intercept

    @cached_property
    def explained(self) -> float:
        """The sum of squares that the terms account for."""
        effects = self.coefficients.effects[self.data.design.formula.intercept :]
        return float(effects @ effects)

    @property
    def r_squared(self) -> float:
        if not (whole := self.total_squares):
            return nan
        return (
            self.explained / whole
            if whole == self.explained + self.deviance
            else 1 - self.deviance / whole
        )

    @property
    def total_squares(self) -> float:
        return self.spread_of_target if self.data.absorbed else self.explained + self.deviance

    @cached_property
    def spread_of_target(self) -> float:
        target, weights = self.target, self.data.weights
        if self.data.design.formula.has_constant:
            amount, weight = total(response_sums, target, weights)
            target = each(np.subtract, target, amount / weight)
        return total(sum_of_squares, target, weights)

    @property
    def within_r_squared(self) -> float:
        whole = self.within_squares or self.explained + self.deviance
        return 1 - self.deviance / whole if self.data.absorbed and whole else nan

    @property
    def adj_r_squared(self) -> float:
        df_total = self.data.sample_size - self.data.design.formula.has_constant
        return 1 - (1 - self.r_squared) * df_total / self.df_resid if self.df_resid else nan

    @cached_property
    def overall_test(self) -> JointTest:
        """The test that all coefficients but the intercept are zero."""
        if self.coefficients.robust:
            directions = np.eye(self.basis.rank)[self.data.design.formula.intercept :]
            return self.coefficients.wald(directions)
        return self.classical_test(self.explained, self.df_model)
