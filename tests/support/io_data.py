"""Small synthetic datasets for the reader tests, with helpers to write, load and compare them."""

import numpy as np
import pandas as pd

from trendtui.engine.config import DataSource, InMemoryInput, ReadOptions
from trendtui.engine.dataset import Dataset
from trendtui.engine.io.source_loader import read_dataset


def make_prices(items=("ALDA", "BRIX", "CORV", "DUNO"), day_count=60, start="2023-01-02", seed=0):
    """Return random-walk prices, as business days × `items`."""
    log_returns = np.random.default_rng(seed).normal(0, 0.012, (day_count, len(items)))
    prices = np.resize([42, 1860, 8.5, 155], len(items)) * np.exp(log_returns.cumsum(axis=0))
    return pd.DataFrame(prices.round(2), pd.bdate_range(start, periods=day_count, name="Date"), list(items))


def make_ratios(firm_count=40):
    """Return four financial ratios, as firms × features."""
    rng = np.random.default_rng(1)
    distributions = {"pe": (18, 12), "roe": (0.1, 0.12), "debt_to_equity": (1.5, 0.4), "cash": (2500, 600)}
    frame = pd.DataFrame(
        {name: rng.normal(*mean_and_std, firm_count).round(4) for name, mean_and_std in distributions.items()}
    )
    return frame.set_axis(pd.Index([f"F{number:03}" for number in range(firm_count)], name="ticker"))


PRICES, RATIOS = make_prices(), make_ratios()
LONG_PRICES = PRICES.rename_axis(columns="ticker").stack().rename("close").reset_index()
SECTORS = np.resize(["Energy", "Health Care", "Utilities"], len(RATIOS))


def load_files(*paths, info=None, **options):
    """Return the `Dataset` that is read from `paths`. The keywords are fields of `ReadOptions`."""
    inputs = tuple(path if isinstance(path, InMemoryInput) else str(path) for path in paths)
    return read_dataset(DataSource(inputs, info, ReadOptions(**options)))


def write_file(directory, content, name="data.csv"):
    path = directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def join_diagnostics(result, *categories):
    """Return the text of `result.diagnostics`, restricted to `categories` if any are given."""
    return "\n".join(
        line
        for diagnostic in result.diagnostics
        if not categories or diagnostic.category in categories
        for line in (diagnostic.message, *diagnostic.details)
    )


def assert_series_equal(dataset, expected=PRICES, kind="prices", atol=1e-9):
    """Assert that `dataset` holds the time series `expected` (dates × items), in any order of items."""
    assert dataset.kind == kind
    assert sorted(dataset.items) == sorted(expected.columns)
    assert list(dataset.series.index) == list(expected.index)
    np.testing.assert_allclose(dataset.series[expected.columns], expected, atol=atol)


def assert_features_equal(dataset, expected=RATIOS):
    assert dataset.kind == "features"
    assert dataset.items == tuple(expected.index)
    assert list(dataset.numeric_data.columns) == list(expected.columns)
    np.testing.assert_allclose(dataset.numeric_data, expected, atol=1e-9)


def make_series_dataset(series, kind="prices"):
    """Return a `Dataset` of `series` (dates × items) without any descriptive columns."""
    empty = pd.DataFrame(index=series.columns)
    return Dataset("test", kind, series, empty, empty)
