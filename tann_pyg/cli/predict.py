"""``tann-pyg predict``."""

from argparse import Namespace
from itertools import islice

from sklearn.base import is_regressor

from tann_pyg.cli.models import load_estimator
from tann_pyg.cli.output import print_rows, tell
from tann_pyg.io import read_programs
from tann_pyg.io.labels import label_text

_AT_ONCE = 1024  # programs whose trees are held in memory


def run(args: Namespace) -> None:
    estimator, options = load_estimator(args.model)
    programs = read_programs(*args.paths, encoding=args.encoding, report=tell, **options)
    while chunk := list(islice(programs, _AT_ONCE)):
        trees = [program.tree for program in chunk]
        if is_regressor(estimator):
            values = estimator.predict(trees).reshape(len(trees), -1)
            results = [[str(value) for value in row] for row in values]
        else:
            classes = [label_text(label) for label in estimator.classes_.tolist()]
            results = [
                [classes[row.argmax()], f"{row.max():.4f}"]
                for row in estimator.predict_proba(trees)
            ]
        print_rows([program.name, *result] for program, result in zip(chunk, results, strict=True))
