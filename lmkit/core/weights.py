"""The weights of the training rows, under each meaning that they can have."""

from functools import cached_property
from typing import Any

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.core.reader import RowReader
from lmkit.core.response import Counts
from lmkit.core.sampling import SamplingDesign
from lmkit.core.sampling_options import count_outcomes
from lmkit.design.frame import Frame
from lmkit.design.row_options import read_weights
from lmkit.lazy import each, total
from lmkit.linalg.matrix import Matrix
from lmkit.sources.table import Table


class WeightedRows(RowReader):
    """`TrainingData` learns the attributes below."""

    sampling: SamplingDesign
    nobs: int  # the rows that have weight
    weight_scale = 1.0  # which gives sampling weights a mean of 1

    @property
    def is_weighted(self) -> bool:
        return self.options.get("weights") is not None or isinstance(self.response, Counts)

    @property
    def given_weights(self) -> Floats | None:
        if self.options.get("weights") is None:
            return None
        weights: Floats = each(Frame.variable, self.frame, "(weights)")
        return weights if self.weight_scale == 1 else each(np.multiply, weights, self.weight_scale)

    @property
    def frequencies(self) -> Floats | None:
        """How many observations each row stands for, if frequency weights were declared."""
        return self.given_weights if self.sampling.is_repeated else None

    @cached_property
    def sample_size(self) -> int:
        """The number of observations: the sum of any declared frequencies, or else `nobs`."""
        if (frequencies := self.frequencies) is None:
            return self.nobs
        return round(float(total(np.dot, frequencies, each(np.sign, self.weights))))

    @property
    def precision_weights(self) -> Floats | None:
        """The part of `weights` that is an observation's inverse variance."""
        if not self.sampling.has_replication_weights:
            return self.weights
        is_counts = isinstance(self.response, Counts)
        return each(self.response.trials, self.frame) if is_counts else None  # type: ignore[attr-defined]

    def count_individuals(self) -> Floats:
        """Return the counts of the rows that have weight: one line, or one for each outcome."""
        weights: Any = self.given_weights
        if self.sampling.has_trials:
            return count_outcomes(self.response, self.frame, weights)[:, self.counted].round()
        return np.asarray(weights[None, self.counted])

    @cached_property
    def weights(self) -> Floats | None:
        """The weights that were given, times the number of trials if the response is counts."""
        given = self.given_weights
        if not isinstance(self.response, Counts):
            return given
        trials = each(self.response.trials, self.frame)
        return trials if given is None else each(np.multiply, trials, given)

    def weights_on(self, table: Table, option: Any) -> Floats:
        """What each row of a table would weigh in the fit, under this `weights` option."""
        if not isinstance(self.response, Counts):
            return read_weights(option, table)
        frame = self.design.frame(table, response=True)
        trials = frame.spread_out(self.response.trials(frame))
        return trials if option is None else trials * read_weights(option, table)

    @cached_property
    def counted(self) -> slice | Ints:
        """The rows of the frame that have some weight."""
        if self.weights is None or self.nobs == self.frame.n_rows:
            return slice(None)
        return np.flatnonzero(self.weights)

    @property
    def counted_frame(self) -> Frame:
        return self.frame if isinstance(self.counted, slice) else self.frame.take(self.counted)

    @property
    def counted_matrix(self) -> Matrix:
        return self.matrix if isinstance(self.counted, slice) else self.matrix.take(self.counted)

    @property
    def counted_rows(self) -> Ints:
        """The positions in the table of the rows that have some weight."""
        rows = self.frame.rows
        return (np.arange(self.table.n_rows) if rows is None else rows)[self.counted]
