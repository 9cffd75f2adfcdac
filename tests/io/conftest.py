import pytest

from tann_pyg.io import read_folder


@pytest.fixture
def write(tmp_path):
    """Writes ``{relative path: text or bytes}`` into a folder, and returns that folder."""

    def write(files):
        for name, content in files.items():
            path = tmp_path / "data" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "data"

    return write


@pytest.fixture
def read():
    """Reads programs of one identifier each: their ``(identifier, label)``, and the report."""

    def read(path, reader=read_folder, **options):
        lines = []
        trees, labels = reader(path, report=lines.append, **options)
        names = [tree.strings[tree.payload("name")[0][0]] for tree in trees]
        return list(zip(names, labels, strict=True)), lines

    return read
