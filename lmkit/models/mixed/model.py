"""`lmer` and `glmer`: their options, and the models that users hold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from lmkit.arrays import FloatSeries
from lmkit.core.contract import Estimator
from lmkit.core.data import TrainingData
from lmkit.core.model import Model
from lmkit.core.needs import Needs
from lmkit.distributions import check_level_applies, get_level
from lmkit.errors import DataError, check_choice, one_or_several, suggestion
from lmkit.models.glm.inputs import learn_response
from lmkit.models.glm.threshold import choose_threshold
from lmkit.models.mixed.components import correlation_table, random_effect_tables, variance_table
from lmkit.models.mixed.fit import GeneralizedMixedFit, LinearMixedFit, MixedFit
from lmkit.models.mixed.generalized import GeneralizedMixedRegression, check_options
from lmkit.models.mixed.linear import LinearMixedRegression
from lmkit.models.regression.model import RegressionModel


def lmer(
    formula: str,
    data: Any,
    *,
    reml: bool = True,
    weights: Any = None,
    weight_type: str | None = None,
    subset: Any = None,
    offset: Any = None,
    env: Mapping[str, Any] | None = None,
) -> LinearMixedModel:
    """Fit a linear mixed model, by REML or else by maximum likelihood.

    Random terms are lme4's: `(1 | g)` for intercepts, `(x | g)` for slopes that are correlated with
    them, `(x || g)` for slopes that are not, and `(1 | a/b)` for b within a. The other options are
    those of `lm`.

    >>> fit = lk.lmer("Fuel ~ Weight + (1 | Type)", lk.load("cars"))
    >>> fit.variances.round(3)
          group         term  variance     sd
    0      Type  (Intercept)     0.032  0.178
    1  Residual                  0.136  0.368
    """
    return LinearMixedModel(
        LinearMixedEstimator(reml, weights, subset, offset, weight_type), formula, data, env
    )


def glmer(
    formula: str,
    data: Any,
    *,
    family: str,
    link: str | None = None,
    quadrature: int = 1,
    weights: Any = None,
    weight_type: str | None = None,
    subset: Any = None,
    offset: Any = None,
    priors: Mapping[Any, float] | None = None,
    losses: Mapping[Any, float] | None = None,
    env: Mapping[str, Any] | None = None,
) -> GeneralizedMixedModel:
    """Fit a "binomial" or "poisson" mixed model, with the random terms of `lmer`.

    It uses Laplace's approximation. For one random term of one column, `quadrature` can give more
    points than that one, as lme4's `nAGQ` does. The other options are those of `glm`.

    >>> fit = lk.glmer("HP ~ log(Weight) + (1 | Type)", lk.load("cars"), family="poisson")
    >>> round(fit.aic, 1)
    544.5
    """
    options = family, link, quadrature, weights, subset, offset, priors, losses, weight_type
    return GeneralizedMixedModel(GeneralizedMixedEstimator(*options), formula, data, env)


@dataclass(frozen=True)
class LinearMixedEstimator(Estimator):
    name: ClassVar = "lmer"
    needs: ClassVar = Needs(range_check=True, offsets=True, random_terms=True)

    reml: bool = True
    weights: Any = None
    subset: Any = None
    offset: Any = None
    weight_type: str | None = None

    def fit(self, data: TrainingData) -> LinearMixedFit:
        training = LinearMixedRegression(self, data)
        return LinearMixedFit(training.coefficients, training, training.components)


@dataclass(frozen=True)
class GeneralizedMixedEstimator(Estimator):
    name: ClassVar = "glmer"
    needs: ClassVar = replace(LinearMixedEstimator.needs, response=learn_response)

    family: str
    link: str | None = None
    quadrature: int = 1
    weights: Any = None
    subset: Any = None
    offset: Any = None
    priors: Mapping[Any, float] | None = None
    losses: Mapping[Any, float] | None = None
    weight_type: str | None = None

    def __post_init__(self) -> None:
        check_options(self.family, self.link, self.quadrature)

    def fit(self, data: TrainingData) -> GeneralizedMixedFit:
        training = GeneralizedMixedRegression(self, data)
        learned = training.inverse_link, choose_threshold(training.plain)
        return GeneralizedMixedFit(training.coefficients, training, *learned, training.components)


class MixedModel(RegressionModel):
    fit: MixedFit

    @property
    def variances(self) -> pd.DataFrame:
        """The `variance` and `sd` of each `term` in each `group`, and then any residual's."""
        is_linear = isinstance(self.fit, LinearMixedFit)
        return variance_table(
            self.fit.components, self.fit.coefficients.dispersion if is_linear else None
        )

    @property
    def correlations(self) -> pd.DataFrame:
        """The `correlation` of each `term` with each `other_term` in its `group`."""
        return correlation_table(self.fit.components)

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each grouping factor, how far each level lies from the coefficients."""
        return random_effect_tables(self.fit.components)

    @property
    def random_effects_se(self) -> dict[str, pd.DataFrame]:
        """Their standard deviations given the data, with the estimates taken as known."""
        return self.fit.training.random_effect_errors

    @property
    def converged(self) -> bool:
        """Whether the fit reached a maximum of the likelihood."""
        return self.fit.training.converged and not self.fit.training.separation

    @property
    def singular(self) -> bool:
        """Whether a variance is zero, or some effects are perfectly correlated."""
        return any(component.is_singular for component in self.fit.components)

    @property
    def fitted(self) -> FloatSeries:
        """The fitted means, with each group's own effects, for the complete rows."""
        return self.fit.training.labelled(
            self.fit.predict_columns(self.data, "response")["fit"], "fitted"
        )

    def confint(
        self, terms: Any = None, level: float = 0.95, *, method: str | None = None
    ) -> pd.DataFrame:
        """Intervals for the coefficients, and then the standard deviations and correlations.

        The first agree with the summary's tests, and the rest profile the fit's own likelihood.
        `method="profile"` gives lme4's, all by ML, and "wald" gives the coefficients' alone.
        """
        from lmkit.models.mixed.profile import variance_parameters

        terms, level = get_level(terms, level)
        model, names = self.fit.training, one_or_several(terms)
        model = model.by_ml if method == "profile" else model
        own = variance_parameters(self.fit.components, model.has_normal_errors)
        own = [] if method == "wald" else own
        if names is not None:
            known = [*model.coefficients.by_name(), *(p.name for p in own)]
            for name in names:
                if name not in known:
                    raise DataError(
                        f"no parameter named {name!r}. {suggestion(str(name), known, 'names')}"
                    )
            own = [parameter for parameter in own if parameter.name in names]
            names = [name for name in names if name not in [parameter.name for parameter in own]]
        table = super().confint(names, level, method=method)
        if not own:
            return table
        bounds = model.variance_bounds(own, level)
        index = pd.Index([*table.index, *(parameter.name for parameter in own)], name="term")
        return pd.DataFrame(np.vstack([table.to_numpy(), bounds]), index, table.columns)

    def predict(  # type: ignore[override]
        self,
        new: Any = None,
        *,
        type: str | None = None,
        groups: bool = True,
        interval: str | None = None,
        level: float = 0.95,
    ) -> Any:
        """A group of the fit gets its own effects, and a new group gets none, with a warning.

        With `groups=False` no row gets any. That is the population's prediction, which can have a
        "confidence" `interval`, or for `lmer` a "prediction" interval for a row of a new group.
        """
        check_choice("groups", groups, (True, False))
        if type in ("class", "prob"):
            check_choice("interval", interval, (None,))
        elif isinstance(self.fit, LinearMixedFit):
            check_choice("interval", interval, (None, "confidence", "prediction"))
        else:
            check_choice("interval", interval, (None, "confidence"))
        data = self.data
        if not groups:
            data = data.replace(design=replace(data.design, uses_groups=False))
        check_level_applies(level, interval, "without interval=")
        options = {"interval": interval, "level": level} if interval else {}
        return Model.of(self.estimator, data, self.fit).predict(new, type=type, **options)


class LinearMixedModel(MixedModel):
    """A linear mixed model, made by `lmer`.

    Its `plot` has the residuals and the random effects. "random" has just those, for the factors in
    `terms=`. "residuals", "qq", "scale", "predictors" and "coefficients" are as for `lm`.

    >>> lk.lmer("Fuel ~ Weight + (1 | Type)", lk.load("cars")).random_effects["Type"].shape
    (6, 1)
    """

    fit: LinearMixedFit

    @property
    def sigma(self) -> float:
        """The residual standard deviation."""
        return sqrt(self.fit.coefficients.dispersion)

    @property
    def residuals(self) -> FloatSeries:
        """Observed less fitted, for the complete rows."""
        fit = self.fit.training
        return fit.labelled(fit.observed - fit.means, "residual")

    @property
    def icc(self) -> float:
        """The intraclass correlation: the groups' share of the variance that the terms leave."""
        return self.fit.training.shares["icc"]

    @property
    def marginal_r_squared(self) -> float:
        """The fixed terms' share of the variance."""
        return self.fit.training.shares["marginal_r_squared"]

    @property
    def conditional_r_squared(self) -> float:
        """The share of the fixed and random terms together."""
        return self.fit.training.shares["conditional_r_squared"]


class GeneralizedMixedModel(MixedModel):
    """A generalised linear mixed model, made by `glmer`. Its plots are those of `lmer`.

    >>> lk.glmer("HP ~ log(Weight) + (1 | Type)", lk.load("cars"), family="poisson").singular
    False
    """

    fit: GeneralizedMixedFit

    @property
    def residuals(self) -> FloatSeries:
        """The deviance residuals."""
        return self.fit.training.labelled(self.fit.training.weighted_residuals[1], "residual")
