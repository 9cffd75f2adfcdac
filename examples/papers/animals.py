"""The animals of the post "Hierarchies in Neural Nets" (its code: github.com/cooledge/nn).

AncestorNet learns each item's parent alone, and gives all its ancestors. Fed with those, a second
network knows the traits of animals that it was never told about. Fed with one-hot rows, it cannot.
"""

import torch
import torch.nn.functional as F
from torch import nn

from tann_pyg.nn import AncestorNet

ANIMALS = {
    "mammal": ["bear", "tiger", "whale"],
    "bird": ["ostrich", "peacock", "eagle"],
    "fish": ["salmon", "goldfish", "guppy"],
    "reptile": ["turtle", "crocodile", "snake"],
    "amphibian": ["frog", "toad", "newt"],
    "invertibrates": ["ant", "cockroach", "ladybird"],
}
TRAITS = {
    "a backbone": {"mammal", "bird", "fish", "reptile", "amphibian"},
    "warm blood": {"mammal", "bird"},
    "gills when young": {"fish", "amphibian"},
}


def hierarchy(mended=False):
    """Child -> parent, spelt as in the post, where three classes are plural only as children."""
    plural = "" if mended else "s"
    classes = ["mammal", "fish", *(name + plural for name in ("bird", "reptile", "amphibian"))]
    members = ANIMALS | {
        "vertibrates": classes,
        "animals": ["vertibrates", "invertibrates", "animals"],
    }
    return {child: parent for parent, children in members.items() for child in children}


def traits_of_new_animals(net, first_layer):
    """Teach two animals of each class; the share of the third ones whose traits are all right."""
    index = torch.stack([net.index(animals) for animals in ANIMALS.values()])
    y = torch.tensor([[group in groups for groups in TRAITS.values()] for group in ANIMALS])
    second = nn.Sequential(nn.Linear(net.num_items, 32), nn.ReLU(), nn.Linear(32, len(TRAITS)))
    optimizer = torch.optim.Adam(second.parameters(), lr=0.02, weight_decay=0.01)
    for _ in range(100):
        optimizer.zero_grad()
        logits = second(first_layer(index[:, :2].flatten()))
        F.binary_cross_entropy_with_logits(logits, y.repeat_interleave(2, 0).float()).backward()
        optimizer.step()
    return ((second(first_layer(index[:, 2])) > 0) == y).all(1).float().mean().item()


def show(net, *items):
    print("  roots:", ", ".join(net.roots))
    for item in items:
        print(f"  {item}:", ", ".join(f"{a} {s:.2f}" for a, s in net.ancestors(item).items()))


def main():
    torch.manual_seed(0)
    print("The post's hierarchy. Its roots show that 'bird' and 'birds' are two items.")
    show(AncestorNet.from_edges(hierarchy()), "salmon", "eagle")
    print("With one spelling for each class:")
    net = AncestorNet.from_edges(hierarchy(mended=True)).requires_grad_(False)
    show(net, "salmon", "eagle")
    print(f"New animals whose traits ({', '.join(TRAITS)}) a second network gets right:")
    inputs = {
        "ancestors": net,
        "one-hot rows": nn.Embedding.from_pretrained(torch.eye(net.num_items)),
    }
    for name, first_layer in inputs.items():
        print(f"  from {name}: {traits_of_new_animals(net, first_layer):.0%}")


if __name__ == "__main__":
    main()
