"""Sphinx's settings, for `make docs`. The build needs no network."""

import inspect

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
autodoc_typehints = "signature"
maximum_signature_line_length = 100


def setup(app):
    listed = set()

    def is_skipped(app, scope, name, member, skip, options):
        """List a name under the first package that exports it, and a class's own methods only."""
        if scope == "module":
            if skip or name in listed:
                return True
            listed.add(name)
            return False
        function = getattr(member, "fget", member)
        if inspect.isroutine(function) and not name.startswith("_"):
            return not (getattr(function, "__module__", None) or "").startswith("tann_pyg")
        return skip

    app.connect("autodoc-skip-member", is_skipped)
