"""The fits at falling strengths, their held-out deviance, and the choice among them.

As in glmnet, a lasso's path starts where every penalised coefficient is zero, and takes 99 equal
steps in the log of the strength, to 1e-4 of that, or with more columns than rows to 0.01. It ends
sooner if the fit has stopped changing, or the held-out deviance is well past its least. It goes on
while that deviance is still falling.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, log10
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, Ints
from lmkit.core.data import TrainingData
from lmkit.design.frame import Frame
from lmkit.display.progress import progress
from lmkit.errors import DataError
from lmkit.lazy import each, total
from lmkit.linalg.ridge import Ridge
from lmkit.models.penalised.engine import NEVER, Engine, Shape
from lmkit.models.penalised.losses import AnyProblem, is_least_squares
from lmkit.models.penalised.on_rows import RowsEngine
from lmkit.models.penalised.on_sums import SumsEngine
from lmkit.models.penalised.solver import Solver, TooManyCoefficients
from lmkit.models.regression.penalty import lasso_share, penalised_columns
from lmkit.models.regression.problem import Problem, evaluate_at
from lmkit.models.regression.training import response_sums
from lmkit.validation.folds import Splitter

_USUAL_STEPS, _MOST_STEPS = 100, 300
_MANY_ROWS, _MANY_ROWS_EACH = 10_000, 100  # in all, and for each coefficient
_LEAST_MIX = 1e-3  # below which, as in glmnet, the path starts no higher
_MOST_SUMS = 100_000_000  # of all the folds' Hessians


@dataclass(frozen=True)
class PenaltyPath:
    """`scores` are mean held-out deviances, and `coefs` run by strength, column and predictor."""

    strengths: Floats
    coefs: Floats
    scores: Floats
    errors: Floats
    method: str

    @property
    def best(self) -> int:
        return int(np.argmin(self.scores))

    @property
    def within_one_error(self) -> int:
        return int(np.argmax(self.scores <= (self.scores + self.errors)[self.best]))

    def table(self) -> pd.DataFrame:
        counts = np.count_nonzero(self.coefs[:, 1:].any(axis=2), axis=1)
        columns = {"strength": self.strengths, "n_columns": counts, "deviance": self.scores}
        return pd.DataFrame(columns | {"std_error": self.errors})


class Penalised(NamedTuple):
    fit: Ridge
    strength: float
    converged: bool
    n_steps: int


class PathFinder:
    """`intercepts` are those of the fit with no terms and no offset."""

    def __init__(self, data: TrainingData, problem: AnyProblem, intercepts: Floats) -> None:
        self.data, self.problem, self._intercepts = data, problem, intercepts
        is_penalised, self.mix = penalised_columns(data), lasso_share(data.options)
        # glmnet shares out the penalty of the kept columns among the others.
        share = (len(is_penalised) - 1) / max(int(is_penalised.sum()), 1)
        squared = share * (1 - self.mix)
        if data.options["penalty"] == "elastic_net" and is_least_squares(problem):
            squared /= self._response_spread()  # glmnet standardises the response too
        self.shape = Shape(is_penalised, share * self.mix, squared, len(intercepts))
        self._starts = list[Floats]()

    def _response_spread(self) -> float:
        problem = self.problem
        assert isinstance(problem, Problem)
        y = problem.y if problem.offset is None else each(np.subtract, problem.y, problem.offset)
        amount, weight = total(response_sums, y, problem.weights)
        squares = total(
            response_sums, each(np.square, each(np.subtract, y, amount / weight)), problem.weights
        )
        return float(squares[0] / weight) ** 0.5 or 1.0

    def _engine(
        self, folds: list[Ints] | None, n_folds: int = 1, training: list[Ints] | None = None
    ) -> Engine:
        data, size = self.data, self.data.design.width * self.shape.n_predictors
        has_many_rows = data.nobs >= max(_MANY_ROWS, _MANY_ROWS_EACH * size)
        is_enough = has_many_rows or (
            is_least_squares(self.problem) and size <= min(data.nobs / 2, 1000)
        )
        if training or not (data.scan or (is_enough and n_folds * size**2 <= _MOST_SUMS)):
            return RowsEngine(self.problem, self.shape, folds, training)
        return SumsEngine(self.problem, self.shape, folds, self._intercepts)

    @cached_property
    def engine(self) -> Engine:
        return self._engine(None)

    def _null_solver(self, engine: Engine) -> Solver:
        start = np.outer(self._intercepts, np.eye(1, len(engine.shape.is_penalised)))
        solver = engine.solver(start.ravel())
        if not np.isfinite(solver.origin.value):
            raise DataError(
                "this link cannot reach the mean of the response. Use the default link."
            )
        solver.solve(NEVER, exact=True)
        return solver

    def _strengths(self, solver: Solver) -> Floats:
        width, n_rows = self.data.design.width - 1, self.data.nobs
        if not self.mix:
            top = max(1, ceil(log10(100 * max(width, 1) / n_rows)))
            return np.logspace(top, -7, 3 * (top + 7) + 1) * self.ridge_unit
        sizes = solver.objective.penalty.absolute
        steepest = np.max(np.abs(solver.gradient) / np.where(sizes > 0, sizes, np.inf))
        first = (steepest * (1 + 1e-10) or 1.0) * min(self.mix / _LEAST_MIX, 1)
        ratio = 1e-4 if n_rows > width else 0.01
        found: Floats = first * ratio ** (np.arange(_MOST_STEPS) / (_USUAL_STEPS - 1))
        return found

    @cached_property
    def ridge_unit(self) -> float:
        """A row's working weight at the mean, for families in which the response has a unit."""
        problem = self.problem
        if not isinstance(problem, Problem) or problem.family.is_dispersion_known:
            return 1.0
        amount, weight = total(response_sums, problem.y, problem.weights)
        weights = evaluate_at(problem, problem.constant(amount / weight)).weights
        is_net = self.data.options["penalty"] == "elastic_net"
        return float(total(np.sum, weights)) / float(weight) / (self.shape.squared if is_net else 1)

    def by_folds(self) -> PenaltyPath:
        splitter = Splitter([self.data], self.data.options["cv"])
        tests, training = splitter.list_splits(0)
        frame = self.data.frame
        self.engine = engine = self._engine(
            each(Frame.places_of, frame, tests),
            splitter.n_folds,
            training and frame.places_of(training),
        )
        shares = engine.fold_weights / engine.fold_weights.sum()

        def score(solver: Solver, strength: float) -> tuple[float, float]:
            means = np.divide(
                engine.held_out(solver, strength), np.where(shares, engine.fold_weights, 1)
            )
            mean = float(shares @ means)
            return (
                (mean, float(shares @ (means - mean) ** 2 / max(len(means) - 1, 1)) ** 0.5)
                if mean < np.inf
                else (np.inf, 0.0)
            )

        solver = self._null_solver(engine)
        return self._follow(solver, self._strengths(solver), score, splitter.method)

    def by_leaving_out(self, deviance: Callable[[Solver, float], float]) -> PenaltyPath:
        """A glm's ridge path, scored by `deviance`, which approximates leave-one-out."""

        def score(solver: Solver, strength: float) -> tuple[float, float]:
            return deviance(solver, strength) / self.engine.weight, 0.0

        strengths = np.logspace(1, -7, 25) * self.ridge_unit
        return self._follow(self._null_solver(self.engine), strengths, score, "leave-one-out")

    def _follow(
        self,
        solver: Solver,
        strengths: Floats,
        score: Callable[[Solver, float], tuple[float, float]],
        method: str,
    ) -> PenaltyPath:
        self._starts, scores = [], list[tuple[float, float]]()
        deviances = [self.engine.deviance(solver)]
        for strength in progress(strengths.tolist(), "tuning"):
            try:
                solver.solve(strength)
                scores.append(score(solver, strength))
            except TooManyCoefficients:
                if not scores:
                    raise
                break
            self._starts.append(solver.coef)
            deviances.append(self.engine.deviance(solver))
            if self._has_ended(scores, deviances):
                break
        coefs = np.array([self.engine.fit_of(coef).coef for coef in self._starts])
        means, errors = np.transpose(scores)
        return PenaltyPath(strengths[: len(scores)], coefs, means, errors, method)

    def _has_ended(self, scores: Sequence[tuple[float, float]], deviances: Sequence[float]) -> bool:
        best = min(range(len(scores)), key=lambda i: scores[i][0])
        if len(scores) - best > (10 if self.mix else 3) and scores[-1][0] >= sum(scores[best]):
            return True
        if not self.mix or len(scores) < 5 or scores[-1][0] < 0.999 * scores[-2][0]:
            return False
        null, before, now = deviances[0], *deviances[-2:]
        return (
            len(scores) >= _USUAL_STEPS or now <= 1e-3 * null or before - now < 1e-5 * (null - now)
        )

    def at_step(self, path: PenaltyPath, step: int) -> Penalised:
        if not self._starts:  # the path was followed on other rows
            return self.at_strength(float(path.strengths[step]))
        return self._exactly(self._resumed(self._starts[step]), float(path.strengths[step]))

    def _resumed(self, start: Floats) -> Solver:
        if not (isinstance(self.engine, SumsEngine) and self.engine.is_quadratic):
            return self.engine.solver(start)
        solver = self._null_solver(self.engine)  # whose sums are at hand
        solver.coef = start
        return solver

    def at_strength(self, strength: float) -> Penalised:
        solver = self._null_solver(self.engine)
        for earlier in _on_the_way(self._strengths(solver)[0] if self.mix else strength, strength):
            solver.solve(earlier)
        return self._exactly(solver, strength)

    def _exactly(self, solver: Solver, strength: float) -> Penalised:
        converged = solver.solve(strength, exact=True)
        converged |= bool(abs(solver.gradient).max() < 1e-14)  # as with a constant response
        return Penalised(self.engine.fit_of(solver.coef), strength, converged, solver.n_steps)


def _on_the_way(first: float, last: float) -> Iterator[float]:
    """Strengths between these two, since a fit is quickest from that at a nearby strength."""
    count = min(int(6 * log10(first / last)), 40)
    yield from np.geomspace(first, last, count + 2)[1:-1].tolist() if count > 0 else ()
