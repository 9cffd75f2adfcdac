import networkx as nx
import pytest

from tann_pyg import NeuroTreeDataset, from_networkx
from tann_pyg.convert.graphs.attribute_names import batch_names, check_names, graph_names


def graphs():
    first, second = nx.DiGraph([(0, 1, {"bond": 1})], kind="acid"), nx.MultiDiGraph([(0, 1)])
    second.add_node(0, colour="red")
    second.nodes[1][3] = 0.5
    return [first, second]


def from_graphs(options):
    return set().union(*map(graph_names, graphs()))


def from_trees(options):
    trees = [from_networkx(graph, **options) for graph in graphs()]
    return batch_names(NeuroTreeDataset(trees).batch(), options)


@pytest.mark.parametrize("met", [from_graphs, from_trees])
def test_a_name_must_stand_in_one_graph_at_least(met):
    good = {"node_attrs": ["colour", 3], "edge_attrs": "bond"}
    for options in (good, {"target": "kind"}, {"target": "colour"}, {"target": 3}):
        check_names(options, met(options))
    for option, name in (("target", "bond"), ("node_attrs", "kind"), ("edge_attrs", "colour")):
        options = {option: name}
        with pytest.raises(ValueError, match=f"--{option} names '{name}', which no graph has"):
            check_names(options, met(options), spell="--{}".format)
        check_names(options, met(options), whole=False)
    with pytest.raises(ValueError, match=r"They have .*'colour'"):
        check_names({"target": "hue"}, met({"target": "hue"}))
