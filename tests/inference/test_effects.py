"""effects, against R's emmeans and against predictions averaged by hand."""

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import assert_close, case_name, from_r, r_data

R = from_r("selection")


def assert_pairs(pairs, expected):
    assert_close(pairs[["estimate", "std_error"]].T, expected[:2])
    np.testing.assert_allclose(pairs.p_value, expected[-1], atol=2e-6)  # R's ptukey is good to that


def test_means_slopes_and_pairs_of_lm(cars):
    fit = lk.lm("Fuel ~ Weight * Type + HP", cars)
    result = lk.effects(fit, "Type")
    assert_close(
        result.table[["fit", "std_error", "lower", "upper"]].T, np.array(R["means"])[[0, 1, 3, 4]]
    )
    assert_pairs(result.pairs, R["pairs"])
    assert result.pairs.contrast[0] == "Compact - Large"
    assert_close(
        lk.effects(fit, "Weight", "Type").slopes[["estimate", "std_error"]].T,
        R["slopes"][:2],
        rtol=1e-7,
    )


def test_glm_and_pairs_within_levels():
    data = r_data("warpbreaks")
    result = lk.effects(lk.glm("breaks ~ wool + tension", data, family="poisson"), "tension")
    assert_close(result.table[["fit", "std_error"]].T, R["rates"][:2])
    assert_pairs(result.pairs, R["rate_pairs"])
    assert_pairs(
        lk.effects(lk.lm("breaks ~ wool * tension", data), "tension", "wool").pairs, R["within"]
    )


def test_it_works_through_transforms_and_interactions(cars):
    fit = lk.lm("Fuel ~ log(Weight) * poly(HP, 2) + C(Reliability)", cars)
    rows, result = cars.dropna(), lk.effects(fit, "Weight")
    assert_close(
        result.table.fit, [fit.predict(rows.assign(Weight=w)).mean() for w in result.table.Weight]
    )
    rise = fit.predict(rows.assign(Weight=rows.Weight + 0.01)) - fit.predict(
        rows.assign(Weight=rows.Weight - 0.01)
    )
    assert_close(result.slopes.estimate, [rise.mean() / 0.02], rtol=1e-6)
    assert lk.effects(fit, "Reliability").pairs.contrast[0] == "1 - 2"


def test_a_classifier_gives_each_class(cars):
    fit = lk.knn("Type ~ Weight + HP", cars, k=5)
    table = lk.effects(fit, "Weight", at={"Weight": [2000]}).table
    assert_close(table.iloc[0, 1:], fit.predict(cars.assign(Weight=2000), type="prob").mean())


def test_what_is_not_estimable_is_missing(cars):
    result = lk.effects(lk.lm("Fuel ~ Type * Country", cars), "Type", "Country")
    assert result.table.fit.notna().sum() == len(cars[["Type", "Country"]].drop_duplicates())
    assert "not estimable" in str(result)


def test_an_unused_column(cars):
    with pytest.raises(lk.DataError, match="'Weight'"):
        lk.effects(lk.lm("Fuel ~ log(Weight)", cars), "weight")


def test_slopes_suit_the_scale_of_each_row(rng):
    x, noise = rng.normal(size=(2, 60))
    data = {"y": x + noise, "wide": np.exp(5 * x), "far": 1.7e12 + 10 * x, "whole": x.round()}
    fit = lk.lm("y ~ log(wide)", data)
    assert_close(
        lk.effects(fit, "wide").slopes.estimate,
        [np.mean(fit.coef.iloc[1] / data["wide"])],
        rtol=1e-5,
    )
    fit = lk.lm("y ~ far", data)
    assert_close(lk.effects(fit, "far").slopes.estimate, [fit.coef["far"]])
    assert lk.effects(lk.lm("y ~ floor(whole)", data), "whole").slopes is None


def test_a_separated_fit_has_no_errors(cars):
    with pytest.warns(lk.FitWarning, match="separation"):
        result = lk.effects(lk.glm("I(Weight > 3000) ~ Type", cars, family="binomial"), "Type")
    assert result.pairs.p_value.isna().all()
    assert "no standard errors" in str(result)


def test_awkward_names_and_small_integers(cars):
    data = cars.assign(fit=(cars.HP - 150).astype("int8"), contrast=cars.Type)
    result = lk.effects(
        lk.lm("Fuel ~ fit + contrast", data), "fit", "contrast", at={"contrast": "Van"}
    )
    assert list(result.table)[:3] == ["fit_", "contrast_", "fit"]
    assert result.table.fit_.iloc[[0, -1]].tolist() == [-87, 75]


def keyed(expected):
    """marginaleffects' rows by variable and first level, which is how they differ."""
    table = pd.DataFrame(expected).replace({"dY/dX": "slope"})
    level = table.contrast.str.replace(r"ln\(mean\((.*?)\).*| - .*", r"\1", regex=True)
    return table.set_index(["term", level])[["estimate", "std.error"]]


@pytest.mark.parametrize("case", from_r("effects"), ids=case_name)
def test_every_average_effect_is_that_of_marginaleffects(case):
    fit = lk.glm(case["formula"], r_data(case["data"]), family=case["family"])
    for scale, expected in (("difference", case["slopes"]), ("ratio", case["log_ratios"])):
        found = lk.effects(fit, scale=scale).slopes
        found = found.set_index(["variable", found.contrast.str.split(" [-/] ").str[0]])
        if scale == "ratio":
            found = found.assign(
                estimate=np.log(found.estimate), std_error=found.std_error / found.estimate
            )
        else:
            assert len(found) == len(expected["term"])
        if expected:
            expected = keyed(expected)
            assert_close(found.estimate[expected.index], expected.estimate, rtol=1e-5)
            assert_close(found.std_error[expected.index], expected["std.error"], rtol=2e-3)


def test_the_intervals_of_pairs_are_tukeys_or_dunnetts():
    fit = lk.lm("weight ~ feed", r_data("chickwts"))
    pairs, tukey = lk.effects(fit, "feed").pairs, np.array(R["tukey"])
    assert_close(-pairs[["estimate", "upper", "lower"]], tukey[:, :3], rtol=1e-5, floor=1e-6)
    result = lk.effects(fit, "feed", contrast="baseline")
    assert (result.pairs.contrast[0], "Dunnett" in str(result)) == ("horsebean - casein", True)
    # From R's multcomp, which integrates by simulation.
    assert_close(result.pairs.p_value[2:], [0.167045, 0.00306475, 0.999453], rtol=1e-3)
    assert_close(result.pairs.eval("(upper - estimate) / std_error"), [2.578545] * 5, rtol=1e-4)
    other = lk.effects(fit.update(". ~ relevel(feed, 'soybean')"), "feed", contrast="baseline")
    assert other.pairs.contrast[0] == "casein - soybean"


@pytest.mark.parametrize("link", ["logit", "cloglog", "cauchit", "log", "identity"])
def test_a_glms_interval_is_made_on_the_link_scale(link):
    data = {"g": ["a"] * 40 + ["b"] * 40, "y": [1] + [0] * 39 + [1] * 8 + [0] * 32}
    fit = lk.glm("y ~ g", data, family="binomial", link=link)
    table = lk.effects(fit, "g").table[["fit", "lower", "upper"]]
    assert_close(table, fit.predict({"g": ["a", "b"]}, interval="confidence"))
    assert (table.lower > 0).all() or link == "identity"
    assert (table.lower >= 0).all()


def test_the_effect_of_a_0_1_column_is_a_difference_within_each_level():
    data = r_data("birthwt")
    fit = lk.glm("low ~ smoke * factor(race) + age", data, family="binomial")
    slopes = lk.effects(fit, "smoke", "race").slopes
    means = [[fit.predict(data.assign(smoke=s, race=r)).mean() for s in (0, 1)] for r in (1, 2, 3)]
    assert_close(slopes.estimate, np.diff(means)[:, 0])
    assert (slopes.contrast[0], slopes.race.tolist()) == ("1 - 0", [1, 2, 3])


def test_rates_and_their_ratios_at_a_given_exposure():
    fit = lk.glm("Claims ~ District + offset(log(Holders))", r_data("Insurance"), family="poisson")
    result = lk.effects(fit, "District", at={"Holders": 1000}, scale="ratio", contrast="baseline")
    assert_close(result.table.fit[0], 1000 * np.exp(fit.coef.iloc[0]))
    assert_close(result.pairs.estimate, np.exp(fit.coef[1:]))
    assert "own offset" not in str(result)


def test_a_ratio_per_unit_of_a_poisson_model_is_its_rate_ratio(made_up):
    fit = lk.glm("s ~ x + a", made_up, family="poisson")
    found = lk.effects(fit, scale="ratio").slopes[["estimate", "lower", "upper"]]
    expected = pd.concat([fit.coef, fit.confint(method="wald")], axis=1)[1:]
    assert_close(found, np.exp(expected), rtol=1e-7)
    with pytest.raises(lk.DataError, match="above zero"):
        lk.effects(lk.lm("I(y - 99) ~ a", made_up), scale="ratio")


def test_slopes_at_given_values(made_up):
    fit = lk.lm("y ~ x + I(x^2)", made_up)
    slopes = lk.effects(fit, at={"x": [1, 3]}).slopes
    assert_close(slopes.estimate, fit.coef["x"] + 2 * fit.coef["I(x^2)"] * np.array([1, 3]), 1e-6)


def test_a_contrast_is_estimable_though_single_cells_are_not():
    result = lk.effects(lk.lm("yield ~ block + N * P * K", r_data("npk")), "N")
    assert_pairs(result.pairs, np.array(R["npk"])[:, None])
    assert result.table.fit.notna().all()
    twins = lk.lm("y ~ x + w", {"x": [1e9, 2e9, 4e9, 7e9], "w": [1, 2, 4, 7], "y": [1, 3, 2, 5]})
    assert lk.effects(twins).slopes.estimate.isna().all()


@pytest.mark.parametrize("wild", [99999, 1e9])
def test_one_wild_value_does_not_hide_a_slope(rng, wild):
    x = rng.normal(size=300)
    fit = lk.glm(
        "y ~ x",
        {"x": np.r_[x, wild], "y": np.r_[rng.logistic(size=300) < x, True]},
        family="binomial",
    )
    result = lk.effects(fit, "x")
    assert_close(
        result.slopes.estimate, [fit.coef["x"] * np.mean(fit.fitted * (1 - fit.fitted))], 1e-5
    )
    assert result.table.x.max() == x.max()


def test_every_kind_of_variable_and_model_has_its_effects(cars):
    cars["day"] = pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(cars.HP, "D")
    fit = lk.lm("Fuel ~ day + cut(Weight, 3) + I(Price > 12000) + Type", cars)
    result = lk.effects(fit)
    assert_close(result.slopes.estimate[:3], [fit.coef["day"], np.nan, np.nan], rtol=1e-6)
    assert "moves in steps" in str(result)
    near = lk.knn("Type ~ Weight + Country", cars, k=9)
    slopes = lk.effects(near).slopes.set_index(["contrast", "class"]).estimate
    a, b = (near.predict(cars.assign(Country=c), type="prob").mean() for c in ("USA", "France"))
    assert_close(slopes["USA - France"], a - b)
    assert slopes["slope", "Small"] < 0 < slopes["slope", "Van"]
    for found in (result, lk.effects(near), lk.effects(lk.tree("Fuel ~ Weight", cars))):
        found.plot().figure.canvas.draw()


def test_plots_join_levels_draw_smooth_curves_and_take_many_levels(made_up):
    fit = lk.lm("y ~ a * b + poly(x, 3) + C(id)", made_up.assign(id=made_up.index % 120))
    assert lk.effects(fit, "a", "b").plot().containers[0].lines[0].get_linestyle() == "-"
    assert len(lk.effects(fit, "x").plot().lines[0].get_xdata()) == 100
    assert len(lk.effects(fit, "id").plot().get_xticks()) == 60
    lines = lk.effects(fit, "x", "id", at={"x": [1, 2]}).plot().lines
    assert len({tuple(line.get_color()) for line in lines}) == 120


@pytest.mark.parametrize("wild", [1e5, 1e7, 1e9, -1e12])
def test_a_slope_that_a_wild_value_has_flattened_is_still_the_coefficient(rng, wild):
    data = {"x": np.r_[rng.uniform(1, 3, 99), wild], "y": 5 + rng.normal(size=100)}
    fit = lk.lm("y ~ x", data)
    found = lk.effects(fit).slopes[["estimate", "std_error"]]
    assert_close(found.iloc[0] / [fit.coef["x"], fit.se["x"]], [1, 1], rtol=1e-4)


@pytest.mark.parametrize("step", ["I(t > 2)", "I(t == 0)"])
def test_a_column_that_also_enters_a_step_has_the_slope_between_steps(rng, step):
    fit = lk.lm(f"y ~ t + {step}", {"t": np.arange(60) % 6, "y": rng.normal(size=60)})
    assert_close(lk.effects(fit, "t").slopes.estimate, [fit.coef["t"]], rtol=1e-6)
    assert "leaves out its steps" in str(lk.effects(fit))


def test_a_switch_is_always_on_less_off(rng):
    fit = lk.lm("y ~ b", {"b": np.arange(20) % 2, "y": rng.normal(size=20)})
    shown = str(lk.effects(fit, "b"))
    assert "1 - 0" in shown
    assert "0 - 1" not in shown


def test_a_line_is_drawn_in_order():
    fit = lk.lm("Fuel ~ Weight", lk.load("cars"))
    panel = lk.effects(fit, "Weight", at={"Weight": [3000, 2000, 2500]}).plot()
    assert list(panel.lines[0].get_xdata()) == [2000, 2500, 3000]


@pytest.mark.parametrize("name", ["x", "z", "g"])
def test_averages_of_many_rows_equal_brute_force(rng, name):
    data = pd.DataFrame(rng.uniform(1, 3, (5000, 4)), columns=["x", "z", "v", "y"])
    data["g"] = rng.choice(list("abc"), 5000)
    fit = lk.lm("y ~ x + poly(z, 2) + g * v", data, weights="v")
    table = lk.effects(fit, name).table
    means = [np.average(fit.predict(data.assign(**{name: x})), weights=data.v) for x in table[name]]
    assert_close(table.fit, means)
    slope = lk.effects(fit).table.iloc[0]
    assert_close([slope.estimate, slope.std_error], [fit.coef.x, fit.se.x], 1e-6)
