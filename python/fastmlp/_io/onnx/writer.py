"""A model as an ONNX file of standard operators, with its inputs, outputs and labels."""

import json
from collections import Counter
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from fastmlp._base.extras import needs_extra
from fastmlp._base.types import Numbers
from fastmlp._base.version import __version__
from fastmlp._io.atomic import PathLike, check_replaceable, write_atomically
from fastmlp._io.graph.model import CannotRun, InputColumn, LoweredModel, Rows

with needs_extra("onnx", "to_onnx"):
    import onnx

from fastmlp._io.onnx import text
from fastmlp._io.onnx.nodes import FEATURE_NAMES, ML, ML_OPSET, Nodes, element_type
from fastmlp._io.onnx.translation import translate

_OPSET = 17
_MOST_BYTES = 2**31 - 2**24


def write_onnx(model: LoweredModel, path: PathLike) -> None:
    check_replaceable(path)
    proto = checked_proto(model)
    write_atomically(path, lambda draft: draft.write_bytes(proto.SerializeToString()))


def checked_proto(model: LoweredModel) -> onnx.ModelProto:
    proto = _as_proto(model)
    if find_spec("onnxruntime"):
        model.check("ONNX", partial(_run, proto, model))
    return proto


def _run(proto: onnx.ModelProto, model: LoweredModel, rows: Rows) -> dict[str, Numbers]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    try:
        session = onnxruntime.InferenceSession(
            proto.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    except Exception as error:  # as from a release that is too old; they have no common class
        raise CannotRun(str(error)) from error
    results = dict(zip(model.outputs, session.run(None, feeds(model, rows)), strict=True))
    if model.classes is not None:
        results["label"] = (results["label"][:, None] == _labels(model.classes)).argmax(axis=1)
    return results


def feeds(model: LoweredModel, rows: Rows) -> dict[str, Numbers]:
    """The rows as the file's inputs."""
    if not model.is_table:
        return {"X": rows.numbers}
    return {c.name: (rows.texts if c.is_text else rows.numbers)[:, c.cells] for c in model.columns}


def add_model(
    g: Nodes, model: LoweredModel, columns: list[str], classes: Numbers | None
) -> list[str]:
    """Returns the outputs' names. `columns` has an input for each of a table's, or else one."""
    are_text = [column.is_text for column in model.columns] if model.is_table else [False]
    inputs = {
        whole: g.concatenate(
            [x for x, flag in zip(columns, are_text, strict=True) if flag == wanted]
        )
        for whole, wanted in ((model.numbers, False), (model.texts, True))
        if whole.width
    }
    results = dict(zip(model.outputs, translate(g, model.outputs.values(), inputs), strict=True))
    if "label" in results:
        results["label"] = g.cast(results["label"], np.int64)
        if classes is not None:  # Gather takes -1 for the last
            labels = g.constant(_labels(classes), stem="labels")
            results["label"] = g.add("Gather", labels, results["label"])
    return [g.reshape(x, -1) if name in model.flat else x for name, x in results.items()]


def _labels(classes: Numbers) -> Numbers:
    """In a type that ONNX has, and followed by the label of a row that is refused."""
    if classes.dtype.kind == "O":
        classes = np.array(classes.tolist())
    if classes.dtype.kind == "f":
        return np.array([*classes, np.nan], np.float64)
    if classes.dtype.kind in "iub" and int(classes.max()) < 2**63:
        unused = min(set(range(-1 - len(classes), 0)) - set(classes.tolist()), key=abs)
        return np.array([*classes.tolist(), unused], np.int64)
    return np.array([*classes.astype(str).tolist(), ""], object)


def label_type(classes: Numbers | None) -> Any:
    return np.int64 if classes is None else _labels(classes).dtype


def _inputs(model: LoweredModel) -> list[onnx.ValueInfoProto]:
    def declare(column: InputColumn) -> onnx.ValueInfoProto:
        element = element_type((model.texts if column.is_text else model.numbers).dtype)
        shape: list[str | int] = ["rows", len(column.cells)]
        return onnx.helper.make_tensor_value_info(column.name, element, shape, column.meaning)

    if not model.is_table:
        return [declare(InputColumn("X", range(model.numbers.width)))]
    for name, count in Counter(column.name for column in model.columns).items():
        if not name or count > 1:
            raise ValueError(
                f"cannot export column {name!r} to ONNX: each input needs a name of its own"
            )
    return list(map(declare, model.columns))


def _as_proto(model: LoweredModel) -> onnx.ModelProto:
    inputs, outputs, prefix = _inputs(model), [], "_"
    taken = [declared.name for declared in inputs]
    while any(name.startswith(prefix) for name in taken):
        prefix += "_"
    g = Nodes(prefix, text.OPSET if model.texts.width else _OPSET)
    results = add_model(g, model, taken, model.classes)
    for (name, value), result in zip(model.outputs.items(), results, strict=True):
        shape: list[str | int] = ["rows"] if name in model.flat else ["rows", value.width]
        dtype = label_type(model.classes) if name == "label" else value.dtype
        while name in taken:
            name = f"output_{name}"
        g.nodes.append(onnx.helper.make_node("Identity", [result], [name]))
        outputs.append(onnx.helper.make_tensor_value_info(name, element_type(dtype), shape))
    if (size := sum(cells.nbytes for cells in g.constants.values())) >= _MOST_BYTES:
        raise ValueError(f"an ONNX file holds 2 GB, too little for {size:,} bytes of parameters")
    constants = [onnx.numpy_helper.from_array(cells, name) for name, cells in g.constants.items()]
    opsets = [onnx.helper.make_opsetid("", g.opset)]
    if any(node.domain == ML for node in g.nodes):
        opsets.append(onnx.helper.make_opsetid(ML, ML_OPSET))
    proto = onnx.helper.make_model(
        onnx.helper.make_graph(g.nodes, "fastmlp", inputs, outputs, constants, model.title),
        producer_name="fastmlp",
        producer_version=__version__,
        ir_version=onnx.helper.find_min_ir_version_for(opsets),
        opset_imports=opsets,
    )
    if model.columns and not model.is_table:
        names = json.dumps([column.name for column in model.columns])
        onnx.helper.set_model_props(proto, {FEATURE_NAMES: names})
    return proto
