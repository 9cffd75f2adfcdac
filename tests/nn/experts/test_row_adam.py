import torch
from torch import nn
from torch.testing import assert_close

from tann_pyg.nn import RowAdam


def test_row_adam_is_adamw_on_the_rows_that_have_gradients():
    sparse = nn.Embedding(4, 3, sparse=True)
    dense = nn.Embedding.from_pretrained(sparse.weight.detach().clone(), freeze=False)
    idle = sparse.weight[1].clone()
    for table, kind in ((sparse, RowAdam), (dense, torch.optim.AdamW)):
        optimizer = kind(table.parameters(), lr=0.1, weight_decay=0.1)
        for rows in ([0, 2, 3], [3, 0, 2, 2], [2, 3, 0]):
            optimizer.zero_grad()
            table(torch.tensor(rows)).square().sum().backward()
            optimizer.step()
    assert_close(sparse.weight[[0, 2, 3]], dense.weight[[0, 2, 3]])
    assert torch.equal(sparse.weight[1], idle)


def test_row_adams_l2_is_adams_weight_decay():
    ours, theirs = (nn.Parameter(torch.tensor([1.0, -3.0])) for _ in "ab")
    for weight, optimizer in (
        (ours, RowAdam([ours], 0.1, l2=0.5)),
        (theirs, torch.optim.Adam([theirs], 0.1, weight_decay=0.5)),
    ):
        for _ in range(3):
            weight.grad = torch.ones(2)
            optimizer.step()
    assert_close(ours, theirs)
