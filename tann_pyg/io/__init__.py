"""Readers of users' folders and tables."""

from tann_pyg.io.programs import Program, read_folder, read_jsonl, read_programs

__all__ = ["Program", "read_folder", "read_jsonl", "read_programs"]
