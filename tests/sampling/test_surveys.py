"""Sampling weights, strata and finite populations."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import lmkit as lk
from tests.reference import assert_close, case_name, from_r, r_data


def fit_case(case):
    names = "weights", "strata", "cluster", "population_size", "subset"
    options = {name: case[name] or None for name in names} | {"weight_type": "sampling"}
    if case["family"] == "gaussian":
        return lk.lm(case["formula"], r_data(case["data"]), **options)
    return lk.glm(case["formula"], r_data(case["data"]), family=case["family"], **options)


@pytest.fixture
def survey(rng):
    """2,000 rows in 40 clusters of 10 strata. y depends on x alone."""
    data = pd.DataFrame(rng.normal(size=(2000, 4)), columns=["x", "noise1", "noise2", "noise3"])
    data["y"], data["score"] = rng.binomial(1, expit(data.x - 1)), data.x + rng.normal(size=2000)
    data["psu"], data["stratum"] = np.arange(2000) % 40, np.arange(2000) % 10
    return data.assign(weight=rng.lognormal(10, 0.7, 2000))


@pytest.mark.parametrize("case", from_r("surveys"), ids=case_name)
def test_errors_and_df_equal_svyglm(case, tmp_path):
    fit = fit_case(case)
    table = fit.tidy()
    for column, key in (("estimate", "coef"), ("std_error", "se"), ("p_value", "p_value")):
        assert_close(table[column], case[key], 1e-6)
    assert set(table.df) == {case["df"]}
    fit.save(tmp_path / "model.lmkit")
    loaded = lk.load_model(tmp_path / "model.lmkit")
    assert_close(loaded.tidy().p_value, case["p_value"], 1e-6)
    assert_close(
        loaded.update(data=r_data(case["data"]), subset=case["subset"] or None).se, case["se"], 1e-6
    )


@pytest.mark.parametrize(
    ("call", "formula", "options"),
    [
        (lk.lm, "score ~ x + noise1", {"weight_type": "sampling"}),
        (lk.glm, "y ~ x + noise1", {"family": "binomial", "cluster": "psu"}),
        (
            lk.ordinal,
            "cut(score, c(-99, -1, 1, 99)) ~ x + noise1",
            {"strata": "stratum", "cluster": "psu"},
        ),
    ],
)
def test_results_do_not_depend_on_weight_scale(survey, call, formula, options):
    def collect_results(scale):
        fit = call(
            formula, survey.assign(weight=survey.weight * scale), weights="weight", **options
        )
        tables = [fit.tidy(), fit.glance(), lk.check(fit).table, lk.drop1(fit)]
        tables += [lk.evaluate(fit, cv=3).table, lk.step(fit).candidates]
        return [table.select_dtypes("number") for table in tables]

    for actual, expected in zip(collect_results(1), collect_results(1e-5), strict=True):
        assert_close(actual, expected, 1e-6)


@pytest.mark.parametrize("decimals", [0, 3])
def test_check_flags_nothing_in_a_correct_survey_model(survey, decimals):
    weights = survey.weight.round(decimals)
    fit = lk.glm("y ~ x", survey, family="binomial", weights=weights, cluster="psu")
    assert not lk.check(fit).table.flagged.any()


def test_step_drops_noise_as_often_as_aic_should(survey, rng):
    """AIC keeps a useless column when its chi-square exceeds 2, which has probability 0.16."""
    kept_counts = []
    for _ in range(20):
        data = survey.assign(
            score=survey.x + rng.normal(size=2000), weight=rng.lognormal(10, 1.2, 2000)
        )
        fit = lk.lm(
            "score ~ x + noise1 + noise2 + noise3", data, weights="weight", weight_type="sampling"
        )
        kept_counts.append(len(lk.step(fit).terms) - 1)
    assert np.mean(kept_counts) / 3 < 0.3


def test_folds_hold_out_whole_clusters_evenly_within_strata(survey):
    data = survey.assign(psu=survey.psu // 10)  # each stratum reuses the labels
    fit = lk.lm("score ~ x", data, weights="weight", strata="stratum", cluster="psu")
    folds = lk.evaluate(fit, cv=4).folds
    assert folds.groupby([data.stratum, data.psu]).nunique().eq(1).all()
    assert folds.groupby(data.stratum).nunique().eq(4).all()


@pytest.mark.parametrize("index", [0, 4, 6, 10])
def test_bootstrap_error_is_near_svyglm(index):
    case = from_r("surveys")[index]
    fit = fit_case(case)
    quick = lk.bootstrap(fit, n=1000)
    assert_close(quick.table.std_error, case["se"], 0.25)
    refitted = lk.bootstrap(fit, lambda model: model.coef, n=10)
    assert_close(refitted.draws, lk.bootstrap(fit, n=10).draws, 1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strata": "psu", "cluster": "psu"}, "stratum '0' has one sampling unit"),
        ({"strata": "stratum", "population_size": 100}, "is 100 for stratum '0'"),
        ({"strata": "stratum", "population_size": "weight"}, "varies within stratum"),
        ({"strata": "stratum", "vcov": "HC1"}, "does not go with vcov='HC1'"),
        ({"strata": "stratum", "cluster": ["psu", "y"]}, "two-way"),
        ({"strata": "stratum", "weight_type": "frequency"}, "weight_type='frequency'"),
        ({"weight_type": "frequency"}, "needs whole numbers, but row"),
        ({"weight_type": "survey"}, "weight_type"),
        ({"weight_type": "sampling", "weights": None}, "needs weights="),
    ],
)
def test_invalid_designs_are_refused(survey, options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.lm("score ~ x", survey, **{"weights": "weight"} | options)


def test_mixed_model_refuses_sampling_weights(survey):
    with pytest.raises(lk.DataError, match="no sampling weights"):
        lk.glmer("y ~ x + (1 | psu)", survey, family="binomial", weights="weight")


def test_implied_weights_are_learned_again_in_scikit_learn(survey):
    fit = lk.lm("score ~ x", survey, strata="stratum", population_size=500)
    estimator = fit.to_sklearn().fit(survey[:995], survey.score[:995])
    assert_close(estimator.model_.tidy(), fit.update(data=survey[:995]).tidy())
