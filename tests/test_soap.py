"""SOAP, with which tabular networks train, against the same steps in NumPy."""

import numpy as np
import pytest

import fastmlp as fm
from cases import DEVICE
from fastmlp._engine.subset import Dataset, Objective, Subset
from fastmlp._engine.trainer import StepSettings, Trainer
from fastmlp._network import engine_of

RATE, BETAS, DECAY = 0.01, (0.9, 0.99), 0.1


def train(net, X, y, soap, batch_size, epochs):
    engine = engine_of(net)
    data = Subset(engine, Objective(fm.SquaredError()), Dataset(X, y))
    optimizer = fm.AdamW(RATE, BETAS, weight_decay=DECAY)
    settings = StepSettings(optimizer, batch_size, shuffle=False, soap=soap)
    with Trainer(engine) as trainer:
        return trainer.train_epochs(data, settings, (0, 1.0, 0, 1.0, False), epochs, None)


def refined(basis, covariance):
    q, r = np.linalg.qr((basis @ covariance / np.trace(covariance) + 1e-5 * basis).T)
    return (q * np.sign(np.diag(r))).T


def soap_in_numpy(W, X, y, rotates, epochs):
    """For a linear layer without a bias, and a full batch."""
    bases, covariances = [np.eye(n) for n in W.shape], [0, 0]
    mean = square = np.zeros_like(W)
    for step in range(1, epochs + 1):
        (U, V), gradient = bases, 2 * X.T @ (X @ W - y) / y.size
        rotated = U @ gradient @ V.T
        mean = BETAS[0] * mean + (1 - BETAS[0]) * rotated
        square = BETAS[1] * square + (1 - BETAS[1]) * rotated**2
        adam = mean / (1 - BETAS[0] ** step) / (np.sqrt(square / (1 - BETAS[1] ** step)) + 1e-8)
        W = (1 - RATE * DECAY) * W - RATE * U.T @ adam @ V
        products = gradient @ gradient.T, gradient.T @ gradient
        covariances = [0.92 * c + p for c, p in zip(covariances, products, strict=True)]
        if step % 8 == 1:
            sides = zip(bases, covariances, rotates, strict=True)
            bases = [refined(b, c) if rotate else b for b, c, rotate in sides]
    return W


@pytest.mark.parametrize("limits", [(19, 21), (19, 20), (18, 21), (1, 1)])
def test_the_steps_are_those_of_the_method(limits):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 19)), random.normal(size=(60, 21))
    net = fm.Network.from_layers(
        19, [fm.Dense(21, bias=False)], dtype="float64", device=DEVICE, seed=0
    )
    expected = soap_in_numpy(net.weights[0].copy(), X, y, np.less_equal((19, 21), limits), 20)
    train(net, X, y, limits, 60, 20)
    np.testing.assert_allclose(net.weights[0], expected, atol=1e-8)


def test_correlated_inputs_and_dead_units_do_not_slow_it():
    random = np.random.default_rng(0)
    hidden = random.normal(size=(2048, 12))
    rotation = np.linalg.qr(random.normal(size=(12, 12)))[0]
    X = (hidden * np.logspace(1, -1, 12) @ rotation).astype("float32")
    losses = []
    for soap in (None, (64, 64)):
        net = fm.Network([12, 32, 1], device=DEVICE, seed=0)
        net.biases[0][:8] = -100
        losses.append(train(net, X, hidden[:, -2:-1].astype("float32"), soap, 128, 40)[-1])
    assert losses[1] < 0.2 * losses[0]
