"""A linear mixed model on its training rows."""

from copy import copy
from functools import cached_property
from math import log, sqrt

import numpy as np

from lmkit.arrays import Floats
from lmkit.core.contract import Estimator
from lmkit.core.data import TrainingData
from lmkit.core.individuals import MAX_INDIVIDUALS
from lmkit.distributions import sum_of_logs
from lmkit.errors import DataError, check_choice, held_warnings, listing
from lmkit.linalg.covariance import Covariance
from lmkit.linalg.grouping import repeat_indices
from lmkit.linalg.least_squares import weighted
from lmkit.linalg.triangle import cholesky, invert
from lmkit.models.linear.training import LinearRegression
from lmkit.models.mixed.components import random_part, random_variances
from lmkit.models.mixed.normal import NormalDeviance, NormalPoint
from lmkit.models.mixed.optimiser import MOST_ROUNDING, Criterion, Curvature, Point
from lmkit.models.mixed.satterthwaite import MixedDegreesOfFreedom
from lmkit.models.mixed.training import MixedRegression, generalised
from lmkit.models.regression.coefficients import ColumnCoefficients


class LinearMixedRegression(MixedRegression):
    stored_facts = ("shares",)
    point: NormalPoint
    plain: LinearRegression

    def __init__(self, estimator: Estimator, data: TrainingData) -> None:
        super().__init__(estimator, data)
        check_choice("reml", data.options["reml"], (True, False))
        self.reml = bool(data.options["reml"])
        with held_warnings():
            self.plain = LinearRegression(estimator, data)
        if self.plain.is_exact:
            raise DataError(
                f"the fixed terms fit {data.response.name} perfectly, which leaves no variance to "
                "divide. Use fewer terms."
            )
        self._learn_terms(data.weights)
        self._estimate()
        self.warn_of_troubles()

    @cached_property
    def criterion(self) -> NormalDeviance:
        plain, structure, weights = self.plain.solution, self.structure, self.data.weights
        basis, scaled = plain.basis, plain.residuals / sqrt(plain.rss)
        on_columns = basis.whitener.T @ structure.column_sums(
            basis.centred(self.data.matrix), weights
        )
        lines = np.vstack(
            [on_columns, structure.sums(scaled if weights is None else scaled * weights)]
        )
        constant = (self.data.sample_size - self.reml * basis.rank) * log(plain.rss)
        constant -= self.plain.log_weights
        constant -= 2 * self.reml * sum_of_logs(np.abs(basis.triangle.inverse.diagonal()))
        return NormalDeviance(structure, structure.cross_sums(weights), lines, self.reml, constant)

    def _estimate(self) -> None:
        data, plain, scale = self.data, self.plain.solution, sqrt(self.plain.solution.rss)
        optimum = self._minimise(np.empty(0))
        point = optimum.point
        assert isinstance(point, NormalPoint)
        if point.rounding > MOST_ROUNDING:
            raise DataError(
                f"{data.response.name} hardly varies within the levels of "
                f"{listing(dict.fromkeys(term.group for term in self.terms))}, once the terms are "
                "allowed for, so there is no residual variance. Fit lm to one row for each level."
            )
        self.point, information = point, point.coefficient_information
        assert information is not None
        self.solution = generalised(plain, point.coefficients * scale, information * point.variance)
        self._keep(optimum, scale)
        df = optimum.curvature and self._degrees_of_freedom(optimum.curvature, information)
        covariance = Covariance(sqrt(self.dispersion), self.criterion.df, satterthwaite=df)
        errors = covariance, None, self.dispersion
        self.coefficients = ColumnCoefficients(data.design, self.solution, None, *errors)

    def _degrees_of_freedom(
        self, curvature: Curvature, information: Floats
    ) -> MixedDegreesOfFreedom:
        turn = invert(cholesky(information))
        changes = turn.T @ np.array(curvature.information_slopes) @ turn
        errors = np.einsum("ij,ikl->jkl", curvature.errors, changes)
        return MixedDegreesOfFreedom(errors, self.criterion.df)

    @cached_property
    def by_ml(self) -> LinearMixedRegression:
        if not self.reml:
            return self
        other = copy(self)  # which leaves out all that is cached
        other.reml, other.structure = False, self.structure
        other._estimate()  # noqa: SLF001
        return other

    def with_free_parameters(self, *, coefficients: bool) -> tuple[Criterion, Point]:
        point = self.point
        free = np.append(log(point.variance), point.coefficients if coefficients else [])
        return self.criterion, self.criterion.at(point.variances, free, None)

    def free_coefficients(self) -> tuple[Criterion, Point, Floats, Floats]:
        moves = self.plain.solution.basis.root * sqrt(self.plain.solution.rss)
        return *self.with_free_parameters(coefficients=True), self.coefficients.estimates, moves

    @property
    def kind(self) -> str:
        return f"lmer ({'REML' if self.reml else 'ML'})"

    @property
    def dispersion(self) -> float:
        return self.point.variance * self.plain.solution.rss

    @cached_property
    def fixed_part(self) -> Floats:
        values, offset = self.solution.predict(self.data.matrix), self.data.offset
        return values if offset is None else values + offset

    @cached_property
    def means(self) -> Floats:
        return self.fixed_part + random_part(self.components, self.data)

    @property
    def link_values(self) -> Floats:
        return self.means

    @cached_property
    def weighted_residuals(self) -> tuple[Floats, Floats]:
        residuals = weighted(self.observed - self.means, self.data.precision_weights)
        return residuals, residuals

    @cached_property
    def shares(self) -> dict[str, float]:
        """The ICC and Nakagawa and Schielzeth's R-squared, in Johnson's form for random slopes."""
        data, rows = self.data, self.data.counted
        if data.frequencies is not None:
            rows = repeat_indices(data.frequencies, MAX_INDIVIDUALS)
        weights = 1.0 if data.precision_weights is None else data.precision_weights[rows]
        fixed = float(self.solution.predict(data.matrix)[rows].var(ddof=1))
        random = float(random_variances(self.components, data)[rows].mean())
        whole = fixed + random + self.dispersion * float(np.mean(1 / weights))
        return {
            "icc": random / (whole - fixed),
            "marginal_r_squared": fixed / whole,
            "conditional_r_squared": (fixed + random) / whole,
        }
