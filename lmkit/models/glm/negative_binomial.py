"""The negative binomial family, whose variance is mu + mu^2 / theta, and the estimate of theta.

For a fixed theta it is a glm. For fixed means, the likelihood has one maximum in theta, which is
finite only if the squared residuals add up to more than the counts. The two are nearly orthogonal,
so taking turns between them converges quickly. As in R's `glm.nb`, the standard errors of each take
the other as known.

Under the log link each turn can be a single Newton step, from a rough fit or from a sample's. If
those settle, as they nearly always do, the full turns have only to confirm it.

The joint likelihood can have two maxima. A Poisson fit bends to pass through a count that dwarfs
the rest, and its residuals then show no overdispersion. So a fit with a large theta is compared
with one that starts from a small theta.
"""

from dataclasses import replace
from functools import cached_property, partial
from math import exp, inf, isinf, log, nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy import special

from lmkit.arrays import Floats
from lmkit.core.contract import Estimator
from lmkit.core.data import TrainingData
from lmkit.errors import warn
from lmkit.lazy import each, sampled, total
from lmkit.linalg.least_squares import least_squares
from lmkit.models.glm.irls import IrlsFit, irls, newton_step, refit_at
from lmkit.models.glm.maximum import maximise
from lmkit.models.glm.training import GeneralizedRegression
from lmkit.models.regression.families import LINKS, Family, Overall, negative_binomial
from lmkit.models.regression.problem import Problem, at_the_mean, evaluate_at, sample_of

_MOST_TURNS, _MOST_JOINT_STEPS, _SETTLED = 100, 12, 1e-8
_LARGE_THETA = 100
_NEGLIGIBLE = 1e-6  # of the variance, as a share of the Poisson's

NO_OVERDISPERSION = (
    "the counts vary no more than a Poisson's, so theta is infinite and this is the Poisson fit. "
    "Use family='poisson'."
)


class NegativeBinomialRegression(GeneralizedRegression):
    theta: float

    def __init__(self, estimator: Estimator, data: TrainingData) -> None:
        self.is_estimated = data.options["theta"] is None
        super().__init__(estimator, data)
        if isinf(self.theta) and not data.parent:
            warn(NO_OVERDISPERSION)

    def _choose_family(self, name: str) -> Family:
        family = super()._choose_family(name)
        self.theta = family.theta or inf
        return family

    def _maximise(self) -> IrlsFit:
        if not self.is_estimated:
            return super()._maximise()
        fit, self.theta = _fit_both(self._plain_problem)
        self.family = negative_binomial(self.theta)
        return fit

    @cached_property
    def theta_error(self) -> float:  # type: ignore[override]
        if isinf(self.theta) or not self.is_estimated:
            return nan
        found = total(_derivatives, self.problem.rows, self.link_values, self.theta)
        return sqrt(1 / found.information) if found.information > 0 else nan

    @property
    def n_parameters(self) -> float:
        return super().n_parameters + self.is_estimated

    @property
    def misfit(self) -> float:
        """Minus twice the log-likelihood, since deviances under different thetas do not compare."""
        return -2 * self.loglik.value

    @property
    def kind(self) -> str:
        return super().kind if self.is_estimated else f"{super().kind} with theta {self.theta:g}"


class _Derivatives(NamedTuple):
    """The first derivative of the log-likelihood in theta, and minus the second."""

    score: float
    information: float

    def step(self, theta: float) -> float:
        """Newton's step in the log of theta, limited to a length of 2."""
        curvature = theta * self.information - self.score
        return min(max(self.score / curvature, -2), 2) if curvature > 0 else np.sign(self.score) * 2


def _derivatives(problem: Problem, eta: Floats, theta: float) -> _Derivatives:
    y, weights, mu = _counted(problem, eta)
    if (top := y.max(initial=0)) < 1e4 + len(y) and ((whole := y.astype(np.intp)) == y).all():
        # The digamma's differences are then sums, which are quicker and lose no digits.
        beyond = np.bincount(whole, weights)[:0:-1].cumsum()[::-1]
        terms = 1 / (theta + np.arange(top))
        first, second = beyond @ terms, beyond @ terms**2
    else:
        first = weights @ (special.digamma(y + theta) - special.digamma(theta))
        second = weights @ (special.zeta(2, theta) - special.zeta(2, y + theta))
    inverse = 1 / (mu + theta)
    excess = (mu - y) * inverse
    score = first + weights @ (excess - np.log1p(mu / theta))
    return _Derivatives(float(score), float(second + weights @ (inverse * (excess - mu / theta))))


def _counted(problem: Problem, eta: Floats) -> tuple[Floats, Floats, Floats]:
    """The counts, weights and means of the rows that have weight."""
    if problem.weights is None:
        return problem.y, np.ones(len(eta)), problem.link.mean(eta)
    rows = problem.weights > 0
    return problem.y[rows], problem.weights[rows], problem.link.mean(eta[rows])


def _moments(problem: Problem, eta: Floats) -> Floats:
    y, weights, mu = _counted(problem, eta)
    return np.array([weights @ ((y - mu) ** 2 - y), weights @ mu**2, weights @ mu])


def _best_theta(problem: Problem, eta: Floats, theta: float) -> float:
    """The maximum-likelihood theta for these means, from a guess that may be infinite."""
    excess, squares, amount = total(_moments, problem.rows, eta)
    if isinf(theta):
        if excess <= _NEGLIGIBLE * amount:
            return inf
        theta = squares / excess
    low, high = -inf, inf
    for _ in range(_MOST_TURNS):
        found, here = total(_derivatives, problem.rows, eta, theta), log(theta)
        low, high = (here, high) if found.score > 0 else (low, here)
        ahead = here + found.step(theta)
        theta = exp(ahead if low <= ahead <= high else (low + high) / 2)
        if squares / theta < _NEGLIGIBLE * amount:
            return inf
        if abs(log(theta) - here) < 1e-6:  # which Newton's step has just squared
            break
    return theta


def _fit_both(problem: Problem) -> tuple[IrlsFit, float]:
    first = fit, theta = _take_turns(problem, *(_rough_fit(problem) or (None, inf)))
    if fit.converged and theta < _LARGE_THETA:
        return first
    second = other, smaller = _take_turns(problem, None, 1.0)
    if not other.converged or isinf(smaller):
        return first
    if not fit.converged:
        return second
    old, new = (total(_loglik, problem.rows, one.point.eta, own) for one, own in (first, second))
    return second if new > old + 1e-9 * abs(old) else first


def _loglik(problem: Problem, eta: Floats, theta: float) -> float:
    y, weights, mu = _counted(problem, eta)
    return negative_binomial(theta).loglik(y, mu, weights, Overall(nan, len(y), nan))


def _take_turns(problem: Problem, eta: Floats | None, theta: float) -> tuple[IrlsFit, float]:
    last = inf
    for _ in range(_MOST_TURNS):
        fit = _fit_means(problem, eta, theta)
        if fit.point.deviance == inf:
            break
        eta, better = fit.point.eta, _best_theta(problem, fit.point.eta, theta)
        change, size = abs(1 / better - 1 / theta), max(1 / theta, 1e-3)
        # Changes that stop shrinking are rounding.
        if change < _SETTLED * size or last / 2 < change < 1e-5 * size:
            return fit, theta
        theta, last = better, change
    return fit._replace(converged=False), theta


def _fit_means(problem: Problem, eta: Floats | None, theta: float) -> IrlsFit:
    """With a long tail, Fisher scoring can swing about the maximum where Newton's steps do not."""
    problem = replace(problem, family=negative_binomial(theta))
    fit = maximise(problem, eta)
    if fit.converged or isinf(theta) or problem.link is not LINKS["log"]:
        return fit
    found = irls(replace(problem, information=partial(_information, theta)), at_the_mean(problem))
    return refit_at(problem, found) if found.converged else fit


def _rough_fit(problem: Problem, tolerance: float = 1e-7) -> tuple[Floats, float] | None:
    """The linear predictor and theta after Newton's steps in each by turns, if those settle."""
    if problem.link is not LINKS["log"] or (start := _start(problem)) is None:
        return None
    eta, theta = start
    for _ in range(_MOST_JOINT_STEPS):
        own = replace(
            problem, family=negative_binomial(theta), information=partial(_information, theta)
        )
        if (stepped := newton_step(own, eta)) is None:
            return None
        size, eta = np.abs(sampled(stepped) - sampled(eta)).max(), stepped
        if size > 5:
            return None
        moved = total(_derivatives, problem.rows, eta, theta).step(theta)
        theta *= exp(moved)
        if max(abs(moved), size / 100) < tolerance:
            return eta, theta
    return None


def _start(problem: Problem) -> tuple[Floats, float] | None:
    """A starting linear predictor and theta, from a sample's fit or else from the Poisson's."""
    sample = sample_of(problem, 30_000)
    rough = sample and _rough_fit(sample, 1e-2)
    if sample and rough:
        solution = least_squares(
            sample.matrix, rough[0] - (0 if sample.offset is None else sample.offset)
        )
        if solution.basis.rank == sample.matrix.n_columns:
            solution = replace(solution, residuals=np.empty(0))
            return problem.with_offset(each(solution.predict, problem.matrix)), rough[1]
    eta: Floats | None = each(np.log, each(np.add, problem.y, 0.5))
    for _ in range(2):
        eta = None if eta is None else newton_step(problem, eta)
    if eta is None or evaluate_at(problem, eta).deviance == inf:
        return None
    theta = _best_theta(problem, eta, inf)
    return None if isinf(theta) else (eta, theta)


def _information(theta: float, y: Floats, mu: Floats) -> Floats:
    """Minus the second derivative of a row's log-likelihood by its linear predictor."""
    return theta * mu * (y + theta) / (mu + theta) ** 2
