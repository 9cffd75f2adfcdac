"""AncestorNet on WordNet's nouns: all ancestors from direct edges, and unseen leaves by name.

DATA is a folder with nouns.tsv, which has a line `child<TAB>parent` for each hypernym and instance
hypernym of WordNet 3.0 (Princeton University, wordnet.princeton.edu). NLTK can write it:

    import nltk
    nltk.download("wordnet")
    with open("nouns.tsv", "w") as file:
        for noun in nltk.corpus.wordnet.all_synsets("n"):
            for parent in noun.hypernyms() + noun.instance_hypernyms():
                print(noun.name(), parent.name(), sep="\\t", file=file)
"""

import argparse
import resource
import sys
import time
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import scipy.sparse as sp
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from timing import print_header, print_row

from tann_pyg.nn import AncestorNet

THRESHOLDS = (0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6)


def true_ancestors(graph, nouns, items):
    """A row for each noun. An ancestor that is not among the items has a column past them."""
    column = {item: number for number, item in enumerate(dict.fromkeys([*items, *graph]))}
    pairs = [
        (row, column[a]) for row, noun in enumerate(nouns) for a in nx.descendants(graph, noun)
    ]
    return sp.csr_array((np.ones(len(pairs)), np.transpose(pairs)), (len(nouns), len(column)))


def f1(scores, truth, threshold):
    """Over all pairs of a noun and an ancestor."""
    found = scores > threshold
    return 2 * found.multiply(truth[:, : found.shape[1]]).sum() / (found.sum() + truth.sum())


def cost(start):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return f"{time.perf_counter() - start:.0f} s", f"{peak / 1e9:.2f} GB"


@torch.no_grad()
def known_nouns(graph):
    start = time.perf_counter()
    net = AncestorNet.from_edges(graph.edges)
    scores = net(torch.arange(net.num_items), sparse=True)
    scores = sp.csr_array((scores.values().numpy(), scores.indices().numpy()), scores.shape)
    scores.setdiag(0)  # A noun's own score is no achievement.
    spent = cost(start)
    truth = true_ancestors(graph, net.items, net.items)
    print_header(
        "nouns", "ancestor pairs", "wrong", "F1", "training and all queries", "peak memory"
    )
    wrong = ((scores > 0.5) != truth.astype(bool)).sum()
    print_row(net.num_items, truth.nnz, wrong, f"{f1(scores, truth, 0.5):.4f}", *spent)


def letters(noun):
    """`sea_lion.n.01` as `<sea lion>`: the sense's number is left out."""
    return f"<{noun.rsplit('.', 2)[0].replace('_', ' ')}>"


def in_blocks(function, x):
    return sp.vstack([function(x[first : first + 250]) for first in range(0, x.shape[0], 250)])


def votes(nearest, k, power, ancestors):
    """The ancestors of the k nearest names, weighted by a power of their cosine."""
    cosine, index = (array[:, :k] for array in nearest)
    weights = normalize((cosine + 1e-6) ** power, "l1").ravel()
    ptr = np.arange(len(index) + 1) * k
    return sp.csr_array((weights, index.ravel(), ptr), (len(index), ancestors.shape[0])) @ ancestors


@torch.no_grad()
def unseen_leaves(graph, split):
    leaves = sorted(noun for noun in graph if not graph.in_degree(noun))
    np.random.default_rng(0).shuffle(leaves)
    size = min(4000, len(leaves) // 10)
    held = {"test": leaves[:size], "validation": leaves[size : 2 * size]}
    known = graph.copy()
    known.remove_nodes_from(leaves[: 2 * size])
    nouns = list(known)
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(3, 5), min_df=2, dtype=np.float32)
    x = vectorizer.fit_transform(map(letters, nouns))

    start = time.perf_counter()
    net = AncestorNet.from_edges({noun: list(known[noun]) for noun in nouns}, features=(nouns, x))
    spent = cost(start)[0]
    ancestors = true_ancestors(known, nouns, net.items)

    def predict(rows):
        return sp.csr_array(torch.threshold(net(rows), min(THRESHOLDS), 0).numpy())

    def contenders(leaves):
        """Each method's scores under each of its settings."""
        rows = vectorizer.transform(map(letters, leaves))
        blocks = (rows[first : first + 250] @ x.T for first in range(0, len(leaves), 250))
        nearest = [torch.from_numpy(block.toarray()).topk(100) for block in blocks]
        nearest = [torch.cat(parts).numpy() for parts in zip(*nearest, strict=True)]
        prior = sp.csr_array(ancestors.mean(0)[None] * (ancestors.mean(0) > min(THRESHOLDS)))
        grid = product((3, 10, 30, 100), (1, 2, 3, 5))
        return {
            "the commonest ancestors": {"": prior[np.zeros(len(leaves), dtype=int)]},
            "the nearest name": {"": votes(nearest, 1, 1, ancestors)},
            "a vote of near names": {
                f"{k} names, power {power}, ": votes(nearest, k, power, ancestors)
                for k, power in grid
            },
            "AncestorNet": {"": in_blocks(predict, rows)},
        }

    scores = {name: contenders(held[name]) for name in {"validation", split}}
    truth = {name: true_ancestors(graph, held[name], net.items) for name in scores}
    print_header(f"{size} {split} leaves", "chosen on validation leaves", "F1", "F1 at 0.5")
    for method, settings in scores["validation"].items():
        setting, threshold = max(
            product(settings, THRESHOLDS),
            key=lambda choice: f1(settings[choice[0]], truth["validation"], choice[1]),
        )
        results = (f1(scores[split][method][setting], truth[split], t) for t in (threshold, 0.5))
        print_row(method, f"{setting}threshold {threshold}", *(f"{r:.3f}" for r in results))
    print(f"\nTraining took {spent}; the whole run's peak memory is {cost(start)[1]}.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--file", default="nouns.tsv", help="another file of edges in DATA")
    parser.add_argument("--split", choices=["test", "validation"], default="test")
    parser.add_argument("--seed", type=int, default=0, help="of the weights, not of the split")
    args = parser.parse_args()
    if not (path := args.data / args.file).is_file():
        parser.error(f"There is no {path}. --help says how to make it.")
    graph = nx.read_edgelist(path, comments=None, delimiter="\t", create_using=nx.DiGraph)
    torch.manual_seed(args.seed)
    known_nouns(graph)
    unseen_leaves(graph, args.split)


if __name__ == "__main__":
    main()
