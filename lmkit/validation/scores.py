"""The one table of scores.

A score takes `sums` from any rows. Those of several partitions add up, and give its `value`.
Given the total, `influence` is how far each row moves the value, per unit of its weight: the
derivative of the score. The standard error is the root of the sum of squared influences, added up
first within any groups. A difference of two scores has the difference of their influences.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import exp, inf, isnan, nan
from typing import Any

import numpy as np

from lmkit.arrays import AnyArray, Floats, Ints
from lmkit.core.contract import HasLikelihood
from lmkit.core.model import Model
from lmkit.design.decision import PriorsAndLosses
from lmkit.errors import DataError, check_choice
from lmkit.linalg.grouping import rows_by_group
from lmkit.linalg.matrix import row_squares
from lmkit.validation.roc import Distribution, Ranking, log_odds

_DOMINANT_SHARE = 0.75
_QUANTILES, _FEWEST_QUANTILES = 80_000, 400  # that a partition sends, in all and for one fold


@dataclass
class PredictedRows:
    """Some rows' true values and predictions: numbers, or with `n_classes` the classes' codes."""

    truth: AnyArray
    values: AnyArray
    log_probs: Floats | None = None
    n_classes: int = 0
    weights: Floats | None = None
    folds: Ints | None = None
    n_folds: int = 1
    is_partition: bool = False

    @cached_property
    def weight(self) -> float:
        return len(self.truth) if self.weights is None else float(self.weights.sum())

    def sum(self, values: Floats) -> float:
        return float(values.sum() if self.weights is None else self.weights @ values)

    @cached_property
    def cells(self) -> Ints:
        """Each row's place in the flattened confusion table."""
        return self.truth.astype(np.intp) * self.n_classes + self.values.astype(np.intp)

    @cached_property
    def confusion(self) -> AnyArray:
        """True classes down, predicted ones across."""
        size = self.n_classes
        return np.bincount(self.cells, self.weights, size**2).reshape(size, size)

    @cached_property
    def rows_by_fold(self) -> Sequence[Ints | slice]:
        return [slice(None)] if self.folds is None else rows_by_group(self.folds, self.n_folds)

    def log_probabilities(self) -> Floats:
        assert self.log_probs is not None
        return self.log_probs


class Score(ABC):
    is_higher_better = False
    needs_probabilities = False
    is_share = False  # from 0 to 1

    @abstractmethod
    def sums(self, rows: PredictedRows) -> Any: ...

    @abstractmethod
    def value(self, sums: Any) -> float: ...

    @abstractmethod
    def influence(self, sums: Any, rows: PredictedRows) -> Floats: ...

    def interval(self, value: float, half_width: float) -> tuple[float, float]:
        """The confidence interval, or NaN if the score is at one of its bounds.

        A score is skewed near a bound, so the interval is made on the log or the logit scale.
        """
        loss, most = self.as_loss(value), 1.0 if self.is_share else inf
        if not 0 < loss < most:
            return nan, nan
        odds = loss / (1 - loss / most)
        factor = exp(min(half_width / (loss * (1 - loss / most)), 300))
        low, high = sorted(self.as_loss(x / (1 + x / most)) for x in (odds / factor, odds * factor))
        return low, high

    def as_loss(self, value: float) -> float:
        """The value, turned so that lower is better. Doing it twice gives the value back."""
        return 1 - value if self.is_higher_better else value


@dataclass
class _MeanLoss(Score):
    loss: Callable[[PredictedRows], Floats]
    is_rooted: bool = False
    needs_probabilities: bool = False

    def sums(self, rows: PredictedRows) -> tuple[float, float]:
        return rows.sum(self.loss(rows)), rows.weight

    def value(self, sums: tuple[float, float]) -> float:
        mean = sums[0] / sums[1] if sums[1] else nan
        return float(mean**0.5) if self.is_rooted else mean

    def influence(self, sums: tuple[float, float], rows: PredictedRows) -> Floats:
        losses = self.loss(rows)
        losses -= sums[0] / sums[1]
        of_root = (2 * self.value(sums) or 1.0) if self.is_rooted else 1.0  # the chain rule
        losses /= sums[1] * of_root
        return losses


def _squared_errors(rows: PredictedRows) -> Floats:
    errors: Floats = rows.truth - rows.values
    return np.square(errors, out=errors)


def _absolute_errors(rows: PredictedRows) -> Floats:
    errors: Floats = rows.truth - rows.values
    return np.abs(errors, out=errors)


def _log_losses(rows: PredictedRows) -> Floats:
    own = rows.log_probabilities()[np.arange(len(rows.truth)), rows.truth.astype(np.intp)]
    losses: Floats = -own.clip(np.log(1e-15))
    return losses


def _brier_losses(rows: PredictedRows) -> Floats:
    if rows.n_classes == 2:
        return row_squares(np.exp(rows.log_probabilities()[:, 1:]) - rows.truth[:, None])
    errors = np.exp(rows.log_probabilities())
    errors[np.arange(len(errors)), rows.truth.astype(np.intp)] -= 1
    return row_squares(errors)


@dataclass(frozen=True)
class _Variation:
    """The response's sums of squares: about its mean, and about the predictions."""

    weight: float
    mean: float
    total: float
    unexplained: float

    def __add__(self, other: _Variation) -> _Variation:
        weight, step = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight if weight else 0.0
        total = self.total + other.total + step**2 * self.weight * share
        unexplained = self.unexplained + other.unexplained
        return _Variation(weight, self.mean + step * share, total, unexplained)


class _RSquared(Score):
    is_higher_better = True

    def sums(self, rows: PredictedRows) -> _Variation:
        if not rows.weight:
            return _Variation(0.0, 0.0, 0.0, 0.0)
        first = rows.truth[0]  # measured from it, a constant has no variation at all
        deviations = rows.truth - first
        mean = rows.sum(deviations) / rows.weight
        deviations -= mean
        total = rows.sum(np.square(deviations, out=deviations))
        return _Variation(rows.weight, first + mean, total, rows.sum(_squared_errors(rows)))

    def value(self, sums: _Variation) -> float:
        return 1 - sums.unexplained / sums.total if sums.total else nan

    def influence(self, sums: _Variation, rows: PredictedRows) -> Floats:
        found: Floats = np.square(rows.truth - sums.mean)
        found *= 1 - self.value(sums)
        found -= _squared_errors(rows)
        found /= sums.total or nan
        return found


@dataclass
class _FromConfusion(Score):
    """`function` gives the value of a confusion table, and its derivative by each cell."""

    function: Callable[[AnyArray], tuple[float, Floats]]
    is_higher_better: bool = False
    is_share: bool = True

    def sums(self, rows: PredictedRows) -> AnyArray:
        return rows.confusion

    def value(self, sums: AnyArray) -> float:
        return self.function(sums)[0]

    def influence(self, sums: AnyArray, rows: PredictedRows) -> Floats:
        return self.function(sums)[1].take(rows.cells)


def _mean_over_cells(amounts: Floats, counts: AnyArray) -> tuple[float, Floats]:
    weight = counts.sum() or nan
    mean = float(np.vdot(amounts, counts) / weight)
    return mean, (amounts - mean) / weight


def _error(counts: AnyArray) -> tuple[float, Floats]:
    return _mean_over_cells(1 - np.eye(len(counts)), counts)


def _accuracy(counts: AnyArray) -> tuple[float, Floats]:
    return _mean_over_cells(np.eye(len(counts)), counts)


def _expected_loss(priors_and_losses: PriorsAndLosses, counts: AnyArray) -> tuple[float, Floats]:
    if priors_and_losses.priors is None:
        return _mean_over_cells(
            (1 - np.eye(len(counts))) * priors_and_losses.losses[:, None], counts
        )
    costs = priors_and_losses.priors * priors_and_losses.losses
    saved, slopes = _shares_right(counts, costs)
    return float(costs.sum() - saved), -slopes


def _shares_right(counts: AnyArray, factors: Floats) -> tuple[float, Floats]:
    """The sum over the table's lines of a factor times the share that is on the diagonal."""
    sizes = counts.sum(axis=1)
    sizes = np.where(sizes > 0, sizes, np.where(factors > 0, nan, 1.0))
    shares = counts.diagonal() / sizes
    slopes = (np.eye(len(counts)) - shares[:, None]) * (factors / sizes)[:, None]
    return float(factors @ shares), slopes


def _positives(counts: AnyArray) -> Floats:
    """The weight of each class as the positive one: the second of two, or alike if it occurs."""
    occurs = np.array([False, True]) if len(counts) == 2 else counts.any(axis=1)
    shares: Floats = occurs / occurs.sum()
    return shares


def _recall(counts: AnyArray) -> tuple[float, Floats]:
    return _shares_right(counts, _positives(counts))


def _precision(counts: AnyArray) -> tuple[float, Floats]:
    # Among many classes, one that is never predicted counts as 0, and does not void the mean.
    factors = _positives(counts) * (counts.any(axis=0) | (len(counts) == 2))
    value, slopes = _shares_right(counts.T, factors)
    return value, slopes.T


def _specificity(counts: AnyArray) -> tuple[float, Floats]:
    factors, negatives = _positives(counts), counts.sum() - counts.sum(axis=1)
    negatives = np.where(negatives > 0, negatives, np.where(factors > 0, nan, 1.0))
    false_rates = (counts.sum(axis=0) - counts.diagonal()) / negatives
    off_diagonal, scaled = 1 - np.eye(len(counts)), factors / negatives
    slopes = (off_diagonal @ (scaled * false_rates))[:, None] - off_diagonal * scaled
    return float(1 - factors @ false_rates), slopes


class _Area(Score):
    """The sums are a `Ranking` for the second of two classes, or for each of more."""

    is_higher_better = needs_probabilities = is_share = True

    def sums(self, rows: PredictedRows) -> tuple[Ranking, ...]:
        classes = ranked_classes(rows.n_classes)
        limit = max(_QUANTILES // (len(classes) * rows.n_folds), _FEWEST_QUANTILES)

        def distribution(scores: Floats, places: Ints) -> Distribution:
            weights = None if rows.weights is None else rows.weights[places]
            return Distribution.of(scores, weights, limit if rows.is_partition else None)

        found = ([distribution(*side[2:]) for side in _sides(rows, k)] for k in classes)
        return tuple(Ranking(sides[::2], sides[1::2]) for sides in found)

    def value(self, sums: tuple[Ranking, ...]) -> float:
        areas = [ranking.area for ranking in sums if ranking.pairs]
        return sum(areas) / len(areas) if areas else nan

    def influence(self, sums: tuple[Ranking, ...], rows: PredictedRows) -> Floats:
        found = np.zeros(len(rows.truth))
        for k, ranking in zip(ranked_classes(rows.n_classes), sums, strict=True):
            for fold, is_positive, scores, places in _sides(rows, k) if ranking.pairs else ():
                found[places] += ranking.influence(fold, scores, is_positive)
        return found / (sum(bool(ranking.pairs) for ranking in sums) or nan)


def ranked_classes(n_classes: int) -> range:
    """The classes that have a ROC curve."""
    return range(1 if n_classes == 2 else 0, n_classes)


def _sides(rows: PredictedRows, k: int) -> Iterator[tuple[int, bool, Floats, Ints]]:
    """In each fold, the log odds and the places of the rows of a class, and then of the others."""
    scores, places = log_odds(rows.log_probabilities(), k), np.arange(len(rows.truth))
    for fold, some in enumerate(rows.rows_by_fold):
        own = places[some]
        is_of_class = rows.truth[own] == k
        for is_positive, side in ((True, own[is_of_class]), (False, own[~is_of_class])):
            yield fold, is_positive, scores[side], side


def score_table(priors_and_losses: PriorsAndLosses | None) -> dict[str, Score]:
    """The scores of a classifier under these priors and losses, or with None those of numbers."""
    if priors_and_losses is None:
        return {
            "rmse": _MeanLoss(_squared_errors, is_rooted=True),
            "mae": _MeanLoss(_absolute_errors),
            "r_squared": _RSquared(),
        }
    return {
        "error": _FromConfusion(_error),
        "accuracy": _FromConfusion(_accuracy, is_higher_better=True),
        "expected_loss": _FromConfusion(partial(_expected_loss, priors_and_losses), is_share=False),
        "auc": _Area(),
        "log_loss": _MeanLoss(_log_losses, needs_probabilities=True),
        "brier": _MeanLoss(_brier_losses, needs_probabilities=True),
        "precision": _FromConfusion(_precision, is_higher_better=True),
        "recall": _FromConfusion(_recall, is_higher_better=True),
        "specificity": _FromConfusion(_specificity, is_higher_better=True),
    }


def check_ranking(score: str | None, has_classes: bool) -> None:
    """Precision, recall and specificity cannot rank: a rule that ignores the data tops each."""
    of_classes = ("error", "accuracy", "expected_loss", "log_loss", "brier", "auc")
    if score is not None:
        check_choice("score", score, of_classes if has_classes else ("rmse", "mae"))


def by_likelihood(models: Sequence[Model]) -> bool:
    return all(isinstance(model.fit, HasLikelihood) for model in models)


def default_ranking(
    have_likelihoods: bool, priors_and_losses: PriorsAndLosses, sizes: AnyArray
) -> str:
    """The score that ranks these classifiers, given how much of each class there is.

    The error cannot tell models of a rare class apart, since none of them ever predicts it. The
    log loss can, but it ruins a model whose probabilities are not fitted and can be zero.
    """
    if priors_and_losses.are_given:
        return "expected_loss"
    if have_likelihoods:
        return "log_loss"
    return "brier" if sizes.max() > _DOMINANT_SHARE * sizes.sum() else "error"


def refuse_undefined(score: str, value: float) -> None:
    if isnan(value):
        raise DataError(
            f"{score} is undefined on these rows, which lack a class, so it cannot rank. Give rows "
            "of every class, or another score=."
        )
