"""An Arrow column means the same in a table, a batch, a pandas frame and a Parquet file."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import lmkit as lk

RESPONSE = [1.0, 3, 20, 5, 4, 7, 60, 9]
LABELS = ["lo", "hi", None, "lo", "hi", "hi", "lo", None]
IN_ORDER = pd.Categorical(LABELS, ["lo", "hi"])


def build_dictionary(indices, values, value_type=None, **options):
    arrays = pa.array(indices, pa.uint32()), pa.array(values, value_type)
    return pa.DictionaryArray.from_arrays(*arrays, **options)


INDICES = [0, 1, None, 0, 1, 1, 0, None]
COLUMNS = {  # each with its equal in pandas
    "dictionary": (build_dictionary(INDICES, ["lo", "hi"]), IN_ORDER),
    "ordered": (build_dictionary(INDICES, ["lo", "hi"], ordered=True), IN_ORDER.as_ordered()),
    "repeated entry": (
        build_dictionary([0, 1, None, 2, 1, 1, 0, None], ["lo", "hi", "lo"]),
        IN_ORDER,
    ),
    "two dictionaries": (
        pa.chunked_array(
            [
                build_dictionary(INDICES[:4], ["lo", "hi"]),
                build_dictionary([0, 0, 1, None], ["hi", "lo"]),
            ]
        ),
        IN_ORDER,
    ),
    "view": (pa.array(LABELS, pa.string_view()), LABELS),
    "json": (pa.array(LABELS).cast(pa.json_()), LABELS),
    "bool8": (pa.array([1, 0] * 4, pa.int8()).cast(pa.bool8()), [True, False] * 4),
}


def assert_fits_as(source, column):
    expected = lk.lm("y ~ g", {"y": RESPONSE, "g": column})
    pd.testing.assert_series_equal(lk.lm("y ~ g", source).coef, expected.coef)


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_gives_the_fit_of_its_equal(kind, tmp_path):
    table = pa.table({"y": RESPONSE, "g": COLUMNS[kind][0]})
    pq.write_table(table, path := tmp_path / "d.parquet")
    batch, frame = (
        table.combine_chunks().to_batches()[0],
        table.to_pandas(types_mapper=pd.ArrowDtype),
    )
    for source in (table, batch, frame, path, lk.scan(path), lk.read(path)):
        assert_fits_as(source, COLUMNS[kind][1])


@pytest.mark.parametrize("value_type", [pa.string(), pa.string_view()])
def test_a_null_entry_of_a_dictionary_is_missing(value_type):
    column = build_dictionary([0, 1, 2, 0, 1, 1, 0, 2], ["lo", "hi", None], value_type)
    assert_fits_as(pa.table({"y": RESPONSE, "g": column}), IN_ORDER)


@pytest.mark.parametrize(
    ("dtype", "expected"), [(pl.Enum(["lo", "hi"]), IN_ORDER), (pl.Categorical, LABELS)]
)
def test_a_table_from_polars_fits_as_its_frame(dtype, expected):
    frame = pl.DataFrame({"y": RESPONSE, "g": pl.Series(LABELS, dtype=dtype)})
    assert_fits_as(pa.table(frame), expected)


def test_level_order_sets_the_sign_of_a_logistic_model():
    outcome = pd.Categorical(["lo", "lo", "hi", "lo", "hi", "lo", "hi", "hi"], ["lo", "hi"])
    frame = pd.DataFrame({"x": RESPONSE, "outcome": outcome})
    fit = lk.glm("outcome ~ I(x > 6)", pa.Table.from_pandas(frame), family="binomial")
    assert fit.coef.iloc[1] == pytest.approx(2.1972246)  # log((3 / 1) / (1 / 3))


@pytest.mark.parametrize(
    "unused",
    [
        pa.array(LABELS, pa.string_view()),
        pa.array([b"a"] * 8, pa.binary_view()),
        pa.array([["a"]] * 8, pa.list_(pa.string_view())),
        pa.array([{"a": "x"}] * 8, pa.struct([("a", pa.string_view())])),
        pc.run_end_encode(pa.array([1] * 8)),
    ],
)
def test_an_unused_column_blocks_nothing(unused):
    table = pa.table({"y": RESPONSE, "x": range(8), "unused": unused})
    assert lk.evaluate(lk.lm("y ~ x", table), cv=2).nobs == 8
    assert [len(part) for part in lk.split(table, 0.5, seed=0)] == [4, 4]
