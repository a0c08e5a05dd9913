"""Numbers, names and the user's text, as C spells them."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable

import numpy as np

from fastmlp._base.types import Numbers

TYPES = {
    "float32": "float",
    "float64": "double",
    "bool": "int",
    "int8": "signed char",
    "int64": "int",
    "text": "const char *const",
}
WIDTH = 100
_SPECIAL = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY", "True": "1", "False": "0"}


def numbers(cells: Numbers) -> list[str]:
    """Each with the fewest digits that give it back exactly."""
    suffix, cast = {"float32": ("f", ""), "float64": ("", "(double)")}.get(
        cells.dtype.name, ("", "")
    )
    with np.printoptions(legacy=False):
        texts = cells.ravel().astype(str).tolist()
    return [cast + _SPECIAL[text] if text in _SPECIAL else text + suffix for text in texts]


def string(text: str) -> str:
    """A literal of its UTF-8 bytes. A question mark is escaped, since two begin a trigraph."""
    if "\0" in text:
        raise ValueError(f"cannot export {text!r:.80} to C, whose strings end at a null character")
    escapes = {ord(c): f"\\{c}" for c in '"\\?'}
    spelled = (escapes.get(b) or (chr(b) if 32 <= b < 127 else f"\\{b:03o}") for b in text.encode())
    return f'"{"".join(spelled)}"'


def in_comment(text: str) -> str:
    """On one line, with no way to end the comment, to begin another or to form a trigraph."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", r"\\", text)


def identifier(text: str) -> str:
    """What is left of it in letters, digits and single underscores."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[A-Za-z0-9]+", plain))


def unique(stem: str, taken: set[str]) -> str:
    """A name that was not taken, and now is."""
    name, count = stem, 1
    while name in taken:
        count += 1
        name = f"{stem}_{count}"
    taken.add(name)
    return name


def comment(*paragraphs: str) -> str:
    """A paragraph that starts with a space is kept as it is."""
    wrapped = (p if p.startswith(" ") else textwrap.fill(p, WIDTH - 6) for p in paragraphs)
    lines = "\n\n".join(wrapped).split("\n")
    return "/* " + "\n".join(f" * {line}".rstrip() for line in lines)[3:] + " */"


def initialised(declaration: str, items: Iterable[str]) -> str:
    lines, line = [], "   "
    for item in items:
        if len(line) + len(item) + 2 > WIDTH and line.strip():
            lines.append(line)
            line = "   "
        line += f" {item},"
    if not lines and len(declaration + line) < WIDTH:
        return f"{declaration} = {{{line.strip()[:-1]}}};"
    return "\n".join([f"{declaration} = {{", *lines, line, "};"])
