"""The rows of each fold or cluster."""

import numpy as np

from lmkit.arrays import Floats, Ints


def rows_by_group(codes: Ints, n_groups: int) -> list[Ints]:
    """The rows that have each code from zero up, in order. Those with -1 are in none."""
    small = codes.astype(np.min_scalar_type(-n_groups - 1))  # which NumPy sorts by radix
    order = np.argsort(small, kind="stable")
    starts = small.take(order).searchsorted(np.arange(n_groups, dtype=small.dtype))
    return np.split(order, starts)[1:]


def is_nested(inner: Ints, outer: Ints) -> bool:
    """Whether rows with the same `inner` code all have the same `outer` code."""
    examples = np.zeros(inner.max(initial=0) + 1, outer.dtype)
    examples[inner] = outer
    return bool((examples[inner] == outer).all())


def repeat_indices(counts: Floats, limit: int) -> Ints:
    """Repeat each index by its count. Past `limit` in all, take evenly spaced individuals."""
    ends = np.cumsum(counts.round())
    size = int(min(ends[-1], max(limit, len(counts))))
    return np.asarray(ends.searchsorted((np.arange(size) + 0.5) * (ends[-1] / max(size, 1))))
