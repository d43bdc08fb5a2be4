"""A `multinom` under a lasso, a ridge or an elastic net."""

from dataclasses import dataclass
from functools import cached_property
from math import nan
from typing import Any, Self

import numpy as np

from lmkit.arrays import Floats
from lmkit.core.contract import Estimator, Likelihood
from lmkit.core.data import TrainingData
from lmkit.core.notes import missingness_line
from lmkit.core.rows import ModelData, Prediction
from lmkit.display.document import Summary
from lmkit.display.statistics import significant
from lmkit.errors import DataError
from lmkit.lazy import each, total, whole
from lmkit.linalg.ridge import Ridge
from lmkit.models.categorical.fit import CategoricalFit
from lmkit.models.categorical.training import observed_classes
from lmkit.models.penalised.coefficients import ShrunkCoefficients
from lmkit.models.penalised.fit import PenalisedFit
from lmkit.models.penalised.losses import ClassProblem
from lmkit.models.penalised.path import PathFinder
from lmkit.models.penalised.training import PenalisedEstimation


class PenalisedClasses(PenalisedEstimation):
    """Every class has coefficients, as in glmnet, so that the fit does not depend on a baseline."""

    stored_facts = ("converged",)

    def __init__(self, estimator: Estimator, data: TrainingData) -> None:
        super().__init__(estimator, data)
        assert data.classes is not None
        self.classes, self.n_predictors = data.classes, len(data.classes.levels)
        if not self.classes.shares.all():
            empty = self.classes.levels[self.classes.shares.argmin()]
            raise DataError(f"the class {empty!r} has no weight. Leave it out.")
        self._search()
        self.coefficients = ShrunkCoefficients(
            data.design, self._centred(self.found.fit), self.classes.levels
        )

    def _centred(self, fit: Ridge) -> Ridge:
        """Adding one number to a column's coefficients changes nothing but the penalty."""
        is_lasso = self.finder.shape.is_penalised & (self.finder.mix == 1)
        is_free = is_lasso | ~self.finder.shape.is_penalised

        def centred(coef: Floats) -> Floats:
            middles = np.where(is_lasso, np.median(coef, axis=1), coef.mean(axis=1)) * is_free
            return np.asarray(coef - middles[:, None])

        return Ridge(fit.shifts, centred(fit.shifted_coef), centred(fit.coef))

    @cached_property
    def observed(self) -> Floats:
        return each(_as_shares, observed_classes(self.data), self.n_predictors)

    @cached_property
    def finder(self) -> PathFinder:
        data, logs = self.data, np.log(self.classes.shares)
        problem = ClassProblem(data.counts.n_rows, data.matrix, self.observed, data.weights)
        return PathFinder(data, problem, logs - logs.mean())

    @cached_property
    def deviance(self) -> float:
        return total(_class_deviance, whole(self.finder.problem), self.found.fit)

    @property
    def n_coefficients(self) -> int:
        """The number that are not zero, less one for each column that has one in every class."""
        counts = np.count_nonzero(self.coefficients.fit.coef, axis=1)
        return int(counts.clip(max=self.n_predictors - 1).sum())

    @property
    def df_resid(self) -> int:
        return max(self.data.sample_size * (self.n_predictors - 1) - self.n_coefficients, 0)

    def likelihood(self) -> Likelihood:
        """A ridge has fewer effective coefficients than it shows, so it gets no AIC."""
        count = self.n_coefficients if self.finder.mix == 1 else nan
        return Likelihood(-self.deviance / 2, count, self.finder.engine.weight)


def _as_shares(observed: Any, n_classes: int) -> Floats:
    shares: Floats = observed.T if observed.ndim == 2 else np.eye(n_classes)[observed]
    return shares


def _class_deviance(problem: ClassProblem, fit: Ridge) -> float:
    """Minus twice the log-likelihood, as the fit with no penalty has it."""
    eta = fit.predict(problem.matrix).T
    logs = eta - np.logaddexp.reduce(eta, axis=0)
    by_row = np.einsum("ik,ki->i", problem.y, logs)
    return -2 * float(by_row.sum() if problem.weights is None else problem.weights @ by_row)


@dataclass(frozen=True)
class PenalisedClassFit(PenalisedFit, CategoricalFit):
    coefficients: ShrunkCoefficients  # type: ignore[assignment]
    training: PenalisedClasses  # type: ignore[assignment]
    strength: float

    @classmethod
    def of(cls, estimator: Estimator, data: TrainingData) -> Self:
        training = PenalisedClasses(estimator, data)
        return cls(training.coefficients, training, training.strength)

    def predict(self, data: ModelData) -> Prediction:
        return data.classify(self.coefficients.fit.predict(data.matrix))

    def predict_columns(self, data: ModelData, type: str) -> dict[Any, Floats]:
        assert data.classes is not None
        return dict(
            zip(data.classes.labels, self.coefficients.fit.predict(data.matrix).T, strict=True)
        )

    def linear_coefficients(self, data: ModelData) -> dict[Any, tuple[float, Floats]]:
        assert data.classes is not None
        lines = zip(data.classes.labels, self.coefficients.fit.coef.T, strict=True)
        return {name: (0.0, line) for name, line in lines}

    def average(self, data: ModelData, shares: Floats) -> Floats:
        log_probs = self.predict(data).log_probs
        assert log_probs is not None
        means: Floats = (shares @ np.exp(log_probs))[:, None]
        return means[1:] if len(means) == 2 else means

    def summary(self, data: TrainingData) -> Summary:
        model, classes = self.training, self.training.classes
        lines = [f"\nResidual Deviance: {significant(model.deviance, 7)}", *missingness_line(data)]
        notes = [f"Warning: {model.trouble}"] if model.trouble else []
        notes += classes.priors_and_losses_notes()
        notes.append("Every class has coefficients, and only their differences matter.")
        body = [
            classes.counts_sentence(round(model.likelihood().n)),
            *self._coefficient_blocks(),
            "\n".join(lines),
        ]
        return Summary(body, notes + self._notes(data))

    def statistics(self, data: TrainingData) -> dict[str, Any]:
        return super().statistics(data) | {"strength": self.strength}
