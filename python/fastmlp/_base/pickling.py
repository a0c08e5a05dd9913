"""Pickles name a model's class by its public name, so that the class may move."""

import importlib
from typing import Any, SupportsIndex


def blank_model(name: str) -> Any:
    """Stored pickles call this, so it keeps its name and its module."""
    return object.__new__(getattr(importlib.import_module("fastmlp"), name))


class PickledByPublicName:
    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if not type(self).__module__.startswith("fastmlp."):  # a user's subclass
            return super().__reduce_ex__(protocol)
        return blank_model, (type(self).__name__,), self.__getstate__()
