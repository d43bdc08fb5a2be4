"""The maximum of a concave log-likelihood, by Newton's method.

With g the gradient and H the information, the step is s = H^-1 g, and the decrement g's is twice
what it should gain. At a maximum both vanish. Under separation the decrement falls to nothing while
the steps keep their length, and the information vanishes in their direction.

H costs far more than g. So a large fit starts from the fit to a sample, and goes on by BFGS from
the sample's information. Newton's method then needs H just once, where the standard errors need it
too.
"""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats
from lmkit.lazy import is_lazy, sampled, total
from lmkit.models.categorical.likelihood import CategoricalLikelihood, Observations, Sums

type Evaluate = Callable[[Floats, bool], Sums]  # from the parameters, and whether H is wanted

_MOST_ITERATIONS, _MOST_HALVINGS, _MOST_QUICK_STEPS = 200, 40, 30
_SETTLED = 1e-16  # the decrement per unit of weight, at which linear predictors are right to 1e-8
_FLAT, _MOVING = 1e-11, 1e-4  # a decrement and a step's square, per row of average weight
_FEWEST_TO_SAMPLE, _EVERY = 30_000, 17  # a prime, so as not to fall in step with the data


class Maximum(NamedTuple):
    parameters: Floats
    loglik: float
    information: Floats
    converged: bool
    is_separated: bool = False


def maximise(
    likelihood: CategoricalLikelihood, rows: Observations, start: Floats, weight: float, n_rows: int
) -> Maximum:
    def evaluate(parameters: Floats, with_information: bool) -> Sums:
        return total(likelihood.sums, rows, parameters, with_information)

    in_memory = sampled(rows)
    if n_rows >= max(_FEWEST_TO_SAMPLE, 100 * len(start)):
        step = 1 if is_lazy(rows) else min(_EVERY, n_rows // (30 * len(start)))
        rough = _on_sample(likelihood, in_memory.take(slice(0, None, step)), start, weight)
        if rough is not None:
            near = rough.parameters
            if not is_lazy(rows):  # or else a pass costs more than its arithmetic
                near = _by_gradients(evaluate, rough, _SETTLED * weight)
            found = newton(evaluate, near, weight, weight / n_rows)
            if found.converged or found.is_separated:  # an outlier not in the sample can stop it
                return found
    return newton(evaluate, start, weight, weight / n_rows)


def newton(evaluate: Evaluate, start: Floats, weight: float, unit: float) -> Maximum:
    """Newton's method. `weight` is the rows' total weight, and `unit` is their mean weight."""
    parameters, sums, last = start, evaluate(start, True), inf
    for _ in range(_MOST_ITERATIONS if sums.loglik > -inf else 0):
        step = _solve(sums.information, sums.gradient)
        decrement, is_moving = float(step @ sums.gradient), step @ step > _MOVING * unit
        if is_moving and decrement < _FLAT * unit and decrement > 0.05 * last:
            return Maximum(parameters, sums.loglik, sums.information, False, True)
        is_rounding = last / 2 < decrement < 1e4 * _SETTLED * weight
        if not is_moving and (decrement < _SETTLED * weight or is_rounding):
            return Maximum(parameters + step, sums.loglik, sums.information, True)
        if (found := _advance(evaluate, parameters, sums, step, with_information=True)) is None:
            break
        (parameters, sums), last = found, decrement
    return Maximum(parameters, sums.loglik, sums.information, False)


def _solve(information: Floats, gradient: Floats) -> Floats:
    # A direction whose information is lost in rounding takes a short step, and not a huge one.
    floor = 1e-15 * information.diagonal().max(initial=0)
    floor += 1e-30 * np.abs(gradient).max(initial=0) + 1e-300
    return np.linalg.solve(information + floor * np.eye(len(gradient)), gradient).astype(np.float64)


def _advance(
    evaluate: Evaluate, parameters: Floats, sums: Sums, step: Floats, *, with_information: bool
) -> tuple[Floats, Sums] | None:
    """Take the step, halved until the log-likelihood does not fall, or else give None."""
    for halvings in range(_MOST_HALVINGS):
        ahead = parameters + step / 2**halvings
        if (found := evaluate(ahead, with_information)).loglik >= sums.loglik * (1 + 1e-12) - 1e-13:
            return ahead, found
    return None


def _on_sample(
    likelihood: CategoricalLikelihood, sample: Observations, start: Floats, weight: float
) -> Maximum | None:
    """A rough fit, with information on the scale of all rows."""
    if not (own := float(sample.weights.sum())):
        return None
    sample, pull = sample.weighted(np.array(weight / own)), 1e-3

    def evaluate(parameters: Floats, with_information: bool) -> Sums:
        # A slight pull to the start holds a rare level that the sample lacks or separates.
        loglik, gradient, information = likelihood.sums(sample, parameters, True)
        away = parameters - start
        pulled = information + pull * np.eye(len(away))
        return Sums(loglik - pull * float(away @ away) / 2, gradient - pull * away, pulled)

    found = newton(evaluate, start, 1e12 * weight, 1e6 * weight)  # with loose tolerances
    return found if found.converged else None


def _by_gradients(evaluate: Evaluate, rough: Maximum, tolerance: float) -> Floats:
    parameters, inverse = rough.parameters, np.linalg.inv(rough.information)
    sums = evaluate(parameters, False)
    for _ in range(_MOST_QUICK_STEPS):
        step = inverse @ sums.gradient
        if step @ sums.gradient < 2 * tolerance:  # so that one more step is well within it
            return np.asarray(parameters + step)
        if (found := _advance(evaluate, parameters, sums, step, with_information=False)) is None:
            break
        step, change = found[0] - parameters, sums.gradient - found[1].gradient
        if (curvature := step @ change) > 0:
            moved = np.outer(inverse @ change, step) / curvature
            scale = (1 + change @ inverse @ change / curvature) / curvature
            inverse += scale * np.outer(step, step) - moved - moved.T
        parameters, sums = found
    return parameters
