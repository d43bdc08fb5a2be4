"""`describe` and `plot`: the look at the data before any fit."""

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close, from_r


def test_describe(cars):
    report = lk.describe(cars.assign(day=pd.date_range("2020-01-01", periods=60), none=np.nan))
    assert "Weight 1845 2571 2885 2901 3231 3855" in " ".join(str(report).split())
    assert "2020-02-29" in str(report)
    assert report.table.missing[["Reliability", "none", "Type"]].tolist() == [11, 60, 0]
    assert report.table.levels["Type"] == cars.Type.value_counts().to_dict()


def test_a_boxplot_has_the_hinges_and_whiskers_of_r(cars):
    ax = lk.plot("~ Disp.", cars)
    heights = {y for line in ax.lines if line.get_linestyle() != "None" for y in line.get_ydata()}
    assert sorted(heights) == from_r("cars")["box"]


def test_boxes_by_group(cars):
    labels = [label.get_text() for label in lk.plot("Fuel ~ Type", cars).get_xticklabels()]
    assert labels == list(cars.Type.cat.categories)


def test_the_lowess_curve_is_that_of_r(cars):
    curve = lk.plot("Fuel ~ Weight", cars).lines[0].get_ydata()
    assert_close(curve[[0, -1]], from_r("cars")["lowess"])


def test_a_moving_average(rng):
    y = rng.normal(size=40)
    curve = lk.plot("y ~ x", {"x": range(40), "y": y}, smooth="moving-average", span=0.2).lines[0]
    assert_close(curve.get_ydata(), pd.Series(y).rolling(9, center=True, min_periods=1).mean())


@pytest.mark.parametrize(
    ("formula", "labels"),
    [
        ("Type", [("Rows", "Type")]),
        ("Fuel ~ 1", [("", "Fuel")]),
        ("Type ~ HP", [("Type", "HP")]),
        ("Type ~ Country", [("Country", "Share of rows")]),
        ("log(Fuel) ~ HP * Type", [("HP", "log(Fuel)")]),
        ("Fuel ~ Type:Country", [("Type:Country", "Fuel")]),
        ("Fuel ~ Reliability + Type", [("Reliability", "Fuel"), ("Type", "Fuel")]),
    ],
)
def test_the_formula_picks_the_picture(cars, formula, labels):
    figure = lk.plot(formula, cars).figure
    figure.canvas.draw()
    assert [(ax.get_xlabel(), ax.get_ylabel()) for ax in figure.axes] == labels
