"""The best cut points for a score, found exactly.

Sort the scores. Calling a row the second class, in place of the first, saves its cost if it is
of that class and spends its cost if not. So the loss of a cut between each two scores is a running
sum, and the best one is its minimum. Giving one class a band of scores saves the difference of the
running sum at its two ends, so the best band ends where the sum is furthest above its running
minimum.

The scores must be held out, but plain leave-one-out scores will not do. Leaving a row out lowers
its score by e h, for its left-out residual e and its leverage h. Part of that moves every score
alike, or in proportion, and a cut on that fit would move with them. It is e g, where g is the row's
leverage in a regression on the score alone. When a few extreme scores crowd the others together,
that part alone can turn the classes' order round. So it is added back.
"""

from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.lazy import each, total
from lmkit.ties import compute_tie_margin, is_above


class Band(NamedTuple):
    """Scores above `lower`, up to `upper`, get the class `inside`, and the rest get the other."""

    lower: float
    upper: float = np.inf
    inside: int = 1

    def classify(self, scores: Floats) -> Ints:
        within = is_above(scores, self.lower) & ~is_above(scores, self.upper)
        return np.where(within, self.inside, 1 - self.inside)


class LossCurve(NamedTuple):
    """Every distinct cut, from below all scores to above them, with its loss."""

    cuts: Floats
    losses: Floats
    gaps: Floats  # the distance between the two scores around each cut
    scores: Floats  # the distinct ones, which lie between the cuts

    @property
    def _tolerance(self) -> float:
        """Losses this close are equal."""
        return 1e-12 * float(self.losses.max())

    def at(self, cuts: Floats) -> Floats:
        """The loss of any cuts."""
        return self.losses[self.scores.searchsorted(cuts + compute_tie_margin(cuts), "right")]

    def best_cut(self) -> Band:
        return Band(float(self.cuts[self._widest(self.losses)]))

    def best_band(self) -> Band:
        """The best pair of cuts, around either class. The upper is infinite if it does not help."""
        band, least = self.best_cut(), float(self.losses.min())
        for inside, sums in ((1, self.losses), (0, -self.losses)):
            totals = np.minimum.accumulate(sums) - sums + self.losses[-1 if inside else 0]
            if totals.min() < least - self._tolerance:
                upper = self._widest(totals)
                lower = self._widest(sums[: upper + 1])
                band = Band(float(self.cuts[lower]), float(self.cuts[upper]), inside)
                least = float(totals.min())
        return band

    def _widest(self, losses: Floats) -> int:
        """Of the cuts with the least loss, that in the widest gap."""
        tied = np.flatnonzero(losses <= losses.min() + self._tolerance)
        return int(tied[self.gaps[tied].argmax()])


def loss_curve(
    scores: Floats, classes: Ints, costs: Floats, weights: Floats | None = None
) -> LossCurve:
    """`costs` has the cost of misclassifying a row of class 0, and of class 1."""
    order = np.argsort(scores)
    order = order if weights is None else order[weights[order] > 0]
    scores, weights = scores[order], np.ones(len(order)) if weights is None else weights[order]
    # The midpoint of a gap must tie with neither of the scores around it.
    ends = np.flatnonzero(np.diff(scores) > 4 * compute_tie_margin(scores[1:])) + 1
    below = np.concatenate([[0], ends, [len(scores)]])
    firsts, seconds = (
        np.append(0, np.cumsum(weights * (classes[order] == k)))[below] for k in (0, 1)
    )
    losses = seconds * costs[1] + (firsts[-1] - firsts) * costs[0]
    cuts = np.concatenate([[-np.inf], (scores[ends - 1] + scores[ends]) / 2, [np.inf]])
    gaps = np.concatenate([[0], scores[ends] - scores[ends - 1], [0]])
    return LossCurve(cuts, losses / weights.sum(), gaps, scores[below[:-1]])


def on_one_scale(
    scores: Floats, residuals: Floats, left_out: Floats, weights: Floats | None = None
) -> Floats:
    """Leave-one-out scores on the scale of the whole fit, given its scores and their residuals."""
    weight, first, second = total(_moments, scores, weights)
    mean = first / weight
    spread = second - first * mean
    spread = spread if spread > 1e-13 * second else np.inf
    return each(_rescaled, scores, residuals, left_out, weights, weight, mean, spread)


def _moments(scores: Floats, weights: Floats | None) -> tuple[float, float, float]:
    weights = np.ones(len(scores)) if weights is None else weights
    return float(weights.sum()), float(weights @ scores), float(weights @ scores**2)


def _rescaled(
    scores: Floats, residuals: Floats, left_out: Floats, weights: Floats | None, *moments: float
) -> Floats:
    (weight, mean, spread), change = moments, scores - left_out
    leverage = (1 / weight + (scores - mean) ** 2 / spread) * (1.0 if weights is None else weights)
    # Under a penalty g can pass h, and no more than the whole change is added back.
    returned = np.minimum(np.abs(change), np.abs(residuals + change) * leverage)
    found: Floats = left_out + np.copysign(returned, change)
    return found
