"""What is learned by a model with coefficients, and how one linear predictor predicts."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, nan
from typing import Any, Self

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.coefficients import Coefficients
from lmkit.core.contract import Fit, HasCoefficients, HasLikelihood, HasLinearPredictor, Likelihood
from lmkit.core.data import TrainingData
from lmkit.core.rows import ModelData
from lmkit.distributions import critical_value
from lmkit.errors import DataError, counted, held_warnings, listing, warn
from lmkit.linalg.basis import Basis
from lmkit.linalg.crossproducts import transposed_times
from lmkit.linalg.matrix import Matrix
from lmkit.models.regression.absorbed import level_error
from lmkit.models.regression.coefficients import ColumnCoefficients
from lmkit.models.regression.stored import StoredEstimation
from lmkit.models.regression.training import Estimation, Regression


@dataclass(frozen=True)
class EstimatedFit(Fit, HasCoefficients, HasLikelihood, HasLinearPredictor):
    """`training` has all that concerns the training rows. Predictions do not need it."""

    coefficients: Coefficients
    training: Estimation

    def likelihood(self) -> Likelihood:
        return self.training.likelihood()

    def comparable_likelihood(self) -> Likelihood:
        return self.training.comparable_likelihood()

    def to_store(self, data: TrainingData) -> Self:
        with held_warnings():  # they would be about intervals that nobody has asked for yet
            facts = self.training.facts_to_store()
        coefficients = self.coefficients.without_cluster_sums()
        training: Any = StoredEstimation(coefficients, facts)
        return replace(self, coefficients=coefficients, training=training)

    def tidy(self, data: TrainingData) -> pd.DataFrame:
        return self.coefficients.tidy()

    def without_rows(self) -> Self:
        return replace(self, training=None)  # type: ignore[arg-type]


@dataclass(frozen=True)
class RegressionFit(EstimatedFit):
    coefficients: ColumnCoefficients
    training: Regression

    def columns(self, data: ModelData) -> tuple[Matrix, Floats | None]:
        """These rows' columns, less what absorbed factors explain, and the rest of their eta."""
        if (projection := self.coefficients.projection) is None or data.absorbed is None:
            return data.matrix, data.offset
        codes, offset = data.absorbed.codes, 0 if data.offset is None else data.offset
        return projection.within(data.matrix, codes), projection.of_response(codes) + offset

    def linear_predictor(self, data: ModelData) -> Floats:
        matrix, rest = self.columns(data)
        values = self.coefficients.solution.predict(matrix)
        if rest is not None:
            values += rest
        warn_if_not_estimable(self.coefficients.basis, data, matrix)
        if data.absorbed and self.training:
            self.training.warn_of_unlinked_levels(data)
        return values

    def linear_coefficients(self, data: ModelData) -> dict[Any, tuple[float, Floats]]:
        return {"link": (0.0, self.coefficients.values)}

    def beyond_terms(self, data: ModelData) -> dict[str, Floats]:
        if not data.design.absorbed:
            return {}
        rest = self.linear_predictor(data) - data.matrix.times(self.coefficients.values)
        return {"(absorbed)": rest - (0 if data.offset is None else data.offset)}

    def mean_and_slope(self, eta: Floats) -> tuple[Floats, Floats | float]:
        """The prediction at a linear predictor, and its derivative."""
        return eta, 1.0

    def half_widths(self, data: ModelData, level: float, noise: Floats | None = None) -> Floats:
        """Half-widths of confidence intervals, or of prediction intervals given `noise`."""
        coefficients, found = self.coefficients, np.empty(data.frame.n_rows)
        covariance, df_resid = coefficients.covariance, coefficients.classical.df
        critical_value(level, inf)  # a bad level is refused even with no rows
        if data.absorbed:
            raise DataError(
                "absorbed effects have no standard errors, so a prediction has no interval. Add "
                "the factors as terms, or use effects() for averages."
            )
        for rows, whitened in coefficients.basis.whitened(self.columns(data)[0]):
            errors, df = covariance.standard_errors(whitened), covariance.df_of(whitened)
            if noise is not None:
                errors, own = np.sqrt(errors**2 + noise[rows]), errors
                if covariance.df != df_resid:  # Satterthwaite's rule for a sum
                    share = (own / errors) ** 2
                    df = 1 / (share**2 / df + (1 - share) ** 2 / df_resid)
            found[rows] = critical_value(level, df) * errors
        if coefficients.robust and (count := int(np.isnan(found).sum())):
            warn(coefficients.robust.why_untestable(f"the prediction of {counted(count, 'row')}"))
        return found

    @cached_property
    def _level_error(self) -> float:
        return level_error(self.training)

    def average(self, data: ModelData, shares: Floats) -> Floats:
        matrix, offset = self.columns(data)
        basis = self.coefficients.basis
        eta = self.coefficients.solution.predict(matrix) + (0 if offset is None else offset)
        means, slopes = self.mean_and_slope(eta)
        gradient = transposed_times(basis.centred(matrix), (shares * slopes)[None])
        level: Any = np.empty((1, 0))
        excesses = basis.excesses(gradient)
        if (projection := self.coefficients.projection) and data.absorbed:
            level = np.sum(shares * slopes) * self._level_error
            explained = projection.excesses(data.matrix, data.absorbed.codes, shares)
            excesses = np.c_[excesses, explained[None]]
        average = np.c_[shares @ means, gradient @ basis.whitener, level, excesses]
        # Only a sum of linear predictors can be estimable when its parts are not.
        is_undefined = np.ptp(slopes) and basis.not_estimable(matrix).any()
        return np.asarray(average * nan if is_undefined else average)

    def plot(
        self, data: TrainingData, kind: str = "diagnostics", *, terms: Any = None, ax: Any = None
    ) -> Any:
        from lmkit.models.regression.plots import plot_regression

        return plot_regression(self.training, kind, terms, ax)


def warn_if_not_estimable(basis: Basis, data: ModelData, matrix: Matrix | None = None) -> None:
    if len(rows := np.flatnonzero(basis.not_estimable(matrix or data.matrix))):
        aliased = [data.design.names[j] for j in basis.aliased]
        warn(
            f"the prediction is not estimable for {data.frame.rows_named(rows)}: it depends on "
            f"the aliased {listing(aliased)}, which the data could not determine. It was "
            "made with zero in place of each aliased coefficient."
        )
