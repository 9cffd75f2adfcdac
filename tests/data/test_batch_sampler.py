import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DistributedSampler, SubsetRandomSampler

from tann_pyg import NeuroTree, NeuroTreeDataset, NeuroTreeLoader
from tests.helpers import chain

SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 30]
CHAINS = NeuroTreeDataset(NeuroTree.from_edge_index(chain(size), y=size) for size in SIZES)
views = st.lists(st.integers(0, len(SIZES) - 1), min_size=1, max_size=20).map(CHAINS.index_select)


def sizes_in(loader):
    return [batch.y.tolist() for batch in loader]


def assert_within(batches, max_nodes, batch_size):
    assert all(sum(sizes) <= max_nodes or len(sizes) == 1 for sizes in batches)
    assert all(len(sizes) <= (batch_size or 20) for sizes in batches)


def test_a_batch_takes_trees_while_they_fit_and_a_large_one_is_alone():
    trees = CHAINS[[0, 1, 2, 3, 8, 4, 4, 0]]
    assert sizes_in(NeuroTreeLoader(trees, max_nodes=10)) == [[1, 2, 3, 4], [30], [5, 5], [1]]
    assert sizes_in(NeuroTreeLoader(trees, 3, max_nodes=40)) == [[1, 2, 3], [4, 30, 5], [5, 1]]
    assert sizes_in(NeuroTreeLoader(trees[:0], max_nodes=10)) == []


@given(views, st.integers(1, 40), st.sampled_from([None, 1, 2, 5]))
def test_every_pass_has_each_tree_once_in_as_many_batches(trees, max_nodes, batch_size):
    loader = NeuroTreeLoader(trees, batch_size, shuffle=True, max_nodes=max_nodes)
    for batches in (sizes_in(loader) for _ in range(3)):
        assert len(batches) == len(loader)
        assert sorted(size for each in batches for size in each) == sorted(trees.node_counts)
        assert_within(batches, max_nodes, batch_size)


def test_shuffled_batches_are_nearly_full_and_a_seed_repeats_them():
    def passes(**options):
        seeded = torch.Generator().manual_seed(1)
        loader = NeuroTreeLoader(
            CHAINS[[*range(9)] * 50], shuffle=True, generator=seeded, **options
        )
        return sizes_in(loader), sizes_in(loader)

    first, second = passes(max_nodes=300)
    assert first != second and passes(max_nodes=300) == (first, second)
    assert len(first) <= 1.2 * 50 * sum(SIZES) / 300
    assert len(passes(max_nodes=1500, batch_size=45)[0]) == 10


@given(views, st.integers(1, 40), st.integers(2, 4), st.booleans())
def test_all_ranks_have_as_many_batches_and_share_the_trees(trees, max_nodes, ranks, shuffle):
    samplers = [DistributedSampler(trees, ranks, rank, shuffle) for rank in range(ranks)]
    loaders = [NeuroTreeLoader(trees, max_nodes=max_nodes, sampler=each) for each in samplers]
    for epoch in range(2):
        for loader in loaders:
            loader.sampler.set_epoch(epoch)
        shares = [list(loader.batch_sampler) for loader in loaders]
        assert {len(each) for each in (*shares, *loaders)} == {len(loaders[0])}
        batches = [batch for share in shares for batch in share]
        seen = [number for batch in batches for number in batch]
        assert set(seen) == set(range(len(trees)))
        assert len(seen) == max(len(trees), len(batches))
        assert_within([trees.node_counts[batch] for batch in batches], max_nodes, None)


def test_any_sampler_chooses_the_trees():
    loader = NeuroTreeLoader(CHAINS, max_nodes=9, sampler=SubsetRandomSampler([3, 4]))
    assert sizes_in(loader) in ([[4, 5]], [[5, 4]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_nodes": 0}, "max_nodes must be at least 1"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"drop_last": True}, "drop_last has no use"),
        ({"batch_sampler": [[0]]}, "leave out max_nodes"),
        ({"sampler": [0], "shuffle": True}, "leave out shuffle"),
    ],
)
def test_options_that_clash_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        NeuroTreeLoader(CHAINS, **{"max_nodes": 5, **options})


def test_a_sampler_that_can_be_read_only_once_is_named():
    with pytest.raises(ValueError, match=r"no trees left.*list\(sampler\)"):
        sizes_in(NeuroTreeLoader(CHAINS, max_nodes=9, sampler=iter([3, 4])))
