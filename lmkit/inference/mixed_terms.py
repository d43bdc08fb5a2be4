"""F tests of a linear mixed model's terms, with lmerTest's hypotheses and degrees of freedom.

The hypothesis of a term is that of least squares, and the mixed fit tests it. Fai and Cornelius's
degrees of freedom depend a little on the equations in which it is written, so those are lmerTest's
too: orthogonal under least squares, or, where no other term takes part, the coefficients
themselves.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.design.coding import CodedTerm
from lmkit.design.design import Design
from lmkit.inference.terms import LeastSquaresTester, TermTest, frame_of
from lmkit.linalg.hypotheses import dropping
from lmkit.linalg.least_squares import decompose
from lmkit.linalg.triangle import invert
from lmkit.models.mixed.linear import LinearMixedRegression


class SatterthwaiteTester(LeastSquaresTester):
    tests_intercept = False

    def __init__(self, model: LinearMixedRegression) -> None:
        super().__init__(model)
        data, self.basis = model.data, model.plain.basis
        if data.weights is not None:
            self.basis = decompose(
                data.matrix, data.y, np.sign(data.weights), data.design.precision
            )[0]

    def in_order(self) -> list[TermTest]:
        design = self.model.data.design
        return [self._tested(span, range(span.stop, len(design.names))) for span in design.spans]

    def dropping(self, columns: Sequence[int], already_gone: Sequence[int] = ()) -> TermTest:
        return self._tested(
            columns, already_gone, None if len(already_gone) else np.eye(len(columns))
        )

    def after_all(self, term: CodedTerm, columns: Sequence[int]) -> TermTest:
        """Under sum contrasts, it is written as each level less the first."""
        codings = [
            p.coding(False)[1:] - p.coding(False)[0]
            if p.levels and not in_full
            else np.eye(p.width(in_full))
            for p, in_full in reversed(term)
        ]
        differences = reduce(np.kron, codings)
        return self._tested(columns, (), differences if len(differences) == len(columns) else None)

    def containing(self, design: Design, term: int) -> list[int]:
        """As in SAS, a term is within another only if both have the same numbers."""
        own = set(design.formula.terms[term])
        return [
            k
            for k in super().containing(design, term)
            if all(design.predictors[i].levels for i in set(design.formula.terms[k]) - own)
        ]

    def _tested(
        self, columns: Sequence[int], gone: Sequence[int], own: Floats | None = None
    ) -> TermTest:
        """`own` is what the equations should be on these columns."""
        basis, coefficients = self.basis, self.model.coefficients
        if not len(directions := dropping(basis, columns, gone)):
            return TermTest(0, 0.0, np.nan, np.nan)
        equations = np.zeros((len(directions), len(coefficients.names)))
        equations[:, basis.kept] = directions @ invert(basis.root[basis.kept])
        if len(equations) == len(columns) and set(columns) <= set(basis.kept.tolist()):
            axes, upper = np.linalg.qr(equations[:, list(columns)])
            own = upper / upper.diagonal()[:, None] if own is None else own
            equations = own @ invert(upper) @ axes.T @ equations
        test = coefficients.wald_of_equations(equations, equations @ coefficients.values)
        return TermTest(
            len(equations), test.statistic * len(equations) * coefficients.dispersion, *test
        )

    def anova_table(self, tests: dict[str, TermTest]) -> pd.DataFrame:
        rows = tests.values()
        return frame_of(
            list(tests),
            "term",
            df=[row.df for row in rows],
            sum_sq=[row.change for row in rows],
            mean_sq=[row.change / (row.df or np.nan) for row in rows],
            statistic=[row.statistic for row in rows],
            p_value=[row.p_value for row in rows],
            df_test=[row.df_resid for row in rows],
        )

    def change_table(self, tests: dict[str, TermTest], direction: int) -> pd.DataFrame:
        return self.anova_table(tests)
