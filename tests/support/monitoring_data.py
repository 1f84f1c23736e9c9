"""Simulates tables and markets with known clusters, new items, moves and outliers, for tests and benchmarks."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trendtui.engine.analysis import Analysis
from trendtui.engine.config import DEFAULT_CONFIG, apply_options
from trendtui.engine.dataset import Dataset
from trendtui.engine.monitoring.monitoring_results import PeriodComparison
from trendtui.engine.pipeline.comparison import compare_analyses
from trendtui.engine.pipeline.loader import create_analysis
from trendtui.engine.pipeline.stages import ensure_clustered


def make_feature_dataset(values, items=None, name="table") -> Dataset:
    """Return a feature dataset from `values` (items × columns)."""
    items = pd.Index([f"F{row}" for row in range(len(values))] if items is None else items, dtype="str")
    numeric_data = pd.DataFrame(values, items, [f"x{column}" for column in range(values.shape[1])])
    return Dataset(name, "features", None, numeric_data, pd.DataFrame(index=items))


def make_dataset_from_returns(returns, items=None, start="2020-01-01", name="prices") -> Dataset:
    """Return a dataset of daily prices from log `returns` (stocks × days)."""
    items = pd.Index([f"S{row}" for row in range(len(returns))] if items is None else items, dtype="str")
    series = pd.DataFrame(
        50 * np.exp(returns.cumsum(axis=1)).T, pd.bdate_range(start, periods=returns.shape[1]), items
    )
    return Dataset(name, "prices", series, pd.DataFrame(index=items), pd.DataFrame(index=items))


def make_analysis(dataset, **options) -> Analysis:
    """Return an unclustered analysis of `dataset`. The keywords are option names, as on the command line."""
    return create_analysis(dataset, apply_options(DEFAULT_CONFIG, options))


def make_clustered_analysis(dataset, **options) -> Analysis:
    return ensure_clustered(make_analysis(dataset, **options))


def run_comparison(earlier, later, refit=False) -> PeriodComparison:
    """Return the comparison of two analyses. With `refit`, `later` is clustered again instead of predicted."""
    return compare_analyses(earlier, replace(later, config=replace(later.config, refit=refit)))[1]


def match_true_labels(predicted_labels, true_labels):
    """Return the most frequent predicted label of each true cluster."""
    return np.array(
        [
            pd.Series(predicted_labels[true_labels == label]).mode()[0]
            for label in range(true_labels.max() + 1)
        ]
    )


@dataclass(frozen=True)
class MixtureGenerator:
    """A mixture of k + 1 clusters with correlated noise. Cluster k is reserved for out-of-distribution rows."""

    centers: np.ndarray
    mixing_matrix: np.ndarray
    distribution: str  # "normal", "heavy" (Student's t) or "skewed" (log-normal, with missing values)

    @classmethod
    def from_random(cls, k, column_count, distribution, rng, separation=8.0) -> "MixtureGenerator":
        """Create a mixture whose two nearest centers are `separation` standard deviations apart."""
        centers = rng.normal(size=(k + 1, column_count))
        distances = np.linalg.norm(centers[:, None] - centers, axis=2)
        mixing = np.eye(column_count) + 0.4 * rng.normal(size=(column_count, column_count)) / np.sqrt(
            column_count
        )
        return cls(
            centers * separation / distances[distances > 0].min(),
            mixing / np.linalg.norm(mixing, axis=0),
            distribution,
        )

    def sample_rows(self, labels, rng):
        """Return one random row from the cluster of each of `labels`, as rows × columns."""
        size = (len(labels), len(self.mixing_matrix))
        noise = (
            rng.standard_t(5, size) * np.sqrt(3 / 5)
            if self.distribution == "heavy"
            else rng.normal(size=size)
        )
        values = self.centers[labels] + noise @ self.mixing_matrix
        if self.distribution == "skewed":
            return np.where(rng.random(size) < 0.03, np.nan, np.exp(values / 3))
        return values


@dataclass(frozen=True)
class ReturnGenerator:
    """A factor model of daily returns: the market, and k + 1 trends (cluster factors).

    The last trend is reserved for out-of-distribution stocks. Label -1 has no trend.
    """

    market_returns: np.ndarray
    trend_returns: np.ndarray

    @classmethod
    def from_random(cls, k, day_count, rng, strength=0.6) -> "ReturnGenerator":
        """Create Student-t factor returns. `strength` is a trend's standard deviation relative to a stock's noise."""
        shocks = rng.standard_t(5, (k + 2, day_count)) * np.sqrt(3 / 5)
        return cls(0.8 * shocks[0], np.vstack([strength * shocks[1:], np.zeros(day_count)]))

    def sample_returns(self, labels, rng):
        """Return the daily log returns of one stock for each of `labels`, as stocks × days."""
        beta, trend_loading = rng.uniform(0.7, 1.3, (2, len(labels), 1))
        noise = rng.standard_t(5, (len(labels), len(self.market_returns))) * np.sqrt(3 / 5)
        return 0.011 * (beta * self.market_returns + trend_loading * self.trend_returns[labels] + noise)


def perturb_labels(labels, fraction, rng):
    """Return `labels` with a `fraction` of them changed, and a mask of the changed ones."""
    is_moved = rng.permutation(len(labels)) < fraction * len(labels)
    cluster_count = labels.max() + 1
    return np.where(
        is_moved, (labels + rng.integers(1, cluster_count, len(labels))) % cluster_count, labels
    ), is_moved


def inject_outliers(dataset, labels, kind, outlier_count, rng):
    """Return `dataset` with `outlier_count` rows turned into outliers, and a mask of those rows.

    The `kind` "mixed profile" copies half of the columns from another cluster. Any other sets one extreme value.
    """
    original = dataset.numeric_data.to_numpy()
    values, column_count = original.copy(), original.shape[1]
    lower_quartile, median, upper_quartile = np.nanquantile(original, [0.25, 0.5, 0.75], axis=0)
    rows = rng.choice(np.flatnonzero(labels >= 0), outlier_count, replace=False)
    for row in rows:
        column = rng.choice(np.flatnonzero(upper_quartile > lower_quartile))
        if kind == "mixed profile":
            donor_row = rng.choice(np.flatnonzero((labels != labels[row]) & (labels >= 0)))
            is_copied = rng.permutation(column_count) < column_count // 2
            values[row, is_copied] = original[donor_row, is_copied]
        else:
            values[row, column] = (
                median[column] + rng.choice([-50, 50]) * (upper_quartile - lower_quartile)[column]
            )
    numeric_data = pd.DataFrame(values, dataset.numeric_data.index, dataset.numeric_data.columns)
    return replace(dataset, numeric_data=numeric_data), np.isin(np.arange(len(values)), rows)
