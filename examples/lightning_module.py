"""Train with Lightning, in one process or in several.

    python examples/lightning_module.py --devices 2

The task: does a program hold a loop?
"""

import argparse

import lightning
import torch
import torch.nn.functional as F

from tann_pyg import NeuroTreeDataset, NeuroTreeLoader, from_python
from tann_pyg.nn import AAN


def program(number):
    body = "; ".join(f"x{line} = f({number})" for line in range(1 + number % 5))
    tree = from_python(f"{('if', 'while')[number % 2]} a: {body}")
    tree.y = number % 2
    return tree


class Classifier(lightning.LightningModule):
    def __init__(self, aan):
        super().__init__()
        self.aan = aan

    def forward(self, batch):
        return self.aan(batch)

    def training_step(self, batch):
        return F.cross_entropy(self(batch), batch.y)

    def validation_step(self, batch):
        accuracy = (self(batch).argmax(dim=1) == batch.y).float().mean()
        # Lightning cannot count a batch's trees by itself.
        self.log("accuracy", accuracy, batch_size=batch.num_graphs, sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.02)


def train(**options):
    """The trainer, after fitting."""
    trees = NeuroTreeDataset(range(200), transform=program)
    known, unseen = trees[:160], trees[160:]
    trainer = lightning.Trainer(logger=False, enable_checkpointing=False, **options)
    trainer.fit(
        Classifier(AAN.from_trees(known, 16, 2, pool="max")),
        NeuroTreeLoader(known, max_nodes=300, shuffle=True),
        NeuroTreeLoader(unseen, batch_size=20),
    )
    return trainer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    trainer = train(devices=args.devices, max_epochs=args.epochs)
    trainer.print(f"{trainer.callback_metrics['accuracy']:.1%} of unseen trees")
