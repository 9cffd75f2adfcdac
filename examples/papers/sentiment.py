"""The Stanford Sentiment Treebank from random word vectors, with a label on every phrase.

Run it as `python -m examples.papers.sentiment FOLDER`. The two-class score leaves out the neutral
sentences, and sets the same model's positive classes against its negative ones.
"""

import time

import numpy as np

from examples.benchmarks.corpora import sentiment_trees
from examples.benchmarks.timing import print_header, print_row
from examples.papers.loop import arguments, summary
from tann_pyg import NeuroTreeClassifier, NeuroTreeDataset

MODELS = {
    "the defaults": {},
    "nary_treelstm, rate 0.008": {"cell": "nary_treelstm", "learning_rate": 8e-3},
}


def main():
    args = arguments(__doc__)
    train, test = (
        NeuroTreeDataset(sentiment_trees(args.folder, part))
        for part in ("train", "dev" if args.validate else "test")
    )
    truth = test.batch().y.numpy()
    print_header("accuracy, %", "five classes", "two classes", "fit, per epoch")
    for title, options in MODELS.items():
        five, two, seconds = [], [], []
        for seed in range(args.seeds):
            start = time.perf_counter()
            model = NeuroTreeClassifier(random_state=seed, verbose=False, **options).fit(train)
            seconds.append((time.perf_counter() - start) / len(model.history_))
            odds = model.predict_proba(test)
            is_glad = odds[:, 3:].sum(axis=1) > odds[:, :2].sum(axis=1)
            five.append(np.mean(odds.argmax(axis=1) == truth))
            two.append(np.mean((is_glad == (truth > 2))[truth != 2]))
        print_row(title, summary(five), summary(two), f"{np.mean(seconds):.1f} s")


if __name__ == "__main__":
    main()
