import os
import pickle
import stat
import subprocess
import sys
from contextlib import suppress
from itertools import permutations
from pathlib import Path

import pytest
import torch

from tann_pyg import NeuroTreeDataset, load
from tann_pyg.nn import AncestorNet
from tann_pyg.transforms import TrieRouter
from tann_pyg.utils.archive import read_archive, write_archive

VALUES = torch.arange(1000)
KINDS = {
    "model": ("tann-1.pt", load),
    "data set": ("dataset-2.pt", NeuroTreeDataset.load),
    "router": ("router-1.pt", TrieRouter.load),
    "AncestorNet": ("ancestors-1.pt", AncestorNet.load),
}


@pytest.fixture
def path(tmp_path):
    write_archive(tmp_path / "file.pt", "model", 2, {"values": VALUES, "more": [None, ("a", 1.5)]})
    return tmp_path / "file.pt"


def test_content_comes_back(path):
    content = read_archive(path, "model", 3)
    assert torch.equal(content["values"], VALUES)
    assert content["more"] == [None, ("a", 1.5)]


def flip_one_bit(data):
    place = data.index(VALUES.numpy().tobytes()) + 4000
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-40], lambda data: b"a,b\n1,2\n", flip_one_bit]
)
def test_a_damaged_file_is_named(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"file\.pt is damaged"):
        read_archive(path, "model", 2)


@pytest.mark.parametrize("mapped", [None, "weights"])
def test_no_flipped_bit_in_a_tensors_directory_entry_loads_as_other_values(tmp_path, mapped):
    path, weight = tmp_path / "file.pt", torch.rand(9)
    write_archive(path, "model", 1, {"weights": {"w": weight}})
    whole = path.read_bytes()
    name = whole.rindex(b"archive/data/0")
    for bit in range(8 * (name - 46), 8 * name):
        path.write_bytes(
            (int.from_bytes(whole, "little") ^ 1 << bit).to_bytes(len(whole), "little")
        )
        with suppress(ValueError):
            assert torch.equal(
                read_archive(path, "model", 1, mapped=mapped)["weights"]["w"], weight
            )


def test_a_full_disk_names_the_file_and_spares_the_earlier_one(path):
    resource = pytest.importorskip("resource")
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*file\.pt"):
            write_archive(path, "model", 2, {"values": torch.zeros(10**5)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before


@pytest.mark.parametrize("content", [VALUES, {"weight": VALUES}, {"format": "tann-pyg model"}])
def test_another_programs_file_is_named(path, content):
    torch.save(content, path)
    with pytest.raises(ValueError, match="not a tann-pyg model file"):
        read_archive(path, "model", 2)


@pytest.mark.parametrize(("saved", "wanted"), list(permutations(KINDS, 2)))
def test_another_kind_is_named_with_what_opens_it(saved, wanted):
    message = rf"\.pt is not a tann-pyg {wanted} file.*'tann-pyg {saved}'. Open it with "
    with pytest.raises(ValueError, match=rf"{message}\S*{KINDS[saved][1].__qualname__}\.$"):
        KINDS[wanted][1](Path(__file__).parents[1] / "released" / KINDS[saved][0])


def test_a_later_version_is_named(path):
    with pytest.raises(ValueError, match=r"version 2.*Upgrade"):
        read_archive(path, "model", 1)


class Touches:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return Path.touch, (self.marker,)


@pytest.mark.parametrize("dump", [torch.save, pickle.dump])
def test_a_file_that_would_run_code_is_refused(path, dump):
    marker = path.with_name("ran")
    with path.open("wb") as file:
        dump({"format": "tann-pyg model", "version": 2, "values": Touches(marker)}, file)
    with pytest.raises(ValueError, match="not a tann-pyg model file"):
        read_archive(path, "model", 2)
    assert not marker.exists()


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_an_interrupted_save_leaves_the_earlier_file_whole(path, monkeypatch, error):
    def save(content, file):
        file.write(b"half of it")
        raise error

    before = path.read_bytes()
    monkeypatch.setattr(torch, "save", save)
    with pytest.raises(error):
        write_archive(path, "model", 2, {})
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_what_could_not_be_loaded_is_not_saved(path):
    before = path.read_bytes()
    with pytest.raises(TypeError, match=r"\['layers'\].*Linear would run code"):
        write_archive(path, "model", 2, {"layers": [torch.nn.Linear(1, 1)]})
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_saving_again_keeps_a_file_private_and_a_link_a_link(path):
    path.chmod(0o600)
    link = path.with_name("link.pt")
    link.symlink_to(path)
    write_archive(link, "model", 2, {"new": True})
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert read_archive(path, "model", 2)["new"]


def test_a_bad_path_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        write_archive(tmp_path / "missing" / "file.pt", "model", 1, {})
    with pytest.raises(IsADirectoryError, match="is a folder"):
        write_archive(tmp_path, "model", 1, {})
    with pytest.raises(FileNotFoundError):
        read_archive(tmp_path / "file.pt", "model", 1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_process_that_maps_a_data_set_can_still_fork_and_use_cuda():
    script = (
        "import os, sys, torch, tann_pyg\n"
        "tann_pyg.NeuroTreeDataset.load(sys.argv[1], mmap=True)\n"
        "print(os.wait()[1]) if os.fork() else os._exit(torch.cuda._is_in_bad_fork())"
    )
    path = Path(__file__).parents[1] / "released" / "dataset-3.pt"
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.stdout == "0\n", done.stderr
