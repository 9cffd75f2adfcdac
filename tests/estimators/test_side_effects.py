"""Fitting, predicting, saving and loading leave the process as it was, from threads too."""

import gc
import random
import warnings
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn.base import clone
from torch import nn

from tann_pyg import (
    NeuroNode,
    NeuroNodeClassifier,
    NeuroTreeClassifier,
    NeuroTreeRegressor,
    TANNClassifier,
    from_networkx,
    from_python,
    load,
)

OPTIONS = {"hidden_channels": 8, "epochs": 2, "random_state": 0, "verbose": False}
LABELS = [0, 1] * 12
PROGRAMS = [from_python(f"x{n} = f{n % 2}(a{n}, b{n}, c{n} + {n})") for n in range(24)]
GRAPHS = [from_networkx(nx.wheel_graph(4 + n % 5)) for n in range(24)]
ROWS = np.random.default_rng(0).random((24, 5))
CASES = {
    "programs": (NeuroTreeClassifier(**OPTIONS), PROGRAMS, LABELS),
    "experts": (NeuroTreeClassifier(trie_depth=1, **OPTIONS), PROGRAMS, LABELS),
    "graphs": (NeuroTreeRegressor(**OPTIONS), GRAPHS, ROWS[:, 0]),
    "nodes": (NeuroNodeClassifier(**OPTIONS), nx.balanced_tree(2, 3, nx.DiGraph), {7: 0, 14: 1}),
    "dense rows": (TANNClassifier(1, **OPTIONS), ROWS, LABELS),
    "sparse rows": (TANNClassifier(1, **OPTIONS), scipy.sparse.csr_array(ROWS.round()), LABELS),
}


def weights(estimator, samples, labels):
    return clone(estimator).fit(samples, labels).network_.state_dict()


def process_state():
    return (
        list(warnings.filters),
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
        torch.get_num_threads(),
        gc.get_threshold(),
    )


@pytest.mark.parametrize("case", CASES)
def test_fits_in_threads_neither_disturb_nor_notice_other_draws(case):
    alone = weights(*CASES[case])
    torch.manual_seed(1)
    with ThreadPoolExecutor(2) as pool:
        fits, drawn = [pool.submit(weights, *CASES[case]) for _ in range(2)], []
        while not all(each.done() for each in fits):
            drawn.append(torch.rand(()).item())
    own = torch.Generator().manual_seed(1)
    assert drawn == [torch.rand((), generator=own).item() for _ in drawn]
    for fit in fits:
        torch.testing.assert_close(fit.result(), alone, rtol=0, atol=0)


def test_a_warning_points_at_the_users_line():
    model = NeuroTreeClassifier(**OPTIONS).fit(PROGRAMS, LABELS)
    with pytest.warns(UserWarning, match="unlike the training data") as caught:
        model.transform([from_python("a + b\n" * 500)])
    assert {each.filename for each in caught} == {__file__}


def test_fits_with_a_users_dropout_repeat_in_threads():
    trees = [NeuroNode(row, "point").to_tree() for row in ROWS]
    encoders = {"point": nn.Sequential(nn.Linear(5, 8), nn.Dropout())}
    case = NeuroTreeClassifier(encoders=encoders, **OPTIONS), trees, LABELS
    alone, before = weights(*case), process_state()
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(lambda _: weights(*case), range(2)):
            torch.testing.assert_close(found, alone, rtol=0, atol=0)
    assert process_state() == before


@pytest.mark.parametrize("case", CASES)
def test_a_models_whole_life_leaves_the_process_as_it_was(case, tmp_path):
    estimator, samples, labels = CASES[case]
    weights(estimator, samples, labels)  # Libraries add filters as they are imported.
    before = process_state()
    clone(estimator).fit(samples, labels).save(tmp_path / "model.pt")
    load(tmp_path / "model.pt").predict(samples)
    assert process_state() == before
