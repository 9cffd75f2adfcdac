"""The converters and the transforms that make trees, beside what a user would run otherwise.

A peer's parser is followed by the plain walk that gives an ``edge_index``. It makes no ids of the
labels, which ours does as well.
"""

import ast
import inspect
import io
import json
import random
import shlex
import textwrap
from collections import defaultdict
from functools import partial
from operator import attrgetter

import networkx as nx
import torch
from torch_geometric import utils as pyg
from torch_geometric.data import Data

import tann_pyg as tp
from examples.benchmarks.suite.case import Case
from tann_pyg.transforms import MergeSubtrees, ToNeuroTree

# The parent of node n, which is numbered before it. Peers recurse, so "deep" stops at 100 levels.
SHAPES = {
    "random": lambda n, rng: rng.randrange(n),
    "deep": lambda n, rng: n - 1 if n % 100 else 0,
    "chain": lambda n, rng: n - 1,
    "wide": lambda n, rng: 0,
    "binary": lambda n, rng: (n - 1) // 2,
}
# What each node, and each edge, is given.
ATTRIBUTES = {
    "no attributes": (lambda rng: {}, lambda rng: {}),
    "text and numbers": (
        lambda rng: {"kind": rng.choice("abcde"), "size": rng.random(), "rank": rng.randrange(9)},
        lambda rng: {"weight": rng.random()},
    ),
    "lists": (lambda rng: {"x": [rng.random() for _ in range(16)]}, lambda rng: {}),
    "tensors": (lambda rng: {"x": torch.rand(16)}, lambda rng: {}),
}
PYTHON = """\
def search{0}(items, wanted):
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        if items[middle] < wanted + {0}:
            low = middle + 1
        else:
            high = middle
    return low
"""
C = """\
int search{0}(int *items, int size, int wanted) {{
    int low = 0, high = size;
    while (low < high) {{
        int middle = (low + high) / 2;
        if (items[middle] < wanted + {0}) low = middle + 1; else high = middle;
    }}
    return low;
}}
"""


def each(function, inputs, **options):
    return lambda: [function(item, **options) for item in inputs]


def links(shape, size, seed=0):
    """Pairs of a parent and a child."""
    rng = random.Random(seed)
    return [(SHAPES[shape](node, rng), node) for node in range(1, size)]


def folded(shape, size, make, seed=0):
    """``make(node, its children's results)``, from the leaves up to the root."""
    below = defaultdict(list)
    for parent, node in reversed(links(shape, size, seed)):
        below[parent].append(make(node, below.pop(node, [])))
    return make(0, below[0])


def walk(root, children):
    """The ``edge_index`` below ``root``."""
    nodes, parents = [root], []
    for number, node in enumerate(nodes):
        for child in children(node):
            nodes.append(child)
            parents.append(number)
    return torch.tensor([range(1, len(nodes)), parents])


def cases(group, prepare, small, shapes, size):
    """Many trees of ``small`` nodes, and one large tree of each shape."""

    def many(count):
        return prepare([("random", small, seed) for seed in range(count)])

    def one(shape, size):
        return prepare([(shape, size, 0)])

    return [
        Case(group, f"trees of {small} nodes", 100, many),
        *(Case(group, f"one {shape} tree", size, partial(one, shape)) for shape in shapes),
    ]


# Programs


def nested_loops(depth):
    lines = [f"{' ' * level}for i{level} in range(n):\n" for level in range(depth)]
    return "".join(lines) + f"{' ' * depth}total += i0\n"


PROGRAMS = {
    "short functions": (100, lambda size: [PYTHON.format(n) for n in range(size)]),
    "library modules": (2, lambda size: [*map(inspect.getsource, (shlex, textwrap))] * (size // 2)),
    "one wide module": (100, lambda size: ["".join(map(PYTHON.format, range(size)))]),
    "deep sums": (5, lambda size: ["y = " + " + ".join(["x"] * 200)] * size),
    "one shared value": (500, lambda size: ["x = f()\n" + "g(x, x)\n" * size]),
    "nested loops": (9, lambda size: [nested_loops(size)] * 10),
}


def python(sources, flow, size):
    texts = sources(size)
    return {
        "from_python": each(tp.from_python, texts, flow=flow),
        "(ast.parse and a walk)": each(lambda t: walk(ast.parse(t), ast.iter_child_nodes), texts),
    }


def source(sources, size):
    import tree_sitter
    import tree_sitter_c

    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_c.language()))
    texts, children = [text.encode() for text in sources(size)], attrgetter("children")
    return {
        "from_source": each(tp.from_source, texts, language="c"),
        "(tree-sitter and a walk)": each(
            lambda text: walk(parser.parse(text).root_node, children), texts
        ),
    }


SOURCES = {
    "short functions": (100, lambda size: [C.format(n) for n in range(size)]),
    "one wide file": (100, lambda size: ["".join(map(C.format, range(size)))]),
    "one deep sum": (2000, lambda size: [f"int y = {' + '.join(['x'] * size)};"]),
}


# Trees as text


def documents(trees):
    def value(node, below):
        if not below:
            return (f"text{node % 50}", node / 8, node, None)[node % 4]
        return below if node % 2 else {f"key{place}": item for place, item in enumerate(below)}

    def children(item):
        return item.values() if type(item) is dict else item if type(item) is list else ()

    texts = [json.dumps(folded(shape, size, value, seed)) for shape, size, seed in trees]
    return {
        "from_json": each(tp.from_json, texts),
        "(json.loads and a walk)": each(lambda text: walk(json.loads(text), children), texts),
    }


def brackets(trees):
    from nltk import Tree

    def phrase(node, below):
        return f"(P{node % 20} {' '.join(below) or f'word{node % 1000}'})"

    def children(node):
        return () if type(node[0]) is str else node

    texts = [folded(shape, size, phrase, seed) for shape, size, seed in trees]
    return {
        "from_brackets": each(tp.from_brackets, texts),
        "NLTK": each(lambda text: walk(Tree.fromstring(text), children), texts),
    }


def newicks(trees):
    import newick
    from Bio import Phylo

    def clade(node, below):
        return f"({','.join(below)}):{node % 97 / 64}" if below else f"t{node}:{node % 89 / 64}"

    texts = [folded(shape, size, clade, seed) + ";" for shape, size, seed in trees]
    clades, descendants = attrgetter("clades"), attrgetter("descendants")
    return {
        "from_newick": each(tp.from_newick, texts),
        "Biopython": each(lambda t: walk(Phylo.read(io.StringIO(t), "newick").root, clades), texts),
        "newick": each(lambda text: walk(newick.loads(text)[0], descendants), texts),
    }


# Graphs


def hierarchy(attributes, shape, size, seed):
    """Its nodes are shuffled, so that it must be searched for cycles."""
    (of_node, of_edge), rng = ATTRIBUTES[attributes], random.Random(seed)
    edges = links("random" if shape == "shared" else shape, size, seed)
    edges += links("random", size, seed + 1) if shape == "shared" else []
    graph = nx.DiGraph()
    graph.add_nodes_from((f"n{node}", of_node(rng)) for node in rng.sample(range(size), size))
    graph.add_edges_from((f"n{parent}", f"n{child}", of_edge(rng)) for parent, child in edges)
    return graph


def importing(attributes, trees):
    graphs = [hierarchy(attributes, *tree) for tree in trees]
    return {"from_networkx": each(tp.from_networkx, graphs), "PyG": each(pyg.from_networkx, graphs)}


def exporting(trees):
    graphs = [hierarchy("text and numbers", *tree) for tree in trees]
    names = {"node_attrs": ["kind", "size", "rank"], "edge_attrs": ["weight"]}
    return {
        "to_networkx": each(tp.to_networkx, list(map(tp.from_networkx, graphs))),
        "PyG": each(pyg.to_networkx, list(map(pyg.from_networkx, graphs)), **names),
    }


def unfolding(unfold, trees):
    """A tree with a few more edges is like a molecule. With no ``unfold`` it is a hierarchy."""
    graphs = []
    for shape, size, seed in trees:
        index = torch.tensor(links(shape, size, seed) + links("random", size, seed + 1)[::8]).t()
        index = pyg.to_undirected(index) if unfold else index
        graphs.append(Data(torch.eye(8)[torch.arange(size) % 8], index))
    ours = each(ToNeuroTree(unfold, 3 if unfold in ("paths", "layers") else None), graphs)
    if unfold != "paths":
        return {"ToNeuroTree": ours, "(to_heterogeneous)": each(Data.to_heterogeneous, graphs)}

    def paths(data):
        graph = pyg.to_networkx(data)
        return [nx.predecessor(graph, vertex, cutoff=3) for vertex in graph]

    return {"ToNeuroTree": ours, "(networkx's shortest paths)": each(paths, graphs)}


# Trees by hand


def roots(trees):
    def node(number, below):
        return tp.NeuroNode(f"token{number % 2}", "token", below)

    return [folded(shape, size, node, seed) for shape, size, seed in trees]


def building(trees):
    nodes = roots(trees)
    return {
        "to_tree": each(tp.NeuroNode.to_tree, nodes),
        "(a walk)": each(walk, nodes, children=attrgetter("children")),
    }


def merging(trees):
    def label(tree):
        """Children are numbered first, so one pass numbers the distinct subtrees."""
        keys = [[token] for token in tree["token"].x.tolist()]
        labels, known = [], {}
        for child, parent in zip(*tree["child_of"].edge_index.tolist(), strict=True):
            keys[parent].append(child)
        for token, *below in keys:
            labels.append(known.setdefault((token, *map(labels.__getitem__, below)), len(known)))
        return torch.tensor(labels)

    made = [root.to_tree() for root in roots(trees)]
    return {"MergeSubtrees": each(MergeSubtrees(), made), "(numbering them)": each(label, made)}


TREES = ("random", "deep", "wide")
CASES = [
    *(
        Case("from_python" + ", flow" * flow, name, size, partial(python, sources, flow))
        for flow in (False, True)
        for name, (size, sources) in PROGRAMS.items()
    ),
    *(Case("from_source", name, size, partial(source, of)) for name, (size, of) in SOURCES.items()),
    *cases("from_json", documents, 40, TREES, 10_000),
    *cases("from_brackets", brackets, 40, TREES, 10_000),
    *cases("from_newick", newicks, 40, TREES, 5000),
    *(
        case
        for name in ATTRIBUTES
        for case in cases(
            f"from_networkx, {name}",
            partial(importing, name),
            10,
            ("random", "chain", "wide", "shared") if name == "text and numbers" else ("random",),
            3000,
        )
    ),
    *cases("to_networkx", exporting, 10, ("chain", "wide", "shared"), 3000),
    *cases("ToNeuroTree, kept", partial(unfolding, None), 30, ("chain", "wide"), 10_000),
    *cases("ToNeuroTree, paths", partial(unfolding, "paths"), 30, ("random", "chain"), 1000),
    *cases("ToNeuroTree, layers", partial(unfolding, "layers"), 30, ("chain", "wide"), 10_000),
    *cases("ToNeuroTree, siblings", partial(unfolding, "siblings"), 30, ("wide",), 10_000),
    *cases("NeuroNode.to_tree", building, 40, ("binary", "chain", "wide"), 3000),
    *cases("MergeSubtrees", merging, 40, ("binary", "chain", "wide"), 3000),
]
