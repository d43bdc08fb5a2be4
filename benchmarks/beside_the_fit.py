"""Calls on a large `lm`, whose peer is the clean fit itself."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Benchmark, InPython

import lmkit as lk

# Each is given the fit, the clean data, and data in which two columns are nearly the same.
CALLS = {
    "effects": lambda fit, clean, close: lk.effects(fit, "x0"),
    "all effects": lambda fit, clean, close: str(lk.effects(fit)),
    "fit and check": lambda fit, clean, close: lk.check(lk.lm("y ~ .", clean)),
    "collinear": lambda fit, clean, close: lk.lm("y ~ .", close),
}


def call(name):
    rng = np.random.default_rng(0)
    clean = pd.DataFrame(rng.normal(size=(1_000_000, 10))).add_prefix("x")
    clean["y"] = clean.x0 + clean.x1 + rng.normal(size=len(clean))
    given = lk.lm("y ~ .", clean), clean, clean.assign(x1=clean.x0 + 1e-6 * clean.x1)
    peers = {"the fit": InPython(lambda: [lk.lm("y ~ .", clean)][:0])}
    return Benchmark(f"{name}: 1,000,000 rows", None, lambda: [CALLS[name](*given)][:0], peers)


BENCHMARKS = {name: partial(call, name) for name in CALLS}
