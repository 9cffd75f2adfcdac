"""Draw the pictures of the manual: ``python examples/pictures.py docs/images``."""

import argparse
import random
from pathlib import Path

from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import train_test_split

from tann_pyg import NeuroTreeClassifier, TANNClassifier, from_python, viz

SIZE = """\
def size(x):
    if x < 0:
        return -x
    return x
"""
QUERIES = {
    "unsafe": ["db.run(sql + {0})", "db.run(sql % {0})", "rows = db.run(sql + {0})"],
    "safe": ["db.run(sql, {0})", "db.run(sql, [{0}])", "rows = db.run(sql, {0})"],
}
OTHERS = ["log({0})", "{0} = ask()", "total = {0}", "check({0}, db)"]


def explain_a_query(epochs=None):
    """Learn which programs paste a value into their SQL, and explain a new one."""
    rng, labels, trees = random.Random(0), [*QUERIES] * 40, []
    for label in labels:
        lines = [rng.choice(QUERIES[label]), *rng.sample(OTHERS, rng.randrange(3))]
        rng.shuffle(lines)
        trees.append(from_python("\n".join(lines).format(rng.choice(["name", "key", "city"]))))
    model = NeuroTreeClassifier(hidden_channels=32, epochs=epochs, random_state=0, verbose=False)
    return model.fit(trees, labels).explain([from_python("user = ask()\ndb.run(sql + user)")])[0]


def main(folder, epochs=None):
    folder.mkdir(parents=True, exist_ok=True)
    viz.draw(from_python(SIZE, flow=True), folder / "flow.png", title="size(x), with flow=True")
    viz.draw(explain_a_query(epochs), folder / "explanation.png")

    wine = load_wine()
    model = TANNClassifier(depth=2, epochs=epochs, random_state=0)
    model.fit(wine.data, [f"cultivar {number + 1}" for number in wine.target])
    viz.draw(model, folder / "trie.png", sample=wine.data[0], feature_names=wine.feature_names)

    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    model = TANNClassifier(depth=0, hidden_channels=16, epochs=epochs, random_state=0).fit(X, y)
    viz.confusion_matrix(y_test, model.predict(X_test), folder / "confusion.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("pictures"))
    parser.add_argument("--epochs", type=int, help="of each model; by default its own choice")
    main(**vars(parser.parse_args()))
