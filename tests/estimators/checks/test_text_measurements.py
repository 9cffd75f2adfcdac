import networkx as nx
import numpy as np
import pytest

from tann_pyg import NeuroTreeDataset, NeuroTreeRegressor, from_json, from_networkx, load
from tann_pyg.estimators.checks.input_checks import InputChecks
from tann_pyg.estimators.checks.text_measurements import (
    measured_domains,
    with_numbers,
)
from tann_pyg.io.tables.numbers import Notation


def pipe(value):
    graph = nx.DiGraph([(0, 1, {"w": value})])
    graph.nodes[1]["w"] = value
    return graph


@pytest.mark.parametrize(
    ("texts", "are_measurements"),
    [
        (["12.5", "7", " 3e-2 ", "-.5", "NA", ""], True),
        (["120", "7", "10115"], True),
        ([*map(str, range(30)), "unknown"], True),
        (["45%", "7.5%"], True),
        (["114 55", "211 20"], False),
        (["007", "12", "130"], False),
        (["20000", "99000"], True),
        (["1.5", "2.5", "A3"], False),
        (["1", "12345678901234567890"], False),
        (["NA", ""], False),
    ],
)
def test_all_graphs_together_show_what_is_a_measurement(texts, are_measurements):
    batch = NeuroTreeDataset(map(pipe, texts), from_networkx).batch()
    assert list(measured_domains(batch)) == ["w", "edge.w"] * are_measurements


def test_a_documents_strings_stay_text():
    assert measured_domains(from_json(["1.5", "2.5"])) == {}


@pytest.mark.parametrize("first", ["12.5", "12,5"])
def test_texts_become_the_numbers_that_they_spell(first):
    trees = NeuroTreeDataset(map(pipe, [first, "NA", "7"]), from_networkx)
    batch = InputChecks(measured=measured_domains(trees.batch())).clean(trees).batch()
    assert [part.tolist() for part in batch.payload("w")] == [[12.5, 7], [1, 5]]
    assert [part.tolist() for part in batch.payload("edge.w")] == [[12.5, 7], [0, 2]]


def test_new_graphs_are_read_in_the_notation_of_the_first():
    measured = measured_domains(from_networkx(pipe("0,5")))
    assert with_numbers(from_networkx(pipe("1,250")), measured)["w"].x.tolist() == [1.25]


def test_a_saved_model_reads_texts_as_it_would_their_numbers(tmp_path):
    sizes, answers = [0.25 * step**2 for step in range(16)], []
    for spell in (float, str):
        graphs = [pipe(spell(size)) for size in sizes]
        model = NeuroTreeRegressor(8, epochs=1, random_state=0, verbose=False)
        model.fit(graphs, [2 * size + 1 for size in sizes]).save(tmp_path / "model")
        answers.append(load(tmp_path / "model").predict([pipe(spell(3)), pipe(spell(40.5))]))
    assert answers[0] == pytest.approx(answers[1]) and answers[0][0] != answers[0][1]


def test_whole_numbers_of_one_length_serve_as_amounts_and_as_codes(quick):
    rng = np.random.default_rng(0)
    salaries = rng.integers(20_000, 99_000, 120)
    codes = rng.choice(10_115 + np.arange(12), 120)
    for values, y in ((salaries, 2 * salaries), (codes, codes % 2)):
        graphs = [pipe(str(value)) for value in values]
        model = quick(NeuroTreeRegressor).fit(graphs[:90], y[:90])
        assert model.score(graphs[90:], y[90:]) > 0.8


def test_a_stray_word_is_absent_from_every_copy_and_is_named():
    graph = nx.path_graph(3)
    nx.set_node_attributes(graph, {0: "2.5", 1: "broken", 2: "4"}, "w")
    tree = from_networkx(graph)
    with pytest.warns(UserWarning, match="'w' holds measurements, so 'broken' counts as missing"):
        x, nodes = with_numbers(tree, {"w": list(Notation())}).payload("w")
    assert {*zip(tree["node"].vertex[nodes].tolist(), x.tolist(), strict=True)} == {
        (0, 2.5),
        (2, 4),
    }
    assert tree.string_table.has_text(tree["w"].x)
