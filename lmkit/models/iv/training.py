"""Two-stage least squares on its training rows.

Each endogenous column is replaced by its fit on the instruments. Least squares on those columns
gives the coefficients, and the usual formulas give every kind of standard error, provided that the
residuals are taken from the columns as they really are.
"""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from math import inf, isnan, nan, pi, tan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.contract import Estimator, Likelihood
from lmkit.core.data import TrainingData
from lmkit.distributions import chi_square_tail, critical_value
from lmkit.errors import DataError, counted, held_warnings, listing, warn
from lmkit.linalg.least_squares import Solution, least_squares, sum_of_squares
from lmkit.linalg.matrix import Matrix, Part
from lmkit.models.linear.training import LinearRegression

WEAK = 10  # Staiger and Stock's rule for the first stage's F
_ANGLES = 64


class Diagnostic(NamedTuple):
    df: int
    df_resid: float
    statistic: float
    p_value: float


def with_lines(matrix: Matrix, columns: list[int], lines: Any = None) -> Matrix:
    """The matrix with these columns as plain numbers: the given lines, or else their own."""
    if lines is None:
        lines = matrix.on_columns(columns).dense()
    parts = [part for part in matrix.parts if part.columns[0] not in columns]
    parts += [Part([j], (line,)) for j, line in zip(columns, lines, strict=True)]
    return Matrix(matrix.n_rows, sorted(parts, key=lambda part: part.columns[0]))


class _Auxiliary(LinearRegression):
    """Another regression on the same rows, with the same kind of standard error."""

    def __init__(
        self, main: TwoStageRegression, matrix: Matrix, target: Floats, precision: Any
    ) -> None:
        self._given = matrix, target, precision
        with held_warnings():  # the main fit gives them
            super().__init__(main.estimator, main.data)

    def _solve(self) -> Solution:
        self.matrix, target, precision = self._given
        return least_squares(self.matrix, target, self.data.weights, precision)

    def test(self, columns: list[int], *, is_classical: bool = False) -> Diagnostic:
        directions = self.coefficients.directions(columns)
        covariance = self.coefficients.classical if is_classical else self.coefficients.covariance
        statistic, p_value, df_resid = covariance.test(
            directions, directions @ self.solution.effects
        )
        return Diagnostic(len(directions), df_resid, statistic, p_value)


class TwoStageRegression(LinearRegression):
    stored_facts = (*LinearRegression.stored_facts, "first_stage", "diagnostics")

    def __init__(self, estimator: Estimator, data: TrainingData) -> None:
        super().__init__(estimator, data)
        if not data.parent and (message := self.weakness()):
            warn(message)

    def _solve(self) -> Solution:
        data, design, weights = self.data, self.data.design, self.data.weights
        assert design.instruments is not None
        self.endogenous = design.columns_not_in(design.instruments)
        self._excluded = design.instruments.columns_not_in(design)
        if not self.endogenous:
            raise DataError(
                "every regressor is also listed as exogenous, so none is endogenous. In "
                "'y ~ x | p ~ z', name p only after the bar."
            )
        x, z, y = data.matrix, design.instruments.matrix(data.frame), self.target
        self._precision, self._z_precision = design.precision, design.instruments.precision
        if data.absorbed:
            x, z, y = self._within(x, z.on_columns(self._excluded).dense())
        self._x, self._z, self._y = with_lines(x, self.endogenous), z, y
        self._own = self._x.on_columns(self.endogenous).dense()
        self._first_stages = [self._on_instruments(line) for line in self._own]
        self._left = np.array([stage.solution.residuals for stage in self._first_stages])
        for j, own, left in zip(self.endogenous, self._own, self._left, strict=True):
            if left.std() < 1e-10 * own.std():
                raise DataError(
                    f"the instruments give {design.names[j]} exactly, so it is not endogenous. "
                    "Write it the same way on both sides, as an exogenous regressor."
                )
        self.matrix = with_lines(x, self.endogenous, self._own - self._left)
        # A fitted column is exact only to the rounding of the column that it was fitted to.
        precision = np.broadcast_to(self._precision, x.n_columns).copy()
        precision[self.endogenous] += 1e-13
        second = least_squares(self.matrix, y, weights, precision)
        self._check_identified(second)
        residuals = second.residuals - second.coef[self.endogenous] @ self._left
        return replace(second, residuals=residuals, rss=sum_of_squares(residuals, weights))

    def _within(self, x: Matrix, excluded: Floats) -> tuple[Matrix, Matrix, Floats]:
        assert self.data.absorbed is not None
        width, count = x.n_columns, len(excluded)
        precision = np.append(
            np.broadcast_to(self._precision, width), [np.max(self._z_precision)] * count
        )
        both, y, projection = self.data.absorbed.within(
            x.beside(excluded), self.target, self.data.weights, precision
        )
        own = [j for j in range(width + count) if j not in self.endogenous]
        self.projection, self._z_precision = projection.on_columns(width), projection.precision[own]
        self._precision = self.projection.precision
        self._excluded = list(range(len(own) - count, len(own)))
        self.within_squares = sum_of_squares(y, self.data.weights)
        return both.on_columns(range(width)), both.on_columns(own), y

    def _on_instruments(self, target: Floats) -> _Auxiliary:
        return _Auxiliary(self, self._z, target, self._z_precision)

    def _check_identified(self, second: Solution) -> None:
        if not second.basis.aliased:
            return
        plain = least_squares(
            self._x, self._y, self.data.weights, self._precision, refined=False
        ).basis
        if plain.rank == second.basis.rank:
            return
        names = [self.data.design.names[j] for j in self.endogenous if j in plain.kept]
        count = self._first_stages[0].test(self._excluded).df
        if count < len(names):
            raise DataError(
                f"the formula has {counted(len(names), 'endogenous regressor')} "
                f"({listing(names)}), but only {counted(count, 'instrument')} beyond the other "
                "regressors. Add instruments, or list the exogenous regressors among them."
            )
        raise DataError(
            f"the instruments do not tell {listing(names)} from the other regressors. Add some."
        )

    @cached_property
    def first_stage(self) -> pd.DataFrame:
        """With several endogenous regressors, `conditional` is Sanderson and Windmeijer's F."""
        kept = [i for i, j in enumerate(self.endogenous) if j in self.basis.kept]
        names = pd.Index([self.data.design.names[self.endogenous[i]] for i in kept], name="term")
        table = pd.DataFrame(
            [self._first_stages[i].test(self._excluded) for i in kept], names, Diagnostic._fields
        )
        return (
            table.assign(conditional=list(map(self._conditional_f, kept)))
            if len(kept) > 1
            else table
        )

    @cached_property
    def strengths(self) -> dict[str, float]:
        """Each endogenous regressor's first-stage F, or with too few clusters its classical F."""
        found = self.first_stage.get("conditional", self.first_stage["statistic"])
        places = {self.data.design.names[j]: i for i, j in enumerate(self.endogenous)}
        return {
            str(name): self._conditional_f(places[str(name)], is_classical=True) if isnan(f) else f
            for name, f in found.items()
        }

    def _conditional_f(self, i: int, *, is_classical: bool = False) -> float:
        others = [j for j in self.basis.kept.tolist() if j != self.endogenous[i]]
        fit = least_squares(self.matrix.on_columns(others), self._own[i], self.data.weights)
        left = self._own[i] - fit.predict(self._x.on_columns(others))
        test = self._on_instruments(left).test(self._excluded, is_classical=is_classical)
        return test.statistic * test.df / (test.df - len(set(others) & set(self.endogenous)))

    def weakness(self) -> str | None:
        strengths = self.strengths
        if not (weak := [f"{name} ({f:.3g})" for name, f in strengths.items() if f < WEAK]):
            return None
        advice = (
            "Use confint(method='anderson_rubin')." if len(strengths) == 1 else "Add instruments."
        )
        return (
            f"the instruments are weak: the first stage's F is under {WEAK} for {listing(weak)}. "
            f"The estimates lean to those of lm, and their intervals are too narrow. {advice}"
        )

    @cached_property
    def diagnostics(self) -> dict[str, Diagnostic]:
        table, tests = self.first_stage, {}
        for name, row in zip(table.index, table.to_numpy(), strict=True):
            label = f"Weak instruments ({name})" if len(table) > 1 else "Weak instruments"
            tests[label] = Diagnostic(*row[:4])
        width, count = self._x.n_columns, len(self._left)
        precision = np.append(np.broadcast_to(self._precision, width), [1e-9] * count)
        wider = _Auxiliary(self, self._x.beside(self._left), self._y, precision)
        return tests | {
            "Wu-Hausman": wider.test(list(range(width, width + count))),
            "Sargan": self._sargan(),
        }

    def _sargan(self) -> Diagnostic:
        if not (df := self._first_stages[0].basis.rank - self.basis.rank):
            return Diagnostic(0, nan, nan, nan)
        fit = least_squares(
            self._z, self.solution.residuals, self.data.weights, self._z_precision, refined=False
        )
        share, n = 1 - fit.rss / self.deviance, self.data.sample_size
        # The p-value uses n less the absorbed levels, since n itself would reject too often.
        return Diagnostic(df, nan, n * share, chi_square_tail((n - self.n_absorbed) * share, df))

    def anderson_rubin(self, level: float) -> list[tuple[float, float]]:
        """The values b for which the instruments do not explain y - b x, in pieces."""
        from scipy.optimize import brentq

        critical_value(level, inf)  # it refuses a bad level
        if len(self.endogenous) > 1:
            raise DataError(
                "the Anderson-Rubin set needs one endogenous regressor. Use method='wald'."
            )
        (j,), (x,) = self.endogenous, self._own
        unit = float(self.basis.unit_errors[j] * self.dispersion**0.5)

        def excess(angle: float) -> float:
            """The angle runs over the whole line, with infinity at both ends."""
            target = (
                np.cos(angle) * (self._y - self.solution.coef[j] * x) - np.sin(angle) * unit * x
            )
            return self._on_instruments(target).test(self._excluded).p_value - (1 - level)

        angles = np.linspace(-pi / 2, pi / 2, _ANGLES + 1)
        if np.isnan(excesses := np.array(list(map(excess, angles)))).any():
            raise DataError("these standard errors cannot test the instruments. Use more clusters.")
        roots = [brentq(excess, *angles[i : i + 2]) for i in np.flatnonzero(np.diff(excesses > 0))]
        ends = [-inf, *(self.solution.coef[j] + unit * tan(root) for root in roots), inf]
        return list(pairwise(ends))[int(excesses[0] <= 0) :: 2]

    @property
    def total_squares(self) -> float:
        return self.spread_of_target

    @property
    def misfit(self) -> float:
        raise DataError("an iv fit has no sums of squares to compare. Use test().")

    def likelihood(self) -> Likelihood:
        return Likelihood(nan, self.n_coefficients + 1, self.data.sample_size)
