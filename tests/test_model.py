"""The contract that every kind of model keeps."""

import pickle
import re
import sys
import types
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from matplotlib import pyplot
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import lmkit as lk
from lmkit.core.model import without_rows
from lmkit.errors import held_warnings

GUIDE = (Path(__file__).parents[1] / "docs/architecture.md").read_text(encoding="utf-8")
NEWCOMER = vars(sys.modules.setdefault("newcomer", types.ModuleType("newcomer")))
exec(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1], NEWCOMER)  # noqa: S102

BAND = "round(Disp. / 25)"
BOOSTING = LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1)
MODELS = {
    "lm": lambda data: lk.lm("y ~ scale(x) + a + z", data),
    "weighted lm": lambda data: lk.lm("y ~ scale(x) + a + z", data, weights="w"),
    "clustered lm": lambda data: lk.lm("y ~ scale(x) + a + z", data, cluster="s"),
    "poisson": lambda data: lk.glm("s ~ scale(x) + a + z", data, family="poisson"),
    "logistic": lambda data: lk.glm("l ~ scale(x) + a + z", data, family="binomial"),
    "threshold": lambda data: lk.glm(
        "l ~ scale(x) + a + z", data, family="binomial", link="probit", threshold="auto"
    ),
    "proportions": lambda data: lk.glm("cbind(s, f) ~ scale(x) + a + z", data, family="binomial"),
    "ridge": lambda data: lk.glm("b ~ scale(x) + a + z", data, family="binomial", penalty="ridge"),
    "negative binomial": lambda data: lk.glm(
        "I(s * f) ~ scale(x) + a + z", data, family="negative_binomial"
    ),
    "absorbed": lambda data: lk.lm("y ~ scale(x) + a + z | I(Disp. > 180)", data),
    "absorbed poisson": lambda data: lk.glm(
        "s ~ scale(x) + a + z | I(Disp. > 180)", data, family="poisson"
    ),
    "lmer": lambda data: lk.lmer(f"I(y + {BAND} %% 3) ~ scale(x) + a + z + (1 | {BAND})", data),
    "glmer": lambda data: lk.glmer(
        f"I(y + {BAND} %% 3 > 4) ~ scale(x) + a + z + (1 | {BAND})", data, family="binomial"
    ),
    "lasso": lambda data: lk.lm(
        "y ~ scale(x) + a + z", data, penalty="lasso", strength=0.05, weights="w"
    ),
    "elastic net": lambda data: lk.glm(
        "I(y > 3) ~ scale(x) + a + z",
        data,
        family="binomial",
        penalty="elastic_net",
        keep="scale(x)",
        cv=2,
    ),
    "multinom's ridge": lambda data: lk.multinom(
        "c ~ scale(x) + a + z", data, penalty="ridge", strength=0.1
    ),
    "boosting": lambda data: lk.from_sklearn(
        "c ~ scale(x) + a + z",
        data,
        make_pipeline(StandardScaler(), BOOSTING),
        weights="w",
    ),
    "pipeline": lambda data: lk.from_sklearn(
        "y ~ scale(x) + a + z", data, make_pipeline(StandardScaler(), SVR())
    ),
    "multinom": lambda data: lk.multinom("c ~ scale(x) + a + z", data),
    "multinom of two": lambda data: lk.multinom("b ~ scale(x) + a + z", data, cluster="s"),
    "ordinal": lambda data: lk.ordinal("o ~ scale(x) + a + z", data, link="probit", weights="w"),
    "a newcomer's": lambda data: NEWCOMER["nearest_mean"]("c ~ scale(x) + a + z", data),
    "discriminant": lambda data: lk.discriminant("I(y > 3) ~ scale(x) + a + z", data),
    "many classes": lambda data: lk.discriminant("cyl ~ scale(x) + a + z", data),
    "knn": lambda data: lk.knn("c ~ scale(x) + a + z", data),
    "knn of numbers": lambda data: lk.knn("y ~ scale(x) + a + z", data, k=5),
    "tree": lambda data: lk.tree("c ~ scale(x) + a + z", data),
    "tree of numbers": lambda data: lk.tree("y ~ scale(x) + a + z", data, cp="auto"),
    "selection": lambda data: lk.select(
        lk.lm("y ~ scale(x) + a + z", data), keep="scale(x) + a", cv=3
    ),
}


@pytest.fixture
def data(made_up):
    made_up.loc[[2, 5], "z"] = np.nan
    return made_up.assign(w=made_up.f + 1).set_axis([f"row {i // 2}" for i in made_up.index])


@pytest.fixture(params=MODELS)
def model(request, data):
    return MODELS[request.param](data)


@pytest.fixture
def lost(model):
    """The rows that lack z, unless the model can place them."""
    return [] if isinstance(model, lk.Tree) else [2, 5]


def test_describes_itself(model, lost):
    assert model.terms == ["scale(x)", "a", "z"]
    assert model.formula in repr(model)
    assert model.formula in str(model.summary())
    assert "<table>" in model.summary()._repr_html_()
    assert model.glance().nobs.tolist() == [model.nobs] == [240 - len(lost)]
    assert len(model.tidy())


def test_predicts_each_row_under_its_label(model, data, lost):
    predicted = model.predict(data)
    assert predicted.index.equals(data.index)
    assert np.flatnonzero(predicted.isna()).tolist() == lost
    pd.testing.assert_series_equal(model.predict(), predicted)
    assert model.predict(data[9:10][["x", "a", "z", "Disp."]]).item() == pytest.approx(
        predicted.iloc[9]
    )
    assert model.predict(data[:0]).empty
    assert model.predict(data[2:3]).isna().all() == bool(lost)


def test_augments_the_rows_of_the_fit(model, data, lost):
    augmented = model.augment()
    pd.testing.assert_frame_equal(augmented[data.columns], data.take(np.delete(range(240), lost)))
    clashing = model.update(data=data.assign(fitted="mine")).augment()
    assert (clashing.fitted == "mine").all()
    assert clashing.fitted_.equals(augmented.fitted)


def test_is_immutable(model):
    for name in ("formula", "nobs", "anything"):
        with pytest.raises(AttributeError):
            setattr(model, name, 1)
    model.terms.clear()
    assert model.terms


def test_pickles(model, data):
    copy = pickle.loads(pickle.dumps(model))
    assert str(copy.summary()) == str(model.summary())
    pd.testing.assert_series_equal(copy.predict(data), model.predict(data))
    assert copy.update(". ~ . - z").nobs == 240


def test_updates_to_the_same_kind(model):
    smaller = model.update(". ~ . - a")
    assert type(smaller) is type(getattr(model, "model", model))
    assert (smaller.terms, len(model.terms)) == (["scale(x)", "z"], 3)


def test_plots(model):
    model.plot().figure.canvas.draw()
    _, ax = pyplot.subplots()
    assert model.plot(ax=ax) is ax
    assert ax.has_data()


def test_cross_validation_equals_refitting_by_hand(model, data, lost):
    folds = np.arange(len(data)) % 3
    result = lk.evaluate(model, cv=folds)
    assert result.predictions.index.equals(data.index.delete(lost))
    kind = "class" if hasattr(result, "accuracy") else None
    by_hand = model.update(data=data[folds != 0]).predict(data[folds == 0], type=kind)
    assert result.predictions[result.folds == 0].tolist() == pytest.approx(
        by_hand.dropna().tolist()
    )
    assert "Std. Error" in str(result)
    result.plot().figure.canvas.draw()


@pytest.fixture
def fresh(data):
    return data[::2].assign(x=data.x[::2] + 0.01, y=data.y[::2] + 0.01).reset_index(drop=True)


def test_compares_with_its_own_kind(model, fresh):
    table = lk.compare(model, model.update(". ~ . - z"), test=fresh).table
    assert len(table) == 2
    assert table.difference.min() == 0


def test_its_terms_can_be_selected_and_their_effects_shown(model, fresh):
    assert len(lk.select(model, validation=fresh, max_terms=2).path) == 2
    result = lk.effects(model, "a", "x", at={"x": [1, 4]})
    assert result.table[["a", "x"]].drop_duplicates().a.tolist() == [
        "a1",
        "a1",
        "a2",
        "a2",
        "a3",
        "a3",
    ]
    assert "Average predicted" in str(result)
    result.plot().figure.canvas.draw()


def test_refits_on_rows_that_repeat(model, data, rng):
    rows = rng.integers(len(data), size=len(data))
    with held_warnings():
        by_hand = model.update(data=data.take(rows))
    pd.testing.assert_series_equal(model.refit(rows).predict(data), by_hand.predict(data))


@pytest.mark.slow
def test_has_importances_and_can_be_resampled(model, data, fresh):
    table = lk.importance(model, test=fresh).table
    assert sorted(table.index) == ["a", "x", "z"]
    assert (table.std_error >= 0).all()

    def statistic(refit):
        return (
            refit.predict(data[:1], type="prob" if refit.data.classes else None).to_numpy().flat[0]
        )

    with held_warnings():
        found = lk.bootstrap(model, statistic, n=10)
    assert found.table.estimate.item() == statistic(model)
    assert len(found.draws) == 10 - found.n_failed > 5


def test_predicts_without_its_rows(model, data):
    light = pickle.loads(pickle.dumps(without_rows(model)))
    pd.testing.assert_series_equal(light.predict(data), model.predict(data))


def test_a_search_is_an_estimator(data):
    chosen = lk.step(lk.lm("y ~ x + z + f", data))
    fit = chosen.estimator.fit(lk.lm("y ~ x + z + f", data).data)
    assert fit.coefficients.names == chosen.coef.index.tolist()


def test_the_base_class_stays_small():
    class Plain:  # with what Python itself puts in a class
        pass

    members = {*vars(lk.Model), *lk.Model.__annotations__} - {*vars(Plain)}
    assert len({name for name in members if not name.startswith("__annotat")}) <= 30


def test_a_fit_may_be_annotated_with_names_that_only_a_type_checker_has(cars, monkeypatch):
    model = lk.lm("Fuel ~ Weight", cars)
    expected, plain = model.predict(cars, interval="confidence"), type(model.fit).predict_columns

    def annotated(self, data: NeverImported, type, interval=None, **options):  # noqa: F821
        return plain(self, data, type, interval=interval, **options)

    monkeypatch.setattr(type(model.fit), "predict_columns", annotated)
    pd.testing.assert_frame_equal(model.predict(cars, interval="confidence"), expected)
