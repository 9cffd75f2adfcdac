import pytest

from tann_pyg.data import Trie


def test_a_complete_trie_is_numbered_level_by_level():
    assert Trie.complete(2, fan_out=3).paths[7].tolist() == [0, 2, 7]
    for depth, fan_out in ((-1, 2), (1, 0)):
        with pytest.raises(ValueError, match="depth >= 0 and fan_out >= 1"):
            Trie.complete(depth, fan_out)
