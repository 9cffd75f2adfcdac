"""Records in JSON Lines, each with a program's ``source`` and ``label``."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tann_pyg.convert.python.convert import from_python
from tann_pyg.io.files import extension, jsonl_records, read_text
from tann_pyg.io.folders.formats import checked_format, format_named
from tann_pyg.io.omissions import Entry, Omissions

_FORM = 'Each line must be one object, such as {"source": "x = 1", "label": "a"}.'


def holds_records(path: Path, encoding: str, expects_documents: bool) -> bool:
    """Whether the first line is a record with a ``source``, as no ``package.json`` has.

    Other documents may have one, so where they are expected a lone line needs a ``label`` too.
    """
    is_json = extension(path) == ".json"
    try:
        text = read_text(path, encoding)
        fields = _fields(next(jsonl_records(path, text, _FORM), (0, {}))[1])
    except ValueError:
        return not is_json
    is_doubtful = expects_documents and is_json and len(text.strip().splitlines()) == 1
    return type(fields.get("source")) is str and ("label" in fields or not is_doubtful)


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items()} | record


def jsonl_entries(
    path: Path, encoding: str, labelled: bool, language: str | None, omissions: Omissions
) -> Iterator[Entry]:
    """``language`` is that of records that name none: Python if ``None``, an error if empty."""
    formats = {"": "python" if language is None else language}
    for number, record in jsonl_records(path, read_text(path, encoding), _FORM):
        place = f"{path}:{number}"
        fields = _fields(record)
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
        named = str(fields.get("language") or "").strip()
        if named not in formats:
            formats[named] = _format(named, source, formats[""], place, omissions)
        if not formats[named]:
            raise ValueError(f"{place}: this record has no 'language'. Pass --language.")
        # A record made from a file that was read as plain UTF-8 keeps that file's mark.
        yield Entry(place, source.removeprefix("\ufeff"), label, place, formats[named])


def _format(named: str, source: str, default: str, place: str, omissions: Omissions) -> str:
    """In a file of Python, the key may well be about something else, such as the comments."""
    if format_named(named) is None and default == "python":
        with suppress(SyntaxError):
            from_python(source)
            omissions.report(f"{place}: the unknown language {named!r:.40} is read as Python.")
            return default
    return checked_format(named, f"{place}: ")
