"""The converters beside what a user would run otherwise.

from_networkx meets PyG's function of that name on random hierarchies. from_python meets
ast.parse plus one ast.walk on some modules of the standard library.
"""

import argparse
import ast
import inspect
import json.decoder
import random
import shlex
import textwrap
from functools import partial

import networkx as nx
import torch
from timing import print_header, print_row, race
from torch_geometric.utils import from_networkx as pyg_from_networkx

from tann_pyg import from_networkx, from_python

# What each node, and each edge, is given.
ATTRIBUTES = {
    "none": (lambda rng: {}, lambda rng: {}),
    "text and numbers": (
        lambda rng: {"kind": rng.choice("abcde"), "size": rng.random(), "rank": rng.randrange(9)},
        lambda rng: {"weight": rng.random()},
    ),
    "16 floats in a list": (lambda rng: {"x": [rng.random() for _ in range(16)]}, lambda rng: {}),
    "16 floats in a tensor": (lambda rng: {"x": torch.rand(16)}, lambda rng: {}),
}


def hierarchy(size, of_node, of_edge):
    """A random tree with its nodes shuffled, so that it must be searched for cycles."""
    rng = random.Random(0)
    graph = nx.DiGraph()
    graph.add_nodes_from((f"n{node}", of_node(rng)) for node in rng.sample(range(size), size))
    graph.add_edges_from((f"n{rng.randrange(n)}", f"n{n}", of_edge(rng)) for n in range(1, size))
    return graph


def networkx_table(sizes, seconds):
    print_header("nodes", "attributes", "from_networkx, ms", "PyG's, ms", "times as fast")
    for size in sizes:
        for name, makers in ATTRIBUTES.items():
            graph = hierarchy(size, *makers)
            contenders = {"ours": from_networkx, "PyG": pyg_from_networkx}
            ours, pyg = race(
                {k: partial(f, graph) for k, f in contenders.items()}, seconds
            ).values()
            print_row(f"{size:,}", name, f"{ours:.3f}", f"{pyg:.3f}", f"{pyg / ours:.1f}")


def python_table(seconds):
    sources = [inspect.getsource(module) for module in (argparse, json.decoder, shlex, textwrap)]
    contenders = {
        "ast.parse and ast.walk": lambda: [list(ast.walk(ast.parse(s))) for s in sources],
        "from_python": lambda: [from_python(s) for s in sources],
        "from_python, flow=True": lambda: [from_python(s, flow=True) for s in sources],
    }
    times = race(contenders, seconds)
    print_header(f"{sum(s.count(chr(10)) for s in sources):,} lines", "ms", "relative cost")
    for name, taken in times.items():
        print_row(name, f"{taken:.1f}", f"{taken / times['ast.parse and ast.walk']:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 20, 100, 20_000])
    parser.add_argument("--seconds", type=float, default=1.0, help="for each contender in a row")
    args = parser.parse_args()
    python_table(args.seconds)
    networkx_table(args.sizes, args.seconds)


if __name__ == "__main__":
    main()
