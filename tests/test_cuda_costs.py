"""The bytes, launches and handles that work takes, as the simulated GPUs count them."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastmlp as fm
from cases import (
    assert_same_bits,
    inputs_for,
)
from fastmlp._engine.subset import Dataset, Objective, Subset
from fastmlp._network import engine_of
from gpu import Foreign, X, Y, simulated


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
