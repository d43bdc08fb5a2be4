import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import lmkit as lk
from lmkit.errors import held_warnings
from lmkit.models.glm import negative_binomial
from lmkit.models.regression import families
from tests.reference import assert_close, case_name, from_r, r_data

R = from_r("categorical")
nb = partial(lk.glm, family="negative_binomial")


@pytest.mark.parametrize("case", R["negative_binomial"], ids=case_name)
def test_it_is_glm_nb(case):
    data = r_data(case["data"])
    fit = nb(case["formula"], data, link=case["link"], weights=case["weights"] or None)
    assert fit.coef.index.tolist() == case["names"]
    assert_close(fit.coef, case["coef"], 1e-6, 1e-7)
    for name in ("se", "theta", "theta_se", "deviance", "null_deviance", "aic", "bic"):
        assert_close(getattr(fit, name), case[name], 1e-6)
    assert_close(lk.anova(fit).deviance, case["sequential"], 1e-6)
    assert_close(fit.update(vcov="HC0").se, case["robust"], 1e-6)
    clustered = fit.update(cluster=np.arange(1, len(data) + 1) % 31, vcov="HC0")
    assert_close(clustered.se, case["clustered"], 1e-6)
    lines = str(fit.summary()).split("\n\nNotes:")[0].splitlines()[3:]
    found, expected = (
        [line.rstrip() for line in some if "Fisher" not in line]
        for some in (lines, case["printed"])
    )
    assert found == expected


def test_models_are_compared_with_theta_estimated_again():
    larger = nb("Days ~ Sex + Age + Eth + Lrn", r_data("quine"))
    table = lk.anova(larger.update(". ~ Eth"), larger)
    assert table.statistic.iloc[1] == pytest.approx(R["studies"]["nested"])
    assert lk.step(larger).terms == R["studies"]["quine"]


def test_a_given_theta_is_kept_and_costs_no_parameter():
    free = nb("Days ~ Eth + Age", r_data("quine"))
    fixed = pickle.loads(pickle.dumps(free.update(theta=free.theta)))
    assert_close(fixed.coef, free.coef)
    assert fixed.aic == pytest.approx(free.aic - 2)
    assert_close(fixed.to_statsmodels().bse, free.se, 1e-6)
    for options in ({"theta": -1}, {"theta": 2, "family": "poisson"}, {"penalty": "ridge"}):
        with pytest.raises(lk.DataError, match="theta"):
            free.update(**options)


def test_no_overdispersion_gives_the_poisson_fit(rng):
    data = {"x": (x := rng.normal(size=200)), "y": rng.binomial(8, 1 / (1 + np.exp(-x)))}
    with pytest.warns(lk.FitWarning, match="this is the Poisson fit"):
        fit = nb("y ~ x", data)
    assert fit.theta == np.inf
    pd.testing.assert_frame_equal(fit.tidy(), lk.glm("y ~ x", data, family="poisson").tidy())
    assert "theta is infinite" in str(fit.summary())


def test_a_count_that_dwarfs_the_rest_does_not_hide_overdispersion():
    """The Poisson fit is a local maximum here. The expected values are glm.nb's."""
    data = {
        "x": [1.4, 14.32, 0.37, 0.2, 2.84, 2.65, 0.58, 0.92],
        "b": [1, 0, 0, 1, 0, 0, 1, 0],
        "y": [15, 12366, 6, 7, 119, 32, 6, 7],
    }
    fit = nb("y ~ x + b", data)
    assert_close([fit.theta, fit.loglik], [3.42770165, -35.35365122], 1e-6)
    assert_close(fit.coef, [2.43100478, 0.50365034, -0.61992525], 1e-6)


@pytest.mark.parametrize("seed", [62, 194, 227])
def test_a_long_tail_reaches_the_maximum(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=150)
    y = rng.poisson(rng.gamma(0.03, 100 * np.exp(x.clip(max=8))))

    def misfit(at):
        shares = 1 / (1 + np.exp(at[0] + at[1] * x - at[2]))
        return -stats.nbinom.logpmf(y, np.exp(at[2]), shares).sum()

    best = optimize.minimize(misfit, [5, 0, 0], method="Nelder-Mead", tol=1e-9)
    fit = nb("y ~ x", {"x": x, "y": y})
    assert_close([*fit.coef, np.log(fit.theta)], best.x, 1e-4)


def test_check_points_from_the_poisson_to_it():
    poisson = lk.glm("Days ~ Eth + Age", r_data("quine"), family="poisson")
    assert "family='negative_binomial'" in lk.check(poisson).table.next_step["overdispersion"]


def counts(n, theta, rng, mean=2.0):
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": rng.poisson(rng.gamma(theta, mean * np.exp(x / 2) / theta))})


@pytest.mark.parametrize("theta", [0.05, 2, 100])
def test_a_large_fit_and_its_partitions_give_the_plain_answer(theta, rng, tmp_path, monkeypatch):
    (data := counts(40_000, theta, rng)).to_parquet(tmp_path / "d.parquet")
    fits = [nb("y ~ x", source) for source in (data, lk.scan(tmp_path))]
    monkeypatch.setattr(negative_binomial, "_rough_fit", lambda _: None)
    plain = nb("y ~ x", data)
    for fit in fits:
        for name in ("coef", "se", "theta", "theta_se", "aic"):
            assert_close(getattr(fit, name), getattr(plain, name), 1e-6)


@pytest.mark.parametrize(("theta", "mean"), [(0.2, 1), (2, 5), (1e6, 3), (50, 1e6)])
@pytest.mark.slow
def test_it_converges_and_its_intervals_cover(theta, mean, rng):
    """At 95%, more than 13 misses in 100 runs come once in 2,000 times."""
    with held_warnings():
        fits = [nb("y ~ x", counts(150, theta, rng, mean)) for _ in range(100)]
    assert all(fit.converged for fit in fits)
    assert sum(abs(fit.coef["x"] - 0.5) > 1.96 * fit.se["x"] for fit in fits) <= 13


def test_the_deviance_keeps_its_digits_at_a_huge_mean():
    found = families.negative_binomial(1.0).unit_deviance(np.array([3.0]), np.array([1e18]))
    assert_close(found, [2 * (3 * np.log(3 / 1e18) - 4 * np.log(4 / 1e18))])


def test_nested_fits_show_the_likelihoods_that_are_tested():
    small = lk.glm("Days ~ Eth", r_data("quine"), family="negative_binomial")
    large = small.update(". ~ . + Age")
    table = lk.anova(small, large)
    assert_close(table["theta"], [small.theta, large.theta])
    assert_close(2 * table["loglik"].diff().iloc[1], table["statistic"].iloc[1])
