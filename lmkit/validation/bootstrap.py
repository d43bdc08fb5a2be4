"""The bootstrap of any statistic of a model, with Efron's BCa intervals.

The interval's ends are the draws' quantiles at Phi(z0 + (z0 + z) / (1 - a (z0 + z))). The bias z0
is the normal quantile of the share of draws below the estimate. The acceleration a is a sixth of
the skewness of the jackknife's influences, for which up to 100 sets of units are left out in turn.

The draws spread a little less than the estimate does, and their spread is itself uncertain. So z is
Student's quantile on the units less one, times sqrt(n / (n - 1)), as Hesterberg (2015) advises.
That matters only for a few dozen rows or clusters.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from lmkit.arrays import AnyArray, Floats, FloatSeries, Ints
from lmkit.core.contract import HasCoefficients, HasQuickResamples
from lmkit.core.individuals import Resample
from lmkit.core.model import Model
from lmkit.display.document import Report, wrapped
from lmkit.display.progress import progress
from lmkit.display.statistics import frame_table
from lmkit.distributions import critical_value
from lmkit.errors import DataError, FormulaError, held_warnings, warn
from lmkit.lazy import needs_memory
from lmkit.linalg.grouping import is_nested
from lmkit.validation.evaluate import check_same_task
from lmkit.validation.folds import seeded
from lmkit.validation.resampling import Scheme, choose_scheme

_FEWEST_DRAWS, _MOST_DRAWS = 10, 1_000_000
_JACKKNIFE_SETS = 100
_MAX_CELL_DRAWS = 500
_MAX_DRAWN_FRACTION = 0.85  # a level is in 63% of the resamples
_MOST_SHOWN = 60
_LOST = "a coefficient could not be estimated, as when a rare level is not drawn."

type Statistic = Callable[[Any], Any]


def bootstrap(
    model: Model,
    statistic: Statistic | None = None,
    *,
    n: int = 2000,
    seed: int = 0,
    level: float = 0.95,
) -> Bootstrap:
    """Fit the model again to `n` resamples of the independent units of its sampling design.

    Everything is learned again, including any search. `statistic` takes a model and gives a number,
    an array, a dict or a Series. By default it is the coefficients. The result prints, and has
    `table`, `draws`, `n_failed` and `plot()`.

    >>> fit = lk.lm("Fuel ~ Weight", lk.load("cars"))
    >>> lk.bootstrap(fit, lambda m: m.r_squared, n=200).table.estimate.round(2).item()
    0.74
    """
    check_same_task([model])
    critical_value(level, np.inf)
    if not (isinstance(n, Integral) and _FEWEST_DRAWS <= n <= _MOST_DRAWS):
        raise DataError(
            f"n must be a whole number from {_FEWEST_DRAWS} to {_MOST_DRAWS:,}, not {n!r}."
        )
    if not (callable(statistic) or (statistic is None and hasattr(model, "coef"))):
        raise DataError(
            "give a statistic as a function of the model, such as lambda m: m.predict(new). Only "
            "a model with coefficients has one by default."
        )
    if model.data.scan:
        raise needs_memory("bootstrap")
    return Bootstrap(_Resampler(model, statistic), int(n), seeded(seed), level)


def _as_series(value: Any) -> FloatSeries:
    if isinstance(value, pd.DataFrame):
        value = value.select_dtypes("number")
        value = pd.Series(
            value.to_numpy().T.ravel(), [f"{c}:{i}" for c in value.columns for i in value.index]
        )
    elif not isinstance(value, pd.Series | Mapping):
        value = np.ravel(value) if np.ndim(value) else {"statistic": value}
    try:
        found: FloatSeries = pd.Series(value).astype(np.float64)
    except TypeError, ValueError:
        raise DataError(f"the statistic must give numbers, not {str(value)[:60]!r}.") from None
    return found


class _Resampler:
    """Computes the statistic on the resamples of the model's sampling design."""

    def __init__(self, model: Model, statistic: Statistic | None) -> None:
        self.model, self.statistic, self.rows = model, statistic, model.data.counted_rows
        self.scheme, self.failures = choose_scheme(model), Counter[str]()
        if self.scheme.df < 2:
            raise DataError(f"{self.scheme.description} are too few to resample. The least is 3.")
        model.data.refuse_order_dependence()
        self.estimates = self._value(model)
        is_quick = (
            statistic is None and model.final is model and isinstance(model.fit, HasQuickResamples)
        )
        self._quick = model.fit.resampler() if is_quick else None  # type: ignore[attr-defined]

    def _value(self, model: Any) -> FloatSeries:
        return _as_series(model.coef if self.statistic is None else self.statistic(model))

    def values(
        self, scheme: Scheme, blocks: Iterable[AnyArray], count: int, title: str
    ) -> pd.DataFrame:
        """A row for each of `count` resamples, but for those that fail."""
        if self._quick:
            by_row = map(scheme.compute_multipliers, blocks)
            values = np.concatenate(list(map(self._quick, by_row)))
            is_lost = np.isnan(values).all(axis=1)
            self.failures.update({_LOST: int(is_lost.sum())})
            return pd.DataFrame(values[~is_lost], columns=self.estimates.index)
        each = (counts for block in blocks for counts in block)
        found = [
            own
            for _ in progress(range(count), title)
            if (own := self._refitted(*scheme.build_resample(next(each)))) is not None
        ]
        if all(own.index.equals(self.estimates.index) for own in found):
            return pd.DataFrame(
                [own.to_numpy() for own in found], columns=self.estimates.index, dtype=float
            )
        table = pd.DataFrame(found).reset_index(drop=True)
        table = table.reindex(columns=self.estimates.index.union(table.columns, sort=False))
        return table.fillna(0.0) if self.is_of_search else table

    @property
    def is_of_search(self) -> bool:
        """Whether the statistic is a search's coefficients, where a term not chosen has zero."""
        return self.statistic is None and self.model.final is not self.model

    def _refitted(self, indices: Ints, resample: Resample) -> FloatSeries | None:
        resample = resample._replace(needs_errors=self.statistic is not None)
        try:
            with held_warnings():
                refit = self.model.refit(self.rows[indices], resample)
                found = self._value(refit)
        except (DataError, FormulaError) as error:
            self.failures[str(error).splitlines()[0]] += 1
            return None
        if not (found.index.is_unique or found.index.equals(self.estimates.index)):
            raise DataError(
                "the statistic has a value for each row, and each resample has other rows. For "
                "predictions, name the rows, as in lambda m: m.predict(data)."
            )
        are_coefficients = self.statistic is None and not self.is_of_search
        if are_coefficients and len(found) == len(self.estimates):
            found = found.set_axis(self.estimates.index)  # cut() names its own breaks
        has_lost = _lacks_baseline(refit) or (
            _has_lost(found, self.estimates)
            if are_coefficients
            else found.index.equals(self.estimates.index)
            and (found.isna() > self.estimates.isna()).any()
        )
        if has_lost or not getattr(refit, "converged", True):
            self.failures[_LOST if has_lost else "the fit was separated, or did not converge."] += 1
            return None
        return found


def _lacks_baseline(model: Model) -> bool:
    """Whether a baseline level has no rows, so that coefficients are measured from another."""
    design = model.data.design
    if not (isinstance(model.fit, HasCoefficients) and (baselines := design.baselines())):
        return False
    return any(
        not model.data.level_counts[p.text].get(baselines[p.name])
        for p in design.predictors.values()
        if p.name in baselines
    )


def _has_lost(found: FloatSeries, estimates: FloatSeries) -> bool:
    return not (
        found.index.equals(estimates.index) and np.array_equal(found.isna(), estimates.isna())
    )


def _refuse_level_effects(resampler: _Resampler, draws: pd.DataFrame, count: int) -> None:
    """A level is drawn whole or not at all, so the draws do not show the error of its effect."""
    data, scheme = resampler.model.data, resampler.scheme
    if (
        resampler.statistic is None
        or draws.count()[draws.count() > 0].min() > _MAX_DRAWN_FRACTION * count
    ):
        return
    for factor in data.design.absorbed:
        levels = factor.places(data.frame)[data.counted]
        if any(len(codes) == len(levels) and is_nested(levels, codes) for codes in scheme.codes):
            raise DataError(
                f"the statistic needs the effects of single levels of {factor.name}, and the "
                "bootstrap draws whole levels. To draw rows, bootstrap "
                "update(vcov='classical', cluster=None)."
            )


def _correct_spread(
    draws: pd.DataFrame, resampler: _Resampler, rng: np.random.Generator
) -> pd.DataFrame:
    """Rescale the draws about their mean, where the scheme's variance has a known bias."""
    scheme, factors = resampler.scheme, np.full(draws.shape[1], resampler.scheme.variance_factor)
    if (factor_count := len(scheme.codes)) > 1:
        # Drawing k crossed factors counts the variance within cells 2^k - 1 times (Owen, 2007).
        cells = type(scheme)(
            np.unique(scheme.codes, axis=1, return_inverse=True)[1].reshape(1, -1), ""
        )
        count = min(len(draws), _MAX_CELL_DRAWS)
        cell_draws = resampler.values(cells, cells.draw(count, rng), count, "resampling cells")
        ratios = (cell_draws.var() / draws.var()).reindex(draws.columns).fillna(0).to_numpy()
        factors = np.maximum(1 - (2**factor_count - 2) * ratios, ratios).clip(max=1)
        factors *= 1 + 1 / scheme.df  # as for a sample variance
    if (factors == 1).all():
        return draws
    means = draws.mean().to_numpy()
    return (draws - means) * np.sqrt(factors) + means


def _bca(estimate: float, draws: Floats, left_out: Floats, half_width: float) -> Floats:
    """The standard error and the interval's ends. `half_width` is z, in standard errors."""
    draws, left_out = draws[np.isfinite(draws)], left_out[np.isfinite(left_out)]
    if not (len(draws) > 1 and np.isfinite(estimate)):
        return np.full(3, np.nan)
    share = (np.sum(draws < estimate) + np.sum(draws == estimate) / 2 + 0.5) / (len(draws) + 1)
    influences = left_out.mean() - left_out if len(left_out) else np.zeros(1)
    acceleration = np.sum(influences**3) / (6 * np.sum(influences**2) ** 1.5 or np.inf)
    ends = ndtri(share) + np.array([-half_width, half_width])
    shares = ndtr(ndtri(share) + ends / (1 - acceleration * ends).clip(1e-3))
    return np.append(draws.std(ddof=1), np.quantile(draws, shares, method="weibull"))


class Bootstrap(Report):
    """`table` has each `estimate` with its `std_error`, `lower` and `upper`.

    `draws` has a row for each resample but the `n_failed` that could not be fitted.
    """

    def __init__(
        self, resampler: _Resampler, n: int, rng: np.random.Generator, level: float
    ) -> None:
        scheme = resampler.scheme
        self.draws = resampler.values(scheme, scheme.draw(n, rng), n, "resampling")
        self.n_failed = n - len(self.draws)
        _refuse_level_effects(resampler, self.draws, n)
        notes = [self._report_failures(resampler.failures, n)] if self.n_failed else []
        n_sets = min(scheme.unit_count, _JACKKNIFE_SETS, n)
        left_out = resampler.values(scheme, scheme.leave_out(n_sets, rng), n_sets, "leaving out")
        self.draws = _correct_spread(self.draws, resampler, rng)
        estimates = resampler.estimates
        if not estimates.index.equals(self.draws.columns):
            estimates = estimates.reindex(
                self.draws.columns, fill_value=0.0 if resampler.is_of_search else np.nan
            )
        if not left_out.columns.equals(self.draws.columns):
            left_out = left_out.reindex(columns=self.draws.columns, fill_value=0.0)
        half_width = critical_value(level, scheme.df) * (1 + 1 / scheme.df) ** 0.5
        columns = zip(estimates, self.draws.to_numpy().T, left_out.to_numpy().T, strict=True)
        values = np.column_stack([estimates, [_bca(*own, half_width) for own in columns]])
        table = pd.DataFrame(
            values, estimates.index.rename("term"), ["estimate", "std_error", "lower", "upper"]
        )
        if resampler.statistic is None and getattr(resampler.model, "strength", None):
            notes.append("These show how the shrunk estimates vary. They need not cover the truth.")
        if resampler.is_of_search:
            notes.append("A term that a draw did not choose counts as zero there.")
        if len(table) > _MOST_SHOWN:
            notes.append(f"The other {len(table) - _MOST_SHOWN:,} are in .table.")
        heading = f"{n:,} resamples of {scheme.description}, with {100 * level:g}% BCa intervals"
        shown = table[:_MOST_SHOWN].set_axis(["Estimate", "Std. Error", "Lower", "Upper"], axis=1)
        super().__init__([wrapped(heading) + "\n", *frame_table(shown)], table, notes)

    def _report_failures(self, failures: Counter[str], n: int) -> str:
        """The note on failed draws. It warns if they are many, and raises if nearly all failed."""
        cause = failures.most_common(1)[0][0]
        note = f"{self.n_failed:,} of {n:,} draws failed, and are left out. Mostly, {cause}"
        if len(self.draws) < 2:
            raise DataError(note)
        if self.n_failed > n / 100:
            warn(f"{note} The intervals may be too narrow.")
        return note

    def plot(self, *, ax: Any = None) -> Any:
        """The draws of each of the first nine statistics, with its estimate and interval."""
        from lmkit.display.effect_plots import plot_draws

        known = np.flatnonzero(self.table["std_error"].notna())[:9]
        ends = self.table[["estimate", "lower", "upper"]].to_numpy()[known]
        return plot_draws(
            list(map(str, self.table.index[known])), self.draws.to_numpy().T[known], ends, ax
        )
