"""Lets skl2onnx convert our estimators, with the outputs and options that it gives its own."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from fastmlp._io.graph.model import InputColumn, LoweredModel
from fastmlp._io.onnx import text
from fastmlp._io.onnx.nodes import ML_OPSET, Nodes, element_type
from fastmlp._io.onnx.writer import add_model, checked_proto, label_type

_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "output_class_labels": [False, True],
    "nocl": [True, False],
}


def register(cls: type) -> None:
    from skl2onnx import update_registered_converter  # whose import may be what calls this

    options = _CLASSIFIER_OPTIONS if issubclass(cls, ClassifierMixin) else None
    alias = "FastmlpClassifier" if options else "FastmlpRegressor"
    update_registered_converter(cls, alias, _set_shapes, _convert, options=options)


def _element(variable: Any) -> int:
    return int(variable.type.to_onnx_type().tensor_type.elem_type)


def _is_text(variable: Any) -> bool:
    return _element(variable) == element_type("text")


def _dtype(operator: Any) -> str:
    """That of the results, which skl2onnx takes from the first input."""
    return "float64" if _element(operator.inputs[0]) == element_type("float64") else "float32"


def _model(operator: Any) -> LoweredModel:
    """A table's columns go in as doubles, which hold long codes and dates too."""
    estimator = operator.raw_operator
    is_table = hasattr(estimator, "column_kinds_")
    model: LoweredModel = estimator._for_export("float64" if is_table else _dtype(operator))
    return model


def _classes(model: LoweredModel) -> Any:
    """As skl2onnx has them: integers or text."""
    if model.classes is None:
        return None
    return model.classes.astype(np.int64 if model.classes.dtype.kind in "biuf" else str)


def _set_shapes(operator: Any) -> None:
    from skl2onnx.common.data_types import guess_data_type

    model, rows = _model(operator), operator.inputs[0].get_first_dimension()
    for variable, (name, value) in zip(operator.outputs, model.outputs.items(), strict=True):
        dtype = label_type(_classes(model)) if name == "label" else _dtype(operator)
        ((_, example),) = guess_data_type(np.empty((1, 1), str if dtype == np.object_ else dtype))
        is_flat = name == "label" and name in model.flat
        variable.type = type(example)([rows] if is_flat else [rows, value.width])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model = _model(operator)
    checked_proto(model)
    g = Nodes(f"{scope.get_unique_variable_name('fastmlp')}_", container.target_opset)
    if model.is_table and g.opset < (least := text.OPSET if model.texts.width else 12):
        raise ValueError(f"{model.title} needs a target_opset of {least} or more, got {g.opset}")
    results = add_model(g, model, _inputs(g, model, operator.inputs), _classes(model))
    results[-1] = g.cast(results[-1], _dtype(operator))
    if "prediction" in model.flat:
        results = [g.reshape(results[0], -1, 1)]
    for name, cells in g.constants.items():
        content = [cell.encode() for cell in cells.flat] if cells.dtype == object else cells.ravel()
        container.add_initializer(name, element_type(cells.dtype), list(cells.shape), content)
    for node in g.nodes:
        version, ends = ML_OPSET if node.domain else None, (list(node.input), list(node.output))
        container.add_node(node.op_type, *ends, node.domain, version, node.name)
        container.nodes[-1].attribute.extend(node.attribute)
    for result, variable in zip(results, operator.outputs, strict=True):
        container.add_node("Identity", result, variable.full_name)


def _inputs(g: Nodes, model: LoweredModel, variables: list[Any]) -> list[str]:
    """What `add_model` takes, from one matrix or from a frame's columns."""
    named = {variable.raw_name: variable for variable in variables}
    if len(variables) > 1 and any(column.name in named for column in model.columns):
        if missing := [column.name for column in model.columns if column.name not in named]:
            raise ValueError(f"the inputs lack columns that {model.title} takes: {missing}")
        variables = [named[column.name] for column in model.columns]
    widths = [variable.type.shape[1] if variable.type.shape[1:] else 1 for variable in variables]
    expected = model.numbers.width + model.texts.width
    if None not in widths and sum(widths) != expected:
        raise ValueError(f"{model.title} takes {expected} columns, got {sum(widths)}")
    columns = model.columns if model.is_table else [InputColumn("X", range(expected))]
    parts = {False: list[str](), True: list[str]()}
    are_text = []
    for variable, width in zip(variables, widths, strict=True):
        x = variable.full_name if variable.type.shape[1:] else g.reshape(variable.full_name, -1, 1)
        parts[_is_text(variable)].append(
            x if _is_text(variable) else g.cast(x, model.numbers.dtype)
        )
        are_text += [_is_text(variable)] * (width or expected)
    start = 0
    for column in columns:
        if set(are_text[start : start + len(column.cells)]) != {column.is_text}:
            wanted = "strings" if column.is_text else "numbers"
            raise ValueError(f"{model.title} takes column {column.name!r} as {wanted}")
        start += len(column.cells)
    wholes = {is_text: g.concatenate(names) for is_text, names in parts.items() if names}
    if not model.is_table:
        return [wholes[False]]
    return [g.take(wholes[column.is_text], column.cells) for column in columns]
