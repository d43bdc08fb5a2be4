"""A `glm` under a lasso, a ridge or an elastic net."""

from dataclasses import dataclass
from functools import cached_property
from math import nan
from typing import Any, Self

import numpy as np

from lmkit.arrays import EPSILON, Floats
from lmkit.core.contract import Estimator
from lmkit.core.data import TrainingData
from lmkit.core.rows import ModelData
from lmkit.display.document import Summary
from lmkit.errors import DataError, warn
from lmkit.lazy import each, total
from lmkit.linalg.basis import Basis
from lmkit.linalg.least_squares import (
    Solution,
    coefficients,
    start_decomposing,
    sum_of_squares,
)
from lmkit.linalg.matrix import Matrix
from lmkit.linalg.ridge import Ridge
from lmkit.models.glm.fit import GeneralizedFit
from lmkit.models.glm.irls import IrlsFit
from lmkit.models.glm.maximum import edge_link, with_barrier
from lmkit.models.glm.refits import left_out_links
from lmkit.models.glm.summary import deviance_quartiles, fit_block, fit_notes
from lmkit.models.glm.threshold import choose_threshold
from lmkit.models.glm.training import GeneralizedRegression
from lmkit.models.penalised.coefficients import ShrunkCoefficients, warn_of_shrinking
from lmkit.models.penalised.fit import PenalisedFit
from lmkit.models.penalised.on_rows import RowsEngine
from lmkit.models.penalised.path import PathFinder, PenaltyPath
from lmkit.models.penalised.solver import Solver
from lmkit.models.penalised.training import PenalisedEstimation
from lmkit.models.regression.problem import Point, evaluate_at

_BARRIER = 1e-8  # see `maximum`


class PenalisedRegression(PenalisedEstimation, GeneralizedRegression):
    """Given its signs, the fit is a ridge on the columns that it uses, so it has their leverage."""

    coefficients: ShrunkCoefficients  # type: ignore[assignment]

    stored_facts = (
        *GeneralizedRegression.stored_facts,
        "r_squared",
        "adj_r_squared",
        "within_r_squared",
    )

    def _estimate(self) -> None:
        self._search()
        self.coefficients = ShrunkCoefficients(self.data.design, self.found.fit)
        if edge_link(self.problem) and not self.trouble and (trouble := self._trouble()):
            self.trouble = trouble
            warn(trouble)

    @cached_property
    def finder(self) -> PathFinder:
        problem = self.problem
        amount, weight = self._sums
        low, high = self.family.bounds
        mean = amount / weight
        if not low < mean < high:
            raise DataError(f"{self.data.response.name} never varies, so no fit is finite.")
        with np.errstate(all="ignore"):
            intercept = problem.link.link(np.array([mean]))
        if problem.offset is not None:
            intercept = intercept - total(np.sum, problem.offset) / problem.n_rows
        if link := edge_link(problem):
            problem = with_barrier(problem, link, _BARRIER)
        return PathFinder(self.data, problem, intercept)

    def _find_path(self) -> PenaltyPath:
        options = self.data.options
        is_ridge = (self.data.name, self.penalty) == ("glm", "ridge")
        needs_folds = options["cv"] is not None or self.data.cluster is not None
        needs_folds |= self.data.sampling.is_ordered
        if is_ridge and not (needs_folds or options["strength"] == "1se"):
            return self.finder.by_leaving_out(self._left_out_deviance)
        return self.finder.by_folds()

    def _left_out_deviance(self, solver: Solver, strength: float) -> float:
        engine = self.finder.engine
        if isinstance(engine, RowsEngine):
            eta = self.problem.with_offset(solver.origin.state[1][0])
        else:
            eta = self._links(engine.fit_of(solver.coef))
        point = evaluate_at(self.problem, eta)
        matrix, ridge = self._ridge_columns
        basis = self._decomposed(matrix, ridge * strength, point)
        leverage = each(basis.leverage, matrix, point.weights)
        left_out = each(left_out_links, eta, point.residuals, leverage)
        return evaluate_at(self.problem, left_out).deviance

    def _links(self, fit: Ridge) -> Floats:
        return self.problem.with_offset(each(np.ravel, each(fit.predict, self.data.matrix)))

    @cached_property
    def _used(self) -> list[int]:
        is_used = (
            self.found.fit.coef[:, 0] != 0
            if self.finder.mix
            else np.ones(self.data.design.width, bool)
        )
        return [0, *(np.flatnonzero(is_used[1:]) + 1).tolist()]

    @property
    def solved_names(self) -> list[str]:
        engine = self.finder.engine
        is_on_axes = isinstance(engine, RowsEngine) and engine.is_on_axes
        return (
            [] if is_on_axes else [self.data.design.names[self._used[j]] for j in self.basis.kept]
        )

    @cached_property
    def _ridge_columns(self) -> tuple[Matrix, Floats]:
        """The columns in use, or a wide ridge's axes, and the penalty on each at strength one."""
        engine, shape = self.finder.engine, self.finder.engine.shape
        ridge = np.where(shape.is_penalised, shape.squared * engine.weight, 0.0)
        if isinstance(engine, RowsEngine) and engine.is_on_axes:
            return self.data.matrix.on_columns([0]).beside(engine.lines[1:]), ridge
        sizes = np.where(self.column_spreads > 0, self.column_spreads, 1.0)
        return each(Matrix.on_columns, self.data.matrix, self._used), (ridge * sizes**2)[self._used]

    def _decomposed(self, matrix: Matrix, ridge: Floats, point: Point) -> Basis:
        linear = (
            point.eta
            if self.data.offset is None
            else each(np.subtract, point.eta, self.data.offset)
        )
        z = each(np.add, linear, point.residuals)
        return start_decomposing(matrix, z, point.weights, EPSILON, ridge)()[0]

    @cached_property
    def matrix(self) -> Matrix:
        return self._ridge_columns[0]

    @cached_property
    def point(self) -> Point:  # type: ignore[override]
        return evaluate_at(self.problem, self._links(self.found.fit))

    @cached_property
    def result(self) -> IrlsFit:  # type: ignore[override]
        (matrix, ridge), point = self._ridge_columns, self.point
        basis = self._decomposed(matrix, ridge * self.strength, point)
        shifted, coef = coefficients(basis)
        squares = total(sum_of_squares, point.residuals, point.weights)
        solution = Solution(basis, coef, shifted, point.residuals, squares)
        return IrlsFit(solution, point.weights, point, None, self.found.n_steps, self.converged)

    @property
    def solution(self) -> Solution:  # type: ignore[override]
        return self.result.solution

    @property
    def working_weights(self) -> Floats:
        return self.point.weights

    @cached_property
    def effective_rank(self) -> float:
        return len(self._used) if self.finder.mix == 1 else float(total(np.sum, self.leverage))

    @property
    def dispersion(self) -> float:
        if self.is_dispersion_known:
            return 1.0
        pearson = total(sum_of_squares, self.point.residuals, self.point.weights)
        return pearson / (self.df_resid or nan)

    @property
    def is_shrunk(self) -> bool:
        return True

    @property
    def is_exact(self) -> bool:
        return not self.deviance

    @property
    def left_to_explain(self) -> tuple[float, float]:
        """A penalty is a prior on the slopes, under which they cost no degrees of freedom."""
        finder, standardised = self.finder, self.found.fit.coef[:, 0] * self.column_spreads
        penalty = (
            finder.shape.penalty(np.ones(len(standardised))).times(self.strength).at(standardised)
        )
        return self.solution.rss + 2 * finder.engine.weight * penalty, self.data.sample_size - 1

    @property
    def r_squared(self) -> float:
        return 1 - self.deviance / (self.null_deviance or nan)

    @property
    def adj_r_squared(self) -> float:
        return 1 - (1 - self.r_squared) * (self.data.sample_size - 1) / (self.df_resid or nan)

    within_r_squared = nan


@dataclass(frozen=True)
class PenalisedGeneralizedFit(PenalisedFit, GeneralizedFit):
    coefficients: ShrunkCoefficients  # type: ignore[assignment]
    training: PenalisedRegression
    strength: float

    @classmethod
    def of(cls, estimator: Estimator, data: TrainingData) -> Self:
        training = PenalisedRegression(estimator, data)
        learned = training.inverse_link, choose_threshold(training), training.strength
        return cls(training.coefficients, training, *learned)

    def linear_predictor(self, data: ModelData) -> Floats:
        values = self.coefficients.fit.predict(data.matrix)[:, 0]
        return values if data.offset is None else values + data.offset

    def half_widths(self, data: ModelData, level: float, noise: Floats | None = None) -> Floats:
        warn_of_shrinking()
        return np.full(data.frame.n_rows, nan)

    def average(self, data: ModelData, shares: Floats) -> Floats:
        return np.array([[shares @ self.mean_and_slope(self.linear_predictor(data))[0]]])

    def summary(self, data: TrainingData) -> Summary:
        model = self.training
        count = f"AIC counts {self.training.n_parameters:.1f} effective coefficients."
        body = [
            "Deviance Residuals: ",
            deviance_quartiles(model),
            *self._coefficient_blocks(),
            fit_block(model),
        ]
        return Summary(body, [*fit_notes(model, self.threshold), *self._notes(data), count])

    def statistics(self, data: TrainingData) -> dict[str, Any]:
        return super().statistics(data) | {"strength": self.strength}

    def plot(
        self, data: TrainingData, kind: str | None = None, *, terms: Any = None, ax: Any = None
    ) -> Any:
        is_ridge = (data.name, data.options["penalty"]) == ("glm", "ridge")
        kind = kind or ("diagnostics" if is_ridge else "path")
        if kind in ("path", "score", "coefficients"):
            return super().plot(data, kind, terms=terms, ax=ax)
        return GeneralizedFit.plot(self, data, kind, terms=terms, ax=ax)
