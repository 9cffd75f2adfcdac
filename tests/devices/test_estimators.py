import pickle

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone

from tann_pyg import (
    NeuroNodeClassifier,
    NeuroTreeClassifier,
    NeuroTreeRegressor,
    TANNClassifier,
    TANNRegressor,
    load,
)
from tann_pyg.cli.run import main
from tann_pyg.estimators import TableClassifier
from tests.devices.samples import sentences
from tests.helpers import word

SMALL = {"hidden_channels": 8, "epochs": 1, "random_state": 0, "verbose": False}
WORDS = [word("f", word("g", word("ab"[n % 2])), word("c")).to_tree() for n in range(12)]
LABELS = np.arange(12) % 2
MATRIX = np.random.default_rng(0).random((12, 3))
GRAPHS = [kind(size) for size in (4, 5) for kind in (nx.cycle_graph, nx.path_graph)]
ROWS = [{"size": float(n), "colour": "rg"[n % 2]} for n in range(12)]
TRIE = SMALL | {"depth": 1, "min_samples_leaf": 2, "split": "balanced"}
CASES = {
    "trees": (NeuroTreeClassifier(trie_depth=1, **SMALL), WORDS, LABELS),
    "subtasks": (NeuroTreeClassifier(parent_task="word", **SMALL), sentences(), LABELS[:4]),
    "graphs": (NeuroTreeRegressor(**SMALL), GRAPHS, [1.0, 2.0, 3.0, 5.0]),
    "dense": (TANNRegressor(combine="chain", input_dropout=0.1, **TRIE), MATRIX, MATRIX[:, 0]),
    "sparse": (TANNClassifier(input_dropout=0.1, **TRIE), scipy.sparse.csr_array(MATRIX), LABELS),
    "table": (TableClassifier(**SMALL), ROWS, LABELS),
}


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.fixture
def no_dropout(monkeypatch):
    """That of the CPU draws other numbers than that of a device."""
    for module in ("estimators.base.heads", "estimators.tries.network", "nn.experts.bank"):
        monkeypatch.setattr(f"tann_pyg.{module}.dropout", lambda x, *_: x)


@pytest.mark.usefixtures("no_dropout")
@pytest.mark.parametrize(("model", "X", "y"), CASES.values(), ids=CASES)
def test_a_model_from_the_device_opens_and_predicts_on_the_cpu(device, tmp_path, model, X, y):
    fitted = clone(model).set_params(device=str(device)).fit(X, y)
    assert getattr(fitted, "estimator_", fitted).network_.device == device
    found = outputs(fitted, X)
    fitted.save(tmp_path / "model.pt")
    opened = load(tmp_path / "model.pt")
    assert opened.device == "cpu"
    assert_allclose(outputs(opened, X), found, atol=1e-4)
    assert_allclose(outputs(opened.set_params(device=device), X), found, atol=1e-4)
    assert getattr(opened, "estimator_", opened).network_.device == device
    assert str(fitted.explain(X[:1])) == str(load(tmp_path / "model.pt").explain(X[:1]))
    if device.type == "sim":  # which draws the CPU's random numbers
        assert_allclose(outputs(clone(model).fit(X, y), X), found, atol=1e-3)


@pytest.mark.parametrize("case", ["trees", "subtasks", "dense", "sparse"])
def test_more_steps_bring_no_more_waits(device, waits, case):
    model, X, y = CASES[case]
    counts = []
    for batch_size in (len(y), len(y), len(y) // 2):  # a first fit may set the device up
        with waits() as found:
            clone(model).set_params(device=device, batch_size=batch_size).fit(X, y)
        counts.append(sorted(found))
    assert counts[2] == counts[1]


def test_a_pickle_holds_nothing_of_the_device(device):
    model = TANNClassifier(device=device, **TRIE).fit(MATRIX, LABELS)
    opened = pickle.loads(pickle.dumps(model))
    assert opened.network_.device.type == "cpu" and model.network_.device == device
    assert_allclose(outputs(opened, MATRIX), outputs(model, MATRIX), atol=1e-6)


def test_a_move_that_fails_leaves_the_model_whole(device, monkeypatch):
    def move_the_experts_only(network, place):
        network.tann._apply(lambda tensor: tensor.to(place))
        raise torch.OutOfMemoryError

    model = TANNClassifier(**TRIE).fit(MATRIX, LABELS)
    expected = outputs(model, MATRIX)
    with monkeypatch.context() as patch, pytest.raises(torch.OutOfMemoryError):
        patch.setattr(type(model.network_), "to", move_the_experts_only)
        model.set_params(device=device).predict(MATRIX)
    assert_allclose(outputs(model.set_params(device="cpu"), MATRIX), expected)


def test_nodes_are_labelled_as_on_the_cpu(device):
    graph = nx.balanced_tree(2, 2, nx.DiGraph)
    model = NeuroNodeClassifier(device=device, **SMALL).fit(graph, {3: "a", 6: "b"})
    found = model.predict_proba(graph, known={4: "a"})
    assert list(model.explain(graph, [1])) == [1]
    expected = model.set_params(device="cpu").predict_proba(graph, known={4: "a"})
    assert_allclose(list(found.values()), list(expected.values()), atol=1e-4)


def test_pretraining_and_embedding_run_on_the_device(device):
    model = NeuroTreeClassifier(device=device, **SMALL).fit(WORDS, LABELS, unlabelled=WORDS[:2])
    found = model.transform(WORDS)
    assert_allclose(found, model.set_params(device="cpu").transform(WORDS), atol=1e-4)


def test_a_fit_leaves_the_random_numbers_of_the_device_alone(device):
    before = torch.get_device_module(device).get_rng_state(device)
    NeuroTreeClassifier(device=device, **SMALL).fit(WORDS, LABELS)
    assert torch.get_device_module(device).get_rng_state(device).equal(before)


@pytest.mark.parametrize(("model", "X", "y"), CASES.values(), ids=CASES)
def test_a_default_device_changes_nothing(device, tmp_path, model, X, y):
    with device:
        clone(model).fit(X, y).save(tmp_path / "model.pt")
        opened = load(tmp_path / "model.pt")
        found, reasons = outputs(opened, X), str(opened.explain(X[:1]))
    expected = clone(model).fit(X, y)
    assert_allclose(found, outputs(expected, X), atol=1e-6)
    assert reasons == str(expected.explain(X[:1]))


def test_the_command_trains_on_the_device_and_predicts_anywhere(device, tmp_path, capsys):
    table, model = tmp_path / "table.csv", str(tmp_path / "model.pt")
    table.write_text("size,kind\n" + "".join(f"{n},{'ab'[n > 5]}\n" for n in range(12)))
    options = ["--label", "kind", "--epochs", "1", "--device", str(device), "-q"]
    assert main(["fit", str(table), "-o", model, *options]) == 0
    printed = []
    for name in ("cpu", str(device)):
        assert main(["predict", model, str(table), "--device", name]) == 0
        printed.append([line.split()[:2] for line in capsys.readouterr().out.splitlines()])
    assert printed[0] == printed[1]
    assert len(printed[0]) == 12


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cuda:99", "'cuda:99' is not available"),
        ("meta", "not available"),
        ("gpu", "Unknown device"),
    ],
)
def test_a_device_that_is_not_there_is_refused_before_the_data_are_read(capsys, name, message):
    for kind in (NeuroTreeClassifier, NeuroNodeClassifier, TANNRegressor, TableClassifier):
        with pytest.raises(ValueError, match=message):
            kind(device=name).fit(None, None)
    with pytest.raises(ValueError, match=message):
        load("no such file", name)
    assert main(["fit", "no such folder", "-o", "model.pt", "--device", name]) == 1
    assert message in capsys.readouterr().err
