"""``tann-pyg fit``."""

from argparse import Namespace

from tann_pyg.cli.inputs import read_training_data
from tann_pyg.cli.models import new_estimator
from tann_pyg.cli.output import tell
from tann_pyg.cli.output_files import check_output


def run(args: Namespace) -> None:
    check_output(args.output, "model", args.data)
    estimator = new_estimator(args, args.regression)
    data = read_training_data(args)
    estimator.fit(data.samples_for(estimator), data.labels, **data.for_fit)
    estimator.save(args.output)
    if not args.quiet:
        tell(f"Saved the model to {args.output}.")
