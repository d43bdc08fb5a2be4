"""A large text file as a series of tables, with the values that it gives when it is read whole.

Plain numbers mean the same in every batch. What other cells mean depends on their whole column, so
a first pass collects each batch's distinct cells, and those are interpreted together.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from lmkit.arrays import Ints
from lmkit.sources.files.codes import might_be_codes
from lmkit.sources.files.grid import Batch
from lmkit.sources.files.spreadsheet import ColumnReader, Spreadsheet, read_cells, restore_codes
from lmkit.sources.files.values import cast_plain_numbers


def iter_tables(
    reader: ColumnReader,
    batches: Iterable[Batch],
    names: Collection[str],
    text_names: Collection[str],
) -> Iterator[Spreadsheet]:
    """Yield a table for each batch, with the columns in `names` read. `text_names` are levels."""
    sample = reader.layout.sample
    template = Spreadsheet(reader, sample)
    spellings = {template.spelling_of(name): name for name in names}
    used = {j: spellings[name] for j, name in enumerate(reader.layout.names) if name in spellings}

    def cast(batch: Batch, j: int) -> Any:
        return cast_plain_numbers(batch.cells[j], reader.describe_column(j, batch.lines))

    numeric_columns = {
        j for j, name in used.items() if name not in text_names and cast(sample, j) is not None
    }
    numeric_columns = {j for j in numeric_columns if not might_be_codes(sample.cells[j])}
    while True:  # again if a column stops being plain, since its earlier cells are then needed
        failed = set[int]()
        summaries = {
            j: [(sample.cells[j], sample.lines, 0 * sample.lines)]
            for j in used.keys() - numeric_columns
        }
        for batch in batches:
            failed.update([j for j in numeric_columns - failed if cast(batch, j) is None])
            for j, parts in summaries.items():
                cells, codes = _encode_cells(batch.cells[j])
                _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
                parts.append((cells, batch.lines[firsts], counts))
        if not failed:
            break
        numeric_columns -= failed
    values, offsets, start = {}, dict.fromkeys(summaries, len(sample)), 0
    for j, parts in summaries.items():
        chunks, lines, counts = zip(*parts, strict=True)
        cells = pa.chunked_array([chunk for part in chunks for chunk in part.chunks], pa.string())
        reading = reader.describe_column(j, np.concatenate(lines), np.concatenate(counts))
        values[j] = read_cells(cells, reading)
        values[j] = restore_codes(cells, values[j], reading) if used[j] in text_names else values[j]
    for batch in filter(len, batches) if len(sample) else [sample]:
        table = Spreadsheet(reader, batch, start)
        for j in numeric_columns:
            table.set_column(j, cast(batch, j))
        for j in summaries:
            cells, codes = _encode_cells(batch.cells[j])
            table.set_column(j, values[j].take(codes + offsets[j]))
            offsets[j] += len(cells)
        start += len(batch)
        yield table


def _encode_cells(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Ints]:
    """Return the distinct cells in order of appearance, and each row's index among them."""
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return pa.chunked_array([encoded.dictionary]), encoded.indices.to_numpy().astype(np.intp)
