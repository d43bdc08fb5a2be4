"""The distributions and links of generalised linear models."""

from collections.abc import Callable
from math import inf, log, nan, pi
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from lmkit.arrays import EPSILON, Floats
from lmkit.distributions import normal_loglik, sum_of_logs

type Curve = Callable[[Floats], Floats]


class Link(NamedTuple):
    """eta = link(mu). `slope` is d mu / d eta, given both. Means stay inside their bounds."""

    link: Curve
    mean: Curve
    slope: Callable[[Floats, Floats], Floats]

    def __reduce__(self) -> tuple[Any, ...]:
        return _listed, (next(name for name, link in LINKS.items() if link is self),)


class Overall(NamedTuple):
    """What the likelihood of some rows needs to know of the whole fit."""

    deviance: float
    n_rows: int
    weight: float


def _listed(name: str) -> Any:
    """Links and families hold lambdas, so they are pickled by name."""
    return LINKS.get(name) or FAMILIES[name]


def _share(values: Floats) -> Floats:
    return values.clip(EPSILON, 1 - EPSILON, out=values)


def _positive(values: Floats) -> Floats:
    return values.clip(EPSILON, None, out=values)


LINKS = {
    "logit": Link(
        lambda mu: np.log(mu / (1 - mu)),
        lambda eta: _share(1 / (1 + np.exp(-eta))),
        lambda eta, mu: mu * (1 - mu),
    ),
    "probit": Link(
        special.ndtri,
        lambda eta: _share(special.ndtr(eta)),
        lambda eta, mu: _positive(np.exp(-eta * eta / 2) / (2 * pi) ** 0.5),
    ),
    "cloglog": Link(
        lambda mu: np.log(-np.log1p(-mu)),
        lambda eta: _share(-np.expm1(-np.exp(eta))),
        lambda eta, mu: _positive(np.exp(eta - np.exp(eta))),
    ),
    "cauchit": Link(
        lambda mu: np.tan(pi * (mu - 0.5)),
        lambda eta: _share(np.arctan2(1, -eta) / pi),
        lambda eta, mu: 1 / (pi * (1 + eta * eta)),
    ),
    "log": Link(np.log, lambda eta: np.exp(eta).clip(1e-140), lambda eta, mu: mu),
    "identity": Link(np.copy, np.copy, lambda eta, mu: np.ones_like(eta)),
    "inverse": Link(np.reciprocal, np.reciprocal, lambda eta, mu: -mu * mu),
    "1/mu^2": Link(lambda mu: mu**-2.0, lambda eta: eta**-0.5, lambda eta, mu: -(mu**3) / 2),
    "sqrt": Link(np.sqrt, lambda eta: eta * np.abs(eta), lambda eta, mu: 2 * eta),
}


class Family(NamedTuple):
    """`unit_deviance` takes y and mu. `loglik` takes those, the weights and `Overall`."""

    name: str  # as R prints it
    links: tuple[str, ...]  # the default first
    bounds: tuple[float, float]  # which the mean stays within
    variance: Curve
    unit_deviance: Callable[[Floats, Floats], Floats]
    start: Callable[[Floats, Floats | float], Floats]
    loglik: Callable[[Floats, Floats, Floats, Overall], float]
    is_dispersion_known: bool = False
    theta: float | None = None  # of a negative binomial

    @property
    def is_binomial(self) -> bool:
        """Whether it is the binomial or the quasibinomial."""
        return self.bounds[1] == 1

    def __reduce__(self) -> tuple[Any, ...]:
        if self.theta:
            return negative_binomial, (self.theta,)
        return _listed, (self.name.lower().replace(".", "_"),)

    def weighted_variances(self, mu: Floats, weights: Floats | None) -> Floats:
        """Each response's variance, up to the dispersion. A weight of zero is taken as one."""
        return self.variance(mu) / (1.0 if weights is None else np.where(weights > 0, weights, 1))

    def residuals(self, y: Floats, mu: Floats, weights: Any) -> tuple[Floats, Floats]:
        """The Pearson residuals and the deviance residuals."""
        if weights is None:
            weights = 1.0
        else:  # the mean of a row of no weight can be out of range
            mu = np.where(weights > 0, mu, 0.5)
        sizes = np.sqrt(weights * self.unit_deviance(y, mu).clip(0))
        return (y - mu) * np.sqrt(weights / self.variance(mu)), np.copysign(sizes, y - mu)


def _relative_entropy(a: Floats, b: Floats) -> Floats:
    """a log(a / b), which is 0 where a is. It is several times faster than `special.rel_entr`."""
    found: Floats = a * np.log((a + (a == 0)) / b)
    return found


def _binomial_deviance(y: Floats, mu: Floats) -> Floats:
    if (y * y == y).all():
        return -2 * np.log(np.abs(1 - y - mu))
    return 2 * (_relative_entropy(y, mu) + _relative_entropy(1 - y, 1 - mu))


def binomial_loglik(y: Floats, mu: Floats, trials: Floats, repeats: Floats | float = 1.0) -> float:
    hits, trials = np.round(trials * y), np.round(trials)
    terms = hits * np.log(mu) + (trials - hits) * np.log1p(-mu)
    if (trials > 1).any():
        terms -= np.log1p(trials) + special.betaln(hits + 1, trials - hits + 1)
    return float(np.sum(repeats * terms))


def _poisson_loglik(y: Floats, mu: Floats, weights: Floats, _: Overall) -> float:
    return nan if (y % 1).any() else float(weights @ (y * np.log(mu) - mu - special.gammaln(y + 1)))


def _gamma_loglik(y: Floats, mu: Floats, weights: Floats, fit: Overall) -> float:
    if fit.deviance <= 0:
        return inf
    shape = fit.weight / fit.deviance
    scaled = shape * y / mu
    return float(weights @ (shape * np.log(scaled) - scaled - np.log(y) - special.gammaln(shape)))


def _inverse_gaussian_loglik(y: Floats, mu: Floats, weights: Floats, fit: Overall) -> float:
    if fit.deviance <= 0:
        return inf
    return -float(weights @ (log(2 * pi * fit.deviance / fit.weight) + 1 + 3 * np.log(y))) / 2


_BINOMIAL = Family(
    "binomial",
    ("logit", "probit", "cloglog", "cauchit", "log", "identity"),
    (0.0, 1.0),
    lambda mu: mu * (1 - mu),
    _binomial_deviance,
    lambda y, weights: (weights * y + 0.5) / (weights + 1),
    lambda y, mu, weights, _: binomial_loglik(y, mu, weights),
    is_dispersion_known=True,
)
_POISSON = Family(
    "poisson",
    ("log", "identity", "sqrt"),
    (0.0, inf),
    lambda mu: mu,
    lambda y, mu: 2 * (_relative_entropy(y, mu) - (y - mu)),
    lambda y, weights: y + 0.1,
    _poisson_loglik,
    is_dispersion_known=True,
)


def negative_binomial(theta: float) -> Family:
    """With an infinite theta, it is the Poisson."""
    if theta == inf:
        return _POISSON

    def unit_deviance(y: Floats, mu: Floats) -> Floats:
        # The log of (y + theta) / (mu + theta), in a form that loses no digit on either side.
        residuals = y - mu
        sizes = np.log1p(np.abs(residuals) / (np.minimum(y, mu) + theta))
        log_ratio: Floats = np.copysign(sizes, residuals)
        return 2 * (_relative_entropy(y, mu) - (y + theta) * log_ratio)

    def loglik(y: Floats, mu: Floats, weights: Floats, _: Overall) -> float:
        ways = -special.betaln(y + 1, theta) - np.log(y + theta)
        return float(weights @ (ways - theta * np.log1p(mu / theta) - y * np.log1p(theta / mu)))

    return _POISSON._replace(
        name=f"Negative Binomial({round(theta, 4):.15g})",
        variance=lambda mu: mu + mu * mu / theta,
        unit_deviance=unit_deviance,
        loglik=loglik,
        theta=theta,
    )


def _quasi(family: Family) -> Family:
    return family._replace(
        name=f"quasi{family.name}", loglik=lambda *_: nan, is_dispersion_known=False
    )


FAMILIES = {
    "binomial": _BINOMIAL,
    "poisson": _POISSON,
    "gamma": Family(
        "Gamma",
        ("inverse", "log", "identity"),
        (0.0, inf),
        np.square,
        lambda y, mu: 2 * ((y - mu) / mu - np.log(y / mu)),
        lambda y, weights: y,
        _gamma_loglik,
    ),
    "gaussian": Family(
        "gaussian",
        ("identity", "log", "inverse"),
        (-inf, inf),
        np.ones_like,
        lambda y, mu: (y - mu) ** 2,
        lambda y, weights: y,
        lambda y, mu, weights, fit: normal_loglik(
            len(y), sum_of_logs(weights), fit.deviance * len(y) / fit.n_rows
        ),
    ),
    "inverse_gaussian": Family(
        "inverse.gaussian",
        ("1/mu^2", "inverse", "log", "identity"),
        (0.0, inf),
        lambda mu: mu**3,
        lambda y, mu: ((y - mu) / mu) ** 2 / y,
        lambda y, weights: y,
        _inverse_gaussian_loglik,
    ),
    "negative_binomial": _POISSON,  # until its theta is known
    "quasibinomial": _quasi(_BINOMIAL),
    "quasipoisson": _quasi(_POISSON),
}
