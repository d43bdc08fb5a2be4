"""The options of `read`, and which of them each file format accepts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Literal

from lmkit.errors import DataError, check_choice

CELL_OPTIONS = ("header", "decimal", "day_first", "missing", "text", "totals")


@dataclass(frozen=True)
class ReadOptions:
    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    header: int | bool = True
    decimal: str | Mapping[str, str] | None = None
    day_first: bool | None = None
    missing: Collection[str] = ()
    text: Collection[str] = ()
    totals: Literal["keep", "drop"] | None = None
    requires_columns: bool = True  # whether the columns named in `decimal` and `text` must exist

    def __post_init__(self) -> None:
        check_choice("day_first", self.day_first, (None, True, False))
        check_choice("totals", self.totals, (None, "keep", "drop"))
        for mark in self.decimal.values() if isinstance(self.decimal, Mapping) else [self.decimal]:
            check_choice("decimal", mark, (None, ".", ","))
        if isinstance(self.decimal, Mapping) and (both := self.decimal.keys() & self.text):
            raise DataError(f"{min(both)!r} is in both decimal= and text=. Leave it out of one.")
        if not isinstance(self.header, int):
            raise DataError("header must be the line of the names, or False if there are none.")

    @property
    def given(self) -> list[str]:
        """The names of the options that differ from their defaults."""
        pairs = ((field, getattr(self, field.name)) for field in fields(self)[:-1])
        return [field.name for field, value in pairs if repr(value) != repr(field.default)]

    def get_decimal_mark(self, column: str) -> str | None:
        return self.decimal.get(column) if isinstance(self.decimal, Mapping) else self.decimal
