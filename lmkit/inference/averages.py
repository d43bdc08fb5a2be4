"""A model's prediction, averaged over its own rows with some columns set to given values.

An average has a line for each thing that is predicted: one number, or each class's probability.
If the model has coefficients, the value is followed by its gradient and by its part that is not
estimable. So a difference of two averages is just the difference of their arrays.
"""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import EPSILON, AnySeries, Floats
from lmkit.core.contract import HasCoefficients
from lmkit.core.model import Model
from lmkit.design.frame import Frame
from lmkit.design.inputs import source_columns
from lmkit.errors import DataError
from lmkit.formula.syntax import quote_name
from lmkit.models.linear.model import LinearFit
from lmkit.sources.columns import Factor, as_factor, as_floats, label, read_column
from lmkit.sources.table import Table

_FEW_VALUES = 10
_MOST_ROWS = 2000  # for a model whose predictions cannot be averaged cheaply
_OUTLYING = 10  # times the span of the middle nine tenths

type Settings = Mapping[str, Any]


def columns_used(model: Model, *, absorbed: bool = True) -> list[str]:
    """The data's columns in the terms and offsets, and with `absorbed` in absorbed factors."""
    formula = model.data.design.formula
    names = (name.name for node in formula.needed(response=False) for name in node.names())
    left_out = () if absorbed else [n.name for node in formula.absorbed_nodes for n in node.names()]
    return [n for n in dict.fromkeys(names) if n in model.data.table and n not in left_out]


class Averages:
    def __init__(self, model: Model, most_rows: int | None = None) -> None:
        self.model, rows = model, model.data.counted_rows
        self.has_std_errors = isinstance(model.fit, HasCoefficients)
        columns = {name: model.data.table.series(name).array for name in columns_used(model)}
        if len(rows) < model.data.table.n_rows:
            columns = {name: values.take(rows) for name, values in columns.items()}
        self.data = pd.DataFrame(columns, pd.RangeIndex(len(rows)), copy=False)
        self._bases = dict[frozenset[str], Floats]()
        text = [name for name in columns if self.data[name].dtype == "str"]
        self._sample = self.data.astype(dict.fromkeys(text, "category"))  # coded once for all
        weights = (
            np.ones(len(rows))
            if model.data.weights is None
            else model.data.weights[model.data.counted]
        )
        most = (most_rows or len(rows)) if self.has_std_errors else _MOST_ROWS
        if len(rows) > most:
            sample = np.random.default_rng(0).choice(len(rows), most, replace=False)
            self._sample, weights = self._sample.take(sample), weights[sample]
        self._shares, self.n_rows = weights / weights.sum(), len(weights)

    def _coded_levels(self, name: str) -> list[tuple[str, ...]]:
        """The levels of each factor that the model makes from this column."""
        design = self.model.data.design
        pairs = design.predictors.items()
        return [p.levels for i, p in pairs if p.levels and name in source_columns(design, i)]

    def is_factor(self, name: str) -> bool:
        """Whether the column is a factor, in the data or as the model codes it."""
        return isinstance(self.model.data.table.column(name), Factor) or any(
            len(levels) == self.data[name].nunique() for levels in self._coded_levels(name)
        )

    def is_indicator(self, name: str) -> bool:
        """Whether it is a column of 0 and 1."""
        values = self.data[name]
        if values.dtype.kind not in "iuf" or self._has_more_values(name, 2):
            return False
        return set(values.dropna().unique()) == {0, 1}

    def is_smooth(self, name: str) -> bool:
        """Whether it is a number that enters some term or offset as a number."""
        design = self.model.data.design
        uses = [p for i, p in design.predictors.items() if name in source_columns(design, i)]
        is_number = self.data[name].dtype.kind in "iufMm" and self._has_more_values(name, 1)
        return is_number and not ((uses and all(p.levels for p in uses)) or self.is_factor(name))

    def is_varied(self, name: str) -> bool:
        """Whether the column has more than a few values in the rows that are averaged."""
        return self._sample[name].nunique() > _FEW_VALUES

    def has_steps(self, name: str) -> bool:
        return bool(self._coded_levels(name))

    def levels(self, name: str) -> list[Any]:
        distinct = self.data[name].dropna().drop_duplicates()
        order = np.argsort(as_factor(Table(distinct.to_frame()).column(name)).codes)
        return list(distinct.iloc[order])

    def baseline(self, name: str, levels: list[Any]) -> int:
        """The place of the model's baseline among these levels, or else of the first."""
        design, labels = self.model.data.design, list(map(label, levels))
        baselines = design.baselines()
        for i, predictor in design.predictors.items():
            if source_columns(design, i) == (name,) and baselines.get(predictor.name) in labels:
                return labels.index(baselines[predictor.name])
        return 0

    def has_few_values(self, name: str) -> bool:
        return self.is_factor(name) or not self._has_more_values(name, _FEW_VALUES)

    def _has_more_values(self, name: str, count: int) -> bool:
        parts = self.data[name][:1000], self.data[name]  # the first mostly settles it
        return any(part.nunique() > count for part in parts)

    def across_range(self, name: str, count: int) -> list[Any]:
        """Evenly spaced values, from the least to the greatest that is not a far outlier."""
        values = self._floats(name)
        low, high = values.quantile([0.05, 0.95])
        if low < high:
            values = values[
                values.between(low - _OUTLYING * (high - low), high + _OUTLYING * (high - low))
            ]
        return list(values.min() + (values.max() - values.min()) * np.linspace(0, 1, count))

    def percentiles(self, name: str) -> list[Any]:
        return list(self._floats(name).quantile(np.array([0.1, 0.5, 0.9])).drop_duplicates())

    def _floats(self, name: str) -> AnySeries:
        values = self.data[name].dropna()
        return values.astype(float) if values.dtype.kind in "iuf" else values

    def _frame(self, settings: Settings) -> Frame:
        data = self._sample.copy(deep=False)
        for name, values in settings.items():
            data[name] = values
        frame = self.model.data.design.frame(Table(data))
        if frame.rows is not None:
            raise DataError(
                f"the model cannot predict at every value of {', '.join(settings)}. Give at=."
            )
        return frame

    def at(self, settings: Settings) -> Floats:
        if not self._is_additive(settings):
            return self._at(settings)
        # Every row moves alike, so all are averaged once, and a few show each move from there.
        few = self._few._at(settings)  # noqa: SLF001
        if (names := frozenset(settings)) not in self._bases:
            self._bases[names] = self._at(settings) - few
        return self._bases[names] + few

    def _at(self, settings: Settings) -> Floats:
        frame = self._frame(settings)
        self.model.data.warn_of_extrapolation(frame)
        return self._average(frame, self._shares)

    @cached_property
    def _few(self) -> Averages:
        return Averages(self.model, _MOST_ROWS)

    def _is_additive(self, names: Collection[str]) -> bool:
        """Whether there are many rows, and these columns add the same to each one's prediction."""
        design = self.model.data.design
        if self.n_rows <= _MOST_ROWS or not isinstance(self.model.fit, LinearFit):
            return False
        terms = [
            {n for i in term for n in source_columns(design, i)} for term in design.formula.terms
        ]
        is_apart = all(own.issubset(names) or own.isdisjoint(names) for own in terms)
        return is_apart and not (design.absorbed or design.formula.offsets)

    def _average(self, frame: Frame, shares: Floats) -> Floats:
        fit, data = self.model.fit, self.model.data.on(frame)
        if isinstance(fit, HasCoefficients):
            return fit.average(data, shares)
        values, log_probs = fit.predict(data)
        means: Floats = shares @ (values[:, None] if log_probs is None else np.exp(log_probs))
        return means[:, None]

    def slope(self, name: str, settings: Settings) -> Floats | None:
        """The mean derivative, a day for dates. It is None if the prediction jumps."""
        design = self.model.data.design
        uses = [p.text for i, p in design.predictors.items() if name in source_columns(design, i)]
        is_alike = name in settings or uses == [quote_name(name)]
        if is_alike and self._is_additive({name, *settings}) and self._few.is_varied(name):
            return self._few.slope(name, settings)
        column = self._sample[name]
        known = _numbers(column)
        values = _numbers(pd.Series(settings[name], column.index)) if name in settings else known
        spread = _spread(known)
        if not isinstance(fit := self.model.fit, HasCoefficients):
            # The prediction may be a step function, so the difference is taken over a wide range.
            return self._quotient(name, settings, values, spread / 2)[0]
        sizes = np.maximum(spread, np.abs(values - np.nanmedian(known)))
        sizes = np.minimum(values, sizes) if min(np.nanmin(known), np.nanmin(values)) > 0 else sizes
        near, rounding = self._quotient(name, settings, values, 1e-6 * sizes)
        if abs(near[:, 0]).max() < 1e5 * rounding and np.nanstd(known) > 100 * spread:
            sizes = np.maximum(sizes, np.nanstd(known))  # an outlier has flattened the slope
            near = self._quotient(name, settings, values, 1e-6 * sizes)[0]
        far = self._quotient(name, settings, values, 1e-5 * sizes)[0]
        rank, sigma = fit.coefficients.rank, np.nan_to_num(fit.coefficients.dispersion) ** 0.5
        std_errors = np.linalg.norm(far[:, 1 : 1 + rank], axis=1) * sigma
        if (abs(near - far)[:, 0] > 0.01 * abs(near[:, 0]) + 1e-3 * std_errors).any():
            return None
        # The part that is not estimable is compared with 1, so it must lose the column's unit.
        near[:, 1 + fit.coefficients.n_directions :] *= spread or _spread(_numbers(self.data[name]))
        return near

    def _quotient(
        self, name: str, settings: Settings, values: Floats, half_width: Floats | float
    ) -> tuple[Floats, float]:
        """The mean of each row's own difference quotient, and the size of its rounding error."""
        column = self._sample[name]
        both = np.concatenate([_numbers(column), values])
        half_width = np.maximum(half_width, 4 * np.spacing(np.abs(values)))
        # Within the data's range, which is where the model's functions are known to work.
        low = (values - half_width).clip(np.nanmin(both))
        high = (values + half_width).clip(max=np.nanmax(both))
        ends = [_like(column, end) for end in (high, low)]
        shares = np.nan_to_num(self._shares / (_numbers(ends[0]) - _numbers(ends[1])))
        frames = [self._frame({**settings, name: x}) for x in ends]
        if self.has_steps(name) and self.has_std_errors:  # keep each row at its own levels
            own, predictors = self._frame(settings), self.model.data.design.predictors.values()
            for frame in frames:
                frame.variables.update(
                    {p.text: own.variable(p.text) for p in predictors if p.levels}
                )
        above, below = (self._average(frame, shares) for frame in frames)
        return above - below, EPSILON * abs(above[:, 0]).max()


def _spread(values: Floats) -> float:
    """About the standard deviation, but robust to a few outliers."""
    low, high = np.nanquantile(values, [0.16, 0.84])
    return float((high - low) / 2 or np.nanstd(values))


def _numbers(column: AnySeries) -> Floats:
    values = read_column(column)
    assert not isinstance(values, Factor)
    return as_floats(values)


def _like(column: AnySeries, values: Floats) -> AnySeries:
    """Numbers in the column's own type, which may be dates or durations."""
    if column.dtype.kind not in "Mm":
        return pd.Series(values, column.index)
    start = column.min()
    return pd.Series(
        start + pd.to_timedelta(values - np.nanmin(_numbers(column)), "D"), column.index
    )
