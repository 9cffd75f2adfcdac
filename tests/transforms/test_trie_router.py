import datetime

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.transforms import Compose, NormalizeFeatures

from tann_pyg import NeuroNode, NeuroTreeDataset, NeuroTreeLoader, from_python
from tann_pyg.data import Trie
from tann_pyg.transforms import TrieRouter
from tann_pyg.transforms.routing import hyperplanes

SPLITS = ["learned", "balanced", "threshold"]
BLOBS, BLOB = make_blobs(200, centers=[[0, 0], [0, 9], [20, 0], [20, 9]], random_state=0)


def graphs(count=12):
    edge_index = torch.tensor([[0, 1], [1, 2]])
    return [
        Data(
            x=torch.rand(3, 2) + torch.tensor([n % 2 * 9, 0]),
            edge_index=edge_index,
            tag="ab"[n % 2],
        )
        for n in range(count)
    ]


def same_partition(first, second):
    pairs = set(zip(np.asarray(first).tolist(), np.asarray(second).tolist(), strict=True))
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def walk(rules, row):
    """The plain route of one sample."""
    node = 0
    while node in rules.nodes:
        split = rules.nodes.tolist().index(node)
        node = 2 * split + 1 + int(row @ rules.weights[split] >= rules.thresholds[split])
    return node


@given(
    arrays(float, st.tuples(st.integers(1, 30), st.integers(1, 4)), elements=st.integers(-3, 3)),
    st.sampled_from(SPLITS),
    st.booleans(),
)
def test_any_matrix_gives_a_trie_whose_every_leaf_has_samples(x, split, sparse):
    given = scipy.sparse.csr_matrix(x) if sparse else x
    router = TrieRouter(40, split).fit(given)
    leaf = router(given).tolist()
    assert leaf == [walk(router.rules, row) for row in x] == router(x).tolist()
    assert set(leaf) == set(router.trie.leaves.tolist())
    assert len(set(leaf)) <= len(np.unique(x + 0.0, axis=0))
    if split != "threshold":
        assert len(set(leaf)) == len(np.unique(x + 0.0, axis=0))


@pytest.mark.parametrize("units", [[1, 1], [1e-6, 1e6]])
def test_the_learned_split_finds_clusters_whatever_their_units(units):
    x = (BLOBS + 1000) * units
    assert same_partition(TrieRouter(2).fit(x)(x), BLOB)


def test_the_threshold_split_is_the_papers_rule():
    corners = torch.tensor([[0.1, 0.2], [0.4, 0.5], [0.5, 0], [1, 1]])
    router = TrieRouter(2, "threshold").fit(corners)
    assert router(corners).tolist() == [3, 4, 5, 6]
    assert router.trie.parents.tolist() == Trie.complete(2).parents.tolist()


def test_the_balanced_split_halves_and_the_learned_one_starves_no_side():
    x = np.random.default_rng(0).lognormal(sigma=3, size=(64, 3))
    assert TrieRouter(3, "balanced").fit(x)(x).bincount()[7:].tolist() == [8] * 8
    assert TrieRouter(1).fit(x)(x).bincount()[1:].min() >= 19


def test_min_samples_leaf_holds():
    leaf = TrieRouter(40, min_samples_leaf=15).fit(BLOBS)(BLOBS)
    assert 15 <= leaf.unique(return_counts=True)[1].min() < 30


def test_a_users_function_is_asked_at_each_depth(tmp_path):
    router = TrieRouter(2, lambda x, depth: x[:, depth] > [10, 4.5][depth]).fit(BLOBS)
    assert router(BLOBS).tolist() == (BLOB + 3).tolist()
    with pytest.raises(TypeError, match="own function"):
        router.save(tmp_path / "router")
    with pytest.raises(ValueError, match=r"True \(right\) or False for each of the 200"):
        TrieRouter(1, lambda x, depth: x).fit(BLOBS)


def test_a_sparse_matrix_too_large_to_be_dense_is_routed():
    x = scipy.sparse.random_array((20_000, 200_000), density=2e-5, format="csr", rng=0)
    assert len(TrieRouter(2).fit(x)(x).unique()) == 4


@pytest.mark.parametrize("split", SPLITS)
@given(arrays(float, (20, 6), elements=st.sampled_from([0, 0, 1, 2, -3]), fill=st.nothing()))
def test_sparse_split_weights_route_as_dense_ones(split, x):
    rows = scipy.sparse.csr_array(x)
    dense = TrieRouter(6, split).fit(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hyperplanes, "_MOST_DENSE", 0)
        sparse = TrieRouter.rebuild(TrieRouter(6, split).fit(rows).describe())
    assert scipy.sparse.issparse(sparse.rules.weights) or not sparse.trie.depth
    assert sparse(rows).tolist() == sparse(x).tolist() == [walk(dense.rules, row) for row in x]


def test_a_deep_router_on_wide_sparse_rows_is_small(tmp_path):
    x = scipy.sparse.random_array((60, 200_000), density=1e-4, format="csr", rng=0)
    router = TrieRouter(40).fit(x)
    assert len(router.trie.leaves) == 60
    assert router.rules.weights.nnz <= router.trie.depth * x.nnz
    router.save(tmp_path / "router")
    assert torch.equal(TrieRouter.load(tmp_path / "router")(x), router(x))


def test_the_threshold_split_goes_on_from_a_feature_that_its_samples_lack():
    x = np.array([[1, 0, 0], [0, 0, 1], [0, 0, 0], [1, 0, 1], [1, 1, 1], [0, 1, 1]])
    dense, sparse = (
        TrieRouter(3, "threshold").fit(each) for each in (x, scipy.sparse.csr_array(x))
    )
    assert np.array_equal(dense.rules.weights, sparse.rules.weights)


def test_sparse_tensors_route_as_dense_ones():
    x = torch.tensor(BLOBS)
    router = TrieRouter(2).fit(x)
    assert torch.equal(router(x.to_sparse()), router(x))


def test_a_prefix_trie_has_any_fan_out_and_stops_unseen_keys_early():
    router = TrieRouter(3, "prefix").fit(["cat", "car", "cab", "cow", "dog", "ca"])
    trie = router.trie
    cat, ca, can, cats, c, zebra = router(["cat", "ca", "can", "cats", "cup", "zebra"]).tolist()
    assert len(trie.children(ca)) == 3
    assert trie.paths[cat].tolist() == [0, c, ca, cat]
    assert (can, cats, zebra) == (ca, cat, 0)


def test_a_keys_symbol_may_be_a_sequence(tmp_path):
    TrieRouter(2, "prefix").fit([[[1, 2], "a"], [[1, [3]], "a"]]).save(tmp_path / "router")
    router = TrieRouter.load(tmp_path / "router")
    keys = [[(1, 2), "a"], [torch.tensor([1, 2]), "b"], [[1, [3]]], [1, 2]]
    assert router.trie.depths[router(keys)].tolist() == [2, 1, 1, 0]
    endless = []
    endless.append(endless)
    for key, message in (([{"a": 1}], "holds {'a': 1}"), ([[np.nan]], "NaN"), (endless, "nested")):
        with pytest.raises(ValueError, match=message):
            router([key])


def test_keys_may_be_rows_of_integers_or_a_graphs_attribute():
    keys = torch.tensor([[1, 5], [1, 6], [2, 5]])
    router = TrieRouter(2, "prefix").fit(keys)
    assert router(keys).tolist() == router([(1, 5), [1, 6], np.array([2, 5])]).tolist() == [3, 4, 5]
    router = TrieRouter(1, "prefix", features="tag").fit(graphs())
    assert [router(graph).leaf.item() for graph in graphs(3)] == [1, 2, 1]


@pytest.mark.parametrize("workers", [0, 1])
def test_routes_survive_compose_and_loaders_and_leave_the_input_alone(workers):
    data = graphs()
    router = TrieRouter(1).fit(data)
    dataset = Transformed(data, Compose([router, NormalizeFeatures()]))
    [batch] = DataLoader(dataset, batch_size=12, num_workers=workers)
    assert same_partition(batch.leaf, [0, 1] * 6)
    assert all("leaf" not in graph for graph in data)


class Transformed(torch.utils.data.Dataset):
    def __init__(self, items, transform):
        self.items, self.transform = items, transform

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.transform(self.items[index])


@pytest.mark.parametrize(("level", "size"), [("graph", 1), ("node", 3)])
def test_routing_a_batch_equals_batching_routed_graphs(level, size):
    data = graphs()
    router, plain = TrieRouter(3, level=level).fit(data), Batch.from_data_list(data)
    batch = router(plain)
    assert batch.leaf.shape == (12 * size,)
    assert torch.equal(batch.leaf, Batch.from_data_list([router(g) for g in data]).leaf)
    assert torch.equal(batch[5].leaf, router(data[5]).leaf)
    assert "leaf" not in plain[5]


def test_neurotrees_are_routed_by_their_payloads_and_routes_survive_saving(tmp_path):
    sources = [
        f"{name} = 1" if n % 2 else f"for {name} in x: f(y)" for n, name in enumerate("abcdef")
    ]
    trees = [from_python(source) for source in sources]
    router = TrieRouter(1).fit(trees)
    NeuroTreeDataset(trees, transform=router).save(tmp_path / "trees")
    [batch] = NeuroTreeLoader(NeuroTreeDataset.load(tmp_path / "trees"), batch_size=6)
    assert same_partition(batch.leaf, [0, 1] * 3)
    assert torch.equal(batch.leaf, router.route(NeuroTreeDataset(trees)))
    numbers = [NeuroNode(value, "v").to_tree() for value in (0.0, 0.1, 5.0, 5.1)]
    assert same_partition(TrieRouter(1).fit(numbers).route(numbers), [0, 0, 1, 1])


@pytest.mark.parametrize(("split", "x"), [("learned", BLOBS), ("prefix", ["ab", "ac", (1, 2)])])
def test_a_saved_router_gives_the_same_routes(tmp_path, split, x):
    router = TrieRouter(2, split).fit(x)
    router.save(tmp_path / "router")
    assert torch.equal(TrieRouter.load(tmp_path / "router")(x), router(x))


def test_bad_input_is_named():
    router = TrieRouter().fit(BLOBS)
    for error, message, attempt in [
        (NotFittedError, "not fitted", lambda: TrieRouter()(graphs()[0])),
        (RuntimeError, "falsify", lambda: router.fit(BLOBS)),
        (ValueError, "NaN", lambda: router(np.array([[0, np.nan]]))),
        (ValueError, "2 features, but got 3", lambda: router(np.ones((1, 3)))),
        (ValueError, "Unknown split 'kmeans'", lambda: TrieRouter(split="kmeans").fit(BLOBS)),
        (ValueError, "split='prefix'", lambda: TrieRouter().fit(["cat", "dog"])),
        (ValueError, "no attribute 'pos'", lambda: TrieRouter(features="pos").fit(graphs())),
        (ValueError, "depth", lambda: TrieRouter(-1)),
    ]:
        with pytest.raises(error, match=message):
            attempt()


class Frame:
    """What the router sees of a data frame whose columns differ in type."""

    def __init__(self, **columns):
        self.columns, self.values = list(columns), np.array([*columns.values()], dtype=object).T

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.values, dtype=dtype)


def test_a_data_frame_may_mix_types_but_must_keep_its_columns(tmp_path):
    size, is_tall = BLOBS[:, 0].tolist(), (BLOB % 2 == 1).tolist()
    TrieRouter(2).fit(Frame(size=size, is_tall=is_tall)).save(tmp_path / "router")
    router = TrieRouter.load(tmp_path / "router")
    assert same_partition(router(Frame(size=size, is_tall=is_tall)), BLOB)
    with pytest.raises(ValueError, match=r"columns \['size', 'is_tall'\], in that order"):
        router(Frame(is_tall=is_tall, size=size))


def test_a_column_of_dates_is_named():
    day = datetime.date(2020, 1, 2)
    for samples, name in [
        (Frame(size=[1, 2], born=[None, day]), "'born'"),
        ([[1.5, day - day]], "1"),
        ([[1.5, 2, type("Period", (), {"to_timestamp": None})()]], "2"),
        (np.array([[day]], dtype="datetime64[ns]"), "0"),
    ]:
        with pytest.raises(ValueError, match=f"Column {name} holds dates or durations"):
            TrieRouter().fit(samples)


def test_time_stamps_that_are_python_floats_keep_their_precision():
    data = [Data(stamp=1.7e9 + second, num_nodes=1) for second in range(8)]
    assert len(TrieRouter(3, features="stamp").fit(data).route(data).unique()) == 8


@pytest.mark.parametrize("convert", [torch.clone, torch.Tensor.to_sparse])
def test_nodes_are_routed_across_sparse_and_empty_graphs(convert):
    x = torch.tensor(BLOBS)
    data = [Data(x=convert(part)) for part in x.split([150, 0, 50])]
    assert same_partition(TrieRouter(2, level="node").fit(data).route(data), BLOB)


@pytest.mark.parametrize("seed", [np.int64(3), np.random.default_rng(3)])
def test_a_router_is_saved_whatever_its_seed(seed, tmp_path):
    router = TrieRouter(2, random_state=seed).fit(BLOBS)
    router.save(tmp_path / "router")
    assert torch.equal(TrieRouter.load(tmp_path / "router")(BLOBS), router(BLOBS))
