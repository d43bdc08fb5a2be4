"""The factors after a formula's bar: their levels, and the rows that they make useless."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmkit.arrays import AnyIndex, Floats, Ints, Mask
from lmkit.design.frame import Frame
from lmkit.design.values import Coded, Columns
from lmkit.errors import DataError, counted, listing
from lmkit.sources.columns import Groups, label

ALONE, CONSTANT = "alone in a level", "in levels whose response never leaves its bound"
SEPARATED = "that can be fitted perfectly"
AVERAGE = -3  # in place of a level, for a row that is to take the average effect
_CODES = "(absorbed {})"


def variable_groups(frame: Frame, text: str) -> Groups:
    value: Any = frame.variables[text]
    value = value.factor if isinstance(value, Coded) else value
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    if isinstance(value, Columns) or (is_float and (value != np.floor(value)).any()):
        raise DataError(
            f"{text} has fractions, so it is no factor to absorb. If it is an instrument, use "
            f"iv(). If its values are labels, write C({text})."
        )
    return Groups.with_unused_labels(value)


def combined(parts: Sequence[Groups]) -> Groups:
    if len(parts) == 1:
        return parts[0]
    codes = parts[0].codes
    for part in parts[1:]:
        codes = pd.factorize(codes.astype(np.int64) * len(part.labels) + part.codes)[0]
    examples = np.zeros(codes.max(initial=-1) + 1, np.intp)
    examples[codes] = np.arange(len(codes))
    return Groups(
        codes, pd.MultiIndex.from_arrays([p.labels.take(p.codes[examples]) for p in parts])
    )


def groups_of(frame: Frame, texts: Sequence[str]) -> Groups:
    return combined([variable_groups(frame, text) for text in texts])


@dataclass(frozen=True)
class AbsorbedFactor:
    """`dropped` are the levels of the data that have no row left in the fit.

    A saved model does not name them. It has None, and takes any unknown level for one.
    """

    texts: tuple[str, ...]
    levels: AnyIndex
    dropped: AnyIndex | None

    @property
    def name(self) -> str:
        return ":".join(self.texts)

    @property
    def has_dropped_levels(self) -> bool:
        return self.dropped is None or len(self.dropped) > 0

    def places(self, frame: Frame) -> Ints:
        """Each row's level, or -1 if it was dropped, or -2 if it was never seen."""
        if (known := frame.variables.get(_CODES.format(self.name))) is not None:
            return known  # type: ignore[return-value]
        groups = groups_of(frame, self.texts)
        places = self.levels.get_indexer(groups.labels)
        is_dropped = True if self.dropped is None else groups.labels.isin(self.dropped)
        return np.where(places < 0, is_dropped - 2, places)[groups.codes]

    def dropped_from(self, earlier: AbsorbedFactor) -> AbsorbedFactor:
        """This factor, with the levels that only the earlier one has marked as dropped."""
        assert earlier.dropped is not None
        lost = earlier.levels[~earlier.levels.isin(self.levels)]
        return replace(self, dropped=earlier.dropped.append(lost))

    def marked(self, frame: Frame, places: Ints) -> Frame:
        """The frame with these level codes stored in it, so that `places` need not find them."""
        return replace(frame, variables=frame.variables | {_CODES.format(self.name): places})

    def codes(self, frame: Frame) -> Ints:
        places = self.places(frame)
        if places.min(initial=0) < 0 and len(rows := np.flatnonzero(np.isin(places, (-1, -2)))):
            groups = groups_of(frame.take(rows), self.texts)
            levels = groups.labels[pd.unique(groups.codes)[:50]]
            shown = (":".join(map(label, x)) if isinstance(x, tuple) else label(x) for x in levels)
            raise DataError(
                f"{self.name} has levels that the fit never saw, and so has no effect for: "
                f"{listing(map(repr, shown))}. Leave out those {counted(len(rows), 'row')}."
            )
        return places


def informative_rows(
    groups: Sequence[Groups], tallies: Floats | None
) -> tuple[Mask | None, dict[str, int]]:
    """The rows to keep, or None for all, and how many go for each reason.

    `tallies` has three lines: whether a row has weight, and whether its response is then above its
    lower bound, and below its upper one. For rows that stand for several, they are counts.
    """
    dropped: dict[str, int] = {}
    keep: Mask | None = None
    is_settled = False
    while not is_settled:
        is_settled, rows = True, slice(None) if keep is None else np.flatnonzero(keep)
        for factor in groups:
            lines = [None] if tallies is None else tallies[:, rows]
            sizes, *inside = (factor.sums(line, rows) for line in lines)
            is_lost = (sizes <= 1) | (np.min(inside, axis=0) == 0 if inside else False)
            if tallies is None and not (sizes == 1).any():
                continue
            if (lost := is_lost[factor.codes] & (True if keep is None else keep)).any():
                for reason, levels in ((ALONE, sizes == 1), (CONSTANT, is_lost & (sizes > 1))):
                    dropped[reason] = dropped.get(reason, 0) + int(sizes[levels].sum())
                keep, is_settled = ~lost if keep is None else keep & ~lost, False
                rows = np.flatnonzero(keep)
    return keep, {reason: count for reason, count in dropped.items() if count}


def learn_factor(
    texts: tuple[str, ...], groups: Groups, keep: Mask | None
) -> tuple[AbsorbedFactor, Ints]:
    """The factor of the rows that are kept, and the level code of each of those rows."""
    rows: Any = slice(None) if keep is None else keep
    is_kept = groups.sums(None, rows) > 0
    is_dropped = np.zeros_like(is_kept) if keep is None else (groups.sums(None) > 0) & ~is_kept
    factor = AbsorbedFactor(texts, groups.labels[is_kept], groups.labels[is_dropped])
    codes = groups.codes[rows]
    return factor, codes if is_kept.all() else (np.cumsum(is_kept) - 1)[codes]


def stacked_codes(factors: Sequence[AbsorbedFactor], frame: Frame) -> Ints:
    """A line for each factor. All levels are numbered in one run, and then the averages."""
    codes, start = np.empty((len(factors), frame.n_rows), np.int32), 0
    for f, (line, factor) in enumerate(zip(codes, factors, strict=True)):
        np.add(places := factor.codes(frame), start, out=line, dtype=np.int32, casting="unsafe")
        line[places == AVERAGE] = sum(len(own.levels) for own in factors) + f
        start += len(factor.levels)
    return codes


def dropped_note(dropped: Mapping[str, int]) -> list[str]:
    if not dropped:
        return []
    return [f"Dropped, as they say nothing of the coefficients: {dropped_rows(dropped)}."]


def dropped_rows(dropped: Mapping[str, int]) -> str:
    """How many rows were dropped for each reason, as a phrase."""
    return listing(f"{counted(count, 'row')} {reason}" for reason, count in dropped.items())
