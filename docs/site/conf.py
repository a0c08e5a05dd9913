"""Sphinx's settings. To build: sphinx-build -W -c docs/site docs build/manual"""

import sys
from pathlib import Path

import fastmlp

sys.path.insert(0, str(Path(__file__).parent))

project = "fastmlp"
release = fastmlp.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc", "home_page", "reference"]

myst_heading_anchors = 4  # so that a link to a heading is the same as in the repository
smartquotes = False  # they would curl the quotes of "relu", which a reader copies
default_role = "literal"  # docstrings put code in single backticks

autodoc_member_order = "groupwise"
autodoc_typehints = "none"  # the docstrings give types, with their shapes
numpydoc_show_class_members = False  # autodoc shows them in full
add_module_names = False  # results are defined in private modules
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"fastmlp {release}"
html_static_path = ["manual.css"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False
