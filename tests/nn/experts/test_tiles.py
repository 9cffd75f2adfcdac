import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from tann_pyg.nn.experts import tiles


@given(st.lists(st.integers(0, 300), min_size=1, max_size=40).filter(any))
def test_tiles_hold_their_own_experts_samples_and_little_padding(counts):
    expert = np.random.default_rng(0).permutation(np.arange(len(counts)).repeat(counts))
    x = torch.tensor(np.c_[expert, np.arange(len(expert))])
    arranged = tiles.Tiles(expert, tiles._WASTE_ON_CPU // 10, x.device)
    blocks = list(arranged.gather(x, None))
    for block, owners in zip(blocks, arranged.split(torch.tensor(arranged.active)), strict=True):
        assert (block[..., 0] == owners[:, None]).all()
        assert block[..., 1].numel() - len(block[..., 1].unique()) <= 10
    assert torch.equal(arranged.scatter(blocks), x)
