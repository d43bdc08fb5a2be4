"""One type for each column of a folder of Parquet files, whose files and paths may disagree."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from lmkit.errors import DataError, warn
from lmkit.sources.arrow import Categories, get_categories, get_plain_type

_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
_PLAIN_NUMBER = r"-?(0|[1-9]\d*)"
# For a key whose type no file records. 007 fits none of these, and so is text.
_KEY_SPELLINGS = {
    _PLAIN_NUMBER: pa.int64(),
    rf"{_PLAIN_NUMBER}(\.0|\.\d*[1-9])?(e[-+]?\d+)?": pa.float64(),
    "(?i:true|false)": pa.bool_(),
    r"\d{4}-\d\d-\d\d([ T][\d:]+(\.\d{0,6}0*)?)?": pa.timestamp("us"),
    r"\d{4}-\d\d-\d\d[ T][\d:.]+": pa.timestamp("ns"),
    r"\d{4}-\d\d-\d\d[ T][\d:.]+(Z|[-+][\d:]+)": pa.timestamp("ns", "UTC"),
}


def keys_in(path: Path, folder: Path) -> dict[str, str | None]:
    """Hive's keys, as in year=2020/part.parquet."""
    pairs = (name.split("=", 1) for name in path.relative_to(folder).parts[:-1] if "=" in name)
    return {unquote(key): None if value == _NO_KEY else unquote(value) for key, value in pairs}


def parse_key(text: str | None, kind: pa.DataType) -> pa.Scalar:
    """Convert a key's value. That of a duration is its count of units."""
    key = pa.scalar(text, pa.string())
    return (key.cast(pa.int64()) if pa.types.is_duration(kind) else key).cast(kind)


def unified(schemas: dict[Path, pa.Schema], folder: Path) -> pa.Schema:
    """Every column of any file or path, in a type that holds all its values."""
    plain: dict[Path, pa.Schema] = {}
    for path, schema in schemas.items():
        fields = pa.schema(zip(schema.names, map(get_plain_type, schema.types), strict=True))
        plain |= {} if fields in plain.values() else {path: fields}
    try:
        whole = pa.unify_schemas(list(plain.values()), promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(_conflict(plain, folder) or str(error)) from None
    keys = [keys_in(path, folder) for path in schemas]
    notes = _pandas_notes(list(schemas.values()))
    recorded = {column["field_name"]: column for column in notes["columns"]}
    for name in dict.fromkeys(name for found in keys for name in found if name not in whole.names):
        values = pa.array({found.get(name) for found in keys}, pa.string()).drop_null()
        whole = whole.append(pa.field(name, _key_type(values, recorded.get(name, {}))))
    return whole.with_metadata({"pandas": json.dumps(notes)})


def _conflict(schemas: dict[Path, pa.Schema], folder: Path) -> str | None:
    first: dict[str, tuple[pa.Field, Path]] = {}
    for path, schema in schemas.items():
        for field in (field for field in schema if field.type != pa.null()):
            other, where = first.setdefault(field.name, (field, path))
            try:
                pair = [pa.schema([field]), pa.schema([other])]
                pa.unify_schemas(pair, promote_options="permissive")
            except pa.ArrowException:
                return (
                    f"the column {field.name!r} is {other.type} in {where.relative_to(folder)}, "
                    f"but {field.type} in {path.relative_to(folder)}. Write it as one type."
                )
    return None


def _key_type(values: pa.Array, recorded: dict[str, Any]) -> pa.DataType:
    """Return the type that pandas `recorded` for a key, or else the one that its spellings fit."""
    name = recorded.get("pandas_type", "")
    if re.fullmatch(r"u?int\d+|float\d+|bool", name):
        return pa.type_for_alias(name)
    if name == "decimal":
        return pa.decimal128(38, recorded["metadata"]["scale"])
    if unit := re.fullmatch(r"timedelta64\[(\w+)\]", recorded.get("numpy_type", "")):
        return pa.duration(unit[1])
    for pattern, kind in () if name in ("unicode", "object") else _KEY_SPELLINGS.items():
        if pc.all(pc.match_substring_regex(values, f"^({pattern})$")).as_py():
            try:
                values.cast(kind)
            except pa.ArrowInvalid:  # too long for an integer, or no date after all
                break
            return kind
    return pa.large_string()


def _pandas_notes(schemas: list[pa.Schema]) -> dict[str, Any]:
    """What pandas noted of the row labels and the columns, as far as all files agree."""
    texts = dict.fromkeys((schema.metadata or {}).get(b"pandas", b"{}") for schema in schemas)
    first, *others = map(json.loads, texts)
    labels, columns = first.get("index_columns", []), first.get("columns", [])
    for other in others:
        labels = labels if other.get("index_columns") == labels else []
        kinds = {_kind(column) for column in other.get("columns", [])}
        columns = [column for column in columns if _kind(column) in kinds]
    labels = [label for label in labels if isinstance(label, str) or len(schemas) == 1]
    for column in columns:
        column.setdefault("field_name", column["name"])
    return {"index_columns": labels, "columns": columns, "column_indexes": []}


def _kind(column: dict[str, Any]) -> tuple[Any, ...]:
    is_categorical = column["pandas_type"] == "categorical"  # whose codes vary in width
    name = column.get("field_name", column["name"])
    return name, column["pandas_type"], is_categorical or column["numpy_type"]


def categorical_columns(schemas: Sequence[pa.Schema], whole: pa.Schema) -> dict[str, Categories]:
    """The columns that are categorical in every file that has values for them."""
    found: dict[str, list[Categories | None]] = {}
    for field in (field for schema in schemas for field in schema if field.type != pa.null()):
        found.setdefault(field.name, []).append(get_categories(field))
    columns = {}
    for name, kinds in found.items():
        if len(known := [kind for kind in kinds if kind is not None]) == len(kinds):
            levels = known[0].levels if len(set(known)) == 1 else None
            columns[name] = Categories(all(kind.is_ordered for kind in known), levels)
    for column in whole.pandas_metadata["columns"]:
        name = column["field_name"]
        if column["pandas_type"] == "categorical" and name in whole.names and name not in columns:
            # Numbers and keys are stored without their order, which only numbers suggest.
            is_text = whole.field(name).type == pa.large_string()
            if is_text and column["metadata"]["ordered"]:
                warn(
                    f"{name} was ordered, but a folder's keys do not keep their order, so its "
                    f"levels are sorted. To order them, write ordered({name}, levels=c(...))."
                )
            columns[name] = Categories(column["metadata"]["ordered"] and not is_text, ())
    return columns
