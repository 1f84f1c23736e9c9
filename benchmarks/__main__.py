"""Times trendtui against its peers, and prints a Markdown table for each suite."""

import argparse
import math
from importlib import import_module
from pathlib import Path

from .processes import compile_bytecode
from .timing import BenchmarkResult

SUITES = (
    "jobs",
    "solvers",
    "explanation",
    "loading",
    "portfolios",
    "tracking",
    "interface",
    "grid",
    "stepping",
    "scaling",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all by default"
    )
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="the real panels; without it they are simulated"
    )
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"unknown suite {min(unknown)!r}; choose from {', '.join(SUITES)}")
    compile_bytecode(Path(__file__).parents[1])
    for suite in args.suites or SUITES:
        print(
            f"\n## {suite}\n\n| Work | Ours | Peer | Its time | Speed ratio | Target | Note |\n|{'---|' * 7}"
        )
        for result in import_module(f"benchmarks.{suite}").run_benchmarks(args.data and args.data.resolve()):
            print(f"| {' | '.join(_format_cells(result))} |", flush=True)


def _format_cells(result: BenchmarkResult) -> list[str]:
    if math.isnan(result.peer_seconds):
        return [result.workload, _format_duration(result.seconds), result.peer, "", "", "", result.note]
    target = ""
    if result.target_speedup is not None:
        target = f"{result.target_speedup:.2g}×"
        if result.speedup < result.target_speedup:
            target += ", **missed**"
    return [
        result.workload,
        _format_duration(result.seconds),
        result.peer,
        _format_duration(result.peer_seconds),
        f"{result.speedup:.3g}×",
        target,
        result.note,
    ]


def _format_duration(seconds: float) -> str:
    return f"{1000 * seconds:.0f} ms" if seconds < 0.9995 else f"{seconds:.1f} s"


if __name__ == "__main__":
    main()
