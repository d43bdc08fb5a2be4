"""Every kind of frame gives the same fit, and the model keeps its own snapshot."""

import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lmkit as lk
from lmkit.sources.columns import collation_key
from tests.reference import assert_close, from_r

FORMULA = "y ~ x + k + g + flag + day + kind"


@pytest.fixture
def plain(rng):
    def gappy(values, row):
        return [None if i == row else value for i, value in enumerate(values)]

    days = [
        datetime.date(2021, 3, 1) + datetime.timedelta(int(d)) for d in rng.integers(90, size=40)
    ]
    return {
        "y": rng.normal(size=40).tolist(),
        "x": gappy(rng.normal(size=40).tolist(), 1),
        "k": gappy(rng.integers(9, size=40).tolist(), 2),
        "g": gappy(rng.choice(["oak", "Elm", "fir"], 40).tolist(), 3),
        "flag": gappy((rng.random(40) < 0.5).tolist(), 4),
        "day": gappy(days, 5),
        "kind": ["v", "u"] * 20,
    }


KINDS = {
    "dict of lists": lambda d: d,
    "dict of arrays": lambda d: {name: np.array(values) for name, values in d.items()},
    "records": lambda d: pd.DataFrame(d).to_dict("records"),
    "pandas": pd.DataFrame,
    "objects": lambda d: pd.DataFrame(d, dtype=object),
    "nullable": lambda d: pd.DataFrame(d).convert_dtypes(),
    "arrow-backed": lambda d: pa.table(d).to_pandas(types_mapper=pd.ArrowDtype),
    "datetimes": lambda d: pd.DataFrame(d).assign(day=pd.to_datetime(d["day"], utc=True)),
    "decimals": lambda d: d | {"k": [k if k is None else decimal.Decimal(k) for k in d["k"]]},
    "repeated labels": lambda d: pd.DataFrame(d, index=[7, 8] * 20),
    "polars": pl.DataFrame,
    "polars categories": lambda d: pl.DataFrame(d).cast({"kind": pl.Categorical}),
    "polars enum": lambda d: pl.DataFrame(d).cast({"kind": pl.Enum(["u", "t", "v"])}),
    "arrow": pa.table,
    "arrow chunks": lambda d: pa.concat_tables([pa.table(d)[:9], pa.table(d)[9:]]),
    "arrow dictionary": lambda d: pa.table(d | {"kind": pa.array(pd.Categorical(d["kind"]))}),
    "arrow-backed dictionary": lambda d: KINDS["arrow dictionary"](d).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_frame(plain, kind):
    rows = [row for row in zip(*plain.values(), strict=True) if None not in row]
    by_hand = [
        [1, x, k, g == "fir", g == "oak", flag, (day - datetime.date(1970, 1, 1)).days, sort == "v"]
        for _, x, k, g, flag, day, sort in rows
    ]
    expected = np.linalg.lstsq(np.array(by_hand, dtype=float), [row[0] for row in rows])[0]
    data = KINDS[kind](plain)
    fit = pickle.loads(pickle.dumps(lk.lm(FORMULA, data)))
    assert list(fit.coef.index[1:]) == ["x", "k", "gfir", "goak", "flagTRUE", "day", "kindv"]
    assert_close(fit.coef, expected, rtol=1e-7)
    assert np.flatnonzero(fit.predict(data).isna()).tolist() == [1, 2, 3, 4, 5]
    assert len(fit.augment()) == 35


def test_text_sorts_as_in_r():
    expected = from_r("numbers")["sorted"]
    assert sorted(sorted(expected), key=collation_key) == expected


def test_long_identifiers_stay_distinct():
    data = {"id": [2**60, 2**60 + 1] * 2}
    assert lk.model_matrix("~ C(id)", data).columns[1] == f"id{2**60 + 1}"


def test_later_edits_do_not_reach_the_model(cars):
    arrays = {name: cars[name].to_numpy(copy=True) for name in ("Fuel", "Weight", "HP")}
    frame, weights = pl.DataFrame(cars[list(arrays)].to_dict("list")), np.ones(60)
    expected = lk.lm("Fuel ~ Weight + HP", cars).coef
    fits = [lk.lm("Fuel ~ Weight", data, weights=weights) for data in (cars, arrays, frame)]
    cars.loc[0, ["Weight", "HP"]] = arrays["Weight"][0] = arrays["HP"][0] = weights[0] = 9
    frame[0, "HP"] = 9
    for fit in fits:
        assert_close(fit.update(". ~ . + HP").coef, expected)


def test_the_data_is_not_changed(cars):
    before = cars.copy()
    fit = lk.lm(
        "log(Fuel) ~ scale(Weight) * Type + Reliability + offset(HP)", cars, weights="Price"
    )
    fit.summary(), fit.augment(), fit.predict(cars, interval="confidence")
    pd.testing.assert_frame_equal(cars, before)


def test_weights_in_a_series_follow_their_labels(cars):
    expected = lk.lm("Fuel ~ Weight", cars, weights="HP").coef
    assert_close(lk.lm("Fuel ~ Weight", cars, weights=cars.HP.sort_values()).coef, expected)
    with pytest.raises(lk.DataError, match="labels"):
        lk.lm("Fuel ~ Weight", cars.set_index("Model"), weights=cars.HP)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"y": [1, 2], "x": [1, 2, 3]}, "'x' has 3"),
        (np.ones((3, 2)), "ndarray"),
        (pl.LazyFrame({"y": [1], "x": [1]}), "collect"),
        ({"y": [1, 2], "x": [[1], [2]]}, "'x'"),
        (pa.table([[1], [2], [3]], names=["y", "x", "x"]), "repeated"),
    ],
)
def test_what_is_no_table(data, words):
    with pytest.raises(lk.DataError, match=words):
        lk.lm("y ~ x", data)


@pytest.mark.parametrize(
    ("name", "shape", "factors"),
    [
        ("cars", (60, 10), ["Type"]),
        ("digits_train", (547, 257), ["digit"]),
        ("digits_test", (525, 257), ["digit"]),
        ("treecover", (495_141, 16), ["Soil", "Class"]),
    ],
)
def test_bundled_sets(name, shape, factors):
    data = lk.load(name)
    assert data.shape == shape
    assert list(data.select_dtypes("category")) == factors
    data.iloc[0, 1] = -7
    assert lk.load(name).iloc[0, 1] != -7
