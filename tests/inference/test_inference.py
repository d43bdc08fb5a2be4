"""What the fixtures from R do not cover: refusals, large inputs and brute force."""

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda fit: fit.update(". ~ . + Reliability"), r"different rows.*dropna.*'Reliability'"),
        (lambda fit: fit.update("log(.) ~ . + HP"), "different responses"),
        (lambda fit: fit.update(". ~ . + HP", weights="HP"), "different weights"),
        (lambda fit: fit.update(". ~ HP + Type"), "not nested"),
        (lambda fit: fit.update(". ~ . + Type + offset(HP)"), "not nested"),
    ],
)
def test_anova_refuses_models_that_do_not_compare(cars, other, words):
    fit = lk.lm("Fuel ~ Weight", cars)
    with pytest.raises(lk.DataError, match=words):
        lk.anova(fit, other(fit))


def test_an_offset_is_nested_within_its_term(cars):
    free, fixed = (
        lk.lm("Fuel ~ Weight", cars, vcov="HC1"),
        lk.lm("Fuel ~ offset(Weight/1000)", cars),
    )
    assert_close(lk.anova(fixed, free).statistic.iloc[1], free.test("Weight = 0.001").statistic)


@pytest.mark.filterwarnings("ignore:empty cells")
@pytest.mark.parametrize("kind", [2, 3])
def test_anova_with_empty_cells_ignores_the_coding_and_the_order(cars, kind):
    tables = [
        lk.anova(
            lk.lm(f"Price ~ {right}", cars[cars.Country.isin(["USA", "Japan", "Japan/USA"])]),
            type=kind,
        )
        for right in ("Country * Type", "relevel(Country, 'USA') * relevel(Type, 'Van')")
    ]
    assert_close(*tables)


def test_a_row_of_no_weight_is_no_observation(cars):
    weights = cars.index % 4
    for options in ({"vcov": "HC1"}, {"vcov": "HC3"}, {"vcov": "HAC"}, {"cluster": "HP"}):
        fit = lk.lm("Fuel ~ Weight", cars, weights=pd.Series(weights), **options)
        without = fit.update(data=cars[weights > 0])
        assert_close(fit.se, without.se)
        pd.testing.assert_frame_equal(lk.influence(fit), lk.influence(without))


def test_influence_equals_refitting_without_each_row(cars):
    fit = lk.lm("Fuel ~ Weight + Type", cars, weights="HP")
    table = lk.influence(fit)
    for row in (0, 17, 59):
        other = fit.update(data=cars.drop(row))
        moves = (fit.coef - other.coef) / (fit.se / fit.sigma * other.sigma)
        assert_close(table.filter(like="dfbetas").loc[row], moves)


@pytest.mark.parametrize("right", ["x + a * b + a:z", "x + I(x + z/1e4) + a"])
def test_large_fits_equal_the_textbook_sandwich(rng, right):
    n = 9000
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["y", "x", "z"])
    data = data.assign(a=rng.choice(list("pqrstuv"), n), b=rng.choice(list("klm"), n))
    data = data.assign(w=rng.random(n), firm=rng.integers(5000, size=n))
    fit = lk.lm(f"y ~ {right}", data, weights="w")
    q, r = np.linalg.qr(lk.model_matrix(fit.formula, data).mul(data.w**0.5, axis=0))
    leverage, scores = (q**2).sum(axis=1), q * (fit.residuals * data.w**0.5).to_numpy()[:, None]
    assert_close(lk.influence(fit).leverage, leverage)
    by_firm = pd.DataFrame(scores).groupby(data.firm).sum().to_numpy()
    by_firm = by_firm * np.sqrt(len(by_firm) / (len(by_firm) - 1))
    for options, rows in (
        ({"vcov": "HC3"}, scores / (1 - leverage[:, None])),
        ({"vcov": "HC0", "cluster": "firm"}, by_firm),
    ):
        assert_close(fit.update(**options).se, np.linalg.norm(np.linalg.solve(r, rows.T), axis=1))


def test_clusters_stay_aligned_when_rows_drop(cars):
    formula = "Fuel ~ Weight + Reliability"
    expected = lk.lm(formula, cars.dropna(), cluster="Country").se
    for cluster in ("Country", cars.Country.to_numpy(), cars.Country.sort_values()):
        assert_close(lk.lm(formula, cars, cluster=cluster).se, expected)
    assert f"Country ({cars.dropna().Country.nunique()} clusters" in str(
        lk.lm(formula, cars, cluster="Country").summary()
    )


def test_too_few_clusters_give_no_overall_test(cars):
    assert (
        lk.lm("Fuel ~ Weight + Type", cars, cluster=cars.index % 3).glance().statistic.isna().all()
    )
    with pytest.raises(lk.DataError, match="one cluster"):
        lk.lm("Fuel ~ Weight", cars, cluster=np.ones(60))


def test_hc3_has_no_error_for_what_rests_on_one_row(cars):
    with pytest.warns(lk.FitWarning, match="leverage of 1"):
        fit = lk.lm("Fuel ~ Weight + I(HP == 63)", cars, vcov="HC3")
    assert fit.se.isna().tolist() == [False, False, True]
    assert_close(fit.se[:2], lk.lm("Fuel ~ Weight", cars[cars.HP != 63], vcov="HC3").se)


def test_vif_of_an_aliased_term_is_infinite(cars):
    table = lk.vif(lk.lm("Fuel ~ Weight + HP + I(2 * Weight)", cars))
    assert_close(table.gvif, [np.inf, 1 / (1 - cars.HP.corr(cars.Weight) ** 2), np.inf])


@pytest.mark.parametrize(
    "text",
    [
        "TypeLarge = TypeVan",
        "TypeLarge - TypeVan",
        "2*TypeLarge == (TypeVan + TypeVan)",
        "-TypeVan/3 + 1 = 1 - TypeLarge/3",
    ],
)
def test_ways_to_write_a_hypothesis(cars, text):
    expected = lk.lm("Fuel ~ Weight + relevel(Type, 'Van')", cars).tidy().iloc[3]
    assert expected.name.endswith("Large")
    assert_close(lk.lm("Fuel ~ Weight + Type", cars).test(text).p_value, expected.p_value)


def test_any_name_can_stand_in_a_hypothesis(cars):
    fit = lk.lm("Fuel ~ poly(HP, 2) + cut(Weight, 3) * Disp. + I(Country == 'USA')", cars)
    for name, p_value in fit.tidy().p_value.items():
        assert_close(fit.test(f"{name} = 0").p_value, p_value)
    both = fit.test("poly(HP, 2)1 = poly(HP, 2)2 = 0")
    assert_close(both.statistic, lk.drop1(fit).statistic["poly(HP, 2)"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("TypeLarg = 0", "'TypeLarge'"),
        ("TypeCompact = 0", "baseline"),
        ("Weight = ", "linear"),
        ("Weight * TypeVan = 0", "linear"),
        ("Weight = 0, Weight = 1", "contradict"),
        ("I(2 * Weight) = 0", "aliased"),
        ("1 = 1", "repeat"),
    ],
)
def test_bad_hypotheses(cars, text, words):
    with pytest.raises((lk.FormulaError, lk.DataError), match=words):
        lk.lm("Fuel ~ Weight + Type + I(2 * Weight)", cars).test(text)


def test_table_shows_significant_digits_and_the_kind_of_error(cars):
    fit = lk.lm("Fuel ~ Weight", cars)
    text = str(lk.table({"plain": fit, "more": fit.update(". ~ . + Type", vcov="HC3")}))
    rows = {line.split()[0]: line.split()[1:] for line in text.splitlines()}
    assert rows["Weight"][0] == "0.00132***"
    assert rows["Weight"][1].startswith("0.000885")
    assert (rows["n"], rows["R²"]) == (["60", "60"], ["0.743", "0.793"])
    assert (rows["plain"], rows["Errors"]) == (["more"], ["classical", "HC3"])


def test_table_escapes_the_words_of_users(cars):
    cars["g"] = np.where(cars.HP > 120, "z<b>&_%$\\x|*[a]\n", "a")
    table = lk.table({"<i>#": lk.lm("Fuel ~ g", cars)})
    assert "gz&lt;b&gt;&amp;" in table.to_html()
    assert "<i>" not in table.to_html() + table.to_markdown()
    assert r"gz&lt;b&gt;&amp;\_%\$\\x\|\*\[a\]\\n" in table.to_markdown()
    assert r"gz\textless{}b\textgreater{}\&\_\%\$\textbackslash{}x\textbar{}" in table.to_latex()


def test_a_term_can_be_named_without_its_spaces():
    fit = lk.lm("Fuel ~ poly(Weight,2)", lk.load("cars"))
    assert_close(fit.test("poly(Weight,2)").statistic, lk.anova(fit).statistic.iloc[0])
    assert len(fit.confint("poly(Weight,2)")) == 2
