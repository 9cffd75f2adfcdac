"""The table and the chart."""

import statistics
from itertools import groupby

from matplotlib.figure import Figure

from examples.benchmarks.suite.measuring import GROWTH

HEADER = (
    *("job", "input", "ms", "fastest peer, ms", "times as fast", "baselines, ms"),
    *("MB", "leanest peer, MB", f"time at {GROWTH}x", f"MB at {GROWTH}x"),
)


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def row(result):
    ms, megabytes, ours = result.ms, result.megabytes, result.ours
    peer = ratio = leanest = time_growth = memory_growth = ""
    if result.peers:
        fastest = min(result.peers, key=ms.get)
        peer, ratio = f"{fastest} {number(ms[fastest])}", f"{result.speedup:.1f}"
    if weighed := [megabytes[name] for name in result.peers if name in megabytes]:
        leanest = number(min(weighed))
    if result.larger:
        time_growth = f"{result.larger[0] / ms[ours]:.1f}x"
        memory_growth = f"{result.larger[1] / megabytes[ours]:.1f}x"
    baselines = "; ".join(f"{name[1:-1]} {number(ms[name])}" for name in result.baselines)
    return (
        *(result.group, result.name, number(ms[ours]), peer, ratio, baselines),
        *(number(megabytes[ours]), leanest, time_growth, memory_growth),
    )


def speedups(results):
    """For each job that has peers, the ratios of its inputs."""
    raced = (result for result in results if result.peers)
    jobs = groupby(raced, lambda result: result.group)
    return {job: [result.speedup for result in own] for job, own in jobs}


def draw(results, path):
    """A line for each job, with a dot for each input and a bar at their geometric mean."""
    jobs = speedups(results)
    figure = Figure(figsize=(7, 1.2 + 0.26 * len(jobs)), layout="constrained")
    axes = figure.subplots()
    for line, ratios in enumerate(jobs.values()):
        axes.plot(ratios, [line] * len(ratios), "o", color="#3b75af", alpha=0.6, markersize=5)
        axes.plot(statistics.geometric_mean(ratios), line, "|", color="black", markersize=13)
    axes.axvline(1, color="grey", linewidth=1)
    axes.axvline(2, color="grey", linewidth=1, linestyle="--")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(jobs)), list(jobs))
    axes.set_ylim(len(jobs) - 0.4, -0.6)
    axes.grid(axis="y", alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(
        "times as fast as the fastest peer\na dot for each input, a bar at their geometric mean"
    )
    figure.savefig(path)
