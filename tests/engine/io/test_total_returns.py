"""Tests that each vendor's price, split and dividend columns yield total returns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.io_data import (
    LONG_PRICES,
    PRICES,
    assert_series_equal,
    join_diagnostics,
    load_files,
    write_file,
)
from trendtui.engine.config import InMemoryInput

RETURNS = PRICES.pct_change()
ZEROS = PRICES * 0


def build_raw_quotes(
    splits=(("BRIX", 20, 1.25), ("CORV", 41, 0.1)), yields=(("ALDA", 10, 0.01), ("BRIX", 30, 0.02))
):
    """Return the raw closes, split ratios and cash dividends of stocks whose total return index is `PRICES`."""
    ratio, dividend_yields = ZEROS + 1, ZEROS.copy()
    for frame, events in ((ratio, splits), (dividend_yields, yields)):
        for item, row, size in events:
            frame.loc[frame.index[row], item] = size
    close = PRICES / ratio.cumprod() / (1 + dividend_yields).cumprod()
    return close, ratio, dividend_yields * close


def build_long_frame(**fields):
    return pd.concat(
        {name: frame.rename_axis(columns="ticker").stack() for name, frame in fields.items()}, axis=1
    )


def assert_total_returns(dataset, expected=RETURNS):
    actual = dataset.series if dataset.kind == "returns" else dataset.series.pct_change()
    np.testing.assert_allclose(actual[expected.columns], expected, atol=3e-6)
    assert dataset.is_adjusted and "Nothing says" not in join_diagnostics(dataset)


CLOSE, SPLIT_RATIOS, DIVIDENDS = build_raw_quotes()
DIVISOR = SPLIT_RATIOS.prod() / SPLIT_RATIOS.cumprod()
VENDORS = {
    "CRSP": build_long_frame(PRC=CLOSE, RET=RETURNS.round(6)),
    "CRSP with factors": build_long_frame(DlyPrc=CLOSE, DlyRet=RETURNS, DlyCumFacPr=DIVISOR),
    "return in percent": build_long_frame(prccm=CLOSE, trt1m=100 * RETURNS),
    "Compustat": build_long_frame(prccd=CLOSE, ajexdi=DIVISOR, trfd=(1 + DIVIDENDS / CLOSE).cumprod()),
    "Tiingo": build_long_frame(close=CLOSE, divCash=DIVIDENDS, splitFactor=SPLIT_RATIOS),
    "blank but for events": build_long_frame(
        close=CLOSE, dividend=DIVIDENDS.where(DIVIDENDS > 0), split=SPLIT_RATIOS.where(SPLIT_RATIOS != 1)
    ),
    "inverse ratios": build_long_frame(close=CLOSE, dividend=DIVIDENDS, split_ratio=1 / SPLIT_RATIOS),
    "ratios as text": build_long_frame(
        close=CLOSE, dividend=DIVIDENDS, split=SPLIT_RATIOS.map({1: "", 1.25: "5:4", 0.1: "1-for-10"}.get)
    ),
    "cumulative ratios": build_long_frame(close=CLOSE, dividend=DIVIDENDS, adj_factor=SPLIT_RATIOS.cumprod()),
    "already split": build_long_frame(
        close=CLOSE / DIVISOR, dividend=DIVIDENDS / DIVISOR, split=SPLIT_RATIOS
    ),
    "a naive return": build_long_frame(
        close=CLOSE, Return=CLOSE.pct_change(), dividend=DIVIDENDS, split=SPLIT_RATIOS
    ),
    "a naive ret": build_long_frame(
        close=CLOSE, ret=CLOSE.pct_change(), dividend=DIVIDENDS, split=SPLIT_RATIOS
    ),
    "price return and dividends": build_long_frame(
        prc=CLOSE, retx=(CLOSE / DIVISOR).pct_change(), divamt=DIVIDENDS
    ),
    "yfinance, adjusted": build_long_frame(
        Close=PRICES, Dividends=DIVIDENDS, **{"Stock Splits": SPLIT_RATIOS.where(SPLIT_RATIOS != 1, 0)}
    ),
    "adjusted beside raw": build_long_frame(
        close=CLOSE, adjClose=PRICES, divCash=DIVIDENDS, splitFactor=SPLIT_RATIOS
    ),
    "wide": pd.concat({"Close": CLOSE, "Dividend": DIVIDENDS, "Split": SPLIT_RATIOS}, axis=1),
    "a row per field": build_long_frame(close=CLOSE, dividend=DIVIDENDS, split=SPLIT_RATIOS)
    .rename_axis(columns="field")
    .stack()
    .rename("value"),
}


@pytest.mark.parametrize("vendor", VENDORS)
def test_auxiliary_columns_yield_total_returns(tmp_path, vendor):
    assert_total_returns(load_files(write_file(tmp_path, VENDORS[vendor].to_csv())))


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(PRICES.columns.tolist()), st.integers(1, 59), st.sampled_from([0.1, 1.5, 2, 7])
        ),
        max_size=2,
    ),
    st.lists(
        st.tuples(st.sampled_from(PRICES.columns.tolist()), st.integers(1, 59), st.floats(0.001, 0.2)),
        max_size=6,
    ),
)
def test_arbitrary_adjustments_preserve_last_price(splits, yields):
    close, ratio, dividends = build_raw_quotes(splits, yields)
    dataset = load_files(
        InMemoryInput("prices", build_long_frame(close=close, divCash=dividends, splitFactor=ratio))
    )
    assert_total_returns(dataset)
    np.testing.assert_allclose(dataset.series.iloc[-1], close.iloc[-1])


def test_split_adjusts_prices_in_earlier_files(tmp_path):
    rows = VENDORS["Tiingo"]
    assert_total_returns(
        load_files(
            *(
                write_file(tmp_path, rows[start : start + 80].to_csv(), f"{start}.csv")
                for start in (0, 80, 160)
            )
        )
    )


def test_mismatched_return_column_is_ignored(tmp_path):
    dataset = load_files(
        write_file(tmp_path, build_long_frame(close=PRICES, Return=RETURNS.shift(-1)).to_csv())
    )
    assert_series_equal(dataset)
    assert "not used" in join_diagnostics(dataset, "suspicious") and not dataset.is_adjusted


@pytest.mark.parametrize(
    "fields", [{"RET": RETURNS}, {"PRC": PRICES, "RET": RETURNS}], ids=["returns", "prices"]
)
def test_delisting_return_is_compounded(tmp_path, fields):
    delisting_returns, expected = ZEROS * np.nan, RETURNS.copy()
    delisting_returns.iloc[-1, 0], delisting_returns.iloc[-1, 1] = -0.9, -55
    expected.iloc[-1, 0] = (1 + RETURNS.iloc[-1, 0]) * 0.1 - 1
    assert_total_returns(
        load_files(write_file(tmp_path, build_long_frame(**fields, DLRET=delisting_returns).to_csv())),
        expected,
    )


@pytest.mark.parametrize("price", [{}, {"MthPrc": PRICES}], ids=["returns", "prices"])
@pytest.mark.parametrize("name", ["MthRet", "DlyRet"])
def test_newer_crsp_delisting_return_counted_once(tmp_path, price, name):
    delisting_returns, returns = ZEROS * np.nan, RETURNS.copy()
    delisting_returns.iloc[-1, 0] = returns.iloc[-1, 0] = -0.5
    rows = build_long_frame(**price, **{name: returns}, DelRet=delisting_returns)
    assert_total_returns(load_files(write_file(tmp_path, rows.to_csv())), returns)


@pytest.mark.parametrize("size", [0.03, 0.45])
def test_total_return_overrides_duplicate_spin_off_events(tmp_path, size):
    close, _, dividends = build_raw_quotes((), [("ALDA", 30, size)])
    divisor = (1 + dividends / close)[::-1].cumprod()[::-1].shift(-1).fillna(1)
    rows = build_long_frame(PRC=close, RET=RETURNS, CFACPR=divisor, DIVAMT=dividends)
    assert_total_returns(load_files(write_file(tmp_path, rows.to_csv())))


@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize("shape", ["wide", "long"])
def test_intraday_returns_are_compounded(tmp_path, scale, shape):
    morning = RETURNS[1:] * 0 + np.random.default_rng(0).normal(0, 0.008, RETURNS[1:].shape)
    afternoon = (1 + RETURNS[1:]) / (1 + morning) - 1
    intraday_returns = scale * pd.concat([morning.shift(10, freq="h"), afternoon.shift(16, freq="h")])
    assert_total_returns(
        load_files(
            write_file(
                tmp_path,
                (intraday_returns if shape == "wide" else build_long_frame(ret=intraday_returns)).to_csv(),
            )
        ),
        RETURNS[1:],
    )


def test_missing_dividend_information_is_reported(tmp_path):
    assert "dividends" in join_diagnostics(
        load_files(write_file(tmp_path, LONG_PRICES.to_csv(index=False))), "gap"
    )
    assert "dividends" in join_diagnostics(load_files(write_file(tmp_path, PRICES.to_csv())), "read")


@pytest.mark.parametrize("shape", ["long", "wide", "directory"])
def test_volume_retained_in_all_formats(tmp_path, shape):
    volume = (PRICES * 1000).round()
    if shape == "directory":
        for item in PRICES:
            write_file(
                tmp_path,
                pd.DataFrame(
                    {"Close": PRICES[item], "Vol.": volume[item].div(1000).map("{}K".format)}
                ).to_csv(),
                f"{item}.csv",
            )
    else:
        frame = (
            build_long_frame(close=PRICES, volume=volume)
            if shape == "long"
            else pd.concat({"Close": PRICES, "Volume": volume}, axis=1)
        )
        write_file(tmp_path, frame.to_csv())
    np.testing.assert_allclose(load_files(tmp_path).volume[PRICES.columns], volume)
