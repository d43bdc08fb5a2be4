"""Writing a file so that, whatever goes wrong, it is either the old one or the whole new one."""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pandas as pd

from lmkit.errors import DataError

PARQUET = re.compile(r"\.(parquet|parq|pq)(\.(gzip|gz|snappy|zstd?))?$", re.IGNORECASE)


@contextmanager
def replacing(name: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file to write, which takes the path's place if all goes well. A pipe is written into."""
    if not isinstance(name, str | os.PathLike):
        raise DataError(f"give the path of a file to write, not a {type(name).__name__}.")
    path = Path(name).expanduser()
    if is_stream(path):
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()  # so that a link stays one
    if path.is_dir() or not path.parent.is_dir():
        raise DataError(f"cannot write {name}: give the name of a file, in a folder that exists.")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise DataError(f"cannot write {name}: it or its folder is read-only. Write elsewhere.")
    # The work goes to a file with no name, which leaves nothing even if the process is killed.
    with tempfile.TemporaryFile(dir=path.parent) as work:
        yield work
        work.seek(0)
        whole = path.with_name(f".{secrets.token_hex(8)}.part")
        try:
            with whole.open("xb") as file:
                if path.exists():
                    shutil.copymode(path, whole)
                shutil.copyfileobj(work, file)
                file.flush()
                os.fsync(file.fileno())
            whole.replace(path)
        finally:
            whole.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device, or a name for what this process already has open."""
    is_special = path.exists() and not (path.is_file() or path.is_dir())
    return is_special or str(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/"))


def has_row_labels(frame: pd.DataFrame) -> bool:
    return frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex)


def write_parquet(batches: Iterable[Any], file: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    def as_arrow(batch: Any) -> pa.Table:
        frame = pd.DataFrame(batch).rename(columns=str)
        return pa.Table.from_pandas(frame, preserve_index=has_row_labels(frame))

    tables, first = map(as_arrow, batches), []
    for table in tables:  # a batch with no prediction at all does not show their type
        first.append(table)
        if pa.null() not in table.schema.types:
            break
    if not first:
        raise DataError("the data has no rows.")
    with pyarrow.parquet.ParquetWriter(file, first[-1].schema) as writer:
        for table in chain(first, tables):
            writer.write_table(table.cast(writer.schema))
