"""The rules on other variables that best mimic a split, for the rows that lack its value.

A surrogate is judged on the rows that the split could place. One that it cannot place itself
counts against it. It must agree more often than sending every row with the majority would, and
by more than one stray row: at least two must go each way.
"""

import numpy as np

from lmkit.arrays import AnyArray, Floats, Ints
from lmkit.compiled import compiled, inlined
from lmkit.models.tree.cart.lines import between, differ, known_stop, row_of
from lmkit.models.tree.cart.nodes import LEFT, NOWHERE, RIGHT
from lmkit.models.tree.cart.splits import BEATS


@inlined
def _tally(entries: Ints, sides: AnyArray, weights: Floats) -> tuple[float, float, int, int]:
    """The weights that go left and right, and the rows."""
    left, right, n_left, n_right = 0.0, 0.0, 0, 0
    for entry in entries:
        side = sides[row_of(entry)]
        weight = weights[row_of(entry)] if len(weights) else 1.0
        left, right = left + weight * (side == LEFT), right + weight * (side == RIGHT)
        n_left, n_right = n_left + (side == LEFT), n_right + (side == RIGHT)
    return left, right, n_left, n_right


@compiled
def tally_sides(line: Ints, spans: Ints, sides: AnyArray, weights: Floats) -> Floats:
    """For each node, the weights that its split sends left and right."""
    tallies = np.empty((len(spans), 2))
    for node in range(len(spans)):
        left, right, _, _ = _tally(line[spans[node, 0] : spans[node, 1]], sides, weights)
        tallies[node, 0], tallies[node, 1] = left, right
    return tallies


@compiled
def find_surrogates(
    first: int,
    last: int,
    lines: Ints,
    x: Floats,
    n_levels: Ints,
    spans: Ints,
    sides: AnyArray,
    weights: Floats,
    tallies: Floats,
    found: AnyArray,
    seen: Ints,
) -> None:
    """Fill `found` by variable and node, where there is a surrogate."""
    for variable in range(first, last):
        line = lines[variable]
        for node in range(len(spans)):
            start, end = spans[node]
            stop, rule = known_stop(line, start, end), found[variable, node]
            own, left, right = line[start:stop], tallies[node, 0], tallies[node, 1]
            if stop == start or not differ(own[0], own[-1]):
                continue
            if n_levels[variable]:
                rule["start"] = variable * len(line) + start
                agreed, count = _mimic_by_levels(
                    own, x[variable], sides, weights, right >= left, seen[rule["start"] :]
                )
                rule["stop"] = rule["start"] + count
            else:
                left_unknown, right_unknown, _, _ = _tally(line[stop:end], sides, weights)
                agreed, place, rule["below"] = _mimic_by_cut(
                    own, sides, weights, left - left_unknown, right - right_unknown
                )
                rule["cut"], rule["leeway"] = between(x[variable], own[place], own[place + 1])
            if agreed > max(left, right) * BEATS:
                rule["variable"], rule["worth"] = variable, agreed / (left + right)
                rule["adjusted"] = (agreed - max(left, right)) / min(left, right)


@inlined
def _mimic_by_cut(
    line: Ints, sides: AnyArray, weights: Floats, left: float, right: float
) -> tuple[float, int, int]:
    """The weight that agrees, the last place below the cut, and where those rows go."""
    first, last = _second_placed(line, sides), len(line) - 1 - _second_placed(line[::-1], sides)
    best, place, below, balance = max(left, right), 0, LEFT, 0.0
    bar = best * BEATS
    for i in range(last):
        row = row_of(line[i])
        balance += sides[row] * (weights[row] if len(weights) else 1.0)
        agreed = max(right - balance, left + balance)
        if agreed > bar and i >= first and differ(line[i], line[i + 1]):
            best, bar, place = agreed, agreed * BEATS, i
            below = LEFT if right - balance > left + balance else RIGHT
    return best * (place > 0), place, below


@inlined
def _second_placed(line: Ints, sides: AnyArray) -> int:
    """Where the second row that has a side stands."""
    count = 0
    for i in range(len(line)):
        count += sides[row_of(line[i])] != NOWHERE
        if count == 2:
            return i
    return len(line)


@inlined
def _mimic_by_levels(
    line: Ints, codes: Floats, sides: AnyArray, weights: Floats, leans_right: bool, seen: Ints
) -> tuple[float, int]:
    """The weight that agrees, and the number of levels, whose sides go in `seen`."""
    agreed, count, start, n_missed = 0.0, 0, 0, 0
    for stop in range(1, len(line) + 1):
        if stop < len(line) and not differ(line[start], line[stop]):
            continue
        left, right, n_left, n_right = _tally(line[start:stop], sides, weights)
        if n_left + n_right:
            goes_right = right > left * BEATS or (leans_right and right * BEATS >= left)
            seen[count] = 2 * int(codes[row_of(line[start])]) + goes_right
            agreed, count = agreed + max(left, right), count + 1
            n_missed += n_left if goes_right else n_right
        start = stop
    return agreed * (n_missed > 1), count
