"""The lines that every model's summary shares: the call, and the rows that were left out."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from lmkit.core.data import TrainingData
from lmkit.design.absorbed import dropped_note
from lmkit.errors import counted, listing
from lmkit.formula.syntax import names_in
from lmkit.sources.columns import label


def options_given(estimator: Any) -> dict[str, Any]:
    """The estimator's options that are not at their defaults."""
    ordered = sorted(fields(estimator), key=lambda option: option.kw_only is True)
    pairs = ((option, getattr(estimator, option.name)) for option in ordered)
    return {
        option.name: value
        for option, value in pairs
        if value is not None
        and not (isinstance(value, str | int | float) and value == option.default)
    }


def call_block(estimator: Any, formula: str) -> str:
    """The call as R would echo it."""
    shown = (f", {name} = {_echo(value)}" for name, value in options_given(estimator).items())
    return f"Call:\n{estimator.name}(formula = {formula.strip()}{''.join(shown)})\n"


def _echo(value: Any) -> str:
    if isinstance(value, pd.Series):
        return f"<{counted(len(value), 'value')}>" if value.name is None else str(value.name)
    if isinstance(value, tuple) and all(isinstance(way, str | pd.Series) for way in value):
        return " + ".join(map(_echo, value))
    if isinstance(value, Mapping):
        return f"c({', '.join(f'{label(key)} = {_echo(item)}' for key, item in value.items())})"
    if isinstance(value, list | tuple | range | np.ndarray):
        return f"c({', '.join(map(_echo, value))})"
    return " ".join(str(value).split())


def missingness_line(data: TrainingData) -> list[str]:
    """R's line on incomplete rows, if there were any."""
    dropped = data.counts.n_missing
    line = f"  ({dropped} observation{'s' * (dropped > 1)} deleted due to missingness)"
    return [line] if dropped else []


def row_notes(data: TrainingData) -> list[str]:
    """What a summary says about the rows that were left out."""
    counts, formula, notes = data.counts, data.design.formula, []
    if counts.n_outside:
        notes.append(f"The subset has {counts.n_inside:,} of the {counts.n_table:,} rows.")
    if counts.missing_counts:
        ranked = sorted(counts.missing_counts.items(), key=lambda item: -item[1])
        where = listing((f"{name} ({count:,})" for name, count in ranked), 20)
        dropped = counts.n_missing
        notes.append(f"Missing values cost {dropped:,} of {counts.n_inside:,} rows: {where}.")
        needed = set(names_in(formula.modelled))
        removed = set(names_in(formula.variables)) - needed
        if idle := [name for name in counts.missing_counts if name in removed]:
            notes.append(
                f"As in R, a column removed with '-' still costs rows: {listing(idle)}. "
                "Drop it from the data to keep them."
            )
    notes += dropped_note(counts.dropped)
    if (weightless := counts.n_rows - data.nobs) > 0:
        notes.append(f"Not counted, for a weight of zero: {counted(weightless, 'row')}.")
    if estimated := list(dict.fromkeys(data.design.memory.estimated)):
        notes.append(f"Approximate, from a sample: the knots or quantiles of {listing(estimated)}.")
    return notes


def sample_note(data: TrainingData, what: str) -> list[str]:
    """What a summary says of a figure that a fit to partitions takes from a sample."""
    size = data.scan and data.scan.n_sampled
    return [f"Approximate, from a random sample of {size:,} rows: {what}."] if size else []


def one_class_message(level: str, option: str | None) -> str:
    """For a rule that never gives another class. `option` is the one that sets the rule."""
    other = f", or set {option}= yourself" if option else ""
    return (
        f"the rule predicts {level} for every row of the fit, so it ignores the predictors. If "
        f"missing another class costs more, give losses= or priors={other}."
    )
