"""The parser of delimited text, for files of every size."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lmkit.errors import DataError, warn
from lmkit.sources.files import text
from lmkit.sources.files.grid import (
    HEAD_ROWS,
    Batch,
    BatchStream,
    Grid,
    build_cells,
    concat_batches,
)
from lmkit.sources.files.options import ReadOptions
from lmkit.sources.files.whitespace import classify_whitespace, convert_to_tabs

BLOCK_BYTES = 2**24
_HEAD_BYTES = 2**20
_DECLARATION = re.compile(r'"?sep=(.)"?[^\w\r\n]*(?=[\r\n])', re.IGNORECASE)
_SENTINEL = "\x1e"  # a row that is added to a block, and vanishes into any quote that is open


def parse_delimited(path: Path, options: ReadOptions, is_streamed: bool) -> Grid:
    open_file: text.Opener = partial(text.open_decompressed, path)
    if not path.is_file():
        with open_file() as file:  # a pipe can be read only once
            open_file = partial(io.BytesIO, file.read())
    encoding = options.encoding or text.detect_encoding(open_file, path.name)
    parser = _Parser(partial(text.iter_utf8_blocks, open_file, encoding), options)
    batches = BatchStream(parser.iter_batches)
    parser.grid.batches = batches if is_streamed else [concat_batches(batches)]
    return parser.grid


def build_open_quote_error(line: int) -> DataError:
    return DataError(f'a quote (") opens on line {line:,} and never closes. Close or remove it.')


class _Parser:
    def __init__(self, iter_blocks: Any, options: ReadOptions) -> None:
        head, separator = next(iter_blocks(_HEAD_BYTES), b"").decode(), options.separator
        if declaration := _DECLARATION.match(head):
            head, separator = head[declaration.end() :], separator or declaration[1]
        if not head.strip():
            raise DataError("it is empty.")
        if separator is None:
            lines = text.sample_lines(head)
            separator = classify_whitespace(text.detect_delimiter(lines), lines)
        if not (isinstance(separator, str) and len(separator) == 1 and separator.isascii()):
            raise DataError(f"separator must be one character, not {separator!r}.")
        if separator == options.decimal == "," and not re.search(r'^.*,|"', head):
            separator = text.NO_DELIMITER
        self._iter_blocks, self._start = iter_blocks, declaration.end() if declaration else 0
        self._delimiter, self._is_quoted = separator.replace(" ", "\t"), head.startswith('"')
        self._has_warned = False
        self.grid = Grid(separator=separator)
        head = self._normalize(head.encode()).decode()
        lengths = [len(row) for row in islice(self._split(head), HEAD_ROWS) if row]
        self.grid.usual_length = max(lengths[::-1], key=lengths.count)
        self.grid.quotes_text = bool(re.match(r'"[^"]*"\W"', head))

    def _split(self, lines: str) -> Iterator[list[str]]:
        source = io.StringIO(lines, newline="")
        return csv.reader(source, delimiter=self._delimiter, skipinitialspace=True)

    def _normalize(self, block: bytes) -> bytes:
        if self.grid.usual_length == 1:  # where pandas tells a missing value from a blank line
            block = re.sub(rb'(?m)^""(?=\r?$)', b"#NULL!", block)
        return convert_to_tabs(block, self._is_quoted) if self.grid.separator == " " else block

    def iter_batches(self) -> Iterator[Batch]:
        blocks, start, row_count = self._iter_blocks(BLOCK_BYTES), self._start, 0
        for block in blocks:
            block, start, extension_count = block[start:], 0, 1
            while isinstance(batch := self._parse_block(self._normalize(block), row_count), int):
                if not (extension := b"".join(islice(blocks, extension_count))):
                    raise build_open_quote_error(batch)
                block, extension_count = block + extension, 2 * extension_count
            row_count += len(batch)
            yield batch

    def _parse_block(self, data: bytes, first_row: int) -> Batch | int:
        """Return the rows, or the line number of the last one if `data` ends inside a quote."""
        width, has_quotes = self.grid.usual_length, b'"' in data
        if has_quotes:
            ending = "" if data.endswith((b"\n", b"\r")) else "\n"
            data += f"{ending}{_SENTINEL}{self._delimiter * (width - 1)}\n".encode()
        cells, irregular = _read_csv(data or b"\n", self._delimiter, width, has_quotes)
        lines = np.arange(len(cells) + len(irregular)) + first_row + 1
        if has_quotes:
            if not len(cells) or cells[0][-1].as_py() != _SENTINEL:
                return int(lines[-1])
            has_line_breaks = data.count(b"\n") > len(lines)
            cells, lines = cells[:-1], lines[:-1]
        rows = {row.number - 1: next(self._split(row.text)) for row in irregular}
        batch = Batch(cells, np.delete(lines, list(rows)) if rows else lines)
        if has_quotes and has_line_breaks:
            self._check_line_breaks(batch)
        for index, row in rows.items():
            self.grid.lengths[first_row + index] = len(row)
            if len(row) < width and re.search(r"[\r\n].", row[-1]):
                self.grid.open_quote_rows.add(first_row + index)
        if not rows:
            return batch
        batch = concat_batches([batch, Batch(build_cells(list(rows.values())), lines[list(rows)])])
        return batch[np.argsort(batch.lines, kind="stable")]

    def _check_line_breaks(self, batch: Batch) -> None:
        """Warn once of a stray quote, which makes one cell of whole lines with their delimiters."""
        suspects = []
        for column in () if self._has_warned else batch.cells:
            breaks, delimiters = (
                pc.count_substring(column, x).fill_null(0).to_numpy()
                for x in ("\n", self._delimiter)
            )
            needed = (breaks - 1).clip(1) * (self.grid.usual_length - 1)
            rows = np.flatnonzero((breaks > 0) & (delimiters >= needed))
            suspects += [(batch.lines[row], breaks[row] + 1) for row in rows[:1]]
        for line, line_count in sorted(suspects)[:1]:
            self._has_warned = True
            warn(
                f'the quote (") on line {line:,} makes one cell of {line_count:,} lines that look '
                "like rows. If they are rows, double that quote, or remove it."
            )


def _read_csv(data: bytes, delimiter: str, width: int, has_quotes: bool) -> tuple[Any, list[Any]]:
    """Return a table of the rows that have `width` cells, and Arrow's records of the others."""
    names, irregular = list(map(str, range(width))), list[Any]()
    parsing = pyarrow.csv.ParseOptions(
        delimiter=delimiter, newlines_in_values=has_quotes, ignore_empty_lines=False
    )
    converting = pyarrow.csv.ConvertOptions(
        check_utf8=False,
        column_types=dict.fromkeys(names, pa.string()),
        null_values=["NA"],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )

    def record_irregular(row: Any) -> str:
        irregular.append(row)
        return "skip"

    reading = pyarrow.csv.ReadOptions(block_size=2**22, column_names=names)
    with suppress(pa.ArrowInvalid):
        return pyarrow.csv.read_csv(pa.py_buffer(data), reading, parsing, converting), []
    # Arrow numbers the irregular rows only when it runs on one thread.
    reading.use_threads, reading.block_size = False, len(data)
    parsing.invalid_row_handler = record_irregular
    return pyarrow.csv.read_csv(pa.py_buffer(data), reading, parsing, converting), irregular
