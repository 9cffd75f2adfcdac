"""The attributes that a converter's options name, and the rule for one that no graph has."""

from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

from tann_pyg.convert.graphs.attributes import edge_domain, node_domain
from tann_pyg.data import NeuroTree

if TYPE_CHECKING:
    import networkx as nx

Names = set[tuple[str, Any]]
"""Pairs of an option and an attribute that it could name. Those of several graphs join by ``|``."""

_OWNERS = {"target": "itself or its nodes", "node_attrs": "its nodes", "edge_attrs": "its edges"}


def checked_names(option: str, names: Any) -> tuple[Any, ...] | None:
    """The attributes that an option lists, as a converter records them."""
    if names is None:
        return None
    if isinstance(names, str):
        return (str(names),)
    if not isinstance(names, Iterable):
        raise TypeError(f"{option} must be a list of attributes' names, not {names!r:.40}.")
    return tuple(sorted({checked_name(option, name) for name in names}, key=repr))


def checked_name(option: str, name: Any) -> Any:
    """An attribute's name, as a converter records it."""
    if not isinstance(name, str | Integral):
        raise TypeError(f"{option} names attributes by strings or integers, not by {name!r:.40}.")
    return str(name) if isinstance(name, str) else int(name)


def check_names(
    options: Mapping[str, Any], met: Names, *, whole: bool = True, spell: Callable[[str], str] = str
) -> None:
    """Raise if an option names an attribute by mistake, which could leave a label in the input.

    One graph may lack an attribute, unless it has one of the same letters. All graphs may not.

    Args:
        options: Those of ``from_networkx``; any others are ignored.
        met: From ``graph_names`` or ``batch_names``.
        whole: Whether ``met`` is that of a whole data set.
        spell: An option as the user wrote it.
    """
    for option, owner in _OWNERS.items():
        names = _listed(options, option)
        for name in (name for name in names if (option, name) not in met):
            others = sorted((key for at, key in met if at == option and key not in names), key=str)
            start = f"{spell(option)} names {name!r}"
            if alike := [key for key in others if _same_letters(key, name)]:
                raise ValueError(f"{start}, but the graph's attribute is {alike[0]!r}.")
            if whole:
                rest = f" They have {others!r:.200}." if others else ""
                raise ValueError(f"{start}, which no graph has on {owner}.{rest}")


def graph_names(graph: "nx.Graph") -> Names:
    """What the options could name in this graph."""
    edges = set().union(*(values for *_, values in graph.edges(data=True)))
    return names_among(graph.graph, set().union(*graph._node.values()), edges)


def names_among(own: Collection[Any], nodes: Collection[Any], edges: Collection[Any]) -> Names:
    """The same, from the attributes that the graph itself, its nodes and its edges have."""
    found = {"target": [*own, *nodes], "node_attrs": nodes, "edge_attrs": edges}
    return {(option, key) for option, keys in found.items() for key in keys}


def batch_names(batch: NeuroTree, options: Mapping[str, Any]) -> Names:
    """The same for trees that ``from_networkx`` made with ``options``, as far as they show it."""
    domains = batch.domain_names + batch.link_domain_names
    met: Names = {("target", name) for name in batch.domain_names if node_domain(name) == name}
    y = batch.own_store().get("y")
    if batch.task_names or any(each is not None for each in (y if isinstance(y, list) else [y])):
        met.add(("target", options.get("target")))
    for option, domain_of in (("node_attrs", node_domain), ("edge_attrs", edge_domain)):
        met |= {(option, name) for name in _listed(options, option) if domain_of(name) in domains}
    return met


def _listed(options: Mapping[str, Any], option: str) -> tuple[Any, ...]:
    given = options.get(option)
    return checked_names(option, [given] if isinstance(given, Integral) else given) or ()


def _same_letters(first: Any, second: Any) -> bool:
    letters = sorted(str(first).casefold())
    return len(letters) > 2 and letters == sorted(str(second).casefold())
