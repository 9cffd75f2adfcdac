"""The colours that all pictures share."""

from matplotlib.colors import to_hex, to_rgb

INK, GREY, RULE, BAND = "#1f2937", "#6b7280", "#a3abb8", "#f5f7fa"
ACCENT, COOL = "#d9480f", "#1d5fb8"
PALETTE = (COOL, "#18794e", "#b45309", "#7e3bb5", "#be185d", "#0e7c8c", "#6b7a00", "#8a4b38")
"""Dark enough for text. What comes after them is grey."""


def colour_of(number: int) -> str:
    return PALETTE[number] if number < len(PALETTE) else GREY


def tint(colour: str, strength: float) -> str:
    """From white at 0 to ``colour`` at 1."""
    return to_hex([1 - strength * (1 - channel) for channel in to_rgb(colour)])
