"""One table as text, Markdown, HTML and LaTeX, with users' words escaped in each."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from html import escape
from itertools import accumulate
from typing import Any, NamedTuple

from lmkit.display.document import as_html, for_console, padded, paragraph_html, printable

# Common in the names of variables, and unknown to pdfLaTeX.
_SIGNS = {
    "MULTIPLICATION SIGN": r"\times",
    "MINUS SIGN": "-",
    "LESS-THAN OR EQUAL TO": r"\leq",
    "GREATER-THAN OR EQUAL TO": r"\geq",
    "NOT EQUAL TO": r"\neq",
    "SUBSCRIPT TWO": "_2",
}
_SMALL = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
_CAPITAL = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_GREEK = {
    f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}": f"\\{name}"
    for case, names in (("SMALL", _SMALL), ("CAPITAL", _CAPITAL))
    for name in names.split()
}
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # after \\ these would be read as its options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "²": r"$^2$",
    }
    | {unicodedata.lookup(name): f"${code}$" for name, code in (_SIGNS | _GREEK).items()}
)
_NUMBER = re.compile(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", re.IGNORECASE)


def escape_latex(text: str) -> str:
    return printable(text).translate(_LATEX)


def escape_markdown(text: str) -> str:
    return escape(re.sub(r"[\\`*_\[\]|~$^]", r"\\\g<0>", printable(text)), quote=False)


def inert(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str) or _NUMBER.fullmatch(value):
        return value
    is_live = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
    return f"'{value}" if is_live else value


class Cell(NamedTuple):
    text: str = ""
    is_number: bool = False  # numbers are aligned on the decimal point
    stars: str = ""

    @property
    def tail(self) -> str:
        """The text from the decimal point on, or from where that would be."""
        return re.sub(r"^\(?-?[\d,]*", "", self.text) if self.is_number else ""


type Row = Sequence[Cell]


class MarkupTable:
    """A table in ruled sections, with a footnote. It prints as text, and shows as HTML."""

    def __init__(self, header: Row, sections: Sequence[Sequence[Row]], footnote: str) -> None:
        """The first cell of each row is its label."""
        self._rows = [header, *(row for rows in sections for row in rows)]
        self._footnote = footnote
        self._columns = list(zip(*self._rows, strict=True))
        self._ends = {0, *accumulate(map(len, sections))}  # the rows with a rule under them

    def __repr__(self) -> str:
        return for_console(self.to_text())

    def _repr_html_(self) -> str:
        return self.to_html()

    def _laid_out(
        self, written: Callable[[Row], list[str]], label: Callable[[str], str]
    ) -> list[Any]:
        labels = padded([label(cell.text) for cell in self._columns[0]], left=True)
        return list(zip(labels, *(padded(written(c)) for c in self._columns[1:]), strict=True))

    def _ruled(self, lines: Sequence[str], rule: str) -> list[str]:
        ruled = []
        for i, line in enumerate(lines):
            ruled += [line, rule] if i in self._ends else [line]
        return ruled

    def to_text(self) -> str:
        def written(column: Row) -> list[str]:
            pairs = zip(column, _paddings(column), strict=True)
            return [printable(cell.text + cell.stars) + " " * gap for cell, gap in pairs]

        lines = ["  ".join(row) for row in self._laid_out(written, printable)]
        rule = "-" * len(lines[0])
        return "\n".join([*map(str.rstrip, self._ruled(lines, rule)), self._footnote])

    def to_markdown(self) -> str:
        def written(column: Row) -> list[str]:
            return [escape_markdown(cell.text + cell.stars) for cell in column]

        rows = self._laid_out(written, escape_markdown)
        rule = [":" + "-" * max(len(rows[0][0]) - 1, 2)]
        rule += ["-" * max(len(cell) - 1, 2) + ":" for cell in rows[0][1:]]
        lines = ["| " + " | ".join(row) + " |" for row in (rows[0], rule, *rows[1:])]
        return "\n".join([*lines, "", escape_markdown(self._footnote)])

    def to_html(self) -> str:
        paddings = list(zip(*map(_paddings, self._columns), strict=True))
        lines: list[str] = []
        for i, (label, *cells) in enumerate(self._rows):
            tag, style = "td" if i else "th", "text-align: right; white-space: nowrap"
            own = (
                f'<{tag} style="{style}; font-family: monospace; padding-right: {gap + 1}ch">'
                f"{escape(cell.text + cell.stars)}</{tag}>"
                for cell, gap in zip(cells, paddings[i][1:], strict=True)
            )
            rule = ' style="border-bottom: 1px solid"' if i in self._ends else ""
            start = f'<tr{rule}><th style="text-align: left">{escape(label.text)}</th>'
            lines.append(f"{start}{''.join(own)}</tr>")
        start = '<table style="border-collapse: collapse">'
        table = [start, f"<thead>{lines[0]}</thead>", "<tbody>", *lines[1:], "</tbody></table>"]
        return as_html([*table, paragraph_html(self._footnote)])

    def to_latex(self) -> str:
        """A `tabular`, which needs the package booktabs."""
        rows, width = self._laid_out(_in_latex, escape_latex), len(self._columns)
        lines = self._ruled([" & ".join(row) + r" \\" for row in rows], r"\midrule")[:-1]
        notes = (
            re.sub(
                r"(\{\*\})+",
                lambda found: f"$^{{{'*' * (len(found[0]) // 3)}}}$",
                escape_latex(note),
            )
            for note in self._footnote.splitlines()
        )
        return "\n".join(
            [
                r"\begin{tabular}{l" + r"r@{\hspace{1.8em}}" * (width - 1) + "}",
                r"\toprule",
                *lines,
                r"\bottomrule",
                *(rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {note}}} \\" for note in notes),
                r"\end{tabular}",
            ]
        )


def _paddings(column: Row) -> list[int]:
    """The spaces after each cell that align the decimal points. Words end where the digits do."""
    tails = [len(cell.tail + cell.stars) for cell in column]
    digits = max(len(cell.tail.rstrip(")")) for cell in column)
    return [
        max(tails) - (n if cell.is_number else digits)
        for cell, n in zip(column, tails, strict=True)
    ]


def _in_latex(column: Row) -> list[str]:
    """Phantom digits align the numbers, and stars hang in the space between the columns."""
    longest = max((cell.tail.rstrip(")") for cell in column), key=len)

    def written(cell: Cell) -> str:
        text = escape_latex(cell.text)
        if cell.is_number or re.fullmatch(r"\[[-\d.e+, ]*\]", cell.text):
            text = re.sub(r"(?<!e)-", "$-$", text)
        phantom = longest[len(cell.tail.rstrip(")")) :] if cell.is_number else ""
        if not cell.tail.endswith(")"):
            phantom += ")"
        filler = rf"\phantom{{{phantom}}}" if phantom and text else ""
        if set(cell.stars) == {"*"}:
            text += rf"\rlap{{$^{{{cell.stars}}}$}}"
        elif cell.stars:
            text += rf"\rlap{{\textsuperscript{{{escape_latex(cell.stars)}}}}}"
        return text + filler

    return list(map(written, column))
