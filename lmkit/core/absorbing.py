"""Learning the absorbed factors of training data, whether it is in memory or in partitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, Ints
from lmkit.design.absorbed import (
    AbsorbedFactor,
    combined,
    dropped_rows,
    groups_of,
    informative_rows,
    learn_factor,
    variable_groups,
)
from lmkit.design.frame import Frame
from lmkit.design.scan import FrameMaker
from lmkit.errors import DataError, held_warnings
from lmkit.lazy import each, total
from lmkit.linalg.within import add_cells
from lmkit.sources.columns import Groups
from lmkit.sources.table import Table


class Learned(NamedTuple):
    factors: list[AbsorbedFactor]
    places: list[Ints]  # of the kept rows, if they are in memory
    rows: Any  # those of the table that are kept, or None for all
    dropped: dict[str, int]


def learn_absorbed(
    absorbed: Sequence[tuple[str, ...]],
    frame: Frame,
    counts: Floats | None,
    inside: Floats | None,
    maker: FrameMaker | None,
) -> Learned:
    """The levels of each absorbed factor, and the rows that are left to fit.

    `counts` is the number of observations in each row, or None if it is always 1.
    `inside` has two lines: whether the response is above its lower bound, and below its upper one.
    """
    tallies = each(_tallies, frame, counts, inside)
    if maker is None:
        groups = [groups_of(frame, texts) for texts in absorbed]
    else:
        names = list(dict.fromkeys(text for texts in absorbed for text in texts))
        cells = total(_tallies_by_cell, frame, names, tallies, merge=add_cells)
        own = {
            n: Groups(*pd.factorize(cells.index.get_level_values(i))) for i, n in enumerate(names)
        }
        groups = [combined([own[t] for t in texts]) for texts in absorbed]
        tallies = cells.to_numpy().T
    keep, dropped = informative_rows(groups, tallies)
    if keep is not None and not keep.any():
        reasons = dropped_rows(dropped)
        raise DataError(f"no rows are left, after dropping {reasons}. Absorb a coarser factor.")
    pairs = [learn_factor(t, g, keep) for t, g in zip(absorbed, groups, strict=True)]
    factors, places = [factor for factor, _ in pairs], [own for _, own in pairs]
    if maker is not None:
        row_filter = None if keep is None else _InKeptLevels(maker, factors)
        return Learned(factors, [], row_filter, dropped)
    rows = None if keep is None else np.flatnonzero(keep)
    if rows is not None and frame.rows is not None:
        rows = frame.rows[rows]
    return Learned(factors, places, rows, dropped)


def _tallies(frame: Frame, counts: Floats | None, inside: Floats | None) -> Any:
    if inside is None:
        return None if counts is None or (counts == 1).all() else counts[None]
    counts = np.ones(frame.n_rows) if counts is None else counts
    return np.vstack([counts, inside * counts])


def _tallies_by_cell(frame: Frame, names: list[str], tallies: Floats | None) -> pd.DataFrame:
    lines = np.ones((1, frame.n_rows)) if tallies is None else tallies
    keys = [g.labels.take(g.codes) for g in (variable_groups(frame, name) for name in names)]
    return pd.DataFrame(lines.T).groupby(keys, sort=False).sum()


@dataclass(frozen=True)
class _InKeptLevels:
    """A `RowFilter` for the rows whose levels were kept in every absorbed factor."""

    maker: FrameMaker
    factors: list[AbsorbedFactor]

    @property
    def columns(self) -> list[str]:
        return self.maker.columns

    def __call__(self, table: Table) -> Ints:
        with held_warnings():
            frame = self.maker.evaluated(table)[1]
        is_kept = np.all([factor.places(frame) >= 0 for factor in self.factors], axis=0)
        return np.flatnonzero(is_kept) if frame.rows is None else frame.rows[is_kept]
