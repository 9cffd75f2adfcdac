import random

import numpy as np
import pytest
import torch

from tann_pyg import NeuroNode, Ragged, from_brackets, from_python, load


def phrases(count, seed, labelled=True):
    """The root's label is that of its first word; the other words' labels are only on them."""
    rng, trees = random.Random(seed), []
    for number in range(count):
        words = [number % 4 if labelled else 4 + number % 12, *rng.sample(range(4, 16), 3)]
        leaves = "".join(f"({word % 2} w{word})" for word in words[: 4 if labelled else 1])
        trees.append(from_brackets(f"({words[0] % 2} {leaves})", labels="target"))
    return trees


def without_targets(trees):
    trees = [tree.clone() for tree in trees]
    for tree in trees:
        del tree["node"]["target:label"]
    return trees


def test_node_targets_teach_what_the_roots_cannot_and_are_not_read_later(quick, tmp_path):
    def word_score(model):
        """How well the sweep's states tell the labels of the words that never decide."""
        h = model.transform(without_targets(phrases(12, 0, labelled=False)))
        odd = np.arange(12) % 2 == 1
        return np.linalg.norm(h[odd].mean(0) - h[~odd].mean(0)) / np.linalg.norm(h.std(0))

    trees = phrases(48, 0)
    taught, plain = (
        quick(bag=False, epochs=30).fit(each) for each in (trees, without_targets(trees))
    )
    assert word_score(taught) > 1.3 * word_score(plain)
    taught.save(tmp_path / "model")
    expected = load(tmp_path / "model").predict_proba(without_targets(trees))
    assert np.array_equal(taught.predict_proba(trees), expected)


def test_a_roots_target_stands_in_for_y(quick):
    trees = [NeuroNode(x, task="kind", target=x.upper()).to_tree() for x in "abab"]
    assert quick().fit(trees).predict(trees).tolist() == list("ABAB")


def test_the_parent_task_is_trained_beside_the_labels(quick, programs):
    trees, labels = programs(20)
    plain, taught = (quick(parent_task=task).fit(trees, labels) for task in (None, "type"))
    assert taught.history_[0]["loss"] > plain.history_[0]["loss"] + 0.3
    assert taught.score(*programs(20, seed=1)) == 1
    with pytest.raises(ValueError, match=r"Parent\('kind'\) finds no targets"):
        quick(parent_task="kind").fit(trees, labels)


def test_pretraining_carries_a_label_to_words_that_keep_the_same_company(quick):
    def tree(word, above=None):
        leaf = NeuroNode(f"{word:03}")
        return (leaf if above is None else NeuroNode(above, children=[leaf])).to_tree()

    unlabelled = [tree(word, ["even", "odd"][word % 2]) for word in range(24)]
    seen, unseen = ([tree(word) for word in words] for words in (range(8), range(8, 24)))
    model = quick(bag=False, epochs=40).fit(seen, [0, 1] * 4, unlabelled=unlabelled)
    assert model.score(unseen, [0, 1] * 8) > 0.9


def test_unlabelled_trees_must_suit(quick, programs):
    with pytest.raises(ValueError, match="names=False"):
        quick().fit(*programs(4), unlabelled=[from_python("a", names=False)])
    lone = [NeuroNode("a").to_tree()] * 2
    with pytest.raises(ValueError, match="Pretraining predicts"):
        quick().fit(lone, [0, 1], unlabelled=lone)


@pytest.mark.parametrize("domain", ["image", "sound", "text"])
def test_the_papers_encoders_learn_and_are_saved(quick, tmp_path, domain):
    def payload(label, size):
        if domain == "image":
            return torch.rand(14, 14) + torch.arange(14) % 2 * label
        if domain == "sound":
            return Ragged((torch.arange(200 + 10 * size) * (0.2 + label) + size).sin())
        return Ragged(["so"] * size + [["bad", "good"][label]])

    labels = [0, 1] * 12
    trees = [NeuroNode(payload(y, n), domain).to_tree() for n, y in enumerate(labels)]
    encoders = {"image": "lenet5"} if domain == "image" else None
    model = quick(encoders=encoders, epochs=25).fit(trees[:16], labels[:16])
    assert model.score(trees[16:], labels[16:]) == 1
    model.save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict_proba(trees), model.predict_proba(trees))


def test_a_weight_of_zero_silences_a_trees_nodes_too(quick):
    def pair(first, second):
        return [
            from_brackets(f"({y} ({y} {word}))", labels="target")
            for word, y in (("a", first), ("b", second))
        ]

    model = quick(bag=False, validation_fraction=0, epochs=20)
    model.fit(pair(0, 1) * 8 + pair(1, 0) * 24, sample_weight=[1] * 16 + [0] * 48)
    assert model.network_.aan.pools == ["root"]
    assert model.predict_proba(pair(0, 0)).diagonal().min() > 0.8
