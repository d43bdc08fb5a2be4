"""Estimates with their covariance, and the tests and intervals that rest on them.

The estimates are `root @ effects`, for effects that classically are uncorrelated and of one
variance. So a hypothesis is a set of directions among the effects (see `linalg.hypotheses`).
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import isnan, nan
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, FloatSeries, Ints, Mask
from lmkit.core.pickling import LightPickle
from lmkit.distributions import check_level_applies, critical_value, two_sided_p
from lmkit.errors import DataError, listing, one_or_several, suggestion, warn
from lmkit.formula.hypothesis import read_hypotheses
from lmkit.linalg.covariance import Covariance, JointTest
from lmkit.linalg.df_bound import DegreesOfFreedomBound
from lmkit.linalg.few_clusters import Satterthwaite
from lmkit.linalg.triangle import invert


class RobustErrors(NamedTuple):
    covariance: Covariance
    kind: str  # short, for a table
    description: str
    n_clusters: tuple[int, ...] = ()  # for each way to cluster

    @property
    def is_clustered(self) -> bool:
        return bool(self.n_clusters)

    def why_untestable(self, what: str, is_joint: bool = False) -> str:
        cause = "a row of leverage 1 has no residual to show how much it varies. Merge rare levels"
        if self.is_clustered:
            own = (
                "a cluster with a coefficient of its own has no residual to show how much it "
                "varies, so only comparisons within such clusters can be tested"
            )
            causes = {
                own: self.covariance.blind is not None,
                "two-way clusters can give a negative variance": self.covariance.signs is not None,
                "a joint test needs more clusters than degrees of freedom": is_joint,
            }
            cause = "; and ".join(text for text, holds in causes.items() if holds)
            cause = cause or "the clusters' scores do not vary"
        return f"No test or interval for {what} under these standard errors ({self.kind}): {cause}."


class Coefficients(LightPickle, ABC):
    """A fit's coefficients. `infinite` marks any that separation leaves with no finite value."""

    def __init__(
        self,
        classical: Covariance,
        robust: RobustErrors | None,
        dispersion: float = 1.0,
        infinite: Mask | None = None,
    ) -> None:
        self.covariance = robust.covariance if robust else classical
        self.classical, self.robust, self.dispersion = classical, robust, dispersion
        self.infinite = infinite

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @property
    @abstractmethod
    def values(self) -> Floats:
        """The estimates, with zero where aliased."""

    @property
    @abstractmethod
    def kept(self) -> Ints:
        """The positions of the coefficients that are not aliased."""

    @property
    @abstractmethod
    def root(self) -> Floats: ...

    @property
    @abstractmethod
    def effects(self) -> Floats: ...

    @abstractmethod
    def by_name(self) -> dict[str, list[int]]:
        """The coefficients that each name stands for: its own, or all of a term's."""

    @abstractmethod
    def directions(self, columns: Sequence[int], already_gone: Sequence[int] = ()) -> Floats:
        """Orthonormal rows for what these design columns add, once those others are gone."""

    @property
    def rank(self) -> int:
        return len(self.effects)

    @property
    def n_directions(self) -> int:
        """The length of an average's gradient.

        Any entries past the effects belong to independent quantities of variance one.
        """
        return self.rank

    @property
    def has_std_errors(self) -> bool:
        """A ridge has none, and under separation a probability of 0 or 1 would look exact."""
        root = self.classical.root
        return self.infinite is None and not (isinstance(root, float) and isnan(root))

    @property
    def is_clustered(self) -> bool:
        return bool(self.robust and self.robust.is_clustered)

    @property
    def has_own_df(self) -> bool:
        """Whether its tests have other degrees of freedom than the residuals."""
        has_other_df = self.covariance.df != self.classical.df
        is_survey = self.robust is not None and self.robust.kind == "survey"
        return self.is_clustered or is_survey or has_other_df or bool(self.covariance.satterthwaite)

    @property
    def excess_parameter_count(self) -> float:
        """The trace of the robust covariance over the classical one, less the rank.

        The trace replaces the parameter count in AIC when rows are not independent (Takeuchi).
        """
        if not (self.robust and self.has_std_errors):
            return 0
        variances = self.covariance.matrix(np.eye(self.rank))
        return float(np.nansum(variances.diagonal()) / np.square(self.classical.root)) - self.rank

    @property
    def estimates(self) -> Floats:
        return self._nan_where_aliased(self.values)

    @cached_property
    def std_errors(self) -> Floats:
        errors = self._nan_where_aliased(self.covariance.standard_errors(self.root))
        if self.infinite is not None:
            errors[self.infinite] = nan
        return errors

    @cached_property
    def df(self) -> Floats | float:
        """The degrees of freedom of each t statistic, or NaN where there can be no test."""
        covariance = self.covariance
        return (
            covariance.df_of(self.root)
            if self.robust or covariance.satterthwaite
            else covariance.df
        )

    @property
    def shown_errors(self) -> Floats:
        """The standard errors to print. A robust one that allows no test is withheld, as NaN."""
        errors = self.std_errors
        return np.where(np.isnan(self.df), nan, errors) if self.robust else errors

    def without_cluster_sums(self) -> Self:
        """Return these coefficients with nothing that describes single clusters."""
        exact = self.covariance.satterthwaite
        if not (self.robust and isinstance(exact, Satterthwaite)):
            return self
        directions, df = self.root[self.kept], np.asarray(self.df)[self.kept]
        bound = DegreesOfFreedomBound.from_clusters(exact, directions, df)
        covariance = replace(self.covariance, satterthwaite=bound)
        robust = self.robust._replace(covariance=covariance)
        vars(copy := object.__new__(type(self))).update(
            vars(self), covariance=covariance, robust=robust
        )
        return copy

    def _nan_where_aliased(self, values: Floats) -> Floats:
        if len(kept := self.kept) == len(values):
            return values
        found = np.full_like(values, nan)
        found[kept] = values[kept]
        return found

    def named(self, names: Any) -> list[int]:
        """The coefficients of one name, or of a list of them."""
        known, places = self.by_name(), []
        for name in one_or_several(names):
            if name not in known:
                advice = suggestion(str(name), known, "names")
                raise DataError(f"no term or coefficient named {name!r}. {advice}")
            places += known[name]
        return places

    def tests(self) -> tuple[Floats, Floats]:
        """Each coefficient's test statistic and p-value."""
        with np.errstate(divide="ignore", invalid="ignore"):
            statistics = self.estimates / self.shown_errors
        return statistics, two_sided_p(statistics, self.df)

    def table(self, **columns: Floats) -> pd.DataFrame:
        return pd.DataFrame(columns, index=pd.Index(self.names, name="term"))

    def tidy(self) -> pd.DataFrame:
        statistics, p_values = self.tests()
        errors = self.std_errors
        df = {"df": np.where(np.isnan(errors), nan, self.df)} if self.has_own_df else {}
        return self.table(
            estimate=self.estimates, std_error=errors, statistic=statistics, p_value=p_values, **df
        )

    def vcov(self) -> pd.DataFrame:
        matrix = self.covariance.matrix(self.root)
        is_blank = np.isnan(self.std_errors) & ~(matrix.diagonal() < 0)
        matrix[is_blank] = matrix[:, is_blank] = nan
        return pd.DataFrame(matrix, index=self.names, columns=self.names, copy=False)

    def wald_bounds(self, level: float) -> Floats:
        """A line of lower bounds, and a line of upper ones."""
        half_widths = critical_value(level, self.df) * self.std_errors
        return np.array([self.estimates - half_widths, self.estimates + half_widths])

    def wald(self, directions: Floats, distances: Floats | None = None) -> JointTest:
        """Wald's test that the effects are zero along these orthonormal directions.

        `distances` are the estimates along the directions, if the hypothesis is not zero.
        """
        if distances is None:
            distances = directions @ self.effects
        found = self.covariance.test(directions, distances)
        # Rows that are fitted perfectly have no residuals to give a robust test.
        is_void = self.robust and self.infinite is not None
        return JointTest(nan, nan, found.df_resid) if is_void else found

    def wald_of_equations(self, equations: Floats, distances: Floats) -> JointTest:
        """Wald's test of linear equations, which the estimates miss by `distances`."""
        axes, upper = np.linalg.qr((equations @ self.root).T)
        # On the principal axes of their covariance, as a mixed model's degrees of freedom assume.
        turn = np.linalg.svd(upper)[0] if self.covariance.satterthwaite else np.eye(len(upper))
        return self.wald((axes @ turn).T, distances @ invert(upper) @ turn)

    def test(self, text: str, level: float) -> FloatSeries:
        """Wald's test of linear equations, as `RegressionModel.test` describes."""
        equations = self._equations(text)
        check_level_applies(level, len(equations) == 1, "on a test of several equations")
        distances = equations @ np.append(self.values, 1.0)
        directions = equations[:, :-1] @ self.root
        found = self.wald_of_equations(equations[:, :-1], distances)
        result = {}
        if len(equations) == 1:
            estimate = distances[0]
            (std_error,) = self.covariance.standard_errors(directions)
            multiple = critical_value(level, found.df_resid) if found.p_value >= 0 else nan
            result = {"estimate": estimate, "std_error": std_error}
            half_width = multiple * std_error
            result |= {"lower": estimate - half_width, "upper": estimate + half_width}
        if self.robust and isnan(found.p_value):
            warn(self.robust.why_untestable(repr(text), len(equations) > 1))
        result |= {"df": len(equations), "df_resid": found.df_resid}
        result |= {"statistic": found.statistic, "p_value": found.p_value}
        return pd.Series(result, name=text)

    def _equations(self, text: str) -> Floats:
        names, kept = self.names, set(self.kept.tolist())
        known = {n: [j for j in own if j in kept] or own for n, own in self.by_name().items()}
        equations = read_hypotheses(text, names, known)
        used = np.flatnonzero(equations[:, :-1].any(axis=0)).tolist()
        if aliased := [names[j] for j in used if j not in kept]:
            raise DataError(f"{listing(aliased)} cannot be tested, being aliased. Leave it out.")
        blank = [names[j] for j in used if isnan(self.std_errors[j])]
        if blank and self.covariance.signs is None:
            raise DataError(
                f"{listing(blank)} cannot be tested, having no standard error. See summary()."
            )
        sizes = np.abs(equations[:, :-1]).max(axis=0, initial=0)
        if np.linalg.matrix_rank(equations[:, :-1] / np.where(sizes, sizes, 1)) < len(equations):
            raise DataError(f"the equations in {text!r} repeat or contradict each other. Drop one.")
        return equations
