"""Intervals and tests for averages (see `averages`), and their differences, ratios and slopes."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.coefficients import Coefficients
from lmkit.core.contract import HasCoefficients
from lmkit.core.model import Model
from lmkit.distributions import Simultaneous, critical_value, two_sided_p
from lmkit.errors import DataError
from lmkit.sources.columns import label


class Estimates(NamedTuple):
    """Values that are NaN if they are not estimable, with their directions among the effects."""

    values: Floats
    directions: Floats
    std_errors: Floats
    df: Floats

    @classmethod
    def of(cls, coefficients: Coefficients, averages: Floats) -> Estimates:
        """A row for each line of each average."""
        rank, covariance = coefficients.rank, coefficients.covariance
        end = 1 + coefficients.n_directions
        vectors = averages.reshape(-1, averages.shape[-1])
        is_known = np.isfinite(vectors[:, 0]) & (np.abs(vectors[:, end:]) <= 1).all(axis=1)
        values, directions = np.where(is_known, vectors[:, 0], np.nan), vectors[:, 1 : 1 + rank]
        directions = np.where(is_known[:, None], directions, 0.0)
        df = np.where(is_known & coefficients.has_std_errors, covariance.df_of(directions), np.nan)
        errors = np.where(np.isnan(df), np.nan, covariance.standard_errors(directions))
        errors = np.hypot(errors, np.linalg.norm(vectors[:, 1 + rank : end], axis=1))
        return cls(values, directions, errors, df)


class Comparer(NamedTuple):
    """Makes the tables of `effects`. Ratios are tested, and get their intervals, as logs."""

    model: Model
    level: float
    is_ratio: bool

    @property
    def _fit(self) -> HasCoefficients:
        assert isinstance(self.model.fit, HasCoefficients)
        return self.model.fit

    def means(self, vectors: Floats) -> pd.DataFrame:
        if not isinstance(self.model.fit, HasCoefficients):
            classes = self.model.data.classes
            return pd.DataFrame(vectors[..., 0], columns=classes.labels if classes else ["fit"])
        found = Estimates.of(self._fit.coefficients, vectors)
        half_widths = _critical_values(self.level, found.df) * found.std_errors
        lower, upper = self._fit.mean_interval(found.values, half_widths)
        columns = {
            "fit": found.values,
            "std_error": found.std_errors,
            "lower": lower,
            "upper": upper,
        }
        return pd.DataFrame(columns)

    def contrasts(
        self, levels: Sequence[Any], vectors: Floats, baseline: int | None
    ) -> tuple[list[str], Floats]:
        """The names and vectors of each level against the baseline, or else of all pairs."""
        pairs = list(combinations(range(len(levels)), 2))
        if baseline is not None:
            pairs = [(i, baseline) for i in range(len(levels)) if i != baseline]
        sign, (first, second) = "/" if self.is_ratio else "-", np.transpose(pairs)
        vectors = self._logs(vectors) if self.is_ratio else vectors
        names = [f"{label(levels[a])} {sign} {label(levels[b])}" for a, b in pairs]
        return names, vectors[first] - vectors[second]

    def relative_slope(self, slope: Floats, mean: Floats) -> Floats:
        """The slope of the log of the mean."""
        logged, value = self._logs(mean), mean[:, :1]
        rate = slope[:, :1] / value
        return np.hstack([rate + 0 * logged[:, :1], slope[:, 1:] / value - rate * logged[:, 1:]])

    def _logs(self, vectors: Floats) -> Floats:
        values = vectors[..., :1]
        if isinstance(fit := self.model.fit, HasCoefficients):
            values = Estimates.of(fit.coefficients, vectors).values.reshape(values.shape)
        if (values <= 0).any():
            raise DataError(
                f"scale='ratio' needs averages above zero, but one is {np.nanmin(values):.3g}. "
                "Use scale='difference'."
            )
        return np.concatenate([np.log(values), vectors[..., 1:] / values], axis=-1)

    def tested(self, vectors: Floats) -> pd.DataFrame:
        """A test and an interval for each, with no adjustment for their number."""
        found = Estimates.of(self._fit.coefficients, vectors)
        p_values = two_sided_p(_ratio(found.values, found.std_errors), found.df)
        return self._table(
            found, found.std_errors, _critical_values(self.level, found.df), p_values
        )

    def family(self, levels: Sequence[Any], means: Floats, baseline: int | None) -> pd.DataFrame:
        """The contrasts among one factor's levels in one quantity, judged together."""
        coefficients = self._fit.coefficients
        names, vectors = self.contrasts(levels, means, baseline)
        found = Estimates.of(coefficients, vectors)
        if len(levels) == 2 or not (is_tested := found.std_errors > 0).any():
            return pd.concat([pd.DataFrame({"contrast": names}), self.tested(vectors)], axis=1)
        family, errors = Simultaneous.tukey(len(levels)), found.std_errors
        if baseline is not None:
            family = Simultaneous.dunnett(
                coefficients.covariance.matrix(found.directions[is_tested])
            )
        if self._fit.predicts_probabilities and not self.is_ratio:
            # A difference of probabilities has long tails, and the largest of several lies in
            # them. So its t is held to at most that of the difference of the log odds.
            logits = Estimates.of(coefficients, self.contrasts(levels, _logits(means), baseline)[1])
            errors = np.fmax(errors, logits.std_errors * _ratio(found.values, logits.values))
        p_values, critical = np.full((2, len(names)), np.nan)
        for df in np.unique(found.df[is_tested].round(3)).tolist():
            rows = found.df.round(3) == df
            p_values[rows] = family.p_values(_ratio(found.values, errors)[rows], df)
            critical[rows] = family.critical_value(self.level, df)
        table = self._table(found, errors, critical, p_values)
        return pd.concat([pd.DataFrame({"contrast": names}), table], axis=1)

    def _table(self, found: Estimates, errors: Floats, critical: Floats, p: Floats) -> pd.DataFrame:
        """`errors` are the standard errors for the tests, which may exceed those that are shown."""
        values, shown = found.values, found.std_errors
        lower, upper = values - critical * errors, values + critical * errors
        if self.is_ratio:
            values, lower, upper = np.exp(np.clip([values, lower, upper], -700, 700))
            shown = shown * values
        columns = {"estimate": values, "std_error": shown, "lower": lower, "upper": upper}
        return pd.DataFrame(columns | {"statistic": _ratio(found.values, errors), "p_value": p})


def _logits(means: Floats) -> Floats:
    shares = means[:, :1].clip(1e-15, 1 - 1e-15)
    return np.hstack([np.log(shares / (1 - shares)), means[:, 1:] / (shares * (1 - shares))])


def _ratio(above: Floats, below: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(below == 0, np.nan, above / below)


def _critical_values(level: float, df: Floats) -> Floats:
    distinct, places = np.unique(df, return_inverse=True)
    return np.array([critical_value(level, value) for value in distinct.tolist()])[places]
