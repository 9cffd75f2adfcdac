import json
import re

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.utils import to_undirected

from tann_pyg import NeuroTreeClassifier, NeuroTreeDataset
from tann_pyg.nn import AAN
from tann_pyg.transforms.to_neuro_tree import ToNeuroTree
from tests.helpers import CHILD_OF, assert_same_tree, edges, texts

FORK = edges((0, 1), (0, 2))
TRIANGLE = to_undirected(edges((0, 1), (1, 2), (2, 0)))
every_unfolding = pytest.mark.parametrize("unfold", [None, "paths", "layers", "siblings"])


def is_unfolded(tree):
    return "graph.degree" in tree.domain_names


def messy(seed):
    """An undirected graph with self-loops, duplicate edges and an isolated vertex."""
    torch.manual_seed(seed)
    half = torch.cat([torch.randint(7, (2, 9)), edges((0, 0), (1, 2), (1, 2))], dim=1)
    return Data(
        x=torch.randint(3, (8, 2)),
        pos=torch.randn(8, 2),
        edge_index=torch.cat([half, half.flip(0)], dim=1),
        edge_attr=torch.rand(12, 2).repeat(2, 1),
        edge_type=torch.randint(2, (12,)).repeat(2),
        y=torch.tensor([seed % 2]),
    )


def renumbered(data):
    place, order = torch.randperm(data.num_nodes), torch.randperm(data.num_edges)
    return Data(
        x=data.x[place.argsort()],
        pos=data.pos[place.argsort()],
        edge_index=place[data.edge_index[:, order]],
        edge_attr=data.edge_attr[order],
        edge_type=data.edge_type[order],
        y=data.y,
    )


def test_a_directed_acyclic_graph_is_kept():
    data = Data(x=torch.randn(3, 2), edge_index=FORK, edge_attr=torch.randn(2, 4), y=1.5)
    tree = ToNeuroTree(ordered=True)(data)
    assert tree[CHILD_OF].edge_index.tolist() == [[1, 2], [0, 0]]
    assert tree["link"].position.tolist() == [0, 1]
    assert (tree.domain_names, tree.task_names, tree.y) == (["x"], [], 1.5)
    assert_close((tree["x"].x, tree["link"].x), (data.x, data.edge_attr))
    assert sorted(data.keys()) == ["edge_attr", "edge_index", "x", "y"]


def test_direction_is_never_guessed():
    data = Data(edge_index=FORK.flip(0))
    with pytest.raises(ValueError, match="direction='child_to_parent'"):
        ToNeuroTree()(data)
    tree = ToNeuroTree(direction="child_to_parent")(data)
    assert_close(tree[CHILD_OF].edge_index, data.edge_index)


def test_symmetric_edges_are_undirected_however_often_they_stand():
    assert is_unfolded(ToNeuroTree()(Data(edge_index=edges((0, 1), (1, 0), (0, 1), (2, 2)))))
    with pytest.raises(ValueError, match=r"(0 -> 1 -> 0|1 -> 0 -> 1) is one.*unfold="):
        ToNeuroTree()(Data(edge_index=edges((0, 1), (1, 0), (1, 2))))
    with pytest.raises(ValueError, match="remove the self-loops"):
        ToNeuroTree()(Data(edge_index=edges((0, 1), (1, 1))))


def test_an_undirected_tree_hangs_from_its_root():
    index, weight = to_undirected(FORK, torch.tensor([5.0, 7.0]))
    data = Data(edge_index=index, edge_weight=weight, root=torch.tensor(2))
    tree = ToNeuroTree(root=2)(data)
    assert tree[CHILD_OF].edge_index.tolist() == [[1, 0], [0, 2]]
    assert tree["link"].x.tolist() == [5, 7]
    assert_same_tree(ToNeuroTree(**json.loads(tree.converter)["options"])(data), tree)
    with pytest.raises(ValueError, match="root=3 is not one"):
        ToNeuroTree(root=3)(data)


@every_unfolding
@pytest.mark.parametrize("edge_attr", [None, torch.empty(0), torch.empty(0, 2)])
def test_graphs_without_edges_join_the_others(unfold, edge_attr):
    transform = ToNeuroTree(unfold)
    bare = [transform(Data(x=torch.ones(size, 1), edge_attr=edge_attr)) for size in (1, 3)]
    assert [is_unfolded(tree) for tree in bare] == [unfold is not None] * 2
    other = transform(Data(x=torch.rand(3, 1), edge_index=TRIANGLE, edge_attr=torch.rand(6, 2)))
    dataset = NeuroTreeDataset([*bare, other])
    model = AAN.from_trees(dataset, 8, 2, "egnn_c" if unfold == "siblings" else "gau").eval()
    alone = bare[1] if edge_attr is not None and edge_attr.dim() == 2 else dataset[1]
    assert_close(model(alone), model(dataset.batch())[1:2])


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("edge_index", [TRIANGLE, FORK])
def test_a_graph_without_edges_shifts_no_rows_in_a_pyg_data_set(place, edge_index, tmp_path):
    graphs = [
        Data(torch.rand(3, 1), edge_index, torch.arange(edge_index.size(1)) + at, torch.ones(1, 1))
        for at in range(2)
    ]
    graphs.insert(place, Data(torch.ones(1, 1), edges(), torch.empty(0), torch.zeros(1, 1)))
    trees, stored = list(map(ToNeuroTree(), graphs)), InMemoryDataset()
    assert trees[place].task_names == []
    InMemoryDataset.save(trees, str(tmp_path / "trees.pt"))
    stored.load(str(tmp_path / "trees.pt"))
    for tree, found in zip(trees, stored, strict=True):
        assert found.y == tree.y and found.validate()
        for domain in tree.domain_names + tree.link_domain_names:
            assert_close(found.payload(domain), tree.payload(domain))


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (None, {}),
        (torch.empty(3, 0), {}),
        (torch.tensor([4, 5, 6], dtype=torch.uint8), {"x": [4, 5, 6]}),
        (np.array([[4], [5], [6]]), {"x": [4, 5, 6]}),
        (torch.tensor([[1, 4], [2, 5], [3, 6]]), {"x.0": [1, 2, 3], "x.1": [4, 5, 6]}),
        (torch.ones(3, 40, dtype=torch.long), {"x": [[1.0] * 40] * 3}),
        (torch.eye(3, dtype=torch.bool), {"x": torch.eye(3).tolist()}),
        (torch.eye(3, dtype=torch.bfloat16).to_sparse(), {"x": torch.eye(3).tolist()}),
        (torch.tensor([[1.0], [torch.nan], [3.0]]), {"x": [[1.0], [3.0]]}),
    ],
)
def test_floats_are_measurements_and_integer_columns_are_labels(x, expected):
    tree = ToNeuroTree()(Data(x=x, edge_index=FORK))
    assert repr({name: tree[name].x.tolist() for name in tree.domain_names}) == repr(expected)


def test_edge_measurements_stand_side_by_side_and_labels_are_domains():
    data = Data(edge_index=FORK, edge_attr=torch.tensor([[1.0], [2.0]]))
    data.edge_weight, data.edge_type = torch.tensor([3, 4]), torch.tensor([5, 6])
    tree = ToNeuroTree()(data)
    assert tree["link"].x.tolist() == [[1, 3], [2, 4]]
    assert tree["edge.type"].x.tolist() == [5, 6]
    data.edge_attr = torch.tensor([[1, 7], [2, 8]])
    tree = ToNeuroTree()(data)
    assert tree["link"].x.tolist() == [3, 4]
    assert tree.link_domain_names == ["edge.attr.0", "edge.attr.1", "edge.type"]


def test_other_attributes_are_inputs_on_request():
    data = Data(x=torch.ones(3, 1), edge_index=FORK, word=["a", None, "c"], score=torch.ones(3))
    data.edge_cost = torch.ones(2)
    with pytest.warns(UserWarning) as said:
        assert ToNeuroTree()(data).domain_names == ["x"]
    named = [re.search(r"data\.(\w+).*\((\w+)=", str(each.message)).groups() for each in said]
    assert named == [("edge_cost", "edge_attrs"), ("score", "node_attrs"), ("word", "node_attrs")]
    del data.edge_cost
    tree = ToNeuroTree(node_attrs=["word"])(data)
    assert (tree.domain_names, texts(tree, "word")) == (["word"], ["a", "c"])
    with pytest.raises(ValueError, match="no attribute 'words'"):
        ToNeuroTree(node_attrs=["words"])(data)
    with pytest.raises(ValueError, match="y is the target"):
        ToNeuroTree(node_attrs=["y"])


@pytest.mark.parametrize("name", ["adj", "adj_t"])
def test_an_adjacency_matrix_stands_for_the_edges(name):
    matrix = torch.tensor([[0, 2.0, 3.0], [0, 0, 0], [0, 0, 0]])
    data = Data(**{name: matrix if name == "adj" else matrix.t().to_sparse()})
    plain = Data(edge_index=FORK, edge_weight=torch.tensor([2.0, 3.0]))
    assert_same_tree(ToNeuroTree()(data), ToNeuroTree()(plain))


@every_unfolding
def test_a_y_for_each_vertex_gives_node_targets(unfold):
    data = Data(edge_index=TRIANGLE, y=torch.tensor([7, 8, 9]), train_mask=torch.arange(3) < 2)
    tree = ToNeuroTree(unfold)(data)
    assert [part.tolist() for part in tree.targets("y")] == [[7, 8, 9], [0, 1, 2]]
    assert tree["node"].train_mask.nonzero().flatten().tolist() == [0, 1]
    assert len(tree["node"].train_mask) == tree["node"].num_nodes
    assert tree.domain_names == ToNeuroTree(unfold)(Data(edge_index=TRIANGLE)).domain_names


@pytest.mark.parametrize("size", [1, 2, 3])
def test_without_edges_or_a_mask_a_vector_is_the_graphs_own_label(size):
    data = Data(torch.ones(size, 1), edges(), y=torch.rand(size))
    tree = ToNeuroTree()(data)
    assert tree.task_names == [] and tree.y.equal(data.y)
    data.train_mask = torch.ones(size, dtype=torch.bool)
    assert_close(ToNeuroTree()(data).targets("y"), (data.y, torch.arange(size)))


def test_no_mask_of_node_targets_is_passed_over():
    data = Data(edge_index=FORK, y=torch.arange(3))
    for mask in ([True, False, True], np.array([1, 0, 1])):
        data.train_mask = mask
        assert ToNeuroTree()(data)["node"].train_mask.tolist() == [True, False, True]
    for indices in ([0, 1], [2, 0, 1]):
        data.train_mask = torch.tensor(indices)
        with pytest.raises(ValueError, match="index_to_mask"):
            ToNeuroTree()(data)


@every_unfolding
def test_renumbering_changes_no_output(unfold):
    graphs = [messy(seed) for seed in range(4)]
    first, second = (
        NeuroTreeDataset(each, transform=ToNeuroTree(unfold))
        for each in (graphs, list(map(renumbered, graphs)))
    )
    cell = "egnn_c" if unfold == "siblings" else "gau"
    model = AAN.from_trees(first, 8, 2, cell, pool=["root", "mean", "max"]).eval()
    out = model(first.batch())
    assert_close(model(second.batch()), out, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(out[0], out[1], atol=1e-3)


@pytest.mark.parametrize("unfold", [None, "layers", "siblings"])
def test_renumbering_changes_no_prediction(unfold):
    transform, graphs = ToNeuroTree(unfold), [messy(seed) for seed in range(24)]
    model = NeuroTreeClassifier(8, epochs=2, random_state=0, verbose=False)
    model.fit([transform(data) for data in graphs[:20]])
    first, second = (
        model.predict_proba([transform(data) for data in each])
        for each in (graphs, map(renumbered, graphs))
    )
    assert np.ptp(first[:, 0]) > 1e-3
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_options_are_recorded_and_shown():
    transform = ToNeuroTree("layers", 2, node_attrs=["x"])
    trees = [transform(messy(0)), transform(Data(x=torch.ones(1, 1)))]
    assert trees[0].converter == trees[1].converter
    assert_same_tree(ToNeuroTree(**json.loads(trees[0].converter)["options"])(messy(0)), trees[0])
    assert repr(transform) == "ToNeuroTree(unfold='layers', height=2, node_attrs=('x',))"
    assert repr(ToNeuroTree(root=0)) != repr(ToNeuroTree(root=1))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Data(), "graph is empty"),
        (Data(x=torch.empty(0, 3), edge_index=edges(), y=torch.empty(0)), "graph is empty"),
        (Data(x=torch.ones(2, 1), edge_index=FORK), "out of range: there are 2 vertices"),
        (Data(edge_index=FORK, edge_attr=torch.ones(3)), r"data.edge_attr has shape \[3\]"),
        (Data(x=torch.tensor([[1, 2], [3, torch.nan]])), r"data.x\[1\] holds NaN"),
        (Data(edge_index=FORK, edge_weight=torch.tensor([1, torch.nan])), "NaN for some edges"),
        (Data(pos=torch.ones(3, 2), face=torch.arange(3)[:, None]), "FaceToEdge"),
        (HeteroData(), "to_homogeneous"),
        (Batch.from_data_list([Data(x=torch.ones(1))]), "not a batch"),
        (ToNeuroTree()(Data(num_nodes=1)), "NeuroTree already"),
        ([Data()], "not a list"),
    ],
)
def test_bad_input_is_named(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ToNeuroTree()(data)


def test_identifiers_are_not_taken_for_a_count_of_vertices():
    with pytest.raises(ValueError, match="Number the vertices from 0"):
        ToNeuroTree()(Data(edge_index=torch.tensor([[0], [10**12]])))
