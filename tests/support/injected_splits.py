"""Injects stock splits into adjusted prices, and scores their detection, for tests and benchmarks.

A split of ratio r multiplies the earlier prices by r, which looks like a fall unless preprocessing removes it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from trendtui.engine.dataset import Dataset
from trendtui.engine.preprocessing.panel import build_panel

ANNUAL_SPLIT_RATE = 0.03  # the probability per stock and year


def resample_prices(dataset: Dataset, frequency: str) -> Dataset:
    """Return `dataset` with the last price of each period of the pandas `frequency`, such as "ME"."""
    assert dataset.series is not None
    return replace(dataset, series=dataset.series.resample(frequency).last(), volume=None)


def inject_splits(
    dataset: Dataset, ratios: Sequence[float], seed: int
) -> tuple[Dataset, dict[tuple[str, date], float]]:
    """Return a copy of the adjusted prices with random splits injected, and each split's ratio by (item, date)."""
    assert dataset.series is not None
    rng, prices, dates = np.random.default_rng(seed), dataset.series.to_numpy(copy=True), dataset.series.index
    injected_splits, year_count = {}, round((dates[-1] - dates[0]).days / 365)
    for column in np.nonzero(rng.random((prices.shape[1], year_count)) < ANNUAL_SPLIT_RATE)[0]:
        row, ratio = rng.integers(1, len(dates)), float(rng.choice(ratios))
        prices[:row, column] *= ratio
        injected_splits[dataset.items[column], dates[row].date()] = ratio
    series = pd.DataFrame(prices.round(2), dates, dataset.series.columns)
    return replace(dataset, series=series, is_adjusted=False), injected_splits


def measure_split_detection(
    dataset: Dataset, ratios: Sequence[float], seed_count: int
) -> tuple[pd.DataFrame, Counter[str]]:
    """Return a row per injected split, and the number of other detected price jumps by `Jump.kind`.

    The columns are `ratio`, `removed` (from the returns) and `named` (listed in a warning, as removed or as uncertain).
    """
    rows = []
    other_jump_counts: Counter[str] = Counter()
    for seed in range(seed_count):
        unadjusted, injected_splits = inject_splits(dataset, ratios, seed)
        jumps = {(jump.item, jump.date): jump for jump in build_panel(unadjusted).jumps}
        rows += [
            (ratio, key in jumps and jumps[key].is_removed, key in jumps and jumps[key].kind != "real")
            for key, ratio in injected_splits.items()
        ]
        other_jump_counts.update(jump.kind for key, jump in jumps.items() if key not in injected_splits)
    return pd.DataFrame(rows, columns=["ratio", "removed", "named"]), other_jump_counts
