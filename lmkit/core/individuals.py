"""The individuals that rows of counts stand for, and tables that are made of them."""

from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.linalg.grouping import repeat_indices

MAX_INDIVIDUALS = 250_000  # that get a row each
PART_COUNT = 100  # of random parts, into which more individuals than that are divided


class Resample(NamedTuple):
    """What the rows of a derived table are, besides copies of the data's.

    `units` and `copies` have a line for each resampled factor: the level that a row has in the
    data, and which copy of that level it belongs to.
    """

    units: Ints
    copies: Ints
    weights: Floats | None = None  # in place of the option `weights`
    outcomes: Floats | None = None  # (outcomes, rows), in place of a response of counts
    needs_errors: bool = True

    @classmethod
    def from_counts(cls, counts: Floats, parts: Ints | None = None) -> Resample:
        """`counts` has one line of weights, or a line for each outcome."""
        units = np.empty((0, counts.shape[1]), np.intp) if parts is None else parts[None]
        if len(counts) > 1:
            return cls(units, np.zeros_like(units), np.ones(counts.shape[1]), counts)
        return cls(units, np.zeros_like(units), counts[0])

    def take(self, rows: Ints) -> Resample:
        arrays = (None if array is None else array[..., rows] for array in self[:4])
        return Resample(*arrays, self.needs_errors)  # type: ignore[arg-type, call-arg]


def split_counts(counts: Floats, *, may_group: bool) -> tuple[Ints, Resample]:
    """Divide `counts`, of shape (outcomes, rows), among new rows that folds can hold out whole.

    Return the row that each comes from. Each is one individual if they are few. Otherwise it has a
    row's individuals in one of some random parts or, unless `may_group`, is one of a sample.
    """
    cells, parts = counts.T.ravel(), None
    if may_group and cells.sum() > MAX_INDIVIDUALS:
        rng, probabilities = np.random.default_rng(0), np.full(PART_COUNT, 1 / PART_COUNT)
        indices, parts, sizes = np.hstack(
            [
                _list_nonzero(rng.multinomial(block.round().astype(np.int64), probabilities), start)
                for start in range(0, len(cells), 10_000)
                for block in [cells[start : start + 10_000]]
            ]
        )
    else:
        indices = repeat_indices(cells, MAX_INDIVIDUALS)
        sizes = np.ones(len(indices))
    rows, outcomes = np.divmod(indices, len(counts))
    divided = np.zeros((len(counts), len(rows)))
    divided[outcomes, np.arange(len(rows))] = sizes
    return rows, Resample.from_counts(divided, parts)


def _list_nonzero(table: Ints, first_row: int) -> Ints:
    rows, columns = table.nonzero()
    return np.array([rows + first_row, columns, table[rows, columns]])
