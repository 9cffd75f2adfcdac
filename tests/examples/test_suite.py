"""The benchmark: every case runs, and the figures in its table follow from the measurements."""

import importlib
from xml.etree import ElementTree

import pytest
import torch

from examples.benchmarks.suite import estimating, report, sweeping
from examples.benchmarks.suite.measuring import Result, peak_megabytes

suite = importlib.import_module("examples.benchmarks.suite.__main__")


@pytest.mark.filterwarnings("ignore:::dgl")
@pytest.mark.parametrize("case", suite.CASES, ids=lambda case: f"{case.group}: {case.name}")
def test_a_case_runs_on_a_small_input(case, monkeypatch):
    monkeypatch.setattr(estimating, "OPTIONS", estimating.OPTIONS | {"epochs": 1})
    is_slow = case.group in ("command", "TANN", "TANNClassifier", "AncestorNet")
    try:
        (name, ours), *others = case.prepare(
            3 if case in sweeping.CASES else max(3, case.size // 20)
        ).items()
    except ModuleNotFoundError as error:
        pytest.skip(f"`make benchmark` installs {error.name}")
    assert not name.startswith("(")
    ours()
    for _, other in [] if is_slow else others:
        other()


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
