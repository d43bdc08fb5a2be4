"""The grouping factors of random terms: their levels, and the level of each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lmkit.arrays import AnyIndex, Ints
from lmkit.design.absorbed import combined
from lmkit.design.frame import Frame
from lmkit.design.values import Coded, Columns
from lmkit.errors import DataError, listing
from lmkit.formula.grouping import Grouping
from lmkit.linalg.grouping import is_nested
from lmkit.sources.columns import Column, Factor, Groups, collation_key, label

RESAMPLE = "(resampled unit {})", "(copy {})"


def get_grouping_column(frame: Frame, text: str) -> Column:
    value = frame.variables[text]
    if isinstance(value, Columns):
        raise DataError(f"{text} has several columns, so it is no grouping factor.")
    return value.factor if isinstance(value, Coded) else value


def row_groups(frame: Frame, texts: Sequence[str]) -> Groups:
    return combined([Groups.with_unused_labels(get_grouping_column(frame, text)) for text in texts])


@dataclass(frozen=True)
class GroupingFactor:
    """`orders` has each variable's levels if they come in an order, as a categorical's do."""

    name: str
    texts: tuple[str, ...]
    levels: AnyIndex
    orders: tuple[tuple[str, ...], ...]

    def places(self, frame: Frame) -> Ints:
        """Each row's level, or -1 if the fit never saw it."""
        if (known := frame.variables.get(f"(groups {self.name})")) is not None:
            return known  # type: ignore[return-value]
        groups = row_groups(frame, self.texts)
        firsts = np.flatnonzero(~self.levels.duplicated())  # a resample repeats some
        return np.append(firsts, -1)[self.levels[firsts].get_indexer(groups.labels)][groups.codes]

    def marked(self, frame: Frame, places: Ints) -> Frame:
        return replace(frame, variables=frame.variables | {f"(groups {self.name})": places})

    def as_new(self, frame: Frame) -> Frame:
        return self.marked(frame, np.full(frame.n_rows, -1))

    def in_order(self) -> tuple[Ints, AnyIndex]:
        """The levels as R sorts them: their places, and their labels."""
        parts = [self.levels.get_level_values(i) for i in range(len(self.texts))]
        order = np.lexsort(list(map(_ranks, parts, self.orders, strict=True))[::-1])
        if len(parts) == 1:
            return order, self.levels[order].rename(self.name)
        return order, pd.Index(
            [":".join(map(label, x)) for x in self.levels[order]], name=self.name
        )


def _ranks(labels: AnyIndex, order: Sequence[str]) -> Ints:
    if not order and labels.dtype.kind != "O":
        return labels.factorize(sort=True)[0]
    known = order or sorted(labels.unique(), key=lambda x: collation_key(label(x)))
    return pd.Index(known).get_indexer(labels)


def _separate_copies(groups: Groups, frame: Frame) -> Groups:
    """In a bootstrap, each copy of a cluster has levels of its own, if they are nested in it."""
    index = 0
    while RESAMPLE[0].format(index) in frame.variables:
        units, copies = (frame.variable(name.format(index)) for name in RESAMPLE)
        if is_nested(groups.codes, units):
            size = len(groups.labels)
            pairs, codes = np.unique(copies * size + groups.codes, return_inverse=True)
            groups = Groups(codes, groups.labels[pairs % size])
        index += 1
    return groups


def learn_grouping(grouping: Grouping, frame: Frame) -> tuple[GroupingFactor, Frame]:
    """The factor of the rows that have weight, and the frame marked with each row's level."""
    groups, weights = row_groups(frame, grouping.texts), frame.variables.get("(weights)")
    groups = _separate_copies(groups, frame)
    is_present = groups.sums(weights if isinstance(weights, np.ndarray) else None) > 0
    codes = groups.codes
    if not is_present.all():
        codes = np.where(is_present, np.cumsum(is_present) - 1, -1)[codes]
    columns = (get_grouping_column(frame, text) for text in grouping.texts)
    orders = tuple(c.levels if isinstance(c, Factor) and c.kind != "text" else () for c in columns)
    factor = GroupingFactor(grouping.name, grouping.texts, groups.labels[is_present], orders)
    return factor, factor.marked(frame, codes)


def new_groups_note(factors: Sequence[GroupingFactor], frame: Frame) -> str | None:
    """Which rows get no effect of their own from a factor, if any do."""
    causes = []
    for factor in factors:
        if len(rows := np.flatnonzero(factor.places(frame) < 0)):
            cause = f"the data has no column for {factor.name}"
            if frame.variables.keys() >= set(factor.texts):
                cause = (
                    f"{factor.name} has a level that the fit never saw in {frame.rows_named(rows)}"
                )
            causes.append(cause)
    if not causes:
        return None
    return (
        f"{listing(causes)}, so for that factor those rows get the population's effect, which is "
        "zero. To ask for that in every row and factor, give groups=False."
    )
