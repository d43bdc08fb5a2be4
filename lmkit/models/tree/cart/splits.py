"""The best split of each node on each variable.

Squared error and the Gini index are one criterion, since Gini is the squared error of the class
indicators. Call each indicator, or the response, a channel. If a node of weight W has the total
T[c] in channel c, and the left side has V and L[c], then the split gains

    sum over c of (L[c] - V T[c] / W)^2  W / (V (W - V)).

Two classes need only one channel, for the other would gain as much again. Rows that lack the
variable are left out of all these sums.

With one channel, the best subset of a factor's levels is a cut in the order of their means
(Breiman et al., section 9.4). With more there is no such order, so every subset is tried if the
levels are few. Otherwise each large class gives an order to cut, and the levels are sorted again
along the difference between the two sides for as long as that gains.
"""

from typing import NamedTuple

import numpy as np

from lmkit.arrays import AnyArray, Floats, Ints, Mask
from lmkit.compiled import compiled, compiled_with_cost, inlined
from lmkit.models.tree.cart.lines import between, differ, known_stop, row_of
from lmkit.models.tree.cart.nodes import LEFT, RIGHT

BEATS = 1 + 1e-10  # a gain must pass another by more than rounding
MOST_EXHAUSTED = 18  # levels
_MOST_STARTS = 16


class Response(NamedTuple):
    """Each row adds its amount to its channel. Empty arrays mean channel 0, and a weight of 1."""

    amounts: Floats
    channels: Ints
    weights: Floats
    n_channels: int


@inlined
def _gain(
    lefts: Floats, weight: float, totals: Floats, whole: float, width: int
) -> tuple[float, float]:
    """The gain, and a number that is negative if the left side has the lower mean."""
    share, squares, lean = weight / whole, 0.0, 0.0
    for c in range(width):
        excess = lefts[c] - share * totals[c]
        squares += excess * excess
        lean += (c + 1) * excess
    return squares / (share * (whole - weight)), lean


@compiled
def find_splits(
    first: int,
    last: int,
    lines: Ints,
    x: Floats,
    n_levels: Ints,
    spans: Ints,
    response: Response,
    node_totals: Floats,
    min_leaf: int,
    found: AnyArray,
    seen: Ints,
) -> None:
    """Fill `found` by variable and node. `node_totals` has each channel, and then the weight."""
    amounts, channels, weights, width = response
    totals, lefts = np.empty(width), np.empty(width)
    for variable in range(first, last):
        line = lines[variable]
        for node in range(len(spans)):
            start, end = spans[node]
            stop, rule = known_stop(line, start, end), found[variable, node]
            if stop - start < 2 * min_leaf or not differ(line[start], line[stop - 1]):
                continue
            rule["variable"] = variable
            if n_levels[variable]:
                rule["start"] = variable * len(line) + start
                own = seen[rule["start"] :]
                rule["worth"], count = _best_subset(
                    line[start:stop], x[variable], n_levels[variable], response, min_leaf, own
                )
                rule["stop"] = rule["start"] + count
                continue
            for c in range(width):
                totals[c], lefts[c] = node_totals[node, c], 0.0
            whole = node_totals[node, width]
            for entry in line[stop:end]:
                row = row_of(entry)
                totals[channels[row] if width > 1 else 0] -= amounts[row]
                whole -= weights[row] if len(weights) else 1.0
            own, weight, best, place, lean = line[start:stop], 0.0, 0.0, 0, 0.0
            for i in range(len(own) - min_leaf):
                row = row_of(own[i])
                lefts[channels[row] if width > 1 else 0] += amounts[row]
                weight += weights[row] if len(weights) else 1.0
                if differ(own[i], own[i + 1]) and i + 1 >= min_leaf:
                    gain, its_lean = _gain(lefts, weight, totals, whole, width)
                    if best * BEATS < gain < np.inf:
                        best, place, lean = gain, i, its_lean
            rule["worth"], rule["below"] = best, LEFT if lean < 0 else RIGHT
            rule["cut"], rule["leeway"] = between(x[variable], own[place], own[place + 1])


@compiled
def _best_subset(
    line: Ints, codes: Floats, n_levels: int, response: Response, min_leaf: int, seen: Ints
) -> tuple[float, int]:
    """The gain and the number of levels here, whose sides go in `seen` as a pool has them."""
    amounts, channels, weights, width = response
    # For each level: its channels, its weight and its rows.
    cells, totals = np.zeros((min(n_levels, len(line)), width + 2)), np.zeros(width + 2)
    level = -1
    for i in range(len(line)):
        row = row_of(line[i])
        if i == 0 or differ(line[i - 1], line[i]):
            level += 1
            seen[level] = 2 * int(codes[row])
        cells[level, channels[row] if width > 1 else 0] += amounts[row]
        cells[level, width] += weights[row] if len(weights) else 1.0
        cells[level, width + 1] += 1
    cells = cells[: level + 1]
    for cell in cells:
        _add(totals, cell, 1.0)
    is_in = np.zeros(len(cells), np.bool_)
    if width > 1 and len(cells) <= MOST_EXHAUSTED:
        _try_all(cells, totals, min_leaf, is_in)
    else:
        _try_orders(cells, totals, min_leaf, is_in)
    inside = _sum_of(cells, is_in)
    if not inside[-1]:
        return 0.0, 0
    gain, lean = _gain(inside, inside[width], totals, totals[width], width)
    for level in range(len(cells)):
        seen[level] += is_in[level] != (lean < 0)
    return gain, len(cells)


@inlined
def _add(sums: Floats, cell: Floats, sign: float) -> None:
    for c in range(len(sums)):
        sums[c] += sign * cell[c]


@inlined
def _sum_of(cells: Floats, is_in: Mask) -> Floats:
    sums = np.zeros(cells.shape[1])
    for level in range(len(cells)):
        _add(sums, cells[level], 1.0 * is_in[level])
    return sums


@inlined
def _allowed_gain(inside: Floats, totals: Floats, min_leaf: int) -> float:
    if min(inside[-1], totals[-1] - inside[-1]) < min_leaf:
        return 0.0
    gain = _gain(inside, inside[-2], totals, totals[-2], len(totals) - 2)[0]
    return gain if gain < np.inf else 0.0


@compiled_with_cost(lambda cells, *_: 2 ** len(cells) * cells.shape[1] / 2)
def _try_all(cells: Floats, totals: Floats, min_leaf: int, is_in: Mask) -> None:
    """In the order of a Gray code, where each subset is the last with one level moved."""
    inside, best, chosen = np.zeros(len(totals)), 0.0, 0
    for step in range(1, 1 << (len(cells) - 1)):
        subset, moved = step ^ (step >> 1), 0
        while not step >> moved & 1:
            moved += 1
        _add(inside, cells[moved], 1.0 if subset >> moved & 1 else -1.0)
        gain = _allowed_gain(inside, totals, min_leaf)
        if gain > best * BEATS:
            best, chosen = gain, subset
    for level in range(len(cells)):
        is_in[level] = chosen >> level & 1


@compiled
def _try_orders(cells: Floats, totals: Floats, min_leaf: int, is_in: Mask) -> None:
    width, best = len(totals) - 2, 0.0
    for first in np.argsort(-totals[:width], kind="mergesort")[:_MOST_STARTS]:
        direction, reached = np.zeros(width), 0.0
        direction[first] = 1.0
        while True:
            order = _order_along(cells, direction)
            inside, gain, count = np.zeros(width + 2), reached, 0
            for place in range(len(cells) - 1):
                _add(inside, cells[order[place]], 1.0)
                candidate = _allowed_gain(inside, totals, min_leaf)
                if candidate > gain * BEATS:
                    gain, count = candidate, place + 1
                    for c in range(width):
                        direction[c] = inside[c] - inside[width] * totals[c] / totals[width]
            if gain > best * BEATS:
                best = gain
                for place in range(len(cells)):
                    is_in[order[place]] = place < count
            if width == 1 or not count:
                break
            reached = gain


@inlined
def _order_along(cells: Floats, direction: Floats) -> Ints:
    """Levels whose means differ only by rounding keep their own order."""
    means, largest = np.zeros(len(cells)), 1e-300
    for level in range(len(cells)):
        for c in range(len(direction)):
            means[level] += direction[c] * cells[level, c] / cells[level, -2]
        largest = max(largest, abs(means[level]))
    for level in range(len(cells)):
        means[level] = np.rint(means[level] / largest * 1e11)
    return np.argsort(means, kind="mergesort")


@compiled
def sum_nodes(
    line: Ints, spans: Ints, y: Floats, weights: Floats, n_classes: int, response: Response
) -> tuple[Floats, Floats, Floats]:
    """Each node's sums as `Nodes` has them, its channels' totals, and its sum of squares.

    One channel's amounts are set to be about the node's mean, so that no digits cancel.
    """
    amounts, channels, split_weights, width = response
    sums = np.zeros((len(spans), max(n_classes, 2)))
    totals, squares = np.zeros((len(spans), width + 1)), np.zeros(len(spans))
    for node in range(len(spans)):
        own = line[spans[node, 0] : spans[node, 1]]
        origin, whole, moment = y[row_of(own[0])], 0.0, 0.0
        for entry in own:
            row = row_of(entry)
            weight = split_weights[row] if len(split_weights) else 1.0
            whole += weight
            moment += weight * (y[row] - origin)
            if n_classes:
                sums[node, int(y[row])] += weights[row] if len(weights) else 1.0
        for entry in own:
            row = row_of(entry)
            if width == 1:
                error = y[row] - origin - moment / whole
                amounts[row] = error * (split_weights[row] if len(split_weights) else 1.0)
                squares[node] += amounts[row] * error
            totals[node, channels[row] if width > 1 else 0] += amounts[row]
        totals[node, width] = whole
        if not n_classes:
            sums[node, 0], sums[node, 1] = whole, origin + moment / whole
    return sums, totals, squares
