"""Small trees with every kind of payload, and the comparison of a device with the CPU."""

import copy

import numpy as np
import torch
from torch.testing import assert_close

from tann_pyg import NeuroNode, NeuroTreeDataset
from tann_pyg.data import Ragged
from tests.helpers import word

CLOSE = {"atol": 2e-4, "rtol": 2e-3, "check_device": False}
STAMP = 1_700_000_000_000


def sentence(number):
    """It repeats a subtree, so there is something to merge."""
    pair = [word("g", word("a"), word("b"), task="part", target=number % 3) for _ in range(2)]
    return word("f", *pair, word("xyz"[number % 3]), task="label", target="pq"[number % 2])


def mixed(number):
    rng = np.random.default_rng(number)
    leaves = [
        NeuroNode(rng.random((32, 32)), "image"),
        NeuroNode(Ragged(rng.normal(size=100 + 30 * number)), "sound"),
        NeuroNode(Ragged(["to", "be", "or", "not"][number % 3 :]), "text"),
        NeuroNode(STAMP + 0.25 * number, "time", task="size", target=number / 2),
        NeuroNode(STAMP + number, "count"),
    ]
    return word("top", *sentence(number).children, *leaves, task="label", target=number % 2)


def sentences(count=4):
    return NeuroTreeDataset([sentence(number).to_tree() for number in range(count)])


def mixtures():
    return NeuroTreeDataset([mixed(number).to_tree() for number in range(3)])


def step(model, loss, *given):
    """The loss and all gradients."""
    model.zero_grad()
    (value := loss(model, *given)).backward()
    return value.detach(), [each.grad for each in model.parameters()]


def squares(model, *given):
    return model(*given).square().sum()


def assert_step_matches(model, loss, make_batch, device, waits, most=0):
    """On the device a step gives the CPU's numbers, and waits at ``most`` that many times."""
    twin = copy.deepcopy(model).to(device)
    step(twin, loss, make_batch())  # a first step may set the device up
    batch = make_batch()
    with waits() as found:
        actual = step(twin, loss, batch)
    assert len(found) <= most, found
    assert_close(on_cpu(actual), on_cpu(step(model, loss, batch.cpu())), **CLOSE)


def on_cpu(values):
    def dense(x):
        return x.cpu().to_dense()

    return torch.utils._pytree.tree_map_only(torch.Tensor, dense, values)
