"""Rows in time order: standard errors, forward folds, blocks and the check of autocorrelation."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import lmkit as lk
from tests.reference import assert_close, case_name, from_r, r_data
from tests.sampling.simulations import draw_ar1


@pytest.fixture
def series(rng):
    x, y = draw_ar1(rng, (120,), 0.6), draw_ar1(rng, (120,), 0.6)
    return pd.DataFrame({"t": np.arange(120), "x": x, "y": x + y, "month": np.arange(120) % 12})


@pytest.fixture
def panel(rng):
    data = pd.DataFrame({"firm": np.repeat(range(30), 20), "year": np.tile(range(20), 30)})
    return data.assign(x=draw_ar1(rng, (30, 20), 0.8), y=draw_ar1(rng, (30, 20), 0.8))


@pytest.mark.parametrize("case", from_r("serial"), ids=case_name)
def test_errors_equal_fixest_in_any_row_order(case):
    data = r_data(case["data"]).sample(frac=1, random_state=0).astype({"year": int})
    options = {"time": "year", "unit": case["unit"] or None, "subset": case["subset"]}
    fit = (
        lk.glm(case["formula"], data, family="poisson", **options)
        if case["family"] == "poisson"
        else lk.lm(case["formula"], data, **options)
    )
    kinds = {
        "nw": ("HAC", 2),
        "dk": ("DK", 3),
        "nw_default": ("HAC", None),
        "dk_default": ("DK", None),
    }
    for key, (vcov, lags) in kinds.items():
        if case[key]:
            table = fit.update(vcov=vcov, lags=lags).tidy()
            assert_close(table.std_error, case[key], 1e-6)
            assert set(table.df) == {case["df"]}


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: 2000 + t / 12,
        lambda t: pd.period_range("2000-01", periods=len(t), freq="M"),
        lambda t: pd.date_range("2000-01-01", periods=len(t), freq="B"),
        lambda t: [f"{2000 + i // 4}Q{i % 4 + 1}" for i in t],
        lambda t: pd.Categorical(t.astype(str), list(map(str, t)), ordered=True),
    ],
)
def test_time_replaces_row_order(series, convert):
    expected = lk.lm("y ~ x", series, vcov="HAC")
    shuffled = series.assign(t=convert(series.t)).sample(frac=1, random_state=0)
    actual = lk.lm("y ~ x", shuffled, time="t")
    assert_close(actual.tidy(), expected.tidy())
    assert_close(lk.check(actual).table.p_value, lk.check(expected).table.p_value, 1e-6)
    assert_close(lk.evaluate(actual).table, lk.evaluate(expected).table)
    assert_close(lk.bootstrap(actual, n=50).table, lk.bootstrap(expected, n=50).table)


def test_panel_unit_defaults_to_absorbed_factor(panel, series):
    expected = lk.lm("y ~ x | firm + year", panel, cluster="firm").se
    assert_close(lk.lm("y ~ x | year + firm", panel, time="year").se, expected, 1e-7)
    by_firm = lk.lm("y ~ x | firm", panel, vcov="HAC", lags=3)
    assert_close(by_firm.update(data=panel.sort_values(["year", "firm"])).se, by_firm.se)
    assert_close(by_firm.update(time="year").se, by_firm.se)
    assert "HAC" in str(lk.lm("y ~ x | month", series, time="t").summary())


def test_folds_train_on_earlier_periods_only(panel):
    shuffled = panel.sample(frac=1, random_state=0)
    result = lk.evaluate(lk.lm("y ~ x", shuffled, time="year", unit="firm"), cv=5)
    assert sorted(panel.year[result.predictions.index].unique()) == list(range(10, 20))
    for start in range(10, 20, 2):
        test = panel[panel.year.isin([start, start + 1])]
        expected = lk.lm("y ~ x", panel[panel.year < start]).predict(test)
        assert_close(result.predictions[test.index], expected)


def test_forward_folds_reject_a_spline_trend(rng):
    data = {"week": np.arange(200), "y": rng.normal(size=200).cumsum()}
    spline = lk.lm("y ~ ns(week, 20)", data, time="week")
    assert lk.evaluate(spline).rmse > 2 * lk.evaluate(spline.update(time=None)).rmse


def test_lasso_is_tuned_on_forward_folds(series):
    fit = lk.lm("y ~ x + month", series, time="t", penalty="lasso", cv=4)
    row = fit.path.iloc[20]
    assert row.deviance == pytest.approx(
        lk.evaluate(fit.update(strength=row.strength), cv=4).rmse ** 2, rel=1e-3
    )


def test_block_bootstrap_allows_for_autocorrelation(rng):
    """An AR(1) series of variance 1 has a mean of variance (1 + rho) / (1 - rho) / n."""
    fits = (lk.lm("y ~ 1", {"y": draw_ar1(rng, (400,), 0.9)}, vcov="HAC") for _ in range(20))
    variances = [lk.bootstrap(fit, n=200).table.std_error.item() ** 2 for fit in fits]
    assert np.mean(variances) ** 0.5 == pytest.approx((19 / 400) ** 0.5, rel=0.2)


def test_check_finds_grunfeld_serial_correlation():
    data = r_data("Grunfeld").sample(frac=1, random_state=0)
    fit = lk.lm("invest ~ value + capital | firm", data, time="year", vcov="classical")
    finding = lk.check(fit).table.loc["serial correlation"]
    assert finding.flagged
    assert finding.p_value < 1e-10  # as plm::pbgtest


def test_panel_autocorrelation_test_keeps_its_level_with_gaps_and_unequal_scales(panel, rng):
    data = panel[(rng.random(600) < 0.7) & (panel.firm < 10)]
    p_values = [
        lk.check(
            lk.lm(
                "y ~ x | firm",
                data.assign(y=rng.normal(size=len(data)) * 2.0**data.firm),
                time="year",
                vcov="classical",
            )
        ).table.p_value["serial correlation"]
        for _ in range(80)
    ]
    assert 0.35 < np.mean(p_values) < 0.65
    assert np.mean(np.array(p_values) < 0.05) < 0.12


@pytest.mark.parametrize("keys", [["y"], ["g", "y"]])
def test_check_ignores_order_of_rows_sorted_by_response(rng, keys):
    data = pd.DataFrame({"x": rng.normal(size=300), "g": rng.choice(list("abc"), 300)})
    data = data.assign(y=rng.random(300) < 0.4).sort_values(keys)
    report = lk.check(lk.glm("y ~ x + g", data, family="binomial"))
    assert not report.table.flagged.any()
    assert "HAC" not in str(report)


@pytest.mark.parametrize(
    "function", [lambda v: np.r_[np.nan, v[:-1]], lambda v: pd.Series(v).ffill().to_numpy()]
)
@pytest.mark.parametrize("verb", [lk.bootstrap, lk.evaluate, lk.select, lk.importance])
def test_refits_refuse_a_function_of_row_order(series, function, verb):
    series.loc[[7, 50, 90], "x"] = np.nan
    fit = lk.lm("y ~ shift(x)", series, env={"shift": function})
    with pytest.raises(lk.DataError, match=r"shift\(x\) depends on the order of the rows"):
        verb(fit)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "year"}, "have the same year. Give unit="),
        ({"time": "year", "unit": np.arange(600) // 40}, "have the same unit and year"),
        ({"time": np.resize(["Jan", "Feb", "Mar"], 600), "vcov": "DK"}, "no known order"),
        ({"vcov": "DK"}, "needs time="),
        ({"time": "year", "unit": "firm", "lags": 2}, "lags= needs vcov='HAC' or 'DK'"),
        ({"time": "year", "vcov": "DK", "lags": 20}, "more than 20 periods"),
    ],
)
def test_invalid_time_options_are_refused(panel, options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.lm("y ~ x", panel, **options)


def test_hac_refuses_an_absorbed_factor_that_is_not_a_unit(series, panel):
    with pytest.raises(lk.DataError, match="levels of month as independent series"):
        lk.lm("y ~ x | month", series, vcov="HAC")
    for keys in (["firm", "year"], ["year", "firm"]):
        with pytest.raises(lk.DataError, match="levels of year as independent series"):
            lk.lm("y ~ x | year + firm", panel.sort_values(keys), vcov="HAC")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x | year + firm", {}),
        ("y ~ x | firm", {"vcov": "HC3"}),
        ("y ~ x", {"time": "year", "unit": "firm", "cluster": "year"}),
        ("y ~ x", {"time": "year", "unit": "firm", "vcov": "HAC", "lags": 0}),
    ],
)
def test_check_flags_correlation_that_errors_ignore_and_its_advice_works(panel, formula, options):
    fit = lk.lm(formula, panel, **options)
    finding = lk.check(fit).table.loc["serial correlation"]
    assert finding.flagged
    advised = eval(f"fit.{finding.next_step.removeprefix('Use ').removesuffix('.')}")  # noqa: S307
    assert "allow for it" in lk.check(advised).table.verdict["serial correlation"]


def test_check_flags_a_series_with_absorbed_seasons(series):
    assert lk.check(lk.lm("y ~ x | month", series)).table.flagged["autocorrelation"]


def test_short_panel_has_score_errors_by_unit(panel):
    result = lk.evaluate(lk.lm("y ~ x", panel[panel.year < 2], time="year", unit="firm"))
    errors = (result.observed - result.predictions).abs()
    assert result.table.std_error["mae"] == pytest.approx(errors.sem())


def test_forward_splitter_does_not_train_on_a_test_period(panel):
    fit = lk.lm("y ~ x", panel, time="year", unit="firm")
    predictions = lk.evaluate(fit, cv=TimeSeriesSplit(2, test_size=45)).predictions
    last = panel[panel.year == 19]
    assert_close(predictions[last.index], fit.update(data=panel[panel.year < 18]).predict(last))
