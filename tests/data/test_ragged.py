import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close
from torch_geometric.loader import DataLoader

from tann_pyg import NeuroNode, NeuroTree, NeuroTreeDataset, Ragged
from tann_pyg.nn import AAN, Frozen
from tann_pyg.transforms import MergeSubtrees
from tests.helpers import SumCell, edges


def sounds(*waves):
    leaves = [NeuroNode(Ragged(torch.tensor(wave).float()), "sound") for wave in waves]
    return NeuroNode(children=leaves).to_tree()


def waves_of(tree):
    store = tree["sound"]
    return [wave.tolist() for wave in store.ragged_steps.split(store.x.tolist())]


class Ramp(nn.Module):
    """Sees order and length, and keeps what it was given."""

    row_wise = True

    def __init__(self):
        super().__init__()
        self.linear, self.calls = nn.Linear(2, 4), []

    def forward(self, x, lengths):
        self.calls.append((x.tolist(), lengths.tolist()))
        ramp = (x * torch.arange(1, x.size(1) + 1)).sum(dim=1)
        return self.linear(torch.stack([ramp, lengths], dim=1))


def test_an_encoder_gets_each_distinct_payload_once_padded_and_with_its_length():
    trees = NeuroTreeDataset([sounds([1, 2, 3], [4]), NeuroNode().to_tree(), sounds([4], [])])
    model = AAN({"sound": Ramp()}, 4)
    model(trees.batch())
    assert model.encoders["sound"].calls == [([[1, 2, 3], [4, 0, 0], [0, 0, 0]], [3, 1, 0])]


@given(
    st.lists(
        st.lists(st.lists(st.integers(0, 1), max_size=3), min_size=1, max_size=3),
        min_size=1,
        max_size=3,
    )
)
def test_batching_and_merging_change_nothing(forest):
    trees = NeuroTreeDataset([sounds(*waves) for waves in forest])
    model = AAN({"sound": Ramp()}, 4, aggr="position")
    found = [model(trees.batch()), model(next(iter(DataLoader(trees, 3))))]
    model.merge = False
    alone = torch.cat([model(sounds(*waves)) for waves in forest])
    assert_close(found, [alone, alone])


def test_payloads_survive_files_subgraphs_and_merging(tmp_path):
    NeuroTreeDataset([sounds([9]), sounds([1, 2], [2, 1], [1, 2])]).save(tmp_path / "trees")
    tree = NeuroTreeDataset.load(tmp_path / "trees")[1]
    assert waves_of(tree.subgraph({"node": torch.tensor([1, 3])})) == [[2, 1]]
    assert waves_of(MergeSubtrees()(tree)) == [[1, 2], [2, 1]]
    assert waves_of(tree) == [[1, 2], [2, 1], [1, 2]]


def test_words_keep_their_text():
    texts = [Ragged(["a", "b"]), Ragged(["c"])]
    tree = NeuroTree.from_edge_index(edges((0, 1)), {"text": texts})
    assert [tree.strings[word] for word in tree["text"].ragged_steps] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("payloads", "cause"),
    [
        ([Ragged([1.0]), [1.0]], "Only some payloads of domain 'x'"),
        ([[1.0], [1.0, 2.0]], r"domain 'x' must have one shape.*Ragged"),
        ([Ragged(torch.ones(2, 3)), Ragged(torch.ones(2, 4))], "domain 'x' must have one shape"),
        ([Ragged([float("nan")])], "domain 'x' holds NaN"),
    ],
)
def test_bad_payloads_name_their_domain(payloads, cause):
    with pytest.raises(ValueError, match=cause):
        NeuroNode(children=map(NeuroNode, payloads)).to_tree()


def test_a_whole_text_is_not_taken_for_its_letters():
    with pytest.raises(TypeError, match="Split a text"):
        Ragged("a text")


class Mean(nn.Module):
    """Takes no lengths, so padding would change its result."""

    def forward(self, x):
        return x.mean(dim=1, keepdim=True).expand(-1, 4)


@pytest.mark.parametrize("encoder", [Mean(), Frozen(Mean()), Frozen(nn.Unflatten(1, (-1, 1)))])
def test_an_encoder_that_takes_no_lengths_sees_no_padding(encoder):
    if isinstance(getattr(encoder, "module", None), nn.Unflatten):
        encoder.head = nn.Sequential(nn.Flatten(), Mean())
    waves = [[1, 2, 6], [4], [], [1, 3, 2], [5, 7]]
    model = AAN({"sound": encoder}, 4, cell=SumCell())
    assert model(NeuroTreeDataset(map(sounds, waves)).batch())[:, 0].tolist() == [3, 4, 0, 2, 6]
