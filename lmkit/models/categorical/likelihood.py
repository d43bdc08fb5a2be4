"""What the multinomial and the ordinal likelihood have in common.

Both work on the design's orthonormal columns (see `linalg.basis`), so the information is well
scaled whatever the predictors' units, and aliased columns are gone before the fit starts.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.linalg.basis import Basis
from lmkit.linalg.crossproducts import sums_by_group, transposed_times
from lmkit.linalg.matrix import Matrix
from lmkit.linalg.sandwich import whitened_products

_MOST_BUILT = 2**25  # values


class Columns:
    """Some rows of the orthonormal columns, from the `first` on.

    A fit goes through them dozens of times. So they are built in full if they are few, or if they
    have no dummies to save work on and do not take too much room.
    """

    def __init__(self, basis: Basis, matrix: Matrix, first: int) -> None:
        self.basis, self.matrix, self.first = basis, matrix, first
        self.centred, self.whitener = basis.centred(matrix), basis.whitener[:, first:]
        size = matrix.n_rows * matrix.n_columns
        self._is_built = matrix.is_small or (size <= _MOST_BUILT and not self.centred.layout.panels)

    @cached_property
    def lines(self) -> Floats:
        """A line for each column."""
        if self.matrix.is_small:
            return self.whitener.T @ self.centred.dense()
        lines = np.empty((self.whitener.shape[1], self.matrix.n_rows))
        for rows, whitened in self.centred.products(self.whitener):
            lines[:, rows] = whitened.T
        return lines

    def take(self, rows: Ints | slice) -> Columns:
        return Columns(self.basis, self.matrix.take(rows), self.first)

    def times(self, parameters: Floats) -> Floats:
        """For each line of parameters, a line of linear predictors."""
        if self._is_built:
            return parameters @ self.lines
        return np.ascontiguousarray(self.centred.times_all(self.whitener @ parameters.T).T)

    def sums(self, values: Floats) -> Floats:
        """For each line of values by row, its products with the columns."""
        if self._is_built:
            return (self.lines @ values.T).T
        return transposed_times(self.centred, values) @ self.whitener

    def sums_by_group(self, line: Floats, groups: Ints) -> Iterator[Floats]:
        return (sums @ self.whitener for sums in sums_by_group(self.centred, line, groups))

    def products(self, weights: Floats) -> Floats:
        """The columns' cross-products, under each line of weights."""
        if not self._is_built:
            whole = np.array([whitened_products(self.basis, self.matrix, w) for w in weights])
            return whole[:, self.first :, self.first :]
        found, roots = np.zeros((len(weights), *[len(self.lines)] * 2)), np.sqrt(weights)
        for rows in self.matrix.chunks(2 * self.matrix.n_columns):
            for products, root in zip(found, roots, strict=True):
                scaled = self.lines[:, rows] * root[rows]
                products += scaled @ scaled.T
        return found


class Observations(NamedTuple):
    """`outcomes` has each row's class, or for counts a line of shares for each class."""

    columns: Columns
    outcomes: Any
    weights: Floats
    offset: Floats | None

    def take(self, rows: Ints | slice) -> Observations:
        offset = None if self.offset is None else self.offset[rows]
        return Observations(
            self.columns.take(rows), self.outcomes[..., rows], self.weights[rows], offset
        )

    def weighted(self, multipliers: Floats | float) -> Observations:
        return self._replace(weights=self.weights * multipliers)


class Sums(NamedTuple):
    """Sums over rows, which add up across partitions. Out of range, `loglik` is minus infinity."""

    loglik: float
    gradient: Floats
    information: Any = 0.0


class CategoricalLikelihood(ABC):
    """The parameters are a block for each linear predictor, and then any others."""

    n_classes: int
    n_predictors: int
    first_column: int  # 1 if other parameters take the intercept's place

    @abstractmethod
    def start(self, basis: Basis, shares: Floats, ones: Floats) -> Floats:
        """The parameters that give every row these probabilities. `ones` makes a constant."""

    @abstractmethod
    def sums(self, rows: Observations, parameters: Floats, with_information: bool) -> Sums: ...

    @abstractmethod
    def scores(self, rows: Observations, parameters: Floats) -> tuple[Floats, Floats]:
        """Each row's derivatives: a line for each linear predictor, and for any other parameter."""

    @abstractmethod
    def log_probs(self, columns: Columns, offset: Floats | None, parameters: Floats) -> Floats:
        """A line for each class."""

    @abstractmethod
    def gradient_of_logs(
        self, columns: Columns, offset: Floats | None, parameters: Floats, amounts: Floats
    ) -> Floats:
        """The gradient in the parameters of the sum of `amounts` times `log_probs`."""

    @abstractmethod
    def to_coefficients(self, basis: Basis) -> Floats:
        """The matrix that takes the parameters to the coefficients."""

    @abstractmethod
    def coefficient_names(self, columns: list[str], levels: tuple[str, ...]) -> list[str]: ...

    def coefficients_of(self, columns: list[int], n_columns: int) -> list[int]:
        """The places of the coefficients that belong to these design columns."""
        width, first = n_columns - self.first_column, self.first_column
        return [
            k * width + j - first for k in range(self.n_predictors) for j in columns if j >= first
        ]

    def for_every_predictor(self, rows: Floats, n_parameters: int) -> Floats:
        """Hypotheses on the orthonormal columns, as hypotheses on the parameters."""
        blocks = np.kron(np.eye(self.n_predictors), rows[:, self.first_column :])
        return np.pad(blocks, [(0, 0), (0, n_parameters - blocks.shape[1])])
