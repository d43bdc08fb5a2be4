"""A first look at each column."""

from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.display.document import Grid, Report, wrapped
from lmkit.distributions import quartiles
from lmkit.errors import listing
from lmkit.notation import format_numbers
from lmkit.sources.columns import Factor, as_factor, as_floats
from lmkit.sources.intake import as_table

_SIX = {
    "min": "Min.",
    "q1": "1st Qu.",
    "median": "Median",
    "mean": "Mean",
    "q3": "3rd Qu.",
    "max": "Max.",
}
_MOST_LEVELS = 8


def describe(data: Any) -> Report:
    """R's six numbers for each numeric column, the counts of each factor, and what is missing.

    It prints a report. Its `table` has a row a column, where `levels` is a dict of counts.

    >>> lk.describe(lk.load("cars")).table.loc["Weight", ["min", "median", "max"]].tolist()
    [1845.0, 2885.0, 3855.0]
    """
    table = as_table(data.to_frame() if isinstance(data, pd.Series) else data)
    rows: dict[str, dict[str, Any]] = {}
    cells: dict[str, list[str]] = {}
    sentences = []
    for name in table.names:
        column = table.column(name)
        if isinstance(column, Factor):
            rows[name] = _count_levels(as_factor(column))
            sentences.append(_levels_sentence(name, **rows[name]))
            continue
        values = as_floats(column)
        known = values[~np.isnan(values)]
        six, missing = _six_numbers(known), len(values) - len(known)
        rows[name] = dict(zip(_SIX, six, strict=True)) | {"missing": missing}
        shown = _dates(six) if column.dtype.kind == "M" and len(known) else format_numbers(six, 4)
        cells[name] = [*shown, str(missing)]
    blocks: list[str | Grid] = [f"{table.n_rows:,} rows, {len(table.names):,} columns"]
    if cells:
        columns = list(zip(*cells.values(), strict=True))
        blocks += ["", Grid([*_SIX.values(), "Missing"], columns, list(cells))]
    if sentences:
        blocks.append("\n" + "\n".join(sentences))
    names = pd.Index(list(rows), name="column")
    return Report(blocks, pd.DataFrame(list(rows.values()), names, [*_SIX, "missing", "levels"]))


def _six_numbers(values: Floats) -> list[float]:
    if not len(values):
        return [np.nan] * 6
    five = quartiles(values)
    with np.errstate(invalid="ignore"):  # both infinities
        return [*five[:3], float(values.mean()), *five[3:]]


def _dates(days: list[float]) -> list[str]:
    layout = "%Y-%m-%d" if days[-1] - days[0] > 3 else "%Y-%m-%d %H:%M"
    return list(pd.to_datetime(days, unit="D").strftime(layout))


def _count_levels(factor: Factor) -> dict[str, Any]:
    counts = dict(zip(factor.levels, factor.counts().tolist(), strict=True))
    return {"missing": len(factor.codes) - sum(counts.values()), "levels": counts}


def _levels_sentence(name: str, missing: int, levels: dict[str, int]) -> str:
    pairs = list(levels.items())
    if len(pairs) > _MOST_LEVELS:
        pairs.sort(key=lambda pair: -pair[1])
    counts = listing((f"{level} ({count:,})" for level, count in pairs), _MOST_LEVELS)
    return wrapped(f"{name}: {counts}; {missing:,} missing", later="    ")
