import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from tann_pyg import NeuroNode, NeuroTreeDataset, Ragged
from tann_pyg.nn import AAN, M5, Frozen, LeNet5, TextCNN
from tests.helpers import perturbed


def mixed_tree(size):
    children = [
        NeuroNode(torch.rand(28, 28), "image"),
        NeuroNode(Ragged(torch.randn(100 * size)), "sound"),
        NeuroNode(Ragged(["so", "very", "good"][:size]), "text"),
        NeuroNode("noun", "token"),
        NeuroNode(torch.randn(3), "vector"),
        NeuroNode(),
    ]
    return NeuroNode(children=children).to_tree()


def test_each_encoder_is_called_once_and_only_if_its_domain_is_there():
    trees = NeuroTreeDataset([mixed_tree(1), mixed_tree(3), NeuroNode("noun", "token").to_tree()])
    model, calls = AAN.from_trees(trees, 8, 2, encoders={"image": "lenet5"}), []
    kinds = {domain: type(encoder) for domain, encoder in model.encoders.items()}
    assert [kinds[name] for name in ("image", "sound", "text")] == [LeNet5, M5, TextCNN]
    for domain, encoder in model.encoders.items():
        encoder.register_forward_hook(lambda *_, domain=domain: calls.append(domain))
    together = model(trees.batch())
    assert sorted(calls) == ["image", "sound", "text", "token", "vector"]
    calls.clear()
    assert_close(model(trees.batch([2])), together[2:])
    assert calls == ["token"]
    assert_close(model(trees[0]), together[:1])


def plain_m5(encoder, wave):
    """The same weights in torch's own layers, on one sound."""
    h, size, stride = wave[None, None], 80, 16
    for filters, norm in zip(encoder.filters, encoder.norms, strict=True):
        before = (size - stride) // 2
        h = F.pad(h, (before, size - stride - before + -h.size(2) % stride))
        h = F.conv1d(h, filters.weight.view(filters.out_features, size, -1).mT, stride=stride)
        h = F.group_norm(h, 4, norm.weight, norm.bias, 1e-10).relu()
        h, size, stride = F.max_pool1d(h, 4, ceil_mode=True), 3, 1
    return encoder.linear(h.mean(dim=2))


def plain_text_cnn(encoder, text):
    words = encoder.tokens(text).t()[None]
    return encoder.linear(torch.cat([conv(words).amax(dim=2) for conv in encoder.convs], 1).relu())


@pytest.mark.parametrize(
    ("make", "plain", "draw"),
    [
        (lambda: M5(3, channels=8), plain_m5, lambda n: torch.randn(97 * n**3).double()),
        (
            lambda: TextCNN(3, nn.Embedding(50, 4), 5),
            plain_text_cnn,
            lambda n: torch.randperm(50)[: n * n],
        ),
    ],
    ids=["M5", "TextCNN"],
)
def test_padded_rows_give_the_plain_layers_values_and_gradients(make, plain, draw):
    encoder, rows = perturbed(make()), [draw(size) for size in (2, 1, 4)]
    lengths = torch.tensor([len(row) for row in rows])
    found = encoder(nn.utils.rnn.pad_sequence(rows, batch_first=True), lengths)
    expected = torch.cat([plain(encoder, row) for row in rows])
    assert_close(found, expected)
    gradients = [
        torch.autograd.grad(out.sin().sum(), encoder.parameters()) for out in (found, expected)
    ]
    assert_close(*gradients)


@pytest.mark.parametrize("steps", [torch.ones(0), torch.zeros(500), torch.arange(0)])
def test_an_empty_or_silent_payload_gives_finite_results(steps):
    trees = [NeuroNode(Ragged(each)).to_tree() for each in (steps, steps.new_ones(3))]
    model = AAN.from_trees(trees, 4, 1)
    model(trees[0]).backward()
    assert all(each.grad is None or each.grad.isfinite().all() for each in model.parameters())


def test_lenet_takes_colour_and_other_sizes():
    assert LeNet5(7, in_channels=3)(torch.rand(2, 3, 40, 12)).shape == (2, 7)


def train(model, parameters, batch):
    optimizer = torch.optim.AdamW(parameters, 0.1)
    for _ in range(3):
        model.train()(batch).sum().backward()
        optimizer.step()


def test_a_frozen_encoder_stays_as_it_was():
    pretrained = nn.Sequential(nn.Linear(3, 5), nn.BatchNorm1d(5), nn.Dropout(0.5))
    before, head = copy.deepcopy(pretrained.state_dict()), nn.Linear(5, 4)
    model = AAN({"x": Frozen(pretrained, head)}, 4, 1)
    model.reset_parameters()
    batch = NeuroTreeDataset([NeuroNode(x).to_tree() for x in torch.randn(4, 3)]).batch()
    first = head.weight.clone()
    train(model, model.parameters(), batch)
    assert_close(pretrained.state_dict(), before, atol=0, rtol=0)
    assert not head.weight.equal(first)
    assert model.can_merge(batch)


def test_a_new_domain_is_learned_without_disturbing_the_rest():
    old, new = NeuroNode(1.0, "old").to_tree(), NeuroNode([1.0, 2.0], "new").to_tree()
    model = AAN.from_trees([old], 4, 1)
    before = model(old)
    parameters = model.add_domain("new", nn.Linear(2, 4))
    untrained = model(new)
    train(model, parameters, NeuroTreeDataset([old, new]).batch())
    assert model(old).equal(before)
    assert model(new) < untrained
    with pytest.raises(ValueError, match="'new' already"):
        model.add_domain("new", nn.Linear(2, 4))


@pytest.mark.parametrize(
    ("encoder", "payload", "cause"),
    [
        (nn.Linear(3, 4), torch.ones(2), r"failed.*shape \[2\]"),
        (nn.Linear(2, 5), torch.ones(2), r"must return shape \[1, 4\], but returned \[1, 5\]"),
        (nn.GRU(2, 4), torch.ones(2), "must return shape .* a tuple"),
        (LeNet5(4), torch.ones(3, 28, 28), r"failed: An image must have shape \[1, H, W\]"),
        (M5(4), Ragged(torch.ones(9, 2)), r"failed: A sound must have shape \[T, 1\]"),
        (TextCNN(4, nn.Embedding(3, 2)), Ragged([0.5]), "failed: A text must be a row of tokens"),
    ],
)
def test_a_misfit_names_the_domain(encoder, payload, cause):
    with pytest.raises(ValueError, match=f"domain 'odd' {cause}"):
        AAN({"odd": encoder}, 4)(NeuroNode(payload, "odd").to_tree())


def test_a_sound_files_samples_are_a_sound_and_words_are_not():
    samples = NeuroNode(Ragged(torch.arange(200, dtype=torch.int16))).to_tree()
    model = AAN.from_trees([samples], 4)
    assert isinstance(model.encoders["x"], M5)
    with pytest.raises(ValueError, match="now holds the text 'word'"):
        model(NeuroNode(Ragged(["word"])).to_tree())
