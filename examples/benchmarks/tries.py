"""TANNClassifier's defaults beside baselines. corpora.py describes FOLDER."""

import argparse
import time
from collections import defaultdict

import numpy as np
from corpora import all_newsgroups, mnist, newsgroups, sms_spam
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC
from timing import print_header, print_row

from tann_pyg import TANNClassifier

TEXT_MODELS = {
    "TANNClassifier()": TANNClassifier(),
    "TANNClassifier(depth=0)": TANNClassifier(depth=0),
    "LinearSVC()": LinearSVC(),
}
MLPS = {
    "MLPClassifier(256)": MLPClassifier(256),
    "MLPClassifier(256, early_stopping=True)": MLPClassifier(256, early_stopping=True),
}


def vectorized(vectorizer, train, test, y_train, y_test):
    return vectorizer.fit_transform(train), vectorizer.transform(test), y_train, y_test


def papers_newsgroups(folder):
    texts, labels = all_newsgroups(folder)
    for seed in range(3):
        parts = train_test_split(texts, labels, test_size=0.2, random_state=seed)
        yield vectorized(TfidfVectorizer(max_features=2000), *parts)


def newsgroups_by_date(folder):
    (train, y_train), (test, y_test) = newsgroups(folder, "train"), newsgroups(folder, "test")
    return [vectorized(TfidfVectorizer(sublinear_tf=True), train, test, y_train, y_test)]


def sms_folds(folder):
    texts, labels = (np.array(column, dtype=object) for column in sms_spam(folder))
    letters = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(1, 4), sublinear_tf=True, lowercase=False
    )
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(texts, labels):
        yield vectorized(letters, texts[train], texts[test], labels[train], labels[test])


def digits(folder):
    (train, y_train), (test, y_test) = mnist(folder, "train"), mnist(folder, "t10k")
    return [(train, test, y_train, y_test)] * 3


NARROW = {f"TANNClassifier({depth!r}, 16)": TANNClassifier(depth, 16) for depth in ("auto", 0)}
TASKS = {
    "paper": (papers_newsgroups, TEXT_MODELS),
    "by-date": (newsgroups_by_date, TEXT_MODELS),
    "sms": (sms_folds, TEXT_MODELS),
    "mnist": (digits, NARROW),
    "mlp": (
        lambda folder: [next(papers_newsgroups(folder))],
        {"TANNClassifier()": TANNClassifier()} | MLPS,
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    args = parser.parse_args()
    for task in args.tasks:
        make_splits, models = TASKS[task]
        results = defaultdict(list)
        for seed, (train, test, y_train, y_test) in enumerate(make_splits(args.folder)):
            for name, model in models.items():
                start = time.perf_counter()
                fitted = clone(model).set_params(random_state=seed).fit(train, y_train)
                seconds = time.perf_counter() - start
                leaves = len(fitted.trie_.leaves) if hasattr(fitted, "trie_") else ""
                results[name].append((fitted.score(test, y_test), seconds, leaves))
        print_header(task, "mean accuracy", "each", "mean fit", "leaves")
        for name, rows in results.items():
            scores, seconds, leaves = zip(*rows, strict=True)
            each, leaves = " ".join(f"{100 * s:.2f}" for s in scores), " ".join(map(str, leaves))
            print_row(name, f"{np.mean(scores):.2%}", each, f"{np.mean(seconds):.1f} s", leaves)


if __name__ == "__main__":
    main()
