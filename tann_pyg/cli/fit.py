"""``tann-pyg fit``."""

import os
import tempfile
import zipfile
from argparse import Namespace
from pathlib import Path

from tann_pyg.cli.inputs import read_training_data
from tann_pyg.cli.models import new_estimator, takes_tables
from tann_pyg.cli.output import tell
from tann_pyg.io.files import JSON_LINES, TABLES, extension
from tann_pyg.io.formats import FORMATS


def run(args: Namespace) -> None:
    _check_output(args.output, args.data)
    estimator = new_estimator(args, args.regression)
    data = read_training_data(args)
    samples = data.samples if takes_tables(estimator) else data.take_dataset()
    estimator.fit(samples, data.labels, **data.for_fit)
    estimator.save(args.output)
    if not args.quiet:
        tell(f"Saved the model to {args.output}.")


def _check_output(output: str, data: str) -> None:
    """Fail before the training, not after it, and never write over data."""
    target = Path(os.path.realpath(output))
    problem = f"Cannot write the model to {output}"
    if target.is_dir() or output.endswith(("/", os.sep)):
        raise ValueError(f"{problem}: it is a folder. Name a file, such as model.pt.")
    if target.exists():
        if os.path.exists(data) and target.samefile(data):
            raise ValueError(f"{problem}: that is the data. Choose another name.")
        may_be_data = extension(target) in (*FORMATS, *TABLES, *JSON_LINES, ".txt")
        if not target.is_file() or (may_be_data and not zipfile.is_zipfile(target)):
            raise ValueError(f"{problem}: it exists and is no model file. Choose another name.")
        if not os.access(target, os.W_OK):
            raise ValueError(f"{problem}: it is read-only.")
    if not target.parent.is_dir():
        raise ValueError(f"{problem}: there is no folder {target.parent}.")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise ValueError(f"{problem}: {error.strerror}.") from None
