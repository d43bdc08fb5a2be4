"""Random, disjoint parts of a table."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from lmkit.arrays import Ints
from lmkit.design.row_options import pin, read_pinned
from lmkit.errors import DataError
from lmkit.sources.columns import as_factor
from lmkit.sources.intake import as_table
from lmkit.validation.folds import seeded


def split(
    data: Any, sizes: float | Sequence[float], *, seed: int, stratify: Any = None
) -> tuple[Any, ...]:
    """A frame for each size, of random rows in their old order and under their old labels.

    Sizes are counts or shares. A single size gives that part and the rest. `stratify`, a
    column's name or an array, keeps its levels' shares the same in every part.

    >>> [len(part) for part in lk.split(lk.load("cars"), (0.75, 0.25), seed=1, stratify="Type")]
    [45, 15]
    """
    table = as_table(data)
    ends = np.cumsum(_counts(sizes, table.n_rows))
    order = seeded(seed).permutation(table.n_rows)
    if stratify is not None:
        strata = as_factor(read_pinned(pin(stratify, "stratify", table), table)).codes
        order = _interleaved(order, strata.astype(np.intp) + 1, seed)
    return tuple(table.native_rows(np.sort(rows)) for rows in np.split(order, ends)[:-1])


def _counts(sizes: Any, n_rows: int) -> list[int]:
    if isinstance(sizes, Real):
        first = _counts([sizes], n_rows)
        return [*first, n_rows - first[0]]
    sizes = list(sizes)
    if not (sizes and all(isinstance(size, Real) and float(size) > 0 for size in sizes)):
        raise DataError("sizes must be counts, as in (100, 50), or shares, as in (0.8, 0.2).")
    if all(isinstance(size, Integral) for size in sizes):
        if sum(sizes) > n_rows:
            raise DataError(f"sizes add up to {sum(sizes):,}, but there are {n_rows:,} rows.")
        return [int(size) for size in sizes]
    if sum(sizes) > 1 + 1e-9:
        raise DataError(
            f"shares add up to {sum(sizes):g}, which is over 1. Counts must be whole numbers."
        )
    counts: list[int] = np.diff(np.round(np.cumsum(sizes) * n_rows), prepend=0).astype(int).tolist()
    if not all(counts):
        raise DataError(f"a share is too small to get one of the {n_rows:,} rows. Give counts.")
    return counts


def _interleaved(order: Ints, strata: Ints, seed: int) -> Ints:
    """The rows with each stratum spread evenly, so that any run of them has its share of each."""
    order = order[np.argsort(strata[order], kind="stable")]
    strata, counts = strata[order], np.bincount(strata)
    ranks = np.arange(len(order)) - (np.cumsum(counts) - counts)[strata]
    starts = seeded(seed).random(len(counts))
    return order[np.argsort((ranks + starts[strata]) / counts[strata], kind="stable")]
