"""``tann-pyg predict``."""

from argparse import Namespace
from itertools import islice

from sklearn.base import is_regressor

from tann_pyg.cli.inputs import read_new_samples
from tann_pyg.cli.models import load_estimator
from tann_pyg.cli.output import print_rows
from tann_pyg.io.labels import label_text

_AT_ONCE = 1024  # samples whose trees or vectors are held in memory


def run(args: Namespace) -> None:
    estimator = load_estimator(args)
    named = read_new_samples(args, estimator)
    while chunk := list(islice(named, _AT_ONCE)):
        samples = [sample for _, sample in chunk]
        if is_regressor(estimator):
            values = estimator.predict(samples).reshape(len(samples), -1)
            results = [[str(value) for value in row] for row in values]
        else:
            classes = [label_text(label) for label in estimator.classes_.tolist()]
            results = [
                [classes[row.argmax()], f"{row.max():.4f}"]
                for row in estimator.predict_proba(samples)
            ]
        print_rows([name, *result] for (name, _), result in zip(chunk, results, strict=True))
