"""multinom and ordinal, against R and against brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import lmkit as lk
from lmkit.errors import held_warnings
from lmkit.models.categorical import newton
from tests.reference import assert_close, case_name, from_r, r_data

R = from_r("categorical")
CURVES = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda x: -np.expm1(-np.exp(x)),
}


def fitted(model, case, **options):
    return model(case["formula"], r_data(case["data"]), weights=case["weights"] or None, **options)


def printed(fit):
    lines = str(fit.summary()).split("\n\nNotes:")[0].splitlines()
    return [line.rstrip() for line in lines[3:]]


def assert_same_study(fit, case, rtol):
    assert_close(fit.coef, case["coef"], rtol, rtol)
    assert_close([fit.deviance, fit.aic, fit.bic], [case[n] for n in ("deviance", "aic", "bic")])
    assert_close(fit.fitted.iloc[0][-len(case["first"]) :], case["first"], 10 * rtol, rtol)
    if case["anova"]:
        table = lk.anova(fit, type=2)
        assert_close(table.deviance, case["anova"]["LR Chisq"], 1e-5)
        assert table.df.tolist() == case["anova"]["Df"]


@pytest.mark.parametrize("case", R["multinomial"], ids=case_name)
def test_multinom_is_nnets(case):
    fit = fitted(lk.multinom, case)
    assert_same_study(fit, case, 2e-6)
    assert_close(fit.se, case["se"], 2e-6)
    if case["data"] != "mtcars":  # where R leaves the class out of the names
        assert fit.coef.index.tolist() == case["names"]
    # R's last digit is its optimiser's, so only the layout is compared.
    words = [
        [word for word in line.split() if word[-1] not in "0123456789"] for line in printed(fit)
    ]
    assert words == [
        [w for w in line.split() if w[-1] not in "0123456789"] for line in case["printed"]
    ]


@pytest.mark.parametrize("case", R["ordinal"], ids=case_name)
def test_ordinal_is_polrs(case):
    fit = fitted(lk.ordinal, case, link=case["link"])
    assert fit.coef.index.tolist() == case["names"]
    assert_same_study(fit, case, 1e-5)
    assert_close(fit.coef, case["exact_coef"], 1e-7, 1e-8)
    assert_close(fit.se, case["exact_se"], 1e-7)
    assert_close(fit.se, case["se"], 5e-3)
    assert fit.df_resid == case["df_resid"]
    if case["profile"]:  # which R interpolates
        assert_close(fit.confint(fit.terms).to_numpy().T.ravel(), case["profile"], 1e-3, 1e-3)
    if case["robust"]:
        assert_close(fit.update(vcov="HC0").se, case["robust"], 5e-3)
    if case["link"] == "logit" and case["data"] in ("housing", "wine", "infert"):
        assert printed(fit) == [line.rstrip() for line in case["printed"]]


def test_step_chooses_as_r_does():
    housing = r_data("housing")
    full = lk.multinom("Sat ~ Infl * Type * Cont", housing, weights="Freq")
    assert set(lk.step(full).terms) == set(R["studies"]["multinomial"])
    plain = lk.ordinal("Sat ~ Infl + Type + Cont", housing, weights="Freq")
    assert set(lk.step(plain, scope="~ .^2").terms) == set(R["studies"]["ordinal"])


def simulated(n, rng, clusters=10):
    x, g, id = rng.normal(size=n), rng.choice([*"abc"], n), np.arange(n) % clusters
    latent = x + (g == "b") + rng.logistic(size=n)
    y = np.digitize(latent, [-1, 0.5, 2])
    return pd.DataFrame({"y": y, "x": x, "g": g, "id": id, "w": rng.integers(0, 4, n)})


MODELS = {"multinom": (lk.multinom, {}), **{link: (lk.ordinal, {"link": link}) for link in CURVES}}


@pytest.fixture(params=MODELS)
def kind(request):
    return request.param


def fit_of(kind, formula, data, **options):
    model, own = MODELS[kind]
    return model(formula, data, **own, **options)


def probabilities(kind, coef, data):
    x = lk.model_matrix("~ x + g", data).to_numpy()
    if kind == "multinom":
        return special.softmax(np.c_[np.zeros(len(x)), x @ coef.reshape(3, -1).T], axis=1)
    return np.diff(CURVES[kind](coef[3:] - (x[:, 1:] @ coef[:3])[:, None]), prepend=0, append=1)


def jacobian(function, at, step=1e-5):
    return np.array(
        [(function(at + h) - function(at - h)) / (2 * step) for h in np.eye(len(at)) * step]
    ).T


def test_robust_errors_are_the_sandwich_of_numerical_scores(kind, rng):
    data = simulated(400, rng, clusters=40).assign(other=np.arange(400) // 11)
    fit = fit_of(kind, "y ~ x + g", data, weights="w")

    def by_row(coef):
        return data.w.to_numpy() * np.log(probabilities(kind, coef, data)[data.index, data.y])

    scores, bread = pd.DataFrame(jacobian(by_row, fit.coef.to_numpy())), fit.vcov.to_numpy()

    def meat(*names):
        sums = scores[data.w > 0].groupby([data[name] for name in names]).sum().to_numpy()
        return sums.T @ sums * len(sums) / (len(sums) - 1)

    squares = scores.to_numpy().T @ scores.to_numpy()
    for options, expected in (
        ({"vcov": "HC0"}, squares),
        ({"vcov": "HC1"}, squares * fit.nobs / (fit.nobs - len(bread))),
        ({"cluster": "id", "vcov": "HC0"}, meat("id")),
        (
            {"cluster": ["id", "other"], "vcov": "HC0"},
            meat("id") + meat("other") - meat("id", "other"),
        ),
    ):
        assert_close(fit.update(**options).vcov, bread @ expected @ bread, 1e-6, 1e-8)
    robust = fit.update(cluster="id")
    for table in (lk.anova(robust), lk.drop1(robust), lk.anova(robust.update(". ~ x"), robust)):
        assert table.p_value.iloc[-1] == pytest.approx(robust.test("g").p_value)


def test_cr2_enlarges_each_score_by_its_clusters_information(rng):
    data = simulated(300, rng, clusters=8).assign(y=lambda d: d.y > 1)
    fit, x = lk.multinom("y ~ x", data, cluster="id"), np.c_[np.ones(300), data.x]
    p = special.expit(x @ fit.coef)
    root = np.linalg.cholesky(np.linalg.inv(x.T * p * (1 - p) @ x))
    scores = []
    for rows in data.groupby("id").indices.values():
        q = x[rows] @ root
        sizes, axes = np.linalg.eigh(np.eye(2) - q.T * (p * (1 - p))[rows] @ q)
        scores.append(root @ (axes / np.sqrt(sizes)) @ axes.T @ q.T @ (data.y.to_numpy() - p)[rows])
    assert_close(fit.vcov, np.transpose(scores) @ scores, 1e-7)
    assert fit.tidy().df.between(4, 7).all()


@pytest.mark.parametrize("priors", [None, {0: 0.4, 1: 0.3, 2: 0.2, 3: 0.1}])
def test_effects_are_the_delta_method(kind, priors, rng):
    data = simulated(300, rng)
    fit = fit_of(kind, "y ~ x + g", data, priors=priors)
    tilt = 1 if priors is None else np.array(list(priors.values())) / np.bincount(data.y)

    def mean(coef, **changes):
        both = pd.concat([data.assign(**changes), data])  # so that every level is there
        probs = probabilities(kind, coef, both)[: len(data)] * tilt
        return (probs / probs.sum(axis=1, keepdims=True)).mean(axis=0)

    def slope(coef):
        return (mean(coef, x=data.x + 1e-3) - mean(coef, x=data.x - 1e-3)) / 2e-3

    by_level, coef = lk.effects(fit, "g"), fit.coef.to_numpy()
    for table, function in (
        (by_level.table.rename(columns={"fit": "estimate"})[4:8], lambda c: mean(c, g="b")),
        (by_level.pairs.query("contrast == 'a - c'"), lambda c: mean(c, g="a") - mean(c, g="c")),
        (lk.effects(fit).slopes[:4], slope),
    ):
        gradient = jacobian(function, coef)
        assert table["class"].tolist() == [0, 1, 2, 3]
        assert_close(table.estimate, function(coef), 1e-4, 1e-5)
        assert_close(table.std_error, np.sqrt(np.diag(gradient @ fit.vcov @ gradient.T)), 1e-4)
        assert ((table.lower < table.estimate) & (table.estimate < table.upper)).all()
    assert "Ratios" in str(lk.effects(fit, "g", scale="ratio"))
    for drawn in (by_level.plot(), lk.effects(fit, "x").plot(), fit.plot("calibration")):
        drawn.figure.canvas.draw()


def test_weights_are_repeated_rows(kind, rng):
    data = simulated(200, rng)
    weighted = fit_of(kind, "y ~ x + g", data, weights="w")
    repeated = fit_of(kind, "y ~ x + g", data.loc[data.index.repeat(data.w)])
    pd.testing.assert_frame_equal(weighted.tidy(), repeated.tidy())
    assert weighted.bic == pytest.approx(repeated.bic)


def test_units_and_aliased_columns_change_nothing(kind, rng):
    data = simulated(200, rng)
    plain = fit_of(kind, "y ~ x + g", data)
    odd = fit_of(kind, "y ~ I(1e9 + 1e4 * x) + g + h", data.assign(h=data.g))
    assert_close(odd.fitted, plain.fitted, 1e-7)
    assert odd.aic == pytest.approx(plain.aic)
    assert odd.coef.isna().tolist() == ["hb" in name or "hc" in name for name in odd.coef.index]
    assert "hb is aliased" in str(odd.summary())
    assert lk.anova(odd).df.tolist() == lk.anova(plain).df.tolist()


@pytest.mark.parametrize("wild", [1e3, 999_999])
def test_a_wild_value_that_fits_is_no_separation(kind, wild, rng):
    data = simulated(200, rng)
    more = pd.concat([data, data[:1].assign(x=wild, y=3)])
    assert_close(*(fit_of(kind, "y ~ x + g", d).tidy().iloc[:, :2] for d in (more, data)), 1e-4)


@pytest.mark.parametrize("link", CURVES)
@pytest.mark.parametrize(("wild", "y"), [(-999, 3), (999, 0), (-999, 1), (-99, 2)])
def test_a_wild_value_that_does_not_fit_leaves_a_maximum(link, wild, y, rng):
    """That row's probability can underflow, and the sample that starts a large fit lacks it."""
    data = simulated(40_000, rng)
    data.loc[5, ["x", "y"]] = wild, y
    fit = lk.ordinal("y ~ x", data, link=link)
    law = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}[link]

    def loglik(coef):
        cuts, eta = np.r_[-np.inf, coef[1:], np.inf], coef[0] * data.x.to_numpy()
        ends = np.array([cuts[data.y] - eta, cuts[data.y + 1] - eta])
        with np.errstate(all="ignore"):
            below = np.where((link == "cloglog") & (ends < -40), ends, law.logcdf(ends))
            less, more = np.sort(np.where(ends[0] > 0, law.logsf(ends), below), axis=0)
        return np.sum(more + np.log1p(-np.exp(less - more)))

    coef, root = fit.coef.to_numpy(), np.linalg.cholesky(fit.vcov)
    assert fit.loglik == pytest.approx(loglik(coef), rel=1e-10)
    for step in (*root.T, *-root.T):  # a twentieth of a standard error, in each direction
        assert fit.loglik - loglik(coef + step / 20) == pytest.approx(1 / 800, rel=0.02)


def test_survey_weights_raise_no_false_alarm_of_unequal_slopes(rng):
    def finding(data, **options):
        return lk.check(lk.ordinal("y ~ x + g", data, **options)).table.loc["proportional odds"]

    data = simulated(300, rng)
    alike = finding(data, weights=np.full(300, 1000), vcov="HC0")
    assert alike.p_value == pytest.approx(finding(data).p_value)
    p_values = [
        finding(simulated(300, rng), weights=rng.uniform(10, 900, 300), vcov="HC0").p_value
        for _ in range(100)
    ]
    assert stats.kstest(p_values, "uniform").pvalue > 1e-3


def test_separation_is_named(kind, rng):
    data = simulated(200, rng)
    with pytest.warns(lk.FitWarning, match="quasi-complete separation by g: .*gc"):
        fit = fit_of(kind, "y ~ x + g", data.assign(y=data.y.mask(data.g == "c", 3)))
    rest = fit_of(kind, "y ~ x + g", data[data.g != "c"])
    assert not fit.converged
    assert fit.se.isna().tolist() == ["gc" in name for name in fit.se.index]
    assert_close(fit.tidy().dropna().iloc[:, :2], rest.tidy().iloc[:, :2], 1e-6)
    assert lk.check(fit).table.flagged["separation"]
    with pytest.warns(lk.FitWarning, match="^complete separation by x"):
        fit_of(kind, "y ~ x", data.assign(y=np.digitize(data.x, [-1, 0, 1])))


def test_a_profile_crosses_a_plateau():
    """The one row with b lies deep inside the middle class, so Wald's interval is vast."""
    x = np.array([0, 1, 2, 3, 4, 5, 6, 7, 20, 27, 30, 37, 38, 39.0])
    data = pd.DataFrame({"x": x, "b": 1 * (x == 20), "y": [0, 0, 0, 1, 0, *[1] * 6, 2, 1, 2]})
    fit = lk.ordinal("y ~ x + b", data)
    assert fit.se["b"] > 1e3
    for bound in fit.confint("b").iloc[0]:
        held = lk.ordinal("y ~ x", data, offset=bound * data.b)
        assert held.deviance - fit.deviance == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-4)


def test_iris_is_separated():
    with pytest.warns(lk.FitWarning, match="separation"):
        assert lk.multinom("Species ~ .", r_data("iris")).deviance == pytest.approx(
            11.8985, abs=1e-4
        )


def test_a_large_fit_and_its_partitions_give_the_plain_answer(kind, rng, tmp_path, monkeypatch):
    data = simulated(31_000, rng, clusters=12)
    data.loc[:40, "g"] = "rare"
    for i, part in enumerate((data[:9000], data[9000:])):
        part.to_parquet(tmp_path / f"{i}.parquet")
    fits = [
        fit_of(kind, "y ~ x + g", d, weights="w", cluster="id") for d in (data, lk.scan(tmp_path))
    ]
    monkeypatch.setattr(newton, "_FEWEST_TO_SAMPLE", 10**9)
    plain = fits[0].update()
    for fit in fits:
        pd.testing.assert_frame_equal(fit.tidy(), plain.tidy(), rtol=1e-6)
    streamed = fits[1].predict(type="prob").compute()
    pd.testing.assert_frame_equal(streamed, plain.predict(type="prob"), check_index_type=False)


def test_an_order_must_be_given(rng):
    data = simulated(100, rng).assign(t=lambda d: np.array(["low", "mid", "high", "top"])[d.y])
    for formula, frame in (
        ("t ~ x", data),
        ("C(t) ~ x", data),
        ("ordered(t) ~ x", data),
        ("relevel(t, ref='low') ~ x", data),
        ("relevel(factor(t), 'low') ~ x", data),
        ("t ~ x", data.astype({"t": "category"})),
    ):
        with pytest.raises(lk.DataError, match=r"no order but the alphabet's.*ordered\(t, levels="):
            lk.ordinal(formula, frame)
    given = lk.ordinal("ordered(t, levels=c('low', 'mid', 'high', 'top')) ~ x", data)
    assert_close(given.coef, lk.ordinal("y ~ x", data).coef)
    assert_close(given.predict(type="link"), data.x * given.coef["x"])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: lk.glm("g ~ x", d, family="binomial"), "multinom, or ordinal"),
        (lambda d: lk.multinom("x ~ g", d), "For a measurement, use lm"),
        (lambda d: lk.multinom("y ~ g + offset(x)", d), "no offset"),
        (lambda d: lk.multinom("y ~ x", d, vcov="HC3"), "'HC0', 'HC1', 'CR2'"),
        (lambda d: lk.multinom("cbind(w, x) ~ g", d), "negative"),
        (lambda d: lk.multinom("y ~ x", d, weights=(d.y != 1) * 1), "'1' has no weight"),
        (lambda d: lk.ordinal("y ~ 0 + x", d), "cut points"),
        (lambda d: lk.ordinal("y ~ x", d, link="log"), "'logit', 'probit'"),
        (lambda d: lk.evaluate(lk.multinom("cbind(w, y, id) ~ x", d)), "one class in each row"),
        (lambda d: lk.influence(lk.ordinal("y ~ x", d)), "one residual for each row"),
    ],
)
def test_what_is_refused(call, words, rng):
    with pytest.raises((lk.DataError, lk.FormulaError), match=words):
        call(simulated(100, rng))


@pytest.mark.slow
def test_tests_keep_their_level_and_have_power(rng):
    """A binomial count of false alarms, at 5% in 200 runs, passes 19 once in 400 times."""
    p_values = []
    for _ in range(200):
        data = simulated(240, rng, clusters=8)
        shared = data.assign(noise=rng.normal(size=8)[data.id])
        shared["y"] = np.digitize(rng.normal(size=8)[data.id] + rng.logistic(size=240), [-1, 1])
        with held_warnings():
            p_values.append(
                [
                    lk.check(lk.ordinal("y ~ x + g", data)).table.p_value["proportional odds"],
                    lk.drop1(lk.multinom("y ~ x + w", data)).p_value["w"],
                    lk.ordinal("y ~ noise", shared, cluster="id").tidy().p_value["noise"],
                ]
            )
    assert (np.less(p_values, 0.05).sum(axis=0) <= 19).all()
    assert stats.kstest(np.array(p_values)[:, 0], "uniform").pvalue > 1e-3
    data = simulated(1000, rng)
    data["y"] = np.digitize(
        np.where(data.g == "c", 3, 1) * rng.logistic(size=1000) + data.x, [-1, 1]
    )
    finding = lk.check(lk.ordinal("y ~ x + g", data)).table.loc["proportional odds"]
    assert finding.flagged
    assert finding.verdict.endswith("for g.")
