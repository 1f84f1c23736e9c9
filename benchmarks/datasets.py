"""Provides the benchmarks' data: real if a data directory is given, otherwise simulated."""

from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.simulated_market import simulate_labeled_market
from trendtui.engine.config import DataSource
from trendtui.engine.io.source_loader import read_dataset
from trendtui.engine.preprocessing.panel import build_panel
from trendtui.engine.preprocessing.transforms import transform_prices

# The (stocks, days) of each real price dataset, for simulating one of the same size.
PANEL_SHAPES = {"paper28": (28, 2518), "sp500": (443, 2518), "us_large": (2459, 2525)}


def find_prices_file(name: str, data_directory: Path | None) -> Path | None:
    """Return the price file of the dataset `name` in `data_directory`, or None if there is none."""
    return next((data_directory / name).glob("prices.csv*"), None) if data_directory else None


def load_matrix(name: str, transform: str, data_directory: Path | None) -> tuple[str, np.ndarray]:
    """Return a title and the transformed price matrix (stocks × days) of the dataset `name`."""
    path = find_prices_file(name, data_directory)
    dataset = (
        read_dataset(DataSource((str(path),)))
        if path
        else simulate_labeled_market(*PANEL_SHAPES[name], seed=11).dataset
    )
    values = np.ascontiguousarray(transform_prices(build_panel(dataset, repair=name != "paper28"), transform))
    return f"{name if path else 'simulated'} {len(values):,}, {transform}", values


def write_simulated_market(output_directory: Path, stock_count: int, day_count: int) -> list[str]:
    """Write a simulated market, and return the command-line arguments that open it."""
    import pyarrow
    import pyarrow.csv

    dataset = simulate_labeled_market(stock_count, day_count, seed=11).dataset
    assert dataset.series is not None
    prices_path = output_directory / f"prices{stock_count}.csv"
    info_path = output_directory / f"info{stock_count}.csv"
    frame = dataset.series.round(4).set_axis(dataset.series.index.astype(str)).reset_index(names="date")
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(frame), prices_path)
    dataset.text_data.join(dataset.numeric_data).to_csv(info_path, index_label="ticker")
    return [str(prices_path), "--info", str(info_path)]


def write_simulated_table(
    output_directory: Path, row_count: int, feature_count: int, cluster_count: int = 6
) -> str:
    """Write clustered ratios with correlated, skewed noise, and return the path.

    A table with a larger `row_count` starts with the rows of a smaller one.
    """
    model_rng, label_rng, noise_rng = np.random.default_rng(12).spawn(3)
    centers = 1.2 * model_rng.normal(size=(cluster_count, feature_count))
    mixing = model_rng.normal(size=(feature_count, feature_count))
    mixing_matrix = np.eye(feature_count) + 0.5 * mixing / np.sqrt(feature_count)
    labels = label_rng.integers(cluster_count, size=row_count)
    scores = centers[labels] + noise_rng.normal(size=(row_count, feature_count)) @ mixing_matrix
    values = np.where(np.arange(feature_count) % 3 == 0, np.exp(0.5 * scores), scores)
    names = pd.Index([f"AC{row:06}" for row in range(row_count)], name="account")
    path = output_directory / f"ratios{row_count}.csv"
    pd.DataFrame(values.round(4), names).add_prefix("ratio_").to_csv(path)
    return str(path)
