"""Anova, influence, robust errors and tests, held to R's stats, car and sandwich."""

import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from lmkit.inference.spread import spread_tests
from tests.reference import assert_close, case_name, correct_digits, from_r, nist, r_data

CASES, CARS = from_r("inference"), from_r("cars")


def cases_with(key):
    return pytest.mark.parametrize("case", [case for case in CASES if case[key]], ids=case_name)


def fit_of(case, **options):
    return lk.lm(case["formula"], r_data(case["data"]), weights=case["weights"] or None, **options)


def assert_table(table, expected, change="sum_sq"):
    assert list(table.index) == expected["terms"]
    assert table.df.tolist() == expected["df"]
    if expected["change"]:  # where a term has no df, R leaves NA or rounding
        has_df = table.df.to_numpy() > 0
        assert_close(table[change][has_df], np.array(expected["change"], dtype=float)[has_df])
    assert_close(table.statistic, expected["statistic"])
    assert_close(table.p_value, expected["p_value"], rtol=1e-7, floor=0)


@pytest.mark.parametrize("kind", [1, 2, 3])
@cases_with("type1")
def test_anova(case, kind):
    if expected := case[f"type{kind}"]:
        assert_table(lk.anova(fit_of(case), type=kind), expected)
    else:
        with pytest.warns(lk.FitWarning, match="Type 2"):
            lk.anova(fit_of(case), type=kind)


@cases_with("robust2")
def test_robust_anova(case):
    assert_table(lk.anova(fit_of(case, vcov="HC1"), type=2), case["robust2"])


@cases_with("drop1")
def test_drop1(case):
    table = lk.drop1(fit_of(case))
    assert_table(table, case["drop1"])
    np.testing.assert_allclose(table.aic_change, case["drop1"]["aic_change"], atol=1e-9)


@cases_with("influence")
def test_influence(case):
    fit = fit_of(case)
    table, expected = lk.influence(fit), case["influence"]
    assert table.index.equals(fit.residuals.index)
    assert_close(table.leverage, expected["leverage"])
    judged = np.array(expected["leverage"]) < 1 - 1e-9
    assert table[~judged].iloc[:, 1:].isna().all(axis=None)
    for name, values in expected.items():
        assert_close(table[name][judged], np.array(values, dtype=float)[judged])
    assert_close(
        table.filter(like="dfbetas")[judged], np.array(case["dfbetas"], dtype=float)[judged]
    )
    assert_close(fit.augment().cooks_d, table.cooks_d)


@cases_with("gvif")
def test_vif(case):
    assert_close(lk.vif(fit_of(case)).gvif, case["gvif"])


def error_options(kind, n_rows, clustered="HC1"):
    special = {
        "lags": {"vcov": "HAC", "lags": 3},
        "cluster": {"cluster": np.arange(1, n_rows + 1) % 9, "vcov": clustered},
    }
    return special.get(kind, {"vcov": kind})


@cases_with("errors")
def test_robust_errors(case):
    for kind, expected in case["errors"].items():
        fit = fit_of(case, **error_options(kind, len(r_data(case["data"]))))
        errors = fit.se[fit.coef.notna()].to_numpy()
        # Where R's variance is zero to rounding, its root is 1e-8 or NaN.
        assert_close(errors**2, np.nan_to_num(np.array(expected, dtype=float)) ** 2, floor=1e-13)
        assert_close(fit.to_statsmodels().bse, errors)


@cases_with("hypothesis")
def test_linear_hypotheses(case):
    expected = case["hypothesis"]
    assert_close(fit_of(case).test(expected["text"]).statistic, expected["classical"])
    assert_close(fit_of(case, vcov="HC1").test(expected["text"]).statistic, expected["robust"])


def test_nested_models_in_any_order(cars):
    terms = ["Weight", "Weight + Type", "poly(Weight, 2) + Type + HP"]
    small, middle, large = (lk.lm(f"Fuel ~ {right}", cars) for right in terms)
    table = lk.anova(large, small, middle)
    assert table.equals(lk.anova(small, middle, large))
    for name, key in {"df": "df", "sum_sq": "change", "statistic": "statistic"}.items():
        assert_close(table[name], CARS["nested"][key])
    assert_close(lk.anova(small, middle.update(vcov="HC3")).statistic.iloc[1], CARS["wald"])


def test_robust_errors_reach_everything(cars):
    fit = lk.lm("Fuel ~ Weight + Type", cars, vcov="HC3")
    assert_close(fit.tidy().p_value, CARS["p_values"])
    assert_close(fit.confint().lower, CARS["lower"])
    assert_close(fit.glance().statistic, [CARS["overall"]])
    assert_close(lk.drop1(fit).statistic["Type"], CARS["wald"])
    assert_close(lk.add1(fit.update(". ~ Weight"), ["Type"]).statistic, [CARS["wald"]])
    assert "Standard errors and tests: HC3" in str(fit.summary())
    at_zero = fit.predict({"Weight": 0, "Type": "Compact"}, interval="confidence")
    assert_close(at_zero.lower, CARS["lower"][:1])


def test_add1(cars):
    fit = lk.lm("Fuel ~ Weight + Type", cars)
    assert_table(lk.add1(fit, "~ .^2 + HP * Disp."), CARS["add1"])
    with pytest.warns(lk.FitWarning, match="missing in 11 rows"):
        assert_table(lk.add1(fit, ["HP", "Reliability"]), CARS["add1_gaps"])


def test_statistics_of_check(cars):
    table, expected = lk.check(lk.lm("Fuel ~ Weight + Type", cars)).table, CARS["checks"]
    assert_close(table.statistic["non-linearity in Weight"], expected["curve"])
    assert_close(
        spread_tests(lk.lm("Fuel ~ Weight + Type", cars).fit.training)[0].statistic,
        expected["spread"],
    )
    assert_close(table.p_value["non-normality"], expected["shapiro"], rtol=1e-6)
    assert_close(table.p_value["autocorrelation"], expected["durbin_watson"])
    hills = lk.check(lk.lm("time ~ dist + climb", r_data("hills"))).table
    assert_close(hills.p_value["outliers"], expected["outlier"])
    assert "Knock Hill" in hills.verdict["outliers"]


@pytest.mark.parametrize("name", CARS["nist"])
def test_nist_anova_to_at_least_the_digits_of_r(name):
    header, values = nist(name)
    between, within = (
        re.search(rf"\n{word} \w+ +\d+ (.*)", header)[1].split() for word in ("Between", "Within")
    )
    certified = np.array([between[0], within[0], between[2]], dtype=float)
    table = lk.anova(lk.lm("y ~ C(group)", {"group": values[:, 0], "y": values[:, 1]}))
    found = [*table.sum_sq, table.statistic.iloc[0]]
    ours, theirs = (round(correct_digits(x, certified), 1) for x in (found, CARS["nist"][name]))
    assert ours >= theirs
    # What is lost was lost in reading the data as float64: its exact sum of squares is ours.
    exact = pd.Series(map(Fraction, values[:, 1])).groupby(values[:, 0])
    squares = sum(sum(y**2) - sum(y) ** 2 / len(y) for _, y in exact)
    assert_close(found[1], float(squares), rtol=1e-13, floor=0)
