"""What the converters of text share: a tree from its parents, and an error with its place."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tann_pyg.data import NeuroTree, StringTable, label_id
from tann_pyg.data.arrays import Array, ranks
from tann_pyg.data.payloads import as_numbers

Rows = Sequence[int] | Array


class FormatError(SyntaxError, ValueError):
    """Malformed JSON, brackets or Newick. ``filename``, ``lineno`` and ``offset`` say where."""

    def __str__(self) -> str:
        place = f", line {self.lineno}, column {self.offset}" if self.lineno else ""
        return f"{self.filename}{place}: {self.msg}"


def error_at(message: str, text: str, index: int, filename: str) -> FormatError:
    """The error for the character ``text[index]``."""
    return FormatError(message, place_of(text, index, filename))


def place_of(text: str, index: int, filename: str) -> tuple[str, int, int, str | None]:
    """File, line and column as ``SyntaxError`` takes them, and the line if it is fit to print."""
    start = text.rfind("\n", 0, index) + 1
    line = text[start : start + 200].partition("\n")[0]
    shown = line if len(line) < 200 and line.expandtabs().isprintable() else None
    return str(filename), text.count("\n", 0, index) + 1, index - start + 1, shown


def as_text(text: str | bytes, filename: str, lenient: bool = False) -> str:
    """``text`` with no byte order mark, and with ``\\n`` for every line end. Bytes are UTF-8.

    With ``lenient``, any other byte becomes its escape, and a stray null byte a space.
    """
    if isinstance(text, bytes | bytearray | memoryview):
        try:
            text = str(text, "utf-8", "backslashreplace" if lenient else "strict")
        except UnicodeDecodeError as error:
            before = as_text(error.object[: error.start], filename)
            message = "This is not UTF-8 text. Save the file as UTF-8."
            raise error_at(message, before, len(before), filename) from None
    if not isinstance(text, str):
        raise TypeError(
            f"Expected the text as str or bytes, not {type(text).__name__}. "
            "For a file, pass path.read_bytes()."
        )
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\0") > lenient * len(text) / 20:
        message = "A null byte: the file is binary, or UTF-16. Save text as UTF-8."
        raise error_at(message, text, text.index("\0"), filename)
    return text.replace("\0", " ")


def build_tree(
    parents: Rows,
    tokens: Mapping[str, tuple[Sequence[str], Rows]],
    converter: str,
    *,
    ordered: bool | Array = True,
    numbers: Mapping[str, tuple[Tensor, Rows]] | None = None,
    node_attrs: Mapping[str, Tensor] | None = None,
    texts: Iterable[str] = (),
) -> NeuroTree:
    """The tree whose root is node 0, and in which siblings stand in the order of their numbers.

    Args:
        parents: The parent of nodes 1, 2 and so on.
        tokens: For each domain of text, the texts and the node of each.
        converter: How the tree was made.
        ordered: Whether the order of children means something: for all nodes, or for each.
        numbers: For each domain of measurements, the rows and the node of each.
        node_attrs: Attributes of the nodes that are no input.
        texts: What else the string table should hold.
    """
    parent = np.asarray(parents, dtype=np.int64)
    position = ranks(parent) * (ordered[parent] if isinstance(ordered, np.ndarray) else ordered)
    payloads = {
        domain: (integers(list(map(label_id, labels))), integers(owners))
        for domain, (labels, owners) in tokens.items()
    }
    payloads |= {domain: (x, integers(owners)) for domain, (x, owners) in (numbers or {}).items()}
    return NeuroTree.assemble(
        len(parent) + 1,
        integers([np.arange(1, len(parent) + 1), parent]),
        integers(position),
        payloads,
        node_attrs=node_attrs,
        strings=StringTable(dict.fromkeys(chain(texts, *(own for own, _ in tokens.values())))),
        converter=converter,
    )


def integers(values: Any) -> Tensor:
    """``values`` as an int64 tensor, sooner than ``torch.tensor`` makes one."""
    return torch.from_numpy(np.array(values, dtype=np.int64))


def only_tree(
    found: Iterator[tuple[int, int, NeuroTree]], text: str, filename: str, many: str
) -> NeuroTree:
    """The one tree that was ``found``, after its index and line. ``many`` reads several."""
    first, second = next(found, None), next(found, None)
    if first is None:
        raise error_at("The text holds no tree.", text, 0, filename)
    if second is not None:
        message = f"The text holds several trees; the second starts here. Read them with {many}."
        raise error_at(message, text, second[0], filename)
    return first[2]


def set_target(tree: NeuroTree, value: Any) -> None:
    """Make ``value`` the tree's ``y``: a string as it is, and numbers as a tensor of one row."""
    tree.y = value if isinstance(value, str) else as_numbers([value], "The target")
