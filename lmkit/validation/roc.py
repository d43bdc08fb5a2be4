"""The ROC curve and its area, from sorted scores that can be merged across partitions.

The area is the chance that a row of one class outranks a row of the others. Only rows that one
fit predicted can be ranked together. The fits of two folds differ by the rows that each lacks, so
pooled predictions lean against their own classes: under leave-one-out, a model with no terms
would rank every pair the wrong way. So pairs are counted within folds. With positive weight P and
negative weight N in a fold, of whose pairs U are in order,

    area = sum(U) / sum(P N).

A positive row that outranks the negative weight B moves that by (B - area N) / sum(P N), and a
negative row likewise. In one fold, the spread of those terms is DeLong's standard error.

A partition sends evenly spaced quantiles of each class's scores, and merged ones are thinned
again. Each class has its own, so the rarest is kept whole.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmkit.arrays import Floats
from lmkit.ties import compute_tie_margin

_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Distribution:
    """Distinct scores in order, with the weight at each. Past `limit` of them, it is thinned."""

    scores: Floats
    weights: Floats
    limit: int | None

    @classmethod
    def of(cls, scores: Floats, weights: Floats | None, limit: int | None) -> Distribution:
        if weights is None:
            scores, counts = np.unique(scores, return_counts=True)
            weights = counts.astype(np.float64)
        else:
            scores, places = np.unique(scores, return_inverse=True)
            weights = np.bincount(places, weights).astype(np.float64)
        whole = cls(scores, weights, limit)
        return whole if limit is None or len(scores) <= limit else whole.thinned(limit // 2)

    def thinned(self, count: int) -> Distribution:
        # The quantiles start somewhere else each time, so that the rounding does not build up.
        start = (self.weight * _GOLDEN + len(self.scores) * 2**0.5) % 1
        step = self.weight / count
        places = self._cumulative[1:-1].searchsorted((np.arange(count) + start) * step)
        places, counts = np.unique(places, return_counts=True)
        return Distribution(self.scores[places], counts * np.float64(step), self.limit)

    def __add__(self, other: Distribution) -> Distribution:
        scores, weights = np.r_[self.scores, other.scores], np.r_[self.weights, other.weights]
        return self.of(scores, weights, self.limit)

    @cached_property
    def _cumulative(self) -> Floats:
        return np.append(0.0, self.weights.cumsum())

    @property
    def weight(self) -> float:
        return float(self._cumulative[-1])

    def below(self, scores: Floats) -> Floats:
        """The weight under each of these scores, with half of any that is level with it."""
        order, found = scores.argsort(), np.empty(len(scores))  # a search in order stays in cache
        ordered = scores[order]
        margins = compute_tie_margin(ordered)
        under = self.scores.searchsorted(ordered - margins, "left")
        up_to = self.scores.searchsorted(ordered + margins, "right")
        found[order] = (self._cumulative[under] + self._cumulative[up_to]) / 2
        return found

    def share_from(self, scores: Floats) -> Floats:
        """The share of the weight that is at or above each of these scores."""
        starts = self.scores.searchsorted(scores - compute_tie_margin(scores))
        return 1 - self._cumulative[starts] / self.weight


@dataclass(frozen=True)
class Ranking:
    """One class's log odds, on its own rows and on the others, in each fold."""

    positives: list[Distribution]
    negatives: list[Distribution]

    def __add__(self, other: Ranking) -> Ranking:
        return Ranking(
            [a + b for a, b in zip(self.positives, other.positives, strict=True)],
            [a + b for a, b in zip(self.negatives, other.negatives, strict=True)],
        )

    @property
    def _folds(self) -> list[tuple[Distribution, Distribution]]:
        folds = zip(self.positives, self.negatives, strict=True)
        return [(own, others) for own, others in folds if own.weight and others.weight]

    @cached_property
    def pairs(self) -> float:
        return sum(own.weight * others.weight for own, others in self._folds)

    @cached_property
    def area(self) -> float:
        in_order = sum(own.weights @ others.below(own.scores) for own, others in self._folds)
        return float(in_order / self.pairs) if self.pairs else np.nan

    def influence(self, fold: int, scores: Floats, is_positive: bool) -> Floats:
        """How much rows of weight one, with these scores, move the area."""
        if is_positive:
            others = self.negatives[fold]
            return (others.below(scores) - self.area * others.weight) / self.pairs
        others = self.positives[fold]
        return ((1 - self.area) * others.weight - others.below(scores)) / self.pairs

    def curve(self) -> tuple[Floats, Floats]:
        """False positive rates, and the true positive rate at each, averaged over the folds."""
        rates = np.linspace(0, 1, 1001)
        found = np.zeros(len(rates))
        for own, others in self._folds:
            cuts = np.union1d(own.scores, others.scores)[::-1]
            false, true = (np.append(0, side.share_from(cuts)) for side in (others, own))
            found += np.interp(rates, false, true) * own.weight * others.weight / self.pairs
        return np.append(0, rates), np.append(0, found)

    def pooled(self) -> tuple[Floats, Floats, Floats]:
        """The scores of all the folds, their weights, and 1 for each that is a positive's."""
        sides = [*self.positives, *self.negatives]
        scores = np.concatenate([side.scores for side in sides])
        n_positive = sum(len(side.scores) for side in self.positives)
        weights = np.concatenate([side.weights for side in sides])
        return scores, weights, (np.arange(len(scores)) < n_positive).astype(np.float64)


def log_odds(log_probs: Floats, k: int) -> Floats:
    """Those of one class, which keep apart the probabilities that round to 0 or 1."""
    own = log_probs[:, k]
    if log_probs.shape[1] == 2:
        return own - log_probs[:, 1 - k]
    is_likely = own > -0.7
    others = np.log1p(-np.exp(own.clip(max=-0.7)))
    others[is_likely] = np.logaddexp.reduce(np.delete(log_probs[is_likely], k, 1), axis=1)
    odds: Floats = own - others
    return odds
