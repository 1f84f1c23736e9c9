"""Measures how often the review's intervals cover the true frequency: `python -m benchmarks.review DIR`.

Each simulated account has a planted defect or none, which stands in for the reviewer's decision.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import trendtui

SAMPLE_SIZES = (20, 60, 150)
SEED_COUNT = 200


def score_intervals(study: trendtui.Study, defects: pd.Series, sample_size: int) -> pd.DataFrame:
    """Return a row per seed and defect that the sample contains: whether its interval covers, its width and error."""
    true_fractions, rows = defects.value_counts(normalize=True), []
    decided_study = study.review(decisions=defects).study
    for seed in range(SEED_COUNT):
        estimates = decided_study.review(sample=sample_size, seed=seed).estimates
        for defect, (fraction, low, high) in estimates.iterrows():
            truth = true_fractions[defect]
            rows.append((defect, low - 1e-9 <= truth <= high + 1e-9, high - low, fraction - truth))
    return pd.DataFrame(rows, columns=["defect", "is_covered", "width", "error"])


def main() -> None:
    directory = Path(sys.argv[1]) / "accounts"
    all_defects = pd.read_csv(directory / "defects.csv", index_col="account")["defect"]
    for title, options in (
        ("default groups", {}),
        ("two groups", {"k": 2}),
        ("lagging", {"where": "excess_return < 0"}),
    ):
        study = trendtui.analyze(directory / "metrics.csv", **options)
        for sample_size in SAMPLE_SIZES:
            scores = score_intervals(study, all_defects[study.labels.index], sample_size)
            print(
                f"{title}, sample {sample_size}: coverage {scores['is_covered'].mean():.1%}, "
                f"lowest of a defect {scores.groupby('defect')['is_covered'].mean().min():.1%}; "
                f"mean width {scores['width'].mean():.1%}; RMS error {np.sqrt((scores['error'] ** 2).mean()):.1%}"
            )


if __name__ == "__main__":
    main()
