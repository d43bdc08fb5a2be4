"""A row is removed only on proof that it is a total or a mean, and an unclear one is refused."""

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from lmkit.errors import held_warnings

RECORDS = "kind,n,weight\noak,12,30.5\nelm,25,41.25\noak,40,18\nyew,31,77.5\n"


def read_with_warnings(path, **options):
    with held_warnings() as messages:
        return lk.read(path, **options), " ".join(messages)


def simulate_sales(rng, region_count=4, shop_count=3):
    index = pd.MultiIndex.from_product([range(region_count), range(shop_count)])
    return pd.DataFrame(
        {
            "region": [f"region {region}" for region, _ in index],
            "shop": [f"shop {shop}" for _, shop in index],
            "year": 2020,
            "visits": rng.integers(50, 900, len(index)),
            "sales": rng.uniform(100, 900, len(index)),
        }
    )


def summarize(part, statistic="sum", **labels):
    return pd.DataFrame([{"year": 2020, **part[["visits", "sales"]].agg(statistic), **labels}])


def add_subtotals(data, statistic="sum", label="Total", *, is_above=False):
    parts = []
    for region, part in data.groupby("region", sort=False):
        row = summarize(part, statistic, region=region, shop=label.format(region))
        parts += [row, part] if is_above else [part, row]
    return pd.concat(parts)[data.columns]


LAYOUTS = {
    "total": lambda d: pd.concat([d, summarize(d, region="Total")]),
    "total at the top": lambda d: pd.concat([summarize(d, region="TOTAL:"), d])[d.columns],
    "mean": lambda d: pd.concat([d, summarize(d, "mean", shop="Average")]),
    "total and mean": lambda d: pd.concat(
        [d, summarize(d, region="Sum"), summarize(d, "mean", region="Mean")]
    ),
    "label among years": lambda d: pd.concat([d, summarize(d, year="Total")]),
    "subtotals": add_subtotals,
    "subtotals above": lambda d: add_subtotals(d, is_above=True),
    "named subtotals": lambda d: add_subtotals(d, label="{} Total"),
    "means by group": lambda d: add_subtotals(d, "mean", "Average"),
    "subtotals at the end": lambda d: add_subtotals(d).sort_values(
        "shop", key=lambda x: x == "Total", kind="stable"
    ),
    "subtotals and total": lambda d: pd.concat([add_subtotals(d), summarize(d, shop="Total")]),
    "both labels": lambda d: pd.concat(
        [add_subtotals(d, label="Subtotal"), summarize(d, region="Grand total", shop="Total")]
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("suffix", ["csv", "european.csv", "xlsx"])
def test_proven_totals_are_removed(layout, suffix, rng, tmp_path):
    """The parts and the totals are rounded separately in the text files."""
    data, path = simulate_sales(rng, 11), tmp_path / f"sales.{suffix}"
    if suffix == "xlsx":
        LAYOUTS[layout](data).to_excel(path, index=False)
    else:
        dialect = {"sep": ";", "decimal": ","} if suffix == "european.csv" else {}
        LAYOUTS[layout](data).round(2).to_csv(path, index=False, **dialect)
    actual, message = read_with_warnings(path)
    pd.testing.assert_frame_equal(actual, data, atol=0.005, check_dtype=False)
    assert "sums up" in message
    assert len(read_with_warnings(path, totals="keep")[0]) == len(LAYOUTS[layout](data))


def test_small_subtotals_do_not_reverse_a_slope(saved):
    rows = "north,a,1,3\nnorth,b,2,1\nnorth,c,3,2\nnorth,Total,6,6\nsouth,a,2,4\nsouth,b,4,3\n"
    path = saved(
        f"region,site,before,after\n{rows}south,c,3,2\nsouth,Total,9,9\nTotal,Total,15,15\n"
    )
    with pytest.warns(lk.FitWarning, match="line 5 sums up.* 9 and 10"):
        assert lk.lm("after ~ before", path).coef["before"] == pytest.approx(-1 / 11)


@pytest.mark.parametrize(
    ("footer", "line"),
    [
        ("Total,108,99.5\n", 6),
        ("Total,110,170\n", 6),
        ("Total,109,167.25\n", 6),
        ("Mean,27,50.1\n", 6),
        ("Average,30,41.81\n", 6),
        ("Min,12,18\nMax,40,77.5\nMean,27,41.81\n", 8),
        ("Total,108,3.5\nfir,3,4.5\n", 6),
    ],
)
def test_an_unclear_total_is_refused_with_its_line_and_the_option(footer, line, saved):
    path = saved(RECORDS + footer)
    with pytest.raises(lk.DataError, match=f"line {line}, .*totals='drop'.*totals='keep'"):
        lk.lm("weight ~ n", path)
    assert len(lk.read(path, totals="keep")) == 4 + footer.count("\n")
    assert len(read_with_warnings(path, totals="drop")[0]) == 4 + ("fir" in footer)


def test_one_stale_subtotal_is_named(rng, tmp_path):
    table = add_subtotals(simulate_sales(rng)).reset_index(drop=True)
    table.loc[7, ["visits", "sales"]] += 50
    table.to_csv(tmp_path / "sales.csv", index=False)
    with pytest.raises(lk.DataError, match="line 9, "):
        lk.read(tmp_path / "sales.csv")


def simulate_houses(rng, row_count, levels):
    grades = rng.dirichlet(np.ones(len(levels)))
    return pd.DataFrame(
        {
            "condition": rng.choice(levels, row_count, p=grades),
            "quality": rng.choice(levels, row_count),
            "bedrooms": rng.integers(2, 5, row_count),
            "stories": rng.integers(1, 3, row_count),
            "pool": 0,
            "year": 2010,
            "area": rng.integers(700, 3000, row_count),
            "price": rng.integers(800, 4000, row_count) / 10,
        }
    )


@pytest.mark.parametrize(
    "trial_count", [40, pytest.param(600, marks=pytest.mark.slow)], ids=["quick", "long"]
)
def test_a_level_called_average_never_costs_a_row(trial_count, rng, tmp_path):
    refused_count = 0  # where one row's numbers happen to look like the means of those above
    for _ in range(trial_count):
        levels = ["Poor", "Average", "Above Average", "Good"]
        data = simulate_houses(rng, rng.integers(3, 60), levels)
        data.to_csv(tmp_path / "houses.csv", index=False)
        try:
            assert len(lk.read(tmp_path / "houses.csv")) == len(data)
        except lk.DataError:
            refused_count += 1
    assert refused_count <= trial_count / 300


def test_a_level_called_total_in_a_balanced_design_is_data(rng, saved):
    rows = [
        f"{arm},{dose},{rng.normal():.3f}\n"
        for dose in (0, 1, 2, 4)
        for arm in ("Partial", "Total")
    ]
    assert len(lk.read(saved("removal,dose,y\n" + "".join(rows)))) == 8
    assert (
        len(lk.read(saved("removal,dose\n" + "".join(x.rpartition(",")[0] + "\n" for x in rows))))
        == 8
    )


def test_real_totals_go_from_below_a_level_called_average(rng, tmp_path):
    data = simulate_houses(rng, 300, ["Poor", "Average", "Good"])
    footer = (
        data.select_dtypes("number").agg(["sum", "mean"]).assign(condition=["Total", "Average"])
    )
    pd.concat([data, footer]).round(2).to_csv(tmp_path / "houses.csv", index=False)
    assert len(read_with_warnings(tmp_path / "houses.csv")[0]) == 300


@pytest.mark.parametrize(
    "notes",
    [
        "Source:,Forestry office,\n",
        "Source,Forestry office,Annual report\nNote,Provisional,\n",
        "\nPrepared by,the forestry office,\nLast updated:,2021-03-04,\n",
        '"First line of a note,\nand a second"\n',
        '____\n"Note one\nNote two"\nSource: office\n',
        '\n"A note,\nof two lines",,\n',
        "* provisional,see the annex,\n(1) estimated,,\n",
        "Data are provisional.\n",
        "Source,Eurostat,\n",
        "\n1,Provisional figure,\n2,Estimated figure,\n",
        "\n" + "".join(f"Remark number {i} on the table\n" for i in range(45)),
    ],
)
def test_notes_below_a_table_are_left_out(notes, saved):
    records = RECORDS + "fir,7,2.5\n" * notes.count("Remark")
    actual = read_with_warnings(saved(records + notes))[0]
    pd.testing.assert_frame_equal(actual, lk.read(saved(records)))


@pytest.mark.parametrize(
    "last",
    ["fir,,\n", "red oak,,\n", "fir,NA,NA\n", "\noak,,\n", "# 5,3,4.5\n", "fir,not counted,\n"],
)
def test_a_sparse_last_record_is_no_note(last, saved):
    assert len(read_with_warnings(saved(RECORDS + last))[0]) == 5


def test_a_first_record_with_words_for_numbers_is_no_row_of_units(saved):
    path = saved(RECORDS.replace("weight\n", "weight\noak,n.d.,n.d.\n"))
    assert len(lk.read(path, missing="n.d.")) == 5


def to_text(lines):
    return lines.replace(" / ", "\n") + "\n"


@pytest.mark.parametrize(
    "lines",
    [
        "product,brand,price / Pens,Bic,3.5 / Paper,HP,4.25 / Notes,3M, / Tape,3M, / Glue,Uhu,",
        "grade,color,size / A,red,big / B,blue,small / *,red, / C,blue,",
        "id,x,g / A,3,a / B,4,b / *New* Deluxe,,a / Other:,,b",
        "id,x,y / S1,3,1 / S2,4,2 / S3,< 0.5,< 0.1",
        "id,x,y / S1,3,1 / S2,4,2 / S3,not sampled,sample lost",
        "remark,x / Note: dry,1 / Note: wet,2 / Note: cold,3",
        'address,size / "1 Main St\nTroy",S / "2 Main St\nTroy",M / "3 Main St\nTroy",',
        "loss,amount / Minor,2500 / Minor,3000 / Total Loss,5500 / Major,4000 / Total Loss,1000"
        " / Minor,8500 / Total Loss,2500",
        "grade,beds,baths / Average,4,3 / Good,2,1 / Average,3,2 / Below Average,3,2",
        "payout,children / Annuity,1 / Lump sum,2 / Annuity,1",
        "procedure,age,days / Partial knee,82,6 / Total knee,64,6 / Partial knee,75,2"
        " / Partial knee,80,3 / Total knee,81,5",
    ],
)
def test_records_that_resemble_notes_or_totals_are_kept(lines, saved):
    assert len(read_with_warnings(saved(to_text(lines)))[0]) == lines.count(" / ")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("dose,n / 10%,12 / 25%,41 / 50%,19 / 75%,7 / Total,79", [12, 41, 19, 7]),
        ("name,n / Ann,10.5 / Ben,41.2 / Max,19.3 / Total,71.0", [10.5, 41.2, 19.3]),
        ("g,n / a,17 / a Total,17 / b,58 / b Total,58 / Grand Total,75", [17, 58]),
        *(
            (f"g,n / a,170 / b,581 / c,223 / {label},974", [170, 581, 223])
            for label in (
                "Overall",
                "All regions",
                "Gesamtergebnis",
                "(Total)",
                "N total (3 shops)",
            )
        ),
        (f"g,n / a,170 / b,581 / {'Long name ' * 6}Total,751", [170, 581]),
    ],
)
def test_only_the_totals_are_removed(lines, expected, saved):
    assert read_with_warnings(saved(to_text(lines)))[0].n.tolist() == expected


@pytest.mark.parametrize(
    ("lines", "record_count"),
    [
        ("g,h,n / N,a,2382 / N,b,812 / N,Total,3195 / S,c,225 / S,d,3386 / S,Total,3612", 4),
        ("g,n / Total,4586 / A,1203 / B,877 / C,2410 / D,95", 4),
        ("g,n / a,2382 / b,812 / N Total,3195 / c,225 / d,3386 / S Total,3612 / Total,6806", 4),
        ("method,score / mice,0.85 / mice,0.87 / mice,0.87 / mean,0.87", 3),
        ("dose,n / 10%,12 / 25%,41 / 50%,19 / Total,80", 3),
        (
            "grade,x,n / Good,200.5,120 / Average,150.25,100 / Fair,120.75,95 / Average,140.5,105"
            " / Average,153.0,105",
            4,
        ),
    ],
)
def test_a_total_short_of_proof_is_refused(lines, record_count, saved):
    with pytest.raises(lk.DataError, match="totals='drop'"):
        lk.read(path := saved(to_text(lines)))
    assert len(read_with_warnings(path, totals="drop")[0]) == record_count


def test_a_whole_number_in_a_workbook_has_the_precision_of_its_column(tmp_path):
    data = pd.DataFrame({"grade": ["Good", "Fair", "Poor", "Avg"], "x": [1.25, 2.35, 4.15, 3.0]})
    data.to_excel(tmp_path / "grades.xlsx", index=False)
    assert len(lk.read(tmp_path / "grades.xlsx")) == 4
