"""`lm`: its options, what it learns, and the model that users hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Any, ClassVar, Literal, overload

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, FloatSeries, Ints
from lmkit.core.contract import (
    Estimator,
    Fit,
    HasQuickFolds,
    HasQuickLikelihoods,
    HasQuickResamples,
    QuickPredictions,
    Subset,
    SubsetLikelihoods,
)
from lmkit.core.data import TrainingData
from lmkit.core.needs import Needs
from lmkit.core.rows import ModelData, Prediction
from lmkit.core.sampling import SamplingOptions
from lmkit.design.row_options import pin, read_weights
from lmkit.display.document import Summary
from lmkit.distributions import check_level_applies
from lmkit.errors import DataError, check_choice, refuse_option, warn
from lmkit.models.linear import shortcuts
from lmkit.models.linear.summary import summarise
from lmkit.models.linear.training import LinearRegression
from lmkit.models.regression.fit import RegressionFit
from lmkit.models.regression.model import RegressionModel
from lmkit.models.regression.penalty import is_shrunk


def lm(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    offset: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    unit: Any = None,
    weight_type: str | None = None,
    strata: Any = None,
    population_size: Any = None,
    penalty: str | None = None,
    strength: float | str | None = None,
    mix: float | None = None,
    keep: str | Sequence[str] | None = None,
    cv: Any = None,
    env: Mapping[str, Any] | None = None,
) -> LinearModel:
    """Fit a linear model by least squares, on the rows that are complete.

    Factors after a bar, as in "y ~ x | firm + year", are absorbed.
    `weights` is a column's name or an array; a row of weight zero is no observation.
    `subset` and `offset` are arrays, or expressions such as "age > 18" and "log(years)".
    `env` holds your own constants and functions for the formula.

    The sampling design sets the standard errors, the folds and the bootstrap. Each of these is a
    column's name or an array: `cluster`, or a list of two; `time`, and a panel's `unit`; and a
    survey's `strata` and `population_size`. `weight_type` is "precision", "frequency" or
    "sampling". `vcov` replaces the design's standard errors by "classical", "HC0" to "HC3", "CR2",
    "HAC" or "DK". `lags` gives the last two Newey and West's weights.

    `penalty` is "lasso", "ridge" or "elastic_net", whose `mix` is the lasso's share. `strength` is
    glmnet's lambda. By default it is the best on the folds of `cv`, and "1se" takes the greatest
    within a standard error of that. The terms in `keep` are not penalised.

    >>> fit = lk.lm("Fuel ~ Weight + C(Type)", lk.load("cars"))
    >>> round(fit.r_squared, 4)
    0.7933
    """
    estimator = LinearEstimator(
        weights,
        subset,
        offset,
        vcov,
        cluster,
        penalty,
        strength,
        mix,
        keep,
        cv,
        lags=lags,
        time=time,
        unit=unit,
        weight_type=weight_type,
        strata=strata,
        population_size=population_size,
    )
    return LinearModel(estimator, formula, data, env)


@dataclass(frozen=True)
class LeastSquaresEstimator(Estimator, SamplingOptions):
    weights: Any = None
    subset: Any = None
    offset: Any = None
    vcov: str | None = None
    cluster: Any = None


@dataclass(frozen=True)
class LinearEstimator(LeastSquaresEstimator):
    name: ClassVar = "lm"
    needs: ClassVar = Needs(partitions=True, range_check=True, offsets=True, absorbs=True)

    penalty: str | None = None
    strength: float | str | None = None
    mix: float | None = None
    keep: str | Sequence[str] | None = None
    cv: Any = None

    def fit(self, data: TrainingData) -> Fit:
        if is_shrunk(data):
            from lmkit.models.linear.penalised import PenalisedLinearFit  # it loads the compiler

            return PenalisedLinearFit.of(self, data)
        training = LinearRegression(self, data)
        return LinearFit(training.coefficients, training)


@dataclass(frozen=True)
class LinearFit(RegressionFit, HasQuickFolds, HasQuickLikelihoods, HasQuickResamples):
    training: LinearRegression

    def predict(self, data: ModelData) -> Prediction:
        return Prediction(self.linear_predictor(data))

    def prediction_types(self, data: ModelData) -> tuple[str, ...]:
        return "response", "link"

    def predict_columns(
        self,
        data: ModelData,
        type: str,
        interval: str | None = None,
        level: float = 0.95,
        weights: Any = None,
    ) -> dict[Any, Floats]:
        fit, noise = self.linear_predictor(data), None
        if interval is None:
            return {"fit": fit}
        if interval == "prediction":
            with np.errstate(divide="ignore", invalid="ignore"):
                noise = self.coefficients.dispersion / _weights_of(data, weights)
        half_widths = self.half_widths(data, level, noise)
        return {"fit": fit, "lower": fit - half_widths, "upper": fit + half_widths}

    def summary(self, data: TrainingData) -> Summary:
        return summarise(self.training)

    def statistics(self, data: TrainingData) -> dict[str, Any]:
        fit, likelihood = self.training, self.likelihood()
        return {
            "r_squared": fit.r_squared,
            "adj_r_squared": fit.adj_r_squared,
            "sigma": sqrt(fit.dispersion),
            "statistic": fit.overall_test.statistic,
            "p_value": fit.overall_test.p_value,
            "df": fit.df_model,
            "loglik": likelihood.loglik,
            "aic": likelihood.aic,
            "bic": likelihood.bic,
            "deviance": fit.deviance,
            "df_resid": fit.df_resid,
        } | ({"within_r_squared": fit.within_r_squared} if data.absorbed else {})

    def by_row(self, data: TrainingData) -> dict[str, Any]:
        fit = self.training
        return {"fitted": fit.means, "residual": fit.solution.residuals, **fit.influence_columns()}

    def held_out(
        self, folds: list[Ints] | None, n_folds: int
    ) -> tuple[QuickPredictions, list[int]] | None:
        return shortcuts.held_out(self.training, folds, n_folds)

    def subset_likelihoods(self) -> SubsetLikelihoods | None:
        return shortcuts.subset_likelihoods(self.training)

    def best_subsets(
        self, free: Sequence[str], margins: Mapping[str, set[str]], charge: float, most: int
    ) -> list[Subset] | None:
        return shortcuts.best_terms(self.training, free, margins, charge, most)

    def resampler(self) -> Callable[[Ints], Floats] | None:
        return shortcuts.resampler(self.training)


def _weights_of(data: ModelData, given: Any) -> Floats:
    frame, table = data.frame, data.frame.table
    if given is None:
        return np.ones(frame.n_rows)
    given = np.full(table.n_rows, given) if isinstance(given, int | float) else given
    weights = read_weights(pin(given, "weights", table), table)
    return weights if frame.rows is None else weights[frame.rows]


class LinearModel(RegressionModel):
    """A least-squares fit, made by `lm`.

    Its `plot` is of R's four "diagnostics", or of one of them: "residuals", "qq", "scale" or
    "leverage". "predictors" has the residuals against each predictor, "added" has the
    added-variable plots, and "coefficients" has the intervals. `terms=` picks among those. One
    panel gives its axes, and several give their figure.

    >>> round(lk.lm("Fuel ~ Weight", lk.load("cars")).sigma, 3)
    0.388
    >>> len(lk.lm("Fuel ~ Weight + Type", lk.load("cars")).plot("predictors").axes)
    2
    """

    estimator: LeastSquaresEstimator
    fit: LinearFit

    @property
    def residuals(self) -> FloatSeries:
        """Observed less fitted, for the complete rows."""
        return self.fit.training.labelled(self.fit.training.solution.residuals, "residual")

    @property
    def fitted(self) -> FloatSeries:
        """The fitted values, for the complete rows."""
        return self.fit.training.labelled(self.fit.training.means, "fitted")

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return sqrt(self.fit.training.dispersion)

    @property
    def r_squared(self) -> float:
        """The share of variation explained: about the mean, or about zero with no intercept."""
        return self.fit.training.r_squared

    @property
    def within_r_squared(self) -> float:
        """The share explained of the variation that absorbed factors leave, or NaN with none."""
        return self.fit.training.within_r_squared

    @property
    def adj_r_squared(self) -> float:
        """R-squared, adjusted for the number of coefficients."""
        return self.fit.training.adj_r_squared

    @overload  # type: ignore[override]
    def predict(
        self, new: Any = None, *, type: str | None = None, interval: None = None
    ) -> FloatSeries: ...

    @overload
    def predict(
        self,
        new: Any = None,
        *,
        type: str | None = None,
        interval: Literal["confidence", "prediction"],
        level: float = 0.95,
        weights: Any = None,
    ) -> pd.DataFrame: ...

    def predict(
        self,
        new: Any = None,
        *,
        type: str | None = None,
        interval: str | None = None,
        level: float = 0.95,
        weights: Any = None,
    ) -> FloatSeries | pd.DataFrame:
        """A prediction for each row of `new`, or of the model's own data; NaN where an input is.

        With `interval`, the columns are `fit`, `lower` and `upper`. `weights` are those of the
        new rows, which set the width of their prediction intervals.

        >>> fit = lk.lm("Fuel ~ Weight", lk.load("cars"))
        >>> fit.predict({"Weight": [3000]}, interval="prediction").round(2)
            fit  lower  upper
        0  4.34   3.56   5.12
        """
        check_choice("interval", interval, (None, "confidence", "prediction"))
        check_level_applies(level, interval, "without interval=")
        is_unused = interval != "prediction" or self.data.options.get("penalty")
        refuse_option(weights is not None and is_unused, "weights", "without a prediction interval")
        if interval is None:
            return super().predict(new, type=type)  # type: ignore[no-any-return]
        has_precisions = self.data.sampling.weight_type == "precision" and self.data.is_weighted
        if interval == "prediction" and weights is None and has_precisions:
            if new is None:
                weights = self.estimator.weights
            else:
                warn("the fit is weighted, and these intervals assume weight 1. Give weights=.")
        found: pd.DataFrame = super().predict(
            new, type=type, interval=interval, level=level, weights=weights
        )
        return found

    def to_statsmodels(self) -> Any:
        """The same fit as a statsmodels result, without aliased columns or rows of no weight.

        >>> lk.lm("Fuel ~ Weight", lk.load("cars")).to_statsmodels().params.round(4).tolist()
        [0.3914, 0.0013]
        """
        from lmkit.interop.to_statsmodels import least_squares_result

        if self.strength is not None:
            raise DataError(
                "statsmodels has no equal of a penalised fit. Use update(penalty=None)."
            )
        fit = self.fit.training
        return least_squares_result(self.data, fit.dense_columns(), fit.target, fit.coefficients)
