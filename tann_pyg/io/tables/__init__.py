"""Readers of tables in which each sample is a row."""
