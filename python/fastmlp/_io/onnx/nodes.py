"""A growing list of ONNX nodes and constants."""

from typing import Any

import numpy as np
import onnx

ML, ML_OPSET = "ai.onnx.ml", 2
FEATURE_NAMES = "fastmlp.feature_names"  # in a file's metadata, as JSON


def element_type(dtype: Any) -> int:
    is_text = isinstance(dtype, str) and dtype == "text"
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(object if is_text else dtype))


class Nodes:
    def __init__(self, prefix: str, opset: int) -> None:
        """No other name in the file may start with `prefix`."""
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}
        self.opset, self._prefix, self._count = opset, prefix, 0
        self._known: dict[Any, tuple[str, Any]] = {}

    def _new_name(self, stem: str) -> str:
        self._count += 1
        return f"{self._prefix}{stem}_{self._count}"

    def constant(self, cells: Any, dtype: Any = None, stem: str = "constant") -> str:
        """An array that is used several times is stored once."""
        array = np.asarray(cells, dtype)
        key = (array.dtype, array.shape, id(cells) if array.size > 8 else repr(array.tolist()))
        if key not in self._known:
            self._known[key] = self._new_name(stem), cells  # which keeps its id from being reused
            self.constants[self._known[key][0]] = array
        return self._known[key][0]

    def integers(self, cells: Any) -> str:
        return self.constant(cells, np.int64)

    def add(self, operator: str, *inputs: str, stem: str = "", **attributes: Any) -> str:
        """Returns the name of the result."""
        return self.add_several(operator, inputs, 1, stem, **attributes)[0]

    def add_several(
        self, operator: str, inputs: Any, count: int, stem: str = "", **attributes: Any
    ) -> list[str]:
        outputs = [self._new_name(stem or operator.lower()) for _ in range(count)]
        node = onnx.helper.make_node(operator, inputs, outputs, outputs[0], **attributes)
        self.nodes.append(node)
        return outputs

    def cast(self, x: str, dtype: Any) -> str:
        return self.add("Cast", x, to=element_type(dtype))

    def reshape(self, x: str, *shape: int) -> str:
        return self.add("Reshape", x, self.integers(shape))

    def take(self, x: str, columns: Any) -> str:
        return self.add("Gather", x, self.integers(columns), axis=1)

    def concatenate(self, parts: list[str]) -> str:
        return self.add("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
