"""How a model reads its response, on its training rows or on any others."""

import re
from dataclasses import dataclass

import numpy as np

from lmkit.arrays import Floats
from lmkit.design.classes import Classes, response_factor
from lmkit.design.frame import Frame
from lmkit.design.response import numeric_response
from lmkit.design.values import refuse_unseen
from lmkit.errors import DataError


@dataclass(frozen=True)
class Response:
    """A number, or one of some `classes`."""

    name: str
    model_name: str  # for messages
    classes: Classes | None = None

    @property
    def short_name(self) -> str:
        """For a reader, without a call that only sets the order of the classes."""
        found = re.fullmatch(r"(?:ordered|factor|relevel|C)\(([^(),]+),.*\)", self.name)
        return found[1] if found and self.classes else self.name

    def values(self, frame: Frame) -> Floats:
        """Numbers, or the codes of the classes. Predictions are scored against these."""
        if self.classes is None:
            advice = "Convert it, or use a classifier such as a binomial glm."
            return numeric_response(frame, self.name, self.model_name, advice)
        factor = response_factor(frame, self.name)
        refuse_unseen(factor, self.classes.levels, self.name)
        return factor.with_levels(self.classes.levels).codes.astype(np.float64)

    def by_table_row(self, frame: Frame) -> Floats:
        """The values for each row of the frame's table, and NaN for those that it left out."""
        return frame.spread_out(self.values(frame) if frame.n_rows else np.empty(0))


@dataclass(frozen=True)
class Counts(Response):
    """A matrix with a column for each outcome. A row weighs as much as its total."""

    def counts(self, frame: Frame) -> Floats:
        """A line for each outcome."""
        counts: Floats = frame.variable(self.name).values
        if len(rows := np.flatnonzero(counts.min(axis=0) < 0)):
            raise DataError(f"a count in {self.name} is negative in {frame.rows_named(rows)}.")
        return counts

    def trials(self, frame: Frame) -> Floats:
        trials: Floats = self.counts(frame).sum(axis=0)
        return trials

    def values(self, frame: Frame) -> Floats:
        """The share of successes."""
        if self.classes:
            raise DataError(
                f"a row of {self.name} has several classes, so no prediction of it is right or "
                "wrong. To score the model, fit it to data with one class in each row."
            )
        trials = self.trials(frame)
        shares: Floats = self.counts(frame)[0] / np.where(trials > 0, trials, 1)
        return shares
