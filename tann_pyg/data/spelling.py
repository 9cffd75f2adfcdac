"""Text as it is compared."""

import unicodedata


def fold(text: str) -> str:
    """One spelling for a text, whatever its letter case, spaces and form of Unicode."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
