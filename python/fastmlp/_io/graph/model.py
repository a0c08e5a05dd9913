"""A whole model as the exporters get it: its graph, its interface, and answers to check them by."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastmlp._base.types import Floats, Numbers
from fastmlp._data.frames import text_names
from fastmlp._engine.engine import Engine
from fastmlp._engine.inference import jacobian, predict
from fastmlp._engine.quantisation import QuantisedDense
from fastmlp._io.graph.layers import lower_network, refused_rows
from fastmlp._io.graph.values import Value, guard, new_input
from fastmlp._io.probes import discrepancy, probe_rows, rounding_noise, tolerance_of


class CannotRun(RuntimeError):
    """The tool that was to run an export has failed."""


class InputColumn(NamedTuple):
    """One of the user's columns."""

    name: str
    cells: range  # its place among the model's numbers, or among its texts
    is_text: bool = False
    meaning: str = ""


class Rows(NamedTuple):
    numbers: Floats  # (rows, width), like the next
    texts: Numbers


@dataclass(frozen=True)
class LoweredModel:
    """Its outputs are "Y"; "label" and "probabilities"; or "prediction", "lower" and "upper".

    A label is a place in `classes`, or -1 for a row that is refused.
    """

    title: str
    numbers: Value  # the inputs. Either may have no cells
    texts: Value
    columns: list[InputColumn]  # empty if they have no names
    outputs: dict[str, Value]
    probes: Rows
    answers: dict[str, Numbers]  # the source's, for the probe rows
    tolerance: float
    is_table: bool = False  # if so, each column is an input of its own
    flat: tuple[str, ...] = ()  # the outputs that have no second axis
    classes: Numbers | None = None
    coverage: float | None = None  # of "lower" and "upper"
    jacobians: Callable[[], Floats] | None = None  # for the probe rows
    noise: Callable[[str], float] = lambda output: 0.0  # as `rounding_noise` gives it

    @property
    def main_output(self) -> str:
        return next(name for name in self.outputs if name != "label")

    def check(self, form: str, run: Callable[[Rows], Mapping[str, Numbers]]) -> None:
        """`run` gives the export's outputs."""
        try:
            results = run(self.probes)
        except CannotRun as failure:
            warnings.warn(f"the export to {form} is not checked: {failure}", RuntimeWarning, 4)
            return
        answers = self.answers
        if self.jacobians and "jacobian" in results:
            answers = answers | {"jacobian": self.jacobians()}
        for name in answers.keys() & results.keys():
            noise = partial(self.noise, name)
            if error := discrepancy(results[name], answers[name], self.tolerance, noise):
                raise ValueError(
                    f"cannot export {self.title} to {form}: on probe rows, {name!r} differs from "
                    f"the model's by up to {error:.3g}"
                )


def describe_network(
    engine: Engine, quantised: Mapping[str, QuantisedDense] | None = None, dtype: str | None = None
) -> LoweredModel:
    """With `quantised`, the engine is a predictor's. Otherwise, it may be in training."""
    snapshot = engine.snapshot(with_optimizer=False)
    x = new_input("x", snapshot.architecture.inputs, dtype or snapshot.dtype.name)
    y = guard(lower_network(snapshot, x, quantised), refused_rows(snapshot, x))
    if not quantised:  # no format rounds to bfloat16
        engine = Engine.from_snapshot(snapshot._replace(precision=snapshot.dtype.name), "cpu")
    epsilon = max(np.finfo(x.dtype).eps, np.finfo(engine.dtype).eps)
    X, names = probe_rows(engine).astype(x.dtype), text_names(snapshot.record.input_names) or ()

    def noise(output: str) -> float:
        compute = jacobian if output == "jacobian" else predict
        return rounding_noise(engine, lambda shaken: compute(shaken, X), epsilon)

    return LoweredModel(
        f"a {snapshot.architecture.sizes} network{' in int8' if quantised else ''}",
        x,
        new_input("text", 0, "text"),
        [InputColumn(name, range(i, i + 1)) for i, name in enumerate(names)],
        {"Y": y},
        Rows(X, np.empty((len(X), 0), object)),
        {"Y": predict(engine, X)},
        # A value on the edge between two levels may take either.
        0.01 if quantised else tolerance_of(epsilon),
        jacobians=lambda: jacobian(engine, X),
        noise=noise,
    )
