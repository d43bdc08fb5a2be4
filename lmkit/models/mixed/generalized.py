"""A generalised linear mixed model on its training rows."""

from functools import cached_property
from math import inf
from numbers import Integral

import numpy as np

from lmkit.arrays import Floats
from lmkit.core.contract import Estimator
from lmkit.core.data import TrainingData
from lmkit.errors import DataError, check_choice, held_warnings
from lmkit.linalg.covariance import Covariance
from lmkit.linalg.crossproducts import cross_products
from lmkit.linalg.triangle import cholesky
from lmkit.models.glm.irls import IrlsFit
from lmkit.models.glm.maximum import maximise
from lmkit.models.glm.refits import left_out_links
from lmkit.models.glm.separation import find_separation, imperfect_rows, separation_message
from lmkit.models.glm.training import GeneralizedRegression
from lmkit.models.mixed.between import between_within
from lmkit.models.mixed.components import TermColumns
from lmkit.models.mixed.laplace import LaplaceDeviance, LaplacePoint
from lmkit.models.mixed.optimiser import Criterion, Curvature, Point, minimise
from lmkit.models.mixed.training import MixedRegression, generalised
from lmkit.models.regression.coefficients import ColumnCoefficients
from lmkit.models.regression.problem import Problem
from lmkit.models.regression.training import Reduced, RefitsColumns

_LINKS = {"binomial": ("logit", "probit", "cloglog"), "poisson": ("log",)}
_MOST_NODES = 100


def check_options(family: object, link: object, n_nodes: object) -> None:
    if family not in _LINKS:
        advice = "Use lmer."
        if family != "gaussian":
            advice = "For overdispersion, add (1 | row), where row numbers the rows."
        raise DataError(f"glmer takes family='binomial' or 'poisson', not {family!r}. {advice}")
    check_choice("link", link, (None, *_LINKS[str(family)]))
    if not (isinstance(n_nodes, Integral) and 1 <= int(n_nodes) <= _MOST_NODES):
        raise DataError(
            f"quadrature takes a number of points from 1 to {_MOST_NODES}, not {n_nodes!r}."
        )


class GeneralizedMixedRegression(MixedRegression, RefitsColumns):
    plain: GeneralizedRegression
    point: LaplacePoint
    is_dispersion_known = True

    def __init__(self, estimator: Estimator, data: TrainingData) -> None:
        super().__init__(estimator, data)
        with held_warnings():
            self.plain = plain = GeneralizedRegression(estimator, data)
        self.n_nodes, self.separation = int(data.options["quadrature"]), plain.separation
        self.ratio_name, self.inverse_link = plain.ratio_name, plain.inverse_link
        self._check_response()
        self._learn_terms(plain.working_weights)
        if self.n_nodes > 1 and self.structure.parameters.size > 1:
            raise DataError("quadrature= needs one random term of one column, such as (1 | g).")
        axes = self.criterion.axes
        optimum = self._minimise(np.zeros(axes.shape[1]))
        point = optimum.point
        assert isinstance(point, LaplacePoint)
        information, errors = point.coefficient_information, None
        if optimum.curvature:
            information, errors = _joint_errors(optimum.curvature, axes)
        else:
            assert information is not None
            information = _on_all_axes(information, axes)
        self.solution = generalised(plain.solution, axes @ point.free, information)
        self.point = point
        self._keep(optimum, 1.0, errors)
        infinite = self.separation.columns if self.separation else None
        df = between_within(data, self.terms, self.basis)
        covariance = Covariance(1.0, inf, satterthwaite=df)
        self.coefficients = ColumnCoefficients(
            data.design, self.solution, None, covariance, None, 1.0, infinite
        )
        self.coefficients.n_extra = 0 if errors is None else len(errors) - self.basis.rank
        if self.separation:
            self.troubles.insert(0, self._separation_message())
        self.warn_of_troubles()

    def _separation_message(self) -> str:
        assert self.separation is not None
        return separation_message(self.separation, self.data, self.observed, "fewer terms")

    def _check_levels(self, term: TermColumns) -> None:
        super()._check_levels(term)
        if self.plain.family.is_binomial:
            codes = term.design.factor.places(self.data.frame)[self.data.counted]
            shares = np.bincount(codes, self.observed[self.data.counted]) / np.bincount(codes)
            if np.isin(shares, (0, 1)).all():
                raise DataError(
                    f"no level of {term.group} has both outcomes of {self.data.response.name}, so "
                    f"its variance has no finite estimate. Leave out {term.term.text}, and keep "
                    "one row for each level."
                )

    def _check_response(self) -> None:
        if self.separation and self.separation.is_complete:
            raise DataError(self._separation_message())
        if self.plain.has_fractions:
            advice = "Give counts, with offset(log(exposure)) for a rate."
            if self.plain.family.is_binomial:
                advice = "Give the numbers of trials as weights, or cbind(successes, failures)."
            raise DataError(
                f"the counts of {self.data.response.name} are not whole numbers, so they have no "
                f"likelihood. {advice}"
            )

    @cached_property
    def criterion(self) -> LaplaceDeviance:
        return self._criterion(self.plain.problem, self.plain.result)

    def _criterion(self, problem: Problem, start: IrlsFit) -> LaplaceDeviance:
        constant = -2 * self.plain.loglik.value - self.plain.deviance
        basis, axes = start.solution.basis, np.eye(start.solution.basis.rank)
        if find_separation(problem, start):  # the coefficients that run off stay where they are
            weights = start.weights * imperfect_rows(problem, start)
            sums = cross_products(basis.centred(problem.matrix), problem.y, weights)[:-1, :-1]
            shares, axes = np.linalg.eigh(basis.whitener.T @ sums @ basis.whitener)
            axes = axes[:, shares > 0.5]
        rows = problem, basis, axes, start.point.eta
        return LaplaceDeviance(self.structure, *rows, self.n_nodes, constant)

    def on_columns(self, columns: list[int]) -> Reduced:
        start = maximise(problem := self.plain.problem.on_columns(columns))
        criterion = self._criterion(problem, start)
        found = minimise(criterion, np.zeros(criterion.axes.shape[1]), proves=False)
        return Reduced(start.solution.basis.rank, found.point.value, found.converged)

    @property
    def by_ml(self) -> MixedRegression:
        return self

    def with_free_parameters(self, *, coefficients: bool) -> tuple[Criterion, Point]:
        return self.criterion, self.point

    def free_coefficients(self) -> tuple[Criterion, Point, Floats, Floats]:
        estimates = np.where(
            np.isnan(self.coefficients.std_errors), np.nan, self.coefficients.estimates
        )
        return self.criterion, self.point, estimates, self.plain.basis.root @ self.criterion.axes

    @property
    def kind(self) -> str:
        return f"glmer, {self.plain.kind}"

    @property
    def working_weights(self) -> Floats:
        return self.point.rows.weights

    @property
    def working_variances(self) -> Floats:
        return self.plain.family.weighted_variances(self.means, self.data.weights)

    @property
    def link_values(self) -> Floats:
        return self.point.rows.eta

    @property
    def means(self) -> Floats:
        return self.point.rows.means

    @property
    def means_to_calibrate(self) -> Floats:
        """Leave-one-out means, since a group's effect is drawn towards each row's own outcome."""
        rows, leverage = self.point.rows, self.leverage
        weights = np.where(rows.weights > 0, rows.weights, 1.0)
        eta = left_out_links(rows.eta, rows.scores / weights, leverage)
        variances = leverage / (1 - leverage).clip(1e-9) / weights
        return np.ravel(self.inverse_link.population_means(eta, variances.clip(max=100))[0])

    @cached_property
    def weighted_residuals(self) -> tuple[Floats, Floats]:
        return self.plain.family.residuals(self.observed, self.means, self.data.precision_weights)


def _on_all_axes(information: Floats, axes: Floats) -> Floats:
    """The information in all directions, taken as one in those that were held fixed."""
    return np.eye(len(axes)) + axes @ (information - np.eye(len(information))) @ axes.T


def _joint_errors(curvature: Curvature, free_axes: Floats) -> tuple[Floats, Floats]:
    """The coefficients' information, and how G moves with their effects and then with the rest."""
    chart, errors = curvature.chart, curvature.errors
    of_coefficients = chart.free_units @ errors[chart.count :]
    information = np.linalg.inv(of_coefficients @ of_coefficients.T).astype(np.float64)
    information = _on_all_axes(information, free_axes)
    effects = cholesky(information) @ free_axes @ of_coefficients
    rest = np.linalg.qr(of_coefficients.T, mode="complete")[0][:, len(of_coefficients) :]
    moves = np.vstack([effects, rest.T]) @ errors.T
    return information, np.array(list(map(chart.covariance_change, moves)))
