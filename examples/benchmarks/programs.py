"""The classifier's defaults beside LinearSVC on token n-grams, on a stratified test fifth.

DATA is JSON Lines with `source` and `label`. The figures in docs/benchmarks.md are for the Python
programs of AtCoder in CLCDSA (Nafi et al. 2019; github.com/Kawser-nerd/CLCDSA), labelled by task,
and for POJ-104 (Mou et al. 2016; github.com/microsoft/CodeXGLUE) with --language cpp --spare 0.2.
"""

import argparse
import json
import time

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from timing import print_header, print_row

from tann_pyg import NeuroTreeClassifier, NeuroTreeDataset, from_source
from tann_pyg.cli.commands.demo import make_baseline


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--language", default="python")
    parser.add_argument("--spare", type=float, help="a further share to leave out, for validation")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shuffle-labels", action="store_true", help="should score chance")
    args = parser.parse_args()
    with open(args.data, encoding="utf-8") as file:
        records = [json.loads(line) for line in file]
    sources, labels = ([record[key] for record in records] for key in ("source", "label"))
    if args.shuffle_labels:
        labels = np.random.default_rng(args.seed).permutation(labels)
    train, test, y_train, y_test = train_test_split(
        sources, labels, test_size=0.2, stratify=labels, random_state=args.seed
    )
    if args.spare:
        train, _, y_train, _ = train_test_split(
            train, y_train, test_size=args.spare / 0.8, stratify=y_train, random_state=args.seed
        )

    def convert(sources):
        return NeuroTreeDataset(from_source(source, args.language) for source in sources)

    models = {
        "NeuroTreeClassifier": make_pipeline(
            FunctionTransformer(convert),
            NeuroTreeClassifier(random_state=args.seed, verbose=False),
        ),
        "LinearSVC": make_baseline(args.seed),
    }
    print_header(f"{len(set(labels))} labels", "accuracy", "converting, training and testing")
    for name, model in models.items():
        start = time.perf_counter()
        accuracy = model.fit(train, y_train).score(test, y_test)
        print_row(name, f"{accuracy:.2%}", f"{time.perf_counter() - start:.0f} s")

    classifier, trees = models["NeuroTreeClassifier"][-1], convert(test)
    print_header("member", "accuracy alone", "weight")
    for name, weight in classifier.member_weights_.items():
        print_row(name, f"{classifier.member(name).score(trees, y_test):.2%}", f"{weight:.2f}")


if __name__ == "__main__":
    main()
