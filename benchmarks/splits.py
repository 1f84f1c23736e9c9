"""Measures how many injected stock splits, and how many real moves, are removed from prices or named in a warning.

Run as `python -m benchmarks.splits DIR`, where DIR contains the real panels.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tests.support.injected_splits import measure_split_detection, resample_prices
from trendtui.engine.config import DataSource
from trendtui.engine.dataset import Dataset
from trendtui.engine.io.source_loader import read_dataset
from trendtui.engine.preprocessing.panel import build_panel

from .datasets import find_prices_file

SPLIT_RATIOS = (0.1, 0.5, 1.5, 2, 2, 2, 2, 3, 4, 5, 10)
SEED_COUNT = 20
RESAMPLING_FREQUENCIES = {"weekly": "W-FRI", "monthly": "ME"}
CRASH_TICKERS = {"us_large": ("KERX", "GTXI", "TRIB", "GCO"), "paper28": ("ABIO",)}


def generate_detection_lines(title: str, dataset: Dataset) -> Iterator[str]:
    splits, other_jump_counts = measure_split_detection(dataset, SPLIT_RATIOS, SEED_COUNT)
    yield f"\n## sp500, {title}: {len(splits):,} splits, {splits.named.mean():.1%} named"
    rates = splits.groupby("ratio").agg(
        injected=("removed", "size"), removed=("removed", "mean"), named=("named", "mean")
    )
    yield rates.round(3).to_string()
    other_splits = splits[splits.ratio != 1.5]
    yield f"Other than 3:2: {other_splits.removed.mean():.1%} removed, {other_splits.named.mean():.1%} named"
    yield f"Other jumps in {SEED_COUNT} runs: {dict(other_jump_counts)}"
    yield f"Without injected splits: {dict(Counter(jump.kind for jump in build_panel(dataset).jumps))}"


def generate_report_lines(data_directory: Path) -> Iterator[str]:
    datasets = {
        name: read_dataset(DataSource((str(find_prices_file(name, data_directory)),)))
        for name in ("sp500", *CRASH_TICKERS)
    }
    yield from generate_detection_lines("daily", datasets["sp500"])
    for title, frequency in RESAMPLING_FREQUENCIES.items():
        yield from generate_detection_lines(title, resample_prices(datasets["sp500"], frequency))
    for name, dataset in datasets.items():
        jumps = build_panel(dataset).jumps
        removed_crashes = [
            jump.describe() for jump in jumps if jump.is_removed and jump.item in CRASH_TICKERS.get(name, ())
        ]
        kind_counts = dict(Counter(jump.kind for jump in jumps))
        yield f"{name}, unmodified: {kind_counts}; known crashes removed: {removed_crashes}"


if __name__ == "__main__":
    print(*generate_report_lines(Path(sys.argv[1])), sep="\n")
