"""Each mistake gets an error that names the culprit."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import lmkit as lk


def with_cell(data, column, value, row=3, dtype=None):
    changed = data[column].astype(dtype or data[column].dtype)
    changed[row] = value
    return data.assign(**{column: changed})


def refused(kind, *words):
    return pytest.raises(kind, match="(?s)" + "".join(f"(?=.*{word})" for word in words))


def test_a_misspelt_name(cars):
    with pytest.raises(lk.FormulaError) as caught:
        lk.lm("Fuel ~ Wieght + C(Type)", cars)
    assert str(caught.value).splitlines() == [
        "no column named 'Wieght'. Did you mean 'Weight'?",
        "    Fuel ~ Wieght + C(Type)",
        "           ^^^^^^",
    ]


@pytest.mark.parametrize(
    ("formula", "kind", "words"),
    [
        ("Fuel ~ lg(HP)", lk.FormulaError, ["'lg'", "'log'", "env="]),
        ("Fuel ~ . - Modle", lk.FormulaError, ["'Model'"]),
        ("Fuel ~ poly(HP, dgree = 2)", lk.FormulaError, ["dgree", "degree"]),
        ("Fuel ~ C(Type, Summ)", lk.FormulaError, ["'Sum'"]),
        ("Fuel ~ C(Type, Treatment('Vann'))", lk.DataError, ["'Vann'", "'Van'"]),
        ("Fuel ~ log(Type)", lk.DataError, ["Type", "needs numbers"]),
        ("Fuel ~ I(Type > 'Large')", lk.DataError, ["ordered"]),
        ("Fuel ~ log(HP - 63)", lk.DataError, ["HP", "infinite", "row 2"]),
        ("Fuel ~ sqrt(HP - 70)", lk.DataError, ["HP", "undefined", "row 2"]),
        ("Fuel ~ I(HP^100)", lk.DataError, ["HP", "Rescale"]),
        ("Fuel ~ poly(Reliability, 5)", lk.DataError, ["5 distinct"]),
        ("Type ~ Weight", lk.DataError, ["Type", "needs numbers"]),
        ("cbind(Fuel, HP) ~ Weight", lk.DataError, ["one response"]),
        ("Fuel ~ scale(Reliability, HP)", lk.FormulaError, ["one number"]),
        ("Fuel ~ cut(HP, 1:3 * c(1, 2))", lk.FormulaError, ["length"]),
        ("~ Weight", lk.FormulaError, ["response"]),
    ],
)
def test_mistakes_in_a_formula(cars, formula, kind, words):
    with refused(kind, *words):
        lk.lm(formula, cars)


def test_an_undefined_value_that_ifelse_passes_over_is_no_mistake(cars):
    assert lk.lm("Fuel ~ ifelse(HP > 100, log(HP - 100), 0)", cars).nobs == 60


def test_an_infinite_value(cars):
    with refused(lk.DataError, "Fuel", "infinite", "row 3"):
        lk.lm("Fuel ~ HP", with_cell(cars, "Fuel", np.inf))


def test_bad_weights(cars):
    with refused(lk.DataError, "'HP'", "negative", "row 3"):
        lk.lm("Fuel ~ Weight", with_cell(cars, "HP", -1), weights="HP")
    with refused(lk.DataError, "60 rows"):
        lk.lm("Fuel ~ Weight", cars, weights=[1, 2])
    with refused(lk.DataError, "every weight is zero"):
        lk.lm("Fuel ~ Weight", cars, weights=np.zeros(60))
    with refused(lk.DataError, "'Price'"):
        lk.lm("Fuel ~ Weight", cars, weights="price")


def test_no_rows(cars):
    with refused(lk.DataError, "no rows", "HP"):
        lk.lm("Fuel ~ HP", cars.assign(HP=np.nan))
    with refused(lk.DataError, "no rows"):
        lk.lm("Fuel ~ HP + Type", cars[:0])


def test_a_factor_of_one_level(cars):
    with refused(lk.DataError, "Type", "one level", "'Van'"):
        lk.lm("Fuel ~ Type", cars[cars.Type == "Van"])


def test_repeated_column_names(cars):
    with refused(lk.DataError, "'HP'", "repeated"):
        lk.lm("Fuel ~ HP", cars.rename(columns={"Price": "HP"}))


def test_mistakes_at_predict(cars):
    fit = lk.lm("Fuel ~ Weight + C(Type)", cars)
    with refused(lk.DataError, "Type", "'Truck'", "'Van'"):
        fit.predict({"Weight": 1, "Type": "Truck"})
    with refused(lk.DataError, "no column 'Type'"):
        fit.predict({"Weight": [1]})
    with refused(lk.DataError, "Weight", "'heavy'"):
        fit.predict({"Weight": "heavy", "Type": "Van"})
    with refused(lk.DataError, "'prob'"):
        fit.predict(type="prob")
    with refused(lk.DataError, "0.95"):
        fit.predict(interval="confidence", level=95)


@pytest.mark.parametrize("dtype", [object, "str"])
@pytest.mark.parametrize("formula", ["Fuel ~ HP", "HP ~ Fuel"])
def test_numbers_with_stray_text(cars, dtype, formula):
    with refused(lk.DataError, "HP", "'n/a' in row 3"):
        lk.lm(formula, with_cell(cars, "HP", "n/a", dtype=dtype))


def test_ways_past_stray_text(cars):
    stray = with_cell(cars, "HP", "n/a", dtype="str")
    assert len(lk.lm("Fuel ~ C(HP)", stray).coef) == stray.HP.nunique()
    with pytest.warns(lk.FitWarning, match="'n/a'"):
        assert lk.lm("Fuel ~ as.numeric(HP)", stray).nobs == 59


def test_measurements_held_as_text_are_refused_but_codes_are_a_factor(cars):
    with refused(lk.DataError, "as.numeric.Weight"):
        lk.lm("Fuel ~ Weight", cars.astype({"Weight": "str"}))
    assert len(lk.lm("Fuel ~ kids", cars.assign(kids=["0", "1", "2", "3+"] * 15)).coef) == 4
    assert len(lk.lm("Fuel ~ site", cars.assign(site=["01", "02", "03"] * 20)).coef) == 3


def test_too_many_columns_are_refused_before_any_is_made():
    steps = np.arange(3000)
    data = pd.DataFrame({"y": 1.0, "a": steps, "b": steps[::-1], "c": steps % 1000})
    tracemalloc.start()
    with refused(lk.DataError, "10,000", "a:b:c"):
        lk.lm("y ~ C(a):C(b):C(c)", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("Fuel ~ HP + HP^2", r"I\(HP\^2\)"),
        ("Fuel ~ Fuel + HP", "response"),
        ("Fuel ~ I(Type == 'van')", "'Van'"),
    ],
)
def test_likely_slips_warn_each_time_at_the_line_of_the_user(cars, formula, words):
    for _ in range(2):
        with pytest.warns(lk.FitWarning, match=words) as caught:
            lk.lm(formula, cars)
        assert caught[0].filename == __file__


@pytest.mark.parametrize("layout", ["{:,}", "${}", "{}%"])
def test_formatted_numbers_are_refused(cars, layout):
    with refused(lk.DataError, "Price", "to_numeric", "C.Price"):
        lk.lm("Fuel ~ Price", cars.assign(Price=cars.Price.map(layout.format)))


def test_a_bad_byrow_is_not_blamed_on_the_shape(cars):
    with refused(lk.FormulaError, "byrow must be TRUE or FALSE"):
        lk.lm("Fuel ~ C(Type, matrix(1:6, byrow = 3))", cars)


@pytest.mark.parametrize("layout", ["%Y-%m-%d", "%Y-%m", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M"])
@pytest.mark.parametrize("date_count", [4, 60])
def test_iso_dates_as_text_never_become_dummies(layout, date_count, cars):
    dates = pd.date_range("2020-01-01", periods=date_count, freq="MS")[np.arange(60) % date_count]
    data = cars.assign(month=dates.strftime(layout))
    with refused(lk.DataError, "month holds dates as text", r"as\.Date\(month\)", r"C\(month\)"):
        lk.lm("Fuel ~ month", data)
    expected = lk.lm("Fuel ~ month", cars.assign(month=dates))
    assert lk.lm("Fuel ~ as.Date(month)", data).predict(data).equals(expected.predict())
    assert lk.model_matrix("~ C(month)", data).shape[1] == date_count
