"""Penalised fits from the standardised columns themselves, for wide data and for few rows.

A step costs one product with all the columns, so it is linear in them. A ridge's solution lies in
the span of the rows, so with more columns than rows it is solved on the principal axes instead.
"""

from dataclasses import replace

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.linalg.ridge import Ridge, is_wide, standardise
from lmkit.models.penalised.descent import Penalty
from lmkit.models.penalised.engine import Engine, Shape
from lmkit.models.penalised.losses import (
    AnyProblem,
    is_least_squares,
    row_weights,
    state_at,
    without_matrix,
)
from lmkit.models.penalised.solver import Expansion, Objective, Solver


class _OnRows(Objective):
    has_whole_hessian = False

    def __init__(self, lines: Floats, problem: AnyProblem, penalty: Penalty) -> None:
        self.lines, self.problem, self.penalty = lines, problem, penalty
        self.is_quadratic = is_least_squares(problem)
        self.weight = float(row_weights(problem).sum())
        self._known = np.empty((0, 0))

    def links(self, coef: Floats) -> Floats:
        coef = coef.reshape(-1, len(self.lines))
        used = np.flatnonzero(coef[0] if len(coef) == 1 else coef.any(axis=0))
        return coef[:, used] @ self.lines[used]

    def at(self, coef: Floats) -> Expansion:
        eta = self.links(coef)
        state = state_at(self.problem, eta)
        gradient = (state.scores / -self.weight @ self.lines.T).ravel()
        return Expansion(coef, state.deviance / (2 * self.weight), gradient, (state, eta))

    def hessian(self, origin: Expansion, working: Ints) -> Floats:
        if (n_known := len(self._known)) == len(working):
            return self._known
        (predictors, columns), state = np.divmod(working, len(self.lines)), origin.state[0]
        block = self.lines[columns]
        weighted = block[n_known:] * (state.weights / self.weight)[predictors[n_known:]]
        found = weighted @ block.T
        if state.probs is not None:
            return np.asarray(
                found * (predictors[:, None] == predictors)
                - weighted @ (block * state.probs[predictors]).T
            )
        if not self.is_quadratic:
            return np.asarray(found)
        whole = np.empty((len(working),) * 2)
        whole[:n_known, :n_known], whole[n_known:], whole[:, n_known:] = self._known, found, found.T
        self._known = whole
        return whole


class RowsEngine(Engine):
    def __init__(
        self,
        problem: AnyProblem,
        shape: Shape,
        folds: list[Ints] | None,
        training: list[Ints] | None,
    ) -> None:
        """`training` has each fold's training rows, unless those are all its others."""
        weights, self._problem = row_weights(problem), without_matrix(problem)
        self.weight, self._columns = float(weights.sum()), standardise(problem.matrix, weights)
        self.lines, self._is_penalised = self._columns.lines, shape.is_penalised
        self._axes: Floats | None = None
        if not shape.absolute and is_wide(problem.matrix):
            squares, u = self._columns.axes(np.flatnonzero(~shape.is_penalised))
            self._axes, kept = u / np.sqrt(squares), self.lines[~shape.is_penalised]
            self.lines = np.vstack([kept, (u * np.sqrt(squares)).T])
            shape = shape._replace(is_penalised=np.arange(len(self.lines)) >= len(kept))
        self.lines *= self.weight**0.5
        self.lines[0], self.shape = 1.0, shape
        self._folds, self._training, self._solvers = folds or [], training, list[Solver]()
        self.fold_weights = np.array([weights[rows].sum() for rows in self._folds])
        self._held_out = [self._problem.take(rows) for rows in self._folds]

    @property
    def is_on_axes(self) -> bool:
        return self._axes is not None

    def _objectives(self, weights: Floats) -> list[_OnRows]:
        """An objective for each line of weights, with the columns standardised under those."""
        shares = weights / weights.sum(axis=1, keepdims=True)
        variances = shares @ np.square(self.lines).T
        spreads = np.sqrt((variances - np.square(shares @ self.lines.T)).clip(0))
        if self.is_on_axes:
            spreads[:, self.shape.is_penalised] = 1.0
        pairs = zip(weights, map(self.shape.penalty, spreads), strict=True)
        return [
            _OnRows(self.lines, replace(self._problem, weights=own), penalty)
            for own, penalty in pairs
        ]

    def solver(self, start: Floats) -> Solver:
        return Solver(self._objectives(row_weights(self._problem)[None])[0], start)

    def held_out(self, whole: Solver, strength: float) -> list[float]:
        if not self._solvers:
            weights = np.tile(row_weights(self._problem), (len(self._folds), 1))
            for index, rows in enumerate(self._folds):
                if self._training:
                    weights[index] *= np.bincount(self._training[index], minlength=weights.shape[1])
                weights[index, rows] = 0.0
            self._solvers = [
                Solver(objective, whole.coef) for objective in self._objectives(weights)
            ]
        found = []
        for solver, rows, problem in zip(self._solvers, self._folds, self._held_out, strict=True):
            solver.solve(strength)
            found.append(state_at(problem, solver.origin.state[1][:, rows]).deviance)
        return found

    def deviance(self, whole: Solver) -> float:
        return 2 * self.weight * whole.origin.value

    def fit_of(self, coef: Floats) -> Ridge:
        own, columns = coef.reshape(self.shape.n_predictors, -1).T, self._columns
        if self._axes is not None:
            n_kept, on_axes = np.count_nonzero(~self._is_penalised), own
            own = columns.lines @ (self._axes @ on_axes[n_kept:])
            own[~self._is_penalised] = on_axes[:n_kept]
        found = (
            own
            * (self.weight**0.5 / np.where(columns.lengths > 0, columns.lengths, np.inf))[:, None]
        )
        found[0] = own[0] - columns.means @ found
        return Ridge(None, found, found)
