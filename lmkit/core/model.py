"""What users hold: an estimator, its training data and its fit."""

from annotationlib import Format
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from inspect import signature
from operator import is_not
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from lmkit.arrays import AnySeries, Ints
from lmkit.core.contract import Estimator, Fit, HasLinearPredictor, fit_to
from lmkit.core.data import Rows, TrainingData
from lmkit.core.individuals import Resample
from lmkit.core.notes import call_block, row_notes
from lmkit.core.rows import ModelData, Prediction
from lmkit.core.stored import saved_results
from lmkit.core.survey import without_implied_weights
from lmkit.core.terms import by_term
from lmkit.display.document import Summary, for_console
from lmkit.errors import DataError, check_choice, counted, needs_package, suggestion
from lmkit.formula.update import update_formula
from lmkit.sources.intake import opened, sized
from lmkit.sources.partitions.base import Partitions, Piece
from lmkit.sources.table import Table


class _CheckedFit:
    """`Model.fit`. A fit reads its training rows on demand, so they must not have changed."""

    def __get__(self, model: Model | None, owner: type) -> Any:
        if model is None:
            return self
        if (table := vars(model.data).get("table")) is not None:
            table.check_unchanged()
        return vars(model)["fit"]

    def __set__(self, model: Model, value: object) -> None:
        raise AttributeError("fit")  # defining this makes it precede the instance's dict


class Model:
    """A fitted model. It is immutable: `update` makes another.

    >>> isinstance(lk.knn("Type ~ Weight", lk.load("cars")), lk.Model)
    True
    """

    estimator: Estimator
    data: TrainingData
    fit: Fit = _CheckedFit()  # type: ignore[assignment]

    def __init__(
        self, estimator: Estimator, formula: str, data: Any, env: Mapping[str, Any] | None = None
    ) -> None:
        rows = TrainingData(estimator.name, estimator.needs, vars(estimator), formula, data, env)
        vars(self).update(vars(self.of(estimator, rows)))

    @classmethod
    def of(cls, estimator: Any, data: TrainingData, fit: Fit | None = None) -> Self:
        """The model of data that is prepared already, under the options that the data holds."""
        if any(map(is_not, vars(estimator).values(), data.options.values(), strict=False)):
            estimator = replace(estimator, **without_implied_weights(data.options))
        model = object.__new__(cls)
        data, fit = fit_to(estimator, data) if fit is None else (data, fit)
        vars(model).update(estimator=estimator, data=data, fit=fit)
        return model

    def _get_unchecked_fit(self) -> Any:
        """Return the fit, for the results that do not read the training rows."""
        return vars(self)["fit"]

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self.data.formula

    @property
    def terms(self) -> list[str]:
        """The labels of the terms, in R's order."""
        return self.data.terms

    @property
    def nobs(self) -> int:
        """How many rows the fit used: those that are complete, and have some weight.

        Under `weight_type="frequency"`, it is the sum of their weights.
        """
        return self.data.sample_size

    def predict(self, new: Any = None, *, type: str | None = None, **options: Any) -> Any:
        """A prediction for each row of `new`, or of the model's own data, under its labels.

        A classifier gives each row's "class", or with `type="prob"` each class's probability.
        `type="terms"` gives each term's part of a linear predictor, less `attrs["constant"]`.
        For partitions, the result is not yet computed.
        """
        data, fit = self.data, self.fit if new is None else self._get_unchecked_fit()
        types = fit.prediction_types(data)
        more_types = ("terms",) if isinstance(fit, HasLinearPredictor) else ()
        check_choice("type", type, (None, *types, *more_types))
        if options.get("interval") and "interval" not in _parameters(fit.predict_columns):
            raise DataError(
                f"{data.name} has no intervals for single predictions. Use bootstrap(), with the "
                "prediction as its statistic."
            )
        if type == "terms":
            if options.get("interval"):
                raise DataError("type='terms' has no interval. Use effects() for one.")
            if options:
                raise TypeError(f"type='terms' takes no option {next(iter(options))!r}.")
            options = {"means": data.column_means}
        kind, formula = type or types[0], data.design.formula
        columns = formula.columns if new is None else formula.predictor_columns
        table = data.table if new is None else sized(opened(new, columns), columns)
        if not isinstance(table, Partitions):
            rows = data.own_rows(table) if new is None else data.new_rows(table)
            return _predicted(fit, rows, kind, options)
        light, is_own = without_rows(self), new is None

        def on_piece(piece: Piece) -> Any:
            rows = light.data.own_rows(piece) if is_own else light.data.new_rows(piece)
            return _predicted(light.fit, rows, kind, options)

        return table.map(on_piece, [*columns, *(v for v in options.values() if isinstance(v, str))])

    def summary(self) -> Summary:
        """The fit as a report, which prints as text and shows as HTML in a notebook."""
        if saved := saved_results(self.data):
            return saved.summary
        own, call = self.fit.summary(self.data), call_block(self.estimator, self.formula)
        return Summary([call, *own.body], [*own.remarks, *row_notes(self.data)])

    def plot(self, *kind: str, **options: Any) -> Any:
        """A picture of the fit, as a matplotlib figure or axes. It can draw on a given `ax`."""
        return self.fit.plot(self.data, *kind, **options)

    def tidy(self) -> pd.DataFrame:
        """The parts of the model, a row each."""
        return self.fit.tidy(self.data)

    def glance(self) -> pd.DataFrame:
        """One row of statistics for the whole model."""
        saved = saved_results(self.data)
        statistics = saved.statistics if saved else self.fit.statistics(self.data)
        return pd.DataFrame([{**statistics, "nobs": self.nobs}])

    def augment(self, new: Any = None) -> Any:
        """The rows of the fit, or all those of `new`, with what the model makes of each.

        A new column whose name is taken gets an underscore at its end.
        """
        if new is None:
            return _with_columns(self.data.table, self.data.frame.rows, self.fit.by_row(self.data))
        table = opened(new)
        if isinstance(table := sized(table, table.names), Partitions):
            return table.map(partial(_augmented, without_rows(self)), list(table.names))
        return _augmented(self, table)

    def update(self, formula: str | None = None, data: Any = None, **options: Any) -> Self:
        """The same kind of model with another formula, other data or other options.

        In `formula`, a dot stands for that side of the old one.

        >>> fit = lk.lm("Fuel ~ Weight + Type", lk.load("cars"))
        >>> fit.update("log(.) ~ . - Type + HP").formula
        'log(Fuel) ~ Weight + HP'
        """
        old, known = self.data, ["env", *self.data.options]
        for name in options.keys() - known:
            advice = suggestion(name, known, "options")
            raise TypeError(f"{old.name} has no option {name!r}. {advice}")
        table = old.table if data is None else opened(data)
        if formula is not None:
            formula = update_formula(old.design.formula, formula, table.names)
        for name, value in old.options.items():
            ways = value if isinstance(value, tuple) else (value,)
            if name not in options and any(isinstance(v, pd.Series) and v.empty for v in ways):
                raise DataError(f"{name} was an array, which is not saved. Give {name}= again.")
        env = options.pop("env", old.design.env)
        changed = replace(self.estimator, **options)  # type: ignore[type-var]
        return type(self)(changed, formula or self.formula, table, env)

    def save(self, path: str | PathLike[str]) -> None:
        """Write what was learned, and none of the rows, to a file that `load_model` opens."""
        from lmkit.core.storage.saving import save_model

        save_model(self, path)

    def to_sklearn(self) -> Any:
        """An unfitted scikit-learn estimator, whose parameters are the formula and the options.

        It takes a DataFrame as X, and its y takes the place of the formula's left side.

        >>> from sklearn.model_selection import cross_val_score
        >>> cars = lk.load("cars")
        >>> len(cross_val_score(lk.lm("Fuel ~ log(Weight)", cars).to_sklearn(), cars, cars.Fuel))
        5
        """
        needs_package("sklearn", "to_sklearn", "sklearn")
        from lmkit.scikit import as_estimator

        return as_estimator(type(self), self.estimator, self.data)

    # What the verbs use. A model that is the result of a search does that again in each refit.

    @property
    def final(self) -> Model:
        """The plain model, where this is the result of a search."""
        return self

    def with_terms(self, labels: Sequence[str], rows: Rows | None) -> Model:
        """A plain model with other terms, on no more than these rows of the table."""
        plain = self.final
        return plain.of(plain.estimator, plain.data.with_terms(labels, rows))

    def on_rows(self, rows: Rows) -> Model:
        """The model on no more than these rows, with its formula evaluated on all."""
        return self.with_terms(self.terms, rows)

    def with_options(self, changes: Mapping[str, Any]) -> Model:
        """The model with other options, on the same rows."""
        return self.of(self.estimator, self.data.with_options(changes))

    def refit(self, rows: Rows, resample: Resample | None = None) -> Model:
        """Everything learned again, from these rows of the table and no others."""
        return self.of(self.estimator, self.data.take(rows, resample))

    def columns_read(self) -> list[str]:
        """Every name that a refit might read as a column's."""
        return self.data.columns

    def rows_seen(self) -> list[tuple[Table, Ints | None]]:
        """The tables that it learned from, and which rows. Partitions come with a sample."""
        data = self.data
        if not data.has_rows:
            return []
        if data.scan:
            return [(data.table, None), (data.scan.root.sample, None)]
        return [(data.table, data.counted_rows)]

    def __repr__(self) -> str:
        return for_console(f"<{self.data.name}: {self.formula}, {counted(self.nobs, 'row')}>")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a model cannot be changed. Use update() in place of setting {name}.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it cannot change, and a copy made by pickling would lose columns


def without_rows(model: Model) -> Model:
    """A plain model that still predicts, and is small enough to send to workers."""
    return Model.of(model.final.estimator, model.data.without_rows(), model.fit.without_rows())


def _parameters(method: Callable[..., Any]) -> Collection[str]:
    """Annotations are not evaluated, for a user's may name what only a type checker imports."""
    return signature(method, annotation_format=Format.STRING).parameters


def _with_columns(table: Table, rows: Ints | None, columns: Mapping[str, Any]) -> pd.DataFrame:
    frame = table.to_pandas().drop(columns=list(table.withheld), errors="ignore")
    added = {}
    for name, values in columns.items():
        while name in table:
            name += "_"
        added[name] = values
    return (frame if rows is None else frame.take(rows)).assign(**added)


def _augmented(model: Model, table: Table) -> pd.DataFrame:
    data, fit, rows = model.data, model.fit, model.data.new_rows(table)
    types, response = fit.prediction_types(data), data.design.formula.response
    assert response is not None
    observed = {node.name for node in response.names()}.intersection(data.design.memory.columns)
    if data.classes and types[0] == "class":
        chosen, probs = classified(fit, rows)
        own = {f"prob_{x}": probs.iloc[:, k].array for k, x in enumerate(data.classes.levels)}
        return _with_columns(table, None, {"fitted": chosen.array, **own})
    columns = {"fitted": _predicted(fit, rows, types[0], {}).array}
    if "family" in data.options:
        columns["link"] = _predicted(fit, rows, "link", {}).array
    elif all(name in table for name in observed):
        with suppress(DataError):  # a response that cannot be read costs only the residuals
            truth = data.response.by_table_row(data.design.frame(table, response=True))
            columns["residual"] = truth - columns["fitted"]
    return _with_columns(table, None, columns)


def classified(fit: Fit, data: ModelData) -> tuple[AnySeries, pd.DataFrame]:
    """Each row's class and its probabilities, from one prediction."""
    assert data.classes is not None
    found = fit.predict(data)
    return data.classes.series(found.values, data.frame), _probabilities(found, data)


def _probabilities(found: Prediction, data: ModelData) -> pd.DataFrame:
    assert found.log_probs is not None
    assert data.classes is not None
    probs = data.frame.spread_out(np.exp(found.log_probs))
    return pd.DataFrame(probs, data.frame.table.index, data.classes.labels)


def _predicted(fit: Fit, data: ModelData, kind: str, options: Mapping[str, Any]) -> Any:
    """A Series, or a DataFrame if there are several columns."""
    frame, classes = data.frame, data.classes
    index = frame.table.index
    if kind == "terms" and isinstance(fit, HasLinearPredictor):
        return by_term(fit, data, **options)
    if classes and kind in ("class", "prob"):
        if options:
            raise TypeError(f"type={kind!r} takes no option {next(iter(options))!r}.")
        found = fit.predict(data)
        return (
            classes.series(found.values, frame) if kind == "class" else _probabilities(found, data)
        )
    columns = fit.predict_columns(data, kind, **options)
    if len(columns) == 1:
        ((name, values),) = columns.items()
        return pd.Series(frame.spread_out(values), index, name=name, copy=False)
    return pd.DataFrame({n: frame.spread_out(v) for n, v in columns.items()}, index, copy=False)
