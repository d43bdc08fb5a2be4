"""Giving a column of new data the form that it had in the fit."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from lmkit.design.values import parse_number
from lmkit.errors import DataError, listing
from lmkit.sources.columns import LOGICAL_LEVELS, Column, Factor, FactorKind, as_factor, missing_in


class Form(NamedTuple):
    kind: FactorKind | Literal["number", "date", "nothing"]
    levels: tuple[str, ...] = ()  # in their order, which text has none of


_NUMBER, _DATE = Form("number"), Form("date")


def form_of(column: Column) -> Form:
    if isinstance(column, Factor):
        return Form(column.kind, () if column.kind == "text" else column.levels)
    return _DATE if column.dtype.kind == "M" else _NUMBER


def conform(column: Column, form: Form, name: str) -> Column:
    """Text is read as numbers or dates if it was those, and levels regain their order."""
    kind = form.kind
    if kind == "nothing":  # a tree that saw no value cannot know any
        return np.full(len(missing_in(column)), np.nan)
    if kind == "number" or kind == "date":
        if isinstance(column, Factor):
            return parse_labels(column, kind, f"{name} held {kind}s in the fit")
        if (found := form_of(column).kind) != kind and not missing_in(column).all():
            raise DataError(
                f"{name} held {kind}s in the fit, but here it has {found}s. Convert it."
            )
        return column
    factor = column if isinstance(column, Factor) else as_factor(column)
    if kind == "logical":
        spellings = {"0": "FALSE", "1": "TRUE", "False": "FALSE", "True": "TRUE"}
        factor = factor._replace(levels=tuple(spellings.get(x, x) for x in factor.levels))
        if odd := [level for level in factor.present() if level not in LOGICAL_LEVELS]:
            raise DataError(f"{name} was True or False in the fit, but here it has {odd[0]!r}.")
    return factor.with_levels(tuple(dict.fromkeys(form.levels + factor.levels)))._replace(kind=kind)


def parse_labels(factor: Factor, kind: str, requirement: str) -> Column:
    """Read levels as numbers or dates. `requirement` starts the message for those that fail."""
    labels = [*(("0", "1") if factor.kind == "logical" else factor.levels), ""]
    if kind == "date":
        dates = pd.to_datetime(labels, format="ISO8601", errors="coerce", utc=True)
        values = dates.tz_localize(None).to_numpy()
    else:
        values = np.array([*map(parse_number, labels)], dtype=np.float64)
    if strays := [labels[i] for i in np.flatnonzero(pd.isna(values[:-1]) & (factor.counts() > 0))]:
        raise DataError(
            f"{requirement}, but here it has the text {listing(map(repr, strays))}. Convert it."
        )
    return values.take(factor.codes)
