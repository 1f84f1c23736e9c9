"""Data with known changes over time, for the tests and the benchmark of the timeline."""

from dataclasses import replace

import numpy as np
import pandas as pd


def replace_log_returns(dataset, log_returns):
    """Return `dataset` with the same first prices, followed by `log_returns` (days × stocks)."""
    series = dataset.series
    growth = np.exp(np.insert(log_returns, 0, 0, axis=0).cumsum(axis=0))
    return replace(dataset, series=series * 0 + series.bfill().iloc[0].to_numpy() * growth)


def compute_log_returns(dataset):
    return np.nan_to_num(np.diff(np.log(dataset.series.ffill().to_numpy()), axis=0))


def shuffle_weeks(dataset, rng):
    """Return `dataset` with its returns permuted in blocks of five days, so that no period is special."""
    returns = compute_log_returns(dataset)
    week_indices = np.arange(len(returns)) // 5
    day_order = np.argsort(rng.permutation(week_indices[-1] + 1)[week_indices], kind="stable")
    return replace_log_returns(dataset, returns[day_order])


def plant_emerging_trend(dataset, items, day_count, variance_fraction, rng):
    """Add one factor to the last `day_count` returns of `items`, which then explains `variance_fraction` of each."""
    returns, columns = compute_log_returns(dataset), dataset.series.columns.get_indexer(items)
    scales = returns[-day_count:, columns].std(axis=0) * np.sqrt(variance_fraction / (1 - variance_fraction))
    returns[-day_count:, columns] += rng.normal(size=(day_count, 1)) * scales
    return replace_log_returns(dataset, returns)


def make_dated_table(rng, item_count=90, quarter_count=4):
    """Return the rows of three distinct groups of firms, and each firm's true group by quarter.

    Five more firms of group 0 move to group 1 each quarter. The last firm enters in the second quarter.
    """
    items = [f"F{index:02}" for index in range(item_count)]
    dates = pd.date_range("2023-03-31", periods=quarter_count, freq="QE")
    true_labels = pd.DataFrame(np.tile(np.arange(item_count) % 3, (quarter_count, 1)).T, items, dates)
    frames = []
    for index, day in enumerate(dates):
        true_labels.iloc[: 15 * index : 3, index] = 1
        values = 8 * np.eye(3)[true_labels[day]] + rng.uniform(-1, 1, (item_count, 3))
        frame = pd.DataFrame(values.round(3), columns=["margin", "leverage", "liquidity"])
        frames.append(frame.assign(ticker=items, date=day.date()).iloc[: item_count - (index == 0)])
    return pd.concat(frames)[["ticker", "date", "margin", "leverage", "liquidity"]], true_labels
