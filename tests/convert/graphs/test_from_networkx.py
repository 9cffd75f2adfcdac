import json
import random
from collections import Counter
from decimal import Decimal

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.loader import DataLoader

from tann_pyg import NeuroTreeClassifier, NeuroTreeDataset, load
from tann_pyg.convert.graphs.attributes import edge_domain, node_domain
from tann_pyg.convert.graphs.from_networkx import from_networkx
from tann_pyg.nn import AAN
from tests.helpers import CHILD_OF, assert_same_tree, texts

NAN = float("nan")


def star(values, key="w"):
    """A root ``n0`` above the other nodes, each holding its value."""
    graph = nx.DiGraph([("n0", f"n{number}") for number in range(1, len(values))])
    graph.add_nodes_from((f"n{number}", {key: value}) for number, value in enumerate(values))
    return graph


def links(tree):
    return [(parent, child) for child, parent in tree[CHILD_OF].edge_index.t().tolist()]


def rows(tree, domain):
    x, owners = tree.payload(domain)
    return dict(zip(owners.tolist(), x.tolist(), strict=True))


def outputs(trees, **options):
    torch.manual_seed(0)
    dataset = NeuroTreeDataset(trees)
    return AAN.from_trees(dataset, 8, 2, **options)(dataset.batch())


def test_keys_of_any_kind_number_the_nodes_and_are_no_input():
    graph = nx.DiGraph()
    graph.add_nodes_from([30, "a", (0, 1)])
    graph.add_edges_from([((0, 1), 30), (30, "a")])
    tree = from_networkx(graph)
    assert links(tree) == [(0, 1), (2, 0)]
    assert tree.domain_names == []
    assert len(tree.strings) == 0


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_one_node_is_a_tree_and_none_is_an_error(kind):
    assert from_networkx(nx.empty_graph(1, kind)).validate()
    with pytest.raises(ValueError, match="graph is empty"):
        from_networkx(kind())


def test_nodes_and_edges_keep_their_attributes_apart_and_may_lack_them():
    graph = nx.DiGraph([("a", "b"), ("a", "c", {"w": 2.5, "kind": "owns"})])
    graph.nodes["b"].update({"w": 7.0, "edge.w": 1})
    tree = from_networkx(graph)
    assert rows(tree, "w") == {1: 7.0}
    assert rows(tree, "edge.w") == {1: 2.5}
    assert rows(tree, "node['edge.w']") == {1: 1}
    assert texts(tree, "edge.kind") == ["owns"]
    assert tree.link_domain_names == ["edge.w", "edge.kind"]


@pytest.mark.parametrize(
    ("values", "expected", "dtype"),
    [
        ([1, 2.5, True], {0: 1, 1: 2.5, 2: 1}, torch.float),
        ([True, False], {0: 1, 1: 0}, torch.long),
        ([None, 3, np.int8(4)], {1: 3, 2: 4}, torch.long),
        ([NAN, 0.5, NAN], {1: 0.5}, torch.float),
        ([np.float32(NAN), np.float32(2)], {1: 2}, torch.float),
        ([Decimal("0.5"), 1], {0: 0.5, 1: 1}, torch.float),
        ([1.7e9 + 0.25, 0.0], {0: 1.7e9 + 0.25, 1: 0}, torch.double),
        ([2**70 + 2**30, 1], {0: 2**70 + 2**30, 1: 1}, torch.double),
        ([torch.ones(2), torch.zeros(2)], {0: [1, 1], 1: [0, 0]}, torch.float),
        ([torch.tensor(3), torch.tensor(4)], {0: 3, 1: 4}, torch.long),
        ([torch.ones(1, dtype=torch.bfloat16)] * 2, {0: [1], 1: [1]}, torch.float),
        ([torch.ones(2, requires_grad=True), NAN], {0: [1, 1]}, torch.float),
        ([np.ones(2), (2, 3), [NAN, NAN], []], {0: [1, 1], 1: [2, 3]}, torch.float),
    ],
)
def test_numbers_are_stacked_and_missing_ones_left_out(values, expected, dtype):
    tree = from_networkx(star(values))
    assert rows(tree, "w") == expected
    assert tree["w"].x.dtype == dtype


def test_missing_text_is_left_out():
    tree = from_networkx(star(["a", NAN, None, np.str_("b"), ""]))
    assert texts(tree, "w") == ["a", "b", ""]
    assert tree.payload("w")[1].tolist() == [0, 3, 4]
    assert from_networkx(star([NAN, NAN])).domain_names == []


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["a", 2], "a number"),
        ([0.5, "N/A"], "text"),
        ([[1, 2], [1, 2, 3]], r"shape \[3\]"),
        ([torch.ones(2), torch.ones(3)], r"shape \[3\]"),
        ([1.0, float("inf")], "infinity"),
        ([[1.0, 2.0], [1.0, NAN]], "NaN among"),
        ([1, {"a": 1}], "a dict"),
        ([[1], ["a"]], "text"),
        ([["a"], ["a", 1]], "a list"),
        ([1, 1j], "a complex"),
    ],
)
def test_a_value_that_does_not_fit_is_named(values, cause):
    with pytest.raises(ValueError, match=rf"^graph.nodes\['n1'\]\['w'\] holds .*{cause}"):
        from_networkx(star(values))
    assert from_networkx(star(values), node_attrs=[]).domain_names == []


@pytest.mark.parametrize("options", [{}, {"unfold": "paths"}, {"root": 0}])
def test_a_list_of_strings_gives_a_token_for_each(options):
    roads = [["lane", "track"], "lane", {"track", "path"}, [], np.array(["path"])]
    graph = (nx.Graph if "root" in options else nx.DiGraph)()
    graph.add_edges_from((0, at, {"road": road}) for at, road in enumerate(roads, 1))
    graph.nodes[1]["tags"] = ("new", "old")
    tree = from_networkx(graph, **options)
    owners = tree.payload("edge.road")[1]
    found = sorted(zip((owners - owners.min()).tolist(), texts(tree, "edge.road"), strict=True))
    assert sorted(road for _, road in found) == ["lane", "lane", "path", "path", "track", "track"]
    assert sorted(Counter(at for at, _ in found).values()) == [1, 1, 2, 2]
    graph.nodes[1]["tags"] = "new"
    assert not torch.allclose(*outputs([tree, from_networkx(graph, **options)]))
    with pytest.raises(ValueError, match="one label"):
        from_networkx(star([["a", "b"]]), target="w")


@pytest.mark.parametrize("options", [{}, {"unfold": "layers"}, {"node_attrs": []}])
def test_masks_are_kept_and_are_no_input(options):
    graph = star([True, None, 1, False], "train_mask")
    graph.edges["n0", "n1"]["val_mask"] = True
    tree, bare = from_networkx(graph, **options), from_networkx(star([None] * 4), **options)
    assert tree.node_types == bare.node_types
    assert tree["node"].train_mask.nonzero().view(-1).tolist() == [0, 2]
    assert NeuroTreeDataset([bare, tree]).batch()["node"].train_mask.sum() == 2
    assert from_networkx(graph, mask_inputs=True).domain_names == ["train_mask"]
    with pytest.raises(ValueError, match="True or False"):
        from_networkx(star(["yes"], "test_mask"))


def test_an_edge_that_does_not_fit_is_named():
    graph = nx.MultiDiGraph([("a", "b", "first", {"w": 1}), ("a", "b", "second", {"w": "x"})])
    with pytest.raises(ValueError, match=r"^graph.edges\['a', 'b', 'second'\]\['w'\]"):
        from_networkx(graph)


def test_no_two_attributes_share_a_domain():
    keys = ["node", "link", "node['node']", "node[1]", 1, "1", (1,), "w", "edge.w", "edge[1]"]
    domains = [name(key) for key in keys for name in (node_domain, edge_domain)]
    assert len(set(domains)) == len(domains)


@pytest.mark.parametrize("options", [{}, {"unfold": "paths"}, {"unfold": "siblings"}])
def test_awkward_names_convert_and_train(options):
    names = ["type", "keys", "node", "link", "y", "networkx", "graph.degree", "path.shell", 3, ()]
    graphs = [nx.DiGraph([(0, 1, dict.fromkeys(names, label))]) for label in "abab"]
    for graph, label in zip(graphs, "abab", strict=True):
        graph.nodes[1].update(dict.fromkeys(names, label))
    trees = [from_networkx(graph, **options) for graph in graphs]
    assert {"type", "keys", "y", "node['node']", "node[3]"} <= set(trees[0].domain_names)
    out = outputs(trees)
    out.sum().backward()
    assert_close(out[0], out[2])
    assert not torch.allclose(out[0], out[1])


def test_graphs_with_different_attributes_and_types_train_together():
    graphs = [star([1, 2]), star([0.5, None]), star([True]), star(["a"], "v"), star([None, None])]
    graphs[1].edges["n0", "n1"]["kind"] = "x"
    graphs.append(nx.cycle_graph(3))
    trees = [from_networkx(graph) for graph in graphs]
    assert len({tree.converter for tree in trees}) == 1
    assert NeuroTreeDataset(trees).batch()["w"].x.tolist() == [1, 2, 0.5, 1]
    assert outputs(trees).isfinite().all()
    with pytest.raises(ValueError, match=r"'w'.* text in some trees and floats in others"):
        NeuroTreeDataset([trees[1], from_networkx(star(["a"]))])


def test_attributes_are_chosen_by_name():
    graph = nx.DiGraph([(0, 1, {"a": 1, "b": 2})])
    graph.add_node(0, size=1, colour="red")
    tree = from_networkx(graph, node_attrs=["size", "absent"], edge_attrs="b")
    assert (tree.domain_names, tree.link_domain_names) == (["size"], ["edge.b"])
    for option in ("node_attrs", "target"):
        with pytest.raises(ValueError, match=r"names 'Colour', but .* is 'colour'"):
            from_networkx(graph, **{option: "Colour"})


def test_an_org_chart_that_points_upwards_needs_its_direction():
    graph = nx.DiGraph([("ann", "boss"), ("bob", "boss")])
    with pytest.raises(ValueError, match=r"2 roots \('ann', 'bob'\).*'boss'.*direction="):
        from_networkx(graph)
    assert links(from_networkx(graph, direction="child_to_parent")) == [(1, 0), (1, 2)]
    assert links(from_networkx(graph, root="boss")) == [(1, 0), (1, 2)]
    forest = from_networkx(graph, direction="parent_to_child")
    assert links(forest) == [(0, 1), (2, 1), (3, 0), (3, 2)]
    with pytest.raises(ValueError, match="root='ann' must be the one node at the top"):
        from_networkx(graph, root="ann")


def test_a_cycle_is_shown_by_its_keys_and_can_be_unfolded():
    graph = nx.DiGraph([("top", "a"), ("a", "b"), ("b", "c"), ("c", "a")])
    with pytest.raises(ValueError, match=r"'a' -> 'b' -> 'c' -> 'a' is one.*unfold="):
        from_networkx(graph)
    for unfold in ("paths", "layers", "siblings"):
        tree = from_networkx(graph, unfold=unfold)
        assert tree.validate()
        turned = from_networkx(graph.reverse(), unfold=unfold, direction="child_to_parent")
        assert sorted(links(turned)) == sorted(links(tree))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=7))
def test_the_rule_agrees_with_networkx(pairs):
    graph = nx.DiGraph(pairs)
    for given_graph, options, accepted in (
        (graph, {"direction": "parent_to_child"}, nx.is_directed_acyclic_graph(graph)),
        (nx.Graph(pairs), {"root": pairs[0][1]}, nx.is_tree(nx.Graph(pairs))),
    ):
        if accepted:
            keys, tree = list(given_graph), from_networkx(given_graph, **options)
            expected = nx.bfs_tree(given_graph, options["root"]) if "root" in options else graph
            found = [(keys[a], keys[b]) for a, b in links(tree) if a < len(keys)]
            assert sorted(found) == sorted(expected.edges)
            continue
        with pytest.raises(ValueError, match="unfold") as error:
            from_networkx(given_graph, **options)
        if "cycle" in str(error.value):
            cycle = str(error.value).split("but ")[1].split(" is one")[0].split(" -> ")
            assert cycle[0] == cycle[-1]
            assert len(set(cycle)) == len(cycle) - 1
            assert nx.is_path(given_graph, list(map(int, cycle)))
        else:
            assert not nx.is_connected(given_graph)


def test_a_rooted_tree_keeps_each_edges_attributes():
    graph = nx.Graph([("a", "b", {"w": 1}), ("b", "c"), ("c", "d", {"w": 3})])
    tree = from_networkx(graph, root="c")
    assert links(tree) == [(1, 0), (2, 1), (2, 3)]
    assert rows(tree, "edge.w") == {0: 1, 2: 3}


def test_a_long_chain_needs_no_recursion():
    graph = nx.path_graph(20_000)
    assert from_networkx(graph, root=9_000)["node"].num_nodes == 20_000
    with pytest.raises(ValueError, match=r"\(19989 more\)"):
        from_networkx(nx.cycle_graph(20_000, nx.DiGraph))


@pytest.mark.parametrize("ordered", [False, True])
def test_order_counts_only_on_request(ordered):
    trees = [from_networkx(star(list(word)), ordered=ordered) for word in ("-ab", "-ba")]
    assert trees[0]["link"].position.tolist() == [0, int(ordered)]
    torch.manual_seed(0)
    model = AAN.from_trees(trees, 8, 2, aggr="position")
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    assert torch.allclose(model(trees[0]), model(trees[1]), atol=1e-4) != ordered


@pytest.mark.parametrize("unfold", [None, "paths", "layers", "siblings"])
def test_shuffling_a_graph_changes_no_output(unfold):
    rng = random.Random(0)
    graph = nx.gnm_random_graph(12, 20, seed=0)
    if unfold is None:
        graph = nx.DiGraph([sorted(edge) for edge in graph.edges])
    nodes = [(node, {"kind": rng.choice("ab"), "size": rng.random()}) for node in graph]
    edges = [(*edge, {"bond": rng.choice("xy")}) for edge in graph.edges]
    trees = []
    for _ in range(2):
        shuffled = type(graph)()
        shuffled.add_nodes_from(rng.sample(nodes, len(nodes)))
        shuffled.add_edges_from(rng.sample(edges, len(edges)))
        trees.append(from_networkx(shuffled, unfold=unfold, direction="parent_to_child"))
    out = outputs(trees, aggr="position", pool=["root", "sum"])
    assert_close(out[0], out[1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("unfold", [None, "paths", "layers", "siblings"])
def test_a_target_leaves_the_input(unfold):
    graph = star(["top", None, "low"], "label")
    tree = from_networkx(graph, target="label", node_attrs=["label"], unfold=unfold)
    assert not any("label" in domain for domain in tree.domain_names)
    values, nodes = tree.targets("label")
    assert ([tree.strings[value] for value in values], nodes.tolist()) == (["top", "low"], [0, 2])
    assert tree.own_store().get("y") == (None if unfold else "top")
    graph.graph["label"] = np.array([0.5, 2.0])
    assert from_networkx(graph, target="label", unfold=unfold).y.tolist() == [0.5, 2.0]


def test_a_data_set_may_hold_roots_with_no_target_and_go_through_pygs_loader():
    graphs = [star([1, 2]), star([None, 3]), star([4]).to_undirected()]
    dataset = NeuroTreeDataset([from_networkx(graph, target="w") for graph in graphs])
    assert dataset.batch().y == [1, None, None]
    assert dataset.batch().targets("w")[0].tolist() == [1, 2, 3, 4]
    dataset = NeuroTreeDataset([from_networkx(graph) for graph in graphs])
    (batch,) = DataLoader(dataset, batch_size=3)
    assert batch["w"].x.tolist() == [1, 2, 3, 4]


def test_random_targets_score_chance():
    rng = random.Random(0)
    graphs = [star([rng.choice("ab")] * 3, "label") for _ in range(120)]
    trees = [from_networkx(graph, target="label") for graph in graphs]
    model = NeuroTreeClassifier(8, epochs=3, random_state=0, verbose=False).fit(trees[:60])
    assert 0.3 < model.score(trees[60:], [tree.y for tree in trees[60:]]) < 0.7
    unlabelled = from_networkx(nx.DiGraph([(0, 1)]), target="label")
    assert model.predict([unlabelled])[0] in "ab"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"direction": "child_to_parent", "ordered": True, "node_attrs": {"w", "v"}},
        {"unfold": "layers", "height": np.int64(2), "edge_attrs": [], "target": "w"},
    ],
)
def test_recorded_options_convert_in_the_same_way(options):
    graph = star([1, 2, 3])
    tree = from_networkx(graph, **options)
    assert_same_tree(from_networkx(graph, **json.loads(tree.converter)["options"]), tree)


def test_a_rooted_trees_options_never_unfold_the_next_graph():
    graph = nx.path_graph(3)
    tree = from_networkx(graph, root=1)
    assert tree.converter == from_networkx(graph, root=2).converter
    options = json.loads(tree.converter)["options"]
    with pytest.raises(ValueError, match="Pass root="):
        from_networkx(graph, **options)
    graph.graph["root"] = 1
    assert links(from_networkx(graph, **options)) == links(tree)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "up"}, "Unknown direction"),
        ({"unfold": "path"}, "Unknown unfold"),
        ({"height": 0}, "height must be"),
        ({"root": "nobody"}, "not a node"),
        ({"root": 0, "unfold": "paths"}, "no root"),
        ({"ordered": True, "unfold": "paths"}, "no order"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        from_networkx(nx.path_graph(2), **options)


def test_a_saved_model_that_learned_from_masks_still_gets_them(tmp_path):
    graphs = [star([flag, True], "train_mask") for flag in (True, False) * 3]
    model = NeuroTreeClassifier(8, epochs=1, random_state=0, verbose=False)
    model.fit([from_networkx(graph, mask_inputs=True) for graph in graphs], list("ababab"))
    expected = model.predict_proba(graphs)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").predict_proba(graphs) == pytest.approx(expected)
    assert expected[0, 0] != expected[1, 0]
