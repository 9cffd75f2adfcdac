"""SST with a small pretrained text model as one domain's encoder, fine-tuned.

Run it as `python -m examples.papers.pretrained FOLDER` after `pip install transformers`. It
downloads the model from the Hugging Face Hub. The root holds its whole sentence for that model,
the leaves hold their words, and every phrase's label is a subtask. Validation chooses the epoch.
"""

import copy

import numpy as np
import torch
from torch import nn
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

from examples.benchmarks.corpora import sentiment_trees
from examples.papers.loop import accuracy, folder_parser
from tann_pyg import NeuroNode, NeuroTreeDataset, Ragged
from tann_pyg.nn import MultiTask

WIDTH = 128


class Transformer(nn.Module):
    def __init__(self, name, bfloat16):
        super().__init__()
        self.model, self.bfloat16 = AutoModel.from_pretrained(name), bfloat16
        self.linear = nn.Linear(self.model.config.hidden_size, WIDTH)

    def forward(self, x, lengths):
        mask = torch.arange(x.size(1)) < lengths[:, None]
        with torch.autocast("cpu", enabled=self.bfloat16):
            h = self.model(x, attention_mask=mask).last_hidden_state
        return self.linear((h * mask[:, :, None]).sum(dim=1) / lengths[:, None])


def with_sentence(tree, tokenizer):
    nodes = [NeuroNode(task="phrase", target=label) for label in tree.targets("label")[0].tolist()]
    for child, parent in tree["node", "child_of", "node"].edge_index.t().tolist():
        nodes[parent].children.append(nodes[child])
    ids, leaves = tree.payload("word")
    words = [tree.strings[word] for word in ids.tolist()]
    for leaf, word in zip(leaves.tolist(), words, strict=True):
        nodes[leaf].x, nodes[leaf].domain = word, "word"
    tokens = Ragged(tokenizer(" ".join(words)).input_ids)
    return NeuroNode(tokens, "sentence", nodes[:1], task="mood", target=int(tree.y)).to_tree()


def main():
    parser = folder_parser(__doc__)
    parser.add_argument("--model", default="intfloat/e5-small-v2")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--bfloat16", action="store_true", help="faster on CPUs that have it")
    args = parser.parse_args()
    torch.manual_seed(0)
    rng, tokenizer = np.random.default_rng(0), AutoTokenizer.from_pretrained(args.model)
    train, validation, test = (
        NeuroTreeDataset(
            with_sentence(each, tokenizer) for each in sentiment_trees(args.folder, part)
        )
        for part in ("train", "dev", "test")
    )
    encoder = Transformer(args.model, args.bfloat16)
    model = MultiTask.from_trees(
        train, WIDTH, encoders={"sentence": encoder}, aggr="position", token_dropout=0.2
    )
    pretrained = set(encoder.model.parameters())
    groups = [
        {"params": encoder.model.parameters(), "lr": 6e-5},
        {"params": [each for each in model.parameters() if each not in pretrained]},
    ]
    optimizer, steps = torch.optim.AdamW(groups, 2e-3, fused=True), len(train) // 32
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 4, steps * args.epochs)
    best, weights = -1, None
    for epoch in range(1, args.epochs + 1):
        # Sentences of about one length share a batch, which saves padding.
        batches = np.array_split((train.node_counts + 4 * rng.random(len(train))).argsort(), steps)
        for number in rng.permutation(steps):
            optimizer.zero_grad()
            model.train().loss(train.batch(batches[number])).backward()
            optimizer.step()
            schedule.step()
        score = accuracy(model.eval(), validation, "mood")
        print(f"epoch {epoch}: validation {score:.1%}", flush=True)
        if score > best:
            best, weights = score, copy.deepcopy(model.state_dict())
    model.load_state_dict(weights)
    print(f"test, five classes: {accuracy(model, test, 'mood'):.1%}")


if __name__ == "__main__":
    main()
