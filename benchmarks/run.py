"""Time lmkit beside its peers: python benchmarks/run.py [words that a name must hold]."""

import sys

import beside_the_fit
import calls
import categorical
import classes
import fitting
import handing_over
import inference
import large
import mixed
import panels
import penalties
import selection
import trees
from harness import run

MODULES = [fitting, inference, classes, categorical, panels, mixed, penalties, selection, trees]
MODULES += [handing_over, beside_the_fit, large, calls]
for module in MODULES:
    for name, make in module.BENCHMARKS.items():
        if len(sys.argv) == 1 or any(word in f"{module.__name__}/{name}" for word in sys.argv[1:]):
            run(make())
