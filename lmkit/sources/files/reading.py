"""`read`, and opening a path of any kind."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from lmkit.errors import DataError, did_you_mean, listing, warn
from lmkit.sources.files.batches import iter_tables
from lmkit.sources.files.labelled import READERS, Labelled
from lmkit.sources.files.options import CELL_OPTIONS, ReadOptions
from lmkit.sources.files.parquet import Parquet, ParquetFiles
from lmkit.sources.files.spreadsheet import Spreadsheet, open_cells
from lmkit.sources.files.stream import Stream
from lmkit.sources.files.workbook import WORKBOOKS
from lmkit.sources.table import Table, TableOnDemand
from lmkit.writing import PARQUET

MIN_STREAMED_BYTES = 2**26
_DAMAGE = (OSError, EOFError, csv.Error, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
_FOREIGN = (".json", ".feather", ".arrow", ".pkl", ".xpt", ".por")


def read(
    path: str | PathLike[str],
    *,
    columns: Collection[str] | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: int | bool = True,
    decimal: str | Mapping[str, str] | None = None,
    day_first: bool | None = None,
    missing: Collection[Any] = (),
    text: Collection[str] = (),
    totals: Literal["keep", "drop"] | None = None,
) -> pd.DataFrame:
    """A text, Excel, Parquet, Stata, SPSS, SAS or R file as a DataFrame.

    It needs options only where it asks. `header` is the line of the names, or False. `decimal` is
    "." or ",", or a dict of them by column. `missing` lists more spellings of a missing value, and
    `text` the columns to leave as text. Rows that are proven totals or means are left out, and
    `totals` says whether to "keep" or to "drop" all that are labeled so.

    >>> from pathlib import Path
    >>> _ = Path("trees.csv").write_text("Survey\\n\\nkind;height\\noak;12,5\\nelm;-\\n")
    >>> lk.read("trees.csv")
      kind  height
    0  oak    12.5
    1  elm     NaN
    """
    missing, text = tuple(map(str, _as_list(missing))), tuple(_as_list(text))
    options = sheet, encoding, separator, header, decimal, day_first, missing, text, totals
    table = open_file(path, ReadOptions(*options))
    if columns is not None:
        table.read_ahead(names := _as_list(columns))
        return pd.DataFrame({name: table.series(name) for name in names})
    if table.empty:
        warn(f"{Path(path).name}: left out, as they are empty: {listing(map(repr, table.empty))}.")
    return table.to_pandas()


def scan(path: str | PathLike[str]) -> Stream:
    """A Parquet file, or a folder of them, to be streamed whatever its size.

    >>> lk.load("cars").to_parquet("cars.parquet")
    >>> lk.lm("Fuel ~ Weight", lk.scan("cars.parquet")).nobs
    60
    """
    if not isinstance(table := open_file(path), Parquet):
        raise DataError("only Parquet can be streamed. For large CSV files, use Dask's read_csv.")
    return Stream(table.files)


def _as_list(items: Any) -> list[Any]:
    return list(items) if pd.api.types.is_list_like(items) else [items]


def get_format(path: Path) -> tuple[str, Collection[str]]:
    """Return the name of the file's format, and the options that it accepts."""
    if (suffix := path.suffix.lower()) in READERS:
        return f"a file from {READERS[suffix].program}", READERS[suffix].options
    if path.is_dir() or PARQUET.search(path.name):
        return "Parquet", ()
    if suffix in WORKBOOKS:
        return "a workbook", ("sheet", *CELL_OPTIONS)
    return "text", ("encoding", "separator", *CELL_OPTIONS)


def open_file(name: str | PathLike[str], options: ReadOptions | None = None) -> TableOnDemand:
    if not isinstance(name, str | PathLike):
        raise DataError(f"read needs the path of a file, not a {type(name).__name__}.")
    path, options = Path(name).expanduser(), options or ReadOptions()
    with _name_errors(name):
        if not path.exists():
            beside = [p.name for p in path.parent.iterdir()] if path.parent.is_dir() else []
            raise DataError(f"there is no such file. {did_you_mean(path.name, beside)}".strip())
        if path.suffix.lower() in _FOREIGN:
            raise DataError("lmkit does not read this kind of file. Save it as CSV or Parquet.")
        kind, accepted = get_format(path)
        if refused := [f"{option}=" for option in options.given if option not in accepted]:
            allowed = listing(["columns", *accepted], 12)
            raise DataError(f"{kind} takes only {allowed}. Leave out {listing(refused)}.")
        if path.suffix.lower() in READERS:
            return Labelled(path, options)
        if kind == "Parquet":
            return Parquet(ParquetFiles(path))
        reader, (batch,) = open_cells(path, options)
        return Spreadsheet(reader, batch)


def iter_file_tables(
    name: str, options: ReadOptions, columns: Collection[str], text_columns: Collection[str]
) -> Iterator[Table]:
    """Yield the file as one table or, if it is large text, as a table for each batch of rows."""
    path = Path(name).expanduser()
    if (
        get_format(path)[0] != "text"
        or not path.is_file()
        or path.stat().st_size < MIN_STREAMED_BYTES
    ):
        yield open_file(name, options)
        return
    with _name_errors(name):
        reader, batches = open_cells(path, options, is_streamed=True)
    yield from iter_tables(reader, batches, columns, text_columns)


@contextmanager
def _name_errors(name: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (DataError, pa.ArrowException, *_DAMAGE) as error:
        where = "" if str(error).startswith("cannot read") else f"cannot read {str(name)[:200]}: "
        raise DataError(f"{where}{error}") from None
