"""A fit to partitions equals the fit in memory, which other tests hold to R."""

import os
import pickle
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import lmkit as lk
from lmkit.core.model import without_rows
from lmkit.sources.files import parquet
from lmkit.sources.partitions import sampling
from tests.reference import assert_close

N = 3000
FITS = {
    "lm": lambda d: lk.lm("y ~ x * g + z + C(cyl) + o + day", d),
    "weights": lambda d: lk.lm("y ~ x + g + offset(z)", d, weights="w"),
    "no intercept": lambda d: lk.lm("y ~ 0 + g + g:stamp", d),
    "aliased": lambda d: lk.lm("y ~ x + z + I(x - z) + g * o", d),
    "collinear": lambda d: lk.lm("y ~ x + I(x + z / 1e6)", d),
    "bases": lambda d: lk.lm("y ~ poly(x, 3) + scale(log(z + 9)) + cut(stamp, 4)", d),
    "summaries": lambda d: lk.lm("y ~ I((x - mean(x)) / sd(z)) + I(z / max(abs(z)))", d),
    "given knots": lambda d: lk.lm("y ~ ns(x, knots = c(-1, 1)) + bs(z)", d),
    "rare baseline": lambda d: lk.lm("y ~ relevel(g, 'rare') + interaction(o, cyl > 4)", d),
    "HC3": lambda d: lk.lm("y ~ x + o", d, vcov="HC3", weights="w"),
    "clusters": lambda d: lk.lm("y ~ x + g", d, cluster="firm", weights="w"),
    "few clusters": lambda d: lk.lm("y ~ x + g + o", d, cluster="g", weights="w"),
    "two ways": lambda d: lk.lm("y ~ x + z", d, cluster=["firm", "day"], subset="z < mean(z)"),
    "edge": lambda d: lk.glm("count ~ x", d, family="poisson", link="identity", cluster="cyl"),
    "logistic": lambda d: lk.glm("answer ~ x + z + o", d, family="binomial"),
    "probit": lambda d: lk.glm("I(y > 1) ~ x + o", d, family="binomial", link="probit", vcov="HC1"),
    "trials": lambda d: lk.glm("cbind(count, w) ~ x + o", d, family="binomial"),
    "poisson": lambda d: lk.glm("count ~ x + offset(z / 9)", d, family="poisson", cluster="g"),
    "gamma": lambda d: lk.glm("exp(y / 4) ~ x + z", d, family="gamma", link="log", weights="w"),
    "gaussian": lambda d: lk.glm("y ~ x + g", d, family="gaussian", weights="w"),
    "firth": lambda d: lk.glm("answer ~ x", d, family="binomial", penalty="firth"),
    "ridge": lambda d: lk.glm(
        "answer ~ x + o", d, family="binomial", penalty="ridge", strength=0.1
    ),
}


@pytest.fixture(scope="module")
def data():
    """Levels that most partitions lack, a run of incomplete rows, and one of no weight."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(N, 2)), columns=["x", "z"]).assign(
        g=rng.choice(["b", "A", "c"], N),
        cyl=np.sort(rng.choice([10, 4, 8], N))[::-1],
        o=pd.Categorical(rng.choice(["lo", "mid", "hi"], N), ["lo", "mid", "hi"], ordered=True),
        stamp=1.7e9 + rng.uniform(0, 1000, N),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(300, size=N), "D"),
        w=rng.integers(4, size=N),
        firm=rng.integers(40, size=N),
        count=rng.poisson(3, N),
        fold=rng.integers(3, size=N),
    )
    frame["y"] = 1 + frame.x - frame.z + (frame.g == "c") + rng.normal(size=N)
    frame["answer"] = np.where(frame.y + rng.normal(size=N) > 1, "yes", "no")
    frame.loc[2990:, "g"], frame.loc[1500:1999, "w"], frame.loc[500:999, "x"] = "rare", 0, np.nan
    frame.loc[600, "g"], frame.loc[::97, "z"], frame.loc[7, "g"] = "incomplete", np.nan, None
    return frame


@pytest.fixture
def fresh(data):
    return data.assign(x=data.x + 0.01, y=data.y + 0.01)


def in_parts(data):
    pieces = [data[:0], *(data[i : i + 500] for i in range(0, len(data), 500)), data[:0]]
    return dd.from_map(lambda i: pieces[i], range(len(pieces)), meta=data[:0])


@pytest.fixture
def parts(data):
    return in_parts(data)


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 200)
    monkeypatch.setattr(sampling, "_LEAST_QUOTA", 20)


@pytest.fixture
def stream(data, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet.ParquetFiles, "batch_rows", staticmethod(lambda _: 500))
    data.to_parquet(tmp_path / "data.parquet", row_group_size=1100)
    return lk.scan(tmp_path / "data.parquet")


def assert_same_fit(found, expected):
    assert found.tidy().index.equals(expected.tidy().index)
    for name in found.tidy().columns.drop("p_value"):
        assert_close(found.tidy()[name], expected.tidy()[name])
    assert_close(found.glance().astype(float), expected.glance().astype(float), floor=0)


@pytest.mark.parametrize("name", FITS)
def test_from_a_small_stand_in(name, data, stream, small_samples):
    fit = FITS[name](stream)
    assert_same_fit(fit, FITS[name](data))
    assert "Approximate, from a random sample" in str(fit.summary())


@pytest.mark.parametrize("name", ["lm", "bases", "clusters", "trials"])
def test_small_data_in_dask_prints_the_same(name, data, parts):
    assert str(FITS[name](parts).summary()) == str(FITS[name](data).summary())


def test_the_ends_of_the_residuals_are_exact_and_knots_are_flagged(data, stream, small_samples):
    fit = lk.lm("y ~ ns(x, 3)", stream)
    residuals = (data.y - fit.predict(data)).dropna()
    low, *_, high = map(float, str(fit.summary()).splitlines()[5].split())
    assert (low, high) == pytest.approx((residuals.min(), residuals.max()), abs=1e-3)
    assert "the knots or quantiles of ns(x, 3)" in str(fit.summary())


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_a_large_glm_starts_from_the_sample(link, data, stream, small_samples, monkeypatch):
    expected = lk.glm("answer ~ x", data, family="binomial", link=link)
    monkeypatch.setattr("lmkit.models.glm.irls._WARM_START_ROWS", 1000)
    for rows in (stream, data):
        assert_same_fit(lk.glm("answer ~ x", rows, family="binomial", link=link), expected)


@pytest.mark.parametrize("response", ["answer", "cyl"])
@pytest.mark.parametrize("shrinkage", ["auto", 0])
def test_discriminant(response, shrinkage, data, stream, small_samples):
    found, expected = (
        lk.discriminant(f"{response} ~ x + z + g", rows, shrinkage=shrinkage, cut="gaussian")
        for rows in (stream, data)
    )
    assert_close(found.coef, expected.coef)
    assert_close(found.predict(data[:400], type="prob"), expected.predict(data[:400], type="prob"))
    assert str(found.summary()) == str(expected.summary())
    assert ("the cut" in str(found.update(cut="auto").summary())) == (response == "answer")


def test_categories_that_partitions_find_for_themselves(data, parts):
    found, expected = (lk.lm("y ~ cyl", d.astype({"cyl": "category"})) for d in (parts, data))
    assert_same_fit(found, expected)


def test_a_model_goes_to_the_workers_without_its_rows(data):
    for name in ("weights", "logistic"):
        assert len(pickle.dumps(without_rows(FITS[name](data)))) < 8 * N / 2


def test_a_stream_keeps_stored_row_labels(data, tmp_path):
    data.set_index("stamp").to_parquet(tmp_path / "a.parquet")
    fit = lk.lm("y ~ x", tmp_path / "a.parquet")
    pd.testing.assert_series_equal(
        fit.predict(lk.scan(tmp_path / "a.parquet")).compute(), fit.predict()
    )


def test_separation_is_named(stream, small_samples):
    with pytest.warns(lk.FitWarning, match="quasi-complete separation by g"):
        lk.glm("I(answer == 'yes' | g == 'rare') ~ x + g", stream, family="binomial")


@pytest.mark.parametrize("name", ["weights", "clusters", "logistic"])
@pytest.mark.slow
def test_tables_of_tests(name, data, stream, small_samples):
    def tables(fit):
        smaller = fit.update(f". ~ . - {fit.terms[-1]}", weights=fit.estimator.weights)
        nested = [] if "g" in fit.terms else [lk.anova(smaller, fit)]
        return [
            *(lk.anova(fit, type=k) for k in (1, 2, 3)),
            lk.add1(fit, ["cyl"]),
            fit.confint(),
            *nested,
        ]

    for found, expected in zip(tables(FITS[name](stream)), tables(FITS[name](data)), strict=True):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-7)


def test_nested_models(data, stream):
    small, large = (lk.lm(f"y ~ {terms}", stream, vcov="HC1") for terms in ("x", "poly(x, 2) + o"))
    expected = lk.anova(small.update(data=data), large.update(data=data))
    pd.testing.assert_frame_equal(lk.anova(small, large), expected, rtol=1e-8)
    for other, words in (("y ~ I(x^3) + o", "not nested"), ("y ~ o", "different rows")):
        with pytest.raises(lk.DataError, match=words):
            lk.anova(small, small.update(other))


@pytest.mark.parametrize("name", ["lm", "logistic"])
@pytest.mark.slow
def test_step(name, data, stream):
    found, expected = (lk.step(FITS[name](d), scope="~ . + count") for d in (stream, data))
    pd.testing.assert_frame_equal(found.path, expected.path, rtol=1e-8)
    assert_same_fit(found.model, expected.model)
    assert "Chosen" in str(found.summary())


def test_select_by_folds(data, stream):
    found, expected = (lk.select(lk.lm("y ~ x + z + count", d), cv="fold") for d in (stream, data))
    pd.testing.assert_frame_equal(found.candidates, expected.candidates, rtol=1e-8)


@pytest.mark.parametrize("how", [{"cv": "fold"}, {"cv": "loo"}, "test"])
def test_compare_numbers(how, data, fresh, stream):
    def table(rows, test):
        fits = [lk.lm(formula, rows, weights="w") for formula in ("y ~ x + o", "y ~ z")]
        return lk.compare(*fits, **({"test": test} if how == "test" else how)).table

    pd.testing.assert_frame_equal(table(stream, in_parts(fresh)), table(data, fresh), rtol=1e-8)


@pytest.mark.parametrize(
    ("name", "options", "how"),
    [
        ("logistic", {"losses": {"no": 3}, "weights": "w"}, {"cv": "fold"}),
        ("logistic", {"cluster": "firm"}, {"cv": 3, "repeats": 2}),
        ("logistic", {"threshold": "auto"}, {"cv": "fold", "priors": {"no": 0.2, "yes": 0.8}}),
        ("trials", {}, {"cv": "fold"}),
        ("clusters", {}, {}),
        ("clusters", {}, {"cv": "loo"}),
    ],
)
@pytest.mark.slow
def test_scores_and_their_errors_are_those_in_memory(name, options, how, data, stream):
    found, expected = (lk.evaluate(FITS[name](d).update(**options), **how) for d in (stream, data))
    assert_close(found.table, expected.table)
    assert str(found) == str(expected)
    found.plot().figure.canvas.draw()
    with pytest.raises(lk.DataError, match="not kept"):
        _ = found.predictions


def test_one_partition_gets_the_folds_of_rows_in_memory(data, tmp_path):
    data.to_parquet(tmp_path / "data.parquet")
    found, expected = (FITS["logistic"](d) for d in (lk.scan(tmp_path / "data.parquet"), data))
    assert_close(lk.evaluate(found, cv=3).table, lk.evaluate(expected, cv=3).table)


@pytest.mark.parametrize("share", [1e-4, 0.3])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_streamed_auc_is_right_however_rare_the_class(share, is_sorted, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet.ParquetFiles, "batch_rows", staticmethod(lambda _: 2000))
    monkeypatch.setattr("lmkit.validation.scores._QUANTILES", 1000)  # an 80th of the usual
    rng = np.random.default_rng(4)
    x = rng.lognormal(size=200_000)
    x = np.sort(x) if is_sorted else x
    rows = pd.DataFrame({"x": x, "r": rng.random(len(x)) < share * x})
    rows.to_parquet(tmp_path / "d.parquet")
    fit = lk.glm(
        "r ~ x", {"x": [1, 20, 30, 40], "r": [False, True, False, True]}, family="binomial"
    )
    exact, streamed = (lk.evaluate(fit, test=t) for t in (rows, lk.scan(tmp_path / "d.parquet")))
    assert streamed.auc == pytest.approx(exact.auc, abs=0.005)
    assert streamed.table.std_error.auc == pytest.approx(exact.table.std_error.auc, rel=0.02)


@pytest.mark.slow
def test_dask_folds_hold_when_reads_are_fused_or_rows_are_shuffled(rng, tmp_path):
    noise = pd.DataFrame(rng.normal(size=(400, 240))).add_prefix("x")
    noise = noise.assign(y=rng.normal(size=400), id=range(400))
    dd.from_pandas(noise, npartitions=8).to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path)
    a, b = ("y ~ ns(x0, 2) + " + " + ".join(f"x{i}" for i in range(k, k + 60)) for k in (1, 61))
    fits = [lk.lm(formula, stored[stored.id >= 0]) for formula in (a, b)]
    assert lk.compare(*fits, cv=2).table.rmse.min() > 1.1 * noise.y.std()
    jumbled = dd.from_pandas(noise, npartitions=4).map_partitions(lambda d: d.sample(frac=1))
    fit = lk.lm(a, jumbled)
    assert len({round(lk.evaluate(fit, cv=2).rmse, 9) for _ in range(2)}) == 1
    with pytest.raises(lk.DataError, match=r"persist\(\)"):
        lk.evaluate(lk.lm("y ~ x0", jumbled.map_partitions(lambda d: d[:50])))


@pytest.mark.parametrize("source", ["parts", "stream"])
@pytest.mark.slow
def test_the_fast_path_for_lm_equals_refits(source, request):
    rows = request.getfixturevalue(source)
    fits = [lk.lm("y ~ C(firm) + x", rows), lk.glm("y ~ C(firm) + x", rows, family="gaussian")]
    assert_close(*lk.compare(*fits, lk.lm("y ~ z", rows), cv=3).table.rmse[:2])


def test_equal_rows_in_dask_are_spread_over_the_folds(rng):
    rows = pd.DataFrame({"g": rng.integers(20, size=1000), "y": rng.integers(2, size=1000)})
    fit = lk.lm("y ~ C(g)", dd.from_pandas(rows, npartitions=40))
    assert 0.49 < lk.evaluate(fit).rmse < 0.52


def test_partitions_know_their_ranges_and_their_own_rows(data, parts, stream, small_samples):
    fit = lk.lm("y ~ x", stream)
    edge = data.x.max() + 10 * (data.x.max() - data.x.min())
    fit.predict({"x": [edge - 0.01]})
    with pytest.warns(lk.FitWarning, match="training range"):
        fit.predict({"x": [edge + 0.01]})
    for model, test in ((fit, stream), (fit, data[2000:]), (fit.update(data=data[:99]), parts)):
        with pytest.warns(lk.FitWarning, match="has seen"):
            lk.evaluate(model, test=test)


def test_random_folds_hold_rows_out(data, stream):
    fit = lk.lm("y ~ C(firm) + x", stream)
    scores = [lk.evaluate(fit, cv=3, seed=seed) for seed in (0, 0, 1)]
    assert scores[0].nobs == fit.nobs
    assert scores[0].rmse == scores[1].rmse != scores[2].rmse
    assert fit.sigma < scores[0].rmse < 1.1 * fit.sigma


def test_predict_is_lazy(data, parts, stream, tmp_path):
    fit = FITS["lm"](parts)
    expected = FITS["lm"](data).predict(interval="prediction")
    lazy = fit.predict(interval="prediction")
    assert isinstance(lazy, dd.DataFrame)
    pd.testing.assert_frame_equal(lazy.compute(), expected, rtol=1e-8)
    failing = parts.map_partitions(lambda _: 1 / 0, meta=data[:0])
    assert isinstance(fit.predict(failing), dd.Series)
    near = lk.knn("answer ~ x + z", data, k=3)
    near.predict(stream).to_parquet(tmp_path / "classes.parquet")
    assert lk.read(tmp_path / "classes.parquet")["class"].astype("str").equals(near.predict(data))


def test_what_needs_every_row_says_so(parts):
    fit = lk.lm("y ~ x", parts)
    calls = [
        *(lambda f=f: f("y ~ x", parts) for f in (lk.knn, lk.tree, lk.plot, lk.model_matrix)),
        *(lambda f=f: f(fit) for f in (lk.influence, lk.check)),
        *(fit.plot, fit.augment, fit.to_statsmodels, lambda: fit.residuals, lambda: fit.fitted),
        lambda: lk.effects(fit, "x"),
        lambda: lk.describe(parts),
        lambda: lk.split(parts, 0.5, seed=1),
        lambda: fit.update(vcov="HAC"),
    ]
    for call in calls:
        with pytest.raises(lk.DataError, match="needs all the rows in memory"):
            call()


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ xx", {}, "Did you mean 'x'"),
        ("y ~ log(xx)", {}, "Did you mean 'x'"),
        ("y ~ x", {"weights": "ww"}, "Did you mean 'w'"),
        ("y ~ x", {"weights": np.ones(N)}, "the name of a column"),
        ("y ~ log(x)", {}, "undefined in rows"),
        ("y ~ ifelse(is.na(x), z, x) + I(x + NA)", {}, "no rows are left"),
    ],
)
def test_mistakes(formula, options, words, parts):
    with pytest.raises(ValueError, match=words):
        lk.lm(formula, parts, **options)


def test_passes_over_the_data(stream, small_samples, monkeypatch):
    passes, batches = [], parquet.ParquetFiles.batches
    monkeypatch.setattr(
        parquet.ParquetFiles, "batches", lambda *a: passes.append(a[1]) or batches(*a)
    )
    str(lk.lm("y ~ x + C(cyl)", stream).summary())
    assert passes == [["x", "cyl", "y"]] * 3


def test_a_large_file_streams_by_itself_with_no_dask(data, tmp_path):
    data.to_parquet(tmp_path / "data.parquet")
    script = (
        "import sys; sys.modules['dask'] = sys.modules['cloudpickle'] = None\n"
        "import lmkit as lk; from lmkit.sources.files import parquet; parquet.MOST_ROWS = 1000\n"
        "fit = lk.lm('y ~ x', sys.argv[1]); print(fit.coef['x'], type(fit.predict()).__name__)"
    )
    found = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "data.parquet"]
    ).split()
    assert (float(found[0]), found[1]) == (
        pytest.approx(lk.lm("y ~ x", data).coef["x"]),
        b"Streamed",
    )


@pytest.mark.parametrize("name", ["lm", "logistic"])
def test_pickles(name, stream):
    fit = FITS[name](stream)
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.slow
def test_worker_processes_of_which_one_dies_in_mid_fit(data, fresh, tmp_path):
    visits = tmp_path / "visits"

    def dying(frame):
        if len(frame) and frame.index[0] == 1000:
            with visits.open("a") as file:
                file.write(".")
            if visits.read_text() == "...":
                os._exit(1)
        return frame

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with Client(n_workers=2, threads_per_worker=1, **options):
        parts = dd.from_pandas(data, npartitions=6).map_partitions(dying, meta=data[:0])
        fit, expected = FITS["logistic"](parts), FITS["logistic"](data)
        assert_same_fit(fit, expected)
        assert len(visits.read_text()) > 3
        assert_close(lk.evaluate(fit, cv="fold").auc, lk.evaluate(expected, cv="fold").auc)
        assert lk.evaluate(fit, cv=2).nobs == fit.nobs
        assert_close(fit.predict().compute(), expected.predict())
        weighted = FITS["weights"](parts).predict(interval="confidence").compute()
        assert_close(weighted, FITS["weights"](data).predict(interval="confidence"))
        for local in (
            expected,
            FITS["weights"](data),
            lk.knn("y ~ x", data),
            lk.tree("y ~ x", data),
        ):
            assert_close(local.predict(parts).compute(), local.predict(data))
            found, expected = (lk.evaluate(local, test=t) for t in (in_parts(fresh), fresh))
            assert_close(found.table, expected.table)
        found, expected = (lk.discriminant("answer ~ poly(x, 2)", d) for d in (parts, data))
        assert str(found.summary()) == str(expected.summary())
