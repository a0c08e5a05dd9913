"""Other libraries' arrays on a GPU."""

import gc

import numpy as np
import pytest

import fastmlp as fm
from cases import (
    assert_same_bits,
)
from fastmlp._engine.device_arrays import DeviceArray
from gpu import Foreign, X, Y, on_gpu, real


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
