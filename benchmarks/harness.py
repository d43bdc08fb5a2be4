"""Timing lmkit beside its peers, in one run, and checking that their answers agree."""

import gc
import importlib.util
import os
import shutil
import subprocess
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from lmkit import compiled

compiled.MOST_INTERPRETED_STEPS = -1  # the figures are those of every run after the first

_SECONDS, _LONG = 0.8, 20

# Reads the data, then prints the best time of `work` and its answer.
_R_PROGRAM = """
read_table <- function(folder) {{
  columns <- read.delim(file.path(folder, "columns"), colClasses = "character")
  read_one <- function(name, kind) {{
    path <- file.path(folder, name)
    values <- readBin(path, "double", file.size(path) / 8)
    if (kind == "number") return(values)
    levels <- readLines(paste0(path, ".levels"))
    if (kind == "factor") factor(values, seq_along(levels), levels) else levels[values]
  }}
  data.frame(Map(read_one, columns$name, columns$kind), check.names = FALSE)
}}
d <- read_table("{folder}")
{setup}
work <- function() {{ {work} }}
sink(nullfile())
times <- numeric()
while (sum(times) < {seconds} || (length(times) < 3 && sum(times) < 5)) {{
  start <- Sys.time(); answer <- work(); times <- c(times, as.numeric(Sys.time() - start, "secs"))
}}
sink()
cat(sprintf("%.17g", c(median(times), answer)))
"""


@dataclass
class InR:
    """R code that reads the data frame `d` and ends in its answer."""

    work: str
    setup: str = ""
    package: str = "stats"


@dataclass
class InPython:
    work: Callable[[], object]
    package: str = "numpy"


@dataclass
class Benchmark:
    """Each of them returns the same few numbers, or the first of them.

    `targets` are by peer, or for "fastest"."""

    title: str
    data: pd.DataFrame | None
    lmkit: Callable[[], object]
    peers: dict[str, InR | InPython]
    targets: dict[str, float] = field(default_factory=dict)
    rtol: float = 1e-6


def run(benchmark: Benchmark) -> None:
    print(f"\n{benchmark.title}", flush=True)
    ours, answer = _time_python(benchmark.lmkit)
    tracemalloc.start()
    benchmark.lmkit()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(f"  {'lmkit':14}{ours * 1000:11.2f} ms   peak {peak:,.0f} MB beyond the data", flush=True)
    ratios = {}
    for name, peer in benchmark.peers.items():
        result = _time_peer(peer, benchmark.data)
        if result is None:
            print(f"  {name:14}  not installed")
            continue
        seconds, theirs = result
        agree = np.allclose(answer[: len(theirs)], theirs, rtol=benchmark.rtol, atol=0)
        ratios[name] = seconds / ours
        verdict = (
            "same answer" * bool(len(theirs)) if agree else f"DIFFERENT: {theirs} against {answer}"
        )
        print(f"  {name:14}{seconds * 1000:11.2f} ms {ratios[name]:8.2f}x   {verdict}", flush=True)
    if ratios:
        ratios["fastest"] = min(ratios.values())
    for name, target in benchmark.targets.items():
        if name in ratios:
            verdict = "met" if ratios[name] >= target else "MISSED"
            print(f"  target {target:g}x {name}: {verdict} ({ratios[name]:.1f}x)")


def _time_python(work: Callable[[], object]) -> tuple[float, np.ndarray]:
    """The median time. The first call may import and compile, so it counts only if it is long."""
    times: list[float] = []
    with warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        answer = work()
        if (first := time.perf_counter() - start) > _LONG:
            return first, np.array(answer, dtype=float).ravel()
        gc.collect()
        while sum(times) < _SECONDS or (len(times) < 3 and sum(times) < 5):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return float(np.median(times)), np.array(answer, dtype=float).ravel()


def _time_peer(peer: InR | InPython, data: pd.DataFrame | None) -> tuple[float, np.ndarray] | None:
    if isinstance(peer, InPython):
        return _time_python(peer.work) if importlib.util.find_spec(peer.package) else None
    if (rscript := rscript_with(peer.package)) is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        _write_for_r(data, Path(folder))
        program = Path(folder) / "benchmark.R"
        program.write_text(
            _R_PROGRAM.format(
                folder=Path(folder).as_posix(), setup=peer.setup, work=peer.work, seconds=_SECONDS
            )
        )
        done = subprocess.run([rscript, program], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, *answer = map(float, done.stdout.split())
    return seconds, np.array(answer)


@cache
def rscript_with(package: str) -> str | None:
    """The first R that has the package: that on the PATH, then that named by OTHER_RSCRIPT."""
    for rscript in filter(None, [shutil.which("Rscript"), os.environ.get("OTHER_RSCRIPT")]):
        if not subprocess.run(
            [rscript, "-e", f"library({package})"], capture_output=True
        ).returncode:
            return rscript
    return None


def _write_for_r(data: pd.DataFrame, folder: Path) -> None:
    lines = ["name\tkind"]
    for name, column in data.items():
        kind = "number"
        if not pd.api.types.is_numeric_dtype(column):
            kind = "factor" if column.dtype == "category" else "text"
            coded = column.astype("category").cat
            (folder / f"{name}.levels").write_text("".join(f"{x}\n" for x in coded.categories))
            column = (coded.codes + 1.0).replace(0, np.nan)
        column.to_numpy(float).tofile(folder / name)
        lines.append(f"{name}\t{kind}")
    (folder / "columns").write_text("\n".join(lines) + "\n")
