"""NeuroTreeRegressor beside PyG's GIN on the accuracies of neural architectures, which are DAGs.

FOLDER holds final_structures6.txt, the ENAS architectures of Zhang et al. 2019, and split.json, the
split of Thost and Chen 2021 (github.com/vthost/DAGNN), as lists of line numbers.
"""

import argparse
import ast
import json
import time
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import root_mean_squared_error
from timing import print_header, print_row
from torch_geometric.data import Data
from torch_geometric.transforms import ToUndirected

from tann_pyg import NeuroTreeRegressor
from tann_pyg.cli.gin import GINRegressor


def as_graph(layers):
    """Each layer points to those that it reads; the output, at the top, reads the last."""
    edges = [(number + 1, number) for number in range(len(layers) + 1)]
    for number, (_, *reads) in enumerate(layers, 1):
        edges += [(number, earlier) for earlier, is_read in enumerate(reads) if is_read]
    operations = [0, *(2 + layer[0] for layer in layers), 1]
    return Data(torch.tensor(operations), torch.tensor(edges).t())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    lines = (args.folder / "final_structures6.txt").read_text().splitlines()
    split = json.loads((args.folder / "split.json").read_text())
    (train, y_train), (test, y_test) = (
        zip(*(ast.literal_eval(lines[number]) for number in split[part]), strict=True)
        for part in ("train", "test")
    )
    gin = GINRegressor(batch_size=128, epochs=50, random_state=args.seed)
    models = {
        "NeuroTreeRegressor": (NeuroTreeRegressor(random_state=args.seed, verbose=False), as_graph),
        "GIN, along the edges": (gin, as_graph),
        "GIN, undirected": (gin, lambda layers: ToUndirected()(as_graph(layers))),
    }

    def measures(predicted):
        error = root_mean_squared_error(y_test, predicted) / np.std(y_train)
        return f"{error:.4f}", f"{np.corrcoef(y_test, predicted)[0, 1]:.4f}"

    print_header(f"{len(test):,} test graphs", "RMSE, in deviations", "Pearson's r", "time")
    for name, (model, convert) in models.items():
        start = time.perf_counter()
        model.fit([convert(layers) for layers in train], y_train)
        predicted = model.predict([convert(layers) for layers in test])
        print_row(name, *measures(predicted), f"{time.perf_counter() - start:.0f} s")

    regressor, graphs = models["NeuroTreeRegressor"][0], [as_graph(layers) for layers in test]
    print_header("member", "RMSE alone", "Pearson's r", "weight")
    for name, weight in regressor.member_weights_.items():
        print_row(name, *measures(regressor.member(name).predict(graphs)), f"{weight:.2f}")


if __name__ == "__main__":
    main()
