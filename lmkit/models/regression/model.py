"""What users can ask of any model with coefficients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import FloatSeries
from lmkit.core.coefficients import Coefficients
from lmkit.core.contract import HasPenalty
from lmkit.core.model import Model
from lmkit.distributions import get_level
from lmkit.errors import DataError, check_flag, one_or_several
from lmkit.models.regression.absorbed import fixed_effects
from lmkit.models.regression.coefficients import ColumnCoefficients
from lmkit.models.regression.fit import EstimatedFit


class RegressionModel(Model):
    fit: EstimatedFit

    @property
    def coef(self) -> FloatSeries:
        """The coefficients under R's names, NaN where aliased."""
        coefficients: Coefficients = self._get_unchecked_fit().coefficients
        return pd.Series(coefficients.estimates, coefficients.names, name="coef", copy=True)

    @property
    def se(self) -> FloatSeries:
        """The coefficients' standard errors."""
        coefficients: Coefficients = self._get_unchecked_fit().coefficients
        return pd.Series(coefficients.std_errors, coefficients.names, name="se", copy=True)

    @property
    def vcov(self) -> pd.DataFrame:
        """The coefficients' covariance matrix, NaN where aliased."""
        return self.fit.coefficients.vcov()

    @property
    def fixed_effects(self) -> dict[str, FloatSeries]:
        """A Series for each absorbed factor. The first level of each but the first is zero."""
        own = self.fit.coefficients
        if not (isinstance(own, ColumnCoefficients) and own.projection):
            return {}
        return fixed_effects(self.data.design, own.projection, own.values)

    @property
    def strength(self) -> float | None:
        """The strength of a lasso, a ridge or an elastic net, or None for any other fit."""
        return self.fit.strength if isinstance(self.fit, HasPenalty) else None

    @property
    def path(self) -> pd.DataFrame:
        """By `strength`: the `n_columns` in use, the held-out `deviance`, and its `std_error`."""
        if not isinstance(self.fit, HasPenalty):
            raise AttributeError(
                "only a fit with penalty='lasso', 'ridge' or 'elastic_net' has a path."
            )
        return self.fit.path()

    @property
    def deviance(self) -> float:
        """The lack of fit: for `lm`, the weighted sum of squared residuals."""
        return self.fit.training.deviance

    @property
    def df_resid(self) -> Any:
        """The residual degrees of freedom. A ridge counts its effective coefficients."""
        return self.fit.training.df_resid

    @property
    def loglik(self) -> float:
        """The log-likelihood at the fit. The quasi families have none."""
        return self.fit.likelihood().loglik

    @property
    def aic(self) -> float:
        """Akaike's criterion, as R's `AIC`."""
        return self.fit.likelihood().aic

    @property
    def bic(self) -> float:
        """Schwarz's criterion, as R's `BIC`."""
        return self.fit.likelihood().bic

    def plot(
        self, *kind: str, sort: bool = False, standardise: bool = False, **options: Any
    ) -> Any:
        """The "coefficients" can `sort` by size, and `standardise` to a standard deviation."""
        check_flag("sort", sort)
        check_flag("standardise", standardise)
        if not (sort or standardise):
            return super().plot(*kind, **options)
        from lmkit.models.regression.plots import plot_coefficients

        named = options.pop("kind", "coefficients")
        terms, ax = options.pop("terms", None), options.pop("ax", None)
        if options or {*kind, named} != {"coefficients"}:
            raise DataError("sort= and standardise= go with the kind coefficients, terms= and ax=.")
        terms = one_or_several(terms)
        return plot_coefficients(self.fit.training, terms, ax, sort, standardise)[0]

    def confint(
        self, terms: Any = None, level: float = 0.95, *, method: str | None = None
    ) -> pd.DataFrame:
        """Confidence intervals, as `lower` and `upper`, for all or some coefficients or terms.

        A number alone is the level. For `glm` and `ordinal` the `method` is "profile" likelihood,
        unless it is given as "wald", or the fit has robust standard errors or a penalty.

        >>> lk.lm("Fuel ~ Weight", lk.load("cars")).confint("Weight").round(4)
                 lower   upper
        term
        Weight  0.0011  0.0015
        """
        terms, level = get_level(terms, level)
        places = None if terms is None else self.fit.coefficients.named(terms)
        lower, upper = self.fit.training.bounds(places, level, method)
        table = self.fit.coefficients.table(lower=lower, upper=upper)
        return table if places is None else table.iloc[places]

    def tidy(self, level: float | None = None) -> pd.DataFrame:
        """A row for each coefficient: `estimate`, `std_error`, `statistic` and `p_value`.

        Clusters and mixed models add `df`. With a `level`, it has the `lower` and `upper` of
        `confint` too. A logit adds `odds_ratio`, a log link `ratio`, and `multinom` `risk_ratio`.
        """
        table = super().tidy()
        if level is not None:
            table = pd.concat([table, RegressionModel.confint(self, level=level)], axis=1)
        if name := self.fit.training.ratio_name:
            with np.errstate(over="ignore"):
                table[name] = np.exp(table["estimate"])
                for end in ("lower", "upper") if level else ():
                    table[f"{name}_{end}"] = np.exp(table[end])
        return table

    def test(self, *hypotheses: str | Sequence[str], level: float = 0.95) -> FloatSeries:
        """The Wald test that linear equations in the coefficients all hold.

        A term alone says that all its coefficients are zero. One equation also gets its left side
        less its right, as `estimate`, with `std_error`, `lower` and `upper`.

        >>> fit = lk.lm("Fuel ~ Weight + Type", lk.load("cars"))
        >>> round(float(fit.test("TypeLarge = TypeVan").p_value), 4)
        0.0596
        """
        text = ", ".join(h if isinstance(h, str) else ", ".join(h) for h in hypotheses)
        return self.fit.coefficients.test(text, level)
