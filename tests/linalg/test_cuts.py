"""The cut searches against brute force, on scores full of ties."""

from itertools import combinations_with_replacement, product

import numpy as np
import pytest

from lmkit.validation.cuts import Band, loss_curve


@pytest.mark.parametrize("seed", range(200))
def test_no_cut_or_pair_of_cuts_does_better(seed):
    rng = np.random.default_rng(seed)
    scores, classes = rng.integers(12, size=14) ** 2 / 100, rng.integers(2, size=14)
    costs = rng.choice([0.1, 0.3, 1.0], 2)

    def loss(band):
        return round(costs[classes[band.classify(scores) != classes]].sum(), 9)

    distinct = np.unique(scores)
    middles = (distinct[1:] + distinct[:-1]) / 2
    gaps = {-np.inf: 0, **dict(zip(middles, np.diff(distinct), strict=True)), np.inf: 0}
    curve = loss_curve(scores, classes, costs)
    best = curve.best_cut()
    assert (loss(best), -gaps[best.lower]) == min((loss(Band(cut)), -gaps[cut]) for cut in gaps)
    pairs = product(combinations_with_replacement(gaps, 2), (0, 1))
    assert loss(curve.best_band()) == min(loss(Band(*pair, inside)) for pair, inside in pairs)
