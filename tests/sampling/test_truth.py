"""Each design's default test, bootstrap and folds against a known truth, in short runs."""

import pytest

from tests.sampling import simulations

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::lmkit.FitWarning")]


@pytest.mark.parametrize("design", simulations.DESIGNS)
def test_default_test_keeps_its_level(design):
    model = simulations.DESIGNS[design][1][0]
    p_values = simulations.simulate_estimates(design, model, 250).p_value
    assert len(p_values) == 250
    assert 0.005 < (p_values < 0.05).mean() <= 0.075 + 2 * (0.075 * 0.925 / 250) ** 0.5


@pytest.mark.parametrize(
    "design",
    ["12 clusters", "crossed, 30 by 15", "series of 100, rho 0.5", "panel", "counts", "survey"],
)
def test_bootstrap_and_folds_match_the_truth(design):
    spread = simulations.simulate_estimates(design, "lm", 1000).estimate.std()
    assert simulations.measure_bootstrap_error(design, "lm", 40, 200) == pytest.approx(
        spread, rel=0.2
    )
    assert simulations.measure_optimism(design, "lm", 60) > 0.96
