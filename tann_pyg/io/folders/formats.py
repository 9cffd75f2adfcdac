"""The formats of samples: which a file has, and which converter reads it."""

import inspect
import re
from collections.abc import Callable, Container, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tann_pyg.convert.brackets import iter_brackets
from tann_pyg.convert.graphs.from_networkx import from_networkx
from tann_pyg.convert.json import from_json
from tann_pyg.convert.newick import iter_newick
from tann_pyg.convert.python.convert import from_python
from tann_pyg.convert.tree_sitter import EXTENSIONS, from_source
from tann_pyg.io.files import PYTHON, extension, read_text


class Kind(NamedTuple):
    """The formats that one converter reads."""

    converter: str
    """As a tree records it."""
    function: Callable[..., Any]
    noun: str


_PYTHON = Kind("from_python", from_python, "program")
_SOURCE = Kind("from_source", from_source, "program")
_GRAPH = Kind("from_networkx", from_networkx, "graph")
KINDS = {
    "python": _PYTHON,
    **{language: _SOURCE for language in EXTENSIONS.values() if language != "python"},
    "json": Kind("from_json", from_json, "document"),
    "brackets": Kind("from_brackets", iter_brackets, "tree"),
    "newick": Kind("from_newick", iter_newick, "tree"),
    **dict.fromkeys(("graphml", "gml", "gexf", "node-link"), _GRAPH),
}
FORMATS = {
    **dict.fromkeys(PYTHON, "python"),
    **EXTENSIONS,
    ".json": "json",
    **dict.fromkeys((".mrg", ".ptb", ".penn", ".psd"), "brackets"),
    **dict.fromkeys((".nwk", ".newick", ".nw", ".nhx", ".dnd", ".treefile"), "newick"),
    **dict.fromkeys((".tre", ".tree", ".trees"), "newick"),
    **{f".{name}": name for name in ("graphml", "gml", "gexf")},
}
TU = "read_folder"
"""What the trees of a TU folder record: only the reader knows what their columns stand for."""
FLAGS = {
    **{
        name: f"--{name}" for name in ("flow", "unfold", "height", "direction", "ordered", "target")
    },
    "names": "--no-names",
    "attributes": "--no-attributes",
    "labels": "--bracket-labels",
    "node_attrs": "--node-attr",
    "edge_attrs": "--edge-attr",
}
"""The command's flag for each of the converters' options."""

_AMBIGUOUS = (".txt", ".tre", ".tree", ".trees")
_BRACKETS = re.compile(r"^(\(\s*){1,2}[^\s(),:;]+(\s+[^\s,:)]|\()", re.ASCII | re.MULTILINE)
_OPENING = re.compile(rb"[\s\0\x80-\xff]*[(\[]")  # after any byte order mark
_COMMENT = re.compile(r"\[[^\[\]]*\]")
_CLADE = re.compile(r"\)[^\s(),:]*[,:]|,\(")  # a treebank has a space or a bracket there
_NAMES = {suffix[1:]: name for suffix, name in FORMATS.items()} | {name: name for name in KINDS}
_NAMES |= {"golang": "go", "pypy": "python", "cpython": "python", "nodejs": "javascript"}
_signature = cache(inspect.signature)
_NO_OPTIONS = {"source", "text", "graph", "language", "filename", "on_error"}


def format_of(file: Path, encoding: str, is_named: bool = False) -> str | None:
    """A file's format, by its extension. Both kinds of tree files share some, so these are opened,
    as is a file of an unknown type that the user has named."""
    found = FORMATS.get(extension(file))
    if (extension(file) in _AMBIGUOUS or (is_named and not found)) and file.is_file():
        try:
            with file.open("rb") as stream:
                if not _OPENING.match(stream.read(4096)):
                    return found
            # Under the wrong encoding, it is for the converter to say so.
            text = read_text(file, encoding, errors="ignore").replace("\0", "").strip()
        except OSError:
            return found
        bare = _COMMENT.sub("", text).strip()
        if bare.startswith("(") and (bare.endswith(";") or ");\n" in bare):
            return "newick"
        if text.startswith("(") and _BRACKETS.search(text) and not (found and _CLADE.search(bare)):
            return "brackets"
    return found


def format_named(name: Any) -> str | None:
    """The format that a name means, also with a version, as in ``Python 3`` or ``C++14 (GCC)``."""
    words = re.match(r"\.?(?:gnu )?([a-z+#.-]*)", str(name).strip().lower())
    return _NAMES.get(words[1].replace(".", "")) if words else None


def checked_format(name: Any, place: str = "") -> str:
    if (found := format_named(name)) is None:
        raise ValueError(
            f"{place}Unknown language or format {name!r:.40}. Choose from {', '.join(KINDS)}. "
            "Languages other than Python need the extra: pip install 'tann-pyg[code]'."
        )
    return found


def checked_formats(names: str | Iterable[str] | None) -> frozenset[str] | None:
    if names is None:
        return None
    names = [names] if isinstance(names, str) else list(names)
    return frozenset(KINDS if "all" in names else map(checked_format, names))


def formats_for(converters: Container[str]) -> list[str]:
    """The formats that these converters read."""
    return [name for name, kind in KINDS.items() if kind.converter in converters]


def noun_for(formats: Iterable[str]) -> str:
    nouns = {KINDS[name].noun for name in formats} or {"program"}
    return nouns.pop() if len(nouns) == 1 else "sample"


def options_for(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the options that a converter takes."""
    taken = _signature(function).parameters.keys() - _NO_OPTIONS if options else ()
    return {name: value for name, value in options.items() if name in taken}


def spelled(option: str) -> str:
    """A reader's option, as the command and as Python take it."""
    flag = (FLAGS | {"language": "--language", "formats": "--format"}).get(option)
    return f"{flag} ({option}= in Python)" if flag else f"{option}="
