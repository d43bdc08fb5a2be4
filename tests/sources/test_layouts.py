"""Files that a person reads at a glance, and a parser may not."""

import datetime
import tarfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import lmkit as lk
from lmkit.errors import held_warnings
from lmkit.sources.files import delimited

TREES = {"id": [1, 2, 3], "name": ["red oak", "elm", "yew"], "v": [0.9, 0.8, 0.6]}


@pytest.fixture
def workbook(tmp_path):
    def save(rows, *merged, change=lambda book: None):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        change(book)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


@pytest.fixture(params=["one block", "many blocks"])
def either_way(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(
            delimited, "BLOCK_BYTES", 2**14 if "long_id" in request.node.name else 8
        )


@pytest.mark.parametrize(
    "text",
    [
        'id name v\n1 \t"red oak" \t.9\n2 \t"elm" \t.8\n3 \t"yew" \t.6\n',
        '  id   name       v\n   1   "red oak"  0.9  \n   2   elm  0.8\n\n   3   yew  0.6',
        '"id" "name" "v"\r\n"1" 1 "red oak" 0.9\r\n"2" 2 "elm" 0.8\r\n"3" 3 "yew" 0.6\r\n',
        '"id" "name" "v"\n"1" 1 "red oak" 0,9\n"2" 2 "elm" 0,8\n"3" 3 "yew" 0,6\n',
        "# Trees, by lot\nid name v\n1 'red oak' .9\n2 elm .8\n3 yew .6\n",
        'id\tname\t\tv\n1\t"red oak"\t.9\n2\telm\t\t.8\n3\tyew\t\t.6\n',
        'id name\tv\n1 "red oak"\t.9\n2 "elm"\t.8\n3 "yew"\t.6\n',
        "Trees of Oslo\nid\tname\tv\n1\tred oak\t.9\n2\telm\t.8\n3\tyew\t.6\n",
        "id, name, v\n1, red oak, .9\n2, elm, .8\n3, yew, .6\n",
    ],
)
def test_spaces_and_tabs_need_no_option(text, saved, either_way):
    assert lk.read(saved(text, "trees.txt")).to_dict("list") == TREES


@pytest.mark.parametrize("cell", ["a, b", "a;b;c", "a|b", "a\tb", "a\nb", "1 2", "a  b", "#1", "'"])
def test_quoted_cells_among_spaces_may_hold_anything(cell, saved):
    rows = "".join(f'"{i}" "{cell}" {i}.5\n' for i in range(1, 9))
    frame = lk.read(saved(f'"g" "x"\n{rows}', "r.txt"))
    assert frame.to_dict("list") == {"g": [cell] * 8, "x": [i + 0.5 for i in range(1, 9)]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("city name\tn\nNew York\t5\nSan Jose\t7\n", {"city name": ["New York", "San Jose"]}),
        ("head count\tn\n1 200\t5\n3 400\t7\n", {"head count": [1200, 3400]}),
        ("a\tb\tc\nx\t\t1\ny\t2\t\n", {"b": [0, 2], "c": [1, 0]}),
        ("arm end\na ill\na ill\na ill\nb well\n", {"end": ["ill"] * 3 + ["well"]}),
        ("x y\n1 200\n2 300\n", {"y": [200, 300]}),
        ("city\nNew York\nOslo\nRome\nRio de Janeiro\n", {}),
    ],
)
def test_spaces_inside_cells_part_nothing(text, expected, saved):
    frame = lk.read(saved(text, "a.txt"))
    assert frame.columns[0] == text.split("\t" if "\t" in text else None)[0]
    assert frame[list(expected)].fillna(0).to_dict("list") == expected


@pytest.mark.parametrize("flags", ["b" * 12, "bbbbb bbbbb ", "be pbe pbe p", "b           "])
@pytest.mark.parametrize("step", [3, 0.5])
def test_numbers_with_flags_are_never_levels_in_silence(flags, step, saved):
    rows = "".join(f"{i % 5}\t{50 + step * i} {flag}\n" for i, flag in enumerate(flags))
    with pytest.raises((lk.DataError, lk.FitWarning), match="x holds numbers"):
        lk.lm("y ~ x", saved("y\tx \n" + rows))


@pytest.mark.parametrize("levels", [["5a", "5b", "6a", "6b"], ["10 g", "20 g", "40 g", "80 g"]])
def test_labels_that_start_with_numbers_are_levels(levels):
    assert len(lk.lm("y ~ g", {"y": np.arange(20) % 7, "g": levels * 5}).coef) == 4


@pytest.mark.parametrize(
    "codes", [["1.1", "1.10", "1.2"], ["01234", "1234", "77"], ["250.5", "250.50", "7.03"]]
)
def test_codes_that_differ_as_text_stay_apart(codes, saved, workbook, either_way):
    rows = list(zip([*codes, "NA"] * 2, [1, 5, 3, 0, 2, 7, 4, 0], strict=True))
    frame = pd.DataFrame(rows, columns=["item", "y"]).replace("NA", None)
    text = saved("item,y\n" + "".join(f"{code},{y}\n" for code, y in rows))
    for path in (text, workbook([("item", "y"), *rows])):
        fit = lk.lm("y ~ C(item)", path)
        pd.testing.assert_series_equal(fit.coef, lk.lm("y ~ C(item)", frame).coef)
        assert fit.predict(saved(f"item,n\n{codes[0]},1\n", "new.csv"))[0] == pytest.approx(1.5)
        np.testing.assert_allclose(*(lk.lm("y ~ 1", d, cluster="item").se for d in (path, frame)))
        if codes[2] == "7.03":  # which shows measurements, unless they are used as levels
            assert lk.read(path).item[1] == 250.5
        else:
            with pytest.warns(lk.FitWarning, match="read as codes"):
                assert lk.read(path).item.equals(frame.item)


def test_a_whole_number_with_and_without_its_point_is_one_level(saved):
    assert len(lk.lm("y ~ C(g)", saved("g,y\n1,1\n1.0,2\n2,4\n2.0,3\n")).coef) == 2


@pytest.mark.parametrize("separator", [",", "\t", ";"])
def test_a_comma_is_no_decimal_mark_against_the_rest_of_the_file(separator, saved):
    path = saved('picks:y\n"1,3":2.5\n2:3.25\n1:4.5\n'.replace(":", separator))
    with pytest.warns(lk.FitWarning, match="picks is left as text.*'1,3' on line 2"):
        assert lk.read(path).picks.tolist() == ["1,3", "2", "1"]
    assert lk.read(path, decimal={"picks": ","}).picks.tolist() == [1.3, 2, 1]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",Before,,After,\nid,w,h,w,h", "id Before_w Before_h After_w After_h"),
        ("id,Before,,After,\n,w,h,w,h", "id Before_w Before_h After_w After_h"),
        ("Trial\nid,A,A,B,B\n,w,h,w,h", "id A_w A_h B_w B_h"),
        (",Men,Men,All,All\nid,2019,2020,2019,2020", "id Men_2019 Men_2020 All_2019 All_2020"),
        ("id,age,sex,Score,\n,,,pre,post", "id age sex Score_pre Score_post"),
        (",T,,,\n,A,,B,\nid,w,h,w,h", "id A_w A_h B_w B_h"),
        (",S,,T,\n,A,,A,\nid,w,h,w,h", "id S_A_w S_A_h T_A_w T_A_h"),
        ("id,Dose,,,\n,5,10,20,40", "id Dose_5 Dose_10 Dose_20 Dose_40"),
        ("id,age,Week,,\n,,1,2,3", "id age Week_1 Week_2 Week_3"),
        (",A,A,B,B\n,w,h,w,h\nid,,,,", "id A_w A_h B_w B_h"),
    ],
)
def test_headers_of_several_rows(header, names, saved):
    rows = "".join(f"\nr{i},{i}.5,1{i},2{i},3{i}" for i in range(4))
    with pytest.warns(lk.FitWarning, match="are joined into names"):
        frame = lk.read(saved(header + rows))
    assert (" ".join(frame.columns), frame.iloc[:, -1].tolist()) == (names, [30, 31, 32, 33])


def test_survey_exports(saved):
    ids = ",".join(f'"{{""ImportId"":""QID{i}""}}"' for i in (1, 2))
    header, rows = "Q1,Q2\nHow content are you?,Your age\n", "1,20\n4,41\n2,33\n5,52\n3,38\n1,25\n"
    np.testing.assert_allclose(
        lk.lm("Q2 ~ Q1", saved(f"{header}{ids}\n{rows}")).coef, [16.5, 6.875]
    )
    for notes in ("", "scale,years\n"):
        with pytest.warns(lk.FitWarning, match="line 2 has words above the numbers"):
            assert lk.read(saved(header + notes + rows)).Q1.tolist() == [1, 4, 2, 5, 3, 1]


@pytest.mark.parametrize(
    ("second", "line"),
    [("By year\nk,a,b\n2001,21,40\n", 8), ("j,c\n7,21\n8,30\n", 7), ("j,c,d,e\n7,2,3,4\n", 7)],
)
def test_a_second_table_is_not_joined_to_the_first(second, line, saved, either_way):
    path = saved(f"k,a,b\n1,1,1.1\n2,2,1.9\n3,3,3.2\n4,4,3.8\n\n{second}")
    with pytest.warns(lk.FitWarning, match=f"table that ends on line 5.*header={line}"):
        assert lk.read(path).to_dict("list")["b"] == [1.1, 1.9, 3.2, 3.8]
    assert lk.read(path, header=line).iloc[0, 0] in (7, 2001)


def test_a_small_table_above_a_larger_is_named(saved):
    rows = "".join(f"{i},2,3,4,5\n" for i in range(9))
    with pytest.warns(lk.FitWarning, match="lines 2 to 3 look like another table"):
        assert len(lk.read(saved(f"k,a\nx,1\ny,2\n\np,q,r,s,t\n{rows}"))) == 9


def test_labels_merged_down_a_column(workbook, saved):
    rows = list(
        zip(["g", "a", *[None] * 3, "b", *[None] * 3], ["y", 1, 2, 3, 4, 7, 6, 9, 8], strict=True)
    )
    np.testing.assert_allclose(lk.lm("y ~ g", workbook(rows, "A2:A5", "A6:A9")).coef, [2.5, 5])
    with pytest.warns(lk.FitWarning, match="g has 'a' and then blanks"):
        lk.read(saved("".join(f"{g or ''},{y}\n" for g, y in rows)))


def test_a_hidden_sheet_is_read_only_by_name(workbook):
    def hide(book):
        shown = book.create_sheet("shown")
        for row in (("x", "y"), (3, 4)):
            shown.append(row)
        book["Sheet"].sheet_state, book.active = "hidden", 1

    path = workbook([("x", "y"), (1, 2)], change=hide)
    assert (lk.read(path).x[0], lk.read(path, sheet="Sheet").x[0]) == (3, 1)


def test_durations(workbook):
    waits = [datetime.timedelta(hours=h) for h in (0.5, 26, 49.25)]
    frame = lk.read(workbook([("wait", "y"), *zip([*waits, None], range(4), strict=True)]))
    assert frame.wait.tolist() == [*waits, pd.NaT]
    clock = [f"0:{i + 10}:05" for i in range(12)]
    with pytest.warns(lk.FitWarning, match="t holds times as text"):
        lk.lm("y ~ t", {"t": clock * 2, "y": np.arange(24) % 5})


def test_a_row_of_errors_is_a_row_of_missing_values(workbook):
    frame = lk.read(workbook([("g", "y"), ("a", 1), ("#N/A", "#DIV/0!"), ("b", 2), ("#REF!",) * 2]))
    assert frame.isna().to_numpy().tolist() == [[False] * 2, [True] * 2] * 2


@pytest.mark.parametrize(
    ("name", "mode"), [("a.tar", "w"), ("a.tar.gz", "w:gz"), ("a.tgz", "w:gz")]
)
def test_a_tar_archive_is_refused(name, mode, saved, tmp_path):
    with tarfile.open(tmp_path / name, mode) as archive:
        archive.add(saved("x,y\n1,2\n"), "data.csv")
    with pytest.raises(lk.DataError, match="tar archive"):
        lk.read(tmp_path / name)


def test_small_numbers_keep_their_digits(saved, either_way, rng):
    cells = [f"{x:.25f}" for x in rng.random(200) * 1e-9]
    found = lk.read(saved("x,n\n" + "".join(f"{cell},1\n" for cell in cells))).x
    np.testing.assert_allclose(found, list(map(float, cells)), rtol=3e-16)


@pytest.mark.parametrize("label", ["chêne", "España", "Bogotá", "Tromsø", "5 € a m²"])
@pytest.mark.parametrize("n_plain", [1, 50_000])
def test_a_code_page_is_named_with_a_label_as_read(label, n_plain, saved):
    path = saved(("g,y\n" + "oak,1\n" * n_plain + f"{label},2\n").encode("cp1252"))
    with pytest.warns(lk.FitWarning, match=f"encoding='cp1252'.*gives '{label}'"):
        assert lk.read(path).g.iloc[-1] == label
    assert lk.read(saved("g,y\nПермь,1\n".encode("cp1251")), encoding="cp1251").g[0] == "Пермь"


@pytest.mark.parametrize(
    ("name", "cells"),
    [("age group", ["18 to 24", "25 to 34"]), ("flat of buyer", ["12 Elm 4", "14 Oak 2"])],
)
def test_words_and_numbers_between_tabs_are_one_cell(name, cells, saved):
    path = saved(f"{name}\tn\n{cells[0]}\t5\n{cells[1]}\t7\n")
    assert lk.read(path).to_dict("list") == {name: cells, "n": [5, 7]}


@pytest.mark.parametrize(
    ("header", "end"),
    [("# x y", ""), ("Yield of four plots\nx y", ""), ("x y", "\x1a")],
)
def test_names_among_spaces_stay_above_their_columns(header, end, saved):
    path = saved(f"{header}\n1 2.5\n2 3.5\n3 1.5\n4 0.5\n{end}")
    assert lk.read(path).to_dict("list") == {"x": [1, 2, 3, 4], "y": [2.5, 3.5, 1.5, 0.5]}


def test_names_that_do_not_match_the_columns_are_refused(saved):
    with pytest.raises(lk.DataError, match="line 1 has 3 names for 2 columns"):
        lk.read(saved("dry weight height\n1 2.5\n2 3.5\n3 1.5\n4 0.5\n"), separator=" ")


@pytest.mark.parametrize("label", ["", '"{}" '])
def test_r_leaves_times_and_truth_values_unquoted(label, saved):
    rows = "".join(f"{label.format(i)}TRUE 2020-01-0{i} 10:30:00\n" for i in (1, 2, 3))
    times = pd.date_range("2020-01-01 10:30", periods=3).tolist()
    assert lk.read(saved(f'"ok" "t"\n{rows}')).to_dict("list") == {"ok": [True] * 3, "t": times}


def test_a_spanning_header_above_text(workbook):
    rows = [("id", "y", "Mother", None), (None, None, "job", "edu")]
    path = workbook([*rows, *((i, i / 2, "ab"[i % 2], "hi") for i in range(4))], "A1:A2", "C1:D1")
    with pytest.warns(lk.FitWarning, match="are joined into names"):
        assert lk.read(path).Mother_job.tolist() == list("abab")


def test_two_levels_of_row_and_column_labels_from_pandas(tmp_path):
    index = pd.MultiIndex.from_product([["a", "b"], ["p", "q"]], names=["g", "h"])
    columns = pd.MultiIndex.from_product([["w", "z"], ["mean", "sd"]])
    pd.DataFrame(np.arange(16).reshape(4, 4), index, columns).to_excel(tmp_path / "d.xlsx")
    with pytest.warns(lk.FitWarning, match="lines 1 to 3 are joined"):
        frame = lk.read(tmp_path / "d.xlsx")
    assert (frame.g.tolist(), frame.z_sd.tolist()) == (list("aabb"), [3, 7, 11, 15])


def test_kinds_of_answer_under_a_survey_s_questions(saved):
    with pytest.warns(lk.FitWarning, match="line 2 has words.*'Response'"):
        frame = lk.read(saved("id,sex\n,Response\n1,m\n2,f\n3,f\n"))
    assert frame.to_dict("list") == {"id": [1, 2, 3], "sex": ["m", "f", "f"]}


@pytest.mark.parametrize("gap", ["", ",,\n"])
def test_statistics_below_the_data_are_left_out(gap, saved, either_way):
    path = saved(f"g,x,y\na,1,2\nb,2,4\nSD,3,9\n{gap}Mean,2,5\nSD,1,3.6\nMin,1,2\nMax,3,9\n")
    with pytest.warns(lk.FitWarning, match="sums up the rows above"):
        assert lk.read(path).y.tolist() == [2, 4, 9]


def test_rows_under_a_title_with_no_names_are_not_joined_in_silence(saved):
    with pytest.warns(lk.FitWarning, match="line 6 has only 'Last year'"):
        lk.read(saved("g,x,y\na,1,2\nb,2,4\nc,3,9\n\nLast year,,\na,4,4\nb,2,1\n"))


@pytest.mark.parametrize("cells", ["n.d.,n.d.", "n.d.,"])
def test_a_word_for_no_value_after_a_blank_row_starts_no_table(cells, saved):
    path = saved(f"g,x,y\na,1,2\nb,2,4\nc,3,9\n\nd,{cells}\ne,4,5\nf,5,6\n")
    assert lk.read(path, missing=["n.d."]).x.fillna(0).tolist() == [1, 2, 3, 0, 4, 5]


def test_a_word_among_durations_is_named(workbook):
    times = [datetime.timedelta(hours=h) for h in (26, 30)]
    path = workbook([("t", "y"), (times[0], 1), ("DNF", 2), (times[1], 3)])
    with pytest.warns(lk.FitWarning, match="t holds durations.*'DNF' on line 3"):
        lk.read(path)
    assert lk.read(path, missing=["DNF"]).t.dropna().tolist() == times


def test_a_level_called_average_beside_a_constant_is_data(saved):
    path = saved("year,rating,y\n2020,good,1\n2020,poor,5\n2020,good,2\n2020,average,9\n")
    assert lk.read(path).y.tolist() == [1, 5, 2, 9]


def test_a_first_record_of_labels_alone_is_no_header(saved):
    assert lk.read(saved(",,a,b,c\nx,p,,,\nx,q,1,2,3\nz,p,3,4,5\nz,q,5,6,7\n")).shape == (4, 5)


@pytest.mark.parametrize("gap", ["", "NA", "n/a"])
@pytest.mark.parametrize("n_short", [0, 10_000])
def test_long_identifiers_beside_a_missing_value_keep_their_digits(gap, n_short, saved, either_way):
    ids = [7] * n_short + [2**53, 2**53 + 1, 2**60 + 1]
    path = saved(f"id,y\n{gap},1\n" + "".join(f"{i},2\n" for i in ids))
    assert lk.read(path).id.dropna().tolist() == ids


@pytest.mark.parametrize("flag", [" b p", " [x]", "ᵇ", "b", "*"])
@pytest.mark.parametrize("n_values", [4, 15])
def test_flags_of_any_form_are_named(flag, n_values):
    cells = [f"{120 + i % n_values}{flag * (i // 30)}" for i in range(60)]
    with pytest.raises((lk.DataError, lk.FitWarning), match="x holds numbers"):
        lk.lm("y ~ x", {"y": np.arange(60) % 7, "x": cells})


def test_years_under_the_names_are_no_record(saved):
    with pytest.warns(lk.FitWarning, match="line 2 has years above the numbers"):
        assert lk.read(saved("land,GDP,Pop\n,2019,2020\na,5,6\nb,7,8\n")).GDP.tolist() == [5, 7]


def test_a_long_block_of_comments_does_not_decide_the_delimiter(saved):
    comments = "".join(f"# line {index} of the export\n" for index in range(30))
    with held_warnings():
        assert lk.read(saved(comments + "g,x\n" + "a,1\nb,2\n")).x.tolist() == [1, 2]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("row_count", [1, 5, 400])
@pytest.mark.parametrize(
    "record",
    [
        {"id": 1, "comment": "Arrived late.\nThe box was damaged.\nWould not buy it.", "y": 1.5},
        {"address": "1 Main St\nTroy, NY 12180", "quantity": 3},
        {"Customer name": "Bob O'Neil", "order time": pd.Timestamp("2021-03-24 10:12")},
        {"Weight (kg)": 70.5},
        {"timestamp": pd.Timestamp("2020-01-10 10:00")},
    ],
)
def test_spaces_within_cells_are_no_delimiter(record, row_count, separator, tmp_path):
    expected = pd.DataFrame([record] * row_count)
    expected.to_csv(tmp_path / "table.csv", sep=separator, index=False)
    with held_warnings():
        pd.testing.assert_frame_equal(lk.read(tmp_path / "table.csv"), expected)
