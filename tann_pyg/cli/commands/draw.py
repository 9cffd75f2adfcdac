"""``tann-pyg draw``."""

import zipfile
from argparse import Namespace
from contextlib import suppress
from typing import Any

from tann_pyg.cli.arguments import CHOICE, FOR_CONVERTERS, FOR_FILES, refuse
from tann_pyg.cli.inputs import choose_sample, read_new_samples
from tann_pyg.cli.models import takes_tables
from tann_pyg.cli.output_files import check_picture
from tann_pyg.estimators import TANNClassifier, TANNRegressor, load
from tann_pyg.estimators.trees.inputs import keys_of
from tann_pyg.io.files import existing, extension
from tann_pyg.transforms import TrieRouter
from tann_pyg.transforms.routing.prefixes import Prefixes
from tann_pyg.utils.archive import OtherKindError


def run(args: Namespace) -> None:
    viz = check_picture(args.output, args.file, *filter(None, [args.samples]))
    file, lit, keys = existing(args.file), None, None
    if file.is_file() and (extension(file) == ".pt" or zipfile.is_zipfile(file)):
        subject = _load(args.file)
        lit = _lit_sample(args, subject)
    else:
        reason = f"is for a saved trie, which {args.file} is not."
        if args.samples is not None:
            raise ValueError(f"A second file {reason}")
        refuse(args, ["values", "no_header"], reason)
        chosen = choose_sample(args, read_new_samples(args, [args.file], None))
        subject, keys = chosen.input, keys_of(chosen.graph)
    viz.draw(subject, args.output, keys=keys, sample=lit, max_nodes=args.max_nodes)


def _load(path: str) -> Any:
    try:
        model = load(path)
    except OtherKindError:
        with suppress(OtherKindError):
            return TrieRouter.load(path)
        raise
    if not (takes_tables(model) or isinstance(model, TANNClassifier | TANNRegressor)):
        raise ValueError(
            f"{path} is a {type(model).__name__}, and only a model of rows can be drawn. To see "
            "what it makes of a file, run: tann-pyg explain MODEL FILE -o OUT"
        )
    return model


def _lit_sample(args: Namespace, subject: Any) -> Any:
    """The row, key or tree whose path is to be lit, if any."""
    is_table = takes_tables(subject)
    if is_table:
        refuse(args, ["values"], "is not for a model of a table. Name a table after the model.")
    if args.samples is None:
        options = (*CHOICE, *FOR_FILES, *FOR_CONVERTERS, "no_header")
        refuse(args, options, "is for a file of samples, but none follows the trie's.")
        return None if args.values is None else _parsed(args.values, subject)
    if is_table:
        refuse(args, (*FOR_FILES, *FOR_CONVERTERS), "is not for tables.")
    elif not isinstance(subject, TrieRouter) or args.samples.lower().endswith((".csv", ".tsv")):
        raise ValueError(f"{args.file} was not fitted on a table. Give its sample with --values.")
    samples = read_new_samples(args, [args.samples], subject if is_table else None)
    return choose_sample(args, samples).input


def _parsed(text: str, subject: Any) -> list[Any]:
    rules = getattr(subject, "rules", None)
    if isinstance(rules, Prefixes):
        symbols = {str(symbol): symbol for _, symbol in rules.child}
        are_letters = all(isinstance(each, str) and len(each) == 1 for each in symbols.values())
        parts = text if are_letters else map(str.strip, text.split(","))
        return [symbols.get(part, part) for part in parts]
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"--values needs numbers such as 5.1,-3,0, not {text!r:.40}.") from None
