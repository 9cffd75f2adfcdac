import copy

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch_geometric.data import Batch, Data

from examples.papers.experts import EXPERTS
from tann_pyg import NeuroTreeDataset, from_python
from tann_pyg.data import Trie
from tann_pyg.nn import AAN, TANN, MLPBank, RowAdam
from tann_pyg.nn.experts import tiles
from tests.helpers import GNN
from tests.ranks import on_two_ranks

every_combine = pytest.mark.parametrize("combine", ["leaf", "chain", "sum"])


def mlp():
    return nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 3))


def oracle(trie, combine, expert, samples, leaf):
    """One sample at a time, up its parents and back down."""
    outputs = []
    for x, node in zip(samples, leaf.tolist(), strict=True):
        route = [node]
        while route[0]:
            route.insert(0, int(trie.parents[route[0]]))
        if combine == "chain":
            for node in route:
                x = expert(node)(x)
        else:
            x = sum(expert(node)(x) for node in (route if combine == "sum" else route[-1:]))
        outputs.append(x)
    return torch.cat(outputs)


def assert_same(actual, expected, inputs):
    assert_close(actual, expected)
    weights = torch.randn_like(actual)
    grads = (
        torch.autograd.grad(out, inputs, weights, allow_unused=True) for out in (actual, expected)
    )
    for ours, theirs in zip(*grads, strict=True):
        assert_close(*(grad if grad is None else grad.to_dense() for grad in (ours, theirs)))


@st.composite
def routes(draw):
    """A trie of any shape, and samples that may crowd into one node."""
    trie = Trie([-1, *(draw(st.integers(0, n)) for n in range(draw(st.integers(0, 24))))], True)
    nodes = draw(st.lists(st.integers(0, len(trie) - 1), min_size=1, max_size=30))
    return trie, torch.tensor(nodes + nodes[:1] * draw(st.sampled_from([0, 40])))


@every_combine
@pytest.mark.parametrize("kind", ["equal", "different"])
@given(routes())
def test_modules_match_the_oracle(combine, kind, drawn):
    trie, leaf = drawn
    make = mlp if kind == "equal" else lambda node: mlp() if node % 2 else nn.Linear(3, 3)
    model = TANN(trie, make, combine).double()
    x = torch.randn(len(leaf), 3, dtype=torch.double, requires_grad=True)
    expected = oracle(trie, combine, model.expert, x[:, None], leaf)
    assert_same(model(x, leaf), expected, [x, *model.parameters()])


@pytest.mark.parametrize(
    ("combine", "sparse"), [("leaf", 0), ("chain", 0), ("sum", 0), ("leaf", 1), ("sum", 1)]
)
@given(routes())
def test_a_bank_matches_the_oracle(combine, sparse, drawn):
    trie, leaf = drawn
    bank = MLPBank([3, 4, 3], sparse_input=bool(sparse), residual=combine == "chain")
    model = TANN(trie, bank, combine).double()
    first, second, bias, last_bias = (each.view(len(trie), -1) for each in bank.parameters())

    def expert(node):
        into = first[node].view(3, 4) if sparse else first[node].view(4, 3).t()
        return lambda x: (
            (x @ into + bias[node]).relu() @ second[node].view(3, 4).t()
            + last_bias[node]
            + x * bank.residual
        )

    x = torch.randn(len(leaf), 3, dtype=torch.double).relu()
    actual = model(scipy.sparse.csr_matrix(x.numpy()) if sparse else x, leaf)
    assert_same(actual, oracle(trie, combine, expert, x[:, None], leaf), list(model.parameters()))


@pytest.mark.parametrize("kind", ["modules", "bank", "sparse bank"])
@pytest.mark.parametrize("needs_grad", [False, True])
def test_several_blocks_of_tiles_give_what_one_gives(kind, needs_grad, monkeypatch):
    def nested():
        return nn.Sequential(nn.ELU(inplace=True), mlp(), nn.Linear(3, 3, bias=False))

    make = nested if kind == "modules" else MLPBank([3, 4, 3], sparse_input=kind != "bank")
    model = TANN(Trie.complete(4), make, "sum").double()
    leaf = 15 + torch.rand(200).square().mul(16).long()
    x = torch.randn(200, 3, dtype=torch.double, requires_grad=needs_grad)
    samples = x.to_sparse() if kind == "sparse bank" else x
    expected = model(samples, leaf)
    monkeypatch.setattr(tiles, "_WASTE_ON_CPU", 5 * 256)
    assert len(tiles.Tiles(leaf.numpy(), 1, x.device).sizes) > 2
    with torch.no_grad():
        assert_close(model(samples, leaf), expected)
    assert_same(model(samples, leaf), expected, [*model.parameters(), *[x] * needs_grad])


def test_equal_modules_run_together_unless_one_has_a_hook():
    model, calls = TANN(Trie.complete(4), mlp), []
    x, leaf = torch.randn(64, 3), torch.arange(64) % 16 + 15
    with nn.modules.module.register_module_forward_hook(lambda module, *_: calls.append(module)):
        together = model(x, leaf)
    assert model.expert(20) not in calls
    seen = []
    model.expert(20)[0].register_forward_hook(lambda _, given, out: seen.append(given[0]))
    assert_close(model(x, leaf), together)
    assert_close(seen, [x[leaf == 20]])


def with_own_forward(layer):
    layer.forward = torch.zeros_like


def with_fixed_weight(layer):
    del layer.weight
    layer.register_buffer("weight", torch.eye(3))


@pytest.mark.parametrize("alter", [with_own_forward, with_fixed_weight])
def test_one_altered_expert_among_many_equal_ones_gives_its_own_answer(alter):
    model = TANN(Trie.complete(4), lambda: nn.Linear(3, 3))
    alter(model.expert(20))
    x, leaf = torch.randn(16, 3), torch.arange(16) + 15
    assert_close(model(x, leaf), oracle(model.trie, "leaf", model.expert, x[:, None], leaf))


@pytest.mark.parametrize("name", EXPERTS)
def test_the_papers_experts_work(name):
    trie, leaf, x = Trie.complete(2), torch.tensor([3, 6, 3, 4]), torch.randn(4, 5)
    model = TANN(trie, lambda: EXPERTS[name](5, 8, 2)).eval()
    assert_close(model(x, leaf), oracle(trie, "leaf", model.expert, x[:, None], leaf))


@every_combine
def test_whole_gnns_are_experts(combine):
    edges, trie = torch.tensor([[0, 1], [1, 0]]), Trie.complete(1)
    graphs = [Data(x=torch.randn(2 + n, 2), edge_index=edges, leaf=1 + n % 2) for n in range(5)]
    model = TANN(trie, lambda node: mlp() if combine == "chain" and node else GNN(), combine)
    batch = Batch.from_data_list(graphs)
    assert_close(model(batch), oracle(trie, combine, model.expert, graphs, batch.leaf))


def test_aans_are_experts_or_the_trunk():
    trees, leaf = (
        [from_python(s) for s in ("a + b", "f(x)", "c", "d - 1")],
        torch.tensor([2, 1, 2, 2]),
    )
    trie, batch = Trie.complete(1), NeuroTreeDataset(trees).batch()
    model = TANN(trie, lambda: AAN.from_trees(trees, 4, 3))
    assert_close(model(batch, leaf), oracle(trie, "leaf", model.expert, trees, leaf))
    model = TANN(trie, mlp, "sum", trunk=AAN.from_trees(trees, 3))
    assert_close(
        model(batch, leaf), oracle(trie, "sum", model.expert, map(model.trunk, trees), leaf)
    )


def test_modules_take_sparse_samples():
    model, x, leaf = TANN(Trie.complete(1), mlp), torch.randn(5, 3).relu(), torch.arange(5) % 2 + 1
    for sparse in (x.to_sparse(), scipy.sparse.csr_matrix(x.numpy())):
        assert_close(model(sparse, leaf), model(x, leaf))


def test_a_factory_is_told_its_node_and_a_chain_may_change_width():
    def make(node):
        return nn.Linear(5 if node.depth else 3, 2 if node.is_leaf else 5)

    model = TANN(Trie([-1, 0, 0, 2, 2]), make, "chain")
    assert model(torch.randn(3, 3), torch.tensor([4, 1, 3])).shape == (3, 2)


@pytest.mark.parametrize("depth", [1, 4], ids=["in turn", "fused"])
@pytest.mark.parametrize("banked", [False, True])
def test_an_idle_expert_does_not_move(depth, banked):
    trie = Trie.complete(depth)
    model = TANN(trie, MLPBank([3, 4, 3]) if banked else mlp)
    optimizer = (RowAdam if banked else torch.optim.Adam)(model.parameters(), weight_decay=0.1)
    x, leaves = torch.randn(len(trie.leaves), 3), torch.tensor(trie.leaves)
    for first in (0, 1):  # the first leaf has momentum by the time that it is idle
        before = model(x, leaves).detach()
        optimizer.zero_grad()
        model(x[first:], leaves[first:]).square().sum().backward()
        optimizer.step()
    assert (model(x, leaves) != before).any(dim=1).tolist() == [False] + [True] * (len(x) - 1)


@every_combine
def test_under_autocast_the_type_does_not_depend_on_the_routes(combine):
    model = TANN(Trie.complete(1), lambda node: mlp() if node == 2 else nn.Identity(), combine)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        outputs = [
            model(torch.randn(2, 3), torch.tensor(leaf)) for leaf in ([1, 1], [1, 2], [2, 2])
        ]
        outputs.append(TANN(model.trie, MLPBank([3, 3]), combine)(torch.randn(1, 3), np.array([1])))
    assert {output.dtype for output in outputs} == {torch.bfloat16}


def train_one_rank():
    rank, results = torch.distributed.get_rank(), []
    for make, find_unused in ((mlp, False), (mlp, True), (MLPBank([3, 4, 3]), False)):
        model = TANN(Trie.complete(2), make)
        wrapped = DistributedDataParallel(model, find_unused_parameters=find_unused)
        optimizer, start = RowAdam(model.parameters(), lr=0.1), copy.deepcopy(model)
        for _ in range(2):
            optimizer.zero_grad()
            wrapped(torch.randn(2, 3), torch.tensor([3 + rank] * 2)).sum().backward()
            optimizer.step()
        results.append(
            [each(torch.ones(4, 3), torch.arange(3, 7)).detach() for each in (start, model)]
        )
    return results


def test_two_ranks_with_different_experts_end_with_equal_weights(tmp_path):
    first, second = on_two_ranks(train_one_rank, tmp_path)
    assert_close(first, second)
    for before, after in first:
        assert (before != after).any(dim=1).tolist() == [True, True, False, False]


def test_bad_input_is_named():
    trie, x = Trie.complete(1), torch.randn(2, 3)
    model, leaf = TANN(trie, mlp), torch.tensor([1, 2])
    for error, message, attempt in [
        (ValueError, "needs each sample's leaf", lambda: model(x)),
        (ValueError, "each of the 2 samples", lambda: model(x, leaf[:1])),
        (ValueError, "holds 0, where no route", lambda: model(x, leaf - 1)),
        (ValueError, "holds 3, where no route", lambda: model(x, leaf + 1)),
        (ValueError, "Unknown combine 'mean'", lambda: TANN(trie, mlp, "mean")),
        (TypeError, "new module on each call", lambda: TANN(trie, mlp())),
        (ValueError, "expert 1 returned", lambda: TANN(trie, lambda n: nn.Linear(3, n))(x, leaf)),
        (ValueError, "samples of 4 features", lambda: TANN(trie, MLPBank([4, 1]))(x, leaf)),
        (ValueError, "precedes", lambda: Trie([-1, 2, 0])),
    ]:
        with pytest.raises(error, match=message):
            attempt()


@every_combine
@pytest.mark.parametrize("depth", [1, 4], ids=["in turn", "fused"])
def test_an_expert_may_change_its_input_in_place(combine, depth):
    trie = Trie.complete(depth)
    model = TANN(trie, lambda: nn.Sequential(nn.ELU(inplace=True), nn.Linear(3, 3)), combine)
    leaf = torch.tensor(trie.leaves).repeat(2)
    x = torch.randn(len(leaf), 3, requires_grad=True)

    def expert(node):
        return lambda x: model.expert(node)(x.clone())

    expected = oracle(trie, combine, expert, x[:, None], leaf)
    assert_same(model(x, leaf), expected, [x, *model.parameters()])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_arrays_of_any_layout_take_the_type_of_the_experts(dtype):
    model = TANN(Trie.complete(1), lambda: nn.Linear(3, 2)).to(dtype)
    x, leaf = np.arange(12.0).reshape(4, 3), np.array([1, 2, 2, 1])
    expected = model(torch.tensor(x, dtype=dtype).flip(0), leaf)
    assert_close(model(x[::-1], leaf), expected)
    assert_close(model(scipy.sparse.csr_array(x[::-1]), leaf), expected)
    with pytest.raises(TypeError, match="not a list"):
        model(x.tolist(), leaf)
