"""Rows that a glm can fit perfectly, and the coefficients that then have no finite estimate."""

from operator import itemgetter

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.core.data import TrainingData
from lmkit.design.inputs import plain_predictors
from lmkit.lazy import each, is_lazy, needs_memory, total
from lmkit.linalg.least_squares import decompose
from lmkit.models.glm.irls import IrlsFit
from lmkit.models.regression.problem import Problem, typical_sizes
from lmkit.models.regression.training import Separation


def find_separation(problem: Problem, fit: IrlsFit) -> Separation | None:
    """Whether the likelihood goes on rising as some coefficients go to infinity.

    If it does, the deviance has settled but some rows are still moving towards a response at
    the edge of its range. The coefficients at fault are those that the other rows leave free.
    """
    if fit.last_step is None or problem.absorbed:
        return None
    found = _sorted_rows(problem, fit)
    n_moving, n_perfect, n_rest = total(itemgetter(0), found)
    if not n_moving:
        return None
    kept, columns = fit.solution.basis.kept, np.zeros(len(fit.solution.coef), dtype=bool)
    columns[kept] = True
    if n_rest:
        free = problem.on_columns(kept.tolist())
        basis = decompose(free.matrix, problem.y, each(itemgetter(1), found), free.precision)[0]
        columns[kept] = basis.relations.any(axis=1)
    return Separation(int(n_perfect), columns, not n_rest) if columns.any() else None


def perfect_rows(problem: Problem, fit: IrlsFit) -> Ints | None:
    """The rows that are fitted perfectly under separation, or None. It needs rows in memory."""
    if fit.last_step is None:
        return None
    found = _sorted_rows(problem, fit)
    if not total(itemgetter(0), found)[0]:
        return None
    if is_lazy(found):
        raise needs_memory("dropping the rows that can be fitted perfectly")
    has_weight = True if problem.weights is None else problem.weights > 0
    return np.flatnonzero((found[1] == 0) & has_weight)


def imperfect_rows(problem: Problem, fit: IrlsFit) -> Floats:
    """For a fit that was still moving, 1 for each row that it does not fit perfectly, else 0."""
    weights: Floats = each(itemgetter(1), _sorted_rows(problem, fit))
    return weights


def _sorted_rows(problem: Problem, fit: IrlsFit) -> tuple[Ints, Floats]:
    assert fit.last_step is not None
    unit = 1.0 if problem.family.is_binomial else typical_sizes(problem)[0]
    return each(_sort_rows, problem.rows, fit.point.eta, fit.last_step, unit)


def _sort_rows(problem: Problem, eta: Floats, step: Floats, unit: float) -> tuple[Ints, Floats]:
    """Counts of rows still moving, fitted perfectly, and neither, and an indicator of the last."""
    low, high = problem.family.bounds
    counted = np.ones(len(problem.y), bool) if problem.weights is None else problem.weights > 0
    outward = ((problem.y == high) * 1.0 - (problem.y == low)) * counted
    with np.errstate(over="ignore"):
        distance = np.abs(problem.y - problem.link.mean(eta)) / unit
    moving = (outward * step > 0.01) & (distance < 0.05)
    perfect = moving | ((outward != 0) & (distance < 1e-8))
    rest = counted & ~perfect
    return np.sum([moving, perfect, rest], axis=1), rest * 1.0


def separation_message(separation: Separation, data: TrainingData, y: Floats, remedy: str) -> str:
    design = data.design
    if not data.scan and np.ptp(y[data.counted]) == 0:
        return f"complete separation: {data.response.name} never varies, so no fit is finite."
    spans = zip(data.terms, design.spans, strict=True)
    terms = [label for label, span in spans if separation.columns[span].any()]
    if separation.is_complete and not data.scan:
        terms = _separating_alone(data, y) or terms
    names = [design.names[j] for j in np.flatnonzero(separation.columns)]
    return separation.message(terms, names, f"Use {remedy}, or merge levels.")


def _separating_alone(data: TrainingData, y: Floats) -> list[str]:
    found, is_second = [], y[data.counted] > 0
    for name, values in plain_predictors(data.design, data.frame).items():
        if isinstance(values, np.ndarray) and is_second.any() and not is_second.all():
            a, b = values[data.counted][is_second], values[data.counted][~is_second]
            if a.min() > b.max() or b.min() > a.max():
                found.append(name)
    return found
