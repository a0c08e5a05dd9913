"""Finite differences check the oracle, which then checks the core."""

import numpy as np
import pytest

import fastmlp as fm
from cases import LOSSES, STACKS, dense_network, inputs_for, stack_network, targets_for
from oracle import ACTIVATIONS, Oracle


def assert_matches_differences(oracle, X, y, loss, **options):
    _, gradients = oracle.gradients(X, y, loss, **options)
    random, h = np.random.default_rng(0), 1e-6
    for key, gradient in gradients.items():
        start, direction = oracle.parameters[key], random.standard_normal(gradient.shape)
        ends = []
        for sign in (1, -1):
            oracle.parameters[key] = start + sign * h * direction
            ends.append(oracle.gradients(X, y, loss, **options)[0])
        oracle.parameters[key] = start
        slope = (ends[0] - ends[1]) / (2 * h)
        assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-8), key


@pytest.mark.parametrize("activation", [*ACTIVATIONS, "softmax"])
def test_activations(activation):
    net = dense_network([3, 5, 2], activation)
    loss = fm.SquaredError()
    assert_matches_differences(Oracle(net), inputs_for(net, 7), targets_for(loss, 7, 2), loss)


@pytest.mark.parametrize(("loss", "output", "outputs"), LOSSES, ids=str)
def test_losses(loss, output, outputs):
    net = dense_network([3, 5, outputs], "tanh", output)
    X, y = inputs_for(net, 7), targets_for(loss, 7, outputs)
    assert_matches_differences(Oracle(net), X, y, loss, weights=np.arange(7.0), l2=0.1)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", STACKS)
def test_layers(name, training):
    net, loss = stack_network(name), fm.SquaredError()
    oracle = Oracle(net)
    oracle.masks = {"layers.0": np.tri(7, 5), "layers.2": np.tri(7, 19, 5)}
    X, y = inputs_for(net, 7), targets_for(loss, 7, 2)
    assert_matches_differences(oracle, X, y, loss, training=training)
