"""``tann-pyg predict``."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from typing import Any

from sklearn.base import is_regressor

from tann_pyg.cli.inputs import read_new_samples
from tann_pyg.cli.models import load_estimator
from tann_pyg.cli.output import print_rows
from tann_pyg.io.folders.convert import Sample
from tann_pyg.io.labels import label_text

_AT_ONCE = 1024  # samples whose trees or vectors are held in memory


def run(args: Namespace) -> None:
    estimator = load_estimator(args)
    for chunk in in_chunks(read_new_samples(args, args.paths, estimator)):
        print_rows(predicted_rows(estimator, chunk))


def in_chunks(samples: Iterator[Sample]) -> Iterator[list[Sample]]:
    while chunk := list(islice(samples, _AT_ONCE)):
        yield chunk


def predicted_rows(estimator: Any, samples: list[Sample]) -> list[list[str]]:
    """Each sample's name, and its label with the probability or else its values."""
    inputs = [sample.input for sample in samples]
    if is_regressor(estimator):
        values = estimator.predict(inputs).reshape(len(inputs), -1)
        results = [[str(value) for value in row] for row in values]
    else:
        classes = [label_text(label) for label in estimator.classes_.tolist()]
        results = [
            [classes[row.argmax()], f"{row.max():.4f}"] for row in estimator.predict_proba(inputs)
        ]
    return [[sample.name, *result] for sample, result in zip(samples, results, strict=True)]
