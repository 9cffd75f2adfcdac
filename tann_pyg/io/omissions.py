"""What the readers share: samples found but not yet parsed, and the count of those left out."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tann_pyg.utils.text import count
from tann_pyg.utils.user_warnings import warn

Report = Callable[[str], None]


class Entry(NamedTuple):
    name: str
    source: Any
    """A file's ``Path``, or the code itself."""
    label: str | float | None
    place: str
    """Where the label is written."""
    format: str | None = None
    position: int = 0
    """Among the stored records, rows or files, also those that are left out."""
    is_repeat: bool = False

    @property
    def is_in_folder(self) -> bool:
        """Whether it is a file that no table lists, so that any label is a folder's name."""
        return not isinstance(self.source, str) and self.place == self.name


class Stored(NamedTuple):
    """How the samples that were read lie among those on disk."""

    positions: Sequence[int]
    size: int | None
    """``None`` if a file of an unknown number of samples was left out."""


class Omissions:
    """Keeps count of what a reader leaves out, and tells ``report``, or else warns at the end."""

    def __init__(self, report: Report | None, noun: str = "program") -> None:
        self.noun = noun
        self._unreported: list[str] = []
        self._other_types = Counter[str]()
        self.report = self._unreported.append if report is None else report
        self.causes: list[str] = []

    def leave_out(self, cause: str) -> None:
        self.causes.append(cause)
        self.report(cause)

    def pass_over(self, file: Path) -> None:
        self._other_types[file.suffix.lower() or "no extension"] += 1

    def summarize(self, read: int) -> None:
        if left_out := len(self.causes):
            self.report(f"Left out {left_out:,} of {count(left_out + read, self.noun)}.")
        if self._other_types:
            kinds = [f"{kind}: {number:,}" for kind, number in self._other_types.most_common(5)]
            kinds += ["..."] * (len(self._other_types) > len(kinds))
            files = count(self._other_types.total(), "file")
            self.report(f"Passed over {files} of other types ({', '.join(kinds)}).")
        if self._unreported:
            warn("\n".join(self._unreported))
