"""What terms can hold beyond the fixtures from R: patsy's spellings, env, and new rows."""

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close


@pytest.mark.parametrize(
    ("ours", "in_r"),
    [
        ("C(a)", "a"),
        ("C(cyl)", "factor(cyl)"),
        ("C(a, Treatment('a2'))", "relevel(a, 'a2')"),
        ("C(a, Treatment(reference='a3'))", "relevel(a, 'a3')"),
        ("C(a, reference='a3')", "relevel(a, 'a3')"),
        ("C(a, contr.treatment(3, base = 2))", "relevel(a, 'a2')"),
        ("C(cyl, Treatment(6))", "relevel(factor(cyl), '6')"),
        ("C(a, levels=['a3', 'a1', 'a2'])", "relevel(a, 'a3')"),
        ("C(a, Sum)", "C(a, sum)"),
        ("C(a, Helmert())", "C(a, contr.helmert)"),
        ("C(a, Poly)", "ordered(a)"),
        ("C(o, Treatment)", "factor(o, ordered = FALSE)"),
        ("Q('my var')", "`my var`"),
        ("np.log(x) + np.power(z, 3)", "log(x) + I(z^3)"),
        ("I(x**2)", "I(x^2)"),
        ("center(x)", "scale(x, scale = FALSE)"),
        ("standardize(x)", "I(scale(x) * sqrt(240/239))"),
        ("poly(x, 2, raw=True)", "x + I(x^2)"),
    ],
)
def test_other_spellings(made_up, ours, in_r):
    assert_close(lk.model_matrix(f"~ {ours}", made_up), lk.model_matrix(f"~ {in_r}", made_up))


def test_c_names_columns_as_the_bare_factor_would(made_up):
    fit = lk.lm("y ~ C(a, Treatment('a2')) + C(b, Sum) + C(cyl)", made_up)
    assert list(fit.coef.index) == ["(Intercept)", "aa1", "aa3", "b1", "cyl6", "cyl8"]
    assert fit.terms == ['C(a, Treatment("a2"))', "C(b, Sum)", "C(cyl)"]


def test_columns_may_share_a_name_with_a_function_or_constant(rng):
    data = pd.DataFrame(rng.random((20, 5)), columns=["C", "log", "T", "pi", "class"])
    matrix = lk.model_matrix("~ 0 + C + log(log) + T + I(pi) + class", data)
    assert_close(matrix, data.assign(log=np.log(data.log)))


def test_integers_do_not_overflow():
    data = {"k": np.array([100, 120, 127], dtype=np.int8), "big": [3 * 10**9, 4 * 10**9, 1]}
    matrix = lk.model_matrix("~ 0 + I(k * k) + I(big^2) + k:big", data)
    assert matrix.iloc[1].tolist() == [14400, 1.6e19, 4.8e11]


def test_logic_has_three_values():
    data = {"p": [True, False, None, None], "q": [None, None, True, False]}
    assert lk.model_matrix("~ 0 + as.numeric(p & q)", data).iloc[:, 0].to_dict() == {1: 0, 3: 0}
    assert lk.model_matrix("~ 0 + as.numeric(p | q)", data).iloc[:, 0].to_dict() == {0: 1, 2: 1}


def test_dates_compare_with_text():
    data = {"day": pd.date_range("2021-03-01", periods=3)}
    assert lk.model_matrix("~ I(day >= '2021-03-02')", data).iloc[:, 1].tolist() == [0, 1, 1]
    assert lk.model_matrix("~ factor(day)", data).columns[1] == "factor(day)2021-03-02"


def test_env_gives_constants_and_functions(made_up):
    knots = [2, 3]
    env = {"k": 2, "knots": knots, "double": lambda v: 2 * v, "top": np.max}
    fit = lk.lm(
        "y ~ poly(z, k) + ns(x, knots = knots) + double(s) + I(f / top(f))", made_up, env=env
    )
    plain = lk.lm("y ~ poly(z, 2) + ns(x, knots = c(2, 3)) + I(2 * s) + I(f / max(f))", made_up)
    knots[0] = 1
    assert_close(fit.update().coef, plain.coef)
    assert_close(fit.predict(made_up[:2]), plain.fitted[:2])


def test_a_function_that_looks_at_other_rows_is_not_repeated_on_new_ones(made_up):
    fit = lk.lm("y ~ demean(x)", made_up, env={"demean": lambda v: v - v.mean()})
    with pytest.raises(lk.DataError, match="depends on the other rows"):
        fit.predict(made_up[:1])


def test_a_function_cannot_change_the_data(made_up):
    def spoil(values):
        values += 1
        return values

    before = made_up.copy()
    lk.lm("y ~ spoil(x)", made_up, env={"spoil": spoil})
    pd.testing.assert_frame_equal(made_up, before)


@pytest.mark.parametrize(
    "term", ["as.numeric(o)", "I(o > 'low')", "o", "as.numeric(factor(c))", "l"]
)
def test_new_rows_may_come_in_another_type(made_up, term):
    fit = lk.lm(f"y ~ {term}", made_up)
    for row in range(5):
        new = {"o": str(made_up.o[row]), "c": made_up.c[row], "l": int(made_up.l[row])}
        assert fit.predict(new).item() == pytest.approx(fit.fitted[row])


def test_natural_splines_go_on_in_a_straight_line(made_up):
    beyond = lk.lm("y ~ ns(x, 4)", made_up).predict({"x": [made_up.x.max() + i for i in range(4)]})
    assert np.abs(np.diff(beyond, 2)).max() < 1e-12


def test_a_row_outside_the_learned_breaks_is_missing_and_says_so(made_up):
    fit = lk.lm("y ~ cut(x, 3)", made_up)
    with pytest.warns(lk.FitWarning, match="cut.x, 3. has no value for 1 row"):
        assert fit.predict({"x": [2, 50]}).isna().tolist() == [False, True]


def test_splines_and_polynomials_skip_missing_values(made_up):
    gappy = made_up.assign(x=made_up.x.where(made_up.index > 9))
    for term in ("poly(x, 3)", "bs(x, 5)", "ns(x, 3)", "scale(x)", "cut(x, 3)"):
        assert_close(lk.lm(f"y ~ {term}", gappy).coef, lk.lm(f"y ~ {term}", made_up[10:]).coef)


def test_a_function_of_other_rows_is_caught_on_panel_data():
    data = {"t": [2019, 2020, 2021] * 10, "y": range(30)}
    with pytest.raises(lk.DataError, match="other rows"):
        lk.lm("y ~ since(t)", data, env={"since": lambda t: t - t.min()}).predict({"t": 2021})


def test_a_date_in_quotes_is_in_the_zone_of_its_column():
    data = {"t": pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo")}
    assert lk.model_matrix("~ I(t == '2020-01-02')", data).iloc[:, 1].tolist() == [0, 1, 0]


def test_dates_and_numbers_are_not_mixed_up_in_new_rows():
    data = {"y": [1, 2, 4], "x": [1, 2, 3], "day": pd.date_range("2020-01-01", periods=3)}
    assert lk.lm("y ~ day", data).predict({"day": "2020-01-02"}).item() == pytest.approx(7 / 3)
    with pytest.raises(lk.DataError, match="x held numbers"):
        lk.lm("y ~ x", data).predict({"x": data["day"]})
