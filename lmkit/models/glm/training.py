"""A generalised linear fit on its training rows."""

from dataclasses import replace
from functools import cached_property
from math import inf, log, nan, sqrt

import numpy as np

from lmkit.arrays import EPSILON, Floats
from lmkit.core.contract import Estimator, Likelihood, SeparatedRows
from lmkit.core.data import TrainingData
from lmkit.display.progress import progress
from lmkit.distributions import critical_value, normal_loglik
from lmkit.errors import DataError, check_choice, counted, warn
from lmkit.lazy import Promise, each, parts, soon
from lmkit.linalg.covariance import Covariance
from lmkit.linalg.matrix import Matrix, Part
from lmkit.models.glm import inputs
from lmkit.models.glm.irls import IrlsFit, WithinSolution
from lmkit.models.glm.link import InverseLink
from lmkit.models.glm.maximum import is_at_edge, maximise
from lmkit.models.glm.refits import profile_bound
from lmkit.models.glm.separation import find_separation, perfect_rows, separation_message
from lmkit.models.regression.coefficients import ColumnCoefficients
from lmkit.models.regression.families import FAMILIES, LINKS, Family, Overall, negative_binomial
from lmkit.models.regression.problem import Problem, evaluate_at
from lmkit.models.regression.robust import robust_errors
from lmkit.models.regression.training import (
    PlotStyle,
    Reduced,
    RefitsColumns,
    Regression,
    response_sums,
)


class GeneralizedRegression(Regression, RefitsColumns):
    coefficients: ColumnCoefficients
    theta: float | None = None  # of a negative binomial
    theta_error: float | None = None
    stored_facts: tuple[str, ...] = ("converged", "null_deviance", "theta", "theta_error")

    def __init__(self, estimator: Estimator, data: TrainingData) -> None:
        super().__init__(estimator, data)
        options = data.options
        self.family_name, self.link = inputs.family_and_link(options)
        self.family = self._choose_family(self.family_name)
        self.penalty = options.get("penalty")
        self.is_dispersion_known = self.family.is_dispersion_known
        self.ratio_name = {"logit": "odds_ratio", "log": "ratio"}.get(self.link)
        self.inverse_link = InverseLink(self.family_name, self.link, _prior_shift(data))
        self._form = inputs.response_form(data, self.family_name)
        self._fractions = soon(inputs.count_fractions, self._form, self._outcome_rows)
        self._promised_sums = soon(response_sums, self.observed, self._outcomes.weights)
        self._estimate()
        _ = self._sums, self._fractions.value  # computed now, so that no pickle holds a pending sum

    def _estimate(self) -> None:
        data = self.data
        self.result = self._maximise()
        if self.result.point.deviance == inf:
            is_default = self.link == self.family.links[0]
            advice = "Look for wild values" if is_default else "Use the default link"
            raise DataError(
                f"no coefficients were found that keep every mean in the {self.family_name} "
                f"family's range under the {self.link} link. {advice}, or check any offset."
            )
        self.solution, self.point = self.result.solution, self.result.point
        if isinstance(self.solution, WithinSolution) and (within := self.solution.within):
            if (rows := perfect_rows(self.problem, self.result)) is not None:
                raise SeparatedRows(rows)
            self.matrix, self.projection = within.matrix, within.projection
            self.solution = replace(self.solution, within=None)
        self.has_fractions = bool(self._fractions.value)
        if self.has_fractions and not data.sampling.is_robust:
            inputs.warn_of_fractions(self._form)
        if self.penalty is None:
            self.separation = find_separation(self.problem, self.result)
        self.trouble = self._trouble()
        if self.trouble:
            warn(self.trouble)
        # fixest enlarges even the classical variance for the absorbed levels.
        variance = self.dispersion * (
            (data.sample_size - 1) / (self.df_resid or nan) if data.absorbed else 1
        )
        classical = Covariance(sqrt(variance), self.df_tests)
        infinite = self.separation.columns if self.separation else None
        errors = classical, robust_errors(self, cluster_default="HC0"), self.dispersion, infinite
        self.coefficients = ColumnCoefficients(data.design, self.solution, self.projection, *errors)

    @property
    def _sums(self) -> tuple[float, float]:
        return self._promised_sums.value

    def _choose_family(self, name: str) -> Family:
        theta = self.theta = self.data.options.get("theta")
        return FAMILIES[name] if theta is None else negative_binomial(float(theta))

    def _maximise(self) -> IrlsFit:
        return maximise(self.problem)

    def _trouble(self) -> str | None:
        """Why the fit cannot be trusted, if it cannot."""
        if self.separation:
            remedy = "'firth' or 'ridge'" if self.kind == "binomial (logit)" else "'ridge'"
            return separation_message(
                self.separation, self.data, self.observed, f"penalty={remedy}"
            )
        if not self.result.converged:
            return (
                f"the fit did not converge in {counted(self.result.iterations, 'iteration')}, so "
                "its numbers cannot be trusted. Try the default link, fewer terms, or a penalty."
            )
        if is_at_edge(self.problem, self.result):
            return (
                "some fitted means lie at the edge of their range, where standard errors and "
                "p-values do not hold. Use the default link."
            )
        return None

    @property
    def null_deviance(self) -> float:
        return self.promised_null_deviance.value

    @property
    def default_intervals(self) -> str:  # type: ignore[override]
        is_plain = not (self.coefficients.robust or self.penalty or self.data.absorbed)
        return "profile" if is_plain else "wald"

    @property
    def converged(self) -> bool:
        return self.result.converged and not self.separation

    @property
    def has_normal_errors(self) -> bool:
        return self.family is FAMILIES["gaussian"]

    @property
    def kind(self) -> str:
        return f"{self.family_name} ({self.link}{f', {self.penalty}' if self.penalty else ''})"

    @property
    def plot_style(self) -> PlotStyle:
        # The residuals of single trials lie on two curves, and show nothing until averaged.
        first = "binned" if self.family.is_binomial else "residuals"
        return PlotStyle("Linear predictor", "Pearson residuals", False, first)

    @cached_property
    def _outcome_rows(self) -> inputs.Outcomes:
        return each(self._form.read, self.data.frame, self.data.given_weights)

    @cached_property
    def _outcomes(self) -> inputs.Outcomes:
        return parts(self._outcome_rows)

    @property
    def observed(self) -> Floats:
        return self._outcomes.y

    @property
    def _plain_problem(self) -> Problem:
        data = self.data
        rows = data.counts.n_rows, data.matrix, self.observed, self._outcomes.weights, data.offset
        return Problem(
            *rows, self.family, LINKS[self.link], data.design.precision, absorbed=data.absorbed
        )

    @cached_property
    def problem(self) -> Problem:
        return replace(self._plain_problem, firth=self.penalty == "firth")

    @property
    def deviance(self) -> float:
        return self.point.deviance

    @cached_property
    def promised_null_deviance(self) -> Promise[float]:
        problem, intercept = self._plain_problem, self.data.design.formula.has_constant
        if intercept and problem.offset is not None:
            ones = each(Matrix, each(len, problem.y), [Part([0])])
            return maximise(
                replace(problem, matrix=ones, precision=EPSILON, absorbed=None)
            ).point.promised
        amount, weight = self._sums
        eta = problem.constant(amount / weight) if intercept else each(np.zeros_like, problem.y)
        return evaluate_at(problem, problem.with_offset(eta)).promised

    @cached_property
    def loglik(self) -> Promise[float]:
        data, overall = self.data, Overall(self.deviance, self.data.nobs, self._sums[1])
        are_repeats = data.sampling.has_replication_weights
        if are_repeats and self.has_normal_errors:
            return soon(normal_loglik, data.sample_size, 0.0, self.deviance)
        rows = self._outcome_rows, self.means, overall, are_repeats
        return soon(inputs.row_loglik, self.family, *rows)

    @property
    def n_parameters(self) -> float:
        return self.effective_rank + self.n_absorbed + (not self.is_dispersion_known)

    def likelihood(self) -> Likelihood:
        return Likelihood(
            self.loglik.value, self.n_parameters + self.survey_excess, self.data.sample_size
        )

    @property
    def working_weights(self) -> Floats:
        return self.result.weights

    @property
    def working_variances(self) -> Floats:
        data = self.data
        weights = data.precision_weights if data.sampling.is_repeated else data.weights
        return each(self.family.weighted_variances, self.means, weights)

    @property
    def link_values(self) -> Floats:
        return self.point.eta

    @cached_property
    def means(self) -> Floats:
        return each(self.inverse_link.mean, self.link_values)

    @cached_property
    def weighted_residuals(self) -> tuple[Floats, Floats]:
        weights = self.data.precision_weights
        if weights is None and self.data.weights is not None:
            weights = each(np.sign, self.data.weights)
        return parts(each(self.family.residuals, self.observed, self.means, weights))

    def on_columns(self, columns: list[int]) -> Reduced:
        fit = maximise(self.problem.on_columns(columns))
        return Reduced(fit.solution.basis.rank + self.n_absorbed, fit.point.deviance, fit.converged)

    def bounds(self, places: list[int] | None, level: float, method: str | None) -> Floats:
        check_choice("method", method, (None, "profile", "wald"))
        can_profile = self.default_intervals == "profile"
        if method == "profile" and not can_profile:
            raise DataError(
                "with robust standard errors, a penalty or absorbed factors, use method='wald'."
            )
        if method == "wald" or not can_profile:
            return self.coefficients.wald_bounds(level)
        rise = critical_value(level, inf) * sqrt(self.dispersion)
        errors = self.coefficients.std_errors
        bounds = np.full((2, len(errors)), nan)
        wanted = range(len(errors)) if places is None else places
        for j in progress([j for j in wanted if errors[j] > 0], "profiling"):
            bounds[:, j] = [profile_bound(self.problem, self.result, j, r) for r in (-rise, rise)]
        return bounds


def _prior_shift(data: TrainingData) -> float:
    if (classes := data.classes) is None:
        return 0.0
    first, second = classes.priors_and_losses.tilt(classes.shares)
    return log(second / first) if first and second else 0.0
