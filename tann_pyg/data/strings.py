"""Text as integer ids that need no fitted vocabulary."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any, cast

import torch
from torch import Tensor


@lru_cache(maxsize=2**16)
def label_id(text: str) -> int:
    """The id of ``text``: a 63-bit hash, the same in every process and Python version."""
    digest = blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


class StringTable:
    """Gives back the text of an id: ``table[label_id("x")] == "x"``.

    It is no ``Mapping``, because PyG would collate one key by key. It never changes, so copies
    of a tree share it.
    """

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._texts: Mapping[int, str] = {label_id(text): text for text in texts}

    @classmethod
    def of(cls, texts: Mapping[int, str]) -> "StringTable":
        """A table that reads these texts by their ids, with no copy."""
        table = cls()
        table._texts = texts
        return table

    @classmethod
    def union(cls, tables: Iterable["StringTable"]) -> "StringTable":
        """One table with the texts of all."""
        unique = list({id(table): table for table in tables}.values())
        if len(unique) == 1:
            return unique[0]
        merged: dict[int, str] = {}
        for table in unique:
            merged.update(table._texts)
        return cls.of(merged)

    def only(self, labels: Iterable[int]) -> "StringTable":
        """A table with the texts of these integers, where they stand for any."""
        get = self._texts.get
        return self.of({label: text for label in labels if (text := get(label)) is not None})

    def encoded(self) -> Iterator[tuple[int, bytes]]:
        """Each id, with its text in UTF-8."""
        return ((key, text.encode("utf-8", "surrogatepass")) for key, text in self._texts.items())

    def texts(self) -> list[str]:
        """Every text in the table."""
        return list(self._texts.values())

    def get(self, label: int) -> str | None:
        """The text of an id, or ``None`` for an integer that stands for no text."""
        return self._texts.get(int(label))

    def has_text(self, values: Tensor) -> bool:
        """Whether some of these are ids of texts, which lie above any integer that users give."""
        return values.dtype == torch.long and bool(values.numel()) and int(values.max()) in self

    def decode(self, values: Tensor) -> list[Any]:
        """A vector as a list, with each id as its text."""
        return [self._texts.get(value, value) for value in values.tolist()]

    def __getitem__(self, label: int) -> str:
        return self._texts[int(label)]

    def __contains__(self, label: int) -> bool:
        return int(label) in self._texts

    def overlaid(self, texts: dict[int, str]) -> "StringTable":
        """A view in which these texts take the place of the table's own."""
        return self.of(ChainMap(texts, cast(Any, self._texts)))

    def __len__(self) -> int:
        return len(self._texts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StringTable) and self._texts == other._texts

    def __getstate__(self) -> dict[str, Any]:
        return {"_texts": dict(self._texts)}  # A saved tree does not depend on a mapped file.

    def __deepcopy__(self, memo: dict[int, Any]) -> "StringTable":
        return self

    def __repr__(self) -> str:
        return f"StringTable({len(self)} texts)"
