"""Options with a value for each row, such as weights: a column's name, or an array."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, Ints
from lmkit.design.splits import IndexPairs, has_custom_splits, read_splits
from lmkit.design.values import numbers
from lmkit.errors import DataError
from lmkit.formula.syntax import quote_name
from lmkit.formula.terms import Formula
from lmkit.sources.columns import Column, Groups, read_column
from lmkit.sources.table import GIVEN_OFFSET, Table, Use

_DESIGN_OPTIONS = ("time", "unit", "strata", "population_size")
ROW_OPTIONS = ("weights", "cluster", "subset", "offset", *_DESIGN_OPTIONS)


def pin(value: Any, option: str, table: Table) -> Any:
    """The option as a model keeps it: a name, or a copy of the values under their row labels.

    Two-way clusters are a tuple of two of those.
    """
    if value is None or isinstance(value, str):
        return value
    if option == "population_size" and isinstance(value, Real):
        return value
    if option == "cv" and has_custom_splits(value := read_splits(value)):
        return value
    if option == "cluster" and (ways := _ways_to_cluster(value, table)):
        if len(ways) > 2:
            raise DataError(
                f"cluster takes one or two columns, not {len(ways)}. Keep the coarsest."
            )
        pinned = tuple(way if isinstance(way, str) else table.aligned(way, option) for way in ways)
        return pinned if len(pinned) == 2 else pinned[0]
    return table.aligned(value, option)


def pin_options(options: Mapping[str, Any], table: Table) -> dict[str, Any]:
    """The options, with private copies of any arrays and dicts."""
    pinned = dict(options)
    for name, value in options.items():
        if value is None:
            continue
        if name in ROW_OPTIONS or (name == "cv" and not isinstance(value, Integral)):
            pinned[name] = pin(value, name, table)
        elif name in ("priors", "losses") and isinstance(value, Mapping | pd.Series):
            pinned[name] = dict(value)
    return pinned


def _ways_to_cluster(value: Any, table: Table) -> list[Any]:
    """The columns in a frame or a short list, or none if it is one label for each row."""
    if isinstance(value, pd.DataFrame):
        return [column for _, column in value.items()]
    if not isinstance(value, list | tuple):
        return []
    are_names = len(value) <= 3 and all(isinstance(way, str) for way in value)
    if are_names and (all(way in table for way in value) or len(value) < 3):
        return list(value)
    return list(value) if len(value) <= 3 and all(map(np.ndim, value)) else []


def clusters_of(options: Mapping[str, Any]) -> dict[str, Any]:
    """Each way to cluster, by its name in the frame."""
    if (given := options.get("cluster")) is None:
        return {}
    ways = given if isinstance(given, tuple) else (given,)
    return dict(zip(("(cluster)", "(second cluster)"), ways, strict=False))


def by_row(options: Mapping[str, Any]) -> dict[str, Any]:
    """The pinned options that a frame holds, by their names in it."""
    weights, subset = options.get("weights"), options.get("subset")
    found = {"(weights)": weights, "(subset)": None if isinstance(subset, str) else subset}
    given = {name: value for name, value in found.items() if value is not None}
    for name in _DESIGN_OPTIONS:
        if (value := options.get(name)) is not None and not isinstance(value, Real):
            given[f"({name})"] = value
    return given | clusters_of(options)


def named_columns(options: Mapping[str, Any]) -> list[str]:
    """The columns that options name."""
    return [
        name for name in (*by_row(options).values(), options.get("cv")) if isinstance(name, str)
    ]


def on_rows(value: Any, rows: Ints) -> Any:
    """Any option, for a fit to these rows of the data."""
    if isinstance(value, tuple):
        return tuple(on_rows(item, rows) for item in value)
    return value.take(rows) if isinstance(value, pd.Series | IndexPairs) else value


def with_expressions(formula: Formula, options: Mapping[str, Any], table: Table) -> Formula:
    """The formula with any `offset` or `subset` that is written in its language."""
    for option in ("offset", "subset"):
        if isinstance(text := options.get(option), str):
            formula = formula.with_option(option, quote_name(text) if text in table else text)
    return formula


def with_offset_values(formula: Formula, values: Any, table: Table) -> tuple[Formula, Table]:
    """The formula and table for an offset given as an array, which is added as a column."""
    name = column_or_values(values, table)
    if not isinstance(name, str):
        name, table = GIVEN_OFFSET, Table(table.to_pandas().assign(**{GIVEN_OFFSET: values.array}))
    return formula.with_option("offset", quote_name(name)), table


def row_values(options: Mapping[str, Any], table: Table, only: Ints | None) -> dict[str, Column]:
    """What a frame holds besides its variables. A row outside `only` lacks one of these."""
    values: dict[str, Column] = {
        name: (read_weights if name == "(weights)" else read_pinned)(option, table)
        for name, option in by_row(options).items()
    }
    if only is not None:
        values["(other terms)"] = marks = np.full(table.n_rows, np.nan)
        marks[only] = 1.0
    return values


def read_pinned(value: Any, table: Table) -> Column:
    return table.column(value) if isinstance(value, str) else read_column(value)


def read_groups(value: Any, table: Table) -> Groups:
    return Groups.of(read_pinned(value, table), in_order=True)


def option_name(value: Any) -> str:
    """What to call a pinned option in a report."""
    return value if isinstance(value, str) else str(value.name or "cluster")


def column_or_values(value: Any, table: Table) -> Any:
    """A pinned option as a column's name, if it is one or was given as `data[name]`."""
    is_named = isinstance(value, pd.Series) and value.name in table
    return value.name if is_named and value.equals(table.series(value.name)) else value


def read_weights(value: Any, table: Table) -> Floats:
    """A pinned `weights` option as numbers, of which none is negative."""
    name = f"the weights in {value!r}" if isinstance(value, str) else "weights"
    column = read_pinned(value, table)
    try:
        weights: Floats = numbers(column)
    except DataError as error:
        raise DataError(f"in {name}: {error}") from None
    if len(bad := np.flatnonzero((weights < 0) | (weights == np.inf))):
        fault = "negative" if weights[bad[0]] < 0 else "infinite"
        raise DataError(
            f"{name} cannot be {fault}, but there is {weights[bad[0]]:g} in "
            f"{table.rows_named(bad[:1])}. Fix that, or give the row a weight of 0."
        )
    return weights


def columns_used(formula: Formula, options: Mapping[str, Any]) -> Use:
    values = [*formula.read, *named_columns(options)]
    ways = (*clusters_of(options).values(), *map(options.get, ("unit", "strata", "cv")))
    groups = [way for way in ways if isinstance(way, str)]
    removed = [node.name for node in formula.removed if node.name not in values]
    return Use(values, [*formula.as_levels, *groups], removed)
