"""The solver against exact rational arithmetic and against NumPy on the full matrix."""

import tracemalloc
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from lmkit.distributions import quartiles
from lmkit.linalg.doubled import Sliced
from tests.reference import assert_close


def exact_fit(matrix, y):
    """Coefficients and standard errors, by Gauss-Jordan elimination on fractions."""
    x = np.array([[Fraction(value) for value in row] for row in np.column_stack([matrix, y])])
    sums, size = x.T @ x, x.shape[1] - 1
    table = np.column_stack([sums[:-1], np.eye(size, dtype=int).astype(object)])
    for j in range(size):
        table[j] = table[j] / table[j, j]
        for i in set(range(size)) - {j}:
            table[i] = table[i] - table[i, j] * table[j]
    variance = (sums[-1, -1] - table[:, size] @ sums[:-1, -1]) / (len(y) - size)
    errors = (table[:, size + 1 :].diagonal() * variance).astype(float) ** 0.5
    return table[:, size].astype(float), errors


@pytest.mark.parametrize("origin", [2000, 1.7e9, 1e14])
@pytest.mark.parametrize(
    "terms", ["t", "t + x", "0 + g + t", "g * t", "g/t", "0 + g + g:t", "C(g, Sum) * t"]
)
def test_values_far_from_zero(rng, origin, terms):
    steps = rng.integers(50, size=60)
    data = pd.DataFrame({"t": origin + steps, "g": ["a", "b", "c"] * 20, "x": rng.normal(size=60)})
    data["y"] = 1e6 + steps / 7 + rng.normal(size=60)
    fit = lk.lm(f"y ~ {terms}", data)
    coef, errors = exact_fit(lk.model_matrix(f"~ {terms}", data), data.y)
    assert_close(fit.coef, coef, rtol=1e-11, floor=0)
    assert_close(fit.se, errors, rtol=1e-11, floor=0)
    assert_close(fit.predict(data), data.y - fit.residuals, rtol=1e-14)
    if terms.startswith("0"):
        assert 1 - fit.r_squared == pytest.approx(fit.deviance / (data.y**2).sum(), rel=1e-3)


@pytest.mark.parametrize("rows", [50, 40_000])
@pytest.mark.parametrize(
    ("make", "repeats"),
    [
        (lambda d: d.x / 3 + d.z * 0.7, "a combination of x and z"),
        (lambda d: d.x * 1.8 + 1e9, "a combination of (Intercept) and x"),
        (lambda d: (d.x + d.z).map("{:.15g}".format).astype(float), "a combination of x and z"),
        (lambda d: (d.x + d.z).astype("float32"), "a combination of x and z"),
        (lambda d: np.where(d.x > 0, 0.1 + 0.2, 0.3), "(Intercept)"),
        (lambda d: 0.0, "zero in every row"),
    ],
)
def test_what_is_collinear_to_rounding_is_aliased(rng, rows, make, repeats):
    data = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["y", "x", "z", "last"])
    data["again"] = make(data)
    fit = lk.lm("y ~ x + z + again + last", data)
    assert fit.coef.isna().tolist() == [False, False, False, True, False]
    assert_close(fit.coef.dropna(), lk.lm("y ~ x + z + last", data).coef)
    assert repeats in " ".join(str(fit.summary()).split())
    assert_close(fit.predict(data), fit.fitted)


def test_a_duration_is_aliased_beside_its_two_timestamps(rng):
    start, duration = 1.7e9 + rng.random(99) * 1e7, rng.random(99) * 10
    data = {"y": rng.random(99), "start": start, "end": start + duration, "duration": duration}
    assert lk.lm("y ~ .", data).coef.isna().tolist() == [False, False, False, True]


@pytest.mark.parametrize("copies", [1, 1000])
def test_what_is_only_close_is_kept_and_right(rng, copies):
    data = pd.DataFrame(rng.normal(size=(40, 3)), columns=["y", "x", "z"])
    data["z"] = data.x + 1e-9 * data.z
    fit = lk.lm("y ~ x + z", pd.concat([data] * copies))
    assert_close(fit.coef, exact_fit(lk.model_matrix("~ x + z", data), data.y)[0], rtol=1e-10)
    assert "R would drop z" in str(fit.summary())


@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-6, 1e-7])
@pytest.mark.parametrize("fit_by", [lk.lm, partial(lk.glm, family="gaussian")])
def test_large_and_nearly_collinear_data_keeps_its_digits(rng, gap, fit_by):
    data = pd.DataFrame(rng.normal(size=(40, 3)), columns=["y", "x", "z"])
    data = data.assign(z=data.x + gap * data.z, w=rng.integers(1, 4, 40))
    repeated = data.loc[data.index.repeat(data.w)]
    # z - x is exact or nearly so, and has z's coefficient in a design that is well conditioned.
    x = np.column_stack([np.ones(len(repeated)), repeated.x, (repeated.z - repeated.x) / gap])
    fit = fit_by("y ~ x + z", pd.concat([data] * 1000), weights="w")
    coef, (squares,), *_ = np.linalg.lstsq(x, repeated.y)
    variance = np.linalg.inv(x.T @ x)[2, 2] * squares / fit.df_resid
    assert_close([fit.coef["z"], fit.se["z"]], [coef[2] / gap, variance**0.5 / gap], rtol=1e-8)


def test_more_columns_than_rows(rng):
    data = pd.DataFrame(rng.normal(size=(12, 41))).add_prefix("v")
    with pytest.warns(lk.FitWarning, match="more columns"):
        fit = lk.lm("v40 ~ .", data)
    assert fit.coef.notna().tolist() == [True] * 12 + [False] * 29
    assert_close(fit.predict(data), data.v40)
    assert "no residual degrees of freedom" in str(fit.summary())


@pytest.mark.parametrize("in_panels", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "terms",
    [
        "x + z + a + b + c",
        "x * z + a * b + many",
        "a * (x + z) + b:x",
        "0 + many + a:poly(x, 2) + b:a:z",
        "C(a, Helmert) * ordered(b) + x:many + C(c, Sum):z",
    ],
)
def test_large_fits_equal_numpy_on_the_full_matrix(rng, terms, weighted, in_panels, monkeypatch):
    if in_panels:
        monkeypatch.setattr("lmkit.linalg.matrix._SMALL_VALUES", 0)
    n = 5000
    data = pd.DataFrame(rng.normal(3, size=(n, 3)), columns=["y", "x", "z"])
    for name, count in {"a": 7, "b": 5, "c": 2, "many": 160}.items():
        data[name] = pd.Categorical(rng.integers(count, size=n))
    weights = rng.integers(4, size=n) / 3 if weighted else np.ones(n)
    fit = lk.lm(f"y ~ {terms}", data, weights=weights if weighted else None)
    x = lk.model_matrix(f"~ {terms}", data).to_numpy()
    q, r = np.linalg.qr(x * np.sqrt(weights)[:, None])
    inverse = np.linalg.inv(r)
    assert_close(fit.coef, inverse @ (q.T @ (data.y * np.sqrt(weights))))
    assert_close(fit.vcov, inverse @ inverse.T * fit.sigma**2)
    assert_close(fit.residuals, data.y - x @ fit.coef.to_numpy())


@pytest.mark.parametrize("n", [1000, 30_000])
def test_many_small_factors_take_little_memory(rng, n):
    data = pd.DataFrame(rng.integers(4, size=(n, 50))).add_prefix("q").astype("category")
    data["y"] = rng.normal(size=n)
    tracemalloc.start()
    fit = lk.lm("y ~ .", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    assert_close(fit.coef, np.linalg.lstsq(lk.model_matrix("y ~ .", data), data.y)[0])


@pytest.mark.parametrize("seed", range(5))
def test_a_fit_ignores_row_order_and_units(made_up, seed):
    unit = 10.0 ** np.random.default_rng(seed).integers(-60, 60)
    changed = made_up.sample(frac=1, random_state=seed).assign(x=lambda d: d.x * unit)
    before, after = (lk.lm("y ~ x * a + z", data).tidy() for data in (made_up, changed))
    assert_close(after.statistic, before.statistic, rtol=1e-10)


def test_whole_weights_give_the_coefficients_of_repeated_rows(made_up):
    repeated = made_up.loc[made_up.index.repeat(made_up.s)]
    assert_close(lk.lm("y ~ x * a", made_up, weights="s").coef, lk.lm("y ~ x * a", repeated).coef)


@pytest.mark.parametrize("size", [1, 2, 7, 2001, 2002, 2003, 2004, 50_000])
def test_quartiles(rng, size):
    for values in (rng.normal(size=size), rng.integers(5, size=size).astype(float)):
        assert_close(quartiles(values), np.quantile(values, [0, 0.25, 0.5, 0.75, 1]), rtol=1e-14)


@pytest.mark.parametrize("levels", [30, 50, 90])
def test_a_relation_that_fades_over_many_columns_is_found(levels):
    g = np.repeat(np.arange(levels), 4)
    data = {"y": np.sin(np.arange(len(g))), "g": g}
    fit, plain = (lk.lm(f"y ~ {kind}(g)", data, weights=g > 0) for kind in ("ordered", "factor"))
    assert fit.df_resid == plain.df_resid == 3 * (levels - 1)
    assert_close(fit.residuals[4:], plain.residuals[4:], floor=1e-8)


def test_powers_and_products_of_float32_columns_are_not_aliased(rng):
    data = pd.DataFrame(
        rng.normal([0, 40.7, -74], 0.02, (50, 3)), columns=["y", "u", "v"], dtype="f4"
    )
    for formula in ("y ~ u * v", "y ~ u + I(u^2)"):
        assert_close(lk.lm(formula, data).coef, lk.lm(formula, data.astype(float)).coef)


def test_a_column_of_zeros_costs_a_doubled_product_no_digits():
    lines, coef = np.random.default_rng(0).normal(size=(3, 50)), np.array([0.3, -0.7, 1e9])
    lines[2] = 0.0
    values, errors = Sliced(lines, 1).combined(coef, np.zeros(3))
    exact = np.vectorize(Fraction, otypes=[object])
    assert np.abs(exact(values) + exact(errors) - exact(coef) @ exact(lines)).max() < 1e-20
