"""Readers of folders and files in which each sample is a program, a tree or a graph."""
