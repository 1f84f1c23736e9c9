"""Measures the agreement of suggested clusters with known classes: `python -m benchmarks.tables DIR`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.labeled_tables import score_labeled_tables
from tests.support.planted_defects import (
    BOOK_ROW_COUNTS,
    load_account_metrics,
    score_default_clustering,
    simulate_account_book,
    simulate_shifted_book,
)

BOOK_SEEDS = range(1_000, 1_024)  # distinct from the seeds on which the method was developed


def print_labeled_table_scores(data_directory: Path) -> None:
    scores = pd.DataFrame.from_dict(
        score_labeled_tables(data_directory), orient="index", columns=["agreement", "k", "verdict"]
    )
    print(scores.round(2).to_string(), f"\nmean {scores['agreement'].mean():.3f}")
    subsample_means = [
        np.mean([rand_index for rand_index, _, _ in score_labeled_tables(data_directory, 0.8, seed).values()])
        for seed in range(5)
    ]
    print(
        f"on five random four fifths of the rows: mean {np.mean(subsample_means):.3f}, "
        f"lowest {min(subsample_means):.3f}"
    )


def print_defect_scores(data_directory: Path) -> None:
    """Print how well clustering recovers minority classes (defects) in simulated tables of accounts (books)."""
    print("\nMean F1 over the planted defects")
    print(f"accounts/metrics.csv: {score_default_clustering(*load_account_metrics(data_directory)):.3f}")
    row_counts = np.resize(BOOK_ROW_COUNTS, len(BOOK_SEEDS))
    for simulate_book in (simulate_shifted_book, simulate_account_book):
        books = map(simulate_book, row_counts, BOOK_SEEDS)
        scores = pd.Series([score_default_clustering(*book) for book in books], row_counts)
        print(
            f"{simulate_book.__name__}: mean {scores.mean():.3f}, lowest {scores.min():.2f}; "
            f"by row count {scores.groupby(level=0).mean().round(2).to_dict()}"
        )


def main() -> None:
    data_directory = Path(sys.argv[1])
    print_labeled_table_scores(data_directory)
    print_defect_scores(data_directory)


if __name__ == "__main__":
    main()
