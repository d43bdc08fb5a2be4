"""The least-squares linear discriminant.

The score is the ridge fit of an indicator of the class. With two classes, a cut on it
classifies. Probabilities, and the classes when there are more than two, come from normal
distributions fitted to the scores, which with no shrinkage is exactly Fisher's LDA. Taking the
largest score instead would let two classes mask one that lies between them.
"""

from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.core.data import TrainingData
from lmkit.core.notes import one_class_message
from lmkit.core.pickling import LightPickle
from lmkit.core.rows import Prediction
from lmkit.design.classes import Classes, class_codes
from lmkit.errors import DataError, FormulaError, check_choice, counted, warn
from lmkit.lazy import each, fairly_sampled, sampled, soon
from lmkit.linalg.ridge import Ridge, RidgePath
from lmkit.models.discriminant.gaussians import Gaussians, fit_gaussians
from lmkit.validation.cuts import Band, LossCurve, loss_curve, on_one_scale
from lmkit.validation.scores import PredictedRows

_SHRINKAGES = np.append(0.0, np.logspace(-4, 1, 21))


@dataclass(frozen=True)
class ScoreRule:
    """The scores of any rows, and the classes that follow from them."""

    classes: Classes
    shrinkage: float
    ridge: Ridge
    gaussians: Gaussians
    band: Band | None = None  # of two classes

    def classify(self, scores: Floats) -> Prediction:
        values, log_probs = self.classes.decide(self.gaussians.log_odds(_free(scores)))
        return Prediction(self.band.classify(scores[:, 0]) if self.band else values, log_probs)


class Discrimination(LightPickle):
    """The rule, with the `scores` of the training rows.

    `left_out` has each row's scores from the fit without it. `rule_scores` has those again, but on
    the scale of the whole fit if a cut is searched.
    """

    rule: ScoreRule

    def __init__(self, data: TrainingData, cut: Any, shrinkage: Any) -> None:
        assert data.classes is not None
        self.data, self.classes, self.cut = data, data.classes, cut
        self._check(shrinkage)
        count, shares = len(self.classes.levels), self.classes.shares
        first = 1 if count == 2 else 0
        indicators = each(np.take, np.eye(count)[:, first:], self.codes, 0)
        path = RidgePath(data.matrix, indicators, shares[first:], data.nobs, data.design.precision)
        if shrinkage == "auto" and (distinct := data.without_copies()) is not data:
            shrinkage = Discrimination(distinct, cut, shrinkage).rule.shrinkage
        elif shrinkage == "auto":
            # A class between two cuts has little linear trend, which must not be shrunk away.
            choices = _SHRINKAGES[(0.4 if cut == "two-sided" else np.inf) > _SHRINKAGES]
            press = path.press(choices)
            shrinkage = choices[np.argmax(press <= press.min() * (1 + 1e-9))]
        path.sharpen(shrinkage)
        ridge, self.left_out = path.fit(shrinkage), path.left_out_fits(shrinkage)
        self.scores, self.rule_scores = each(ridge.predict, data.matrix), self.left_out
        is_lda = not shrinkage and len(path.squares) <= data.nobs - count
        moves = None if is_lda else each(_free, each(np.subtract, self.left_out, self.scores))
        gaussians = fit_gaussians(each(_free, self.scores), self.codes, shares * data.nobs, moves)
        if self.is_cut_searched:
            columns = self.scores, each(np.subtract, indicators, self.scores), self.left_out
            rescaled = on_one_scale(*(each(np.ravel, values) for values in columns))
            self.rule_scores = each(np.expand_dims, rescaled, 1)
        band = self._choose_band(gaussians)
        self.rule = ScoreRule(self.classes, float(shrinkage), ridge, gaussians, band)
        if data.terms and not data.parent and (level := self._only_class()) is not None:
            warn(one_class_message(level, "cut" if band else None))

    def _check(self, shrinkage: Any) -> None:
        data, count = self.data, len(self.classes.levels)
        if not (isinstance(shrinkage, Real) and 0 <= float(shrinkage) < np.inf):
            check_choice("shrinkage", shrinkage, ("auto", 0, 0.1, 1))
        if not data.design.formula.intercept:
            raise FormulaError("a discriminant needs its intercept.")
        if count > data.nobs / 2 + 1 or data.nobs < 3:
            raise DataError(
                f"{data.response.name} has {count:,} classes in {counted(data.nobs, 'row')}, too "
                "few of each to learn from. For a measurement, use lm."
            )

    @property
    def is_cut_searched(self) -> bool:
        return len(self.classes.levels) == 2 and self.cut in ("auto", "two-sided")

    def _only_class(self) -> str | None:
        """The class that the rule gives to every row of the fit, if there is one."""
        if np.ptp(self.rule.classify(sampled(self.scores)[:1000]).values):
            return None
        predicted = np.flatnonzero(self.confusions["resubstitution"].any(axis=0))
        return self.classes.levels[predicted[0]] if len(predicted) == 1 else None

    def _choose_band(self, gaussians: Gaussians) -> Band | None:
        cut = self.cut
        if not (is_number := isinstance(cut, Real) and isfinite(cut)):
            check_choice("cut", cut, ("auto", "gaussian", "two-sided"))
        if len(self.classes.levels) > 2:
            if cut in ("auto", "gaussian"):
                return None
            raise DataError(f"cut={cut!r} is for two classes. Leave it out for more.")
        if is_number:
            return Band(float(cut))
        if cut != "gaussian":
            return self.loss_curve.best_cut() if cut == "auto" else self.loss_curve.best_band()
        slope = float(np.diff(gaussians.slopes[0])[0])
        lead = float(np.diff(gaussians.intercepts + np.log(self.classes.costs))[0])
        return Band(-lead / slope if slope > 0 else -np.inf if lead > 0 else np.inf)

    @cached_property
    def codes(self) -> Ints:
        return each(class_codes, self.data.frame, self.data.response.name, self.classes.levels)

    @property
    def loss_curve(self) -> LossCurve:
        scores, codes = fairly_sampled(self.rule_scores)[:, 0], fairly_sampled(self.codes)
        return loss_curve(scores, codes, self.classes.costs)

    @cached_property
    def confusions(self) -> dict[str, Ints]:
        own, left_out = (
            soon(_confusion, self.rule, self.codes, s) for s in (self.scores, self.rule_scores)
        )
        return {"resubstitution": own.value, "loo": left_out.value}

    def error_rates(self) -> dict[str, float]:
        rates: dict[str, float] = {}
        for name, table in self.confusions.items():
            wrong = (table.sum(axis=1) - table.diagonal()) / self.data.nobs
            rates[f"{name}_error"] = float(wrong.sum())
            rates[f"{name}_loss"] = float(wrong @ self.classes.costs)
        return rates


def _confusion(rule: ScoreRule, codes: Ints, scores: Floats) -> Ints:
    count = len(rule.classes.levels)
    return PredictedRows(codes, rule.classify(scores).values, n_classes=count).confusion


def _free(scores: Floats) -> Floats:
    """The scores of several classes add up to one, so the first tells nothing more."""
    return scores[:, 1:] if scores.shape[1] > 1 else scores
