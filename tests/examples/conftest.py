import gzip
import json
import sys
from itertools import takewhile

import numpy as np
import pytest
from scipy.io import wavfile


def write_senses(folder, size, recordings):
    """Images, sounds and reviews of two classes."""
    for name in ("mnist", "fsdd", "imdb_reviews"):
        (folder / name).mkdir()
    labels = np.arange(size, dtype=np.uint8) % 2
    images = (labels[:, None] * (np.arange(784) % 2) * 255).astype(np.uint8)
    for part in ("train", "t10k"):
        for name, header, values in (("images-idx3", 16, images), ("labels-idx1", 8, labels)):
            content = gzip.compress(bytes(header) + values.tobytes())
            (folder / "mnist" / f"{part}-{name}-ubyte.gz").write_bytes(content)
    for digit in (0, 1):
        for index in recordings:
            wave = 9000 * np.sin(np.arange(400 + 10 * index) * (0.2 + digit))
            path = folder / "fsdd" / f"{digit}_tone_{index}.wav"
            wavfile.write(path, 8000, wave.astype(np.int16))
    reviews = [(f"so {['awful', 'great'][y]}", y) for y in labels.tolist()]
    write_texts(folder / "imdb_reviews", reviews)
    return folder


def write_texts(folder, rows):
    for part in ("train", "test"):
        lines = [json.dumps({"text": text, "label": label}) for text, label in rows]
        (folder / f"{part}.jsonl").write_text("\n".join(lines))


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """All that examples/benchmarks/corpora.py reads, small and easy."""
    folder = write_senses(tmp_path_factory.mktemp("corpora"), 8, (0, 5, 6))
    for name in ("sst", "20newsgroups", "sms_spam"):
        (folder / name).mkdir()
    words = ["awful", "bad", "plain", "good", "great"]
    trees = "".join(f"({y} (2 so) ({y} {word}))\n" for y, word in enumerate(words))
    for part, copies in (("train", 7), ("dev", 1), ("test", 2)):
        (folder / "sst" / f"{part}.txt").write_text(trees * copies)
    rows = [("yy zz", "a"), ("aa bb", "b")] * 20
    write_texts(folder / "20newsgroups", rows)
    messages = "".join(f"{label}\t{text}\n" for text, label in rows)
    (folder / "sms_spam" / "SMSSpamCollection").write_text(messages)
    return folder


@pytest.fixture
def larger_folder(tmp_path):
    """More than a batch of 64 images, sounds and reviews."""
    return write_senses(tmp_path, 66, range(5, 38))


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a script, and gives the lines that it prints, cut into a table's cells."""

    def lines(script, *arguments):
        monkeypatch.setattr(sys, "argv", ["script", *map(str, arguments)])
        script.main()
        return [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]

    return lines


@pytest.fixture
def table(run):
    """Runs a script that prints tables, and gives the numbers in each row of the first."""

    def rows(script, *arguments):
        return {
            title: [float(cell.split()[0].rstrip("%")) for cell in cells]
            for title, *cells in takewhile(any, run(script, *arguments)[3:])
        }

    return rows
