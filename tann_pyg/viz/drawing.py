"""One entry point for trees and tries."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from tann_pyg.data import NeuroNode, NeuroTree
from tann_pyg.utils.archive import FilePath
from tann_pyg.utils.text import legible
from tann_pyg.viz.picture import Picture
from tann_pyg.viz.trees import draw_tree

_TREE_BOXES, _TRIE_BOXES = 60, 31
_MOST_BOXES = 1000  # Graphviz takes minutes for many more


def draw(
    subject: Any,
    path: FilePath | None = None,
    *,
    scores: Any = None,
    keys: Sequence[Any] | None = None,
    sample: Any = None,
    data: Any = None,
    y: Any = None,
    feature_names: Sequence[str] | None = None,
    max_nodes: int | None = None,
    title: str | None = None,
) -> Picture:
    """Draw a neurotree or a trie.

    Args:
        subject: A ``NeuroTree``, a batch, a ``NeuroNode`` or a ``TreeExplanation``; or a ``Trie``,
            a fitted ``TrieRouter`` or a fitted trie estimator.
        path: Where to save the picture, as ``.svg`` or ``.png``.
        scores: ``[N]``, to shade a tree's nodes. The highest are never folded.
        keys: The name of each vertex of an unfolded graph, in place of its number.
        sample: The row, key or graph whose path through a trie is lit. For a ``Trie``, its node.
        data: Samples to count in a trie's leaves. An estimator knows its training samples.
        y: The labels or values of ``data``.
        feature_names: The names in a trie's splits.
        max_nodes: More nodes than this are folded: by default 60 of a tree, or 31 of a trie.
        title: Replaces the heading.
    """
    if max_nodes is not None and not (
        isinstance(max_nodes, Integral) and 1 <= max_nodes <= _MOST_BOXES
    ):
        raise ValueError(f"max_nodes must be from 1 to {_MOST_BOXES}, not {max_nodes!r}.")
    if isinstance(subject, NeuroNode):
        subject = subject.to_tree()
    elif isinstance(getattr(subject, "tree", None), NeuroTree) and hasattr(subject, "scores"):
        title = title or str(subject).partition("\n")[0]
        keys = subject.keys if keys is None else keys
        subject, scores = subject.tree, subject.scores if scores is None else scores
    title = title and legible(title, 100)

    if isinstance(subject, NeuroTree):
        if any(each is not None for each in (sample, data, y, feature_names)):
            raise TypeError("sample, data, y and feature_names are for a trie, not a neurotree.")
        picture = draw_tree(subject, scores, max_nodes or _TREE_BOXES, title, keys)
    else:
        # These import scikit-learn, for which a tree need not wait.
        from tann_pyg.viz.trie_contents import contents_of
        from tann_pyg.viz.tries import draw_trie

        contents = contents_of(subject, sample, data, y, feature_names)
        if scores is not None or keys is not None:
            raise TypeError("scores and keys are for a neurotree. To light a path, pass sample=.")
        picture = draw_trie(contents, max_nodes or _TRIE_BOXES, title)
    return picture if path is None else picture.save(path)
