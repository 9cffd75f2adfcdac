import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tann_pyg.data import Trie
from tann_pyg.nn import TANN, MLPBank
from tests.helpers import pairs


def test_a_banks_dropout_keeps_the_mean():
    bank, x, expert = MLPBank([1, 999, 1], dropout=0.25), torch.ones(200, 1), np.zeros(200, int)
    for parameter in bank.parameters():
        nn.init.ones_(parameter)
    dropped = bank(x, expert)
    assert dropped.std() > 10
    assert_close(dropped.mean(), bank.eval()(x, expert).mean(), rtol=0.01, atol=0)


def test_a_bank_takes_integers_and_arrays_and_keeps_its_type():
    trie, leaf, x = Trie.complete(1), torch.tensor([1, 2]), torch.tensor([[1, 2, 3], [4, 0, 6]])
    model = TANN(trie, MLPBank([3, 4, 2]))
    for given_as in (x, x.numpy(), x.double().numpy()):
        assert_close(model(given_as, leaf), model(x.float(), leaf))
    assert next(TANN(trie, MLPBank([3, 2]).double()).parameters()).dtype == torch.double


def test_a_misused_bank_is_named():
    model = TANN(Trie.complete(1), MLPBank([2, 2]))
    for error, message, attempt in [
        (ValueError, "would be lost", lambda: TANN(Trie.complete(2), model.experts)),
        (ValueError, "as wide as its output", lambda: MLPBank([3, 4, 1], residual=True)),
        (ValueError, "dropout", lambda: MLPBank([3, 4, 1], dropout=-0.5)),
        (TypeError, "trunk that pools", lambda: model(pairs())),
    ]:
        with pytest.raises(error, match=message):
            attempt()
