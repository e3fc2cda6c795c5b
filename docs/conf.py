"""Sphinx configuration. The source directory is the repository's root, so that links between the
Markdown files work both on the site and in the repository."""

import shutil
from pathlib import Path

from sphinx.application import Sphinx

import fisherkit

project = "fisherkit"
release = fisherkit.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["*.md", "docs", "docs/*.md"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3

default_role = "py:obj"
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"  # the docstrings describe the types
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False

PAGES = """
    docs/from-dlib docs/verification docs/faces docs/retrieval docs/files docs/metrics docs/plots
    docs/pipelines docs/unclean-data docs/api docs/input docs/limits docs/performance
    docs/architecture CONTRIBUTING CHANGELOG
"""


def append_table_of_contents(_: Sphinx, page: str, source: list[str]) -> None:
    if page == root_doc:
        source[0] += "\n".join(["\n```{toctree}", ":hidden:", *PAGES.split(), "```"])


def skip_tuple_field(_: Sphinx, __: str, ___: str, member: object, *____: object) -> bool | None:
    """The fields of a named tuple are described in its class's docstring."""
    return (getattr(member, "__doc__", None) or "").startswith("Alias for field number") or None


def write_index_page(app: Sphinx, error: Exception | None) -> None:
    if error is None and app.builder.format == "html":
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.connect("source-read", append_table_of_contents)
    app.connect("autodoc-skip-member", skip_tuple_field)
    app.connect("build-finished", write_index_page)
