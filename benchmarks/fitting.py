"""lm, from a DataFrame to the printed summary. The answer is one estimate and its error."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Benchmark, InPython, InR

import lmkit as lk

NUMBERS = " + ".join(f"x{i}" for i in range(10))
FIXEST = "library(fixest); setFixest_nthreads(0); setFixest_notes(FALSE)"


def simulated(rows=1_000_000, numbers=10, text=False, **levels):
    rng = np.random.default_rng(1)
    columns = {f"x{i}": rng.normal(i % 10, 1 + i % 3, rows) for i in range(numbers)}
    y = sum(values * (-1) ** i / 4 for i, values in enumerate(columns.values()))
    for name, count in levels.items():
        codes = rng.integers(count, size=rows)
        labels = pd.Categorical.from_codes(codes, [f"{name}{i:04}" for i in range(count)])
        columns[name] = labels.astype("str") if text else labels
        y = y + rng.normal(size=count)[codes]
    return pd.DataFrame({"y": y + rng.normal(size=rows), **columns})


def with_statsmodels(formula, data, name):
    import statsmodels.formula.api as smf

    fit = smf.ols(formula, data).fit()
    str(fit.summary())
    return fit.params[name], fit.bse[name]


def with_pyfixest(formula, data, name):
    import pyfixest

    row = pyfixest.feols(formula, data, vcov="iid").tidy()
    str(row)
    return row.loc[name, ["Estimate", "Std. Error"]]


def with_glum(formula, data, name):
    import glum

    fit = glum.GeneralizedLinearRegressor(formula=formula, drop_first=True, robust=False).fit(data)
    table = fit.coef_table(data, data["y"].to_numpy())
    str(table)
    return table.loc[name, "coef"]  # its errors have another correction for small samples


class Answered:
    """lmkit's fit, read as its answer only once the clock has stopped."""

    def __init__(self, formula, data, name):
        self.fit, self.name = lk.lm(formula, data), name
        str(self.fit.summary())

    def __array__(self, dtype=None, copy=None):
        return np.array([self.fit.coef[self.name], self.fit.se[self.name]])


def in_r(formula, name):
    return InR(f"s <- summary(lm({formula}, d)); print(s); coef(s)['{name}', 1:2]")


def in_fixest(formula, name):
    work = f"s <- summary(feols({formula}, d, vcov = 'iid')); print(s); s$coeftable['{name}', 1:2]"
    return InR(f"unlist({{ {work} }})", FIXEST, "fixest")


def fit_race(title, data, formula, absorbed, target, dense_peers=True, name="x1"):
    """The fixest family may absorb the factors, which spares it their coefficients."""
    peers = {
        "fixest": in_fixest(absorbed, name),
        "pyfixest": InPython(partial(with_pyfixest, absorbed, data, name), "pyfixest"),
        "glum": InPython(partial(with_glum, formula, data, name), "glum"),
    }
    if dense_peers:
        peers["statsmodels"] = InPython(
            partial(with_statsmodels, formula, data, name), "statsmodels"
        )
        peers["R"] = in_r(formula, name)
    ours = partial(Answered, formula, data, name)
    return Benchmark(title, data, ours, peers, {"fastest": target}, rtol=1e-4)


def factors(text=False):
    title = f"1,000,000 rows, 10 numbers, {'text ' * text}factors of 50 and 12 levels"
    data, start = simulated(a=50, b=12, text=text), f"y ~ {NUMBERS}"
    return fit_race(title, data, f"{start} + a + b", f"{start} | a + b", 2 if text else 8, not text)


def numbers():
    formula = f"y ~ {NUMBERS}"
    return fit_race("1,000,000 rows, 10 numbers", simulated(), formula, formula, 5)


def many_levels():
    title, start = "1,000,000 rows, 10 numbers, a factor of 1,000 levels", f"y ~ {NUMBERS}"
    return fit_race(title, simulated(a=1000), f"{start} + a", f"{start} | a", 2, False)


def interactions():
    title = "1,000,000 rows, 10 numbers + a * b + x0:b, with 20 and 6 levels"
    formula, absorbed = f"y ~ {NUMBERS} + a * b + x0:b", f"y ~ {NUMBERS} + x0:b | a^b"
    return fit_race(title, simulated(a=20, b=6), formula, absorbed, 2, False)


def wide():
    formula = "y ~ " + " + ".join(f"x{i}" for i in range(1000))
    benchmark = fit_race(
        "20,000 rows, 1,000 numbers", simulated(20_000, 1000), formula, formula, 2, False
    )
    benchmark.peers["R"] = in_r("y ~ .", "x1")
    return benchmark


def survey():
    data = simulated(5000, 2, **{f"q{i}": 4 for i in range(50)})
    formula = "y ~ " + " + ".join(data.columns[1:])
    return fit_race("5,000 rows, 50 factors of 4 levels", data, formula, formula, 2)


def cars():
    data, formula = lk.load("cars"), "Fuel ~ Weight + C(Type)"
    peers = {
        "R": in_r("Fuel ~ Weight + Type", "Weight"),
        "statsmodels": InPython(partial(with_statsmodels, formula, data, "Weight"), "statsmodels"),
    }
    ours = partial(Answered, formula, data, "Weight")
    return Benchmark("the 60 cars", data, ours, peers, {"R": 2, "statsmodels": 12})


def script():
    def run(program):
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
        return float(done.stdout.splitlines()[-1])

    path = Path(__file__).parents[1] / "data" / "cars.csv"
    ours = "import lmkit as lk; fit = lk.lm('Fuel ~ Weight + C(Type)', lk.load('cars'))"
    theirs = (
        "import pandas as pd, statsmodels.formula.api as smf; "
        f"fit = smf.ols('Fuel ~ Weight + C(Type)', pd.read_csv({str(path)!r})).fit()"
    )
    ending = "; print(fit.summary()); print(fit.{}['Weight'])"
    peers = {"statsmodels": InPython(partial(run, theirs + ending.format("params")), "statsmodels")}
    title = "a whole script: start, import, fit, print"
    return Benchmark(
        title, None, partial(run, ours + ending.format("coef")), peers, {"statsmodels": 2}
    )


def predict():
    data, formula = simulated(a=50, b=12), f"y ~ {NUMBERS} + a + b"
    fit, fitted = lk.lm(formula, data), {}

    def with_glum():
        import glum

        if not fitted:
            model = glum.GeneralizedLinearRegressor(formula=formula, drop_first=True)
            fitted["glum"] = model.fit(data)
        return fitted["glum"].predict(data)[:3]

    work, absorbed = "predict(fit, d)[1:3]", f"y ~ {NUMBERS} | a + b"
    peers = {
        "fixest": InR(work, f"{FIXEST}; fit <- feols({absorbed}, d)", "fixest"),
        "glum": InPython(with_glum, "glum"),
        "R": InR(work, f"fit <- lm({formula}, d)"),
    }
    title = "predict 1,000,000 rows, 10 numbers, factors of 50 and 12 levels"
    return Benchmark(
        title, data, lambda: fit.predict(data).iloc[:3], peers, {"fastest": 2}, rtol=1e-4
    )


BENCHMARKS = {
    "factors": factors,
    "numbers": numbers,
    "cars": cars,
    "script": script,
    "levels": many_levels,
    "text": partial(factors, text=True),
    "interactions": interactions,
    "wide": wide,
    "survey": survey,
    "predict": predict,
}
