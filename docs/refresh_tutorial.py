"""Runs the tutorial's code, and writes what it prints and draws back into the page.

A block's output goes into the `text` block after it, and its figure into the image after that.
"""

import argparse
import io
import re
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any
from unittest import mock

import matplotlib
from matplotlib import pyplot
from PIL import Image

PAGE = Path(__file__).with_name("tutorial.md")
_STEP = re.compile(
    r"(?P<block>^```python\n(?P<code>.*?)^```\n)"
    r"(?:\n```text\n.*?^```\n)?"
    r"(?P<image>\n!\[[^]]*\]\((?P<path>[^)]+)\)\n)?",
    re.S | re.M,
)
_DOTS_PER_INCH = 100
_COLOURS = 128  # a palette keeps the files small


def refresh(folder: Path) -> None:
    names: dict[str, Any] = {}

    def run(step: re.Match[str]) -> str:
        with redirect_stdout(io.StringIO()) as printed, mock.patch.object(pyplot, "show"):
            exec(step["code"], names)
        if len(pyplot.get_fignums()) != bool(step["image"]):
            raise ValueError(f"each figure needs one image after its block:\n{step['code']}")
        if step["image"]:
            _save_figure(folder / step["path"])
        output = f"\n```text\n{printed.getvalue()}```\n" if printed.getvalue() else ""
        return step["block"] + output + (step["image"] or "")

    page = _STEP.sub(run, PAGE.read_text(encoding="utf-8"))
    (folder / PAGE.name).write_text(page, encoding="utf-8")


def _save_figure(path: Path) -> None:
    pyplot.savefig(full_colour := io.BytesIO(), dpi=_DOTS_PER_INCH)
    pyplot.close()
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = Image.open(full_colour).convert("RGB")
    picture.quantize(_COLOURS, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=PAGE.parent, help="where to write")
    matplotlib.use("agg")
    refresh(parser.parse_args().folder)
