import os

import matplotlib.image
import pytest

from tann_pyg import from_python
from tann_pyg.viz import Picture, draw


def test_the_suffix_chooses_the_format(tmp_path):
    picture = draw(from_python("a = 1"), tmp_path / "tree.PNG").save(str(tmp_path / "träd.svg"))
    assert (tmp_path / "träd.svg").read_text("utf-8") == picture.svg()
    assert matplotlib.image.imread(tmp_path / "tree.PNG").std() > 0.05
    with pytest.raises(ValueError, match=r"\.svg or \.png"):
        picture.save(tmp_path / "tree.py")
    with pytest.raises(FileNotFoundError, match="no folder"):
        picture.save(tmp_path / "none" / "tree.svg")


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    path = tmp_path / "a.svg"
    path.write_text("earlier")
    with pytest.raises(OSError, match="No space"):
        Picture(fail).save(path)
    monkeypatch.setattr(os, "replace", fail)
    with pytest.raises(OSError, match="No space"):
        Picture(str.encode).save(path)
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]
