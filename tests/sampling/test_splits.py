"""`cv=` as a scikit-learn splitter or as pairs of indices."""

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection

import lmkit as lk
from tests.reference import assert_close


@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.KFold(4, shuffle=True, random_state=0),
        model_selection.TimeSeriesSplit(3, gap=2),
        model_selection.ShuffleSplit(4, test_size=0.3, random_state=0),
        model_selection.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_splits_score_as_brute_force(cars, splitter):
    fit, pairs = lk.lm("Fuel ~ Weight", cars), list(splitter.split(cars))
    errors = pd.concat(
        cars.Fuel.iloc[test] - fit.update(data=cars.iloc[train]).predict(cars.iloc[test])
        for train, test in pairs
    )
    for cv in (splitter, pairs, splitter.split(cars)):
        result = lk.evaluate(fit, cv=cv)
        assert result.mae == pytest.approx(errors.abs().mean())
        assert result.nobs == errors.index.nunique()
        assert_close(
            result.observed - result.predictions,
            errors.groupby(level=0).first()[result.observed.index],
        )
        assert not result.notes


def test_pairs_are_positions_in_the_whole_table(cars):
    fit = lk.lm("Fuel ~ Reliability", cars)
    result = lk.evaluate(fit, cv=[(np.arange(40), np.arange(40, 60))])
    assert_close(result.predictions, fit.update(data=cars[:40]).predict(cars[40:]).dropna())


def test_splitter_gets_clusters_as_groups(cars):
    fit = lk.lm("Fuel ~ Weight", cars, cluster="Type")
    folds = lk.evaluate(fit, cv=model_selection.GroupKFold(3)).folds
    assert folds.groupby(cars.Type).nunique().eq(1).all()


def test_every_search_takes_splits(cars, tmp_path):
    labels = np.arange(60) % 3
    pairs = [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in range(3)]
    fit = lk.lm("Fuel ~ Weight + HP + Price", cars)
    for run in (
        lambda cv: lk.select(fit, cv=cv).candidates.score,
        lambda cv: fit.update(penalty="lasso", cv=cv).path,
        lambda cv: lk.importance(fit, cv=cv).table.importance,
        lambda cv: lk.tree(fit.formula, cars, cv=cv).cp_table,
    ):
        assert_close(run(pairs), run(labels))
    lasso = fit.update(penalty="lasso", cv=pairs)
    assert_close(
        lk.evaluate(lasso, cv=2).predictions, lk.evaluate(lasso.update(cv=labels), cv=2).predictions
    )
    lasso.save(tmp_path / "lasso.lmkit")
    assert_close(lk.load_model(tmp_path / "lasso.lmkit").coef, lasso.coef)


def test_tree_is_cross_validated_on_the_given_training_rows(cars):
    train, test = np.arange(20), np.arange(30, 60)
    table = lk.tree("Fuel ~ Weight", cars, cv=[(train, test)]).cp_table
    expected = np.mean((cars.Fuel[test] - cars.Fuel[train].mean()) ** 2) / cars.Fuel.var(ddof=0)
    assert table.x_error.iloc[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([([0, 1, 2, 3], [3, 4])], "position 3 in both"),
        ([([0, 1, 2], [60])], "index 60, but the data has 60 rows"),
        ([([0, 1, 2], [])], "non-empty"),
        (model_selection.GroupKFold(3), "groups are the model's cluster="),
    ],
)
def test_invalid_splits_are_refused(cars, cv, message):
    with pytest.raises(lk.DataError, match=message):
        lk.evaluate(lk.lm("Fuel ~ Weight", cars), cv=cv)


@pytest.mark.parametrize(
    "options",
    [{}, {"time": np.arange(60)[::-1]}, {"weights": "Mileage", "weight_type": "frequency"}],
)
def test_predefined_split_keeps_its_positions(cars, options):
    fit = lk.lm("Fuel ~ Reliability", cars, **options)
    result = lk.evaluate(fit, cv=model_selection.PredefinedSplit(np.repeat([-1, 0], 30)))
    assert result.predictions.index.equals(cars[30:].dropna(subset="Reliability").index)
