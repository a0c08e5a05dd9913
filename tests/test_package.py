"""The package keeps to its own map, and every public name explains itself."""

import ast
import doctest
import graphlib
import inspect
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import fastmlp as fm
from cases import run_python
from fastmlp._layers import Layer
from fastmlp._losses import Loss
from fastmlp._optimizers import Optimizer

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "python/fastmlp"
# From the bottom up. A module imports only from its own folder and from lower levels.
LEVELS = [
    ["_base"],
    ["_layers", "_losses", "_optimizers", "_schedules", "_stopping", "_history", "_equations"],
    ["_engine"],
    ["_data"],
    ["_io", "_inspect"],
    ["_training"],
    ["_network_exchange"],
    ["_network"],
    ["_predictor", "_sklearn"],
    ["_loading", "activations", "losses"],
    ["__init__"],
]


def imports():
    """For each module, all of ours that it imports, inside functions too."""
    paths = {
        ".".join(p.relative_to(PACKAGE).with_suffix("").parts): p for p in PACKAGE.rglob("*.py")
    }
    for module, path in paths.items():
        found = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("fastmlp"):
                for alias in node.names:
                    name = f"{node.module}.{alias.name}".removeprefix("fastmlp.")
                    parent = name.rpartition(".")[0]
                    places = (name, parent, f"{parent}.__init__")
                    found.add(next((place for place in places if place in paths), "_core"))
        yield module, found


def test_python_imports_point_one_way():
    level = {name: i for i, names in enumerate(LEVELS) for name in names}
    graph = dict(imports())
    for module, imported in graph.items():
        own = module.partition(".")[0]
        for other in {name.partition(".")[0] for name in imported} - {own}:
            assert own == "_engine" if other == "_core" else level[other] < level[own], module
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 50  # a cycle would raise


def test_only_the_engine_reaches_the_core_and_only_a_network_its_own_parts():
    for path in PACKAGE.rglob("*.py"):
        if path.parent.name != "_engine":
            assert not re.search(r"engine(\(\))?\.native", path.read_text()), path
        if not path.name.startswith("_network"):
            assert not re.search(r"(Network|network_?)\._[a-z]", path.read_text()), path


def test_cpp_includes_point_one_way():
    order = ["base", "formulas", "backend", "model", "train", "bindings", "bench"]
    for path in ROOT.glob("cpp/**/*.[ch]*"):
        folder, text = path.relative_to(ROOT / "cpp").parts[0], path.read_text()
        for included in re.findall(r'#include "(\w+)/', text):
            assert order.index(included) <= order.index(folder), path
        if folder in ("model", "train"):
            assert not re.search(r"#include .*(cpu/|cuda|xsimd|pybind|blas)", text), path


def test_python_and_the_core_have_the_same_activations():
    assert (*fm._core.ACTIVATIONS, "softmax") == fm._layers.ACTIVATIONS


def public_objects():
    for name in dir(fm):
        value = getattr(fm, name)
        if inspect.ismodule(value):
            own = (
                f for f in vars(value).values() if getattr(f, "__module__", "") == value.__name__
            )
            yield from ((f"{name}.{f.__name__}", f) for f in own if f.__name__[0] != "_")
        elif callable(value):
            yield name, value
        if inspect.isclass(value) and not issubclass(value, Layer | Loss | Optimizer):
            for part in dir(value):
                member = inspect.getattr_static(value, part)
                member = getattr(member, "fget", None) or getattr(member, "fn", member)
                member = getattr(member, "__func__", member)
                is_ours = inspect.isfunction(member) and member.__module__.startswith("fastmlp")
                if is_ours and (part[0] != "_" or part == "__getitem__"):
                    yield f"{name}.{part}", member


PUBLIC = dict(public_objects())


def section(docstring, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(\n\n|\Z)", docstring, re.S | re.M)
    return re.findall(r"^\*?(\S.*)", found[1], re.M) if found else []


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_a_full_docstring(name):
    value = PUBLIC[name]
    docstring, source = inspect.getdoc(value), inspect.getsource(value)
    assert re.match(r"[A-Z].*\.$", docstring.splitlines()[0])
    if "@property" in source.split("(")[0] or value is fm.DivergenceError:
        return
    signature = inspect.signature(value)
    entries = section(docstring, "Attributes" if value is fm.History else "Parameters")
    listed = {name: entry for entry in entries for name in entry.split(" : ")[0].split(", ")}
    assert listed.keys() == signature.parameters.keys() - {"self", "cls"}
    for parameter in signature.parameters.values():
        if parameter.default is not parameter.empty and value is not fm.History:
            assert re.search("default|optional", listed[parameter.name]), parameter
    if not inspect.isclass(value) and signature.return_annotation is not None:
        assert section(docstring, "Returns")
    if name.endswith(("Classifier", "Regressor", "Network")):
        assert section(docstring, "Attributes")
        assert ">>>" in docstring


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in (PUBLIC[name].__doc__ or "")])
def test_a_docstrings_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if name.endswith("_torch"):
        pytest.importorskip("torch")
    if name.endswith("to_onnx"):
        pytest.importorskip("onnxruntime")
    text, names = inspect.getdoc(PUBLIC[name]), {"np": np, "fm": fm}
    example = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_dir_lists_the_public_names_alone():
    estimators = {"MLPClassifier", "MLPRegressor", "TabularClassifier", "TabularRegressor"}
    assert set(dir(fm)) == {*fm.__all__, *estimators, "__version__"}


def test_notebook_displays():
    X = np.random.default_rng(0).standard_normal((40, 2))
    net = fm.Network([2, 5, 1])
    assert "weight 2×5" in net._repr_html_()
    assert net.summary()._repr_html_().startswith("<pre>")
    for model in (fm.MLPRegressor(tol=9), fm.TabularClassifier(effort=0.01)):
        for shown in (model, fm.MLPClassifier().partial_fit(X, X[:, 0] > 0, classes=[0, 1])):
            assert type(shown).__name__ in shown._repr_mimebundle_()["text/html"]
    assert "classes_" in dir(model.fit(X, X[:, 0] > 0))
    assert "TabularClassifier" in model._repr_mimebundle_()["text/html"]


def test_pickles_name_no_module_that_may_move():
    X = np.random.default_rng(0).standard_normal((40, 2))
    models = [fm.Network([2, 1]), fm.MLPRegressor().partial_fit(X, X[:, 0])]
    models.append(fm.TabularRegressor(effort=0.01).fit(X, X[:, 0]))
    assert set(re.findall(rb"fastmlp[\w.]*", pickle.dumps(models, 2))) == {
        b"fastmlp._base.pickling"
    }


def test_import_beside_a_threadpoolctl_that_takes_no_other_libraries(tmp_path):
    (tmp_path / "threadpoolctl.py").write_text("__version__ = '3.1.0'")
    program = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import fastmlp"
    run_python(
        f"import subprocess, sys; subprocess.run([sys.executable, '-c', {program!r}], check=True)"
    )
