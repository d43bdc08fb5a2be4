"""lm on real data, held to R, to NIST and to the known pitfalls."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from tests.reference import (
    FIXTURES,
    assert_close,
    case_name,
    certified_coefficients,
    correct_digits,
    from_r,
    nist,
    r_data,
)

CASES = from_r("lm")


def fit_of(case):
    return lk.lm(case["formula"], r_data(case["data"]), weights=case["weights"] or None)


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_numbers(case):
    fit = fit_of(case)
    assert list(fit.coef.index) == case["names"]
    assert_close(fit.coef, case["coef"], floor=1e-14)
    assert_close(fit.se, case["se"], floor=0)
    assert_close(fit.vcov.sum(), case["vcov_sums"])
    assert_close(fit.confint(0.9).lower, case["lower"] or [])
    assert_close(fit.residuals, case["residuals"], floor=1e-10)
    assert_close(fit.fitted, case["fitted"], floor=1e-10)
    for name, expected in case["statistics"].items():
        # With an offset, R 4.2 counts it as explained. See test_linear.py.
        if expected is not None and not ("offset" in case["formula"] and "squared" in name):
            assert getattr(fit, name) == pytest.approx(expected, rel=1e-8, abs=0), name


@pytest.mark.filterwarnings("ignore:the fit is weighted")
@pytest.mark.parametrize("case", [c for c in CASES if c["confidence"]], ids=case_name)
def test_intervals(case):
    fit = fit_of(case)
    new = r_data(case["data"]).loc[fit.residuals.index[[0, 2, 4]]]
    assert_close(fit.predict(new, interval="confidence"), case["confidence"])
    assert_close(fit.predict(new, interval="prediction", level=0.8), case["prediction"])


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_printed_summary(case):
    printed = str(fit_of(case).summary()).partition("\n\nNotes:")[0].splitlines()[3:]
    compared = slice(-2 if "offset" in case["formula"] else None)
    assert printed[compared] == case["summary"][compared]


def powers(degree):
    return "y ~ x + " + " + ".join(f"I(x^{k})" for k in range(2, degree + 1))


@pytest.mark.parametrize(
    ("name", "formula", "possible"),
    [
        ("Norris", "y ~ x", 14.1),
        ("Pontius", powers(2), 13.5),
        ("NoInt1", "y ~ 0 + x", 14.7),
        ("NoInt2", "y ~ 0 + x", 15),
        ("Filip", powers(10), 7.6),
        ("Filip", "y ~ poly(x, 10, raw = TRUE)", 7.6),
        ("Longley", "y ~ .", 14.6),
        ("Wampler1", powers(5), 15),
        ("Wampler2", powers(5), 13.2),
        ("Wampler3", powers(5), 15),
        ("Wampler4", powers(5), 15),
        ("Wampler5", powers(5), 15),
    ],
)
def test_nist_within_a_digit_of_what_float64_allows(name, formula, possible):
    header, values = nist(name)
    data = pd.DataFrame(values).rename(columns={0: "y", 1: "x"})
    estimates, errors = certified_coefficients(header)
    fit = lk.lm(formula, data)
    assert correct_digits(fit.coef, estimates) >= possible - 1
    assert correct_digits(fit.se, errors) >= min(possible - 1, 9)


@pytest.mark.parametrize(
    ("formula", "estimates", "errors", "sigma", "r_squared", "f"),
    [
        ("Weight", [0.3914, 0.0013], [0.2995, 0.0001], 0.3877, 0.7425, 167.2),
        (
            "Weight + Disp.",
            [0.479, 0.0012, 0.0009],
            [0.3418, 0.0002, 0.0016],
            0.3901,
            0.7438,
            82.75,
        ),
        ("Disp.", [2.6919, 0.01], [0.2074, 0.0013], 0.5351, 0.5096, 60.26),
        (
            "Type",
            [4.1677, 0.8001, 0.4338, -0.8943, -0.21, 1.1456],
            [0.109, 0.2669, 0.1599, 0.1599, 0.1779, 0.1932],
            *(0.422, 0.7159, 27.22),
        ),
        (
            "Weight + C(Type)",
            [1.6721, 0.0009, 0.0432, 0.1022, -0.396, -0.1905, 0.5298],
            [0.5683, 0.0002, 0.2859, 0.1565, 0.1775, 0.1533, 0.2163],
            *(0.3634, 0.7933, 33.9),
        ),
    ],
)
def test_published_tables_of_the_cars(cars, formula, estimates, errors, sigma, r_squared, f):
    fit = lk.lm(f"Fuel ~ {formula}", cars)
    assert (fit.coef.round(4).tolist(), fit.se.round(4).tolist()) == (estimates, errors)
    assert (round(fit.sigma, 4), round(fit.r_squared, 4)) == (sigma, r_squared)
    assert float(f"{fit.glance().statistic.item():.4g}") == f


PITFALLS = json.loads((FIXTURES / "pitfalls.json").read_text())


def pitfall_data(case):
    dtypes = case.get("dtypes", {})
    return pd.DataFrame(
        {
            name: pd.Categorical(values, **dtypes[name])
            if isinstance(dtypes.get(name), dict)
            else pd.Series(values, dtype=dtypes.get(name))
            for name, values in case["data"].items()
        }
    )


def assert_pitfall(fit, case):
    expected = case["expect"]
    assert list(fit.coef.index) == list(expected["coef"])
    assert_close(fit.coef, list(expected["coef"].values()), floor=0)
    assert (fit.nobs, fit.df_resid) == (expected["nobs"], expected["df_resid"])
    if "predict" in expected:
        assert_close(fit.predict(case["newdata"]), expected["predict"])


@pytest.mark.filterwarnings("ignore:x.2 in a formula")
@pytest.mark.parametrize("case", [c for c in PITFALLS if c["model"] == "lm"], ids=lambda c: c["id"])
def test_pitfalls(case):
    data, expected = pitfall_data(case), case["expect"]
    if words := expected.get("error_mentions"):
        with pytest.raises(lk.DataError, match=".*".join(map(re.escape, words))):
            lk.lm(case["formula"], data).predict(case.get("newdata"))
        return
    fit = lk.lm(case["formula"], data, weights=case.get("weights"))
    assert_pitfall(fit, case)
    assert_close(fit.se, list(expected["se"].values()), floor=0)
    assert "r2" not in expected or np.isclose(fit.r_squared, expected["r2"], rtol=1e-10)
