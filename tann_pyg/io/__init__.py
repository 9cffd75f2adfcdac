"""Readers of users' folders and tables."""

from tann_pyg.io.folders.read import Program, read_folder, read_jsonl, read_programs
from tann_pyg.io.tables.read import Table, read_table, read_table_for

__all__ = [
    "Program",
    "Table",
    "read_folder",
    "read_jsonl",
    "read_programs",
    "read_table",
    "read_table_for",
]
