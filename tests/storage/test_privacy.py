"""A saved model holds no cluster's sums, and no level that its fit did not use."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import lmkit as lk
from tests.reference import assert_close
from tests.storage.test_saving import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::lmkit.FitWarning")

CLUSTERED = {
    "lm": lambda data: lk.lm("y ~ x + z + g", data, cluster="clinic", vcov="CR2"),
    "weighted": lambda data: lk.lm(
        "y ~ x + z + g", data, cluster="clinic", weights="w", vcov="CR2"
    ),
    "absorbed": lambda data: lk.lm("y ~ x + z | g", data, cluster="clinic", vcov="CR2"),
    "iv": lambda data: lk.iv("y ~ z | x ~ I(x + w)", data, cluster="clinic", vcov="CR2"),
    "glm": lambda data: lk.glm(
        "I(y > 0) ~ x + z", data, family="binomial", cluster="clinic", vcov="CR2"
    ),
    "multinom": lambda data: lk.multinom("g ~ x + z", data, cluster="clinic", vcov="CR2"),
}


def simulate_clinics(rng, single_count):
    """Return eight clusters of 25 rows, and `single_count` of one row."""
    clinic = np.r_[np.arange(200) % 8, 8 + np.arange(single_count)]
    size = len(clinic)
    columns = {"x": rng.normal(50, 10, size), "z": rng.normal(size=size) + clinic % 3}
    columns |= {"y": rng.normal(size=size), "w": rng.uniform(1, 4, size), "clinic": clinic}
    return pd.DataFrame(columns).assign(g=rng.choice(list("abc"), size))


def reload(model, directory, **options):
    model.save(directory / "model.lmkit")
    return lk.load_model(directory / "model.lmkit", **options)


def count_arrays(directory):
    with zipfile.ZipFile(directory / "model.lmkit") as archive:
        return json.loads(archive.read("model.json"))["n_arrays"]


@pytest.mark.parametrize("kind", CLUSTERED)
def test_cr2_file_has_no_array_for_any_cluster(kind, rng, tmp_path):
    counts = []
    for single_count in (0, 60):
        model = CLUSTERED[kind](simulate_clinics(rng, single_count))
        pd.testing.assert_frame_equal(
            reload(model, tmp_path).tidy(), model.tidy(), check_exact=True
        )
        counts.append(count_arrays(tmp_path))
    assert counts[0] == counts[1]
    assert b'"Cluster"' not in (tmp_path / "model.lmkit").read_bytes()


@pytest.mark.parametrize("kind", CLUSTERED)
@pytest.mark.parametrize("single_count", [0, 30])
def test_new_contrasts_of_a_loaded_model_are_conservative(kind, single_count, rng, tmp_path):
    model = CLUSTERED[kind](simulate_clinics(rng, single_count))
    models = model, reload(model, tmp_path)
    exact, bound = (m.fit.coefficients.covariance.satterthwaite for m in models)
    root = model.fit.coefficients.root
    directions = rng.normal(size=(300, len(root)))
    worst = min(directions, key=lambda direction: exact.df(direction[None])[0])
    worst = minimize(lambda direction: exact.df(direction[None])[0], worst, tol=1e-2).x
    directions = np.vstack([directions, directions @ root, worst])
    assert (bound.df(directions) <= exact.df(directions)).all()
    assert np.median(bound.df(directions) / exact.df(directions)) > 0.25
    for pair in directions[:40].reshape(20, 2, -1):
        pair = np.linalg.qr(pair.T)[0].T
        assert not bound.joint(pair)[1] > exact.joint(pair)[1]


def test_loaded_model_tests_one_coefficient_exactly_and_widens_intervals(rng, tmp_path):
    model = CLUSTERED["lm"](data := simulate_clinics(rng, 10))
    loaded = reload(model, tmp_path)
    assert_close(loaded.test("2 * x = 1"), model.test("2 * x = 1"))
    assert loaded.test("x = z").p_value > model.test("x = z").p_value
    actual, expected = (m.predict(data, interval="confidence") for m in (loaded, model))
    assert actual.fit.equals(expected.fit)
    assert (actual.upper > expected.upper).all()


def test_released_cr2_file_keeps_exact_df_until_it_is_saved_again(tmp_path):
    from tests.storage.kinds import fitted

    released = lk.load_model(FIXTURES / "lm_clustered.lmkit")
    assert_close(
        *(m.test("Weight = Reliability") for m in (released, fitted("lm_clustered"))), 1e-6
    )
    assert reload(released, tmp_path).tidy().equals(released.tidy())
    assert b'"Cluster"' not in (tmp_path / "model.lmkit").read_bytes()


UNUSED_LEVEL_FITS = {
    "factor": (lk.lm, "y ~ g"),
    "wrapped": (lk.lm, "y ~ C(g, contr.sum) + I(g == 'north'):x"),
    "positions": (lk.lm, "y ~ as.numeric(factor(g))"),
    "relabeled": (lk.lm, "y ~ factor(g, labels = c('p', 'q', 'r', 's'))"),
    "comparison": (lk.lm, "y ~ I(ordered(g) > 'north')"),
    "interaction": (lk.lm, "y ~ interaction(g, h)"),
    "absorbed": (lk.lm, "y ~ x | g:h"),
    "random": (lk.lmer, "y ~ x + (1 | g) + (1 | g:h)"),
    "response": (lk.multinom, "g ~ x"),
    "ordinal": (lk.ordinal, "ordered(as.numeric(factor(g))) ~ x"),
    "instrument": (lk.iv, "y ~ 1 | x ~ g"),
    "tree": (lk.tree, "y ~ g + x"),
    "knn": (lk.knn, "y ~ g + x"),
}


@pytest.mark.parametrize("kind", UNUSED_LEVEL_FITS)
@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize("cause", ["subset", "missing"])
def test_unused_levels_are_not_stored(kind, dtype, cause, rng, tmp_path):
    levels = pd.Series(np.repeat(["north", "private", "south", "west"], 20), dtype=dtype)
    data = pd.DataFrame(rng.normal(size=(80, 2)), columns=["x", "y"]).assign(g=levels)
    data, is_used = data.assign(h=["u", "v"] * 40), (levels != "private").to_numpy()
    fit, formula = UNUSED_LEVEL_FITS[kind]
    if cause == "subset":
        model = fit(formula, data, subset=is_used)
    else:
        model = fit(formula, data.assign(y=data.y.where(is_used), x=data.x.where(is_used)))
        model = model.update(data=data[is_used]) if model.nobs > 60 else model
    loaded = reload(model, tmp_path)
    assert b"private" not in (tmp_path / "model.lmkit").read_bytes()
    assert loaded.predict(data[is_used]).equals(model.predict(data[is_used]))


def test_dropped_absorbed_levels_are_not_stored_and_get_no_prediction(rng, tmp_path):
    data = pd.DataFrame(rng.normal(size=(21, 2)), columns=["x", "y"])
    model = lk.lm("y ~ x | person", data.assign(person=["a", "b"] * 10 + ["private"]))
    loaded = reload(model, tmp_path)
    assert b"private" not in (tmp_path / "model.lmkit").read_bytes()
    with pytest.warns(lk.FitWarning, match="no prediction for 1 row"):
        predictions = loaded.predict({"x": [0, 0], "person": ["a", "private"]})
    assert predictions.isna().tolist() == [False, True]


def test_stored_file_with_a_dropped_level_opens():
    """The file is of y ~ x | person, where x and y have the means 2 and 7/3 for person a."""
    loaded = lk.load_model(FIXTURES.with_name("2") / "dropped_level.lmkit")
    predictions = loaded.predict({"x": [2, 2], "person": ["a", "c"]})
    assert predictions.tolist() == pytest.approx([7 / 3, np.nan], nan_ok=True)
