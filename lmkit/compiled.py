"""Loops that are written once, and compiled when that is worth the wait.

Compiling takes seconds, while Python runs a small job in milliseconds. So until numba has a
kernel on disk, small calls are interpreted, for up to a second in all. No kernel lets the compiler
reorder its arithmetic, so both ways give the same bits.

numba's cache notices a change only in a kernel's own file, although it freezes the helpers and
constants of other files into the code. So each kernel is cached under a name that has a digest of
all of those.
"""

import hashlib
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, update_wrapper
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
import numpy as np

MOST_INTERPRETED_STEPS = 50_000
_MOST_INTERPRETED_SECONDS = 1.0

_JIT_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}

_pieces: set[Callable[..., Any]] = set()
_seconds_interpreted: dict[str, float] = defaultdict(float)  # by package


def _largest_size(*arguments: Any) -> int:
    return max(getattr(argument, "size", 0) for argument in arguments)


class _Kernel:
    def __init__(self, function: Any, steps: Callable[..., float]) -> None:
        update_wrapper(self, function)
        self.function, self._steps = function, steps
        self._package = function.__module__.rpartition(".")[0]

    def __call__(self, *arguments: Any) -> Any:
        spent = _seconds_interpreted[self._package]
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return self._interpreted(arguments, spent)
        if spent < _MOST_INTERPRETED_SECONDS:
            if self._steps(*arguments) <= MOST_INTERPRETED_STEPS and not self._is_on_disk:
                return self._interpreted(arguments, spent)
            # The compiler is running now, so the kernels beside this one may as well use it.
            _seconds_interpreted[self._package] = np.inf
        try:
            return self._call_compiled(arguments)
        except SystemError as error:  # how numba reports Ctrl-C while it returns a tuple
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    def _interpreted(self, arguments: tuple[Any, ...], spent: float) -> Any:
        start = time.perf_counter()
        with np.errstate(all="ignore"):
            result = self.function(*arguments)
        spent += time.perf_counter() - start
        _seconds_interpreted[self._package] = max(spent, _seconds_interpreted[self._package])
        return result

    def _call_compiled(self, arguments: tuple[Any, ...]) -> Any:
        try:
            return self.dispatcher(*arguments)
        except Exception as error:  # loading a damaged cache can raise anything
            has_run = tuple(map(numba.typeof, arguments)) in self.dispatcher.signatures
            if has_run and not isinstance(error, OSError):
                raise
        for path in self._list_cache_files():
            with suppress(OSError):
                path.unlink()
        self.dispatcher = _compile_uncached(self.function)
        return self.dispatcher(*arguments)

    @cached_property
    def dispatcher(self) -> Any:
        try:
            return numba.njit(cache=True, **_JIT_OPTIONS)(_for_numba(self.function))
        except RuntimeError, OSError:  # there is nowhere to cache, as in a read-only container
            return _compile_uncached(self.function)

    def _list_cache_files(self) -> list[Path]:
        directory, name = self.dispatcher.stats.cache_path, _for_numba(self.function).__qualname__
        return list(Path(directory).glob(f"*{name}*")) if directory else []

    @cached_property
    def _is_on_disk(self) -> bool:
        return bool(self._list_cache_files())


@cache
def _compile_uncached(function: Any) -> Any:
    return numba.njit(**_JIT_OPTIONS)(_for_numba(function))


@cache
def _for_numba(function: Any) -> Any:
    """Return the same code, with compiled forms of the kernels and the pieces that it calls."""
    names = dict(function.__globals__)
    dependencies: list[Any] = [
        sys.version_info,
        numba.__version__,
        _hash_source(function.__code__.co_filename),
    ]
    for name in filter(names.__contains__, function.__code__.co_names):
        if isinstance(value := names[name], _Kernel):
            names[name] = _compile_uncached(value.function)
            dependencies.append(_for_numba(value.function).__qualname__)
        elif isinstance(value, FunctionType) and value in _pieces:
            names[name] = numba.njit(inline="always")(_for_numba(value))
            dependencies.append(_for_numba(value).__qualname__)
        elif not callable(value):
            dependencies.append(value.tolist() if isinstance(value, np.ndarray) else value)
    rebound = FunctionType(function.__code__, names)
    digest = hashlib.sha256(repr(dependencies).encode()).hexdigest()
    rebound.__qualname__ = f"{function.__name__}_{digest[:12]}"
    return rebound


@cache
def _hash_source(filename: str) -> bytes:
    path = Path(filename)
    return hashlib.sha256(path.read_bytes()).digest() if path.is_file() else b""


def compiled[F: Callable[..., Any]](function: F) -> F:
    """A kernel whose work is in proportion to its largest array."""
    return cast(F, _Kernel(function, _largest_size))


def compiled_with_cost[F: Callable[..., Any]](steps: Callable[..., float]) -> Callable[[F], F]:
    """A kernel for which `steps`, given its arguments, estimates the inner loop's iterations."""

    def decorate(function: F) -> F:
        return cast(F, _Kernel(function, steps))

    return decorate


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A helper of kernels: inlined where its caller is compiled, and otherwise interpreted."""
    _pieces.add(function)
    return function
