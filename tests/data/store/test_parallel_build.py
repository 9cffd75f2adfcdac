import pickle
import sqlite3
import tracemalloc
import zipfile
from unittest import mock

import joblib
import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from tann_pyg import (
    NeuroNode,
    NeuroTreeClassifier,
    NeuroTreeDataset,
    NeuroTreeLoader,
    Ragged,
    from_python,
)
from tann_pyg.data import StringTable
from tann_pyg.data.store.packed import unpack
from tann_pyg.data.subtrees import label_subtrees
from tann_pyg.nn import AAN, Autoencoder, MultiTask, Parent
from tests.helpers import assert_same_tree, texts, word
from tests.strategies import random_tree
from tests.utils.test_archive import Touches


def chunks_of(size):
    return mock.patch("tann_pyg.data.store.collate.CHUNK_TREES", size)


def runs_of(size):
    return mock.patch("tann_pyg.data.store.columns.RUN_BYTES", size)


def with_attributes(tree, **attributes):
    tree._global_store._mapping.update(attributes)
    return tree


# Each differs from the others in a way that makes the data set pad or widen them.
ODD = [
    NeuroNode().to_tree(),
    NeuroNode(2**24 + 1, "size", task="mood", target=3).to_tree(),
    NeuroNode(0.5, "size", [NeuroNode(task="mood", target=0.25)]).to_tree(),
    NeuroNode(7, "size", task="mood", target=True).to_tree(),
    NeuroNode(Ragged(["é", "\ud800"]), "text", [word("b", task="tag", target="noun")]).to_tree(),
    NeuroNode(Ragged([]), "text").to_tree(),
    NeuroNode(torch.ones(2, dtype=torch.bfloat16), "half").to_tree(),
    word("a", word("b"), word("c"), edge_attr=[0.5, 2], adjacency=[[0, 3], [0, 0]]).to_tree(),
    with_attributes(from_python("f(x)"), note={"of": [1, None], 2: (0.5, "")}),
    *(random_tree(seed) for seed in range(3)),
]


@settings(max_examples=10, phases=[Phase.generate])
@given(st.lists(st.tuples(st.sampled_from(ODD), st.sampled_from([1, 2, 0.5, None])), min_size=2))
def test_chunks_change_no_batch(tmp_path_factory, pairs):
    check_chunks([with_attributes(tree.clone(), y=y) for tree, y in pairs[:6]], tmp_path_factory)


@pytest.mark.parametrize("order", [1, -1])
def test_every_oddity_survives_in_a_chunk_of_its_own(tmp_path_factory, order):
    trees = [with_attributes(tree.clone(), y=number) for number, tree in enumerate(ODD)]
    trees[-1].y = "last"
    check_chunks(trees[::order], tmp_path_factory)


def check_chunks(trees, tmp_path_factory):
    path, whole = tmp_path_factory.mktemp("built") / "trees.pt", NeuroTreeDataset(trees)
    with chunks_of(1):
        chunked = NeuroTreeDataset(iter(trees))
        NeuroTreeDataset.build(path, iter(trees))
    assert list(path.parent.iterdir()) == [path]
    chosen = [*reversed(range(len(trees))), 0]
    for dataset in (chunked, *(NeuroTreeDataset.load(path, mmap=mmap) for mmap in (False, True))):
        batch = dataset.batch(chosen)
        assert_close(tuple(batch._subtrees), tuple(label_subtrees(batch)))
        assert dataset.domain_names == whole.domain_names
        for pair in ((batch, whole.batch(chosen)), (dataset[1:][0], whole[1])):
            assert_same_tree(*(each.apply(lambda x: x.nan_to_num(-99)) for each in pair))


def programs(count):
    return (f"name{number} = f(a, {number % 7})" for number in range(count))


@pytest.fixture
def stored(tmp_path):
    return NeuroTreeDataset.build(tmp_path / "trees.pt", programs(12), from_python)


def test_jobs_keep_the_order_and_read_the_items_in_this_thread(stored, tmp_path):
    database = sqlite3.connect(":memory:")  # It refuses any other thread.
    rows = (database.execute("SELECT ?", [source]).fetchone()[0] for source in programs(12))
    with chunks_of(1), joblib.parallel_config("multiprocessing"):
        built = NeuroTreeDataset.build(tmp_path / "parallel.pt", rows, from_python, jobs=2)
    database.close()
    assert_same_tree(built.batch(), stored.batch())


def storage_size(x):
    return NeuroNode().to_tree(y=x.untyped_storage().nbytes())


def test_a_job_is_sent_a_view_without_its_base(tmp_path):
    with joblib.parallel_config("threading"):
        built = NeuroTreeDataset.build(
            tmp_path / "trees.pt", torch.ones(3, 2), storage_size, jobs=2
        )
    assert built.batch().y.tolist() == [8, 8, 8]


def lacking_extra():
    trees = [NeuroNode().to_tree() for _ in range(3)] + [word("a").to_tree() for _ in range(3)]
    trees[3]["word"].extra = torch.ones(1)
    return trees


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([], "at least one tree"),
        ([word("a").to_tree(y=1)] * 2 + [word("a").to_tree()], "Tree 0 has tree.y, but tree 2"),
        ([word("a").to_tree()] * 2 + [word("a").to_tree(y=1)], "Tree 2 has tree.y, but tree 0"),
        (lacking_extra(), r"Tree 3 has tree\['word'\].extra, but tree 4"),
        ([word(each).to_tree() for each in (1, 2, "a", "b", 0.5)], "tree 2 has text"),
        ([word(each).to_tree() for each in ([1], [2], [1, 2])], r"\[1\] and \[2\]"),
    ],
)
def test_chunks_that_do_not_fit_are_named_and_the_earlier_file_stays(items, message, tmp_path):
    path = tmp_path / "trees.pt"
    path.write_text("earlier")
    with chunks_of(2), pytest.raises(ValueError, match=message):
        NeuroTreeDataset.build(path, items)
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "earlier")]


def test_a_failing_transform_names_its_item_and_a_bad_path_is_met_first(tmp_path):
    with chunks_of(2), pytest.raises(SyntaxError, match="failed on item 3"):
        NeuroTreeDataset.build(tmp_path / "trees.pt", "abc(", from_python)
    with pytest.raises(FileNotFoundError, match="no folder"):
        NeuroTreeDataset.build(tmp_path / "missing" / "trees.pt", "(", from_python)


def test_a_damaged_file_is_named(stored, tmp_path):
    data, path = (tmp_path / "trees.pt").read_bytes(), tmp_path / "damaged.pt"
    for damaged in (data[:-100], data.replace(b"name7", b"name8")):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"damaged\.pt is damaged"):
            NeuroTreeDataset.load(path)


def test_a_file_that_was_compressed_is_read_whole(stored, tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "trees.pt") as old,
        zipfile.ZipFile(tmp_path / "small.pt", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name))
    assert_same_tree(
        NeuroTreeDataset.load(tmp_path / "small.pt", mmap=True).batch(), stored.batch()
    )


def test_an_item_holds_tensors_but_runs_no_code(tmp_path):
    tensors = [torch.arange(6.0).view(2, 3).t(), torch.tensor(True), torch.empty(0, 2)]
    tree = with_attributes(word("a").to_tree(), tensors=tensors)
    assert_close(NeuroTreeDataset.build(tmp_path / "trees.pt", [tree])[0].tensors, tensors)
    with pytest.raises(ValueError, match="damaged: it names pathlib"):
        unpack(pickle.dumps(Touches(tmp_path / "ran")))
    assert not (tmp_path / "ran").exists()


def test_another_process_is_sent_the_files_name_and_not_the_trees(stored, tmp_path):
    view = stored[3:].only(["name"])
    sent = pickle.dumps(view)
    assert len(sent) < 1000
    assert_same_tree(pickle.loads(sent).batch(), view.batch())

    stored[:2].save(tmp_path / "trees.pt")
    with pytest.raises(FileNotFoundError, match="changed or removed"):
        pickle.loads(sent)
    assert texts(pickle.loads(pickle.dumps(view))[0], "name") == ["name3", "f", "a"]


def test_a_tree_from_a_file_can_be_edited_and_saved_by_itself(stored, tmp_path):
    stored[0].apply_(torch.Tensor.zero_)
    torch.save(stored[0].to_dict(), tmp_path / "tree.pt")  # as PyG's InMemoryDataset does
    tree = torch.load(tmp_path / "tree.pt", weights_only=True)
    assert tree["_global_store"]["strings"].decode(tree["name"]["x"]) == ["name0", "f", "a"]


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork.*")
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_worker_gives_the_same_batches_and_sends_no_texts(stored, method):
    view = stored[[7, 1, 4]]
    loader = NeuroTreeLoader(view, 2, num_workers=1, multiprocessing_context=method)
    with mock.patch.object(StringTable, "__getstate__", side_effect=AssertionError):
        batches = list(loader)
    for found, expected in zip(batches, NeuroTreeLoader(view, 2), strict=True):
        assert_same_tree(found, expected)
        assert found.strings[0] is stored.strings


def test_an_opened_file_holds_nothing_for_each_tree_or_text(tmp_path):
    def held(count):
        trees = (with_attributes(word(f"w{n}").to_tree(), name=f"tree {n}") for n in range(count))
        NeuroTreeDataset.build(tmp_path / str(count), trees)
        tracemalloc.start()
        dataset = NeuroTreeDataset.load(tmp_path / str(count), mmap=True, check=False)
        assert dataset.batch([count - 1]).name == [f"tree {count - 1}"]
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size

    small = held(10)
    assert held(1500) < small + 40_000


@pytest.mark.parametrize(
    "make",
    [
        lambda trees: AAN.from_trees(trees, 4),
        lambda trees: MultiTask.from_trees(trees, 4, subtasks={"up": Parent("word")}),
        lambda trees: Autoencoder.from_trees(trees, 4),
    ],
)
def test_a_model_is_made_run_by_run_as_from_all_trees_at_once(make, tmp_path):
    rng = np.random.default_rng(0)

    def tree(number):
        words = [word(f"w{each}") for each in rng.integers(600, size=40)]
        payloads = {"point": rng.normal(number, size=2), "count": number, "flag": [number > 0]}
        edge_attr = rng.normal(size=(40, 2))
        below = word("top", *words, edge_attr=edge_attr, task="tag", target="xy"[number > 8])
        return NeuroNode(payloads, children=[below], task="size", target=number / 2).to_tree()

    trees = [NeuroNode().to_tree(), *map(tree, range(12))]
    stored = NeuroTreeDataset.build(tmp_path / "trees.pt", trees)
    stored.transform = lambda tree: tree
    torch.manual_seed(0)
    expected = make(trees).state_dict()
    with runs_of(8000):
        assert 3 < len(list(stored.scan())) < 13
        torch.manual_seed(0)
        assert_close(make(stored).state_dict(), expected)


def test_an_estimator_fits_a_mapped_set_as_it_fits_a_list(stored):
    model = NeuroTreeClassifier(4, epochs=1, random_state=0, verbose=False)
    found, expected = (
        model.fit(trees, [0, 1] * 6).predict_proba(trees)
        for trees in (stored, list(map(from_python, programs(12))))
    )
    assert_close(found, expected)


def test_a_loaded_data_set_outlives_its_file(tmp_path):
    trees = NeuroTreeDataset([from_python("a = b"), from_python("f(1)")])
    trees.save(path := tmp_path / "trees.pt")
    loaded = NeuroTreeDataset.load(path)
    path.write_bytes(bytes(path.stat().st_size))
    for each in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert_same_tree(each.batch(), trees.batch())


def test_what_could_not_be_loaded_does_not_replace_a_file_though_each_chunk_is_fit(tmp_path):
    trees = [with_attributes(word("a").to_tree(), y=y) for y in ("text", np.float32(1))]
    NeuroTreeDataset(trees[:1]).save(path := tmp_path / "trees")
    with chunks_of(1), pytest.raises(TypeError, match=r"Cannot save tree\.y"):
        NeuroTreeDataset.build(path, trees)
    assert NeuroTreeDataset.load(path).attribute("y") == ["text"]


def test_editing_one_trees_stored_list_leaves_the_equal_ones_of_others(tmp_path):
    trees = [with_attributes(word("a").to_tree(), tags=["old"]) for _ in range(2)]
    tags = NeuroTreeDataset.build(tmp_path / "trees", trees).attribute("tags")
    tags[0].append("new")
    assert tags == [["old", "new"], ["old"]]
