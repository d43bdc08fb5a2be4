"""`multinom`: its options, its response, and the model that users hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.contract import Estimator, Fit
from lmkit.core.data import TrainingData
from lmkit.core.needs import Needs
from lmkit.core.response import Counts, Response
from lmkit.core.sampling import SamplingOptions
from lmkit.design.classes import Classes, read_priors_and_losses
from lmkit.design.frame import Frame
from lmkit.design.values import Columns
from lmkit.display.document import Summary
from lmkit.errors import DataError
from lmkit.lazy import sampled, total
from lmkit.models.categorical.fit import CategoricalFit, CategoricalModel
from lmkit.models.categorical.multinomial import Multinomial
from lmkit.models.categorical.robust import check_options
from lmkit.models.categorical.summary import summarise_multinomial
from lmkit.models.categorical.training import CategoricalRegression, refuse_measurements
from lmkit.models.regression.penalty import is_shrunk


def multinom(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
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
    priors: Mapping[Any, float] | None = None,
    losses: Mapping[Any, float] | None = None,
    env: Mapping[str, Any] | None = None,
) -> MultinomialModel:
    """Fit the multinomial logit: the log odds of each class against the first.

    The response is a class, or counts as in `cbind(low, medium, high)`. `weights` count repeated
    rows. `vcov` is "HC0", "HC1" or, with `cluster`, "CR2". Under a `penalty` every class has
    coefficients. The rest is as for `glm`.

    >>> fit = lk.multinom("cut(Fuel, 3, labels=c('low', 'mid', 'high')) ~ HP", lk.load("cars"))
    >>> fit.coef.index.tolist()
    ['mid:(Intercept)', 'mid:HP', 'high:(Intercept)', 'high:HP']
    """
    estimator = MultinomialEstimator(
        weights,
        subset,
        vcov,
        cluster,
        penalty,
        strength,
        mix,
        keep,
        cv,
        priors,
        losses,
        lags=lags,
        time=time,
        unit=unit,
        weight_type=weight_type,
        strata=strata,
        population_size=population_size,
    )
    return MultinomialModel(estimator, formula, data, env)


def _learn_response(data: TrainingData) -> Response:
    name, options = data.response.name, data.options
    value = sampled(data.frame).variables[name]
    if not (isinstance(value, Columns) and len(value.values) > 1):
        refuse_measurements(data)
        return data.class_response()
    levels = tuple(suffix or str(i) for i, suffix in enumerate(value.suffixes, 1))
    if len(set(levels)) < len(levels):
        raise DataError(f"two columns of {name} have one name. Name them, as in cbind(a=x, b=y).")
    sums = total(_class_sums, Counts(name, data.name), data.frame, data.given_weights)
    rule = read_priors_and_losses(options["priors"], options["losses"], levels)
    return Counts(
        name, data.name, Classes(levels, pd.Index(levels), sums / (sums.sum() or 1), rule)
    )


def _class_sums(response: Counts, frame: Frame, weights: Floats | None) -> Floats:
    counts = response.counts(frame)
    sums: Floats = counts.sum(axis=1) if weights is None else counts @ weights
    return sums


@dataclass(frozen=True)
class MultinomialEstimator(Estimator, SamplingOptions):
    name: ClassVar = "multinom"
    needs: ClassVar = Needs(_learn_response, partitions=True, range_check=True)

    weights: Any = None
    subset: Any = None
    vcov: str | None = None
    cluster: Any = None
    penalty: str | None = None
    strength: float | str | None = None
    mix: float | None = None
    keep: str | Sequence[str] | None = None
    cv: Any = None
    priors: Mapping[Any, float] | None = None
    losses: Mapping[Any, float] | None = None

    def fit(self, data: TrainingData) -> Fit:
        if is_shrunk(data):
            from lmkit.models.categorical.penalised import PenalisedClassFit

            return PenalisedClassFit.of(self, data)
        check_options(data)
        assert data.classes is not None
        training = MultinomialRegression(self, data, Multinomial(len(data.classes.levels)))
        return MultinomialFit(training.coefficients, training)


class MultinomialRegression(CategoricalRegression):
    ratio_name = "risk_ratio"

    @property
    def df_resid(self) -> int:
        return self.data.sample_size * self.n_predictors - self.n_coefficients


class MultinomialFit(CategoricalFit):
    def summary(self, data: TrainingData) -> Summary:
        return summarise_multinomial(self.training)


class MultinomialModel(CategoricalModel):
    """A multinomial logit, made by `multinom`. `coef` runs class by class.

    >>> lk.multinom("cut(Fuel, 3) ~ HP", lk.load("cars")).fitted.shape
    (60, 3)
    """
