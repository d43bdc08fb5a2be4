"""Printed results: paragraphs and grids that show as R's text, or as HTML in a notebook."""

import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import NamedTuple

import pandas as pd

LINE_WIDTH = 80  # R's
WIDE_LINE = 100  # for tables that R does not print
_PLAIN = {"‘": "'", "’": "'", "²": "2"}


class Grid(NamedTuple):
    """A table of formatted cells, by column. Without `labels` it is a named vector."""

    headers: Sequence[str]
    columns: Sequence[Sequence[str]]
    labels: Sequence[str] | None = None
    gap: int = 1  # between the cells of a vector
    width: int = LINE_WIDTH
    rules: Sequence[int] = ()  # the rows that start a section, where the format shows that
    is_of_rows: bool = False  # whether it shows single rows of the data, which are never saved

    def aligned(self, safe: Callable[[str], str] = str) -> list[list[str]]:
        """Each column under its header, at one width. The labels come first."""
        columns = zip(self.headers, self.columns, strict=True)
        labels = padded(["", *map(safe, map(printable, self.labels or ()))], left=True)
        return [labels, *(padded([*map(safe, (header, *cells))]) for header, cells in columns)]

    def text(self) -> str:
        """As R prints a matrix or a vector, going on below where a line would be too long."""
        if self.labels is None:
            return self._vector_text()
        (labels, *columns), used = self.aligned(), self.width
        blocks: list[list[list[str]]] = []
        for column in columns:
            used += 1 + width_of(column[0])
            if used >= self.width:
                blocks.append([labels])
                used = len(labels[0]) + 1 + width_of(column[0])
            blocks[-1].append(column)
        return "\n".join([" ".join(row) for block in blocks for row in zip(*block, strict=True)])

    def _vector_text(self) -> str:
        cells = padded([*map(printable, self.headers), *(column[0] for column in self.columns)])
        count, step = len(self.headers), max(LINE_WIDTH // (width_of(cells[0]) + self.gap), 1)
        rows, space = (cells[:count], cells[count:]), " " * self.gap
        return "\n".join(
            [space.join(row[i : i + step]) + space for i in range(0, count, step) for row in rows]
        )

    def html(self) -> str:
        def line(label: str, cells: Iterable[str], tag: str) -> str:
            row = "".join(f"<{tag}>{escape(cell.strip())}</{tag}>" for cell in cells)
            if self.labels is not None:
                row = f'<th style="text-align: left">{escape(label)}</th>{row}'
            return f"<tr>{row}</tr>"

        lines = ["<table>", f"<thead>{line('', self.headers, 'th')}</thead>", "<tbody>"]
        for i, row in enumerate(zip(*self.columns, strict=True)):
            if i in self.rules:
                lines.append('</tbody>\n<tbody style="border-top: 1px solid">')
            lines.append(line(self.labels[i] if self.labels else "", row, "td"))
        return "\n".join([*lines, "</tbody>", "</table>"])


type Block = str | Grid


class Summary:
    """A result to read: a body, and then any notes. It prints, and shows as HTML in a notebook."""

    def __init__(self, body: Sequence[Block], remarks: Sequence[str] = ()) -> None:
        self.body, self.remarks = body, remarks

    @property
    def blocks(self) -> list[Block]:
        notes = [wrapped(remark, "- ", "  ") for remark in dict.fromkeys(self.remarks)]
        return [*self.body, *(["\n".join(["\nNotes:", *notes])] if notes else [])]

    def __repr__(self) -> str:
        return for_console("\n".join([b if isinstance(b, str) else b.text() for b in self.blocks]))

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        return as_html(
            b.html() if isinstance(b, Grid) else paragraph_html(b)
            for b in self.blocks
            if isinstance(b, Grid) or b.strip()
        )


class Report(Summary):
    """A result to read, whose numbers are in the DataFrame `table`."""

    def __init__(
        self, body: Sequence[Block], table: pd.DataFrame, remarks: Sequence[str] = ()
    ) -> None:
        super().__init__(body, remarks)
        self.table = table


def for_console(text: str) -> str:
    """The text in characters that `print` can write. As in R, quotes are plain where need be."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if encoding.lower().startswith("utf"):
        return text
    lacking = {ord(c): plain for c, plain in _PLAIN.items() if not c.encode(encoding, "ignore")}
    return text.translate(lacking).encode(encoding, "backslashreplace").decode(encoding)


def paragraph_html(text: str) -> str:
    return f'<p style="white-space: pre-wrap">{escape(text.strip())}</p>'


def as_html(pieces: Iterable[str]) -> str:
    """One element, whose classes keep a notebook from reading `$` in names as mathematics."""
    return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(pieces) + "\n</div>"


def wrapped(text: str, first: str = "", later: str = "") -> str:
    text = printable(text)
    if len(first) + len(text) <= LINE_WIDTH:
        return first + text
    return textwrap.fill(
        text, LINE_WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, so that it cannot break a table."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def width_of(text: str) -> int:
    """How many places the text takes on a terminal."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def shortened(text: str, width: int) -> str:
    """The text, or as much of its start as fits with three dots."""
    text = printable(text)
    if width_of(text) <= width:
        return text
    text = text[:width]
    while width_of(text) > width - 3:
        text = text[:-1]
    return text + "..."


def padded(cells: Sequence[str], *, left: bool = False) -> list[str]:
    """The cells at one width."""
    justify = str.ljust if left else str.rjust
    if "".join(cells).isascii():
        width = max(map(len, cells))
        return [justify(cell, width) for cell in cells]
    width = max(map(width_of, cells))
    return [justify(cell, width + len(cell) - width_of(cell)) for cell in cells]
