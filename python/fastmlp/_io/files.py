"""Model files: safetensors, with the description as JSON in the header. Loading runs no code."""

import errno
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors
import safetensors.numpy

from fastmlp._io.atomic import PathLike, write_atomically
from fastmlp._io.state import State, check_version

MAX_HEADER_BYTES = 64 << 20
_METADATA_KEY = "fastmlp"


def write(path: PathLike, state: State) -> None:
    metadata = {_METADATA_KEY: json.dumps(state.description, allow_nan=False)}

    def write_to(draft: Path) -> None:
        try:
            safetensors.numpy.save_file(dict(state.tensors), draft, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(errno.EIO, str(error)) from error
        _check_header_size(draft)

    write_atomically(path, write_to)


def _check_header_size(path: Path) -> None:
    with path.open("rb") as file:
        if int.from_bytes(file.read(8), "little") > MAX_HEADER_BYTES:
            raise ValueError(
                f"a model file is safetensors with a header of up to {MAX_HEADER_BYTES:,} bytes"
            )


def _read(path: Path) -> State:
    _check_header_size(path)
    with safetensors.safe_open(path, "numpy") as file:
        text = (file.metadata() or {}).get(_METADATA_KEY)
        if text is None:
            raise ValueError("it is a safetensors file that fastmlp did not write")
        description = json.loads(text)
        check_version(description)
        return State(description, {key: file.get_tensor(key) for key in file.keys()})  # noqa: SIM118


@contextmanager
def reading(path: PathLike) -> Iterator[State]:
    """The file's content. Whatever the block finds wrong with it becomes one kind of error."""
    try:
        yield _read(Path(path))
    except KeyError as error:
        raise ValueError(f"cannot load {path}: its description lacks {error}") from error
    except (
        safetensors.SafetensorError,
        ValueError,
        TypeError,
        AttributeError,
        IndexError,
        OverflowError,
        RecursionError,
    ) as error:
        raise ValueError(f"cannot load {path}: {error}") from error
