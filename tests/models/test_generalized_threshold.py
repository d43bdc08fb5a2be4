"""A two-class glm as a classifier: its threshold, and its probabilities under priors."""

import numpy as np
import pytest
from scipy.special import expit

import lmkit as lk
from tests.reference import assert_close, r_data


@pytest.fixture
def pima():
    return r_data("Pima")


@pytest.fixture
def fit(pima):
    return lk.glm("type ~ glu + bmi", pima, family="binomial")


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_one_model_has_one_probability(fit, pima, link):
    plain = fit.update(link=link)
    even, share = plain.update(priors={"No": 0.5, "Yes": 0.5}), (pima.type == "Yes").mean()

    def tilted(p):
        return p / share / (p / share + (1 - p) / (1 - share))

    expected = tilted(plain.predict())
    for found in (
        even.predict(),
        even.predict(type="prob").Yes,
        even.fitted,
        even.augment().fitted,
    ):
        assert_close(found, expected)
    assert_close(even.predict(interval="confidence"), tilted(plain.predict(interval="confidence")))
    result = lk.effects(even, "glu", at={"glu": [120]})
    assert_close(result.table.fit, [tilted(plain.predict(pima.assign(glu=120))).mean()])
    rise = even.predict(pima.assign(glu=pima.glu + 1e-5)) - even.predict()
    assert_close(result.slopes.estimate, [rise.mean() / 1e-5], rtol=1e-5)
    if link == "logit":
        assert_close(expit(even.predict(type="link")), expected)


def test_the_error_of_an_average_under_priors_is_the_delta_method(fit, pima):
    even = fit.update(priors={"No": 0.5, "Yes": 0.5})
    p, x = even.predict(new := pima.assign(glu=120)), lk.model_matrix("~ glu + bmi", new)
    gradient = x.mul(p * (1 - p), axis=0).mean()
    error = lk.effects(even, "glu", at={"glu": [120]}).table.std_error
    assert_close(error, [(gradient @ fit.vcov @ gradient) ** 0.5])


@pytest.mark.parametrize(
    ("options", "threshold"),
    [
        ({}, 0.5),
        ({"losses": {"Yes": 3}}, 0.25),
        ({"threshold": 0.3, "losses": {"No": 9}}, 0.3),
        ({"threshold": 0.7, "priors": {"No": 0.2, "Yes": 0.8}, "link": "probit"}, 0.7),
    ],
)
def test_the_threshold_decides_and_is_printed(fit, options, threshold):
    fit = fit.update(**options)
    assert fit.threshold == threshold
    assert fit.predict(type="class").eq("Yes").tolist() == (fit.predict() > threshold).tolist()
    for report in (fit.summary(), lk.evaluate(fit)):
        assert f"above {threshold}" in " ".join(str(report).split())
    assert fit.plot("loss").lines[1].get_xdata()[0] == threshold


def test_the_automatic_threshold_mends_a_model_of_the_wrong_shape(rng):
    def draw(rows):
        y = rng.integers(2, size=rows)
        return {"x": np.exp(2 * (rng.normal(size=rows) + 1.5 * y)).clip(max=500), "y": y}

    test, errors = draw(5000), []
    for _ in range(20):
        fit = lk.glm("y ~ x", draw(300), family="binomial")
        errors.append(
            [lk.evaluate(m, test=test).error for m in (fit, fit.update(threshold="auto"))]
        )
    usual, searched = np.mean(errors, axis=0)
    assert searched < 0.2266 + 0.015 < usual  # the best cut gets pnorm(-0.75) wrong


def test_the_automatic_threshold_nears_the_one_that_losses_imply(rng):
    x = rng.normal(size=20_000)
    data = {"x": x, "y": rng.logistic(size=len(x)) < 2 * x - 2}
    fit = lk.glm("y ~ x", data, family="binomial", losses={True: 4}, threshold="auto")
    assert fit.threshold == pytest.approx(0.2, abs=0.04)


def test_counts_as_weights_give_the_threshold_of_their_rows(pima):
    rows = pima.assign(glu=pima.glu // 20)[["glu", "type"]]
    options = {"family": "binomial", "threshold": "auto", "losses": {"Yes": 3}}
    counted = lk.glm("type ~ glu", rows.value_counts().reset_index(), weights="count", **options)
    whole = lk.glm("type ~ glu", rows, **options)
    assert counted.predict(rows, type="class").equals(whole.predict(type="class"))


def test_a_threshold_that_no_row_passes_warns(fit):
    with pytest.warns(lk.FitWarning, match="predicts No for every row"):
        fit.update(threshold=0.999)


@pytest.mark.parametrize("threshold", [1.5, "best", True, np.nan])
def test_a_bad_threshold(fit, threshold):
    with pytest.raises(lk.DataError, match="'auto' or a probability"):
        fit.update(threshold=threshold)


def test_only_two_classes_have_a_threshold(pima):
    counts = lk.glm("npreg ~ age", pima, family="poisson")
    assert counts.threshold is None
    with pytest.raises(lk.DataError, match="two classes"):
        counts.update(threshold=0.5)
