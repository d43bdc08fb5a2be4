import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

import lmkit as lk

CLEAN = "kind,price,size\nchêne,1811,12.5\nelm,20450,-3.25\nchêne,7,\nNone,1200300,40\n"
EXPECTED = pd.DataFrame(
    {
        "kind": ["chêne", "elm", "chêne", "None"],
        "price": [1811, 20450, 7, 1200300],
        "size": [12.5, -3.25, np.nan, 40],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "UTF-32": CLEAN.encode("utf-32"),
    "zero bytes for padding": CLEAN.replace("elm", "elm\0\0\0"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "a BOM": CLEAN.encode("utf-8-sig"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "separate accents": CLEAN.replace("ê", "e\u0302", 1),
    "a sep= line": "sep=|\n" + CLEAN.replace(",", "|"),
    "titles": "Timber, by lot\n\nSaved:,2021-03-04\n" + CLEAN,
    "comments": "# by lot, in cm, unchecked\n" + CLEAN,
    "a source with commas": CLEAN + "\nSource: the county, 2021, page 3\n",
    "padded titles": "Timber,,\n,,\n" + CLEAN,
    "a footnote": CLEAN + "\nFrom the county's records\n",
    "empty rows": CLEAN.replace("elm", "\n,,\n  \nelm") + ",,\n,,\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "some trailing separators": CLEAN.replace("12.5", "12.5,"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace("1200300", ' "1,200,300"'),
    "thousands": CLEAN.replace("1811", '"1,811"').replace("20450", '"20,450"'),
    "European thousands": EUROPEAN.replace("1811", "1.811").replace("20450", "20\u00a0450"),
    "currency": CLEAN.replace("1811", "$1811").replace("20450", "$ 20450"),
    "a true minus": CLEAN.replace("-", "\u2212"),
    "brackets": CLEAN.replace("-3.25", "(3.25)"),
    **{
        f"{mark} for no value": CLEAN.replace("7,", f"7,{mark}") for mark in ("NA", "n/a", ".", "-")
    },
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it(way, saved):
    pd.testing.assert_frame_equal(lk.read(saved(SAVED[way])), EXPECTED)


def test_other_containers(saved, tmp_path):
    paths = [
        saved(m.compress(CLEAN.encode()), f"a.csv.{end}")
        for m, end in ((gzip, "GZ"), (bz2, "bz2"), (lzma, "xz"))
    ]
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
    EXPECTED.to_parquet(tmp_path / "a.parquet")
    EXPECTED.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    for path in [*paths, *(tmp_path / f"a.{end}" for end in ("zip", "parquet", "xlsx"))]:
        pd.testing.assert_frame_equal(lk.read(path), EXPECTED)


def test_sheets_and_stored_numbers(tmp_path):
    stored = pd.DataFrame({"x": [1.811, 2.345], 2015: ["1,5", "2,5"]})
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Read me": ["first"]}).to_excel(book, sheet_name="notes", index=False)
        stored.to_excel(book, sheet_name="old", index=False)
        EXPECTED.to_excel(book, sheet_name="new", index=False)
    with pytest.warns(lk.FitWarning, match="read the sheet 'old'. For 'new', give sheet="):
        assert lk.read(path).to_dict("list") == {"x": [1.811, 2.345], "2015": [1.5, 2.5]}
    assert lk.read(path, sheet="new").equals(EXPECTED)


@pytest.mark.parametrize("header", ['"","y","g"', '"y","g"'])
def test_files_from_r(header, saved):
    path = saved(f'{header}\n"a",1,"NA"\n"b",2,NA\n"c",4,"EU"\n"d",NA,"EU"\n"e",3,"NA"\n')
    data = lk.read(path)
    assert data.index.tolist() == list("abcde")
    assert data.g.isna().tolist() == [False, True, False, False, False]
    assert lk.lm("y ~ .", path).terms == ["g"]


def test_an_unquoted_na_keeps_its_rows_and_is_named(saved):
    path = saved("y,region\n1,NA\n2,EU\n4,NA\n3,EU\n")
    with pytest.warns(lk.FitWarning, match=r"region has 'NA' in 2 rows.*missing=\['NA'\]"):
        assert lk.lm("y ~ region", path).nobs == 4
    assert lk.read(path, missing="NA").region.count() == 2


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["+13%", "-2.5 %", "-"], [0.13, -0.025, np.nan]),
        (["TRUE", "false", "True"], [True, False, True]),
        (["9007199254740993", "9007199254740995"], [9007199254740993, 9007199254740995]),
        (["1.811", "2.345"], [1.811, 2.345]),
        (["50-", "55-"], ["50-", "55-"]),
        (["R$ 1.50", '"1,23,456"', ":"], [1.5, 123456, np.nan]),
        (["12345678901234567890", "12345678901234567891"],) * 2,
        (["13/01/1650", "31/12/9999"], pd.to_datetime(["1650-01-13", "9999-12-31"])),
        (["15-Mar-65", "16-Apr-72"], pd.to_datetime(["2065-03-15", "1972-04-16"])),
        (["1", "2", "2.5"], [1, 2, 2.5]),
        (["None", "none of them"], ["None", "none of them"]),
        (
            ["2021-03-04", "2021-03-05 10:30"],
            pd.to_datetime(["2021-03-04 00:00", "2021-03-05 10:30"]),
        ),
        *(
            (cells, pd.to_datetime(["2021-04-03", "2021-04-13"]))
            for cells in (
                ["03/04/2021", "13/04/2021"],
                ["4/3/21", "4/13/21"],
                ["3 Apr 2021", "13-Apr-21"],
                ["03.04.2021", "13.04.2021"],
            )
        ),
    ],
)
def test_kinds_of_value(cells, expected, saved):
    found = lk.read(saved("g,x\n" + "".join(f"a,{cell}\n" for cell in cells))).x
    pd.testing.assert_series_equal(
        found, pd.Series(expected, name="x"), check_dtype=False, rtol=1e-15
    )


@pytest.mark.parametrize(
    ("text", "words", "option", "value"),
    [
        ('g,x\na,"1,811"\nb,7\n', "'1,811' on line 2.*decimal=", {"decimal": ","}, 1.811),
        ("g;x\na;1.811\nb;7\n", "'1.811' on line 2.*decimal=", {"decimal": {"x": ","}}, 1811),
        ('g,x\n"2,5",1.811\n3,7\n', "'1.811'.*decimal=", {"decimal": {"x": "."}}, 1.811),
        (
            "g,x\na,03/04/2021\n",
            "'03/04/2021'.*day_first=",
            {"day_first": True},
            pd.Timestamp("2021-04-03"),
        ),
        ("a,1.5\nb,2.5\n", "line 1 holds numbers.*header=False", {"header": False}, 1.5),
    ],
)
def test_what_can_be_read_two_ways(text, words, option, value, saved):
    with pytest.raises(lk.DataError, match=words):
        lk.read(saved(text))
    assert lk.read(saved(text), **option).iloc[0, 1] == value


@pytest.mark.parametrize(
    ("text", "words", "n_rows"),
    [
        (CLEAN.replace("chêne", "Chêne", 1), "kind has levels.*'Chêne' and 'chêne'", 4),
        (CLEAN.replace("chêne", "chêne ", 1), "read as one: 'chêne' and 'chêne '", 4),
        (CLEAN + "Total,1222568,49.25\n", "line 6 sums up", 4),
        (CLEAN.replace("size\n", "size\n,$,cm\n"), "line 2 has words above the numbers", 4),
        (CLEAN.replace("20450,", ""), "absent.*line 3", 4),
        (CLEAN.replace("1811", "about 1811"), "price holds numbers.*line 2", 4),
        (CLEAN.replace("1811", "18%"), "price mixes percentages", 4),
        (CLEAN + "Total,1222568,49.25\nMean,305642,16.4\n", "line 6 sums up", 4),
        ("id,age\n1,34,170.5\n2,45,180\n", "one name too few", 2),
        ('y,g\n1,oak\n2,"\n3,"\n4,elm\n', "line 3 makes one cell of 2 lines", 3),
        (
            "y;x\n" + "".join(f"{i};ND\n{i};ND\n{i};1,{i}\n" for i in range(4)),
            "x holds numbers",
            12,
        ),
        ("a,b,c\n1,,2\n3,,4\n", "empty: 'b'", 2),
    ],
)
def test_what_gets_a_warning(text, words, n_rows, saved):
    with pytest.warns(lk.FitWarning, match=words):
        assert len(lk.read(saved(text))) == n_rows


@pytest.mark.parametrize(
    ("content", "name", "words"),
    [
        (CLEAN.replace("elm", "elm, young"), "a.csv", "line 3 has 4 cells"),
        (CLEAN.replace("elm", '"elm'), "a.csv", "opens on line 3"),
        ('y,g\n1,a\n2,"b\n3,c\n4,d\n', "a.csv", "opens on line 3"),
        ("kg\n61,5\n72,3\n", "a.csv", "'61,5' on line 2.*decimal="),
        ("full name\nAl Bo\nCy Do\n", "a.txt", "separator=' '"),
        (CLEAN + CLEAN, "a.csv", "line 6 has the names again"),
        (CLEAN, "a.dta", "a file from Stata"),
        (CLEAN, "a.sav", "a file from SPSS"),
        (CLEAN, "a.sas7bdat", "a file from SAS"),
        (CLEAN, "a.rds", "a file from R"),
        (b"g,y\n\x81\x8d,1\n", "a.csv", "Give encoding="),
        ("1.5,,3\n2,3,4\n4,5,6\n", "a.csv", "header=False"),
        ("\n\n", "a.csv", "empty"),
        (CLEAN, "a.csv.gz", "cannot read"),
        (CLEAN, "a.xlsx", "workbook"),
        (CLEAN, "a.parquet", "cannot read"),
        (CLEAN, "a.json", "Save it as"),
    ],
)
def test_what_is_refused(content, name, words, saved):
    with pytest.raises(lk.DataError, match=words):
        lk.read(saved(content, name))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("Sales\nregion,2019\na,1\nb,2\n", {}, {"region": ["a", "b"], "2019": [1, 2]}),
        ("Place:,Oslo\nYear:,2021\n\nt,y\n1,5\n2,6\n", {}, {"t": [1, 2], "y": [5, 6]}),
        ("t,y\n\n1,5\n2,6\n", {}, {"t": [1, 2], "y": [5, 6]}),
        (",,x\na,u,p\na,v,q\n", {}, {"V1": ["a", "a"], "V2": ["u", "v"], "x": ["p", "q"]}),
        ('"a"\t"b"\n"r"\t"x"\t"y"\n"s"\t"z"\t"w"\n', {}, {"a": ["x", "z"], "b": ["y", "w"]}),
        ('"x" "y"\n"1" 1.5 2\n"2" 2.5 3\n', {"separator": " "}, {"x": [1.5, 2.5], "y": [2, 3]}),
        ("kg\n61,5\n72,3\n", {"decimal": ","}, {"kg": [61.5, 72.3]}),
        ("id,x\n1,2\n2,3\nA3,\n", {}, {"id": ["1", "2", "A3"], "x": [2, 3, 0]}),
        ("g;x\na;-99,90\nb;2,5\n", {"missing": [-99.9]}, {"g": ["a", "b"], "x": [0, 2.5]}),
    ],
)
def test_small_tables_that_look_like_something_else(text, options, expected, saved):
    assert lk.read(saved(text), **options).fillna(0).to_dict("list") == expected


def test_a_misspelt_path(saved):
    with pytest.raises(lk.DataError, match=r"no such file. Did you mean 'data\.csv'"):
        lk.lm("y ~ x", saved(CLEAN).with_name("dta.csv"))


@pytest.mark.parametrize("cell", ["{} kg", "about {}"])
def test_numbers_among_words_never_become_a_factor_unremarked(cell, saved):
    rows = [f"{i % 7},{cell.format(i) if 'kg' in cell or i == 3 else i}\n" for i in range(30)]
    with pytest.raises((lk.DataError, lk.FitWarning), match=r"x holds numbers"):
        lk.lm("y ~ x", saved("y,x\n" + "".join(rows)))


def test_every_call_takes_a_path_and_reads_only_what_it_needs(cars, tmp_path):
    path = str(tmp_path / "cars.csv")
    cars.assign(day="03/04/2021").to_csv(path, index=False)
    fit, expected = (lk.lm("Fuel ~ Weight + Type", data) for data in (path, cars))
    assert str(fit.summary()) == str(expected.summary())
    assert fit.predict(path).equals(expected.predict(cars))
    assert (
        lk.evaluate(lk.knn("Fuel ~ HP", path), cv=3).rmse
        == lk.evaluate(lk.knn("Fuel ~ HP", cars), cv=3).rmse
    )
    assert lk.select(fit.update(data=cars.assign(Fuel=cars.Fuel + 0.01)), validation=path).terms
    assert lk.model_matrix("~ HP", path).shape == (60, 2)
    assert lk.read(path, columns=["HP"]).equals(cars[["HP"]])
    cars.to_csv(path, index=False)
    assert lk.describe(path).table.equals(lk.describe(cars).table)
    assert [len(part) for part in lk.split(path, 0.5, seed=1)] == [30, 30]


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
def test_what_is_read_can_be_edited_and_added_to(kind, rng, tmp_path):
    data = pd.DataFrame(rng.normal(size=(5, 120))).add_prefix("x")
    write = {"csv": data.to_csv, "parquet": data.to_parquet, "xlsx": data.to_excel}[kind]
    write(path := tmp_path / f"data.{kind}", index=False)
    found = lk.read(path)
    found.loc[0, "x0"] = 5
    found["total"] = found.x0 + 1  # pandas warns here of a frame in over 100 pieces
    assert found.total[0] == 6


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("a.csv", {"sheet": 0}),
        ("a.xlsx", {"encoding": "cp1251"}),
        ("a.xlsx", {"separator": ";"}),
        ("a.parquet", {"day_first": False}),
        ("a.parquet", {"totals": "drop"}),
    ],
)
def test_an_option_that_the_format_cannot_use_is_refused(name, option, saved):
    with pytest.raises(lk.DataError, match=f"Leave out {next(iter(option))}="):
        lk.read(saved(CLEAN, name), **option)
