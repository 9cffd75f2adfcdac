"""The names of a neurotree's stores."""

NODE = "node"
LINK = "link"
CHILD_OF = (NODE, "child_of", NODE)
SIBLING = (LINK, "sibling", LINK)
FEEDS = "feeds"


def feeds(domain: str) -> tuple[str, str, str]:
    """The edge type that says which node each payload row of ``domain`` belongs to."""
    return (domain, FEEDS, NODE)
