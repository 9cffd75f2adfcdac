"""Files of every format version, beside what the code that wrote them computed from them."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from tann_pyg import NeuroTreeDataset, from_python, load
from tann_pyg.nn import AncestorNet
from tann_pyg.transforms import TrieRouter
from tests.helpers import subtrees, texts

FILES = Path(__file__).parent / "released"
EXPECTED = json.loads((FILES / "expected-1.json").read_text())
SECOND = json.loads((FILES / "expected-2.json").read_text())
THIRD = json.loads((FILES / "expected-3.json").read_text())

# Both versions' models answer for the inputs in SECOND.
both_versions = pytest.mark.parametrize(("version", "expected"), [(2, SECOND), (3, THIRD)])


def test_a_version_1_classifier_predicts_as_it_did(tmp_path):
    model = load(FILES / "classifier-1.pt")
    stored = NeuroTreeDataset.load(FILES / "dataset-1.pt")
    fresh = [from_python(source) for source in EXPECTED["sources"]]
    model.save(tmp_path / "again")
    for each in (model, load(tmp_path / "again")):
        for trees in (stored, fresh, [*stored[:3], *fresh[3:]]):
            found = each.predict_proba(trees)[:, 0]
            assert found == pytest.approx(EXPECTED["probabilities"], abs=1e-5)


def test_a_version_1_trie_model_predicts_as_it_did():
    found = load(FILES / "tann-1.pt").predict(np.array(EXPECTED["rows"]))
    assert found == pytest.approx(EXPECTED["predictions"], abs=1e-5)


def test_a_version_2_data_set_holds_what_the_converter_makes():
    stored = NeuroTreeDataset.load(FILES / "dataset-2.pt")
    fresh = NeuroTreeDataset(SECOND["sources"], from_python)
    assert subtrees(stored.batch()) == subtrees(fresh.batch())
    assert texts(stored[1], "name") == ["total_1", "b", "c"]


@pytest.mark.parametrize("mmap", [False, True])
def test_a_version_3_data_set_holds_its_trees_attributes_and_hints(mmap):
    stored = NeuroTreeDataset.load(FILES / "dataset-3.pt", mmap=mmap)
    batch, fresh = stored.batch(), NeuroTreeDataset(SECOND["sources"], from_python).batch()
    assert subtrees(batch) == subtrees(fresh)
    assert texts(stored[1], "name") == ["total_1", "b", "c"]
    assert batch.y.tolist() == list(range(12))
    assert (stored[5].note["file"], stored[5].note["span"].tolist()) == ("é5.py", [5, 6])
    assert np.array_equal(batch._subtrees, fresh._subtrees)


@both_versions
def test_a_classifier_predicts_as_it_did(version, expected, tmp_path):
    model = load(FILES / f"classifier-{version}.pt")
    model.save(tmp_path / "again")
    fresh = [from_python(source) for source in SECOND["sources"]]
    for each in (model, load(tmp_path / "again")):
        for trees in (NeuroTreeDataset.load(FILES / f"dataset-{version}.pt"), fresh):
            assert each.predict_proba(trees)[:, 0] == pytest.approx(expected["trees"], abs=1e-5)


@both_versions
def test_a_graph_classifier_and_its_kernel_predict_as_they_did(version, expected):
    graphs = [
        Data(x=torch.tensor(labels)[:, None], edge_index=to_undirected(torch.tensor(pairs).t()))
        for pairs, labels in SECOND["graphs"]
    ]
    found = load(FILES / f"graph-classifier-{version}.pt").predict_proba(graphs)[:, 0]
    assert found == pytest.approx(expected["graph_probabilities"], abs=1e-5)


@both_versions
def test_a_node_classifier_predicts_as_it_did(version, expected):
    model = load(FILES / f"node-classifier-{version}.pt")
    new = model.predict_proba(nx.DiGraph(SECOND["chart"]), known=SECOND["known"])
    for found, name in ((model.predict_proba(), "fitted_nodes"), (new, "new_nodes")):
        assert {node: row[0] for node, row in found.items()} == pytest.approx(
            expected[name], abs=1e-5
        )


@both_versions
def test_a_table_model_predicts_as_it_did(version, expected):
    with pytest.warns(match="has a category that the model does not know"):
        found = load(FILES / f"table-{version}.pt").predict_proba(SECOND["rows"])[:, 0]
    assert found == pytest.approx(expected["fruit"], abs=1e-5)


def test_a_model_that_learned_a_mask_as_an_input_still_gets_it():
    graphs = [nx.path_graph(3, nx.DiGraph) for _ in range(3)]
    for shown, graph in enumerate(graphs):
        nx.set_node_attributes(graph, {node: node < shown for node in graph}, "train_mask")
    found = load(FILES / "masks-3.pt").predict(graphs)
    assert found == pytest.approx([0.803887, 0.815487, 0.824164], abs=1e-5)


def test_an_old_model_warns_of_a_file_that_is_now_read_differently():
    tree = from_python(SECOND["sources"][0])
    tree.converter = json.dumps(json.loads(tree.converter) | {"revised": True})
    with pytest.warns(UserWarning, match="read some of these files differently"):
        load(FILES / "classifier-3.pt").predict([tree])


def test_a_version_1_router_routes_as_it_did():
    router = TrieRouter.load(FILES / "router-1.pt")
    assert [int(router(from_python(each)).leaf) for each in SECOND["sources"]] == SECOND["leaves"]


def test_version_2_routers_with_sparse_weights_or_nested_keys_route_as_they_did():
    rows = scipy.sparse.csr_array(THIRD["rows"])
    assert TrieRouter.load(FILES / "router-2.pt")(rows).tolist() == THIRD["leaves"]
    assert TrieRouter.load(FILES / "prefix-router-2.pt")(THIRD["keys"]).tolist() == THIRD["stops"]


def test_a_version_3_trie_model_with_sparse_splits_predicts_as_it_did():
    found = load(FILES / "tann-3.pt").predict(scipy.sparse.csr_array(THIRD["rows"]))
    assert found == pytest.approx(THIRD["predictions"], abs=1e-5)


def test_a_version_1_ancestor_net_answers_as_it_did():
    found = AncestorNet.load(FILES / "ancestors-1.pt").ancestors("salmon")
    assert found == pytest.approx(SECOND["ancestors"], abs=1e-5)
