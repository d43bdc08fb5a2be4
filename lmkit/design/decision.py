"""The one rule by which priors and losses turn probabilities into classes.

A fit gives the probability p[k] of each class among rows like its own, where the class has the
share s[k]. Where the classes occur with the priors q[k] instead, Bayes' rule makes that
proportional to p[k] q[k] / s[k]. If getting a true k wrong costs l[k], the expected loss is
least for the class with the largest p[k] l[k] q[k] / s[k]. The same factor l q / s is what a
misclassified row of that class adds to an estimate of the expected loss.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from lmkit.arrays import Floats, Ints


class PriorsAndLosses(NamedTuple):
    """Priors and losses by class. Without priors, the classes are as common as in the data."""

    priors: Floats | None
    losses: Floats

    def equals(self, other: PriorsAndLosses) -> bool:
        return all(map(np.array_equal, cast(Any, self), cast(Any, other), strict=True))

    def tilt(self, shares: Floats) -> Floats:
        """q / s, which is zero for a class that has no rows."""
        if self.priors is None:
            return np.ones(len(shares))
        return self.priors / np.where(shares > 0, shares, np.inf)

    def costs(self, shares: Floats) -> Floats:
        """l q / s: what a misclassified row of each class adds to the expected loss."""
        return self.losses * self.tilt(shares)

    def log_posterior(self, log_odds: Floats, shares: Floats) -> Floats:
        """Log probabilities under the priors, from the fit's own, known up to a constant a row."""
        tilted = np.add(log_odds, np.log(self.tilt(shares)), order="F")  # a row's sum is then quick
        tilted -= tilted.max(axis=1, keepdims=True)
        found: Floats = tilted - np.log(np.exp(tilted).sum(axis=1, keepdims=True))
        return found

    def decide(self, log_posterior: Floats, shares: Floats) -> Ints:
        """The class of least expected loss."""
        return most_likely(np.exp(log_posterior) * self.losses, shares)

    @property
    def are_given(self) -> bool:
        return self.priors is not None or bool((self.losses != 1).any())


def most_likely(weights: Floats, shares: Floats) -> Ints:
    """Each row's class of greatest weight. A tie goes to the commoner class, then to the first."""
    first, *rest = np.argsort(-shares, kind="stable").tolist()
    chosen, most = np.full(len(weights), first), weights[:, first]
    for k in rest:
        is_heavier = weights[:, k] > most * (1 + 1e-12)
        chosen, most = np.where(is_heavier, k, chosen), np.where(is_heavier, weights[:, k], most)
    return chosen
