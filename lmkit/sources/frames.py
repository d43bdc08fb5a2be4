"""A table from any kind of frame in memory."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from lmkit.arrays import AnyArray, AnyIndex, AnySeries, Ints
from lmkit.errors import DataError, listing
from lmkit.sources.columns import LONG, Column, arrow_text, read_column
from lmkit.sources.table import Table, Use

_SNAPSHOT_ROWS = 1024
_MAX_COPIED_CELLS = 2**20


def _select_snapshot_rows(row_count: int) -> Ints:
    """Return the indices of the evenly spaced rows by which a change is noticed."""
    return np.linspace(0, row_count - 1, min(row_count, _SNAPSHOT_ROWS)).round().astype(int)


def _build_change_error(name: str) -> DataError:
    return DataError(
        f"the column {name!r} has changed since the fit, through an array that the frame shares. "
        "Fit again, or give data=."
    )


class _PandasTable(Table):
    """A pandas frame, whose memory may be a NumPy array that the user can still write to.

    Once it has a use, a small or wide frame is copied. To copy a long one would add a fifth to the
    time of a fit, so its columns are compared with a copy of some rows.
    """

    _snapshot: pd.DataFrame | None = None
    _rows: Ints  # of the snapshot
    _watched: dict[str, tuple[AnyArray, bytes]]  # each column that was read, and its snapshot

    def for_use(self, use: Use) -> Any:
        if self._snapshot is not None:
            self.check_unchanged()
            return super().for_use(use)
        if self._frame.size <= _MAX_COPIED_CELLS or self.n_rows <= len(self.names):
            return Table(self._frame.copy()).for_use(use)
        rows = _select_snapshot_rows(self.n_rows)
        snapshot = self._frame.take(rows)
        return self._twin(use=use, _snapshot=snapshot, _rows=rows, _watched={}, _cached_columns={})

    def _column(self, name: str) -> Column:
        series = self.series(name)
        is_numpy = isinstance(series.dtype, np.dtype) and series.dtype.kind != "O"
        if self._snapshot is not None and name in self._positions and is_numpy:
            expected = self._snapshot.iloc[:, self._positions[name]].to_numpy().tobytes()
            self._watched[name] = series.to_numpy(), expected
            self.check_unchanged([name])
        return read_column(series)

    def check_unchanged(self, names: Collection[str] | None = None) -> None:
        for name in () if self._snapshot is None else names or list(self._watched):
            values, expected = self._watched[name]
            if values[self._rows].tobytes() != expected:
                raise _build_change_error(name)


class _ForeignTable(Table):
    """A Polars or Arrow frame. Only the columns that are asked for are converted.

    Its memory may be a NumPy array's, which the user can still write to. So once it has a use, a
    column is copied when it is first read, and must still agree with rows that were set aside.
    """

    _snapshot: Any = None  # a copy of some evenly spaced rows, by which a change is noticed

    def __init__(self, frame: Any) -> None:
        super().__init__(frame)
        self._converted: dict[Any, Any] = {}

    def for_use(self, use: Use) -> Self:
        view = super().for_use(use)
        if self._snapshot is None:
            snapshot = self._frame[_select_snapshot_rows(self.n_rows)]
            frame = snapshot if self.n_rows <= _SNAPSHOT_ROWS else self._frame
            vars(view).update(_snapshot=snapshot, _frame=frame, _converted={}, _cached_columns={})
        return view

    def _column_keys(self) -> list[Any]:
        return list(self._frame.columns)

    @cached_property
    def index(self) -> AnyIndex:
        return pd.RangeIndex(self.n_rows)

    def _values(self, key: Any) -> Any:
        if key not in self._converted:
            values = _as_array(self._frame.get_column(key))
            if self._snapshot is not None and self._snapshot is not self._frame:
                values = self._checked(key, values).copy()
            self._converted[key] = values
        return self._converted[key]

    def _checked(self, key: Any, values: Any) -> Any:
        then = _as_array(self._snapshot[key])
        now = _as_array(self._frame.get_column(key)[_select_snapshot_rows(self.n_rows)])
        if not pd.Series(then, copy=False).equals(pd.Series(now, copy=False)):
            raise _build_change_error(key)
        return values

    def _series(self, key: Any) -> AnySeries:
        series: AnySeries = pd.Series(self._values(key), name=key, copy=False)
        return series

    def _column(self, name: str) -> Column:
        import narwhals as nw

        if name in self._positions:  # the usual kinds need no pandas on the way
            column = self._frame.get_column(name)
            if column.dtype in (nw.Float64, nw.Int64):
                if isinstance(numbers := self._values(name), np.ndarray):
                    return numbers
            elif (
                _is_text(column) and (text := arrow_text(column.cast(nw.String).to_arrow())).levels
            ):
                return text
        return super()._column(name)

    def native_rows(self, rows: Ints) -> Any:
        return self._frame[rows].to_native()

    def to_pandas(self) -> pd.DataFrame:
        return self._whole.copy(deep=False)

    @cached_property
    def _whole(self) -> pd.DataFrame:
        return pd.DataFrame({key: self._series(key) for key in self._keys}, copy=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_memory, (self._frame.to_native(),)


def _is_text(column: Any) -> bool:
    """A Polars Categorical counts as text, since its levels are only in order of appearance."""
    import narwhals as nw

    dtype = column.dtype
    return bool(
        dtype == nw.String or (dtype == nw.Categorical and column.implementation.is_polars())
    )


def _as_array(column: Any) -> Any:
    import narwhals as nw

    dtype = column.dtype
    if _is_text(column):
        column = column.cast(nw.String)
    if dtype.is_integer() and (dtype in (nw.Int128, nw.UInt128) or column.null_count()):
        floats = (
            column.cast(nw.Float64).to_numpy()
            if dtype in (nw.Int128, nw.UInt128)
            else column.to_numpy()
        )
        return np.array(column.to_list(), object) if (abs(floats) >= LONG).any() else floats
    if dtype.is_numeric() and dtype != nw.Decimal:
        return column.to_numpy()
    if column.implementation.is_pyarrow():  # narwhals would lose a dictionary's nulls and order
        from lmkit.sources.arrow import convert_column

        return convert_column(column.to_native())
    values = column.to_pandas().array
    return values.as_unordered() if dtype == nw.Enum else values


def from_memory(data: Any, wanted: Collection[str] = ()) -> Table:
    """Take a snapshot of a pandas, Polars or Arrow frame, a dict of arrays, a column or a row."""
    if isinstance(data, pd.DataFrame):
        return _PandasTable(data.copy(deep=False))
    if isinstance(data, Mapping):
        return Table(_from_mapping(data))
    if isinstance(data, pd.Series):
        return _PandasTable(data.to_frame() if _is_column(data, wanted) else data.to_frame().T)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return Table(pd.DataFrame(data, copy=True))
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return Table(pd.DataFrame({n: _exact([row.get(n) for row in data]) for n in names}))
    return _from_foreign(data)


def _is_column(series: AnySeries, wanted: Collection[str]) -> bool:
    """A row of a frame has a name too, but it is labelled by the names of columns."""
    if series.name is None:
        return False
    return str(series.name) in wanted or not series.index.astype(str).isin(wanted).any()


def _exact(values: Any) -> Any:
    """pandas would make floats of a list of whole numbers that has a missing value."""
    is_long = isinstance(values, list | tuple) and any(
        isinstance(value, int) and abs(value) >= LONG for value in values
    )
    return np.array(values, object) if is_long else values


def _from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {name: values for name, values in data.items() if pd.api.types.is_list_like(values)}
    try:
        lengths = {len(values): name for name, values in columns.items()}
        if len(lengths) <= 1:
            exact = {name: _exact(values) for name, values in data.items()}
            return pd.DataFrame(exact, index=None if columns else [0], copy=True)
    except (TypeError, ValueError) as error:
        raise DataError(f"the dict does not make a table: {error}") from None
    sizes = listing(f"{name!r} has {length:,}" for length, name in lengths.items())
    raise DataError(f"all columns need the same number of values, but {sizes}.")


def _from_foreign(data: Any) -> Table:
    import narwhals as nw

    if type(data).__name__ == "RecordBatch":
        data = nw.from_arrow(data, backend="pyarrow").to_native()
    if nw.dependencies.is_pyarrow_table(data):
        from lmkit.sources.arrow import normalize_table

        data = normalize_table(data)
    if nw.dependencies.is_polars_series(data):
        data = data.to_frame()
    try:
        frame = nw.from_native(data, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"column names are repeated. Rename or drop them. {error}") from None
    except TypeError:
        advice = " Call .collect() on it first." if hasattr(data, "collect") else ""
        raise DataError(
            "data must be a pandas or Polars DataFrame, an Arrow table, a dict of arrays or a "
            f"path, not a {type(data).__name__}.{advice}"
        ) from None
    return _ForeignTable(frame.clone())
