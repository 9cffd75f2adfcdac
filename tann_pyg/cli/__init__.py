"""The ``tann-pyg`` command. Only a subcommand's own module imports torch."""

from tann_pyg.cli.run import main

__all__ = ["main"]
