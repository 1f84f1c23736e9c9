"""Tests the export formats of brokers and data vendors, using fictional values with known expected results."""

import numpy as np
import pandas as pd
import pytest

from tests.support.io_data import (
    LONG_PRICES,
    PRICES,
    RATIOS,
    assert_features_equal,
    assert_series_equal,
    join_diagnostics,
    load_files,
    write_file,
)
from trendtui.engine.config import InMemoryInput, ReadOptions
from trendtui.engine.errors import AmbiguousInputError, TrendtuiError
from trendtui.engine.io.holdings import PricingContext, read_holdings

LAST_PRICES = {"ALDA": 100.0, "CORV": 10.0}
# Each statement holds 3 ALDA and 10 CORV.
POSITIONS = [
    "Symbol,Quantity Available,Quantity Pledged,Average Price\nALDA,3,0,7\nCORV,10,0,9",
    "Symbol,Open Quantity,Closed Quantity\nALDA,3,1\nCORV,10,0",
    "Ticker,Shares bought,Buy price\nALDA,3,7\nCORV,10,9",
    "Symbol,Shares,Price (avg)\nALDA,3,7\nCORV,10,9",
    "Symbol,Shares,Cost/share,Total\nALDA,3,7,21\nCORV,10,9,90",
    "Account,Symbol,Shares,Price,Weight\nMine,ALDA,3,100,100%\nJoint,CORV,10,10,100%",
    "Symbol,Currency,Value\nALDA,GBP,300\nCORV,GBP,100\n,Totals,\n,GBP,400",
    "Security,Value\nAlda Inc (ALDA),300\nCorv plc (CORV),100",
    "Symbol,Buy date,Shares,Price,Amount\nALDA,2021-03-15,3,7,21\nCORV,2021-04-15,10,9,90",
    "Ticker,n_shares\nALDA,3\nCORV,10",
    "Symbol;Stk.\nALDA;3\nCORV;10",
    "ticker,quantity\nALDA_US_EQ,3\nCORV_US_EQ,10",
    "Financial Instrument,Position\nALDA NASDAQ.NMS,3\nCORV NYSE,10",
    "Symbol,Amount,Current price,Exposure (USD)\nALDA:xnas,3,100,300\nCORV:xnys,10,10,100",
    'Symbol,Value\nALDA,"$3,000"\nCORV,"$1,000"',
]


@pytest.fixture
def read_holdings_file(tmp_path):
    def read_content(content, **options):
        return read_holdings(
            str(write_file(tmp_path, content)),
            [*LAST_PRICES],
            PricingContext(LAST_PRICES),
            ReadOptions(**options),
        )

    return read_content


@pytest.mark.parametrize("content", POSITIONS)
def test_broker_exports_give_expected_weights(read_holdings_file, content):
    assert read_holdings_file(content).weights == {"ALDA": 0.75, "CORV": 0.25}


@pytest.mark.parametrize(("header", "column"), [("Ticker,Holding\n", "Holding"), ("", "column 2")])
def test_integers_under_unknown_header_are_ambiguous(read_holdings_file, header, column):
    content = f"{header}ALDA,3\nCORV,10"
    with pytest.raises(AmbiguousInputError, match="money, or a number of shares") as error_info:
        read_holdings_file(content)
    weight_as_value, weight_as_quantity = (
        read_holdings_file(content, size_column=choice).weights["ALDA"]
        for choice, _ in error_info.value.choices
    )
    assert (error_info.value.choices[0][0], weight_as_value, weight_as_quantity) == (
        column,
        pytest.approx(3 / 13),
        0.75,
    )


def test_purchase_value_not_used_as_size(read_holdings_file):
    with pytest.raises(AmbiguousInputError, match="size of a position"):
        read_holdings_file("Symbol,Volume,Open price,Purchase value\nALDA,3,7,21\nCORV,10,9,90")


@pytest.mark.parametrize(("column", "stock_label"), [("Security Type", "Stock"), ("putCall", "")])
def test_option_not_matched_to_underlying(read_holdings_file, column, stock_label):
    holdings = read_holdings_file(
        f"Symbol,{column},Value\nALDA,{stock_label},50\nCORV,{stock_label},25\nALDA,Put,25"
    )
    assert (holdings.weights, holdings.unmatched) == ({"ALDA": 0.5, "CORV": 0.25}, {"ALDA Put": 0.25})


def test_deposit_distinguished_from_cash_account_stock(read_holdings_file):
    holdings = read_holdings_file(
        "Symbol,Security Description,Type,Value\nALDA,Alda,Cash,50\nZED,Zed,Cash,30\n"
        "--,DIRECT DEPOSIT PROGRAM,Cash,20"
    )
    assert (holdings.unmatched, holdings.cash) == ({"ZED": 0.3}, 0.2)


@pytest.mark.parametrize(
    "content",
    [
        "Pay Date,Symbol,Shares,Amount\n2024-02-15,ALDA,3,2.4\n2024-03-14,CORV,10,3.75",
        "Date,Symbol,Description,Amount\n2024-02-15,ALDA,ALDA Cash Dividend,2\n2024-03-14,CORV,CORV Cash Dividend,3",
        "Trade date,Ticker,Quantity,Value\n2024-01-15,ALDA,3,-30\n2024-01-16,CORV,10,-90\n2024-01-18,,,500",
        "Symbol,Quantity,Date Sold,Proceeds\nALDA,3,2024-03-15,170\nCORV,10,2024-03-19,200",
        "Symbol,Side,Status,Total Qty\nALDA,Buy,Filled,3\nCORV,Buy,Cancelled,50\nCORV,Buy,Filled,10",
    ],
)
def test_dividend_sale_and_order_lists_rejected(read_holdings_file, content):
    with pytest.raises(TrendtuiError, match="history of transactions"):
        read_holdings_file(content)


# PRICES is the total return index of stocks that pay 2% on row 20, of which one splits 2 for 1 on row 40.
ROW_INDICES = np.arange(len(PRICES))[:, None]
SPLIT_RATIOS = PRICES * 0 + np.where(ROW_INDICES == 40, [2, 1, 1, 1], 1)
CLOSE = PRICES / np.where(ROW_INDICES >= 20, 1.02, 1)
RAW_CLOSE, DIVIDENDS = CLOSE / SPLIT_RATIOS.cumprod(), CLOSE * np.where(ROW_INDICES == 20, 0.02, 0)


def build_long_frame(**fields):
    return pd.concat(
        {name: frame.rename_axis(columns="ticker").stack() for name, frame in fields.items()}, axis=1
    )


def build_wide_frame(**suffixes):
    return pd.concat([frame.add_suffix(suffix) for suffix, frame in suffixes.items()], axis=1)


VENDOR_FRAMES = {
    "CRSP's factor less one": build_long_frame(PRC=RAW_CLOSE, FACPR=SPLIT_RATIOS - 1, DIVAMT=DIVIDENDS),
    "CRSP's newer names": build_long_frame(
        DlyOpen=RAW_CLOSE, DlyClose=RAW_CLOSE, DlyCumFacPr=1 / SPLIT_RATIOS.cumprod(), DlyOrdDivAmt=DIVIDENDS
    ),
    "Compustat's dividends": build_long_frame(prccd=CLOSE, div=DIVIDENDS),
    "Bloomberg": build_long_frame(PX_LAST=CLOSE, DAY_TO_DAY_TOT_RETURN_GROSS_DVDS=100 * PRICES.pct_change()),
    "Datastream's codes": build_wide_frame(**{"(P)": CLOSE, "(RI)": PRICES}),
    "Datastream's names": build_wide_frame(**{" - PRICE INDEX": CLOSE, " - TOT RETURN IND": PRICES}),
    "Datastream, long": build_long_frame(P=CLOSE, RI=PRICES, MV=7 * CLOSE),
    "FactSet": build_long_frame(p_price=RAW_CLOSE, p_split_factor=1 / SPLIT_RATIOS, p_divs_pd=DIVIDENDS),
    "adjusted for splits only": build_long_frame(
        close=RAW_CLOSE, split_adjusted_close=CLOSE, dividend_per_share=DIVIDENDS
    ),
    "adjusted, in brackets": build_long_frame(**{"Close": RAW_CLOSE, "Close (adjusted)": PRICES}),
    "unadjusted, in brackets": build_long_frame(**{"Close (unadjusted)": RAW_CLOSE, "Close": PRICES}),
    "adjusted, in Spanish": build_long_frame(**{"Cierre": RAW_CLOSE, "Cierre ajustado": PRICES}),
    "a yield is no payment": build_long_frame(**{"close": PRICES, "Dividend (%)": 100 * DIVIDENDS / CLOSE}),
    "log returns under a plain name": build_long_frame(close=RAW_CLOSE, ret=np.log(PRICES).diff()),
    "adjusted last": build_long_frame(Last=RAW_CLOSE, AdjLast=PRICES),
    "a day's return": build_long_frame(close=RAW_CLOSE, ret_1d=PRICES.pct_change()),
    "bars by their letters": build_long_frame(o=CLOSE, h=2 * CLOSE, l=RAW_CLOSE, c=PRICES),
    "the year's dividend on every day": build_long_frame(close=PRICES, dividend=PRICES * 0 + 0.4),
}


@pytest.mark.parametrize("vendor", VENDOR_FRAMES)
def test_vendor_fields_yield_total_returns(vendor):
    series = load_files(InMemoryInput("prices", VENDOR_FRAMES[vendor])).series
    pd.testing.assert_frame_equal(
        series.pct_change(),
        PRICES.pct_change(),
        check_names=False,
        check_freq=False,
        check_index_type=False,
        atol=1e-6,
    )


def test_ticker_forward_filled_in_long_format(tmp_path):
    rows = LONG_PRICES.sort_values(["ticker", "Date"])
    rows = rows.assign(ticker=rows.ticker.mask(rows.ticker.duplicated(), ""))
    assert_series_equal(load_files(write_file(tmp_path, rows.to_csv(index=False))))


@pytest.mark.parametrize(
    ("close", "zone"), [("12h", "UTC"), ("15h", "Asia/Riyadh"), ("17h15min", None), ("14h30min", None)]
)
def test_sunday_trading_dates_not_shifted(close, zone):
    prices = PRICES.shift(-1, freq="D")
    assert_series_equal(
        load_files(InMemoryInput("prices", prices.shift(freq=close).tz_localize(zone))), prices
    )


def test_new_year_distinguishes_riyadh_from_tokyo():
    year_end = PRICES.set_axis(pd.bdate_range("2024-12-02", periods=len(PRICES)))
    riyadh, tokyo = year_end.drop("2024-12-10").shift(-1, freq="D"), year_end.drop("2025-01-01")
    assert_series_equal(load_files(InMemoryInput("prices", riyadh.shift(15, freq="h"))), riyadh)
    assert_series_equal(load_files(InMemoryInput("prices", tokyo.shift(-9, freq="h"))), tokyo)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Tokyo"])
def test_monthly_local_midnight_in_utc_is_corrected(zone):
    monthly = PRICES.set_axis(pd.date_range("2015-01-01", periods=len(PRICES), freq="MS"))
    assert_series_equal(
        load_files(InMemoryInput("prices", monthly.tz_localize(zone).tz_convert("UTC"))), monthly
    )


@pytest.mark.parametrize(
    "date_format",
    [
        "%G-W%V",
        "%Y%m%dT090000Z",
        "%d%b%Y:00:00:00",
        "%Y%m%d 16:00:00 US/Eastern",
        "%a %b %d %Y 00:00:00 GMT-0500 (Eastern Time)",
    ],
)
def test_vendor_date_formats_are_parsed(tmp_path, date_format):
    weekly = PRICES.set_axis(pd.date_range("2020-06-07", periods=len(PRICES), freq="W-SUN"))
    assert_series_equal(load_files(write_file(tmp_path, weekly.to_csv(date_format=date_format))), weekly)


@pytest.mark.parametrize(
    ("local_zone", "export_zone"), [("Pacific/Auckland", "UTC"), ("Asia/Tokyo", "America/New_York")]
)
def test_midnight_in_other_timezone_is_corrected(local_zone, export_zone):
    summer = PRICES.shift(126, freq="D")
    assert_series_equal(
        load_files(InMemoryInput("prices", summer.tz_localize(local_zone).tz_convert(export_zone))), summer
    )


def test_day_serials_with_1960_epoch(tmp_path):
    assert_series_equal(
        load_files(write_file(tmp_path, PRICES.set_axis((PRICES.index - pd.Timestamp("1960")).days).to_csv()))
    )


def test_side_by_side_format_emits_dividend_warning(tmp_path):
    rows = "".join(
        f"{day:%F},{row.ALDA},{day:%F},{row.BRIX},{day:%F},{row.CORV}\n" for day, row in PRICES.iterrows()
    )
    dataset = load_files(
        write_file(tmp_path, f"ALDA,,BRIX,,CORV,\nDate,PX_LAST,Date,PX_LAST,Date,PX_LAST\n{rows}")
    )
    assert_series_equal(dataset, PRICES[["ALDA", "BRIX", "CORV"]])
    assert "includes dividends" in join_diagnostics(dataset, "gap")


def test_summary_statistic_rows_excluded_from_items():
    dataset = load_files(InMemoryInput("ratios", pd.concat([RATIOS, RATIOS.describe()])))
    assert_features_equal(dataset)
    assert "75%" in join_diagnostics(dataset)
