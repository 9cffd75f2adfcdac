import copy

import pytest
import torch
from torch.nn.utils import prune
from torch.testing import assert_close

from tann_pyg import NeuroTreeDataset, from_python
from tann_pyg.nn import AAN


@pytest.mark.parametrize("over", ["nodes", "children"])
@pytest.mark.parametrize("merge", [True, False])
def test_pruned_detectors_train_as_if_those_weights_were_held_at_zero(merge, over):
    trees = NeuroTreeDataset(["f(a + b, a + b)", "a + b", "x = 1\ny = 2"], from_python)
    plain = AAN.from_trees(trees, 4, 2, detectors=3, merge=merge, over=over).double()
    pruned = copy.deepcopy(plain)
    prune.l1_unstructured(pruned.detectors, "weight", 0.5)
    for _ in range(3):
        with torch.no_grad():
            plain.detectors.weight *= pruned.detectors.weight_mask
        outputs = [model(trees.batch()) for model in (pruned, plain)]
        assert_close(*outputs)
        for model, out in zip((pruned, plain), outputs, strict=True):
            model.zero_grad()
            out.square().mean().backward()
            torch.optim.SGD(model.parameters(), lr=0.1).step()


def test_a_pruned_embedding_follows_its_weights():
    trees = NeuroTreeDataset(["f(a + b, a + b)", "a + b"], from_python)
    model = AAN.from_trees(trees, 4, 2).eval()
    embedding = model.encoders["type"].embedding
    prune.l1_unstructured(embedding, "weight", 0.5)
    with torch.no_grad():
        embedding.weight_orig *= 2
    found = model(trees.batch())
    prune.remove(embedding, "weight")
    assert_close(found, model(trees.batch()))
