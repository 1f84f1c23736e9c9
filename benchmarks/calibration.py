"""Measures SFIT's false-positive rate and power on simulated tables: `python -m benchmarks.calibration`.

With `--data DIR`, it also measures the accuracy and stability of the explanations of real ratios.
"""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.planted_defects import simulate_account_book, simulate_shifted_book
from tests.support.sfit_calibration import (
    SimulationDesign,
    is_noise_feature,
    run_calibration,
    simulate_noise_features,
)
from tests.support.synthetic_clusters import get_model_selection, make_unclustered_analysis
from trendtui.engine.config import AnalysisConfig, ClusteringConfig, DataSource
from trendtui.engine.explanation.cluster_explanation import generate_explanations
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.pipeline.stages import ensure_clustered
from trendtui.engine.preprocessing.features import scale_features

REAL_TABLE_PATHS = ("sp500/ratios.csv", "polish/ratios.csv.gz")


ACCOUNT_ROW_COUNTS = (300, 600, 1_500)
DESIGNS = {
    "the paper's sizes": SimulationDesign(),
    "with gaps": SimulationDesign(missing_rate=0.15),
    "small clusters": SimulationDesign(cluster_sizes=(60, 40, 25, 15)),
}


def measure_null_false_positives(seeds: Iterable[int]) -> list[bool]:
    """Return whether each cluster of random labels has a significant effect.

    The tables have few features and many category levels, which is the hardest case.
    """
    outcomes = []
    for seed in seeds:
        rng, row_count = np.random.default_rng(seed), 400
        numeric_data = pd.DataFrame(rng.normal(size=(row_count, 5)))
        categories = pd.DataFrame({f"of {count}": rng.integers(0, count, row_count) for count in (11, 40)})
        *_, explanation = generate_explanations(
            scale_features(numeric_data, categories),
            rng.integers(0, 4, row_count),
            ClusteringConfig(seed=seed),
        )
        outcomes += [
            any(effect.significant for effect in cluster.effects) for cluster in explanation.clusters
        ]
    return outcomes


def measure_default_clustering_false_positives(
    seeds: Iterable[int], *, is_noise_clustered: bool
) -> pd.DataFrame:
    """Return each tested cluster's `verdict`, and whether it `has_noise_finding`, under the default settings.

    Each table holds simulated accounts with minority groups, and 22 noise features. Unless `is_noise_clustered` is set,
    those are added after clustering. Otherwise a cluster can depend on them, and finding that out is no error.
    """
    rows = []
    for seed in seeds:
        simulate_book = (simulate_account_book, simulate_shifted_book)[seed % 2]
        dataset, _ = simulate_book(ACCOUNT_ROW_COUNTS[seed % len(ACCOUNT_ROW_COUNTS)], seed)
        numeric_noise, categorical_noise = (
            frame.set_axis(dataset.numeric_data.index)
            for frame in simulate_noise_features(len(dataset.items), np.random.default_rng([seed, 1]))
        )
        numeric_data = dataset.numeric_data.join(numeric_noise)
        analysis = ensure_clustered(
            make_unclustered_analysis(
                replace(dataset, numeric_data=numeric_data) if is_noise_clustered else dataset
            )
        )
        *_, explanation = generate_explanations(
            scale_features(numeric_data, categorical_noise),
            analysis.selected_fit.labels,
            ClusteringConfig(seed=seed),
        )
        for cluster in explanation.clusters:
            if cluster.is_tested:
                significant_features = (
                    name for effect in cluster.effects if effect.significant for name in effect.features
                )
                rows.append(
                    (
                        get_model_selection(analysis).validation_level,
                        any(map(is_noise_feature, significant_features)),
                    )
                )
    return pd.DataFrame(rows, columns=["verdict", "has_noise_finding"])


def measure_stability(path: Path, seeds: Iterable[int]) -> dict[str, float]:
    """Explain the table's suggested clusters with each seed, and return accuracy and ranking stability."""
    analysis = ensure_clustered(open_analysis(AnalysisConfig(DataSource((str(path),)))))
    features, labels = analysis.preprocessed.features, analysis.selected_fit.labels
    explanations = [
        next(generate_explanations(features, labels, ClusteringConfig(seed=seed))) for seed in seeds
    ]
    top_features = [
        [{effect.features for effect in cluster.effects[:5]} for cluster in explanation.clusters]
        for explanation in explanations
    ]
    overlap_counts = [
        len(first & second)
        for runs in combinations(top_features, 2)
        for first, second in zip(*runs, strict=True)
    ]
    return {
        "clusters": len(explanations[0].clusters),
        "largest cluster": explanations[0].baseline_accuracy or 0,
        "lowest accuracy": min(explanation.accuracy or 0 for explanation in explanations),
        "top five kept": float(np.mean(overlap_counts)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=75, help="simulated, for each design")
    parser.add_argument("--books", type=int, default=42, help="simulated tables of accounts to cluster")
    parser.add_argument(
        "--data", type=Path, help=f"a directory that contains {' and '.join(REAL_TABLE_PATHS)}"
    )
    arguments = parser.parse_args()
    for title, design in DESIGNS.items() if arguments.tables else ():
        print(f"\n{title}: {arguments.tables * len(design.cluster_sizes)} simulated clusters")
        rates = {
            procedure: {
                rate: f"{np.mean(outcomes):.1%} ({sum(outcomes)} of {len(outcomes)})"
                for rate, outcomes in outcomes_by_rate.items()
            }
            for procedure, outcomes_by_rate in run_calibration(range(arguments.tables), design).items()
        }
        print(pd.DataFrame(rates).to_string())
    if outcomes := measure_null_false_positives(range(arguments.tables)):
        print(f"\nrandom labels: {np.mean(outcomes):.1%} of {len(outcomes)} clusters have a finding")
    for is_noise_clustered in (False, True) if arguments.books else ():
        clusters = measure_default_clustering_false_positives(
            range(arguments.books), is_noise_clustered=is_noise_clustered
        )
        print(f"\ndefault clustering, with the noise added {'before' if is_noise_clustered else 'after'} it")
        print(
            clusters.groupby("verdict")["has_noise_finding"].agg(["sum", "size", "mean"]).round(3).to_string()
        )
    for name in REAL_TABLE_PATHS if arguments.data else ():
        stability = pd.Series(measure_stability(arguments.data / name, range(5)))
        print(f"\n{name}, five seeds\n{stability.round(2).to_string()}")


if __name__ == "__main__":
    main()
