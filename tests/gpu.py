"""Marks, data and a stand-in array for the tests of the GPU."""

import numpy as np
import pytest

import fastmlp as fm
from cases import (
    DEVICE,
    linear_problem,
)
from fastmlp._engine.device_arrays import DeviceArray

BUILD = fm.build_info()["cuda"]
on_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="FASTMLP_TEST_DEVICE is not cuda")
simulated = pytest.mark.skipif(BUILD != "simulated", reason="needs the simulated GPU")
real = pytest.mark.skipif(BUILD != "on" or DEVICE != "cuda", reason="needs a real GPU")
X, Y = (array.astype(np.float32) for array in linear_problem())


class Foreign:
    """Another library's GPU array, as far as DLPack can tell."""

    def __init__(self, layout):
        self.memory = DeviceArray(layout, None, 0)
        self.__dlpack__ = self.memory.__dlpack__

    def __dlpack_device__(self):
        return self.memory.__dlpack_device__()

    def __array_namespace__(self):
        return Foreign

    def __setitem__(self, index, value):
        raise AssertionError("only its being there counts")

    @staticmethod
    def from_dlpack(array):
        return Foreign(DeviceArray.borrow("result", Foreign(array.layout)).layout)

    @staticmethod
    def holding(values):
        rows = np.reshape(values, (len(values), -1)).astype(np.float32)
        array = Foreign(fm._core.gpu_array(rows.shape, rows.dtype, 0))
        fm.Network.from_layers(rows.shape[1], [fm.Activation("linear")], device="cuda").predict(
            rows, array
        )
        return Foreign(array.memory.layout.reshape(np.shape(values)))
