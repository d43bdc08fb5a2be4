"""What a mixed model learns of its random terms: their covariances, and each level's effects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import Floats
from lmkit.core.rows import ModelData
from lmkit.design.design import RandomDesign
from lmkit.design.frame import Frame
from lmkit.errors import DataError
from lmkit.formula.terms import RandomTerm
from lmkit.linalg.basis import Basis
from lmkit.linalg.least_squares import decompose
from lmkit.linalg.matrix import row_squares


class TermColumns(NamedTuple):
    """A random term, and how its columns are whitened: to a weighted mean square of one."""

    term: RandomTerm
    design: RandomDesign
    basis: Basis

    @classmethod
    def learn(
        cls, term: RandomTerm, design: RandomDesign, frame: Frame, weights: Floats | None
    ) -> TermColumns:
        columns = design.columns
        basis = decompose(
            columns.matrix(frame), np.zeros(frame.n_rows), weights, columns.precision
        )[0]
        if not basis.rank:
            raise DataError(f"the columns of {term.text} are zero in every row. Leave it out.")
        return cls(term, design, basis)

    def lines(self, frame: Frame) -> list[Floats]:
        matrix = self.basis.centred(self.design.columns.matrix(frame))
        return [matrix.times(mix) for mix in self.basis.whitener.T * self.basis.n_counted**0.5]

    @property
    def to_raw(self) -> Floats:
        """Takes whitened effects to those of the user's columns."""
        found: Floats = self.basis.root * self.basis.n_counted**0.5
        return found

    @property
    def names(self) -> list[str]:
        return self.design.columns.names

    @property
    def group(self) -> str:
        return self.design.factor.name


@dataclass(frozen=True)
class Component:
    """A random term's estimates, in its whitened columns. The covariance is `root @ root.T`."""

    columns: TermColumns
    root: Floats
    effects: Floats  # a row for each level
    # For glmer: how the covariance moves with each independent error of the estimates.
    covariance_errors: Floats | None = None

    @property
    def rank(self) -> int:
        return int(self.root.any(axis=0).sum())

    @property
    def is_singular(self) -> bool:
        return self.rank < len(self.root)

    @property
    def variances(self) -> Floats:
        return row_squares(self.columns.to_raw @ self.root)

    @property
    def correlations(self) -> Floats:
        """The correlation matrix of the effects, with NaN where a variance is zero."""
        sizes = np.sqrt(self.variances)
        units = self.columns.to_raw @ self.root / np.where(sizes > 0, sizes, nan)[:, None]
        found: Floats = (units @ units.T).clip(-1, 1)
        return np.sign(found) if self.rank == 1 else found

    def pairs(self) -> Iterator[tuple[int, int]]:
        return combinations(range(len(self.columns.names)), 2)

    def on_rows(self, frame: Frame) -> Floats:
        """Each row's Z b, which is zero in a new group."""
        places, lines = self.columns.design.factor.places(frame), self.columns.lines(frame)
        effects = np.append(self.effects, np.zeros((1, len(lines))), axis=0)
        parts = (line * own[places] for line, own in zip(lines, effects.T, strict=True))
        return sum(parts, np.zeros(frame.n_rows))

    def row_variances(self, frame: Frame) -> Floats:
        """The variance of each row's Z b, in the population."""
        found: Floats = np.square(self.root.T @ self.columns.lines(frame)).sum(axis=0)
        return found


def random_part(components: Sequence[Component], data: ModelData) -> Floats:
    return sum((c.on_rows(data.frame) for c in components), np.zeros(data.frame.n_rows))


def random_variances(components: Sequence[Component], data: ModelData) -> Floats:
    return sum((c.row_variances(data.frame) for c in components), np.zeros(data.frame.n_rows))


def variance_table(components: Sequence[Component], residual: float | None) -> pd.DataFrame:
    rows = [
        (c.columns.group, name, variance)
        for c in components
        for name, variance in zip(c.columns.names, c.variances.tolist(), strict=True)
    ]
    rows += [] if residual is None else [("Residual", "", residual)]
    return pd.DataFrame(
        [(*row, row[2] ** 0.5) for row in rows], None, ["group", "term", "variance", "sd"]
    )


def correlation_table(components: Sequence[Component]) -> pd.DataFrame:
    rows = [
        (c.columns.group, c.columns.names[i], c.columns.names[j], c.correlations[i, j])
        for c in components
        for i, j in c.pairs()
    ]
    return pd.DataFrame(rows, None, ["group", "term", "other_term", "correlation"])


def tables_by_group(
    components: Sequence[Component], values: Sequence[Floats]
) -> dict[str, pd.DataFrame]:
    """From each term's values by level and column, a table for each factor, with sorted levels."""
    found = {}
    for name, factor in {c.columns.group: c.columns.design.factor for c in components}.items():
        own = [i for i, c in enumerate(components) if c.columns.group == name]
        order, labels = factor.in_order()
        names = [column for i in own for column in components[i].columns.names]
        found[name] = pd.DataFrame(np.hstack([values[i] for i in own])[order], labels, names)
    return found


def random_effect_tables(components: Sequence[Component]) -> dict[str, pd.DataFrame]:
    return tables_by_group(components, [c.effects @ c.columns.to_raw.T for c in components])
