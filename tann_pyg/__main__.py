"""``python -m tann_pyg``, the same as ``tann-pyg``."""

import sys

from tann_pyg.cli import main

if __name__ == "__main__":
    sys.exit(main())
