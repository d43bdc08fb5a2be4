"""What whole studies need, beyond any one call."""

import numpy as np
import pytest

import lmkit as lk
from tests.reference import assert_close, r_data


def test_a_rate_with_its_exposure_as_weights_is_a_count():
    claims = r_data("Insurance")
    by_offset = lk.glm("Claims ~ Age + offset(log(Holders))", claims, family="poisson")
    by_weight = lk.glm("Claims / Holders ~ Age", claims, family="poisson", weights="Holders")
    assert_close(by_weight.se, by_offset.se)
    bounds = by_offset.tidy(level=0.9)[["ratio_lower", "ratio_upper"]]
    assert_close(bounds, np.exp(by_offset.confint(0.9)))


def test_fractional_weights_on_classes_are_sampling_weights(made_up):
    fit = lk.glm("l ~ x", made_up, family="binomial", weights="z")
    assert_close(fit.se, fit.update(vcov="HC0").se * (240 / 239) ** 0.5)
    with pytest.warns(lk.FitWarning, match="survey's, give weight_type='sampling'"):
        fit.update(weight_type="precision")


def test_ridge_regression(made_up):
    fit = lk.glm("y ~ x + z", made_up, family="gaussian", penalty="ridge", strength=0.5)
    x = made_up[["x", "z"]] - made_up[["x", "z"]].mean()
    penalty = 0.5 * np.diag((x**2).sum())
    assert_close(fit.coef[1:], np.linalg.solve(x.T @ x + penalty, x.T @ made_up.y))
    assert "NA" not in str(fit.update(strength=None).summary())


def test_a_switch_shows_its_difference_and_no_slope(made_up):
    result = lk.effects(
        lk.glm("s ~ on + x", made_up.assign(on=made_up.l * 1), family="poisson"), "on"
    )
    assert result.pairs.estimate[0] == pytest.approx(result.table.fit[0] - result.table.fit[1])
    assert "slope" not in str(result)


def test_check_names_separation(made_up):
    with pytest.warns(lk.FitWarning, match="separation"):
        fit = lk.glm("I(l | a == 'a1') ~ a + x", made_up, family="binomial")
    assert lk.check(fit).table.statistic["separation"] == (made_up.a == "a1").sum()


def test_a_sum_of_columns_is_a_perfect_fit(rng):
    parts = rng.integers(1000, size=(3, 20_000)) / 7
    data = {"y": parts.sum(axis=0).round(11), "a": parts[0], "b": parts[1], "None": parts[2]}
    fit = lk.lm("y ~ .", data)
    assert "The fit is perfect" in str(fit.summary())
    assert fit.coef.index[-1] == "None"


@pytest.mark.parametrize("link", ["identity", "inverse", "log"])
def test_a_ridge_does_not_depend_on_the_unit_of_the_response(link, cars):
    options = {"family": "gamma", "link": link, "penalty": "ridge"}
    dollars, millions = (
        lk.glm(f"Price / {unit} ~ Weight + HP", cars, **options) for unit in (1, 1e6)
    )
    assert_close(dollars.fitted / 1e6, millions.fitted, rtol=1e-6)
    with pytest.raises(lk.DataError, match="penalised"):
        lk.anova(dollars.update(". ~ HP"), dollars)


def test_a_factor_is_compared_before_a_switch(made_up):
    fit = lk.lm("y ~ on + a", made_up.assign(on=made_up.l * 1))
    assert lk.effects(fit, "on", "a").pairs.contrast[0] == "a1 - a2"


def test_a_factor_beside_its_own_recoding_keeps_names_apart(made_up):
    assert list(lk.lm("y ~ b + C(b)", made_up).coef.index) == ["(Intercept)", "bb2", "C(b)b2"]
