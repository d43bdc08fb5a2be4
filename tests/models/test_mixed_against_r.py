"""`lmer` and `glmer` beside lme4 and lmerTest."""

import numpy as np
import pytest

import lmkit as lk
from lmkit.errors import held_warnings
from tests.reference import assert_close, case_name, from_r, r_data

LINEAR, GENERALIZED, ANSWERS = from_r("lmer"), from_r("glmer"), from_r("mixed_cases")


def fitted(case):
    data, weights = r_data(case["data"]), case["w"]
    with held_warnings() as said:
        if "family" in case:
            options = {"family": case["family"], "link": case["link"], "weights": weights}
            fit = lk.glmer(case["formula"], data, quadrature=int(case["quadrature"]), **options)
        else:
            fit = lk.lmer(case["formula"], data, reml=case["method"] != "ML", weights=weights)
    assert ["singular" in message for message in said] == [True] * case["singular"]
    return fit


@pytest.mark.parametrize("case", LINEAR + GENERALIZED, ids=case_name)
def test_fit(case):
    """At a singular optimum, R stops a little short."""
    fit, rtol = fitted(case), 2e-3 if case["singular"] else 1e-4
    assert (fit.converged, fit.singular) == (True, case["singular"])
    assert -1e-4 < fit.deviance - case["deviance"] < 1e-6
    assert fit.aic == pytest.approx(case["deviance"] + 2 * case["n_parameters"], abs=1e-4)
    assert fit.coef.dropna().index.tolist() == case["names"]
    assert (np.abs(fit.coef.dropna() - case["coef"]) < rtol * np.array(case["se"])).all()
    assert_close(fit.se.dropna(), case["se"], rtol)
    variances = fit.variances.fillna({"term": ""}).set_index(["group", "term"]).sd
    named = [(group, term or "") for group, term in zip(case["groups"], case["terms"], strict=True)]
    assert sorted(variances.index) == sorted(named)
    assert_close(variances[named], case["sd"], rtol, floor=rtol)
    assert_close(np.sort(fit.correlations.correlation), np.sort(case["correlations"]), floor=rtol)
    weights = np.ones(len(fit.fitted)) if case["w"] is None else np.array(case["w"])
    assert_close(fit.fitted[weights > 0][:12], case["fitted"], rtol)
    effects, errors = (
        own[case["first"]][:6] for own in (fit.random_effects, fit.random_effects_se)
    )
    assert effects.index.astype(str).tolist() == case["levels"]
    assert_close(effects.iloc[:, 0], case["effects"], rtol, floor=rtol)
    assert_close(errors.iloc[:, 0], case["effects_se"], rtol)


@pytest.mark.parametrize("case", [case for case in LINEAR if case["anova"]], ids=case_name)
def test_tests(case):
    fit, rtol = fitted(case), 1e-2 if case["singular"] else 1e-4
    assert_close(fit.tidy().df.dropna(), case["df"], rtol)
    for kind, expected in enumerate(case["anova"], 1):
        if fit.coef.isna().any():  # R tests as if the aliased term were not in the model
            break
        table = lk.anova(fit, type=kind)
        assert table.index.tolist() == expected["terms"]
        for name in ("df", "df_test", "statistic"):
            assert_close(table[name], expected[name], rtol)
    rows = fit.augment()
    assert_close(rows.leverage[rows.leverage > 0][:6], case["leverage"], rtol)
    assert -2 * fit.fit.comparable_likelihood().loglik < case["ml_deviance"] + 1e-6


@pytest.mark.parametrize("case", [c for c in LINEAR + GENERALIZED if c["bounds"]], ids=case_name)
def test_profiles(case):
    """lme4 interpolates its profiles, to about three digits."""
    expected = case["bounds"]
    found = fitted(case).confint(method="profile").loc[expected["names"]]
    ends = np.array([expected["lower"], expected["upper"]], float).T
    is_known = np.isfinite(ends).all(axis=1)  # R finds none for sigma beside a variance of zero
    assert (np.abs(found - ends) < 1e-3 * np.diff(found))[is_known].all(axis=None)


def test_the_summary_has_lmertests_lines():
    fit = lk.lmer("Reaction ~ Days + (Days | Subject)", r_data("sleepstudy"))
    ours = [line.split() for line in str(fit.summary()).splitlines()]
    # R's own optimum is a hair off, at 612.10, and it gives the degrees of freedom more zeros.
    changes = {"612.10": "612.09", "24.741": "24.740", "17.000": "17.0"}
    theirs = [[changes.get(word, word) for word in line.split()] for line in ANSWERS["summary"][5:]]
    start = ours.index(theirs[0])
    assert ours[start : start + len(theirs)] == theirs
    shares = fit.icc, fit.marginal_r_squared, fit.conditional_r_squared
    assert_close(shares, ANSWERS["shares"], 1e-4)


def test_the_call_for_error_strata_gives_the_tests_of_aov():
    oats = r_data("oats")
    with pytest.raises(lk.FormulaError, match=r"Use lmer\('.*\(1 \| B/V\)', data\)") as caught:
        lk.lm("Y ~ N * V + Error(B/V)", oats)
    table = lk.anova(lk.lmer(str(caught.value).split("'")[1], oats))
    assert_close(table.statistic, [row["F value"] for row in ANSWERS["aov"]], 1e-5)
    assert_close(table.p_value, [row["Pr(>F)"] for row in ANSWERS["aov"]], 1e-4)


def test_hypotheses_and_means():
    fit = lk.lmer("weight ~ Treatment * sex + Lsize + (1 | Litter)", r_data("RatPupWeight"))
    found, expected = (
        fit.test(*(f"{ANSWERS['contest_names'][j]} = 0" for j in (1, 3))),
        ANSWERS["contest"],
    )
    assert_close([found.statistic, found.df_resid], [expected["F value"], expected["DenDF"]], 1e-4)
    means = lk.effects(fit, "Treatment").table
    for ours, theirs in {"fit": "emmean", "std_error": "SE", "lower": "lower.CL"}.items():
        assert_close(means[ours], [row[theirs] for row in ANSWERS["means"]], 1e-4)
