"""The training loop and the arguments that these experiments share."""

import argparse

import numpy as np
import torch


def folder_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", metavar="FOLDER", help="see examples/benchmarks/corpora.py")
    return parser


def arguments(description, steps=None):
    parser = folder_parser(description)
    if steps:
        parser.add_argument("--steps", type=int, default=steps)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validate", action="store_true", help="score validation data, not tests")
    return parser.parse_args()


def recordings(validate):
    """The indices of the spoken digits to train on, and of those to score."""
    return (range(10, 50), range(5, 10)) if validate else (range(5, 50), range(5))


def train(model, loss_of, batches, rate=3e-3):
    """A step of AdamW for each batch, on one cycle of the rate. The last weights are kept."""
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=0.05, fused=True)
    cycle = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, max(len(batches), 20), pct_start=0.1
    )
    model.train()
    for batch in batches:
        optimizer.zero_grad()
        loss_of(batch).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        cycle.step()
    return model.eval()


def draws(size, steps, seed, batch_size=32):
    """``[steps, batch_size]`` indices, from as many shuffled passes as that takes."""
    rng, total = np.random.default_rng([seed, size]), steps * batch_size
    passes = [rng.permutation(size) for _ in range(-(-total // size))]
    return np.concatenate(passes)[:total].reshape(steps, batch_size)


def accuracy(model, trees, task):
    """Of a MultiTask's answers to the roots' own targets for ``task``."""
    hits = []
    for run in trees.runs(50_000, 250):
        batch = trees.batch(run)
        answers = [answer.get(task) for answer in model.predict(batch)]
        hits += [a == b for a, b in zip(answers, batch.targets(task)[0].tolist(), strict=True)]
    return np.mean(hits)


def summary(scores):
    """The mean and deviation over the seeds, in per cent."""
    return f"{100 * np.mean(scores):.1f} ± {100 * np.std(scores):.1f}"
