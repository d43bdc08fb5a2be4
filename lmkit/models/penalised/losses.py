"""What a penalised fit needs to know of its rows: their deviance, scores and information."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from lmkit.arrays import Floats, Ints
from lmkit.linalg.matrix import Matrix
from lmkit.models.regression.families import FAMILIES
from lmkit.models.regression.problem import Problem, working_values


@dataclass(frozen=True)
class ClassProblem:
    """A multinomial with a linear predictor for every class. `y` has a share of each, by row."""

    n_rows: int
    matrix: Matrix
    y: Floats
    weights: Floats | None

    def take(self, rows: Ints | slice) -> ClassProblem:
        weights = None if self.weights is None else self.weights[rows]
        matrix = self.matrix.take(rows)
        return ClassProblem(matrix.n_rows, matrix, self.y[rows], weights)


type AnyProblem = Problem | ClassProblem


class State(NamedTuple):
    """The information between linear predictors k and m is weights * (k == m) - weights * probs[m].

    Each has a line for each linear predictor, and a glm has no `probs`.
    """

    deviance: float
    scores: Floats
    weights: Floats
    probs: Floats | None = None


def is_least_squares(problem: AnyProblem) -> bool:
    return (
        isinstance(problem, Problem)
        and problem.family is FAMILIES["gaussian"]
        and problem.is_canonical
    )


def row_weights(problem: AnyProblem) -> Floats:
    return np.ones(len(problem.y)) if problem.weights is None else problem.weights


def without_matrix(problem: AnyProblem) -> AnyProblem:
    """The problem with no columns, whose rows are cheap to take."""
    return replace(problem, matrix=Matrix(problem.n_rows, []))


def state_at(problem: AnyProblem, eta: Floats) -> State:
    """The state at these linear predictors, to which any offset is still to be added."""
    given = row_weights(problem)
    if isinstance(problem, ClassProblem):
        logs, shares = eta - eta.max(axis=0), problem.y.T
        logs -= np.log(np.exp(logs).sum(axis=0))
        probs = np.exp(logs)
        deviance = 2 * given @ (xlogy(shares, shares) - shares * logs).sum(axis=0)
        return State(float(deviance), (shares - probs) * given, probs * given, probs)
    own = problem.with_offset(eta[0])
    if is_least_squares(problem):
        scores = (residuals := problem.y - own) * given
        return State(float(scores @ residuals), scores[None], given[None])
    residuals, weights, deviance = working_values(problem, own)
    return State(deviance, (residuals * weights)[None], weights[None])
