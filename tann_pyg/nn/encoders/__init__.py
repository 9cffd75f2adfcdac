"""Encoders, which turn the features of each domain into the inputs of a sweep."""
