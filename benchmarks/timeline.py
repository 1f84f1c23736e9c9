"""Measures the emerging trends: their persistence out of sample, their false alarms, and the dating of a planted one.

`python -m benchmarks.timeline DIR [--panel NAME] [--step QUARTERS]` refits the model at each quarter's end of the
panel, with default options and no later prices. `benchmarks/jobs.py` has the timing of the command.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.monitoring_data import make_analysis, make_clustered_analysis
from tests.support.timeline_data import plant_emerging_trend, shuffle_weeks
from trendtui.engine.analysis import Analysis
from trendtui.engine.clustering import get_trend_model
from trendtui.engine.config import DataSource
from trendtui.engine.dataset import Dataset
from trendtui.engine.io import read_dataset
from trendtui.engine.timeline import EmergingTrend, find_emerging_trends

from .datasets import find_prices_file

MIN_TRAINING_YEARS = 3
QUARTER_LENGTH = 63  # trading days
SHUFFLE_COUNT = 3  # for each date
PLANTED_STOCK_COUNT = 12
PLANTED_LENGTHS = (63, 126, 189, 252)  # trading days
# Of each member's variance over those days. It gives about the residual correlation of the real findings.
PLANTED_VARIANCE_FRACTION = 0.12


def detect_emerging_trends(analysis: Analysis) -> list[EmergingTrend]:
    model = get_trend_model(analysis.preprocessed, analysis.selected_fit)
    return find_emerging_trends(analysis.preprocessed, model) or []


def compute_next_quarter_residuals(analysis: Analysis, full_analysis: Analysis) -> pd.DataFrame:
    """Return the residuals (days × stocks) of the quarter after `analysis`, under its fixed baskets and weights."""
    items, full = list(analysis.preprocessed.items), full_analysis.preprocessed
    assert full.panel
    start = int(full.panel.dates.searchsorted(np.datetime64(analysis.as_of)))
    scores = pd.DataFrame(full.standardized_returns[:, start : start + QUARTER_LENGTH], full.items)
    returns = scores.reindex(items, fill_value=0).to_numpy()
    returns = returns / np.sqrt(np.mean(returns**2, axis=0))
    model = get_trend_model(analysis.preprocessed, analysis.selected_fit)
    coefficients = model.member_loadings.weights @ model.baskets
    np.fill_diagonal(coefficients, 0)  # a stock does not explain itself
    return pd.DataFrame((returns - coefficients @ returns).T, columns=items)


def measure_persistence(analysis: Analysis, full_analysis: Analysis) -> Iterator[dict[str, object]]:
    residuals = compute_next_quarter_residuals(analysis, full_analysis)
    for trend in detect_emerging_trends(analysis):
        correlations = residuals[list(trend.items)].corr().to_numpy()
        yield {
            "date": analysis.as_of,
            "since": trend.start_date,
            "size": len(trend.items),
            "before": trend.correlation_before,
            "now": trend.correlation_now,
            "next quarter": correlations[np.triu_indices(len(trend.items), 1)].mean(),
            "members": " ".join(trend.items[:8]),
        }


def measure_planted_trend(
    dataset: Dataset, length: int, k: int, rng: np.random.Generator
) -> dict[str, object]:
    """Plant a trend of `length` days in `dataset`, refit the model, and compare the closest finding with the truth."""
    assert dataset.series is not None
    members = set(rng.choice(dataset.items, PLANTED_STOCK_COUNT, replace=False))
    planted = plant_emerging_trend(dataset, sorted(members), length, PLANTED_VARIANCE_FRACTION, rng)
    trends = detect_emerging_trends(make_clustered_analysis(planted, k=k))
    trend = max(trends, key=lambda trend: len(members.intersection(trend.items)), default=None)
    found_count = len(members.intersection(trend.items)) if trend else 0
    if trend is None or found_count < PLANTED_STOCK_COUNT / 2:
        return {"days": length, "found": False}
    start_error = abs(trend.start_date - dataset.series.index[-length - 1].date()).days
    return {
        "days": length,
        "found": True,
        "correlation": trend.correlation_now,
        "recall": found_count / PLANTED_STOCK_COUNT,
        "precision": found_count / len(trend.items),
        "start error": start_error,
        "within a month": start_error <= 31,
        "within two": start_error <= 62,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.timeline", description=__doc__)
    parser.add_argument("data", type=Path, metavar="DIR", help="the real panels")
    parser.add_argument("--panel", default="sp500", metavar="NAME", help="a directory of DIR")
    parser.add_argument(
        "--step", type=int, default=1, metavar="QUARTERS", help="the interval between the dates"
    )
    parser.add_argument("--shuffles", type=int, default=SHUFFLE_COUNT, metavar="COUNT", help="for each date")
    args = parser.parse_args()
    dataset = read_dataset(DataSource((str(find_prices_file(args.panel, args.data)),)))
    assert dataset.series is not None
    full_analysis, dates, rng = make_analysis(dataset), dataset.series.index, np.random.default_rng(0)
    first_date = dates[0] + pd.DateOffset(years=MIN_TRAINING_YEARS, weeks=-1)
    quarter_ends = pd.date_range(first_date, dates[-QUARTER_LENGTH] + pd.DateOffset(days=2), freq="QE")[
        :: args.step
    ]
    findings, false_alarms, planted = [], [], []
    for index, quarter_end in enumerate(quarter_ends):
        known_dataset = replace(dataset, series=dataset.series.loc[:quarter_end])
        analysis = make_clustered_analysis(known_dataset)
        k = analysis.selected_fit.k
        findings += measure_persistence(analysis, full_analysis)
        false_alarms += [
            bool(detect_emerging_trends(make_clustered_analysis(shuffle_weeks(known_dataset, rng), k=k)))
            for _ in range(args.shuffles)
        ]
        planted.append(
            measure_planted_trend(known_dataset, PLANTED_LENGTHS[index % len(PLANTED_LENGTHS)], k, rng)
        )
    finding_frame, planted_frame = pd.DataFrame(findings), pd.DataFrame(planted).astype(float)
    print(finding_frame.to_string(float_format="{:.2f}".format), end="\n\n")
    print(f"Dates with a finding: {finding_frame['date'].nunique()} of {len(quarter_ends)}")
    print(finding_frame.mean(numeric_only=True).to_string(float_format="{:.3f}".format), end="\n\n")
    print(f"False alarms on shuffled weeks: {sum(false_alarms)} of {len(false_alarms)}", end="\n\n")
    print("Planted trends, by length", planted_frame.groupby("days").mean().round(2).to_string(), sep="\n")
    print(
        "All",
        planted_frame.drop(columns="days").agg(["count", "mean", "median"]).round(2).to_string(),
        sep="\n",
    )


if __name__ == "__main__":
    main()
