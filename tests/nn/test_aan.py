import copy
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from tann_pyg import NeuroNode, NeuroTree, NeuroTreeDataset, NeuroTreeLoader, from_python
from tann_pyg.nn import AAN
from tests.helpers import CHILD_OF, SIBLING, SumCell, assert_same_function, perturbed, word
from tests.oracle import Oracle
from tests.strategies import forests, random_tree

TREES = NeuroTreeDataset([random_tree(seed) for seed in range(12)])


@pytest.mark.parametrize(("direction", "num_layers"), [("up", 2), ("down", 1), ("both", 2)])
@settings(max_examples=6)
@given(trees=forests(max_trees=3))
def test_a_batch_matches_the_oracle_on_each_tree_alone(direction, num_layers, trees):
    torch.manual_seed(0)
    pools = ["root", "max", "mean", "sum"]
    options = {"direction": direction, "num_layers": num_layers, "aggr": "position"}
    model = perturbed(AAN.from_trees(TREES, 4, 2, pool=pools, **options))
    downward = {"up": [False], "down": [True], "both": [False, True]}[direction] * num_layers

    def alone(tree):
        h = torch.zeros(tree["node"].num_nodes, 4, dtype=torch.double)
        for domain in tree.domain_names:
            rows = model.encoders[domain](tree[domain].x) + model.biases[f"<{domain}>"]
            h = h.index_add(0, tree[domain, "feeds", "node"].edge_index[1], rows)
        for conv, down in zip(model.convs, downward, strict=True):
            h = Oracle.of_cell(conv, "gau", down, None if down else "position")(
                h,
                tree[CHILD_OF].edge_index,
                tree["link"].get("x"),
                tree[SIBLING].edge_index,
                tree[SIBLING].get("edge_attr"),
                tree["link"].position,
            )
        return model.head(torch.cat([h[-1], h.amax(0), h.mean(0), h.sum(0)]))

    expected = torch.stack(list(map(alone, trees)))
    assert_same_function(model(NeuroTreeDataset(trees).batch()), expected, model.parameters())
    assert_close(model(trees[0]), expected[:1])


def test_a_nodes_input_is_the_sum_of_its_domains():
    tree = NeuroNode({"a": [1.0], "b": [10.0]}, children=[NeuroNode([100.0], "a"), NeuroNode()])
    model = AAN({"a": nn.Identity(), "b": nn.Identity()}, 1, cell=SumCell(), pool=None)
    assert model(tree.to_tree()).flatten().tolist() == [100, 0, 111]


def test_trees_of_empty_nodes_need_no_encoder():
    trees = [NeuroNode().to_tree(), NeuroNode(children=[NeuroNode()]).to_tree()]
    first, second = perturbed(AAN.from_trees(trees, 4, 2))(NeuroTreeDataset(trees).batch())
    assert not torch.allclose(first, second)


def test_pygs_loader_gives_the_same_result_as_ours():
    model = AAN.from_trees(TREES, 4, 2, pool=["root", "max"])
    for ours, theirs in zip(NeuroTreeLoader(TREES, 5), DataLoader(TREES, 5), strict=True):
        assert_close(model(ours), model(theirs))


@pytest.mark.parametrize("order", [1, -1])
def test_a_batch_that_pyg_collated_unevenly_is_refused(order):
    leaf = NeuroNode("a", "leaf")
    trees = [leaf.to_tree(), NeuroNode("+", "op", [leaf]).to_tree()][::order]
    (batch,) = DataLoader(trees, batch_size=2)
    with pytest.raises(ValueError, match=r"Only some trees.*'op'.*NeuroTreeLoader"):
        AAN.from_trees(trees, 4)(batch)


@pytest.mark.parametrize("domain", ["type", "keys", "a.b", "", "training", "y", "é \ud800"])
def test_any_string_may_name_a_domain(domain):
    trees = [NeuroNode(text, domain).to_tree(y=0) for text in "ab"]
    model, twin = (AAN.from_trees(trees, 4, 2) for _ in range(2))
    twin.load_state_dict(model.state_dict())
    batch = NeuroTreeDataset(trees).batch()
    assert list(model.encoders) == [domain]
    assert_close(twin(batch), model(batch))
    assert not torch.allclose(*model(batch))


def test_a_minus_b_is_not_b_minus_a_under_the_ordered_readout():
    trees = [word("-", word(a), word(b)).to_tree() for a, b in ("ab", "ba")]
    batch = NeuroTreeDataset(trees).batch()
    assert not torch.allclose(*AAN.from_trees(trees, 8, aggr="position")(batch))
    assert torch.allclose(*AAN.from_trees(trees, 8, aggr="max")(batch))


def test_unseen_tokens_all_count_as_one_unknown_token():
    model = AAN.from_trees([from_python("a = b")], 8)
    known, new, other = (model(from_python(f"a = {name}")) for name in "bcd")
    assert torch.equal(new, other)
    assert not torch.allclose(new, known)


def test_the_unknown_row_of_a_large_vocabulary_is_trained():
    trees = [word("list", *(word(f"{k} {n}") for n in range(200))).to_tree() for k in range(2)]
    model = AAN.from_trees(trees, 4, aggr="mean")
    unseen, before = word("new").to_tree(), model.encoders["word"].embedding.weight.detach().clone()
    model(NeuroTreeDataset(trees).batch()).square().sum().backward()
    torch.optim.SGD(model.encoders.parameters(), lr=1).step()
    assert not torch.allclose(model.encoders["word"](unseen["word"].x), before[:1])


def test_the_units_of_measurements_and_edge_features_do_not_matter():
    values, results = torch.randn(4, 2, dtype=torch.double), []
    for scaled in (values, 1e3 * values + 1e9):
        star = torch.tensor([[1, 2, 3], [0, 0, 0]])
        tree = NeuroTree.from_edge_index(star, {"point": scaled}, edge_attr=scaled[1:])
        torch.manual_seed(0)
        results.append(AAN.from_trees([tree], 4)(tree))
    assert_close(*results)


def test_copies_autocast_and_reset():
    model, batch = AAN.from_trees(TREES, 8, 2, direction="both", pool="mean"), TREES.batch()
    expected = model(batch)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(twin(batch), expected)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(model(batch).float(), expected, atol=0.05, rtol=0)
    for parameter in model.parameters():
        nn.init.constant_(parameter, 77)
    model.reset_parameters()
    assert [name for name, value in model.named_parameters() if (value == 77).any()] == []


def labelled_tree(rng):
    """A node's label: 1 if an ancestor is red, plus 2 if it or a sibling is blue."""
    size = rng.integers(6, 14)
    parent = [-1, *(rng.integers(max(0, node - 4), node) for node in range(1, size))]
    colour = rng.choice(["red", "blue", "grey"], size, p=[0.2, 0.25, 0.55]).tolist()
    red = [False] * size
    for node in range(1, size):
        red[node] = red[parent[node]] or colour[parent[node]] == "red"
    blue = {parent[node] for node in range(size) if colour[node] == "blue"}
    edge_index = torch.tensor([range(1, size), parent[1:]])
    tree = NeuroTree.from_edge_index(edge_index, {"colour": colour}, ordered=False)
    tree["node"].y = torch.tensor([red[node] + 2 * (parent[node] in blue) for node in range(size)])
    return tree


def test_only_both_directions_learn_a_fact_about_ancestors_and_siblings():
    rng = np.random.default_rng(0)
    trees = NeuroTreeDataset(labelled_tree(rng) for _ in range(500))
    train, unseen, accuracy = trees[:400], trees[400:].batch(), {}
    for direction in ("both", "up"):
        model = AAN.from_trees(train, 32, 4, pool=None, direction=direction)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
        for _ in range(12):
            for batch in NeuroTreeLoader(train, 40, shuffle=True):
                optimizer.zero_grad()
                F.cross_entropy(model(batch), batch["node"].y).backward()
                optimizer.step()
        accuracy[direction] = (model.eval()(unseen).argmax(1) == unseen["node"].y).float().mean()
    assert accuracy["both"] >= 0.99
    assert accuracy["up"] < 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pool": "top"}, "Unknown pool 'top'"),
        ({"direction": "left"}, "Unknown direction 'left'"),
        ({"num_layers": 0}, "num_layers"),
        ({"cell": "lstm"}, "Unknown cell 'lstm'"),
        ({"encoders": {"image": nn.Identity()}}, "Unknown domain 'image'"),
        ({"encoders": {"point": nn.Identity()}}, "encoder of domain 'point' must return shape"),
        ({"encoders": {"word": nn.Embedding(5, 4)}}, "encoder of domain 'word' failed"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        AAN.from_trees(TREES, 4, **options)(TREES.batch())


def test_bad_input_is_named():
    model = AAN.from_trees(TREES, 4)
    with pytest.raises(ValueError, match=r"Unknown domain 'image'.*'word'"):
        model(NeuroNode(1.0, "image").to_tree())
    with pytest.raises(ValueError, match=r"'point'.*shape \[2\], not \[3\]"):
        model(NeuroNode([1.0, 2.0, 3.0], "point").to_tree())
    with pytest.raises(TypeError, match="not Data"):
        model(Data())
    batch = TREES.batch()
    batch[CHILD_OF].edge_index[0, 0] = 999
    with pytest.raises(ValueError, match=r"999.*out of range"):
        model(batch)


def leaves(*values):
    return NeuroTreeDataset([NeuroNode(value).to_tree() for value in values])


@pytest.mark.parametrize(
    "values", [(True, False), ([True, False], [True, True]), (1.7e9 + 1, 1.7e9 + 2)]
)
def test_flags_and_time_stamps_are_told_apart(values):
    trees = leaves(*values)
    first, second = AAN.from_trees(trees, 8)(trees.batch())
    assert (first - second).abs().max() > 0.01


def test_an_encoder_in_single_precision_takes_large_numbers():
    model = AAN({"x": nn.Linear(1, 4)}, 4)
    assert_close(model(leaves([1.7e9 + 1]).batch()), model(leaves(torch.tensor([1.7e9])).batch()))


@pytest.mark.parametrize("values", [(1, 2), (1.0, 2.0)])
def test_text_in_a_domain_of_numbers_is_refused(values):
    model = AAN.from_trees(leaves(*values), 4)
    for given_text in (NeuroNode("2").to_tree(), leaves(1, "2").batch()):
        with pytest.raises(ValueError, match="now holds the text '2'"):
            model(given_text)
    assert model(leaves(2**60).batch()).shape == (1, 4)


@pytest.mark.parametrize("value", [1j, []])
def test_a_payload_with_no_real_numbers_needs_its_own_encoder(value):
    with pytest.raises(ValueError, match="an encoder of your own"):
        AAN.from_trees(leaves(value), 4)


@pytest.mark.parametrize("merge", [True, False])
@pytest.mark.parametrize(("pool", "detectors"), [("root", 0), (["root", "max", "mean", "sum"], 6)])
@pytest.mark.parametrize("emptied", [None, 0, 1, 3])
def test_a_subgraph_may_shuffle_a_batch_and_empty_a_tree(merge, pool, detectors, emptied):
    trees = NeuroTreeDataset(["f(a + b, a + b)", "a + b", "", "x = 1"], from_python)
    model = AAN.from_trees(trees, 4, pool=pool, detectors=detectors, merge=merge).double()
    batch = trees.batch()
    nodes, expected = torch.arange(batch["node"].num_nodes).flip(0), model(batch)
    if emptied is not None:
        nodes = nodes[batch["node"].batch[nodes] != emptied]
        expected = expected * (torch.arange(4) != emptied)[:, None]
    result = model(batch.subgraph({"node": nodes}))
    assert_same_function(result, expected, list(model.parameters()))


@pytest.mark.parametrize("cell", ["egnn_c", "egnn_a"])
def test_a_plain_a_c_keeps_its_result_beside_trees_with_e_c(cell):
    rich, plain = (
        NeuroNode(children=[NeuroNode(1.0), NeuroNode(2.0)], adjacency=adjacency).to_tree()
        for adjacency in (torch.rand(2, 2, 3), [[0, 1], [1, 0]])
    )
    trees = NeuroTreeDataset([rich, plain])
    model = AAN.from_trees(trees, 4, cell=cell)
    assert_close(model(trees.batch())[1:], model(plain))


@pytest.mark.parametrize("edge_attr", [[[1.0, 2.0], [3.0, 5.0]], [0.5, 2.0]])
def test_a_tree_with_no_edge_attributes_gives_the_same_alone_and_beside_others(edge_attr):
    rich, plain = (
        NeuroNode(children=[NeuroNode(1.0), NeuroNode(2.0)], edge_attr=each).to_tree()
        for each in (edge_attr, None)
    )
    trees = NeuroTreeDataset([rich, plain])
    model = AAN.from_trees(trees, 4)
    assert_close(model(trees.batch())[1:], model(plain))


def test_with_no_gradients_only_a_large_batch_is_merged_and_gives_the_same():
    model, large = AAN.from_trees(TREES, 4), TREES.batch([*range(len(TREES))] * 100)
    expected = model(TREES.batch())
    with torch.no_grad():
        assert model.can_merge(large) and not model.can_merge(TREES.batch())
        assert_close([model(TREES.batch()), model(large)[: len(TREES)]], [expected] * 2)
