"""Helpers that know nothing of neurotrees. Every other package may import them."""
