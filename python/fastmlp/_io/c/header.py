"""A model as one C99 header: its public functions, and all that they need."""

import re
import shutil
import zlib
from pathlib import Path
from typing import NamedTuple

from fastmlp._base.arguments import flag
from fastmlp._base.version import __version__
from fastmlp._io.atomic import PathLike, check_replaceable, write_atomically
from fastmlp._io.c import spelling
from fastmlp._io.c.definitions import Definitions
from fastmlp._io.c.runner import run_header
from fastmlp._io.c.spelling import TYPES, comment
from fastmlp._io.c.statements import Body, index, parameter, simplified
from fastmlp._io.graph.derivatives import jacobian_product
from fastmlp._io.graph.model import LoweredModel
from fastmlp._io.graph.rewriting import in_order
from fastmlp._io.graph.values import Value

_PUBLIC = ("predict", "jacobian", "interval", "classify", "label")


def write_c(model: LoweredModel, path: PathLike, name: str | None, jacobian: bool) -> None:
    check_replaceable(path)
    name, jacobian = _prefix(path, name), flag("jacobian", jacobian)
    if jacobian and not model.numbers.width:
        raise ValueError("jacobian=True needs a column of numbers, and this model has only text")
    header = _Header(model, name, jacobian).text(Path(path).name)
    if shutil.which("cc"):
        model.check("C", lambda rows: run_header(header, name, model, rows, jacobian))
    write_atomically(path, lambda draft: draft.write_text(header, "utf-8"))


def _prefix(path: PathLike, name: str | None) -> str:
    if name is None:
        stem = spelling.identifier(Path(path).stem)
        return stem if stem[:1].isalpha() else f"model_{stem}".rstrip("_")
    if not isinstance(name, str) or not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a letter and then letters, digits or _, got {name!r}")
    return name


class _Declaration(NamedTuple):
    head: str
    about: str


class _Header:
    def __init__(self, model: LoweredModel, name: str, jacobian: bool) -> None:
        self._model, self._name, self._macro = model, name, name.upper()
        self._definitions = Definitions(name, _PUBLIC)
        self._declarations: list[_Declaration] = []
        self._inputs = {x: x.name for x in (model.numbers, model.texts) if x.width}
        self._real = TYPES[model.numbers.dtype]
        self._y = model.outputs[model.main_output]
        self._add_predict()
        if "label" in model.flat:  # several labels for each row are plain from the probabilities
            self._add_classify(model.outputs["label"])
        if "lower" in model.outputs:
            self._add_interval(model.outputs["lower"], model.outputs["upper"])
        if jacobian:
            self._add_jacobian()

    def _define(self, body: Body, function: str, outputs: str, about: str) -> None:
        """It returns an int if it has no `outputs`."""
        name, result = f"{self._name}_{function}", "void" if outputs else "int"
        parameters = [
            *map(parameter, self._inputs),
            *(f"{self._real} *{y}" for y in outputs.split()),
        ]
        head = f"{self._macro}_API {result} {name}({', '.join(parameters)})"
        body.define(name, head, self._inputs.values())
        stack = self._definitions.stack_bytes[name]
        about += f" Its arrays take up to {stack:,} bytes of the stack."
        self._declarations.append(_Declaration(head, about))

    def _add_predict(self) -> None:
        (y,) = simplified([self._y])
        body = Body(self._definitions, [y], self._inputs)
        body.write(y, "y")
        what = {"Y": "outputs", "prediction": "predictions"}.get(self._model.main_output)
        about = f"Writes one row's {self._macro}_OUTPUTS {what or 'probabilities'} to y."
        self._define(body, "predict", "y", about)

    def _add_classify(self, label: Value) -> None:
        """The label depends on the probabilities alone."""
        body = Body(self._definitions, [label], self._inputs)
        body.call(f"{self._name}_predict", *self._inputs.values(), body.declare(self._y))
        body.compute(label)
        body.line(f"return (int){body.cell(label, '0')};")
        self._define(
            body, "classify", "", "The number of the row's class, or -1 if y would be NaN."
        )

        assert self._model.classes is not None
        labels = self._definitions.strings(list(map(str, self._model.classes)), "labels")
        head = f"{self._macro}_API const char *{self._name}_label(int number)"
        self._definitions.functions.append(
            f"{head} {{\n"
            f'    return number >= 0 && number < {self._macro}_OUTPUTS ? {labels}[number] : "";\n}}'
        )
        self._declarations.append(_Declaration(head, "The label of a class, in UTF-8."))

    def _add_interval(self, lower: Value, upper: Value) -> None:
        lower, upper = simplified([lower, upper])
        body = Body(self._definitions, [lower, upper], self._inputs)
        body.write(lower, "lower")
        body.write(upper, "upper")
        about = (
            f"Writes bounds that hold {self._model.coverage:g} of the targets, each shaped like y."
        )
        self._define(body, "interval", "lower upper", about)

    def _add_jacobian(self) -> None:
        x, macro = self._model.numbers, self._macro
        y, seed, product, gives_rows = jacobian_product(x, self._y)
        body = Body(self._definitions, [y, product], self._inputs)
        body.write(y, "y")
        body.hoist(product, seed)
        with body.block(f"for (int n = 0; n < {seed.width}; ++n)"):
            if seed in in_order([product]):  # unless y is constant
                i = index(seed.width)
                body.each(seed.width, f"{body.declare(seed)}[{i}] = {i} == n;")
            if gives_rows:
                body.write(product, "jacobian", f"{x.width} * n")
            else:
                body.write(product, "jacobian", "n", x.width)
        about = f"Writes y, and the derivative of y[i] by x[k] to jacobian[i * {macro}_INPUTS + k]."
        self._define(body, "jacobian", "y jacobian", about)

    def _macros(self) -> list[str]:
        """The sizes, and each column's place."""
        model, macro = self._model, self._macro
        sizes = [("INPUTS", model.numbers, "x"), ("TEXTS", model.texts, "text")]
        lines = [
            f"#define {macro}_{name} {value.width} /* the length of {array} */"
            for name, value, array in [*sizes, ("OUTPUTS", self._y, "y")]
            if value.width
        ]
        places, taken = [], set[str]()
        for column in sorted(model.columns, key=lambda column: column.is_text):
            own = spelling.identifier(column.name).upper() or str(column.cells.start)
            name = spelling.unique(f"{macro}_{'TEXT' if column.is_text else 'X'}_{own}", taken)
            meaning = spelling.in_comment(f"{column.name!r}: {column.meaning}".removesuffix(": "))
            places.append(f"#define {name} {column.cells.start} /* {meaning} */")
        return ["\n".join(lines), *(["\n".join(places)] if places else [])]

    def _introduction(self, file: str) -> str:
        model, macro = self._model, self._macro
        missing = "A missing number is NAN. "
        if model.texts.width:
            missing += 'Text is UTF-8, and is "" or a null pointer if missing. '
        return comment(
            f"{self._name}: {model.title}. Written by fastmlp {__version__}.",
            "C99 or C++. It allocates nothing and keeps no state, so any thread may call it. "
            f"{missing * model.is_table}A row that the model would refuse gives NaN, unless "
            "-ffast-math removes the checks.",
            "Include it wherever it is used. For another language, compile it on its own:",
            f"     cc -O3 -D{macro}_API= -x c -c {spelling.in_comment(file)}",
        )

    def text(self, file: str) -> str:
        definitions, macro = self._definitions, self._macro
        declarations = [f"{comment(about)}\n{head};" for head, about in self._declarations]
        parts = [
            f"#include <math.h>\n\n#ifndef {macro}_API\n#define {macro}_API static inline\n#endif",
            *self._macros(),
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            *declarations,
            "#ifdef __cplusplus\n}\n#endif",
            comment("The rest is how they work."),
            *definitions.helpers.values(),
            *definitions.constants,
            *definitions.functions,
        ]
        content = "\n\n".join(parts)
        # With the checksum, two models of one name are an error, and not one model twice.
        guard = f"{macro}_H_{zlib.crc32(content.encode()):08X}"
        return (
            f"{self._introduction(file)}\n#ifndef {guard}\n#define {guard}\n\n{content}\n\n#endif\n"
        )
