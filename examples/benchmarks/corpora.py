"""Public data sets, from a folder that you fill.

- 20newsgroups/train.jsonl and test.jsonl: `text` and `label`, split by date, headers kept (Lang
  1995; Rennie's split). `sklearn.datasets.fetch_20newsgroups` downloads the same texts.
- sms_spam/SMSSpamCollection: the SMS Spam Collection (Almeida et al. 2011), from the UCI Machine
  Learning Repository.
- mnist/: the four gzipped idx files of MNIST (LeCun, Cortes and Burges).
- fsdd/: the Free Spoken Digit Dataset (Jackson and contributors), as <digit>_<speaker>_<index>.wav.
- imdb_reviews/train.jsonl and test.jsonl: `text` and `label`, from Maas et al. 2011.
- sst/train.txt, dev.txt and test.txt: the Stanford Sentiment Treebank (Socher et al. 2013).
"""

import gzip
import json
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from tann_pyg.convert import iter_brackets


def newsgroups(folder, part):
    return texts(folder, "20newsgroups", part)


def texts(folder, name, part):
    with open(Path(folder, name, f"{part}.jsonl"), encoding="utf-8") as file:
        records = [json.loads(line) for line in file]
    return [record["text"] for record in records], [record["label"] for record in records]


def all_newsgroups(folder):
    train, test = newsgroups(folder, "train"), newsgroups(folder, "test")
    return train[0] + test[0], train[1] + test[1]


def sms_spam(folder):
    with open(Path(folder, "sms_spam", "SMSSpamCollection"), encoding="utf-8") as file:
        labels, texts = zip(*(line.rstrip("\n").split("\t", 1) for line in file), strict=True)
    return list(texts), list(labels)


def mnist(folder, part):
    """``part`` is "train" or "t10k"."""

    def read(name, header):
        data = gzip.decompress(Path(folder, "mnist", f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)


def spoken_digits(folder, indices):
    """Sounds at 8 kHz, and their digits. The indices 0 to 4 are the test set."""
    files = sorted(Path(folder, "fsdd").glob("*.wav"))
    files = [file for file in files if int(file.stem.split("_")[2]) in indices]
    sounds = [wavfile.read(file)[1].astype(np.float32) / 2**15 for file in files]
    return sounds, [int(file.name[0]) for file in files]


def sentiment_trees(folder, part):
    """Trees whose nodes carry the task "label", from 0 to 4."""
    text = Path(folder, "sst", f"{part}.txt").read_text("utf-8")
    return [tree for _, tree in iter_brackets(text.lower(), labels="target")]
