import warnings

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close, case_name, from_r, r_data


def market(rng, n=200, strength=1.0):
    z, z2, x, shock, noise = rng.normal(size=(5, n))
    p = strength * (z + z2 / 2) + x / 2 + shock
    columns = {"z": z, "z2": z2, "x": x, "p": p, "y": 2 * p + x + shock + noise / 2}
    return pd.DataFrame(columns | {"firm": np.arange(n) % (n // 4)})


def quietly(formula, data, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lk.FitWarning)
        return lk.iv(formula, data, **options)


@pytest.mark.parametrize("case", from_r("ivreg"), ids=case_name)
def test_it_equals_ivreg(case):
    arguments, weights = (case["formula"], r_data(case["data"])), case["weights"] or None
    model = quietly(*arguments, weights=weights)
    assert model.coef.index.tolist() == case["names"]
    assert_close(model.coef, case["coef"])
    assert_close(model.tidy()["std_error"], case["se"])
    assert_close(quietly(*arguments, weights=weights, vcov="HC1").tidy()["std_error"], case["hc1"])
    assert_close(model.fitted[:6], case["fitted"])
    assert_close(model.r_squared, case["r_squared"])
    assert_close(model.glance()["statistic"].item(), case["wald"])
    assert_close(model.diagnostics["statistic"], case["tests"], 1e-7)


@pytest.mark.parametrize("case", [c for c in from_r("fixest") if c["tests"]], ids=case_name)
def test_diagnostics_equal_those_of_fixest(case):
    model = quietly(case["formula"], r_data(case["data"]), vcov="classical")
    assert_close(model.diagnostics["statistic"], case["tests"], 1e-7)


def test_both_spellings_and_the_dummies_agree():
    data = market(np.random.default_rng(0))
    data.loc[3, "z2"] = np.nan
    first = lk.iv("y ~ p + x + C(firm) | x + z + z2 + C(firm)", data)
    for formula in ("y ~ x + C(firm) | p ~ z + z2", "y ~ x | firm | p ~ z + z2"):
        other = lk.iv(formula, data, vcov="classical")
        assert_close(other.confint(["p", "x"]), first.confint(["p", "x"]))
        assert_close(other.diagnostics["p_value"][:2], first.diagnostics["p_value"][:2])
        assert_close(other.predict(data[["p", "x", "firm"]]), first.predict(data), 1e-8, 1e-9)


@pytest.mark.parametrize("formula", ["y ~ x | p ~ z + z2", "y ~ x | firm | p ~ z + z2"])
@pytest.mark.slow
def test_its_intervals_cover_and_sargan_keeps_its_level(formula):
    rng = np.random.default_rng(1)
    models = [lk.iv(formula, market(rng)) for _ in range(800)]
    assert 0.92 < np.mean([np.prod(m.confint("p").to_numpy() - 2) < 0 for m in models]) < 0.98
    assert 0.025 < np.mean([m.diagnostics["p_value"]["Sargan"] < 0.05 for m in models]) < 0.085


@pytest.mark.slow
def test_a_weak_instrument_warns_and_the_anderson_rubin_set_still_covers():
    rng, covered = np.random.default_rng(2), []
    with pytest.warns(lk.FitWarning, match="weak.*anderson_rubin"):
        lk.iv("y ~ x | p ~ z", market(rng, strength=0.03))
    for _ in range(100):
        model = quietly("y ~ x | p ~ z", market(rng, 60, strength=0.05))
        pieces = model.confint(method="anderson_rubin")
        covered.append(((pieces["lower"] < 2) & (pieces["upper"] > 2)).any())
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("options", [{}, {"vcov": "HC1"}, {"cluster": "firm"}])
def test_the_anderson_rubin_set_ends_where_its_test_rejects(options):
    data = market(np.random.default_rng(3), strength=0.4)
    ends = lk.iv("y ~ x | p ~ z + z2", data, **options).confint(method="anderson_rubin")
    assert ends.shape == (1, 2)
    for end in ends.to_numpy()[0]:
        reduced = lk.lm("y ~ x + z + z2", data.assign(y=data.y - end * data.p), **options)
        assert_close(reduced.test(["z = 0", "z2 = 0"]).p_value, 0.05, 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: lk.iv("y ~ p + x | z", d), "2 endogenous regressors .* only 1 instrument"),
        (lambda d: lk.iv("y ~ x | p ~ I(2 * x)", d), "1 endogenous regressor .* 0 instruments"),
        (lambda d: lk.iv("y ~ x + p | poly(x, 2) + z", d), "give x exactly"),
        (lambda d: lk.iv("y ~ p + x", d), "needs instruments"),
        (lambda d: lk.iv("y ~ x | x + z", d), "none is endogenous"),
        (lambda d: lk.select(lk.iv("y ~ x | p ~ z", d)), "instruments"),
        (lambda d: lk.anova(lk.iv("y ~ p | z", d), lk.iv("y ~ x | p ~ z", d)), "test()"),
    ],
)
def test_refusals_say_what_to_do(call, message):
    with pytest.raises((lk.DataError, lk.FormulaError), match=message):
        call(market(np.random.default_rng(4)))


def test_instruments_are_judged_even_if_the_clusters_are_too_few_to_test_them():
    data = market(np.random.default_rng(5), strength=0).assign(firm=lambda d: d.firm % 3)
    with pytest.warns(lk.FitWarning, match="weak"):
        model = lk.iv("y ~ x | p ~ poly(z, 4)", data, cluster="firm")
    classical = lk.drop1(lk.lm("p ~ x + poly(z, 4)", data))["statistic"].iloc[-1]
    assert f"FLAG weak instruments (F = {classical:.3g}" in " ".join(str(lk.check(model)).split())


@pytest.mark.parametrize("formula", ["y ~ x + f | x + s ~ z", "y ~ f | x ~ x + z"])
def test_an_endogenous_term_is_written_once(made_up, formula):
    with pytest.raises(lk.FormulaError, match="x is endogenous"):
        lk.iv(formula, made_up)
