"""What `lmer` and `glmer` learn, and how they predict."""

from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.data import TrainingData
from lmkit.core.rows import ModelData, Prediction
from lmkit.display.document import Summary
from lmkit.errors import DataError
from lmkit.linalg.crossproducts import transposed_times
from lmkit.linalg.matrix import Matrix
from lmkit.models.glm.fit import GeneralizedFit
from lmkit.models.mixed.components import Component, random_part, random_variances
from lmkit.models.mixed.generalized import GeneralizedMixedRegression
from lmkit.models.mixed.linear import LinearMixedRegression
from lmkit.models.mixed.summary import summarise_generalized, summarise_linear
from lmkit.models.mixed.training import MixedRegression
from lmkit.models.regression.fit import RegressionFit


@dataclass(frozen=True)
class MixedFit(RegressionFit):
    training: MixedRegression
    components: tuple[Component, ...]

    def columns(self, data: ModelData) -> tuple[Matrix, Floats | None]:
        effects, offset = random_part(self.components, data), data.offset
        return data.matrix, effects if offset is None else effects + offset

    def half_widths(self, data: ModelData, level: float, noise: Floats | None = None) -> Floats:
        if any((f.places(data.frame) >= 0).any() for f in data.design.grouping_factors):
            raise DataError(
                "a mixed model has intervals for the population, and not for the groups that it "
                "saw. Give groups=False."
            )
        return super().half_widths(data, level, noise)

    def beyond_terms(self, data: ModelData) -> dict[str, Floats]:
        groups = dict.fromkeys(c.columns.group for c in self.components)
        return {
            f"(random: {g})": random_part(
                [c for c in self.components if c.columns.group == g], data
            )
            for g in groups
        }

    def tidy(self, data: TrainingData) -> pd.DataFrame:
        table = super().tidy(data)
        return table if "df" in table else table.assign(df=np.inf)

    def statistics(self, data: TrainingData) -> dict[str, Any]:
        fit, likelihood = self.training, self.likelihood()
        return {
            "loglik": likelihood.loglik,
            "aic": likelihood.aic,
            "bic": likelihood.bic,
            "deviance": fit.deviance,
            "converged": fit.converged,
            "singular": fit.is_singular,
            "df_resid": fit.df_resid,
        }

    def plot(
        self, data: TrainingData, kind: str = "diagnostics", *, terms: Any = None, ax: Any = None
    ) -> Any:
        from lmkit.models.mixed.plots import plot_mixed

        return plot_mixed(self.training, kind, terms, ax)


def _of_population(data: ModelData) -> ModelData:
    frame = data.frame
    for factor in data.design.grouping_factors:
        frame = factor.as_new(frame)
    return ModelData(data.design, data.response, frame)


@dataclass(frozen=True)
class LinearMixedFit(MixedFit):
    training: LinearMixedRegression

    def predict(self, data: ModelData) -> Prediction:
        return Prediction(self.linear_predictor(data))

    def prediction_types(self, data: ModelData) -> tuple[str, ...]:
        return "response", "link"

    def predict_columns(
        self, data: ModelData, type: str, interval: str | None = None, level: float = 0.95
    ) -> dict[Any, Floats]:
        fit, noise = self.linear_predictor(data), None
        if interval is None:
            return {"fit": fit}
        if interval == "prediction":
            noise = self.coefficients.dispersion + random_variances(self.components, data)
        half_widths = self.half_widths(data, level, noise)
        return {"fit": fit, "lower": fit - half_widths, "upper": fit + half_widths}

    def average(self, data: ModelData, shares: Floats) -> Floats:
        return super().average(_of_population(data), shares)

    def summary(self, data: TrainingData) -> Summary:
        return summarise_linear(self.training)

    def statistics(self, data: TrainingData) -> dict[str, Any]:
        return {
            "sigma": sqrt(self.training.dispersion),
            **self.training.shares,
            **super().statistics(data),
        }

    def by_row(self, data: TrainingData) -> dict[str, Any]:
        fit = self.training
        own = {
            "fitted": fit.means,
            "residual": fit.observed - fit.means,
            "population": fit.fixed_part,
        }
        return own | fit.influence_columns()


@dataclass(frozen=True)
class GeneralizedMixedFit(MixedFit, GeneralizedFit):
    training: GeneralizedMixedRegression  # type: ignore[assignment]

    def summary(self, data: TrainingData) -> Summary:
        return summarise_generalized(self.training)

    def average(self, data: ModelData, shares: Floats) -> Floats:
        """The average over the population of groups, which is not the prediction at b = 0."""
        basis, variances = self.coefficients.basis, random_variances(self.components, data)
        eta = self.coefficients.solution.predict(data.matrix) + (
            0 if data.offset is None else data.offset
        )
        means, slopes, by_variance = self.inverse_link.population_means(eta, variances)
        gradient = transposed_times(basis.centred(data.matrix), (shares * slopes)[None])
        direction = np.zeros(self.coefficients.n_directions)
        direction[: basis.rank] = gradient @ basis.whitener
        for component in self.components:
            if component.covariance_errors is not None:
                lines = np.array(component.columns.lines(data.frame))
                direction += np.sum(
                    component.covariance_errors * (lines * shares * by_variance @ lines.T), (1, 2)
                )
        average = np.c_[shares @ means, direction[None], basis.excesses(gradient)]
        return np.asarray(average * np.nan if basis.not_estimable(data.matrix).any() else average)
