"""A graph's operations on text, from ONNX's string operators. Each text is of shape (rows, 1)."""

import re
from functools import reduce

import numpy as np

from fastmlp._io.graph import operations as op
from fastmlp._io.onnx.nodes import ML, Nodes

OPSET = 20  # the first that can split and match strings

_FIELDS = {
    "%Y": "[0-9]{4}",
    "%y": "[0-9]{2}",
    "%d": "[0-9]{1,2}",
    "%u": "[0-9]{1,15}",
    "%f": r"[-+]?([0-9]{1,40}(\.[0-9]{0,40})?|\.[0-9]{1,40})([eE][-+]?[0-9]{1,2})?",
}
_FILLER = "\x01"  # a word that stands in for those that a text lacks


def find(g: Nodes, text: str, operation: op.Find) -> str:
    keys, text = list(operation.keys), _with_spare_row(g, text)
    if operation.ignoring != "nothing":
        if operation.ignoring == "case":
            flat = g.reshape(text, -1)
            flat = g.add("StringNormalizer", flat, case_change_action="LOWER", locale="C")
            text = g.reshape(flat, -1, 1)
        # No operator joins any number of words. So one more is compared than the longest key has.
        words = [[word for word in key.split(" ") if word] for key in keys]
        count = max(map(len, words)) + 1
        keys = ["".join(f"{word} " for word in [*own, *[_FILLER] * count][:count]) for own in words]
        filled = g.add("StringConcat", text, _text(g, f" {_FILLER}" * count))
        spaced = g.add("StringConcat", _split(g, filled), _text(g, " "))
        firsts = [g.take(spaced, [i]) for i in range(count)]
        text = reduce(lambda left, right: g.add("StringConcat", left, right), firsts)
    places = {"keys_strings": keys, "values_int64s": range(len(keys)), "default_int64": -1}
    found = g.add("LabelEncoder", text, domain=ML, stem="find", **places)
    return _without_spare_row(g, g.cast(found, np.float64))


def contains(g: Nodes, text: str, operation: op.Contains) -> str:
    pattern = "|".join(map(_literally, operation.pieces))
    return g.add("RegexFullMatch", text, pattern=f"(?s).*({pattern}).*")


def scan(g: Nodes, text: str, operation: op.Scan) -> str:
    pieces = re.split("(%.)", operation.format)
    pattern = "".join(_FIELDS.get(piece) or _literally(piece) for piece in pieces)
    text = _with_spare_row(g, text)
    matches = g.add("RegexFullMatch", text, pattern=f" *{pattern} *")
    # Casting other text would be an error for all rows.
    words = _split(g, g.add("Where", matches, text, _text(g, re.sub("%.", "1", operation.format))))
    fields = []
    for i, word in enumerate(operation.format.split(" ")):
        rest = g.take(words, [i])
        for j, separator in enumerate(separators := re.split("%.", word)):
            field = rest
            if separator:
                halves = _split(g, rest, delimiter=separator, maxsplit=1)
                field = g.take(halves, [0])
                rest = g.take(halves, [1]) if j < len(separators) - 1 else rest
            if j:
                fields.append(g.cast(field, np.float64))
    numbers = g.add("Where", matches, g.concatenate(fields), g.constant(np.nan, np.float64))
    return _without_spare_row(g, numbers)


def _with_spare_row(g: Nodes, text: str) -> str:
    """Splitting no rows would give no pieces to pick from."""
    return g.add("Concat", text, g.constant([[""]], object), axis=0)


def _without_spare_row(g: Nodes, x: str) -> str:
    return g.add("Slice", x, g.integers([0]), g.integers([-1]))


def _split(g: Nodes, text: str, **attributes: object) -> str:
    """(rows, pieces). By default, at runs of spaces."""
    return g.add_several("StringSplit", [g.reshape(text, -1)], 2, "split", **attributes)[0]


def _text(g: Nodes, text: str) -> str:
    return g.constant([text], object)


def _literally(text: str) -> str:
    """In escapes that RE2 and Python read alike."""
    return "".join(c if c.isalnum() or not c.isascii() else f"\\x{ord(c):02x}" for c in text)
