"""Two ways to a 90% interval when the noise depends on the input."""

import numpy as np

import fastmlp as fm

random = np.random.default_rng(0)
x = random.uniform(-2, 2, (12_000, 1))
y = np.sin(2 * x[:, 0]) + (0.1 + 0.2 * abs(x[:, 0])) * random.standard_normal(len(x))
x_train, y_train, x_test, y_test = x[:8000], y[:8000], x[8000:], y[8000:]

quantiles = fm.Network([1, 64, 64, 2], "silu", seed=0)
quantiles.fit(
    x_train,
    y_train,
    60,
    optimizer=fm.Adam(0.01),
    schedule=fm.Cosine(),
    loss=fm.Quantile([0.05, 0.95]),
)
low, high = quantiles.predict(x_test).T
print(f"quantile loss: {np.mean((low <= y_test) & (y_test <= high)):.3f} of the test rows inside")

gaussian = fm.Network([1, 64, 64, 2], "silu", seed=0)
gaussian.fit(x_train, y_train, 60, optimizer=fm.Adam(0.01), schedule=fm.Cosine(), loss="gaussian")
mean, log_variance = gaussian.predict(x_test).T
inside = abs(y_test - mean) <= 1.645 * np.exp(log_variance / 2)
print(f"Gaussian likelihood: {inside.mean():.3f} of the test rows inside")
