"""A penalised `lm`, which is the Gaussian `glm` in the words of least squares."""

from math import sqrt
from typing import Any

from lmkit.arrays import Floats
from lmkit.core.data import TrainingData
from lmkit.core.notes import missingness_line
from lmkit.core.rows import ModelData
from lmkit.display.document import Summary
from lmkit.display.statistics import general, significant
from lmkit.models.glm.penalised import PenalisedGeneralizedFit
from lmkit.models.glm.summary import deviance_quartiles, fit_notes


class PenalisedLinearFit(PenalisedGeneralizedFit):
    def predict_columns(
        self,
        data: ModelData,
        type: str,
        interval: str | None = None,
        level: float = 0.95,
        weights: Any = None,
    ) -> dict[Any, Floats]:
        return super().predict_columns(data, "link", interval, level)

    def summary(self, data: TrainingData) -> Summary:
        model = self.training
        lines = [
            f"\nResidual standard error: {significant(sqrt(model.dispersion))} on "
            f"{round(model.df_resid, 1):.12g} effective degrees of freedom",
            *missingness_line(data),
            f"Multiple R-squared:  {general(model.r_squared)}",
        ]
        title = "Residuals:" if data.weights is None else "Weighted Residuals:"
        body = [title, deviance_quartiles(model), *self._coefficient_blocks(), "\n".join(lines)]
        return Summary(body, [*fit_notes(model, None), *self._notes(data)])

    def statistics(self, data: TrainingData) -> dict[str, Any]:
        model, shared = self.training, super().statistics(data)
        own = {"r_squared": model.r_squared, "sigma": sqrt(shared.pop("dispersion"))}
        return own | {name: value for name, value in shared.items() if name != "null_deviance"}

    def by_row(self, data: TrainingData) -> dict[str, Any]:
        model = self.training
        return {
            "fitted": model.means,
            "residual": model.point.residuals,
            **model.influence_columns(),
        }
