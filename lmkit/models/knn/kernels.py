"""The compiled loops of the neighbour search. `neighbours` explains them."""

from math import sqrt
from typing import Any

import numpy as np

from lmkit.arrays import EPSILON, AnyArray, Floats, Ints
from lmkit.compiled import compiled, compiled_with_cost, inlined

FAR = 1e300
_LEAF = 24


@compiled
def find_distinct(bits: AnyArray, tags: Ints) -> tuple[Ints, Ints]:
    """The first of each set of rows with equal bits and tag, and each row's set, by hashing."""
    n, width = bits.shape
    size = 1 << (int(np.log2(n + 1)) + 2)
    slots, firsts, sets = np.full(size, -1, np.int32), np.empty(n, np.intp), np.empty(n, np.intp)
    count = 0
    for row in range(n):
        code = np.uint64(tags[row])
        for j in range(width):
            code ^= bits[row, j]
            code = (code ^ (code >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        slot = int(code >> np.uint64(33)) & (size - 1)
        while slots[slot] >= 0:
            other = firsts[slots[slot]]
            is_same = tags[other] == tags[row]
            for j in range(width):
                is_same &= bits[other, j] == bits[row, j]
            if is_same:
                break
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot], firsts[count] = count, row
            count += 1
        sets[row] = slots[slot]
    return firsts[:count], sets


@compiled
def build_tree(points: Floats, caps: Floats) -> tuple[Ints, Ints, Floats]:
    """Reorder `points` into a k-d tree. Gives their old places, and each node's span and box.

    A span is (first point, end, first child or 0). A node splits its widest side at the mean.
    """
    n, width = points.shape
    order = np.arange(n)
    spans, boxes = np.zeros((n // 4 + 3, 3), np.intp), np.empty((n // 4 + 3, 2, width))
    spans[0, 1], n_nodes, node = n, 1, 0
    while node < n_nodes:
        first, end = spans[node, 0], spans[node, 1]
        side, widest, middle = 0, 0.0, 0.0
        for j in range(width):
            low, high, total = FAR, -FAR, 0.0
            for i in range(first, end):
                low = min(low, points[i, j])
                high = max(high, points[i, j])
                total += points[i, j]
            boxes[node, 0, j], boxes[node, 1, j] = low, high
            if min((high - low) ** 2, caps[j]) > widest:
                side, widest, middle = j, min((high - low) ** 2, caps[j]), total / (end - first)
        if end - first > _LEAF and widest > 0 and n_nodes + 2 <= len(spans):
            split = first
            for i in range(first, end):  # with no branch, since it could not be predicted
                is_low = points[i, side] < middle
                for j in range(width):
                    points[i, j], points[split, j] = points[split, j], points[i, j]
                order[i], order[split] = order[split], order[i]
                split += is_low
            if first < split < end:
                spans[node, 2] = n_nodes
                spans[n_nodes, 0], spans[n_nodes, 1] = first, split
                spans[n_nodes + 1, 0], spans[n_nodes + 1, 1] = split, end
                n_nodes += 2
        node += 1
    return order, spans[:n_nodes], boxes[:n_nodes]


@inlined
def _square(points: Floats, i: int, queries: Floats, q: int, caps: Floats, axis: int) -> float:
    j = np.uintp(axis)  # an unsigned index needs no test of its sign
    square: float = min((points[i, j] - queries[q, j]) ** 2, caps[j])
    return square


@inlined
def _square_distance(points: Floats, i: int, queries: Floats, q: int, caps: Floats) -> float:
    """The square distance, in four running sums so that the additions can overlap."""
    a = b = c = d = 0.0
    whole = len(caps) // 4 * 4
    for j in range(0, whole, 4):
        a += _square(points, i, queries, q, caps, j)
        b += _square(points, i, queries, q, caps, j + 1)
        c += _square(points, i, queries, q, caps, j + 2)
        d += _square(points, i, queries, q, caps, j + 3)
    for j in range(whole, len(caps)):
        a += _square(points, i, queries, q, caps, j)
    return (a + b) + (c + d)


@inlined
def _square_distance_to_box(
    boxes: Floats, node: int, queries: Floats, q: int, caps: Floats
) -> float:
    total = 0.0
    for j in range(len(caps)):
        outside = max(boxes[node, 0, j] - queries[q, j], queries[q, j] - boxes[node, 1, j], 0.0)
        total += min(outside * outside, caps[j])
    return total


@inlined
def _rounding(queries: Floats, q: int) -> float:
    """How far the rounding in coordinates of this size can move a distance."""
    total = 0.0
    for j in range(queries.shape[1]):
        total += queries[q, j] ** 2
    return 8 * EPSILON * sqrt(total)


@inlined
def _radius(square: float, rounding: float) -> float:
    """The largest square distance that equals this one, to rounding."""
    return (sqrt(square) * (1 + 1e-12) + rounding) ** 2


@inlined
def _admit(
    square: float,
    point: int,
    squares: Floats,
    found: Ints,
    held: int,
    rows: float,
    radius: float,
    counts: Floats,
    k: int,
    rounding: float,
) -> tuple[int, float, float]:
    """Put a point in the sorted list, and drop those now beyond the radius of the k-th row.

    Gives how many points and rows the list then holds, and its radius.
    """
    place = held
    while place and squares[place - 1] > square:
        squares[place], found[place] = squares[place - 1], found[place - 1]
        place -= 1
    squares[place], found[place] = square, point
    held, rows = held + 1, rows + counts[point]
    if rows < k or place >= k:  # a tie behind the k-th point moves nothing
        return held, rows, radius
    last, within = held - 1, rows
    while within - counts[found[last]] >= k:
        within -= counts[found[last]]
        last -= 1
    radius = _radius(squares[last], rounding)
    while squares[held - 1] > radius:
        held -= 1
        rows -= counts[found[held]]
    return held, rows, radius


@inlined
def _tally(
    out: Floats,
    q: int,
    squares: Floats,
    found: Ints,
    held: int,
    ballots: Any,
    ks: Ints,
    rounding: float,
) -> None:
    """For each k, add up the ballots within its radius. The last slot counts the rows."""
    counts, slots, amounts = ballots
    taken, rows, kth, before_kth = 0, 0.0, 0, 0.0
    for a in range(len(ks)):
        if a:
            for slot in range(out.shape[2]):
                out[q, a, slot] = out[q, a - 1, slot]
        while before_kth + counts[found[kth]] < ks[a]:
            kth, before_kth = kth + 1, before_kth + counts[found[kth]]
        radius = _radius(squares[kth], rounding)
        while taken < held and squares[taken] <= radius:
            point = found[taken]
            out[q, a, slots[point]] += amounts[point]
            taken, rows = taken + 1, rows + counts[point]
        out[q, a, -1] = rows


@compiled_with_cost(lambda points, *rest: len(rest[-3]) * min(points.size, 2000))
def search_tree(
    points: Floats,
    caps: Floats,
    spans: Ints,
    boxes: Floats,
    ballots: Any,
    queries: Floats,
    ks: Ints,
    out: Floats,
) -> int:
    """Tally each query's neighbours in `out`. Gives the number of distances that it took."""
    squares, found = np.empty(len(points) + 1), np.empty(len(points) + 1, np.intp)
    # A stack of nodes to visit, with the square distance to each one's box.
    nodes, bounds = np.empty(len(spans) + 1, np.intp), np.empty(len(spans) + 1)
    counts, k, work = ballots[0], ks[-1], 0
    for q in range(len(queries)):
        held, rows, radius, rounding = 0, 0.0, np.inf, _rounding(queries, q)
        nodes[0], bounds[0], pending = 0, 0.0, 1
        while pending:
            pending -= 1
            node = nodes[pending]
            if bounds[pending] > radius:
                continue
            child = spans[node, 2]
            if child:
                left = _square_distance_to_box(boxes, child, queries, q, caps)
                right = _square_distance_to_box(boxes, child + 1, queries, q, caps)
                nodes[pending], bounds[pending] = child + (left <= right), max(left, right)
                nodes[pending + 1], bounds[pending + 1] = child + (left > right), min(left, right)
                pending, work = pending + 2, work + 4
                continue
            work += spans[node, 1] - spans[node, 0]
            for i in range(spans[node, 0], spans[node, 1]):
                square = _square_distance(points, i, queries, q, caps)
                if square <= radius:
                    held, rows, radius = _admit(
                        square, i, squares, found, held, rows, radius, counts, k, rounding
                    )
        _tally(out, q, squares, found, held, ballots, ks, rounding)
    return work


@compiled
def search_estimates(
    points: Floats,
    caps: Floats,
    cosines: AnyArray,
    lengths: Floats,
    own_lengths: Floats,
    slack: float,
    ballots: Any,
    queries: Floats,
    ks: Ints,
    out: Floats,
) -> None:
    """As `search_tree`, given each pair's cosine about some centre, to within `slack`."""
    squares, found = np.empty(max(len(points), ks[-1]) + 1), np.empty(len(points) + 1, np.intp)
    counts, k, longest, bounds = ballots[0], ks[-1], lengths.max(), np.empty(len(points))
    for q in range(len(queries)):
        own = own_lengths[q]
        for i in range(len(points)):
            both = lengths[i] * lengths[i] + own * own
            bounds[i] = both * (1 - slack) - 2 * own * lengths[i] * cosines[q, i]
        # The k least bounds, raised by the most that they can be short, give a first radius.
        squares[:k] = FAR
        for i in range(len(points)):
            bound, place = bounds[i], k - 1
            if bound < squares[place]:
                while place and squares[place - 1] > bound:
                    squares[place] = squares[place - 1]
                    place -= 1
                squares[place] = bound
        held, rows, rounding = 0, 0.0, _rounding(queries, q)
        first_radius = _radius(squares[k - 1] + 2 * slack * (longest**2 + own**2), rounding)
        radius = first_radius
        for i in range(len(points)):
            if bounds[i] > radius:
                continue
            square = _square_distance(points, i, queries, q, caps)
            if square <= radius:
                held, rows, radius = _admit(
                    square, i, squares, found, held, rows, radius, counts, k, rounding
                )
                radius = min(radius, first_radius)
        _tally(out, q, squares, found, held, ballots, ks, rounding)
