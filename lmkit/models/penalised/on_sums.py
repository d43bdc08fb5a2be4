"""Penalised fits from cross-products alone, for many rows, which may be in partitions.

One pass expands each fold's deviance to second order, and the fit without a fold uses the total
less that fold's own. For least squares that is exact, and one pass serves every strength. Other
families are expanded again whenever the fit to all rows has moved. With many rows for each
coefficient, a fold's fit lies so near that one that the expansion is as good as the rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.lazy import each, sampled, total, whole
from lmkit.linalg.centring import choose_centring
from lmkit.linalg.crossproducts import cross_products, transposed_times
from lmkit.linalg.matrix import Matrix
from lmkit.linalg.ridge import Ridge, moments
from lmkit.models.penalised.descent import descend
from lmkit.models.penalised.engine import Engine, Shape
from lmkit.models.penalised.losses import AnyProblem, is_least_squares, state_at
from lmkit.models.penalised.solver import ROUGH, Expansion, Objective, Solver


class _Sums(NamedTuple):
    """By fold: half the deviance, with its gradient and its Hessian."""

    values: Floats
    gradients: Floats
    hessians: Floats


class SumsEngine(Engine, Objective):
    has_whole_hessian = True

    def __init__(
        self, problem: AnyProblem, shape: Shape, folds: list[Ints] | None, start: Floats
    ) -> None:
        """`start` has the intercepts of the first expansion."""
        in_memory = sampled(problem.matrix)
        self._centring = choose_centring(
            in_memory, np.zeros(in_memory.n_rows), sampled(problem.weights), by_cell=False
        )
        shifted = replace(
            problem, matrix=each(Matrix.shifted, problem.matrix, self._centring.shifts)
        )
        self._blocks, self.shape = each(_by_fold, whole(shifted), folds), shape
        self.is_quadratic, self._first = is_least_squares(problem), None
        if self.is_quadratic:
            self._first = total(_expand, self._blocks, np.eye(in_memory.n_columns, 1) * start)
        grams = self._first.hessians if self._first else total(_grams, self._blocks)
        self.fold_weights, self.weight = grams[:, 0, 0], float(grams[:, 0, 0].sum())
        means, _, lengths = moments(everything := grams.sum(axis=0))
        scales = self.weight**0.5 / np.where(lengths > 0, lengths, np.inf)
        self._to_shifted = np.diag(scales)
        self._to_shifted[0], self._to_shifted[0, 0] = -means * scales, 1.0
        self.penalty, *self._fold_penalties = (
            shape.penalty(moments(gram)[2] * scales / gram[0, 0] ** 0.5)
            for gram in (everything, *(everything - grams if folds is not None else ()))
        )
        self._fold_coefs = list[Floats]()
        self._expanded_at = np.eye(1, len(scales))[0] * start if self._first else None

    def solver(self, start: Floats) -> Solver:
        return Solver(self, start)

    def at(self, coef: Floats) -> Expansion:
        is_known = self._first and np.array_equal(coef, self._expanded_at)  # type: ignore[arg-type]
        sums = (
            self._first
            if is_known
            else total(_expand, self._blocks, self.fit_of(coef).shifted_coef)
        )
        assert sums is not None
        turn = np.kron(np.eye(self.shape.n_predictors), self._to_shifted)
        sums = _Sums(sums.values, sums.gradients @ turn, turn.T @ sums.hessians @ turn)
        value, gradient, hessian = (own.sum(axis=0) / self.weight for own in sums)
        return Expansion(coef, float(value), gradient, (hessian, sums))

    def hessian(self, origin: Expansion, working: Ints) -> Floats:
        found: Floats = origin.state[0]
        return found

    def held_out(self, whole: Solver, strength: float) -> list[float]:
        origin, found = whole.origin, []
        self._fold_coefs = self._fold_coefs or [whole.coef] * len(self._fold_penalties)
        tolerance = (
            ROUGH[0] * max(self.deviance(whole) / (2 * self.weight), 1e-9 * origin.value) * 1e-2
        )
        for k, (value, gradient, hessian) in enumerate(zip(*origin.state[1], strict=True)):
            # All is scaled by the whole weight, so the penalty is by the share that is left.
            rest = origin.state[0] - hessian / self.weight
            left = 1 - self.fold_weights[k] / self.weight
            linear = origin.gradient - gradient / self.weight - rest @ origin.coef
            penalty = self._fold_penalties[k].times(strength * left)
            self._fold_coefs[k] = descend(
                rest, linear, self._fold_coefs[k], penalty, tolerance, False
            )
            move = self._fold_coefs[k] - origin.coef
            found.append(max(2 * (value + gradient @ move) + move @ hessian @ move, 0.0))
        return found

    def deviance(self, whole: Solver) -> float:
        origin, move = whole.origin, whole.coef - whole.origin.coef
        half = origin.value + origin.gradient @ move + move @ origin.state[0] @ move / 2
        return max(2 * self.weight * float(half), 0.0)

    def fit_of(self, coef: Floats) -> Ridge:
        shifted = self._to_shifted @ coef.reshape(self.shape.n_predictors, -1).T
        return Ridge(self._centring.shifts, shifted, self._centring.to_raw(shifted))


def _by_fold(problem: AnyProblem, folds: list[Ints] | None) -> list[AnyProblem]:
    if folds is None:
        return [problem]
    # Gathering each column once, into the order of the folds, is faster than once for each fold.
    ordered, ends = problem.take(np.concatenate(folds)), np.cumsum([len(rows) for rows in folds])
    return [
        ordered.take(slice(end - len(rows), end))
        for rows, end in zip(folds, ends.tolist(), strict=True)
    ]


def _gram(matrix: Matrix, weights: Floats | None) -> Floats:
    return cross_products(matrix, np.zeros(matrix.n_rows), weights)[:-1, :-1]


def _grams(blocks: list[AnyProblem]) -> Floats:
    return np.array([_gram(block.matrix, block.weights) for block in blocks])


def _expand(blocks: list[AnyProblem], coef: Floats) -> _Sums:
    return _Sums(*map(np.array, zip(*(_expand_one(block, coef) for block in blocks), strict=True)))


def _expand_one(problem: AnyProblem, coef: Floats) -> tuple[float, Floats, Floats]:
    matrix, (width, count) = problem.matrix, coef.shape
    eta = matrix.times_all(coef).T if coef[1:].any() else coef[:1].T * np.ones(matrix.n_rows)
    state = state_at(problem, eta)
    if state.probs is None:
        weights = problem.weights if is_least_squares(problem) else state.weights[0]
        residuals = state.scores[0] / np.where(state.weights[0] > 0, state.weights[0], np.inf)
        sums = cross_products(matrix, residuals, weights)
        return state.deviance / 2, -sums[-1, :-1], sums[:-1, :-1]
    blocks = np.zeros((count, width, count, width))
    for k, other in zip(*np.triu_indices(count, 1), strict=True):
        products = _gram(matrix, state.weights[k] * state.probs[other])
        blocks[k, :, other] = blocks[other, :, k] = -products
        blocks[k, :, k] += products
        blocks[other, :, other] += products
    gradient = -transposed_times(matrix, state.scores).ravel()
    return state.deviance / 2, gradient, blocks.reshape(len(gradient), -1)
