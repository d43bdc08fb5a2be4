"""The search over subsets of terms. It knows only their labels, their margins and a scorer."""

from collections.abc import Sequence
from itertools import combinations
from math import comb, inf
from typing import NamedTuple

from lmkit.core.contract import Subset
from lmkit.errors import DataError
from lmkit.validation.scorers import Scorer

_FEW_SUBSETS, MOST_SUBSETS = 1024, 50_000


class Move(NamedTuple):
    action: str  # "add", "drop", "start", or "subset" in an exhaustive search
    term: str
    terms: Subset  # where it leads
    loss: float = inf
    rank: float | None = None


class Step(NamedTuple):
    candidates: list[Move]  # best first
    taken: Move | None


class Search:
    """`margins` has every term, in formula order, with the terms that must be in before it."""

    def __init__(
        self,
        margins: dict[str, set[str]],
        keep: Sequence[str],
        scorer: Scorer,
        max_terms: int | None,
    ) -> None:
        self._margins = margins
        self._keep = set(keep)
        self._scorer = scorer
        self._max_terms = max_terms

    def greedy(self, start: Subset, direction: str) -> tuple[Move, list[Step]]:
        """The scored start, and the steps from it."""
        first = current = self._scored(start, [Move("start", "", start)])[0]
        if first.loss == inf:
            raise DataError(
                "the start fits every row exactly, so it cannot be scored. "
                "Go forward, from fewer terms."
            )
        steps, best_by_size = list[Step](), {len(start): first.loss}
        seen = {frozenset(start)}
        while moves := self._moves(current.terms, direction):
            ranked = _best_first(self._scored(current.terms, moves))
            fresh = [move for move in ranked if frozenset(move.terms) not in seen]
            taken = self._choose(current, fresh, direction, best_by_size)
            steps.append(Step(ranked, taken))
            if taken is None:
                break
            seen.add(frozenset(taken.terms))
            current, size = taken, len(taken.terms)
            best_by_size[size] = min(best_by_size.get(size, inf), taken.loss)
        return first, steps

    def _moves(self, terms: Subset, direction: str) -> list[Move]:
        held, moves = set(terms), []
        needed = self._keep.union(*(self._margins[term] for term in terms))
        can_add = direction != "backward" and (
            self._max_terms is None or len(terms) < self._max_terms
        )
        for term, margins in self._margins.items():
            if term in held and term not in needed and direction != "forward":
                place = terms.index(term)
                moves.append(Move("drop", term, terms[:place] + terms[place + 1 :]))
            elif term not in held and can_add and margins <= held:
                moves.append(Move("add", term, (*terms, term)))
        return moves

    def _choose(
        self, current: Move, ranked: list[Move], direction: str, best_by_size: dict[int, float]
    ) -> Move | None:
        # As in R, a term that adds no column leaves at once, the last first, and never joins.
        if current.rank is not None:
            drops = (m for m in ranked if m.action == "drop" and m.rank == current.rank)
            if idle := [move for move in drops if move.loss < current.loss + 1e-6]:
                return max(idle, key=lambda move: list(self._margins).index(move.term))
            ranked = [move for move in ranked if move.rank != current.rank]
        ranked = [move for move in ranked if move.loss < inf]
        if self._max_terms is None:
            if not ranked:
                return None
            best = ranked[0]
            # Between equals, the smaller model is the better.
            is_free_drop = (
                best.action == "drop"
                and current.rank is None
                and not _beats(current.loss, best.loss)
            )
            return best if is_free_drop or _beats(best.loss, current.loss) else None
        # Run on to max_terms, and step back only to a subset that is the best of its size so far.
        for move in ranked:
            is_onward = move.action == "add" or direction == "backward"
            if is_onward or _beats(
                move.loss, min(current.loss, best_by_size.get(len(move.terms), inf))
            ):
                return move
        return None

    def exhaustive(self, start: Subset) -> tuple[Move, list[Step]]:
        """A step for each size, whose candidates are all its subsets, or of very many the best."""
        free = [term for term in self._margins if term not in start]
        most = (
            len(free) if self._max_terms is None else min(self._max_terms - len(start), len(free))
        )
        count, best = sum(comb(len(free), size) for size in range(most + 1)), None
        if count > (_FEW_SUBSETS if self._scorer.is_shortlist_exact else MOST_SUBSETS):
            best = self._scorer.shortlist(free, self._margins, most)
        if best is None and count > MOST_SUBSETS:
            shown = (
                f"{count:,}" if count < 10**15 else f"over 10^{int(count.bit_length() * 0.301) - 1}"
            )
            raise DataError(
                f"an exhaustive search has {shown} subsets, past the limit of {MOST_SUBSETS:,}. "
                "Only an lm of up to 40 terms, with no aliased columns, can pass over most of "
                "them. Lower max_terms, or use direction='forward'."
            )
        steps = []
        for size in range(1, most + 1):
            choices = combinations(free, size) if best is None else [best[size - 1]]
            moves = [
                Move("subset", " + ".join(terms), terms)
                for terms in ((*start, *added) for added in choices)
                if all(self._margins[term].issubset(terms) for term in terms)
            ]
            ranked = _best_first(self._scored(start, moves))
            steps.append(Step(ranked, ranked[0]))
        return self._scored(start, [Move("start", "", start)])[0], steps

    def best(self, first: Move, steps: list[Step], direction: str) -> Move:
        """Where the search ends or, if it was made to run on, its best and then smallest point."""
        points = [first, *(step.taken for step in steps if step.taken)]
        if self._max_terms is None and direction != "exhaustive":
            return points[-1]
        allowed = [p for p in points if self._max_terms is None or len(p.terms) <= self._max_terms]
        return _best_first(sorted(allowed, key=lambda point: len(point.terms)))[0]

    def _scored(self, current: Subset, moves: list[Move]) -> list[Move]:
        scores = self._scorer.losses(current, [move.terms for move in moves])
        return [Move(*move[:3], *score) for move, score in zip(moves, scores, strict=True)]


def _beats(loss: float, other: float) -> bool:
    """Whether `loss` is lower than `other` by more than rounding."""
    return loss < other - 1e-11 * abs(loss)


def _best_first(moves: list[Move]) -> list[Move]:
    """Sorted by loss. The first of those that tie with the best, to rounding, leads."""
    ranked = sorted(moves, key=lambda move: move.loss)
    leader = next(move for move in moves if not _beats(ranked[0].loss, move.loss))
    return [leader, *(move for move in ranked if move is not leader)]
