"""Each value is assigned to the correct date, for every date format and time zone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.io_data import (
    LONG_PRICES,
    PRICES,
    RATIOS,
    assert_features_equal,
    assert_series_equal,
    join_diagnostics,
    load_files,
    make_prices,
    write_file,
)
from trendtui.engine.config import InMemoryInput
from trendtui.engine.errors import AmbiguousInputError, TrendtuiError

DST_PRICES = make_prices(start="2023-02-20")  # spans the daylight saving time transitions
TIME_ZONES = [
    "Europe/London",
    "Europe/Berlin",
    "Asia/Tokyo",
    "Asia/Kolkata",
    "Australia/Sydney",
    "America/New_York",
    "UTC",
]


@settings(max_examples=12)
@given(st.lists(st.sampled_from(TIME_ZONES), min_size=4, max_size=4), st.booleans())
def test_local_midnights_in_utc_keep_local_dates(zones, is_long):
    series = [
        DST_PRICES[item].tz_localize(zone).tz_convert("UTC")
        for item, zone in zip(DST_PRICES, zones, strict=True)
    ]
    frame = pd.concat(series, axis=1, sort=True).rename_axis(columns="ticker")
    assert_series_equal(
        load_files(InMemoryInput("prices", frame.stack().dropna().rename("close") if is_long else frame)),
        DST_PRICES,
    )


def test_mixed_close_and_midnight_timestamps_keep_dates(tmp_path):
    hour_offsets = {
        "ALDA": 21,
        "BRIX": -3,
        "CORV": 16,
        "DUNO": 0,
    }  # New York's close and Moscow's midnight, in UTC
    frame = pd.concat(
        [PRICES[item].shift(hour_offsets[item], freq="h") for item in PRICES], axis=1, sort=True
    )
    assert_series_equal(load_files(write_file(tmp_path, frame.to_csv())))


def test_london_midnight_with_weekend_trading_keeps_dates(tmp_path):
    daily = DST_PRICES.set_axis(pd.date_range("2023-03-01", periods=len(DST_PRICES), name="Date"))
    assert_series_equal(
        load_files(write_file(tmp_path, daily.tz_localize("Europe/London").tz_convert("UTC").to_csv())), daily
    )


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("shape", ["wide", "long", "typed"])
def test_unix_times_are_detected_without_date_header(tmp_path, unit, shape):
    frame = PRICES.reset_index() if shape == "wide" else LONG_PRICES
    frame = frame.assign(t=(frame.Date + pd.Timedelta("5h")).dt.as_unit(unit).astype("int64")).drop(
        columns="Date"
    )
    assert_series_equal(
        load_files(
            InMemoryInput("prices", frame)
            if shape == "typed"
            else write_file(tmp_path, frame.to_csv(index=False))
        )
    )


def test_large_amounts_are_not_unix_times(tmp_path):
    frame = RATIOS.assign(cap=np.sort(RATIOS.cash.round() * 10**6).astype(int))
    assert_features_equal(load_files(write_file(tmp_path, frame.to_csv())), frame)


@pytest.mark.parametrize("epoch", ["1899-12-30", "1904-01-01", "1970-01-01"])
def test_serial_day_epoch_is_inferred(tmp_path, epoch):
    assert_series_equal(
        load_files(write_file(tmp_path, PRICES.set_axis((PRICES.index - pd.Timestamp(epoch)).days).to_csv()))
    )


@pytest.mark.parametrize(
    ("frequency", "expected_last_date"),
    [("M", "2019-12-01"), ("W-FRI", "2016-02-19"), ("D", "2015-03-01"), ("Y", "2074-12-31")],
)
def test_parquet_period_index_is_decoded(tmp_path, frequency, expected_last_date):
    PRICES.set_axis(pd.period_range("2015-01-01", periods=60, freq=frequency)).to_parquet(
        tmp_path / "data.parquet"
    )
    series = load_files(tmp_path / "data.parquet").series
    assert series.index[-1] == pd.Timestamp(expected_last_date)
    np.testing.assert_array_equal(series, PRICES)


@pytest.mark.parametrize(
    "partition_columns",
    [["Date"], ["ticker"], ["year", "month", "day"], ["ticker", "year"]],
    ids="/".join,
)
def test_partitioned_parquet_is_merged(tmp_path, partition_columns):
    rows = LONG_PRICES[:48].assign(
        year=2023, month=1, day=LONG_PRICES.Date.dt.day, Date=LONG_PRICES.Date.dt.date
    )
    rows = (
        rows[[*partition_columns, "ticker", "close"]]
        if "day" in partition_columns
        else rows[[*{*partition_columns, *LONG_PRICES}]]
    )
    rows.to_parquet(tmp_path / "data", partition_cols=partition_columns, index=False)
    assert_series_equal(load_files(tmp_path / "data"), PRICES[:12])


def test_dates_are_parsed_from_file_names(tmp_path):
    for day, rows in LONG_PRICES[:48].groupby("Date"):
        write_file(tmp_path, rows[["ticker", "close"]].to_csv(index=False), f"eod_{day:%Y%m%d}.csv")
    assert_series_equal(load_files(tmp_path), PRICES[:12])


def test_extra_row_in_last_month_is_merged(tmp_path):
    monthly = PRICES.set_axis(pd.date_range("2015-01-01", periods=60, freq="MS", name="Date"))
    partial_month = (monthly[-1:] * 1.01).shift(9, freq="D")
    dataset = load_files(write_file(tmp_path, pd.concat([monthly, partial_month]).to_csv()))
    assert_series_equal(dataset, pd.concat([monthly[:-1], monthly[-1:] * 1.01]))
    assert "2019-12-10" in join_diagnostics(dataset, "skipped")


@pytest.mark.parametrize(
    "days", [None, [f"day {number}" for number in range(60)]], ids=["none", "unreadable"]
)
def test_undated_prices_raise_ambiguous_input_error(tmp_path, days):
    path = write_file(tmp_path, PRICES.set_axis(days or range(60)).to_csv(index=bool(days)))
    with pytest.raises(AmbiguousInputError, match="looks like a history"):
        load_files(path)
    assert load_files(path, kind="features").numeric_data.shape == (60, 4)


def test_undated_returns_produce_warning(tmp_path):
    assert "history" in join_diagnostics(
        load_files(write_file(tmp_path, PRICES.pct_change().to_csv(index=False))), "suspicious"
    )


def test_clustered_or_sorted_features_produce_no_warning(tmp_path):
    clustered = RATIOS + np.repeat([0, 5, 10, 20], 10)[:, None] * RATIOS.std().to_numpy()
    for frame in (clustered, clustered.sort_values("cash")):
        assert not join_diagnostics(load_files(write_file(tmp_path, frame.to_csv())), "suspicious")


def test_sparse_long_data_is_rejected_before_allocation():
    days = pd.bdate_range("1980-01-01", periods=10_000)[np.arange(75_000) % 10_000]
    frame = pd.DataFrame({"date": days, "ticker": [f"S{row // 3}" for row in range(75_000)], "close": 1.5})
    with pytest.raises(TrendtuiError, match=r"too sparse.*25,000 series on 10,000 dates"):
        load_files(InMemoryInput("prices", frame))


def test_separate_time_column_selects_last_price(tmp_path):
    rows = pd.concat([PRICES.assign(Time="4:00 PM"), (PRICES * 1.01).assign(Time="9:30 AM")])
    assert_series_equal(load_files(write_file(tmp_path, rows.to_csv())))
