"""Defaults that allow for few groups, or for copies of a row."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lmkit as lk
from tests.inference import mixed_simulations as mixed
from tests.inference.simulations import clustered, rates


def test_unequal_clusters_that_are_worth_few_get_cr2(rng):
    def description(sizes, **options):
        g = np.repeat(np.arange(len(sizes)), sizes)
        data = {"g": g, "x": rng.normal(size=len(g)), "y": rng.normal(size=len(g)), "w": 1.05**g}
        return " ".join(str(lk.lm("y ~ x", data, cluster="g", **options).summary()).split())

    assert "(40 clusters, CR2)" in description([100] * 5 + [4] * 35)
    assert "(40 clusters, HC1)" in description([100] * 5 + [4] * 35, vcov="HC1")
    assert "(300 clusters, HC1)" in description([8, 12] * 150)
    assert "(300 clusters, CR2)" in description([400] * 5 + [4] * 295)
    assert "(300 clusters, CR2)" in description([5] * 300, weights="w")


@pytest.mark.slow
def test_thirty_unequal_clusters_keep_the_level():
    assert rates(clustered, 60, 30, False)[["between", "within", "joint"]].mean() < 0.08


def test_glmer_tests_between_few_groups_on_their_number():
    data, eta, rng = mixed.subjects(1, 10, 20, 0.5)
    data = data.assign(y=mixed.draw(rng, 0.8 * eta, "poisson"), z=rng.normal(size=len(data)) + 1e9)
    fit = lk.glmer("y ~ arm * time + z + (time | g)", data, family="poisson")
    table = fit.tidy()
    assert table.df[1:].to_dict() == {"arm": 8, "time": 8, "z": np.inf, "arm:time": 8}
    expected = 2 * stats.t.sf(table.statistic.abs(), table.df)
    assert table.p_value.to_numpy() == pytest.approx(expected)
    assert (fit.test("arm = arm:time = 0").df_resid, fit.test("z").df_resid) == (8, np.inf)
    arm = lk.effects(fit).slopes.iloc[0]
    assert arm.p_value == pytest.approx(2 * stats.t.sf(abs(arm.statistic), 8))
    assert "z value" in str(fit.update("y ~ z + (1 | g)").summary())


def test_glmer_of_few_groups_needs_no_fixed_effects():
    data, eta, rng = mixed.subjects(1, 10, 20, 0.5)
    data["y"] = mixed.draw(rng, eta, "poisson")
    assert lk.glmer("y ~ 0 + (1 | g)", data, family="poisson").coef.empty


def test_a_saved_glmer_keeps_its_degrees_of_freedom(tmp_path):
    data, eta, rng = mixed.subjects(2, 12, 10, 0)
    data["y"] = mixed.draw(rng, eta, "poisson")
    lk.glmer("y ~ arm + time + (1 | g)", data, family="poisson").save(tmp_path / "fit.lmkit")
    assert lk.load_model(tmp_path / "fit.lmkit").tidy().df.tolist() == [10, 10, np.inf]


def test_a_resample_does_not_predict_a_row_from_its_copy(rng):
    """On noise, a copy makes the least smoothing look best."""
    noise = pd.DataFrame(rng.normal(size=(60, 31))).add_prefix("x").assign(y=lambda d: d.x30 > 0)
    near = lk.knn("x30 ~ x0 + x1", noise)
    assert lk.bootstrap(near, lambda m: m.k, n=10).draws.median().item() > 5
    linear = lk.discriminant("y ~ . - x30", noise)
    assert lk.bootstrap(linear, lambda m: m.shrinkage, n=10).draws.median().item() > 1
