"""Growing trees, a level at a time. Large levels share their variables out among threads.

Several trees can grow at once, each on its own stretch of the rows. Small folds do, since a
level's cost is then all in the calls.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lmkit.arrays import AnyArray, Floats, Ints
from lmkit.compiled import compiled
from lmkit.models.tree.cart.lines import add_ranks, mark_sides, part, place_missing
from lmkit.models.tree.cart.nodes import MOST_SURROGATES, RULE, Nodes
from lmkit.models.tree.cart.splits import BEATS, Response, find_splits, sum_nodes
from lmkit.models.tree.cart.surrogates import find_surrogates, tally_sides
from lmkit.threads import in_threads

WORTH_THREADS = 200_000  # entries
_MOST_TASKS = 16
_NONE = np.empty(0)


class Limits(NamedTuple):
    min_split: int
    min_leaf: int
    max_depth: int


class Sample(NamedTuple):
    """`x` has a line for each variable: numbers, or a factor's codes, with NaN for missing."""

    x: Floats
    n_levels: Ints  # 0 for a variable that is cut
    y: Floats  # numbers, or the codes of classes
    weights: Floats | None
    costs: Floats | None  # what a misclassified unit of each class loses


def grow(sample: Sample, ends: Ints, limits: Limits, price_for: Callable[[float], float]) -> Nodes:
    """A tree on each stretch of rows. `ends` are where the stretches meet, from 0 to the last.

    `price_for` gives the least that a split must save, from the first root's risk. A branch ends
    where it could not pay for itself.
    """
    spans = np.array([ends[:-1], ends[1:]]).T.copy()
    grower, room = _Grower(sample, spans), np.full(len(spans), np.inf)
    levels, n_nodes, price = [], 0, 0.0
    for depth in range(limits.max_depth + 1):
        sums, totals, risks = grower.summarise(spans)
        sizes, n_nodes = spans[:, 1] - spans[:, 0], n_nodes + len(spans)
        price = price if depth else price_for(risks[0])
        lefts = np.zeros(len(spans), np.intp)
        levels.append((lefts, sizes, sums, risks))
        # No branch saves more than its top's risk, and each split on the way down has its price.
        room = np.minimum(room, risks) - price
        (tried,) = ((room > 0) & (sizes >= limits.min_split)).nonzero()
        if depth == limits.max_depth or not len(tried):
            break
        is_split, spans = grower.split(spans[tried], totals[tried], risks[tried], limits.min_leaf)
        if not len(spans):
            break
        lefts[tried[is_split]] = np.arange(n_nodes, n_nodes + len(spans), 2)
        room = room[tried[is_split]].repeat(2)
    lefts, sizes, sums, risks = map(np.concatenate, zip(*levels, strict=True))
    rules = np.zeros((len(lefts), 1 + MOST_SURROGATES), RULE)
    rules[lefts > 0] = np.frombuffer(b"".join(grower.rules), RULE).reshape(-1, rules.shape[1])
    return Nodes(lefts, sizes, sums, risks, rules, grower.pool)


class _Grower:
    """The working arrays, and the steps that each level takes."""

    def __init__(self, sample: Sample, spans: Ints) -> None:
        x, _, y, _, costs = self.sample = sample
        self.lines, self.n_rows = np.empty(x.shape, np.int64), len(y)
        self.weights = weights = _NONE if sample.weights is None else sample.weights
        self.sides = np.empty(len(y), np.int8)
        self.rules: list[bytes] = []  # NumPy is slow to join arrays of records
        self.pool = np.empty(0, np.int32)
        self.seen = np.empty(x.size, np.int32)  # only the factors' pages are ever touched
        channels = (_NONE if costs is None else y).astype(np.int16)
        if costs is not None and (costs != 1).any():
            # Gini knows no losses, so they act as priors do (Therneau and Atkinson, 3.2.2).
            weights = costs[channels] * (1.0 if sample.weights is None else weights)
        amounts = weights.copy() if len(weights) else np.ones(len(y))
        width = 1 if costs is None or len(costs) == 2 else len(costs)
        self.response = Response(amounts, channels, weights, width)

        def sort(first: int, last: int) -> None:
            for start, stop in spans.tolist():
                block = slice(first, last), slice(start, stop)
                np.add(x[block].argsort(), start, out=self.lines[block])
            add_ranks(self.lines[first:last], x[first:last])

        self._share_out(sort)

    def summarise(self, spans: Ints) -> tuple[Floats, Floats, Floats]:
        """Each node's sums, the totals of its channels, and its risk."""
        _, _, y, _, costs = self.sample
        n_classes = 0 if costs is None else len(costs)
        sums, totals, squares = sum_nodes(
            self.lines[0], spans, y, self.weights, n_classes, self.response
        )
        return sums, totals, squares if costs is None else np.sort(sums * costs)[:, :-1].sum(axis=1)

    def split(self, spans: Ints, totals: Floats, risks: Floats, min_leaf: int) -> tuple[Any, Ints]:
        """Which of these nodes have a split, and their children's stretches of the lines."""
        lines, x, sides = self.lines, self.sample.x, self.sides
        self.n_rows = _count_rows(spans)
        rules = np.zeros((len(spans), 1 + MOST_SURROGATES), RULE)
        found = self._search(find_splits, spans, self.response, totals, min_leaf)
        self.pool = _choose(found, rules, 0, 1, self.seen, self.pool)
        is_split = rules["worth"][:, 0] > 1e-14 * risks
        rules, spans = rules.compress(is_split, axis=0), spans[is_split]

        mark_sides(lines, x, spans, rules, self.pool, sides)
        tallies = tally_sides(lines[0], spans, sides, self.weights)
        found = self._search(find_surrogates, spans, sides, self.weights, tallies)
        self.pool = _choose(found, rules, 1, rules.shape[1], self.seen, self.pool)
        place_missing(lines, x, spans, rules, self.pool, sides, tallies)
        self.rules.append(rules.tobytes())
        return is_split, self._share_out(lambda a, b: part(lines[a:b], spans, sides))[0]

    def _search(self, kernel: Callable[..., None], spans: Ints, *more: object) -> AnyArray:
        """A rule for each variable and node."""
        found = np.zeros((len(self.lines), len(spans)), RULE)
        data = self.lines, self.sample.x, self.sample.n_levels, spans, *more, found, self.seen
        self._share_out(lambda first, last: kernel(first, last, *data))
        return found

    def _share_out(self, work: Callable[[int, int], Any]) -> list[Any]:
        """`work` takes a range of the variables."""
        count = len(self.lines)
        if count * self.n_rows < WORTH_THREADS:
            return [work(0, count)]
        step = -(-count // _MOST_TASKS)
        return in_threads(lambda a: work(a, min(a + step, count)), range(0, count, step))


def _count_rows(spans: Ints) -> int:
    starts, stops = spans.sum(axis=0).tolist()
    return int(stops - starts)


@compiled
def _choose(
    found: AnyArray, rules: AnyArray, first: int, last: int, seen: Ints, pool: Ints
) -> Ints:
    """Fill these places of each node's rules with the best on variables that it has not used.

    Between equals, the earlier variable wins. Their levels move from `seen` to a longer pool.
    """
    size = len(pool)
    for node in range(len(rules)):
        for place in range(first, last):
            if place:
                found[rules[node, place - 1]["variable"], node]["worth"] = 0
            rule = rules[node, place]
            for variable in range(len(found)):
                if found[variable, node]["worth"] > rule["worth"] * BEATS:
                    rules[node, place] = found[variable, node]
            size += rule["stop"] - rule["start"]
    longer, size = np.empty(size, np.int32), len(pool)
    for i in range(size):
        longer[i] = pool[i]
    for node in range(len(rules)):
        for rule in rules[node, first:last]:
            for i in range(rule["start"], rule["stop"]):
                longer[size + i - rule["start"]] = seen[i]
            rule["start"], rule["stop"] = size, size + rule["stop"] - rule["start"]
            size = rule["stop"]
    return longer
