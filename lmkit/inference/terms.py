"""Testing groups of a model's columns, and the tables that hold such tests."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf, isnan, log, nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.contract import fit_to
from lmkit.core.data import TrainingData
from lmkit.core.model import Model
from lmkit.design.coding import CodedTerm
from lmkit.design.design import Design
from lmkit.display.progress import progress
from lmkit.distributions import f_tail
from lmkit.errors import DataError, listing, warn
from lmkit.formula.terms import Formula
from lmkit.linalg.covariance import JointTest
from lmkit.models.regression.fit import EstimatedFit
from lmkit.models.regression.training import Estimation, Reduced, RefitsColumns


class TermTest(NamedTuple):
    df: int
    change: float  # in the deviance, which for lm is the sum of squares
    statistic: float
    p_value: float
    df_resid: float = nan  # of the test


def estimation_of(model: object, verb: str) -> Estimation:
    """The model on its training rows, or the one that it chose if it is the result of a search."""
    if not (isinstance(model, Model) and isinstance(model.fit, EstimatedFit)):
        kind = type(model.final if isinstance(model, Model) else model).__name__
        kind = f"{model.data.name} model" if type(model) is Model else kind
        raise DataError(f"{verb} needs a model with coefficients, as from lm or glm, not a {kind}.")
    plain = model.fit.training
    if verb in ("anova", "drop1", "add1") and model.data.options.get("penalty"):
        raise DataError("a penalised fit has no tests of its terms. Use compare() or importance().")
    if verb in ("check", "influence", "vif"):
        model.data.design.refuse_wide()
    if verb in ("anova", "drop1", "influence") and plain.df_resid and plain.is_exact:
        warn(f"the fit is perfect, up to rounding, so what {verb} makes of its residuals is noise.")
    return plain


def refitted(model: Estimation, data: TrainingData) -> Estimation:
    _, fit = fit_to(model.estimator, data)
    assert isinstance(fit, EstimatedFit)
    return fit.training


def warn_of_untestable(model: Estimation, tests: Mapping[str, TermTest], advice: str = "") -> None:
    lost = {label: test.df for label, test in tests.items() if test.df and isnan(test.p_value)}
    if (robust := model.coefficients.robust) and model.coefficients.has_std_errors and lost:
        warn(robust.why_untestable(listing(lost), max(lost.values()) > 1) + advice)


def frame_of(labels: Sequence[str], name: str, **columns: Sequence[float]) -> pd.DataFrame:
    """A small table. Degrees of freedom stay whole numbers."""
    arrays = {
        key: np.array(values, dtype=None if values else float) for key, values in columns.items()
    }
    return pd.DataFrame(arrays, pd.Index(labels, name=name), copy=False)


def terms_containing(formula: Formula, term: int) -> list[int]:
    """The other terms that hold all of this one's variables."""
    held = set(formula.terms[term])
    higher = (k for k in range(term + 1, len(formula.terms)) if len(formula.terms[k]) > len(held))
    return [k for k in higher if held.issubset(formula.terms[k])]


class LeastSquaresTester:
    """Tests for `lm`, all from the effects of the one fit."""

    change_name, total_name = "sum_sq", "rss"
    tests_intercept = True  # in a table of type 3

    def __init__(self, model: Estimation) -> None:
        self.model = model

    def in_order(self) -> list[TermTest]:
        """Each term, after those before it."""
        basis = self.model.basis
        spans = self.model.data.design.spans
        ends = basis.kept.searchsorted([[span.start for span in spans], [s.stop for s in spans]])
        return [
            self.along(np.eye(stop - start, basis.rank, start)) for start, stop in ends.T.tolist()
        ]

    def dropping(self, columns: Sequence[int], already_gone: Sequence[int] = ()) -> TermTest:
        coefficients = self.model.coefficients
        test = self.along(coefficients.directions(columns, already_gone))
        covariance = coefficients.covariance
        if not (coefficients.robust and len(already_gone) and test.df) or covariance.satterthwaite:
            return test
        # As in car, "after the others" is then meant in the metric of the robust covariance.
        both, gone = map(coefficients.directions, ([*already_gone, *columns], already_gone))
        whole, part = (
            covariance.chi_square(rows, rows @ coefficients.effects) if len(rows) else 0.0
            for rows in (both, gone)
        )
        if isnan(whole - part) or isnan(test.p_value):
            return test
        return TermTest(test.df, test.change, *JointTest.of(whole - part, test.df, covariance.df))

    def after_all(self, term: CodedTerm, columns: Sequence[int]) -> TermTest:
        """The test of a term after all others, as in a table of type 3."""
        return self.dropping(columns)

    def containing(self, design: Design, term: int) -> list[int]:
        """The terms that a table of type 2 leaves out while it tests this one."""
        return terms_containing(design.formula, term)

    def along(self, directions: Floats) -> TermTest:
        distances = directions @ self.model.coefficients.effects
        test = self.model.coefficients.wald(directions, distances)
        return TermTest(len(directions), float(distances @ distances), *test)

    def df_column(self, tests: Iterable[TermTest]) -> dict[str, list[float]]:
        """Robust tests can have degrees of freedom of their own."""
        has_own_df = self.model.coefficients.robust and self.model.coefficients.has_own_df
        return {"df_test": [test.df_resid for test in tests]} if has_own_df else {}

    def anova_table(self, tests: dict[str, TermTest]) -> pd.DataFrame:
        rows = [*tests.values(), TermTest(self.model.df_resid, self.model.deviance, nan, nan)]
        df, squares, statistics, p_values, _ = zip(*rows, strict=True)
        means = [total / count if count else nan for total, count in zip(squares, df, strict=True)]
        return frame_of(
            [*tests, "Residuals"],
            "term",
            df=df,
            sum_sq=squares,
            mean_sq=means,
            statistic=statistics,
            p_value=p_values,
            **self.df_column(rows),
        )

    def change_table(self, tests: dict[str, TermTest], direction: int) -> pd.DataFrame:
        """Terms that are added (1) or dropped (-1), with the AIC that the model would then have."""
        rows = tests.values()
        changes = [
            2 * direction * self._count_parameters(row)
            + self.misfit_change(-direction * row.change)
            for row in rows
        ]
        return frame_of(
            list(tests),
            "term",
            df=[row.df for row in rows],
            **{self.change_name: [row.change for row in rows]},
            statistic=[row.statistic for row in rows],
            p_value=[row.p_value for row in rows],
            **self.df_column(rows),
            aic=[self.model.likelihood().aic + change for change in changes],
            aic_change=[nan] * len(rows) if self.model.data.design.instruments else changes,
        )

    def _count_parameters(self, test: TermTest) -> float:
        """In a survey, a column counts as the design effect: the ratio of two statistics."""
        if not (self.model.survey_excess and test.df and test.statistic > 0):
            return test.df
        wald = test.statistic * (1 if test.df_resid == inf else test.df)
        return test.df * self.model.in_dispersions(test.change) / wald

    def misfit_change(self, deviance_change: float) -> float:
        """What a change in the deviance does to -2 log-likelihood."""
        before = self.model.deviance
        after = before + deviance_change
        return self.model.data.sample_size * log(after / before) if min(before, after) > 0 else nan


class DevianceTester(LeastSquaresTester):
    """Likelihood ratios from refits, or Wald tests if the standard errors are robust."""

    change_name, total_name = "deviance", "resid_deviance"
    tests_intercept = False

    def __init__(self, model: Estimation) -> None:
        super().__init__(model)
        self._fits = {frozenset[int](): Reduced(model.n_coefficients, model.deviance, True)}

    def in_order(self) -> list[TermTest]:
        design, coefficients, tests = self.model.data.design, self.model.coefficients, []
        for span in progress(design.spans, "testing"):
            tests.append(self._refitted(span, later := range(span.stop, len(design.names))))
            if coefficients.robust:
                tests[-1] = _as_wald(tests[-1], self.along(coefficients.directions(span, later)))
        return tests

    def dropping(self, columns: Sequence[int], already_gone: Sequence[int] = ()) -> TermTest:
        test = self._refitted(columns, already_gone)
        if not self.model.coefficients.robust:
            return test
        return _as_wald(test, super().dropping(columns, already_gone))

    def _refitted(self, columns: Sequence[int], gone: Sequence[int]) -> TermTest:
        larger, smaller = self._without(gone), self._without([*gone, *columns])
        df, change = larger.rank - smaller.rank, max(smaller.deviance - larger.deviance, 0.0)
        return TermTest(df, change, *self.model.classical_test(change, df))

    def _without(self, columns: Sequence[int]) -> Reduced:
        model, gone = self.model, frozenset(columns)
        assert isinstance(model, RefitsColumns)
        if gone not in self._fits:
            kept = [j for j in range(len(model.data.design.names)) if j not in gone]
            self._fits[gone] = model.on_columns(kept)
            if not self._fits[gone].converged:
                warn("a fit without some terms did not converge, so its test cannot be trusted.")
        return self._fits[gone]

    def anova_table(self, tests: dict[str, TermTest]) -> pd.DataFrame:
        names = ("df", "deviance", "statistic", "p_value")
        columns = {name: [test[i] for test in tests.values()] for i, name in enumerate(names)}
        return frame_of(list(tests), "term", **columns, **self.df_column(tests.values()))

    def change_table(self, tests: dict[str, TermTest], direction: int) -> pd.DataFrame:
        if not (self.model.coefficients.classical.df == inf or self.model.coefficients.robust):
            tests = {label: self._by_mean_deviance(t, direction) for label, t in tests.items()}
        return super().change_table(tests, direction)

    def _by_mean_deviance(self, test: TermTest, direction: int) -> TermTest:
        """R's `drop1` and `add1` scale F by the larger model's mean deviance, not by Pearson's."""
        deviance, df_resid = self.model.deviance, self.model.df_resid
        if direction > 0:
            deviance, df_resid = deviance - test.change, df_resid - test.df
        if not (test.df and df_resid and deviance > 0):
            return test
        statistic = test.change / test.df / (deviance / df_resid)
        return test._replace(
            statistic=statistic, p_value=float(f_tail(statistic, test.df, df_resid))
        )

    def misfit_change(self, deviance_change: float) -> float:
        if self.model.has_normal_errors:
            return super().misfit_change(deviance_change)
        if isnan(self.model.likelihood().aic):
            return nan
        return self.model.in_dispersions(deviance_change)


def _as_wald(test: TermTest, wald: TermTest) -> TermTest:
    return wald._replace(change=test.change)


def term_tester(model: Estimation) -> LeastSquaresTester:
    return (DevianceTester if isinstance(model, RefitsColumns) else LeastSquaresTester)(model)
