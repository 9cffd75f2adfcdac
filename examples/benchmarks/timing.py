"""Timing side by side."""

import statistics
import time


def race(contenders, seconds):
    """Each contender's median time in ms. They take turns, so that all meet the same noise."""
    times = {name: [] for name in contenders}
    for _ in range(3):
        for name, run in contenders.items():
            run()
            deadline = time.perf_counter() + seconds / 3
            while True:
                start = time.perf_counter()
                run()
                times[name].append(time.perf_counter() - start)
                if time.perf_counter() > deadline:
                    break
    return {name: 1000 * statistics.median(taken) for name, taken in times.items()}


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
