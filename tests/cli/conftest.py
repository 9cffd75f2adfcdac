import json

import pytest

from tann_pyg.cli import main

BODIES = {"loop": "for i in {0}:\n    total += i * {1}\n", "call": "print({0}, sep='{1}')\n"}


@pytest.fixture(scope="session")
def quick():
    return ["--epochs", "15", "--hidden-channels", "16", "--quiet"]


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Two kinds of programs, fifteen different ones of each."""
    folder = tmp_path_factory.mktemp("data")
    for label, body in BODIES.items():
        (folder / label).mkdir()
        for number in range(15):
            (folder / label / f"{number:02}.py").write_text(body.format(f"v{number}", number))
    return folder


@pytest.fixture(scope="session")
def model(tmp_path_factory, data, quick):
    path = tmp_path_factory.mktemp("model") / "model.pt"
    assert main(["fit", str(data), "-o", str(path), *quick]) == 0
    return path


@pytest.fixture
def run(capsys):
    """Calls the command, and returns its status and the lines of stdout and stderr."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return status, out.splitlines(), err.splitlines()

    return run


@pytest.fixture
def fails(run):
    """Calls the command, expects one line of error and nothing else, and returns that line."""

    def fails(*arguments):
        status, out, err = run(*arguments)
        assert status in (1, 2) and out == [] and len(err) == 1, (status, out, err)
        assert err[0].startswith("tann-pyg: error: ")
        return err[0]

    return fails


@pytest.fixture
def jsonl(tmp_path):
    def jsonl(pairs):
        path = tmp_path / "data.jsonl"
        records = [json.dumps({"source": source, "label": label}) for source, label in pairs]
        path.write_text("\n".join(records))
        return path

    return jsonl


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """Its labels and categories would be a formula, markup and a terminal's escape."""
    path = tmp_path_factory.mktemp("table") / "t.csv"
    sizes = [2 * n + n % 3 // 2 for n in range(40)]  # an even step would only number the rows
    rows = [f"{size},=red,=1+1" if size < 40 else f"{size},\x1b[0m,<b>" for size in sizes]
    path.write_text("\n".join(["size,colour,kind", *rows]))
    return path


@pytest.fixture(scope="session")
def table_model(table, quick):
    path = table.with_name("m.pt")
    assert (
        main(["fit", str(table), "--label", "kind", "--depth", "1", "-o", str(path), *quick]) == 0
    )
    return path
