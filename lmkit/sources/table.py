"""The user's data as lmkit holds it, and what of it goes into a pickle."""

import unicodedata
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, SupportsIndex

import numpy as np
import pandas as pd

from lmkit.arrays import AnyIndex, AnySeries, Floats, Ints
from lmkit.errors import DataError, are_row_labels_shown, counted, listing, suggestion
from lmkit.sources.columns import Column, listed, read_column

GIVEN_OFFSET = "(offset)"  # a column of ours, which a dot in a formula does not stand for


class Use(NamedTuple):
    """The columns that a model reads: for their values, as levels, or to see what is missing."""

    values: Collection[str]
    levels: Collection[str] = ()
    missing_only: Collection[str] = ()


class Table:
    """Named columns under row labels. Later edits to the user's frame do not reach it."""

    use: Use | None = None
    lines: Ints | None = None  # each row's line number, if its file has other lines between them
    withheld: Collection[str] = ()  # columns of which a pickle kept only what is missing

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._set_shape(self._column_keys(), len(frame))

    def _set_shape(self, keys: list[Any], n_rows: int) -> None:
        self.n_rows = n_rows
        self._set_names(keys)

    def _set_names(self, keys: list[Any]) -> None:
        self._keys = keys
        self.names = tuple(map(str, keys))
        self._positions = {name: i for i, name in enumerate(self.names)}
        if GIVEN_OFFSET in self._positions:
            self.names = tuple(name for name in self.names if name != GIVEN_OFFSET)

    def for_use(self, use: Use) -> Self:
        """The same table, but a pickle of it holds no more than this use needs."""
        for name in self.withheld:
            if name in use.values:
                raise DataError(self.lack_of(name))
        return self._twin(use=use)

    def check_unchanged(self) -> None:
        """Refuse to go on if a column that was read has been changed through a shared array."""

    def as_written(self, name: str) -> Any:
        """A column as its file spells it, or else as it is."""
        return self.series(name).array

    def also_for(self, names: Collection[str]) -> Self:
        use = self.use or Use(())
        rest = [name for name in use.missing_only if name not in names]
        return self.for_use(Use([*use.values, *names], use.levels, rest))

    def _twin(self, **changes: Any) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), **{"_cached_columns": self._cached_columns} | changes)
        return twin

    def _used_names(self) -> list[str]:
        assert self.use is not None
        used = {*map(_composed, self.use.values), *map(_composed, self.use.missing_only)}
        return [name for name in self._positions if _composed(name) in used]

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self.use is None:
            return super().__reduce_ex__(protocol)
        columns = {name: self.series(name).array for name in self._used_names()}
        frame = blanked(pd.DataFrame(columns, self.index, copy=False), self.use.missing_only)
        return Unpickled, (frame,), {"use": self.use, "withheld": self.use.missing_only}

    def is_too_large(self, columns: Collection[str]) -> bool:
        """Whether these columns are still in a file, and should be streamed from it."""
        return False

    def read_ahead(self, names: Collection[str]) -> None:
        """Say which columns will be needed, in case they are faster read together."""

    def __contains__(self, name: object) -> bool:
        return name in self._positions or name in self.index_names

    @property
    def index_names(self) -> Sequence[Any]:
        """The levels of the row labels, which a formula can use as columns."""
        return [name for name in self.index.names if isinstance(name, str)]

    def _column_keys(self) -> list[Any]:
        return listed(self._frame.columns)

    @cached_property
    def index(self) -> AnyIndex:
        index: AnyIndex = self._frame.index
        return index

    @property
    def has_plain_index(self) -> bool:
        """Whether the row labels are just positions."""
        return self.index.equals(pd.RangeIndex(self.n_rows))

    def require(self, name: str) -> None:
        """Refuse a name that no column has, with no row read."""
        if name not in self:
            raise DataError(self.lack_of(name))

    def lack_of(self, name: str) -> str:
        return f"no column named {name!r}. {suggestion(name, self.names, 'columns')}"

    def spelling_of(self, name: str) -> str | None:
        """The column's own name, which may differ in how its accents are encoded."""
        if name in self:
            return name
        return next((own for own in self.names if _composed(own) == _composed(name)), None)

    def series(self, name: str) -> AnySeries:
        """One column, as pandas holds it."""
        self.require(name)
        if name not in self._positions:
            return pd.Series(self.index.get_level_values(name), self.index)
        if len(self._positions) < len(self._keys) and self.names.count(name) > 1:
            raise DataError(
                f"the column name {name!r} is repeated, {self.names.count(name)} times. "
                "Rename or drop all but one."
            )
        return self._series(self._keys[self._positions[name]])

    def _series(self, key: Any) -> AnySeries:
        series: AnySeries = self._frame[key]
        return series

    def column(self, name: str) -> Column:
        """One column, as numbers or a factor."""
        if (found := self._cached_columns.get(name)) is None:
            found = self._cached_columns[name] = self._column(name)  # a refit will ask again
        return found

    def _column(self, name: str) -> Column:
        return read_column(self.series(name))

    def codes(self, name: str) -> Column:
        """A column that a fit had as text. A file gives it as it is spelt."""
        return self.column(name)

    def missing_marks(self, name: str) -> Floats:
        """NaN where a column has no value, and otherwise 1."""
        return np.where(self.series(name).isna(), np.nan, 1.0)

    @cached_property
    def _cached_columns(self) -> dict[str, Column]:
        """The columns read so far.

        It starts with the floats of a short, wide frame, which pandas gives far faster together.
        """
        width = len(self._keys) if isinstance(vars(self).get("_frame"), pd.DataFrame) else 0
        if width < 32 or len(self._positions) < width:
            return {}
        if self.n_rows * width > (1e8 if width > self.n_rows else 1e6):
            return {}
        places = np.flatnonzero(self._frame.dtypes.to_numpy() == np.dtype(np.float64))
        lines = np.ascontiguousarray(self._frame.take(places, axis=1).to_numpy().T)
        return {
            str(self._keys[place]): line for place, line in zip(places.tolist(), lines, strict=True)
        }

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cached_columns"}

    def take(self, rows: Ints) -> Table:
        """The rows at these positions, under their old labels."""
        return Table(self.to_pandas().take(rows))

    def native_rows(self, rows: Ints) -> Any:
        """The rows at these positions, in the kind of frame that the user gave."""
        return self._frame.take(rows)

    def to_pandas(self) -> pd.DataFrame:
        frame: pd.DataFrame = self._frame.copy(deep=False)
        return frame

    def rows_named(self, rows: Ints) -> str:
        """'row 3' or 'rows 3 and 7', by label, for a message."""
        if not are_row_labels_shown():
            return counted(len(rows), "row")
        shown = [*map(repr, self.index[rows[:5]].tolist())]
        if len(rows) > 5:
            shown.append(f"{len(rows) - 5:,} more")
        return f"{'row' if len(rows) == 1 else 'rows'} {listing(shown)}"

    def aligned(self, values: Any, option: str) -> AnySeries:
        """An option's value for each row, as a private copy under this table's labels."""
        if isinstance(values, pd.Series):
            if values.index.equals(self.index):
                return values.copy()
            # Rows numbered from zero may have been numbered afresh, so their labels prove nothing.
            is_renumbered = len(values) != self.n_rows and self.has_plain_index
            if values.index.is_unique and not is_renumbered and self.index.isin(values.index).all():
                return values.reindex(self.index)
            raise DataError(
                f"the row labels of {option} do not match the data's. "
                f"Give {option}= as a column's name, or as an array with a value for each row."
            )
        if np.shape(values) != (self.n_rows,):
            raise DataError(
                f"{option} must be a column's name or one value for each of the "
                f"{self.n_rows:,} rows, but it has the shape {np.shape(values)}."
            )
        series: AnySeries = pd.Series(values, index=self.index, name=option, copy=True)
        return series


class Unpickled(Table):
    def lack_of(self, name: str) -> str:
        return (
            f"no column named {name!r}. A pickle holds only the columns that its model uses, "
            f"{listing(repr(n) for n in self.names if n not in self.withheld)}. Give data=."
        )


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def blanked(frame: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """The frame with these columns reduced to whether each value is missing."""
    frame = frame.copy(deep=False)
    for key in (key for key in frame.columns if str(key) in names):
        frame[key] = np.where(frame[key].isna(), np.nan, 1.0)
    return frame


class TableOnDemand(Table):
    """A table whose columns are read when they are first asked for, as a file's are."""

    empty: Sequence[str] = ()  # the names of columns that were left out for having no values

    def __init__(self, names: list[str], n_rows: int) -> None:
        self._set_shape(names, n_rows)
        self._columns: dict[int, AnySeries] = {}

    def _read(self, position: int) -> Any:
        raise NotImplementedError

    def column_at(self, position: int) -> AnySeries:
        if position not in self._columns:
            self.set_column(position, self._read(position))
        return self._columns[position]

    def set_column(self, position: int, values: Any) -> None:
        name = self._keys[position]
        self._columns[position] = pd.Series(values, self.index, name=name, copy=False)

    def _series(self, key: Any) -> AnySeries:
        return self.column_at(self._positions[key])

    def take(self, rows: Ints) -> Table:
        return _SomeRows(self, rows)

    def native_rows(self, rows: Ints) -> Any:
        return self.to_pandas().take(rows)

    def to_pandas(self) -> pd.DataFrame:
        self.read_ahead(self.names)
        columns = {i: self.column_at(i) for i in range(len(self.names))}
        # Arrow's arrays are read-only, and pandas warns of a frame in many pieces.
        frame = pd.DataFrame(columns, self.index, copy=True)
        frame.columns = pd.Index(list(self.names))  # which may repeat
        return frame


class _SomeRows(TableOnDemand):
    def __init__(self, whole: TableOnDemand, rows: Ints) -> None:
        super().__init__(list(whole.names), len(rows))
        self._whole, self._rows = whole, rows

    @cached_property
    def index(self) -> AnyIndex:
        return self._whole.index.take(self._rows)

    def read_ahead(self, names: Collection[str]) -> None:
        self._whole.read_ahead(names)

    def _read(self, position: int) -> Any:
        return self._whole.column_at(position).array.take(self._rows)
