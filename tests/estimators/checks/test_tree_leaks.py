import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from tann_pyg import NeuroTreeClassifier, NeuroTreeRegressor, load
from tann_pyg.convert import from_brackets, from_json, from_networkx

QUICK = {"hidden_channels": 4, "epochs": 1, "random_state": 0, "verbose": False}
LABELS = [0, 1] * 12
NOISE = np.random.default_rng(0).random(24).tolist()


def document(noise, label):
    return from_json({"x": noise, "meta": {"kind": label, "x": "same"}})


def flagged(noise, label):
    return from_json({"x": noise, "is": [bool(label)]})


def listed(noise, label):
    return from_json([1, 2, 3, noise, 5, str(label)])


def appended(noise, label):
    return from_brackets(f"(S (X w{noise:.1f}) (Y b) (Y b) (Y b) (LABEL {label}))")


def sentence(noise, label):
    return from_brackets(f"({label} (NP w{noise:.1f}) (VP sat))")


def graded(noise, label):
    return from_brackets(f"({label} ({label} w{noise:.1f}) ({round(noise)} sat))")


def graph(noise, label):
    cycle = nx.cycle_graph(3)
    nx.set_node_attributes(cycle, label, "kind")
    nx.set_node_attributes(cycle, {0: noise, 1: 0.5, 2: 2.0}, "x")
    return cycle


def chart(noise, label):
    tree = nx.DiGraph([(0, 1), (0, 2)])
    nx.set_node_attributes(tree, {0: label, 1: 5, 2: 6}, "kind")
    nx.set_node_attributes(tree, noise, "x")
    return tree


def data(noise, label):
    x = torch.tensor([[noise, label], [0.5, label]])
    return Data(x=x, edge_index=torch.tensor([[0, 1], [1, 0]]))


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (document, "meta.kind"),
        (flagged, "is[0]"),
        (listed, "[5]"),
        (appended, "word[4]"),
        (sentence, "label"),
        (graded, "label"),
        (graph, "kind"),
        (chart, "kind"),
        (data, "x[1]"),
    ],
)
def test_a_copy_of_the_label_stays_out_after_saving(make, name, tmp_path):
    samples = list(map(make, NOISE, LABELS))
    with pytest.warns(UserWarning, match="left out: it repeats the label"):
        model = NeuroTreeClassifier(**QUICK).fit(samples, LABELS)
    model.save(tmp_path / "m.pt")
    loaded = load(tmp_path / "m.pt")
    assert name in loaded.left_out_
    swapped = list(map(make, NOISE, LABELS[::-1]))
    np.testing.assert_allclose(loaded.predict_proba(swapped), model.predict_proba(samples))
    assert np.ptp(loaded.transform(swapped), axis=0).any()  # the other inputs still count
    assert len(loaded.explain(samples[:1])) == 1


def test_a_document_needs_no_key_that_was_left_out():
    bare = [{"x": noise} for noise in NOISE]
    prices = [100 * noise for noise in NOISE[::-1]]
    whole = [from_json(bare[at] | {"nr": 9_000_000 + at, "p": prices[at]}) for at in range(24)]
    with pytest.warns(UserWarning, match="'(nr|p)' is left out"):
        model = NeuroTreeRegressor(**QUICK).fit(whole, prices)
    assert sorted(model.left_out_) == ["nr", "p"]
    np.testing.assert_allclose(model.predict(map(from_json, bare)), model.predict(whole))


def test_what_is_listed_or_merely_predicts_the_label_stays():
    documents = list(map(document, NOISE, LABELS))
    graphs = [from_networkx(each, node_attrs=["kind"]) for each in map(graph, NOISE, LABELS)]
    for samples, y, keep in [
        (documents, LABELS, ["meta.kind"]),
        (graphs, LABELS, None),
        (documents, ["no", "yes"] * 12, None),
    ]:
        assert not NeuroTreeClassifier(keep=keep, **QUICK).fit(samples, y).left_out_


def test_the_targets_key_is_no_input_when_a_new_document_still_has_it():
    flats = [{"rooms": n % 4, "floor": n % 3, "rent": 100 * (n % 4)} for n in range(12)]
    trees, whole = [from_json(each, target="rent") for each in flats], list(map(from_json, flats))
    model = NeuroTreeRegressor(**QUICK).fit(trees)
    np.testing.assert_allclose(model.predict(whole), model.predict(trees), rtol=1e-5)
    explanation, expected = model.explain([whole[0]])[0], model.explain([trees[0]])[0]
    assert repr(explanation) == repr(expected)
