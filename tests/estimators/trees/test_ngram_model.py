import copy

import numpy as np
import pytest
import scipy.sparse
import torch
from torch.testing import assert_close

from tann_pyg.estimators.trees.ngram_model import NgramModel, TableDescent


@pytest.mark.parametrize("dtype", [torch.float, torch.double])
@pytest.mark.parametrize("out_channels", [3, 130])
def test_a_step_is_torchs_descent_on_the_dense_product(dtype, out_channels):
    model = NgramModel(30, out_channels).to(dtype)
    torch.nn.init.normal_(model.table)
    plain = copy.deepcopy(model)
    x = (torch.rand(8, 30) * (torch.rand(8, 30) < 0.5)).to(dtype)
    mix = torch.randn(2, 2, out_channels, dtype=dtype)

    torch.manual_seed(0)
    found = model(model.prepare(None, scipy.sparse.csr_array(x.numpy()), np.array([3, 1])))
    found.backward(mix)
    TableDescent(model, 0.1).step()

    torch.manual_seed(0)
    x = x[[6, 2, 7, 3]]  # the two trees' tokens, and then their subtrees
    x[x != 0] *= (torch.rand(int(x.count_nonzero())) >= 0.6).to(dtype) / 0.4
    expected = plain.head(x @ plain.table).view_as(mix)
    expected.backward(mix)
    torch.optim.SGD([plain.table], 0.1).step()
    assert_close((found, model.table), (expected, plain.table), atol=1e-4, rtol=1e-4)
    assert model.last_read is None
