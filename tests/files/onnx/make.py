"""Has PyTorch or Keras export some MLPs, each beside rows and the tool's own answers for them.

python make.py torch FOLDER
KERAS_BACKEND=tensorflow python make.py keras FOLDER
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

RANDOM = np.random.default_rng(0)


def keep(folder, name, exported, X, Y):
    """As one file, without the exporter's notes of where the source lay."""
    proto = onnx.load(exported)
    for item in (proto.graph, *proto.graph.node, *proto.graph.value_info):
        item.doc_string = ""
        del item.metadata_props[:]
    onnx.save(proto, folder / f"{name}.onnx")
    np.savez(folder / f"{name}.npz", X=X.reshape(len(X), -1), Y=Y.reshape(len(Y), -1))


def with_torch(folder, draft):
    import torch
    from torch import nn
    from torch.nn import functional

    class Blocks(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.norm = nn.Linear(6, 8, bias=False), nn.BatchNorm1d(8)
            self.blocks = nn.ModuleList(
                nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), activation, nn.Dropout(0.1))
                for activation in (nn.GELU(), nn.SiLU(), nn.ELU(), nn.Softplus())
            )
            self.last = nn.Linear(8, 3)

        def forward(self, x):
            x = self.norm(functional.leaky_relu(self.first(x.view(x.size(0), -1)), 0.2))
            for block in self.blocks:
                x = x + block(x)
            return self.last(torch.sin(3 * x)).softmax(1)

    torch.manual_seed(0)
    plain = nn.Sequential(nn.Flatten(), nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 1), nn.Sigmoid())
    X = torch.randn(20, 2, 3)
    any_rows = {"input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}}
    for name, module, rows, options in [
        ("plain", plain, 1, {}),
        ("blocks", Blocks(), 2, {"dynamic_shapes": [{0: "rows"}]}),
        ("blocks_opset_13", Blocks(), 2, {"dynamo": False, "opset_version": 13, **any_rows}),
        ("blocks_opset_17", Blocks(), 4, {"dynamo": False, "opset_version": 17}),
    ]:
        module(X).square().sum().backward()
        torch.optim.Adam(module.parameters(), 0.1).step()
        torch.onnx.export(module.eval(), (X[:rows],), draft, **options)
        keep(folder, f"torch_{name}", draft, X.numpy(), module(X).detach().numpy())


def with_keras(folder, draft):
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    backend, X = keras.backend.backend(), RANDOM.standard_normal((20, 2, 3), np.float32)
    scaler = layers.Rescaling(0.5, offset=-1)
    stack = [layers.Flatten(), scaler, layers.Dense(5, "relu"), layers.Dense(3, "softmax")]
    x = layers.Flatten()(inputs := keras.Input((2, 3)))
    x = layers.BatchNormalization()(layers.LeakyReLU()(layers.Dense(8, use_bias=False)(x)))
    # Under PyTorch, Keras fails to export a layer norm.
    norm = layers.BatchNormalization if backend == "torch" else layers.LayerNormalization
    for activation in ("gelu", "silu", "elu", "softplus", "tanh"):
        x += layers.Dropout(0.1)(layers.Dense(8, activation)(norm()(x)))
    for name, model in [
        ("plain", keras.Sequential([keras.Input((2, 3)), *stack])),
        ("blocks", keras.Model(inputs, layers.Dense(1, "sigmoid")(x))),
    ]:
        for weight in model.trainable_weights:
            weight.assign_add(RANDOM.uniform(-0.3, 0.3, weight.shape).astype(np.float32))
        model(X, training=True)
        model.export(draft, format="onnx")
        keep(folder, f"keras_{backend}_{name}", draft, X, model.predict(X))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make = {"torch": with_torch, "keras": with_keras}[sys.argv[1]]
        make(Path(sys.argv[2]), str(Path(scratch, "draft.onnx")))
