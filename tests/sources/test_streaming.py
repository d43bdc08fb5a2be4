"""A text file gives the same values, warnings and errors whole as in batches of any size."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import lmkit as lk
from lmkit.cli.commands import main
from lmkit.errors import held_warnings
from lmkit.sources.files import delimited, layout, reading
from lmkit.sources.files.options import ReadOptions
from tests.sources.test_files import SAVED

# For each kind of column, its usual cells and its rare ones.
COLUMNS = {
    "integer": (["1", "25", "-3", "700"], ["", "NA", "n/a", "2.5", "9007199254740993", "x"]),
    "float": (["1.5", "-0.25", "3e-4"], ["", "NA", ".", "1,234.5", "inf", "12%"]),
    "thousands": (["1.811", "20.450", "7"], ["1.5", "1.200.300", ""]),
    "comma": (["1,811", "20,450", "7"], ["1,5", "1,200,300", "NA"]),
    "code": (["07", "12", "1.1"], ["7", "1.10", "A3", "007"]),
    "level": (["EU", "NA", "Average"], ["", "eu", " EU", "Total", "a\nb", 'say "so"', "chêne"]),
    "date": (["03/04/2021", "05/04/2021"], ["13/04/2021", "04/13/2021", "", "soon"]),
    "truth": (["TRUE", "FALSE"], ["", "NA", "maybe"]),
    "blank": ([""], ["", "1"]),
}
RARE_LINES = [
    "",
    "{blank}",
    "{blank}",
    "Total{blank}",
    "{header}",
    "1",
    "{row}{separator}",
    "{row}{separator}x",
]
FOOTERS = [
    "",
    "",
    "\nSource: the office\n",
    '"A note\nof two lines"\n',
    "\n{header}\n{row}\n{row}\n",
    '"open',
]


def generate_file(rng):
    kinds = list(rng.choice(list(COLUMNS), rng.integers(1, 5), replace=False))
    separator, row_count = rng.choice([",", ";", "\t"]), rng.choice([3, 30, 250])

    def draw_cell(kind):
        cell = str(rng.choice(COLUMNS[kind][int(rng.random() < 1 / row_count)]))
        return (
            '"{}"'.format(cell.replace('"', '""')) if set(cell) & {separator, '"', "\n"} else cell
        )

    rows = [separator.join([str(i), *map(draw_cell, kinds)]) for i in range(row_count)]
    header = separator.join([rng.choice(["", "id"]), *kinds])
    fields = {
        "blank": separator * len(kinds),
        "header": header,
        "row": rows[0],
        "separator": separator,
    }
    for _ in range(rng.poisson(0.7)):
        rows.insert(rng.integers(1, len(rows)), rng.choice(RARE_LINES).format(**fields))
    text = "\n".join([header, *rows, rng.choice(FOOTERS).format(**fields)])
    return text.replace("\n", rng.choice(["\n", "\r\n"])).encode(rng.choice(["utf-8", "utf-16"]))


def read_outcome(path, text_names, min_streamed_bytes, monkeypatch):
    """Return each column as a model would get it, with the warnings, or else the error."""
    monkeypatch.setattr(reading, "MIN_STREAMED_BYTES", min_streamed_bytes)
    names, parts = ["id", *COLUMNS, "kind", "price", "size"], []
    with held_warnings() as messages:
        try:
            for table in reading.iter_file_tables(str(path), ReadOptions(), names, text_names):
                columns = {name: table.series(name) for name in names if name in table}
                for name in columns.keys() & set(text_names):
                    codes = lk.sources.columns.as_factor(table.codes(name))
                    columns[name] = np.array([*codes.levels, None])[codes.codes]
                lines = {} if table.lines is None else {"(line)": table.lines}
                parts.append(pd.DataFrame(columns | lines, table.index).astype(object))
        except lk.DataError as error:
            return type(error)
    frame = pd.concat(parts)
    return frame.where(frame.notna(), None).reset_index().to_dict("list"), sorted(set(messages))


def assert_streams_as_it_reads(path, text_names, block_size, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**23)
    expected = read_outcome(path, text_names, np.inf, monkeypatch)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_size)
    assert read_outcome(path, text_names, 0, monkeypatch) == expected, path.read_bytes()
    return expected


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 400), marks=pytest.mark.slow)])
def test_random_files_stream_as_they_read(seeds, saved, monkeypatch):
    # With a small sample, the rare cells lie beyond it, as they do in a large file.
    for module in ("layout", "values", "numbers", "codes"):
        monkeypatch.setattr(f"{layout.__package__}.{module}.SAMPLE_ROWS", 8)
    read_count = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        content, text_names = generate_file(rng), ["code", "level"] * (seed % 2)
        block_size = int(len(content) * rng.uniform(0.02, 0.3)) + 1
        outcome = assert_streams_as_it_reads(saved(content), text_names, block_size, monkeypatch)
        read_count += outcome is not lk.DataError
    assert read_count > len(seeds) / 3


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them_stream_a_line_at_a_time(way, saved, monkeypatch):
    footer = "" if isinstance(SAVED[way], bytes) or "\r" in SAVED[way] else "\nNote: provisional\n"
    path = saved(SAVED[way] + footer if footer else SAVED[way])
    assert len(assert_streams_as_it_reads(path, [], 1, monkeypatch)[0]["size"]) == 4


@pytest.fixture(params=["whole", "streamed"])
def predict(request, tmp_path, monkeypatch, saved):
    """Return a function that runs `lmkit predict` on the text of a file."""
    if request.param == "streamed":
        monkeypatch.setattr(reading, "MIN_STREAMED_BYTES", 0)
        monkeypatch.setattr(delimited, "BLOCK_BYTES", 12)

    def run(model, text, *options):
        model.save(tmp_path / "model.lmkit")
        arguments = ["predict", str(tmp_path / "model.lmkit"), str(saved(text)), *options]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return pd.read_csv(io.StringIO(result.stdout), skip_blank_lines=False), result.stderr

    return run


TRAINING = {"g": ["EU", "NA", "Average"] * 2, "x": [1, 2, 3, 4, 6, 9], "y": [3, 15, 27, 9, 23, 39]}


def test_predict_keeps_the_levels_na_and_average_and_skips_an_empty_row(predict):
    text = "id,g,x\n1,EU,1\n2,EU,3\n,,\n3,NA,2\n4,NA,2\n5,Average,2\n"
    actual, _ = predict(lk.lm("y ~ g + x", TRAINING), text, "--keep", "id")
    assert actual.id.tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(actual.fit, [3, 7, 15, 15, 25])


def test_predict_counts_the_rows_without_a_prediction_by_cause(predict):
    model = lk.lm("y ~ g + cut(x, c(0, 3, 10))", TRAINING)
    actual, errors = predict(model, "id,g,x\n1,EU,1\n2,,3\n3,EU,\n4,EU,50\n5,EU,n/a\n6,EU,4\n")
    assert actual.fit.isna().tolist() == [False, True, True, True, True, False]
    assert (
        "no prediction for 4 of 6 rows: x is missing (2 rows), g is missing (1 row) and "
        "cut(x, c(0, 3, 10)) is undefined (1 row)."
    ) in errors


@pytest.mark.parametrize(
    ("text", "row_count"), [("id,x\n1,\n2,\n", 2), ('x\n1\n""\n3\n', 3), ("id,x\n", 0)]
)
def test_predict_writes_a_line_for_each_record_of_a_sparse_file(text, row_count, predict):
    assert len(predict(lk.lm("y ~ x", TRAINING), text)[0]) == row_count
