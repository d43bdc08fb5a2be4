import numpy as np
import pytest
from scipy.stats import studentized_range

from lmkit.distributions import Simultaneous


@pytest.mark.parametrize("df", [1, 3, 20, 5000, np.inf])
@pytest.mark.parametrize("n_means", [2, 5, 300])
def test_tukey_against_scipys_adaptive_integral(n_means, df):
    statistics = np.array([0, -0.4, 2.1, 3.3, 5.0, np.nan])
    expected = studentized_range.sf(np.abs(statistics) * 2**0.5, n_means, df)
    family = Simultaneous.tukey(n_means)
    np.testing.assert_allclose(family.p_values(statistics, df), expected, rtol=1e-8, atol=1e-10)
    tail = studentized_range.sf(family.critical_value(0.9, df) * 2**0.5, n_means, df)
    assert tail == pytest.approx(0.1, rel=1e-5)


@pytest.mark.parametrize("sizes", [(5, 5, 5), (30, 4, 9, 12, 2), (2, 40, 40, 9)])
def test_dunnett_against_simulated_means(sizes, rng):
    variances = 1 / np.array(sizes)
    means = rng.normal(size=(400_000, len(sizes))) * variances**0.5
    covariance = variances[0] + np.diag(variances[1:])
    largest = np.abs((means[:, 1:] - means[:, :1]) / covariance.diagonal() ** 0.5).max(axis=1)
    largest /= np.sqrt(rng.chisquare(7, len(means)) / 7)
    family, statistics = Simultaneous.dunnett(covariance), np.array([1.0, 3.0])
    expected = (largest[:, None] > statistics).mean(axis=0)
    np.testing.assert_allclose(family.p_values(statistics, 7), expected, rtol=0.02)
    assert np.mean(largest > family.critical_value(0.95, 7)) == pytest.approx(0.05, abs=0.001)
