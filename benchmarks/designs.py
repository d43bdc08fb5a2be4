"""Each sampling design against a known truth: python -m benchmarks.designs [runs] [words].

It prints how often the default test rejects a true null at 5%, the bootstrap's standard error over
the true spread, and the held-out loss over the loss on fresh data. Words select designs by name.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

from threadpoolctl import threadpool_limits

import lmkit as lk
from tests.sampling import simulations

RUN_COUNT = int(sys.argv[1]) if len(sys.argv) > 1 else 2000


def measure_case(case):
    design, model = case
    bootstrap_runs = max(
        RUN_COUNT // (10 if model == "lm" and "absorbed" not in design else 100), 2
    )
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=lk.FitWarning):
        estimates = simulations.simulate_estimates(design, model, RUN_COUNT)
        error = float("nan")  # bootstrap refuses that one case
        if case != ("crossed terms", "glmer"):
            error = simulations.measure_bootstrap_error(design, model, bootstrap_runs, 40)
        loss_ratio = simulations.measure_optimism(
            design, model, RUN_COUNT // (5 if model == "lm" else 50)
        )
    rate, error_ratio = (estimates.p_value < 0.05).mean(), error / estimates.estimate.std()
    return (
        f"{design:28}{model:10}{len(estimates):6}{rate:9.1%}{error_ratio:11.2f}{loss_ratio:10.2f}"
    )


if __name__ == "__main__":
    cases = [
        (design, model)
        for design, (_, models) in simulations.DESIGNS.items()
        for model in models
        if any(word in design for word in sys.argv[2:] or [""])
    ]
    print(f"{'design':28}{'model':10}{'runs':>6}{'rejects':>9}{'bootstrap':>11}{'held out':>10}")
    with ProcessPoolExecutor() as pool:
        for line in pool.map(measure_case, cases):
            print(line, flush=True)
