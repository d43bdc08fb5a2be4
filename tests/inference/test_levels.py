"""Tests and intervals under a true null. benchmarks/levels.py has the long runs."""

import pytest

from tests.inference import simulations


@pytest.mark.parametrize(
    ("simulation", "runs", "arguments"),
    [
        (simulations.clustered, 150, (8, True)),
        (simulations.clustered, 100, (15, False)),
        (simulations.clustered, 100, (60, True)),
        (simulations.clustered, 80, (9, False, "binomial")),
        (simulations.clustered, 80, (9, True, "poisson")),
        (simulations.unclustered, 60, ("binomial", 0.05, 300)),
        (simulations.unclustered, 60, ("poisson", 0.4, 60)),
        (simulations.two_way, 300, (60,)),
        (simulations.sequential, 300, ("HAC", 4)),
        (simulations.sequential, 300, ("HC1", 4)),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
@pytest.mark.slow
def test_a_true_null_is_seldom_rejected(simulation, runs, arguments):
    rates = simulations.rates(simulation, runs, *arguments)
    assert 0.01 < rates.mean() <= 0.08
    assert rates.max() <= 0.08 + 2 * (0.08 * 0.92 / runs) ** 0.5  # the error of so few runs
