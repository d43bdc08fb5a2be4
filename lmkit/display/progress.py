"""A progress bar for long work, shown only where someone is watching."""

import sys
import time
from collections.abc import Iterator, Sequence

_PATIENCE = 1.0  # seconds


def progress[T](items: Sequence[T], title: str) -> Iterator[T]:
    """The items, with a bar once the work has lasted a second, on a terminal or in a notebook."""
    is_watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    deadline = time.monotonic() + _PATIENCE
    for done, item in enumerate(items):
        if is_watched and time.monotonic() > deadline:
            from tqdm import tqdm

            yield from tqdm(items[done:], title, len(items), leave=False, initial=done)
            return
        yield item
