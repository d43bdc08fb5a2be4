"""What a kind of model must provide, and what it may.

An `Estimator` holds options, and learns a `Fit` from training data. What only some fits can do is
one of the small interfaces below, which verbs ask for by type.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from math import log
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, Ints
from lmkit.core.coefficients import Coefficients
from lmkit.core.data import TrainingData
from lmkit.core.needs import Needs
from lmkit.core.rows import ModelData, Prediction
from lmkit.display.document import Summary
from lmkit.display.statistics import frame_table
from lmkit.errors import check_choice, counted

type Subset = tuple[str, ...]
type SubsetLikelihoods = Callable[[Subset, Sequence[Subset]], list[tuple[float, float]]]


class Fit(ABC):
    """What was learned. Only `predict` must be written; the rest have plain defaults.

    >>> isinstance(lk.lm("Fuel ~ Weight", lk.load("cars")).fit, lk.Fit)
    True
    """

    @abstractmethod
    def predict(self, data: ModelData) -> Prediction:
        """The prediction for each of these rows."""

    def prediction_types(self, data: ModelData) -> tuple[str, ...]:
        """What `type=` can be, with the default first."""
        return ("class", "prob") if data.classes else ("response",)

    def predict_columns(self, data: ModelData, type: str) -> dict[Any, Floats]:
        """Named columns, for any type but "class" and "prob"."""
        return {"fit": self.predict(data).values}

    def tidy(self, data: TrainingData) -> pd.DataFrame:
        """The parts of the model, a row each."""
        widths = [len(span) for span in data.design.spans]
        return pd.DataFrame({"columns": widths}, pd.Index(data.terms, name="term"))

    def statistics(self, data: TrainingData) -> dict[str, Any]:
        """The columns of `glance`."""
        return {}

    def by_row(self, data: TrainingData) -> dict[str, Any]:
        """The columns that `augment` adds."""
        values = self.predict(data).values
        if data.classes:
            return {"fitted": data.classes.labels[values].array}
        return {"fitted": values, "residual": data.y - values}

    def summary(self, data: TrainingData) -> Summary:
        """What goes between the call and the notes on rows."""
        table = self.tidy(data)
        return Summary([f"Fitted to {counted(data.nobs, 'row')}.", *frame_table(table)])

    def plot(self, data: TrainingData, kind: str = "fitted", *, ax: Any = None) -> Any:
        from lmkit.display.score_plots import plot_agreement, plot_classification

        check_choice("kind", kind, ("fitted",))
        values, y = self.predict(data).values, data.y
        if data.classes is None:
            return plot_agreement(values, y, data.response.name, ax, "Fitted value")
        count = len(data.classes.levels)
        cells = np.bincount(y.astype(np.intp) * count + values, minlength=count**2)
        table = cells.reshape(count, count)
        return plot_classification("confusion", table, data.classes.levels, {}, np.nan, None, ax)

    def unused_terms(self, data: TrainingData) -> set[str]:
        """The terms that are known to have no part in its predictions."""
        return set()

    def without_rows(self) -> Self:
        """The fit less whatever it keeps of its training rows and needs for no prediction."""
        return self

    def to_store(self, data: TrainingData) -> Self:
        """The fit as `save` writes it."""
        return self


class Estimator(ABC):
    """A kind of model, as a frozen dataclass of its options.

    >>> lk.knn("Type ~ Weight", lk.load("cars"), k=3).estimator.k
    3
    """

    name: ClassVar[str]  # as a summary shows it
    needs: ClassVar[Needs] = Needs()

    @abstractmethod
    def fit(self, data: TrainingData) -> Fit: ...


class SeparatedRows(Exception):
    """Raised by an estimator that must be given its data again, without these rows of the frame."""

    def __init__(self, rows: Ints) -> None:
        self.rows = rows


def fit_to(estimator: Estimator, data: TrainingData) -> tuple[TrainingData, Fit]:
    while True:
        try:
            return data, estimator.fit(data)
        except SeparatedRows as separated:
            data = data.without_separated(separated.rows)


class Likelihood(NamedTuple):
    loglik: float
    n_parameters: float
    n: float  # the observations that BIC counts

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return log(self.n) * self.n_parameters - 2 * self.loglik


class HasLikelihood(ABC):
    """It can be ranked by AIC, and its probabilities by log loss."""

    @abstractmethod
    def likelihood(self) -> Likelihood: ...

    def comparable_likelihood(self) -> Likelihood:
        """A likelihood that can be compared across fixed terms, as the REML likelihood cannot."""
        return self.likelihood()


class HasCoefficients(ABC):
    """It has estimates with a covariance, so its averages have standard errors."""

    coefficients: Coefficients

    @abstractmethod
    def average(self, data: ModelData, shares: Floats) -> Floats:
        """A line for each thing that is predicted, such as a class's probability.

        It has the weighted mean of the predictions, then that mean's gradient in the `effects` of
        the coefficients, and then by how much it breaks each relation among aliased columns.
        """

    def mean_interval(self, means: Floats, half_widths: Floats) -> tuple[Floats, Floats]:
        """Confidence bounds for mean predictions, given half-widths on the scale of the means."""
        return means - half_widths, means + half_widths

    @property
    def predicts_probabilities(self) -> bool:
        return False


class HasLinearPredictor(ABC):
    """Its predictions come from sums of its terms."""

    @abstractmethod
    def linear_coefficients(self, data: ModelData) -> dict[Any, tuple[float, Floats]]:
        """For each linear predictor: a constant outside the design, and a coefficient a column."""

    def beyond_terms(self, data: ModelData) -> dict[str, Floats]:
        """Parts of the linear predictor besides the terms and the offset, such as group effects."""
        return {}


class Rule(NamedTuple):
    """How a classifier's option sets its decisions."""

    option: str
    is_given: bool  # so that priors and losses do not move it
    is_searched: bool
    sentence: str = ""


class HasRule(ABC):
    """It decides between two classes by a threshold or a cut."""

    @abstractmethod
    def rule(self) -> Rule | None: ...


class QuickPredictions(NamedTuple):
    """Held-out predictions made with no refits, for each row of the table. Some may be NaN."""

    values: Floats
    replaced: dict[str, int]  # rows whose level was taken as the commonest, by factor


class HasQuickFolds(ABC):
    @abstractmethod
    def held_out(
        self, folds: list[Ints] | None, n_folds: int
    ) -> tuple[QuickPredictions, list[int]] | None:
        """Given each fold's rows, or None for a fold a row: the predictions, and which folds
        still need a refit. None says that all do."""


class HasQuickSubsets(ABC):
    @abstractmethod
    def subset_predictions(
        self, data: ModelData, subsets: Sequence[Subset], with_probabilities: bool
    ) -> Sequence[Prediction]:
        """What refits on subsets of the terms would predict for these rows."""


class HasQuickLikelihoods(ABC):
    @abstractmethod
    def subset_likelihoods(self) -> SubsetLikelihoods | None:
        """A function for -2 log-likelihood and the parameter count of subsets near a given one."""

    def best_subsets(
        self, free: Sequence[str], margins: Mapping[str, set[str]], charge: float, most: int
    ) -> list[Subset] | None:
        """The best subsets of 1 to `most` `free` terms, with a penalty of `charge` a column."""
        return None


class HasQuickResamples(ABC):
    @abstractmethod
    def resampler(self) -> Callable[[Ints], Floats] | None:
        """A function from each resample's row counts to its coefficients, or NaN if any is lost."""


class HasPenalty(ABC):
    """Its coefficients are shrunk."""

    strength: float

    @abstractmethod
    def path(self) -> pd.DataFrame: ...


def has_intervals(fit: Fit) -> bool:
    return isinstance(fit, HasCoefficients) and not isinstance(fit, HasPenalty)
