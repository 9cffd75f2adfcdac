"""Which files of a folder are its samples, and which only lie among them."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from tann_pyg.io.entries import Entry
from tann_pyg.io.formats import KINDS, Kind, formats_for

_PYTHON, _JSON = KINDS["python"], KINDS["json"]


def choose_formats(entries: Iterable[Entry]) -> frozenset[str]:
    """The main kind of file, and those that are too common or too evenly spread to be strays.

    A kind that can tell labels apart comes first; then Python, any kind but JSON, and the count.
    JSON beside programs is their settings or their metadata, however much of it there is.
    """
    sizes = Counter[Kind]()
    labels = defaultdict(set)
    for entry in entries:
        if entry.format is not None:
            sizes[KINDS[entry.format]] += 1
            labels[KINDS[entry.format]].add(entry.label)
    if not sizes:
        return frozenset()

    def is_spread(kind: Kind) -> bool:
        return len(labels[kind]) > 1 or labels[kind] == {None}

    def rank(kind: Kind) -> tuple[bool, bool, int, bool]:
        spread = is_spread(kind)
        return spread and kind == _PYTHON, spread and kind != _JSON, sizes[kind], kind == _PYTHON

    main = max(sizes, key=rank)
    chosen = [
        kind
        for kind in sizes
        if 2 * sizes[kind] > sizes[main] or (len(labels[main]) > 1 and labels[kind] >= labels[main])
    ]
    is_code = main.noun == "program"
    return frozenset(
        formats_for([kind.converter for kind in chosen if kind != _JSON or not is_code])
    )
