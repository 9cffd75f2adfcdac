import hashlib
import os
import subprocess
import sys

import torch

from tann_pyg.data import StringTable, label_id, strings


def test_an_id_is_the_same_in_every_process():
    # By its path, which spares the child the import of torch.
    code = "import runpy, sys; print(runpy.run_path(sys.argv[1])['label_id']('naïve'))"
    for seed in "12":
        result = subprocess.run(
            [sys.executable, "-c", code, strings.__file__],
            env={**os.environ, "PYTHONHASHSEED": seed},
            capture_output=True,
            check=True,
        )
        assert int(result.stdout) == label_id("naïve")


def test_ids_stay_those_that_saved_files_hold():
    digest = hashlib.blake2b(b"BinOp", digest_size=8).digest()
    assert label_id("BinOp") == int.from_bytes(digest, "little") // 2


def test_a_table_gives_back_any_text():
    words = ["", "a", "A", "a\0", "\ud800", "é" * 10_000]
    table = StringTable.union([StringTable(words[:3]), StringTable(words[2:])])
    assert [table[label] for label in torch.tensor(list(map(label_id, words)))] == words
    assert len(table) == len(words)
    assert 7 not in table
    assert table.get(7) is None
