"""Running work in threads, where it releases the GIL, as NumPy and compiled loops do."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


def in_threads[T, U](work: Callable[[T], U], items: Iterable[T]) -> list[U]:
    if len(items := list(items)) < 2:
        return list(map(work, items))
    pool = ThreadPoolExecutor(min(os.process_cpu_count() or 1, 8))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the rest
