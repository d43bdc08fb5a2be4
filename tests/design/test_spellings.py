"""More of what an R user types, held to R."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close, case_name, from_r


def fit_of(case, data):
    options = {name: case[name] for name in ("subset", "offset")}
    if case["family"]:
        return lk.glm(case["formula"], data, family=case["family"], **options)
    return lk.lm(case["formula"], data, **options)


@pytest.mark.parametrize("case", from_r("spellings"), ids=case_name)
def test_against_r(case, made_up):
    fit = fit_of(case, made_up)
    assert fit.nobs == case["nobs"]
    assert_close(fit.coef, case["coef"])
    assert_close(fit.se, case["se"], rtol=1e-7)
    if "C(" not in case["formula"]:
        assert list(fit.coef.index) == case["names"]
    row = fit.fitted.index[:1]
    assert_close(fit.predict(made_up.loc[row]), fit.fitted[row])
    for again in (fit.update(". ~ ."), pickle.loads(pickle.dumps(fit))):
        assert_close(again.fitted.sum(), fit.fitted.sum())


@pytest.mark.parametrize("case", from_r("spellings")[-12:], ids=case_name)
def test_in_partitions(case, made_up):
    fit = fit_of(case, dd.from_pandas(made_up, npartitions=3))
    assert_close(fit.coef, case["coef"])
    assert fit.nobs == case["nobs"]


def test_a_contrast_matrix_from_env(made_up):
    matrix = pd.DataFrame({"early": [-1, -1, 1, 1]}, ["c4", "c3", "c2", "c1"])
    expected = lk.lm("y ~ C(c, c(1, 1, -1, -1), 1)", made_up).coef
    fit = lk.lm("y ~ C(c, m, 1)", made_up, env={"m": matrix})
    assert fit.coef.index[1] == "cearly"
    assert_close(fit.coef, expected)
    for plain in (matrix.to_numpy()[::-1], [[1], [1], [-1], [-1]], [1, 1, -1, -1]):
        assert_close(fit.update(env={"m": plain}).coef, expected)


def test_type_three_keeps_a_model_of_fewer_contrasts(made_up):
    fit = lk.lm("y ~ C(c, treatment, 1) * x", made_up)
    centred = lk.lm("y ~ I((c == 'c2') - 0.25) * x", made_up)
    assert_close(lk.anova(fit, type="III").p_value[:-1], centred.tidy().p_value)


@pytest.mark.parametrize("function", [lk.lm, lk.knn, lk.tree, lk.discriminant])
def test_a_subset_is_the_fit_to_those_rows(made_up, function):
    formula = ("b" if function is lk.discriminant else "y") + " ~ x + a"
    made_up.loc[[0, 1, 2, 3, 4, 5], "x"] = np.nan
    mask = made_up.z > 3
    expected = function(formula, made_up[mask])
    for subset in ("z > 3", mask, mask.to_numpy(), mask.tolist()):
        fit = function(formula, made_up, subset=subset)
        assert fit.tidy().equals(expected.tidy())
    assert fit.predict().dropna().tolist() == expected.predict().dropna().tolist()
    assert str(lk.evaluate(fit, cv=3)) == str(lk.evaluate(expected, cv=3))
    assert f"The subset has {mask.sum()} of the 240 rows" in str(fit.summary())
    assert fit.update(subset=None).nobs == function(formula, made_up).nobs


def test_rows_outside_a_subset_are_not_missing_and_stay_out(made_up):
    fit = lk.lm("y ~ log(lambda)", made_up, subset="lambda > median(lambda) + 0.2")
    assert "missing" not in str(fit.summary()).lower()
    expected = fit.update(data=made_up.loc[fit.fitted.index], subset=None)
    for verb in (
        lambda m: lk.add1(m, ["x"]),
        lambda m: lk.select(m.update(". ~ . + x")).candidates,
    ):
        pd.testing.assert_frame_equal(verb(fit), verb(expected))


def test_an_offset_as_an_array(made_up):
    expected = lk.glm("s ~ x + offset(log(z))", made_up, family="poisson")
    fit = lk.glm("s ~ .", made_up[["s", "x"]], family="poisson", offset=np.log(made_up.z))
    for found in (fit, fit.update(". ~ ."), pickle.loads(pickle.dumps(fit))):
        assert_close(found.predict(), expected.predict())
    assert_close(lk.compare(expected, fit, cv=3).table.difference, [0, 0])
    assert_close(lk.effects(fit, "x").table.fit, lk.effects(expected, "x").table.fit)
    assert_close(fit.update(". ~ .", offset=None).coef, expected.update("s ~ x").coef)
    with pytest.raises(lk.DataError, match="as an expression"):
        fit.predict(made_up)
    named = lk.lm("y ~ x", made_up, offset=made_up.z)
    assert_close(named.predict(made_up[:3]), lk.lm("y ~ x + offset(z)", made_up).fitted[:3])


def test_index_levels_are_variables_that_a_dot_leaves_out(made_up, tmp_path):
    data = made_up[["y", "x", "c", "s"]].set_index(["c", "s"])
    data.to_parquet(tmp_path / "a.parquet")
    expected = lk.lm("y ~ x + c", made_up, cluster="s")
    for source in (data, tmp_path / "a.parquet", lk.scan(tmp_path / "a.parquet")):
        fit = lk.lm("y ~ . + c", source, cluster="s")
        assert_close(fit.tidy(), expected.tidy())
        assert_close(fit.predict(data), expected.predict())
    assert_close(
        lk.effects(fit.update(data=data), "c").table.fit, lk.effects(expected, "c").table.fit
    )
    parts = dd.from_pandas(made_up.set_index("s"), npartitions=2)
    assert_close(lk.lm("y ~ scale(s)", parts).coef, lk.lm("y ~ scale(s)", made_up).coef)


def test_terms_and_coefficients_by_any_of_their_names(made_up):
    fit = lk.lm("y ~ x * C(a) + poly(z, 2)", made_up)
    for name in ("x:C(a)", "a:x", "C(a):x = 0", "aa2:x, aa3:x"):
        assert_close(fit.test(name).p_value, lk.drop1(fit).p_value["x:C(a)"])
    assert fit.test("poly(z, 2)", "a").df == 4
    assert list(fit.confint("a:x").index) == ["x:aa2", "x:aa3"]
    assert fit.confint(["x", "aa2"], 0.9).equals(fit.confint(0.9).loc[["x", "aa2"]])
    assert len(fit.plot("coefficients", terms="aa2:x").get_yticks()) == 1
    logistic = lk.glm("l ~ x + z", made_up, family="binomial")
    assert logistic.confint("z", level=0.8).equals(logistic.confint(0.8).loc[["z"]])
    with pytest.raises(lk.FormulaError, match="can only stand alone"):
        fit.test("a = 1")
    with pytest.raises(lk.DataError, match="no term or coefficient named 'w'"):
        fit.confint("w")


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ s(x)", {}, r"ns\(x, df = 4\)"),
        ("y ~ mgcv::te(x, z)", {}, r"ns\(x, 3\) \* ns"),
        ("y ~ pracma::poly(x, 2)", {}, r"Write poly\(\)"),
        ("y ~ splines::x", {}, "followed by a call"),
        ("y ~ a + Error(c)", {}, "Use lmer"),
        ("y ~ d$x", {}, "Name the column alone"),
        ("y ~ C(c, poly, 4)", {}, "at most 3 contrasts"),
        ("y ~ C(c, c(1, -1))", {}, "a row for each of 'c1'"),
        ("y ~ C(c, c(1, 1, 1, 1))", {}, "constant"),
        ("y ~ matrix(1:4)", {}, "a term needs a column"),
        ("y ~ x", {"subset": "zz > 1"}, r"Did you mean 'z'\?\n.*subset = zz > 1\n {20}\^\^"),
        ("y ~ x", {"subset": "z > 1 and l"}, "Write '&'"),
        ("y ~ x", {"subset": "z"}, "true or false"),
        ("y ~ x", {"subset": np.arange(240)}, "true or false"),
        ("y ~ x", {"subset": "z > 99"}, "keeps none"),
        ("y ~ x + offset(z)", {"offset": "z"}, "twice"),
    ],
)
def test_what_is_not_offered_says_what_is(made_up, formula, options, words):
    with pytest.raises((lk.FormulaError, lk.DataError), match=words) as caught:
        lk.lm(formula, made_up, **options)
    assert "cluster" not in str(caught.value)


def test_more_columns_than_rows_is_said(rng):
    data = pd.DataFrame(rng.normal(size=(10, 15))).add_prefix("x")
    with pytest.warns(lk.FitWarning, match=r"more columns \(15\) than rows \(10\)"):
        assert "more columns" in str(lk.lm("x0 ~ .", data).summary())
