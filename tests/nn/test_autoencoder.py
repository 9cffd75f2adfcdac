from itertools import product

import pytest
import torch
from torch.testing import assert_close

from tann_pyg import NeuroNode, NeuroTreeDataset
from tann_pyg.nn import Autoencoder


def triple(first, second, top, **options):
    children = [NeuroNode(each, "size" if each == 2.0 else "word") for each in (first, second)]
    return NeuroNode(top, "word", children=children, **options).to_tree()


def test_payloads_and_their_absence_are_rebuilt():
    rows = list(product(["a", "b", None, 2.0], ["a", "b", None, 2.0], "cde"))
    trees = NeuroTreeDataset([triple(*row) for row in rows])
    model, batch = Autoencoder.from_trees(trees, 32), trees.batch()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(200):
        optimizer.zero_grad()
        model.loss(batch).backward()
        optimizer.step()
    expected = [payload for row in rows for payload in row]
    rebuilt = model.rebuild(batch)
    assert rebuilt["word"] == [each if isinstance(each, str) else None for each in expected]
    assert rebuilt["size"] == [pytest.approx(2, abs=0.2) if x == 2.0 else None for x in expected]


def test_the_decoder_sees_the_code_and_the_shape_and_nothing_else():
    first = triple("a", 2.0, "c", edge_attr=[[1.0], [2.0]])
    second = triple(None, "b", None, edge_attr=[[3.0], [5.0]])
    model = Autoencoder.from_trees([first, second], 8)
    code = model.encode(first)
    assert_close(code, model.encoder.states(first)[-1:])
    assert_close(model(second, code), model(first), atol=0, rtol=0)
    assert not model(second)["word"].allclose(model(first)["word"])
    left, right, _ = model(first)["word"]
    assert not left.allclose(right)


def test_bad_arguments_are_named():
    trees = NeuroTreeDataset([triple("a", "b", "c")] * 2)
    with pytest.raises(ValueError, match=r"\['type'\].*\['word'\]"):
        Autoencoder.from_trees(trees, 4, domains=["type"])
    with pytest.raises(ValueError, match="one code for each tree"):
        Autoencoder.from_trees(trees, 4).decode(torch.zeros(1, 4), trees.batch())
