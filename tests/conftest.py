import gc
import os
import sys

import matplotlib
import numpy as np
import pytest

import lmkit as lk
from lmkit import compiled
from tests.reference import r_data

matplotlib.use("Agg")
compiled.MOST_INTERPRETED_STEPS = -1  # test_compiled.py holds the interpreter to the same bits


def pytest_configure():
    # The workers, which start later, already fill the cores. Idle BLAS threads would spin on them.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk every module and every test again


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def cars():
    return lk.load("cars")


@pytest.fixture
def made_up():
    return r_data("made_up")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
