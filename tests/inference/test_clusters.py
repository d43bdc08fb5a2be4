"""Clustered errors, held to R's clubSandwich and sandwich, and what they cannot test."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lmkit as lk
from lmkit.linalg import matrix
from tests.reference import assert_close, case_name, from_r, r_data

R = from_r("clusters")


def fit_of(case, data, **options):
    options["weights"] = case["weights"] or None
    if not case["family"]:
        return lk.lm(case["formula"], data, **options)
    return lk.glm(case["formula"], data, family=case["family"], link=case["link"], **options)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("case", R["few"], ids=case_name)
def test_cr2_is_that_of_clubsandwich(case, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(matrix, "_SMALL_VALUES", 0)
    fit = fit_of(case, r_data(case["data"]), cluster=case["groups"])
    table, rtol = fit.tidy().dropna(subset="estimate"), 1e-5 if case["data"] == "longley" else 1e-7
    expected = pd.DataFrame({name: case[name] for name in ("se", "df", "p_value")}).dropna()
    assert_close(table.std_error, expected.se, rtol, floor=1e-7)
    is_tested = table.df.notna().to_numpy()
    assert is_tested[-2:].all()
    for name in ("df", "p_value"):
        assert_close(table[name][is_tested], expected[name][is_tested], rtol)
    joint = fit.test(*table.index[-2:])
    if case["joint"]["p_value"]:  # clubSandwich gives NaN for weights with the clusters' dummies
        assert_close(joint[list(case["joint"])], list(case["joint"].values()), rtol)
    assert "CR2), on Satterthwaite's" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("case", R["two_way"], ids=case_name)
def test_two_way_clusters_are_those_of_sandwich(case):
    data, ways = r_data(case["data"]), case["cluster"].split()
    if "Chick" in data:
        data["Chick"] = data.Chick.cat.as_unordered()
    for cluster in (ways, data[ways], [data[way].to_numpy() for way in ways]):
        fit = fit_of(case, data, cluster=cluster, vcov="HC0" if case["family"] else "HC1")
        variances = np.diag(fit.vcov)[fit.coef.notna()]
        assert_close(variances, case["variances"], floor=1e-10)
    assert set(fit.tidy().df.dropna()) == {min(data[way].nunique() for way in ways) - 1}
    assert fit.se[np.diag(fit.vcov) < 0].isna().all()


@pytest.fixture
def panel(rng):
    def make(n_clusters):
        g = np.repeat(np.arange(n_clusters), 6)
        x, z, y = rng.normal(size=(3, n_clusters))[:, g] + rng.normal(size=(3, len(g)))
        return pd.DataFrame(
            {"x": x, "z": z, "y": y, "g": g, "h": np.tile(list("pqr"), 2 * n_clusters)}
        )

    return make


@pytest.mark.parametrize("family", [None, "binomial"])
@pytest.mark.parametrize(("n_clusters", "vcov"), [(200, None), (8, "HC1")])
def test_the_usual_error_is_tested_on_one_less_than_the_clusters(panel, family, n_clusters, vcov):
    data, options = panel(n_clusters), {"cluster": "g", "vcov": vcov}
    if family:
        fit = lk.glm("I(y > 0) ~ x + h", data, family=family, **options)
    else:
        fit = lk.lm("y ~ x + h", data, **options)
    t, joint = stats.t(n_clusters - 1), fit.test("h")
    assert_close(fit.tidy().p_value, 2 * t.sf(np.abs(fit.coef / fit.se)))
    assert_close(fit.confint().upper, fit.coef + t.ppf(0.975) * fit.se)
    assert_close(joint.p_value, stats.f.sf(joint.statistic, 2, n_clusters - 1))
    assert_close(fit.to_statsmodels().pvalues, fit.tidy().p_value, rtol=1e-5)
    assert f"on {n_clusters - 1} degrees" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("n_clusters", [7, 40])
def test_the_degrees_of_freedom_reach_every_test_and_interval(panel, n_clusters):
    fit = lk.lm("y ~ x + h", panel(n_clusters), cluster="g")
    table, joint = fit.tidy(level=0.95), fit.test("h").p_value
    for found in (lk.anova(fit), lk.anova(fit, type=2), lk.anova(fit, type=3), lk.drop1(fit)):
        assert_close(found.loc["h", ["p_value", "df_test"]], [joint, fit.test("h").df_resid])
    assert_close(lk.anova(fit.update(". ~ x"), fit).p_value.iloc[1], joint)
    assert_close(fit.glance().p_value, [fit.test("x, h").p_value])
    ends = ["lower", "upper"]
    assert_close(fit.test("x")[ends], table.loc["x", ends])
    assert_close(lk.effects(fit).slopes[[*ends, "p_value"]], table[[*ends, "p_value"]][1:], 1e-6)
    at_zero = fit.predict({"x": 0, "h": "p"}, interval="confidence")
    assert_close(at_zero[ends], table[ends][:1])


@pytest.mark.parametrize(("n_clusters", "cluster"), [(6, "g"), (45, "g"), (45, ["h", "g"])])
def test_what_clusters_cannot_test_is_missing_with_the_reason(panel, n_clusters, cluster):
    fit = lk.lm("y ~ x + C(g)", panel(n_clusters), cluster=cluster)
    assert fit.tidy().p_value.dropna().index.tolist() == ["x"]
    assert fit.confint().dropna().index.tolist() == ["x"]
    assert "a coefficient of its own" in " ".join(str(fit.summary()).split())
    with pytest.warns(lk.FitWarning, match=r"x and C\(g\).*type=2"):
        assert lk.anova(fit).p_value.isna().all()
    with pytest.warns(lk.FitWarning, match=r"for C\(g\) under"):
        assert_close(lk.anova(fit, type=2).p_value["x"], fit.tidy().p_value["x"])
    with pytest.warns(lk.FitWarning, match="No test"):
        assert np.isnan(fit.test("g1 = g2").p_value)
    with pytest.warns(lk.FitWarning, match="prediction of 1 row"):
        assert fit.predict({"x": 0, "g": 1}, interval="confidence").lower.isna().all()
    result = lk.effects(fit, "x")
    assert (result.table.lower.isna().all(), result.slopes.lower.notna().all()) == (True, True)


def test_a_sequential_hac_test_has_the_errors_of_the_terms_so_far(panel):
    fit = lk.lm("y ~ x + C(g)", panel(20), vcov="HAC")
    table = lk.anova(fit)
    assert_close(table.p_value["x"], fit.update(". ~ x").tidy().p_value["x"])
    assert_close(table.sum_sq, lk.anova(fit.update(vcov="classical")).sum_sq)


def test_one_treated_cluster_cannot_be_tested(panel):
    data = panel(50)
    for treated, is_tested in (([3], False), ([3, 4], True)):
        fit = lk.lm("y ~ x + treated", data.assign(treated=data.g.isin(treated) * 1), cluster="g")
        assert fit.tidy().p_value.notna().tolist() == [True, True, is_tested]


@pytest.mark.parametrize("vcov", ["HC0", "HC1"])
def test_a_sequential_test_that_rests_on_single_rows_is_missing(panel, vcov):
    data = panel(5).assign(level=lambda d: np.minimum(d.index, 20))
    with pytest.warns(lk.FitWarning, match="leverage 1"):
        assert np.isnan(lk.anova(lk.lm("y ~ x + C(level)", data, vcov=vcov)).p_value["x"])


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"family": "poisson"}])
def test_large_clusters_need_no_large_matrix(rng, options):
    n = 120_000
    data = {
        "x": rng.normal(size=n),
        "y": rng.poisson(2, n),
        "w": rng.random(n),
        "g": np.arange(n) % 4,
    }
    tracemalloc.start()
    try:
        fit = (lk.glm if "family" in options else lk.lm)("y ~ x", data, cluster="g", **options)
        assert fit.tidy().df["x"] == pytest.approx(3, abs=0.01)
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cluster": "g", "vcov": "HC3"}, "Leave vcov out"),
        ({"cluster": ["g", "h", "x"]}, "one or two"),
        ({"cluster": ["g", "hh"]}, "no column named 'hh'"),
        ({"vcov": "CR2"}, "needs cluster="),
    ],
)
def test_bad_options(panel, options, words):
    with pytest.raises(lk.DataError, match=words):
        lk.lm("y ~ x", panel(5), **options)


@pytest.mark.parametrize("errors", [{"vcov": "HC1"}, {"cluster": "g"}])
def test_a_level_with_one_row_costs_only_its_own_tests(rng, errors):
    n = 4000
    data = pd.DataFrame({"x": rng.normal(size=n), "g": rng.integers(0, 400, n)})
    data = data.assign(f=rng.choice(list("abc"), n), arm=rng.choice(list("ct"), n))
    data["y"] = data.x + rng.normal(size=n)
    data.loc[0, ["f", "x"]] = "other", 0.5
    fit, without = (lk.lm("y ~ x + arm + f", rows, **errors) for rows in (data, data[1:]))
    assert_close(*(lk.effects(m, "arm").table.std_error for m in (fit, without)), rtol=0.01)
    with pytest.warns(lk.FitWarning, match="No test or interval for f "):
        assert lk.anova(fit).p_value[:3].isna().tolist() == [False, False, True]


def test_a_clustered_model_can_have_no_columns():
    assert str(lk.lm("Fuel ~ 0", lk.load("cars"), cluster="Type").summary())


def test_statsmodels_is_said_to_lack_satterthwaites_degrees_of_freedom():
    fit = lk.lm("Fuel ~ Weight", lk.load("cars"), cluster="Type")
    with pytest.warns(lk.FitWarning, match="not their degrees of freedom"):
        assert_close(fit.to_statsmodels().bse, fit.se)
