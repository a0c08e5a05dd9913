"""Records what a module does to some rows while it runs, so its `forward` may be any Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode

from fastmlp._base.types import Floats
from fastmlp._engine.parts import Part
from fastmlp._io.importing.copies import dense
from fastmlp._io.importing.steps import (
    MIXES_ROWS,
    NEEDS_FLAT_ROWS,
    NO_SUCH_LAYER,
    VARYING_WEIGHTS,
    Refused,
    Step,
    Trace,
)
from fastmlp._layers import BatchNorm, Dropout, LayerNorm

# With as many floats for a result, these keep the cells and their order.
_RESHAPING = {
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze"),
    *("contiguous", "clone", "to", "type", "type_as", "float", "double", "half", "bfloat16"),
    *("cpu", "cuda", "expand_as"),
}
_READING_CELLS = {"__bool__", "__float__", "__int__", "__index__", "item", "tolist", "numpy"}
_PARAMETERS = {
    "linear": ("input", "weight", "bias"),
    "addmm": ("bias", "input", "weight"),
    **dict.fromkeys(("matmul", "__matmul__", "mm"), ("input", "weight")),
    "layer_norm": ("input", "normalized_shape", "weight", "bias", "eps"),
    "batch_norm": ("input", "running_mean", "running_var", "weight", "bias", "training"),
    "dropout": ("input", "p", "training"),
    "embedding": ("input", "weight"),
}


class Tracer(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, module: Any, x: Any) -> None:
        super().__init__()
        self.running = [("module", module)]  # after an error, the last is where it happened
        self._notices: list[str] = []
        self._module, self._x = module, x
        self._steps = [Step("the input", (), x[0].numel())]
        self._known = {id(x): (self._steps[0], x)}  # holding a tensor keeps its id from reuse
        self._learned: dict[int, Any] = {}

    @property
    def place(self) -> str:
        path, module = self.running[-1]
        return f"{path}, {type(module).__name__}"

    def trace(self) -> Trace:
        twin = self._twin(self._module, "module")
        with torch.enable_grad(), self:
            y = twin(self._x)
        if (output := self._step_of(y)) is None:
            raise ValueError(f"it must return one tensor that depends on its input, got {y!r:.80}")
        return Trace(len(self._x), self._steps, output, self._notices)

    def _twin(self, module: Any, path: str) -> Any:
        """It shares the tensors, and runs its class's `forward` alone, noting where it is.

        So hooks see nothing of the trace, and the probe rows show whether they change the result.
        """

        def call(twin: Any, *arguments: Any, **options: Any) -> Any:
            self.running.append((path, module))
            result = type(module).forward(twin, *arguments, **options)
            self.running.pop()
            return result

        twin: Any = object.__new__(type(type(module).__name__, (type(module),), {"__call__": call}))
        vars(twin).update(vars(module))
        vars(twin)["_modules"] = {
            name: None
            if child is None
            else self._twin(child, f"{path}[{name}]" if name.isdigit() else f"{path}.{name}")
            for name, child in module._modules.items()
        }
        return twin

    def _step_of(self, value: Any) -> Step | None:
        return self._known[id(value)][0] if id(value) in self._known else None

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        options = options or {}
        tensors = _tensors_in(arguments, options)
        inputs = [step for step in map(self._step_of, tensors) if step]
        name = getattr(function, "__name__", "")
        if inputs and name in _READING_CELLS:
            raise ValueError("what it does depends on the values of its input")
        result = function(*arguments, **options)
        if not inputs:
            return result
        results: Any = [arguments[0]] if name == "__setitem__" else result
        is_several = isinstance(results, tuple | list)
        results = results if is_several else [results]
        for i, y in enumerate(results):
            if not torch.is_tensor(y):
                continue
            if name in _RESHAPING and not self._step_of(arguments[0]):
                continue  # a constant, in the type or the shape of the rows
            step = Step(f"{self.place} ({name.strip('_')})", inputs, y.numel() // len(self._x))
            if name in _RESHAPING and y.is_floating_point() and y.numel() == arguments[0].numel():
                step = inputs[0]
            else:
                try:
                    self._describe(step, name, y, tensors, arguments, options)
                except Refused as refusal:  # an error only if the output needs the step
                    step.refusal = str(refusal)
                if not step.part:
                    step.compute = self._replay(
                        function, arguments, options, i if is_several else None
                    )
                self._steps.append(step)
            self._known[id(y)] = step, y
        return result

    def _describe(
        self, step: Step, name: str, y: Any, tensors: list[Any], arguments: Any, options: Any
    ) -> None:
        constants = [tensor for tensor in tensors if not self._step_of(tensor)]
        step.learns = any(tensor.requires_grad for tensor in constants)
        if y.shape[:1] != self._x.shape[:1]:
            raise Refused(MIXES_ROWS)
        if name in ("detach", "__setitem__") or (name != "dropout" and "dropout" in name):
            raise Refused(NO_SUCH_LAYER)
        if name not in _PARAMETERS:
            step.is_sum = name.strip("_") in ("add", "iadd", "radd") and len(step.inputs) == 2
            step.is_sum &= not options and all(x.width == step.width for x in step.inputs)
            numbers = [np.array(a) for a in arguments if isinstance(a, float)]
            step.constants = [*numbers, *(_cells(c) for c in constants if c.numel() == 1)]
            return
        given = dict(zip(_PARAMETERS[name], arguments, strict=False)) | options
        if len(step.inputs) > 1 or not self._step_of(given["input"]):
            raise Refused(VARYING_WEIGHTS)
        if name == "embedding":
            step.table, step.learns = _cells(given["weight"]), not self._is_frozen(constants)
        elif name != "dropout" and given["input"].shape[-1] != step.inputs[0].width:
            raise Refused(NEEDS_FLAT_ROWS)
        else:
            step.part = self._part(name, given, step.width)

    def _part(self, name: str, given: dict[str, Any], width: int) -> Part:
        if given.get("training"):
            setting = "track_running_stats=False" if name == "batch_norm" else "training=True"
            raise Refused(f"with {setting}, it acts as in training even in eval mode")
        if name == "dropout":
            return Part(Dropout(given["p"]), {})
        weight, bias = given.get("weight", given.get("other")), given.get("bias")
        frozen = self._is_frozen([tensor for tensor in (weight, bias) if tensor is not None])
        if not name.endswith("_norm"):
            matrix = _cells(weight).T if name == "linear" else _cells(weight)
            row = None if bias is None else _cells(bias).reshape(-1)
            return dense(matrix.reshape(len(matrix), -1), row, frozen)
        tensors = {
            "scale": np.ones(width) if weight is None else _cells(weight).reshape(-1),
            "shift": np.zeros(width) if bias is None else _cells(bias).reshape(-1),
        }
        if name == "layer_norm":
            return Part(LayerNorm(given.get("eps", 1e-5), frozen=frozen), tensors)
        if getattr(self.running[-1][1], "momentum", 0) is None:
            raise Refused("momentum must be a number, got None")
        tensors |= {"mean": _cells(given["running_mean"]), "variance": _cells(given["running_var"])}
        # One with nothing to learn must still follow the batches.
        frozen &= weight is not None
        return Part(BatchNorm(given["eps"], given["momentum"], frozen=frozen), tensors)

    def _is_frozen(self, tensors: list[Any]) -> bool:
        learning = [tensor for tensor in tensors if tensor.requires_grad]
        if 0 < len(learning) < len(tensors):
            self._notices.append(f"{self.place} is partly frozen, and its copy is frozen whole")
        elif any(id(tensor) in self._learned for tensor in learning):
            self._notices.append(f"{self.place} shares its weights, and its copy has its own")
        self._learned |= {id(tensor): tensor for tensor in learning}
        return not learning or len(learning) < len(tensors)

    def _replay(
        self, function: Any, arguments: Any, options: Any, position: int | None
    ) -> Callable[..., Floats]:
        """The same call on other rows. `position` picks one of several results."""
        traced = {id(tensor) for tensor in _tensors_in(arguments, options) if self._step_of(tensor)}

        def compute(*inputs: Floats) -> Floats:
            waiting = iter(inputs)

            def widened(argument: Any) -> Any:
                if not torch.is_tensor(argument):
                    return argument
                dtype = torch.float64 if argument.is_floating_point() else argument.dtype
                if id(argument) in traced:
                    return torch.tensor(next(waiting)).reshape(argument.shape).to(dtype)
                return argument.detach().to("cpu", dtype, copy=True)

            given, named = map_aggregate((arguments, options), widened)
            y = function(*given, **named)
            return _cells(y if position is None else y[position])

        return compute


def _tensors_in(arguments: Any, options: Any) -> list[Any]:
    leaves: list[Any] = []
    map_aggregate((arguments, options), leaves.append)
    return list(filter(torch.is_tensor, leaves))


def _cells(tensor: Any) -> Floats:
    cells: Floats = tensor.detach().cpu().double().numpy()
    return cells
