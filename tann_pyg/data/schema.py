"""The names of a neurotree's stores and attributes."""

NODE = "node"
LINK = "link"
CHILD_OF = (NODE, "child_of", NODE)
SIBLING = (LINK, "sibling", LINK)
FEEDS = "feeds"

DEGREE = "graph.degree"
"""The domain that the vertices of an unfolded graph have, unless no edge leaves them."""
ROLES = ("path.shell", "path.parents", "path.peers")
"""The domains that say where a copy of a vertex stands among the shortest paths from another."""
TARGET = "target:"
"""Begins the name of a node attribute that holds a task's targets."""
ORIGINS = {"line": 0, "vertex": -1}
"""The node attributes that say where a node came from, each with its value for nowhere."""
MASKS = ("train_mask", "val_mask", "test_mask")
"""The node attributes that split a graph's vertices. They are no input."""


def feeds(domain: str, owner: str = NODE) -> tuple[str, str, str]:
    """The edge type that says which node, or link, each payload row of ``domain`` belongs to."""
    return (domain, FEEDS, owner)
