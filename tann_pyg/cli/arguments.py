"""The command line. It imports nothing heavy, so that ``--help`` answers at once."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from tann_pyg import __version__
from tann_pyg.cli.output import tell

_DATA = (
    "with --label, a CSV, TSV or JSON Lines table; otherwise programs, JSON documents, trees or "
    "graphs: a folder of <label>/<file>, a folder with a table of paths and labels, a JSON Lines "
    "file with 'source' and 'label', a file of bracketed trees, or a folder in TU format"
)
_FLAG: dict[str, Any] = {"action": "store_true", "default": None}
FOR_CONVERTERS = (
    *("no_names", "flow", "ordered", "target", "bracket_labels"),
    *("unfold", "height", "direction", "no_attributes", "node_attr", "edge_attr"),
)
_FOR_TREES = ("cell", "gin", *FOR_CONVERTERS)
_TABLE_TRAINING = ("ignore", "text", "depth", "combine")
_FOLDS = ("folds", "splits", "jobs")
_TRAINING = (
    "seed",
    "epochs",
    "hidden_channels",
    "regression",
    "keep",
    *_FOLDS,
    *_FOR_TREES,
    *_TABLE_TRAINING,
)
CHOICE = ("nth", "line")
FOR_FILES = ("language", "format")
FOR_TABLES = ("label", "no_header", *_TABLE_TRAINING)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        tell(f"tann-pyg: error: {message} (see '{self.prog} --help')")
        self.exit(2)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="tann-pyg", description="Learn from programs, trees, graphs and tables.")
    parser.add_argument("--version", action="version", version=f"tann-pyg {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        command.add_argument("-q", "--quiet", action="store_true", help="show no progress")
        return command

    fit = add_command("fit", "train a model on labelled samples, and save it")
    fit.add_argument("data", metavar="DATA", help=_DATA)
    fit.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")

    predict = add_command("predict", "print the label and its probability for each sample")
    explain = add_command("explain", "print the lines, vertices or columns behind each prediction")
    for command in (predict, explain):
        command.add_argument("model", metavar="MODEL", help="a file that 'fit' wrote")
        command.add_argument(
            "paths", metavar="PATH", nargs="+", help="files, folders, tables or JSON Lines files"
        )
    add = explain.add_argument
    add("--top", type=_whole(1), default=5, metavar="K", help="lines for each sample (default: 5)")
    add("--nodes", **_FLAG, help="list a program's nodes, not its source lines")
    _add_picture(explain, required=False)

    evaluate = add_command("evaluate", "train on part of the data, and score the rest")
    evaluate.add_argument("data", metavar="DATA", help=_DATA)
    evaluate.add_argument("--model", help="score this saved model on all of DATA instead")
    _add_folds(evaluate)
    add = evaluate.add_argument_group("pictures, as .svg or .png").add_argument
    add("--curves", metavar="OUT", help="draw each epoch's training and validation loss")
    add("--confusion", metavar="OUT", help="draw the confusion matrix of the test samples")

    draw = add_command("draw", "draw a file's neurotree, or a saved trie")
    add = draw.add_argument
    add(
        "file", metavar="FILE", help="a program, document, tree or graph; or a trie model or router"
    )
    add = draw.add_mutually_exclusive_group().add_argument
    add("samples", metavar="SAMPLES", nargs="?", help="a table or file whose path to light")
    add("--values", metavar="A,B,...", help="the numbers or the key whose path to light")
    _add_picture(draw, required=True)
    _add_converters(draw)

    demo = add_command("demo", "learn which standard-library package a function comes from")

    for command in (fit, predict, explain, evaluate, demo):
        where = "where the network runs, such as cuda, cuda:1 or mps (default: cpu)"
        command.add_argument("--device", default="cpu", metavar="NAME", help=where)
    for command in (fit, predict, explain, evaluate, draw):
        _add_files(command)
    for command in (fit, evaluate, demo):
        _add_training(command, reads_data=command is not demo)
    for command in (fit, predict, explain, evaluate, draw):
        _add_tables(command, trains=command in (fit, evaluate))

    args = parser.parse_args(argv)
    try:
        _check_together(args)
    except ValueError as error:
        commands.choices[args.command].error(str(error))
    if getattr(args, "seed", None) is None:
        args.seed = 0
    return args


def given(args: argparse.Namespace, names: Iterable[str]) -> list[str]:
    """Those of these options that the command line holds."""
    return [name for name in names if getattr(args, name, None) is not None]


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def refuse(args: argparse.Namespace, names: Iterable[str], reason: str) -> None:
    """Raise if the command line holds any of these options."""
    if found := given(args, names):
        raise ValueError(f"{flag(found[0])} {reason}")


def _check_together(args: argparse.Namespace) -> None:
    if args.command == "explain" and args.output is None:
        refuse(args, ["max_nodes"], "is for a picture, which needs -o")
    if args.command not in ("fit", "evaluate"):
        return
    if given(args, ["model"]):
        refuse(args, _TRAINING, "is for training, which --model skips")
    elif args.label is None:
        refuse(args, FOR_TABLES, "is for a table of text or numbers, which needs --label")
    else:
        reason = "is for programs, trees or graphs, but --label makes DATA a table"
        refuse(args, (*_FOR_TREES, *FOR_FILES), reason)
    if not given(args, ["folds", "splits"]):
        refuse(args, ["jobs"], "is for --folds or --splits")


def _add_picture(command: argparse.ArgumentParser, required: bool) -> None:
    add = command.add_argument
    add("-o", "--output", metavar="OUT", required=required, help="the picture: .svg or .png")
    boxes = "about how many boxes to draw (default: 60, or 31 for a trie)"
    add("--max-nodes", type=_whole(1, 1000), metavar="N", help=boxes)
    add = (
        command.add_argument_group("one of several samples")
        .add_mutually_exclusive_group()
        .add_argument
    )
    add("--nth", type=_whole(1), metavar="N", help="the Nth, from 1")
    add("--line", type=_whole(1), metavar="N", help="the one that 'predict' names FILE:N")


def _add_folds(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("cross-validation (default: test on one fifth)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--folds", type=_whole(2), metavar="K", help="test on each of K stratified folds")
    add("--splits", metavar="FILE", help="take the folds from a JSON file of indices")
    add = group.add_argument
    add("--jobs", type=_whole(1), metavar="N", help="folds to run at once (default: auto)")
    add("--gin", **_FLAG, help="run PyG's GIN on the same samples")


def _add_files(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("files").add_argument
    add("--encoding", default="utf-8", help="of the files that are read (default: utf-8)")
    add("--language", metavar="NAME", help="of JSON Lines records that name none (default: python)")
    add(
        "--format",
        metavar="NAME",
        action="append",
        help="read only these, such as python, java, json, newick or all (repeatable)",
    )


def _add_converters(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("programs, documents and trees").add_argument
    add("--no-names", **_FLAG, help="leave out identifiers and the text of strings")
    add("--flow", **_FLAG, help="add control and data flow to Python programs")
    add("--bracket-labels", choices=("input", "target"), help="whether the model sees them")
    add("--ordered", **_FLAG, help="the order of children counts in Newick trees and hierarchies")
    add("--target", metavar="KEY", help="a JSON key or a graph's attribute that is no input")
    add = command.add_argument_group("graphs").add_argument
    add("--unfold", choices=("paths", "layers", "siblings"), help="how a graph becomes a tree")
    add("--height", type=_whole(1), metavar="N", help="how many edges away a vertex sees")
    directions = ("parent_to_child", "child_to_parent", "from_root")
    add("--direction", choices=directions, help="how the edges of a hierarchy run")
    add("--no-attributes", **_FLAG, help="leave out the real attributes of a TU folder")
    for owner in ("node", "edge"):
        chosen = f"use only these {owner} attributes of a graph file (repeatable)"
        add(f"--{owner}-attr", metavar="NAME", action="append", help=chosen)


def _add_training(command: argparse.ArgumentParser, reads_data: bool) -> None:
    """An option that is not given is ``None``, and leaves the estimator its own default."""
    add = command.add_argument_group("training").add_argument
    add("--seed", type=_whole(0), metavar="N", help="for splits and weights (default: 0)")
    add("--epochs", type=_whole(1), metavar="N", help="the most passes to train (default: auto)")
    width = "a node's width (default: 128)" + ", or for a table an expert's (256)" * reads_data
    add("--hidden-channels", type=_whole(2), metavar="N", help=width)
    if reads_data:
        add("--regression", **_FLAG, help="the labels are numbers to predict, not classes")
        kept = "an input to use though it repeats the label or numbers the samples (repeatable)"
        add("--keep", type=_column, metavar="NAME", action="append", help=kept)
        _add_converters(command)
    add("--cell", metavar="NAME", help="such as ran, treelstm or dagnn (default: gau)")


def _add_tables(command: argparse.ArgumentParser, trains: bool) -> None:
    add = command.add_argument_group("tables").add_argument
    add("--no-header", **_FLAG, help="the first row is data, and the columns are 1, 2, ...")
    if trains:
        column: dict[str, Any] = {"type": _column, "metavar": "COLUMN"}
        add("--label", **column, help="the column to predict")
        add("--ignore", **column, action="append", help="a column that is no input (repeatable)")
        add("--text", **column, action="append", help="a column that is not numbers (repeatable)")
        add("--depth", type=_depth, metavar="N", help="the most splits on a route (default: auto)")
        add("--combine", choices=("leaf", "sum", "chain"), help="a route's experts (default: leaf)")


def _column(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("needs a column's name or number")
    # Under an ASCII locale, other letters arrive as undecoded bytes.
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _depth(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"needs 'auto' or a whole number from 0, not {text!r}")
    return text if text == "auto" else int(text)


def _whole(least: int, most: int = 2**32 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(
                f"needs a whole number from {least} to {most}, not {text!r}"
            )
        return int(text)

    return parse
