"""Arrow columns as pandas arrays, for tables in memory and Parquet files alike.

It imports pyarrow's compute functions, so it is itself imported on use.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


class Categories(NamedTuple):
    """What a schema says of a categorical column. pandas leaves the levels to the dictionaries."""

    is_ordered: bool = False
    levels: Sequence[str] | None = None


def get_categories(field: pa.Field) -> Categories | None:
    """Return None unless the field is a factor whose levels have a deliberate order."""
    notes = field.metadata or {}
    if packed := notes.get(b"_PL_ENUM_VALUES2") or notes.get(b"_PL_ENUM_VALUES"):
        levels, start = [], 0
        while length := re.compile(rb"(\d+);").match(packed, start):
            start = length.end() + int(length[1])
            levels.append(packed[length.end() : start].decode())
        return Categories(False, tuple(levels))
    # The order of a Polars Categorical is an accident of what was seen first.
    if any(key.startswith(b"_PL_CATEGORICAL") for key in notes):
        return None
    return Categories(field.type.ordered) if pa.types.is_dictionary(field.type) else None


def get_plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the type without encodings and views, for which Arrow lacks most functions."""
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return get_plain_type(kind.value_type)
    if isinstance(kind, pa.JsonType) or kind in (pa.string(), pa.string_view()):
        return pa.large_string()
    if isinstance(kind, pa.Bool8Type):
        return pa.bool_()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(get_plain_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, get_plain_type(field.type)) for field in kind])
    return pa.large_binary() if kind == pa.binary_view() else kind


def cast_column(column: Any, kind: pa.DataType, *, is_factor: bool = False) -> Any:
    """Cast to the plain type `kind`, but keep the dictionary of a factor."""
    if pa.types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    if pa.types.is_dictionary(column.type):  # Arrow cannot decode one of views directly
        column = column.cast(pa.dictionary(pa.int32(), kind, column.type.ordered))
        return column if is_factor else column.cast(kind)
    return column if column.type == kind else column.cast(kind)


def normalize_table(table: pa.Table) -> pa.Table:
    """Give each column a type that Arrow can index, and each factor its documented order."""
    for j, field in enumerate(table.schema):
        kind, categories = get_plain_type(field.type), get_categories(field)
        if field.type not in (kind, pa.string()):
            column = cast_column(table[j], kind, is_factor=categories is not None)
            if categories and pa.types.is_dictionary(column.type):
                column = column.cast(pa.dictionary(pa.int32(), kind, categories.is_ordered))
            table = table.set_column(j, field.name, column)
    return table


def convert_column(column: pa.ChunkedArray) -> Any:
    """Convert a column. A dictionary gives a factor with its levels in order."""
    column = cast_column(column, get_plain_type(column.type), is_factor=True)
    if not pa.types.is_dictionary(column.type):
        return column.to_pandas(date_as_object=False).array
    levels = [chunk.dictionary for chunk in column.chunks]
    levels = pa.chunked_array(levels, column.type.value_type).unique().drop_null()
    return build_factor(column.chunks, levels, column.type.ordered)


def build_factor(chunks: Sequence[pa.Array], levels: pa.Array, is_ordered: bool) -> Any:
    """Recode dictionary arrays, whose entries may be null or repeated, by `levels`."""
    codes = [pc.index_in(chunk.dictionary, levels).take(chunk.indices) for chunk in chunks]
    indices = pa.chunked_array(codes, pa.int32()).fill_null(-1).to_numpy()
    categories = pd.Index(levels.to_pandas(date_as_object=False))
    return pd.Categorical.from_codes(indices, categories, is_ordered)
