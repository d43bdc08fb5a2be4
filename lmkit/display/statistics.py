"""Coefficient tables, p-values and residual quartiles, with the digits that R gives them."""

from collections.abc import Sequence
from math import floor, isfinite, isnan, log10

import pandas as pd

from lmkit.arrays import EPSILON
from lmkit.display.document import WIDE_LINE, Grid, padded, printable, shortened, width_of
from lmkit.notation import format_number, format_numbers

DIGITS = 4
LEGEND = "---\nSignif. codes:  0 ‘***’ 0.001 ‘**’ 0.01 ‘*’ 0.05 ‘.’ 0.1 ‘ ’ 1"
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))


def stars(p: float) -> str:
    for bound, mark in _STARS:
        if p <= bound:
            return mark
    return ""


def format_p_values(values: Sequence[float], digits: int) -> list[str]:
    """Small values share one layout and the others another. Those below rounding get a '<'."""
    least = 1e-4 if digits > 1 else 1e-3
    plain = iter(format_numbers([p for p in values if p >= least], digits))
    small = iter(format_numbers([p for p in values if EPSILON <= p < least], digits))
    cells = [next(plain) if p >= least else next(small) if p >= EPSILON else "" for p in values]
    if "" not in cells:
        return cells
    widest = max(map(len, cells))
    digits = max(1, digits - 2)
    if widest and digits + 6 > widest:
        digits = max(1, widest - 7)
    bound = f"<{'' if digits == 1 and widest <= 6 else ' '}{format_number(EPSILON, digits)}"
    return [cell or ("NA" if isnan(p) else bound) for cell, p in zip(cells, values, strict=True)]


def coefficient_table(
    names: Sequence[str],
    estimates: list[float],
    std_errors: list[float],
    statistics: list[float],
    p_values: list[float],
    *,
    letter: str = "t",
    is_withheld: bool = False,
    df: list[float] | None = None,
) -> list[str | Grid]:
    """The table and its legend. A row whose estimate is NaN is aliased, and shows NA.

    With `is_withheld`, a standard error that is NaN was withheld, not undefined, and shows NA too.
    """
    both = estimates + std_errors
    smallest = min([abs(value) for value in both if value and isfinite(value)], default=1.0)
    shared = padded(_rounded(both, max(1, DIGITS - 1 - floor(log10(smallest)))))
    columns = [shared[: len(names)], shared[len(names) :], _rounded(statistics, DIGITS - 1)]
    columns.append(format_p_values(p_values, DIGITS - 1))
    for i, p in enumerate(p_values):
        if isnan(p) and (isnan(estimates[i]) or is_withheld):
            for column in columns[not isnan(estimates[i]) :]:
                column[i] = "NA"
        elif isnan(p):
            columns[3][i] = "NaN"
    headers = ["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"]
    if df:
        headers.insert(2, "df")
        columns.insert(
            2, ["NA" if isnan(p) else f"{x:.1f}" for x, p in zip(df, p_values, strict=True)]
        )
    if not any(p < 0.1 for p in p_values):
        return [Grid(headers, columns, names)]
    marks = [stars(p) for p in p_values]
    width = max(map(len, marks))
    return [Grid([*headers, ""], [*columns, [mark.ljust(width) for mark in marks]], names), LEGEND]


def _rounded(values: list[float], decimals: int) -> list[str]:
    return format_numbers([round(value, decimals) for value in values], DIGITS)


def named_numbers(names: Sequence[str], values: Sequence[float], digits: int = DIGITS) -> Grid:
    return Grid(names, [[cell] for cell in format_numbers(values, digits)])


def row_numbers(labels: Sequence[str], values: Sequence[float]) -> Grid:
    return named_numbers(labels, values)._replace(is_of_rows=True)


def frame_table(table: pd.DataFrame) -> list[Grid]:
    """Any frame as a table, or nothing if it is empty."""
    columns = [
        format_numbers(c.tolist(), DIGITS)
        if c.dtype.kind == "f"
        else [printable(str(x)) for x in c]
        for _, c in table.items()
    ]
    names = [printable(str(name)) for name in table.columns]
    return [] if table.empty else [Grid(names, columns, list(map(str, table.index)))]


def zapped(values: Sequence[float]) -> list[float]:
    """The values, less the digits that are negligible beside the largest."""
    largest = max((abs(value) for value in values if isfinite(value)), default=0)
    decimals = max(0, floor(DIGITS + 1.5 - log10(largest))) if largest else 0
    return [round(value, decimals) for value in values]


def quartile_table(quartiles: Sequence[float]) -> Grid:
    return named_numbers(["Min", "1Q", "Median", "3Q", "Max"], zapped(quartiles))


def confusion_table(counts: Sequence[Sequence[float]], levels: Sequence[str]) -> Grid:
    """If the classes' names are too long to head the columns, they are numbered."""
    lines = list(zip(*counts, strict=True))
    largest, is_whole = max(map(max, lines)), all(x % 1 == 0 for line in lines for x in line)
    decimals = 0 if is_whole else max(int(largest < 1000), 2 - floor(log10(largest)))
    columns = [[f"{count:,.{decimals}f}" for count in line] for line in lines]

    def room(headers: list[str]) -> int:
        pairs = zip(headers, columns, strict=True)
        return WIDE_LINE - 1 - sum(1 + max(map(width_of, [head, *cells])) for head, cells in pairs)

    headers = [f"as {printable(level)}" for level in levels]
    labels = [f"true {printable(level)}" for level in levels]
    numbers = [f"[{i}]" for i in range(1, len(levels) + 1)]
    numbered = [f"as {number}" for number in numbers]
    if room(headers) < max(map(width_of, labels)) and room(numbered) > room(headers):
        names = (f"true {number} {level}" for number, level in zip(numbers, levels, strict=True))
        headers, labels = numbered, [shortened(name, max(room(numbered), 30)) for name in names]
    return Grid(headers, columns, labels, width=WIDE_LINE)


def score_cells(value: float, error: float) -> tuple[str, str]:
    """A score and its standard error, to the second digit of the standard error."""
    if not (0 < error < 1e7 and error > 1e-7):
        return f"{value:.4g}".replace("nan", "NaN"), f"{error:.2g}".replace("nan", "NaN")
    decimals = max(0, 1 - floor(log10(error)))
    return f"{value:.{decimals}f}", f"{error:.{decimals}f}"


def significant(value: float, digits: int = DIGITS) -> str:
    """R's `format(signif(value, digits))`."""
    return format_number(float(f"{value:.{digits}g}"), 7)


def general(value: float) -> str:
    """R's `formatC(value, digits=4)`."""
    return f"{value:{DIGITS + 1}.{DIGITS}g}".replace("nan", "NaN").replace("inf", "Inf")
