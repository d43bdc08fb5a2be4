"""What `lmer` and `glmer` share on their training rows."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from math import sqrt
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.contract import Likelihood
from lmkit.errors import DataError, check_choice, counted, listing, warn
from lmkit.linalg.influence import Influence
from lmkit.linalg.least_squares import Solution
from lmkit.linalg.triangle import cholesky, invert
from lmkit.models.mixed.components import Component, TermColumns, tables_by_group
from lmkit.models.mixed.optimiser import FLAT, Criterion, Optimum, Point, minimise
from lmkit.models.mixed.singular import singular_notes
from lmkit.models.mixed.structure import Grouped, Inverse, Structure
from lmkit.models.regression.coefficients import ColumnCoefficients
from lmkit.models.regression.training import STORED_LEVEL, PlotStyle, Regression

MOST_PARAMETERS = 300
_NOT_CONVERGED = (
    "the fit did not converge, so its numbers cannot be trusted. Try fewer random terms, or check "
    "that the response varies within the groups."
)

_MOST_PROFILED = 50_000  # rows times variance parameters squared, past which saving would be slow


class MixedRegression(Regression):
    """Its `solution` has the generalised least-squares coefficients, and no residuals."""

    plain: Regression  # the fit without the random terms, from which it starts
    coefficients: ColumnCoefficients
    components: tuple[Component, ...]
    point: Point
    converged: bool
    troubles: list[str]

    @property
    @abstractmethod
    def criterion(self) -> Criterion: ...

    @property
    @abstractmethod
    def by_ml(self) -> MixedRegression:
        """The fit whose likelihood compares with those of other fixed effects."""

    @abstractmethod
    def with_free_parameters(self, *, coefficients: bool) -> tuple[Criterion, Point]:
        """For profiles: with any residual variance as a parameter, and perhaps the coefficients."""

    def _learn_terms(self, weights: Floats | None) -> None:
        data = self.data
        pairs = zip(data.design.formula.random, data.design.random, strict=True)
        widths = [len(design.columns.names) for design in data.design.random]
        if (count := sum(k * (k + 1) // 2 for k in widths)) > MOST_PARAMETERS:
            raise DataError(
                f"the random terms have {count:,} variances and correlations, past the limit of "
                f"{MOST_PARAMETERS}. For a factor f of many levels, write (1 | g/f) for (f | g)."
            )
        terms = [TermColumns.learn(term, design, data.frame, weights) for term, design in pairs]
        place = {factor.name: i for i, factor in enumerate(data.design.grouping_factors)}
        self.terms = sorted(terms, key=lambda t: (-len(t.design.factor.levels), place[t.group]))
        if not data.parent:  # a fit to a fold only has to predict
            for term in self.terms:
                self._check_levels(term)

    def _check_levels(self, term: TermColumns) -> None:
        n_levels, n_rows = len(term.design.factor.levels), self.data.sample_size
        if n_levels < 2:
            raise DataError(
                f"{term.group} has only one level in the rows of the fit, so it has no variance. "
                f"Leave out {term.term.text}."
            )
        if self.has_normal_errors and (count := n_levels * term.basis.rank) >= n_rows:
            advice = "Leave it out." if n_levels == n_rows else f"Try (1 | {term.group})."
            raise DataError(
                f"{term.term.text} has {count:,} random effects for {counted(n_rows, 'row')}, so "
                f"they cannot be told from the residuals. {advice}"
            )

    @cached_property
    def structure(self) -> Structure:
        frame, factors = self.data.frame, dict[str, Grouped]()
        for term in self.terms:
            if term.group not in factors:
                factor = term.design.factor
                codes = factor.places(frame).astype(np.intp, copy=False)
                if self.data.nobs < frame.n_rows:  # a row of no weight may have no level
                    codes = codes.clip(0)
                factors[term.group] = Grouped(term.group, codes, len(factor.levels), [])
            factors[term.group].terms.append(term.lines(frame))
        return Structure(list(factors.values()), self.data.sample_size)

    def _minimise(self, free: Floats) -> Optimum:
        try:
            return minimise(self.criterion, free, proves=not self.data.only_predicts)
        except np.linalg.LinAlgError:
            raise DataError(
                "the likelihood has no maximum that can be found, as when there are too few events "
                "for the terms. Try fewer of them."
            ) from None

    def _keep(self, optimum: Optimum, scale: float, errors: Floats | None = None) -> None:
        """`scale` takes the modes to the response's units. `errors` are changes in G."""
        point, self.converged = optimum.point, optimum.converged
        structure, root = self.structure, point.variances.root
        effects = structure.by_term(structure.times(point.modes * scale, root.T))
        sigma = sqrt(self.dispersion)
        self.components = tuple(
            Component(
                term,
                root[block, block] * sigma,
                own,
                None if errors is None else errors[:, block, block],
            )
            for term, block, own in zip(
                self.terms, structure.parameters.blocks, effects, strict=True
            )
        )
        self.troubles = [] if self.converged else [_NOT_CONVERGED]
        if not self.data.parent:
            is_flat = optimum.curvature and optimum.curvature.values.min() < 10 * FLAT
            unidentified = self._unidentified_terms() if is_flat else []
            self.troubles += [
                f"{listing(term.names[j] for j in term.basis.aliased)} in {term.term.text} repeats "
                "the other columns there, and is left out."
                for term in self.terms
                if term.basis.aliased
            ]
            self.troubles += unidentified or singular_notes(self.data, self.components)

    def warn_of_troubles(self) -> None:
        for trouble in self.troubles:
            warn(trouble)

    def _unidentified_terms(self) -> list[str]:
        """A warning if some change of the variances leaves the residuals' covariance as it is."""
        basis, matrix, weights = self.basis, self.data.matrix, self.working_weights
        given = np.ones(matrix.n_rows) if weights is None else weights
        columns = basis.whitened_rows(matrix) * np.sqrt(given)[..., None]
        axes = np.linalg.qr(columns)[0]

        def beyond_columns(lines: Floats) -> Floats:
            return np.asarray(lines - lines @ axes @ axes.T)

        probe = beyond_columns(np.random.default_rng(0).normal(size=matrix.n_rows) * (given > 0))
        lines = self.structure.covariance_changes(probe * np.sqrt(given)) * np.sqrt(given)
        if self.has_normal_errors:
            lines = np.vstack([lines, probe])
        sizes = np.linalg.norm(lines, axis=1, keepdims=True)
        lines = beyond_columns(lines) / np.maximum(sizes, 1e-9 * sizes.max())
        values, vectors = np.linalg.eigh(lines @ lines.T)
        is_involved = np.square(vectors[:, values < 1e-12]).sum(axis=1) > 1e-8
        owners = self.structure.parameters.terms
        names = [self.terms[i].term.text for i in np.unique(owners[is_involved[: len(owners)]])]
        if not names:
            return []
        return [
            f"the data cannot determine the variances of {listing(names)}: they repeat each other, "
            "the fixed terms or the residuals, so those shown are one choice among many. Leave "
            "out a term, or a slope that does not vary within its groups."
        ]

    @property
    def is_singular(self) -> bool:
        return any(component.is_singular for component in self.components)

    @property
    def n_parameters(self) -> int:
        ranks = [term.basis.rank for term in self.terms]
        return self.basis.rank + sum(k * (k + 1) // 2 for k in ranks) + self.has_normal_errors

    @cached_property
    def df_resid(self) -> int:
        return self.data.sample_size - self.n_parameters

    @property
    def deviance(self) -> float:
        return self.point.value

    @property
    def is_exact(self) -> bool:
        return False

    @property
    def has_normal_errors(self) -> bool:
        return self.plain.has_normal_errors

    @property
    def observed(self) -> Floats:
        return self.plain.observed

    @property
    def plot_style(self) -> PlotStyle:
        return self.plain.plot_style

    @cached_property
    def influence(self) -> Influence:
        """The random effects count as the parameters that their leverage amounts to."""
        rank = float(self.leverage.sum())
        return replace(super().influence, rank=rank, df_resid=self.data.sample_size - rank)

    def likelihood(self) -> Likelihood:
        return Likelihood(-self.deviance / 2, self.n_parameters, self.data.sample_size)

    def bounds(self, places: list[int] | None, level: float, method: str | None) -> Floats:
        check_choice("method", method, (None, "profile", "wald"))
        if method != "profile":
            return self.coefficients.wald_bounds(level)
        from lmkit.models.mixed.profile import coefficient_bounds

        return coefficient_bounds(*self.by_ml.free_coefficients(), places, level)

    def variance_bounds(self, parameters: list[Any], level: float) -> Floats:
        from lmkit.models.mixed.profile import Profile, variance_bounds

        profile = Profile(*self.with_free_parameters(coefficients=False), level)
        return variance_bounds(
            profile, parameters, self.dispersion if self.has_normal_errors else None
        )

    def comparable_likelihood(self) -> Likelihood:
        return self.by_ml.likelihood()

    def facts_to_store(self) -> dict[str, Any]:
        from lmkit.models.mixed.profile import variance_parameters

        names = "converged", "has_normal_errors", "random_effect_errors"
        facts = super().facts_to_store() | {name: getattr(self, name) for name in names}
        facts["separation"] = bool(self.separation)
        own = variance_parameters(self.components, self.has_normal_errors)
        if self.data.nobs * len(own) ** 2 <= _MOST_PROFILED:
            bounds = self.variance_bounds(own, STORED_LEVEL).tolist()
            facts["variance_bounds"] = {p.name: ends for p, ends in zip(own, bounds, strict=True)}
        return facts

    @abstractmethod
    def free_coefficients(self) -> tuple[Criterion, Point, Floats, Floats]:
        """The criterion, its optimum, the estimates, and how its last parameters move those."""

    @cached_property
    def _posterior(self) -> tuple[Floats, list[Floats]]:
        """Each row's leverage, and the covariances of each term's effects given the data."""
        structure, weights, whitener = self.structure, self.working_weights, self.basis.whitener
        root, matrix = self.point.variances.root, self.basis.centred(self.data.matrix)
        factor = structure.factorised(structure.cross_sums(weights), root)
        solved, information = structure.explain(matrix, whitener, weights, root, factor)
        turn, inverse = invert(cholesky(information)), Inverse(structure, factor)
        variances = inverse.row_variances(root)
        for mix, own in zip(
            (whitener @ turn).T, structure.times(turn.T @ solved, root.T), strict=True
        ):
            variances += np.square(matrix.times(mix) - structure.on_rows(own[None]))
        leverage = variances if weights is None else variances * weights
        return np.where(leverage > 1 - 1e-9, 1.0, leverage), inverse.level_covariances(root)

    @property
    def leverage(self) -> Floats:
        return self._posterior[0]

    @property
    def level_variances(self) -> list[Floats]:
        """For each term, the variances of its effects given the data, by level and column."""
        return [
            np.einsum("ij,ljk,ik->li", term.to_raw, own, term.to_raw) * self.dispersion
            for term, own in zip(self.terms, self._posterior[1], strict=True)
        ]

    @property
    def random_effect_errors(self) -> dict[str, pd.DataFrame]:
        return tables_by_group(self.components, [np.sqrt(v.clip(0)) for v in self.level_variances])


def generalised(plain: Solution, change: Floats, information: Floats) -> Solution:
    """A solution moved by `change` in its effects, which then have this information."""
    old, upper = plain.basis, cholesky(information)
    effects = np.linalg.solve(old.triangle.inverse, plain.shifted_coef[old.kept]) + change
    triangle = old.triangle._replace(
        inverse=old.triangle.inverse @ invert(upper), effects=upper @ effects
    )
    coef, shifted = plain.coef + old.root @ change, plain.shifted_coef + old.whitener @ change
    return Solution(replace(old, triangle=triangle), coef, shifted, np.empty(0), np.nan)
