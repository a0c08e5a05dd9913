"""The model behind a `Predictor`: an engine that only predicts, with its weights packed."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fastmlp._base.types import Floats, Inputs, SparseRows
from fastmlp._engine.engine import Engine
from fastmlp._engine.folding import fold
from fastmlp._engine.inference import predict
from fastmlp._engine.quantisation import QuantisedDense, calibrate, rounded_nodes
from fastmlp._engine.snapshots import UNTRAINED, Snapshot, TrainingRecord, check_parameters

PRECISIONS = ("float64", "float32", "bfloat16", "int8")


class MeasuredError(NamedTuple):
    """How far a predictor's outputs are from its network's, on the calibration rows."""

    rows: int
    largest: float
    rms: float
    relative: float  # `rms` over the deviation of the network's outputs from their means
    agreement: float | None  # the fraction of rows with the same class, if it gives classes


@dataclass(frozen=True)
class PackedModel:
    engine: Engine  # an int8 layer's weights are those that its levels stand for
    quantised: dict[str, QuantisedDense]  # by the layer's path
    error: MeasuredError | None = None

    @classmethod
    def of(cls, folded: Snapshot, quantised: dict[str, QuantisedDense]) -> Self:
        engine = Engine.from_snapshot(folded, "cpu")
        grids = {
            node.spec_index: (layer.input_low, layer.input_step, layer.weight_scale)
            for node in rounded_nodes(engine.architecture)
            if (layer := quantised.get(node.path))
        }
        engine.native.pack(grids)
        return cls(engine, quantised)


def pack(source: Engine, precision: str, calibration: Inputs | None) -> PackedModel:
    """`source` is on the CPU, and nobody else has it."""
    expected = None if calibration is None else predict(source, calibration, name="calibration")
    folded = _folded(source, "float64" if precision == "float64" else "float32")
    quantised: dict[str, QuantisedDense] = {}
    if calibration is not None and folded.dtype != source.dtype:
        calibration = _converted(calibration, Engine.from_snapshot(folded, "cpu"))
    if precision == "int8":
        assert calibration is not None
        quantised, tensors = calibrate(Engine.from_snapshot(folded, "cpu"), calibration)
        folded.buffers["parameters"] |= tensors
    model = PackedModel.of(folded._replace(precision=precision), quantised)
    check_parameters(model.engine.tensors)
    if calibration is None or expected is None:
        return model
    actual = predict(model.engine, calibration, name="calibration")
    return replace(model, error=_measure(actual, expected, source.architecture.head))


def _folded(source: Engine, dtype: str) -> Snapshot:
    check_parameters(source.tensors)
    architecture, tensors = fold(source.architecture, source.tensors)
    with np.errstate(over="ignore"):
        tensors = {key: tensor.astype(dtype) for key, tensor in tensors.items()}
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise ValueError(f"the network's weights do not fit in {dtype}")
    record = TrainingRecord(source.record.input_names)
    return Snapshot(
        architecture, np.dtype(dtype), 0, UNTRAINED, {"parameters": tensors}, record, dtype
    )


def _converted(calibration: Inputs, engine: Engine) -> Inputs:
    """Rows that were read for a network of another dtype, checked for this engine's."""
    if isinstance(calibration, SparseRows):
        with np.errstate(over="ignore"):
            calibration = calibration._replace(values=calibration.values.astype(engine.dtype))
    predict(engine, calibration, name="calibration")
    return calibration


def _measure(actual: Floats, expected: Floats, head: str) -> MeasuredError:
    if not (np.isfinite(actual).all() and np.isfinite(expected).all()):
        raise ValueError("the outputs for the calibration rows overflow")
    differences = actual.astype(np.float64) - expected
    rms = float(np.sqrt(np.mean(differences**2)))
    # Outputs that never vary have only their size to go by.
    deviation = np.sqrt(expected.var(axis=0, dtype=np.float64).mean()) or np.abs(expected).max()
    agreement = None
    if head == "softmax":
        agreement = float(np.mean(actual.argmax(axis=1) == expected.argmax(axis=1)))
    elif head == "sigmoid":
        agreement = float(np.mean(((actual > 0.5) == (expected > 0.5)).all(axis=1)))
    largest = float(np.abs(differences).max())
    return MeasuredError(len(actual), largest, rms, rms / float(deviation or 1), agreement)
