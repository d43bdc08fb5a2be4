"""The maximum of a glm's likelihood, in the two cases where IRLS stalls short of it.

A row with a wild predictor, once it is fitted perfectly, gains nothing more but still has the most
weight, and lets the slope grow only a little at each step. The rest are fitted without it.

Under the identity link, or the log link of a probability, the maximum can lie on the edge of the
mean's range. Fisher scoring then halves its steps against that edge, and stalls where it touches.

Moving each response a little inward, by e, adds e times the log of each mean's distance from the
edge to the likelihood. That is the barrier of an interior-point method. These likelihoods are
concave, so Newton's steps follow its maximum to the true one as e shrinks. They need the observed
information, which near the edge is far from the expected.
"""

from dataclasses import replace
from functools import partial
from math import inf

import numpy as np

from lmkit.arrays import Floats
from lmkit.lazy import each, extremes, total, widest
from lmkit.models.glm.irls import IrlsFit, irls, refit_at
from lmkit.models.glm.separation import find_separation, imperfect_rows
from lmkit.models.regression.families import LINKS
from lmkit.models.regression.problem import Problem, at_the_mean, evaluate_at, typical_sizes

_BARRIERS = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10)


def maximise(problem: Problem, start: Floats | None = None) -> IrlsFit:
    fit, link = irls(problem, start), edge_link(problem)
    if link is not None and (not (fit.converged and fit.is_polished) or is_at_edge(problem, fit)):
        return _along_barrier(problem, fit, link)
    if not fit.converged and start is None:  # huge weights put the usual start far out
        again = irls(problem, at_the_mean(problem))
        fit = again if again.point.deviance < fit.point.deviance else fit
    is_plain = not (problem.firth or problem.absorbed)
    if is_plain and fit.last_step is not None and not find_separation(problem, fit):
        return _without_perfect_rows(problem, fit)
    return fit


def _without_perfect_rows(problem: Problem, fit: IrlsFit) -> IrlsFit:
    rest = imperfect_rows(problem, fit)
    weights = rest if problem.weights is None else each(np.multiply, rest, problem.weights)
    found = irls(replace(problem, weights=weights), fit.point.eta)
    # The new fit is accepted only if those rows are still fitted perfectly.
    excess = evaluate_at(problem, found.point.eta).deviance - found.point.deviance
    return found._replace(iterations=fit.iterations) if excess <= 1e-9 * fit.point.deviance else fit


def with_barrier(problem: Problem, link: str, barrier: float) -> Problem:
    is_share = problem.family.is_binomial
    typical = min(typical_sizes(problem)[0], 1) if is_share else typical_sizes(problem)[0]
    # A log link has no edge below, and must stay free to show separation there.
    low = 0.0 if link == "log" else barrier * typical
    y = each(_moved_inward, problem.y, low, barrier if is_share else 0.0)
    return replace(problem, y=y, information=partial(_observed_information, link, is_share))


def _along_barrier(problem: Problem, fit: IrlsFit, link: str) -> IrlsFit:
    eta = None
    for barrier in _BARRIERS:
        along = irls(with_barrier(problem, link, barrier), eta)
        if along.point.deviance == inf:
            return fit._replace(converged=False)
        eta = along.point.eta
    found = refit_at(problem, along)
    is_better = found.converged and found.point.deviance <= fit.point.deviance * (1 + 1e-7) + 1e-9
    return found._replace(iterations=fit.iterations) if is_better else fit._replace(converged=False)


def is_at_edge(problem: Problem, fit: IrlsFit) -> bool:
    """Whether some mean has reached an end of its range, under a link that lets it."""
    if (link := edge_link(problem)) is None:
        return False
    ends = total(_counted_extremes, fit.point.eta, problem.weights, merge=widest)
    least, most = problem.link.mean(np.array(ends))
    return bool((link != "log" and least < 1e-7 * most) or most > problem.family.bounds[1] - 1e-7)


def edge_link(problem: Problem) -> str | None:
    links = ("identity", "log") if problem.family.is_binomial else ("identity", "sqrt")
    has_edge = problem.family.name.endswith(("binomial", "poisson"))
    return next((name for name in links if has_edge and problem.link is LINKS[name]), None)


def _counted_extremes(values: Floats, weights: Floats | None) -> tuple[float, float]:
    return extremes(values if weights is None else values[weights > 0])


def _moved_inward(y: Floats, low: float, high: float) -> Floats:
    return low + y * (1 - high - low * bool(high))


def _observed_information(link: str, is_share: bool, y: Floats, mu: Floats) -> Floats:
    """Minus the second derivative of a row's log-likelihood by its linear predictor."""
    if link == "sqrt":
        return 2 * y / mu + 2
    if link == "log":
        return (1 - y) * mu / (1 - mu) ** 2
    return y / mu**2 + (1 - y) / (1 - mu) ** 2 if is_share else y / mu**2
