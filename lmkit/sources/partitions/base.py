"""Data that is never whole in memory. It is only ever visited, a partition at a time."""

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, NamedTuple, NoReturn, Protocol, Self, SupportsIndex

import numpy as np
import pandas as pd

from lmkit.arrays import Ints
from lmkit.errors import DataError, held_warnings, warn
from lmkit.lazy import Merge, NoRows, followed, merged, needs_memory, roots_of
from lmkit.sources.table import Table

_MOST_WARNINGS = 3

_LIMITING = threading.Lock()


class Piece(Table):
    """One partition. `start` plus a row's position is a number that no other row has."""

    def __init__(self, frame: pd.DataFrame, start: int = 0) -> None:
        super().__init__(frame)
        self.start = start

    def take(self, rows: Ints) -> Piece:
        return Piece(self._frame.take(rows), self.start)


class RowFilter(Protocol):
    """Picks rows of any partition, from these columns."""

    @property
    def columns(self) -> Collection[str]: ...

    def __call__(self, piece: Any, /) -> Ints: ...


class LazyRows(NamedTuple):
    """A `RowFilter` from the positions of some rows, as `each` gives them."""

    rows: Ints

    @property
    def columns(self) -> list[str]:
        return [name for root in roots_of(self.rows) for name in root.columns]

    def __call__(self, piece: Table) -> Ints:
        try:
            return followed(self.rows, piece)
        except NoRows:
            return np.empty(0, np.intp)

    def table(self) -> Partitions:
        """Those rows of the partitions that they were picked from."""
        source = roots_of(self.rows)[0].source
        assert isinstance(source, Partitions)
        return source.where(self)


class Partitions(Table):
    """It has a table's names, and refuses whatever else needs the rows together."""

    n_parts: int
    token: object  # equal for two that have the same rows in the same partitions
    _filters: tuple[RowFilter, ...] = ()
    _fixed_columns: list[str] | None = None
    index_names: Sequence[Any] = ()

    def _visit(self, work: Callable[[Piece], Any], merge: Merge, columns: list[str]) -> Any:
        raise NotImplementedError

    def _defer(self, work: Callable[[Piece], Any], columns: list[str]) -> Any:
        raise NotImplementedError

    def reduce(self, work: Callable[[Piece], Any], merge: Merge, columns: Collection[str]) -> Any:
        """One pass. Warnings from the partitions are given here, each once."""
        work, merge = partial(_run, work, self._filters), partial(_merge, merge)
        # The cores are busy with other partitions, and BLAS's threads would only fight them.
        with _on_one_thread() if self.n_parts > 1 else nullcontext():
            found = self._visit(work, merge, self._needed(columns))
        for message in found[1] if found else ():
            warn(message)
        return found and found[0]

    def map(self, work: Callable[[Piece], Any], columns: Collection[str]) -> Any:
        """The pandas result of `work` on each partition, none of it computed yet."""
        return self._defer(work, self._needed(columns))

    def where(self, rows: RowFilter) -> Partitions:
        return self._twin(_filters=(*self._filters, rows), token=object())

    @property
    def keeps_order(self) -> bool:
        return self._fixed_columns is not None

    def in_fixed_order(self, columns: Collection[str]) -> Self:
        """These columns, with the same rows in the same places at every pass, as folds need."""
        if self.keeps_order:
            return self
        # The size of a partition depends on how many columns are read, so those are fixed.
        return self._twin(_fixed_columns=self._needed(columns))

    def _needed(self, columns: Collection[str]) -> list[str]:
        if self._fixed_columns is not None:
            return self._fixed_columns
        wanted = {*columns, *(name for rows in self._filters for name in rows.columns)}
        # With no column, there would be no rows to count.
        return [name for name in dict.fromkeys(self.names) if name in wanted] or [self.names[0]]

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return object.__reduce_ex__(self, protocol)

    def _refuse(self, *_: object) -> NoReturn:
        raise needs_memory()

    _series = take = native_rows = to_pandas = column = _refuse  # type: ignore[assignment]
    index = n_rows = property(_refuse)

    def aligned(self, values: Any, option: str) -> NoReturn:
        raise DataError(f"with data in partitions, {option} must be the name of a column.")


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _on_one_thread() -> Any:
    """A library that another thread has limited is left for that thread to restore."""
    with _LIMITING:
        free = [library["filepath"] for library in _blas().info() if library["num_threads"] > 1]
        return _blas().select(filepath=free).limit(limits=1)


def _run(work: Callable[[Piece], Any], filters: tuple[RowFilter, ...], piece: Piece) -> Any:
    with held_warnings() as messages:
        for rows in filters:
            piece = piece.take(rows(piece)) if piece.n_rows else piece
        return work(piece) if piece.n_rows else None, list(dict.fromkeys(messages))


def _merge(merge: Merge, a: Any, b: Any) -> Any:
    return merged(merge, a[0], b[0]), list(dict.fromkeys(a[1] + b[1]))[:_MOST_WARNINGS]
