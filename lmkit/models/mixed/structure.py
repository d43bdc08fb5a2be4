"""The random effects' columns Z, and the penalised system that every mixed model solves.

The effects are b = R u, for the root R of their covariance (see `parameters`) and independent
standard normal u. For weights W, all that the likelihood needs comes from

    M = R' Z'WZ R + I.

Z'WZ has a small block for each pair of levels that share a row, and those sums are all that is
kept of the rows. Factors are taken by falling number of levels. A nested factor then causes no
fill, and what is crossed with the largest ends in the dense tail (see `linalg.sparse_cholesky`).

The derivative of log det M in G is the sum of Z'V^-1 Z's blocks over the levels, where
V = W^-1 + Z G Z'. Since R' Z'V^-1 Z R = I - M^-1, only the inverse on M's own pattern is needed.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from lmkit.arrays import Floats, Ints
from lmkit.errors import DataError, listing
from lmkit.linalg.crossproducts import cross_products, sums_by_group
from lmkit.linalg.matrix import Matrix
from lmkit.models.mixed.parameters import Parameters

if TYPE_CHECKING:  # it loads the compiler, which the verbs do not need for other models
    from lmkit.linalg.sparse_cholesky import SparseCholesky


class Grouped(NamedTuple):
    """A factor with its terms' whitened columns, which are lines of values by row."""

    name: str
    codes: Ints
    n_levels: int
    terms: list[list[Floats]]


class _Factor(NamedTuple):
    codes: Ints
    n_levels: int
    lines: list[Floats]
    columns: slice  # in G
    effects: slice  # in u, level by level
    terms: list[slice]  # among its own columns


class _Pair(NamedTuple):
    """The pairs of levels of two factors that occur, and the one that each row has."""

    later: _Factor
    earlier: _Factor
    cells: Ints
    levels: tuple[Ints, Ints]

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.levels[0]), len(self.later.lines), len(self.earlier.lines)

    def entries(self) -> Iterator[tuple[int, int]]:
        """The entries of a block, or of its lower triangle if it lies on M's diagonal."""
        _, down, across = self.shape
        is_own = self.later is self.earlier
        return ((i, j) for i in range(down) for j in range(i + 1 if is_own else across))


class Structure:
    """`factors` must come by falling number of levels."""

    def __init__(self, factors: Sequence[Grouped], n_rows: int) -> None:
        from lmkit.linalg.sparse_cholesky import Pattern, TooMuchFill

        widths = [sum(map(len, factor.terms)) for factor in factors]
        counts = [width * f.n_levels for width, f in zip(widths, factors, strict=True)]
        self.size, self.n_rows = sum(counts), n_rows
        self.factors = list[_Factor]()
        for f, columns, effects in zip(factors, _spans(widths), _spans(counts), strict=True):
            lines, terms = [line for term in f.terms for line in term], _spans([*map(len, f.terms)])
            self.factors.append(_Factor(f.codes, f.n_levels, lines, columns, effects, terms))
        resolution = np.repeat([(f.n_levels / n_rows) ** 0.5 for f in factors], widths)
        self.parameters = Parameters([len(t) for f in factors for t in f.terms], resolution)
        self.pairs = [
            _pair(a, b) for i, a in enumerate(self.factors) for b in self.factors[: i + 1]
        ]
        ends = [_entries_in_matrix(pair) for pair in self.pairs]
        try:
            self.pattern = Pattern(self.size, *np.concatenate(ends, axis=1))
        except TooMuchFill:
            raise DataError(
                f"{listing(f.name for f in factors)} are crossed, with {sum(counts[1:]):,} random "
                "effects outside the largest. The limit is about 10,000 that are linked to each "
                "other. Drop a term, or absorb the factors in lm or glm, as in 'y ~ x | a + b'."
            ) from None
        self.places = [self.pattern.places[s] for s in _spans([e.shape[1] for e in ends])]

    def cross_sums(self, weights: Floats | None) -> list[Floats]:
        """Z'WZ: for each pair of factors, a flattened block for each pair of levels."""
        found = []
        for pair in self.pairs:
            sums, lines = np.empty(pair.shape), pair.later.lines
            lines = lines if weights is None else [line * weights for line in lines]
            for i, j in pair.entries():
                sums[:, i, j] = np.bincount(pair.cells, lines[i] * pair.earlier.lines[j], len(sums))
                if pair.later is pair.earlier:
                    sums[:, j, i] = sums[:, i, j]
            found.append(sums.reshape(len(sums), -1))
        return found

    def sums(self, values: Floats) -> Floats:
        """Z' values, as a line."""
        found = np.empty((1, self.size))
        for factor, own in self.by_level(found):
            for i, line in enumerate(factor.lines):
                own[0, :, i] = np.bincount(factor.codes, line * values, factor.n_levels)
        return found

    def column_sums(self, matrix: Matrix, weights: Floats | None) -> Floats:
        """Z'WX, with a line for each column of X."""
        found = np.zeros((matrix.n_columns, self.size))
        for factor, own in self.by_level(found) if matrix.n_columns else ():
            for i, line in enumerate(factor.lines):
                values = line if weights is None else line * weights
                own[:, :, i] = np.concatenate([*sums_by_group(matrix, values, factor.codes)]).T
        return found

    def by_level(self, lines: Floats) -> Iterator[tuple[_Factor, Floats]]:
        """Each factor's part of some lines of effects, as a view: lines x levels x columns."""
        for factor in self.factors:
            shape = len(lines), factor.n_levels, len(factor.lines)
            yield factor, lines[:, factor.effects].reshape(shape)

    def by_term(self, line: Floats) -> list[Floats]:
        """Each term's part of one line of effects: levels x columns."""
        return [own[0, :, span] for f, own in self.by_level(line) for span in f.terms]

    def times(self, lines: Floats, matrix: Floats) -> Floats:
        """Each level's part of the lines, times its block of the matrix."""
        parts = [
            (own @ matrix[f.columns, f.columns]).reshape(len(own), f.n_levels * len(f.lines))
            for f, own in self.by_level(lines)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def squares(self, left: Floats, right: Floats) -> Floats:
        """The sum over lines and levels of the products of a level's parts, in G's shape."""
        found = np.zeros((self.parameters.size,) * 2)
        for (factor, a), (_, b) in zip(self.by_level(left), self.by_level(right), strict=True):
            found[factor.columns, factor.columns] = (a.mT @ b).sum(axis=0)
        return found

    def on_rows(self, effects: Floats) -> Floats:
        """Z b, for one line of effects."""
        found = np.zeros(len(self.factors[0].codes))
        for factor, (own,) in self.by_level(effects):
            for line, values in zip(factor.lines, own.T, strict=True):
                found += line * values.take(factor.codes)
        return found

    def factorised(self, sums: Sequence[Floats], root: Floats) -> SparseCholesky:
        """M, from the `cross_sums`."""
        values = self.pattern.zeros()
        for pair, own, places in zip(self.pairs, sums, self.places, strict=True):
            blocks = own @ _on_both_sides(pair, root)
            if pair.later is pair.earlier:
                blocks[:, :: pair.shape[1] + 1] += 1
            values[places] = blocks.ravel()
        return self.pattern.factorised(values)

    def explain(
        self,
        matrix: Matrix,
        mixes: Floats,
        weights: Floats | None,
        root: Floats,
        factor: SparseCholesky,
    ) -> tuple[Floats, Floats]:
        """For the columns X = matrix @ mixes: the lines M^-1 R'Z'WX, and X'V^-1 X."""
        turned = self.times(mixes.T @ self.column_sums(matrix, weights), root)
        whole = cross_products(matrix, np.zeros(matrix.n_rows), weights)[:-1, :-1]
        solved = factor.solve(turned)
        return solved, mixes.T @ whole @ mixes - turned @ solved.T

    def covariance_changes(self, values: Floats) -> Floats:
        """For each entry of G, a line with the derivative of Z G Z' values."""
        sums = self.sums(values)
        changes = map(self.parameters.symmetric, np.eye(self.parameters.count))
        return np.array([self.on_rows(self.times(sums, change)) for change in changes])


class Inverse:
    """M^-1, on the pairs of levels that share a row. It uses up the factor."""

    def __init__(self, structure: Structure, factor: SparseCholesky) -> None:
        self.structure, values = structure, factor.inverse()
        self.blocks = [
            (pair, values.take(places).reshape(pair.shape[0], -1))
            for pair, places in zip(structure.pairs, structure.places, strict=True)
        ]

    @cached_property
    def _explained(self) -> list[tuple[_Pair, Floats]]:
        """I - M^-1, up to the sign of the blocks between factors."""
        return [
            (pair, np.eye(pair.shape[1]).ravel() - own if pair.later is pair.earlier else own)
            for pair, own in self.blocks
        ]

    def traces(self, weights: Floats | None = None) -> Floats:
        """The sum of the levels' own blocks of I - M^-1, in G's shape."""
        found = np.zeros((self.structure.parameters.size,) * 2)
        for pair, own in self._explained:
            if (factor := pair.later) is pair.earlier:
                sums = (np.ones(len(own)) if weights is None else weights) @ own
                found[factor.columns, factor.columns] = sums.reshape(pair.shape[1:])
        return found

    def information(self, inverse_root: Floats) -> Floats:
        """The deviance's expected Hessian in G's entries, from these blocks of Z'V^-1 Z alone."""
        parameters = self.structure.parameters
        found = np.empty((parameters.count,) * 2)
        for pair, own in self._explained:
            turn = _on_both_sides(pair, inverse_root)
            products = (turn.T @ (own.T @ own) @ turn).reshape(pair.shape[1:] * 2)
            (down, i, j), (across, k, m) = (
                _parameters_of(parameters, factor.columns) for factor in (pair.later, pair.earlier)
            )
            i, j = i[:, None], j[:, None]
            found[down, across] = block = products[i, k, j, m] + products[i, m, j, k]
            found[across, down] = block.T
        return found * parameters.multiples * parameters.multiples[:, None] / 2

    def level_covariances(self, root: Floats) -> list[Floats]:
        """For each term, the covariance of each level's effects given the data."""
        return [
            (own @ _on_both_sides(pair, root.T)).reshape(pair.shape)[:, span, span]
            for pair, own in self.blocks
            if pair.later is pair.earlier
            for span in pair.later.terms
        ]

    def row_variances(self, root: Floats) -> Floats:
        """The variance of each row's Z b given the data: the diagonal of Z R M^-1 R' Z'."""
        found = np.zeros(len(self.structure.factors[0].codes))
        for pair, own in self.blocks:
            blocks = (own @ _on_both_sides(pair, root.T)).reshape(pair.shape)
            for i, j in pair.entries():
                values = blocks[:, i, j] * (1 if pair.later is pair.earlier and i == j else 2)
                found += values.take(pair.cells) * pair.later.lines[i] * pair.earlier.lines[j]
        return found


def _spans(lengths: Sequence[int]) -> list[slice]:
    return [slice(end - n, end) for n, end in zip(lengths, accumulate(lengths), strict=True)]


def _pair(later: _Factor, earlier: _Factor) -> _Pair:
    levels = np.arange(earlier.n_levels)
    if later is earlier:
        return _Pair(later, earlier, later.codes, (levels, levels))
    parents = np.zeros(earlier.n_levels, np.intp)
    parents[earlier.codes] = later.codes
    if (parents.take(earlier.codes) == later.codes).all():  # nested, which needs no hashing
        return _Pair(later, earlier, earlier.codes, (parents, levels))
    cells, both = pd.factorize(later.codes * earlier.n_levels + earlier.codes)
    return _Pair(later, earlier, cells, np.divmod(np.asarray(both), earlier.n_levels))


def _entries_in_matrix(pair: _Pair) -> Ints:
    """The row and the column in M's lower triangle of each entry of each block."""
    down, across = (
        factor.effects.start + levels[:, None] * width + np.arange(width)
        for factor, levels, width in zip(pair[:2], pair.levels, pair.shape[1:], strict=True)
    )
    down, across = down[:, :, None], across[:, None, :]
    return np.array([np.maximum(down, across).ravel(), np.minimum(down, across).ravel()])


def _on_both_sides(pair: _Pair, matrix: Floats) -> Floats:
    """What takes a flattened block B to A' B C, for the two factors' blocks A and C."""
    left, right = (matrix[f.columns, f.columns] for f in (pair.later, pair.earlier))
    return (left[:, None, :, None] * right[:, None, :]).reshape(len(left) * len(right), -1)


def _parameters_of(parameters: Parameters, columns: slice) -> tuple[slice, Ints, Ints]:
    """The parameters of one factor, and their rows and columns in its own block."""
    own = slice(*parameters.rows.searchsorted((columns.start, columns.stop)))
    return own, parameters.rows[own] - columns.start, parameters.columns[own] - columns.start
