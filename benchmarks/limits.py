"""Each stated limit, just inside and just past it, under a cap on memory and time. Linux only.

python benchmarks/limits.py [words that a name must hold]
"""

import resource
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
import pandas as pd

import lmkit as lk

# Gigabytes of addresses, and seconds. Each includes starting Python and making the data.
CAPS = {"inside": (12, 120), "past": (6, 40)}
RANDOM = np.random.default_rng(0)


def numbers(n_rows, n_columns):
    data = pd.DataFrame(RANDOM.normal(size=(n_rows, n_columns)), copy=False).add_prefix("x")
    return data.assign(y=data.x0 + RANDOM.normal(size=n_rows))


def factors(n_rows, **counts):
    codes = {name: RANDOM.permutation(n_rows) % count for name, count in counts.items()}
    return numbers(n_rows, 2).assign(**codes)


def terms(count):
    return " + ".join(f"x{i}" for i in range(count))


def streamed(data):
    data.to_parquet("rows.parquet")
    return lk.scan("rows.parquet")


def in_cells(millions):
    """Each row has a combination of its own."""
    for i in range(millions):
        b, a = np.divmod(np.arange(10**6), 5000)
        numbers(10**6, 1).assign(a=a, b=b + 200 * i).to_parquet(f"{i}.parquet")
    return lk.scan(".")


# The size that is just inside each limit, one that is past it, and the work of that size.
LIMITS = {
    "design columns": (10_000, 10_001, lambda n: lk.lm("y ~ C(a)", factors(50_000, a=n)).se),
    "wide columns": (
        99_999,
        100_001,
        lambda n: lk.lm("y ~ .", numbers(100, n), penalty="lasso").coef,
    ),
    "rows of wide data": (
        10_000,
        10_001,
        lambda n: lk.lm("y ~ .", numbers(n, 10_500), penalty="lasso", strength=0.1).coef,
    ),
    "classes of a tree": (1000, 1001, lambda n: lk.tree("C(a) ~ .", factors(50_000, a=n)).tidy()),
    "classes of knn": (1000, 1001, lambda n: lk.knn("C(a) ~ .", factors(50_000, a=n)).k),
    "classes of a discriminant": (
        1000,
        1001,
        lambda n: lk.discriminant("C(a) ~ .", factors(20_000, a=n)).predict(),
    ),
    "nesting": (99, 101, lambda n: lk.lm(f"y ~ {'(' * n}x0{')' * n}", numbers(9, 1))),
    "coefficients of multinom": (
        51,
        52,
        lambda n: lk.multinom("C(a) ~ .", numbers(20_000, 98).assign(a=np.arange(20_000) % n)).se,
    ),
    "crossed effects": (
        9_900,
        12_000,
        lambda n: lk.lmer("y ~ x0 + (1 | a) + (1 | b)", factors(500_000, a=20_000, b=n)).se,
    ),
    "variances": (
        23,
        25,
        lambda n: (
            lk.lmer(
                f"y ~ x0 + ({terms(n)} | a)", numbers(20_000, n).assign(a=np.arange(20_000) % 100)
            ).se
        ),
    ),
    "absorbed cells in partitions": (
        19,
        21,
        lambda n: lk.lm("y ~ x0 | a + b", in_cells(n)).se,
    ),
    "folds in partitions": (
        100,
        101,
        lambda n: lk.evaluate(lk.lm("y ~ x0", streamed(numbers(1_000_000, 1))), cv=n),
    ),
    "dfbetas": (495, 505, lambda n: lk.influence(lk.lm("y ~ C(a)", factors(1_000_000, a=n)))),
    "exhaustive subsets": (
        15,
        16,
        lambda n: lk.select(
            lk.glm("I(y > 0) ~ .", numbers(200, n), family="binomial"),
            criterion="aic",
            direction="exhaustive",
        ),
    ),
    "draws": (1_000_000, 1_000_001, lambda n: lk.bootstrap(lk.lm("y ~ .", numbers(60, 3)), n=n)),
}


def run_capped(name, side):
    resource.setrlimit(resource.RLIMIT_AS, (CAPS[side][0] * 2**30,) * 2)
    warnings.simplefilter("ignore")
    inside, past, work = LIMITS[name]
    start, outcome = time.perf_counter(), "works"
    try:
        work(inside if side == "inside" else past)
    except (lk.DataError, lk.FormulaError) as error:
        outcome = f"refused: {str(error)[:70]}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{time.perf_counter() - start:6.1f} s {peak:6,.0f} MB  {outcome}")


def main(words):
    for name in (name for name in LIMITS if not words or any(word in name for word in words)):
        for side, (_, seconds) in CAPS.items():
            command = [sys.executable, __file__, "--one", name, side]
            try:
                with tempfile.TemporaryDirectory() as folder:
                    done = subprocess.run(
                        command, capture_output=True, text=True, timeout=seconds, cwd=folder
                    )
                result = done.stdout.strip() or f"FAILED: {done.stderr.strip()[-120:]}"
            except subprocess.TimeoutExpired:
                result = f"FAILED: over {seconds} s"
            print(f"{name:30}{side:8}{result}", flush=True)


if __name__ == "__main__":
    run_capped(*sys.argv[2:]) if sys.argv[1:2] == ["--one"] else main(sys.argv[1:])
