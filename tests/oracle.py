"""A plain NumPy implementation in float64, written from the textbook formulas.

It reads a network's layer descriptions and copies its parameters, and shares no arithmetic with it.
"""

import math

import numpy as np

import fastmlp as fm
from fastmlp._layers import Standardize, Unstandardize

_erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(z):
    return np.exp(-np.logaddexp(0, -z))


def log_softmax(z):
    return z - np.logaddexp.reduce(z, axis=1, keepdims=True)


def _normal_cdf(z):
    return (1 + _erf(z / math.sqrt(2))) / 2


# name: (value, derivative)
ACTIVATIONS = {
    "linear": (lambda z: z, np.ones_like),
    "relu": (lambda z: np.maximum(z, 0), lambda z: 1.0 * (z > 0)),
    "leaky_relu": (lambda z: np.maximum(z, 0.01 * z), lambda z: np.where(z > 0, 1, 0.01)),
    "sigmoid": (sigmoid, lambda z: sigmoid(z) * sigmoid(-z)),
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "gelu": (
        lambda z: z * _normal_cdf(z),
        lambda z: _normal_cdf(z) + z * np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi),
    ),
    "silu": (lambda z: z * sigmoid(z), lambda z: sigmoid(z) * (1 + z * sigmoid(-z))),
    "elu": (
        lambda z: np.where(z > 0, z, np.expm1(np.minimum(z, 0))),
        lambda z: np.exp(np.minimum(z, 0)),
    ),
    "softplus": (lambda z: np.logaddexp(0, z), sigmoid),
    "sine": (np.sin, np.cos),
    "exp": (np.exp, np.exp),
}


def activate(name, z):
    """The value, and the function that takes a derivative back through it."""
    if name == "softmax":
        p = np.exp(log_softmax(z))
        return p, lambda d: p * (d - (p * d).sum(axis=1, keepdims=True))
    value, derivative = ACTIVATIONS[name]
    return value(z), lambda d: d * derivative(z)


def row_losses(loss, z, y):
    """Each row's loss and its derivative by z, which is logits for the losses that take them."""
    if isinstance(loss, fm.CrossEntropy):
        classes = z.shape[1]
        target = np.eye(classes)[y.astype(int)] if y.ndim == 1 else y
        target = target * (1 - loss.label_smoothing) + loss.label_smoothing / classes
        return -(target * log_softmax(z)).sum(axis=1), np.exp(log_softmax(z)) - target
    y = y.reshape(len(z), -1)
    if isinstance(loss, fm.Gaussian):
        mean, log_variance = np.split(z, 2, axis=1)
        ratio = (mean - y) ** 2 / np.exp(log_variance)
        slopes = np.hstack([(mean - y) / np.exp(log_variance), (1 - ratio) / 2])
        return ((log_variance + ratio) / 2).mean(axis=1), slopes / y.shape[1]
    cells, slopes = _cell_losses(loss, z, y)
    return cells.mean(axis=1), slopes / z.shape[1]


def _cell_losses(loss, z, y):
    match loss:
        case fm.SquaredError():
            return (z - y) ** 2, 2 * (z - y)
        case fm.AbsoluteError():
            return abs(z - y), np.sign(z - y)
        case fm.Huber(delta=delta):
            near = abs(z - y) <= delta
            cells = np.where(near, (z - y) ** 2 / 2, delta * (abs(z - y) - delta / 2))
            return cells, np.where(near, z - y, delta * np.sign(z - y))
        case fm.Quantile(levels=levels):
            q, miss = np.tile(levels, y.shape[1]), np.repeat(y, len(levels), axis=1) - z
            return np.maximum(q * miss, (q - 1) * miss), np.where(miss > 0, -q, 1 - q)
        case fm.Poisson():
            return np.exp(z) - y * z, np.exp(z) - y
        case fm.Gamma():
            return z + y / np.exp(z), 1 - y / np.exp(z)
        case fm.Tweedie(power=p):
            mean = np.exp(z)
            value = mean ** (2 - p) / (2 - p) - y * mean ** (1 - p) / (1 - p)
            return value, (mean - y) * mean ** (1 - p)
        case fm.BinaryCrossEntropy(label_smoothing=smoothing):
            t = y * (1 - smoothing) + smoothing / 2
            return t * np.logaddexp(0, -z) + (1 - t) * np.logaddexp(0, z), sigmoid(z) - t
    raise AssertionError(loss)


def slope(function, step=1e-4):
    """At zero, by central differences of the fourth order."""
    near, far = (function(h) - function(-h) for h in (step, 2 * step))
    return (8 * near - far) / (12 * step)


def levenberg_marquardt_step(residuals, weights, damping, penalties):
    """For Σ residuals² + Σ penalties · weights² / 2, with one correction for the geodesic."""
    units = np.eye(len(weights))
    columns = [slope(lambda t, v=unit: residuals(weights + t * v), 1e-5) for unit in units]
    J, r = np.column_stack(columns), residuals(weights)
    shift = damping * np.mean(np.diag(J.T @ J)) + penalties.max() / 2
    curvature = J.T @ J + shift * units
    velocity = -np.linalg.solve(curvature, J.T @ r + penalties * weights / 2)
    bend = 2 * (residuals(weights + velocity) - r - J @ velocity)
    steps = velocity, velocity - np.linalg.solve(curvature, J.T @ bend) / 2
    ends = [weights + step for step in steps]
    return steps[np.argmin([np.sum(residuals(w) ** 2) + penalties @ w**2 / 2 for w in ends])]


class Oracle:
    def __init__(self, network):
        self.layers = network.layers
        self.parameters = {k: np.array(v, np.float64) for k, v in network.parameters.items()}
        self.masks = {}  # for Dropout in training, by the layer's path
        self.moments = dict.fromkeys(self.parameters, (0.0, 0.0))
        self.steps = 0

    def _run(self, layers, prefix, x, training, logits=False):
        """The output, and a function from its derivative to the input's that fills `_gradients`."""
        backs = []
        for i, layer in enumerate(layers):
            x, back = self._linear_part(layer, f"{prefix}.{i}", x, training)
            backs.append(back)
            name = getattr(layer, "activation", getattr(layer, "name", "linear"))
            if not (logits and i == len(layers) - 1):
                x, back = activate(name, x)
                backs.append(back)

        def backward(d):
            for back in reversed(backs):
                d = back(d)
            return d

        return x, backward

    def _linear_part(self, layer, path, x, training):
        match layer:
            case fm.Dense():
                return self._dense(path, x)
            case fm.LayerNorm() | fm.BatchNorm():
                return self._norm(layer, path, x, training)
            case fm.Embedding():
                return self._embedding(layer, path, x)
            case fm.Residual():
                inner, back = self._run(layer.layers, path, x, training)
                return x + inner, lambda d: d + back(d)
            case Standardize():
                mean, scale = (self.parameters[f"{path}.{name}"] for name in ("mean", "scale"))
                return (x - mean) / scale, lambda d: d / scale
            case Unstandardize():
                mean, scale = (self.parameters[f"{path}.{name}"] for name in ("mean", "scale"))
                return x * scale + mean, lambda d: d * scale
            case fm.Dropout() if training:
                factor = self.masks[path] / (1 - layer.rate)
                return x * factor, lambda d: d * factor
        return x, lambda d: d

    def _dense(self, path, x):
        weight = self.parameters[f"{path}.weight"]

        def back(d):
            self._gradients |= {f"{path}.weight": x.T @ d, f"{path}.bias": d.sum(axis=0)}
            return d @ weight.T

        return x @ weight + self.parameters[f"{path}.bias"], back

    def _norm(self, layer, path, x, training):
        p, by_rows = self.parameters, isinstance(layer, fm.LayerNorm)
        axis = 1 if by_rows else 0
        own_statistics = by_rows or (training and len(x) > 1 and not layer.frozen)
        if own_statistics:
            mean, variance = x.mean(axis, keepdims=True), x.var(axis, keepdims=True)
        else:
            mean, variance = p[f"{path}.mean"], p[f"{path}.variance"]
        if own_statistics and not by_rows:
            for name, value in [("mean", x.mean(0)), ("variance", x.var(0, ddof=1))]:
                old = p[f"{path}.{name}"]
                self._statistics[f"{path}.{name}"] = old + layer.momentum * (value - old)
        spread = np.sqrt(variance + layer.epsilon)
        standard, scale = (x - mean) / spread, p[f"{path}.scale"]

        def back(d):
            self._gradients |= {f"{path}.scale": (d * standard).sum(0), f"{path}.shift": d.sum(0)}
            d = d * scale
            if own_statistics:
                along = (d * standard).mean(axis, keepdims=True)
                d = d - d.mean(axis, keepdims=True) - standard * along
            return d / spread

        return standard * scale + p[f"{path}.shift"], back

    def _embedding(self, layer, path, x):
        keys = {column: f"{path}.table{column}" for column, _ in layer.categories}
        parts = [
            self.parameters[keys[c]][x[:, c].astype(int)] if c in keys else x[:, [c]]
            for c in range(x.shape[1])
        ]

        def back(d):
            pieces = np.split(d, np.cumsum([part.shape[1] for part in parts])[:-1], axis=1)
            for c, key in keys.items():
                self._gradients[key] = np.zeros_like(self.parameters[key])
                np.add.at(self._gradients[key], x[:, c].astype(int), pieces[c])
                pieces[c] = np.zeros((len(x), 1))
            return np.hstack(pieces)

        return np.hstack(parts), back

    def _forward(self, X, training=False, logits=False):
        self._gradients, self._statistics = {}, {}
        return self._run(self.layers, "layers", np.asarray(X, np.float64), training, logits)

    def predict(self, X):
        return self._forward(X)[0]

    def jacobian(self, X):
        out, back = self._forward(X)
        return np.stack([back(np.tile(unit, (len(X), 1))) for unit in np.eye(out.shape[1])], axis=1)

    def hessian(self, X, codes=()):
        """By differences of the Jacobian. The columns `codes` have no derivative."""
        X = np.asarray(X, np.float64)
        units = np.eye(X.shape[1]) * ~np.isin(np.arange(X.shape[1]), codes)
        columns = [slope(lambda t, v=unit: self.jacobian(X + t * v)) for unit in units]
        return np.stack(columns, axis=-1)

    def gradients(self, X, y, loss, weights=None, l2=0.0, training=False):
        """The loss, and the gradient of each tensor that learns."""
        logits = isinstance(
            loss, fm.CrossEntropy | fm.BinaryCrossEntropy | fm.Poisson | fm.Gamma | fm.Tweedie
        )
        z, back = self._forward(X, training, logits)
        losses, slopes = row_losses(loss, z, np.asarray(y, np.float64))
        weights = np.ones(len(z)) if weights is None else weights
        back(slopes * weights[:, None] / len(z))
        value = (weights * losses).mean()
        for key in self._gradients:
            if "weight" in key or "table" in key:
                value += l2 / 2 * (self.parameters[key] ** 2).sum()
                self._gradients[key] += l2 * self.parameters[key]
        return value, self._gradients

    def step(self, X, y, loss, optimizer, weights=None, l2=0.0, clip_norm=None, factor=1.0):
        value, gradients = self.gradients(X, y, loss, weights, l2, training=True)
        self.parameters |= self._statistics
        norm = math.sqrt(sum((g**2).sum() for g in gradients.values()))
        clip = 1 if clip_norm is None else min(1, clip_norm / (norm + 1e-6))
        self.steps += 1
        for key, gradient in gradients.items():
            self._update(key, clip * gradient, optimizer, factor * optimizer.learning_rate)
        return value

    def _update(self, key, g, optimizer, rate):
        w, (m, v) = self.parameters[key], self.moments[key]
        if isinstance(optimizer, fm.AdamW):
            w = w * (1 - rate * optimizer.weight_decay)
        else:
            g = g + optimizer.weight_decay * w
        if isinstance(optimizer, fm.SGD):
            m = optimizer.momentum * m + g
            direction = g + optimizer.momentum * m if optimizer.nesterov else m
        else:
            b1, b2 = optimizer.betas
            m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g**2
            spread = np.sqrt(v / (1 - b2**self.steps)) + optimizer.epsilon
            direction = m / (1 - b1**self.steps) / spread
        self.parameters[key], self.moments[key] = w - rate * direction, (m, v)

    def epoch(self, X, y, loss, optimizer, batch_size, weights=None, **options):
        """Batches in order. Returns the mean loss."""
        total = 0.0
        for start in range(0, len(X), batch_size):
            rows = slice(start, start + batch_size)
            w = None if weights is None else weights[rows]
            total += len(X[rows]) * self.step(X[rows], y[rows], loss, optimizer, w, **options)
        return total / len(X)
