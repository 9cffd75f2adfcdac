"""The command line. It imports nothing heavy, so that ``--help`` answers at once."""

import argparse
from collections.abc import Callable, Sequence
from typing import NoReturn

from tann_pyg import __version__
from tann_pyg.cli.output import tell

_DATA = (
    "a folder of <label>/<file>, a folder with a CSV or TSV table of paths and labels, "
    "or a JSON Lines file with 'source' and 'label'"
)
_TRAINING = ("seed", "epochs", "cell", "hidden_channels", "no_names", "regression")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        tell(f"tann-pyg: error: {message} (see '{self.prog} --help')")
        self.exit(2)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="tann-pyg", description="Learn from programs as neurotrees.")
    parser.add_argument("--version", action="version", version=f"tann-pyg {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        command.add_argument("-q", "--quiet", action="store_true", help="show no progress")
        return command

    fit = add_command("fit", "train a model on labelled programs and save it")
    fit.add_argument("data", metavar="DATA", help=_DATA)
    fit.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")

    predict = add_command("predict", "print each program's path, label and probability")
    predict.add_argument("model", metavar="MODEL", help="a file that 'fit' wrote")
    predict.add_argument(
        "paths", metavar="PATH", nargs="+", help="source files, folders or JSON Lines files"
    )

    evaluate = add_command("evaluate", "train on four fifths of the data and score the rest")
    evaluate.add_argument("data", metavar="DATA", help=_DATA)
    evaluate.add_argument("--model", help="score this saved model on all of DATA instead")

    demo = add_command("demo", "learn which standard-library package a function comes from")

    for command in (fit, predict, evaluate):
        command.add_argument(
            "--encoding", default="utf-8", help="of a table or JSON Lines file (default: utf-8)"
        )
    for command in (fit, evaluate, demo):
        _add_training(command, reads_data=command is not demo)

    args = parser.parse_args(argv)
    if args.command == "evaluate" and args.model is not None:
        for name in _TRAINING:
            if getattr(args, name) is not None:
                evaluate.error(f"--{name.replace('_', '-')} is for training, which --model skips")
    if getattr(args, "seed", None) is None:
        args.seed = 0
    return args


def _add_training(command: argparse.ArgumentParser, reads_data: bool) -> None:
    """An option that is not given is ``None``, and leaves the estimator its own default."""
    add = command.add_argument_group("training").add_argument
    add("--seed", type=_whole(0), metavar="N", help="for splits and weights (default: 0)")
    add("--epochs", type=_whole(1), metavar="N", help="the most passes to train (default: auto)")
    add("--cell", metavar="NAME", help="such as ran, treelstm or dagnn (default: gau)")
    add("--hidden-channels", type=_whole(2), metavar="N", help="a node's width (default: 128)")
    if reads_data:
        for flag, summary in (
            ("--no-names", "leave out identifiers and the text of strings"),
            ("--regression", "the labels are numbers to predict, not classes"),
        ):
            add(flag, action="store_true", default=None, help=summary)


def _whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < 2**32:
            raise argparse.ArgumentTypeError(
                f"needs a whole number from {least} to {2**32 - 1}, not {text!r}"
            )
        return int(text)

    return parse
