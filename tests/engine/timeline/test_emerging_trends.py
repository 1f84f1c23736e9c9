"""Tests of the detection of emerging trends in simulated markets."""

from dataclasses import replace

import numpy as np
import pytest

import trendtui
from tests.support.monitoring_data import ReturnGenerator, make_clustered_analysis, make_dataset_from_returns
from tests.support.timeline_data import compute_log_returns, plant_emerging_trend, replace_log_returns
from trendtui.engine.clustering import get_trend_model
from trendtui.engine.errors import OperationCancelledError
from trendtui.engine.progress import NULL_MONITOR, ProgressMonitor
from trendtui.engine.timeline import find_emerging_trends

MEMBERS = [f"S{index}" for index in range(10)]


def simulate_market(seed, stock_count=100, day_count=1000):
    rng = np.random.default_rng(seed)
    generator = ReturnGenerator.from_random(4, day_count, rng)
    return make_dataset_from_returns(generator.sample_returns(np.arange(stock_count) % 4, rng)), rng


def detect_trends(dataset, monitor=NULL_MONITOR):
    analysis = make_clustered_analysis(dataset, k=4, method="kmeans")
    model = get_trend_model(analysis.preprocessed, analysis.selected_fit)
    return find_emerging_trends(analysis.preprocessed, model, monitor)


@pytest.mark.parametrize("day_count", [70, 200])
def test_planted_trend_is_found_and_dated(day_count):
    dataset, rng = simulate_market(0)
    [trend] = detect_trends(plant_emerging_trend(dataset, MEMBERS, day_count, 0.3, rng))
    assert set(trend.items) == set(MEMBERS) and trend.p_value == 0.01
    assert abs(trend.start_date - dataset.series.index[-day_count - 1].date()).days <= 31
    assert abs(trend.correlation_before) < 0.03 and trend.correlation_now > 0.25


def test_two_planted_trends_are_separated():
    dataset, rng = simulate_market(1)
    other_members = [f"S{index}" for index in range(50, 58)]
    dataset = plant_emerging_trend(
        plant_emerging_trend(dataset, MEMBERS, 120, 0.3, rng), other_members, 160, 0.3, rng
    )
    assert {frozenset(trend.items) for trend in detect_trends(dataset)} == {
        frozenset(MEMBERS),
        frozenset(other_members),
    }


def test_stationary_markets_rarely_have_findings():
    assert sum(bool(detect_trends(simulate_market(seed, 60, 600)[0])) for seed in range(8)) <= 1


def test_constant_comovement_is_not_emerging():
    dataset, rng = simulate_market(2)
    trends = detect_trends(plant_emerging_trend(dataset, MEMBERS, 999, 0.15, rng))
    assert all(len(set(trend.items) & set(MEMBERS)) < 3 for trend in trends)


def test_stocks_that_stop_moving_are_not_emerging():
    dataset, rng = simulate_market(3)
    returns = compute_log_returns(dataset)
    returns[-250:, :10] = rng.normal(0, 0.002, (250, 10))
    assert detect_trends(replace_log_returns(dataset, returns)) == []


def test_merging_pair_is_not_emerging():
    dataset, rng = simulate_market(4)
    assert detect_trends(plant_emerging_trend(dataset, MEMBERS[:2], 200, 0.9, rng)) == []


def test_column_order_has_no_effect():
    dataset, rng = simulate_market(5)
    dataset = plant_emerging_trend(dataset, MEMBERS, 120, 0.2, rng)
    reversed_dataset = replace(
        dataset,
        series=dataset.series.iloc[:, ::-1],
        numeric_data=dataset.numeric_data[::-1],
        text_data=dataset.text_data[::-1],
    )
    [trend], [reversed_trend] = detect_trends(dataset), detect_trends(reversed_dataset)
    assert (trend.items, trend.start_date) == (reversed_trend.items, reversed_trend.start_date)


def test_short_history_is_not_tested():
    timeline = trendtui.analyze(simulate_market(0, 40, 60)[0].series, k=4, method="kmeans").timeline()
    assert timeline.details["emerging"] == [] and not timeline.details["emerging_tested"]
    assert "Not tested" in repr(timeline)


def test_search_is_cancellable():
    monitor = ProgressMonitor(lambda progress: monitor.cancel())
    with pytest.raises(OperationCancelledError):
        detect_trends(simulate_market(0, 40, 300)[0], monitor)


def test_record_has_sectors_and_held_fraction():
    dataset, rng = simulate_market(0)
    prices = plant_emerging_trend(dataset, MEMBERS, 120, 0.3, rng).series
    info = (
        dataset.text_data.assign(sector=np.resize(["Banks", "Chips"], 100))
        .rename_axis("ticker")
        .reset_index()
    )
    study = trendtui.analyze(prices, info=info, k=4, method="kmeans")
    timeline = study.timeline(holdings={"S0": 0.1, "S1": 0.2, "S50": 0.5, "UNLISTED": 0.2})
    [record] = timeline.details["emerging"]
    assert record["sectors"] == {"Banks": 5, "Chips": 5} and record["held"] == pytest.approx(0.3)
    assert "30.0% of the portfolio is in it" in " ".join(repr(timeline).split())
