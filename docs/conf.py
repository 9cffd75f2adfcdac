"""Sphinx's settings, for `make docs`. The build needs no network."""

import inspect
import sys

from tann_pyg import __version__

project = "tann-pyg"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_show_copyright = False
html_theme_options = {"page_width": "1200px", "sidebar_width": "260px"}
myst_heading_anchors = 6
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
maximum_signature_line_length = 100


def setup(app):
    listed = set()

    def is_skipped(app, scope, name, member, skip, options):
        """List a name under the first package that exports it, and no other library's methods."""
        if scope == "module":
            package = sys.modules[app.env.current_document.autodoc_module]
            is_new = name in package.__all__ and (name, id(member)) not in listed
            if is_new:
                listed.add((name, id(member)))
            return not is_new
        function = getattr(member, "fget", member)
        if inspect.isroutine(function) and not name.startswith("_"):
            return not (getattr(function, "__module__", None) or "").startswith("tann_pyg")
        return skip

    def drop_aliases(app, kind, name, member, options, lines):
        """Python's own docstring for a named tuple's field says nothing."""
        lines[:] = [line for line in lines if not line.startswith("Alias for field number")]

    app.connect("autodoc-skip-member", is_skipped)
    app.connect("autodoc-process-docstring", drop_aliases)
