import base64
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close

FILES = Path(__file__).parents[1] / "fixtures/files"
PLAIN = pd.DataFrame(
    {
        "y": [1.5, 2, np.nan, 4.25, 7, 3],
        "count": [100, 120, 3, np.nan, 5, 6],
        "tree": ["chêne", 'the "red" oak', None, "elm, young", "it's\ta yew", "C:\\"],
        "day": [*pd.date_range("2020-02-27", periods=5), pd.NaT],
    }
)
SURVEYS = ["survey.dta", "survey.sav", "survey.rds"]


@pytest.mark.parametrize("name", [*SURVEYS, "plain.sas7bdat", "table.txt"])
def test_numbers_text_and_dates(name):
    frame = lk.read(FILES / name, columns=list(PLAIN)).reset_index(drop=True)
    pd.testing.assert_frame_equal(frame.astype({"day": PLAIN.day.dtype}), PLAIN)


@pytest.mark.parametrize("name", SURVEYS)
def test_labels_are_levels_and_declared_codes_are_missing(name):
    size, answer = (lk.read(FILES / name, columns=[c])[c] for c in ("size", "answer"))
    assert size.cat.categories.tolist() == ["small", "medium", "large"]
    assert answer.cat.codes.tolist() == [0, 1, -1, 1, 0, 0]
    expected = {"(Intercept)": 11.5 / 3, "answeryes": 6.25 / 2 - 11.5 / 3}
    assert lk.lm("y ~ answer", FILES / name).coef.to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("name", SURVEYS)
def test_numbers_with_a_few_labels_stay_numbers(name):
    with pytest.warns(lk.FitWarning, match="income is read as numbers.*999 is 'refused'"):
        assert lk.read(FILES / name).income.tolist() == [10, 20, 30, 40, 999, 50]


def test_codes_that_share_a_label_stay_apart(tmp_path):
    frame = pd.DataFrame({"g": np.array([1, 2, 3], "i1"), "n": np.array([100] * 3, "i1")})
    labels = {"g": {1: "other", 2: "oak", 3: "other"}}
    frame.to_stata(tmp_path / "d.dta", write_index=False, value_labels=labels)
    found = lk.read(tmp_path / "d.dta")
    assert found.g.tolist() == ["other (1)", "oak", "other (3)"]
    assert (found.n + found.n).tolist() == [200] * 3


def test_r_classes():
    kinds = lk.read(FILES / "two.rda", sheet="kinds")
    assert kinds.grade.dtype == pd.CategoricalDtype(["small", "medium", "large"], ordered=True)
    assert kinds.loc["a"].tolist() == [
        "small",
        True,
        pd.Timestamp("2020-06-01 12:30", tz="Europe/Oslo"),
        pd.Timedelta(minutes=90),
        11,
        -1,
    ]
    assert kinds.isna().sum().tolist() == [1, 1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("two.rda", {}, "'kinds' and 'plain'. Name one with sheet="),
        ("two.rda", {"sheet": "plane"}, "Did you mean 'plain'"),
        ("vector.rds", {}, "no data frame"),
        ("survey.dta", {"decimal": ","}, "takes only columns"),
        ("survey.dta", {"encoding": "cp1251"}, "always UTF-8"),
        ("survey.sav", {"day_first": True}, "Leave out day_first="),
    ],
)
def test_what_is_refused(name, options, words):
    with pytest.raises(lk.DataError, match=words):
        lk.read(FILES / name, **options)


@pytest.mark.parametrize(("name", "module"), [("survey.sav", "pyreadstat"), ("two.rda", "rdata")])
def test_a_missing_extra_gives_its_command(name, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(lk.DataError, match=f"pip install {module}"):
        lk.read(FILES / name)


def test_a_workspace_with_a_function_labelled_text_and_a_level_for_na(saved):
    # sex <- haven::labelled_spss(c("m", "f", "?"), c(male = "m", female = "f"), na_values = "?")
    # d <- data.frame(sex, g = addNA(c("a", NA, "a"))); f <- function(x) x; save(d, f, file = ...)
    packed = (
        "H4sIAAAAAAAAA3VRTU/DMAx1m2ZSKw1N2u9gFy7cuCB+wATSbpXXuuyQdigpZUf+N9o6J1mABpaD49jv+eNl/bi5"
        "KzYFAAjI0hSEZBfky/PT7T1whB8JZJDbu2bQkh0OioVn+EQbnCY4DxF3pnBLyjB34Qr8JU7xssOWGA6/4VmLikLB"
        "htwL4BRR8w7LAdX7Nz25NpSsFJqAyi7B5Q4H6ko3r6K6NG8M8ambaeoSLYaq16a0NkxQ7VBj1ZP244m5E8s2duLZ"
        "O1KHBqfOZN0Eba2Rj4fLMVpo1nCTvf7RQIxRCWHoEKq9XqlS1NjjqtEseKyk3n+swkfYHdJPNjzP8R/Z3RfaJY9x"
        "4sDmyzNy2/x0Bp88fNF0AgAA"
    )
    frame = lk.read(saved(base64.b64decode(packed), "work.RData"))
    assert frame.sex.cat.categories.tolist() == ["female", "male"]
    assert frame.sex.cat.codes.tolist() == [1, 0, -1]
    assert frame.g.tolist() == ["a", "<NA>", "a"]


def test_times_are_durations(tmp_path):
    frame = pd.DataFrame({"t": [90, np.nan, 90_000]})
    pytest.importorskip("pyreadstat").write_sav(
        frame, tmp_path / "d.sav", variable_format={"t": "TIME8"}
    )
    assert lk.read(tmp_path / "d.sav").t.dt.total_seconds().equals(frame.t)


def test_compact_r_vectors_beside_objects_that_are_not_data():
    with pytest.warns(lk.FitWarning, match="cannot read the column '(shape|pair|bytes)'.*left out"):
        frame = lk.read(FILES / "workspace.rda")
    assert frame.astype(object).where(frame.notna(), None).to_dict("list") == {
        "y": [1, 3, 2, 5],
        "x": [1, 2, 3, 4],
        "year": [2020, 2019, 2018, 2017],
        "code": ["1", "1e+05", None, "0.3"],
        "id": ["1", "100000", None, "4"],
        "sorted": [1, 2.5, 3, 4],
        "g": ["a", "b", None, "b"],
    }


def test_an_r_column_is_refused_only_where_it_is_used():
    assert lk.lm("y ~ x", FILES / "workspace.rda").coef["x"] == pytest.approx(1.1)
    with pytest.raises(lk.DataError, match="'pair': it is a matrix"):
        lk.lm("y ~ pair", FILES / "workspace.rda")


def test_an_ascii_rds_file(saved):
    """The columns are y and setNames(factor(c("a", "b", NA, "b")), letters[1:4])."""
    tokens = """A 2 262658 131840 787 2 14 4 1 3 2 5 781 4 1 2 NA 2 1026 1 262153 6 levels 16 2
        262153 1 a 262153 1 b 1026 1 262153 5 class 16 1 262153 6 factor 1026 1 262153 5 names
        16 4 262153 1 a 262153 1 b 262153 1 c 262153 1 d 254 1026 1023 16 2 262153 1 y 262153 1 g
        1026 767 16 1 262153 10 data.frame 1026 1 262153 9 row.names 13 2 NA -4 254"""
    path = saved("\n".join(tokens.split()) + "\n", "named.rds")
    assert lk.read(path)["g"].cat.codes.tolist() == [0, 1, -1, 1]


def test_a_stata_year_is_a_number(tmp_path):
    frame = pd.DataFrame({"year": pd.to_datetime(["2001", "2002", None, "2004"]), "y": range(4)})
    frame.to_stata(tmp_path / "d.dta", convert_dates={"year": "ty"}, write_index=False)
    assert lk.lm("y ~ year", tmp_path / "d.dta").coef["year"] == pytest.approx(1)


@pytest.mark.parametrize("version", [114, 117])
def test_old_stata_text_is_decoded(version, tmp_path):
    def write(text, encoding):
        as_bytes = text.encode(encoding).decode("latin-1")
        frame = pd.DataFrame({"label": pd.Categorical([as_bytes, "x"]), "text": [as_bytes, "x"]})
        frame.to_stata(tmp_path / "d.dta", version=version, write_index=False)
        return tmp_path / "d.dta"

    assert lk.read(write("Москва", "cp1251"), encoding="cp1251").iloc[0].tolist() == ["Москва"] * 2
    assert lk.read(write("Москва", "utf-8")).iloc[0].tolist() == ["Москва"] * 2
    with pytest.warns(lk.FitWarning, match="not Unicode.*'Genève €'"):
        assert lk.read(write("Genève €", "cp1252")).label[0] == "Genève €"


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_as_numeric_gives_the_codes_of_value_labels(suffix, tmp_path):
    import pyreadstat

    numbers = pd.DataFrame({"y": [1.0, 2, 3, 6, 2, 4], "month": [0, 3, 6, 24, 0, 24]})
    labels = {"month": {0: "baseline", 3: "early", 6: "late", 24: "final"}}
    write = pyreadstat.write_sav if suffix == "sav" else pyreadstat.write_dta
    write(numbers, str(path := tmp_path / f"visits.{suffix}"), variable_value_labels=labels)
    expected = lk.lm("y ~ month", numbers)
    renamed = lk.read(path).rename(columns={"month": "m"})
    assert_close(lk.lm("y ~ as.numeric(m)", renamed).coef.array, expected.coef.array)
    (fit := lk.lm("y ~ as.numeric(month)", path)).save(tmp_path / "model.lmkit")
    assert_close(lk.evaluate(fit, cv=3).rmse, lk.evaluate(expected, cv=3).rmse)
    for model in (fit, lk.load_model(tmp_path / "model.lmkit"), pickle.loads(pickle.dumps(fit))):
        for new in (path, numbers, lk.read(path).astype({"month": "str"})):
            assert_close(model.predict(new), expected.predict())
