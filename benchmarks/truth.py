"""Held-out scores against a known truth: python -m benchmarks.truth [runs]."""

import sys

import numpy as np
import pandas as pd

from tests.validation import simulations

RUNS = int(sys.argv[1]) if len(sys.argv) > 1 else 400


def show(title, results):
    print(f"\n{title}\n{pd.DataFrame(results).T.round(3).to_string(na_rep='')}", flush=True)


def mean_of(simulation, name, *arguments, runs=RUNS, **options):
    return pd.DataFrame(
        simulation(name, seed, *arguments, **options) for seed in range(runs)
    ).mean()


names = list(simulations.MODELS)
for cv, runs in ((None, RUNS), ("loo", RUNS // 4)):
    means = {name: mean_of(simulations.on_noise, name, 100, cv, runs=runs) for name in names}
    show(f"Mean scores on 100 rows of noise, cv={cv}", means)

show("Coverage of 95% intervals, 400 rows", {n: mean_of(simulations.covers, n, 400) for n in names})
for size in (10, 40):
    shares = {name: mean_of(simulations.covers, name, 400, size) for name in ("lm", "logistic")}
    show(f"The same, in {400 // size} clusters", shares)

found = {
    name: {
        title: sum("x" in simulations.chosen_terms(name, s, rows, shift) for s in range(RUNS // 4))
        / (RUNS // 4)
        for title, rows, shift in (("even classes", 200, 0.0), ("an event in 5%", 1000, -2.33))
    }
    for name in names
}
show("How often select finds the planted predictor", found)

for kind in ("lm", "logistic", "knn"):
    distances = np.array([simulations.noise_importance(seed, kind) for seed in range(400)])
    print(f"\nimportance of noise, {kind}: {np.mean(abs(distances) > 2):.1%} beyond two errors")
for shape in ((20,), (60,), (400,), (12, 10), (40, 10)):
    covers = np.mean([simulations.bootstrap_covers(seed, *shape) for seed in range(1000)])
    print(f"bootstrap of {shape}: covers {covers:.1%}")
