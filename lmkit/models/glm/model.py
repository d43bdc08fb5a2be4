"""`glm`: its options, what it learns, and the model that users hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from lmkit.arrays import FloatSeries
from lmkit.core.contract import Estimator, Fit
from lmkit.core.data import TrainingData
from lmkit.core.needs import Needs
from lmkit.core.sampling import SamplingOptions
from lmkit.distributions import check_level_applies
from lmkit.errors import DataError, check_choice
from lmkit.models.glm.fit import GeneralizedFit
from lmkit.models.glm.inputs import family_and_link, inside_bounds, learn_response
from lmkit.models.glm.negative_binomial import NegativeBinomialRegression
from lmkit.models.glm.threshold import choose_threshold
from lmkit.models.glm.training import GeneralizedRegression
from lmkit.models.regression.model import RegressionModel
from lmkit.models.regression.penalty import is_shrunk


def glm(
    formula: str,
    data: Any,
    *,
    family: str,
    link: str | None = None,
    theta: float | None = None,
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
    priors: Mapping[Any, float] | None = None,
    losses: Mapping[Any, float] | None = None,
    threshold: float | str | None = None,
    env: Mapping[str, Any] | None = None,
) -> GeneralizedModel:
    """Fit a generalised linear model.

    `family` is "binomial", "poisson", "gamma", "gaussian", "inverse_gaussian", "quasibinomial",
    "quasipoisson" or "negative_binomial", whose `theta` is estimated unless it is given.
    A binomial response has two values, of which the second is modelled, or is
    `cbind(successes, failures)`, or is a proportion with the trials as `weights`.
    `penalty` is as for `lm`, or "firth". Any gives finite estimates when the classes are separated.
    Of two classes, the second is predicted above a `threshold`: a probability, or "auto" for the
    least expected loss on leave-one-out predictions. By default the `losses` set it. The rest is as
    for `lm`.

    >>> fit = lk.glm("I(Country == 'USA') ~ Disp.", lk.load("cars"), family="binomial")
    >>> fit.predict({"Disp.": [100, 300]}, type="class").tolist()
    [False, True]
    """
    estimator = GeneralizedEstimator(
        family,
        link,
        theta,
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
        priors,
        losses,
        threshold,
        lags=lags,
        time=time,
        unit=unit,
        weight_type=weight_type,
        strata=strata,
        population_size=population_size,
    )
    return GeneralizedModel(estimator, formula, data, env)


@dataclass(frozen=True)
class GeneralizedEstimator(Estimator, SamplingOptions):
    name: ClassVar = "glm"
    needs: ClassVar = Needs(
        learn_response,
        partitions=True,
        range_check=True,
        offsets=True,
        absorbs=True,
        inside_bounds=inside_bounds,
    )

    family: str
    link: str | None = None
    theta: float | None = None
    weights: Any = None
    subset: Any = None
    offset: Any = None
    vcov: str | None = None
    cluster: Any = None
    penalty: str | None = None
    strength: float | str | None = None
    mix: float | None = None
    keep: str | Sequence[str] | None = None
    cv: Any = None
    priors: Mapping[Any, float] | None = None
    losses: Mapping[Any, float] | None = None
    threshold: float | str | None = None

    def fit(self, data: TrainingData) -> Fit:
        if is_shrunk(data, "firth"):
            from lmkit.models.glm.penalised import PenalisedGeneralizedFit  # it loads the compiler

            return PenalisedGeneralizedFit.of(self, data)
        family = family_and_link(data.options)[0]
        kind = (
            NegativeBinomialRegression if family == "negative_binomial" else GeneralizedRegression
        )
        training = kind(self, data)
        learned = training.inverse_link, choose_threshold(training)
        return GeneralizedFit(training.coefficients, training, *learned)


class GeneralizedModel(RegressionModel):
    """A generalised linear fit, made by `glm`.

    Its plots are those of `lm`. A binomial's first panel is "binned", of mean residuals, and two
    classes also have "loss", the expected loss against the threshold.

    >>> lk.glm("HP ~ Type", lk.load("cars"), family="gamma").link
    'inverse'
    """

    fit: GeneralizedFit

    @property
    def family(self) -> str:
        return self.fit.inverse_link.family

    @property
    def link(self) -> str:
        return self.fit.inverse_link.link

    @property
    def theta(self) -> float | None:
        """A negative binomial's variance is mu + mu^2 / theta. It is infinite for a Poisson's."""
        return self.fit.training.theta

    @property
    def theta_se(self) -> float | None:
        """The standard error of an estimated `theta`."""
        return self.fit.training.theta_error

    @property
    def converged(self) -> bool:
        """Whether the fit reached a finite maximum of the likelihood."""
        return self.fit.training.converged

    @property
    def threshold(self) -> float | None:
        """The probability above which the second of two classes is predicted, or None."""
        return self.fit.threshold.probability if self.fit.threshold else None

    @property
    def fitted(self) -> FloatSeries:
        """The fitted means, under any priors, for the complete rows."""
        fit, link = self.fit.training, self.fit.inverse_link
        return fit.labelled(link.mean(link.under_priors(fit.link_values)), "fitted")

    @property
    def residuals(self) -> FloatSeries:
        """The deviance residuals, as R gives by default. `augment` has other kinds too."""
        return self.fit.training.labelled(self.fit.training.weighted_residuals[1], "residual")

    @property
    def null_deviance(self) -> float:
        """The deviance with no terms but the intercept and any offset."""
        return self.fit.training.null_deviance

    @property
    def dispersion(self) -> float:
        """1 for binomial and Poisson. Otherwise Pearson's chi-square per degree of freedom."""
        return self.fit.training.dispersion

    def predict(  # type: ignore[override]
        self,
        new: Any = None,
        *,
        type: str | None = None,
        interval: str | None = None,
        level: float = 0.95,
    ) -> Any:
        """The mean for each row, or its "link". Two classes also have "class", "prob" and "score".

        `interval="confidence"` gives `fit`, `lower` and `upper`, computed on the link's scale.
        """
        check_choice(
            "interval", interval, (None,) if type in ("class", "prob") else (None, "confidence")
        )
        check_level_applies(level, interval, "without interval=")
        options = {"interval": interval, "level": level} if interval else {}
        return super().predict(new, type=type, **options)

    def to_statsmodels(self) -> Any:
        """The same fit as a statsmodels result, without aliased columns or rows of no weight."""
        from lmkit.interop.to_statsmodels import glm_result

        fit = self.fit.training
        columns = fit.dense_columns()
        if fit.penalty:
            raise DataError(
                "statsmodels has no equal of a penalised fit. Use update(penalty=None)."
            )
        return glm_result(
            self.data, columns, fit.observed, fit.coefficients, self.family, self.link, self.theta
        )
