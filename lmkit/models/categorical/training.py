"""A multinomial or ordinal fit on its training rows."""

from functools import cached_property
from math import inf, nan, sqrt
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, Mask
from lmkit.core.contract import Estimator, Likelihood
from lmkit.core.data import TrainingData
from lmkit.core.response import Counts
from lmkit.design.classes import class_codes
from lmkit.design.frame import Frame
from lmkit.display.progress import progress
from lmkit.distributions import critical_value
from lmkit.errors import DataError, check_choice, warn
from lmkit.lazy import each, sampled, total
from lmkit.linalg.basis import Basis
from lmkit.linalg.covariance import JointTest
from lmkit.linalg.least_squares import decompose
from lmkit.linalg.matrix import Matrix, row_squares
from lmkit.linalg.triangle import invert
from lmkit.models.categorical.coefficients import BlockCoefficients
from lmkit.models.categorical.likelihood import CategoricalLikelihood, Columns, Observations, Sums
from lmkit.models.categorical.newton import Maximum, maximise, newton
from lmkit.models.categorical.robust import Scores, robust_errors
from lmkit.models.regression.training import Estimation, Reduced, RefitsColumns, Separation

_MOST_PARAMETERS = 5000
_NO_INFORMATION = 1e-9  # where a balanced two-class problem has 0.25


def observed_classes(data: TrainingData) -> Any:
    """Each row's class, or for counts a line of shares for each class."""
    assert data.classes is not None
    if isinstance(data.response, Counts):
        return each(_shares, data.response, data.frame)
    return each(class_codes, data.frame, data.response.name, data.classes.levels)


class CategoricalRegression(Estimation, RefitsColumns):
    coefficients: BlockCoefficients
    stored_facts = ("converged",)

    def __init__(
        self, estimator: Estimator, data: TrainingData, model: CategoricalLikelihood
    ) -> None:
        super().__init__(estimator, data)
        assert data.classes is not None
        self.classes, self.model, self.n_predictors = data.classes, model, model.n_predictors
        self._check_size()
        self.basis, self.maximum = self._fit(data.matrix, data.design.precision)
        if self.maximum.loglik == -inf:
            raise DataError("the offset makes some rows impossible at any start. Check its size.")
        whitener, infinite = self._whitener()
        self.trouble = self._trouble(infinite)
        if self.trouble:
            warn(self.trouble)
        parameters = self.maximum.parameters
        scores = each(Scores, self.rows, model, parameters, whitener)
        directions = model.to_coefficients(self.basis) @ whitener
        aliased = model.coefficients_of(self.basis.aliased, data.design.width)
        robust = robust_errors(data, self.basis, scores, np.delete(directions, aliased, axis=0))
        learned = self.classes.levels, self.basis, model, parameters, whitener
        self.coefficients = BlockCoefficients(data.design, *learned, robust, infinite)

    def _check_size(self) -> None:
        data, levels, shares = self.data, self.classes.levels, self.classes.shares
        if not shares.all():
            raise DataError(f"the class {levels[shares.argmin()]!r} has no weight. Leave it out.")
        if not data.design.names:
            raise DataError(f"{data.name} needs an intercept or a term.")
        if (count := len(data.design.names) * self.n_predictors) > _MOST_PARAMETERS:
            raise DataError(
                f"this model has {count:,} coefficients, past the limit of {_MOST_PARAMETERS:,}. "
                "Use fewer terms, or merge classes."
            )

    def _observations(self, basis: Basis, matrix: Matrix) -> Observations:
        columns, data = each(Columns, basis, matrix, self.model.first_column), self.data
        return each(_observations, columns, self.observed, data.weights, data.offset)

    def _fit(self, matrix: Matrix, precision: Floats | float) -> tuple[Basis, Maximum]:
        data = self.data
        ones = each(np.ones, each(getattr, data.frame, "n_rows"))
        basis = decompose(matrix, ones, data.weights, precision)[0]
        constant = np.zeros(basis.rank)
        if data.design.formula.intercept and sampled(matrix).parts[0].columns == [0]:
            constant[0] = sqrt(basis.total_weight) * np.sign(basis.whitener[0, 0])
        start = self.model.start(basis, self.classes.shares, constant)
        if (offset := sampled(data.offset)) is not None:
            start[1 - self.model.n_classes :] += np.median(offset)
        rows = self._observations(basis, matrix)
        return basis, maximise(self.model, rows, start, basis.total_weight, data.nobs)

    def _whitener(self) -> tuple[Floats, Mask | None]:
        """What takes the effects to the parameters, and any coefficients that run to infinity."""
        information = self.maximum.information
        if self.maximum.converged:
            return invert(np.linalg.cholesky(information, upper=True).astype(np.float64)), None
        sizes, axes = np.linalg.eigh(information)
        rows, infinite = self.model.to_coefficients(self.basis), None
        if self.maximum.is_separated:
            is_free = sizes <= max(_NO_INFORMATION, sizes[0])
            infinite = row_squares(rows @ axes[:, is_free]) > 1e-8 * row_squares(rows)
            sizes[is_free] = 1.0  # no other coefficient has a part in these directions
        return axes / np.sqrt(sizes.clip(1e-15)), infinite

    def _trouble(self, infinite: Mask | None) -> str | None:
        """Why the fit cannot be trusted, if it cannot."""
        if infinite is None:
            advice = "Check for wild values, or use fewer terms."
            failure = f"the fit did not converge, so its numbers cannot be trusted. {advice}"
            return None if self.converged else failure
        design, model = self.data.design, self.model
        n_rows = total(_count_certain, model, self.rows, self.maximum.parameters)
        is_complete = self.deviance < 1e-6 * self.basis.total_weight / self.data.nobs
        self.separation = Separation(n_rows, infinite, is_complete, "can have a class ruled out")
        places = (model.coefficients_of(list(span), len(design.names)) for span in design.spans)
        terms = [t for t, own in zip(self.data.terms, places, strict=True) if infinite[own].any()]
        names = np.array(model.coefficient_names(design.names, self.classes.levels))[infinite]
        return self.separation.message(
            terms, names.tolist(), "Merge levels or classes, or drop a term."
        )

    @cached_property
    def rows(self) -> Observations:
        return self._observations(self.basis, self.data.matrix)

    @cached_property
    def observed(self) -> Any:
        return observed_classes(self.data)

    @property
    def converged(self) -> bool:
        return self.maximum.converged

    @property
    def deviance(self) -> float:
        return -2 * self.maximum.loglik

    @property
    def n_coefficients(self) -> int:
        return len(self.maximum.parameters)

    def likelihood(self) -> Likelihood:
        # As in R, weights are counts of observations.
        count = self.n_coefficients + self.survey_excess
        return Likelihood(self.maximum.loglik, count, self.basis.total_weight)

    def on_columns(self, columns: list[int]) -> Reduced:
        if not columns:
            return Reduced(0, 2 * self.basis.total_weight * np.log(self.model.n_classes), True)
        precision = self.data.design.precision
        precision = precision if isinstance(precision, float) else precision[columns]
        found = self._fit(each(Matrix.on_columns, self.data.matrix, columns), precision)[1]
        return Reduced(
            len(found.parameters), -2 * found.loglik, found.converged or found.is_separated
        )

    def test_beyond(self, smaller: Estimation, added: Floats) -> JointTest:
        offsets = [
            [node.text for node in fit.data.design.formula.offsets] for fit in (self, smaller)
        ]
        if offsets[0] != offsets[1]:
            raise DataError("a robust test needs the same offsets in both models. Use test().")
        return self.coefficients.wald(self.coefficients.spanning(added))

    def bounds(self, places: list[int] | None, level: float, method: str | None) -> Floats:
        check_choice("method", method, (None, "profile", "wald"))
        coefficients = self.coefficients
        if method == "profile" and coefficients.robust:
            raise DataError("a fit with robust standard errors has only method='wald'.")
        if (method or self.default_intervals) == "wald":
            return coefficients.wald_bounds(level)
        errors, rise = coefficients.std_errors, critical_value(level, inf)
        bounds = np.full((2, len(errors)), nan)
        wanted = range(len(errors)) if places is None else places
        for j in progress([j for j in wanted if errors[j] > 0], "profiling"):
            bounds[:, j] = [self._profile_bound(j, root) for root in (-rise, rise)]
        return bounds

    def _profile_bound(self, j: int, root_rise: float) -> float:
        """Where the deviance has risen by this squared, when the other coefficients are free."""
        coefficients, weight = self.coefficients, self.basis.total_weight
        row, error = coefficients.from_parameters[j], coefficients.std_errors[j]
        free = np.linalg.qr(row[:, None], mode="complete")[0][:, 1:]
        path = coefficients.whitener @ coefficients.root[j] / error**2  # to first order
        distance, at, reached = root_rise * error, coefficients.parameters, 0.0
        inside, outside = 0.0, root_rise * inf
        for _ in range(60):
            origin = at + path * (distance - reached)

            def evaluate(moves: Floats, _: bool, origin: Floats = origin) -> Sums:
                loglik, gradient, information = total(
                    self.model.sums, self.rows, origin + free @ moves, True
                )
                return Sums(
                    loglik, gradient @ free, free.T @ information @ free if loglik > -inf else 0.0
                )

            found = newton(evaluate, np.zeros(free.shape[1]), weight, weight / self.data.nobs)
            root = sqrt(max(2 * (self.maximum.loglik - found.loglik), 1e-300))
            # As where two cut points have crossed, or Wald's bound on a plateau is far too wide.
            if not (found.converged or found.is_separated) or root > 5 * abs(root_rise) + 1:
                distance = (distance + reached) / 2
                continue
            at, reached = origin + free @ found.parameters, distance
            slope = -float(total(self.model.sums, self.rows, at, False).gradient @ path) / root
            better = distance + (abs(root_rise) - root) / (slope or nan)
            if abs(root - abs(root_rise)) < 1e-4:
                return float(coefficients.values[j] + better)
            inside, outside = (distance, outside) if root < abs(root_rise) else (inside, distance)
            distance *= np.clip(np.nan_to_num(better / distance, nan=2.0), 0.3, 3.0)
            if abs(outside) < inf and not abs(inside) < abs(distance) < abs(outside):
                distance = (inside + outside) / 2
        return nan


def _observations(
    columns: Columns, outcomes: Any, weights: Floats | None, offset: Floats | None
) -> Observations:
    weights = np.ones(columns.matrix.n_rows) if weights is None else weights
    return Observations(
        columns, outcomes if outcomes.ndim == 2 else outcomes.astype(np.intp), weights, offset
    )


def _shares(response: Counts, frame: Frame) -> Floats:
    counts = response.counts(frame)
    trials = counts.sum(axis=0)
    shares: Floats = counts / np.where(trials > 0, trials, 1)
    return shares


def _count_certain(model: CategoricalLikelihood, rows: Observations, parameters: Floats) -> int:
    least = model.log_probs(rows.columns, rows.offset, parameters).min(axis=0)
    return int(np.count_nonzero((least < np.log(1e-9)) & (rows.weights > 0)))


def refuse_measurements(data: TrainingData) -> None:
    """A response of many distinct numbers would be fitted slowly, and to no purpose."""
    values = sampled(data.frame).variables[data.response.name]
    if not isinstance(values, np.ndarray):
        return
    if (count := len(pd.unique(values))) > max(len(values) / 2, 20):
        raise DataError(
            f"{data.response.name} has {count:,} different values, too many for classes. For a "
            "measurement, use lm."
        )
