"""glm, held to R and to direct maximisation."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import lmkit as lk
from lmkit.models.glm import irls
from lmkit.models.regression.families import FAMILIES
from tests.inference.test_against_r import error_options
from tests.models.test_linear_against_r import PITFALLS, assert_pitfall, pitfall_data
from tests.reference import assert_close, case_name, from_r, r_data

SCALED = ("quasipoisson", "gamma", "gaussian", "inverse_gaussian")  # whose response has a unit
each_case = pytest.mark.parametrize("case", from_r("glm"), ids=case_name)


def fit_of(case, **options):
    options |= {"family": case["family"], "link": case["link"], "weights": case["weights"] or None}
    return lk.glm(case["formula"], r_data(case["data"]), **options)


def logistic(formula, data, **options):
    return lk.glm(formula, data, family="binomial", **options)


@each_case
def test_numbers(case):
    fit = fit_of(case)
    assert list(fit.coef.index) == case["names"]
    for name in ("coef", "se", "fitted", "residuals"):
        assert_close(getattr(fit, name), case[name], floor=1e-9 if name == "residuals" else 1e-12)
    for name, expected in case["statistics"].items():
        assert_close(getattr(fit, name), expected)
    interval = fit.predict(type="link", interval="confidence").loc[fit.fitted.index[:3]]
    multiple = stats.t.ppf(
        0.975, np.inf if case["family"] in ("binomial", "poisson") else fit.df_resid
    )
    assert_close(interval.upper, np.array(case["eta"]) + multiple * np.array(case["eta_se"]))
    assert_close(fit.to_statsmodels().params, fit.coef.dropna(), rtol=2e-3)


@each_case
def test_printed_summary(case):
    assert (
        str(fit_of(case).summary()).partition("\n\nNotes:")[0].splitlines()[3:] == case["summary"]
    )


@each_case
def test_inference(case):
    fit = fit_of(case)
    if case["profile"]:
        assert_close(fit.confint().dropna()[:2], case["profile"], rtol=1e-5)
    for name, table in {
        "type1": lk.anova(fit),
        "type2": lk.anova(fit, type=2),
        "drop1": lk.drop1(fit),
    }.items():
        if expected := case[name]:
            p_values = pd.Series(expected["p_value"], expected["terms"], dtype=float)
            assert_close(table.p_value.dropna(), p_values.dropna(), rtol=1e-5, floor=0)
    table = lk.influence(fit)
    for name, expected in case["influence"].items():
        assert_close(table[name], expected, floor=1e-9)
    for kind, expected in (case["errors"] or {}).items():
        robust = fit_of(case, **error_options(kind, len(r_data(case["data"])), "HC0"))
        assert_close(robust.se.dropna(), expected)
    assert "outliers" in str(lk.check(fit))


@pytest.mark.parametrize("case", [c for c in PITFALLS if c["model"] != "lm"], ids=lambda c: c["id"])
def test_pitfalls(case):
    if words := case["expect"].get("error_mentions"):
        with pytest.warns(lk.FitWarning, match=".*".join(words)):
            logistic(case["formula"], pitfall_data(case))
        return
    fit = logistic(case["formula"], pitfall_data(case))
    assert_pitfall(fit, case)
    assert_close(fit.se, list(case["expect"]["se"].values()))
    assert "probability that sick is Yes" in str(fit.summary())


@pytest.mark.parametrize("rows", [60, 5000, 250_000])
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_quasi_complete_separation_blanks_only_what_it_touches(rng, rows, link):
    data = pd.DataFrame({"x": rng.normal(size=rows), "site": rng.choice(["a", "b"], rows)})
    data["y"] = rng.random(rows) < special.expit(data.x)
    assert logistic("y ~ x + site", data, link=link).converged
    data.loc[:2, ["site", "y"]] = "c", True
    with pytest.warns(lk.FitWarning, match="quasi-complete separation by site: 3 rows.*sitec"):
        fit = logistic("y ~ x + site", data, link=link)
    assert fit.tidy().p_value.isna().tolist() == [False, False, False, True]
    assert (
        next(line for line in str(fit.summary()).splitlines() if "sitec" in line).split()[2:]
        == ["NA"] * 3
    )


def test_a_level_with_no_events_separates_counts(cars):
    with pytest.warns(lk.FitWarning, match="separation by Type.*TypeVan"):
        lk.glm("I(Mileage * (Type != 'Van')) ~ Type", cars, family="poisson")


@pytest.mark.filterwarnings("ignore::lmkit.FitWarning")
@pytest.mark.slow
def test_separation_is_found_exactly_when_a_linear_program_finds_it(rng):
    found = 0
    for _ in range(150):
        x = np.c_[np.ones(16), rng.integers(-2, 3, (16, 3))]
        y = rng.random(16) < special.expit(x @ [0, 1, 1, 0.3])
        signed = x * (2 * y - 1)[:, None]
        separated = (
            optimize.linprog(-signed.sum(0), -signed, np.zeros(16), bounds=(-1, 1)).fun < -1e-6
        )
        fit = logistic("y ~ .", pd.DataFrame(x[:, 1:]).assign(y=y))
        assert fit.converged != separated
        found += separated
    assert 20 < found < 130


def test_failure_to_converge_warns(monkeypatch):
    monkeypatch.setattr(irls, "_MOST_ITERATIONS", 2)
    with pytest.warns(lk.FitWarning, match="did not converge"):
        fit = logistic("type ~ .", r_data("Pima"))
    assert "did not converge" in str(fit.summary())


def test_a_link_that_oversteps_is_brought_back():
    data = r_data("Pima")
    fit = logistic("type ~ age", data, link="log")
    y = (data.type == "Yes").to_numpy()

    def deviance(b):
        return -2 * stats.bernoulli.logpmf(y, np.exp(b[0] + b[1] * data.age).clip(0, 1)).sum()

    best = optimize.minimize(deviance, [-1, 0.001], method="Nelder-Mead", options={"fatol": 1e-10})
    assert fit.deviance == pytest.approx(best.fun, abs=1e-4)


@pytest.mark.parametrize("penalty", ["firth", "ridge"])
def test_penalties_equal_direct_maximisation(penalty):
    data = r_data("mtcars").assign(heavy=lambda d: d.wt > 3.3)
    fit = logistic("heavy ~ wt + qsec", data, penalty=penalty)
    x = lk.model_matrix(fit.formula, data).to_numpy()

    def score(b):
        p = special.expit(x @ b)
        if penalty == "ridge":
            return x.T @ (data.heavy - p) - fit.strength * len(x) * x.var(axis=0) * b
        leverage = (np.linalg.qr(x * np.sqrt(p * (1 - p))[:, None])[0] ** 2).sum(axis=1)
        return x.T @ (data.heavy - p + leverage * (0.5 - p))

    assert_close(fit.coef, optimize.fsolve(score, fit.coef * 0.9), rtol=1e-5)
    assert fit.se.isna().all() == (penalty == "ridge")


@pytest.mark.slow
def test_the_ridge_is_near_the_best_by_real_leave_one_out():
    fit = logistic("type ~ .", r_data("Pima")[:70], penalty="ridge")
    losses = [
        lk.evaluate(fit.update(strength=fit.strength * k), cv="loo").log_loss for k in (1, 0.2, 5)
    ]
    assert losses[0] == min(losses)


def test_the_digits_need_a_penalty():
    train, test = lk.load("digits_train"), lk.load("digits_test")
    with pytest.warns(lk.FitWarning, match="complete separation"):
        fit = logistic("digit ~ .", train)
    assert lk.evaluate(fit.update(penalty="ridge"), test=test).error < 0.03


def test_a_large_fit_from_a_sample_s_start_reaches_the_same_maximum():
    data = r_data("Pima")
    fit = logistic("type ~ glu + cut(age, 3)", data.loc[data.index.repeat(1100)])
    assert_close(fit.coef, fit.update(data=data).coef, rtol=1e-7)
    assert_close(fit.se * 1100**0.5, fit.update(data=data).se, rtol=1e-6)


def test_odds_ratios_and_nested_models():
    fit = logistic("type ~ glu + bmi", r_data("Pima"))
    assert_close(fit.tidy().odds_ratio, np.exp(fit.coef))
    smaller = fit.update(". ~ glu")
    expected = stats.chi2.sf(smaller.deviance - fit.deviance, 1)
    assert_close(lk.anova(fit, smaller).p_value.iloc[1], expected)
    assert_close(lk.add1(smaller, ["bmi"]).p_value, [expected])


def test_check_finds_overdispersion(rng):
    x = rng.normal(size=300)
    for spread, flagged in ((1e6, False), (2, True)):
        y = rng.poisson(np.exp(1 + x / 2) * rng.gamma(spread, 1 / spread, 300))
        table = lk.check(lk.glm("y ~ x", {"y": y, "x": x}, family="poisson")).table
        assert table.flagged["overdispersion"] == flagged


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("Type ~ HP", {"family": "binomial"}, "two classes"),
        ("HP ~ Weight", {"family": "binomial"}, "outside 0 to 1"),
        ("I(HP > 0) ~ Weight", {"family": "binomial"}, "one class"),
        ("cbind(HP, 100 - HP) ~ Weight", {"family": "binomial"}, "negative"),
        ("I(HP - 70) ~ Weight", {"family": "poisson"}, "row 2"),
        ("I(HP - 63) ~ Weight", {"family": "gamma"}, "above zero"),
        ("HP ~ Weight", {"family": "poison"}, "'poisson'"),
        ("HP ~ Weight", {"family": "poisson", "link": "logit"}, "'log'"),
        ("HP ~ Weight", {"family": "poisson", "penalty": "firth"}, "binomial"),
        ("HP ~ Weight", {"family": "poisson", "losses": {1: 2}}, "two classes"),
    ],
)
def test_bad_input(cars, formula, options, words):
    with pytest.raises(lk.DataError, match=words):
        lk.glm(formula, cars, **options)


def test_a_fit_on_the_edge_of_its_range_warns(cars):
    with pytest.warns(lk.FitWarning, match="edge of their range"):
        lk.glm("I(Mileage * (Type != 'Van')) ~ Type + HP", cars, family="poisson", link="identity")


def test_robust_tests_are_withheld_under_separation(cars):
    with pytest.warns(lk.FitWarning, match="separation"):
        fit = logistic("I(Weight > 3000) ~ Type", cars, vcov="HC0")
    assert lk.drop1(fit).p_value.isna().all()


@pytest.mark.parametrize("unit", [1e-40, 1e-12, 1e11, 1e40])
@pytest.mark.parametrize(
    ("family", "link"),
    [(name, link) for name, family in FAMILIES.items() for link in family.links if name in SCALED],
)
def test_a_fit_does_not_depend_on_the_unit_of_the_response(family, link, unit):
    data = r_data("warpbreaks")
    data["y"] = data.breaks - 10 * (family == "quasipoisson")  # which gives it a zero
    one, other = (
        lk.glm("y ~ wool + tension", data.assign(y=data.y * u), family=family, link=link)
        for u in (1, unit)
    )
    assert other.converged
    assert_close(other.fitted / unit, one.fitted, rtol=1e-7)
    assert_close(other.tidy().statistic[1:], one.tidy().statistic[1:], rtol=1e-7)
    assert_close(other.confint()[1:] / other.se.iloc[1], one.confint()[1:] / one.se.iloc[1], 1e-5)


@pytest.mark.filterwarnings("ignore::lmkit.FitWarning")
@pytest.mark.parametrize(
    ("family", "link"),
    [("binomial", "log"), ("binomial", "identity"), ("poisson", "identity"), ("poisson", "sqrt")],
)
@pytest.mark.slow
def test_the_maximum_is_found_at_the_edge_of_a_links_range(rng, family, link):
    n_at_edge, inverse = 0, {"log": np.exp, "identity": np.copy, "sqrt": np.square}[link]
    low, high = {"log": (-np.inf, 0)}.get(link, (0, 1 if family == "binomial" else np.inf))
    for _ in range(25):
        x = np.c_[np.ones(40), rng.random((40, 2))]
        means = (2.2 * x[:, 1] + 0.3 * x[:, 2] - 0.6).clip(
            0.02, 0.98 if family == "binomial" else 9
        )
        y = rng.binomial(1, means) if family == "binomial" else rng.poisson(3 * means)
        fit = lk.glm("y ~ .", pd.DataFrame(x[:, 1:]).assign(y=y), family=family, link=link)
        law = stats.bernoulli if family == "binomial" else stats.poisson

        def misfit(b, x=x, y=y, law=law):
            return -law.logpmf(y, inverse((x @ b).clip(low + 1e-12, high - 1e-12))).sum()

        start = [-1 if link == "log" else 0.5, 0, 0]
        inside = optimize.LinearConstraint(x, low + 1e-9, high - 1e-9)
        best = optimize.minimize(misfit, start, method="SLSQP", constraints=inside, tol=1e-12)
        assert fit.converged
        assert -fit.loglik < best.fun + 1e-6
        assert_close(misfit(fit.coef), -fit.loglik, rtol=1e-7)
        n_at_edge += "edge of their range" in " ".join(str(fit.summary()).split())
    assert n_at_edge > 2


@pytest.mark.parametrize("wild", [1e5, 1e9, 1e13])
def test_a_wild_value_does_not_hold_the_slope_back(rng, wild):
    x = rng.normal(size=300)
    data = pd.DataFrame({"x": np.r_[x, wild], "y": np.r_[rng.logistic(size=300) < x, True]})
    assert_close(logistic("y ~ x", data).tidy(), logistic("y ~ x", data[:-1]).tidy(), rtol=1e-6)


def test_a_row_of_no_trials_is_no_observation():
    data = pd.DataFrame({"s": [1, 3, 0, 6, 8, 7], "n": [8, 8, 0, 9, 9, 9], "x": range(6)})
    expected = logistic("s / n ~ x", data.drop(2), weights="n")
    for fit in (logistic("s / n ~ x", data, weights="n"), logistic("cbind(s, n - s) ~ x", data)):
        assert_close(fit.glance().astype(float), expected.glance().astype(float))
        assert lk.evaluate(fit, test=data.assign(x=data.x + 0.5)).nobs == 5
    assert lk.evaluate(fit).nobs == data.n.sum()
    with pytest.raises(lk.DataError, match="undefined in row 2"):
        logistic("s / n ~ x", data, weights=np.ones(6))


@pytest.mark.parametrize("response", ["s / (s + f)", "cbind(s, f)", "l"])
def test_statsmodels_has_the_likelihood_of_a_weighted_binomial(made_up, response):
    fit = logistic(f"{response} ~ x", made_up, weights=made_up.s + made_up.f)
    theirs = fit.to_statsmodels()
    assert_close([theirs.llf, theirs.deviance, *theirs.bse], [fit.loglik, fit.deviance, *fit.se])


def test_a_ridges_diagnostics_are_of_the_data(rng):
    a = rng.normal(size=100)
    data = {"a": a, "b": a + 0.05 * rng.normal(size=100), "y": a + rng.normal(size=100)}
    fit = lk.glm("y ~ a + b", data, family="gaussian", penalty="ridge", strength=25)
    assert_close(lk.vif(fit), lk.vif(lk.lm("y ~ a + b", data)))
    assert lk.check(fit).table.flagged.filter(regex="linearity").tolist() == [False] * 2 + [True]
    for call in (fit.confint, lambda: fit.tidy(0.9), lambda: fit.predict(interval="confidence")):
        with pytest.warns(lk.FitWarning, match="shrunk"):
            assert call().lower.isna().all()


def test_a_ridge_on_wide_data_has_residual_degrees_of_freedom(rng):
    x = rng.normal(size=(40, 5)) @ rng.normal(size=(5, 90)) + rng.normal(size=(40, 90))
    data = pd.DataFrame(x).assign(y=x[:, 0] + rng.normal(size=40))
    fit = lk.glm("y ~ .", data, family="gaussian", penalty="ridge", strength=2)
    squares = np.linalg.svd((x - x.mean(axis=0)) / x.std(axis=0), compute_uv=False) ** 2
    assert_close(fit.df_resid, 39 - np.sum(squares / (squares + 2 * 40)))
    assert [len(ax.collections[0].get_offsets()) for ax in fit.plot().axes] == [40] * 4
    assert lk.check(fit).table.query("flagged").index.tolist() == ["collinearity"]
    assert np.isfinite(lk.influence(fit)).all(axis=None)


def test_a_binomial_plots_binned_residuals_and_odds_ratios():
    fit = logistic("type ~ glu + bmi", r_data("Pima"))
    panel = fit.plot().axes[0]
    x, residuals = panel.collections[1].get_offsets().T
    lowest = fit.fitted.nsmallest(200 // len(x) + 1)
    assert panel.get_title() == "Binned residuals"
    assert_close(residuals[0], ((r_data("Pima").type == "Yes") - lowest).mean())
    panel = fit.plot("coefficients")
    assert (panel.get_xscale(), panel.get_xlabel()[:10]) == ("log", "Odds ratio")
    assert_close(panel.containers[0].lines[0].get_xdata(), fit.tidy().odds_ratio[1:])


def least_over_intercepts(y, rest, link):
    """The least deviance of a binomial fit whose linear predictor is an intercept plus `rest`."""
    inverse, low, high = (np.exp, -50, 0) if link == "log" else (np.copy, 0, 1)
    ends = low - rest.min() + 1e-12, high - rest.max() - 1e-12
    if ends[0] > ends[1]:
        return 1e3 + ends[0] - ends[1]

    def deviance(intercept):
        return -2 * np.log(np.abs(1 - y - inverse(intercept + rest))).sum()

    inside = optimize.minimize_scalar(deviance, bounds=ends, options={"xatol": 1e-12}).fun
    return min(inside, *map(deviance, ends))


@pytest.mark.filterwarnings("ignore::lmkit.FitWarning")
@pytest.mark.parametrize("link", ["log", "identity"])
@pytest.mark.slow
def test_an_edge_maximum_with_an_offset_and_its_profile(rng, link):
    for _ in range(4):
        x, time = rng.normal(size=80), rng.uniform(1, 9, 80)
        y = rng.binomial(1, (0.1 * time * np.exp(0.4 * x)).clip(max=0.98))
        offset = np.log(time) if link == "log" else time / 20
        data = {"x": x, "y": y, "o": offset}
        fit = lk.glm("y ~ x", data, family="binomial", link=link, offset="o")

        def least(slope, x=x, y=y, offset=offset):
            return least_over_intercepts(y, offset + slope * x, link)

        best = optimize.minimize_scalar(least, bounds=(-1, 1), options={"xatol": 1e-12})
        assert fit.converged
        assert_close(fit.predict(data), fit.fitted, rtol=1e-7)
        assert_close(fit.deviance, best.fun, rtol=1e-6)
        bounds = fit.confint()
        assert np.isfinite(bounds).all(axis=None)
        for reach in bounds.loc["x"] - best.x:
            rises = [least(best.x + reach * share) - best.fun for share in (0.999, 1.001)]
            assert rises[0] < 3.8415 < rises[1]


def test_an_offset_that_no_coefficients_can_bring_into_range_is_refused():
    data = {"y": [0, 1, 0, 1], "o": [0, 0, 3, 3]}
    with pytest.raises(lk.DataError, match="keep every mean in the binomial family's range"):
        lk.glm("y ~ 1", data, family="binomial", link="identity", offset="o")


def test_a_gaussian_log_link_takes_a_response_of_zero():
    x, y = np.arange(1, 7.0), np.array([0, 1, 3, 4, 9, 15.0])
    best = optimize.least_squares(lambda b: np.exp(b[0] + b[1] * x) - y, [0, 0.5], ftol=1e-15).x
    assert_close(lk.glm("y ~ x", {"x": x, "y": y}, family="gaussian", link="log").coef, best, 1e-5)


@pytest.mark.parametrize(
    ("family", "link"), [("poisson", "log"), ("gamma", "inverse"), ("poisson", "identity")]
)
@pytest.mark.parametrize("wild", [-99999, 99999])
def test_a_row_of_no_weight_does_not_hold_a_fit_back(rng, family, link, wild):
    x = rng.normal(size=100)
    data = pd.DataFrame({"x": np.r_[x, wild], "y": 1 + rng.poisson(5 * np.exp(np.r_[x, 0] / 5))})
    fit = lk.glm("y ~ x", data, family=family, link=link, weights=np.r_[np.ones(100), 0])
    expected = lk.glm("y ~ x", data[:-1], family=family, link=link)
    assert_close(fit.tidy(0.95), expected.tidy(0.95), rtol=1e-6)
    assert str(fit.summary())


def test_huge_weights_do_not_move_a_cauchit():
    data, options = r_data("Pima"), {"family": "binomial", "link": "cauchit"}
    heavy = lk.glm("type ~ glu", data, weights=np.full(len(data), 1e11), **options)
    assert_close(heavy.coef, lk.glm("type ~ glu", data, **options).coef, rtol=1e-6)


def test_a_mean_outside_the_familys_range_has_no_interval():
    fit = lk.glm("HP ~ Weight + Type", lk.load("cars"), family="poisson", link="identity")
    with pytest.warns(lk.FitWarning) as caught:
        found = fit.predict({"Weight": [-9000, 3000], "Type": ["Van"] * 2}, interval="confidence")
    assert any("1 mean outside the poisson" in str(one.message) for one in caught)
    assert found.lower.isna().tolist() == [True, False]


def test_check_finds_no_curve_in_a_wide_ridge_of_linear_data(rng):
    flags = 0
    for _ in range(10):
        x = rng.normal(size=(80, 120))
        data = pd.DataFrame(x).assign(y=x[:, 0] + x[:, 1] + rng.normal(size=80))
        fit = lk.glm("y ~ .", data, family="gaussian", penalty="ridge", strength=1)
        flags += lk.check(fit).table.flagged.filter(regex="non-linearity|spread").any()
    assert flags <= 1
    curved = fit.update(data=data.assign(y=data.y + 2 * x[:, 2] ** 2))
    assert lk.check(curved).table.flagged["non-linearity in `2`"]


def test_a_search_scores_each_candidate_by_its_own_aic(made_up):
    fit = lk.glm("s ~ x + a + z + offset(log(f + 1))", made_up, family="poisson")
    first = lk.step(fit).candidates.query("step == 1")
    assert_close(first.score, [fit.update(f". ~ . - {term}").aic for term in first.term])
