"""Parquet files, of which only the columns that are used are read: whole, or in batches."""

import hashlib
import json
import re
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq

from lmkit.arrays import AnyIndex
from lmkit.errors import DataError
from lmkit.sources.arrow import build_factor, cast_column
from lmkit.sources.columns import LONG
from lmkit.sources.files.parquet_schema import categorical_columns, keys_in, parse_key, unified
from lmkit.sources.partitions.sampling import united_levels
from lmkit.sources.table import TableOnDemand

MOST_ROWS, MOST_CELLS = 5_000_000, 50_000_000  # past either, it is streamed
_BATCH_CELLS = 2**22
_LOGS = {"Delta": "_delta_log", "Iceberg": "metadata/*.metadata.json", "Hudi": ".hoodie"}
_UNNAMED = re.compile(r"__index_level_\d+__|__null_dask_index__")


class ParquetFiles:
    """One file, or a folder of them. If they change, what was not yet read is refused."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._folder = self.path if self.path.is_dir() else self.path.parent
        files, self.stamp = _listed(self.path)
        if self.path.is_dir():
            _refuse_logged_tables(self.path, files)
        if not files:
            raise DataError("it holds no Parquet files.")
        schemas, self.n_rows, self.n_files = {}, 0, len(files)
        for file in files:
            with _open_parquet(file) as opened:
                schemas[file] = opened.schema_arrow
                self.n_rows += opened.metadata.num_rows
        self._schema = unified(schemas, self._folder)
        labels = self._schema.pandas_metadata["index_columns"]
        self.label_columns = [name for name in labels if name in self._schema.names]
        self._range = pd.RangeIndex(self.n_rows)
        for label in (label for label in labels if isinstance(label, dict)):  # a RangeIndex
            stored = pd.RangeIndex(label["start"], label["stop"], label["step"], name=label["name"])
            self._range = stored if len(stored) == self.n_rows else self._range
        names = [self._range.name, *self.label_columns]
        self.index_names = [n for n in names if isinstance(n, str) and not _UNNAMED.fullmatch(n)]
        self.names = [name for name in self._schema.names if name not in self.label_columns]
        vars(self)["_categorical"] = categorical_columns(list(schemas.values()), self._schema)
        self._levels: dict[str, Sequence[Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Levels are values, which a pickle must not hold. They are read again when needed."""
        state = {name: value for name, value in vars(self).items() if name != "_categorical"}
        return state | {"_levels": {}}

    @cached_property
    def _categorical(self) -> dict[str, Any]:
        return categorical_columns(list(map(pq.read_schema, self._files())), self._schema)

    def _files(self) -> list[Path]:
        files, stamp = _listed(self.path) if self.path.exists() else ([], "")
        if stamp != self.stamp:
            raise DataError(f"{self.path} has changed since the model read it. Fit it again.")
        return files

    def index(self) -> AnyIndex:
        return self.whole(self.label_columns).index if self.label_columns else self._range

    def stored_type(self, name: str) -> pa.DataType:
        return self._schema.field(name).type

    def whole(self, names: Sequence[str]) -> pd.DataFrame:
        with ThreadPoolExecutor(pa.cpu_count()) as readers:
            parts = list(readers.map(partial(self._whole_file, names), self._files()))
        return self._as_pandas(parts, is_whole=True)

    def _whole_file(self, names: Sequence[str], file: Path) -> pa.Table:
        with _open_parquet(file, 0) as f:
            return self._completed(f.read(_held(names, f.schema_arrow)), names, file)

    @staticmethod
    def batch_rows(width: int) -> int:
        return min(max(_BATCH_CELLS // width, 2**12), 2**18)

    def batches(self, names: Sequence[str]) -> Iterator[tuple[pd.DataFrame, int]]:
        """Runs of rows, under their stored labels or their positions, and where each starts."""
        start, size, names = 0, self.batch_rows(len(names)), [*names, *self.label_columns]
        for file in self._files():
            with _open_parquet(file) as f:
                stored = _held(names, f.schema_arrow)
                for batch in f.iter_batches(size, columns=stored, use_threads=False):
                    frame = self._as_pandas([self._completed(batch, names, file)], is_whole=False)
                    if not self.label_columns:
                        frame.index = self._range[start : start + len(batch)]
                    yield frame, start
                    start += len(batch)

    def _completed(self, stored: Any, names: Sequence[str], file: Path) -> pa.Table:
        """Rows of one file in the folder's types, with its keys. What it lacks is missing."""
        keys, held, columns = keys_in(file, self._folder), set(stored.schema.names), []
        for name in names:
            kind = self._schema.field(name).type
            if name in held:
                column = stored[name]
            else:
                column = pa.repeat(
                    parse_key(keys[name], kind) if name in keys else pa.scalar(None, kind),
                    len(stored),
                )
            try:
                columns.append(cast_column(column, kind, is_factor=name in self._categorical))
            except pa.ArrowInvalid:
                raise DataError(
                    f"the column {name!r} is {column.type} in {file}, with values that would lose "
                    f"digits as the other files' {kind}. Write it as one type."
                ) from None
        return pa.table(columns, names=list(names))

    def _as_pandas(self, parts: list[pa.Table], *, is_whole: bool) -> pd.DataFrame:
        self._learn_levels(parts[0].column_names)
        columns = {}
        for name in parts[0].column_names:
            chunks = [chunk for part in parts for chunk in part[name].chunks]
            if name in self._categorical:
                columns[name] = self._factor(name, chunks)
            else:
                column = pa.chunked_array(chunks, self._schema.field(name).type)
                columns[name] = self._values(name, column, is_whole)
        frame = pd.DataFrame(columns, copy=False)
        if labels := [name for name in self.label_columns if name in columns]:
            frame = frame.set_index(labels)
            frame.index.names = [None if _UNNAMED.fullmatch(name) else name for name in labels]
        return frame

    def _values(self, name: str, column: pa.ChunkedArray, is_whole: bool) -> Any:
        # Floats would merge long whole numbers, and one batch cannot speak for the others.
        has_missing = pa.types.is_integer(column.type) and column.null_count
        if has_missing and (not is_whole or (pc.max(pc.abs(column)).as_py() or 0) >= LONG):
            kind = "Int64" if pa.types.is_signed_integer(column.type) else "UInt64"
            return column.to_pandas(types_mapper=lambda _: pd.api.types.pandas_dtype(kind)).array
        notes = self._pandas_notes.get(name)
        if not notes and (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
            return column.to_numpy()
        table = pa.table([column], [name], metadata=notes and {"pandas": notes})
        return table.to_pandas(split_blocks=True, date_as_object=False).iloc[:, 0].array

    @cached_property
    def _pandas_notes(self) -> dict[str, str]:
        """For each column of a type that Arrow lacks, what lets pandas restore it."""
        return {
            column["field_name"]: json.dumps({"index_columns": [], "columns": [column]})
            for column in self._schema.pandas_metadata["columns"]
            if not re.fullmatch(r"(u?int|float)\d+|bool", column["numpy_type"])
        }

    def _factor(self, name: str, chunks: list[pa.Array]) -> Any:
        coded = [c if pa.types.is_dictionary(c.type) else c.dictionary_encode() for c in chunks]
        declared = pa.array(self._levels[name], kind := self._schema.field(name).type)
        present = pa.chunked_array([chunk.dictionary for chunk in coded], kind).unique().sort()
        levels = pa.concat_arrays([declared, present]).unique().drop_null()
        return build_factor(coded, levels, self._categorical[name].is_ordered)

    def _learn_levels(self, names: Sequence[str]) -> None:
        """Columns' levels, in one order for all files. Each row group stores its own lists."""
        new = {n: self._categorical[n] for n in names if n in self._categorical}
        new = {name: kind for name, kind in new.items() if name not in self._levels}
        lists: dict[str, list[list[Any]]] = {n: [] for n in new if new[n].levels is None}
        for file in self._files() if lists else ():
            for name, stored in _stored_levels(file, list(lists)):
                lists[name].append(stored)
        for name, (is_ordered, levels) in new.items():
            if levels is None:
                levels = united_levels(lists[name], name, is_ordered=is_ordered)
            self._levels[name] = levels


class Parquet(TableOnDemand):
    def __init__(self, files: ParquetFiles) -> None:
        self.files = files
        super().__init__(files.names, files.n_rows)

    @property
    def index_names(self) -> Sequence[Any]:
        return self.files.index_names

    @cached_property
    def index(self) -> AnyIndex:
        return self.files.index()

    def _read(self, position: int) -> Any:
        return self.files.whole([self.names[position]]).iloc[:, 0].array

    def read_ahead(self, names: Collection[str]) -> None:
        """Opening a file costs time for each column in it, so it is not opened for each."""
        places = sorted({self._positions[name] for name in names if name in self._positions})
        unread = [self.names[place] for place in places if place not in self._columns]
        step = _BATCH_CELLS // (self.n_rows + 1) + 1  # which bounds Arrow's own copy
        for start in range(0, len(unread), step):
            for name, column in self.files.whole(unread[start : start + step]).items():
                self.set_column(self._positions[str(name)], column.array)

    def is_too_large(self, columns: Collection[str]) -> bool:
        width = len(set(columns).intersection(self.names))
        return self.n_rows > MOST_ROWS or self.n_rows * width > MOST_CELLS


def _held(names: Sequence[str], schema: pa.Schema) -> list[str]:
    stored = set(schema.names)
    return [name for name in names if name in stored]


def _listed(path: Path) -> tuple[list[Path], str]:
    """The files, with part 2 before part 10, and a stamp that changes when they do."""

    def in_order(name: str) -> list[Any]:
        return [int(x) if i % 2 else x for i, x in enumerate(re.split(r"([0-9]+)", name))]

    names = pyarrow.dataset.dataset(path, pa.schema([]), format="parquet").files
    files = [Path(name) for name in sorted(sorted(names), key=in_order)]
    marks = [(str(file), (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
    return files, hashlib.sha256(repr(marks).encode()).hexdigest()


def _refuse_logged_tables(path: Path, files: list[Path]) -> None:
    """Refuse Delta, Iceberg and Hudi tables, whose files hold rows since deleted or replaced."""
    above = takewhile(lambda p: "=" in p.name or p.name == "data", [path, *path.parents])
    within = {p for file in files for p in file.parents if p.is_relative_to(path)}
    for folder in {path, *(p.parent for p in above), *within}:
        for kind, log in _LOGS.items():
            if any(folder.glob(log)):
                raise DataError(
                    f"{folder} is a table in {kind}'s format, whose files may hold deleted rows. "
                    f"Read it with a library for {kind}, and give lmkit the frame."
                )


def _stored_levels(file: Path, names: Sequence[str]) -> Iterator[tuple[str, list[Any]]]:
    with _open_parquet(file, 2**16) as f:
        held = _held(names, f.schema_arrow)
        for group in range(f.num_row_groups if held else 0):
            for batch in islice(f.iter_batches(1, [group], held), 1):
                for name in held:
                    if pa.types.is_dictionary(batch[name].type):
                        yield name, batch[name].dictionary.to_pylist()


@contextmanager
def _open_parquet(file: Path, buffer_size: int = 2**20) -> Iterator[pq.ParquetFile]:
    """Open a file. A buffer keeps one huge row group from being read whole."""
    options = {"buffer_size": buffer_size, "pre_buffer": not buffer_size}
    try:  # in Arrow's default of nanoseconds, INT96 times wrap around past the year 2262
        with pq.ParquetFile(file, coerce_int96_timestamp_unit="us", **options) as opened:
            yield opened
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"cannot read {file}: {error}") from None
