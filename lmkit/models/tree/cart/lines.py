"""Each variable's rows in the order of its values, kept so within every node.

A line is sorted once. An entry holds a row's number in its low half, and the rank of its value
in the high half, so a scan sees ties without touching the data. Missing values rank last. A node
owns the same stretch of every line, and a split parts that stretch without disturbing its order.
"""

import numpy as np

from lmkit.arrays import AnyArray, Floats, Ints
from lmkit.compiled import compiled, inlined
from lmkit.models.tree.cart.nodes import LEFT, NOWHERE, RIGHT, side_by_rules

_MISSING = (2**31 - 1) << 32


@inlined
def row_of(entry: int) -> int:
    return np.uint32(entry)  # type: ignore[return-value]


@inlined
def differ(entry: int, other: int) -> bool:
    return entry >> 32 != other >> 32


@inlined
def known_stop(line: Ints, start: int, stop: int) -> int:
    """Where the missing values of a stretch begin."""
    while stop > start and line[stop - 1] >= _MISSING:
        stop -= 1
    return stop


@inlined
def between(x: Floats, low: int, high: int) -> tuple[float, float]:
    """The cut between two entries' values, and its leeway. Halfway can round to the lower."""
    below, above = x[row_of(low)], x[row_of(high)]
    return (below + above) / 2 if (below + above) / 2 > below else above, (above - below) / 2


@compiled
def add_ranks(lines: Ints, x: Floats) -> None:
    """Turn sorted row numbers into entries."""
    for variable in range(len(lines)):
        line, values, rank, last = lines[variable], x[variable], 0, -np.inf
        for i in range(len(line)):
            value = values[line[i]]
            rank += value != last
            line[i] |= _MISSING if np.isnan(value) else rank << 32
            last = value


@compiled
def mark_sides(
    lines: Ints, x: Floats, spans: Ints, rules: AnyArray, pool: Ints, sides: AnyArray
) -> None:
    """Note each row's side under its node's split, which is NOWHERE if it lacks the value."""
    for node in range(len(spans)):
        line = lines[rules[node, 0]["variable"]]
        for i in range(spans[node, 0], spans[node, 1]):
            row = row_of(line[i])
            if i == spans[node, 0] or differ(line[i - 1], line[i]):
                side = side_by_rules(x, row, rules, node, pool)
            sides[row] = side


@compiled
def place_missing(
    lines: Ints,
    x: Floats,
    spans: Ints,
    rules: AnyArray,
    pool: Ints,
    sides: AnyArray,
    tallies: Floats,
) -> None:
    """Send the rows that lack their split's value by its surrogates, or with the majority."""
    for node in range(len(spans)):
        line, stop = lines[rules[node, 0]["variable"]], spans[node, 1]
        majority = np.sign(tallies[node, 1] - tallies[node, 0])
        for i in range(known_stop(line, spans[node, 0], stop), stop):
            side = side_by_rules(x, row_of(line[i]), rules, node, pool)
            sides[row_of(line[i])] = majority if side == NOWHERE else side


@compiled
def part(lines: Ints, spans: Ints, sides: AnyArray) -> Ints:
    """Put each node's left rows before its right ones, and give the children's stretches."""
    children = np.empty((2 * len(spans), 2), np.intp)
    waiting = np.empty(lines.shape[1] + 1, np.int64)
    for line in lines:
        for node in range(len(spans)):
            start, stop = spans[node]
            own, n_left, n_right = line[start:stop], np.uintp(0), np.uintp(0)
            for entry in own:  # both writes are made, since a branch could not be predicted
                side = sides[row_of(entry)]
                own[n_left] = waiting[n_right] = entry
                n_left += np.uintp(side == LEFT)
                n_right += np.uintp(side == RIGHT)
            for i in range(n_right):
                own[n_left + i] = waiting[i]
            children[2 * node, 0] = start
            children[2 * node, 1] = children[2 * node + 1, 0] = start + n_left
            children[2 * node + 1, 1] = start + n_left + n_right
    return children
