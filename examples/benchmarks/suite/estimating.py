"""The neurotree estimators and the command.

No other library fits the same models, so programs stand beside a linear model on token n-grams,
and graphs beside PyG's GIN for as many epochs.
"""

import ast
import atexit
import random
import shutil
import subprocess
import sys
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp

import networkx as nx
import torch
from torch_geometric.utils import from_networkx

from examples.benchmarks.suite.case import Case
from examples.benchmarks.suite.workloads import library_functions
from tann_pyg import NeuroNodeClassifier, NeuroTreeClassifier, NeuroTreeRegressor, from_python
from tann_pyg.cli.commands.demo import make_baseline
from tann_pyg.cli.gin import GINClassifier, GINRegressor

EPOCHS = 5
OPTIONS = {"epochs": EPOCHS, "random_state": 0, "verbose": False}


def programs(size):
    """Library functions as text, labelled by their number of arguments."""
    functions = random.Random(torch.initial_seed()).sample(library_functions(), size)
    return list(map(ast.unparse, functions)), [min(len(f.args.args), 3) for f in functions]


def graphs(size):
    """Small worlds of 30 labelled vertices, half of them with more shortcuts."""
    made = [
        from_networkx(nx.watts_strogatz_graph(30, 4, 0.1 + 0.2 * (seed % 2), seed))
        for seed in range(size)
    ]
    for graph in made:
        graph.x = torch.eye(8)[torch.randint(8, (30,))]
    return made, [seed % 2 for seed in range(size)]


def on_programs(sources, labels):
    model = NeuroTreeClassifier(**OPTIONS)
    return {
        "NeuroTreeClassifier": lambda: model.fit(list(map(from_python, sources)), labels),
        "(LinearSVC)": lambda: make_baseline(0).fit(sources, labels),
    }


def on_graphs(data, labels, ours=NeuroTreeClassifier, gin=GINClassifier):
    return {
        ours.__name__: lambda: ours(**OPTIONS).fit(data, labels),
        "(GIN)": lambda: gin(epochs=EPOCHS, random_state=0).fit(data, labels),
    }


@cache
def fitted(fits, make):
    return {name: fit() for name, fit in fits(*make(100)).items()}


def fit(fits, make, size):
    return fits(*make(max(size, 8)))


def predict(fits, make, size):
    samples, _ = make(size)

    def run(name, model):
        is_text = make is programs and isinstance(model, NeuroTreeClassifier)
        return model.predict(list(map(from_python, samples)) if is_text else samples)

    return {name: partial(run, name, model) for name, model in fitted(fits, make).items()}


def label_nodes(size):
    """A random hierarchy, in which a tenth of the nodes are labelled by their branch."""
    rng, graph, branch = random.Random(0), nx.DiGraph(), {}
    for node in range(1, max(size, 40)):
        parent = rng.randrange(1, node) if node > 3 else 0
        graph.add_edge(parent, node)
        branch[node] = branch.get(parent, node)
    known = {
        node: label
        for node, label in branch.items()
        if node % 10 in (1, 2, 3) and node < size / 3 + 4
    }
    undirected = graph.to_undirected()
    nx.set_node_attributes(undirected, known, "label")
    return {
        "NeuroNodeClassifier": lambda: (
            NeuroNodeClassifier(**OPTIONS).fit(graph, known).predict(graph)
        ),
        "(harmonic function)": lambda: nx.node_classification.harmonic_function(undirected),
    }


def python(*arguments, folder=None):
    command = [sys.executable, *arguments]
    return partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)


def show_help(_):
    return {"tann-pyg": python("-m", "tann_pyg", "--help"), "(python)": python("-c", "pass")}


def predict_files(size):
    folder = mkdtemp()
    atexit.register(shutil.rmtree, folder)
    fitted(on_programs, programs)["NeuroTreeClassifier"].save(Path(folder, "model.pt"))
    files = {f"{number}.py": source for number, source in enumerate(programs(size)[0])}
    for name, source in files.items():
        Path(folder, name).write_text(source, encoding="utf-8")
    return {
        "tann-pyg": python("-m", "tann_pyg", "predict", "model.pt", *files, folder=folder),
        "(importing PyG and scikit-learn)": python("-c", "import torch_geometric, sklearn.base"),
    }


regressors = partial(on_graphs, ours=NeuroTreeRegressor, gin=GINRegressor)
CASES = [
    Case("fit", "200 programs", 200, partial(fit, on_programs, programs)),
    Case("fit", "100 graphs", 100, partial(fit, on_graphs, graphs)),
    Case("fit", "100 graphs, regression", 100, partial(fit, regressors, graphs)),
    Case("fit", "label 2,000 nodes", 2000, label_nodes),
    *(
        Case("predict", f"{size} {name}{'s' * (size > 1)}", size, partial(predict, fits, make))
        for name, fits, make in (("program", on_programs, programs), ("graph", on_graphs, graphs))
        for size in (1, 200)
    ),
    Case("command", "--help", 1, show_help),
    Case("command", "predict one file", 1, predict_files),
]
