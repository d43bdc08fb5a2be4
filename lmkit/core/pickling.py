"""Keeping pickles small."""

from functools import cached_property
from typing import Any


class LightPickle:
    """Leaves out of a pickle the cached values, which follow from the rest."""

    def __getstate__(self) -> dict[str, Any]:
        kind = type(self)
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }
