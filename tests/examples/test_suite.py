"""The benchmark: every job is done, and the figures in its table follow from the measurements."""

import importlib
from functools import partial
from subprocess import CompletedProcess
from unittest import mock
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest
import torch

from examples.benchmarks.suite import estimating, floor, report, sweeping, workloads
from examples.benchmarks.suite.case import Case, agreeing
from examples.benchmarks.suite.measuring import Result, measure, peak_megabytes
from tann_pyg.nn import DFCConv

suite = importlib.import_module("examples.benchmarks.suite.__main__")


@pytest.fixture(autouse=True)
def small_dynet_pools(monkeypatch):
    if sweeping.HAS_DYNET:
        monkeypatch.setattr(sweeping.dynet_peer, "POOL_MEGABYTES", (256, 256, 16, 16))


def distinct_jobs(cases):
    """Each case that has a group or calls a function that no earlier case does."""
    seen = set()
    for case in cases:
        prepare = case.prepare
        parts = [prepare.func, *prepare.args] if isinstance(prepare, partial) else [prepare]
        if new := {case.group, *filter(callable, parts)} - seen:
            seen |= new
            yield case


def work_of(run):
    """How many results a contender gives; 1 for a backward pass, a fit or a command."""
    with mock.patch("torch.autograd.backward", wraps=torch.autograd.backward) as backward:
        result = run()
    if isinstance(result, CompletedProcess):
        return int(result.returncode == 0)
    if isinstance(result, list | np.ndarray | torch.Tensor):
        return len(result)
    return int(result is not None or backward.called)


@pytest.mark.filterwarnings("ignore:::dgl")
@pytest.mark.parametrize(
    "case", list(distinct_jobs(suite.CASES)), ids=lambda case: f"{case.group}: {case.name}"
)
def test_we_and_our_peers_do_equally_much_in_a_case(case, monkeypatch):
    monkeypatch.setattr(estimating, "OPTIONS", estimating.OPTIONS | {"epochs": 1})
    is_slow = case.group in ("command", "TANN", "TANNClassifier", "AncestorNet")
    try:
        (name, ours), *others = case.prepare(
            3 if case in sweeping.CASES else max(3, case.size // 20)
        ).items()
    except ModuleNotFoundError as error:
        pytest.skip(f"`make benchmark` installs {error.name}")
    assert not name.startswith("(")
    assert (work := work_of(ours)) > 0
    for name, other in [] if is_slow else others:
        # Baselines stand in brackets and do less, and DyNet's gradients have a test of their own.
        assert work_of(other) == work or name.startswith(("(", "DyNet")), name


def test_a_peer_with_another_result_is_refused():
    ones = partial(torch.ones, 2)
    assert agreeing(ones, ones, lambda: "ran")() == "ran"
    with pytest.raises(AssertionError, match="not close"):
        agreeing(ones, partial(torch.zeros, 2), lambda: "ran")()


@pytest.mark.skipif(not sweeping.HAS_DYNET, reason="`make benchmark` installs DyNet")
@pytest.mark.parametrize("form", ["ByGate", "Hoisted", "Unbatched"])
def test_dynet_computes_every_gradient_that_we_do(form):
    x, edge_index = sweeping.dense_input(workloads.one_deep_dag, 12, width=5)
    conv, grad = DFCConv(5, 5, "treelstm"), torch.randn_like(x)
    conv(x, edge_index).backward(grad)
    peer = sweeping.dynet_peer
    layer = peer.Layer(getattr(peer, form), conv, x, edge_index, grad)
    layer.step()

    # The forms cut the weights up differently, so the entries are compared in sorted order.
    weights = [w for w in layer.cell.collection.parameters_list() if w.name() != layer.grad.name()]
    theirs = torch.cat([torch.tensor(w.grad_as_array()).float().flatten() for w in weights])
    ours = torch.cat([w.grad.flatten() for w in conv.parameters()])
    torch.testing.assert_close(theirs.sort().values, ours.sort().values)
    torch.testing.assert_close(torch.tensor(layer.cell.table.grad_as_array()).float(), x.grad)


@pytest.mark.filterwarnings("ignore:::dgl")
def test_the_peers_leave_denormal_numbers_alone():
    for run in sweeping.inference(workloads.one_tree, 3).values():
        run()
    assert torch.tensor(1e-30) * 1e-10 > 0


def test_the_narrow_inputs_are_what_their_names_say():
    assert len(workloads.one_tree(37, seed=0)[0].tokens) == 37
    dag = nx.DiGraph(workloads.one_deep_dag(300, seed=0)[0].edge_index.t().tolist())
    assert len(nx.dag_longest_path(dag)) == 300
    assert [node for node, parents in dag.out_degree if not parents] == [0]
    assert sum(parents > 1 for _, parents in dag.out_degree) > 100


def test_the_floor_has_three_products_for_each_chunk_of_rows():
    x, edge_index = sweeping.dense_input(workloads.one_parent, 1030, width=2)
    conv = DFCConv(2, 3, "ran")
    shapes = floor.product_shapes(conv, lambda: conv(x, edge_index))
    from_input = [(1024, 2, 3), (1024, 3, 2), (3, 1024, 2), (6, 2, 3), (6, 3, 2), (3, 6, 2)]
    from_children = [(1, 3, 3), (1, 3, 3), (3, 1, 3)]
    assert sorted(shapes) == sorted(from_input + from_children)


@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
def test_dynet_is_never_the_leanest_peer():
    case = Case("job", "x", 1, lambda _: {"us": list, "DyNet (hoisted)": list})
    cells = dict(zip(report.HEADER, report.row(measure(case, 0, 0, False)), strict=True))
    assert cells["fastest peer, ms"].startswith("DyNet")
    assert cells["leanest peer, MB"] == ""


def test_the_ratio_is_to_the_fastest_peer_and_never_to_a_baseline():
    ms, megabytes = {"us": 2, "a": 8, "b": 5, "(floor)": 1}, {"us": 4, "a": 6, "b": 9}
    cells = dict(
        zip(report.HEADER, report.row(Result("job", "x", ms, megabytes, (30, 40))), strict=True)
    )
    assert list(cells.values()) == [
        "job",
        "x",
        "2",
        "b 5",
        "2.5",
        "floor 1",
        "4",
        "6",
        "15.0x",
        "10.0x",
    ]


@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
def test_peak_memory_counts_tensors_and_python():
    def run():
        torch.ones(2**20), bytes(2**21)
        torch.ones(2**19)

    assert peak_megabytes(run) == pytest.approx(6, abs=0.2)


@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
def test_the_command_prints_a_table_and_draws_a_chart(tmp_path, capsys):
    options = ["--chart", str(tmp_path / "chart.svg"), "--threads", str(torch.get_num_threads())]
    suite.main(["^batching: 25 ", "--seconds", "0", *options])
    assert "| batching | 25 binary trees |" in capsys.readouterr().out
    assert ElementTree.parse(tmp_path / "chart.svg").getroot().tag.endswith("svg")
