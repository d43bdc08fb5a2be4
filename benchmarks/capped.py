"""Fits to 10 and 100 million rows of Parquet, each in a process that may map only 2 GB. Linux only.

python benchmarks/capped.py   # it needs 5 GB of disk
"""

import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CAP, FILE_ROWS = 2 * 2**30, 1_000_000
TERMS = "x0 + x1 + x2 + x3 + a"
# Under Dask, the allocators reserve addresses that they never use, and this cap counts those.
THRIFTY = {"ARROW_DEFAULT_MEMORY_POOL": "system", "MALLOC_ARENA_MAX": "2"}


def fit_under_the_cap(kind, source, folder):
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    import lmkit as lk
    from lmkit.sources.partitions import base as partitions

    sizes, merge = [], partitions._merge

    def weighing(how, a, b):
        if not sizes or sizes[-1][0] is not how:
            sizes.append((how, len(pickle.dumps(b))))
        return merge(how, a, b)

    partitions._merge, data, start = weighing, folder, time.perf_counter()
    if source == "Dask":
        import dask.dataframe as dd

        data = dd.read_parquet(folder)
    if kind == "glm":
        fit = lk.glm(f"passed ~ {TERMS}", data, family="binomial")
    else:
        fit = getattr(lk, kind)(f"{'y' if kind == 'lm' else 'passed'} ~ {TERMS}", data)
    str(fit.summary())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    sent = ", ".join(f"{size / 1000:,.0f}" for _, size in sizes)
    print(
        f"{kind:13}{source:8}{fit.nobs:12,} rows {time.perf_counter() - start:6.1f} s "
        f"{peak:5,.0f} MB resident; {len(sizes)} passes, sending {sent} kB a partition"
    )


def main():
    from fitting import simulated

    with tempfile.TemporaryDirectory() as folder:
        rows = simulated(FILE_ROWS, numbers=4, a=50)
        for count in (10, 100):
            for i in range(len(list(Path(folder).iterdir())), count):
                part = rows.assign(y=rows.y.to_numpy() + rows.x0.sample(frac=1).to_numpy())
                part.assign(passed=part.y > -1).to_parquet(f"{folder}/{i:03}.parquet")
            for kind in ("lm", "glm", "discriminant"):
                for source in ("Parquet", "Dask"):
                    env = os.environ | (THRIFTY if source == "Dask" else {})
                    subprocess.run([sys.executable, __file__, kind, source, folder], env=env)


if __name__ == "__main__":
    fit_under_the_cap(*sys.argv[1:]) if sys.argv[1:] else main()
