"""Public data sets, from a folder that you fill.

- 20newsgroups/train.jsonl and test.jsonl: `text` and `label`, split by date, headers kept (Lang
  1995; Rennie's split). `sklearn.datasets.fetch_20newsgroups` downloads the same texts.
- sms_spam/SMSSpamCollection: the SMS Spam Collection (Almeida et al. 2011), from the UCI Machine
  Learning Repository.
- mnist/: the four gzipped idx files of MNIST (LeCun, Cortes and Burges).
"""

import gzip
import json
from pathlib import Path

import numpy as np


def newsgroups(folder, part):
    with open(Path(folder, "20newsgroups", f"{part}.jsonl"), encoding="utf-8") as file:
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
