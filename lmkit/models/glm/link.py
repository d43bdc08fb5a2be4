"""From a glm's linear predictor to its predictions, under any priors."""

from dataclasses import dataclass
from math import nan

import numpy as np
from scipy.special import expit

from lmkit.arrays import Floats
from lmkit.errors import counted, warn
from lmkit.models.regression.families import FAMILIES, LINKS


@dataclass(frozen=True)
class InverseLink:
    family: str
    link: str
    prior_shift: float = 0.0  # what the priors add to the log odds

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return LINKS[self.link].mean(eta)

    def log_odds(self, eta: Floats) -> Floats:
        """The log odds of the second class, under the priors."""
        if self.link != "logit":
            eta = LINKS["logit"].link(self.mean(eta).clip(1e-300, 1 - 1e-16))
        return eta + self.prior_shift

    def under_priors(self, eta: Floats) -> Floats:
        """The linear predictor that gives the probability under the priors."""
        if not self.prior_shift:
            return eta
        odds = self.log_odds(eta)
        return odds if self.link == "logit" else LINKS[self.link].link(LINKS["logit"].mean(odds))

    def mean_and_slope(self, eta: Floats) -> tuple[Floats, Floats]:
        means = self.mean(eta)
        slopes = LINKS[self.link].slope(eta, means)
        if not self.prior_shift:
            return means, slopes
        ratio = np.exp(self.prior_shift)
        return expit(self.log_odds(eta)), slopes * ratio / (1 + means * (ratio - 1)) ** 2

    def ends(self, eta: Floats, half_widths: Floats) -> tuple[Floats, Floats]:
        """An interval for the linear predictor, cut to where the family allows the mean."""
        bounds = FAMILIES[self.family].bounds
        if bounds[0] or self.link == "cauchit":
            return eta - half_widths, eta + half_widths
        with np.errstate(all="ignore"):
            low, high = np.sort(LINKS[self.link].link(np.array(bounds)))
        if (is_outside := np.maximum(low - eta, eta - high) > 1e-6 * np.abs(half_widths)).any():
            warn(
                f"the {self.link} link puts {counted(int(is_outside.sum()), 'mean')} outside the "
                f"{self.family} family's range, where the model cannot hold. The bounds are NaN."
            )
        eta = np.where(is_outside, nan, eta)
        return (eta - half_widths).clip(low, high), (eta + half_widths).clip(low, high)

    def mean_interval(self, means: Floats, half_widths: Floats) -> tuple[Floats, Floats]:
        link = LINKS[self.link]
        with np.errstate(all="ignore"):
            eta = link.link(means)
            half_widths = half_widths / link.slope(eta, means)
        ends = list(map(self.mean, self.ends(eta, half_widths)))
        return np.minimum(*ends), np.maximum(*ends)

    def population_means(self, eta: Floats, variances: Floats) -> Floats:
        """The mean response over a normal eta, and its derivatives in eta's mean and variance."""
        if self.link == "log":
            return np.outer([1, 1, 0.5], np.exp(eta + variances / 2))
        spreads, found = np.sqrt(variances).clip(1e-4), np.zeros((3, len(eta)))
        step = min(0.7, 0.7 / spreads.max())  # for the trapezoid rule, which converges very fast
        nodes = np.arange(-int(6 / step), int(6 / step) + 1) * step
        weights = np.exp(-(nodes**2) / 2)
        for node, weight in zip(nodes, weights / weights.sum(), strict=True):
            with np.errstate(over="ignore"):
                means, slopes = self.mean_and_slope(eta + node * spreads)
            found += weight * np.array([means, slopes, slopes * node / (2 * spreads)])
        return found
