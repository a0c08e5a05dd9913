"""What is particular to the GPU. FASTMLP_TEST_DEVICE=cuda also puts the other suites on it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastmlp as fm
from cases import (
    DTYPES,
    STACKS,
    assert_close,
    assert_same_bits,
    inputs_for,
    run_python,
    stack_network,
)
from gpu import BUILD, X, Y, on_gpu, real, simulated
from rounded_oracle import to_bfloat16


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


@on_gpu
@pytest.mark.parametrize("name", ["cuda:", "cuda:-1", "cuda:1x", "gpu", "cuda:99"])
def test_a_gpu_that_is_not_there_is_named(name):
    with pytest.raises(ValueError, match=f"'{name}'"):
        fm.Network([2, 1], device=name)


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
