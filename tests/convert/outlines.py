"""A converted tree as plain values, read back through its public stores."""


def nodes_of(tree):
    """For each node, a dictionary of its payloads by domain, with its ``children``."""
    nodes = [{"children": []} for _ in range(tree["node"].num_nodes)]
    for domain in tree.domain_names:
        x, owners = tree.payload(domain)
        for value, owner in zip(x.tolist(), owners.tolist(), strict=True):
            value = value if x.is_floating_point() else tree.strings[value]
            known = nodes[owner].get(domain)
            nodes[owner][domain] = value if known is None else f"{known} {value}"
    for child, parent in tree["node", "child_of", "node"].edge_index.T.tolist():
        nodes[parent]["children"].append(child)
    return nodes


def outline(tree, *domains):
    """Each node as its payloads in ``domains`` (``None`` if it has none), then its children."""
    nodes = nodes_of(tree)

    def below(node):
        return (*map(node.get, domains), *(below(nodes[child]) for child in node["children"]))

    return below(nodes[0])


def texts(tree, domain):
    return [tree.strings[label] for label in tree.payload(domain)[0].tolist()]


def check_place(error, text):
    """The error names a place that ``text`` has."""
    if "stands twice" in error.msg:  # which names the key instead
        return
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    assert isinstance(error, ValueError)
    assert 1 <= error.offset <= len(lines[error.lineno - 1]) + 1
    assert f"line {error.lineno}, column {error.offset}" in str(error)
