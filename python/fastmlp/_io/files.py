"""Model files: safetensors, with the description as JSON in the header. Loading runs no code."""

import errno
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from fastmlp._io.state import State, check_version, restore
from fastmlp._network import Network

MAX_HEADER_BYTES = 64 << 20
_METADATA_KEY = "fastmlp"


def write_atomically(path: str | os.PathLike[str], write_to: Callable[[Path], object]) -> None:
    """Whatever goes wrong, `path` holds either its old content or all of the new."""
    target = Path(path).resolve()
    draft = target.with_name(f".fastmlp-{os.urandom(6).hex()}.tmp")
    try:
        draft.touch(exist_ok=False)
        mode = (target if target.is_file() else draft).stat().st_mode
        draft.chmod(0o600)
        write_to(draft)
        draft.chmod(mode | 0o400)
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def write(path: str | os.PathLike[str], state: State) -> None:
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


def load(path: str | os.PathLike[str], *, device: str = "cpu") -> Any:
    """Opens what a `save` wrote: a `Network`, `TabularClassifier` or `TabularRegressor`."""
    try:
        state = _read(Path(path))
        if state.description["kind"] == "network":
            return Network._around(restore(state, device))
        if state.description["kind"] in ("tabular_classifier", "tabular_regressor"):
            from fastmlp._sklearn.tabular import TabularClassifier, TabularRegressor

            classifies = state.description["kind"] == TabularClassifier._kind
            return (TabularClassifier if classifies else TabularRegressor)._load(state, device)
        raise ValueError(f"it holds an unknown kind of model, {state.description['kind']!r:.60}")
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
