"""The manual's code and the examples run."""

import gzip
import re
import subprocess
import sys
from decimal import Decimal
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pytest

import fastmlp as fm
from cases import DEVICE, run_python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

TUTORIAL = ROOT / "docs/tutorial.md"


def code_in(page):
    has = {"gpu": DEVICE == "cuda"} | {name: find_spec(name) for name in ("torch", "skl2onnx")}
    fence = f"python(?:{'|'.join(f' {name}' for name in has if has[name])})?"
    return "\n".join(re.findall(rf"^```{fence}\n(.*?)^```", page.read_text(), re.S | re.M))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if code_in(page) and page != TUTORIAL], ids=lambda p: p.name
)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "import onnxruntime" in code_in(page):
        pytest.importorskip("onnxruntime")
    assert run_python(code_in(page) + "\nprint('end')", MPLBACKEND="agg").stdout.endswith("end\n")


def agree(shown, printed):
    """Other CPUs round otherwise, so a decimal may be off by one in its last digit."""
    decimal = r"(-?\d+\.\d+(?:e[-+]\d+)?)"
    ours, theirs = re.split(decimal, shown), re.split(decimal, printed)
    if [text.split() for text in ours[::2]] != [text.split() for text in theirs[::2]]:
        return False
    pairs = zip(map(Decimal, ours[1::2]), map(Decimal, theirs[1::2]), strict=True)
    return all(abs(a - b) <= Decimal(1).scaleb(a.as_tuple().exponent) for a, b in pairs)


def test_only_the_last_digit_of_an_output_may_differ():
    assert agree("a [0.0000 0.5498] 4.2e-09", "a [-0.0000  0.5499] 4.1e-09")
    for other in ("b 2 0.54 4.2e-09", "a 3 0.54 4.2e-09", "a 2 0.56 4.2e-09", "a 2 0.54 4.2e-08"):
        assert not agree("a 2 0.54 4.2e-09", other)


def test_the_tutorial_prints_and_draws_what_it_shows(tmp_path):
    command = [sys.executable, ROOT / "docs/refresh_tutorial.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "Warning" in result.stderr) == (0, False), result.stderr
    shown, printed = (p.read_text().splitlines() for p in (TUTORIAL, tmp_path / TUTORIAL.name))
    assert [pair for pair in zip_longest(shown, printed, fillvalue="") if not agree(*pair)] == []
    stored, drawn = ({p.name for p in f.glob("tutorial/*")} for f in (TUTORIAL.parent, tmp_path))
    assert stored == drawn


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text()
    names = [*fm.__all__, *(name for name in dir(fm.Network) if not name.startswith("_"))]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", reference)] == []


def run_example(name, *arguments):
    command = [sys.executable, ROOT / f"python/examples/{name}.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def figures(pattern, text):
    return [float(figure) for figure in re.findall(pattern, text)]


def test_digits():
    assert figures(r"accuracy (\S+)", run_example("digits")) > [0.96]


def test_surrogate(tmp_path):
    assert "flies 30.000 m in 2.400 s" in run_example("surrogate", tmp_path / "plot.png")
    assert (tmp_path / "plot.png").stat().st_size > 10_000


def test_heat_equation(tmp_path):
    (error,) = figures(r"error (\S+) K", run_example("heat_equation", tmp_path / "plot.png"))
    assert error < 0.001
    assert (tmp_path / "plot.png").stat().st_size > 10_000


def test_prediction_intervals():
    assert figures(r": (\S+) of", run_example("prediction_intervals")) == pytest.approx(
        [0.9, 0.9], abs=0.02
    )


def test_vanishing_gradient():
    output = run_example("vanishing_gradient")
    stuck, *cured = figures(r"accuracy (\S+)", output)
    assert "The gradient vanishes" in output
    assert stuck < 0.6 < 0.9 < min(cured)


def test_fashion_mnist_reads_its_file_format(tmp_path):
    labels = np.arange(1000, dtype=np.uint8) % 10
    images = np.repeat(255 * np.eye(10, dtype=np.uint8)[labels], 79, axis=1)[:, :784]
    for part in ("train", "t10k"):
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(
            gzip.compress(bytes(16) + images.tobytes())
        )
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(
            gzip.compress(bytes(8) + labels.tobytes())
        )
    assert "test accuracy 1.0000" in run_example("fashion_mnist", tmp_path)
