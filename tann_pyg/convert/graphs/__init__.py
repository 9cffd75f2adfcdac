"""The converters from and to networkx, and the rules that make a graph a neurotree."""
