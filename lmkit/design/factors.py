"""The functions that make factors, rearrange them, or turn them into numbers."""

from itertools import pairwise

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.design.conform import parse_labels
from lmkit.design.observed import Observed
from lmkit.design.values import (
    Learn,
    Value,
    column,
    constant_labels,
    constant_numbers,
    flag,
    numbers,
    numeric_column,
    parse_number,
    refuse_unseen,
    truth,
    whole_number,
)
from lmkit.errors import DataError, FormulaError, listing, suggestion, warn
from lmkit.formula.algebra import MAX_COLUMNS
from lmkit.sources.columns import Factor, ValueLabel, as_factor, label, labelled


def factor(
    learn: Learn, x: Value, levels: Value = None, labels: Value = None, *, ordered: Value = None
) -> Factor:
    found = as_factor(column(x))
    is_ordered = found.kind == "ordered" if ordered is None else flag(ordered, "ordered")
    if levels is not None:
        wanted = constant_labels(levels, "levels")
        if len(set(wanted)) < len(wanted):
            raise FormulaError("levels must all differ.")
        learn(lambda: _warn_of_left_out(found, wanted))
        found = found.with_levels(wanted)
    elif labels is not None:
        known = learn(found.present)
        refuse_unseen(found, known, "this")
        found = found.with_levels(known)
    if labels is not None:
        names = constant_labels(labels, "labels")
        if len(names) != len(found.levels):
            raise DataError(f"give one label for each level: {listing(map(repr, found.levels))}.")
        found = labelled(found.codes, names, "category")
    return Factor(found.codes, found.levels, "ordered" if is_ordered else "category")


def _warn_of_left_out(found: Factor, wanted: list[str]) -> None:
    if left_out := [level for level in found.present() if level not in wanted]:
        warn(f"levels= leaves out {listing(map(repr, left_out))}, so those rows count as missing.")


def used_levels(
    learn: Learn, x: Value, levels: Value = None, labels: Value = None, *, ordered: Value = None
) -> Factor:
    """R's `factor`, which also drops the levels that do not occur."""
    found = factor(learn, x, levels, labels, ordered=ordered)
    is_fresh = levels is not None or not isinstance(x, Factor)
    return found if is_fresh else found.with_levels(found.present())


def ordered(learn: Learn, x: Value, levels: Value = None, labels: Value = None) -> Factor:
    return used_levels(learn, x, levels, labels, ordered=True)


def relevel(learn: Learn, x: Value, ref: Value) -> Factor:
    found = as_factor(column(x))
    if found.kind == "ordered":
        raise DataError('an ordered factor has no baseline. Write C(x, Treatment("level")).')
    first = learn(lambda: level_named(found, ref, 1, by_label=isinstance(x, np.ndarray)))
    return found.with_levels(tuple(dict.fromkeys([first, *found.levels])))._replace(kind="category")


def level_named(found: Factor, choice: Value, first: int, *, by_label: bool) -> str:
    """The level that text names, or that a number counts to from `first`."""
    if not isinstance(choice, float | str | bool):
        raise FormulaError('name one level, as in "a".')
    name = label(choice)
    if name in found.levels and (by_label or not isinstance(choice, float)):
        return name
    if isinstance(choice, float) and choice in range(first, first + len(found.levels)):
        return found.levels[int(choice) - first]
    if name in found.levels:
        raise DataError(f'a number here is a position among the levels. Write "{name}" in quotes.')
    raise DataError(f"no level {name!r}. {suggestion(name, found.levels, 'levels')}")


def interaction(x: Value, *more: Value, drop: Value = True, sep: Value = ".") -> Factor:
    """The combinations that occur, the first factor varying fastest. `drop` changes nothing."""
    joint = as_factor(column(x))
    for value in more:
        other, size = as_factor(column(value)), len(joint.levels)
        known = (joint.codes >= 0) & (other.codes >= 0)
        pairs = other.codes[known].astype(np.int64) * size + joint.codes[known]
        codes = np.full(len(known), -1)
        codes[known], seen = pd.factorize(pairs, sort=True)
        levels = tuple(f"{joint.levels[i % size]}{sep}{other.levels[i // size]}" for i in seen)
        if len(set(levels)) < len(levels):
            raise DataError('two combinations get the same name. Add sep = ":" or another mark.')
        joint = Factor(codes, levels, "category")
    return joint._replace(kind="category")


def cut(
    learn: Learn,
    x: Value,
    breaks: Value,
    labels: Value = None,
    include_lowest: Value = False,
    right: Value = True,
    dig_lab: Value = 3.0,
    ordered_result: Value = False,
) -> Value:
    values = numeric_column(x)
    edges = learn(lambda: _edges(learn, x, breaks))
    to_right, closed = flag(right, "right"), flag(include_lowest, "include.lowest")
    codes = np.searchsorted(edges, values, side="left" if to_right else "right") - 1
    if closed:
        codes[values == edges[0 if to_right else -1]] = 0 if to_right else len(edges) - 2
    codes[codes == len(edges) - 1] = -1
    learn.refuse(labels is not None and dig_lab != 3, "dig.lab has no effect with labels.")
    learn.refuse(
        labels is False and ordered_result is True, "labels = FALSE gives no factor to order."
    )
    if labels is False:
        return np.where(codes < 0, np.nan, codes + 1.0)
    if labels is None:
        names = _interval_names(edges, whole_number(dig_lab, "dig.lab", 1, 17), to_right, closed)
    elif len(names := constant_labels(labels, "labels")) != len(edges) - 1:
        raise FormulaError(f"give one label for each of the {len(edges) - 1} intervals.")
    return labelled(
        codes, names, "ordered" if flag(ordered_result, "ordered_result") else "category"
    )


def _edges(learn: Learn, x: Value, breaks: Value) -> Floats:
    edges = np.sort(constant_numbers(breaks, "breaks"))
    if len(edges) > 1:
        if (edges[1:] == edges[:-1]).any():
            raise DataError(f"breaks must all differ, but they are {listing(edges.tolist())}.")
        return edges
    count = whole_number(float(edges.sum()), "the number of intervals", 2, MAX_COLUMNS)
    *_, low, high = Observed(learn, x).moments()
    if low == high:
        raise DataError("a constant cannot be cut into intervals. Leave the column out.")
    edges = np.linspace(low, high, count + 1)
    edges[[0, -1]] = low - (high - low) / 1000, high + (high - low) / 1000
    return edges


def _interval_names(edges: Floats, digits: int, to_right: bool, closed: bool) -> list[str]:
    for shown in range(digits, 18):
        ends = [f"{edge:z.{shown}g}".replace("inf", "Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    if ends[0] == "-Inf" and ends[-1] == "Inf":
        ends[-1] = " Inf"  # R pads the one to the width of the other
    opening, closing = "(]" if to_right else "[)"
    names = [f"{opening}{a},{b}{closing}" for a, b in pairwise(ends)]
    if closed:
        end = 0 if to_right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return names


def as_numeric(learn: Learn, x: Value) -> Value:
    """As in R, read text as numbers, and give a factor's positions or its value labels' codes."""
    if not isinstance(x, Factor) or x.kind == "logical":
        values: Value = numbers(x)
        return values
    if x.kind != "text":
        known = learn(lambda: _number_levels(x))
        if isinstance(known, dict):  # new rows may have other labels, or the codes themselves
            codes = ((level, getattr(level, "code", parse_number(level))) for level in x.levels)
            by_level = {level: code for level, code in codes if code is not None} | known
        else:
            by_level = {level: position + 1.0 for position, level in enumerate(known)}
        refuse_unseen(x, list(by_level), "this")
        return np.array([*(by_level.get(level, np.nan) for level in x.levels), np.nan])[x.codes]
    parsed = np.array([*map(parse_number, x.levels), None], dtype=np.float64)
    if strays := [level for level in x.present() if parse_number(level) is None]:
        warn(f"as.numeric() counts {listing(map(repr, strays))} as missing.")
    return parsed[x.codes]


def _number_levels(x: Factor) -> dict[str, float] | tuple[str, ...]:
    """Return each level's stored code if all have one, and otherwise the levels in order."""
    codes = {str(level): level.code for level in x.levels if isinstance(level, ValueLabel)}
    return codes if codes and len(codes) == len(x.levels) else x.levels


def as_date(x: Value) -> Value:
    """Read ISO 8601 text as dates, with any time of day."""
    values = column(x)
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        return values
    return parse_labels(as_factor(values), "date", "its argument needs dates")


def unclass(learn: Learn, x: Value) -> Value:
    """The positions of a factor's levels. Text is a factor here, and so has them too."""
    if isinstance(x, Factor) and x.kind == "logical":
        return x
    return as_numeric(learn, as_factor(x) if isinstance(x, Factor) else x)


def as_text(x: Value) -> Factor:
    return as_factor(column(x))._replace(kind="text")


def as_logical(x: Value) -> Value:
    values = numbers(x)
    return truth(values != 0, np.isnan(values))


def ifelse(test: Value, yes: Value, no: Value) -> Value:
    """Where R would give a factor's codes, this keeps its labels."""
    condition = numeric_column(test)
    chosen, unknown = condition != 0, np.isnan(condition)
    kinds = {"text" if isinstance(s, str) else getattr(s, "kind", type(s)) for s in (yes, no)}
    if kinds.isdisjoint({"text", "category", "ordered"}):
        values = np.where(unknown, np.nan, np.where(chosen, numbers(yes), numbers(no)))
        return as_logical(values) if kinds <= {"logical", bool} else values
    a, b = _labels_of(yes), _labels_of(no)
    codes = np.where(chosen, a.codes, np.where(b.codes < 0, -1, b.codes + np.intp(len(a.levels))))
    return labelled(np.where(unknown, -1, codes), a.levels + b.levels, "text")


def _labels_of(value: Value) -> Factor:
    if isinstance(value, float | str | bool):
        is_missing = value != value
        return Factor(np.array([-is_missing]), () if is_missing else (label(value),), "text")
    return as_text(value)
