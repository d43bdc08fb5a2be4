"""Cross-validation splits that the user gives: pairs of indices, or a scikit-learn splitter."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmkit.arrays import Ints
from lmkit.errors import DataError, counted


@dataclass(frozen=True, eq=False, repr=False)
class IndexPairs:
    """The positions of each split's training rows and of its test rows."""

    pairs: list[tuple[Ints, Ints]]

    @classmethod
    def read(cls, pairs: Iterable[Any]) -> IndexPairs:
        validated = []
        for index, pair in enumerate(pairs):
            if not _is_pair(pair):
                raise DataError(f"split {index} of cv must be a pair of (train, test) indices.")
            train, test = (_read_indices(indices, index) for indices in pair)
            if len(shared := np.intersect1d(train, test)):
                raise DataError(
                    f"split {index} of cv has position {shared[0]} in both its train and test "
                    "indices. Make them disjoint."
                )
            validated.append((train, test))
        return cls(validated)

    def take(self, rows: Ints) -> IndexPairs:
        """Return the same splits as positions in `rows`, without any that become empty."""
        pairs = ([np.flatnonzero(np.isin(rows, side)) for side in pair] for pair in self.pairs)
        return IndexPairs([(train, test) for train, test in pairs if len(train) and len(test)])

    def __repr__(self) -> str:
        return f"<{counted(len(self.pairs), 'split')}>"


def is_splitter(cv: Any) -> bool:
    return not isinstance(cv, str) and callable(getattr(type(cv), "split", None))


def has_custom_splits(cv: Any) -> bool:
    return isinstance(cv, IndexPairs) or is_splitter(cv)


def read_splits(cv: Any) -> Any:
    """Convert pairs of indices, which may come from a generator. Return any other `cv` as it is."""
    if hasattr(type(cv), "split") and hasattr(cv, "test_fold"):  # PredefinedSplit has positions
        cv = cv.split()
    cv = list(cv) if isinstance(cv, Iterator) else cv
    return IndexPairs.read(cv) if isinstance(cv, list | tuple) and cv and _is_pair(cv[0]) else cv


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and all(map(np.ndim, value))


def _read_indices(values: Any, split_index: int) -> Ints:
    indices = np.asarray(values)
    indices = np.flatnonzero(indices) if indices.dtype == bool else indices
    if indices.ndim != 1 or not indices.size or indices.dtype.kind not in "iu" or indices.min() < 0:
        raise DataError(
            f"split {split_index} of cv needs non-empty train and test indices, as row positions "
            "from 0 up."
        )
    return np.unique(indices).astype(np.intp)
