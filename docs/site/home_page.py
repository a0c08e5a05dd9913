"""Makes the README the site's home page. Its links start from the repository's root."""

from sphinx.application import Sphinx


def _add_readme(app: Sphinx, page: str, text: list[str]) -> None:
    if page == "index":
        path = app.srcdir.parent / "README.md"
        app.env.note_dependency(path)
        readme = path.read_text(encoding="utf-8")
        readme = readme.replace("](docs/", "](").replace("](LICENSE)", "](licenses)")
        text[0] = f"{readme}\n{text[0]}"


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_readme)
