"""Compiles a header into a program, and runs that on some rows."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from string import Template

import numpy as np

from fastmlp._base.types import Numbers
from fastmlp._io.c.spelling import TYPES
from fastmlp._io.graph.model import CannotRun, LoweredModel, Rows

# It reads each row's numbers and then its texts, and writes each row's results.
_PROGRAM = Template("""
#include <stdio.h>
#include "model.h"

static $real x[$numbers + 1], out[$results];
static char cells[$texts + 1][$longest + 1];
static const char *text[$texts + 1];

int main(void) {
    for (int row = 0; row < $rows; ++row) {
        if (fread(x, sizeof *x, $numbers, stdin) != $numbers) return 1;
        for (int i = 0; i < $texts; ++i) {
            if (fread(cells[i], 1, $longest, stdin) != $longest) return 1;
            text[i] = cells[i];
        }
        $calls
        fwrite(out, sizeof out, 1, stdout);
    }
    return text[$texts] != 0;
}
""")


def run_header(
    header: str,
    name: str,
    model: LoweredModel,
    rows: Rows,
    jacobian: bool,
    options: Sequence[str] = (),
) -> dict[str, Numbers]:
    """The results by the names of the model's outputs."""
    calls, places = _calls(name, model, jacobian)
    numbers = np.ascontiguousarray(rows.numbers, model.numbers.dtype)
    texts = np.array([text.encode() for text in rows.texts.flat], bytes).reshape(rows.texts.shape)
    program = _PROGRAM.substitute(
        real=TYPES[model.numbers.dtype],
        rows=len(numbers),
        numbers=model.numbers.width,
        texts=model.texts.width,
        longest=texts.itemsize,
        results=max(place.stop for place in places.values()),
        calls=calls,
    )
    cells = b"".join(x.tobytes() + text.tobytes() for x, text in zip(numbers, texts, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.h").write_text(header, "utf-8")
        Path(folder, "main.c").write_text(program)
        _run(["cc", "-std=c99", *options, "main.c", "-lm", "-o", "main"], folder)
        output = _run([str(Path(folder, "main"))], folder, cells)
    results = np.frombuffer(output, numbers.dtype).reshape(len(numbers), -1)
    return {key: results[:, place] for key, place in places.items()}


def _calls(name: str, model: LoweredModel, jacobian: bool) -> tuple[str, dict[str, slice]]:
    """Statements that fill `out`, and the place of each result there."""
    places: dict[str, slice] = {}

    def room(key: str, width: int) -> str:
        start = max((place.stop for place in places.values()), default=0)
        places[key] = slice(start, start + width)
        return f"out + {start}"

    inputs = ", ".join(x.name for x in (model.numbers, model.texts) if x.width)
    width = model.outputs[model.main_output].width
    calls = [f"{name}_predict({inputs}, {room(model.main_output, width)});"]
    if "label" in model.flat:
        real = TYPES[model.numbers.dtype]
        calls.append(f"*({room('label', 1)}) = ({real}){name}_classify({inputs});")
    if "lower" in model.outputs:
        calls.append(f"{name}_interval({inputs}, {room('lower', width)}, {room('upper', width)});")
    if jacobian:
        results = f"{room('y', width)}, {room('jacobian', width * model.numbers.width)}"
        calls.append(f"{name}_jacobian({inputs}, {results});")
    return " ".join(calls), places


def _run(command: list[str], folder: str, cells: bytes = b"") -> bytes:
    try:
        done = subprocess.run(command, cwd=folder, input=cells, capture_output=True, check=False)
    except PermissionError as error:  # as where a folder for temporary files forbids programs
        raise CannotRun(str(error)) from error
    if done.returncode:
        message = done.stderr.decode(errors="replace")
        raise CannotRun(f"{command[0]} ended with status {done.returncode}. {message:.2000}")
    return done.stdout
