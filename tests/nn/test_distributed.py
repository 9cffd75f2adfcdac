"""Two ranks with ``DistributedDataParallel``'s default arguments, against one process."""

import pytest
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

from tann_pyg import NeuroNode, NeuroTreeDataset, Ragged
from tann_pyg.data import Trie
from tann_pyg.nn import AAN, TANN, Autoencoder, DFCConv, DFDConv, MultiTask, Parent
from tann_pyg.nn.experts import MLPBank
from tests.helpers import CHILD_OF, SIBLING, perturbed, word
from tests.ranks import on_two_ranks

POINT = NeuroNode([1.0, 2.0], "point", task="size", target=0.5)
TEXT = NeuroNode(Ragged(["x", "y"]), "text", [word("b")], task="tag", target="noun")
RICH = word(
    "a",
    word("c", POINT, TEXT, adjacency=torch.rand(2, 2, 2), edge_attr=torch.rand(2, 3)),
    POINT,
    task="mood",
    target="glad",
)
# The second tree has no second level, A_c or subtask, and only one domain. The third has nothing.
TREES = NeuroTreeDataset(
    node.to_tree() for node in (RICH, word("b", task="mood", target="sad"), NeuroNode())
)
STEPS = [(0, 1), (2, 0), (1, 2)]  # each rank's tree


def squares(call, model, batch):
    return call(batch).square().sum()


def swept(call, model, batch):
    x = torch.linspace(-1, 1, 3 * batch["node"].num_nodes).double().view(-1, 3)
    a_c = batch[SIBLING].edge_index
    return call(x, batch[CHILD_OF].edge_index, sibling_index=a_c).square().sum()


def routed(call, model, batch):
    size = batch["node"].num_nodes
    return call(torch.ones(size, 3).double(), torch.full([size], 3 + size % 4)).square().sum()


def aan(**options):
    return lambda: AAN.from_trees(TREES, 4, 2, **{"cell": "egnn_a", **options})


def multitask():
    return MultiTask.from_trees(TREES, 4, subtasks={"up": Parent("word")}, cell="egnn_c")


def without_e_c(tree):
    del tree[SIBLING].edge_attr, tree["link"].x
    return tree


PLAIN = NeuroTreeDataset(TREES, without_e_c)
CASES = {
    "AAN": (aan(), squares, TREES),
    "AAN pooled": (aan(pool=["max", "mean"], detectors=2, direction="both"), squares, TREES),
    "AAN by nodes": (aan(pool=None, num_layers=2), squares, TREES),
    "AAN lan": (lambda: AAN.from_trees(PLAIN, 4, 2, "lan"), squares, PLAIN),
    "MultiTask": (multitask, lambda call, model, batch: model.loss(batch, call(batch)), TREES),
    "one task": (multitask, lambda call, _, batch: call(batch)["tag"].square().sum(), TREES),
    "Autoencoder": (
        lambda: Autoencoder.from_trees(PLAIN, 4),
        lambda call, _, batch: call(batch, loss=True),
        PLAIN,
    ),
    "DFCConv laan": (lambda: DFCConv(3, 4, "laan"), swept, PLAIN),
    "DFCConv treelstm": (lambda: DFCConv(3, 4, "treelstm"), swept, PLAIN),
    "DFDConv": (lambda: DFDConv(3, 4, "gaau"), swept, PLAIN),
    "TANN": (lambda: TANN(Trie.complete(2), lambda: nn.Linear(3, 3), "chain"), routed, PLAIN),
    "TANN bank": (lambda: TANN(Trie.complete(2), MLPBank([3, 4, 3])), routed, PLAIN),
}


def gradients(case, rank=None):
    """Those of each step: of this rank's tree under the wrapper, or else of both trees' mean."""
    make, loss, trees = CASES[case]
    torch.manual_seed(0)
    model = perturbed(make())
    call, steps = model if rank is None else DistributedDataParallel(model), []
    for step in STEPS:
        model.zero_grad()
        own = step if rank is None else [step[rank]]
        (sum(loss(call, model, trees.batch([tree])) for tree in own) / len(own)).backward()
        steps.append(
            {
                name: torch.zeros_like(each) if each.grad is None else each.grad.clone()
                for name, each in model.named_parameters()
            }
        )
    return steps


def trained_experts(rank=None):
    """The weights after two steps. The second reaches neither of the first's experts."""
    torch.manual_seed(0)
    model = TANN(Trie.complete(2), lambda: nn.Linear(3, 3))
    call = model if rank is None else DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1, weight_decay=0.5)
    for leaves in torch.tensor([[3, 4], [5, 5]]):
        own = leaves if rank is None else leaves[[rank]]
        optimizer.zero_grad()
        call(torch.ones(len(own), 3), own).square().mean().backward()
        optimizer.step()
    return model.state_dict()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    def work():
        rank = torch.distributed.get_rank()
        return {"experts": trained_experts(rank)} | {case: gradients(case, rank) for case in CASES}

    return on_two_ranks(work, tmp_path_factory.mktemp("ranks"))


def test_an_idle_expert_stays_still_as_in_one_process(results):
    for found in results:
        assert_close(found["experts"], trained_experts())


@pytest.mark.parametrize("case", CASES)
def test_two_ranks_give_the_gradients_of_one_process(case, results):
    expected = gradients(case)
    assert any(each.any() for each in expected[0].values())
    for found in results:
        assert_close(found[case], expected)
