import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from tann_pyg.nn.ancestors import parent_step, paths
from tann_pyg.nn.ancestors.parent_step import FLOOR, ParentStep
from tann_pyg.nn.ancestors.paths import best_paths


def unsure_step(num_items, num_parents):
    """Weights whose links have all strengths, and form cycles."""
    step = ParentStep(num_items, num_parents, 3).double()
    with torch.no_grad():
        step.child.normal_(std=0.06)[:, 0] = 0.9
        step.parent.normal_()[:, 0] = 1
    return step


def chances(step):
    table = (64 * (step.child @ step.parent.T - 1)).sigmoid()
    return torch.nn.functional.pad(table, (0, len(table) - table.size(1)))


def oracle(step, index):
    table = chances(step)
    scores = torch.eye(len(table)).double()[index]
    for _ in table:
        scores = torch.maximum(scores, (scores[:, :, None] * table).amax(1))
    return scores * (scores > FLOOR)


@given(st.integers(0, 999), st.integers(1, 9), st.integers(0, 3), st.sampled_from([20, 2**22]))
def test_values_and_gradients_match_the_dense_iteration(seed, num_parents, num_leaves, block):
    torch.manual_seed(seed)
    step = unsure_step(num_parents + num_leaves, num_parents)
    index = torch.randint(len(step.child), (7,))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paths, "BLOCK", block)
        patch.setattr(parent_step, "BLOCK", block)
        fast, plain = best_paths(step, index).to_dense(), oracle(step, index)
    assert_close(fast, plain)
    weights, parameters = torch.randn_like(plain), list(step.parameters())
    assert_close(*(torch.autograd.grad(out, parameters, weights) for out in (fast, plain)))


def test_the_search_finds_every_link_or_the_best_ones():
    step, items = unsure_step(310, 300), torch.arange(310)
    table = chances(step)
    assert torch.equal(step.links(items), (table > FLOOR).nonzero().T)
    best = table >= table.topk(5).values[:, -1:]
    assert torch.equal(step.links(items, 5), ((table > FLOOR) & best).nonzero().T)
