"""Converters that make neurotrees. None needs fitted state."""

from tann_pyg.convert.brackets import from_brackets, iter_brackets
from tann_pyg.convert.graphs.from_networkx import from_networkx
from tann_pyg.convert.graphs.to_networkx import to_networkx
from tann_pyg.convert.json import from_json
from tann_pyg.convert.newick import from_newick, iter_newick
from tann_pyg.convert.python.convert import from_python
from tann_pyg.convert.text import FormatError
from tann_pyg.convert.tree_sitter import from_source

__all__ = [
    "FormatError",
    "from_brackets",
    "from_json",
    "from_networkx",
    "from_newick",
    "from_python",
    "from_source",
    "iter_brackets",
    "iter_newick",
    "to_networkx",
]
