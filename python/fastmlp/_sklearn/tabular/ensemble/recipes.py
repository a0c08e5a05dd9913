"""The kinds of network in an ensemble. Tables differ in which of them suits, so all are trained."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastmlp._engine.architecture import Architecture
from fastmlp._engine.engine import Engine
from fastmlp._layers import ColumnCurves, Dense, Dropout, Layer, Residual
from fastmlp._sklearn.tabular.ensemble.basis import BIN, CATEGORY, SCALE, SILENT, VALUE, Basis

_MANY_FEATURES, _NARROW_WIDTH = 1200, 32


@dataclass(frozen=True)
class Recipe:
    activation: str
    width: int
    depth: int
    rate: float
    # In the first layer. A gain multiplies how fast something learns.
    bin_gain: float  # high for sharp steps, low for smooth curves
    scale_gain: float  # high lets the few decisive columns take over
    curve_decay: float  # a factor on the weight decay; high silences idle columns
    curve_dropout: float = 0.0
    curve_start: float = 1.0
    dropout: float = 0.05
    label_smoothing: float = 0.05
    epochs: int = 32
    least_steps: int = 1600
    most_batch_rows: int = 256
    may_overfit: bool = True

    def for_table(self, rows: int, features: int) -> "Recipe":
        """Narrower for very many features and fewer rows, which could not use the weights."""
        is_wide = features > max(rows, _MANY_FEATURES)
        return replace(self, width=min(self.width, _NARROW_WIDTH)) if is_wide else self

    def batch_size(self, rows: int) -> int:
        wanted = min(max(rows // 32, 32), self.most_batch_rows)
        return math.ceil(rows / max(round(rows / wanted), 1))

    def length(self, rows: int, effort: float) -> int:
        """In epochs. Small tables get more of them, and very large ones fewer."""
        for_steps = min(
            self.least_steps / math.ceil(rows / self.batch_size(rows)), 10 * self.epochs
        )
        usual = self.epochs * min(1, math.sqrt(30_000 / rows))
        return math.ceil(effort * max(for_steps, usual))

    def layers(self, basis: Basis, outputs: int, head: str | None) -> list[Layer]:
        """Without a `head`, for prediction: dropout is left out, and the outputs are raw."""

        def dropout(rate: float) -> list[Layer]:
            return [Dropout(rate)] if rate and head else []

        hidden = [Dense(self.width, self.activation), *dropout(self.dropout)]
        return [
            ColumnCurves(basis.sizes, 8 if len(basis.sizes) <= 32 else 4, tabulated=not head),
            *dropout(self.curve_dropout),
            *hidden,
            *[Residual(hidden)] * (self.depth - 1),
            Dense(outputs, head or "linear", init="zeros"),
        ]

    def engine(self, basis: Basis, outputs: int, head: str, device: str, seed: int) -> Engine:
        layers = self.layers(basis, outputs, head)
        engine = Engine(
            Architecture(len(basis.sizes), layers), "float32", device, seed
        ).initialise()
        gains, scales = np.ones(SILENT + 1), np.zeros(SILENT + 1)
        gains[[SCALE, BIN, SILENT]] = self.scale_gain, self.bin_gain, 0
        scales[[VALUE, CATEGORY]] = self.curve_start, self.curve_start / 2
        curves = engine.tensors["layers.0.curves"]
        draws = np.random.default_rng([seed, 1]).standard_normal(curves.shape)
        curves[:] = draws * scales[basis.roles, None]
        engine.tensors["layers.0.basis"][:] = np.column_stack(
            [gains[basis.roles], basis.means_and_knots]
        )
        return engine


_SHARP = Recipe(
    "relu", 128, 3, 0.008, bin_gain=0.8, scale_gain=70, curve_decay=6, label_smoothing=0.02
)
_SMOOTH = Recipe("silu", 128, 3, 0.008, bin_gain=0.1, scale_gain=20, curve_decay=4)
_SPARSE = Recipe(
    "silu", 64, 2, 0.008, bin_gain=0.5, scale_gain=120, curve_decay=60, epochs=16, least_steps=1000
)


def recipes_for(classifies: bool) -> list[Recipe]:
    # Labels say less than numbers do, so classification takes more restraint.
    restrained = replace(_SPARSE, rate=0.015, curve_dropout=0.15, curve_start=0.3)
    return [restrained if classifies else _SPARSE, _SHARP, _SMOOTH]


# The quickest recipe, for trials that decide how the ensemble is to be trained.
PROBE = _SPARSE

# Learns how large the errors of a regression are, for its intervals.
ERROR_SCALE = Recipe(
    "silu", 32, 2, 0.008, bin_gain=0.1, scale_gain=20, curve_decay=30, epochs=12, least_steps=500
)

# For imitating an ensemble, whose outputs have no noise to guard against.
STUDENT = Recipe(
    "silu",
    128,
    2,
    0.008,
    bin_gain=0.4,
    scale_gain=30,
    curve_decay=0.2,
    dropout=0,
    label_smoothing=0,
    epochs=8,
    most_batch_rows=128,
    may_overfit=False,
)
