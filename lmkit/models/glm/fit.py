"""What a `glm` learns, and how it predicts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lmkit.arrays import Floats
from lmkit.core.contract import HasQuickLikelihoods, HasRule, Rule, SubsetLikelihoods
from lmkit.core.data import TrainingData
from lmkit.core.rows import ModelData, Prediction
from lmkit.display.document import Summary
from lmkit.errors import refuse_option
from lmkit.models.glm.link import InverseLink
from lmkit.models.glm.subsets import subset_likelihoods
from lmkit.models.glm.summary import summarise
from lmkit.models.glm.threshold import Threshold, plot_loss
from lmkit.models.glm.training import GeneralizedRegression
from lmkit.models.regression.families import FAMILIES
from lmkit.models.regression.fit import RegressionFit
from lmkit.ties import is_above


@dataclass(frozen=True)
class GeneralizedFit(RegressionFit, HasRule, HasQuickLikelihoods):
    training: GeneralizedRegression
    inverse_link: InverseLink
    threshold: Threshold | None

    def predict(self, data: ModelData) -> Prediction:
        eta, link = self.linear_predictor(data), self.inverse_link
        if self.threshold is None:
            return Prediction(link.mean(eta))
        odds, cut = link.log_odds(eta), self.threshold.cut
        prediction = data.classify(np.column_stack([np.zeros_like(odds), odds - link.prior_shift]))
        return prediction if cut is None else prediction._replace(values=is_above(odds, cut) * 1)

    def prediction_types(self, data: ModelData) -> tuple[str, ...]:
        return "response", "link", *(("class", "prob", "score") if data.classes else ())

    def predict_columns(
        self, data: ModelData, type: str, interval: str | None = None, level: float = 0.95
    ) -> dict[Any, Floats]:
        eta, link, is_linear = self.linear_predictor(data), self.inverse_link, type != "response"

        def shown(values: Floats) -> Floats:
            values = link.under_priors(values)
            return values if is_linear else link.mean(values)

        if interval is None:
            return {"fit": shown(eta)}
        half = self.half_widths(data, level)
        ends = list(map(shown, (eta - half, eta + half) if is_linear else link.ends(eta, half)))
        return {"fit": shown(eta), "lower": np.minimum(*ends), "upper": np.maximum(*ends)}

    def linear_coefficients(self, data: ModelData) -> dict[Any, tuple[float, Floats]]:
        link = self.inverse_link  # priors move a logit by a constant, and other links by a curve
        shift = link.under_priors(np.zeros(1))[0] if link.link == "logit" else 0.0
        return {"link": (float(shift), self.coefficients.values)}

    def mean_and_slope(self, eta: Floats) -> tuple[Floats, Floats]:
        return self.inverse_link.mean_and_slope(eta)

    def mean_interval(self, means: Floats, half_widths: Floats) -> tuple[Floats, Floats]:
        return self.inverse_link.mean_interval(means, half_widths)

    @property
    def predicts_probabilities(self) -> bool:
        return FAMILIES[self.inverse_link.family].is_binomial

    def subset_likelihoods(self) -> SubsetLikelihoods | None:
        return subset_likelihoods(self.training)

    def rule(self) -> Rule | None:
        return self.threshold.rule if self.threshold else None

    def summary(self, data: TrainingData) -> Summary:
        return summarise(self.training, self.threshold)

    def plot(
        self, data: TrainingData, kind: str = "diagnostics", *, terms: Any = None, ax: Any = None
    ) -> Any:
        if kind == "loss":
            refuse_option(terms is not None, "terms", "on the plot of the loss")
            return plot_loss(self.training, self.threshold, ax)
        return super().plot(data, kind, terms=terms, ax=ax)

    def statistics(self, data: TrainingData) -> dict[str, Any]:
        fit, null = self.training, self.training.promised_null_deviance
        likelihood = self.likelihood()
        return {
            "null_deviance": null.value,
            "deviance": fit.deviance,
            "dispersion": fit.dispersion,
            "loglik": likelihood.loglik,
            "aic": likelihood.aic,
            "bic": likelihood.bic,
            "converged": fit.converged,
            "df_resid": fit.df_resid,
        } | ({"theta": fit.theta} if fit.theta else {})

    def by_row(self, data: TrainingData) -> dict[str, Any]:
        pearson, deviance = self.training.weighted_residuals
        eta = self.inverse_link.under_priors(self.training.link_values)
        columns = {"fitted": self.inverse_link.mean(eta), "link": eta, "residual": deviance}
        return columns | {"pearson_residual": pearson} | self.training.influence_columns()
