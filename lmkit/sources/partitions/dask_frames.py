"""A Dask DataFrame as partitions. Dask schedules every pass, and repeats what a lost worker had."""

import io
import pickle
from collections.abc import Callable, Collection
from functools import reduce
from typing import Any, Self

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import compute, tokenize
from dask.dataframe.dispatch import make_meta
from dask.delayed import delayed

from lmkit.arrays import AnyArray
from lmkit.errors import DataError
from lmkit.lazy import Merge, Root
from lmkit.sources.columns import fingerprints
from lmkit.sources.partitions.base import Partitions, Piece
from lmkit.sources.table import blanked

_FAN_IN = 8
_IN_MEMORY = ("FromPandas", "FromPandasDivisions", "FromArray", "FromGraph")


class DaskFrame(Partitions):
    _fixed_parts: list[Any] | None = None

    def __init__(self, frame: Any) -> None:
        self._frame = frame.copy()
        self._set_names(list(frame.columns))
        self.index_names = Piece(_no_rows(frame)).index_names
        self.n_parts, self.token = frame.npartitions, tokenize(frame)

    def _on(self, columns: list[str]) -> Any:
        return self._frame[[self._keys[self._positions[name]] for name in columns]]

    def __getstate__(self) -> dict[str, Any]:
        """A plan that reads files is kept as it is. One that holds rows is cut to its use."""
        state = vars(self)
        if self.use is None or not _holds_rows(self._frame):
            return state
        leaves = (step for step in self._frame.expr.walk() if not step.dependencies())
        if any(type(leaf).__name__ not in _IN_MEMORY for leaf in leaves):
            raise DataError(
                "this Dask frame joins rows in memory to others, and a pickle would hold all their "
                "columns. Fit to frame[columns].persist(), or write it to Parquet first."
            )
        lazy = self._fixed_parts or self._on(self._used_names()).to_delayed()
        parts = compute(*lazy)  # type: ignore[no-untyped-call]
        plans = [delayed(blanked(part, self.use.missing_only)) for part in parts]
        kept = dd.from_delayed(plans).persist(scheduler="sync")
        same = {n: state[n] for n in ("token", "use", "_filters", "_fixed_columns") if n in state}
        return vars(DaskFrame(kept)) | same | {"withheld": self.use.missing_only}

    def in_fixed_order(self, columns: Collection[str]) -> Self:
        """Dask fuses reads as it sees fit, and a shuffle leaves rows in any order.

        So its plan is made once, and each partition is sorted by its rows' values. Equal rows
        may then swap places, which changes nothing.
        """
        if self.keeps_order:
            return self
        parts = self._on(needed := self._needed(columns)).to_delayed()
        checksums = compute(*map(delayed(_checksum), parts))  # type: ignore[no-untyped-call]
        fixed = list(map(delayed(_sorted), parts, checksums, strict=True))
        return self._twin(_fixed_columns=needed, _fixed_parts=fixed)

    def _visit(self, work: Callable[[Piece], Any], merge: Merge, columns: list[str]) -> Any:
        # One copy of the work goes to each worker, not one for each partition.
        job = delayed(_Job(work, merge), name=None, pure=False, traverse=False)
        partitions = enumerate(self._fixed_parts or self._on(columns).to_delayed())
        results = [delayed(_Job.run)(job, frame, i) for i, frame in partitions]
        while len(results) > 1:
            groups = (results[i : i + _FAN_IN] for i in range(0, len(results), _FAN_IN))
            results = [delayed(_Job.join)(job, *group) for group in groups]
        return results[0].compute()

    def _defer(self, work: Callable[[Piece], Any], columns: list[str]) -> Any:
        frame, job = self._on(columns), _Job(work, None)
        meta = job.run(_no_rows(frame))
        return frame.map_partitions(job.run, meta=meta, enforce_metadata=False)


def _no_rows(frame: Any) -> Any:
    return make_meta(frame)  # type: ignore[no-untyped-call]


def _holds_rows(plan: Any) -> bool:
    found = []

    class Finder(cloudpickle.CloudPickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, pd.DataFrame) and len(value):
                found.append(value)
                return int, ()
            return super().reducer_override(value)

    Finder(io.BytesIO()).dump(plan)
    return bool(found)


def _fingerprints(frame: pd.DataFrame) -> AnyArray:
    piece = Piece(frame)
    return fingerprints(list(map(piece.column, [*piece.names, *piece.index_names])), len(frame))


def _checksum(frame: pd.DataFrame) -> int:
    return int(_fingerprints(frame).sum())


def _sorted(frame: pd.DataFrame, checksum: int) -> pd.DataFrame:
    keys = _fingerprints(frame)
    if int(keys.sum()) != checksum:
        raise DataError(
            "this Dask frame puts other rows in a partition each time that it is computed, so "
            "random folds would leak. Call .persist() on it first, or give cv= a column."
        )
    return frame.take(np.argsort(keys))


class _Job:
    """The work of a pass. A copy sent to a worker leaves out the partitions that it refers to."""

    def __init__(self, work: Callable[[Piece], Any], merge: Any) -> None:
        self.work, self.merge = work, merge

    def run(self, frame: pd.DataFrame, number: int = 0) -> Any:
        return self.work(Piece(frame, number << 40))

    def join(self, *results: Any) -> Any:
        return reduce(self.merge, results)

    def __reduce__(self) -> tuple[Any, ...]:
        buffer = io.BytesIO()
        _WithoutData(buffer).dump((self.work, self.merge))
        return _unpacked, (buffer.getvalue(),)


def _unpacked(data: bytes) -> _Job:
    return _Job(*pickle.loads(data))


class _WithoutData(cloudpickle.CloudPickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Root):
            return Root, (None, ())
        if isinstance(value, Partitions):
            return Partitions.__new__, (Partitions,)
        return super().reducer_override(value)
