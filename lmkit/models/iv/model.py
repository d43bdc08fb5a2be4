"""`iv`: its options, its summary, and the model that users hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isnan
from typing import Any, ClassVar

import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.data import TrainingData
from lmkit.core.needs import Needs
from lmkit.core.rows import ModelData
from lmkit.display.document import Grid, Summary
from lmkit.display.statistics import format_p_values, stars
from lmkit.distributions import get_level
from lmkit.errors import DataError, FormulaError, check_choice, listing
from lmkit.linalg.matrix import Matrix
from lmkit.models.iv.training import TwoStageRegression, with_lines
from lmkit.models.linear.model import LeastSquaresEstimator, LinearFit, LinearModel
from lmkit.models.linear.summary import summarise


def iv(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    offset: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    unit: Any = None,
    weight_type: str | None = None,
    strata: Any = None,
    population_size: Any = None,
    env: Mapping[str, Any] | None = None,
) -> InstrumentalModel:
    """Two-stage least squares, with the options of `lm`.

    With p endogenous and z its instrument, write AER's "y ~ x + p | x + z", or fixest's
    "y ~ x | p ~ z". The second can absorb factors: "y ~ x | firm + year | p ~ z".

    >>> fit = lk.iv("Fuel ~ HP | Weight ~ Disp.", lk.load("cars"))
    >>> fit.coef.index.tolist(), fit.first_stage.df.tolist()
    (['(Intercept)', 'Weight', 'HP'], [1])
    """
    estimator = InstrumentalEstimator(
        weights,
        subset,
        offset,
        vcov,
        cluster,
        lags=lags,
        time=time,
        unit=unit,
        weight_type=weight_type,
        strata=strata,
        population_size=population_size,
    )
    return InstrumentalModel(estimator, formula, data, env)


@dataclass(frozen=True)
class InstrumentalEstimator(LeastSquaresEstimator):
    name: ClassVar = "iv"
    needs: ClassVar = Needs(range_check=True, offsets=True, absorbs=True, instruments=True)

    def fit(self, data: TrainingData) -> InstrumentalFit:
        if data.design.instruments is None:
            raise FormulaError(
                "iv needs instruments, as in 'y ~ x + p | x + z' or 'y ~ x | p ~ z'."
            )
        check_choice("vcov", self.vcov, (None, "classical", "HC0", "HC1", "CR2", "HAC", "DK"))
        training = TwoStageRegression(self, data)
        return InstrumentalFit(training.coefficients, training, training.endogenous)


@dataclass(frozen=True)
class InstrumentalFit(LinearFit):
    training: TwoStageRegression
    endogenous: list[int]

    def columns(self, data: ModelData) -> tuple[Matrix, Floats | None]:
        matrix, offset = super().columns(data)
        return with_lines(matrix, self.endogenous), offset

    def summary(self, data: TrainingData) -> Summary:
        plain, tests = summarise(self.training), self.training.diagnostics
        df, df_resid, statistics, p_values = zip(*tests.values(), strict=True)
        columns = [
            *(
                ["NA" if isnan(x) else format(x, layout) for x in own]
                for own, layout in ((df, ".0f"), (df_resid, ".6g"), (statistics, ".3f"))
            ),
            format_p_values(p_values, 3),
            [stars(p).ljust(3) for p in p_values],
        ]
        table = Grid(["df1", "df2", "statistic", "p-value", ""], columns, list(tests))
        names = listing(data.design.names[j] for j in self.endogenous)
        assert data.design.instruments is not None
        excluded = (
            data.design.instruments.names[j]
            for j in data.design.instruments.columns_not_in(data.design)
        )
        remarks = [f"Endogenous: {names}. Instruments: {listing(excluded)}."]
        if weakness := self.training.weakness():
            remarks.append(f"Warning: {weakness}")
        if self.coefficients.robust and tests["Sargan"].df:
            remarks.append("Sargan's test takes the errors as independent and of equal spread.")
        if data.absorbed and tests["Sargan"].df:
            remarks.append(
                f"Sargan's p-value is for {1 - self.training.n_absorbed / data.sample_size:.3g} "
                "times its "
                "statistic, the share of the rows that the absorbed levels leave free."
            )
        *body, closing = plain.body
        return Summary([*body, "\nDiagnostic tests:", table, closing], [*remarks, *plain.remarks])

    def by_row(self, data: TrainingData) -> dict[str, Any]:
        return {"fitted": self.training.means, "residual": self.training.solution.residuals}


class InstrumentalModel(LinearModel):
    """A fit by two-stage least squares, made by `iv`.

    >>> lk.iv("Fuel ~ Weight | Disp. + HP", lk.load("cars")).diagnostics.index.tolist()
    ['Weak instruments', 'Wu-Hausman', 'Sargan']
    """

    fit: InstrumentalFit

    @property
    def first_stage(self) -> pd.DataFrame:
        """For each endogenous regressor, its instruments' F test, under the fit's `vcov`."""
        return self.fit.training.first_stage.copy()

    @property
    def diagnostics(self) -> pd.DataFrame:
        """The summary's tests: of the first stages, Wu and Hausman's, and Sargan's."""
        tests = self.fit.training.diagnostics
        return pd.DataFrame(list(tests.values()), pd.Index(list(tests), name="test"))

    def confint(
        self, terms: Any = None, level: float = 0.95, *, method: str | None = None
    ) -> pd.DataFrame:
        """As for `lm`. "anderson_rubin" gives a set that holds however weak the instruments are.

        It has a row for each piece: one interval, two rays, or none if the instruments disagree.
        """
        check_choice("method", method, (None, "wald", "anderson_rubin"))
        if method != "anderson_rubin":
            return super().confint(terms, level, method=method)
        terms, level = get_level(terms, level)
        pieces, name = self.fit.training.anderson_rubin(level), self.first_stage.index[0]
        if terms is not None and self.fit.coefficients.named(terms) != self.fit.endogenous:
            raise DataError(
                f"the Anderson-Rubin set is for the endogenous regressor, {name}, alone."
            )
        return pd.DataFrame(
            pieces, pd.Index([name] * len(pieces), name="term"), ["lower", "upper"], float
        )
