"""Arrays on a GPU, which come in and go out through DLPack without a copy.

NumPy reads and writes the DLPack structures. It is told that the memory is the host's, and the
array that results serves only to describe the layout.
"""

import sys
from typing import Any

import numpy as np

from fastmlp import _core
from fastmlp._base.types import Numbers

_CPU, _CUDA = 1, 2  # DLPack's numbers for these devices
_LEGACY_DEFAULT_STREAM = 1


def is_on_gpu(value: object) -> bool:
    locate = getattr(type(value), "__dlpack_device__", None)
    if locate is None or isinstance(value, np.ndarray):
        return False
    try:
        return bool(locate(value)[0] == _CUDA)
    except TypeError, BufferError:  # DLPack cannot describe it, as with Arrow's nulls or shards
        return False


class _OnHost:
    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> object:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU, 0


class DeviceArray:
    """It has a NumPy array's shape. Whatever else is asked of it is done on a copy on the host."""

    def __init__(self, layout: Numbers, library: Any, gpu: int) -> None:
        self.layout = layout  # its cells must never be read
        self.gpu = gpu
        self._library = library
        self.shape, self.ndim, self.dtype = layout.shape, layout.ndim, layout.dtype
        self.itemsize = layout.itemsize

    @classmethod
    def borrow(cls, name: str, array: Any) -> DeviceArray:
        if isinstance(array, cls):
            return array
        gpu = int(array.__dlpack_device__()[1])
        # PyTorch does not export a tensor that takes part in autograd.
        plain = array.detach() if hasattr(type(array), "requires_grad") else array
        capsule = plain.__dlpack__(stream=_LEGACY_DEFAULT_STREAM)
        _core.wait_for_default_stream(gpu)
        _core.relabel_dlpack(capsule, (_CPU, 0))
        try:
            layout = np.from_dlpack(_OnHost(capsule))  # type: ignore[call-overload]
        except (BufferError, RuntimeError) as error:
            raise ValueError(f"{name} must have a dtype that NumPy has: {error}") from None
        finally:
            _core.relabel_dlpack(capsule, (_CUDA, gpu))
        if layout.dtype.kind == "c":
            raise ValueError(f"{name} must hold real numbers, got complex numbers")
        if hasattr(array, "__array_namespace__"):
            return cls(layout, array.__array_namespace__(), gpu)
        homes = (sys.modules.get(kind.__module__.partition(".")[0]) for kind in type(array).__mro__)
        library = next((home for home in homes if hasattr(home, "from_dlpack")), None)
        return cls(layout, library, gpu)

    def sibling(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        """A new array, which is exported to the same library."""
        return DeviceArray(_core.gpu_array(shape, dtype, self.gpu), self._library, self.gpu)

    def export(self) -> Any:
        return self._library.from_dlpack(self) if self._library else self

    def __dlpack__(self, **_: object) -> object:
        capsule = self.layout.__dlpack__()  # every call has finished, so no stream need wait
        _core.relabel_dlpack(capsule, self.__dlpack_device__())
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self.gpu

    def __len__(self) -> int:
        return len(self.layout)

    def reshape(self, *shape: Any) -> DeviceArray:
        if self.ndim > 2 and not self.layout.flags.c_contiguous:
            raise ValueError(f"an array on a GPU may have two dimensions, got shape {self.shape}")
        return DeviceArray(self.layout.reshape(*shape), self._library, self.gpu)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Numbers:
        layout = self.layout
        if layout.size == 0:
            return np.empty(self.shape, dtype or self.dtype)
        reaches = [(n - 1) * step for n, step in zip(self.shape, layout.strides, strict=True)]
        before = -sum(min(reach, 0) for reach in reaches)
        memory = np.empty(sum(map(abs, reaches)) + self.itemsize, np.uint8)
        _core.copy_from_gpu(memory, layout.ctypes.data - before, self.gpu)
        return np.asarray(np.ndarray(self.shape, self.dtype, memory, before, layout.strides), dtype)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def copy(self) -> Numbers:
        return np.asarray(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)
