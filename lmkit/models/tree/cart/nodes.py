"""A tree as arrays, and how its rules send a row down it."""

from typing import Any, NamedTuple

import numpy as np

from lmkit.arrays import AnyArray, Floats, Ints, Mask
from lmkit.compiled import compiled, inlined

LEFT, NOWHERE, RIGHT = -1, 0, 1
MOST_SURROGATES = 5
_ROWS_IN_STEP = 256

RULE = np.dtype(
    [
        ("variable", np.int32),
        ("below", np.int32),  # where a number under the cut goes; NOWHERE for a factor
        ("cut", np.float64),
        ("leeway", np.float64),  # how far the cut could move, with every row on its side still
        ("start", np.int64),  # a factor's stretch of the pool
        ("stop", np.int64),
        ("worth", np.float64),  # a split's gain, or a surrogate's agreement; 0 for no rule
        ("adjusted", np.float64),  # the share of the majority's mistakes that a surrogate corrects
    ]
)


class Nodes(NamedTuple):
    """Level by level, from the root or roots, with each right child just after its sibling."""

    lefts: Ints  # each node's left child, or 0
    sizes: Ints  # in rows
    sums: Floats  # the weight of each class, or the whole weight and the mean
    risks: Floats  # the loss of stopping at the node
    rules: AnyArray  # the split, and then its surrogates, best first
    pool: Ints  # for each level that a rule has seen, in order: twice its code, plus 1 for right

    @property
    def parents(self) -> Ints:
        """A root counts as its own."""
        splits = self.lefts.nonzero()[0]
        return np.concatenate([np.arange(len(self.lefts) - 2 * len(splits)), splits.repeat(2)])

    @property
    def numbers(self) -> Ints:
        """The root is 1, and the children of k are 2k and 2k + 1."""
        numbers, level = np.ones(len(self.lefts), np.int64), np.zeros(1, np.intp)
        while len(level := level[self.lefts[level] > 0]):
            lefts = self.lefts[level]
            numbers[lefts], numbers[lefts + 1] = 2 * numbers[level], 2 * numbers[level] + 1
            level = np.append(lefts, lefts + 1)
        return numbers

    @property
    def depths(self) -> Ints:
        return np.searchsorted(2 ** np.arange(1, 63), self.numbers, "right")

    def is_sound(self) -> bool:
        count, splits = len(self.lefts), self.lefts.nonzero()[0]
        if not (self.rules.dtype == RULE and self.rules.shape == (count, 1 + MOST_SURROGATES)):
            return False
        rules = self.rules[(self.rules["worth"] != 0) & (self.rules["below"] == NOWHERE)]
        return bool(
            self.sizes.shape == self.risks.shape == self.lefts.shape
            and np.array_equal(self.lefts[splits], np.arange(1, count, 2))
            and count == 2 * len(splits) + 1
            and (self.lefts[splits] > splits).all()
            and ((rules["start"] >= 0) & (rules["start"] < rules["stop"])).all()
            and (rules["stop"] <= len(self.pool)).all()
        )

    def depth_first(self) -> Ints:
        """Each node, then its left branch, then its right."""
        depths = self.depths
        return np.argsort(self.numbers << (depths[-1] - depths), kind="stable")

    def levels_sent(self, rule: Any, side: int) -> Ints:
        seen = self.pool[rule["start"] : rule["stop"]]
        codes: Ints = seen[seen % 2 == (side == RIGHT)] // 2
        return codes

    def keeping(self, is_split: Mask) -> tuple[Nodes, Ints]:
        """The subtree with these splits, and where its nodes stand in this one."""
        parents = self.parents
        is_kept = is_split[parents] | (parents == np.arange(len(parents)))
        kept = is_kept.nonzero()[0]
        lefts = ((is_kept.cumsum()[self.lefts] - 1) * is_split)[kept]
        own = (self.sizes[kept], self.sums[kept], self.risks[kept], self.rules.take(kept, axis=0))
        return Nodes(lefts, *own, self.pool), kept

    def descend(self, x: Floats, at: Ints) -> None:
        """Move each row from its node in `at` to where it ends. `x` has a line a variable."""
        _descend(x, self.lefts, self.sizes, self.rules, self.pool, at)


@inlined
def padded(price: Any, root_risk: float) -> Any:
    """What a saving must pass to beat this price by more than rounding."""
    return price * (1 + 1e-10) + 1e-14 * root_risk


@inlined
def _side_of_cut(x: Floats, row: int, rule: Any) -> int:
    """NOWHERE for a missing value, and for a factor's rule."""
    value = x[np.uint32(rule["variable"]), row]
    side: int = rule["below"] * (int(value < rule["cut"]) - int(value >= rule["cut"]))
    return side


@inlined
def side_by_rules(x: Floats, row: int, rules: AnyArray, node: int, pool: Ints) -> int:
    """Where the first of a node's rules that knows the row's value sends it."""
    side, place = NOWHERE, 0
    while side == NOWHERE and place <= MOST_SURROGATES and rules[node, place]["worth"]:
        rule, place = rules[node, place], place + 1
        value = x[rule["variable"], row]
        if rule["below"] != NOWHERE:
            side = _side_of_cut(x, row, rule)
        elif not np.isnan(value):
            low, count, key = rule["start"], rule["stop"] - rule["start"], 2 * int(value) + 1
            while count > 1:
                low += count // 2 * (pool[low + count // 2] <= key)
                count -= count // 2
            side = int(pool[low] == key) - int(pool[low] == key - 1)
    return side


@compiled
def _descend(x: Floats, lefts: Ints, sizes: Ints, rules: AnyArray, pool: Ints, at: Ints) -> None:
    """Some rows take a step each in turn, so that the processor never waits for one of them."""
    moving = np.empty(_ROWS_IN_STEP, np.uint32)
    for start in range(0, len(at), _ROWS_IN_STEP):
        count = 0
        for row in range(start, min(start + _ROWS_IN_STEP, len(at))):
            moving[count] = row
            count += lefts[at[row]] > 0
        while count:
            rows, count = moving[:count], 0
            for row in rows:
                node: Any = np.uint32(at[row])  # an unsigned index needs no test of its sign
                left, side = lefts[node], _side_of_cut(x, row, rules[node, 0])
                if side == NOWHERE:
                    side = side_by_rules(x, row, rules, node, pool)
                    side = side or np.sign(sizes[left + 1] - sizes[left])
                    if side == NOWHERE:  # there is no majority to follow
                        continue
                at[row] = child = left + (side == RIGHT)
                moving[count] = row
                count += lefts[np.uint32(child)] > 0
