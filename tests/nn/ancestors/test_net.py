import copy

import networkx as nx
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from tann_pyg.nn import AncestorNet
from tann_pyg.nn.ancestors import parent_step

EDGES = [("salmon", "fish"), ("salmon", "food"), ("fish", "animal"), ("bear", "animal")]
SALMON = {"salmon", "fish", "food", "animal"}


@pytest.fixture
def net():
    return AncestorNet.from_edges(EDGES)


def assert_learns(edges):
    graph, net = nx.DiGraph(edges), AncestorNet.from_edges(edges)
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    truth = torch.eye(net.num_items)
    for row, item in zip(truth, net.items, strict=True):
        row[net.index(nx.descendants(graph, item))] = 1
    assert_close(net(torch.arange(net.num_items)), truth, atol=0.01, rtol=0)
    assert set(net.roots) == {item for item in graph if not graph.out_degree(item)}


@given(st.lists(st.lists(st.integers(0, 11), min_size=2, max_size=2).map(sorted), min_size=1))
def test_any_small_dag_is_learned(edges):
    assert_learns(edges)


def test_items_with_many_parents_are_learned():
    rng = np.random.default_rng(0)
    assert_learns([(i, int(j)) for i in range(1, 150) for j in rng.integers(i, size=8)])


def test_scores_do_not_fade_along_a_chain_of_a_thousand():
    scores = AncestorNet.from_edges((i, i + 1) for i in range(1000)).ancestors(0)
    assert list(scores) == list(range(1001))
    assert min(scores.values()) >= 0.99


def test_ancestors_come_from_the_item_upwards(net):
    scores = net.ancestors("salmon")
    assert set(scores) == SALMON
    assert (next(iter(scores)), list(scores)[-1]) == ("salmon", "animal")
    assert scores["salmon"] == 1
    assert net.ancestors("animal") == {"animal": 1}
    assert "'food', 'animal'" in repr(net)


def test_the_edges_are_in_the_embeddings_alone(net):
    with torch.no_grad():
        net.step.child[net.index(["bear"])] = net.step.child[net.index(["salmon"])]
    assert set(net.ancestors("bear")) == {"bear", "fish", "food", "animal"}
    net.step.reset_parameters()
    assert net.ancestors("salmon") == {"salmon": 1}


@pytest.mark.parametrize(
    "edges",
    [
        {"salmon": ["fish", "food"], "fish": "animal", "animal": "animal", "food": None},
        {"salmon": {"fish", "food"}, "fish": ("animal",), "animal": []},
        [*EDGES, *EDGES, ("food", ""), ("animal", "")],
        np.array(EDGES),
        nx.DiGraph(EDGES).edges,
    ],
)
def test_edges_come_in_many_forms(edges):
    net = AncestorNet.from_edges(edges)
    assert set(net.ancestors("salmon")) == SALMON
    assert set(net.roots) == {"food", "animal"}


def test_names_may_be_numbers_or_tuples():
    net = AncestorNet.from_edges(torch.tensor([[7, 0], [0, 3]]))
    assert list(net.ancestors(torch.tensor(7))) == [7, 0, 3]
    assert list(net.ancestors(0)) == [0, 3]
    assert list(AncestorNet.from_edges({(0, 1): (2, 3)}).ancestors((0, 1))) == [(0, 1), (2, 3)]


def test_one_hot_rows_give_the_same_and_mixtures_the_expectation(net):
    index = net.index(["salmon", "bear", "food"])
    rows = F.one_hot(index, net.num_items)
    assert_close(net(rows), net(index))
    assert_close(net(index, sparse=True).to_dense(), net(index))
    mixture = (0.3 * rows[0] + 0.7 * rows[1])[None].requires_grad_()
    expected = {"salmon": 0.3, "bear": 0.7, "fish": 0.3, "food": 0.3, "animal": 1.0}
    assert net.ancestors(x=mixture, threshold=0.1) == pytest.approx(expected, abs=0.01)
    net(mixture)[0, net.index(["fish"])].backward()
    below_fish = torch.tensor([float(item in ("salmon", "fish")) for item in net.items])
    assert_close(mixture.grad[0], below_fish, atol=0.01, rtol=0)


def test_a_loss_on_a_distant_ancestor_retrains_the_edges(net):
    optimizer = torch.optim.Adam(net.parameters(), lr=0.002)
    for _ in range(40):
        optimizer.zero_grad()
        net(net.index(["salmon"]))[0, net.index(["animal"])].backward()
        optimizer.step()
    assert "animal" not in net.ancestors("salmon")
    assert "food" in net.ancestors("salmon")


def test_empty_batches_and_other_precisions(net):
    assert net(net.index([])).shape == net(torch.zeros(0, 5)).shape == (0, 5)
    assert net(torch.zeros(2, 5)).count_nonzero() == 0
    expected = net(torch.arange(5))
    with torch.autocast("cpu"):
        assert_close(net(torch.arange(5)), expected)
    assert_close(copy.deepcopy(net).double()(torch.eye(5)), expected.double())


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_trains_where_gradients_are_off(mode):
    with mode():
        assert set(AncestorNet.from_edges(EDGES).ancestors("salmon")) == SALMON


def test_it_survives_saving(net, tmp_path):
    net.save(tmp_path / "net.pt")
    loaded = AncestorNet.load(tmp_path / "net.pt")
    assert (loaded.ancestors("salmon"), loaded.roots) == (net.ancestors("salmon"), net.roots)


def test_too_narrow_embeddings_are_reported(monkeypatch):
    monkeypatch.setattr(parent_step, "_ROUNDS", 3)
    with pytest.warns(UserWarning, match="hidden_channels=1 is too few"):
        AncestorNet.from_edges([(i, i + 1) for i in range(6)], hidden_channels=1)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ({"x": "a", "a": "b", "b": "c", "c": "a"}, "'a' -> 'b' -> 'c' -> 'a' is one"),
        ([("a", "a"), ("a", "b"), ("b", "a")], "'a' -> 'b' -> 'a' is one"),
        ([(i, (i + 1) % 2000) for i in range(2000)], r"0 -> 1 -> .*more\) -> 1999 -> 0 is"),
        ([], "no edges"),
        (["ab"], "must be a pair"),
        ([("a", "b", "c")], "must be a pair"),
        ({"a": {"b": "c"}}, "must be a pair"),
        ([("a", float("nan"))], "lacks a name"),
        (torch.tensor([[0, 1, 2], [1, 2, 3]]), r"edge_index\.T"),
    ],
)
def test_bad_edges_are_refused(edges, message):
    with pytest.raises(ValueError, match=message):
        AncestorNet.from_edges(edges)


def test_bad_queries_are_refused(net):
    with pytest.raises(KeyError, match=r"'Salmon' is not in the hierarchy\. Did you mean 'salmon'"):
        net.ancestors("Salmon")
    for number in (-1, 5):
        with pytest.raises(ValueError, match=f"no item {number}"):
            net(torch.tensor([number]))
    with pytest.raises(ValueError, match="3 columns"):
        net(torch.ones(1, 3))
    with pytest.raises(TypeError, match=r"net\.index"):
        net(["salmon"])
    with pytest.raises(TypeError, match="either"):
        net.ancestors([1.0, 2.0])
    with pytest.raises(ValueError, match="softmax"):
        net(torch.full((1, 5), -2.0))
    with torch.no_grad():
        net.step.parent.fill_(torch.nan)
    with pytest.raises(ValueError, match="NaN"):
        net.ancestors("salmon")


def test_a_file_whose_parts_do_not_fit_is_called_damaged(net, tmp_path):
    net.save(path := tmp_path / "net.pt")
    torch.save(torch.load(path) | {"items": ["salmon"]}, path)
    with pytest.raises(ValueError, match=r"net\.pt is damaged: its parts do not fit"):
        AncestorNet.load(path)
