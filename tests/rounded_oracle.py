"""The oracle with rounded products, and networks that are wide enough to have them."""

import numpy as np
import safetensors.numpy

import fastmlp as fm
from cases import jitter
from oracle import Oracle

HAS_BFLOAT16 = fm.build_info()["bfloat16"] is not None
PRECISIONS = ["float32", "bfloat16", "int8"]

# Each takes 19 inputs.
WIDE_STACKS = {
    "dense": [fm.Dense(70, "relu"), fm.Dense(33, "tanh"), fm.Dense(17, "softmax")],
    "dropout": [fm.Dropout(0.2), fm.Dense(40, "silu"), fm.Dropout(0.3), fm.Dense(1, "sigmoid")],
    "layer_norm": [fm.Dense(21, "gelu"), fm.LayerNorm(), fm.Activation("relu"), fm.Dense(18)],
    "batch_norm": [
        *(fm.BatchNorm(), fm.Dense(37), fm.BatchNorm(1e-3), fm.Activation("relu")),
        *(fm.Dense(20, "tanh"), fm.BatchNorm(), fm.Dropout(0.1), fm.Dense(16, "elu")),
        fm.BatchNorm(),
    ],
    "residual": [
        fm.Residual([fm.Dense(19, "tanh"), fm.Residual([fm.Dropout(0.5)])]),
        fm.Dense(24, "relu"),
        fm.Residual([fm.BatchNorm(), fm.Dense(50, "silu"), fm.Dense(24), fm.BatchNorm()]),
        fm.Dense(2),
    ],
    "embedding": [fm.Embedding({1: 4, 4: 300}, 3), fm.Dense(32, "softplus"), fm.Dense(2)],
}


def wide_network(name, **options):
    return jitter(fm.Network.from_layers(19, WIDE_STACKS[name], seed=1, **options))


def to_bfloat16(x):
    """To the nearest number with 8 significant bits, and a tie to the even one."""
    fraction, exponent = np.frexp(x.astype(np.float32))
    return np.ldexp(np.rint(fraction * 256.0).astype(np.float64), exponent - 8)


class Bfloat16Oracle(Oracle):
    def _dense(self, path, x):
        weight = self.parameters[f"{path}.weight"]
        if min(weight.shape) < 16 or not HAS_BFLOAT16:
            return super()._dense(path, x)
        x, weight = to_bfloat16(x), to_bfloat16(weight)

        def back(d):
            self._gradients |= {f"{path}.weight": x.T @ to_bfloat16(d), f"{path}.bias": d.sum(0)}
            return to_bfloat16(d) @ weight.T

        return x @ weight + self.parameters[f"{path}.bias"], back


class SavedPredictor:
    """What an oracle needs of a predictor, from its file."""

    def __init__(self, predictor, path):
        predictor.save(path)
        self.layers, self.parameters = predictor.layers, safetensors.numpy.load_file(path)


class Int8Oracle(Oracle):
    """It follows docs/file-format.md."""

    def _dense(self, path, x):
        if f"{path}.input_low" not in self.parameters:
            return super()._dense(path, x)
        names = ("weight", "bias", "weight_scale", "input_low", "input_step")
        weight, bias, scale, low, step = (self.parameters[f"{path}.{name}"] for name in names)
        level = np.rint((x - low) / step)
        x = np.where((level >= 0) & (level <= 255), low + step * level, x)
        return x @ (weight * scale / step[:, None]) + bias, None


def assert_rounded_like(actual, rounded, exact):
    """Far nearer to the rounded oracle than rounding is to the exact one.

    They cannot be compared cell by cell: a value on the edge between two levels may take either.
    """
    allowed = 0.2 * np.linalg.norm(rounded - exact) + 1e-5 * np.linalg.norm(exact)
    assert np.linalg.norm(actual - rounded) <= allowed
