import subprocess
import sys

import pytest
import torch
from torch import Tensor
from torch_geometric.inspector import Inspector
from torch_geometric.nn import GCNConv, Sequential

import tann_pyg.data  # noqa: F401


@pytest.mark.parametrize("package", ["nn", "transforms"])
def test_importing_warns_of_nothing(package):
    command = [sys.executable, "-c", f"import tann_pyg.{package}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_pyg_reads_annotations_that_are_written_as_text():
    inspector = Inspector(GCNConv)
    assert inspector.eval_type("Tensor") is Tensor
    assert inspector.eval_type(list["Tensor"]) == list[Tensor]


def test_pygs_own_layers_can_be_built():
    layers = [(GCNConv(2, 3), "x, edge_index -> x")]
    model = Sequential("x: Tensor, edge_index: Tensor -> Tensor", layers)
    assert model(torch.ones(2, 2), torch.tensor([[0], [1]])).shape == (2, 3)
