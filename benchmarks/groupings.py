"""Measures cluster recovery, stability and the validation's false positives: `python -m benchmarks.groupings`.

A *null* table or market has no clusters, so any validation level other than "none" is a false positive.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tests.support.synthetic_clusters import (
    MEASUREMENT_ARTIFACTS,
    NULL_DISTRIBUTIONS,
    OBSCURING_EFFECTS,
    SKEWED_MARGINALS,
    TIMING_ARTIFACTS,
    compute_core_retention,
    compute_recovery_score,
    get_model_selection,
    make_unclustered_analysis,
    simulate_clustered_market,
    simulate_clustered_table,
    simulate_null_table,
    simulate_obscured_clusters,
)
from trendtui.engine.analysis import Analysis
from trendtui.engine.config import ClusteringConfig, DataSource, PortfolioConfig
from trendtui.engine.dataset import Dataset
from trendtui.engine.io.source_loader import read_dataset
from trendtui.engine.monitoring import find_movers
from trendtui.engine.pipeline.stages import ensure_clustered
from trendtui.engine.portfolio.walk_forward import PORTFOLIO_DISPLAY_NAMES, run_walk_forward

TRUE_CLUSTER_COUNTS = range(2, 21)
MIN_RECOVERY_SCORE = 0.95  # the adjusted Rand index at which the true clusters count as recovered
PANEL_PATHS = (
    "paper28/prices.csv",
    "sp500/prices.csv.gz",
    "sp500/prices_ragged.csv.gz",
    "us_large/prices.csv.gz",
)


def cluster_dataset(dataset: Dataset, **settings: Any) -> Analysis:
    """Return an analysis with only the suggested clustering, without sweeping the other methods."""
    return ensure_clustered(make_unclustered_analysis(dataset, **settings))


def _count_validation_levels(analyses: Iterable[Analysis]) -> dict[str, int]:
    return dict(Counter(get_model_selection(analysis).validation_level for analysis in analyses))


def print_null_table_results() -> None:
    print("\nSimulated clouds of 200 to 5,000 rows, 4 to 30 columns and 1 to 5 factors")
    for kind in (*NULL_DISTRIBUTIONS, *SKEWED_MARGINALS, *MEASUREMENT_ARTIFACTS):
        shapes = enumerate(
            (row_count, factor_count)
            for row_count in (200, 500, 1_000, 2_000, 5_000)
            for factor_count in range(1, 6)
        )
        datasets = (
            simulate_null_table(kind, row_count, (4, 8, 12, 30)[seed % 4], factor_count, seed)
            for seed, (row_count, factor_count) in shapes
        )
        print(f"{kind}: {_count_validation_levels(map(cluster_dataset, datasets))}")


def print_null_market_results() -> None:
    print("\nSimulated markets without groups")
    for stock_count, day_count in ((8, 300), (28, 60), (150, 756)):
        markets = (simulate_clustered_market(0, stock_count, day_count, seed)[0] for seed in range(10))
        print(f"{stock_count} × {day_count}: {_count_validation_levels(map(cluster_dataset, markets))}")
    for timing in TIMING_ARTIFACTS:
        analyses = [
            cluster_dataset(simulate_clustered_market(0, 100, 756, seed, timing=timing)[0])
            for seed in range(10)
        ]
        reasons = (" ".join(get_model_selection(analysis).reasons) for analysis in analyses)
        diagnosed_count = sum("Stale prices" in text or "hours apart" in text for text in reasons)
        print(f"{timing}: {_count_validation_levels(analyses)}; cause named in {diagnosed_count}")
    clustered_analyses = [
        cluster_dataset(simulate_clustered_market(5, 150, 756, seed)[0]) for seed in range(10)
    ]
    moved_count = sum(
        len(find_movers(analysis, analysis.selected_fit).moved) for analysis in clustered_analyses
    )
    print(f"movers where no stock moves: {moved_count} of 1,500")


def print_recovery_rates() -> None:
    print(f"\nPlanted groups: runs with an adjusted Rand index of {MIN_RECOVERY_SCORE}")
    sizes = ((400, 8), (1_500, 20))
    _print_recovery_rate(
        "tables", (simulate_clustered_table(k, *size, seed=k) for k in TRUE_CLUSTER_COUNTS for size in sizes)
    )
    for kind in OBSCURING_EFFECTS:
        _print_recovery_rate(
            kind, (simulate_obscured_clusters(kind, k, 800, seed=k) for k in (2, 3, 4, 6, 9, 12, 16, 20))
        )
    _print_recovery_rate(
        "prices",
        (
            simulate_clustered_market(k, stock_count, 756, k)
            for k in TRUE_CLUSTER_COUNTS
            for stock_count in (8 * k, 250)
        ),
    )
    _print_recovery_rate(
        "faint trends", (simulate_clustered_market(4 + seed % 4, 150, 756, seed, 0.35) for seed in range(10))
    )
    for timing in TIMING_ARTIFACTS:
        _print_recovery_rate(
            timing,
            (simulate_clustered_market(2 + seed % 5, 100, 756, seed, timing=timing) for seed in range(10)),
        )


def _print_recovery_rate(name: str, simulations: Iterable[tuple[Dataset, pd.Series]]) -> None:
    scores, level_counts = [], Counter[str]()
    for dataset, true_labels in simulations:
        analysis = cluster_dataset(dataset)
        scores.append(compute_recovery_score(analysis, true_labels))
        level_counts[get_model_selection(analysis).validation_level] += 1
    recovered_count = sum(score >= MIN_RECOVERY_SCORE for score in scores)
    print(f"{name}: {recovered_count} of {len(scores)}; lowest {min(scores):.2f}; {dict(level_counts)}")


def print_core_retention(data_directory: Path) -> None:
    """Print how many high-confidence (core) members stay together when a month of prices is added."""
    print("\nCore members that stay together with a month more of prices\n")
    print("| Data | Verdict | k | In cores | Unassigned | Stay together |\n" + "|---" * 6 + "|")
    for name in PANEL_PATHS:
        dataset = read_dataset(DataSource((str(data_directory / name),)))
        assert dataset.series is not None
        earlier = cluster_dataset(dataset, end=(dataset.series.index[-1] - pd.DateOffset(months=1)).date())
        later = cluster_dataset(dataset)
        before, after = get_model_selection(earlier), get_model_selection(later)
        print(
            f"| {name} | {before.validation_level}, {after.validation_level} "
            f"| {before.suggested.k}, {after.suggested.k} "
            f"| {before.suggested.is_core.mean():.0%} | {np.mean(before.suggested.labels < 0):.1%} "
            f"| {compute_core_retention(earlier, later):.1%} |"
        )


def print_out_of_sample_scores(data_directory: Path) -> None:
    """Print how well each clustering of three years of returns describes the following year."""
    for name, ks in (("sp500", (11,)), ("sp500", ()), ("us_large", (11,))):
        dataset = read_dataset(
            DataSource(
                (str(data_directory / name / "prices.csv.gz"),), str(data_directory / name / "info.csv")
            )
        )
        result = run_walk_forward(
            dataset, ClusteringConfig(ks=ks), PortfolioConfig().replace_options(train=756, test=252)
        )
        print(
            f"\n{name}, k={ks[0] if ks else 'as suggested'}: ks {[window.k for window in result.windows]}\n"
        )
        print("| Grouping | Explained | Separation | Stability | Largest |\n" + "|---" * 5 + "|")
        for clustering_name, score in result.clustering_scores.items():
            print(
                f"| {PORTFOLIO_DISPLAY_NAMES[clustering_name]} | {score.explained_variance_gain:.4f} "
                f"| {score.separation:z.3f} | {score.stability:z.2f} | {score.largest_cluster_share:.0%} |"
            )


SIMULATED_EXPERIMENTS: dict[str, Callable[[], None]] = {
    "clouds": print_null_table_results,
    "noise": print_null_market_results,
    "recovery": print_recovery_rates,
}
REAL_DATA_EXPERIMENTS: dict[str, Callable[[Path], None]] = {
    "cores": print_core_retention,
    "next-year": print_out_of_sample_scores,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the directory that contains the real panels and tables")
    parser.add_argument("--only", choices=[*SIMULATED_EXPERIMENTS, *REAL_DATA_EXPERIMENTS])
    args = parser.parse_args()
    for name, run_experiment in SIMULATED_EXPERIMENTS.items():
        if args.only in (None, name):
            run_experiment()
    if args.data is None:
        print("\nNo --data was given, so cores and next year's scores on real data were not measured.")
        return
    for name, run_real_data_experiment in REAL_DATA_EXPERIMENTS.items():
        if args.only in (None, name):
            run_real_data_experiment(args.data)


if __name__ == "__main__":
    main()
