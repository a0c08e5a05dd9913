"""Ten sigmoid layers cannot learn, because the gradient fades on its way back. Two cures."""

import numpy as np

import fastmlp as fm

X = np.random.default_rng(0).standard_normal((2000, 2))
y = X[:, 0] * X[:, 1] > 0

block = fm.Residual([fm.LayerNorm(), fm.Dense(32, "sigmoid"), fm.Dense(32)])
networks = {
    "sigmoid": fm.Network([2, *[32] * 10, 1], "sigmoid", "sigmoid", seed=0),
    "relu": fm.Network([2, *[32] * 10, 1], "relu", "sigmoid", seed=0),
    "residual sigmoid": fm.Network.from_layers(
        2, [fm.Dense(32), *[block] * 5, fm.Dense(1, "sigmoid")], seed=0
    ),
}
print(networks["sigmoid"].diagnose(X, y), end="\n\n")
for name, net in networks.items():
    net.fit(X, y, epochs=30, batch_size=32, optimizer=fm.SGD(0.02, momentum=0.9))
    print(f"{name}: accuracy {np.mean((net.predict(X)[:, 0] > 0.5) == y):.2f}")
