"""Images, sound and text in one association network, beside each encoder trained alone.

Run it as `python -m examples.papers.senses FOLDER`. These are the Association Networks paper's
first two experiments, with spoken digits in place of Speech Commands. Every model sees the same
samples in the same steps, 32 of each domain, from the same first weights of its encoders.
"""

import copy
import re
from collections import defaultdict

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from examples.benchmarks.corpora import mnist, spoken_digits, texts
from examples.benchmarks.timing import print_header, print_row
from examples.papers.loop import accuracy, arguments, draws, recordings, summary, train
from tann_pyg import NeuroNode, NeuroTreeDataset, Ragged
from tann_pyg.data import label_id
from tann_pyg.nn import AAN, Classify, MultiTask

CLASSES = {"image": 10, "sound": 10, "text": 2}
WIDTH = 128


def read(folder, is_test, validate):
    """For each domain, pairs of a payload and a label."""
    is_apart = is_test and not validate
    images, digits = mnist(folder, "t10k" if is_apart else "train")
    reviews, moods = texts(folder, "imdb_reviews", "test" if is_apart else "train")
    words = [
        torch.tensor([*map(label_id, re.findall(r"\w+|[!?]", text.lower()))]) for text in reviews
    ]
    waves, spoken = spoken_digits(folder, recordings(validate)[is_test])
    data = {
        "image": zip(torch.tensor(images).view(-1, 28, 28), digits.tolist(), strict=True),
        "sound": zip(map(torch.from_numpy, waves), spoken, strict=True),
        "text": zip(words, np.unique(moods, return_inverse=True)[1].tolist(), strict=True),
    }
    return {
        domain: [
            pair
            for number, pair in enumerate(pairs)
            if not validate or domain == "sound" or (number % 5 == 0) == is_test
        ]
        for domain, pairs in data.items()
    }


def tree(**pairs):
    """An empty root above one leaf for each domain, with a task for each."""
    leaves = [
        NeuroNode(x if name == "image" else Ragged(x), name) for name, (x, _) in pairs.items()
    ]
    return NeuroNode(children=leaves, target={name: y for name, (_, y) in pairs.items()}).to_tree()


def alone(encoder, domain, known, unseen, steps):
    """The accuracy of the encoder under a linear head, in plain torch."""
    model = nn.ModuleList([copy.deepcopy(encoder), nn.Linear(WIDTH, CLASSES[domain])])

    def run(pairs):
        rows, labels = zip(*pairs, strict=True)
        lengths = [] if domain == "image" else [torch.tensor([len(row) for row in rows])]
        padded = nn.utils.rnn.pad_sequence(rows, batch_first=True)
        return model[1](model[0](padded, *lengths)), torch.tensor(labels)

    train(model, lambda rows: F.cross_entropy(*run(known[row] for row in rows)), steps)
    with torch.no_grad():
        results = [run(unseen[start : start + 250]) for start in range(0, len(unseen), 250)]
    return torch.cat([out.argmax(dim=1) == labels for out, labels in results]).double().mean()


def main():
    args = arguments(__doc__, steps=1500)
    known, unseen = (read(args.folder, is_test, args.validate) for is_test in (False, True))
    apart = NeuroTreeDataset(tree(**{name: pair}) for name in CLASSES for pair in known[name])
    starts = np.cumsum([0, *map(len, known.values())])
    tests = {
        name: NeuroTreeDataset(tree(**{name: pair}) for pair in unseen[name]) for name in CLASSES
    }
    # Each test sample meets partners of the other domains that are shuffled.
    size = max(map(len, unseen.values()))
    order = {name: draws(len(unseen[name]), size, 0, 1)[:, 0] for name in CLASSES}
    mixed = NeuroTreeDataset(
        tree(**{name: unseen[name][order[name][n]] for name in CLASSES}) for n in range(size)
    )
    scores = defaultdict(lambda: defaultdict(list))
    for seed in range(args.seeds):
        torch.manual_seed(seed)
        steps = {name: draws(len(known[name]), args.steps, seed) for name in CLASSES}
        aan = AAN.from_trees(
            apart, WIDTH, encoders={"image": "lenet5"}, cell="ran", aggr="sum", token_dropout=0.2
        )
        for name in CLASSES:
            score = alone(aan.encoders[name], name, known[name], unseen[name], steps[name])
            scores["each encoder alone"][name].append(score)

        def separately(step, steps=steps):
            return apart.batch(
                np.concatenate([steps[name][step] + starts[k] for k, name in enumerate(CLASSES)])
            )

        def together(step, steps=steps):
            # As in the paper, it also learns from trees of one domain. Without these first steps
            # the other two tasks take the text for noise, and silence its encoder.
            if step < 0.3 * args.steps:
                return separately(step, steps)
            return NeuroTreeDataset(
                tree(**{name: known[name][steps[name][step, n]] for name in CLASSES})
                for n in range(32)
            ).batch()

        for title, batch_of, joint in (
            ("one model, a head each", separately, False),
            ("one model, one joint head", separately, True),
            ("all three in one tree", together, False),
        ):
            tasks = {name: Classify(count) for name, count in CLASSES.items()}
            model = MultiTask(copy.deepcopy(aan), tasks, joint)
            train(model, lambda step, m=model, b=batch_of: m.loss(b(step)), range(args.steps))
            for name in CLASSES:
                trees = mixed if batch_of is together else tests[name]
                scores[title][name].append(accuracy(model, trees, name))
    print_header("accuracy, %", "MNIST", "spoken digits", "IMDB reviews")
    for title, row in scores.items():
        print_row(title, *map(summary, row.values()))


if __name__ == "__main__":
    main()
