"""Simulates tables and markets with known clusters or none, and clusters them, for tests and benchmarks."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from trendtui.engine.analysis import Analysis
from trendtui.engine.clustering.cluster_metrics import compute_adjusted_rand_index
from trendtui.engine.clustering.clustering_results import ModelSelectionResult
from trendtui.engine.config import AnalysisConfig, ClusteringConfig, DataSource
from trendtui.engine.dataset import Dataset
from trendtui.engine.decomposition.label_arrays import compute_contingency_matrix
from trendtui.engine.pipeline.stages import ensure_k_sweep_fitted
from trendtui.engine.preprocessing.preprocessed_data import preprocess_dataset

# The kinds of table without clusters, which `simulate_null_table` generates.
NULL_DISTRIBUTIONS = ("Gaussian", "t", "log-normal", "skewed factors")
# The marginal distributions of tables with a Gaussian copula.
SKEWED_MARGINALS = {
    "wide log-normal": scipy.stats.lognorm(1.5),
    "gamma": scipy.stats.gamma(0.7),
    "t marginals": scipy.stats.t(3),
}
# Distortions of a table without clusters, which can look like clusters.
MEASUREMENT_ARTIFACTS = ("bounded", "discrete", "zero-inflated", "missing values")
# Distortions that hide real clusters from Euclidean distance.
OBSCURING_EFFECTS = ("shared noise", "noise columns", "wide", "log-normal", "missing values")
# Forms of non-synchronous trading; see `simulate_clustered_market`.
TIMING_ARTIFACTS = ("stale", "shifted")
SESSIONS_PER_DAY = 3  # of eight hours each


def make_unclustered_analysis(dataset: Dataset, **settings: Any) -> Analysis:
    config = ClusteringConfig(**settings)
    return Analysis(AnalysisConfig(DataSource(()), config), dataset, "", preprocess_dataset(dataset, config))


def cluster_with_all_methods(dataset: Dataset, **settings: Any) -> Analysis:
    return ensure_k_sweep_fitted(make_unclustered_analysis(dataset, **settings))


def get_model_selection(analysis: Analysis) -> ModelSelectionResult:
    assert analysis.results.model_selection
    return analysis.results.model_selection


def compute_recovery_score(analysis: Analysis, true_labels: pd.Series) -> float:
    """Return the adjusted Rand index against `true_labels`. Unassigned items count as one more cluster."""
    return compute_adjusted_rand_index(
        analysis.selected_fit.labels + 1, true_labels[list(analysis.preprocessed.items)].to_numpy()
    )


def compute_core_retention(earlier: Analysis, later: Analysis) -> float:
    """Return the fraction of the core members in `earlier` that stay with most of the others from their cluster.

    A core member is an item with high confidence in its cluster.
    """
    assignment = get_model_selection(earlier).suggested
    core_labels = pd.Series(assignment.labels, earlier.preprocessed.items)[assignment.is_core]
    later_labels = pd.Series(later.selected_fit.labels, later.preprocessed.items)
    core_labels, later_labels = core_labels.align(later_labels, join="inner")
    if not len(core_labels):
        return 1.0
    counts = compute_contingency_matrix(core_labels.to_numpy(), later_labels.to_numpy())
    return float(counts.max(axis=1).sum() / len(core_labels))


def make_ratio_dataset(values: np.ndarray) -> Dataset:
    """Return a table of features from `values` (rows × columns), with generated row and column names."""
    numeric_data = pd.DataFrame(values).add_prefix("ratio_").add_prefix("firm_", axis=0)
    return Dataset("simulated table", "features", None, numeric_data, numeric_data[[]])


def make_dataset_from_log_prices(log_prices: np.ndarray) -> Dataset:
    """Return a price dataset from `log_prices` (stocks × days, in percent)."""
    dates = pd.bdate_range("2015-01-01", periods=log_prices.shape[1])
    prices = pd.DataFrame(50 * np.exp(log_prices.T / 100), dates).add_prefix("S")
    return Dataset("simulated market", "prices", prices, prices.T[[]], prices.T[[]])


def simulate_null_table(
    kind: str, row_count: int, column_count: int, factor_count: int, seed: int
) -> Dataset:
    """Return correlated columns without clusters.

    `kind` is in `NULL_DISTRIBUTIONS`, `SKEWED_MARGINALS` or `MEASUREMENT_ARTIFACTS`.
    """
    rng = np.random.default_rng(seed)
    scores = (
        rng.exponential(size=(row_count, factor_count))
        if kind == "skewed factors"
        else rng.normal(size=(row_count, factor_count))
    )
    values = scores @ rng.normal(size=(factor_count, column_count)) + rng.uniform(0.3, 1) * rng.normal(
        size=(row_count, column_count)
    )
    if kind == "t":
        values /= np.sqrt(rng.chisquare(3, (row_count, 1)) / 3)
    if kind == "log-normal":
        values = np.exp(values / values.std(axis=0))
    if kind in SKEWED_MARGINALS:
        values = SKEWED_MARGINALS[kind].ppf(scipy.special.ndtr(values / values.std(axis=0)))
    if kind == "bounded":
        values = 1 / (1 + np.exp(-1.7 * values / values.std(axis=0)))
    if kind == "discrete":
        values = np.round(values / values.std(axis=0)).clip(-2, 2)
    if kind == "zero-inflated":
        values = np.maximum(values, 0)
    if kind == "missing values":
        values[rng.random(values.shape) < 0.1] = np.nan
    return make_ratio_dataset(values)


def simulate_clustered_table(
    cluster_count: int, row_count: int, column_count: int, seed: int, separation: float = 8
) -> tuple[Dataset, pd.Series]:
    """Return clusters of unequal size in correlated noise, and their labels.

    The two nearest centers are `separation` standard deviations apart.
    """
    rng = np.random.default_rng(seed)
    labels = _sample_labels(cluster_count, row_count, rng)
    centers = rng.normal(size=(cluster_count, column_count))
    centers *= (
        separation
        / np.linalg.norm(centers[:, None] - centers, axis=2)[np.triu_indices(cluster_count, 1)].min()
    )
    noise = 0.9 * rng.normal(size=(row_count, column_count)) + 0.44 * rng.normal(size=(row_count, 1))
    dataset = make_ratio_dataset(centers[labels] + noise)
    return dataset, pd.Series(labels, dataset.items)


def simulate_obscured_clusters(
    kind: str, cluster_count: int, row_count: int, seed: int
) -> tuple[Dataset, pd.Series]:
    """Return clusters that Euclidean distance misses, and their labels. `kind` is in `OBSCURING_EFFECTS`."""
    rng = np.random.default_rng(seed)
    if kind == "noise columns":
        dataset, true_labels = simulate_clustered_table(cluster_count, row_count, 3, seed)
        return make_ratio_dataset(
            np.hstack([dataset.numeric_data, rng.normal(size=(row_count, 12))])
        ), true_labels
    column_count, factor_count = (50, 5) if kind == "wide" else (12, 2)
    dataset, true_labels = simulate_clustered_table(
        cluster_count, row_count, column_count, seed, separation=10
    )
    values = dataset.numeric_data.to_numpy() + 3 * rng.normal(size=(row_count, factor_count)) @ rng.normal(
        size=(factor_count, column_count)
    )
    if kind == "log-normal":
        values = np.exp(0.7 * values / values.std(axis=0))
    if kind == "missing values":
        values[rng.random(values.shape) < 0.03] = np.nan
    return make_ratio_dataset(values), true_labels


def simulate_clustered_market(
    cluster_count: int,
    stock_count: int,
    day_count: int,
    seed: int,
    strength: float = 0.6,
    timing: str | None = None,
) -> tuple[Dataset, pd.Series]:
    """Return prices driven by the market, one trend per cluster and noise, and the true labels.

    `strength` is the standard deviation of a cluster's trend (its factor) relative to that of the market.
    `timing` affects every second stock: "stale" trades on a fifth of the days; "shifted" closes eight hours later.
    """
    rng, session_count = np.random.default_rng(seed), SESSIONS_PER_DAY * (day_count + 1)
    labels = _sample_labels(max(cluster_count, 1), stock_count, rng)
    returns = rng.uniform(0.7, 1.3, (stock_count, 1)) * rng.normal(size=session_count) + rng.standard_t(
        8, (stock_count, session_count)
    )
    if cluster_count:
        returns += strength * rng.normal(size=(cluster_count, session_count))[labels]
    observed_sessions = np.tile(SESSIONS_PER_DAY * np.arange(day_count), (stock_count, 1))
    is_affected = np.arange(stock_count) % 2 == 1
    if timing == "shifted":
        observed_sessions[is_affected] += 1
    if timing == "stale":
        observed_sessions[is_affected] = np.maximum.accumulate(
            observed_sessions * (rng.random(observed_sessions.shape) < 0.2), axis=1
        )[is_affected]
    dataset = make_dataset_from_log_prices(
        np.take_along_axis(returns.cumsum(axis=1), observed_sessions, axis=1) / np.sqrt(SESSIONS_PER_DAY)
    )
    return dataset, pd.Series(labels, dataset.items)


def _sample_labels(cluster_count: int, item_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return shuffled labels, with the largest cluster up to twice the size of the smallest."""
    edges = np.cumsum(rng.uniform(1, 2, cluster_count))
    return rng.permutation(np.searchsorted(edges / edges[-1], (np.arange(item_count) + 0.5) / item_count))
