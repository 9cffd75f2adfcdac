"""The trees that the benchmarks run on. Nothing is downloaded."""

import ast
import random
import sysconfig
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch


class Tree(NamedTuple):
    """``edge_index`` runs from child to parent, sorted by parent.

    Parents are numbered before their children, so node 0 is the root.
    """

    edge_index: torch.Tensor
    tokens: torch.Tensor


VOCABULARY = 20_000


def make_tree(parents, tokens):
    """From each node's parent, the root's left out, in breadth-first order."""
    return Tree(torch.tensor([range(1, len(tokens)), parents]), torch.tensor(tokens))


@cache
def library_functions():
    """The standard library's functions of 30 to 1,000 syntax nodes."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    return [function for function in functions if 30 <= len(list(ast.walk(function))) <= 1000]


def syntax_trees(count, seed, names=False):
    """Python functions. A token is a node's type, with ``names`` also its name or value."""

    def token(node):
        own = (value for _, value in ast.iter_fields(node) if isinstance(value, str | int))
        return type(node), *(own if names else ())

    ids, trees = {}, []
    for function in random.Random(seed).sample(library_functions(), count):
        nodes, parents = [function], []
        for number, node in enumerate(nodes):
            for child in ast.iter_child_nodes(node):
                nodes.append(child)
                parents.append(number)
        trees.append(make_tree(parents, [ids.setdefault(token(node), len(ids)) for node in nodes]))
    return trees


def words(rng, count):
    """Tokens from 1 up, with Zipf's distribution, as words have."""
    return [int(VOCABULARY ** rng.random()) for _ in range(count)]


def binary_trees(count, seed, lengths=(5, 35)):
    """Random parses of sentences whose ``lengths`` lie in a range. Inner nodes have token 0."""
    rng, trees = random.Random(seed), []
    for _ in range(count):
        spans, parents = [rng.randint(*lengths)], []
        for number, span in enumerate(spans):
            if span > 1:
                # Sentences branch to the right more often than evenly.
                left = 1 if rng.random() < 0.4 else rng.randint(1, span - 1)
                spans += [left, span - left]
                parents += [number, number]
        tokens = [
            word * (span == 1) for span, word in zip(spans, words(rng, len(spans)), strict=True)
        ]
        trees.append(make_tree(parents, tokens))
    return trees


def one_tree(size, seed):
    """A binary tree of ``size`` nodes, or of one less if that is even."""
    return binary_trees(1, seed, lengths=((size + 1) // 2,) * 2)


def chains(count, seed, length=81):
    """Sequences of words."""
    rng = random.Random(seed)
    return [make_tree(range(length - 1), words(rng, length)) for _ in range(count)]


def one_chain(size, seed):
    return chains(1, seed, length=size)


def one_parent(size, seed):
    return [make_tree([0] * (size - 1), words(random.Random(seed), size))]


def lattices(count, seed, levels=10, width=20):
    """DAGs below one root, in which each node has four children on the next level."""
    rng, trees = random.Random(seed), []
    for _ in range(count):
        edges = [(child, 0) for child in range(1, width + 1)]
        for parent in range(1, (levels - 1) * width + 1):
            level, place = divmod(parent - 1, width)
            places = [place, *rng.sample([p for p in range(width) if p != place], 3)]
            edges += [((level + 1) * width + 1 + p, parent) for p in places]
        tokens = torch.tensor(words(rng, levels * width + 1))
        trees.append(Tree(torch.tensor(edges).t().contiguous(), tokens))
    return trees


def one_deep_dag(depth, seed):
    """Levels of one or two nodes, as in a residual network: half the nodes also skip a level.

    With more than two children a node on average, a Tree-LSTM's memory would grow with each level
    until it overflows.
    """
    rng, levels, edges = random.Random(seed), [range(1)], []
    for _ in range(depth - 1):
        levels.append(range(levels[-1].stop, levels[-1].stop + rng.randint(1, 2)))
    for number, (parents, children) in enumerate(pairwise(levels)):
        for place, parent in enumerate(parents):
            own = [children[place]] if len(parents) == len(children) else list(children)
            if number + 2 < depth and rng.random() < 0.5:
                own.append(rng.choice(levels[number + 2]))
            edges += [(child, parent) for child in own]
    return [Tree(torch.tensor(edges).t().contiguous(), torch.tensor(words(rng, levels[-1].stop)))]


# name -> (size, the maker of trees from a size and a seed). The targets are set on these five.
FIVE = {
    "32 syntax trees": (32, syntax_trees),
    "256 syntax trees": (256, syntax_trees),
    "25 binary trees": (25, binary_trees),
    "256 binary trees": (256, binary_trees),
    "100 chains of 81": (100, chains),
}


def joined(trees):
    """The edges of all trees as one graph, and its number of nodes."""
    sizes = torch.tensor([0] + [len(tree.tokens) for tree in trees]).cumsum(0)
    shifted = [tree.edge_index + start for tree, start in zip(trees, sizes, strict=False)]
    return torch.cat(shifted, dim=1), int(sizes[-1])


def neighbours(edge_index):
    """An A_c that joins each child to the next, both ways."""
    left = (edge_index[1, 1:] == edge_index[1, :-1]).nonzero().view(-1)
    return torch.stack([torch.cat([left, left + 1]), torch.cat([left + 1, left])])
