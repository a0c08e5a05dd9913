"""What is particular to the GPU. FASTMLP_TEST_DEVICE=cuda also puts the other suites on it."""

import ctypes
import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastmlp as fm
from cases import (
    DEVICE,
    DTYPES,
    STACKS,
    assert_close,
    assert_same_bits,
    inputs_for,
    linear_problem,
    run_python,
    stack_network,
)
from fastmlp._engine.device_arrays import DeviceArray
from fastmlp._engine.subset import Dataset, Objective, Subset
from fastmlp._network import engine_of
from rounded_oracle import to_bfloat16

BUILD = fm.build_info()["cuda"]
on_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="FASTMLP_TEST_DEVICE is not cuda")
simulated = pytest.mark.skipif(BUILD != "simulated", reason="needs the simulated GPU")
real = pytest.mark.skipif(BUILD != "on" or DEVICE != "cuda", reason="needs a real GPU")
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
def test_a_predictor_copies_to_the_cpu():
    net = fm.Network([4, 20, 1], device="cuda")
    assert_close(fm.Predictor(net).predict(X), net.predict(X), "float32")


@simulated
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
        fm._core.gpu_array((2**40,), net.dtype, 0)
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


@on_gpu
@pytest.mark.parametrize(
    ("sizes", "rows"),
    [
        ([3, 5, 1], 3000),
        ([1, 37, 2], 700),
        ([300, 270, 5], 21),
        ([520, 515, 3], 260),
        ([2, 1100, 2], 9),
    ],
)
@pytest.mark.parametrize("dtype", DTYPES)
def test_gradients_by_each_route_of_a_product_are_the_cpus(sizes, rows, dtype):
    gpu, cpu = (fm.Network(sizes, "tanh", dtype=dtype, device=d, seed=0) for d in ("cuda", "cpu"))
    inputs, targets = inputs_for(gpu, rows), np.ones((rows, sizes[-1]))
    ours, theirs = (net.gradients(inputs, targets, l2=0.01) for net in (gpu, cpu))
    assert_close(ours.loss, theirs.loss, dtype)
    for key, expected in theirs.parameters.items():
        assert_close(ours.parameters[key], expected, dtype)


@on_gpu
@pytest.mark.parametrize("name", STACKS)
def test_sums_over_many_rows_are_the_cpus(name):
    gpu, cpu = stack_network(name), stack_network(name).to("cpu")
    inputs = inputs_for(gpu, 1100)
    for net in (gpu, cpu):
        net.fit(inputs, inputs[:, [0, 2]], 1, 1100, fm.SGD(0.01))
    for key, expected in cpu.parameters.items():
        assert_close(gpu.parameters[key], expected, "float64", floor=1)


@on_gpu
def test_bfloat16_rounds_the_factors_of_large_products():
    net = fm.Network([512, 512], precision="bfloat16", device="cuda", seed=0)
    inputs = inputs_for(net, 256).astype(np.float32)
    exact = to_bfloat16(inputs).astype(float) @ to_bfloat16(net.weights[0])
    assert_close(net.predict(inputs), exact, "float32", 20)
    full = fm.Network([512, 512], seed=0).gradients(inputs, inputs).weights[0]
    assert (
        1e-4
        < np.linalg.norm(net.gradients(inputs, inputs).weights[0] - full) / np.linalg.norm(full)
        < 1e-2
    )


@on_gpu
def test_views_of_the_weights_follow_the_gpu_and_lead_it():
    gpu, cpu = (fm.Network([4, 8, 1], dtype="float64", device=d, seed=0) for d in ("cuda", "cpu"))
    views = [net.weights[0] for net in (gpu, cpu)]
    for net, view in zip((gpu, cpu), views, strict=True):
        net.fit(X, Y, 1, 50)
        view[1] = 0.5
        net.fit(X, Y, 1, 50)
    assert_close(*views, "float64")
    del views, view
    for net in (gpu, cpu):
        net.fit(X, Y, 1, 50)
        net.biases[0][:] += 1  # through a view that is gone by the next call
    assert_close(gpu.predict(X), cpu.predict(X), "float64")


@on_gpu
def test_a_forked_child_reads_its_views_and_is_told_what_it_cannot_do():
    run_python("""
        import os
        net = fm.Network([2, 1], device="cuda")
        view = net.weights[0]
        net.fit([[1, 2]], [3])
        expected = view.tolist()
        if not os.fork():
            try:
                net.predict([1, 2])
            except RuntimeError as error:
                del net
                os._exit(view.tolist() != expected or "'spawn'" not in str(error))
            os._exit(1)
        assert os.wait()[1] == 0
    """)


@on_gpu
@pytest.mark.parametrize("rate", [0.01, 0.9])
def test_full_batch_epochs_at_once_are_those_one_by_one(rate):
    outcomes = []
    for callbacks in ((), lambda *_: None):
        net = fm.Network([4, 8, 1], "linear", device="cuda", seed=0)
        options = {"optimizer": fm.SGD(rate, 0.5), "schedule": fm.Cosine(), "callbacks": callbacks}
        try:
            outcomes.append((net, net.fit(X, Y, 40, 200, **options).loss))
        except fm.DivergenceError:
            outcomes.append((net, None))
    (first, losses), (second, expected) = outcomes
    assert losses == expected
    assert (losses is None) == (rate > 0.5)
    assert_same_bits(first, second)


class Counts(ctypes.Structure):
    """What has happened on the simulated GPUs."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            *("launches", "launches_on_second", "uploaded", "downloaded", "waits"),
            *("cublas_handles", "bfloat16_products"),
        )
    )

    @classmethod
    def during(cls, action):
        library = ctypes.CDLL(Path(fm._core.__file__).with_name("libsimulated_gpu.so"))
        live = cls.in_dll(library, "simulated_counts")
        before = cls.from_buffer_copy(live)
        action()
        return cls(*(getattr(live, name) - getattr(before, name) for name, _ in cls._fields_))


@simulated
def test_data_goes_up_once_and_weights_stay_up():
    inputs = np.random.default_rng(0).standard_normal((300, 200), np.float32)
    net = fm.Network([200, 40, 1], device="cuda")
    net.predict(inputs[0])
    counts = Counts.during(lambda: net.fit(inputs, inputs[:, 0], 5, 100, validation=0.1))
    assert counts.uploaded < 1.1 * inputs.nbytes
    assert counts.downloaded < 200 * 40 * 4


@simulated
def test_networks_and_subsets_share_one_copy_of_a_data_set():
    dataset = Dataset(np.ones((2000, 50), np.float32), np.ones((2000, 1), np.float32))

    def score_folds():
        for fold in np.array_split(np.arange(2000), 4):
            engine = engine_of(fm.Network([50, 1], device="cuda"))
            Subset(engine, Objective(fm.SquaredError()), dataset).only(fold).mean_loss()

    assert Counts.during(score_folds).uploaded < 1.2 * dataset.X.nbytes


@simulated
def test_the_gaps_of_a_view_stay_on_the_host():
    net, inputs = fm.Network([4, 1], device="cuda"), np.ones((200, 1000), np.float32)[:, :4]
    assert Counts.during(lambda: net.predict(inputs)).uploaded < 1.2 * inputs.nbytes


@simulated
def test_a_whole_tabular_fit_runs_on_the_second_gpu():
    inputs = np.random.default_rng(0).standard_normal((120, 3))
    model = fm.TabularRegressor(effort=0.05, device="cuda:1", random_state=0, verbose=False)
    counts = Counts.during(lambda: model.fit(inputs, inputs[:, 0]))
    assert counts.launches == 0 < counts.launches_on_second
    assert model.score(inputs, inputs[:, 0]) > 0.5


@simulated
@pytest.mark.parametrize("options", [{}, {"l2": 0.1, "clip_norm": 1.0, "averaging": 0.9}])
def test_an_epoch_of_a_small_network_takes_as_many_launches_however_long(options):
    net = fm.Network([4, 8, 8, 1], device="cuda")
    few, many = (Counts.during(lambda b=b: net.fit(X, Y, 1, b, **options)) for b in (50, 5))
    assert many.launches <= few.launches <= 12


@simulated
def test_full_batch_epochs_share_launches():
    net = fm.Network([4, 8, 8, 1], device="cuda")
    assert Counts.during(lambda: net.fit(X, Y, 100, 200)).launches <= 12


@simulated
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_step_of_three_wide_layers_takes_at_most_twelve_launches(precision):
    net = fm.Network([512, 512, 512, 10], precision=precision, device="cuda")
    inputs = inputs_for(net, 768)
    two, three = (
        Counts.during(lambda n=n: net.fit(inputs[:n], inputs[:n, :10], 1, 256)) for n in (512, 768)
    )
    assert three.launches - two.launches <= 12
    assert three.bfloat16_products == (15 if precision == "bfloat16" else 0)


@simulated
def test_threads_hand_on_their_handles_of_cublas():
    net = fm.Network([512, 512], device="cuda")

    def in_threads():
        for _ in range(4):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(net.predict, inputs_for(net, 256)).result()

    assert Counts.during(in_threads).cublas_handles <= 2  # one may be slow to end


@simulated
def test_a_network_keeps_to_its_own_gpu_on_any_thread():
    first, second = (fm.Network([4, 8, 1], device=d, seed=0) for d in ("cuda:0", "cuda:1"))
    first.fit(X, Y, 2, 50)
    with ThreadPoolExecutor(1) as pool:
        counts = Counts.during(lambda: pool.submit(second.fit, X, Y, 2, 50).result())
    assert counts.launches == 0 < counts.launches_on_second
    assert_same_bits(first, second)
    assert_same_bits(second.to("cuda:0"), first)
    with pytest.raises(ValueError, match="X is on GPU 0 and the network on GPU 1"):
        first.to("cuda:1").predict(Foreign.holding(X))


@on_gpu
@pytest.mark.parametrize("name", ["cuda:", "cuda:-1", "cuda:1x", "gpu", "cuda:99"])
def test_a_gpu_that_is_not_there_is_named(name):
    with pytest.raises(ValueError, match=f"'{name}'"):
        fm.Network([2, 1], device=name)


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
def test_gpu_arrays_serve_as_weights_of_every_kind():
    net = fm.Network([4, 1], device="cuda")
    net.weights[0] = Foreign.holding(X[0, :, None])
    np.testing.assert_array_equal(net.weights[0][:, 0], X[0])
    fits = [
        lambda w: fm.MLPRegressor(random_state=0, device="cuda").partial_fit(X, Y, w).network_,
        lambda w: fitted(Y > 0, "sigmoid", sample_weight=w, class_weight="balanced"),
        lambda w: fitted(Y, "linear", sample_weight=w, optimizer=fm.LBFGS()),
        lambda w: fitted(Y, "linear", True, sample_weight=w),
    ]
    for fit in fits:
        assert_same_bits(fit(Foreign.holding(abs(Y))), fit(abs(Y)))


def fitted(y, output, standardize=False, **options):
    net = fm.Network([4, 1], output=output, standardize=standardize, device="cuda", seed=0)
    net.fit(X, y, 2, **options)
    return net


@on_gpu
def test_an_immutable_array_is_not_written():
    class Immutable(Foreign):
        at = None  # as JAX's have, in place of assignment

    out = Foreign.holding(Y[:, None])
    with pytest.raises(ValueError, match="out must be writable"):
        fm.Network([4, 1], device="cuda").predict(X, Immutable(out.memory.layout))
    np.testing.assert_array_equal(out.memory, Y[:, None])


@on_gpu
def test_bad_gpu_arrays():
    with pytest.raises(ValueError, match="X is on a GPU and the network on the CPU"):
        fm.Network([4, 1]).predict(Foreign.holding(X))
    net = fm.Network([4, 3], output="softmax", device="cuda")
    with pytest.raises(ValueError, match=r"got 7\.0 at row 1"):
        net.fit(Foreign.holding(X[:2]), Foreign.holding([0, 7]))


@real
@pytest.mark.parametrize("library", ["torch", "cupy", "jax.numpy"])
def test_real_libraries(library):
    module = pytest.importorskip(library)
    inputs = module.asarray(X, device="cuda") if library == "torch" else module.asarray(X)
    net = fm.Network([4, 8, 2], device="cuda")
    result = net.predict(inputs)
    assert type(result) is type(inputs)
    np.testing.assert_array_equal(result.tolist(), net.predict(X))
    if library == "jax.numpy":
        with pytest.raises(ValueError, match="immutable"):
            net.predict(inputs * 2, out=result)
        np.testing.assert_array_equal(result.tolist(), net.predict(X))
    else:
        net.predict(inputs * 2, out=result)
        np.testing.assert_array_equal(result.tolist(), net.predict(X * 2))
    net.weights[0] = inputs[:8].T
    np.testing.assert_array_equal(net.weights[0], X[:8].T)


@real
def test_fits_go_on_while_another_thread_captures_a_graph_or_synchronises():
    torch = pytest.importorskip("torch")
    nets = [fm.Network([4, 8, 1], device="cuda", seed=0) for _ in "12"]
    nets[0].fit(X, Y, 300, 16)
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(nets[1].fit, X, Y, 300, 16)
        while not fit.done():
            torch.cuda.synchronize()
        fit.result()
    assert_same_bits(*nets)

    wide, cells = fm.Network([512, 512], device="cuda"), torch.ones(4, device="cuda")
    started, may_end = threading.Event(), threading.Event()
    user = threading.Thread(
        target=lambda: (wide.predict(inputs_for(wide, 256)), started.set(), may_end.wait())
    )
    user.start()
    started.wait()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        cells += 1
        may_end.set()
        user.join()
    graph.replay()
    assert cells.tolist() == [2] * 4


@real
def test_the_cublas_that_pytorch_has_loaded_is_the_one_used():
    pytest.importorskip("torch")
    run_python("""
        import torch
        torch.ones(64, 64, device="cuda") @ torch.ones(64, 64, device="cuda")
        fm.Network([512, 512], device="cuda").predict(np.ones((256, 512)))
        files = {line.split()[-1] for line in open("/proc/self/maps") if "libcublas" in line}
        assert len(files) == 2 and len({file.rpartition("/")[0] for file in files}) == 1, files
    """)
