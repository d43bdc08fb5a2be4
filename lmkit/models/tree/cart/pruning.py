"""Cost-complexity pruning, and its cross-validation.

At a price p for each split, a branch is worth keeping if it saves more than p times its number of
splits. A node's complexity is the price at which it goes: what its branch saves per split, once
the parts that go sooner are off, and never more than its parent's.

Breiman's weakest link looks for those parts at any depth. The complexities that rpart prints are
those of one pass from the leaves up, where a node sheds only whole child branches that are weaker
than itself. They are the ones computed here. The two agree unless a weak twig hangs on a strong
child, or a child has shed what its parent would have kept.
"""

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.compiled import compiled
from lmkit.design.decision import most_likely
from lmkit.models.tree.cart.growing import Limits, Sample, grow
from lmkit.models.tree.cart.nodes import Nodes, padded


@compiled
def complexities(lefts: Ints, risks: Floats, price: float) -> Floats:
    """Each node's complexity, or 0 for a leaf and for a split below the root not worth `price`."""
    found, kept_risks, n_splits = np.zeros(len(lefts)), risks.copy(), np.zeros(len(lefts))
    for node in range(len(lefts) - 1, -1, -1):
        left = lefts[node]
        if not left:
            continue
        risk = kept_risks[left] + kept_risks[left + 1]
        count = 1 + n_splits[left] + n_splits[left + 1]
        weaker = left + (found[left + 1] <= found[left])
        for child in (weaker, 2 * left + 1 - weaker):
            if (risks[node] - risk) / count > padded(found[child], risks[0]):
                risk, count = risk + risks[child] - kept_risks[child], count - n_splits[child]
        if (risks[node] - risk) / count > padded(price, risks[0]) or node == 0:
            found[node], kept_risks[node] = (risks[node] - risk) / count, risk
            n_splits[node] = count
    for node in range(len(lefts)):
        if lefts[node]:
            for child in (lefts[node], lefts[node] + 1):
                found[child] = min(found[child], found[node])
    return found


def pruned(nodes: Nodes, values: Floats, price: float) -> tuple[Nodes, Floats]:
    """The subtree at this price, and its complexities."""
    is_split = values > padded(price, nodes.risks[0])
    subtree, kept = nodes.keeping(is_split)
    return subtree, (values * is_split)[kept]


def sequence(nodes: Nodes, values: Floats, price: float) -> tuple[Floats, Ints, Floats]:
    """From the root alone to the whole tree: each subtree's least price, splits and risk."""
    splits = np.flatnonzero(values)
    splits = splits[np.argsort(-values[splits])]
    lefts, prices = nodes.lefts[splits], np.append(values[splits], price)
    savings = nodes.risks[splits] - nodes.risks[lefts] - nodes.risks[lefts + 1]
    risks = nodes.risks[0] - np.append(0, np.cumsum(savings))
    counts = np.flatnonzero(np.append(True, prices[:-1] > padded(prices[1:], nodes.risks[0])))
    return prices[counts], counts, risks[counts].clip(0)


def verdicts(nodes: Nodes, costs: Floats | None) -> Floats | Ints:
    """What each node predicts: its mean, or its class of least loss (in a tie, the first)."""
    if costs is None:
        return nodes.sums[:, 1]
    return most_likely(nodes.sums * costs, np.zeros(len(costs)))


def held_out_losses(
    sample: Sample,
    folds: list[Ints],
    training_rows: list[Ints] | None,
    limits: Limits,
    prices: Floats,
    unit: float,
) -> Floats:
    """Grow a tree without each fold, and sum its rows' losses, and the squares, for each subtree.

    A subtree is best between two of `prices`, and is stood for by their geometric mean. A fold's
    training rows are weighted up to the whole, so that a price means the same to every tree.
    """
    x, _, y, _, costs = sample
    weights = np.ones(len(y)) if sample.weights is None else sample.weights
    rows, at = np.concatenate(folds), np.repeat(range(len(folds)), list(map(len, folds)))
    is_training = np.ones((len(folds), len(y)), dtype=bool)
    for mask, indices in zip(is_training, training_rows or (), strict=False):
        mask[:] = np.bincount(indices, minlength=len(y))
    is_training[at, rows] = False
    trees, kept = is_training.nonzero()
    scaled = weights[kept] * (weights.sum() / (is_training @ weights))[trees]
    training = sample._replace(x=x.take(kept, axis=1), y=y[kept], weights=scaled)
    ends = trees.searchsorted(np.arange(len(folds) + 1))
    nodes = grow(training, ends, limits, lambda _: prices[-1])
    nodes, values = pruned(nodes, complexities(nodes.lefts, nodes.risks, prices[-1]), prices[-1])

    # A node is a leaf from the first subtree with its parent's split to the last without its own.
    typical = padded(np.sqrt(prices[:-1]) * np.sqrt(prices[1:]), nodes.risks[0])
    parents, predicted = nodes.parents, verdicts(nodes, costs)
    stops = 1 + np.searchsorted(-typical, -values, "right")
    starts = stops[parents]
    starts[: len(folds)] = 0
    nodes.descend(x.take(rows, axis=1), at)
    until, changes = np.full(len(rows), len(prices)), np.zeros((2, len(prices) + 1))
    while len(rows):
        errors = y[rows] - predicted[at]
        losses = errors**2 if costs is None else (errors != 0) * costs[y[rows].astype(int)]
        losses = losses / unit
        for line, amounts in zip(changes, weights[rows] * [losses, losses**2], strict=True):
            line += np.bincount(starts[at], amounts, len(line))
            line -= np.bincount(until, amounts, len(line))
        rows, at = rows[at >= len(folds)], at[at >= len(folds)]
        until, at = starts[at], parents[at]
    return changes.cumsum(axis=1)[:, :-1]
