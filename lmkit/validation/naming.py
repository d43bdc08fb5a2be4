"""Names for the models that a table sets side by side."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lmkit.core.model import Model
from lmkit.errors import DataError


def named_models(given: Sequence[Any], default: Callable[[int, Any], str]) -> dict[str, Any]:
    """Models given one by one, in a list or in a dict, under names that all differ."""
    pairs: list[tuple[str | None, Any]] = []
    for item in given:
        if isinstance(item, Mapping):
            pairs += [(str(name), model) for name, model in item.items()]
        else:
            pairs += [
                (None, model) for model in (item if isinstance(item, list | tuple) else [item])
            ]
    named: dict[str, Any] = {}
    for i, (name, model) in enumerate(pairs):
        name = default(i, model) if name is None else name
        named[f"{name} ({i + 1})" if name in named else name] = model
    return named


def require_models(named: Mapping[str, Any], verb: str) -> None:
    for model in named.values() or [None]:
        if not isinstance(model, Model):
            raise DataError(f"{verb} needs a fitted model, not a {type(model).__name__}.")
