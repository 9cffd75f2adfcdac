import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import global_mean_pool

from tann_pyg.data import Trie
from tann_pyg.nn import TANN
from tests.helpers import GNN, pairs


@pytest.mark.parametrize(
    ("key", "edit"),
    [
        ("edge_index", lambda edges: edges[:, 1:]),
        ("edge_index", lambda edges: edges.repeat(1, 2)),
        ("edge_index", lambda edges: edges.flip(1)),
        ("edge_weight", lambda edges: torch.rand(edges.size(1))),
        ("names", lambda edges: list("abcd")),
        ("x", lambda edges: edges.sum()),
    ],
)
def test_a_batch_that_would_be_cut_wrongly_is_refused(key, edit):
    batch = pairs()
    batch[key] = edit(batch.edge_index)
    with pytest.raises(ValueError, match=f"'{key}' was added or rearranged after batching"):
        TANN(Trie.complete(1), GNN)(batch)


def test_a_sparse_adjacency_matrix_is_named():
    with torch.sparse.check_sparse_tensor_invariants():
        graphs = [Data(x=torch.ones(2, 2), adj_t=torch.eye(2).to_sparse(), leaf=n) for n in (1, 2)]
        batch = Batch.from_data_list(graphs)
    with pytest.raises(ValueError, match=r"'adj_t' is a sparse.*edge_index"):
        TANN(Trie.complete(1), GNN)(batch)


def shoppers():
    graphs = [HeteroData(leaf=1 + n % 2) for n in range(4)]
    for n, graph in enumerate(graphs):
        graph["user"].x, graph["user"].age, graph["item"].num_nodes = (
            torch.ones(2, 1),
            torch.ones(2),
            3,
        )
        graph["user", "buys", "item"].edge_index = torch.tensor([[0] * (n + 1), [2] * (n + 1)])
    return Batch.from_data_list(graphs)


class CountPurchases(nn.Module):
    def forward(self, batch):
        return batch["item"].batch[batch["buys"].edge_index[1]].bincount()


@pytest.mark.parametrize(
    ("store", "key", "edit"),
    [
        ("buys", "edge_index", lambda edges: edges[:, 1:]),
        ("buys", "edge_index", lambda edges: torch.stack([edges[0], edges[1].flip(0)])),
        (("item", "sold_to", "user"), "edge_index", lambda edges: edges.flip(0)),
        ("user", "weight", lambda edges: torch.ones(8)),
    ],
)
def test_a_heterogeneous_batch_that_would_be_cut_wrongly_is_refused(store, key, edit):
    batch = shoppers()
    batch[store][key] = edit(batch["buys"].edge_index)
    with pytest.raises(ValueError, match=f"'{key}' of .* was added or rearranged after batching"):
        TANN(Trie.complete(1), CountPurchases)(batch)


def test_a_heterogeneous_batch_may_lose_an_attribute_and_have_a_type_without_any():
    batch = shoppers()
    del batch["user"].age
    assert TANN(Trie.complete(1), CountPurchases)(batch).tolist() == [1, 2, 3, 4]


def test_experts_see_new_values_and_followed_attributes_and_leave_the_batch_alone():
    class Pool(nn.Module):
        def forward(self, batch):
            batch.x = batch.x + 1
            return global_mean_pool(batch.x, batch.x_batch)

    batch, model = pairs(follow_batch=["x"]), TANN(Trie.complete(1), Pool)
    batch.x = x = torch.randn(8, 5)
    for leaf in (torch.ones(4, dtype=torch.long), batch.leaf):
        assert_close(model(batch, leaf), x.view(4, 2, 5).mean(dim=1) + 1)
