"""What every estimator's `fit` does around its own work."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastmlp._base.types import TableLike

# By the estimator's id. It is kept here because an estimator's own attributes are cloned, pickled
# and checked by scikit-learn.
_FITS: dict[int, OneFitAtATime] = {}


class OneFitAtATime:
    __slots__ = ("_key",)

    def __init__(self, estimator: object) -> None:
        self._key = id(estimator)

    def __enter__(self) -> None:
        if _FITS.setdefault(self._key, self) is not self:
            raise RuntimeError("the estimator is being fitted already: train a copy, or wait")

    def __exit__(self, *_: object) -> None:
        del _FITS[self._key]


@contextmanager
def keeps_state_on_error(estimator: Any) -> Iterator[None]:
    """So that bad input leaves an estimator as it was, fitted or not."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def has_validation_rows(X_val: TableLike, y_val: TableLike, weights: TableLike) -> bool:
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val must be given together")
    if X_val is None and weights is not None:
        raise ValueError("sample_weight_val needs X_val and y_val, which must be given together")
    return X_val is not None


def require_targets(estimator: object, y: TableLike) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None"
        )
