import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Batch

from tann_pyg import NeuroTree, NeuroTreeDataset, NeuroTreeLoader
from tann_pyg.nn import AAN, AncestorNet, Autoencoder, MultiTask, Parent
from tann_pyg.nn.encoders.basic import Standardize
from tann_pyg.nn.ops.linear_max import segment_argmax
from tests.devices.samples import (
    CLOSE,
    STAMP,
    assert_step_matches,
    mixtures,
    sentence,
    sentences,
    squares,
    step,
)

POOLED = {"pool": ("root", "max", "mean", "sum"), "detectors": 5}


def own_loss(model, batch):
    return model.loss(batch)


@pytest.mark.parametrize(
    "options",
    [
        POOLED | {"aggr": "position"},
        POOLED | {"aggr": "mean", "direction": "both", "over": "children"},
        {"cell": "treelstm", "pool": None},
    ],
    ids=["pooled", "both", "nodes"],
)
def test_a_step_of_an_aan_never_waits(device, waits, options):
    trees = sentences()
    model = AAN.from_trees(trees, 8, 2, **options)
    assert_step_matches(model, squares, lambda: trees.batch().to(device), device, waits)


@pytest.mark.parametrize("is_moved", [True, False])
def test_all_kinds_of_payloads_and_tasks_train_without_a_wait(device, waits, is_moved):
    trees = mixtures()
    subtasks = {"above": Parent("word")}
    model = MultiTask.from_trees(trees, 8, encoders={"image": "lenet5"}, subtasks=subtasks)
    place = device if is_moved else "cpu"
    assert_step_matches(model, own_loss, lambda: trees.batch().to(place), device, waits)


def test_the_autoencoder_never_waits_and_rebuilds_as_on_the_cpu(device, waits):
    trees = mixtures().only(["word", "time"])
    model = Autoencoder.from_trees(trees, 8, domains=["word", "time"])
    assert_step_matches(model, own_loss, lambda: trees.batch().to(device), device, waits)
    expected = model.rebuild(trees.batch())
    assert model.to(device).rebuild(trees.batch().to(device))["word"] == expected["word"]


def test_edge_features_and_sibling_weights_reach_the_device(device, waits):
    tree = NeuroTree.from_edge_index(
        torch.tensor([[0, 1, 2], [3, 3, 3]]),
        {"word": list("abaf")},
        edge_attr=torch.randn(3, 2),
        sibling_index=torch.tensor([[0, 1], [1, 2]]),
        sibling_attr=torch.rand(2),
    )
    trees = NeuroTreeDataset([tree, tree])
    model = AAN.from_trees(trees, 8, 2)
    assert_step_matches(model, squares, trees.batch, device, waits)
    assert_step_matches(model, squares, lambda: trees.batch().to(device), device, waits)


@pytest.mark.parametrize("most", [0, 1], ids=["moved", "cloned there"])
@pytest.mark.parametrize("size", [1, 3])
def test_a_single_tree_and_a_batch_of_pyg_wait_at_most_once(device, waits, size, most):
    trees = [sentence(number).to_tree() for number in range(size)]

    def make_batch():
        batch = (Batch.from_data_list(trees) if size > 1 else trees[0].clone()).to(device)
        return batch.clone() if most else batch

    model = MultiTask.from_trees(trees, 8, subtasks={"above": Parent("word")})
    assert_step_matches(model, own_loss, make_batch, device, waits, most)


def test_an_image_that_was_changed_on_the_device_is_not_fetched(device, waits):
    trees = mixtures().only(["word", "image"])

    def make_batch():
        batch = trees.batch().to(device)
        batch["image"].x = batch["image"].x.flip(1)
        return batch

    model = AAN.from_trees(trees, 8, 2, encoders={"image": "lenet5"})
    assert_step_matches(model, squares, make_batch, device, waits)


def test_a_payload_on_the_device_gets_its_gradient(device):
    trees = mixtures().only(["word", "image"])
    model = AAN.from_trees(trees, 8, 2)
    batches = trees.batch(), trees.batch().to(device)
    for batch, each in zip(batches, (model, copy.deepcopy(model).to(device)), strict=True):
        batch["image"].x.requires_grad_()
        step(each, squares, batch)
    assert_close(batches[1]["image"].x.grad.cpu(), batches[0]["image"].x.grad, **CLOSE)


@pytest.mark.parametrize(
    "x",
    [
        STAMP + 3 * torch.arange(4),
        STAMP + 2.5 * torch.arange(4).double(),
        2.0**24 + 2 * torch.arange(4),
    ],
    ids=["long", "double", "float"],
)
def test_large_numbers_keep_their_digits(device, x):
    scale = Standardize(1).fit(x)
    twin = Standardize(1).to(device)
    twin.load_state_dict(scale.state_dict())
    found = twin(x if x.dtype == torch.double else x.to(device))
    assert found.cpu().tolist() == pytest.approx([step / 5**0.5 for step in (-3, -1, 1, 3)])
    assert_close(twin.cpu().state_dict(), scale.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_cast_keeps_the_digits_of_the_means(device, dtype):
    scale = Standardize(1).fit(STAMP + 0.25 * torch.arange(4).double())
    for place in ("cpu", device):
        twin = copy.deepcopy(scale).to(place, dtype)
        assert_close(twin.cpu().state_dict(), scale.state_dict(), atol=0, rtol=0)


def test_a_maximum_does_not_hide_nan(device):
    values = torch.tensor([[1.0, 3.0], [torch.nan, -torch.inf], [2.0, 3.0]])
    for place in ("cpu", device):
        found = segment_argmax(values.to(place), np.arange(3), np.zeros(3, int), 1)
        assert found.cpu().tolist() == [[1, 0]]


def test_an_encoder_that_takes_no_lengths_never_waits(device, waits):
    class Mean(nn.Linear):
        def forward(self, x):
            return super().forward(x.mean(dim=1, keepdim=True))

    trees = mixtures().only(["word", "sound"])
    model = AAN.from_trees(trees, 8, 2, encoders={"sound": Mean(1, 8)})
    assert_step_matches(model, squares, lambda: trees.batch().to(device), device, waits)


def test_ancestors_are_those_of_the_cpu(device, tmp_path):
    features = {"cat": [1.0, 0.0], "oak": [0.0, 1.0]}
    net = AncestorNet.from_edges({"cat": "animal", "oak": "plant"}, features, 4)
    x = torch.tensor(list(features.values()))
    expected = net(x)
    assert_close(net.to(device)(x.to(device)).cpu(), expected, **CLOSE)
    net.save(tmp_path / "net.pt")
    assert_close(AncestorNet.load(tmp_path / "net.pt")(x), expected)


def test_models_are_built_and_trained_under_a_default_device(device):
    with device:
        trees = mixtures()
        model = MultiTask.from_trees(trees, 8, encoders={"image": "lenet5"})
        [batch] = NeuroTreeLoader(trees, 3, shuffle=True)
        loss, _ = step(model, own_loss, batch)
        answers = model.predict(batch)
    assert loss.device == device
    assert_close(loss.cpu(), model.cpu().loss(batch).detach(), **CLOSE)
    assert_close(answers, model.predict(batch), **CLOSE)
