"""What the robust standard errors need from a fit, whatever its likelihood."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.core.data import TrainingData
from lmkit.linalg.basis import Basis
from lmkit.linalg.few_clusters import Satterthwaite
from lmkit.linalg.grouping import rows_by_group
from lmkit.linalg.matrix import Matrix, normalize_rows
from lmkit.linalg.sandwich import RowScores
from lmkit.sources.columns import Groups

type Members = list[tuple[Hashable, Ints]]  # each cluster's label, and its rows that have weight


def list_members(groups: Groups, weights: Floats | None) -> Members:
    codes = groups.codes if weights is None else np.where(weights > 0, groups.codes, -1)
    pairs = zip(groups.labels, rows_by_group(codes, len(groups.labels)), strict=True)
    return [(label, rows) for label, rows in pairs if len(rows)]


@dataclass(frozen=True)
class FitScores:
    data: TrainingData
    scores: RowScores
    directions: Floats  # (rank, rank): each estimable coefficient among the effects
    basis: Basis  # of `matrix` under `weights`
    matrix: Matrix
    weights: Floats | None
    adjust: Callable[[Groups], tuple[Floats, Satterthwaite]]  # gives the clusters' CR2 scores
    many_clusters_vcov: str
    absorbed_count: int = 0  # the absorbed effects that cost degrees of freedom

    @cached_property
    def axes(self) -> Floats:
        return normalize_rows(self.directions)

    @property
    def df_resid(self) -> int:
        return self.data.sample_size - len(self.directions) - self.absorbed_count

    def sum_by_group(self, codes: Ints) -> Floats:
        return np.vstack(list(self.scores.by_group(codes)))
