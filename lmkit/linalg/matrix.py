"""A design matrix that is never built whole.

Every column of a design is a product of numeric variables, times a function of the cell
that the row falls in:

    X[i, j] = (u[i] * v[i] * ... - shift) * coding[cell[i], j]

A `Part` holds the columns that share those numbers and cells. Purely numeric parts are laid
out in a dense strip, some thousands of rows at a time so that it stays in cache, and go to BLAS.
The others become panels. For a panel, X'z is coding' times the sum of z in each cell, which
is one pass of `bincount` however many levels there are, and Xb is a look-up in coding @ b.
Factors with few levels share one panel, on their joint cells, so that one pass serves all.
On few rows a panel is not worth setting up, and a factor joins the strip.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from math import isqrt, prod
from typing import Any, NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints

_SMALL_VALUES, _STRIP_VALUES = 2**16, 2**18
_WIDE_VALUES = 2**24  # a wide matrix has so many parts that it is better built just once
_FEWEST_STRIP_ROWS = 2048
_JOINT_CELLS = 1024


class Codes(NamedTuple):
    """A factor's level in each row. Parts that share a factor share this very object."""

    values: Ints
    n_levels: int


class Part(NamedTuple):
    """Design columns that share their numbers and factors. The first factor varies fastest."""

    columns: Sequence[int]
    numbers: tuple[Floats, ...] = ()
    factors: tuple[Codes, ...] = ()
    coding: Any = None  # cells x columns; sparse in a panel
    shift: float = 0.0

    def multiplier(self, rows: slice | Ints) -> Floats:
        """The shifted product of the numbers, of which there must be some."""
        product = self.numbers[0][rows]
        for values in self.numbers[1:]:
            product = product * values[rows]
        return product - self.shift if self.shift else product

    def cells(self, rows: slice | Ints) -> Ints:
        """Each row's cell."""
        cells: Ints = self.factors[-1].values[rows].astype(np.intp)
        for factor in self.factors[-2::-1]:
            cells *= factor.n_levels
            cells += factor.values[rows]
        return cells

    def cells_on(self, grid: Sequence[Codes]) -> Ints:
        """This part's cell in each joint cell of `grid`, which must hold its factors."""
        joint = np.arange(count_cells(grid))
        cells = np.zeros_like(joint)
        for factor in reversed(self.factors):
            place = next(i for i, other in enumerate(grid) if other is factor)
            cells = cells * factor.n_levels + joint // count_cells(grid[:place]) % factor.n_levels
        return cells

    def fill(self, out: Floats, rows: slice) -> None:
        """Write these rows of the columns into `out`, which has a line for each column."""
        if self.factors:
            out[:] = self.coding[self.cells(rows)].T
            if self.numbers:
                out *= self.multiplier(rows)
        elif len(self.numbers) == 1:
            np.subtract(self.numbers[0][rows], self.shift, out=out[0])
        else:
            out[0] = self.multiplier(rows) if self.numbers else 1.0


def count_cells(factors: Sequence[Codes]) -> int:
    return prod(factor.n_levels for factor in factors)


def row_squares(values: Floats) -> Floats:
    """The sum of squares along each row."""
    sums: Floats = np.einsum("ij,ij->i", values, values)
    return sums


def normalize_rows(values: Floats) -> Floats:
    """Scale each row to length one."""
    return values / np.sqrt(row_squares(values))[:, None]


class Matrix:
    """An n x p design matrix, held as its parts."""

    def __init__(self, n_rows: int, parts: Sequence[Part]) -> None:
        self.n_rows = n_rows
        self.parts = parts
        self.n_columns = sum([len(part.columns) for part in parts])
        most = _WIDE_VALUES if self.n_columns > n_rows else _SMALL_VALUES
        self.is_small = n_rows * self.n_columns <= most

    def shifted(self, shifts: Sequence[float]) -> Matrix:
        """The matrix with a shift taken from each part's numbers."""
        parts = [Part(*part[:4], shift) for part, shift in zip(self.parts, shifts, strict=True)]
        return Matrix(self.n_rows, parts)

    def take(self, rows: Ints | slice) -> Matrix:
        """The matrix of these rows."""
        factors = {id(f): f for part in self.parts for f in part.factors}
        taken = {key: Codes(f.values[rows], f.n_levels) for key, f in factors.items()}
        lines = {id(values): values for part in self.parts for values in part.numbers}
        lines = {key: values[rows] for key, values in lines.items()}
        parts = [
            part._replace(
                numbers=tuple(lines[id(values)] for values in part.numbers),
                factors=tuple(taken[id(f)] for f in part.factors),
            )
            for part in self.parts
        ]
        return Matrix(len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows), parts)

    def on_columns(self, columns: Sequence[int]) -> Matrix:
        """The matrix of these columns, in their old order."""
        places = {j: place for place, j in enumerate(sorted(columns))}
        parts = []
        for part in self.parts:
            if held := [i for i, j in enumerate(part.columns) if j in places]:
                coding = part.coding[:, held] if part.factors else None
                parts.append(
                    part._replace(columns=[places[part.columns[i]] for i in held], coding=coding)
                )
        return Matrix(self.n_rows, parts)

    def with_intercept(self) -> Matrix:
        """The matrix after a column of ones."""
        moved = [part._replace(columns=[j + 1 for j in part.columns]) for part in self.parts]
        return Matrix(self.n_rows, [Part([0]), *moved])

    def beside(self, lines: Iterable[Floats]) -> Matrix:
        """The matrix with more numeric columns at its end."""
        added = [Part([self.n_columns + i], (line,)) for i, line in enumerate(lines)]
        return Matrix(self.n_rows, [*self.parts, *added])

    def chunks(self, width: int | None = None) -> Iterator[slice]:
        """Runs of rows, each short enough that `width` columns of it stay in cache."""
        width = self.n_columns if width is None else width
        size = max(_STRIP_VALUES // max(width, 4), _FEWEST_STRIP_ROWS)
        for start in range(0, self.n_rows, size):
            yield slice(start, min(start + size, self.n_rows))

    def dense(self, rows: slice | None = None) -> Floats:
        """These rows in full, transposed: a line for each column. Do not write to it."""
        rows = rows or slice(0, self.n_rows)
        return self._whole[:, rows] if self.is_small else self._build(rows)

    @cached_property
    def _whole(self) -> Floats:
        return self._build(slice(0, self.n_rows))

    def _build(self, rows: slice) -> Floats:
        out = np.empty((self.n_columns, rows.stop - rows.start))
        for part in self.parts:
            if len(part.numbers) == 1 and not (part.factors or part.shift):
                out[part.columns[0]] = part.numbers[0][rows]
                continue
            first, last = part.columns[0], part.columns[-1]
            if last - first < len(part.columns):
                part.fill(out[first : last + 1], rows)
            else:
                scattered = np.empty((len(part.columns), out.shape[1]))
                part.fill(scattered, rows)
                out[list(part.columns)] = scattered
        return out

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.parts, self.n_rows)

    def times(self, vector: Floats) -> Floats:
        """X @ vector."""
        return vector @ self._whole if self.is_small else self.times_all(vector[:, None])[:, 0]

    def times_all(self, right: Floats) -> Floats:
        """X @ right."""
        out = np.empty((self.n_rows, right.shape[1]))
        for rows, product in self.products(right):
            out[rows] = product
        return out

    def products(self, right: Floats) -> Iterator[tuple[slice, Floats]]:
        """X @ right, a chunk of rows at a time."""
        if self.is_small:
            yield slice(0, self.n_rows), self._whole.T @ right
            return
        layout = self.layout
        on_strip = right[layout.strip_columns]
        by_cell = [panel.coding @ right[panel.columns] for panel in layout.panels]
        for rows, strip in layout.strips(self.chunks(len(on_strip) + right.shape[1])):
            # Panels add whole rows, and without them the columns are better kept together.
            product = strip.T @ on_strip if layout.panels else (on_strip.T @ strip).T
            for panel, values in zip(layout.panels, by_cell, strict=True):
                picked = values.take(panel.cells(rows), axis=0)
                product += picked * panel.multiplier(rows)[:, None] if panel.numbers else picked
            yield rows, product


class Layout:
    """The parts of a large matrix, sorted into a dense strip and panels."""

    def __init__(self, parts: Sequence[Part], n_rows: int) -> None:
        def is_narrow(part: Part) -> bool:
            if not part.factors or (part.numbers and len(part.columns) <= 3):
                return True
            return n_rows * len(part.columns) <= _SMALL_VALUES  # quicker built than set up

        self.strip_parts = [part for part in parts if is_narrow(part)]
        self.strip_columns = [j for part in self.strip_parts for j in part.columns]
        self.panel_parts = wide = [part for part in parts if not is_narrow(part)]
        groups = [(part.factors, [part]) for part in wide if part.numbers]
        plain = [part for part in wide if not part.numbers]
        shared = _share_cells(plain, _JOINT_CELLS)
        if len(shared) > 1:  # each pair of panels has a table, which should not outgrow the rows
            shared = _share_cells(plain, min(_JOINT_CELLS, isqrt(n_rows)))
        groups += shared
        self.panels = [_panel(grid, members) for grid, members in groups]

    def strips(self, chunks: Iterator[slice], spare: int = 0) -> Iterator[tuple[slice, Floats]]:
        """The transposed strip of each chunk, in one reused buffer with `spare` lines to end."""
        buffer = np.empty((0, 0))
        for rows in chunks:
            shape = (len(self.strip_columns) + spare, rows.stop - rows.start)
            if buffer.shape != shape:
                buffer = np.empty(shape)
            line = 0
            for part in self.strip_parts:
                part.fill(buffer[line : line + len(part.columns)], rows)
                line += len(part.columns)
            yield rows, buffer


def _share_cells(parts: list[Part], most: int) -> list[tuple[tuple[Codes, ...], list[Part]]]:
    groups: list[tuple[tuple[Codes, ...], list[Part]]] = []
    for part in sorted(parts, key=lambda part: -len(part.factors)):
        for i, (grid, members) in enumerate(groups):
            added = tuple(f for f in part.factors if all(f is not other for other in grid))
            if not added or count_cells(grid + added) <= most:
                groups[i] = (grid + added, [*members, part])
                break
        else:
            groups.append((part.factors, [part]))
    return groups


def _panel(grid: tuple[Codes, ...], members: list[Part]) -> Part:
    from scipy import sparse

    codings = [sparse.csr_array(part.coding)[part.cells_on(grid)] for part in members]
    columns = [j for part in members for j in part.columns]
    return members[0]._replace(
        columns=columns, factors=grid, coding=sparse.hstack(codings, format="csr")
    )
