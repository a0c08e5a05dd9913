"""The kinds of network in an ensemble. Tables differ in which of them suits, so all are tried."""

import math
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from fastmlp._engine.architecture import Architecture
from fastmlp._engine.engine import Engine
from fastmlp._layers import ColumnCurves, Dense, Dropout, Layer, Residual
from fastmlp._sklearn.tabular.ensemble.basis import BIN, CATEGORY, SCALE, SILENT, VALUE, Basis

_MANY_FEATURES, _NARROW_WIDTH = 1200, 32
_SOAP_INPUTS, _SOAP_UNITS = 256, 128  # the widest sides that repay their rotation
_FEW_FEATURES = 32  # that get the widest curves


@dataclass(frozen=True)
class Recipe:
    activation: str
    width: int
    depth: int
    # In the first layer. A gain multiplies how fast something learns.
    bin_gain: float  # high for sharp steps, low for smooth curves
    scale_gain: float  # high lets the few decisive columns take over
    curve_decay: float  # its weight decay; high silences idle columns
    curve_start: float = 1.0
    curve_dropout: float = 0.0
    most_curve_outputs: int = 512
    # In the dense layers.
    is_residual: bool = False
    dropout: float = 0.05
    decay: float = 0.1
    # Training.
    rate: float = 0.008
    rotated_sides: int = 0  # of each weight matrix, for SOAP: the inputs', and also the units'
    label_smoothing: float = 0.05
    averaging: float = 0.98
    epochs: float = 32
    least_steps: float = 1600
    most_batch_rows: int = 256
    may_overfit: bool = True

    @property
    def soap(self) -> tuple[int, int] | None:
        return (None, (_SOAP_INPUTS, 0), (_SOAP_INPUTS, _SOAP_UNITS))[self.rotated_sides]

    def for_table(self, rows: int, features: int) -> Recipe:
        """Narrower for very many features and fewer rows, which could not use the weights."""
        is_wide = features > max(rows, _MANY_FEATURES)
        return replace(self, width=min(self.width, _NARROW_WIDTH)) if is_wide else self

    def batch_size(self, rows: int) -> int:
        least = 64 if self.rotated_sides else 32  # a step's rotations cost as much as many rows
        wanted = min(max(rows // 32, least), self.most_batch_rows)
        return math.ceil(rows / max(round(rows / wanted), 1))

    def length(self, rows: int, effort: float) -> int:
        """In epochs. Small tables get more of them, and very large ones fewer."""
        for_steps = min(
            self.least_steps / math.ceil(rows / self.batch_size(rows)), 10 * self.epochs
        )
        usual = self.epochs * min(1, math.sqrt(30_000 / rows))
        return math.ceil(effort * max(for_steps, usual))

    def curve_width(self, features: int) -> int:
        widths = (8, 4, 2) if features <= _FEW_FEATURES else (4, 2)
        return next((w for w in widths if w * features <= self.most_curve_outputs), 1)

    def layers(self, basis: Basis, outputs: int, head: str | None) -> list[Layer]:
        """Without a `head`, for prediction: dropout is left out, and the outputs are raw."""

        def dropout(rate: float) -> list[Layer]:
            return [Dropout(rate)] if rate and head else []

        hidden = [Dense(self.width, self.activation), *dropout(self.dropout)]
        return [
            ColumnCurves(basis.sizes, self.curve_width(len(basis.sizes)), tabulated=not head),
            *dropout(self.curve_dropout),
            *hidden,
            *([Residual(hidden)] if self.is_residual else hidden) * (self.depth - 1),
            Dense(outputs, head or "linear", init="zeros"),
        ]

    def engine(self, basis: Basis, outputs: int, head: str, device: str, seed: int) -> Engine:
        architecture = Architecture(len(basis.sizes), self.layers(basis, outputs, head))
        # The rounding is lost in the noise.
        engine = Engine(architecture, "float32", device, seed, "bfloat16").initialise()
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


# These come from a search on rows held out of the training parts of 35 tables.
# For fine structure in many rows with little noise.
_DEEP = Recipe(
    "relu",
    128,
    3,
    bin_gain=0.48,
    scale_gain=16,
    curve_decay=0.6,
    curve_start=0.56,
    is_residual=True,
    dropout=0,
    decay=0.02,
    rate=0.011,
    rotated_sides=2,
    label_smoothing=0,
    epochs=26,
    least_steps=1100,
)
# For curves with few steps.
_SMOOTH = Recipe(
    "gelu",
    128,
    2,
    bin_gain=0.22,
    scale_gain=55,
    curve_decay=0.3,
    curve_start=1.5,
    rotated_sides=1,
    averaging=0.995,
    epochs=35,
)
# For thresholds in a few decisive columns.
_SHARP = Recipe(
    "relu",
    128,
    2,
    bin_gain=1,
    scale_gain=140,
    curve_decay=0.3,
    curve_start=0.3,
    decay=0.02,
    rotated_sides=2,
    label_smoothing=0.1,
    epochs=18,
    least_steps=720,
)
# For many weak columns, such as flags.
_WIDE = Recipe(
    "relu",
    192,
    2,
    bin_gain=0.24,
    scale_gain=16,
    curve_decay=0.4,
    curve_start=0.56,
    curve_dropout=0.1,
    is_residual=True,
    dropout=0,
    decay=0.03,
    rate=0.011,
    label_smoothing=0,
    averaging=0.995,
    epochs=26,
    least_steps=1100,
)
# For nearly straight curves.
_GENTLE = Recipe(
    "silu",
    96,
    2,
    bin_gain=0.08,
    scale_gain=30,
    curve_decay=0.4,
    most_curve_outputs=256,
    rate=0.015,
    decay=0.15,
    rotated_sides=1,
    epochs=30,
    least_steps=1300,
)
# For noisy tables with idle columns.
_SPARSE = Recipe(
    "silu",
    64,
    2,
    bin_gain=0.5,
    scale_gain=120,
    curve_decay=6,
    is_residual=True,
    epochs=16,
    least_steps=1000,
)

PORTFOLIO = (_DEEP, _SMOOTH, _SHARP, _WIDE, _GENTLE, _SPARSE)


def portfolio(breadth: float, random: np.random.Generator) -> list[Recipe]:
    """The recipes above, and wider variations on them until there are `breadth` times as many."""

    def varied(recipe: Recipe) -> Recipe:
        names = ("bin_gain", "scale_gain", "curve_decay", "curve_start", "decay", "rate")
        factors = random.lognormal(0, [0.6, 0.6, 0.6, 0.6, 0.6, 0.3]).tolist()
        changes = {name: getattr(recipe, name) * f for name, f in zip(names, factors, strict=True)}
        return replace(recipe, width=recipe.width * 3 // 2, **changes)

    more = islice(cycle(PORTFOLIO), round((breadth - 1) * len(PORTFOLIO)))
    return [*PORTFOLIO, *map(varied, more)]


# The quickest recipe, for trials that decide how the ensemble is to be trained.
PROBE = _SPARSE

# Learns how large the errors of a regression are, for its intervals.
ERROR_SCALE = Recipe(
    "silu",
    32,
    2,
    bin_gain=0.1,
    scale_gain=20,
    curve_decay=3,
    is_residual=True,
    epochs=12,
    least_steps=500,
)

# For imitating an ensemble, whose outputs have no noise to guard against.
_STUDENT = Recipe(
    "relu",
    112,
    3,
    bin_gain=0.4,
    scale_gain=30,
    curve_decay=0.1,
    curve_start=0.5,
    most_curve_outputs=256,
    is_residual=True,
    dropout=0,
    rotated_sides=2,
    label_smoothing=0,
    averaging=0.9,
    most_batch_rows=512,
    may_overfit=False,
)
STUDENTS = (_STUDENT, replace(_STUDENT, width=256, most_curve_outputs=512, rate=0.006))
