import copy

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.feature_extraction.text import HashingVectorizer
from torch.testing import assert_close

from tann_pyg.nn import AncestorNet
from tann_pyg.nn.ancestors import feature_step

CLASSES = {"fish": "animal", "bird": "animal", "tree": "plant", "animal": "life", "plant": "life"}
# The fish lie on both sides of the birds, and the units are far apart.
CENTRES = [("fish", -2, 0), ("bird", 0, 0), ("fish", 2, 0), (["tree", "wood"], 0, 2)]
UNITS, OFFSET = torch.tensor([1e3, 1e-3]), torch.tensor([5e4, 0.0])
LETTERS = HashingVectorizer(analyzer="char", ngram_range=(3, 4), n_features=2**16)
KINDS = {"oak": "tree", "pine": "tree", "trout": "fish", "finch": "bird"}


def measured(first, second):
    return torch.tensor([first, second]) * UNITS + OFFSET


def named_net():
    edges = {f"{word} {kind}": kind for word in ("red", "grey", "small", "sea") for kind in KINDS}
    edges |= KINDS | CLASSES
    return AncestorNet.from_edges(edges, features=(edges, LETTERS.transform(edges)))


@pytest.fixture(scope="module")
def dense():
    torch.manual_seed(0)
    edges, features = dict(CLASSES), {}
    for item in range(160):
        edges[item], *centre = CENTRES[item % 4]
        features[item] = measured(*centre) + 0.2 * torch.randn(2) * UNITS
    return AncestorNet.from_edges(edges, features=features)


@pytest.fixture(scope="module")
def sparse():
    torch.manual_seed(0)
    return named_net()


def test_unseen_measurements_get_ancestors(dense):
    for first in (-2, 2):
        assert list(dense.ancestors(x=measured(first, 0))) == ["fish", "animal", "life"]
    assert list(dense.ancestors(x=measured(0, 0).tolist())) == ["bird", "animal", "life"]
    assert list(dense.ancestors(1)) == [1, "bird", "animal", "life"]


def test_an_unseen_item_may_have_several_parents(dense):
    scores = dense.ancestors(x=measured(0, 2), threshold=0.7)
    assert set(scores) == {"tree", "wood", "plant", "life"}


def test_features_that_say_nothing_give_the_base_rates():
    edges = CLASSES | {item: ("fish", "bird")[item % 2] for item in range(400)}
    net = AncestorNet.from_edges(edges, features=(range(400), torch.randn(400, 20)))
    scores = net(torch.randn(200, 20))
    assert (scores[:, net.index(["fish"])] - 0.5).abs().mean() < 0.2
    assert scores[:, net.index(["animal"])].min() > 0.95
    assert 0 <= scores.min() <= scores.max() <= 1


def test_the_features_gradient_is_right(dense):
    def scores(shift):
        return net(measured(1.0, 1.0) + shift * UNITS)[:, : len(net.step.parent)]

    net = copy.deepcopy(dense).double().requires_grad_(False)
    shift = torch.tensor([[0.0, 0.0], [0.0, -1.0]], dtype=torch.double, requires_grad=True)
    assert torch.autograd.functional.jacobian(scores, shift).abs().max() > 0.1
    assert torch.autograd.gradcheck(scores, shift)


def test_answers_follow_a_change_of_the_weights(dense):
    net, x = copy.deepcopy(dense), measured(0, 0)
    with torch.inference_mode():
        assert list(net.ancestors(x=x)) == ["bird", "animal", "life"]
    net.step.child.data[net.index(["animal"])] = 0
    with torch.inference_mode():
        assert list(net.ancestors(x=x)) == ["bird", "animal"]
        kept = net(x)
    assert_close(net(x), kept)
    net(measured(0, 1))[0, net.index(["animal"])].backward()
    assert net.step.child.grad[net.index(["bird"])].any()
    net.requires_grad_(False)(x.requires_grad_()).sum().backward()
    assert x.grad.any()


def test_unseen_names_get_ancestors(sparse):
    assert list(sparse.ancestors(x=LETTERS.transform(["cork oak"]))) == [
        *("oak", "tree", "plant", "life")
    ]


def test_sampling_the_parents_learns_the_same(monkeypatch):
    monkeypatch.setattr(feature_step, "_SAMPLED", 1)
    monkeypatch.setattr(feature_step, "_BATCH", 8)
    scores = named_net().ancestors(x=LETTERS.transform(["brook trout"]))
    assert list(scores) == ["trout", "fish", "animal", "life"]


def test_sparse_and_dense_rows_agree_in_values_and_gradients(sparse):
    x = LETTERS.transform(["cork oak", "", "pine finch"])
    rows = torch.from_numpy(x.toarray())
    fast, plain = sparse(x), sparse(rows)
    assert_close(fast, plain)
    assert_close(sparse(rows.to_sparse()), plain)
    weights = torch.randn_like(plain) * (plain < 0.9)
    weight = sparse.first_step.encoder.weight
    assert_close(*(torch.autograd.grad(out, weight, weights) for out in (fast, plain)))


def test_both_kinds_survive_saving(dense, sparse, tmp_path):
    for net, x in [(dense, measured(1, 1)), (sparse, LETTERS.transform(["pine finch"]))]:
        net.save(tmp_path / "net.pt")
        assert_close(AncestorNet.load(tmp_path / "net.pt")(x), net(x))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[1, 2], [3, np.nan]], "Row 1 of the features holds NaN"),
        (sp.csr_array([[0, 0], [0, 1], [np.inf, 0]]), "Row 2 of the features holds NaN"),
        ([1e300, 0], "overflow"),
        ([1.0, 2.0, 3.0], "3 features, but needs 2"),
        (torch.ones(2, 2), "one row, not 2"),
        (torch.ones(1, 1, 2), r"shape \[B, F\]"),
    ],
)
def test_bad_rows_are_refused(dense, x, message):
    with pytest.raises(ValueError, match=message):
        dense.ancestors(x=x)


@pytest.mark.parametrize(
    ("features", "error", "message"),
    [
        ({"fish": [1], "bird": [np.nan]}, ValueError, "Row 1 of the features holds NaN"),
        ({"fish": [1], "bird": [1, 2]}, ValueError, "as many for each item"),
        ({"fishes": [1]}, KeyError, "Did you mean 'fish'"),
        ({"life": [1]}, ValueError, "Only roots"),
        ((["fish"], np.eye(2)), ValueError, "1 names, but 2 rows"),
        ((["fish"], sp.csr_array((1, 2))), ValueError, "all zero"),
        (np.eye(2), TypeError, r"\(names, matrix\)"),
    ],
)
def test_bad_features_are_refused(features, error, message):
    with pytest.raises(error, match=message):
        AncestorNet.from_edges(CLASSES, features=features)
