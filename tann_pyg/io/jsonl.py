"""JSON Lines: its records, and those with a program's ``source`` and ``label``."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tann_pyg.io.entries import Entry
from tann_pyg.io.files import read_text

_FORM = 'Each line must be one object, such as {"source": "x = 1", "label": "a"}.'


def jsonl_records(path: Path, text: str, form: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object. ``form`` tells the user what a line should be."""
    if text.lstrip().startswith("["):
        raise ValueError(f"{path} starts with a JSON array, but JSON Lines is needed. {form}")
    # str.splitlines would also cut at U+2028, which JSON allows inside a string.
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        place = f"{path}:{number}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise ValueError(f"{place}: this is not JSON ({cause}). {form}") from None
        if not isinstance(record, dict):
            raise ValueError(f"{place}: this is not a JSON object. {form}")
        yield number, record


def jsonl_entries(path: Path, encoding: str, labelled: bool) -> Iterator[Entry]:
    for number, record in jsonl_records(path, read_text(path, encoding), _FORM):
        place = f"{path}:{number}"
        fields = {key.strip().lower(): value for key, value in record.items()} | record
        for key in ("source", "label") if labelled else ("source",):
            if key not in fields:
                table = " For a table, name the column to predict with --label." * labelled
                raise ValueError(
                    f"{place}: there is no {key!r}, only {list(record)}. {_FORM}{table}"
                )
        source, label = fields["source"], fields["label"] if labelled else None
        if not isinstance(source, str):
            raise ValueError(f"{place}: 'source' must be a string, not {json.dumps(source):.40}.")
        if isinstance(label, list | dict):
            raise ValueError(
                f"{place}: 'label' must be one string or number, not {json.dumps(label):.40}."
            )
        # A record made from a file that was read as plain UTF-8 keeps that file's mark.
        yield Entry(place, source.removeprefix("\ufeff"), label, place)
