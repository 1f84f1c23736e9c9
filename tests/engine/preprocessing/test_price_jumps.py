from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from tests.support.injected_splits import measure_split_detection, resample_prices
from tests.support.io_data import join_diagnostics, make_prices, make_series_dataset
from trendtui.engine.preprocessing.jumps import report_jumps
from trendtui.engine.preprocessing.panel import build_panel, compute_returns_and_jumps
from trendtui.engine.preprocessing.split_probability import estimate_split_probabilities
from trendtui.engine.preprocessing.transforms import transform_prices

pytestmark = pytest.mark.filterwarnings("error")

ITEMS = ("ALDA", "BRIX", "CORV", "DUNO", "ELMI", "FENN")
CLEAN_PRICES = make_prices(ITEMS, 300)
RETURNS = np.diff(np.log(CLEAN_PRICES), axis=0).T
DATES = CLEAN_PRICES.index.date
MIN_RETURN_ROW = int(np.abs(RETURNS[1]).argmin()) + 1
SECOND_HALF = slice(150, None)


def scale_prices(rows, factor, column=1, prices=CLEAN_PRICES):
    """Return a dataset of `prices` with `rows` of `column` multiplied by `factor`."""
    prices = prices.copy()
    prices.iloc[rows, column] *= factor
    return make_series_dataset(prices)


def scale_prices_among_splits(rows, factor):
    """Return `scale_prices(rows, factor)` for a dataset in which two other stocks have unadjusted splits."""
    split_prices = scale_prices(slice(60), 2, 3, scale_prices(slice(110), 3, 4).series).series
    return scale_prices(rows, factor, prices=split_prices)


def get_jump_kinds(dataset, item="BRIX"):
    return [jump.kind for jump in build_panel(dataset).jumps if jump.item == item]


@pytest.mark.parametrize(("ratio", "row"), list(product([3, 4, 7, 10, 100, 0.1, 0.01], [1, 150])))
def test_extreme_split_in_small_file_is_repaired(ratio, row):
    dataset = scale_prices(slice(row), ratio)
    panel = build_panel(dataset)
    np.testing.assert_allclose(panel.log_prices, np.log(CLEAN_PRICES).T, atol=1e-9)
    assert f"BRIX {DATES[row]}" in join_diagnostics(panel, "suspicious")
    np.testing.assert_allclose(
        compute_returns_and_jumps(dataset, ITEMS, DATES[0], DATES[-1])[0], RETURNS, atol=1e-9
    )


@pytest.mark.parametrize(("ratio", "row"), [(1.5, MIN_RETURN_ROW), *product([2, 0.5, 4], [1, 150, 299])])
def test_split_repaired_when_file_has_other_splits(ratio, row):
    np.testing.assert_allclose(
        build_panel(scale_prices_among_splits(slice(row), ratio)).returns, RETURNS, atol=1e-9
    )


def test_isolated_halving_retained_in_returns_not_transform():
    panel = build_panel(scale_prices(SECOND_HALF, 0.5))
    assert panel.returns[1, 149] == pytest.approx(RETURNS[1, 149] + np.log(0.5))
    assert f"BRIX {DATES[150]} (-49%)" in report_jumps(panel.jumps, items=["BRIX"])[0].message
    assert report_jumps(panel.jumps, items=["ALDA"]) == []
    assert abs(transform_prices(panel, "returns")[1, 149]) < 0.2
    assert np.diff(transform_prices(panel, "log"))[1, 149] == pytest.approx(0)


def test_isolated_drop_in_large_file_is_doubtful():
    prices = make_prices([f"S{number}" for number in range(400)], 300)
    assert get_jump_kinds(scale_prices(SECOND_HALF, 0.25, prices=prices), "S1") == ["doubtful"]


def test_volume_determines_jump_kind():
    def add_volume(dataset, same_day_ratio, post_ratio):
        volume = pd.DataFrame(1e6, CLEAN_PRICES.index, CLEAN_PRICES.columns)
        volume.iloc[150, 1] *= same_day_ratio
        volume.iloc[151:, 1] *= post_ratio
        return replace(dataset, volume=volume)

    assert get_jump_kinds(add_volume(scale_prices(SECOND_HALF, 0.5), 2.3, 1.9)) == ["split"]
    assert get_jump_kinds(add_volume(scale_prices(SECOND_HALF, 0.5), 1, 1)) == ["doubtful"]
    assert get_jump_kinds(add_volume(scale_prices_among_splits(SECOND_HALF, 0.5), 15, 2)) == ["real"]
    assert get_jump_kinds(add_volume(scale_prices(SECOND_HALF, 0.1), 8, 1)) == ["real"]
    assert get_jump_kinds(add_volume(scale_prices(slice(150, 152), 0.5), 15, 1)) == ["real", "real"]


@pytest.mark.parametrize(("factor", "length"), [(100, 3), (0.01, 90), (10, 1), (1.7, 1), (0.3, 2)])
def test_spike_is_repaired_and_reported(factor, length):
    panel = build_panel(scale_prices(slice(90, 90 + length), factor))
    np.testing.assert_allclose(panel.returns, RETURNS, atol=0.05)
    assert f"BRIX {DATES[90]}" in join_diagnostics(panel, "suspicious")
    assert str(DATES[89 + length]) in join_diagnostics(panel, "suspicious")


def test_crash_with_late_recovery_is_real():
    assert get_jump_kinds(scale_prices(slice(90, 170), 1 / 3.45)) == ["real", "real"]


def test_split_retained_when_repair_disabled():
    assert build_panel(scale_prices(slice(150), 4), repair=False).returns.min() < -1.3


@pytest.mark.parametrize(
    "factor",
    [0.72, 0.57, 0.29, np.r_[0.5, 0.43, 0.49, np.full(147, 0.45)]],
    ids=["near a third", "no round ratio", "deep", "high volatility afterwards"],
)
def test_real_crash_retained_among_splits(factor):
    panel = build_panel(scale_prices_among_splits(SECOND_HALF, factor))
    np.testing.assert_array_equal(panel.log_prices[1], np.log(scale_prices(SECOND_HALF, factor).series.BRIX))
    assert "BRIX" not in join_diagnostics(panel, "suspicious")


def test_market_wide_drop_reports_no_jumps():
    assert build_panel(scale_prices(SECOND_HALF, 0.5, slice(None))).jumps == ()


@pytest.mark.parametrize("later_price", [np.nan, "padded"])
@pytest.mark.parametrize("remaining_fraction", [0.5, 0.1, 0.01])
def test_price_drop_before_delisting_is_retained(remaining_fraction, later_price):
    prices = CLEAN_PRICES.copy()
    prices.iloc[200, 1] = prices.iloc[199, 1] * remaining_fraction
    prices.iloc[201:, 1] = prices.iloc[200, 1] if later_price == "padded" else later_price
    for dataset in (make_series_dataset(prices), make_series_dataset(prices.pct_change(), "returns")):
        assert build_panel(dataset, DATES[0], DATES[200]).returns[1, -1] == pytest.approx(
            np.log(remaining_fraction)
        )
        for end in (200, 250):
            returns, _ = compute_returns_and_jumps(dataset, ITEMS, DATES[199], DATES[end])
            assert np.nansum(returns[1]) == pytest.approx(np.log(remaining_fraction))


@pytest.mark.parametrize("factor", [0.5, 2, 0.2, 0.1])
def test_adjusted_prices_skip_split_detection(factor):
    assert get_jump_kinds(replace(scale_prices_among_splits(SECOND_HALF, factor), is_adjusted=True)) == [
        "real"
    ]
    assert get_jump_kinds(replace(scale_prices(SECOND_HALF, 0.01), is_adjusted=True)) == ["units"]


@pytest.mark.parametrize("factor", [0.5, 0.1, 17, 100, 0.01])
def test_return_data_jumps_are_real(factor):
    assert get_jump_kinds(
        make_series_dataset(scale_prices_among_splits(SECOND_HALF, factor).series.pct_change(), "returns")
    ) == ["real"]


@pytest.mark.parametrize("row", [197, 199, 200])
def test_window_independent_of_later_rows(row):
    dataset = scale_prices(slice(row), 4)
    modified_prices = dataset.series.copy()
    modified_prices.iloc[201:] *= np.random.default_rng(0).choice([np.nan, 0.3, 5], (99, 6))
    modified_prices.iloc[201:, 1] = np.nan
    original_result, modified_result = (
        build_panel(variant, DATES[20], DATES[200])
        for variant in (dataset, make_series_dataset(modified_prices))
    )
    np.testing.assert_array_equal(original_result.log_prices, modified_result.log_prices)
    assert original_result.diagnostics == modified_result.diagnostics
    original_result, modified_result = (
        compute_returns_and_jumps(variant, ITEMS, DATES[100], DATES[200])
        for variant in (dataset, make_series_dataset(modified_prices))
    )
    np.testing.assert_array_equal(original_result[0], modified_result[0])


def test_period_returns_report_only_jumps_in_range():
    dataset = scale_prices(SECOND_HALF, 0.5)
    assert [jump.item for jump in compute_returns_and_jumps(dataset, ITEMS, DATES[100], DATES[200])[1]] == [
        "BRIX"
    ]
    assert compute_returns_and_jumps(dataset, ITEMS, DATES[0], DATES[100])[1] == []
    assert compute_returns_and_jumps(dataset, ITEMS, DATES[150], DATES[200])[1] == []


def load_real_prices(data_directory, name):
    path = next((data_directory / name).glob("prices.csv*"))
    prices = pd.read_csv(path, index_col=0, parse_dates=True)
    return make_series_dataset(prices)


def test_real_data_retains_crashes_repairs_bad_ticks(real_data_directory):
    large_dataset = load_real_prices(real_data_directory, "us_large")
    crash_thresholds = {"KERX": -0.87, "GTXI": -0.65, "TRIB": -0.5, "GCO": -0.32, "ABIO": -0.79}
    bad_tick_items = ["AVB", "EIX", "SLG", "TRP"]
    for dataset in (
        large_dataset,
        make_series_dataset(large_dataset.series[[*crash_thresholds, *bad_tick_items]]),
        load_real_prices(real_data_directory, "paper28"),
    ):
        panel = build_panel(dataset)
        min_returns = dict(zip(panel.items, np.expm1(panel.returns.min(axis=1)), strict=True))
        assert not [jump for jump in panel.jumps if jump.item in crash_thresholds and jump.is_removed]
        for item in ["ABIO"] if len(panel.items) == 28 else ["KERX", "GTXI", "TRIB", "GCO"]:
            assert min_returns[item] < crash_thresholds[item]
        assert all(min_returns.get(item, 0) > -0.3 for item in bad_tick_items)


def test_injected_split_recall_at_least_90_percent(real_data_directory):
    splits, other_jump_counts = measure_split_detection(
        load_real_prices(real_data_directory, "sp500"), (2, 2, 3, 4), seed_count=1
    )
    assert splits.removed.mean() >= 0.9 and other_jump_counts["split"] <= 3


@pytest.mark.parametrize("factor", [1.84, 2.7, 3.33])
def test_inexact_monthly_split_is_doubtful(factor):
    returns = np.random.default_rng(0).normal(0, 0.06, (84, len(ITEMS)))
    returns[50] = 0
    prices = pd.DataFrame(
        50 * np.exp(returns.cumsum(axis=0)), pd.date_range("2018", periods=84, freq="ME"), ITEMS
    )
    dataset = scale_prices(slice(50), factor, prices=prices)
    assert get_jump_kinds(dataset) == ["doubtful"]
    assert get_jump_kinds(replace(dataset, is_adjusted=True)) == ["real"]


def simulate_volatile_prices(frequency, volatility):
    """Return 120 periods of 40 stocks, in which a 2:1 split is fewer than `ABRUPT_Z_SCORE` standard deviations."""
    returns = np.random.default_rng(0).normal(0, volatility, (120, 40))
    dates = pd.date_range("2010", periods=120, freq=frequency)
    return pd.DataFrame(50 * np.exp(returns.cumsum(axis=0)), dates).add_prefix("S")


@pytest.mark.parametrize("frequency", ["ME", "W-FRI"])
@pytest.mark.parametrize("ratio", [2, 3, 1 / 3, 1 / 5])
def test_low_frequency_split_in_volatile_stock_is_doubtful(frequency, ratio):
    prices = simulate_volatile_prices(frequency, 0.1)
    assert [jump for jump in build_panel(make_series_dataset(prices)).jumps if jump.kind != "real"] == []
    prices.iloc[:60, 1] *= ratio * prices.iloc[60, 1] / prices.iloc[59, 1]
    assert get_jump_kinds(make_series_dataset(prices), "S1") == ["doubtful"]


def test_halving_in_crisis_is_an_improbable_split():
    log_prices = np.log(simulate_volatile_prices("ME", 0.06).to_numpy().T)
    log_prices[0, 60:] -= np.log(2)
    assert estimate_split_probabilities(log_prices, 12)[0, 59] > 0.5
    log_prices[1:, 60:] += np.linspace(-0.7, 0.7, 39)[:, None]
    assert estimate_split_probabilities(log_prices, 12)[0, 59] < 0.02


@pytest.mark.parametrize("frequency", ["ME", "W-FRI"])
def test_low_frequency_splits_are_named_with_few_false_warnings(real_data_directory, frequency):
    dataset = resample_prices(load_real_prices(real_data_directory, "sp500"), frequency)
    splits, _ = measure_split_detection(dataset, (0.1, 2, 2, 3, 4), seed_count=2)
    assert splits.named.mean() >= 0.97
    assert sum(jump.kind == "doubtful" for jump in build_panel(dataset).jumps) <= 20
