import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tann_pyg.data import Trie
from tann_pyg.nn import TANN
from tann_pyg.transforms import TrieRouter

KEYS = [first + second for first in "abcdefgh" for second in "xy"]
ROUTER = TrieRouter(2, "prefix").fit(KEYS)
X = torch.ones(len(KEYS), 1)


def make(*combine):
    return nn.ModuleDict({"tann": TANN(ROUTER.trie, lambda: nn.Linear(1, 8), *combine)})


def test_an_unseen_key_is_judged_by_the_prefix_that_it_shares():
    torch.manual_seed(0)
    model, y = make()["tann"], torch.arange(8).repeat_interleave(2)
    optimizer = torch.optim.Adam(model.parameters(), 0.2)
    for _ in range(30):
        optimizer.zero_grad()
        F.cross_entropy(model(X, ROUTER(KEYS)), y).backward()
        optimizer.step()
    unseen = ROUTER([first + "z" for first in "abcdefgh"])
    assert model(X[:8], unseen).argmax(dim=1).tolist() == list(range(8))


def test_other_tries_read_the_leaf():
    assert TANN(Trie.complete(2), lambda: nn.Linear(1, 1)).combine == "leaf"


@pytest.mark.parametrize("combine", ["leaf", "sum"])
def test_stored_weights_predict_as_they_did_however_often_they_are_stored(combine):
    trained, first, second = make(combine), make(), make()
    first.load_state_dict(trained.state_dict())
    second.load_state_dict(dict(first.state_dict()))
    assert torch.equal(second["tann"](X, ROUTER(KEYS)), trained["tann"](X, ROUTER(KEYS)))


def test_loading_leaves_a_chosen_combine_alone_and_so_does_loading_no_experts():
    chosen, default = make("sum"), make()
    chosen.load_state_dict(make("leaf").state_dict())
    default.load_state_dict({}, strict=False)
    assert chosen["tann"].combine == default["tann"].combine == "sum"
