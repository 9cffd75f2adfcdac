"""``AncestorNet`` and its parts."""
