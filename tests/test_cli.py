import io
import json
import ntpath
import os
import re
import shlex
import subprocess
import sys
import types
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import lmkit as lk
from lmkit.cli.commands import main
from lmkit.sources.files import delimited, reading
from tests.reference import assert_close


@pytest.fixture
def run(tmp_path, monkeypatch, cars):
    monkeypatch.chdir(tmp_path)
    cars.to_csv("my cars.csv", sep=";", decimal=",", index=False)
    return lambda line: CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def test_it_prints_the_summary(run, cars):
    expected = f"{lk.lm('Fuel ~ Weight + C(Type)', cars).summary()}\n"
    assert run('lm "Fuel ~ Weight + C(Type)" "my cars.csv"').stdout == expected
    command = [sys.executable, "-X", "utf8", "-m", "lmkit", "lm", "Fuel ~ Weight + C(Type)", "cars"]
    assert subprocess.check_output(command, encoding="utf-8") == expected


def test_every_example_in_the_help_and_the_manual_runs(run):
    run('lm "Fuel ~ Weight" cars --save fuel.lmkit')
    pages = [run(f"{name} --help").stdout for name in ("", *main.commands)]
    pages.append((Path(__file__).parents[1] / "docs" / "command-line.md").read_text("utf-8"))
    for page in pages:
        examples = re.findall(r"^ *lmkit (\w+ .*)", page, re.MULTILINE)
        assert examples
        for example in examples:
            result = run(example)
            assert (result.exit_code, result.stderr) == (0, "")
    assert Path("tree.png").read_bytes().startswith(b"\x89PNG")


def test_json_has_the_librarys_numbers(run, cars):
    found = json.loads(run('lm "Fuel ~ HP + I(2 * HP)" cars --cv 5 --seed 3 --json').stdout)
    fit = lk.lm("Fuel ~ HP + I(2 * HP)", cars)
    assert [row["estimate"] for row in found["tidy"]] == [*fit.coef[:2], None]
    assert found["scores"]["rmse"] == lk.evaluate(fit, cv=5, seed=3).rmse
    for line in (
        'select "Type ~ HP + Price" cars --model knn --k 3',
        "describe cars",
        "tree Type~HP cars",
    ):
        assert json.loads(run(f"{line} --json").stdout)


def test_predictions_are_csv_whose_text_stays_text(run):
    labels = ["=1+1", "@SUM(A1)"] * 3
    pd.DataFrame({"y": labels, "x": [-1, 1] * 3}, [f"-r{i}" for i in range(6)]).to_csv("a.csv")
    printed = run("knn y~x a.csv --k 1 --predict a.csv").stdout
    found = pd.read_csv(io.StringIO(printed), index_col=0)
    assert found["class"].tolist() == [f"'{label}" for label in labels]
    assert found.index[0] == "'-r0"
    assert "k = 1" in run("knn y~x a.csv --k 1 --predict a.csv --output out.csv").stdout
    assert Path("out.csv").read_text() == printed
    assert run("lm x~y a.csv --predict a.csv").stdout.splitlines()[1] == "'-r0,-1.0"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("lm Fuel~Wieght cars", "Did you mean 'Weight'?"),
        ("lm Fuel~Weight nowhere.csv", "no such file"),
        ("lm Fuel~Weight cars --cv 100", "--cv 100 must be"),
        ("lm Fuel~Weight cars --cv 5 --test cars", "give --test or --cv, not both"),
        ("lm Fuel~Weight cars --plot a.txt", ".png"),
        ("lm Fuel~Weight cars --plot no/a.png", "no folder"),
        ("glm Fuel~Weight cars", "--family"),
        ("tree Type~Weight cars --losses Van", "LABEL=NUMBER"),
        ("select Fuel~Weight cars --k 3", "--k is not an option of lm"),
        ("lm Fuel~Weight cars --seed 3", "--seed needs random folds"),
        ("lm Fuel~Weight cars --day-first", "--day-first does not apply"),
        ("lm Fuel~Weight 'my cars.csv' --sheet 1", "--sheet does not apply"),
        ("compare 'lm: Fuel~HP' cars --model tree", "leave out --model"),
        ("predict a.lmkit cars --json --output a.csv", "--json or --output"),
        ("lm Fuel~HP cars --subset HP>90 --subset HP<150", "--subset is given 2 times"),
        ("tree Type~HP cars --losses Van=2 --losses Van=3", "each LABEL once"),
        ("lm Fuel~HP cars --save ''", "--save is empty"),
        ("compare Fuel~HP 'knn: Fuel~HP' cars --offset HP", "knn takes no --offset"),
        ("compare Fuel~HP cars --vcov HC3", "needs --report"),
        ("lm y~x unclear.csv", "--decimal '.' or --decimal ','"),
        ("lm Fuel~HP cars --predict 'my cars.csv' --output './my cars.csv'", "change an input"),
        ("lm Fuel~HP 'my cars.csv' --predict cars --output link.csv", "change an input"),
    ],
)
def test_a_mistake_is_one_message(line, words, run):
    Path("unclear.csv").write_text('y,x\n1,"1,811"\n2,7\n')
    Path("link.csv").hardlink_to("my cars.csv")
    before, result = Path("my cars.csv").read_bytes(), run(line)
    assert result.exit_code
    assert words in result.stderr
    assert not result.stdout
    assert Path("my cars.csv").read_bytes() == before


def test_warnings_go_to_standard_error(run):
    result = run('glm "I(HP > 100) ~ HP" cars --family binomial --json')
    assert result.stderr.startswith("Warning: complete separation")
    assert json.loads(result.stdout)["glance"]["converged"] is False


def test_scores_and_thresholds():
    fits = ["I(Fuel > 4) ~ HP", "I(Fuel > 4) ~ Price", "cars", "--model", "glm"]
    options = ["--family", "binomial", "--threshold", "0.3", "--score", "auc", "--repeats", "2"]
    shown = CliRunner().invoke(main, ["compare", *fits, *options]).output
    assert "repeated 2 times\nRanked by auc" in shown


@pytest.mark.parametrize("name", ["new.csv", "new.parquet", "new.xlsx", "large.csv"])
def test_a_saved_model_scores_a_file_of_another_kind(run, cars, monkeypatch, name):
    run('lm "Fuel ~ Weight + Disp. + Type" "my cars.csv" --save fuel.lmkit')
    new = pd.concat([cars] * (40 if name == "large.csv" else 1), ignore_index=True)
    new = new.assign(id=[f"{i:05}" for i in new.index], fit="-1.50")
    writers = {"csv": new.to_csv, "parquet": new.to_parquet, "xlsx": new.to_excel}
    writers[name.partition(".")[2]](name, index=False)
    monkeypatch.setattr(reading, "MIN_STREAMED_BYTES", 2**17)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**14)
    tables = list(reading.iter_file_tables(name, reading.ReadOptions(), [], []))
    assert (len(tables) > 1) == (name == "large.csv")
    result = run(f"predict fuel.lmkit {name} --keep id --keep fit")
    found = pd.read_csv(io.StringIO(result.stdout), dtype={"id": str, "fit": str})
    assert found[["id", "fit"]].equals(new[["id", "fit"]])
    assert_close(found.fit_, lk.lm("Fuel ~ Weight + Disp. + Type", cars).predict(new))
    assert "'Id'" in run(f"predict fuel.lmkit {name} --keep Id").stderr


def test_saving_and_reporting_spare_the_inputs(run):
    assert "change an input" in run('lm "Fuel ~ HP" "my cars.csv" --save "my cars.csv"').stderr
    assert "save() wrote" in run('predict "my cars.csv" cars').stderr
    run('compare "Fuel ~ HP" "tree: Fuel ~ HP" cars --report both.html')
    assert "decision tree" in Path("both.html").read_text("utf-8")


def test_kept_columns_of_parquet_keep_their_types(run, cars):
    run('lm "Fuel ~ HP" cars --save fuel.lmkit')
    kept = {
        "sum": pa.array([1] * 60).cast(pa.decimal128(22, 2)),
        "on": pa.array(range(60), pa.date32()),
    }
    pq.write_table(pa.table({"HP": cars.HP, **kept}), "new.parquet")
    run("predict fuel.lmkit new.parquet --keep sum --keep on --output out.parquet")
    assert pq.read_table("out.parquet", columns=list(kept)).equals(pa.table(kept))


def test_a_total_is_never_streamed_as_a_row(run, monkeypatch):
    run('lm "Fuel ~ HP" cars --save fuel.lmkit')
    Path("new.csv").write_text("id,HP\n" + "a,100\nb,120\n" * 6000 + "Total,1320000\n")
    monkeypatch.setattr(reading, "MIN_STREAMED_BYTES", 2**16)
    assert "Total" not in run("predict fuel.lmkit new.csv --keep id").stdout


@pytest.mark.parametrize(
    "line", ["compare Fuel~Weight Fuel~Weight+Type cars --score mae", "lm Fuel~Weight cars"]
)
@pytest.mark.slow
def test_a_report_has_the_folds_and_the_scores_that_are_printed(line, run, cars):
    run(f"{line} --cv 4 --seed 7 --repeats 2 --report report.html")
    page, fit = Path("report.html").read_text("utf-8"), lk.lm("Fuel ~ Weight", cars)
    assert "repeated 2 times" in page
    assert f"Ranked by {'mae' if 'mae' in line else 'rmse'}" in page
    assert f"{lk.evaluate(fit, cv=4, seed=7, repeats=2).rmse:.3f}" in page


@pytest.mark.parametrize("names", [["=1+1"], ["=1+1", "@b"]])
def test_index_names_stay_text(names, run, cars):
    run("lm Fuel~HP cars --save fuel.lmkit")
    cars.set_index(["Model", "Type"][: len(names)]).rename_axis(names).to_parquet("new.parquet")
    header = run("predict fuel.lmkit new.parquet").stdout.splitlines()[0]
    assert header.split(",") == [*(f"'{name}" for name in names), "fit"]


def test_a_formula_is_not_expanded_on_windows(monkeypatch, capsys):
    windows = types.SimpleNamespace(**vars(os) | {"name": "nt", "path": ntpath})
    monkeypatch.setattr("click.core.os", windows)
    monkeypatch.setattr("click.utils.os", windows)
    monkeypatch.setattr(sys, "argv", ["lmkit", "lm", "Fuel ~ I(HP %% 2)", "cars"])
    main(prog_name="lmkit", standalone_mode=False)
    assert "I(HP%%2)" in capsys.readouterr().out


def test_a_file_option_goes_to_the_files_that_take_it(run, cars):
    cars.to_parquet("cars.parquet")
    assert run("lm Fuel~HP cars.parquet --predict 'my cars.csv' --decimal ,").exit_code == 0


@pytest.mark.parametrize("min_streamed_bytes", [0, 2**26])
def test_the_level_na_is_predicted_with_no_other_beside_it(min_streamed_bytes, run, monkeypatch):
    monkeypatch.setattr(reading, "MIN_STREAMED_BYTES", min_streamed_bytes)
    lk.lm("y ~ region", {"y": [1, 3, 7, 9], "region": ["NA", "NA", "EU", "EU"]}).save("m.lmkit")
    Path("new.csv").write_text("region,id\nNA,1\nNA,2\n")
    lines = run("predict m.lmkit new.csv").stdout.split()
    assert list(map(float, lines[1:])) == pytest.approx([2, 2])
    assert run("predict m.lmkit new.csv --missing NA").stdout.split()[1:] == ['""', '""']
