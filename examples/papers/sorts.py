"""The Association Networks paper's sorting programs: each cell, and the parent-type subtask.

Run it as `python -m examples.papers.sorts DATA`.
DATA is JSON Lines with `source` and `label`: the 213 programs of the paper's authors
(github.com/therk987/Artificial-Association-Networks). Names are left out: most give the class.
"""

import argparse
import json
from pathlib import Path

from sklearn.model_selection import StratifiedKFold, cross_val_score

from examples.benchmarks.timing import print_header, print_row
from examples.papers.loop import summary
from tann_pyg import NeuroTreeClassifier, from_python
from tann_pyg.nn.cells import CELLS

SUBTASK = {
    "a plain recursive network": {
        "cell": "ran",
        "aggr": "max",
        "pool": "root",
        "detectors": 0,
        "bag": False,
    },
    "the sweep alone": {"bag": False},
    "the sweep, with the subtask": {"bag": False, "parent_task": "type"},
}


def read(path, flow):
    records = [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]
    trees = [from_python(record["source"], names=False, flow=flow) for record in records]
    return trees, [record["label"] for record in records]


def accuracy(trees, labels, seeds, jobs, **options):
    """The mean over three folds, as its mean and deviation over the seeds."""
    scores = [
        cross_val_score(
            NeuroTreeClassifier(random_state=seed, verbose=False, **options),
            trees,
            labels,
            cv=StratifiedKFold(3, shuffle=True, random_state=seed),
            n_jobs=jobs,
        ).mean()
        for seed in range(seeds)
    ]
    return summary(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--cells", nargs="+", default=[c for c in CELLS if c != "nary_treelstm"])
    parser.add_argument("--subtask", action="store_true", help="in place of the table of cells")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    forms = [read(args.data, flow) for flow in (False, True)]
    print_header("accuracy, %", "syntax tree", "flow=True")
    rows = SUBTASK if args.subtask else {cell: {"cell": cell} for cell in args.cells}
    for name, options in rows.items():
        print_row(name, *(accuracy(*form, args.seeds, args.jobs, **options) for form in forms))


if __name__ == "__main__":
    main()
