import datetime
import os
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lmkit as lk
from lmkit.sources.files.parquet import ParquetFiles

SIZES = ["small", "medium", "large"]
LONG = 1234567890123456780
N = 90


def line(n=60, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": 2 * x + rng.normal(size=n)})


def study(seed):
    """Columns of every kind. Sorted by one of them, its parts lack some levels."""
    rng = np.random.default_rng(seed)
    gap = rng.random(N) < 0.1
    frame = line(N, seed).assign(
        text=rng.choice(["b/c", "a d", "é=%20"], N),
        code=rng.choice(["007", "010", "7"], N),
        year=rng.choice([9, 10, 2021], N),
        dose=rng.choice([0.5, 1.0, 2.25], N),
        flag=rng.random(N) < 0.5,
        day=pd.Timestamp("2020-02-27") + pd.to_timedelta(rng.integers(0, 4, N), "D"),
        size=pd.Categorical(rng.choice(SIZES, N), SIZES),
        grade=pd.Categorical(rng.choice(SIZES, N), SIZES, ordered=True),
        plot=pd.Categorical(rng.choice([2, 10, 30], N)),
        id=pd.arrays.IntegerArray(LONG + rng.integers(0, 3, N), gap),
        maybe=pd.arrays.BooleanArray(rng.random(N) < 0.5, gap[::-1].copy()),
        **{"a.b": rng.normal(size=N).astype("f4")},
    )
    frame.loc[rng.choice(N, 4), "text"] = None
    return frame.sort_values(rng.choice(["size", "id", "text", "plot"]), ignore_index=True)


def by_pandas(frame, folder, key):
    if key:
        frame.to_parquet(folder, partition_cols=[key])
    for i in () if key else range(12):
        frame[i * 8 : i * 8 + 8].to_parquet(folder / f"part.{i}.parquet", row_group_size=5)
    return frame


def by_polars(frame, folder, key):
    frame = pl.from_pandas(frame.astype({"size": str, "grade": str, "plot": int}))
    frame = frame.cast({"size": pl.Enum(SIZES), "grade": pl.Categorical, "day": pl.Date})
    if key:
        frame.write_parquet(folder, partition_by=[key])
    for i in () if key else range(12):
        frame[i * 8 : i * 8 + 8].write_parquet(folder / f"{i}.parquet")
    return frame


def by_dask(frame, folder, key):
    frame = frame.replace({"text": {"b/c": "b", "é=%20": "é"}})  # Dask does not escape its keys
    count = 3 if key else 11  # so that part 10 must come after part 2
    dd.from_pandas(frame, npartitions=count).to_parquet(folder, partition_on=key and [key])
    return frame


@pytest.mark.parametrize("write", [by_pandas, by_polars, by_dask])
@pytest.mark.parametrize(
    ("seed", "key"), [*enumerate([None, None, None, "text", "code", "year", "dose", "flag", "day"])]
)
@pytest.mark.slow
def test_a_path_a_stream_and_the_frame_give_one_model(write, seed, key, tmp_path):
    frame = write(study(seed), tmp_path, key)
    formula = "y ~ x + text + code + year + dose + flag + day + size + grade + plot + C(id) + maybe"
    expected = lk.lm(formula + " + a.b", frame)
    for source in (tmp_path, lk.scan(tmp_path), lk.read(tmp_path)):
        fit = expected.update(data=source)
        assert fit.nobs == expected.nobs
        pd.testing.assert_series_equal(fit.coef, expected.coef, rtol=1e-7)
    if not key:
        in_memory = expected.predict(frame)
        pd.testing.assert_series_equal(
            expected.predict(tmp_path), in_memory, check_index_type=False
        )
        streamed = expected.predict(lk.scan(tmp_path)).compute()
        pd.testing.assert_series_equal(streamed, in_memory, check_index_type=False)


def test_a_file_from_pandas_reads_as_it_was(tmp_path):
    frame = study(0).assign(
        zoned=lambda d: d.day.dt.tz_localize("Europe/Oslo"),
        wait=lambda d: d.day - d.day.min(),
        count=pd.array([1, None, 3] * 30, "Int8"),
    )
    for labels in (pd.RangeIndex(5, 185, 2), pd.Index([f"r{i}" for i in range(N)], name="row")):
        frame.set_axis(labels).to_parquet(path := tmp_path / "one.parquet")
        pd.testing.assert_frame_equal(lk.read(path), frame.set_axis(labels))
        assert lk.lm("y ~ x", path).predict(lk.scan(path)).compute().index.equals(labels)


@pytest.mark.parametrize("first", [np.arange(60), np.zeros(60, "f4"), None])
def test_types_are_unified(tmp_path, first):
    line().assign(z=first).to_parquet(tmp_path / "1.parquet")
    line(seed=1).assign(z=1e8 + 0.25, later="a").to_parquet(tmp_path / "2.parquet")
    frame = lk.read(tmp_path)
    assert frame.z.iloc[-1] == 1e8 + 0.25
    assert frame.later.isna().tolist() == [True] * 60 + [False] * 60


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (1.5, "a", r"'z' is double in 1.parquet, but \w*string in 2.parquet"),
        (LONG + 1, 0.5, "'z' is int64 in .*1.parquet, with values that would lose digits"),
        (datetime.date(2020, 1, 1), True, "'z' is date32"),
    ],
)
def test_types_that_clash_are_refused_alike(tmp_path, first, second, message):
    for name, value in (("1", first), ("2", second)):
        line().assign(z=value).to_parquet(tmp_path / f"{name}.parquet")
    for source in (lambda: tmp_path, lambda: lk.scan(tmp_path)):
        with pytest.raises(lk.DataError, match=message):
            lk.lm("y ~ z", source())


def with_levels(folder, *lists, ordered):
    for i, levels in enumerate(lists):
        factor = pd.Categorical(levels * (60 // len(levels)), levels, ordered=ordered)
        line(seed=i).assign(g=factor).to_parquet(folder / f"{i}.parquet")


@pytest.mark.parametrize("ordered", [True, False])
def test_levels_that_differ_by_file_keep_their_order(tmp_path, ordered):
    with_levels(tmp_path, ["lo", "hi"], ["lo", "mid"], ["mid", "hi"], ordered=ordered)
    line().assign(g=None).to_parquet(tmp_path / "3.parquet")
    frame = lk.read(tmp_path)
    assert frame.g.dtype == pd.CategoricalDtype(["lo", "mid", "hi"], ordered)
    assert frame.g.cat.categories.tolist() == ["lo", "mid", "hi"]
    pd.testing.assert_series_equal(*(lk.lm("y ~ g", d).coef for d in (frame, lk.scan(tmp_path))))


@pytest.mark.parametrize("second", [["lo", "mid"], ["hi", "lo"]])
def test_an_order_that_the_files_leave_open_is_refused(tmp_path, second):
    with_levels(tmp_path, ["lo", "hi"], second, ordered=True)
    for source in (tmp_path, lk.scan(tmp_path)):
        with pytest.raises(lk.DataError, match="g is ordered, but the parts"):
            lk.lm("y ~ g", source)


def test_levels_past_the_first_page_are_kept(tmp_path):
    names = [f"name {i:05}" for i in range(6000)]
    table = pa.table({"g": pa.array(names).dictionary_encode()})
    pq.write_table(table, tmp_path / "g.parquet", dictionary_pagesize_limit=100, row_group_size=999)
    assert lk.read(tmp_path).g.tolist() == names


def test_a_model_of_the_keys_alone(tmp_path):
    frame = pd.DataFrame({"y": [1, 2, 4, 8], "g": [*"aabb"], "x": 0.0})
    frame.to_parquet(tmp_path, partition_cols=["y", "g"], index=False)
    for source in (tmp_path, lk.scan(tmp_path)):
        np.testing.assert_allclose(lk.lm("y ~ g", source).coef, [1.5, 4.5])


@pytest.mark.parametrize(
    ("kind", "log"), [("Delta", "_delta_log/0.json"), ("Iceberg", "metadata/v1.metadata.json")]
)
def test_a_table_with_a_transaction_log_is_refused(tmp_path, kind, log):
    for name in (log, "data/g=a/0.parquet"):
        (tmp_path / "t" / name).parent.mkdir(parents=True)
        line().to_parquet(tmp_path / "t" / name)
    for folder in ("", "t", "t/data", "t/data/g=a"):
        with pytest.raises(lk.DataError, match=kind):
            lk.scan(tmp_path / folder)


def test_a_damaged_file_is_named(tmp_path):
    line(5000).to_parquet(path := tmp_path / "0.parquet")
    path.write_bytes(b"PAR1" + bytes(5000) + path.read_bytes()[5004:])
    for source in (tmp_path, lk.scan(tmp_path)):
        with pytest.raises(lk.DataError, match=r"cannot read .*0\.parquet"):
            lk.lm("y ~ x", source)
    path.write_text("no footer")
    with pytest.raises(lk.DataError, match=r"0\.parquet"):
        lk.read(tmp_path)


def test_it_is_read_by_column_and_a_changed_file_is_noticed(cars, tmp_path):
    cars.set_index("Price").to_parquet(path := tmp_path / "cars.parquet")
    fit = lk.lm("Fuel ~ Weight", path)
    assert fit.residuals.index.tolist() == cars.Price.tolist()
    os.utime(path, (0, 0))
    assert len(fit.predict()) == len(pickle.loads(pickle.dumps(fit)).predict()) == 60
    with pytest.raises(lk.DataError, match="has changed"):
        fit.update(". ~ . + HP")


def test_a_key_that_has_lost_its_order_says_so(tmp_path):
    study(0).to_parquet(tmp_path, partition_cols=["grade"])
    with pytest.warns(lk.FitWarning, match="grade was ordered"):
        assert not lk.read(tmp_path).grade.cat.ordered


@pytest.mark.parametrize("use", [lk.read, lk.describe, lambda path: lk.lm("x0 ~ .", path)])
def test_a_file_is_not_opened_for_each_column(use, rng, tmp_path, monkeypatch):
    pd.DataFrame(rng.normal(size=(60, 30))).add_prefix("x").to_parquet(tmp_path / "wide.parquet")
    whole, reads = ParquetFiles.whole, []
    monkeypatch.setattr(ParquetFiles, "whole", lambda *given: reads.append(1) or whole(*given))
    use(tmp_path / "wide.parquet")
    assert len(reads) == 1


@pytest.mark.parametrize("source", [str, lk.scan])
def test_a_prediction_does_not_read_the_response(source, tmp_path):
    data = line().assign(y=pd.Categorical(SIZES * 20, SIZES, ordered=True))
    data.to_parquet(tmp_path / "1.parquet")
    data.assign(y=data.y.cat.reorder_categories(SIZES[::-1])).to_parquet(tmp_path / "2.parquet")
    fit = lk.ordinal("y ~ x", data)
    found = fit.predict(source(tmp_path))
    assert list(found if source is str else found.compute()) == 2 * list(fit.predict(data))


@pytest.mark.parametrize("collect", [lambda rows: rows.compute(), lambda rows: [*rows].pop()])
def test_a_streamed_result_of_one_batch_can_be_edited(collect, tmp_path):
    line().to_parquet(path := tmp_path / "line.parquet")
    rows = collect(lk.lm("y ~ x", line()).augment(lk.scan(path)))
    rows.loc[0, "x"] = 7.0
    assert rows.x[0] == 7


def test_columns_can_come_from_an_iterator(tmp_path):
    line().to_parquet(path := tmp_path / "line.parquet")
    pd.testing.assert_frame_equal(lk.read(path, columns=iter(["y"])), line()[["y"]])


def test_int96_times_do_not_wrap_around(tmp_path):
    end = datetime.datetime(9999, 12, 31)
    table = pa.table({"end": pa.array([end], pa.timestamp("us"))})
    pq.write_table(table, tmp_path / "d.parquet", use_deprecated_int96_timestamps=True)
    assert lk.read(tmp_path / "d.parquet")["end"][0] == end


def test_a_named_range_index_is_a_variable(tmp_path):
    frame = line().set_axis(pd.RangeIndex(1950, 2010, name="year"))
    frame.to_parquet(path := tmp_path / "d.parquet")
    pd.testing.assert_frame_equal(lk.read(path), frame)
    expected = lk.lm("y ~ year", frame.reset_index()).coef
    for source in (path, lk.scan(path)):
        pd.testing.assert_series_equal(lk.lm("y ~ year", source).coef, expected)


@pytest.mark.parametrize(
    "keys",
    [
        [1.5, np.inf],
        [1.0, 2.0],
        np.array([0.1, 0.2], "f4"),
        np.array([2, 2**63 + 1], "u8"),
        pd.to_timedelta([1, 2], "D").as_unit("us"),
        pd.to_datetime(["2020-01-01", "9999-01-01"]),
    ],
)
def test_hive_keys_keep_their_recorded_type(keys, tmp_path):
    (frame := pd.DataFrame({"y": [1, 2], "key": keys})).to_parquet(tmp_path, partition_cols=["key"])
    actual = lk.read(tmp_path).sort_values("y", ignore_index=True)
    pd.testing.assert_frame_equal(actual, frame, check_exact=True)
