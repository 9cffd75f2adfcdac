"""``tann-pyg demo``: which standard-library package does a function come from?"""

import ast
import platform
import textwrap
import time
from argparse import Namespace
from collections import Counter

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

from tann_pyg.cli.commands.demo_data import stdlib_functions
from tann_pyg.cli.folds import hold_out_fifth
from tann_pyg.cli.models import new_estimator
from tann_pyg.cli.output import print_figures
from tann_pyg.convert import from_python
from tann_pyg.data import NeuroTreeDataset
from tann_pyg.data.schema import NODE
from tann_pyg.data.subtrees import label_subtrees

_TOKEN = r"[^\W\d]\w*|\d+(?:\.\d+)?|[^\w\s]"  # an identifier, a number or a punctuation mark
_EXAMPLES = 6


def run(args: Namespace) -> None:
    sources, labels = (np.array(column, dtype=object) for column in stdlib_functions())
    train, test = hold_out_fifth(labels.tolist(), np.arange(len(labels)), args.seed)
    print("Which standard-library package does a function come from?\n")
    version, packages = platform.python_version(), ", ".join(sorted(set(labels)))
    print(textwrap.fill(f"{len(sources):,} functions of Python {version}, from {packages}.", 80))
    _show_conversion(sources[train].tolist(), labels[train].tolist())

    print(f"\nTraining on {len(train):,} functions ...", flush=True)
    start = time.perf_counter()
    trees = NeuroTreeDataset(sources, transform=from_python)
    model = new_estimator(args, regression=False).fit(trees[train], labels[train].tolist())
    probabilities = model.predict_proba(trees[test])
    predicted = model.classes_[probabilities.argmax(axis=1)]
    middle = time.perf_counter()
    baseline = make_baseline(args.seed).fit(sources[train], labels[train]).predict(sources[test])
    end = time.perf_counter()

    truth = labels[test]
    [(commonest, _)] = Counter(labels[train]).most_common(1)
    print(f"\nAccuracy on {len(test):,} functions that neither model has seen:\n")
    scores = {
        "NeuroTreeClassifier": f"{np.mean(predicted == truth):6.1%}  {middle - start:5.1f} s",
        "LinearSVC on token n-grams": f"{np.mean(baseline == truth):6.1%}  {end - middle:5.1f} s",
        "always the commonest package": f"{np.mean(truth == commonest):6.1%}",
    }
    print_figures(scores, indent="    ")

    print("\nSome of them, drawn at random:\n")
    for row in np.random.default_rng(args.seed).permutation(len(test))[:_EXAMPLES]:
        verdict = "right" if predicted[row] == truth[row] else f"wrong, it is from {truth[row]}"
        name, sure = _name(sources[test[row]]), probabilities[row].max()
        print(f"    {name:<28.28} {predicted[row]:<16}{sure:4.0%}  {verdict}")
    print("\nOn your own programs: tann-pyg evaluate FOLDER, which holds <label>/<file>.py")


def make_baseline(seed: int) -> Pipeline:
    """A linear SVM on the TF-IDF of token 1- to 3-grams."""
    bag = TfidfVectorizer(
        token_pattern=_TOKEN, ngram_range=(1, 3), sublinear_tf=True, lowercase=False
    )
    return make_pipeline(bag, LinearSVC(random_state=seed))


def _show_conversion(sources: list[str], labels: list[str]) -> None:
    def misfit(index: int) -> tuple[bool, int]:
        lines = sources[index].splitlines()
        return max(map(len, lines)) > 72, abs(len(lines) - 6)

    chosen = min(range(len(sources)), key=misfit)
    tree = from_python(sources[chosen])
    height, subtree = label_subtrees(tree)
    print(f"\nThis one is from {labels[chosen]}:\n\n{textwrap.indent(sources[chosen], '    ')}\n")
    print(f"Its neurotree has {tree[NODE].num_nodes} nodes on {height.max() + 1} levels.")
    print(
        f"Nodes per level, from the leaves to the root: {' '.join(map(str, np.bincount(height)))}"
    )
    print(f"Merging equal subtrees leaves {len(set(subtree))} nodes to compute, a level at a time.")


def _name(source: str) -> str:
    return next(node.name for node in ast.walk(ast.parse(source)) if hasattr(node, "name"))
