from datetime import date

import numpy as np
import pandas as pd
import pytest

from tests.support.io_data import join_diagnostics, load_files, make_prices, make_series_dataset
from tests.support.monitoring_data import make_dataset_from_returns
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.preprocessing.panel import build_panel, compute_returns_and_jumps
from trendtui.engine.preprocessing.transforms import transform_prices

pytestmark = pytest.mark.filterwarnings("error")

ITEMS = ("ALDA", "BRIX", "CORV", "DUNO", "ELMI", "FENN")
CLEAN_PRICES = make_prices(ITEMS, 300)
RETURNS = np.diff(np.log(CLEAN_PRICES), axis=0).T
DATES = CLEAN_PRICES.index.date


def test_clean_prices_are_unchanged():
    panel = build_panel(make_series_dataset(CLEAN_PRICES))
    np.testing.assert_array_equal(panel.log_prices, np.log(CLEAN_PRICES).T)
    assert (panel.items, panel.periods_per_year, panel.diagnostics) == (ITEMS, 252, ())


def test_returns_and_prices_give_equal_panels():
    np.testing.assert_allclose(
        build_panel(make_series_dataset(CLEAN_PRICES.pct_change(), "returns")).returns, RETURNS, atol=1e-12
    )


@pytest.mark.parametrize("frequency", ["B", "D", "W-FRI", "ME", "QE"])
@pytest.mark.parametrize("from_first_date", [False, True])
def test_first_return_is_included(frequency, from_first_date):
    dates = pd.date_range("1940-01-01", periods=300, freq=frequency)
    returns = CLEAN_PRICES.set_axis(dates).pct_change()[1:]
    panel = build_panel(make_series_dataset(returns, "returns"), dates[1].date() if from_first_date else None)
    np.testing.assert_allclose(panel.returns, RETURNS, atol=1e-12)
    assert abs(panel.dates[0].item() - dates[0].date()).days <= 3 and panel.diagnostics == ()


@pytest.mark.parametrize(("older_count", "missing_row_count"), [(9, 5), (3, 5), (9, 400)])
def test_common_early_end_truncates_window(older_count, missing_row_count):
    prices = make_prices([f"S{number}" for number in range(12)], 1500)
    prices.iloc[-missing_row_count:, :older_count] = np.nan
    panel = build_panel(make_series_dataset(prices))
    assert (len(panel.items), len(panel.dates)) == (12, 1500 - missing_row_count)
    assert "older file" in join_diagnostics(panel, "gap")


@pytest.mark.parametrize("is_forward_filled", [False, True])
def test_crypto_weekend_returns_merge_into_monday(is_forward_filled):
    prices = CLEAN_PRICES.set_axis(pd.date_range("2024-01-01", periods=300))
    prices.loc[prices.index.day_of_week > 4, list(ITEMS[:2])] = np.nan
    panel = build_panel(make_series_dataset(prices.ffill() if is_forward_filled else prices))
    np.testing.assert_array_equal(panel.log_prices, np.log(prices.dropna()).T)
    assert panel.periods_per_year == 252


@pytest.mark.parametrize("transform", ["returns", "neutral", "growth"])
def test_transform_invariant_to_column_order(transform):
    rng = np.random.default_rng(0)
    prices = make_prices([f"S{number}" for number in range(230)], 300)
    prices.iloc[100:, :110] *= 0.6  # nearly half, so a sample of the series may have another median
    prices.iloc[:150, 110:120] *= 2
    prices = prices.mask(rng.random(prices.shape) < 0.01)
    first, second = (
        build_panel(make_series_dataset(frame))
        for frame in (prices, prices.sample(frac=1, axis=1, random_state=0))
    )
    order = pd.Index(second.items).get_indexer(first.items)
    assert set(first.jumps) == set(second.jumps)
    np.testing.assert_array_equal(
        transform_prices(first, transform), transform_prices(second, transform)[order]
    )


def test_stale_prices_treated_as_missing():
    prices = make_prices((*ITEMS, "GRAV", "HOLM"), 300)
    for column, rows in enumerate([slice(50, None), slice(250), slice(100, 220), slice(100, 115)]):
        prices.iloc[rows, column] = prices.iloc[rows, column].iloc[0]
    for dataset in (make_series_dataset(prices), make_series_dataset(prices.pct_change(), "returns")):
        panel = build_panel(dataset, DATES[0], DATES[-1])
        assert panel.items == tuple(prices.columns[3:])
        assert (
            f"ALDA ({DATES[51]} to {DATES[-1]}), BRIX ({DATES[0]} to {DATES[248]}), CORV"
            in join_diagnostics(panel, "suspicious")
        )


@pytest.mark.parametrize("step", [5, 21])
def test_mixed_frequency_window_uses_daily_dates(step):
    panel = build_panel(make_series_dataset(CLEAN_PRICES.iloc[np.r_[0:210:step, 210:300]]))
    assert panel.periods_per_year == 252 and len(panel.dates) >= 88
    np.testing.assert_allclose(panel.returns, RETURNS[:, 1 - len(panel.dates) :])
    assert "only the daily dates" in join_diagnostics(panel, "excluded")


def test_identical_series_retained_and_reported():
    panel = build_panel(
        make_series_dataset(CLEAN_PRICES.assign(COPY=CLEAN_PRICES.ALDA, PENCE=CLEAN_PRICES.CORV * 100))
    )
    assert len(panel.items) == 8 and "ALDA = COPY, CORV = PENCE." in join_diagnostics(panel, "suspicious")


def test_short_gaps_filled_long_gaps_excluded():
    prices = CLEAN_PRICES.copy()
    prices.iloc[40:43, 0] = prices.iloc[130:170, 1] = np.nan
    panel = build_panel(make_series_dataset(prices))
    np.testing.assert_array_equal(panel.log_prices[0, 40:43], np.log(CLEAN_PRICES.iloc[39, 0]))
    assert "BRIX" not in panel.items
    assert "BRIX (long gaps)" in join_diagnostics(panel, "excluded") and "ALDA (3)" in join_diagnostics(
        panel, "gap"
    )


def test_late_delisted_and_constant_series_excluded():
    prices = CLEAN_PRICES.assign(GRAV=27.0)
    prices.iloc[:240, 2] = prices.iloc[100:, 5] = np.nan
    panel = build_panel(make_series_dataset(prices))
    assert (panel.items, len(panel.dates)) == (("ALDA", "BRIX", "DUNO", "ELMI"), 300)
    for fragment in (f"CORV (from {DATES[240]})", f"FENN (to {DATES[99]})", "GRAV"):
        assert fragment in join_diagnostics(panel, "excluded")


@pytest.mark.parametrize(
    ("listing_years", "expected_count", "expected_start_year"),
    [
        ((1962, 2020), 2, 2020),
        ((1962, 2020, 2020, 2019, 2018), 5, 2020),
        ((1962, 1980, 1986, 1997, 2004, 2020), 5, 2004),
    ],
)
def test_window_prefers_series_count_over_length(listing_years, expected_count, expected_start_year):
    prices = make_prices(ITEMS[: len(listing_years)], 16_400, "1962-01-01") + 1
    panel = build_panel(
        make_series_dataset(prices.where(prices.index.year.to_numpy()[:, None] >= listing_years))
    )
    assert (len(panel.items), panel.dates[0].item().year) == (expected_count, expected_start_year)


def test_different_holidays_retain_all_series():
    prices = CLEAN_PRICES.copy()
    prices.iloc[10::20, :3] = prices.iloc[19::20, 3:] = np.nan
    panel = build_panel(make_series_dataset(prices), DATES[10], DATES[-1])
    assert panel.items == ITEMS
    assert (panel.dates[0], panel.dates[-1]) == (DATES[11], DATES[-2])


def test_single_weekend_series_adds_no_dates():
    prices = CLEAN_PRICES.asfreq("D")
    panel = build_panel(make_series_dataset(prices.assign(COIN=prices.ALDA.interpolate())))
    assert (len(panel.items), len(panel.dates), panel.periods_per_year) == (7, 300, 252)


def test_monthly_series_aligned_across_different_days():
    months = pd.date_range("2000-01-01", periods=300, freq="MS")
    parts = [
        CLEAN_PRICES.iloc[:, :3].set_axis(months + pd.Timedelta(days=26)),
        CLEAN_PRICES.iloc[:, 3:].set_axis(months + pd.offsets.MonthEnd()),
    ]
    panel = build_panel(make_series_dataset(pd.concat(parts, axis=1, sort=True)))
    np.testing.assert_allclose(panel.returns, RETURNS)
    assert panel.periods_per_year == 12


@pytest.mark.parametrize(("frequency", "expected"), [("D", 365), ("W-FRI", 52), ("BME", 12), ("QE", 4)])
def test_periods_per_year_inferred_from_frequency(frequency, expected):
    prices = CLEAN_PRICES.set_axis(pd.date_range("1940", periods=300, freq=frequency))
    assert build_panel(make_series_dataset(prices)).periods_per_year == expected


def test_period_returns_with_halt_and_delisting():
    prices = CLEAN_PRICES.copy()
    prices.iloc[99:130, 0] = prices.iloc[150:, 1] = np.nan
    paused, delisted = compute_returns_and_jumps(
        make_series_dataset(prices), ["ALDA", "BRIX"], DATES[100], DATES[200]
    )[0]
    assert paused.sum() == pytest.approx(np.log(CLEAN_PRICES.iloc[200, 0] / CLEAN_PRICES.iloc[98, 0]))
    np.testing.assert_allclose(delisted, np.r_[RETURNS[1, 100:149], np.full(51, np.nan)])


def test_empty_window_error_reports_available_dates():
    with pytest.raises(TrendtuiError, match="run from 2023-01-02 to 2024-02-23"):
        build_panel(make_series_dataset(CLEAN_PRICES), date(2030, 1, 1))


def test_unbalanced_sp500_window_retains_stock_majority(real_data_directory):
    panel = build_panel(load_files(real_data_directory / "sp500/prices_ragged.csv.gz"))
    assert len(panel.items) > 430 and len(panel.dates) > 2520


def test_remedy_is_capitalized_without_dates():
    dataset = make_dataset_from_returns(np.zeros((3, 0)))
    with pytest.raises(TrendtuiError, match=r"at least \d+\. Widen --from"):
        build_panel(dataset)
