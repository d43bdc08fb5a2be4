"""Between a model's objects and JSON.

Text, finite numbers, true, false, null and lists stand for themselves. Anything else is an object
with one key, its tag. A record has a number, by which it is named if it comes again.
"""

from collections.abc import Callable, Mapping
from math import isfinite
from typing import Any

import numpy as np

from lmkit.arrays import AnyArray
from lmkit.core.storage.consistency import check_record
from lmkit.core.storage.labels import LABELS
from lmkit.core.storage.records import FIELDS, class_of, is_record
from lmkit.errors import DataError


class Encoder:
    """`outside` gives a key for an object that the loader will have, and `swap` a stand-in."""

    def __init__(self, outside: Callable[[Any], str | None], swap: Callable[[Any], Any]) -> None:
        self._outside, self._swap = outside, swap
        self.arrays: list[AnyArray] = []
        # Each record's number, by its id. The record is held too, so that its id is not reused.
        self._seen: dict[int, tuple[int, Any]] = {}

    def __call__(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float):
            return value if isfinite(value) else {"number": str(value)}
        if (key := self._outside(value)) is not None:
            return {"outside": key}
        if is_record(type(value := self._swap(value))):
            return self._record(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if isinstance(value, list | range | np.ndarray):
            return list(map(self, value))
        if type(value) is tuple:
            return {"tuple": list(map(self, value))}
        if isinstance(value, Mapping):
            return {"dict": [[self(key), self(item)] for key, item in value.items()]}
        for tag, (kind, parts_of, _) in LABELS.items():
            if isinstance(value, kind):
                return {tag: list(map(self, parts_of(value)))}
        raise DataError(
            f"cannot save a {type(value).__name__}. Only lmkit's own kinds of model can be saved, "
            "with levels that are text, numbers or dates."
        )

    def _record(self, value: Any) -> Any:
        if id(value) in self._seen:
            return {"again": self._seen[id(value)][0]}
        number, name = len(self._seen), type(value).__name__
        self._seen[id(value)] = number, value
        return {"record": [name, number, {f: self(getattr(value, f)) for f in FIELDS[name]}]}


class Decoder:
    def __init__(self, arrays: list[AnyArray]) -> None:
        self._arrays = arrays
        self._seen: dict[int, Any] = {}
        self.outside: dict[str, Any] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self, value))
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        match tag:
            case "record":
                return self._record(*content)
            case "again":
                return self._seen[content]
            case "tuple":
                return tuple(self(content))
            case "dict":
                return dict(self(content))
            case "array":
                return self._arrays[content]
            case "number":
                return float(content)
            case "outside":
                return self.outside[content]
        return LABELS[tag][2](*self(content))

    def _record(self, name: str, number: int, content: dict[str, Any]) -> Any:
        kind, fields = class_of(name), {field: self(content[field]) for field in FIELDS[name]}
        if issubclass(kind, tuple):
            found = kind(**fields)
        else:  # a constructor would learn again
            vars(found := object.__new__(kind)).update(fields)
        check_record(name, found)
        self._seen[number] = found
        return found
