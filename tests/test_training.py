"""What `fit` does around the steps: weights, schedules, stopping, divergence."""

import copy
import math

import numpy as np
import pytest

import fastmlp as fm
from cases import DEVICE, assert_same_bits, linear_problem, snapshot, stack_network
from oracle import Oracle

X, Y = linear_problem()


def network(sizes=(4, 16, 1), **options):
    return fm.Network(sizes, **{"device": DEVICE, "seed": 0} | options)


def rows_seen(rows, epochs, seed=0):
    """Each epoch's order, as a Python loss sees it."""
    seen, index = [], np.arange(rows)
    spy = lambda prediction, y: seen.extend(y[:, 0]) or (0.0, 0 * prediction)  # noqa: E731
    network([1, 1], seed=seed).fit(index, index, epochs, max(rows // 3, 1), loss=spy)
    return np.reshape(seen, (epochs, rows)).astype(int)


@pytest.mark.parametrize("rows", [2, 3, 16, 17, 255, 1000, 4097])
def test_each_epoch_has_every_row_once(rows):
    np.testing.assert_array_equal(np.sort(rows_seen(rows, 3)), np.tile(np.arange(rows), (3, 1)))


@pytest.mark.parametrize("rows", [6, 30])
def test_shuffles_are_uniform(rows):
    orders = rows_seen(rows, 3000)
    by_place = np.array([np.bincount(column, minlength=rows) for column in orders.T])
    by_neighbour = np.zeros((rows, rows))
    np.add.at(by_neighbour, (orders[:, :-1], orders[:, 1:]), 1)
    for counts in (by_place.ravel(), by_neighbour[~np.eye(rows, dtype=bool)]):
        chi_square = ((counts - counts.mean()) ** 2).sum() / counts.mean()
        assert chi_square < counts.size + 5 * math.sqrt(2 * counts.size)


def test_the_seed_decides_everything():
    first, second, third = (network(seed=seed) for seed in (1, 1, None))
    losses = [net.fit(X, Y, 2, 16).loss for net in (first, second, third)]
    assert losses[0] == losses[1] != losses[2]
    assert network(seed=third.seed).fit(X, Y, 2, 16).loss == losses[2]


@pytest.mark.parametrize(
    ("activation", "init", "variance"),
    [
        ("relu", None, 2 / 400),
        ("tanh", None, 2 / 600),
        ("relu", "glorot_normal", 2 / 600),
        ("tanh", "he_normal", 2 / 400),
        ("tanh", "lecun_normal", 1 / 400),
        ("tanh", "orthogonal", 1 / 400),
        ("sine", None, (30 / 400) ** 2 / 3),
        ("relu", "zeros", 0),
    ],
)
def test_initial_weights(activation, init, variance):
    net = network([400, 200, 1], activation=activation, init=init)
    assert np.mean(net.weights[0] ** 2) == pytest.approx(variance, rel=0.02)


def test_a_sine_network_learns_fine_detail():
    x = np.linspace(-1, 1, 400)
    net = network([1, 64, 64, 1], activation="sine")
    assert net.fit(x, np.sin(25 * x), 200, 50).loss[-1] < 0.01


@pytest.mark.parametrize("batch_size", [1, 4, 200])
def test_sample_weights_act_at_any_batch_size(batch_size):
    y, weights = np.arange(200) % 2, np.where(np.arange(200) % 2, 1.98, 0.02)
    net = network([1, 1])
    net.fit(
        np.zeros(200), y, 300, batch_size, fm.SGD(0.05), sample_weight=weights, schedule=fm.Cosine()
    )
    assert net.predict([0]) == pytest.approx(0.99, abs=0.003)


def test_a_batch_of_zero_weights_is_harmless():
    net = network()
    before = snapshot(net)
    assert net.fit(X, Y, 2, 4, sample_weight=np.zeros(200)).loss == [0, 0]
    assert_same_bits(net, before)


@pytest.mark.parametrize(("output", "outputs"), [("softmax", 2), ("sigmoid", 1)])
@pytest.mark.parametrize(("class_weight", "table"), [({1: 3}, [1, 3]), ("balanced", [2 / 3, 2])])
def test_class_weights_are_sample_weights(output, outputs, class_weight, table):
    y = (np.arange(200) % 4 == 0).astype(int)
    first, second = (network([4, 5, outputs], output=output) for _ in "12")
    first.fit(X, y, 2, class_weight=class_weight, sample_weight=np.full(200, 2))
    second.fit(X, y, 2, sample_weight=2 * np.take(table, y))
    assert_same_bits(first, second)


def test_a_python_loss_trains_like_the_built_in_one():
    def loss(prediction, y, sample_weight):
        weighted = sample_weight[:, None] * (prediction - y)
        return np.mean(weighted * (prediction - y)), 2 * weighted / y.size

    first, second = (network([4, 9, 2], dtype="float64") for _ in "12")
    options = {"sample_weight": abs(Y), "validation": 0.2, "batch_size": 30, "epochs": 3}
    custom, built_in = (
        first.fit(X, X[:, :2], loss=loss, **options),
        second.fit(X, X[:, :2], **options),
    )
    np.testing.assert_allclose([custom.loss, custom.val_loss], [built_in.loss, built_in.val_loss])


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (lambda p, y: 1.0, TypeError, "a number and its gradient"),
        (lambda p, y: (1.0, p[:, 0]), ValueError, r"shape, \(128, 1\), got \(128,\)"),
        (lambda p, y: (1.0, p * np.nan), fm.DivergenceError, "not finite"),
        (lambda p, y: {}["mine"], KeyError, "mine"),
    ],
)
def test_a_faulty_python_loss(loss, error, message):
    net = network()
    before = snapshot(net)
    with pytest.raises(error, match=message):
        net.fit(X, Y, loss=loss)
    assert_same_bits(net, before)


def rates_used(schedule, epochs, steps=4):
    """With a gradient of 1 on the bias, each of SGD's steps shows its rate."""
    net, biases = network([1, 1], dtype="float64"), []
    loss = lambda p, _: biases.append(p[0, 0]) or (1.0, np.ones_like(p))  # noqa: E731
    net.fit(np.zeros(steps), np.zeros(steps), epochs, 1, fm.SGD(1), loss=loss, schedule=schedule)
    return -np.diff([*biases, net.biases[0][0]])


def test_schedules():
    cosine = (1 + np.cos(np.pi * np.arange(8) / 8)) / 2
    for schedule, epochs, expected in [
        (fm.WarmUp(1), 2, [0.25, 0.5, 0.75, 1, 1, 1, 1, 1]),
        (fm.Cosine(0.1), 2, 0.1 + 0.9 * cosine),
        ([fm.WarmUp(1), fm.Cosine()], 3, [0.25, 0.5, 0.75, 1, *cosine]),
        (fm.StepDecay(2, 0.5), 5, np.repeat([1, 1, 0.5, 0.5, 0.25], 4)),
        (fm.Plateau(2, 0.5), 6, np.repeat([1, 1, 1, 0.5, 0.5, 0.25], 4)),
    ]:
        np.testing.assert_allclose(rates_used(schedule, epochs), expected, err_msg=str(schedule))


def test_a_schedule_applies_under_adam():
    net, loss = network(dtype="float64"), fm.SquaredError()
    oracle = Oracle(net)
    for epoch in range(4):
        oracle.step(X, Y, loss, fm.AdamW(0.1), factor=(1 + math.cos(math.pi * epoch / 4)) / 2)
    net.fit(X, Y, 4, "full", fm.AdamW(0.1), schedule=fm.Cosine())
    np.testing.assert_allclose(net.weights[0], oracle.parameters["layers.0.weight"])


def test_a_new_rate_applies_and_a_new_kind_starts_afresh():
    net = network()
    net.fit(X, Y, 2)
    before = snapshot(net)
    net.fit(X, Y, 1, optimizer=fm.Adam(0))
    assert_same_bits(net, before)
    assert net.epoch == 3
    twin = copy.deepcopy(net)
    twin.reset_optimizer()
    for model in (net, twin):
        model.fit(X, Y, 1, optimizer=fm.SGD(0.01, 0.9))
    assert_same_bits(net, twin)
    assert net.epoch == 1


def test_averaging_keeps_a_moving_average():
    plain, averaged = network(dtype="float64"), network(dtype="float64")
    average = plain.weights[0].copy()
    for step in range(30):
        plain.fit(X, Y, 1, "full", fm.Adam(0.1))
        average += (1 - min(0.6, step / (step + 9))) * (plain.weights[0] - average)
    averaged.fit(X, Y, 30, "full", fm.Adam(0.1), averaging=0.6)
    np.testing.assert_allclose(averaged.weights[0], average)


def test_a_write_between_averaged_fits_is_kept():
    net = network()
    net.fit(X, Y, 2, averaging=0.9)
    net.weights[0] = np.ones((4, 16))
    net.fit(X, Y, 1, optimizer=fm.Adam(0), averaging=0.9)
    np.testing.assert_array_equal(net.weights[0], 1)


@pytest.mark.parametrize("optimizer", [fm.AdamW(0.01, weight_decay=0.5), fm.LBFGS()], ids=str)
def test_frozen_layers_stay(optimizer):
    net, inputs = stack_network("batch_norm"), np.hstack([X, X[:, :1]])
    net.freeze(0, 1, 2)
    before = snapshot(net)
    net.fit(inputs, X[:, :2], 3, optimizer=optimizer, l2=0.1)
    changed = {key for key, tensor in net.parameters.items() if (tensor != before[key]).any()}
    assert changed == {"layers.3.weight", "layers.3.bias"}
    net.unfreeze(1)
    expected = Oracle(net).gradients(inputs, X[:, :2], fm.SquaredError())[1]["layers.1.weight"]
    np.testing.assert_allclose(net.gradients(inputs, X[:, :2]).weights[0], expected)


def test_validation_loss_is_the_loss_after_each_epoch():
    net, expected = network(), []
    record = lambda net, _: expected.append(net.loss(X[150:], Y[150:]))  # noqa: E731
    history = net.fit(X[:150], Y[:150], 3, validation=(X[150:], Y[150:]), callbacks=record)
    assert history.val_loss == expected


def test_a_validation_fraction_is_stratified_and_never_trained_on():
    y, held = (np.arange(2000) < 60).astype(int), []
    stopping = fm.EarlyStopping(metric=lambda y, _: held.append(y) or 0.0, maximize=True)
    net = network([2000, 1], output="sigmoid", init="zeros")
    net.fit(np.eye(2000), y, 1, validation=0.2, early_stopping=stopping)
    assert (len(held[0]), held[0].sum()) == (400, 12)
    assert (net.weights[0] == 0).sum() == 400


def fit_noise(net, **options):
    noise = np.random.default_rng(1).standard_normal(200)
    validation = (X[50:], noise[50:])
    return net.fit(
        X[:50], noise[:50], 5000, optimizer=fm.Adam(0.01), validation=validation, **options
    ), validation


def test_early_stopping_keeps_the_best_weights():
    net = network()
    history, validation = fit_noise(net, early_stopping=7)
    assert history.stop_reason == "early_stopping"
    assert history.best_epoch == np.argmin(history.val_loss) == len(history.loss) - 8
    assert net.loss(*validation) == min(history.val_loss)
    assert len(fit_noise(net, early_stopping=7)[0].loss) > 7  # patience starts afresh


def test_the_best_weights_come_back_however_training_ends():
    net, losses = network(), []

    def interrupt(_, history):
        losses[:] = history.val_loss
        if len(losses) == 300:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_noise(net, early_stopping=10**6, callbacks=interrupt)
    assert net.loss(*fit_noise(network(), callbacks=lambda *_: True)[1]) == min(losses) < losses[-1]


def test_early_stopping_on_a_metric():
    scores = iter([1, 3, 2, 3.05, 1, 9])
    stopping = fm.EarlyStopping(
        3, 0.1, metric=lambda y, p: next(scores) + 0 * (y @ p), maximize=True
    )
    history = network().fit(X, Y, 99, early_stopping=stopping)
    assert (history.val_metric, history.best_epoch) == ([1, 3, 2, 3.05, 1], 3)


def test_a_checkpoint_resumes_a_schedule_bit_for_bit(tmp_path):
    options = {
        "epochs": 6,
        "batch_size": 32,
        "schedule": [fm.WarmUp(1), fm.Cosine()],
        "resume": True,
    }
    whole, path = network(), tmp_path / "checkpoint.safetensors"
    whole.fit(X, Y, **options)
    network().fit(X, Y, **options, checkpoint=path, callbacks=lambda net, _: net.epoch == 4)
    resumed = fm.load(path, device=DEVICE)
    assert len(resumed.fit(X, Y, **options).loss) == 2
    assert_same_bits(resumed, whole)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("batch_size", [1, 32, "full"])
def test_divergence_is_an_error_and_the_weights_stay_usable(batch_size, activation, dtype):
    net = network(activation=activation, dtype=dtype)
    with pytest.raises(ValueError, match=r"diverged.*lower learning rate"):
        net.fit(X, 1000 * Y, 10, batch_size, fm.SGD(10))
    assert np.isfinite(net.loss(X, Y))
    assert np.isfinite(net.fit(X, Y, 1).loss[0])


@pytest.mark.parametrize("optimizer", [fm.Adam(), fm.LBFGS()], ids=str)
def test_targets_near_1e200_are_an_error(optimizer):
    with pytest.raises(fm.DivergenceError, match="scaling X and y"):
        network(dtype="float64").fit(X, 1e200 * Y, optimizer=optimizer)


def test_an_outlier_is_not_divergence():
    assert network().fit(X, np.append(Y[:-1], 1e9), 3, 8, shuffle=False).loss[-1] > 1e15


def test_lbfgs_solves_ridge_regression():
    net = network([4, 1], dtype="float64")
    history = net.fit(X, Y, 100, optimizer=fm.LBFGS(tolerance=1e-10), l2=0.2)
    centred = X - X.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred / 200 + 0.1 * np.eye(4), centred.T @ Y / 200)
    np.testing.assert_allclose(net.weights[0][:, 0], expected, atol=1e-5)
    assert history.stop_reason == "converged"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_lbfgs_only_goes_down(activation, dtype):
    net, y = network(activation=activation, dtype=dtype), np.sin(X[:, 0]) * X[:, 1]
    losses = net.fit(X, y, 300, optimizer=fm.LBFGS()).loss
    assert (np.diff(losses) <= 0).all()
    assert losses[-1] == pytest.approx(net.loss(X, y), rel=1e-5)
    assert losses[-1] < 0.01 * y.var()


def test_lbfgs_stops_early_and_refuses_noise():
    history = network([4, 64, 1]).fit(
        X[:30], Y[100:130], 500, optimizer=fm.LBFGS(), validation=(X, Y), early_stopping=5
    )
    assert history.stop_reason == "early_stopping"
    with pytest.raises(ValueError, match="cannot train Dropout"):
        stack_network("dropout").fit(np.ones((3, 5)), np.ones((3, 2)), optimizer=fm.LBFGS())
