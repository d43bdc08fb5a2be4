"""What a multinomial or an ordinal model learns, and what it predicts."""

from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from lmkit.arrays import Floats
from lmkit.core.data import TrainingData
from lmkit.core.rows import ModelData, Prediction
from lmkit.errors import DataError, check_choice, one_or_several
from lmkit.models.categorical.coefficients import BlockCoefficients
from lmkit.models.categorical.likelihood import Columns
from lmkit.models.categorical.training import CategoricalRegression
from lmkit.models.regression.fit import EstimatedFit, warn_if_not_estimable
from lmkit.models.regression.model import RegressionModel


@dataclass(frozen=True)
class CategoricalFit(EstimatedFit):
    coefficients: BlockCoefficients
    training: CategoricalRegression

    def _columns(self, data: ModelData) -> Columns:
        return Columns(
            self.coefficients.basis, data.matrix, self.coefficients.likelihood.first_column
        )

    def _prediction(self, data: ModelData, columns: Columns) -> Prediction:
        own = self.coefficients
        return data.classify(own.likelihood.log_probs(columns, data.offset, own.parameters).T)

    def predict(self, data: ModelData) -> Prediction:
        warn_if_not_estimable(self.coefficients.basis, data)
        return self._prediction(data, self._columns(data))

    def prediction_types(self, data: ModelData) -> tuple[str, ...]:
        return "class", "prob", "link"

    def predict_columns(self, data: ModelData, type: str) -> dict[Any, Floats]:
        """The linear predictors, which the priors do not move."""
        warn_if_not_estimable(self.coefficients.basis, data)
        predictors = self.linear_coefficients(data)
        lines = np.array([coef for _, coef in predictors.values()])
        links = data.matrix.times_all(lines.T).T + (0 if data.offset is None else data.offset)
        return dict(zip(predictors, links, strict=True))

    def linear_coefficients(self, data: ModelData) -> dict[Any, tuple[float, Floats]]:
        own, width = self.coefficients, len(data.design.names)
        lines = np.zeros((own.likelihood.n_predictors, width))
        slopes = own.values[own.of_columns(range(width))]
        lines[:, own.likelihood.first_column :] = slopes.reshape(len(lines), -1)
        assert data.classes is not None
        names = data.classes.labels[1:] if len(lines) > 1 else ["link"]
        return {name: (0.0, line) for name, line in zip(names, lines, strict=True)}

    def average(self, data: ModelData, shares: Floats) -> Floats:
        """The average probability of each class, or of the second of two, with its gradient."""
        own, columns = self.coefficients, self._columns(data)
        log_probs = self._prediction(data, columns).log_probs
        assert log_probs is not None
        probs, lines = np.exp(log_probs.T), []
        for k in [1] if len(probs) == 2 else range(len(probs)):
            # Under any priors, a probability moves with its own log less the mean of all the logs.
            amounts = shares * probs[k] * (np.eye(len(probs))[:, [k]] - probs)
            gradient = own.likelihood.gradient_of_logs(
                columns, data.offset, own.parameters, amounts
            )
            lines.append(np.append(shares @ probs[k], gradient @ own.whitener))
        return np.multiply(lines, nan if own.basis.not_estimable(data.matrix).any() else 1.0)

    def mean_interval(self, means: Floats, half_widths: Floats) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):
            odds, half_widths = logit(means), half_widths / (means * (1 - means))
            return expit(odds - half_widths), expit(odds + half_widths)

    @property
    def predicts_probabilities(self) -> bool:
        return True

    def statistics(self, data: TrainingData) -> dict[str, Any]:
        fit, likelihood = self.training, self.likelihood()
        return {
            "deviance": fit.deviance,
            "loglik": likelihood.loglik,
            "aic": likelihood.aic,
            "bic": likelihood.bic,
            "converged": fit.converged,
            "df": fit.n_coefficients,
            "df_resid": fit.df_resid,
        }

    def by_row(self, data: TrainingData) -> dict[str, Any]:
        (values, log_probs), classes = self.predict(data), self.training.classes
        assert log_probs is not None
        names = (f"prob_{level}" for level in classes.levels)
        probs = dict(zip(names, np.exp(log_probs.T), strict=True))
        return {"fitted": classes.labels[values].array, **probs}

    def plot(
        self, data: TrainingData, kind: str = "coefficients", *, terms: Any = None, ax: Any = None
    ) -> Any:
        from lmkit.models.categorical.plots import plot_calibration
        from lmkit.models.regression.plots import plot_coefficients

        check_choice("kind", kind, ("coefficients", "calibration"))
        if kind == "coefficients":
            return plot_coefficients(self.training, one_or_several(terms), ax)[0]
        if terms is not None:
            raise DataError("terms= goes with the kind coefficients.")
        return plot_calibration(self.training, ax)


class CategoricalModel(RegressionModel):
    """It predicts each row's "class", its "prob" for each class, or its linear predictors, "link".

    `plot` draws the "coefficients", or the "calibration" of each class's probability.
    """

    fit: CategoricalFit

    @property
    def converged(self) -> bool:
        """Whether the fit reached a finite maximum of the likelihood."""
        return self.fit.training.converged

    @property
    def fitted(self) -> pd.DataFrame:
        """Each class's probability, under any priors, for the complete rows."""
        index, labels = self.data.frame.index, self.fit.training.classes.labels
        log_probs = self.fit.predict(self.data).log_probs
        assert log_probs is not None
        return pd.DataFrame(np.exp(log_probs), index, labels)
