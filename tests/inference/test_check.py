"""By simulation: clean data rarely raises a flag, and each planted fault raises its own."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import lmkit as lk


def simulate(seed, rows, fault=None):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, rows))
    group = rng.integers(3, size=rows)
    match fault:
        case "non-linearity in x":
            noise += 1.2 * x**2
        case "unequal spread":
            noise *= np.exp(0.8 * x.clip(-1.5, 1.5))
        case "non-normality":
            noise = rng.chisquare(1, rows)
        case "autocorrelation":
            noise = lfilter([1], [1, -0.75], noise)
        case "outliers":
            noise[7] = 9
        case "influential rows":
            x[7], noise[7] = rows**0.5, -8
        case "collinearity":
            z = x + z / 10
    data = pd.DataFrame({"x": x, "z": z, "g": pd.Categorical(group), "y": x - z + group + noise})
    return lk.lm("y ~ x + z + g", data)


def flags(fit):
    table = lk.check(fit).table
    assert table.flagged.equals(table.next_step != "")
    return list(table.index[table.flagged])


@pytest.mark.parametrize(("rows", "runs", "most"), [(60, 300, 0.08), (100_000, 15, 0.08)])
@pytest.mark.slow
def test_clean_data_rarely_raises_a_flag(rows, runs, most):
    assert np.mean([bool(flags(simulate(seed, rows))) for seed in range(runs)]) <= most


@pytest.mark.parametrize(("rows", "runs"), [(60, 30), (100_000, 2)])
@pytest.mark.parametrize(
    "fault",
    [
        "non-linearity in x",
        "unequal spread",
        "non-normality",
        "autocorrelation",
        "outliers",
        "influential rows",
        "collinearity",
    ],
)
def test_each_planted_fault_raises_its_own(fault, rows, runs):
    assert np.mean([fault in flags(simulate(seed, rows, fault)) for seed in range(runs)]) >= 0.8


def test_unequal_spread_is_not_taken_for_a_curve():
    found = [flags(simulate(seed, 500, "unequal spread")) for seed in range(40)]
    assert sum(any("linearity in" in name for name in names) for names in found) <= 2


def test_a_mended_fault_is_no_longer_flagged():
    assert not flags(simulate(0, 300, "non-linearity in x").update(". ~ . + I(x^2)"))
    assert "unequal spread" not in flags(simulate(0, 300, "unequal spread").update(vcov="HC3"))
    assert "autocorrelation" not in flags(simulate(0, 300, "autocorrelation").update(vcov="HAC"))


def test_pairs_in_order_are_not_taken_for_autocorrelation(rng):
    data = {"y": rng.normal(size=200), "pair": np.arange(200) // 2, "x": rng.normal(size=200)}
    assert "autocorrelation" not in flags(lk.lm("y ~ x + C(pair)", data))


@pytest.mark.parametrize(
    "right",
    ["1", "0 + Weight", "0 + Type + Weight", "Type", "Country * Type", "I(HP > 99)", "ns(HP, 3)"],
)
def test_any_shape_of_model_is_checked(cars, right):
    report = lk.check(lk.lm(f"Fuel ~ {right}", cars, weights=cars.index % 7))
    assert "outliers" in str(report)
    assert report.table.flagged["collinearity"] == (right == "Country * Type")


def test_uneven_spread_is_no_curve_beside_columns_of_0_and_1():
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.integers(0, 2, (200, 12)).astype(float)).add_prefix("d")
    data["x"] = rng.normal(size=200)
    data["y"] = data.x + rng.normal(size=200) * (0.2 + data.x**2)
    row = lk.check(lk.lm("y ~ .", data)).table.loc["non-linearity in x"]
    assert (row.test, row.flagged) == ("robust F", False)


@pytest.mark.parametrize("pairs", [5, 3000])
def test_residuals_that_are_all_equal_have_no_shape_to_test(pairs):
    fit = lk.lm("y ~ 0 + x", {"x": [1.0, -1] * pairs, "y": [3.0, -1] * pairs})
    assert "non-normality" not in lk.check(fit).table.index
