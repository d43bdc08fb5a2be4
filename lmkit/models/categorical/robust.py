"""Robust and clustered standard errors, from each row's scores.

For few clusters, a cluster's score is too small by its own share H of the information, just as
residuals are in least squares. So it is multiplied by (I - H)^(-1/2), as CR2 does there.
"""

from collections.abc import Hashable, Iterator
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.core.coefficients import RobustErrors
from lmkit.core.data import TrainingData
from lmkit.errors import check_choice
from lmkit.lazy import add, each, merged, total
from lmkit.linalg.basis import Basis
from lmkit.linalg.few_clusters import Satterthwaite, adjusted_by_information
from lmkit.models.categorical.likelihood import CategoricalLikelihood, Observations, Sums
from lmkit.models.regression.robust import compute_design_errors
from lmkit.models.regression.scores import FitScores, Members, list_members
from lmkit.sources.columns import Groups


class Scores(NamedTuple):
    """`whitener` takes the effects to the parameters."""

    rows: Observations
    likelihood: CategoricalLikelihood
    parameters: Floats
    whitener: Floats

    def by_group(self, groups: Ints) -> Iterator[Floats]:
        lines, others = self.likelihood.scores(self.rows, self.parameters)
        n_groups = groups.max() + 1
        rest = np.array([np.bincount(groups, line) for line in others]).reshape(-1, n_groups).T
        sums = [self.rows.columns.sums_by_group(line, groups) for line in lines]
        start = 0
        for blocks in zip(*sums, strict=True):
            stop = start + len(blocks[0])
            yield np.hstack([*blocks, rest[start:stop]]) @ self.whitener
            start = stop

    def information(self, multipliers: Floats) -> Floats:
        return self._whitened(self.rows.weighted(multipliers)).information  # type: ignore[no-any-return]

    def scale(self, multipliers: Floats | float) -> Scores:
        return self._replace(rows=self.rows.weighted(multipliers))

    def _whitened(self, rows: Observations) -> Sums:
        loglik, score, information = self.likelihood.sums(rows, self.parameters, True)
        return Sums(loglik, score @ self.whitener, self.whitener.T @ information @ self.whitener)

    def of_clusters(self, members: Members) -> dict[Hashable, Sums]:
        return {label: self._whitened(self.rows.take(places)) for label, places in members}

    def squares(self) -> Floats:
        """The sum over rows of each score times itself."""
        found = np.zeros((len(self.parameters),) * 2)
        for chunk in self.rows.columns.matrix.chunks(len(found)):
            rows = self.rows.take(chunk)
            lines, others = self.likelihood.scores(rows, self.parameters)
            columns = rows.columns.lines
            scores = np.vstack([*(columns * line for line in lines), others])
            found += scores @ scores.T
        return self.whitener.T @ found @ self.whitener


def check_options(data: TrainingData) -> None:
    choices = None, "classical", "HC0", "HC1", "CR2", "HAC", "DK"
    check_choice("vcov", data.options["vcov"], choices)


def robust_errors(
    data: TrainingData, basis: Basis, scores: Scores, directions: Floats
) -> RobustErrors | None:
    if not data.sampling.is_robust or data.only_predicts:
        return None
    adjust = partial(_adjusted, data, scores)
    fit = FitScores(data, scores, directions, basis, data.matrix, data.weights, adjust, "HC0")
    return compute_design_errors(fit, inf)


def _adjusted(data: TrainingData, scores: Scores, groups: Groups) -> tuple[Floats, Satterthwaite]:
    members = each(list_members, groups, data.weights)
    clusters = total(Scores.of_clusters, scores, members, merge=_add_by_label).values()
    return adjusted_by_information(*(np.array([sums[i] for sums in clusters]) for i in (1, 2)))


def _add_by_label(a: dict[Hashable, Sums], b: dict[Hashable, Sums]) -> dict[Hashable, Sums]:
    return {label: merged(add, a.get(label), b.get(label)) for label in a | b}
