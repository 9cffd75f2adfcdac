"""Each experiment in a quick form, on small data in which the answer is plain."""

import gzip
import json
import sys

import numpy as np
import pytest
from scipy.io import wavfile

from examples.papers import autoencoder, chains, senses, sentiment, sorts


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpora")
    for name in ("mnist", "fsdd", "imdb_reviews", "sst"):
        (folder / name).mkdir()
    labels = np.arange(8, dtype=np.uint8) % 2
    images = (labels[:, None] * (np.arange(784) % 2) * 255).astype(np.uint8)
    for part in ("train", "t10k"):
        for name, header, values in (("images-idx3", 16, images), ("labels-idx1", 8, labels)):
            content = gzip.compress(bytes(header) + values.tobytes())
            (folder / "mnist" / f"{part}-{name}-ubyte.gz").write_bytes(content)
    for digit in (0, 1):
        for index in (0, 5, 6):
            wave = 9000 * np.sin(np.arange(400 + 10 * index) * (0.2 + digit))
            wavfile.write(
                folder / "fsdd" / f"{digit}_tone_{index}.wav", 8000, wave.astype(np.int16)
            )
    words = ["awful", "bad", "plain", "good", "great"]
    for part in ("train", "test"):
        records = [{"text": f"so {words[4 * y]}", "label": y} for y in labels.tolist()]
        (folder / "imdb_reviews" / f"{part}.jsonl").write_text("\n".join(map(json.dumps, records)))
        trees = [f"({y} (2 so) ({y} {word}))\n" for y, word in enumerate(words)]
        (folder / "sst" / f"{part}.txt").write_text("".join(trees * 2))
    return folder


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a script, and gives each row of its table as numbers."""

    def rows(script, *arguments):
        monkeypatch.setattr(sys, "argv", ["script", *map(str, arguments)])
        script.main()
        cells = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[3:]]
        return {
            title: [float(cell.split()[0].rstrip("%")) for cell in rest] for title, *rest in cells
        }

    return rows


def test_senses(run, folder):
    rows = run(senses, folder, "--steps", 20, "--seeds", 1)
    assert list(rows.values()) == [[100, 100, 100]] * 4


def test_chains(run, folder, monkeypatch):
    monkeypatch.setattr(chains, "CELLS", ["gau"])
    rows = run(chains, folder, "--steps", 10, "--seeds", 1)
    assert list(rows) == ["nn.GRU", "gau"]
    assert rows["gau"][1] > 20


def test_sentiment(run, folder):
    assert [row[:2] for row in run(sentiment, folder, "--seeds", 1).values()] == [[100, 100]] * 2


def test_autoencoder(run):
    rows = run(autoencoder, "--steps", 20, "--files", 8)
    assert min(row[0] for row in rows.values()) > 50


def test_sorts(run, tmp_path, monkeypatch):
    monkeypatch.setattr(sorts, "SUBTASK", {"subtask": {"parent_task": "type", "epochs": 15}})
    records = [{"source": f"{word} a: b", "label": word} for word in ("if", "while") * 6]
    (tmp_path / "sorts.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert run(sorts, tmp_path / "sorts.jsonl", "--subtask", "--seeds", 1) == {
        "subtask": [100, 100]
    }
