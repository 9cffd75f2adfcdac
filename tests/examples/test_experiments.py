"""Each experiment in a quick form, on small data in which the answer is plain."""

import json
import sys
from types import SimpleNamespace

import torch
from torch import nn

from examples.papers import autoencoder, chains, gates, senses, sentiment, sorts, texts


def test_senses(table, folder):
    rows = table(senses, folder, "--steps", 20, "--seeds", 1)
    assert list(rows.values()) == [[100, 100, 100]] * 4


def test_chains(table, folder, monkeypatch):
    monkeypatch.setattr(chains, "CELLS", ["gau"])
    rows = table(chains, folder, "--steps", 20, "--seeds", 1)
    assert rows == {"nn.GRU": [100], "gau": [100, 100]}


def test_sentiment(table, folder, monkeypatch):
    for options in sentiment.MODELS.values():
        monkeypatch.setitem(options, "epochs", 30)
    assert [row[:2] for row in table(sentiment, folder, "--seeds", 1).values()] == [[100, 100]] * 2


def test_autoencoder(table):
    rows = table(autoencoder, "--steps", 40, "--files", 8)
    assert min(row[0] for row in rows.values()) > 50


def test_sorts(table, tmp_path, monkeypatch):
    monkeypatch.setattr(sorts, "SUBTASK", {"subtask": {"parent_task": "type", "epochs": 15}})
    records = [{"source": f"{word} a: b", "label": word} for word in ("if", "while") * 6]
    (tmp_path / "sorts.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert table(sorts, tmp_path / "sorts.jsonl", "--subtask", "--seeds", 1) == {
        "subtask": [100, 100]
    }


def test_a_leaf_for_each_sample_learns_xor_sooner_than_one_network(run):
    [row] = [row for row in run(gates, "--seeds", 1) if row[:2] == ["XOR", "0.2"]]
    alone, _, two, three = map(float, row[2:])
    assert two == three < alone / 2


def test_texts(run, folder):
    rows = run(texts, folder, "--epochs", 10)
    assert sum(row.count("100.0% / 1.000") for row in rows) == 2 * 5 * 4


class WordVectors(nn.Embedding):
    """Stands in for a model of the Hub."""

    config = SimpleNamespace(hidden_size=8)

    def forward(self, x, attention_mask):
        return SimpleNamespace(last_hidden_state=super().forward(x))


def test_pretrained(run, folder, monkeypatch):
    ids, vectors = {}, WordVectors(8, 8)
    before = vectors.weight.detach().clone()

    def tokenize(text):
        return SimpleNamespace(input_ids=[ids.setdefault(word, len(ids)) for word in text.split()])

    transformers = SimpleNamespace(
        AutoModel=SimpleNamespace(from_pretrained=lambda name: vectors),
        AutoTokenizer=SimpleNamespace(from_pretrained=lambda name: tokenize),
        get_linear_schedule_with_warmup=lambda optimizer, *_: SimpleNamespace(step=lambda: None),
    )
    monkeypatch.setitem(sys.modules, "transformers", transformers)
    from examples.papers import pretrained

    assert run(pretrained, folder, "--epochs", 15)[-1] == ["test, five classes: 100.0%"]
    assert not torch.equal(vectors.weight, before)
