"""Linear discriminant analysis of scores: normal classes with one covariance."""

from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.lazy import soon, total
from lmkit.linalg.triangle import stacked, triangle_of


class Gaussians(NamedTuple):
    """Classes that are normal with one covariance, whose log odds are linear in the scores."""

    slopes: Floats
    intercepts: Floats

    def log_odds(self, scores: Floats) -> Floats:
        return scores @ self.slopes + self.intercepts


def fit_gaussians(scores: Floats, classes: Ints, counts: Floats, moves: Floats | None) -> Gaussians:
    """Linear discriminant analysis of the scores, which have a column each.

    `moves` are how far each row's scores move when it is left out of the fit. They are added to
    the spread within classes, which a fit of many columns understates on its own rows. The
    left-out scores themselves will not do: each leans away from its own label, and so reveals it.
    """
    n_rows = counts.sum()
    extra = None if moves is None else soon(triangle_of, moves, merge=stacked)
    centres = total(_class_sums, scores, classes, len(counts)) / counts[:, None]
    middle = counts @ centres / n_rows
    within = total(_within, scores, classes, centres, merge=stacked)
    # With fewer columns than classes, the scores fill only some of their dimensions.
    spread = np.vstack([within, (centres - middle) * np.sqrt(counts)[:, None]])
    _, sizes, directions = np.linalg.svd(spread, full_matrices=False)
    is_used = sizes > 1e-10 * n_rows**0.5
    standardise = directions[is_used].T / sizes[is_used] * n_rows**0.5
    means = (centres - middle) @ standardise
    within = np.vstack([within, extra.value] if extra else [within]) @ standardise
    variances, axes = np.linalg.eigh(within.T @ within / max(n_rows - len(counts), 1))
    # A score that separates the classes perfectly has no spread within them.
    pulls = axes / variances.clip(1e-8) @ axes.T @ means.T
    slopes = standardise @ pulls
    intercepts = np.log(counts) - np.einsum("kj,jk->k", means, pulls) / 2 - middle @ slopes
    return Gaussians(slopes, intercepts)


def _class_sums(scores: Floats, classes: Ints, n_classes: int) -> Floats:
    return np.array([np.bincount(classes, line, n_classes) for line in scores.T], np.float64).T


def _within(scores: Floats, classes: Ints, centres: Floats) -> Floats:
    return triangle_of(scores - centres[classes])
