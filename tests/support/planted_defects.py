"""Simulates tables of client accounts with known defects, and scores their clusters, for tests and benchmarks.

A *book* is such a table, with one row per account. A *defect* is a minority class, such as accounts with very high
fees, which clustering should recover.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.synthetic_clusters import make_ratio_dataset, make_unclustered_analysis
from trendtui.engine.config import DataSource
from trendtui.engine.dataset import Dataset
from trendtui.engine.io.source_loader import read_dataset
from trendtui.engine.pipeline.stages import ensure_clustered

HEALTHY = "none"  # the class of an account without a defect
BOOK_ROW_COUNTS = (300, 600, 1_500, 5_000)


def compute_defect_f1(labels: np.ndarray, classes: np.ndarray) -> float:
    """Return the mean F1 over the defects. A cluster predicts its most frequent class, and label -1 predicts none."""
    predicted = np.full(len(labels), HEALTHY, object)
    for label in np.unique(labels[labels >= 0]):
        predicted[labels == label] = pd.Series(classes[labels == label]).mode()[0]
    scores = [
        2
        * np.sum((predicted == defect) & (classes == defect))
        / (np.sum(predicted == defect) + np.sum(classes == defect))
        for defect in sorted(set(classes) - {HEALTHY})
    ]
    return float(np.mean(scores))


def score_default_clustering(dataset: Dataset, classes: pd.Series) -> float:
    """Return `compute_defect_f1` of the clusters that default settings suggest. `classes` is indexed by item."""
    analysis = ensure_clustered(make_unclustered_analysis(dataset))
    return compute_defect_f1(
        analysis.selected_fit.labels, classes[list(analysis.preprocessed.items)].to_numpy()
    )


def load_account_metrics(data_directory: Path) -> tuple[Dataset, pd.Series]:
    """Return the simulated book in `data_directory`/accounts, and the class of each account."""
    dataset = read_dataset(DataSource((str(data_directory / "accounts" / "metrics.csv"),)))
    return dataset, pd.read_csv(data_directory / "accounts" / "defects.csv", index_col="account")["defect"]


def simulate_shifted_book(row_count: int, seed: int) -> tuple[Dataset, pd.Series]:
    """Return 5 to 12 correlated columns, most of them skewed, and the class of each row.

    Each of 1 to 4 defects shifts one or two columns by 6 to 12 standard deviations, before the skew is applied.
    """
    rng = np.random.default_rng(seed)
    column_count = rng.integers(5, 13)
    scores = rng.normal(size=(row_count, 2)) @ rng.normal(0, 0.5, (2, column_count))
    scores += rng.normal(size=scores.shape)
    scores /= scores.std(axis=0)
    log_sigmas = rng.choice([0, 0.15, 0.3, 0.5], column_count)  # log-normal sigmas; 0 is Gaussian
    classes = _sample_classes(rng.integers(1, 5), row_count, rng)
    for defect, column in zip(sorted(set(classes) - {HEALTHY}), rng.permutation(column_count), strict=False):
        is_member = classes == defect
        for shifted_column in {column, rng.integers(column_count) if rng.random() < 0.5 else column}:
            sign = 1 if log_sigmas[shifted_column] else rng.choice([-1, 1])
            scores[is_member, shifted_column] *= rng.uniform(0.7, 1.5)
            scores[is_member, shifted_column] += sign * rng.uniform(6, 12)
    values = np.where(log_sigmas > 0, np.exp(log_sigmas * scores), scores)
    return _build_book(values, classes, rng)


def simulate_account_book(row_count: int, seed: int) -> tuple[Dataset, pd.Series]:
    """Return eight rounded account metrics with gamma, log-normal and Student t distributions, and each row's class.

    Each of 2 to 5 defects replaces one metric. Fees, cash and turnover also reduce the excess return, and
    concentration and a wrong allocation raise the tracking error.
    """
    rng = np.random.default_rng(seed)
    classes = _sample_classes(rng.integers(2, 6), row_count, rng)
    healthy_and_defective_values = [
        (rng.normal(85, 14, row_count), rng.uniform(200, 350) * rng.lognormal(0, 0.12, row_count)),
        (rng.gamma(3, 1, row_count), rng.uniform(18, 30) + rng.uniform(0, 30, row_count)),
        (rng.lognormal(3.2, 0.45, row_count), rng.uniform(250, 600) * rng.lognormal(0, 0.3, row_count)),
        (rng.gamma(2, 1, row_count), rng.uniform(15, 25) + rng.exponential(12, row_count)),
        (3 * rng.standard_t(6, row_count), rng.choice([-1, 1]) * rng.normal(40, 7, row_count)),
    ]
    fee, cash, turnover, top_holding, allocation_gap = (
        np.where(classes == f"defect_{index}", defective, healthy)
        for index, (healthy, defective) in zip(rng.permutation(5), healthy_and_defective_values, strict=True)
    )
    tracking_error = np.hypot(rng.lognormal(0, 0.3, row_count), 0.1 * np.hypot(top_holding, allocation_gap))
    excess_return = tracking_error * rng.normal(size=row_count) - fee / 100 - cash / 20 - turnover / 300
    account_size = rng.lognormal(6, 1, row_count)
    values = np.column_stack(
        [fee, cash, turnover, top_holding, allocation_gap, tracking_error, excess_return, account_size]
    )
    return _build_book(values.round(2), classes, rng)


def _sample_classes(defect_count: int, row_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the class of each row. A defect has 2% to 15% of the rows, log-uniformly."""
    sizes = np.ceil(row_count * np.exp(rng.uniform(np.log(0.02), np.log(0.15), defect_count))).astype(int)
    names = [*(f"defect_{index}" for index in range(defect_count)), HEALTHY]
    return rng.permutation(np.repeat(names, [*sizes, row_count - sizes.sum()]))


def _build_book(
    values: np.ndarray, classes: np.ndarray, rng: np.random.Generator
) -> tuple[Dataset, pd.Series]:
    """Return the dataset and its classes. In half of the books, 0.5% of the rows have a value 100 times too large."""
    error_count = rng.integers(2) * round(0.005 * len(values))
    values[rng.choice(len(values), error_count), rng.choice(values.shape[1], error_count)] *= 100
    dataset = make_ratio_dataset(values)
    return dataset, pd.Series(classes, dataset.items)
