"""The rules by which a ``TrieRouter`` splits samples."""
