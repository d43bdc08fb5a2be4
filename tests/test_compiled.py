"""Small jobs are interpreted until the kernels are on disk, and both ways give the same bits."""

import errno
import importlib
import os
import subprocess
import sys
from collections import defaultdict

import numba
import numpy as np
import pandas as pd
import pytest

import lmkit as lk
from lmkit import compiled

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FITS = {
    "tree of numbers": lambda d: lk.tree("y ~ x + z + a + holes", d, cp=0.001, cv=2),
    "tree of classes": lambda d: lk.tree("b ~ x + a + many + holes", d, weights="w", cv=0),
    "knn of numbers": lambda d: lk.knn("y ~ x + z + a", d),
    "knn by products": lambda d: lk.knn("b ~ poly(y, 6) + x + z + a", d, k=3),
    "absorbed": lambda d: lk.lm("y ~ x | a + b + many", d, weights="w"),
    "mixed": lambda d: lk.lmer("y ~ x + (1 | many) + (1 | a)", d),
    "lasso": lambda d: lk.lm("y ~ x + z + a", d, penalty="lasso", strength=0.01),
}


@pytest.mark.parametrize("kind", FITS)
def test_the_interpreter_gives_the_compilers_bits(kind, rng, monkeypatch):
    n = 120
    data = pd.DataFrame({"x": rng.integers(0, 9, n) / 10, "z": rng.normal(size=n).round(1)})
    for name, count in {"a": 5, "b": 3, "many": 25}.items():
        data[name] = pd.Categorical(rng.integers(0, count, n))
    data["w"], data["holes"] = rng.uniform(1, 3, n), data.z.where(rng.random(n) < 0.7) ** 3
    data["y"] = data.x + data.z + data.a.cat.codes + data.many.cat.codes / 9 + rng.normal(size=n)

    def results():
        fit = FITS[kind](data)
        return fit.tidy(), fit.predict(data), str(fit.summary())

    expected = results()
    monkeypatch.setattr(compiled, "MOST_INTERPRETED_STEPS", np.inf)
    monkeypatch.setattr(compiled, "_MOST_INTERPRETED_SECONDS", np.inf)
    monkeypatch.setattr(compiled, "_seconds_interpreted", spent := defaultdict(float))
    monkeypatch.setattr(compiled._Kernel, "_is_on_disk", property(lambda _: False))
    table, predictions, summary = results()
    assert 0 < sum(spent.values()) < np.inf
    assert table.equals(expected[0])
    assert predictions.equals(expected[1])
    assert summary == expected[2]


@pytest.mark.slow
def test_small_jobs_wait_for_no_compiler_and_large_ones_leave_their_code_on_disk(tmp_path):
    code = """import pathlib, sys, numpy as np, lmkit as lk
from lmkit.models.knn.kernels import find_distinct
cars, cache = lk.load("cars"), pathlib.Path(sys.argv[1])
for kind in lk.tree, lk.knn:
    kind("Fuel ~ Weight + Type", cars).predict(cars)
assert not list(cache.rglob("*.nbi"))
find_distinct(np.zeros((10**5, 1), np.uint64), np.zeros(10**5, np.intp))
del find_distinct._is_on_disk
assert find_distinct._is_on_disk"""
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code, tmp_path], env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


KERNEL = """from lmkit.compiled import compiled
from helper import OFFSET, get_scale
@compiled
def scale_size(x):
    return x.size * get_scale() + OFFSET
"""
HELPER = """from lmkit.compiled import inlined
OFFSET = {}
@inlined
def get_scale():
    return {}
"""


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """Return a function that imports a kernel afresh, as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "caller.py").write_text(KERNEL)

    def load(offset=0, scale=1):
        (tmp_path / "helper.py").write_text(HELPER.format(offset, scale))
        compiled._hash_source.cache_clear()
        importlib.invalidate_caches()
        forget_modules()
        return importlib.import_module("caller").scale_size

    def forget_modules():
        for name in ("caller", "helper"):
            sys.modules.pop(name, None)

    yield load
    forget_modules()


def test_a_change_in_another_module_invalidates_the_cache(load_kernel):
    assert load_kernel()(np.zeros(3)) == 3
    assert load_kernel()._is_on_disk
    assert load_kernel(scale=20)(np.zeros(3)) == 60
    assert load_kernel(offset=5, scale=20)(np.zeros(3)) == 65


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_is_replaced(suffix, load_kernel, tmp_path):
    load_kernel()(np.zeros(3))
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert [load_kernel()(np.zeros(3)) for _ in range(2)] == [3, 3]
    assert load_kernel()._is_on_disk


def test_a_cache_that_cannot_be_written_stops_nothing(load_kernel, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    kernel = load_kernel()
    monkeypatch.setattr(os, "replace", refuse)
    assert kernel(np.zeros(3)) == 3


def test_a_disabled_compiler_stops_nothing(cars, monkeypatch):
    expected = lk.tree("Fuel ~ Weight", cars, cv=0).predict()
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    assert lk.tree("Fuel ~ Weight", cars, cv=0).predict().equals(expected)
