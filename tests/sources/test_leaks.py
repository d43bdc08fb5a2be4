"""What leaves a process: pickles, files and printed text."""

import copy
import os
import pickle
import subprocess
import sys
import threading

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from threadpoolctl import threadpool_info, threadpool_limits

import lmkit as lk
from lmkit.cli.commands import main
from lmkit.sources import frames
from lmkit.writing import replacing

SECRET, SALARY = "000-00-0000", 123456.789012
LONG = 1234567890123456780


def customers(n=80):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    frame = pd.DataFrame({"x": x, "z": rng.normal(size=n), "y": 2 * x + rng.normal(size=n)})
    return frame.assign(
        k=np.where(frame.y > 0, "yes", "no"),
        number=SECRET,
        kind=pd.Categorical([SECRET] * n),
        salary=SALARY,
    )


def given_as(way, frame, folder):
    frame.to_parquet(folder / "d.parquet")
    frame.to_csv(folder / "d.csv", index=False)
    return {
        "pandas": lambda: frame,
        "dict": lambda: {name: values.to_numpy() for name, values in frame.items()},
        "polars": lambda: pl.from_pandas(frame),
        "arrow": lambda: pa.table(frame),
        "csv": lambda: folder / "d.csv",
        "parquet": lambda: folder / "d.parquet",
        "stream": lambda: lk.scan(folder / "d.parquet"),
        "dask": lambda: dd.from_pandas(frame, npartitions=2),
        "dask from files": lambda: dd.read_parquet(folder / "d.parquet"),
    }[way]()


def assert_no_secret(result):
    for dumps in (pickle.dumps, cloudpickle.dumps):
        sent = dumps(result)
        assert SECRET.encode() not in sent
        assert np.float64(SALARY).tobytes() not in sent
        assert str(SALARY).encode() not in sent
    return pickle.loads(sent)


WAYS = ["pandas", "dict", "polars", "arrow", "csv", "parquet", "stream", "dask", "dask from files"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("terms", ["x + z", ". - number - salary - kind - k - y"])
def test_a_pickle_holds_only_the_columns_that_the_model_uses(way, terms, tmp_path):
    data = given_as(way, frame := customers(), tmp_path)
    fits = [
        lk.lm(f"y ~ {terms.removesuffix(' - y')}", data),
        lk.glm(f"k ~ {terms.replace(' - k ', ' ')}", data, family="binomial"),
        lk.multinom(f"k ~ {terms.replace(' - k ', ' ')}", data),
        lk.discriminant(f"k ~ {terms.replace(' - k ', ' ')}", data),
    ]
    if way in WAYS[:6]:
        fits += [model(f"y ~ {terms.removesuffix(' - y')}", data) for model in (lk.knn, lk.tree)]
    for fit in fits:
        fit.summary()
        twin = assert_no_secret(fit)
        assert twin.predict(frame).equals(fit.predict(frame))
        assert twin.update(". ~ . - z").nobs == fit.nobs


@pytest.mark.parametrize("way", ["pandas", "polars", "csv", "stream", "dask", "dask from files"])
def test_results_hold_no_more_than_their_models(way, tmp_path):
    data, test = given_as(way, customers(), tmp_path), customers(200)[100:]
    fit = lk.lm("y ~ x + z", data)
    for result in (
        lk.select(fit, cv=3),
        lk.select(fit, validation=test),
        lk.step(fit),
        lk.evaluate(fit, cv=3),
        lk.evaluate(fit, test=test),
        lk.compare(fit, fit.update(". ~ x"), test=test),
        lk.effects(fit, "x") if way in WAYS[:6] else fit.summary(),
        lk.anova(fit),
    ):
        assert str(assert_no_secret(result)) == str(result)


def test_a_column_that_a_pickle_lacks_is_asked_for():
    fit = lk.lm("y ~ x", frame := customers())
    with pytest.raises(lk.FormulaError, match=r"A pickle holds only .* Give data="):
        pickle.loads(pickle.dumps(fit)).update(". ~ . + z")
    assert copy.deepcopy(fit).update(". ~ . + z").coef.equals(lk.lm("y ~ x + z", frame).coef)
    removed = pickle.loads(pickle.dumps(lk.lm("y ~ x + z - z", frame)))
    with pytest.raises(lk.DataError, match="Give data="):
        removed.update("y ~ x + z")


@pytest.mark.parametrize("n", [60, 5000])
@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_writing_to_a_shared_array_cannot_change_a_model(make, n):
    frame = customers(n)
    x, y, z = (frame[name].to_numpy(copy=True) for name in "xyz")
    fit = lk.lm("y ~ x", make({"x": x, "y": y, "z": z}))
    y[:], z[:] = y[::-1].copy(), z[::-1].copy()
    pd.testing.assert_series_equal(fit.update(vcov="HC3").coef, lk.lm("y ~ x", frame).coef)
    if n > 1024:
        with pytest.raises(lk.DataError, match="'z' has changed since the fit"):
            fit.update(". ~ . + z")
    else:
        pd.testing.assert_series_equal(fit.update(". ~ . + z").coef, lk.lm("y ~ x + z", frame).coef)


@pytest.mark.parametrize("way", ["pandas", "list", "polars", "arrow", "csv", "parquet", "stream"])
def test_long_whole_numbers_with_a_gap_stay_apart(way, tmp_path):
    ids, y = (
        [LONG + 1, LONG + 2, None, LONG + 1, LONG + 2, LONG + 3, LONG + 3],
        [1, 2, 3, 5, 5, 3, 4],
    )
    frame = pd.DataFrame({"id": pd.array(ids, "Int64"), "y": y})
    data = {"id": ids, "y": y} if way == "list" else given_as(way, frame, tmp_path)
    fit = lk.lm("y ~ C(id)", data)
    np.testing.assert_allclose(fit.coef, [3, 0.5, 0.5])
    assert fit.coef.index[1] == f"id{LONG + 2}"
    short = frame.assign(id=frame.id - LONG)
    np.testing.assert_allclose(*(lk.lm("y ~ 1", d, cluster="id").se for d in (data, short)))


def test_a_named_series_is_a_column_unless_it_is_a_row():
    fit = lk.lm("y ~ x", frame := customers())
    assert fit.predict(pd.Series([1, np.nan], name="x")).isna().tolist() == [False, True]
    assert fit.predict(frame.iloc[3]).iloc[0] == pytest.approx(fit.fitted.iloc[3])


@pytest.fixture
def failing(tmp_path):
    """A folder with rows whose last cannot be predicted."""
    frame = customers(300)[["x", "y", "k"]]
    frame.to_parquet(tmp_path / "train.parquet")
    (tmp_path / "new").mkdir()
    frame.to_parquet(tmp_path / "new/0.parquet")
    frame.assign(k="unseen").to_parquet(tmp_path / "new/1.parquet")
    return tmp_path


def command(folder, new, output):
    files = [str(folder / name) for name in ("train.parquet", new, output)]
    arguments = ["lm", "y ~ x + k", files[0], "--predict", files[1], "--output", files[2]]
    return CliRunner().invoke(main, arguments)


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "stream.parquet"])
def test_a_failure_leaves_the_old_file_and_no_litter(failing, name, monkeypatch):
    monkeypatch.setattr("lmkit.sources.files.parquet.MOST_ROWS", 400)
    (failing / name).write_bytes(b"last month")
    before = set(failing.iterdir())
    if name == "stream.parquet":
        predicted = lk.lm("y ~ x + k", failing / "train.parquet").predict(failing / "new")
        with pytest.raises(lk.DataError, match="unseen"):
            predicted.to_parquet(failing / name)
    else:
        assert "unseen" in command(failing, "new", name).output
    assert (failing / name).read_bytes() == b"last month"
    assert set(failing.iterdir()) == before


def test_an_interrupt_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")

    def write():
        with replacing(path) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]


def test_the_suffix_picks_the_format(failing):
    expected = lk.lm("y ~ x + k", failing / "train.parquet").fitted
    readers = {"csv": pd.read_csv, "tsv": pd.read_table, "parquet": pd.read_parquet}
    for suffix, read in readers.items():
        assert command(failing, "train.parquet", f"out.{suffix}").exit_code == 0
        np.testing.assert_allclose(read(failing / f"out.{suffix}").iloc[:, -1], expected)
    assert ".csv, .tsv or .parquet" in command(failing, "train.parquet", "out.xlsx").output
    assert not (failing / "out.xlsx").exists()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="it needs named pipes")
def test_a_pipe_is_written_into(failing):
    os.mkfifo(pipe := failing / "pipe")
    heard = []
    listener = threading.Thread(target=lambda: heard.append(pipe.read_text()), daemon=True)
    listener.start()
    assert command(failing, "train.parquet", "pipe").exit_code == 0
    listener.join(10)
    assert pipe.is_fifo()
    assert len(heard[0].splitlines()) == 301


def test_overlapping_streams_give_blas_its_threads_back(failing):
    first_is_in, second_is_in, first_is_out = (threading.Event() for _ in range(3))

    def one_pass(announces, awaits):
        def work(_):
            announces.set()
            return awaits.wait(10)

        lk.scan(failing / "new").reduce(work, max, ["x"])

    with threadpool_limits(2, "blas"):
        second = threading.Thread(
            target=lambda: first_is_in.wait(10) and one_pass(second_is_in, first_is_out)
        )
        second.start()
        one_pass(first_is_in, second_is_in)
        first_is_out.set()
        second.join()
        assert {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"} == {2}


def run(code, **variables):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | variables, capture_output=True
    )
    assert not done.returncode, done.stderr.decode()
    return done.stdout


@pytest.mark.parametrize("encoding", ["cp437", "ascii"])
@pytest.mark.slow
def test_results_print_on_a_narrow_console(encoding):
    code = """import lmkit as lk
fit = lk.lm('Fuel ~ Вес', lk.load('cars').rename(columns={'Weight': 'Вес'}))
print(fit, fit.summary(), lk.table(fit), lk.check(fit), lk.evaluate(fit, cv=3))"""
    assert b"0 '***' 0.001" in run(code, PYTHONIOENCODING=encoding)


@pytest.mark.slow
def test_kernels_compile_where_nothing_can_be_cached():
    code = """import numba.core.caching as caching
caching.CacheImpl._locator_classes.clear()
from lmkit.compiled import compiled
from lmkit.models import knn, tree
import numpy as np
print(compiled(lambda x: len(x) // 50_000)(np.ones(100_000)))"""
    assert run(code).strip() == b"2"


SHARED_ARRAY_VERBS = {
    "update": lambda fit: fit.update(vcov="HC3").se,
    "fitted": lambda fit: fit.fitted,
    "predict": lambda fit: fit.predict(),
    "glance": lambda fit: fit.glance(),
    "evaluate": lambda fit: lk.evaluate(fit, cv=2).table,
    "influence": lk.influence,
    "later column": lambda fit: fit.update(". ~ . + z").coef,
}


@pytest.mark.parametrize("is_long", [False, True])
def test_a_pandas_frame_that_shares_an_array_cannot_change_a_model(is_long, rng, monkeypatch):
    monkeypatch.setattr(frames, "_MAX_COPIED_CELLS", 0 if is_long else 2**20)
    values = rng.normal(size=(3000, 3))
    expected = lk.lm("y ~ x", pd.DataFrame(values, columns=list("xyz"), copy=True))
    fit = lk.lm("y ~ x", pd.DataFrame(values, columns=list("xyz"), copy=False))
    values[:, 2] += 1
    assert fit.update().coef.equals(expected.coef)
    values[:, :2] = values[::-1, :2].copy()
    for verb in SHARED_ARRAY_VERBS.values():
        if is_long:
            with pytest.raises(lk.DataError, match="has changed since the fit"):
                verb(fit)
        else:
            np.testing.assert_allclose(verb(fit), verb(expected))
    np.testing.assert_allclose(fit.se, expected.se)
    np.testing.assert_allclose(fit.predict({"x": [1]}), expected.predict({"x": [1]}))
