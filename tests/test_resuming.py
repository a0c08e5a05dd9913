"""A fit that is broken and resumed is the unbroken fit, and a network remembers its training."""

import copy
import itertools
import pickle

import numpy as np
import pytest

import fastmlp as fm
from cases import DEVICE, assert_same_bits, linear_problem, snapshot

X, Y = linear_problem(120)
NOISY = Y + 3 * np.random.default_rng(1).standard_normal(120)
CHUNKS = [(X[:50], Y[:50]), (X[50:], Y[50:])]
ROWS = {"X": X, "y": NOISY, "batch_size": 16, "optimizer": fm.Adam(0.05)}
METRIC = fm.EarlyStopping(9, metric=lambda y, p: -abs(y - p).mean(), maximize=True)
FITS = {
    "plateau": ROWS | {"schedule": fm.Plateau(1, 0.5, 0.05)},
    "step decay": ROWS | {"schedule": [fm.WarmUp(2), fm.StepDecay(3)]},
    "early stopping": ROWS | {"early_stopping": 9, "validation": 0.3},
    "metric, averaging and plateau": ROWS
    | {"early_stopping": METRIC, "averaging": 0.8, "schedule": fm.Plateau(2)},
    "stream": {"X": lambda: (c for c in CHUNKS), "schedule": fm.Cosine(), "averaging": 0.5},
    "blocks": ROWS | {"shuffle": "blocks", "schedule": fm.Cosine()},
    "lbfgs": {"X": X, "y": NOISY, "optimizer": fm.LBFGS(4)},
    "lbfgs and early stopping": {"X": X, "y": NOISY, "optimizer": fm.LBFGS(), "early_stopping": 9},
}


def network(seed=0, units=32, **options):
    return fm.Network([4, units, 1], "tanh", seed=seed, device=DEVICE, **options)


def stop_at(epoch):
    return lambda net, _: net.epoch == epoch


def through_a_file(net, path):
    net.save(path)
    return fm.load(path, device=DEVICE)


CARRIERS = {
    "itself": lambda net, _: net,
    "copy": lambda net, _: net.copy(),
    "pickle": lambda net, _: pickle.loads(pickle.dumps(net)),
    "file": through_a_file,
}


@pytest.mark.parametrize("carry", CARRIERS.values(), ids=CARRIERS)
@pytest.mark.parametrize("options", FITS.values(), ids=FITS)
def test_a_resumed_fit_is_the_unbroken_one(options, carry, tmp_path):
    whole, net = network(), network()
    expected, losses = whole.fit(**options, epochs=30), []
    for epoch in (1, 5, 9, 30):
        losses += net.fit(**options, epochs=30, resume=True, callbacks=stop_at(epoch)).loss
        net = carry(net, tmp_path / "net")
    assert losses == expected.loss
    assert_same_bits(net, whole)


@pytest.mark.parametrize("options", FITS.values(), ids=FITS)
def test_a_script_that_is_run_again_goes_on_from_its_checkpoint(options, tmp_path):
    options = options | {"epochs": 30, "checkpoint": tmp_path / "checkpoint", "resume": True}

    def crash(net, _):
        if net.epoch == 8:
            raise MemoryError

    first = network(seed=None)
    whole = first.copy()
    expected = whole.fit(**options | {"checkpoint": None})
    with pytest.raises(MemoryError):
        first.fit(**options, callbacks=crash)
    second, third = network(seed=None), network(seed=None)
    assert second.fit(**options).loss == expected.loss[8:]
    assert_same_bits(second, whole)

    finished = options["checkpoint"].read_bytes()
    assert third.fit(**options).loss == []
    assert_same_bits(third, whole)
    assert options["checkpoint"].read_bytes() == finished


def test_a_fit_that_was_interrupted_within_an_epoch_goes_back_to_its_checkpoint(tmp_path):
    calls = itertools.count()

    def loss(prediction, y):
        if next(calls) == 20:
            raise KeyboardInterrupt
        return np.mean((prediction - y) ** 2), 2 * (prediction - y) / y.size

    whole, net, options = network(), network(), {"checkpoint": tmp_path / "file", "resume": True}
    with pytest.raises(KeyboardInterrupt):
        net.fit(X, Y, 5, 16, loss=loss, **options)
    net.fit(X, Y, 5, 16, **options)
    whole.fit(X, Y, 5, 16, loss=loss)
    assert_same_bits(net, whole)


def test_a_checkpoint_holds_what_a_callback_writes(tmp_path):
    def prune(net, _):
        net.weights[0][0] = 0

    whole, net, options = network(), network(), {"checkpoint": tmp_path / "file", "resume": True}
    whole.fit(X, Y, 6, callbacks=prune)
    network().fit(X, Y, 3, callbacks=prune, **options)
    net.fit(X, Y, 6, callbacks=prune, **options)
    assert_same_bits(net, whole)


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (lambda: network(units=8), {}, "its layers differ"),
        (lambda: network(dtype="float64"), {}, "it is float32"),
        (lambda: network(seed=1), {}, "its seed is 0"),
        (network, {"optimizer": fm.SGD()}, "trained with adam"),
    ],
)
def test_the_checkpoint_of_another_network_is_refused_and_kept(other, options, message, tmp_path):
    network().fit(X, Y, 3, checkpoint=tmp_path / "checkpoint")
    content = (tmp_path / "checkpoint").read_bytes()
    with pytest.raises(ValueError, match=f"another network: .*{message}"):
        other().fit(X, Y, 9, checkpoint=tmp_path / "checkpoint", resume=True, **options)
    assert (tmp_path / "checkpoint").read_bytes() == content


def test_a_foreign_file_is_not_taken_for_a_checkpoint(tmp_path):
    (path := tmp_path / "notes.txt").write_text("my notes")
    with pytest.raises(ValueError, match="cannot load"):
        network().fit(X, Y, checkpoint=path, resume=True)
    assert path.read_text() == "my notes"


def test_a_network_that_is_ahead_of_its_checkpoint_keeps_its_work(tmp_path):
    net, options = network(), {"checkpoint": tmp_path / "checkpoint", "resume": True}
    net.fit(X, Y, 3, **options)
    net.fit(X, Y, 4)
    assert len(net.fit(X, Y, 10, **options).loss) == 3
    assert len(net.fit(X, Y, 2, optimizer=fm.LBFGS(), **options).loss) == 2


@pytest.mark.parametrize("carry", CARRIERS.values(), ids=CARRIERS)
def test_the_loss_and_the_optimizer_are_remembered(carry, tmp_path):
    settings = {"loss": fm.Quantile(0.9), "optimizer": fm.SGD(0.02, 0.9, nesterov=True)}
    told, net = network(), network()
    told.fit(X, NOISY, 6, **settings)
    net.fit(X, NOISY, 3, **settings)
    net = carry(net, tmp_path / "net")
    net.fit(X, NOISY, 3)
    assert_same_bits(net, told)
    assert net.loss(X, Y) == net.gradients(X, Y).loss == told.loss(X, Y, fm.Quantile(0.9))


def test_an_estimators_network_remembers_its_loss():
    model = fm.MLPRegressor(fm.Quantile(0.9), device=DEVICE).partial_fit(X, Y)
    assert model.network_.loss(X, Y) == model.network_.loss(X, Y, fm.Quantile(0.9))


def test_a_python_loss_is_remembered_or_asked_for(tmp_path):
    net = network()
    net.fit(X, Y, 1, loss=lambda prediction, y: (7.0, 0 * prediction))
    assert copy.deepcopy(net).fit(X, Y, 1).loss == [7]
    for carry in ("file", "pickle"):
        with pytest.raises(ValueError, match="pass loss= again"):
            CARRIERS[carry](net, tmp_path / "net").fit(X, Y)


def test_the_settings_of_a_refused_fit_are_not_remembered():
    net, twin = network(), network()
    with pytest.raises(ValueError, match="NaN"):
        net.fit(X, Y * np.nan, loss="huber", optimizer=fm.SGD())
    assert net.fit(X, Y, 2) == twin.fit(X, Y, 2)


@pytest.mark.parametrize("carry", CARRIERS.values(), ids=CARRIERS)
@pytest.mark.parametrize("optimizer", [fm.Adam(1e-3), fm.AdamW(1e-3, weight_decay=0)], ids=str)
def test_a_thawed_layers_first_steps_are_of_the_size_of_the_rate(optimizer, carry, tmp_path):
    net = network(dtype="float64")
    net.freeze(0)
    net.fit(X, NOISY, 300, "full", optimizer)
    net = carry(net, tmp_path / "net")
    net.unfreeze()
    for _ in range(3):
        before = snapshot(net)["layers.0.weight"]
        net.fit(X, NOISY, 1, "full")
        assert np.median(abs(net.weights[0] - before)) == pytest.approx(1e-3, rel=0.02)


def test_after_a_cut_the_latest_loss_is_the_one_to_beat():
    losses, biases = iter([0.01, *np.linspace(9, 1, 20)]), []
    loss = lambda p, _: biases.append(p[0, 0]) or (next(losses), np.ones_like(p))  # noqa: E731
    net = fm.Network([1, 1], dtype="float64")
    net.fit([0], [0], 21, 1, fm.SGD(1), loss=loss, schedule=fm.Plateau(2, 0.5))
    assert -np.diff(biases)[-1] == 0.5


def test_one_easy_batch_does_not_keep_cutting_an_adaptive_rate():
    model = fm.MLPRegressor(solver="sgd", learning_rate="adaptive", learning_rate_init=1e-4)
    model.set_params(random_state=0, device=DEVICE).partial_fit(X, Y)
    model.partial_fit(X, model.predict(X))
    for _ in range(200):
        model.partial_fit(X, Y)
    gains = -np.diff(model.loss_curve_)
    assert gains[-1] > 0.5 * gains[50] > 0


def test_a_copy_is_whole_and_alone():
    net = network()
    net.fit(X, Y, 2, averaging=0.9)
    net.note = ["mine"]
    twin = net.copy()
    for model in (net, twin):
        model.fit(X, Y, 2, averaging=0.9)
    assert_same_bits(twin, net)
    assert twin.note == ["mine"]
    assert not np.shares_memory(twin.weights[0], net.weights[0])


def test_a_slice_keeps_its_layers_weights():
    block = fm.Residual([fm.Dense(3, "tanh"), fm.BatchNorm()])
    layers = [fm.Dense(3), block, fm.Dropout(0.1), fm.Activation("relu"), block, fm.Dense(1)]
    net = fm.Network.from_layers(4, layers, device=DEVICE)
    net.fit(X, Y, 2)
    for cut in (*range(1, 6), -1):
        np.testing.assert_array_equal(net[:cut].predict(X), net.features(X, cut - 1))
        np.testing.assert_allclose(net[cut:].predict(net[:cut].predict(X)), net.predict(X), 1e-5)
    before = snapshot(net)
    net[1:].fit(X[:, :3], Y)
    assert_same_bits(net, before)
    for index, error in [(2, TypeError), (slice(3, 3), ValueError), (slice(0, 4, 2), ValueError)]:
        with pytest.raises(error, match="slice"):
            net[index]
