import warnings

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close, case_name, from_r, r_data


@pytest.fixture(scope="module")
def digits():
    return lk.discriminant("digit ~ .", lk.load("digits_train"))


@pytest.mark.parametrize("case", from_r("lda"), ids=case_name)
def test_without_shrinkage_it_is_lda(case):
    data = r_data(case["data"])
    fit = lk.discriminant(case["formula"], data, shrinkage=0, cut="gaussian", priors=case["priors"])
    probabilities = fit.predict(data, type="prob")
    assert_close(probabilities, case["posterior"])
    assert fit.predict(data).tolist() == probabilities.idxmax(axis=1).tolist()


def test_without_shrinkage_the_score_is_the_regression():
    data = r_data("Pima")
    fit, plain = lk.discriminant("type ~ .", data, shrinkage=0), lk.lm("I(type == 'Yes') ~ .", data)
    assert_close(fit.coef, plain.coef)
    assert_close(fit.predict(type="score"), plain.fitted)


@pytest.mark.parametrize(("rows", "columns"), [(30, 4), (12, 20)])
@pytest.mark.parametrize("shrinkage", [0, 0.3])
def test_leave_one_out_scores_equal_real_refits(rng, rows, columns, shrinkage):
    x = rng.normal(size=(rows, columns)) * rng.uniform(1, 99, columns)
    x[:, 1], x[:, 2] = 2 * x[:, 0], np.arange(rows) == 3
    y = np.arange(rows) % 2
    fit = lk.discriminant("y ~ .", pd.DataFrame(x).assign(y=y, constant=0.1), shrinkage=shrinkage)
    x = x / (x.std(axis=0) * rows**0.5)

    def refitted(row):
        rest = np.arange(rows) != row
        middle = x[rest].mean(axis=0)
        stacked = np.vstack([x[rest] - middle, np.eye(columns) * shrinkage**0.5])
        coef = np.linalg.lstsq(stacked, np.r_[y[rest] - y[rest].mean(), np.zeros(columns)], 1e-10)[
            0
        ]
        return y[rest].mean() + (x[row] - middle) @ coef

    assert_close(fit.augment().loo_score, [refitted(row) for row in range(rows)])
    assert fit.coef["constant"] == 0


def test_the_digits(digits):
    assert (digits.predict(test := lk.load("digits_test")) != test.digit).sum() <= 15
    assert digits.shrinkage > 0
    assert list(digits.predict(test, type="prob")) == [0, 8]
    text = str(digits.summary())
    assert all(word in text for word in ("Cut: 8 if", "Resubstitution", "Leave-one-out", "true 8"))


@pytest.mark.parametrize("kind", ["scores", "loss", "coefficients", "samples", "mistakes"])
def test_plots(digits, kind):
    ax = digits.plot(kind, data=lk.load("digits_test"))
    ax.figure.canvas.draw()
    assert ax.has_data()


def test_a_wild_score_does_not_squash_the_plot(digits):
    test = lk.load("digits_test")
    test.loc[0, "p120"] = 1e6
    assert np.ptp(digits.plot(data=test).get_xlim()) < 5


def test_losses_and_priors_move_the_cut():
    fit = lk.discriminant("type ~ .", r_data("Pima"))
    for cut in ("auto", "gaussian"):
        plain = fit.update(cut=cut).cut
        assert fit.update(cut=cut, losses={"Yes": 5}).cut < plain
        assert fit.update(cut=cut, priors={"No": 0.9, "Yes": 0.1}).cut > plain
    assert fit.update(cut=0.4).predict().eq("Yes").equals(fit.predict(type="score") > 0.4)


@pytest.mark.parametrize("labels", [("in", "out"), ("middle", "far")])
def test_two_cuts_find_a_class_between_two_parts_of_the_other(rng, labels):
    x = np.r_[rng.normal(0, 1, 100), rng.normal(-8, 1, 70), rng.normal(8, 1, 30)]
    fit = lk.discriminant("y ~ x", {"x": x, "y": np.repeat(labels, 100)}, cut="two-sided")
    assert fit.predict({"x": [-8, 0, 8]}).tolist() == [labels[1], labels[0], labels[1]]
    assert fit.cut[0] < fit.cut[1] < np.inf


def test_a_class_between_two_others_is_not_masked(rng):
    y = np.repeat([0, 1, 2], 50)
    assert (
        lk.discriminant("y ~ x", {"y": y, "x": 8 * y + rng.normal(size=150)}).predict() == y
    ).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_column_that_separates_the_classes_perfectly(rng, n_classes):
    y = np.arange(60) % n_classes
    fit = lk.discriminant("y ~ .", {"y": y, "copy": y * 2.5, "noise": rng.normal(size=60)})
    assert (fit.predict() == y).all()
    assert_close(fit.predict(type="prob"), np.eye(n_classes)[y], floor=1e-6)


def test_no_predictors_give_the_commoner_class():
    assert set(lk.discriminant("type ~ 1", r_data("Pima")).predict()) == {"No"}


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("Price ~ HP", {}, "use lm"),
        ("Type ~ HP", {"cut": 0.5}, "two classes"),
        ("Type ~ HP", {"shrinkage": -1}, "shrinkage"),
        ("Type ~ HP", {"losses": {"van": 2}}, "'Van'"),
        ("Type ~ HP", {"losses": {"Van": -2}}, "above zero"),
        ("Type ~ HP", {"priors": {"Van": 1}}, "every class"),
        ("I(HP > 99) ~ Price", {"priors": {True: 0.5, False: 0.6}}, "add up to 1"),
    ],
)
def test_bad_input(cars, formula, options, words):
    with pytest.raises(lk.DataError, match=words):
        lk.discriminant(formula, cars, **options)


@pytest.mark.parametrize("formula", ["Type ~ Weight", "Type ~ Weight + HP"])
def test_few_columns_for_many_classes_give_an_honest_error(cars, formula):
    fit = lk.discriminant(formula, cars)
    honest = lk.evaluate(fit, cv="loo").error
    assert abs(fit.glance().loo_error.item() - honest) < 0.1
    assert honest < lk.evaluate(fit.update(shrinkage=0), cv="loo").error + 0.05


@pytest.mark.parametrize("seed", range(10))
def test_noise_gives_probabilities_near_a_half_that_rise_with_the_score(seed):
    data = {"y": ["a", "b"] * 50, "z": np.random.default_rng(seed).normal(size=100)}
    fit = lk.discriminant("y ~ z", data)
    probability = fit.predict(type="prob")["b"]
    assert abs(probability - 0.5).mean() < 0.12
    assert probability[fit.predict(type="score").argsort()].is_monotonic_increasing


def test_the_automatic_cut_finds_a_clean_gap_beside_a_wild_value():
    data = pd.DataFrame({"x": np.r_[1:11, 21:31, 2000.0], "c": [0] * 10 + [1] * 11})
    fit = lk.discriminant("c ~ x", data)
    assert (fit.predict() == data.c).all()
    assert fit.glance().loo_error.item() == 0


@pytest.mark.parametrize("skew", [1, 2, 3])
def test_the_automatic_cut_is_near_the_best_on_skewed_scores(rng, skew):
    """The log of x is normal, with the classes 3 deviations apart: the best cut gets 6.7% wrong."""

    def draw(rows):
        y = rng.integers(2, size=rows)
        return pd.DataFrame({"x": np.exp(skew * (rng.normal(size=rows) + 3 * y)), "y": y})

    test = draw(5000).query("x < x.quantile(0.999)")
    with warnings.catch_warnings(action="ignore"):  # of values far beyond the training range
        errors = [lk.discriminant("y ~ x", draw(100)).predict(test) != test.y for _ in range(40)]
    assert np.mean(errors) < 0.0668 + 0.02


@pytest.mark.parametrize(
    ("formula", "options"),
    [("I(HP > 99) ~ Price", {"cut": 5}), ("Type ~ HP", {"losses": {"Van": 1e9}})],
)
def test_a_rule_that_gives_one_class_warns(cars, formula, options):
    with pytest.warns(lk.FitWarning, match="predicts (FALSE|Van) for every row"):
        lk.discriminant(formula, cars, **options)
