"""The lasso, the ridge and the elastic net, beside glmnet and brute force."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import lmkit as lk
from lmkit.models.penalised import path
from tests.reference import assert_close, from_r, r_data

CASES = from_r("glmnet")


def name_of(case):
    return " ".join(case[key] for key in ("data", "family", "mix"))


def fitted(case, **options):
    data, family, mix = r_data(case["data"]), case["family"], float(case["mix"])
    call = {"gaussian": lk.lm, "multinomial": lk.multinom}.get(
        family, partial(lk.glm, family=family)
    )
    options |= {"penalty": "lasso"} if mix == 1 else {"penalty": "elastic_net", "mix": mix}
    given = {name: case[name] or None for name in ("weights", "keep")}
    return call(case["formula"], data, cv=np.arange(len(data)) % 5, **given, **options)


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_coefficients_are_glmnets(case):
    """On iris, glmnet cannot be run to convergence."""
    floor = 1e-9 if case["thresh"] < 1e-20 else 1e-5
    for strength, expected in zip(case["strengths"], case["coef"], strict=True):
        assert_close(fitted(case, strength=strength).coef, expected, 1e-6, floor)


@pytest.mark.parametrize("case", [case for case in CASES if case["tuned"]], ids=name_of)
def test_the_path_and_its_choices_are_glmnets(case):
    fit, expected = fitted(case), case["tuned"]
    found = fit.path[: len(expected["strengths"])]
    assert_close(found.strength, expected["strengths"][: len(found)])
    assert found.n_columns[0] == bool(case["keep"])
    for name in ("deviance", "std_error"):
        assert_close(found[name], expected[name][: len(found)], 0.01)
    assert_close(
        [fit.strength, fit.update(strength="1se").strength], [expected["best"], expected["one"]]
    )


@pytest.fixture
def tall(rng):
    d = pd.DataFrame(rng.normal(size=(3000, 5))).add_prefix("x")
    d["f"], d["w"] = rng.choice(list("abcd"), 3000), rng.uniform(0, 2, 3000)
    eta = d.x0 - d.x1 / 2 + (d.f == "b")
    return d.assign(y=eta + rng.logistic(size=3000), n=rng.poisson(np.exp(eta / 2)), x4=d.x4 + 1e8)


CALLS = {
    "lm": partial(lk.lm, "y ~ x0 + x1 + x2 + x3 + x4 + f + offset(x2 / 5)", weights="w"),
    "logistic": partial(lk.glm, "y > 0 ~ x0 + x1 + x2 + x4 + f", family="binomial"),
    "poisson": partial(
        lk.glm, "n ~ x0 + x1 + x2 + x3 + f + offset(w)", family="poisson", keep="x3"
    ),
    "multinom": partial(lk.multinom, "cut(y, c(-99, -1, 1, 99)) ~ x0 + x1 + x2 + f", weights="w"),
}


@pytest.mark.parametrize("name", CALLS)
def test_sums_give_what_rows_give(name, tall, monkeypatch):
    monkeypatch.setattr(path, "_MOST_SUMS", 0)
    on_rows = CALLS[name](tall, penalty="lasso", cv=4)
    monkeypatch.setattr(path, "_MOST_SUMS", 10**8)
    monkeypatch.setattr(path, "_MANY_ROWS", 0)
    on_sums = CALLS[name](tall, penalty="lasso", cv=4)
    assert isinstance(on_sums.fit.training.finder.engine, path.SumsEngine)
    count = min(len(on_rows.path), len(on_sums.path))
    assert_close(on_sums.path.deviance[:count], on_rows.path.deviance[:count], 1e-3)
    assert_close(on_sums.update(strength=on_rows.strength).coef[1:], on_rows.coef[1:], 1e-6, 1e-8)


@pytest.mark.parametrize("name", ["lm", "logistic"])
def test_partitions(name, tall):
    import dask.dataframe as dd

    data = tall.assign(fold=np.arange(3000) % 3)
    options = {"penalty": "elastic_net"} | ({"cv": "fold"} if name == "lm" else {"strength": 0.05})
    found, expected = (CALLS[name](own, **options) for own in (dd.from_pandas(data, 2), data))
    assert_close(found.coef[1:], expected.coef[1:], 1e-6)
    assert f"{expected.strength:.3g}" in str(found.summary())


def test_a_spectrum_meets_the_conditions_for_a_minimum(rng):
    x = rng.normal(size=(50, 6)) @ np.sin(np.outer(np.arange(1, 7), np.linspace(0, 3, 300)))
    x += 1e-3 * rng.normal(size=x.shape)
    d = pd.DataFrame(x).add_prefix("nm").assign(y=x[:, 40] - x[:, 200] + rng.normal(size=50) / 10)
    fit = lk.lm("y ~ .", d, penalty="lasso", strength=1e-5)
    pulls, slopes = fit.residuals @ x / x.std(axis=0) / 50 / 1e-5, fit.coef[1:].to_numpy()
    assert_close(pulls[slopes != 0], np.sign(slopes[slopes != 0]), 1e-5)
    assert np.abs(pulls).max() < 1 + 1e-5
    (line,) = fit.plot("coefficients").lines[:1]
    assert_close(line.get_ydata(), slopes)


@pytest.fixture
def wide(rng):
    x = rng.normal(size=(30, 200)) * rng.uniform(0.1, 10, 200) + 5
    return pd.DataFrame(x).add_prefix("x").assign(y=x[:, :50] @ (1 / x.std(axis=0)[:50]))


def test_a_wide_ridge_by_hand(wide):
    fit = lk.lm("y ~ .", wide, penalty="ridge", strength=0.7, keep="x3")
    x = np.c_[np.ones(30), wide.drop(columns="y")]
    sizes = 0.7 * 30 * x.var(axis=0) * (np.arange(201) != 4) * 200 / 199
    hat = np.linalg.solve(x.T @ x + np.diag(sizes), x.T)
    assert_close(fit.coef, hat @ wide.y, 1e-7)
    assert_close(fit.augment().leverage, np.diag(x @ hat), 1e-7)


def test_a_wide_discriminant_by_hand(wide):
    d = wide.assign(y=wide.y > wide.y.median())
    fit, x = lk.discriminant("y ~ .", d, shrinkage=0.5), np.c_[np.ones(30), wide.drop(columns="y")]
    hat = np.linalg.solve(x.T @ x + np.diag(0.5 * 30 * x.var(axis=0)), x.T)
    assert_close(fit.coef, hat @ d.y, 1e-7)
    assert_close(
        fit.augment().loo_score, d.y - (d.y - x @ hat @ d.y) / (1 - np.diag(x @ hat)), 1e-6
    )


@pytest.mark.slow
def test_past_ten_thousand_columns(rng):
    d = (
        pd.DataFrame(rng.normal(size=(20, 10_500)))
        .add_prefix("x")
        .copy()
        .assign(y=np.arange(20) % 2)
    )
    tracemalloc.start()
    fits = lk.discriminant("y ~ .", d), lk.lm("y ~ .", d, penalty="ridge", cv=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert [len(fit.coef) for fit in fits] == [10_501] * 2
    with pytest.raises(lk.DataError, match=r"limit of 10,000\. For more, use .* penalty="):
        fits[1].update(penalty=None, cv=None)


def test_only_pictures_are_drawn_as_pictures(rng):
    assert lk.discriminant("digit ~ .", lk.load("digits_train")).plot("coefficients").images
    for width in (36, 100):
        bands = pd.DataFrame(rng.normal(size=(300, width)).cumsum(axis=1)).add_prefix("x")
        assert (
            not lk.discriminant("y ~ .", bands.assign(y=bands.x0 > 0)).plot("coefficients").images
        )


def test_the_folds_are_those_of_evaluate(tall):
    d = tall[:300].assign(g=np.arange(300) // 10)
    fit = lk.lm("y ~ x0 + x1 + x2 + f", d, penalty="lasso", cluster="g")
    fixed = lk.evaluate(fit.update(strength=fit.strength))
    assert fit.path.deviance.min() == pytest.approx(fixed.rmse**2, rel=1e-4)
    assert "clusters of g" in " ".join(str(fit.summary()).split())
    assert lk.evaluate(fit).rmse != fixed.rmse


def test_it_stays_at_chance_on_noise(rng):
    d = pd.DataFrame(rng.normal(size=(80, 150))).add_prefix("x").assign(y=rng.normal(size=80))
    fit = lk.lm("y ~ .", d, penalty="lasso", cv=5)
    assert -0.3 < lk.evaluate(fit, cv=4).r_squared < 0.05
    assert np.count_nonzero(fit.update(strength="1se").coef[1:]) < 5


def test_a_strong_signal_is_followed_past_the_usual_end(tall):
    fit = lk.lm("I(x0 - x1 + y / 1e5) ~ x0 + x1 + x2", tall, penalty="lasso")
    assert_close(fit.coef[["x0", "x1"]], [1, -1], 1e-4)


def test_another_link(tall):
    fit = lk.glm("y > 0 ~ x0 + x2", tall, family="binomial", penalty="ridge", strength=0.3)
    assert_close(fit.predict(), expit(fit.predict(type="link")))
    probit = fit.update(link="probit", penalty="lasso", strength=1e-9)
    assert_close(probit.coef, probit.update(penalty=None, strength=None).coef, 1e-5)


def test_it_shows_no_tests(cars):
    fit = lk.lm("Fuel ~ Weight + HP + Type", cars, penalty="lasso")
    assert fit.tidy().p_value.isna().all()
    assert "Pr(" not in str(fit.summary())
    assert "*" not in str(lk.table(fit)).partition("Standard")[0]
    with pytest.warns(lk.FitWarning, match="shrunk"):
        assert fit.predict(cars[:1], interval="prediction").lower.isna().all()
    for verb in (lk.anova, lk.drop1, lk.add1):
        with pytest.raises(lk.DataError, match="penalised"):
            verb(fit)
    assert len(lk.check(fit).table)
    assert all(fit.plot(kind).has_data() for kind in ("path", "score", "coefficients", "qq"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"penalty": "l1"}, "Use one of"),
        ({"strength": 1}, "strength= needs penalty"),
        ({"penalty": "lasso", "strength": 0}, "above zero"),
        ({"penalty": "lasso", "mix": 0.5}, "needs penalty='elastic_net'"),
        ({"penalty": "lasso", "keep": "Wieght"}, "Did you mean 'Weight'"),
        ({"penalty": "lasso", "vcov": "HC1"}, "no standard errors"),
    ],
)
def test_refusals(options, words, cars):
    with pytest.raises(lk.DataError, match=words):
        lk.lm("Fuel ~ Weight + HP", cars, **options)


def test_influence_names_the_columns_in_use(cars):
    fit = lk.lm("Fuel ~ Price + HP + Weight", cars, penalty="lasso", strength=0.2)
    used = [f"dfbetas_{name}" for name in fit.coef.index[fit.coef != 0]]
    assert list(lk.influence(fit).filter(like="dfbetas")) == used != []


def test_separation_by_a_kept_term_is_reported(cars):
    data = cars.assign(band=pd.cut(cars.Weight, 3).astype(str), heavy=cars.Weight > 3000)
    for call, response in ((lk.multinom, "band"), (partial(lk.glm, family="binomial"), "heavy")):
        with pytest.warns(lk.FitWarning, match="keep="):
            fit = call(f"{response} ~ Weight + HP", data, penalty="lasso", keep="Weight", cv=3)
        assert not fit.converged


def test_a_faint_ridge_reaches_a_maximum_on_the_edge(rng):
    x = rng.normal(size=120)
    data = {"x": x, "y": rng.poisson(np.exp(x))}
    options = {"family": "poisson", "link": "identity"}
    with pytest.warns(lk.FitWarning, match="edge"):
        plain = lk.glm("y ~ x", data, **options)
    with pytest.warns(lk.FitWarning, match="edge"):
        faint = lk.glm("y ~ x", data, penalty="ridge", strength=1e-8, **options)
    assert_close(faint.coef, plain.coef, 1e-5)


def test_verbs_take_kept_terms_and_classes(cars):
    fit = lk.lm("Fuel ~ HP + Weight + Price", cars, penalty="lasso", keep="HP", strength=0.01)
    assert "Weight" in lk.select(fit, cv=3).terms
    classes = lk.multinom("Type ~ HP + Weight", cars, penalty="ridge", strength=0.1)
    assert "collinearity" in str(lk.check(classes))


def test_a_tiny_mix_is_nearly_a_ridge(cars):
    ridge, tiny = (lk.lm("Fuel ~ Weight", cars, penalty="elastic_net", mix=m) for m in (0, 1e-7))
    assert_close(tiny.coef["Weight"], ridge.coef["Weight"], 0.1)
