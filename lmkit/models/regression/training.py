"""A regression on its training rows: what tests, diagnostics and plots work from."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, FloatSeries, Mask
from lmkit.core.coefficients import Coefficients
from lmkit.core.contract import Estimator, Likelihood
from lmkit.core.data import TrainingData
from lmkit.core.pickling import LightPickle
from lmkit.core.rows import ModelData
from lmkit.errors import DataError, check_choice, counted, listing, warn
from lmkit.lazy import each, total
from lmkit.linalg.basis import Basis
from lmkit.linalg.covariance import JointTest
from lmkit.linalg.influence import Influence
from lmkit.linalg.least_squares import Solution
from lmkit.linalg.matrix import Matrix
from lmkit.linalg.within import Projection

STORED_LEVEL = 0.95
_MOST_PROFILED = 5 * 10**7  # rows times coefficients squared, past which saving would be slow


class Estimation(LightPickle, ABC):
    """Coefficients for the design's columns, at the maximum of a likelihood."""

    coefficients: Coefficients
    basis: Basis  # of the columns, under `working_weights`
    separation: Separation | None = None
    n_predictors = 1  # linear predictors, each with a coefficient for every column
    ratio_name: str | None = None  # of exp(coefficient), where that has a meaning
    default_intervals = "wald"
    stored_facts: tuple[str, ...] = ()  # the attributes that a saved model keeps, beyond the usual

    def __init__(self, estimator: Estimator, data: TrainingData) -> None:
        self.estimator, self.data = estimator, data
        self.n_absorbed = data.absorbed.n_parameters if data.absorbed else 0
        self._matrix: Matrix | None = None

    @property
    def matrix(self) -> Matrix:
        """The columns that were solved for: the design's, less what absorbed factors explain."""
        return self.data.matrix if self._matrix is None else self._matrix

    @matrix.setter
    def matrix(self, matrix: Matrix) -> None:
        self._matrix = matrix

    @property
    def counted_matrix(self) -> Matrix:
        rows = self.data.counted
        return self.matrix if isinstance(rows, slice) else self.matrix.take(rows)

    def within(self, lines: Floats) -> Floats:
        """Lines of values by row, less what the absorbed factors explain."""
        absorbed = self.data.absorbed
        return absorbed.residuals(lines, self.working_weights) if absorbed else lines

    @property
    @abstractmethod
    def deviance(self) -> float:
        """The lack of fit: for `lm`, the weighted sum of squared residuals."""

    @property
    @abstractmethod
    def df_resid(self) -> Any: ...

    @property
    @abstractmethod
    def observed(self) -> Floats:
        """The response on the rows of the fit."""

    @abstractmethod
    def likelihood(self) -> Likelihood: ...

    @property
    def survey_excess(self) -> float:
        """What a survey adds to the parameter count of AIC (Lumley and Scott, 2015)."""
        return self.coefficients.excess_parameter_count if self.data.sampling.is_survey else 0

    def comparable_likelihood(self) -> Likelihood:
        return self.likelihood()

    def facts_to_store(self) -> dict[str, Any]:
        names = (
            "deviance",
            "df_resid",
            "kind",
            "ratio_name",
            "default_intervals",
            *self.stored_facts,
        )
        facts = {name: getattr(self, name) for name in names}
        facts["likelihood"] = self.likelihood()
        facts["comparable_likelihood"] = self.comparable_likelihood()
        work = self.data.nobs * len(self.coefficients.names) ** 2
        if self.default_intervals == "profile" and work <= _MOST_PROFILED and not self.data.scan:
            facts["profile_bounds"] = self.bounds(None, STORED_LEVEL, None)
        return facts

    @abstractmethod
    def test_beyond(self, smaller: Any, added: Floats) -> JointTest:
        """Wald's test of these orthonormal rows of `basis`, which a smaller model lacks."""

    @property
    def working_weights(self) -> Floats | None:
        return self.data.weights

    @property
    def n_coefficients(self) -> int:
        """The number of coefficients that are not aliased, including absorbed effects."""
        return self.basis.rank + self.n_absorbed

    @property
    def has_normal_errors(self) -> bool:
        return False

    @property
    def misfit(self) -> float:
        """The measure of lack of fit by which nested models are compared."""
        return self.deviance

    @property
    def kind(self) -> str:
        """What two models must share for their fits to be compared."""
        return self.data.name

    @property
    def data_basis(self) -> Basis:
        """The basis of the design's columns, without any penalty."""
        return self.basis

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding."""
        return False

    def bounds(self, places: list[int] | None, level: float, method: str | None) -> Floats:
        """The lower and upper confidence bounds, for at least the coefficients at `places`."""
        check_choice("method", method, (None, "wald"))
        return self.coefficients.wald_bounds(level)

    def in_dispersions(self, squares: float) -> float:
        dispersion = self.coefficients.dispersion
        return squares / dispersion if dispersion else inf if squares else nan

    def classical_test(self, change: float, df: int) -> JointTest:
        """The test of a fall in the deviance: F, or chi-square if the dispersion is known."""
        return JointTest.of(self.in_dispersions(change), df, self.coefficients.classical.df)


class Reduced(NamedTuple):
    """A fit without some columns."""

    rank: int
    deviance: float
    converged: bool


class RefitsColumns(ABC):
    """A model whose terms are tested by likelihood ratios, from refits on fewer columns."""

    @abstractmethod
    def on_columns(self, columns: list[int]) -> Reduced: ...


class Separation(NamedTuple):
    n_rows: int
    columns: Mask  # the coefficients that have no finite estimate
    is_complete: bool
    fate: str = "can be fitted perfectly"

    def message(self, terms: list[str], names: list[str], remedy: str) -> str:
        return (
            f"{'complete' if self.is_complete else 'quasi-complete'} separation by "
            f"{listing(terms) or 'the intercept'}: {counted(self.n_rows, 'row')} {self.fate}, "
            "so there is no finite estimate, standard error or p-value for "
            f"{listing(names)}. {remedy}"
        )


class PlotStyle(NamedTuple):
    fitted: str
    residuals: str
    resists_outliers: bool  # in its smooth curves
    first_panel: str = "residuals"


class Regression(Estimation):
    """A model with one linear predictor, whose coefficients solve a least-squares problem."""

    solution: Solution
    projection: Projection | None = None  # on any absorbed factors
    is_dispersion_known = False

    @property
    @abstractmethod
    def weighted_residuals(self) -> tuple[Floats, Floats]:
        """One observation's Pearson and deviance residuals, which for `lm` are the same."""

    @property
    @abstractmethod
    def link_values(self) -> Floats:
        """The linear predictor."""

    @property
    @abstractmethod
    def means(self) -> Floats:
        """The fitted values."""

    @property
    @abstractmethod
    def plot_style(self) -> PlotStyle: ...

    @property
    def basis(self) -> Basis:  # type: ignore[override]
        return self.solution.basis

    @property
    def solved_names(self) -> list[str]:
        """The names of the columns that `basis` keeps, if those are columns of the design."""
        return [self.data.design.names[j] for j in self.basis.kept]

    @property
    def working_variances(self) -> Floats | None:
        """The variances of a glm's responses, up to the dispersion."""
        return None

    @property
    def means_to_calibrate(self) -> Floats:
        """Fitted values among which the residuals should have a mean of zero."""
        return self.means

    @property
    def effective_rank(self) -> float:
        return self.basis.rank

    @property
    def is_shrunk(self) -> bool:
        """Whether a penalty shrinks the fit, so that its residuals follow the fitted values."""
        return self.effective_rank < self.basis.rank

    @property
    def is_exact(self) -> bool:
        return self.solution.is_exact

    @property
    def left_to_explain(self) -> tuple[float, float]:
        """The sum of squares that a new column can lower, and its degrees of freedom."""
        return self.solution.rss, self.df_resid

    @cached_property
    def df_resid(self) -> Any:
        return max(self.data.sample_size - self.effective_rank - self.n_absorbed, 0)

    @property
    def df_tests(self) -> float:
        """The degrees of freedom of classical tests, which are infinite for z tests."""
        return inf if self.is_dispersion_known else self.df_resid

    @property
    def dispersion(self) -> float:
        """The variance of a row of weight one."""
        if self.is_dispersion_known:
            return 1.0
        return self.solution.rss / self.df_resid if self.df_resid else nan

    def test_beyond(self, smaller: Regression, added: Floats) -> JointTest:
        # The difference of the fits, and not the effects, since the offsets may differ too.
        change = each(np.subtract, self.link_values, smaller.link_values)
        (effects,) = total(self.basis.project_one, self.matrix, self.working_weights, change)
        return self.coefficients.wald(added, added @ effects)

    @cached_property
    def leverage(self) -> Floats:
        own = each(self.basis.leverage, self.matrix, self.working_weights)
        if (absorbed := self.data.absorbed) is None:
            return own
        both: Floats = own + absorbed.dummies(self.working_weights).leverage()
        return np.where(both > 1 - 1e-9, 1.0, both)

    @property
    def observation_leverage(self) -> Floats:
        """The leverage of one of the observations that a row stands for."""
        if (frequencies := self.data.frequencies) is None:
            return self.leverage
        leverage: Floats = each(np.divide, self.leverage, each(np.maximum, frequencies, 1))
        return leverage

    @cached_property
    def influence(self) -> Influence:
        """The influence measures of the rows whose weight is not zero."""
        leverage, (pearson, deviance) = self.observation_leverage, self.weighted_residuals
        if not isinstance(rows := self.data.counted, slice):
            leverage, pearson, deviance = leverage[rows], pearson[rows], deviance[rows]
        known, rank = self.is_dispersion_known, self.effective_rank + self.n_absorbed
        influence = Influence(
            leverage, pearson, deviance, self.dispersion, known, rank, self.df_resid
        )
        sampling, weights = self.data.sampling, self.data.given_weights
        if weights is None or not sampling.has_replication_weights:
            return influence
        return replace(influence, weights=weights[rows], is_repeated=sampling.is_repeated)

    def influence_columns(self) -> dict[str, Floats]:
        """What `augment` shows of influence. A row of no weight has none."""
        columns = {}
        for name in ("leverage", "std_residual", "cooks_d"):
            columns[name] = np.full(self.data.frame.n_rows, nan if name == "std_residual" else 0.0)
            columns[name][self.data.counted] = getattr(self.influence, name)
        return columns

    @cached_property
    def _unidentified(self) -> Floats:
        """Effects that add up to zero in every row of the fit, drawn at random."""
        absorbed = self.data.absorbed
        assert absorbed is not None
        drawn = np.random.default_rng(0).normal(size=(1, sum(absorbed.sizes)))
        lines = each(np.sum, each(np.take, drawn, absorbed.codes, 1), 1)
        return np.ravel(drawn - absorbed.effects(lines, self.data.weights))

    @property
    def has_redundant_levels(self) -> bool:
        """Whether more levels are redundant than one for each absorbed factor but the first."""
        if (absorbed := self.data.absorbed) is None:
            return False
        parts = absorbed.by_factor(self._unidentified)
        return bool(max(map(np.ptp, parts)) > 1e-4)

    def warn_of_unlinked_levels(self, data: ModelData) -> None:
        if len(data.design.absorbed) > 1 and not (data is self.data or self.data.parent):
            warn_of_unlinked_levels(data, self._unidentified)

    def facts_to_store(self) -> dict[str, Any]:
        facts = super().facts_to_store() | {"dispersion": self.dispersion}
        is_crossed = len(self.data.design.absorbed) > 1
        return facts | ({"unidentified": self._unidentified} if is_crossed else {})

    def labelled(self, values: Floats, name: str) -> FloatSeries:
        return pd.Series(values, index=self.data.frame.index, name=name, copy=True)

    def dense_columns(self) -> pd.DataFrame:
        """The design matrix for statsmodels, without aliased columns or rows of no weight."""
        data, kept = self.data, self.basis.kept
        if data.design.absorbed or data.design.instruments:
            raise DataError("statsmodels has no equal of absorbed factors or instruments.")
        if not (len(kept) and self.df_resid):
            raise DataError("statsmodels needs a coefficient, and more rows than coefficients.")
        names = [data.design.names[j] for j in kept]
        return pd.DataFrame(
            self.counted_matrix.dense()[kept].T, data.frame.index[data.counted], names
        )


def response_sums(y: Floats, weights: Floats | None) -> tuple[float, float]:
    """The weighted sum of the response and the total weight, whose ratio is the mean."""
    return (float(y.sum()), len(y)) if weights is None else (float(weights @ y), weights.sum())


def warn_of_unlinked_levels(data: ModelData, unidentified: Floats) -> None:
    assert data.absorbed is not None
    codes = data.absorbed.codes
    is_unlinked = np.abs(unidentified.take(codes, mode="clip").sum(axis=0)) > 1e-4
    if len(rows := np.flatnonzero(is_unlinked & (codes < len(unidentified)).all(axis=0))):
        warn(
            f"the prediction is not estimable for {data.frame.rows_named(rows)}: no rows of "
            "the fit link those levels of the absorbed factors to each other."
        )
