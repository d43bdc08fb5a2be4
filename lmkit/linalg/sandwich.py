"""Covariances that do not trust the model's own variance, equal to those of R's sandwich.

Write q[i] for row i of the centred design times the whitener, so that the coefficients are
B e for the effects e = sum of q[i] w[i] y[i]. The error in e is the sum of the scores q[i] s[i],
where s is weight times residual. In this basis the bread of the sandwich is the identity, and
the meat M estimates the variance of that sum:

    unequal spread    sum of s[i]^2 q[i] q[i]', with s enlarged for leverage in HC2 and HC3
    clusters          the same, after adding up the scores within each cluster
    autocorrelation   sum of k(|i - j|) s[i] s[j] q[i] q[j]', for a kernel k; see `serial`

The coefficients' covariance is then B M B'.

A combination of the columns that is zero outside one cluster, such as that cluster's own dummy, is
orthogonal to the cluster's residuals. So its score is zero whatever the errors were, and M is blind
to it. Give each cluster a random mark m. Multiplying by the marks keeps just those combinations
within the columns, so they are the null space of Q' m^2 Q - (Q' m Q)^2.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from lmkit.arrays import AnyArray, Floats, Ints
from lmkit.lazy import each, total
from lmkit.linalg.basis import Basis
from lmkit.linalg.crossproducts import combined_cross_products, cross_products, sums_by_group
from lmkit.linalg.matrix import Matrix


def by_row(basis: Basis, matrix: Matrix, scores: Floats) -> Floats:
    """The meat for rows that are independent, but may have unequal variances."""
    return total(whitened_products, basis, matrix, each(np.square, scores))


def whitened_products(basis: Basis, matrix: Matrix, weights: Floats) -> Floats:
    """The sum of weights[i] q[i] q[i]'."""
    if not basis.is_ill_conditioned:
        sums = cross_products(basis.centred(matrix), np.zeros(len(weights)), weights)[:-1, :-1]
        return basis.whitener.T @ sums @ basis.whitener
    return combined_cross_products(basis.centred(matrix), basis.whitener, weights)


def is_singular(meat: Floats) -> bool:
    """Only a singular meat can have blind directions, in which no row has a score."""
    variances = np.linalg.eigvalsh(meat)
    return bool(len(variances) and variances[0] <= 1e-10 * variances[-1])


class RowScores(Protocol):
    """Some rows' scores, in coordinates where the information of all rows is the identity."""

    def by_group(self, groups: Ints) -> Iterator[Floats]:
        """Each group's sum of scores, some groups at a time."""

    def information(self, multipliers: Floats) -> Floats:
        """The sum of each row's information, times these."""

    def squares(self) -> Floats:
        """The sum over rows of each score times itself."""

    def scale(self, multipliers: Floats | float) -> RowScores:
        """Multiply each row's score."""


class LinearScores(NamedTuple):
    basis: Basis
    matrix: Matrix
    weights: Floats | None
    scores: Floats

    def by_group(self, groups: Ints) -> Iterator[Floats]:
        sums = sums_by_group(self.basis.centred(self.matrix), self.scores, groups)
        return (some @ self.basis.whitener for some in sums)

    def information(self, multipliers: Floats) -> Floats:
        weights = multipliers if self.weights is None else self.weights * multipliers
        return whitened_products(self.basis, self.matrix, weights)

    def squares(self) -> Floats:
        return by_row(self.basis, self.matrix, self.scores)

    def scale(self, multipliers: Floats | float) -> LinearScores:
        return self._replace(scores=self.scores * multipliers)


def within_one_group(rows: RowScores, keys: AnyArray) -> Floats:
    """Orthonormal columns for the blind directions. `keys` has 64 bits for each row's group."""
    first, second = total(_marked_products, rows, keys).swapaxes(0, 1)
    variances, axes = np.linalg.eigh((second - first @ first).sum(axis=0))
    return axes[:, variances < 1e-10]


def _marked_products(rows: RowScores, keys: AnyArray) -> Floats:
    # Two marks, since two groups might get nearly the same one.
    marks = [(keys * np.uint64(odd)) / 2.0**64 for odd in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)]
    return np.array([[rows.information(m**k) for k in (1, 2)] for m in marks])
