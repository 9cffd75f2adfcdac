"""Time everything that users call, beside its peers. Print one table, and draw one chart.

Run it as `make benchmark`, or as `python -m examples.benchmarks.suite` once the peers are there.
"""

import argparse
import re
import statistics

import torch

from examples.benchmarks.suite import converting, estimating, report, routing, sweeping
from examples.benchmarks.suite.measuring import measure
from examples.benchmarks.timing import print_header, print_row

CASES = [*sweeping.CASES, *converting.CASES, *routing.CASES, *estimating.CASES]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression for 'job: input'")
    parser.add_argument("--chart", default="benchmark.svg", help="an SVG or PNG file to write")
    parser.add_argument("--seed", type=int, default=0, help="draws the layers' workloads")
    parser.add_argument("--seconds", type=float, default=0.4, help="per contender and input")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--no-growth", action="store_true", help="skip the tenfold inputs")
    args = parser.parse_args(arguments)
    cases = [case for case in CASES if re.search(args.only, f"{case.group}: {case.name}")]
    if not cases:
        parser.error(f"No job matches. They are {'; '.join(sorted({c.group for c in CASES}))}.")
    torch.set_num_threads(args.threads)
    print_header(*report.HEADER)
    results = []
    for case in cases:
        results.append(measure(case, args.seed, args.seconds, not args.no_growth))
        print_row(*report.row(results[-1]))
    print()
    for job, ratios in report.speedups(results).items():
        mean = statistics.geometric_mean(ratios)
        print(f"- {job}: {mean:.1f}x in the geometric mean, at least {min(ratios):.1f}x")
    report.draw(results, args.chart)


if __name__ == "__main__":
    main()
