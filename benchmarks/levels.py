"""How often each test rejects a true null at 5%: python -m benchmarks.levels [runs]."""

import sys

import pandas as pd

from tests.inference import mixed_simulations as mixed
from tests.inference import simulations

RUNS = int(sys.argv[1]) if len(sys.argv) > 1 else 1000


def show(simulation, cases):
    rates = {str(case): simulations.rates(simulation, RUNS, *case) for case in cases}
    table = (100 * pd.DataFrame(rates).T).round(1).to_string()
    print(f"\n{simulation.__name__}, in percent\n{table}", flush=True)


counts = (6, 12, 29, 30, 45, 60)
for family in ("gaussian", "binomial", "poisson"):
    cases = [(n, equal, family, "CR2") for equal in (True, False) for n in counts]
    show(simulations.clustered, cases)
rare = [("binomial", 0.03, 300), ("binomial", 0.01, 2000), ("binomial", 0.3, 60)]
small = [("poisson", 0.3, 60), ("poisson", 2, 24), ("gaussian", 9, 18)]
show(simulations.unclustered, rare + small)
show(
    simulations.sequential, [(v, size) for v in ("HC0", "HC1", "HC3", "HAC") for size in (2, 4, 24)]
)
show(mixed.split_plot, [(4,), (6,)])
for simulation in (mixed.growth, mixed.idle_terms):
    show(simulation, [(10,), (40,)])
show(mixed.generalized, [(f, n) for f in ("binomial", "poisson") for n in (10, 40)])
families = "gaussian", "binomial", "poisson"
show(mixed.sound_model, [(f, *shape) for f in families for shape in ((15, 10), (150, 2))])
