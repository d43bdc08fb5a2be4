"""Everything that a user can get wrong, and the phrases that messages share."""

import difflib
import inspect
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token
from importlib import import_module
from types import FrameType
from typing import Any


class FormulaError(ValueError):
    """A formula that cannot be read, or that names something unknown.

    >>> lk.lm("Fuel ~ Wieght", lk.load("cars"))
    Traceback (most recent call last):
    lmkit.errors.FormulaError: no column named 'Wieght'. Did you mean 'Weight'?
        Fuel ~ Wieght
               ^^^^^^
    """


class DataError(ValueError):
    """Data or options that cannot be used as they are.

    >>> lk.load("car")
    Traceback (most recent call last):
    lmkit.errors.DataError: no data set named 'car'. Did you mean 'cars'?
    """


class FitWarning(UserWarning):
    """A result that stands, but is probably not what was meant.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=lk.FitWarning):
    ...     lk.lm("Fuel ~ Weight^2", lk.load("cars")).terms
    ['Weight']
    """


_HELD: ContextVar[list[str] | None] = ContextVar("held warnings", default=None)


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect this thread's warnings, where `catch_warnings` would take other threads' too."""
    messages: list[str] = []
    token = _HELD.set(messages)
    try:
        yield messages
    finally:
        _HELD.reset(token)


_ARE_ROW_LABELS_SHOWN: ContextVar[bool] = ContextVar("are row labels shown", default=True)


def show_row_labels(is_shown: bool) -> Token[bool]:
    """Set, for a `with` block, whether messages and plots may identify single rows."""
    return _ARE_ROW_LABELS_SHOWN.set(is_shown)


def are_row_labels_shown() -> bool:
    return _ARE_ROW_LABELS_SHOWN.get()


def warn(message: str) -> None:
    """Give a `FitWarning` that points at the user's own line."""
    if (held := _HELD.get()) is not None:
        held.append(message)
        return
    frame: FrameType | None = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(("lmkit.", "functools")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FitWarning, stacklevel=level)


def underlined(message: str, source: str, start: int, end: int) -> str:
    """The message, then the formula around `start:end`, with carets under that part."""
    end = min(end, start + 70)
    left, right = max(0, start - 40), end + 30
    lead = "... " if left else ""
    tail = " ..." if right < len(source) else ""
    shown = "".join(c if c.isprintable() else " " for c in source[left:right])
    carets = " " * (len(lead) + start - left) + "^" * max(1, end - start)
    return f"{message}\n    {lead}{shown}{tail}\n    {carets}"


def listing(items: Iterable[object], most: int = 6) -> str:
    """'a, b and c', cut short after `most` items."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


def counted(number: int, noun: str) -> str:
    """'1 row' or '2 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def did_you_mean(name: str, known: Collection[str]) -> str:
    """A question that offers the known name nearest to a misspelt one, or "" if none is near."""
    folded = {other.casefold(): other for other in known}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f"Did you mean {folded[nearest[0]]!r}?" if nearest else ""


def suggestion(name: str, known: Collection[str], plural: str) -> str:
    """A sentence with the known name nearest to a misspelt one, or else with the choices."""
    if question := did_you_mean(name, known):
        return question
    if not known:
        return f"There are no {plural}."
    return f"The {plural} are {listing(map(repr, known), 12)}."


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    """Refuse an option's value unless it is among the choices."""
    is_stray_flag = isinstance(value, bool) and not any(isinstance(c, bool) for c in choices)
    if is_stray_flag or not (isinstance(value, str | int | None) and value in choices):
        allowed = ", ".join(map(repr, choices))
        raise DataError(f"{option}={value!r} is not known here. Use one of {allowed}.")


def check_flag(option: str, value: object) -> None:
    """Refuse a value such as "no", which Python would take for true."""
    if value not in (True, False):
        raise DataError(f"{option} must be True or False, not {value!r}.")


def refuse_option(is_ignored: object, option: str, circumstance: str) -> None:
    """Refuse an option that was given where it cannot have an effect."""
    if is_ignored:
        raise DataError(f"{option}= has no effect {circumstance}. Leave it out.")


def one_or_several(names: Any) -> Any:
    """An option that takes a name or a list of them, as a list. None stays None."""
    return [names] if isinstance(names, str) else names


def needs_package(module: str, what: str, extra: str) -> Any:
    """Import an optional package, or raise an error that says how to install it."""
    try:
        return import_module(module)
    except ImportError:
        package = {"sklearn": "scikit-learn"}.get(module, module)
        raise DataError(
            f"{what} needs {package}, of lmkit's extra {extra!r}. Run: pip install {package}"
        ) from None
