"""Measures the detection rates of `assign`, `compare` and `misfits`, and the speed of `assign`.

`python -m benchmarks.tracking [DIR]` prints the rates, and `python -m benchmarks tracking` the timing.
"""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.monitoring_data import (
    MixtureGenerator,
    ReturnGenerator,
    inject_outliers,
    make_analysis,
    make_clustered_analysis,
    make_dataset_from_returns,
    make_feature_dataset,
    perturb_labels,
    run_comparison,
)
from tests.support.monitoring_scores import (
    compute_assignment_rates,
    compute_average_precisions,
    compute_move_detection_rates,
)
from trendtui.engine.config import DataSource
from trendtui.engine.dataset import Dataset
from trendtui.engine.io.source_loader import read_dataset
from trendtui.engine.monitoring.item_assignment import assign_items
from trendtui.engine.monitoring.outlier_detection import detect_outliers

from .timing import BenchmarkResult, measure_call

NEW_ITEM_COUNT = 400
MOVE_FRACTION = 0.05
REAL_TABLE_PATHS = {"sp500": "sp500/ratios.csv", "polish": "polish/ratios.csv.gz"}
# Only one method is fitted, at the true k, because this benchmark measures monitoring and not model selection.
KMEANS_OPTIONS = {"method": "kmeans"}


def run_benchmarks(data_directory):
    """Time `assign` on 100,000 rows against reading them."""
    rng = np.random.default_rng(0)
    for column_count in (20, 55):
        generator = MixtureGenerator.from_random(5, column_count, "skewed", rng)
        analysis = make_clustered_analysis(
            make_feature_dataset(generator.sample_rows(rng.integers(5, size=2_000), rng)),
            k=5,
            **KMEANS_OPTIONS,
        )
        new_dataset = make_feature_dataset(generator.sample_rows(rng.integers(5, size=100_000), rng))
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "new.csv"
            new_dataset.numeric_data.to_csv(path, index_label="id", float_format="%.5g")
            read_seconds, dataset = measure_call(partial(read_dataset, DataSource((str(path),))))
        assign_seconds, _ = measure_call(partial(assign_items, analysis, analysis.selected_fit, dataset))
        yield BenchmarkResult(
            f"assign 100,000 × {column_count}",
            assign_seconds,
            "reading them",
            read_seconds,
            target_speedup=1 / 3,
        )


def measure_table_rates(item_count, column_count, k, distribution, rng):
    """Return the rates on a simulated table. The later rows are resampled from their clusters: the noisiest case."""
    generator = MixtureGenerator.from_random(k, column_count, distribution, rng)
    true_labels = rng.integers(k, size=item_count)
    analysis = make_clustered_analysis(make_feature_dataset(generator.sample_rows(true_labels, rng)), k=k)
    new_labels = rng.integers(k, size=NEW_ITEM_COUNT)
    later_labels, is_moved = perturb_labels(true_labels, MOVE_FRACTION, rng)
    new_dataset, outlier_dataset, later_dataset = (
        make_feature_dataset(generator.sample_rows(labels, rng))
        for labels in (new_labels, np.full(100, k), later_labels)
    )
    rates = compute_assignment_rates(analysis, true_labels, new_dataset, new_labels, outlier_dataset)
    return rates | compute_move_detection_rates(analysis, make_analysis(later_dataset), is_moved)


def measure_price_rates(item_count, day_count, k, rng):
    """Return the rates on simulated prices. Half of the outlier stocks follow a new trend, and half follow none."""
    generator, true_labels = ReturnGenerator.from_random(k, day_count, rng), rng.integers(k, size=item_count)
    analysis = make_clustered_analysis(
        make_dataset_from_returns(generator.sample_returns(true_labels, rng)), k=k, **KMEANS_OPTIONS
    )
    new_labels = rng.integers(k, size=NEW_ITEM_COUNT)
    later_labels, is_moved = perturb_labels(true_labels, MOVE_FRACTION, rng)
    new_dataset, outlier_dataset = (
        make_dataset_from_returns(generator.sample_returns(labels, rng))
        for labels in (new_labels, np.tile([k, -1], 50))
    )
    later_dataset = make_dataset_from_returns(
        ReturnGenerator.from_random(k, 250, rng).sample_returns(later_labels, rng), start="2025-01-01"
    )
    rates = compute_assignment_rates(analysis, true_labels, new_dataset, new_labels, outlier_dataset)
    return rates | compute_move_detection_rates(analysis, make_analysis(later_dataset), is_moved)


def measure_simulated_rates():
    """Return a data frame of rates, with one row per simulated dataset."""
    rng, rows = np.random.default_rng(0), []
    for distribution, item_count, column_count, k in product(
        ("normal", "heavy", "skewed"), (200, 1_000), (6, 30), (3, 6)
    ):
        rates = measure_table_rates(item_count, column_count, k, distribution, rng)
        rows.append({"data": f"tables, {distribution}", **rates})
    for item_count, day_count, k in product((80, 300), (250, 750), (3, 8)):
        rows.append({"data": "prices", **measure_price_rates(item_count, day_count, k, rng)})
    return pd.DataFrame(rows)


def measure_real_table_rates(data_directory):
    """Return the rates on the real tables, with default options.

    Two fifths of the rows are held out as new items. Shuffling each of their columns gives out-of-distribution rows.
    A moved item takes the values of a member of another cluster, and then every value changes by about 5%.
    """
    rng, rows = np.random.default_rng(0), {}
    for name, path in REAL_TABLE_PATHS.items():
        values = rng.permutation(_load_real_dataset(data_directory / path).numeric_data.to_numpy())
        train_values, new_values = np.split(values, [len(values) * 3 // 5])
        analysis = make_clustered_analysis(make_feature_dataset(train_values))
        fit, later_values = analysis.selected_fit, train_values.copy()
        members = np.flatnonzero(fit.labels >= 0)
        moved_rows = rng.choice(members, len(train_values) // 10, replace=False)
        for row in moved_rows:
            later_values[row] = train_values[rng.choice(members[fit.labels[members] != fit.labels[row]])]
        later = make_analysis(make_feature_dataset(later_values * rng.lognormal(0, 0.05, train_values.shape)))
        new_dataset = make_feature_dataset(new_values)
        outlier_dataset = make_feature_dataset(rng.permuted(new_values, axis=0))
        rows[name] = {
            "own labels": np.mean(assign_items(analysis, fit, analysis.dataset).labels == fit.labels),
            "ordinary fit none": np.mean(assign_items(analysis, fit, new_dataset).labels < 0),
            "foreign fit none": np.mean(assign_items(analysis, fit, outlier_dataset).labels < 0),
            **compute_move_detection_rates(
                analysis, later, np.isin(np.arange(len(train_values)), moved_rows)
            ),
        }
    return pd.DataFrame(rows).T


def measure_real_price_rates(data_directory):
    """Return the assignment rate and the moves for three years of the S&P 500, extended by one year."""
    dataset = read_dataset(DataSource((str(data_directory / "sp500" / "prices.csv.gz"),)))
    earlier, later = (
        make_clustered_analysis(dataset, to=end, **{"from": "2012-01-01"})
        for end in ("2014-12-31", "2015-12-31")
    )
    fit, comparison = earlier.selected_fit, run_comparison(earlier, later)
    return {
        "own labels": float(np.mean(assign_items(earlier, fit, dataset).labels == fit.labels)),
        "moved": [move.item for move in comparison.moved],
        "chance moves": len(comparison.relabeled),
    }


def _load_real_dataset(path: Path) -> Dataset:
    dataset = read_dataset(DataSource((str(path),)))
    return replace(dataset, numeric_data=dataset.numeric_data.drop(columns="bankrupt", errors="ignore"))


def measure_outlier_precisions(data_directory, repeat_count=3):
    """Return one row per real table and repeat, with 2% of the rows given a mixed profile or an extreme value."""
    rng, rows = np.random.default_rng(0), []
    for name, path in REAL_TABLE_PATHS.items():
        dataset = _load_real_dataset(data_directory / path)
        labels = make_clustered_analysis(dataset, k=5).selected_fit.labels
        for _ in range(repeat_count):
            (mixed_dataset, is_mixed), (extreme_dataset, is_extreme) = (
                inject_outliers(dataset, labels, kind, round(0.02 * len(labels)), rng)
                for kind in ("mixed profile", "extreme value")
            )
            analysis = make_clustered_analysis(extreme_dataset, k=5)
            reported_items = list(detect_outliers(analysis, analysis.selected_fit).extreme_values)
            recall = np.isin(np.array(dataset.items)[is_extreme], reported_items).mean()
            precisions = compute_average_precisions(mixed_dataset, is_mixed)
            rows.append({"table": name, **precisions, "wild values listed": recall})
    return pd.DataFrame(rows)


def main():
    rates = measure_simulated_rates().groupby("data", sort=False)
    for title, summary in (("Mean", rates.mean()), ("Lowest", rates.min()), ("Highest", rates.max())):
        print(title, summary.to_string(float_format="{:.1%}".format), sep="\n", end="\n\n")
    for data_directory in map(Path, sys.argv[1:]):
        print(measure_real_table_rates(data_directory).to_string(float_format="{:.1%}".format), end="\n\n")
        print(measure_real_price_rates(data_directory), end="\n\n")
        precisions = measure_outlier_precisions(data_directory).groupby("table", sort=False).mean()
        print("Average precision", precisions.to_string(float_format="{:.2f}".format), sep="\n")


if __name__ == "__main__":
    main()
