import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric import EdgeIndex
from torch_geometric.data import InMemoryDataset

from tann_pyg import NeuroTree, NeuroTreeDataset
from tann_pyg.data import find_roots
from tests.helpers import CHILD_OF, SIBLING, assert_same_tree, chain, edges, texts, word
from tests.strategies import dags, random_tree


def test_from_edge_index_orders_children_as_their_columns_are():
    edge_index = edges((3, 0), (2, 1), (1, 0))
    tree = NeuroTree.from_edge_index(edge_index, {"word": list("abcd"), "size": torch.ones(4, 2)})
    assert tree["link"].position.tolist() == [0, 0, 1]
    assert texts(tree, "word") == list("abcd")
    assert tree["node"].num_nodes == 4
    assert NeuroTree.from_edge_index(edge_index, ordered=False)["link"].position.tolist() == [0] * 3


@pytest.mark.parametrize(
    "convert", [torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.int, EdgeIndex]
)
@pytest.mark.parametrize("length", [1, 3])
def test_from_edge_index_takes_any_kind_of_index(convert, length):
    expected = NeuroTree.from_edge_index(chain(length))
    assert_same_tree(NeuroTree.from_edge_index(convert(chain(length))), expected)


def test_a_forest_gets_an_empty_root_with_unordered_children():
    tree = NeuroTree.from_edge_index(edges((0, 1)), {"word": list("abc")}, edge_attr=[0.5])
    assert tree[CHILD_OF].edge_index.t().tolist() == [[0, 1], [1, 3], [2, 3]]
    assert tree["link"].position.tolist() == [0, 0, 0]
    assert tree["link"].x.tolist() == [0.5, 1, 1]
    assert tree.payload("word")[1].tolist() == [0, 1, 2]


@given(dags())
def test_any_dag_becomes_a_tree_with_one_root(dag):
    tree = NeuroTree.from_edge_index(
        dag.edge_index, num_nodes=dag.num_nodes, sibling_index=dag.sibling_index
    )
    edge_index = tree[CHILD_OF].edge_index
    assert len(find_roots(edge_index, tree["node"].num_nodes)) == 1
    assert torch.equal(edge_index[:, : len(dag.edges)], dag.edge_index)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"edge_index": edges((0, 1), (1, 2), (2, 1))}, "cycle.*1 -> 2 -> 1"),
        ({"edge_index": edges((0, 3))}, "out of range: there are 3 nodes"),
        ({"edge_index": edges((0, -1))}, "-1.*out of range"),
        ({"edge_index": [0, 1]}, r"shape \[2, E\]"),
        ({"domains": {"word": list("abc"), "size": [1.0]}}, "'size'.*each of the 3 nodes"),
        ({"domains": {"size": torch.tensor(1.0)}}, "'size'.*a row for each"),
        ({"domains": {"word": []}, "edge_index": edges()}, "at least one node"),
        ({"edge_attr": torch.ones(3)}, "each of the 2 child edges"),
        ({"sibling_index": edges((0, 1))}, "child of node 1 to a child of node 2"),
        ({"sibling_index": edges((0, 2))}, "out of range: there are 2 child edges"),
        ({"sibling_attr": torch.ones(2)}, "each of the 0 sibling edges"),
    ],
)
def test_bad_arguments_are_named(given, message):
    with pytest.raises(ValueError, match=message):
        NeuroTree.from_edge_index(**{"edge_index": chain(3), "domains": {"x": [1, 2, 3]}, **given})


def small_tree():
    """Nodes a b p c q; links a-p, b-p, p-q, c-q."""
    inner = word("p", word("a"), word("b"), adjacency=[[0, 2], [0, 0]], edge_attr=[5, 6])
    return word("q", inner, word("c"), adjacency=[[0, 0], [3, 0]], edge_attr=[7, 8]).to_tree()


@pytest.mark.parametrize(
    ("key", "name", "value", "message"),
    [
        (CHILD_OF, "edge_index", edges((0, 2), (1, 2), (2, 4), (4, 4)), "4 -> 4"),
        (CHILD_OF, "edge_index", edges((0, 2), (1, 2), (2, 4)), "each of the 3 child edges"),
        (CHILD_OF, "edge_index", None, "lacks.*edge_index"),
        (SIBLING, "edge_index", edges((0, 1), (1, 2)), "children of one parent"),
        (SIBLING, "edge_attr", torch.tensor([1, torch.nan]), "sibling_attr holds NaN"),
        ("link", "position", torch.tensor([0, 1, 0, -1]), "negative"),
        ("link", "position", torch.tensor([0, 1, 0, 0.5]), "position must.*integer"),
        ("word", "x", torch.arange(2), "out of range: there are 2 payload rows"),
        ("word", "x", None, "'word' has no payload"),
    ],
)
def test_validate_finds_a_bad_edit(key, name, value, message):
    tree = small_tree()
    assert tree.validate()
    tree[key][name] = value
    with pytest.raises(ValueError, match=message):
        tree.validate()
    with pytest.warns(UserWarning, match=message):
        assert not tree.validate(raise_on_error=False)
    with pytest.raises(ValueError, match=f"Tree 1: .*{message}"):
        NeuroTreeDataset([small_tree(), tree])


def test_an_unknown_domain_is_named_and_not_created():
    tree = small_tree()
    with pytest.raises(ValueError, match=r"Unknown domain 'image'.*\['word'\]"):
        tree.payload("image")
    assert "image" not in tree.node_types


def test_a_store_that_was_created_by_reading_it_does_no_harm():
    tree = small_tree()
    assert len(tree["typo"]) == len(tree["typo", "feeds", "node"]) == 0
    assert tree.validate()
    assert tree.domain_names == NeuroTreeDataset([tree]).domain_names == ["word"]


def described(tree):
    """Links and A_c, by the numbers that the nodes were built with."""
    ends = tree["node"].n_id[tree[CHILD_OF].edge_index].t().tolist()
    weights = tree["link"].get("x", torch.ones(len(ends))).tolist()
    links = [
        (*end, *rest)
        for end, *rest in zip(ends, tree["link"].position.tolist(), weights, strict=True)
    ]
    pairs = tree[SIBLING].edge_index.t().tolist()
    values = tree[SIBLING].get("edge_attr", torch.ones(len(pairs))).tolist()
    payloads = [
        (domain, tree["node"].n_id[node].item(), row.tolist())
        for domain in tree.domain_names
        for row, node in zip(*tree.payload(domain), strict=True)
    ]
    siblings = [(links[i], links[j], value) for (i, j), value in zip(pairs, values, strict=True)]
    return links, siblings, sorted(payloads)


@given(st.integers(0, 200), st.data(), st.booleans())
def test_a_subgraph_keeps_links_siblings_and_payloads_in_step(seed, data, as_mask):
    tree = random_tree(seed)
    nodes = range(tree["node"].num_nodes)
    kept = data.draw(st.lists(st.sampled_from(nodes), min_size=1, unique=True))
    part = tree.subgraph({"node": torch.tensor([n in kept for n in nodes] if as_mask else kept)})
    links, siblings, payloads = described(tree)
    links = [link for link in links if link[0] in kept and link[1] in kept]
    assert part.validate()
    assert part["link"].num_nodes == len(links)
    assert described(part) == (
        links,
        [pair for pair in siblings if pair[0] in links and pair[1] in links],
        [payload for payload in payloads if payload[1] in kept],
    )
    assert described(NeuroTreeDataset([part, tree])[0]) == described(part)
    assert_same_tree(tree, random_tree(seed))


@pytest.mark.parametrize("subset", [[1, 2, 3], [False, True, True, True], [3, 2, 1]])
def test_dropping_a_child_edge_drops_its_link_and_its_sibling_edges(subset):
    tree, subset = small_tree(), torch.tensor(subset)
    links, siblings, payloads = described(tree)
    expected = [links[number] for number in torch.arange(4)[subset]], siblings[1:], payloads
    for part in (
        tree.edge_subgraph({CHILD_OF: subset}),
        tree.edge_subgraph({"child_of": subset}),
        tree.subgraph({"link": subset}),
    ):
        assert part.validate()
        assert described(part) == expected


def test_copies_and_moves_keep_the_tree():
    tree = small_tree()
    for twin in (tree.clone(), copy.deepcopy(tree), pickle.loads(pickle.dumps(tree))):
        assert type(twin) is NeuroTree
        assert_same_tree(twin.to("cpu"), tree)
        twin["word"].x += 1
        assert_same_tree(tree, small_tree())
    assert tree.to("meta")[CHILD_OF].edge_index.is_meta


def test_pygs_own_data_set_loads_trees_without_full_unpickling(tmp_path):
    trees, path = [small_tree(), small_tree()], str(tmp_path / "trees.pt")
    InMemoryDataset.save(trees, path)
    torch.load(path, weights_only=True)
    dataset = InMemoryDataset()
    dataset.load(path)
    assert_same_tree(dataset[1], trees[1])


def test_numpy_takes_a_tree_as_one_object():
    trees = [NeuroTree.from_edge_index(edges((0, 1)), {"x": list(word)}) for word in ("ab", "cd")]
    for array in (np.array(trees, dtype=object), np.array(trees)):
        assert array.shape == (2,) and array[0] is trees[0] and array[1] is trees[1]
