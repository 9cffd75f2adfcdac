from torch_geometric.nn import GCNConv

from examples.pyg_training_loop import accuracy_of
from tann_pyg.nn import DFCConv


def test_the_sweep_learns_what_a_gcn_layer_cannot_see():
    assert accuracy_of(GCNConv, epochs=3) < 0.65
    assert accuracy_of(DFCConv, epochs=15) > 0.9
