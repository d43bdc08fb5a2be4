"""The data that a command names: files, under the options for reading them, and bundled sets."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from lmkit.cli.options import FILE_OPTIONS, taken
from lmkit.sources.bundled import SETS, load
from lmkit.sources.files.options import ReadOptions
from lmkit.sources.intake import opened
from lmkit.sources.table import Table


class Inputs:
    """Each file option applies to every file whose format accepts it, and there must be one."""

    def __init__(self, arguments: dict[str, Any], names: Iterable[str | None]) -> None:
        unused = settings = _parse_settings(taken(arguments, FILE_OPTIONS))
        self._options: dict[str, ReadOptions] = {}
        for name in dict.fromkeys(name for name in names if name and not _is_bundled(name)):
            from lmkit.sources.files.reading import get_format

            accepted = get_format(Path(name).expanduser())[1]
            applicable = {option: value for option, value in settings.items() if option in accepted}
            # Only the first such file must have the columns that --text and --decimal name.
            is_first = not unused.keys().isdisjoint({"text", "decimal"})
            self._options[name] = ReadOptions(**applicable, requires_columns=is_first)
            unused = {option: value for option, value in unused.items() if option not in applicable}
        for option in unused:
            raise click.UsageError(
                f"--{option.replace('_', '-')} does not apply to the format of any data here. "
                "Leave it out."
            )

    def open_table(self, name: str | None) -> Any:
        if name not in self._options:
            return name and load(name)
        from lmkit.sources.files.reading import open_file

        return open_file(name, self._options[name])

    def iter_tables(
        self, name: str, columns: Collection[str], text_columns: Collection[str]
    ) -> Iterator[Table]:
        if name not in self._options:
            return iter([opened(load(name))])
        from lmkit.sources.files.reading import iter_file_tables

        return iter_file_tables(name, self._options[name], columns, text_columns)


def _is_bundled(name: str) -> bool:
    return name in SETS and not Path(name).exists()


def _parse_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Convert the values of the file options to those that `read` takes."""
    if marks := [mark.rpartition("=") for mark in dict.fromkeys(settings.get("decimal", ()))]:
        by_column = {name: mark for name, _, mark in marks if name}
        if len(marks) > max(len(by_column), 1):
            raise click.UsageError(
                "give --decimal one mark for all, or COLUMN=MARK for each column."
            )
        settings["decimal"] = by_column or marks[0][2]
    if settings.get("header") == 0:
        settings["header"] = False
    if settings.get("separator") in ("\\t", "tab"):
        settings["separator"] = "\t"
    return settings
