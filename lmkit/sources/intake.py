"""Whatever a user gives as data, as a table in memory or as partitions."""

from collections.abc import Collection
from os import PathLike
from typing import Any

from lmkit.lazy import needs_memory
from lmkit.sources.frames import from_memory
from lmkit.sources.partitions.base import Partitions
from lmkit.sources.table import Table


def opened(data: Any, wanted: Collection[str] = ()) -> Table:
    """The data's names are then known, though its rows may not have been read."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | PathLike):
        from lmkit.sources.files.reading import open_file

        return open_file(data)
    if type(data).__module__.startswith("dask") and hasattr(data, "columns"):
        from lmkit.sources.partitions.dask_frames import DaskFrame

        return DaskFrame(data)
    return from_memory(data, wanted)


def sized(table: Table, columns: Collection[str]) -> Table:
    """The table, or a stream of it if these columns are too much to read whole."""
    if not table.is_too_large(columns):
        table.read_ahead(columns)
        return table
    from lmkit.sources.files.parquet import Parquet
    from lmkit.sources.files.stream import Stream

    assert isinstance(table, Parquet)
    return Stream(table.files)


def as_table(data: Any, columns: Collection[str] | None = None) -> Table:
    """For work that needs all the rows of these columns at once."""
    table = opened(data)
    if isinstance(sized(table, table.names if columns is None else columns), Partitions):
        raise needs_memory()
    return table
