"""NIST's digits, and how often `check` raises a flag: python -m benchmarks.accuracy."""

import pandas as pd

import lmkit as lk
from tests.inference.test_check import flags, simulate
from tests.models.test_linear_against_r import powers
from tests.reference import certified_coefficients, correct_digits, nist

FORMULAS = {
    "Norris": "y ~ x",
    "Pontius": powers(2),
    "NoInt1": "y ~ 0 + x",
    "NoInt2": "y ~ 0 + x",
    "Filip": powers(10),
    "Longley": "y ~ .",
} | {f"Wampler{i}": powers(5) for i in range(1, 6)}
FAULTS = [
    "non-linearity in x",
    "unequal spread",
    "non-normality",
    "autocorrelation",
    "outliers",
    "influential rows",
    "collinearity",
]

for name, formula in FORMULAS.items():
    header, values = nist(name)
    fit = lk.lm(formula, pd.DataFrame(values).rename(columns={0: "y", 1: "x"}))
    print(f"{name}: {correct_digits(fit.coef, certified_coefficients(header)[0]):.1f} digits")

for rows, runs in ((60, 1000), (100_000, 60)):
    flagged = sum(bool(flags(simulate(seed, rows))) for seed in range(runs))
    print(f"clean data of {rows:,} rows: flagged in {flagged} of {runs:,} runs")

for fault in FAULTS:
    found = sum(fault in flags(simulate(seed, 60, fault)) for seed in range(100))
    print(f"{fault}, at 60 rows: found in {found} of 100 runs")
