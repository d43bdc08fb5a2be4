"""A design and a response less what some absorbed factors explain of them.

By the theorem of Frisch, Waugh and Lovell, least squares on what is left gives the coefficients and
the residuals of the fit with all the dummies.

Rows in partitions are first summed within each combination of levels. The effects of those sums are
the effects of the rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import AnyArray, Floats, Ints, Mask
from lmkit.errors import DataError
from lmkit.lazy import add_by_label, each, is_lazy, total
from lmkit.linalg.matrix import Matrix

_UNSOLVED = 1e-9  # the share of a column's spread that iteration may leave in it
_ROUNDING = 1e-4  # of its size, what may be left of a column that the factors explain
_MOST_CELLS = 20_000_000


def as_matrix(lines: Floats) -> Matrix:
    return Matrix(lines.shape[1], []).beside(lines)


@dataclass(frozen=True)
class Projection:
    """`effects` has a line for each design column, and then one for the response.

    After the levels, each line has every factor's average effect.
    """

    effects: Floats
    is_explained: Mask
    scales: Floats  # each column's typical size
    precision: Floats  # the relative rounding in what is left of it

    def within(self, matrix: Matrix, codes: Ints) -> Matrix:
        """Any rows' columns less their effects. Rounding in an explained column becomes zero."""
        from lmkit.linalg.absorb import less_effects

        lines = less_effects(codes, self.effects[:-1], matrix.dense())
        for j in np.flatnonzero(self.is_explained):
            lines[j, np.abs(lines[j]) <= _ROUNDING * self.scales[j]] = 0.0
        return as_matrix(lines)

    def excesses(self, matrix: Matrix, codes: Ints, shares: Floats) -> Floats:
        """How far an average of each explained column is from its effects. Up to 1 is rounding.

        It is linear in the rows, so it also shows a step that `within` would round away.
        """
        if not len(columns := np.flatnonzero(self.is_explained)):
            return np.empty(0)
        explained = self.effects[columns][:, codes].sum(axis=1)
        left = matrix.on_columns(columns.tolist()).dense() - explained
        found: Floats = left @ shares / (_ROUNDING * self.scales[columns]).clip(1e-100)
        return found

    def of_response(self, codes: Ints) -> Floats:
        found: Floats = self.effects[-1][codes].sum(axis=0)
        return found

    def of_fit(self, coef: Floats) -> Floats:
        """Each level's effect in the fit that has these coefficients."""
        found: Floats = np.append(-coef, 1.0) @ self.effects
        return found

    def on_columns(self, count: int) -> Projection:
        """The projection of the first `count` columns, and of the response."""
        effects = np.delete(self.effects, np.s_[count:-1], axis=0)
        rest = self.is_explained[:count], self.scales[:count], self.precision[:count]
        return Projection(effects, *rest)


class Within(NamedTuple):
    matrix: Matrix
    y: Floats
    projection: Projection


class Absorbed:
    """The absorbed factors: each row's levels, and how many levels each factor has."""

    def __init__(self, codes: Ints, sizes: list[int]) -> None:
        self.codes, self.sizes = codes, sizes
        self._last: tuple[Matrix, Floats] | None = None

    @property
    def n_parameters(self) -> int:
        """As fixest counts them, with one level of each further factor as its baseline."""
        return sum(self.sizes) - len(self.sizes) + 1

    def by_factor(self, values: AnyArray) -> list[AnyArray]:
        """Values with a last axis for all the levels, cut into each factor's."""
        return np.split(values, np.cumsum(self.sizes)[:-1], axis=-1)

    def on_factors(self, factors: list[int]) -> Absorbed:
        """Only these factors, with their levels numbered anew."""
        sizes = [self.sizes[f] for f in factors]
        shifts = np.cumsum([0, *self.sizes])[factors] - np.cumsum([0, *sizes[:-1]])
        return Absorbed(each(_renumbered, self.codes, factors, shifts), sizes)

    @cached_property
    def _layout(self) -> Any:
        from lmkit.linalg.absorb import Layout

        return Layout(np.asarray(self.codes), self.sizes)

    def dummies(self, weights: Floats | None) -> Any:
        from lmkit.linalg.absorb import Dummies

        return Dummies(self._layout, weights)

    def effects(self, lines: Any, weights: Floats | None, start: Floats | None = None) -> Floats:
        if is_lazy(lines):
            cells = total(_sums_by_cell, self.codes, lines, weights, merge=add_cells)
            weights, *sums = cells.to_numpy().T
            means = np.array(sums) / np.where(weights > 0, weights, 1)
            return Absorbed(cell_codes(cells), self.sizes).effects(means, weights)
        found: Floats = self.dummies(weights).effects(lines, start)
        return found

    def residuals(self, lines: Floats, weights: Floats | None) -> Floats:
        from lmkit.linalg.absorb import less_effects

        return each(less_effects, self.codes, self.effects(lines, weights), lines)

    def within(
        self,
        matrix: Matrix,
        y: Floats,
        weights: Floats | None,
        precision: Any,
        *,
        is_step: bool = False,
    ) -> Within:
        """The columns and the response, less what the factors explain of them.

        With `is_step`, it starts from the last step on the same matrix, and is less exact.
        """
        from lmkit.linalg.absorb import less_effects

        lines, last = each(_stacked, matrix, y), self._last
        effects = self.effects(
            lines, weights, last[1] if is_step and last and last[0] is matrix else None
        )
        self._last = (matrix, effects) if is_step else None
        left = each(less_effects, self.codes, effects, lines)
        weight, sums, squares, rest = total(_moments, lines, left, weights)
        spreads, rest = np.sqrt((squares - sums**2 / weight).clip(0)), np.sqrt(rest)
        noise = 2 * (precision + 1e-14) * np.sqrt(squares)
        unsolved = _UNSOLVED * spreads * (len(self.sizes) > 1)
        if ((noise < rest) & (rest < 1e5 * unsolved)).any():  # too little is left to be sure of
            more, unsolved = self.effects(left, weights), _UNSOLVED * rest + 1e-13 * spreads
            effects, left = effects + more, each(less_effects, self.codes, more, left)
            rest = np.sqrt(total(_moments, lines, left, weights)[-1])
        is_explained = rest <= 100 * unsolved + noise
        precision = (noise + unsolved) / np.where(is_explained, np.inf, rest)
        scales = (spreads + 1e5 * noise) / weight**0.5
        averages = [own.mean(axis=1) for own in self.by_factor(effects)]
        projection = Projection(
            np.column_stack([effects, *averages]), is_explained, scales, precision
        )
        return Within(each(_columns_left, left, is_explained), each(_last_line, left), projection)


def _renumbered(codes: Ints, factors: list[int], shifts: Ints) -> Ints:
    return codes[factors] - shifts.astype(np.int32)[:, None]


def _stacked(matrix: Matrix, y: Floats) -> Floats:
    return matrix.beside([y]).dense()


def _moments(lines: Floats, left: Floats, weights: Floats | None) -> tuple[Any, ...]:
    if weights is None:
        return (
            lines.shape[1],
            lines[:-1].sum(axis=1),
            *(np.vecdot(v[:-1], v[:-1]) for v in (lines, left)),
        )
    squares = (np.array([line * weights @ line for line in v[:-1]]) for v in (lines, left))
    return weights.sum(), lines[:-1] @ weights, *squares


def _columns_left(left: Floats, is_explained: Mask) -> Matrix:
    left[:-1][is_explained] = 0.0
    return as_matrix(left[:-1])


def _last_line(left: Floats) -> Floats:
    line: Floats = left[-1]
    return line


def _sums_by_cell(codes: Ints, lines: Floats, weights: Floats | None) -> pd.DataFrame:
    weights = np.ones(lines.shape[1]) if weights is None else weights
    amounts = pd.DataFrame(np.vstack([weights, lines * weights]).T)
    return amounts.groupby(list(codes), sort=False).sum()


def add_cells(a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    """The merge for sums by combination of levels."""
    sums = add_by_label(a, b)
    if len(sums) > _MOST_CELLS:
        raise DataError(
            f"the absorbed factors have over {_MOST_CELLS:,} combinations of levels, too many to "
            "hold while the data is in partitions. Absorb fewer, or read the data into memory."
        )
    return sums


def cell_codes(cells: pd.DataFrame) -> Ints:
    return np.array([cells.index.get_level_values(i) for i in range(cells.index.nlevels)], np.int32)
