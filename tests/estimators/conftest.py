import random

import pytest

from tann_pyg import NeuroNode, NeuroTreeClassifier, from_python

QUICK = {"hidden_channels": 16, "epochs": 12, "random_state": 0, "verbose": False}


def program(rng, label):
    """A loop or a branch, with names that say nothing of which it is."""
    a, b, c = rng.sample("pqrstuvwxyz", 3)
    head = {"for": f"for {a} in {b}:", "if": f"if {a} < {b}:"}[label]
    return f"{c} = {rng.randrange(99)}\n" * rng.randrange(3) + f"{head}\n    {c} += {a}"


@pytest.fixture(scope="session")
def programs():
    """``programs(n, seed)`` gives trees and their labels, in turn "if" and "for"."""

    def make(count, seed=0, **options):
        rng, labels = random.Random(seed), ["if", "for"] * (count // 2)
        return [from_python(program(rng, label), **options) for label in labels], labels

    return make


@pytest.fixture(scope="session")
def differences():
    """``differences(n, seed)`` gives trees of two large numbers, and the first less the second."""

    def make(count, seed=0):
        rng = random.Random(seed)
        pairs = [(rng.gauss(1e6, 1e3), rng.gauss(1e6, 1e3)) for _ in range(count)]
        trees = [NeuroNode(children=[NeuroNode(a), NeuroNode(b)]).to_tree() for a, b in pairs]
        return trees, [a - b for a, b in pairs]

    return make


@pytest.fixture(scope="session")
def quick():
    """``quick(kind, **parameters)`` makes a small, silent and seeded estimator."""
    return lambda kind=NeuroTreeClassifier, **parameters: kind(**QUICK | parameters)


@pytest.fixture(scope="session")
def fitted(quick, programs):
    return quick().fit(*programs(100))
