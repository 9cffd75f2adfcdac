"""Convert and train one epoch at a million nodes and at ten million, with times and peak memory.

Each size runs in a new process. Memory is anonymous memory, which Linux cannot take back, sampled
every 20 ms. It leaves out the mapped file's pages, which count in RSS but are only a cache.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch
import torch.nn.functional as F

from tann_pyg import NeuroTreeDataset, NeuroTreeLoader, from_python
from tann_pyg.nn import AAN

NODES_PER_TREE = 109  # on average, rounded down


def program(seed):
    """A function with names of its own, so that the texts grow with the data set."""
    rng = random.Random(seed)
    names = [f"v{seed}", f"w{seed}", *(f"n{int(2000 ** rng.random())}" for _ in range(4))]

    def expression(depth):
        if not depth or rng.random() < 0.2:
            return rng.choice(names)
        return f"({expression(depth - 1)} {rng.choice('+-*/')} {expression(depth - 1)})"

    lines = [f"{rng.choice(names)} = {expression(2)}" for _ in range(rng.randint(3, 12))]
    lines.insert(rng.randrange(3), f"{('if', 'while')[seed % 2]} {expression(1)}: pass")
    tree = from_python("def f():\n " + "\n ".join(lines))
    tree.y, tree.path = seed % 2, f"programs/{seed}.py"
    return tree


def anonymous(process):
    with suppress(psutil.NoSuchProcess):
        memory = process.memory_info()
        return (memory.rss - getattr(memory, "shared", 0)) / 2**20
    return 0


@contextmanager
def measured(cells, with_workers=False):
    """Appends the seconds, this process's peak, and perhaps its largest worker's."""
    own, peaks, done = psutil.Process(), [0, 0], threading.Event()

    def sample():
        workers = own.children() if with_workers else []
        peaks[:] = max(peaks[0], anonymous(own)), max([peaks[1], *map(anonymous, workers)])

    def watch():
        while not done.wait(0.02):
            sample()

    watcher, start = threading.Thread(target=watch, daemon=True), time.perf_counter()
    watcher.start()
    yield
    done.set()
    watcher.join()
    sample()
    cells.append(f"{time.perf_counter() - start:.1f} s, {peaks[0]:.0f} MiB")
    cells += [f"{peaks[1]:.0f} MiB"] * with_workers


def one_size(nodes, jobs, folder):
    """The cells of one row."""
    torch.manual_seed(0)
    path, cells = Path(folder) / "trees.pt", [f"{anonymous(psutil.Process()):.0f} MiB"]
    with measured(cells, with_workers=True):
        NeuroTreeDataset.build(path, range(nodes // NODES_PER_TREE), program, jobs)
    with measured(cells):
        trees = NeuroTreeDataset.load(path, mmap=True)
        model = AAN.from_trees(trees, 32, 2, pool="max")
    with measured(cells):
        optimizer, right = torch.optim.Adam(model.parameters(), 0.01), 0
        for batch in NeuroTreeLoader(trees, shuffle=True, max_nodes=20_000):
            optimizer.zero_grad()
            logits = model(batch)
            F.cross_entropy(logits, batch.y).backward()
            optimizer.step()
            right += int((logits.argmax(dim=1) == batch.y).sum())
    size = f"{path.stat().st_size / 2**20:.0f} MiB"
    return [f"{trees.node_counts.sum():,}", size, *cells, f"{right / len(trees):.1%}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--folder", help="on a disk; by default the system's temporary folder")
    parser.add_argument("--here", action="store_true", help="print only rows, from this process")
    args = parser.parse_args()
    if not args.here:
        print(
            "| nodes | file | at the start | build | a worker | load, from_trees | epoch | right |"
        )
        print("|---" * 8 + "|", flush=True)
    for nodes in args.nodes:
        if args.here:
            with tempfile.TemporaryDirectory(dir=args.folder) as folder:
                print(f"| {' | '.join(one_size(nodes, args.jobs, folder))} |")
        else:
            command = [sys.executable, __file__, *sys.argv[1:], "--here", "--nodes", str(nodes)]
            subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
