"""The threshold of a two-class glm: the probability above which it predicts the second class."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit, logit

from lmkit.arrays import Floats
from lmkit.core.contract import Rule
from lmkit.core.notes import one_class_message
from lmkit.errors import DataError, warn
from lmkit.lazy import each, extremes, fairly_sampled, total, widest
from lmkit.models.glm.refits import left_out_links
from lmkit.models.glm.training import GeneralizedRegression
from lmkit.ties import is_above
from lmkit.validation.cuts import LossCurve, loss_curve, on_one_scale


@dataclass(frozen=True)
class Threshold:
    probability: float
    cut: float | None  # in log odds, or None if the losses set it
    rule: Rule


def choose_threshold(model: GeneralizedRegression) -> Threshold | None:
    if (classes := model.data.classes) is None:
        return None
    given = model.data.options.get("threshold")
    cut = _cut(model)
    losses = classes.priors_and_losses.losses
    if cut is None:
        probability, reason = float(losses[0] / losses.sum()), ""
    elif given == "auto":
        probability, reason = float(expit(cut)), ", for the least expected loss by leave-one-out"
    else:
        probability, reason = float(model.data.options["threshold"]), ", as given"
    sentence = (
        f"Threshold: {classes.levels[1]} if its probability is above {probability:.4g}{reason}."
    )
    rule = Rule("threshold", given not in (None, "auto"), given == "auto", sentence)
    return Threshold(probability, cut, rule)


def _cut(model: GeneralizedRegression) -> float | None:
    """The threshold as log odds, or None if the losses set it."""
    given = model.data.options.get("threshold")
    if given is None:
        return None
    if isinstance(given, str) and given == "auto":
        cut = held_out_loss_curve(model).best_cut().lower
    elif isinstance(given, Real) and not isinstance(given, bool) and 0 <= float(given) <= 1:
        cut = float(logit(given))
    else:
        raise DataError(f"threshold must be 'auto' or a probability from 0 to 1, not {given!r}.")
    if model.data.terms and not model.data.parent:
        assert model.data.classes is not None
        ends = model.inverse_link.log_odds(
            np.array(total(extremes, model.link_values, merge=widest))
        )
        is_min_above, is_max_above = is_above(ends, cut)
        if is_min_above == is_max_above:
            warn(one_class_message(model.data.classes.levels[int(is_min_above)], "threshold"))
    return cut


def held_out_loss_curve(model: GeneralizedRegression) -> LossCurve:
    """The expected loss at each threshold, from each row's leave-one-out log odds."""
    classes, point = model.data.classes, model.result.point
    assert classes is not None
    leverage = each(_of_one_trial, model.leverage, model.data.weights)
    left_out = each(left_out_links, point.eta, point.residuals, leverage)
    eta = on_one_scale(point.eta, point.residuals, left_out, model.working_weights)
    odds = model.inverse_link.log_odds(fairly_sampled(eta))
    codes = fairly_sampled(model.observed).astype(int)
    return loss_curve(odds, codes, classes.costs, fairly_sampled(model.data.weights))


def _of_one_trial(leverage: Floats, weights: Any) -> Floats:
    """The leverage of one trial, where a row with a whole weight stands for that many trials."""
    return leverage if weights is None else leverage / np.where(weights % 1, 1, weights.clip(1))


def plot_loss(model: GeneralizedRegression, threshold: Threshold | None, ax: Any) -> Any:
    from lmkit.display.score_plots import plot_loss_curve

    if threshold is None:
        raise DataError("there is a threshold only between two classes. Use plot('residuals').")
    curve = held_out_loss_curve(model)
    grid = np.linspace(0, min(1.05 * max(expit(curve.scores[-1]), threshold.probability), 1), 1000)
    return plot_loss_curve(grid, curve.at(logit(grid)), [threshold.probability], "threshold", ax)
