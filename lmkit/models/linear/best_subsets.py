"""The best subset of each size, by branch and bound, after Furnival and Wilson.

A node has decided the first few terms, and stands for the fit that has all the others too. Leaving
a term out can only raise the sum of squares, so that fit bounds all the subsets below it. To lose m
more terms, it must rise by at least the m-th smallest of their own rises. A node is dropped when
that bound cannot beat the best subset known at any size that it could reach.

A node holds the inverse cross-products C of the undecided columns, and their coefficients b.
Leaving out column j adds b[j]^2 / C[j, j] to the sum of squares, and is one step of elimination on
both. Nodes of one depth have one shape, so they are worked on in batches. The strongest terms go
first.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints, Mask
from lmkit.linalg.least_squares import Solution

MOST_TERMS = 40
_BATCH = 2000


class _Nodes(NamedTuple):
    inverse: Floats
    coef: Floats
    rss: Floats
    members: Mask  # the terms in the node's own fit

    def take(self, rows: Mask | slice) -> _Nodes:
        return _Nodes(*(values[rows] for values in self))  # type: ignore[arg-type]

    def past(self, width: int) -> _Nodes:
        return self._replace(inverse=self.inverse[:, width:, width:], coef=self.coef[:, width:])

    def without(self, term: int, width: int) -> _Nodes:
        """These nodes with the term left out. It must be the first undecided term."""
        inverse, coef, rss, _ = self
        members = self.members.copy()
        members[:, term] = False
        for _ in range(width):
            shares = inverse[:, 1:, 0] / inverse[:, :1, 0]
            rss, coef = rss + coef[:, 0] ** 2 / inverse[:, 0, 0], coef[:, 1:] - shares * coef[:, :1]
            inverse = inverse[:, 1:, 1:] - shares[:, :, None] * inverse[:, None, 0, 1:]
        return _Nodes(inverse, coef, rss, members)


@np.errstate(divide="ignore")  # a perfect fit scores minus infinity
def best_subsets(
    solution: Solution,
    spans: Sequence[range],
    margins: Sequence[Sequence[int]],
    charge: float,
    most: int,
) -> list[list[int]]:
    """For 1 to `most` of these terms, those with the least log(rss) + `charge` for each column.

    A term needs its `margins`. Any other columns of the fit, which must have full rank, stay in.
    """
    basis, count = solution.basis, len(spans)
    root, coef = basis.whitener * basis.norms[:, None], solution.shifted_coef * basis.norms
    inverse = root @ root.T
    order = _backward_order(inverse, coef, spans)
    columns, widths = [j for i in order for j in spans[i]], np.array([len(spans[i]) for i in order])
    needs = np.array([[k in margins[i] for k in order] for i in order])
    rss = max(solution.rss, 1e-20 * float(solution.effects @ solution.effects))
    start = _Nodes(
        inverse[np.ix_(columns, columns)][None],
        coef[columns][None],
        np.array([rss]),
        np.ones((1, count), bool),
    )
    search = _Search(widths, needs, charge, most)
    search.run(start)
    return [sorted(order[i] for i in np.flatnonzero(own)) for own in search.members[1 : most + 1]]


def _backward_order(inverse: Floats, coef: Floats, spans: Sequence[range]) -> list[int]:
    """The terms from strongest to weakest: the reverse of the order of backward elimination."""
    left, order = list(range(len(spans))), list[int]()
    while left:
        rises = [
            coef[own] @ np.linalg.solve(inverse[np.ix_(own, own)], coef[own])
            for own in (spans[i] for i in left)
        ]
        order.insert(0, left.pop(int(np.argmin(rises))))
        shares = np.linalg.solve(inverse[np.ix_(own := spans[order[0]], own)], inverse[own]).T
        inverse, coef = inverse - shares @ inverse[own], coef - shares @ coef[own]
    return order


class _Search:
    def __init__(self, widths: Ints, needs: Mask, charge: float, most: int) -> None:
        self.widths, self.needs, self.charge = widths, needs, charge
        count = len(widths)
        self.best = np.where(np.arange(2 * count + 1) <= most, np.inf, -np.inf)
        self.members = np.zeros((count + 1, count), bool)

    def run(self, start: _Nodes) -> None:
        self._note(start)
        for size in range(len(self.widths)):  # the first terms alone give each size a good bound
            nodes = start.past(int(self.widths[:size].sum()))
            for term in range(size, len(self.widths)):
                nodes = nodes.without(term, self.widths[term])
            self._note(nodes)
        pending = [(0, start)]
        while pending:
            depth, nodes = pending.pop()
            fewer = nodes.without(depth, self.widths[depth])
            self._note(fewer)
            if depth + 1 < len(self.widths):
                both = [
                    own.take(self._can_win(own, depth + 1))
                    for own in (nodes.past(self.widths[depth]), fewer)
                ]
                nodes = _Nodes(*map(np.concatenate, zip(*both, strict=True)))
                pending += [
                    (depth + 1, nodes.take(slice(i, i + _BATCH)))
                    for i in range(0, len(nodes.rss), _BATCH)
                ][::-1]

    def _lacks_margins(self, members: Mask, decided: int) -> Mask:
        if not self.needs.any():
            return np.zeros(len(members), bool)
        return np.asarray((members[:, :decided] @ self.needs[:decided] > members).any(axis=1))

    def _note(self, nodes: _Nodes) -> None:
        sizes = nodes.members.sum(axis=1)
        scores = np.log(nodes.rss) + self.charge * (nodes.members @ self.widths)
        better = (scores < self.best[sizes]) & ~self._lacks_margins(nodes.members, len(self.widths))
        for i in np.flatnonzero(better):
            if scores[i] < self.best[sizes[i]]:
                self.best[sizes[i]], self.members[sizes[i]] = scores[i], nodes.members[i]

    def _can_win(self, nodes: _Nodes, decided: int) -> Mask:
        """Which nodes could beat the best subset of some size that they can still reach."""
        widths, chosen = self.widths[decided:], nodes.members[:, :decided]
        by_column = nodes.coef**2 / np.einsum("njj->nj", nodes.inverse)
        by_term = np.maximum.reduceat(by_column, np.cumsum(widths) - widths, axis=1)
        rises = -np.sort(-by_term, axis=1)
        fewest_added = np.cumsum(np.append(0, np.sort(widths)))[:-1]
        fewest = (chosen @ self.widths[:decided])[:, None] + fewest_added
        bounds = np.log(nodes.rss[:, None] + rises) + self.charge * fewest
        rivals = self.best[chosen.sum(axis=1)[:, None] + np.arange(len(widths))]
        found: Mask = (bounds < rivals).any(axis=1) & ~self._lacks_margins(nodes.members, decided)
        return found
