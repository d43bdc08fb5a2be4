"""Random formulas in patsy's spellings, beside statsmodels' formula interface."""

import random

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import lmkit as lk

NUMBERS = {
    "x": [
        "x",
        "np.log(x)",
        "np.sqrt(x)",
        "I(x ** 2)",
        "center(x)",
        "standardize(x)",
        "bs(x, df=4)",
    ],
    "z": ["z", "np.exp(z)", "np.power(z, 3)", "np.abs(z)", "np.where(z > 0, z, 0)", "I(z > 0)"],
    "v": ["Q('my v')", "np.log1p(Q('my v'))", "np.maximum(Q('my v'), 0.5)", "I(x * Q('my v') / 2)"],
}
CODINGS = ["{}", "C({})", "C({}, Sum)", "C({}, Helmert)", "C({}, Poly)", "C({}, Treatment)"]
FACTORS = {
    "a": [
        *(c.format("a") for c in CODINGS),
        "C(a, Treatment('q'))",
        "C(a, Treatment(reference='r'))",
    ],
    "b": [*(c.format("b") for c in CODINGS), "C(b, levels=['t', 's'])"],
    "k": [c.format("k") for c in CODINGS[1:]],
}
SHAPES = ["{} + {} + {}", "{} * {} + {}", "({} + {} + {}) ** 2", "{} / {} + {}", "{} + {}:{}"]
SHAPES += [
    "{} * ({} + {})",
    "{0} * {1} * {2} - {0}:{1}:{2}",
    "0 + {} + {} + {}",
    "{} * {} + {} - 1",
]


@pytest.mark.slow
def test_fitted_values_equal_those_of_statsmodels(rng):
    n, chance, spellings = 300, random.Random(0), list((NUMBERS | FACTORS).values())
    data = pd.DataFrame({"x": rng.uniform(1, 5, n), "z": rng.normal(size=n), "my v": rng.random(n)})
    data = data.assign(y=rng.normal(size=n), k=rng.integers(3, size=n))
    data = data.assign(a=rng.choice(list("pqr"), n), b=rng.choice(list("st"), n))
    for _ in range(200):
        variables = map(chance.choice, chance.sample(spellings, 3))
        formula = "y ~ " + chance.choice(SHAPES).format(*variables)
        expected = smf.ols(formula, data).fit().fittedvalues
        assert np.allclose(lk.lm(formula, data).fitted, expected, 0, 1e-8), formula
