"""The trie's router, layer and estimator, and AncestorNet, on made data.

Experts are 784 -> 16 -> 10. `make benchmark` installs fastfeedforward.
"""

import warnings
from functools import cache, partial

import networkx as nx
import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from sklearn.cluster import BisectingKMeans
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import normalize
from torch import nn

from examples.benchmarks.suite.case import Case
from tann_pyg import TANNClassifier
from tann_pyg.nn import TANN, AncestorNet, MLPBank, RowAdam
from tann_pyg.transforms import TrieRouter

CHANNELS = [784, 16, 10]


def pixels(size):
    torch.manual_seed(size)
    return torch.rand(size, CHANNELS[0]), torch.randint(CHANNELS[-1], (size,))


def table(size):
    x, y = make_classification(size, 100, n_informative=20, n_classes=10, random_state=0)
    return x.astype(np.float32), y


def texts(size, width=10_000, length=60):
    """Rows of unit length, whose words follow Zipf's law. A fifth of them depend on the class."""
    rng, y = np.random.default_rng(0), np.arange(size) % 10
    words = (width ** rng.random((size, length))).astype(np.int32)
    words[:, ::5] = (words[:, ::5] + 100 * y[:, None]) % width
    rows = np.arange(size, dtype=np.int32).repeat(length)
    ones = np.ones(words.size, np.float32)
    return normalize(scipy.sparse.csr_matrix((ones, (rows, words.ravel())), (size, width))), y


def router_fit(make, depth, size):
    x, _ = make(size)
    return {
        "TrieRouter": lambda: TrieRouter(depth).fit(x),
        "BisectingKMeans": lambda: BisectingKMeans(2**depth, random_state=0).fit(x),
    }


def router_route(make, depth, size):
    x, _ = make(2000 + size)
    train, x = x[:2000], x[2000:]
    router, peer = TrieRouter(depth).fit(train), BisectingKMeans(2**depth, random_state=0)
    return {
        "TrieRouter": partial(router, x),
        "BisectingKMeans": partial(peer.fit(train).predict, x),
    }


def make_expert():
    return nn.Sequential(nn.Linear(*CHANNELS[:2]), nn.ReLU(), nn.Linear(*CHANNELS[1:]))


def make_model(trie, kind):
    return TANN(trie, MLPBank(CHANNELS) if kind == "bank" else make_expert)


@cache
def router_of_256():
    return TrieRouter(8).fit(pixels(8192)[0])


def epoch(kind, batch_size, size):
    """Forward, backward and Adam. Our routes are stored; the paper walks each sample down."""
    x, y = pixels(size)
    router = TrieRouter(3, "threshold").fit(x)
    model, peer = make_model(router.trie, kind), make_model(router.trie, "modules")
    features = router.rules.weights.argmax(axis=1).tolist()
    split_of = router.rules.split_of.tolist()
    experts = {leaf: peer.expert(leaf) for leaf in router.trie.leaves.tolist()}
    batches = list(zip(*(each.split(batch_size) for each in (x, router(x), y)), strict=True))

    def sample_by_sample(batch, _):
        out = torch.zeros(len(batch), CHANNELS[-1])
        for number, sample in enumerate(batch):
            node = 0
            while (split := split_of[node]) >= 0:
                node = 2 * split + (1 if sample[features[split]] < 0.5 else 2)
            out[number] = experts[node](sample)
        return out

    def train(forward, optimizer):
        for batch, leaf, target in batches:
            optimizer.zero_grad()
            F.cross_entropy(forward(batch, leaf), target).backward()
            optimizer.step()

    adam = partial(torch.optim.Adam, fused=True)
    return {
        "TANN": partial(train, model, (RowAdam if kind == "bank" else adam)(model.parameters())),
        "loop over samples": partial(train, sample_by_sample, adam(peer.parameters())),
    }


def forward_and_backward(kind, size):
    (x, y), router = pixels(size), router_of_256()
    model, peer = make_model(router.trie, kind), make_model(router.trie, "modules")
    leaf, experts = router(x), {node: peer.expert(node) for node in router.trie.leaves.tolist()}

    def masked_loop(x, leaf):
        out = x.new_zeros(len(x), CHANNELS[-1])
        for node, expert in experts.items():
            if (mask := leaf == node).any():
                out[mask] = expert(x[mask])
        return out

    def step(forward, parameters):
        for parameter in parameters:
            parameter.grad = None
        F.cross_entropy(forward(x, leaf), y).backward()

    torch.testing.assert_close(peer(x, leaf), masked_loop(x, leaf))
    return {
        "TANN": partial(step, model, list(model.parameters())),
        "masked loop": partial(step, masked_loop, list(peer.parameters())),
    }


def inference(kind, size):
    """Routing included."""
    from fastfeedforward import FFF

    (x, _), router = pixels(size), router_of_256()
    model, peer = make_model(router.trie, kind).eval(), FFF(*CHANNELS, depth=router.depth).eval()
    runs = {"TANN": lambda: model(x, router(x)), "fastfeedforward": lambda: peer(x)}
    return {name: torch.no_grad()(run) for name, run in runs.items()}


def classifier_fit(make, size):
    """Eight epochs of a network of width 256. Ours takes five, and a last stage of three."""
    x, y = make(size)

    def peer():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return MLPClassifier(256, max_iter=8, random_state=0).fit(x, y)

    ours = TANNClassifier(depth=0, epochs=5, random_state=0)
    return {"TANNClassifier": partial(ours.fit, x, y), "MLPClassifier": peer}


def classifier_predict(make, size):
    x, _ = make(size)
    return {name: partial(fit().predict, x) for name, fit in classifier_fit(make, 500).items()}


def hierarchy(size):
    """Each item's parent. As in a taxonomy, a fifth of the items have children."""
    rng = np.random.default_rng(0)
    return {item: int(rng.integers(-(-item // 5))) for item in range(1, size)}


def closure(graph, items):
    return [nx.descendants(graph, item) for item in items]


def ancestors_fit(size):
    edges = hierarchy(size)
    return {
        "AncestorNet": partial(AncestorNet.from_edges, edges),
        "(networkx's closure)": lambda: closure(nx.DiGraph(edges.items()), edges),
    }


def ancestors_query(size):
    edges = hierarchy(2000)
    net, graph = AncestorNet.from_edges(edges), nx.DiGraph(edges.items())
    items = np.random.default_rng(0).integers(2000, size=size).tolist()
    return {
        "AncestorNet": torch.no_grad()(lambda: net(net.index(items), sparse=True)),
        "(networkx's search)": partial(closure, graph, items),
    }


CASES = []
for name, make, depth in (("dense", table, 6), ("sparse", texts, 4)):
    rows = f"{2**depth} leaves, {name} rows"
    CASES += [
        Case("TrieRouter", f"fit, {rows}", 5000, partial(router_fit, make, depth)),
        Case("TrieRouter", f"route, {rows}", 5000, partial(router_route, make, depth)),
    ]
for kind in ("modules", "bank"):
    for batch in (64, 256):
        name = f"{kind}: epoch, 8 experts, batches of {batch}"
        CASES.append(Case("TANN", name, 8192, partial(epoch, kind, batch)))
    for size in (256, 4096):
        name = f"{kind}: forward and backward, 256 experts, batch of {size:,}"
        CASES.append(Case("TANN", name, size, partial(forward_and_backward, kind)))
    for size in (1, 256, 4096):
        name = f"{kind}: inference, 256 experts, batch of {size:,}"
        CASES.append(Case("TANN", name, size, partial(inference, kind)))
for name, make, size in (("dense", table, 10_000), ("sparse", texts, 1000)):
    CASES += [
        Case("TANNClassifier", f"fit, {name} rows", size, partial(classifier_fit, make)),
        Case("TANNClassifier", f"predict, {name} rows", 5000, partial(classifier_predict, make)),
    ]
CASES += [
    Case("TANNClassifier", "predict, one row", 1, partial(classifier_predict, table)),
    Case("AncestorNet", "from_edges", 2000, ancestors_fit),
    Case("AncestorNet", "ancestors of known items", 2000, ancestors_query),
]
