"""Chains of 81 MFCC frames and sentiment trees in one model, for the paper's six cells.

Run it as `python -m examples.papers.chains FOLDER`. This is the Association Networks paper's third
experiment, with spoken digits in place of Speech Commands. nn.GRU learns the chains alone.
"""

import numpy as np
import scipy.fft
import torch
import torch.nn.functional as F
from torch import nn

from examples.benchmarks.corpora import sentiment_trees, spoken_digits
from examples.benchmarks.timing import print_header, print_row
from examples.papers.loop import arguments, draws, recordings, summary, train
from tann_pyg import NeuroTree, NeuroTreeDataset
from tann_pyg.nn import MultiTask

CELLS = ("ran", "raan", "lan", "laan", "gau", "gaau")
WIDTH, FRAMES, BANDS = 128, 81, 40


def mfcc(sound):
    """``[81, 40]``. The frames span the sound: trailing silence would defeat nn.GRU."""
    hop = len(sound) // (FRAMES - 1)
    wave = torch.from_numpy(sound[: hop * (FRAMES - 1)])
    spectrum = torch.stft(wave, 256, hop, window=torch.hann_window(256), return_complex=True)
    mel = np.log1p(np.linspace(0, 4000, 129) / 700) / np.log1p(4000 / 700) * (BANDS + 1)
    filters = (1 - np.abs(mel[:, None] - np.arange(1, BANDS + 1))).clip(min=0)
    energy = spectrum.abs().square().t().numpy() @ filters
    return scipy.fft.dct(np.log(energy + 1e-6), norm="ortho")


def chain(frames, digit):
    edge_index = torch.stack([torch.arange(FRAMES - 1), torch.arange(1, FRAMES)])
    targets = {"digit": [None] * (FRAMES - 1) + [digit]}
    return NeuroTree.from_edge_index(edge_index, {"frame": frames}, targets=targets, y=digit)


def frame_encoder():
    return nn.Sequential(nn.Linear(BANDS, WIDTH), nn.ReLU())


def gru_accuracy(frames, digits, unseen, truth, steps):
    model = nn.ModuleList(
        [frame_encoder(), nn.GRU(WIDTH, WIDTH, batch_first=True), nn.Linear(WIDTH, 10)]
    )

    def run(x):
        return model[2](model[1](model[0](x))[1][0])

    train(model, lambda rows: F.cross_entropy(run(frames[rows]), torch.tensor(digits)[rows]), steps)
    return np.mean(run(unseen).argmax(dim=1).numpy() == truth)


def main():
    args = arguments(__doc__, steps=600)
    parts = recordings(args.validate)
    (sounds, digits), (others, truth) = (spoken_digits(args.folder, part) for part in parts)
    frames, unseen = (
        torch.tensor(np.array([*map(mfcc, each)])).float() for each in (sounds, others)
    )
    deviation, mean = torch.std_mean(frames, dim=(0, 1))
    frames, unseen = (frames - mean) / deviation, (unseen - mean) / deviation
    sentences = sentiment_trees(args.folder, "train")
    trees = NeuroTreeDataset([*map(chain, frames, digits), *sentences])
    chains = NeuroTreeDataset(map(chain, unseen, truth)).batch()
    tests = NeuroTreeDataset(
        sentiment_trees(args.folder, "dev" if args.validate else "test")
    ).batch()

    print_header("accuracy, %", "spoken digits", "SST, five classes")
    steps = [draws(len(digits), args.steps, seed) for seed in range(args.seeds)]
    torch.manual_seed(0)
    print_row(
        "nn.GRU", summary([gru_accuracy(frames, digits, unseen, truth, each) for each in steps]), ""
    )
    for cell in CELLS:
        scores = []
        for seed, chosen in enumerate(steps):
            torch.manual_seed(seed)
            model = MultiTask.from_trees(
                trees, WIDTH, cell=cell, encoders={"frame": frame_encoder()}
            )
            rows = np.hstack([chosen, len(digits) + draws(len(sentences), args.steps, seed)])
            train(model, lambda each, model=model: model.loss(trees.batch(each)), rows)
            with torch.no_grad():
                spoken = model(chains)["digit"].argmax(dim=1).numpy() == truth
                moods = model(tests)["label"][tests["node"].ptr[:-1]].argmax(dim=1) == tests.y
            scores.append([spoken.mean(), moods.double().mean()])
        print_row(cell, *map(summary, np.transpose(scores)))


if __name__ == "__main__":
    main()
