import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close, case_name, from_r, r_data


def panel(seed, n=400, is_split=False):
    """If it is split, no row links the first workers and firms to the rest."""
    rng = np.random.default_rng(seed)
    worker, firm = rng.permutation(n) % (n // 8), rng.integers(0, 6, n)
    d = pd.DataFrame({"worker": worker, "firm": firm + 6 * (worker % 2) * is_split})
    d["year"], d["g"] = rng.choice(list("abcde"), n), rng.choice(list("uvw"), n)
    d["x"], d["z"] = rng.normal(size=n) + worker % 3, rng.normal(size=n)
    d["w"], d["region"] = rng.uniform(0.2, 3, n), worker % 10
    eta = 0.4 * d.x - 0.2 * d.z + 0.2 * (d.g == "v") + rng.normal(0, 0.3, n // 8)[worker]
    d["y"], d["positive"] = eta + rng.normal(size=n), rng.gamma(4, np.exp(eta) / 4)
    d["count"] = rng.poisson(rng.gamma(2, np.exp(eta + 1)))
    d["wins"] = rng.binomial(12, 1 / (1 + np.exp(0.4 - eta)))
    return d


def fit(formula, data, family="gaussian", **options):
    if family == "gaussian":
        return lk.lm(formula, data, **options)
    link = {"link": "log"} if family == "gamma" else {}
    return lk.glm(formula, data, family=family, **link, **options)


def errors(model):
    return model.tidy()["std_error"]


@pytest.mark.parametrize("case", from_r("fixest"), ids=case_name)
def test_real_panels_equal_fixest(case):
    data, family = r_data(case["data"]), case["family"].lower()
    options = {"weights": case["weights"] or None, "vcov": "classical"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lk.FitWarning)  # of weak instruments and fractions
        if family == "iv":
            model = lk.iv(case["formula"], data, **options)
        else:
            model = fit(case["formula"], data, family, **options)
        robust = model.update(vcov="HC1")
        clustered = model.update(vcov="HC1", cluster=case["cluster"].split(" + "))
    kept, rtol = model.coef.notna().to_numpy(), 1e-8 if family in ("gaussian", "iv") else 1e-5
    assert model.coef.index[kept].tolist() == case["names"]
    assert (model.nobs, model.df_resid) == (case["nobs"], case["df_resid"])
    assert_close(model.coef[kept], case["coef"], rtol)
    assert_close(model.fitted[:6], case["fitted"], rtol)
    if family != "negative_binomial":  # fixest's information is the observed, and holds theta's
        for found, key in ((model, "se"), (robust, "hc1"), (clustered, "clustered")):
            assert_close(errors(found)[kept], case[key], rtol)
    if case["within"]:
        assert_close(model.within_r_squared, case["within"])
    if case["loglik"] and family != "gamma":
        assert_close(model.glance()["loglik"].item(), case["loglik"])


RESPONSES = {
    "gaussian": "y",
    "poisson": "count",
    "binomial": "cbind(wins, 12 - wins)",
    "gamma": "positive",
    "negative_binomial": "count",
}
FACTORS = {
    "worker": "C(worker)",
    "worker + firm + year": "C(worker) + C(firm) + year",
    "year:region + firm": "year:C(region) + C(firm)",
}


@pytest.mark.filterwarnings("ignore:.*alone in a level")
@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("seed", range(6))
def test_it_equals_the_fit_with_dummies(seed, family):
    data, (absorbed, dummies) = panel(seed, is_split=seed % 2), list(FACTORS.items())[seed % 3]
    data.loc[::37, "x"], data.loc[5::41, "year"], data.loc[::50, "w"] = np.nan, None, 0
    options = {"weights": "w"} if seed > 1 and family != "binomial" else {}
    start = f"{RESPONSES[family]} ~ x * z + g + offset(z / 3)"
    model = fit(f"{start} | {absorbed}", data, family, **options)
    full = fit(f"{start} + {dummies}", data.loc[model.fitted.index], family, **options)
    assert_close(model.coef, full.coef[model.coef.index], 1e-8, 1e-9)
    assert_close(model.fitted, full.fitted, 1e-7, 1e-8)
    assert_close(model.predict(data.loc[model.fitted.index]), full.fitted, 1e-7, 1e-8)
    assert_close(model.deviance, full.deviance)


@pytest.mark.parametrize("options", [{}, {"vcov": "HC1"}, {"vcov": "HC3"}, {"weights": "w"}])
def test_inference_equals_that_with_dummies(options):
    data, options = panel(0), {"vcov": "classical"} | options
    model = lk.lm("y ~ x * g + z | worker + year", data, **options)
    full = lk.lm("y ~ C(worker) + year + x * g + z", data, **options)
    assert_close(model.confint(), full.confint().loc[model.coef.index])
    assert_close(model.r_squared, full.r_squared)
    assert_close([model.adj_r_squared, model.aic], [full.adj_r_squared, full.aic])
    for type_ in (1, 2):
        own, theirs = (lk.anova(m, type=type_)["p_value"].dropna() for m in (model, full))
        assert_close(own, theirs[own.index])
    own, theirs = (lk.anova(m.update(". ~ . - x:g - z"), m) for m in (model, full))
    assert_close(own["p_value"], theirs["p_value"])
    own, theirs = (lk.influence(m, dfbetas=False) for m in (model, full))
    assert_close(own, theirs, 1e-7, 1e-9)
    own, theirs = (lk.effects(m, "g") for m in (model, full))
    assert_close(own.pairs.select_dtypes("number"), theirs.pairs.select_dtypes("number"))
    assert_close(own.table["fit"], theirs.table["fit"])


def test_the_factors_themselves_can_be_tested():
    data = panel(1)
    plain, model = lk.lm("y ~ x", data), lk.lm("y ~ x | worker", data)
    expected = lk.anova(plain, lk.lm("y ~ x + C(worker)", data))["p_value"]
    assert_close(lk.anova(plain, model)["p_value"], expected)
    with pytest.raises(lk.DataError, match="not nested"):
        lk.anova(lk.lm("y ~ x | year", data), model)


@pytest.mark.parametrize("absorbed", ["worker", "year", "worker + year"])
@pytest.mark.parametrize(
    ("family", "weights"), [("gaussian", None), ("gaussian", "w"), ("poisson", None)]
)
def test_few_clusters_get_the_cr2_of_the_fit_with_dummies(absorbed, family, weights):
    data, start = panel(2), f"{RESPONSES[family]} ~ x + z"
    options = {"cluster": "region", "weights": weights}
    model = fit(f"{start} | {absorbed}", data, family, **options)
    full = fit(f"{start} + {absorbed.replace('worker', 'C(worker)')}", data, family, **options)
    assert "CR2" in str(model.summary())
    assert_close(model.confint(), full.confint(["x", "z"]), 1e-6)


def test_a_chain_of_firms_that_few_workers_link_loses_no_digit():
    rng, n_firms = np.random.default_rng(0), 150
    worker = np.repeat(np.arange(4 * n_firms), 3)
    firm = worker // 4 + (np.arange(len(worker)) % 12 == 0) * (worker < 4 * n_firms - 4)
    data = pd.DataFrame({"worker": worker, "firm": firm})
    data["x"] = rng.normal(size=len(data)) + firm * 3.0
    data["y"] = data.x + rng.normal(size=len(data)) + firm**1.5
    model = lk.lm("y ~ x | worker + firm", data)
    full = lk.lm("y ~ x + C(worker) + C(firm)", data)
    assert_close(model.coef["x"], full.coef["x"], 1e-10)
    assert_close(model.residuals, full.residuals, 1e-6, 1e-7)


def test_fixed_effects_add_up_to_the_fitted_values():
    data = panel(3)
    model = lk.lm("y ~ x | worker + year", data)
    worker, year = model.fixed_effects.values()
    added = worker[data.worker].to_numpy() + year[data.year].to_numpy() + model.coef["x"] * data.x
    assert_close(added, model.fitted)
    assert year.index.tolist() == list("abcde")
    assert_close(year[1:], lk.lm("y ~ x + year + C(worker)", data).coef[2:6])


def test_what_the_factors_explain_is_aliased_and_the_factor_is_named():
    data = panel(4).assign(born=lambda d: 1950.1 + d.worker % 17)
    data["age"] = data.year.map(ord) + 1900 - data.born
    model = lk.lm("y ~ x + born + age | year + worker", data)
    assert model.coef.isna().tolist() == [False, True, True]
    assert_close(model.coef["x"], lk.lm("y ~ x | year + worker", data).coef["x"])
    shown = " ".join(str(model.summary()).split())
    assert "absorbed by worker" in shown
    assert "absorbed by year and worker together" in shown


def test_rows_alone_in_a_level_are_dropped_in_turn_and_counted():
    data = panel(5)
    chain = data.head(3).assign(worker=[100, 101, 101], firm=[50, 50, 0])
    model = lk.lm("y ~ x | worker + firm", pd.concat([data, chain], ignore_index=True))
    assert_close(model.tidy()["p_value"], lk.lm("y ~ x | worker + firm", data).tidy()["p_value"])
    assert "3 rows alone in a level" in str(model.summary())
    with pytest.warns(lk.FitWarning, match="no prediction for 3 rows"):
        assert model.predict(chain).isna().all()


def test_separated_rows_are_dropped_and_counted():
    data = panel(6)
    data.loc[data.worker < 2, "count"] = 0
    data["rare"] = (data.index % 40 == 3) & (data.worker >= 2)
    data.loc[data.rare, "count"] = 0
    model = lk.glm("count ~ x + rare | worker + year", data, family="poisson")
    rest = data[(data.worker >= 2) & ~data.rare]
    full = lk.glm("count ~ x + C(worker) + year", rest, family="poisson")
    assert (model.nobs, np.isnan(model.coef.iloc[1])) == (len(rest), True)
    assert_close(model.coef["x"], full.coef["x"])
    shown = " ".join(str(model.summary()).split())
    assert "16 rows in levels" in shown
    assert f"{data.rare.sum()} rows that can be fitted perfectly" in shown


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("absorbed", ["worker", "worker + year:firm"])
@pytest.mark.parametrize("cluster", [None, "worker", "region"])
@pytest.mark.slow
def test_partitions_give_the_fit_in_memory(family, absorbed, cluster):
    data = panel(7)
    data.loc[0, "worker"], data.loc[9, "x"] = 999, np.nan
    formula = f"{RESPONSES[family]} ~ x + g | {absorbed}"
    model = fit(formula, data, family, cluster=cluster)
    lazy = fit(formula, dd.from_pandas(data, 3), family, cluster=cluster)
    assert_close(lazy.confint(), model.confint(), 1e-7)
    assert lazy.nobs == model.nobs
    assert "alone in a level" in " ".join(str(lazy.summary()).split())
    assert_close(lazy.predict(data[10:]), model.predict(data[10:]), 1e-7, 1e-8)


def test_a_pickle_predicts_and_prints_the_same():
    data = panel(8)
    model = lk.glm("count ~ x | worker + firm^year", data, family="poisson", cluster="worker")
    copy = pickle.loads(pickle.dumps(model))
    assert str(copy.summary()) == str(model.summary())
    assert_close(copy.predict(data), model.predict(data))


def test_levels_that_no_row_links_have_no_estimable_prediction():
    data = panel(9, is_split=True)
    model = lk.lm("y ~ x | worker + firm", data)
    with pytest.warns(lk.FitWarning, match="not estimable"):
        model.predict(pd.DataFrame({"x": [0.0], "worker": [0], "firm": [7]}))


def test_held_out_scores_equal_those_with_dummies():
    data = panel(10)
    own, theirs = (lk.evaluate(lk.lm(f, data)) for f in ("y ~ x | year", "y ~ x + year"))
    assert_close(own.rmse, theirs.rmse)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: lk.lm("y ~ x | z", d), "z has fractions.*iv"),
        (lambda d: lk.lm("y ~ x | worker", d).predict(d.assign(worker=777)), "worker.*'777'"),
        (lambda d: lk.lm("y ~ x | id", d.assign(id=d.index)), "no rows are left"),
        (lambda d: lk.lm("y ~ x | worker | z ~ w", d), "use iv"),
        (lambda d: lk.tree("y ~ x | worker", d), "Add the factors"),
        (lambda d: lk.glm("count ~ x | worker", d, family="poisson", penalty="ridge"), "absorb"),
    ],
)
def test_refusals_say_what_to_do(call, message):
    with pytest.raises((lk.DataError, lk.FormulaError), match=message):
        call(panel(0))


@pytest.mark.parametrize(("n_firms", "n_years"), [(10, 12), (60, 4)])
@pytest.mark.slow
def test_clustered_intervals_cover(n_firms, n_years):
    rng, covered = np.random.default_rng(1), []
    data = pd.MultiIndex.from_product([range(n_firms), range(n_years)], names=["firm", "year"])
    data = data.to_frame(index=False)
    for _ in range(300):
        x, noise = rng.normal(size=(2, n_firms, n_years)).cumsum(axis=2).reshape(2, -1)
        model = lk.lm("y ~ x | firm + year", data.assign(x=x, y=x + noise), cluster="firm")
        covered.append(np.prod(model.confint().to_numpy() - 1) < 0)
    assert 0.91 < np.mean(covered) < 0.985


def test_check_finds_serial_correlation_and_only_then():
    rng, alarms = np.random.default_rng(2), []
    data = pd.DataFrame({"firm": np.repeat(np.arange(80), 5), "x": rng.normal(size=400)})
    for _ in range(40):
        found = lk.check(
            lk.lm("y ~ x | firm", data.assign(y=rng.normal(size=400)), vcov="classical")
        )
        alarms.append("cluster='firm'" in str(found))
    assert sum(alarms) <= 2
    walk = rng.normal(size=(80, 5)).cumsum(axis=1).ravel()
    model = lk.lm("y ~ x | firm", data.assign(y=walk))
    assert "cluster='firm'" in str(lk.check(model.update(vcov="classical")))
    assert "errors allow for it" in lk.check(model).table.verdict["serial correlation"]


def test_a_level_that_a_fold_lacks_takes_the_average_effect():
    data, squares = panel(11).assign(y=lambda d: d.y + d.region), []
    for region in range(10):
        rest, held = data[data.region != region], data[data.region == region]
        coef = lk.lm("y ~ 0 + x + C(region)", rest).coef
        squares += list((held.y - coef.iloc[0] * held.x - coef.iloc[1:].mean()) ** 2)
    with pytest.warns(lk.FitWarning, match="average"):
        found = lk.evaluate(lk.lm("y ~ x | region", data, cluster="region"), cv=10)
    assert_close(found.rmse, np.mean(squares) ** 0.5)


@pytest.mark.parametrize("absorbed", ["year", "worker + year"])
@pytest.mark.slow
def test_clustered_intervals_for_average_predictions_cover(absorbed):
    rng, data, covered = np.random.default_rng(3), panel(12), []
    for _ in range(100):
        y = (data.g == "v") + 3 * rng.normal(size=50)[data.worker] + rng.normal(size=400)
        model = lk.lm(f"y ~ g | {absorbed}", data.assign(y=y), cluster="worker")
        table = lk.effects(model, "g").table
        covered += list((table["lower"] < [0, 1, 0]) & (table["upper"] > [0, 1, 0]))
    assert 0.89 < np.mean(covered) < 0.99


def test_effects_leave_out_a_column_that_is_absorbed_too():
    model = lk.lm("y ~ x + x:year | worker + year", panel(13))
    assert len(lk.effects(model).table) == 1
    with pytest.raises(lk.DataError, match="year is absorbed"):
        lk.effects(model, "year")


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("absorbed", ["worker", "worker + year"])
@pytest.mark.parametrize("term", ["I(x + 1e7)", "I(x + 1e6 * worker)", "x + I(0 * x + 0.1)"])
def test_a_large_mean_or_a_constant_changes_no_slope(family, absorbed, term):
    data, response = panel(14), RESPONSES[family]
    found, plain = (fit(f"{response} ~ {x} | {absorbed}", data, family).coef for x in (term, "x"))
    assert_close(found.dropna(), plain, 1e-7)


def test_the_factors_are_not_tested_on_a_wrong_count_or_on_other_rows():
    data = panel(15)
    with pytest.raises(lk.DataError, match="repeat others"):
        lk.anova(lk.lm("y ~ x | year", data), lk.lm("y ~ x | year + g:year", data))
    data.loc[0, "worker"] = 999
    with pytest.raises(lk.DataError, match=r"fit\.fitted\.index"):
        lk.anova(lk.lm("y ~ x", data), lk.lm("y ~ x | worker", data))


def test_complete_separation_is_named():
    with pytest.raises(lk.DataError, match="perfectly in every row"):
        lk.glm("I(z > 0) ~ z | firm + year", panel(16), family="binomial")
