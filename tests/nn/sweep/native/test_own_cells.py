"""Users' cells on the native sweep, against torch running the same code."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.parametrizations import weight_norm
from torch.testing import assert_close
from torch_geometric.nn import GINConv, SAGEConv
from torch_geometric.utils import scatter

from tann_pyg.nn import Cell, DFCConv
from tann_pyg.nn.sweep.native.operations import ARITY
from tests.helpers import assert_native_matches, both_layers, step_rows, threads
from tests.strategies import TANGLE

EDGES, SIBLINGS = TANGLE.edge_index, TANGLE.sibling_index


def inputs(width=6):
    return torch.randn(9, width, requires_grad=True)


class Applying(Cell):
    """``h = function(W x + m)``"""

    def __init__(self, function):
        super().__init__()
        self.function, self.linear = function, nn.Linear(6, 6)

    def update(self, projected, summary):
        return self.function(self.linear(projected) + 0.5 * summary)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return -2 * grad


def edited_in_place(h):
    h = h.clone()
    h[:, :2] *= 3
    h[:, 4] = 1
    return h.tanh_()


FUNCTIONS = {
    **{name: getattr(F, name) for name in ("relu", "gelu", "silu", "elu", "softplus", "mish")},
    **{name: getattr(F, name) for name in ("leaky_relu", "hardtanh", "normalize", "logsigmoid")},
    "tanh gelu": lambda h: F.gelu(h, approximate="tanh"),
    "softmax": lambda h: h.softmax(dim=1),
    "log softmax": lambda h: h.view(-1, 2, 3).log_softmax(dim=1).flatten(1),
    "glu": lambda h: F.glu(h).repeat(1, 2),
    "clamp": lambda h: h.clamp(-0.5, 0.7),
    "powers": lambda h: (h**2 + 1) ** -0.5 + (h.abs() + 1) ** 0.3,
    "where": lambda h: torch.where((h > 0) & (h < 1), h.sin(), 1 - h.cos()),
    "masked": lambda h: h.masked_fill(h < 0, 0.25),
    "statistics": lambda h: (h - h.mean(1, keepdim=True)) / (1 + h.std(1, keepdim=True)),
    "extremes": lambda h: h - h.amax(1, keepdim=True) + h.amin(1, keepdim=True),
    "moves": lambda h: F.pad(torch.stack(h.flip(1).chunk(3, 1)[:2], 2).flatten(1), (1, 1), value=2),
    "constants": lambda h: torch.lerp(h, torch.tensor([1, 2, 3, 4, 5, 6]).to(h), 0.3),
    "detached": lambda h: h.detach().sign() + h - h.detach(),
    "own backward": lambda h: Reversed.apply(h).tanh(),
    "stacked": lambda h: torch.stack([h, h.tanh()]).mean(0),
    "einsum": lambda h: torch.einsum("ni,nj,jk->nk", h[:, :2], h.tanh(), torch.eye(6).to(h)).tanh(),
    "group norm": nn.GroupNorm(2, 6),
    "in place": edited_in_place,
    "layer norm": nn.LayerNorm(6),
    "bare layer norm": nn.LayerNorm(6, elementwise_affine=False),
    "rms norm": nn.RMSNorm(6, eps=1e-5),
    "prelu": nn.PReLU(),
    "weight norm": weight_norm(nn.Linear(6, 6)),
    "mlp": nn.Sequential(nn.Linear(6, 1), nn.Linear(1, 70), nn.ReLU(True), nn.Linear(70, 6)),
    "frozen batch norm": nn.BatchNorm1d(6).eval(),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_common_function(name):
    assert_native_matches(DFCConv(6, 6, Applying(FUNCTIONS[name])), inputs(), EDGES)


class GatedSum(Cell):
    """The cell of the manual."""

    def __init__(self):
        super().__init__()
        self.from_input, self.gate, self.dropout = nn.Linear(6, 6), nn.Linear(6, 6), nn.Dropout(0.5)

    def project(self, x):
        return self.from_input(x)

    def message(self, state, projected, links):
        return state * torch.sigmoid(self.gate(state) + links.lift(projected))

    def update(self, projected, summary):
        return self.dropout(projected + summary).tanh()


class Positioned(Cell):
    """It shares a weight, looks up positions, and aggregates by PyG."""

    def __init__(self):
        super().__init__()
        self.places, self.weight = nn.Embedding(3, 6), nn.Parameter(torch.randn(6, 6) / 3)

    def message(self, state, projected, links):
        state += 1
        by_place = self.places(links.position.clamp(max=2)) / (links.position + 1)[:, None]
        return (self.weight @ state.t()).t() * by_place + projected[links.target]

    def aggregate(self, message, links):
        return sum(scatter(message, links.target, 0, links.size, how) for how in ("max", "mean"))

    def update(self, projected, summary):
        return (projected @ self.weight + summary * (summary @ self.weight[0])[:, None]).tanh()


CELLS = {
    "manual": lambda: GatedSum().eval(),
    "positioned": Positioned,
    "GRUCell": lambda: Cell(update=nn.GRUCell(6, 6)),
    "RNNCell": lambda: Cell("gat", nn.RNNCell(6, 6)),
    "SAGEConv": lambda: Cell(SAGEConv(6, 6), "mlp"),
    "GINConv": lambda: Cell(GINConv(nn.Linear(6, 6), train_eps=True)),
}


@both_layers
@pytest.mark.parametrize("name", CELLS)
def test_a_cell(layer, name):
    conv = layer(6, 6, CELLS[name]())
    with step_rows(2), threads(2):
        assert_native_matches(conv, inputs(), EDGES, None, SIBLINGS, tolerance=1e-4)
        assert_native_matches(
            conv, inputs()[:3], EDGES, x_index=torch.arange(9) % 3, tolerance=1e-4
        )


@pytest.mark.parametrize("aggr", ["softmax", "std", "powermean"])
def test_an_aggregation_of_pyg(aggr):
    assert_native_matches(DFCConv(6, 6, aggr=aggr), inputs(), EDGES, tolerance=1e-3)


class Operating(Cell):
    def __init__(self, name):
        super().__init__()
        self.name = name

    def update(self, projected, summary):
        a, b, c = projected.chunk(3, dim=1)
        others = {"where": (a > 0, b, c), "leaky_relu": (a, 0.1), "threshold_backward": (a, b, 0.5)}
        others["leaky_relu_backward"] = (a, b, 0.1, False)
        given = others.get(self.name, (a, b, c)[: ARITY[self.name]])
        return getattr(torch.ops.aten, self.name)(*given).float()


@pytest.mark.parametrize("name", sorted(set(ARITY) - {"copy"}))
def test_an_operation_is_torchs_on_ordinary_and_special_numbers(name):
    special = torch.tensor([0, 1, -1, 1e-20, 30, -30, 100, -100, torch.inf, -torch.inf, torch.nan])
    x = torch.cat([torch.cartesian_prod(special, special, special[:3]), 5 * torch.randn(1009, 3)])
    x, no_edges = x.view(-1, 7, 3).mT.flatten(1), EDGES[:, :0]
    conv = DFCConv(21, 7, Operating(name))
    found, expected = conv(x, no_edges), conv.cell.update(x, None)
    assert conv.last_path.name == "native", conv.last_path.reason
    loosely = {"erf": 5e-7, "addcmul": 1e-5, "tanh_backward": 1e-5}.get(name, 1e-30)
    assert_close(found, expected, rtol=2e-6, atol=loosely, equal_nan=True)


@both_layers
def test_dropout_draws_fresh_masks_from_torchs_seed(layer):
    conv, x = layer(6, 6, GatedSum()), torch.randn(900, 6)
    runs = []
    for _ in range(2):  # of which only the first traces the cell
        torch.manual_seed(1)
        runs.append([conv(x, EDGES), conv(x, EDGES), torch.rand(1)])
    assert conv.last_path.name == "native", conv.last_path.reason
    assert_close(*runs, rtol=0, atol=0)
    first, second = (h == 0 for h in runs[0][:2])
    for share in (first, first == second, first[1:] == first[:-1]):
        assert 0.45 < share.float().mean() < 0.55


@both_layers
@pytest.mark.parametrize("rows", [9, 3])
def test_every_backward_pass_has_the_masks_of_the_forward_pass(layer, rows):
    class Noisier(GatedSum):
        def project(self, x):
            return self.dropout(super().project(x))

        def mix(self, state, links):
            return super().mix(state + torch.randn_like(state), links)

    conv, x = layer(6, 6, Noisier()), inputs()[:rows]

    def seeded(x):
        torch.manual_seed(1)
        return conv(x, EDGES, None, SIBLINGS, x_index=torch.arange(9) % rows).square().sum()

    total, direction = seeded(x), torch.randn_like(x)
    assert conv.last_path.name == "native", conv.last_path.reason
    first, *others = (
        torch.autograd.grad(total, x, retain_graph=True, create_graph=again)[0]
        for again in (False, False, True)
    )
    assert_close(others, [first, first])
    slope = (seeded(x + 1e-3 * direction) - seeded(x - 1e-3 * direction)) / 2e-3
    assert_close((first * direction).sum(), slope, rtol=0.01, atol=0.01)
