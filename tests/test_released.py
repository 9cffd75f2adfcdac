"""Files that earlier versions wrote, beside what those versions computed from them."""

import json
from pathlib import Path

import numpy as np
import pytest

from tann_pyg import NeuroTreeDataset, from_python, load

FILES = Path(__file__).parent / "released"
EXPECTED = json.loads((FILES / "expected-1.json").read_text())


def test_a_version_1_classifier_predicts_as_it_did(tmp_path):
    model = load(FILES / "classifier-1.pt")
    stored = NeuroTreeDataset.load(FILES / "dataset-1.pt")
    fresh = [from_python(source) for source in EXPECTED["sources"]]
    model.save(tmp_path / "again")
    for each in (model, load(tmp_path / "again")):
        for trees in (stored, fresh, [*stored[:3], *fresh[3:]]):
            found = each.predict_proba(trees)[:, 0]
            assert found == pytest.approx(EXPECTED["probabilities"], abs=1e-5)


def test_a_version_1_trie_model_predicts_as_it_did():
    found = load(FILES / "tann-1.pt").predict(np.array(EXPECTED["rows"]))
    assert found == pytest.approx(EXPECTED["predictions"], abs=1e-5)
