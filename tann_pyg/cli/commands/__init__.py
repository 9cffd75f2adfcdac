"""The subcommands. Each has a function ``run`` that takes the parsed arguments."""
