"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Around imports: if one is missing, the error says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature} needs the package {error.name}, which comes with the extra '{extra}': "
            f'pip install "fastmlp[{extra}]", or pip install ".[{extra}]" in a checkout',
            name=error.name,
        ) from error
