"""Generated graphs and trees."""

from typing import NamedTuple

import numpy as np
import torch
from hypothesis import strategies as st

from tann_pyg import NeuroNode


class Dag(NamedTuple):
    num_nodes: int
    edges: list[tuple[int, int]]
    siblings: list[tuple[int, int]]

    @property
    def edge_index(self):
        return torch.tensor(self.edges, dtype=torch.long).view(-1, 2).t()

    @property
    def sibling_index(self):
        return torch.tensor(self.siblings, dtype=torch.long).view(-1, 2).t()


MAX_CHILDREN = 4

# Node 2 has two parents at different depths, 6 stands twice under 4, 3 is alone, and 7 is a second
# root. A_c is directed, has a diagonal entry, and is missing under 5.
TANGLE = Dag(
    9,
    [(6, 4), (2, 0), (4, 0), (2, 4), (5, 0), (6, 4), (1, 5), (8, 2), (1, 7), (8, 5)],
    [(0, 3), (1, 2), (2, 1), (5, 3), (4, 4), (4, 1), (3, 5)],
)
SMALL = [Dag(1, [], []), Dag(3, [], []), Dag(2, [(1, 0)], [(0, 0)])]


@st.composite
def dags(draw, max_nodes=8):
    """Shared and repeated children, forests and lone nodes, with nodes and edges in any order."""
    size = draw(st.integers(1, max_nodes))
    name = draw(st.permutations(range(size)))
    edges = [
        (name[child], name[parent])
        for parent in range(1, size)
        for child in draw(st.lists(st.integers(0, parent - 1), max_size=MAX_CHILDREN))
    ]
    edges = draw(st.permutations(edges))
    pairs = [(i, j) for i, a in enumerate(edges) for j, b in enumerate(edges) if a[1] == b[1]]
    siblings = draw(st.lists(st.sampled_from(pairs), unique=True, max_size=12)) if pairs else []
    return Dag(size, edges, siblings)


def random_dag(size, seed=0):
    """A large one, in which neighbouring children are joined by A_c."""
    rng = np.random.default_rng(seed)
    parents = np.arange(1, size).repeat(rng.integers(MAX_CHILDREN, size=size - 1))
    edges = list(zip(rng.integers(parents).tolist(), parents.tolist(), strict=True))
    pairs = [(e, e + 1) for e in range(len(edges) - 1) if parents[e] == parents[e + 1]]
    return Dag(size, edges, pairs + [pair[::-1] for pair in pairs])


def random_tree(seed, size=8, structure=True):
    """A DAG over so few values that equal subtrees, and nearly equal ones, are common.

    Which domains and edge attributes it has varies from seed to seed.
    """
    rng = np.random.default_rng(seed)
    payloads = [None, {"word": "a"}, {"word": "a"}, {"word": "b", "point": [0.0, 1.5]}]
    payloads += [{"point": [2.0, -1.0]}, {"count": 7}]

    def node(children):
        count, extras = len(children), {}
        if structure and count and rng.random() < 0.3:
            extras["adjacency"] = rng.choice([0, 1, 0.5], (count, count))
        if structure and count and rng.random() < 0.2:
            extras["edge_attr"] = rng.choice([1, 0.5], count)
        x = payloads[rng.integers(len(payloads))]
        return NeuroNode(x, children=children, ordered=rng.random() < 0.8, **extras)

    made, tops = [], []
    for _ in range(rng.integers(size)):
        children = [tops.pop() for _ in range(min(len(tops), rng.integers(3)))]
        if children and rng.random() < 0.2:
            children.append(made[rng.integers(len(made))])
        made.append(node(children))
        tops.append(made[-1])
    return node(tops).to_tree(y=torch.tensor([seed % 3]))


def forests(max_trees=5, **options):
    """Lists of trees, in which one tree may come twice."""
    seeds = st.lists(st.integers(0, 200), min_size=1, max_size=max_trees)
    return seeds.map(lambda seeds: [random_tree(seed, **options) for seed in seeds])
