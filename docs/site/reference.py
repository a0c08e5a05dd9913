"""Gives each public name a page made from its docstring, and links the manual's mentions to it."""

import inspect
import re
from typing import Any

from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx

import fastmlp
from fastmlp._inspect.diagnosis import Diagnosis
from fastmlp._inspect.views import Gradients, LayerTrace
from fastmlp._layers import Layer
from fastmlp._losses import Loss
from fastmlp._optimizers import Optimizer
from fastmlp._sklearn.tabular.explanation.result import Explanation

_PUBLIC = {name: getattr(fastmlp, name) for name in dir(fastmlp) if not name.startswith("_")}
_RESULTS = {kind.__name__: kind for kind in (Diagnosis, Explanation, Gradients, LayerTrace)}
_PAGES = _PUBLIC | _RESULTS
_MENTION = re.compile(r"(?:fm\.|fastmlp\.)?(?P<name>(?P<page>\w+)(?:\.\w+)?)(?:\(.*\))?")


def _full_name(name: str) -> str:
    result = _RESULTS.get(name.partition(".")[0])
    return f"{result.__module__ if result else 'fastmlp'}.{name}"


def _directive(name: str, value: Any) -> str:
    target = _full_name(name)
    if inspect.ismodule(value):
        return f".. automodule:: {target}\n   :members:"
    if not inspect.isclass(value):
        return f".. autofunction:: {target}"
    if issubclass(value, Exception):
        return f".. autoexception:: {target}\n   :show-inheritance:"
    if issubclass(value, Layer | Loss | Optimizer):  # their methods are for the package itself
        return f".. autoclass:: {target}"
    if name in _RESULTS or value is fastmlp.History:  # a user never constructs one
        return f".. autoclass:: {target}()\n   :members:"
    slicing = "\n   :special-members: __getitem__" * hasattr(value, "__getitem__")
    return f".. autoclass:: {target}\n   :members:\n   :inherited-members:{slicing}"


def _write_pages(app: Sphinx) -> None:
    folder = app.srcdir / "api"
    folder.mkdir(exist_ok=True)
    for stale in folder.glob("*.rst"):
        stale.unlink()
    for name, value in _PAGES.items():
        page = f"{name}\n{'=' * len(name)}\n\n{_directive(name, value)}\n"
        (folder / f"{name}.rst").write_text(page, encoding="utf-8")


def _list_pages(app: Sphinx, page: str, text: list[str]) -> None:
    if page == "reference":
        entries = "".join(f"api/{name}\n" for name in sorted(_PAGES, key=str.lower))
        text[0] += f"\n```{{toctree}}\n:hidden:\n{entries}```\n"


def _skip_what_is_not_ours(
    app: Sphinx, what: str, name: str, member: Any, skip: bool, options: Any
) -> bool:
    """scikit-learn's own methods are in its manual, and their docstrings link to it."""
    function = getattr(member, "fget", member)
    return skip or not str(getattr(function, "__module__", "")).startswith("fastmlp")


def _link_mentions(app: Sphinx, document: nodes.document) -> None:
    page = app.env.docname
    if page == "architecture":  # its names are those of inner classes
        return
    for code in list(document.findall(nodes.literal)):
        text = code.astext()
        if page == "reference" and text not in _PAGES and hasattr(fastmlp.Network, text):
            text = f"Network.{text}"
        mention = _MENTION.fullmatch(text)
        is_free = not isinstance(code.parent, nodes.title | nodes.reference | nodes.inline)
        if mention and mention["page"] in _PAGES and is_free and page != f"api/{mention['name']}":
            target = _full_name(mention["name"])
            link = pending_xref(refdomain="py", reftype="obj", reftarget=target)
            code.replace_self(link)
            link += code


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", _write_pages)
    app.connect("source-read", _list_pages)
    app.connect("autodoc-skip-member", _skip_what_is_not_ours)
    app.connect("doctree-read", _link_mentions)
