"""Timing side by side."""

import statistics
import time

TURNS = 5


def race(contenders, seconds):
    """Each contender's median time in ms, after a first call that is not timed.

    They take turns, so that all meet the same noise. Slow ones get fewer turns, but at least two.
    """
    for run in contenders.values():
        run()
    times = {name: [] for name in contenders}
    for turn in range(TURNS):
        for name, run in contenders.items():
            wait_until_idle()
            deadline = time.perf_counter() + seconds / TURNS
            while True:
                start = time.perf_counter()
                run()
                times[name].append(time.perf_counter() - start)
                if time.perf_counter() > deadline:
                    break
        if turn and max(map(sum, times.values())) > 5 * seconds:
            break
    return {name: 1000 * statistics.median(taken) for name, taken in times.items()}


def wait_until_idle():
    """A contender's threads spin on after it, OpenBLAS's for 0.1 s, and would slow the next."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
