import pytest

from tann_pyg import NeuroNode, NeuroTreeClassifier, from_python, load
from tann_pyg.cli.commands import predict


def test_a_line_per_program_with_the_librarys_answer(run, model, data, jsonl, monkeypatch):
    monkeypatch.setattr(predict, "_AT_ONCE", 7)
    records = jsonl([("(", None), ("print(w, sep='')", None)])
    files = [data / "loop/03.py", *sorted((data / "call").iterdir())]
    status, out, err = run("predict", model, files[0], data / "call", records)
    names, labels, probabilities = zip(*(line.split("\t") for line in out), strict=True)
    assert status == 0
    assert names == (*map(str, files), f"{records}:2")
    assert labels == ("loop",) + ("call",) * 16
    sources = [*(file.read_text() for file in files), "print(w, sep='')"]
    expected = load(model).predict_proba([from_python(source) for source in sources]).max(axis=1)
    assert list(map(float, probabilities)) == pytest.approx(expected, abs=1e-4)
    assert err[0].startswith(f"{records}:1: line 1") and err[1:] == ["Left out 1 of 18 programs."]


def test_the_saved_options_of_the_converter_apply(run, data, jsonl, tmp_path, quick):
    path = tmp_path / "m.pt"
    assert run("fit", data, "-o", path, "--no-names", *quick)[0] == 0
    assert load(path).converter_["options"] == {"names": False}
    _, out, _ = run("predict", path, jsonl([("print(a, sep='1')", None), ("f(b, c='2')", None)]))
    first, second = (line.split("\t")[1:] for line in out)
    assert first == second and first[0] == "call"


def test_a_regressor_prints_its_value(run, jsonl, tmp_path, quick):
    pairs = [("a\n" * size, 100.5 + size) for size in range(1, 13)]
    path, records = tmp_path / "m.pt", jsonl(pairs)
    assert run("fit", records, "-o", path, "--regression", *quick)[0] == 0
    values = [float(line.split("\t")[1]) for line in run("predict", path, records)[1]]
    expected = load(path).predict([from_python(source) for source, _ in pairs])
    assert values == pytest.approx(expected, rel=1e-6)


def test_a_missing_path_stops_it_before_any_output(fails, model, data):
    assert "no file or folder" in fails("predict", model, data, data / "gone.py")


def test_a_damaged_model(fails, model, data, tmp_path):
    (tmp_path / "m.pt").write_bytes(model.read_bytes()[:-100])
    assert "damaged" in fails("predict", tmp_path / "m.pt", data)


def test_a_model_of_hand_built_trees(fails, data, tmp_path):
    trees = [NeuroNode(token, domain="token").to_tree() for token in "abab"]
    estimator = NeuroTreeClassifier(hidden_channels=8, epochs=1, random_state=0, verbose=False)
    estimator.fit(trees, list("xyxy")).save(tmp_path / "m.pt")
    assert "not fitted on trees from from_python" in fails("predict", tmp_path / "m.pt", data)
