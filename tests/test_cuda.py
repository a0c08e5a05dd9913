"""What is particular to the GPU. FASTMLP_TEST_DEVICE=cuda also puts the other suites on it."""

import gc

import numpy as np
import pytest

import fastmlp as fm
from cases import (
    DEVICE,
    STACKS,
    assert_close,
    assert_same_bits,
    inputs_for,
    linear_problem,
    run_python,
    stack_network,
)
from fastmlp._engine.device_arrays import DeviceArray

BUILD = fm.build_info()["cuda"]
on_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="FASTMLP_TEST_DEVICE is not cuda")
X, Y = (array.astype(np.float32) for array in linear_problem())


@pytest.mark.skipif(BUILD != "off", reason="built with CUDA")
def test_without_the_build_the_error_names_it():
    with pytest.raises(RuntimeError, match="FASTMLP_CUDA"):
        fm.Network([2, 1], device="cuda")
    with pytest.raises(RuntimeError, match="FASTMLP_CUDA"):
        fm.MLPRegressor(device="cuda").fit(X, Y)
    net = fm.Network([2, 1])
    with pytest.raises(RuntimeError, match="FASTMLP_CUDA"):
        net.to("cuda")
    assert net.device == "cpu"


@on_gpu
def test_what_needs_second_derivatives_or_normal_equations_is_refused_by_name():
    net = fm.Network([4, 1], device="cuda")
    calls = {
        "hessian": lambda: net.hessian(X),
        "jacobian=": lambda: net.fit(X, Y, jacobian=X),
        "equations=": lambda: net.fit(X, Y, equations=fm.Equation(X, lambda x, u, du, d2u: u)),
        "Levenberg": lambda: net.fit(X, Y, optimizer=fm.LevenbergMarquardt()),
    }
    for name, call in calls.items():
        with pytest.raises(ValueError, match=f"the CUDA back end cannot run {name}"):
            call()


@on_gpu
def test_bfloat16_is_refused_by_name_and_a_predictor_copies_to_the_cpu():
    with pytest.raises(ValueError, match="the CUDA back end has no bfloat16"):
        fm.Network([20, 20], precision="bfloat16", device="cuda")
    net = fm.Network([20, 20], precision="bfloat16")
    with pytest.raises(ValueError, match="the CUDA back end has no bfloat16"):
        net.to("cuda")
    assert net.device == "cpu"
    net = fm.Network([4, 20, 1], device="cuda")
    assert_close(fm.Predictor(net).predict(X), net.predict(X), "float32")


@pytest.mark.skipif(BUILD != "simulated", reason="needs the simulated GPU")
@pytest.mark.parametrize(
    ("fault", "message"), [("no_driver", "no NVIDIA driver"), ("no_device", "finds no GPU")]
)
def test_each_lack_has_its_message(fault, message):
    code = "fm.Network([2, 1]).predict([1, 2]); fm.Network([2, 1], device='cuda')"
    assert message in run_python(code, check=False, SIMULATED_GPU=fault).stderr


@on_gpu
def test_out_of_memory_is_a_memory_error_and_passes():
    net = fm.Network([4, 1], device="cuda")
    with pytest.raises(MemoryError, match="GPU is out of memory"):
        fm._core.gpu_array((2**40,), net.dtype)
    assert net.predict(X).shape == (200, 1)


@on_gpu
@pytest.mark.parametrize("name", STACKS)
def test_shuffles_dropout_and_replayed_steps_are_the_cpus(name, tmp_path):
    gpu, cpu = stack_network(name), stack_network(name).to("cpu")
    inputs = inputs_for(gpu, 170)
    options = {
        "epochs": 2,
        "batch_size": 16,
        "schedule": fm.Cosine(),
        "clip_norm": 1.0,
        "averaging": 0.9,
    }
    losses = [
        net.fit(inputs, inputs[:, [0, 2]], optimizer=fm.SGD(0.01, 0.9), **options).loss
        for net in (gpu, cpu)
    ]
    assert_close(*losses, "float64")
    assert_close(gpu.predict(inputs), cpu.predict(inputs), "float64", floor=1)
    gpu.save(tmp_path / "net")
    assert_same_bits(fm.load(tmp_path / "net"), gpu)


@on_gpu
def test_tf32_is_off_until_asked_for():
    net = fm.Network([512, 512], device="cuda", seed=0)
    inputs = inputs_for(net, 256)
    exact = inputs.astype(float) @ net.weights[0]
    assert_close(net.predict(inputs), exact, "float32", 20)
    fm.allow_tf32()
    try:
        np.testing.assert_allclose(net.predict(inputs), exact, atol=0.02)
        assert BUILD != "simulated" or abs(net.predict(inputs) - exact).max() > 1e-4
    finally:
        fm.allow_tf32(False)


class Foreign:
    """Another library's GPU array, as far as DLPack can tell."""

    def __init__(self, layout):
        self.memory = DeviceArray(layout, None)
        self.__dlpack__ = self.memory.__dlpack__

    def __dlpack_device__(self):
        return self.memory.__dlpack_device__()

    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def from_dlpack(array):
        return Foreign(DeviceArray.borrow("result", Foreign(array.layout)).layout)

    @staticmethod
    def holding(values):
        rows = np.reshape(values, (len(values), -1)).astype(np.float32)
        array = Foreign(fm._core.gpu_array(rows.shape, rows.dtype))
        fm.Network.from_layers(rows.shape[1], [fm.Activation("linear")], device="cuda").predict(
            rows, array
        )
        return Foreign(array.memory.layout.reshape(np.shape(values)))


@on_gpu
def test_gpu_arrays_come_in_and_go_out_through_dlpack():
    first, second = (fm.Network([4, 8, 1], device="cuda", seed=0) for _ in "12")
    inputs, targets, weights = map(Foreign.holding, (X, Y, abs(Y)))
    assert DeviceArray.borrow("X", inputs).layout.ctypes.data == inputs.memory.layout.ctypes.data
    first.fit(X, Y, 2, 16, sample_weight=abs(Y), validation=0.2)
    second.fit(inputs, targets, 2, 16, sample_weight=weights, validation=0.2)
    assert_same_bits(first, second)
    strided = Foreign(inputs.memory.layout[::2, ::-1])
    for method in (second.predict, second.jacobian, second.features):
        result = method(strided)
        gc.collect()
        assert isinstance(result, Foreign)
        np.testing.assert_array_equal(result.memory, method(X[::2, ::-1]))
    assert second.predict(Foreign.holding(X[0])).memory.shape == (1,)
    assert second.diagnose(inputs, targets).findings == []


@on_gpu
def test_bad_gpu_arrays():
    with pytest.raises(ValueError, match="X is on a GPU and the network on the CPU"):
        fm.Network([4, 1]).predict(Foreign.holding(X))
    net = fm.Network([4, 3], output="softmax", device="cuda")
    with pytest.raises(ValueError, match=r"got 7\.0 at row 1"):
        net.fit(Foreign.holding(X[:2]), Foreign.holding([0, 7]))


@on_gpu
@pytest.mark.skipif(BUILD != "on", reason="needs a real GPU")
@pytest.mark.parametrize("library", ["torch", "cupy", "jax.numpy"])
def test_real_libraries(library):
    module = pytest.importorskip(library)
    inputs = module.asarray(X, device="cuda") if library == "torch" else module.asarray(X)
    net = fm.Network([4, 8, 2], device="cuda")
    result = net.predict(inputs)
    assert type(result) is type(inputs)
    np.testing.assert_array_equal(result.tolist(), net.predict(X))
