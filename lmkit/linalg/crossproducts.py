"""[X y]' W [X y] in one pass over the rows. `matrix` explains strips and panels."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.linalg.matrix import Matrix, Part, count_cells


def cross_products(matrix: Matrix, y: Floats, weights: Floats | None) -> Floats:
    """The weighted cross-products of the columns, with `y` as one more column at the end."""
    if matrix.is_small:
        both = np.concatenate([matrix.dense(), y[None]])
        return (both if weights is None else both * weights) @ both.T
    sums = _Sums(matrix)
    for rows, strip in matrix.layout.strips(matrix.chunks(sums.width), spare=1):
        strip[-1] = y[rows]
        sums.add(rows, strip, None if weights is None else np.sqrt(weights[rows]))
    return sums.coded()


def combined_cross_products(matrix: Matrix, right: Floats, weights: Floats | None) -> Floats:
    """Those of X @ right. Combining the columns first keeps digits that their own sums lose."""
    sums = np.zeros((right.shape[1],) * 2)
    for rows, product in matrix.products(right):
        sums += (product.T if weights is None else product.T * weights[rows]) @ product
    return sums


def transposed_times(matrix: Matrix, lines: Floats) -> Floats:
    """lines @ X, for some lines of values by row."""
    if matrix.is_small:
        return lines @ matrix.dense().T
    layout, found = matrix.layout, np.zeros((len(lines), matrix.n_columns))
    on_strip = np.zeros((len(lines), len(layout.strip_columns)))
    for rows, strip in layout.strips(matrix.chunks(len(layout.strip_columns))):
        on_strip += lines[:, rows] @ strip.T
    found[:, layout.strip_columns] = on_strip
    for panel in layout.panels:
        cells, size = panel.cells(slice(None)), count_cells(panel.factors)
        amounts = lines * panel.multiplier(slice(None)) if panel.numbers else lines
        by_cell = np.array([np.bincount(cells, line, size) for line in amounts])
        found[:, list(panel.columns)] = (panel.coding.T @ by_cell.T).T
    return found


def sums_by_group(matrix: Matrix, values: Floats, groups: Ints) -> Iterator[Floats]:
    """The sum of values[i] * X[i] within each group, some groups at a time."""
    n_groups = int(groups.max()) + 1
    if matrix.is_small:
        lines = matrix.dense() * values
        yield np.array([np.bincount(groups, line, n_groups) for line in lines], dtype=float).T
        return
    from scipy import sparse

    layout, everything = matrix.layout, slice(None)
    on_strip = np.zeros((len(layout.strip_columns), n_groups))
    for rows, strip in layout.strips(matrix.chunks(len(on_strip))):
        strip *= values[rows]
        labels = groups[rows].astype(np.intp)
        for totals, line in zip(on_strip, strip, strict=True):
            _add_by_cell(totals, labels, line)
    # Each factor has its own table, since one of the groups by a panel's joint cells is sparse.
    tables: list[tuple[Part, Any]] = []
    for part in layout.panel_parts:
        amounts = values * part.multiplier(everything) if part.numbers else values
        cells, shape = part.cells(everything), (n_groups, count_cells(part.factors))
        if shape[0] * shape[1] <= len(cells):  # a full table then spares sorting the rows
            cells += groups.astype(np.intp, copy=False) * shape[1]
            tables.append((part, np.bincount(cells, amounts, shape[0] * shape[1]).reshape(shape)))
        else:
            tables.append((part, sparse.csr_array((amounts, (groups, cells)), shape=shape)))
    for start in range(0, n_groups, 4096):
        some = slice(start, min(start + 4096, n_groups))
        sums = np.empty((matrix.n_columns, some.stop - start))
        sums[layout.strip_columns] = on_strip[:, some]
        for part, table in tables:
            product = sparse.csr_array(part.coding).T @ table[some].T
            sums[list(part.columns)] = product.toarray() if sparse.issparse(product) else product
        yield sums.T


class _Sums:
    """Sums by cell, to which the codings are applied once, at the end."""

    def __init__(self, matrix: Matrix) -> None:
        self.panels = matrix.layout.panels
        self.size = matrix.n_columns + 1
        self.strip_columns = [*matrix.layout.strip_columns, matrix.n_columns]
        self.width = len(self.strip_columns)
        cells = [count_cells(panel.factors) for panel in self.panels]
        self.within_strip = np.zeros((self.width, self.width))
        self.with_strip = [np.zeros((self.width, n)) for n in cells]
        self.within_panel = [np.zeros(n) for n in cells]
        # Two panels on the same factors meet only on the diagonal of their joint table.
        self.between = {
            (a, b): np.zeros(cells[a] if self._same_cells(a, b) else cells[a] * cells[b])
            for a, b in combinations(range(len(cells)), 2)
        }

    def _same_cells(self, a: int, b: int) -> bool:
        return [*map(id, self.panels[a].factors)] == [*map(id, self.panels[b].factors)]

    def add(self, rows: slice, strip: Floats, root_weights: Floats | None) -> None:
        if root_weights is not None:
            strip *= root_weights
        self.within_strip += strip @ strip.T
        cells = [panel.cells(rows) for panel in self.panels]
        numbers = [panel.multiplier(rows) if panel.numbers else None for panel in self.panels]
        scales = [_product(values, root_weights) for values in numbers]
        if root_weights is not None and self.panels:
            strip *= root_weights  # the whole weight, once for all the panels
        for a, scale in enumerate(scales):
            _add_by_cell(self.within_panel[a], cells[a], _product(scale, scale))
            for totals, line in zip(self.with_strip[a], strip, strict=True):
                _add_by_cell(totals, cells[a], _product(line, numbers[a]))
        for (a, b), totals in self.between.items():
            same = self._same_cells(a, b)
            joint = cells[a] if same else cells[a] * len(self.within_panel[b]) + cells[b]
            _add_by_cell(totals, joint, _product(scales[a], scales[b]))

    def coded(self) -> Floats:
        out = np.empty((self.size, self.size))

        def place(rows: list[int], columns: list[int], block: Floats) -> None:
            out[np.ix_(rows, columns)] = block
            out[np.ix_(columns, rows)] = block.T

        place(self.strip_columns, self.strip_columns, self.within_strip)
        diagonals = {(a, a): totals for a, totals in enumerate(self.within_panel)}
        for panel, by_cell in zip(self.panels, self.with_strip, strict=True):
            place(list(panel.columns), self.strip_columns, panel.coding.T @ by_cell.T)
        for (a, b), totals in (diagonals | self.between).items():
            left, right = self.panels[a], self.panels[b]
            if self._same_cells(a, b):
                block = (left.coding.T @ (right.coding * totals[:, None])).toarray()
            else:
                block = left.coding.T @ totals.reshape(left.coding.shape[0], -1) @ right.coding
            place(list(left.columns), list(right.columns), block)
        return out


def _product(a: Floats | None, b: Floats | None) -> Floats | None:
    """a * b, where None stands for ones."""
    return b if a is None else a if b is None else a * b


def _add_by_cell(totals: Floats, cells: Ints, values: Floats | None) -> None:
    if len(totals) <= len(cells):
        totals += np.bincount(cells, values, len(totals))
    else:
        np.add.at(totals, cells, 1.0 if values is None else values)
