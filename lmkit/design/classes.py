"""A response that is a class: its labels, and the priors and losses that go with them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import AnyIndex, AnySeries, Floats, Ints
from lmkit.design.checks import check_text
from lmkit.design.decision import PriorsAndLosses
from lmkit.design.design import factor_of
from lmkit.design.frame import Frame
from lmkit.design.values import column
from lmkit.errors import DataError, listing, suggestion
from lmkit.formula.syntax import Node
from lmkit.sources.columns import Factor, as_factor, label

_MOST_CLASSES = 1000


@dataclass(frozen=True)
class Classes:
    """`levels` are the classes as text, and `labels` as the data has them."""

    levels: tuple[str, ...]
    labels: AnyIndex
    shares: Floats
    priors_and_losses: PriorsAndLosses

    def series(self, codes: Ints, frame: Frame) -> AnySeries:
        """Labels for the frame's rows, among missing ones for the rest of its table."""
        if frame.rows is None:
            return pd.Series(self.labels.take(codes), frame.index, name="class")
        everywhere = np.full(frame.table.n_rows, -1)
        everywhere[frame.rows] = codes
        labels = self.labels if self.labels.dtype == "str" else self.labels.astype(object)
        return pd.Series(
            labels.array.take(everywhere, allow_fill=True), frame.table.index, name="class"
        )

    @property
    def costs(self) -> Floats:
        """What a misclassified row of each class adds to the expected loss."""
        return self.priors_and_losses.costs(self.shares)

    def decide(self, log_odds: Floats) -> tuple[Ints, Floats]:
        """Each row's class and its log probabilities under the priors, from a fit's log odds."""
        log_probs = self.priors_and_losses.log_posterior(log_odds, self.shares)
        return self.priors_and_losses.decide(log_probs, self.shares), log_probs

    def counts_sentence(self, n_rows: int) -> str:
        pairs = zip(self.levels, self.shares * n_rows, strict=True)
        return f"Classes: {listing((f'{level} ({count:,.0f})' for level, count in pairs), 20)}."

    def priors_and_losses_notes(self) -> list[str]:
        """What a summary says about priors and losses, if any were given."""
        notes = []
        for name, values in zip(("Priors", "Losses"), self.priors_and_losses, strict=True):
            if values is not None and (name == "Priors" or (values != 1).any()):
                pairs = (f"{a} = {b:.3g}" for a, b in zip(self.levels, values, strict=True))
                notes.append(f"{name}: {listing(pairs, 20)}.")
        return notes


def is_class_response(frame: Frame, name: str) -> bool:
    """Whether the response is a factor, or has exactly two values."""
    value = frame.variables[name]
    if not isinstance(value, np.ndarray):
        return factor_of(value) is not None
    low, high = value.min(), value.max()
    return bool(low < high and ((value == low) | (value == high)).all())


def response_factor(frame: Frame, name: str) -> Factor:
    """The response as a factor of the classes that occur."""
    value = frame.variables[name]
    if (factor := factor_of(value)) and factor.kind == "text" and len(factor.levels) > 10:
        check_text(factor, name, frame.rows_named)
    factor = as_factor(column(value))
    return factor.with_levels(factor.present())


def class_codes(frame: Frame, name: str, levels: Sequence[str]) -> Ints:
    """Each row's place among these levels, or -1."""
    return as_factor(column(frame.variables[name])).with_levels(levels).codes


def learn_classes(
    frame: Frame,
    response: Node,
    weigh: Callable[[Factor], Floats],
    options: Mapping[str, Any],
    lenient: bool,
) -> Classes:
    """The classes of the response. `weigh` gives each class's total weight.

    `lenient` lets priors and losses name classes that these rows lack, as a fold's may.
    """
    factor, name = response_factor(frame, response.text), response.text
    if len(factor.levels) < 2:
        among = " among the complete rows" if frame.missing_counts else ""
        raise DataError(
            f"{name} has only one class{among}, {factor.levels[0]!r}. Give rows of another too."
        )
    if len(factor.levels) > _MOST_CLASSES:
        raise DataError(
            f"{name} has {len(factor.levels):,} classes, past the limit of {_MOST_CLASSES:,}. "
            "For a measurement, use lm."
        )
    counts = weigh(factor)
    if options.get("priors") is not None and not (lenient or counts.all()):
        empty = factor.levels[int(counts.argmin())]
        raise DataError(
            f"the class {empty!r} has no weight, so it can have no prior. Drop its rows."
        )
    priors_and_losses = read_priors_and_losses(
        options.get("priors"), options.get("losses"), factor.levels, lenient
    )
    return Classes(
        factor.levels, _labels(factor, frame, response), counts / counts.sum(), priors_and_losses
    )


def _labels(factor: Factor, frame: Frame, response: Node) -> AnyIndex:
    """The values of the response's column, if the levels are those, and otherwise the levels."""
    examples = np.empty(len(factor.levels), dtype=np.intp)
    examples[factor.codes] = frame.positions
    for name in (node.name for node in response.names() if node.name in frame.table):
        values: list[Any] = frame.table.series(name).array.take(examples).tolist()
        if tuple(map(label, values)) == factor.levels:
            labels: AnyIndex = pd.Index(values)
            return labels
    return pd.Index([False, True] if factor.kind == "logical" else list(factor.levels))


def read_priors_and_losses(
    priors: Any, losses: Any, levels: Sequence[str], lenient: bool = False
) -> PriorsAndLosses:
    """Priors must cover every class and add up to one. A class with no loss given has 1."""
    costs = np.ones(len(levels))
    if losses is not None:
        costs = np.nan_to_num(_by_class(losses, "losses", levels, lenient), nan=1.0)
    if priors is None:
        return PriorsAndLosses(None, costs)
    shares = _by_class(priors, "priors", levels, lenient)
    if absent := [repr(levels[k]) for k in np.flatnonzero(np.isnan(shares)).tolist()]:
        raise DataError(f"priors has no share for {listing(absent)}. Give one for every class.")
    if not lenient and abs(shares.sum() - 1) > 0.011:
        raise DataError(f"priors must add up to 1, not {shares.sum():g}.")
    return PriorsAndLosses(shares / shares.sum(), costs)


def _by_class(given: Any, option: str, levels: Sequence[str], lenient: bool) -> Floats:
    if not isinstance(given, Mapping | pd.Series):
        raise DataError(f"{option} must be a dict by class, such as {{{levels[0]!r}: 0.5, ...}}.")
    values = np.full(len(levels), np.nan)
    for key, value in given.items():
        if not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise DataError(f"{option}[{key!r}] must be a number above zero, not {value!r}.")
        if (name := label(key)) in levels:
            values[levels.index(name)] = value
        elif not lenient:
            advice = suggestion(name, levels, "classes")
            raise DataError(f"{option} names {key!r}, which is not a class. {advice}")
    return values
