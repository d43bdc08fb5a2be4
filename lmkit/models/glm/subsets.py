"""The likelihoods of a glm's submodels, for `step`, each fitted from a nearby linear predictor.

A search tries to add or drop the same terms at each step. A submodel usually starts from the
current model's fit. But if the same move changed the deviance last time by more than the current
model's deviance has changed since, the fit that the move led to then is the nearer start.
"""

from collections.abc import Sequence

import numpy as np

from lmkit.arrays import Floats
from lmkit.core.contract import Subset, SubsetLikelihoods
from lmkit.models.glm.irls import IrlsFit, irls
from lmkit.models.glm.maximum import maximise
from lmkit.models.glm.training import GeneralizedRegression


def subset_likelihoods(model: object) -> SubsetLikelihoods | None:
    """For a binomial or a Poisson, whose -2 log-likelihood is the deviance plus a constant."""
    if type(model) is not GeneralizedRegression or model.penalty or model.trouble:
        return None
    design, problem = model.data.design, model.problem
    is_plain = design.has_stable_coding and not (design.absorbed or model.data.scan)
    if not (is_plain and model.is_dispersion_known and problem.is_canonical):
        return None
    spans = dict(zip(model.data.terms, design.spans, strict=True))
    constant = -2 * model.likelihood().loglik - model.deviance
    # By the term added or dropped: the deviance before and after, and the coefficients after.
    moves: dict[frozenset[str], tuple[float, float, Floats]] = {}

    def columns_of(terms: Subset) -> list[int]:
        return sorted([0, *(j for term in terms for j in spans[term])])

    def fitted(terms: Subset, start: Floats) -> IrlsFit:
        own = problem.on_columns(columns_of(terms))
        fit = irls(own, start, polish=False)
        return fit if fit.converged else maximise(own)

    def likelihood(terms: Subset, current: Subset, here: IrlsFit) -> tuple[float, float]:
        key = frozenset(terms) ^ set(current)
        start, deviance = here.point.eta, here.point.deviance
        if last := moves.get(key):
            before, after, coef = last
            if abs(deviance - before) < abs(after - before):
                start = problem.with_offset(problem.matrix.times(coef))
        fit = fitted(terms, start)
        if len(key) == 1:
            coef = np.zeros(design.width)
            coef[columns_of(terms)] = fit.solution.coef
            moves[key] = deviance, fit.point.deviance, coef
        return constant + fit.point.deviance, fit.solution.basis.rank

    def likelihoods(current: Subset, others: Sequence[Subset]) -> list[tuple[float, float]]:
        here = fitted(current, model.link_values)
        return [likelihood(terms, current, here) for terms in others]

    return likelihoods
