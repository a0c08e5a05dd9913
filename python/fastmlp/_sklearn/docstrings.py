"""Fills in the parts of a docstring that a classifier and a regressor have in common."""

import inspect
from collections.abc import Callable


def common_docs[T: type](parameters: str, attributes: str) -> Callable[[T], T]:
    def fill(estimator: T) -> T:
        if text := estimator.__doc__:
            text = inspect.cleandoc(text).replace("{common parameters}", parameters)
            estimator.__doc__ = text.replace("{common attributes}", attributes)
        return estimator

    return fill
