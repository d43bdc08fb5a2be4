"""Reading the options and the response of a glm."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from lmkit.arrays import Floats
from lmkit.core.data import TrainingData
from lmkit.core.response import Counts, Response
from lmkit.design.classes import class_codes, is_class_response, response_factor
from lmkit.design.design import factor_of
from lmkit.design.frame import Frame
from lmkit.design.response import numeric_response
from lmkit.design.values import Columns
from lmkit.errors import DataError, check_choice, listing, warn
from lmkit.lazy import each, sampled
from lmkit.models.regression.families import FAMILIES, Family, Overall, binomial_loglik


class Outcomes(NamedTuple):
    """For counts of successes and failures, `y` is the proportion and `weights` has the trials."""

    y: Floats
    weights: Floats | None
    trials: Floats | None = None


class ResponseForm(NamedTuple):
    """How to read the response of any rows. `second` is the class that is modelled."""

    name: str
    family: str
    is_counts: bool = False
    second: float | str | None = None

    def read(self, frame: Frame, weights: Floats | None) -> Outcomes:
        name = self.name
        if self.is_counts:
            counts = Counts(name, "glm")
            trials, y = counts.trials(frame), counts.values(frame)
            return Outcomes(y, trials if weights is None else trials * weights, trials)
        if isinstance(self.second, str):
            codes = class_codes(frame, name, [self.second])
            return Outcomes((codes == 0).astype(np.float64), weights)
        y = numeric_response(frame, name, "glm", "For two classes, use family='binomial'.")
        if self.second is not None:
            return Outcomes((y == self.second) * 1.0, weights)
        if FAMILIES[self.family].is_binomial:
            advice = "Give two classes, a proportion, or cbind(successes, failures): it is"
            _refuse((y < 0) | (y > 1), frame, f"{name} is not binomial. {advice} outside 0 to 1")
        elif self.family != "gaussian":
            bad, values = (
                (y <= 0, "above zero")
                if self.family in ("gamma", "inverse_gaussian")
                else (y < 0, "of zero or more")
            )
            _refuse(
                bad, frame, f"the {self.family} family needs values {values}, and {name} is not"
            )
        return Outcomes(y, weights)


def family_and_link(options: Mapping[str, Any]) -> tuple[str, str]:
    family, penalty = options.get("family", "gaussian"), options.get("penalty")
    if isinstance(family, str):
        letters = re.sub(r"[-_. ]", "", family.lower())
        family = re.sub("inverse|negative", r"\g<0>_", letters)
    check_choice("family", family, FAMILIES)
    link = options.get("link") or FAMILIES[family].links[0]
    check_choice("link", link, FAMILIES[family].links)
    if penalty == "firth" and (family, link) != ("binomial", "logit"):
        raise DataError("penalty='firth' is for the binomial family's logit link. Try 'ridge'.")
    theta, has_theta = options.get("theta"), family == "negative_binomial"
    if theta is not None and not (
        has_theta and isinstance(theta, Real) and 0 < float(theta) < np.inf
    ):
        raise DataError("theta takes a number above zero, and needs family='negative_binomial'.")
    if penalty and has_theta and theta is None:
        raise DataError("a penalised negative binomial needs theta=. Take it from the plain fit.")
    return family, link


def learn_response(data: TrainingData) -> Response:
    family = family_and_link(data.options)[0]
    form = response_form(data, family)
    if form.second is not None:
        return data.class_response()
    if given := [x for x in ("priors", "losses", "threshold") if data.options.get(x) is not None]:
        raise DataError(f"{given[0]}= needs a binomial response with two classes.")
    return (Counts if form.is_counts else Response)(form.name, data.name)


def inside_bounds(data: TrainingData) -> Floats | None:
    """Which rows are above the response's lower bound, and which are below its upper bound.

    An absorbed level whose rows all lie at one bound would need an infinite effect.
    """
    if data.options.get("penalty"):
        raise DataError("a penalised fit cannot absorb factors. Add them with '+'.")
    family = family_and_link(data.options)[0]
    if family in ("gaussian", "gamma", "inverse_gaussian"):
        return None
    outcomes = each(response_form(data, family).read, data.frame, data.given_weights)
    return each(_inside, outcomes, FAMILIES[family].bounds[1])


def _inside(outcomes: Outcomes, upper: float) -> Floats:
    has_trials = True if outcomes.trials is None else outcomes.trials > 0
    return np.array([outcomes.y > 0, (outcomes.y < upper) & has_trials], np.float64)


def response_form(data: TrainingData, family: str) -> ResponseForm:
    frame = sampled(data.frame)
    name = data.response.name
    is_weighted = data.given_weights is not None
    form, value = ResponseForm(name, family), frame.variables[name]
    if not FAMILIES[family].is_binomial:
        return form
    if isinstance(value, Columns) and len(value.values) == 2:
        return form._replace(is_counts=True)
    if factor_of(value) is None:
        y = numeric_response(frame, name, "glm", "")
        low, high = float(y.min()), float(y.max())
        is_share = low >= 0 and high <= 1 and is_weighted and (low, high) != (0, 1)
        if is_class_response(frame, name) and not is_share:
            return form._replace(second=float(high))
        if low < high or 0 < low < 1:
            return form
    levels = response_factor(frame, name).levels
    if len(levels) > 2:
        raise DataError(
            f"the binomial family needs two classes, but {name} has {listing(levels)}. "
            f"Use multinom, or ordinal if they have an order, or pick one, as in "
            f"I({name} == {levels[-1]!r})."
        )
    return form._replace(second=levels[-1])


def _refuse(bad: Any, frame: Frame, complaint: str) -> None:
    if bad.any():
        raise DataError(f"{complaint} in {frame.rows_named(np.flatnonzero(bad))}.")


def count_fractions(form: ResponseForm, response: Outcomes) -> int:
    """How many counts are not whole, in a family that needs them to be."""
    y, weights, trials = response
    if form.family not in ("binomial", "poisson", "negative_binomial") or (
        form.second is not None and weights is None
    ):
        return 0

    def is_fraction(counts: Floats) -> Any:
        return np.abs(counts - counts.round()) > 1e-3

    if weights is None:
        return int(is_fraction(y).sum())
    # A rate times its exposure is a count, as a proportion times its trials is.
    is_odd = is_fraction(y * (weights if trials is None else trials))
    return int(np.sum(is_odd & is_fraction(y) if form.family != "binomial" else is_odd))


def warn_of_fractions(form: ResponseForm) -> None:
    advice = "Use family='quasipoisson'."
    if form.second is not None:
        advice = "If the weights are a survey's, give weight_type='sampling'."
    elif form.family == "binomial":
        advice = "Give the numbers of trials as weights, or use family='quasibinomial'."
    warn(f"the counts are not whole numbers, so the standard errors are wrong. {advice}")


def row_loglik(
    family: Family, response: Outcomes, means: Floats, fit: Overall, are_repeats: bool
) -> float:
    """The part of the log-likelihood that these rows have."""
    y, weights, trials = response
    if weights is None:
        return family.loglik(y, means, np.ones(len(y)), fit)
    if not len(rows := np.flatnonzero(weights)):
        return 0.0
    trials = np.ones(len(y)) if trials is None and are_repeats else trials
    if family.name == "binomial" and trials is not None:
        return binomial_loglik(y[rows], means[rows], trials[rows], weights[rows] / trials[rows])
    return family.loglik(y[rows], means[rows], weights[rows], fit)
