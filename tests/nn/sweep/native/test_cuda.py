"""The GPU's kernel. Where there is a GPU, the other tests of the native sweep run on it too."""

import copy
import os
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tann_pyg.nn import DFCConv, DFDConv
from tann_pyg.nn.sweep.native import runner
from tann_pyg.nn.sweep.native.cuda import card
from tests.helpers import assert_native_matches, both_layers, every_cell, make_layer
from tests.oracle import Oracle
from tests.strategies import TANGLE, random_dag

EDGES, SIBLINGS = TANGLE.edge_index, TANGLE.sibling_index
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU here")


def interpret():
    """Triton's interpreter runs the kernel's own code on the CPU."""
    from tann_pyg.nn.sweep.native.cuda import kernel

    torch.manual_seed(0)
    with (
        mock.patch.dict(runner._MACHINES, cpu=card.Card),
        mock.patch.object(card, "_compile", return_value=(kernel, 2)) as compiled,
        mock.patch("torch.cuda.device", nullcontext),
        mock.patch("torch.cuda.is_current_stream_capturing", bool),
    ):
        x, edges = torch.randn(2, 70, requires_grad=True), torch.tensor([[0, 1, 2], [3, 3, 3]])
        conv = DFCConv(70, 130, "ran", aggr=["max", "position"])
        assert_native_matches(conv, x, edges, x_index=torch.tensor([0, 1, 1, 0]))
    assert compiled.called


@pytest.mark.skipif(not find_spec("triton"), reason="this build of torch has no Triton")
def test_the_kernel_matches_the_eager_sweep_in_tritons_interpreter():
    program = "from tests.nn.sweep.native.test_cuda import interpret; interpret()"
    environment = os.environ | {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True, timeout=200)


@needs_gpu
@both_layers
@every_cell
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_stays_near_the_oracle(layer, cell, dtype):
    # Under max, rounding may pick another child, and with it a very different gradient.
    aggr = None if cell == "nary_treelstm" else "mean"
    twin, x = make_layer(layer, cell, 3, 16, aggr=aggr), torch.randn(9, 3).to(dtype).double()
    conv = copy.deepcopy(twin).to("cuda", torch.float32)
    expected = Oracle.of_cell(twin, cell, layer is DFDConv, aggr)(
        x.requires_grad_(), EDGES, None, SIBLINGS
    )
    wanted = torch.autograd.grad(expected.sum(), [x, *twin.parameters()], materialize_grads=True)
    for given in (torch.float32, dtype):
        with torch.autocast("cuda", dtype):
            h = conv(own := x.to("cuda", given), EDGES, None, SIBLINGS)
            found = torch.autograd.grad(h.sum(), [own, *conv.parameters()], materialize_grads=True)
        assert (conv.last_path.name, h.dtype) == ("native", given)
        assert_close(h.to(expected), expected, atol=0.02, rtol=0.02)
        flat = [torch.cat([each.flatten().to(x) for each in grads]) for grads in (found, wanted)]
        assert F.cosine_similarity(*flat, dim=0) > 0.999


@needs_gpu
@both_layers
@pytest.mark.parametrize("cell", ["gaau", "treelstm"])
@pytest.mark.parametrize("load", [card.TILE_LOAD, 3000])
def test_a_wide_graph_with_a_hub_matches_the_eager_sweep(layer, cell, load):
    dag, size = random_dag(20_000), 20_001
    hub = torch.stack([torch.arange(2000), torch.full((2000,), size - 1)])
    given = torch.cat([dag.edge_index, hub], dim=1), None, dag.sibling_index
    check = partial(assert_native_matches, layer(40, 136, cell, aggr="mean"), tolerance=1e-4)
    with mock.patch.object(card, "TILE_LOAD", load):
        check(torch.randn(size, 40, requires_grad=True), *given)
        check(torch.randn(50, 40, requires_grad=True), *given, x_index=torch.randint(50, (size,)))


@needs_gpu
@both_layers
@pytest.mark.parametrize("cell", ["gaau", "nary_treelstm"])
def test_with_its_edges_on_the_host_a_step_never_waits(layer, cell):
    conv = make_layer(layer, cell).to("cuda", torch.float32)
    x = torch.randn(9, 3, device="cuda", requires_grad=True)
    expected = conv(x, EDGES.cuda(), None, SIBLINGS.cuda())
    torch.cuda.set_sync_debug_mode("error")
    try:
        (h := conv(x, EDGES, None, SIBLINGS)).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_close(h, expected)


@needs_gpu
def test_deterministic_algorithms_take_the_eager_sweep():
    conv = DFCConv(3, 4).cuda()
    with mock.patch("torch.are_deterministic_algorithms_enabled", return_value=True):
        conv(torch.randn(9, 3, device="cuda"), EDGES)
    assert "deterministic" in conv.last_path.reason


@needs_gpu
def test_weights_on_another_device_are_torchs_error():
    with pytest.raises(RuntimeError, match="device"):
        DFCConv(3, 4)(torch.randn(9, 3, device="cuda"), EDGES)
