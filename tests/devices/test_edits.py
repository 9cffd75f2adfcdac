"""What travels with a batch spares work, and is dropped as soon as the batch is edited."""

import copy
import pickle
from unittest import mock

import pytest
import torch
from torch.testing import assert_close

from tann_pyg import NeuroNode, NeuroTreeLoader
from tann_pyg.data.strings import label_id
from tann_pyg.data.structure import with_structure
from tann_pyg.nn import AAN
from tests.devices.samples import CLOSE, mixtures, sentences
from tests.helpers import CHILD_OF, assert_same_tree

TREES = sentences(3)


def replace_payloads(batch):
    batch["word"].x = batch["word"].x.flip(0)


def overwrite_a_payload(batch):
    batch["word"].x[:1].fill_(label_id("z"))


def rewire(batch):
    children = batch[CHILD_OF].edge_index[0]
    children[:2] = children[:2].flip(0)


def shift_positions(batch):
    batch["link"].position.add_(1)


def cut(batch):
    return batch.subgraph({"node": batch["node"].n_id != 0})


EDITS = [replace_payloads, overwrite_a_payload, rewire, shift_positions, cut]


@pytest.fixture
def model():
    return AAN.from_trees(TREES, 8, 2, aggr="position", pool=("root", "mean"))


def edited(edit, batch):
    return edit(batch) or batch


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("when", ["on the host", "on the device", "in inference mode"])
def test_an_edited_batch_gives_the_answer_for_its_new_contents(device, model, edit, when):
    expected = model(edited(edit, TREES.batch(hints=False))).detach()
    assert not expected.allclose(model(TREES.batch()), atol=1e-3)
    model.to(device)
    batch = with_structure(TREES.batch())
    if when == "on the host":
        found = model(edited(edit, batch).to(device))
    else:
        with torch.inference_mode(when == "in inference mode"):
            model(batch.to(device))
            found = model(edited(edit, batch))
    assert_close(found.cpu(), expected, **CLOSE)


@pytest.mark.parametrize("edit", EDITS)
def test_editing_the_original_changes_no_copy(device, model, edit):
    expected = model(TREES.batch())
    model.to(device)
    batch = with_structure(TREES.batch())
    copies = [batch.clone(), copy.copy(batch).to(device), pickle.loads(pickle.dumps(batch))]
    edit(batch)
    for each in copies:
        assert_close(model(each).cpu(), expected, **CLOSE)


def test_a_subgraph_on_the_device_keeps_every_kind_of_payload(device):
    tree = mixtures()[0]
    subset = {"node": torch.arange(1, tree["node"].num_nodes)}
    del tree["node"]["target:size"]  # whose NaN equals nothing
    assert_same_tree(tree.clone().to(device).subgraph(subset).cpu(), tree.subgraph(subset))


def test_a_tree_is_built_from_payloads_on_two_devices(device):
    tree = NeuroNode(torch.ones(1).to(device), "v", [NeuroNode([2.0], "v")]).to_tree()
    assert sorted(tree["v"].x.flatten().tolist()) == [1, 2]


def test_an_edit_through_numpy_is_noticed_on_the_host(model):
    batches = with_structure(TREES.batch()), TREES.batch(hints=False)
    for batch in batches:
        batch["word"].x.numpy()[0] = label_id("z")
    assert_close(*map(model, batches))


# The worker only cuts batches, so other threads cannot harm it.
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_worker_merges_and_schedules_for_the_step(device, waits, model):
    expected = model(TREES.batch())
    options = {"pin_memory": device.type == "cuda", "multiprocessing_context": "fork"}
    [batch] = NeuroTreeLoader(TREES, 3, num_workers=1, **options)
    model.to(device)(TREES.batch())
    with (
        mock.patch("tann_pyg.data.structure.merged_graph", side_effect=AssertionError),
        mock.patch("tann_pyg.data.schedule._sort_levels", side_effect=AssertionError),
        waits() as found,
    ):
        actual = model(batch.to(device, non_blocking=True))
    assert not found
    assert_close(actual.cpu(), expected, **CLOSE)


def test_lightning_moves_a_batch_that_needs_no_fetch(device, waits, model):
    transfer = pytest.importorskip("lightning.fabric.utilities.apply_func")
    model.to(device)(TREES.batch())
    with waits() as found:
        model(batch := transfer.move_data_to_device(TREES.batch(), device))
    assert batch["word"].x.device == device
    assert not found


def test_a_fetch_is_counted(device, waits):
    x = torch.ones(2).to(device)
    with waits() as found:
        x.cpu()
    assert len(found) == 1
