"""The analysis behind ``from_python``: syntax, control flow and reaching definitions.

Each step reads the one before: ``syntax`` numbers and labels the nodes; ``statements`` and
``expressions`` lay them into ``blocks``; ``definitions`` finds the values that reach each read,
with ``scopes`` and ``dominance``; ``calls`` finds the callees; ``assembly`` makes the links.
"""
