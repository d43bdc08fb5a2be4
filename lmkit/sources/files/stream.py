"""Parquet files as partitions, with one batch at work while the next is read."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from lmkit.errors import DataError
from lmkit.lazy import Merge
from lmkit.sources.files.parquet import ParquetFiles
from lmkit.sources.partitions.base import Partitions, Piece
from lmkit.writing import PARQUET, replacing, write_parquet


class Stream(Partitions):
    def __init__(self, files: ParquetFiles) -> None:
        self._files, self.token = files, files.stamp
        self._set_names(list(files.names))
        self.index_names = files.index_names
        self.n_parts = max(files.n_files, files.n_rows // files.batch_rows(1) + 1)

    def __repr__(self) -> str:
        return f"<{self._files.n_rows:,} rows of {self._files.path}, to be streamed>"

    def _results(self, work: Callable[[Piece], Any], columns: list[str]) -> Iterator[Any]:
        batches = self._files.batches(columns)
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(next, batches, None)
            while (batch := ahead.result()) is not None:
                ahead = reader.submit(next, batches, None)
                yield work(Piece(*batch))

    def _visit(self, work: Callable[[Piece], Any], merge: Merge, columns: list[str]) -> Any:
        """Merged in pairs of like size, since sums by label grow with the rows that they cover."""
        held: list[Any] = []
        for count, result in enumerate(self._results(work, columns), 1):
            held.append(result)
            for _ in range((count & -count).bit_length() - 1):
                held[-2:] = [merge(*held[-2:])]
        return reduce(lambda later, earlier: merge(earlier, later), reversed(held), (None, []))

    def _defer(self, work: Callable[[Piece], Any], columns: list[str]) -> Streamed:
        return Streamed(partial(self._results, work, columns), self._files.path)


class Streamed:
    """A result for each row of a stream. Looping over it gives one pandas object a batch."""

    def __init__(self, batches: Callable[[], Iterator[Any]], source: Path) -> None:
        self._batches, self._source = batches, source

    def __iter__(self) -> Iterator[Any]:
        return (batch.copy() for batch in self._batches())  # Arrow's own arrays are read-only

    def __repr__(self) -> str:
        return f"<results for {self._source}: use .compute(), .to_parquet(path), or a loop>"

    def compute(self) -> Any:
        """All of it, in memory."""
        return pd.concat(self)

    def to_parquet(self, path: str | PathLike[str]) -> None:
        """Write it to one file, a batch at a time. If that fails, an old file is left whole."""
        target = Path(path).expanduser()
        if target.resolve().is_relative_to(self._source):
            raise DataError(f"{path} is, or is among, the files being read. Write elsewhere.")
        if target.suffix and not PARQUET.search(target.name):
            raise DataError(
                f"this writes Parquet, so give a name that ends in .parquet, not {path}."
            )
        with replacing(target) as file:
            write_parquet(self, file)
