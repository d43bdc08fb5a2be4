"""Degrees of freedom for what differs between a few groups of a generalised mixed model.

A z test takes the variances as known. That does no harm within groups, but a comparison between
ten of them then rejects a true null 12% of the time. So, by the between-within rule (Schluchter
and Elashoff, 1990), such a coefficient gets a t test, on the groups less the columns that vary as
it does. A column is between the groups if, within each, it is a multiple of a random term's column.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lmkit.arrays import Floats, Ints, Mask
from lmkit.core.data import TrainingData
from lmkit.linalg.basis import Basis
from lmkit.linalg.crossproducts import cross_products, sums_by_group
from lmkit.linalg.matrix import Matrix
from lmkit.linalg.triangle import invert
from lmkit.models.mixed.components import TermColumns

_FEW_LEVELS = 30


@dataclass(frozen=True)
class BetweenWithin:
    """A contrast gets the fewest degrees of freedom of the coefficients that it involves.

    `shares` takes a direction among the effects to each coefficient's part in it.
    """

    shares: Floats
    by_coefficient: Floats

    def df(self, directions: Floats) -> Floats:
        parts = np.abs(directions @ self.shares)
        is_used = parts > 1e-6 * parts.max(axis=1, keepdims=True, initial=0)
        found: Floats = np.where(is_used, self.by_coefficient, np.inf).min(axis=1)
        return found

    def joint(self, directions: Floats) -> tuple[float, float]:
        return 1.0, float(self.df(directions).min())


def between_within(
    data: TrainingData, terms: Sequence[TermColumns], basis: Basis
) -> BetweenWithin | None:
    """The rule's degrees of freedom, or None for z tests if it would affect only the intercept."""
    if not basis.rank:
        return None
    df, has_intercept = np.full(basis.rank, np.inf), data.design.formula.intercept
    for term in terms:
        if (count := len(term.design.factor.levels)) >= _FEW_LEVELS:
            continue
        codes = term.design.factor.places(data.frame)[data.counted]
        lines = term.design.columns.matrix(data.counted_frame)
        for line in lines.dense():
            # Centre the columns first, since one far from zero would look constant.
            is_constant = has_intercept and not np.ptp(line)
            matrix = basis.centred(data.counted_matrix) if is_constant else data.counted_matrix
            is_between = _are_multiples(matrix, line, codes)[basis.kept]
            df[is_between] = df[is_between].clip(max=max(count - int(is_between.sum()), 1))
    if np.isinf(df[int(has_intercept) :]).all():
        return None
    inverse = basis.triangle.inverse
    return BetweenWithin(invert(inverse) * np.linalg.norm(inverse, axis=1), df)


def _are_multiples(matrix: Matrix, line: Floats, codes: Ints) -> Mask:
    """Which columns are, within each group, a multiple of the line."""
    products, sizes = np.vstack([*sums_by_group(matrix, line, codes)]), np.bincount(codes, line**2)
    explained = np.square(products[sizes > 0]).T @ (1 / sizes[sizes > 0])
    found: Mask = explained > (1 - 1e-9) * cross_products(matrix, line, None).diagonal()[:-1]
    return found
