"""scikit-learn's estimators as models, and models as its estimators."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn import config_context
from sklearn.base import clone
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import (
    RandomForestRegressor,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    PredefinedSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import has_fit_parameter

import lmkit as lk
from tests.reference import assert_close, r_data


def test_least_squares_by_either_road(cars):
    formula, given = "Fuel ~ ns(Weight, 2) * I(HP > 100) + Type + Reliability", LinearRegression()
    pipeline = make_pipeline(StandardScaler(), given)
    found, expected = (
        lk.from_sklearn(formula, cars, pipeline, weights="HP"),
        lk.lm(formula, cars, weights="HP"),
    )
    assert_close(found.predict(), expected.predict())
    assert not hasattr(given, "coef_")
    boosted = found.update(estimator=LGBMRegressor(min_child_samples=3, n_jobs=1, verbose=-1))
    assert boosted.predict().corr(cars.Fuel) > 0.9


def test_priors_and_losses_act_as_on_a_glm():
    d, options = r_data("Pima"), {"priors": {"No": 0.9, "Yes": 0.1}, "losses": {"Yes": 6}}
    plain = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12)
    found = lk.from_sklearn("type ~ glu + bmi", d, plain, **options)
    expected = lk.glm("type ~ glu + bmi", d, family="binomial", **options)
    assert_close(found.predict(type="prob"), expected.predict(type="prob"), 1e-6)
    assert_close(lk.evaluate(found, cv=3).expected_loss, lk.evaluate(expected, cv=3).expected_loss)


def test_a_classifier_without_probabilities_keeps_its_classes():
    d = r_data("iris")
    fit = lk.from_sklearn("Species ~ .", d, LinearSVC())
    assert (
        fit.predict().tolist()
        == LinearSVC().fit(d.iloc[:, :4], d.Species).predict(d.iloc[:, :4]).tolist()
    )
    scores = lk.compare(fit, fit.update(estimator=QuadraticDiscriminantAnalysis()), cv=3).table
    assert (scores.log_loss < 0.5).all()


def test_a_forest_is_the_same_each_time_and_can_be_searched(cars):
    first, second = (
        lk.from_sklearn("Fuel ~ Weight + HP", cars, RandomForestRegressor(5)) for _ in "12"
    )
    assert first.predict().equals(second.predict())
    assert lk.select(first, cv=3, max_terms=1).terms == ["Weight"]


@pytest.mark.parametrize(
    ("estimator", "options", "words"),
    [
        (RandomForestRegressor, {}, "can fit and predict"),
        (StandardScaler(), {}, "can fit and predict"),
        (KNeighborsRegressor(), {"weights": "HP"}, "takes no weights"),
        (LinearRegression(), {"losses": {1: 2}}, "need a classifier"),
        (RandomForestRegressor(-1), {}, "RandomForestRegressor refused"),
    ],
)
def test_refusals(estimator, options, words, cars):
    with pytest.raises(lk.DataError, match=words):
        lk.from_sklearn("Fuel ~ Weight", cars, estimator, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda d: lk.lm("Fuel ~ .", d),
        lambda d: lk.glm("Fuel ~ .", d.assign(Fuel=d.Fuel > 4), family="binomial"),
        lambda d: lk.knn("Fuel ~ .", d.assign(Fuel=d.Fuel > 4), k=3),
    ],
)
def test_scikit_learns_own_checks(make, cars):
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(make(cars[["Fuel", "Weight"]]).to_sklearn(), on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []
    assert len(results) > 40


@pytest.mark.parametrize(
    "make",
    [
        lambda d: lk.lm("y ~ ns(x, 2) + a", d, weights="z"),
        lambda d: lk.step(lk.lm("log(y + 9) ~ x + f + s", d)),
        lambda d: lk.ordinal("o ~ x + a", d),
        lambda d: lk.tree("c ~ x + a", d),
    ],
)
def test_it_cross_validates_as_evaluate_does(make, made_up):
    model, folds = make(made_up), np.arange(240) % 3
    name = model.data.response.name
    y = made_up[name] if name in made_up else np.log(made_up.y + 9)
    found = cross_val_predict(clone(model.to_sklearn()), made_up, y, cv=PredefinedSplit(folds))
    assert found.tolist() == pytest.approx(lk.evaluate(model, cv=folds).predictions.tolist())


def test_in_a_pipeline_and_a_grid(cars):
    x, model = cars[["Weight", "HP"]], lk.knn("Fuel ~ Weight + HP", cars, k=1)
    pipeline = make_pipeline(StandardScaler(), model.to_sklearn())
    search = GridSearchCV(pipeline, {"formularegressor__k": [5, 40]}, cv=3).fit(x, cars.Fuel)
    assert_close(search.predict(x), model.update(k=5).predict())
    curved = make_pipeline(StandardScaler(), lk.lm("Fuel ~ Weight + I(HP^2)", cars).to_sklearn())
    with pytest.raises(lk.DataError, match="set_output"):
        curved.fit(x, cars.Fuel)
    assert curved.set_output(transform="pandas").fit(x, cars.Fuel).score(x, cars.Fuel) > 0.7


def test_a_classifier_keeps_its_own_threshold(cars):
    wary = FixedThresholdClassifier(LogisticRegression(), threshold=0.9)
    fit = lk.from_sklearn("I(Fuel > 4) ~ HP", cars, wary)
    assert fit.predict().tolist() == (fit.predict(type="prob")[True] >= 0.9).tolist()


def test_an_array_has_the_columns_of_the_fit(cars):
    x = cars[["HP", "Weight"]]
    fitted = lk.lm("Fuel ~ Weight + HP", cars).to_sklearn().fit(x, cars.Fuel)
    with pytest.warns(UserWarning, match="feature names"):
        assert_close(fitted.predict(x.to_numpy()), fitted.predict(x))


def test_a_search_passes_weights_on(cars):
    search = GridSearchCV(LinearRegression(), {"fit_intercept": [True]})
    found = lk.from_sklearn("Fuel ~ Weight", cars, search, weights="HP")
    assert_close(found.predict(), lk.lm("Fuel ~ Weight", cars, weights="HP").predict())


ENSEMBLES = {
    "voting": lambda: VotingRegressor([("a", LinearRegression()), ("b", LinearRegression())]),
    "stacking": lambda: StackingRegressor([("a", LinearRegression())], LinearRegression()),
    "pipeline": lambda: make_pipeline(StandardScaler(), LinearRegression()),
}


@pytest.mark.parametrize("kind", ENSEMBLES)
@pytest.mark.parametrize("is_routed", [False, True])
def test_weights_reach_the_members_of_an_ensemble(kind, is_routed, cars):
    with config_context(enable_metadata_routing=is_routed):
        fit = lk.from_sklearn("Fuel ~ Weight", cars, ENSEMBLES[kind](), weights="HP")
    expected = lk.lm("Fuel ~ Weight", cars, weights="HP").predict()
    if kind == "stacking":
        direct = ENSEMBLES[kind]().fit(cars[["Weight"]], cars.Fuel, sample_weight=cars.HP)
        expected = direct.predict(cars[["Weight"]])
    assert_close(fit.predict(), expected)


def test_hard_voting_gives_its_members_shares_as_probabilities(cars):
    members = [(f"k{k}", KNeighborsClassifier(k)) for k in (1, 5, 15)]
    fit = lk.from_sklearn("Type ~ Weight", cars, VotingClassifier(members))
    votes = [
        clone(m).fit(cars[["Weight"]], cars.Type).predict(cars[["Weight"]]) for _, m in members
    ]
    assert_close(fit.predict(type="prob")["Small"], np.mean(np.array(votes) == "Small", axis=0))


@pytest.mark.parametrize("labels", [pd.interval_range(0, 3), [0.5, 1.5, 2.5]])
def test_classes_that_scikit_learn_would_not_take_for_classes(labels, cars):
    data = cars.assign(band=pd.Categorical.from_codes(pd.qcut(cars.Weight, 3).cat.codes, labels))
    fit = lk.from_sklearn("band ~ Weight", data, KNeighborsClassifier(1))
    assert fit.predict().tolist() == data.band.tolist()


def test_options_are_attributes_and_fit_takes_sample_weight(cars):
    estimator = lk.lm("Fuel ~ Weight", cars).to_sklearn()
    estimator.vcov = "HC1"
    assert clone(estimator).vcov == estimator.get_params()["vcov"] == "HC1"
    expected = lk.lm("Fuel ~ Weight", cars, weights="HP", vcov="HC1")
    assert_close(estimator.fit(cars, cars.Fuel, sample_weight=cars.HP).model_.se, expected.se)
    unweighted = pickle.loads(pickle.dumps(lk.knn("Fuel ~ Weight", cars).to_sklearn()))
    assert not has_fit_parameter(unweighted, "sample_weight")
