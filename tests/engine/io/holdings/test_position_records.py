"""Tests that the security, currency, lots and account of each position survive reading."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from tests.support.io_data import join_diagnostics, write_file
from trendtui.engine.config import ReadOptions
from trendtui.engine.errors import AmbiguousInputError, TrendtuiError
from trendtui.engine.io import PricingContext, read_accounts, read_holdings
from trendtui.engine.io.exchanges import EXCHANGE_BY_SUFFIX, find_exchange, split_ticker
from trendtui.engine.io.instruments import fill_default_currency, infer_instrument
from trendtui.engine.io.name_matching import compare_company_names

USD_RATES = {"USD": 1.0, "EUR": 1.25, "CAD": 0.8, "GBP": 1.5, "TWD": 0.032, "SEK": 0.1, "KWD": 3.0}
PRICES = {"AAA": 100.0, "BBB": 100.0, "CCC": 100.0}


def get_exchange_rate(source, target):
    return USD_RATES[source] / USD_RATES[target] if {source, target} <= USD_RATES.keys() else None


def build_pricing(prices, metadata=None, currency="", history=None):
    """`metadata` maps an item to the (type, currency, name) that the dataset states."""
    instruments = {item: infer_instrument(item, *(metadata or {}).get(item, ())) for item in prices}
    return PricingContext(
        prices, None, fill_default_currency(instruments), get_exchange_rate, (), currency, history
    )


@pytest.fixture
def read_content(tmp_path):
    def read_file(
        content, prices=PRICES, metadata=None, currency="", history=None, lot_method="fifo", **options
    ):
        pricing, path = build_pricing(prices, metadata, currency, history), str(write_file(tmp_path, content))
        return read_holdings(path, list(prices), pricing, ReadOptions(**options), lot_method=lot_method)

    return read_file


def get_values(holdings):
    return {position.item or position.ticker: position.value for position in holdings.positions}


def list_lots(position):
    return [
        (lot.acquired and str(lot.acquired), lot.quantity, lot.cost and round(lot.cost, 2))
        for lot in position.lots
    ]


def test_every_yfinance_suffix_has_an_exchange():
    constants = pytest.importorskip("yfinance.const")
    assert set(constants._MIC_TO_YAHOO_SUFFIX.values()) - {""} <= EXCHANGE_BY_SUFFIX.keys()


@pytest.mark.parametrize(
    ("ticker", "expected"),
    [
        ("BBCA.JK", ("IDR", 1)),
        ("6123.TWO", ("TWD", 1)),
        ("600519.SS", ("CNY", 1)),
        ("VOLVB SS Equity", ("SEK", 1)),
        ("NBK.KW", ("KWD", 0.001)),
        ("LON:VOD", ("GBP", 0.01)),
        ("VODl_EQ", ("GBP", 0.01)),
        ("SAP:xetr", ("EUR", 1)),
        ("REI.UN", ("", 1)),
        ("Volvo AB", ("", 1)),
        ("AAA", ("", 1)),
    ],
)
def test_ticker_notation_gives_currency_and_unit(ticker, expected):
    instrument = infer_instrument(ticker)
    assert (instrument.currency, instrument.price_multiplier) == expected


def test_ambiguous_exchange_needs_a_currency():
    assert find_exchange("TSE") is None
    assert find_exchange("TSE", "CAD") == split_ticker("RY.TO")[1] == find_exchange("Toronto Stock Exchange")
    assert find_exchange("Nasdaq Stockholm").currency == "SEK"


def test_unknown_suffix_is_not_usd():
    instruments = build_pricing({"AAA": 1, "BBB.DE": 1, "CCC.XYZ": 1, "7203": 1}).instruments
    assert [instrument.currency for instrument in instruments.values()] == ["USD", "EUR", "", ""]


@pytest.mark.parametrize(
    ("stated", "listed", "symbol", "expected"),
    [
        ("INTL BUSINESS MACHS", "International Business Machines", "IBM", True),
        ("INTERNATIONAL BUS MACH CORP COM", "IBM", "IBM", True),
        ("WAL-MART STORES", "Walmart", "WMT", True),
        ("AT&T INC", "AT&T", "T", True),
        ("3M CO", "3M Company", "MMM", True),
        ("GE AEROSPACE", "General Electric", "GE", True),
        ("META PLATFORMS INC", "Facebook", "META", None),
        ("Common Stock", "Boeing", "BA", None),
        ("Deutsche Telekom AG", "DTE Energy Co.", "DTE", False),
        ("BAE Systems plc", "Boeing Company", "BA", False),
        ("Telus Corp", "AT&T Inc", "T", False),
    ],
)
def test_company_names_are_compared_leniently(stated, listed, symbol, expected):
    assert compare_company_names(stated, listed, symbol) is expected


US_METADATA = {"AAA": ("", "USD", "Alpha Inc"), "BA": ("", "USD", "Boeing")}


@pytest.mark.parametrize(
    ("content", "metadata"),
    [
        ("Ticker,Value (USD)\nAAA,60\nBA.L,40", None),
        ("Ticker,Value (USD)\nAAA US Equity,60\nBA LN Equity,40", None),
        ("Ticker,Value (USD)\nAAA,60\nBA.,40", US_METADATA),
        ("Ticker,Exchange,Value (USD)\nAAA,NYSE,60\nBA,LSE,40", None),
        ("Ticker,Name,Value (USD)\nAAA,Alpha,60\nBA,BAE Systems,40", US_METADATA),
        ("Ticker,Currency,Quantity,Price,Value (USD)\nAAA,USD,0.6,100,60\nBA,GBP,2,13.33,40", US_METADATA),
        ("Ticker,Type,Value (USD)\nAAA,Stock,60\nBA,Crypto,40", US_METADATA),
    ],
)
def test_contradiction_prevents_match(read_content, content, metadata):
    holdings = read_content(content, {"AAA": 100.0, "BA": 200.0}, metadata)
    assert (holdings.weights, list(holdings.unmatched.values())) == ({"AAA": 0.6}, [0.4])
    assert "is not BA" in join_diagnostics(holdings, "unmatched")


@pytest.mark.parametrize(
    "content",
    [
        "Ticker,Name,Quantity,Price\nAAA,Alpha,1,100\nBA,Renamed Aerospace,1,200",
        "Ticker,Name,Quantity,Price\nAAA,Alpha,1,$50\nBA,Renamed Aerospace,1,$70",
        "Ticker,Name,Quantity,Price\nAAA,Alpha,1,100\nBA,BOEING CO COM,1,70",
        "Ticker,Currency,Quantity,Price\nAAA,EUR,1,80\nBA,EUR,1,160",
        "Ticker,Exchange,Quantity\nAAA,SMART,1\nBA,NYSE,1",
    ],
)
def test_renaming_or_stale_price_keeps_match(read_content, content):
    assert list(read_content(content, {"AAA": 100.0, "BA": 200.0}, US_METADATA).weights) == ["AAA", "BA"]


@pytest.mark.parametrize(
    ("content", "item"),
    [
        ("Symbol,Exchange,Quantity\nAAA,NYSE,5\nCCC,TSX,5", "CCC.TO"),
        ("Symbol,Exchange,Quantity\nAAA,NYSE,5\nCCC,XNAS,5", "CCC"),
        ("Symbol,Currency,Quantity\nAAA,USD,5\nCCC,CAD,5", "CCC.TO"),
        ("Symbol,Quantity\nAAA,5\nCCC CN Equity,5", "CCC.TO"),
        ("Symbol,Quantity\nAAA,5\nTSX:CCC,5", "CCC.TO"),
        ("Symbol,Type,Quantity\nAAA,Stock,5\nBTC,Crypto,5", "BTC-USD"),
        ("Symbol,Type,Quantity\nAAA,Stock,5\nBTC,ETF,5", "BTC"),
        ("Symbol,Valuta,Antal\nAAA,USD,5\nVOLV B,SEK,5", "VOLV-B.ST"),
        ("Symbol,Antal\nAAA,5\nVOLVB SS Equity,5", "VOLV-B.ST"),
    ],
)
def test_exchange_type_or_currency_selects_listing(read_content, content, item):
    prices = {"AAA": 100.0, "CCC": 100.0, "CCC.TO": 50.0, "BTC": 30.0, "BTC-USD": 4e4, "VOLV-B.ST": 200.0}
    assert list(read_content(content, prices).weights) == ["AAA", item]


@pytest.mark.parametrize(
    ("content", "quote", "metadata", "expected"),
    [
        ("Symbol,Shares\nAAA.L,10\nBBB.L,1", 100, (), 10),
        ("Symbol,Shares,Currency\nAAA.L,10,GBP\nBBB.L,1,GBP", 100, (), 10),
        ("Symbol,Shares,Currency\nAAA.L,10,GBP\nBBB.L,1,GBp", 100, (), 1000),
        ("Symbol,Shares,Currency,Price\nAAA.L,10,GBP,1\nBBB.L,1,GBp,900", 100, (), 10),
        ("Symbol,Shares,Currency\nAAA.L,10,USD\nBBB.L,1,GBp", 150, (), 1000),
        ("Symbol,Shares,Price\nAAA.L,10,150\nBBB.L,1,900", 150, ("ETF", "USD"), 1000),
        ("Symbol,Shares,Price\nAAA.L,10,£100\nBBB.L,1,900p", 100, (), 1000),
        ("Code,Units held,Price (pence),Value (£)\nAAA,10,100,10\nBBB,1,900,9", 100, (), 10),
    ],
)
def test_stated_currency_overrules_suffix(read_content, content, quote, metadata, expected):
    holdings = read_content(content, {"AAA.L": quote, "BBB.L": 900.0}, {"AAA.L": metadata}, "GBP")
    assert get_values(holdings) == pytest.approx({"AAA.L": expected, "BBB.L": 9})
    instrument = holdings.instruments["AAA.L"]
    dataset_value = 10 * quote * instrument.price_multiplier * get_exchange_rate(instrument.currency, "GBP")
    assert dataset_value == pytest.approx(expected)


@pytest.mark.parametrize(
    "content",
    [
        "Symbol,Currency,Value (USD)\nAAA,USD,40\nBBB.L,GBP,40\nBA,USD,20",
        "Symbol,Value (USD)\nAAA,40\nBBB.L,40\nBA,20",
    ],
)
def test_us_ticker_does_not_match_foreign_listing(read_content, content):
    assert read_content(content, {"AAA": 1.0, "BBB.L": 1.0, "BA.L": 1.0}).unmatched == {"BA": 0.2}


def test_bare_tickers_have_no_currency(read_content):
    holdings = read_content("Symbol,Value (JPY)\nAAA,500\nBBB,300")
    assert (holdings.currency, holdings.instruments["AAA"].currency) == ("JPY", "")
    assert read_content("Symbol,Shares\nAAA,5\nBBB,3").currency == ""


def test_exchange_rate_resolves_dollar_sign(read_content):
    holdings = read_content(
        "Symbol,Currency,Quantity,Price,Value\nAAA,USD,10,$100,$1250\nBBB,USD,2,$100,$250"
    )
    assert (holdings.currency, holdings.value) == ("CAD", 1500)


def test_cost_in_reporting_currency_is_preferred(read_content):
    content = "Symbol,Currency,Quantity,Book Value (Market),Book Value (CAD),Value\nAAA,USD,10,800,1040,1000"
    assert read_content(content, currency="CAD").positions[0].lots[0].cost == pytest.approx(1040)


def test_amount_that_counts_shares_is_quantity(read_content):
    assert read_content("Symbol,Amount,Closing,Value in EUR\nAAA,10,100,1000").shares == {"AAA": 10}


def test_listed_note_is_priced_per_share(read_content):
    metadata = {"AAA": ("EQUITY", "USD", "Alpha 4.95% Junior Subordinated Notes due January 30, 2080")}
    assert (
        read_content("Symbol,Description,Shares\nAAA,ALPHA 4.95% 01/30/2080,10", metadata=metadata).value
        == 1000
    )


@pytest.mark.parametrize("row", ["USD,Cash,500", "USD,Currency,500", "EUR,Cash,400", "Cash (EUR),,400"])
def test_currency_row_is_cash(read_content, row):
    content = f"Symbol,Type,Quantity\nAAA,Stock,5\n{row}"
    assert read_content(content, {"AAA": 100.0, "USD": 30.0}, US_METADATA, "USD").cash_by_account == {"": 500}


@pytest.mark.parametrize(
    "content",
    [
        "Symbol,Quantity,Price,Multiplier\nAAA,8,100,1\nAAA FUT,4,5,10",
        "Symbol,Type,Quantity,Price\nAAA,Stock,8,100\nAAA,Call,1,2",
        "Symbol,Quantity,Price\nAAA,8,100\nAAA 12/15/2023 110.00 C,1,2",
        "Symbol,Quantity,Price\nAAA,8,100\n-AAA231215C110,1,2",
    ],
)
def test_contract_value_includes_multiplier(read_content, content):
    assert list(read_content(content).unmatched.values()) == [0.2]


def test_value_that_contradicts_price_is_ambiguous(read_content):
    content = "Symbol,Quantity,Price,Value\nAAA,5,100,1500\nBBB,3,100,300"
    with pytest.raises(
        AmbiguousInputError, match=r"Value of AAA is 1,500.00, but Quantity × Price gives 500"
    ):
        read_content(content)
    assert read_content(content, size_column="Quantity × Price").value == 800


@pytest.mark.parametrize("row", ["AAA,5,100,530", "AAA,100000,0.01,530"])
def test_accrued_interest_or_rounded_price_is_accepted(read_content, row):
    assert read_content(f"Symbol,Quantity,Price,Value\n{row}\nBBB,3,100,300").value == 830


# CCC.DE is worth 1,000 EUR, which is 1,250 USD, and cost 400 EUR, which is 500 USD.
@pytest.mark.parametrize(
    "content",
    [
        "Symbol,Quantity,Average Cost\nAAA,1,90\nCCC.DE,10,40",
        "Symbol,Quantity,Average Cost (USD)\nAAA,1,90\nCCC.DE,10,50",
        "Symbol,Quantity,Book Value (USD),Market Value,Market Value Currency\nAAA,1,90,100,USD\nCCC.DE,10,500,1000,EUR",
        "Symbol,Quantity,Book Value,Book Value Currency\nAAA,1,90,USD\nCCC.DE,10,500,USD",
        "Symbol,Currency,Cost Basis,Value,Unrealized P/L,Value (USD)\n"
        "AAA,USD,90,100,10,100\nCCC.DE,EUR,400,1000,600,1250",
        "Symbol,Currency,Cost Basis,Unrealized P/L,Value (USD)\nAAA,USD,90,10,100\nCCC.DE,EUR,500,750,1250",
        "Symbol,Currency,Cost Basis,Unrealized P/L,Value (USD)\nAAA,USD,90,10,100\nCCC.DE,EUR,400,600,1250",
        "Symbol,Valuta,Antal,GAV,Kurs,Värde USD\nAAA,USD,1,90,100,100\nCCC.DE,EUR,10,40,100,1250",
        "Symbol,Currency,Quantity,Price,Value,Cost Basis\nAAA,USD,1,100,100,90\nCCC.DE,EUR,10,100,1250,500",
        "Symbol,Currency,PositionValue,CostBasisMoney,FXRateToBase\nAAA,USD,100,90,1\nCCC.DE,EUR,1000,400,1.25",
        "Action,Time,Ticker,No. of shares,Price / share,Currency (Price / share),Total,Currency (Total)\n"
        "Market buy,2023-01-05 10:00:00,AAA,1,90,USD,60,GBP\nMarket buy,2023-01-06 10:00:00,CCC,10,40,EUR,333.33,GBP",
    ],
)
def test_cost_is_converted_once(read_content, content):
    holdings = read_content(content, {"AAA": 100.0, "CCC.DE": 100.0}, currency="USD")
    lots = [(lot.value, lot.cost) for position in holdings.positions for lot in position.lots]
    assert lots == [pytest.approx((100, 90)), pytest.approx((1250, 500))]


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("Average Cost (£)", 8),
        ("Average Cost", 8),
        ("Average Cost", 800),
        ("Avg price (p)", 800),
        ("Cost (£)", 4000),
    ],
)
def test_cost_unit_is_stated_or_plausible(read_content, header, cell):
    (position,) = read_content(f"Symbol,Shares,{header}\nAAA.L,500,{cell}", {"AAA.L": 1000.0}).positions
    assert (position.value, list_lots(position)) == (5000, [(None, 500, 4000)])


@pytest.mark.parametrize(
    ("content", "cost"),
    [
        ("symbol,shares,cost_basis\nAAA,0.8,$95\nBBB,0.25,$90\nCCC,0.2,$84", 76),
        ("symbol,shares,cost_basis\nAAA,0.8,$76\nBBB,0.25,$22\nCCC,0.2,$17", 76),
        ("Symbol,Quantity,Value,Cost Basis\nAAA,5,500,100", 100),
        ("Symbol,Quantity,Value,Cost Basis,Gain\nAAA,2,200,60,80", 120),
        ("Date,Action,Symbol,Quantity,Price,Amount\n2023-01-18,Buy,AAA,5,$90,($455)", 455),
        ("Symbol,Current Price,Purchase Price,Quantity,Commission,Transaction Type\nAAA,100,90,5,5,BUY", 455),
        ("Symbol,Quantity,Value,Total Cost,Adjusted Cost\nAAA,5,500,280,300", 300),
        ("Instrument,Qty,Trade Price,Mark,P/L Open,P/L Day\nAAA,+5,60,90,$150,$5", 300),
        ("Symbol,Quantity,Value,Unrealized G/L Amt.\nAAA,5,500,200", 300),
        ("Symbol,Quantity,BuyPrice\nAAA,5,60", 300),
        ("Symbol,Quantity,Value,Invested\nAAA,5,500,300", 300),
        ("Symbol,Quantity,Value,ProfitLoss\nAAA,5,500,200", 300),
        ("Instrument,Qty.,Avg. cost,LTP,Cur. val,P&L,Net chg.,Day chg.\nAAA,5,60,100,500,200,66.67,0.5", 300),
        ("Symbol,Quantity,Value,Cost Basis,Gain\nAAA,5,500,300,66.7%", 300),
        ("Symbol,Quantity,Value,Cost Basis,Gain (day)\nAAA,5,500,300,2", 300),
    ],
)
def test_cost_basis_is_recognized(read_content, content, cost):
    assert read_content(content).positions[0].lots[0].cost == pytest.approx(cost)


@pytest.mark.parametrize(
    ("content", "costs"),
    [
        ("Symbol,Quantity,Value,Cost Basis,Unrealized Gain\nAAA,5,500,300,20", [300, 480]),
        ("Symbol,Quantity,Cost\nAAA,5,90", [90, 450]),
    ],
)
def test_doubtful_cost_is_ambiguous(read_content, content, costs):
    with pytest.raises(AmbiguousInputError, match="--cost-column") as error_info:
        read_content(content)
    results = [read_content(content, cost_column=choice) for choice, _ in error_info.value.choices]
    assert [holdings.positions[0].lots[0].cost for holdings in results] == pytest.approx(costs)


def test_cost_column_names_an_unknown_header(read_content):
    content = "Symbol,Quantity,Hankinta\nAAA,50,3000"
    assert read_content(content).positions[0].lots[0].cost is None
    assert read_content(content, cost_column="hankinta").positions[0].lots[0].cost == 3000
    with pytest.raises(TrendtuiError, match=r"--cost-column cannot be 'Basis'.*Hankinta"):
        read_content(content, cost_column="Basis")


@pytest.mark.parametrize(
    "content",
    [
        "Symbol,Last Price $,Quantity,Price Paid $,Value $\n"
        "AAA,100,5,60,500\n  03/15/2019,100,3,50,300\n  --,100,2,75,200\n"
        "BBB,100,3,90,300\n  --,100,3,90,300\nTOTAL,,,570,800",
        "Level,Symbol,Open,Quantity,Cost Basis,Value\nSummary,AAA,-,5,300,500\nLot,AAA,2019-03-15,3,150,300\n"
        "Lot,AAA,-,2,150,200\nSummary,BBB,-,3,270,300\nLot,BBB,-,3,270,300",
        "Symbol,Acquired,Quantity,Total Cost,Value\nAAA,,5,300,500\n,03/15/2019,3,150,\n,,2,150,\nBBB,,3,270,300",
        "Symbol,Acquired,Quantity,Total Cost\nAAA,,5,300\nAAA,03/15/2019,3,150\nAAA,Various,2,150\nBBB,,3,270",
        "Symbol,Date Acquired,Quantity,Total Cost\nAAA,2019-03-15,3,150\nBBB,,3,270\nAAA,,2,150",
        "Symbol,Quantity,Price Paid,Value\nAAA,5,60,500\n2019-03-15,3,50,300\nBBB,3,90,300",
    ],
)
def test_lots_are_counted_once(read_content, content):
    holdings = read_content(content)
    assert get_values(holdings) == pytest.approx({"AAA": 500, "BBB": 300})
    assert set(list_lots(holdings.positions[0])) == {("2019-03-15", 3, 150), (None, 2, 150)}


def test_undated_lot_beside_equal_dated_lot_is_kept(read_content):
    content = "Symbol,Acquired,Quantity\nAAA,,5\nAAA,2019-03-15,5\nBBB,2020-03-16,3"
    assert read_content(content).shares == {"AAA": 10, "BBB": 3}


@pytest.mark.parametrize(
    ("content", "quantities"),
    [
        ("Symbol,Acquired,Quantity\nAAA,,5\nAAA,2019-03-15,5\nBBB,,3", [5, 5]),
        ("Symbol,Acquired,Quantity,Total Cost\nAAA,,5,\nAAA,2019-03-15,5,400", [5, 5]),
        ("Symbol,Acquired,Quantity,Total Cost\nAAA,,5,100\nAAA,2019-03-15,5,400", [5, 5]),
        (
            "Symbol,Acquired,Quantity,Total Cost\nAAA,,5,100\nAAA,2019-03-15,2,150\nAAA,2020-03-16,3,250",
            [5, 2, 3],
        ),
        ("Symbol,Acquired,Quantity,Total Cost\nAAA,,5,400\nAAA,2019-03-15,5,400", [5]),
        ("Symbol,Acquired,Quantity,Unit Cost\nAAA,,5,80\nAAA,2019-03-15,2,50\nAAA,2020-03-16,3,100", [2, 3]),
        ("Symbol,Acquired,Quantity\nAAA,,5\nAAA,2019-03-15,5\nBBB,,3\nBBB,2020-03-16,3", [5]),
    ],
)
def test_undated_row_is_a_summary_only_with_evidence(read_content, content, quantities):
    assert [lot.quantity for lot in read_content(content).positions[0].lots] == quantities


def test_dated_lot_that_equals_a_column_sum_is_no_total(read_content):
    holdings = read_content(
        "Symbol,Change $,Quantity,Price Paid $,Value $\nAAA,1,5,60,500\n03/15/2019,1,3,50,300\n"
        "03/16/2020,1,2,75,200\nBBB,-0.5,3,90,300\n03/17/2021,-0.5,3,90,300\nCASH,,,,70"
    )
    assert list_lots(holdings.positions[0]) == [("2019-03-15", 3, 150), ("2020-03-16", 2, 150)]


@pytest.mark.parametrize(
    ("content", "cash"),
    [
        ("Symbol,Shares\nAAA,1\nCash,500", 500),
        ("Symbol,Shares\nAAA,1\nBBB.DE,1\nCash,500", 500),
        ("Symbol,Shares,Price\nAAA,1,100\nCash,600,", 400),
    ],
)
def test_bare_cash_has_requested_currency_unless_file_has_its_own(read_content, content, cash):
    holdings = read_content(content, {"AAA": 100.0, "BBB.DE": 100.0}, currency="GBP")
    assert holdings.cash_by_account == {"": pytest.approx(cash)}


@pytest.mark.parametrize(
    "content",
    [
        "Symbol,Quantity,Market Value (SEK)\nAAA.L,10,1350",
        "Symbol,Quantity,Market Value\nAAA.L,10,1350",
        "Symbol,Quantity,Price,Market Value\nAAA.L,10,900,1350",
    ],
)
def test_converted_value_keeps_pence_unit(read_content, content):
    holdings = read_content(content, {"AAA.L": 900.0}, currency="SEK")
    assert (holdings.value, holdings.instruments["AAA.L"].price_multiplier) == (pytest.approx(1350), 0.01)


@pytest.mark.parametrize("currency", ["SEK", "NOK"], ids=["with rate", "without rate"])
def test_value_in_account_currency_beside_listing_currency(read_content, currency):
    content = (
        f"Kortnamn;Volym;Marknadsvärde;GAV ({currency});Valuta\nAAA;10;10500;600;USD\nBBB;2;1900;700;USD"
    )
    holdings = read_content(content)
    assert (holdings.currency, holdings.value) == (currency, 12400)
    assert list_lots(holdings.positions[0]) == [(None, 10, 6000)]


def test_local_values_beside_weights_are_converted(read_content):
    holdings = read_content(
        "Equity Symbol,Equity Description,Currency,Quantity,Market Price,Market Value,% Of Portfolio\n"
        "AAA,ALPHA INC,USD,6,100,600,60\nBA,BRAVO MINING,CAD,2.5,200,500,40",
        {"AAA": 100.0, "BA": 200.0},
        US_METADATA,
        "USD",
    )
    assert get_values(holdings) == pytest.approx({"AAA": 600, "BA (BRAVO MINING)": 400})


TRADES = [
    "2023-01-05,Buy,AAA,10,50",
    "2023-02-06,Buy,AAA,10,90",
    "2023-03-06,Sell,AAA,15,95",
    "2023-04-06,Buy,AAA,1,80",
    "2023-05-08,Buy,BBB,5,80",
    "2023-05-08,Sell,BBB,5,85",
]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("lot_method", "lot"),
    [
        ("fifo", ("2023-02-06", 5, 450)),
        ("highest-cost", ("2023-01-05", 5, 250)),
        ("average", ("2023-02-06", 5, 350)),
    ],
)
def test_past_sales_take_lots_by_method(read_content, lot_method, lot, step):
    content = "\n".join(["Date,Type,Symbol,Quantity,Price", *TRADES[::step]])
    (position,) = read_content(content, lot_method=lot_method).positions
    assert (position.quantity, list_lots(position)) == (6, [lot, ("2023-04-06", 1, 80)])


@pytest.mark.parametrize(
    ("price", "quantity", "warning"), [(81, 5, ""), (810, 50, "10 for 1"), (8, 5, "check the shares")]
)
def test_lot_before_split_is_adjusted(read_content, price, quantity, warning):
    history = pd.DataFrame({"AAA": [80.0, 100.0]}, pd.to_datetime(["2023-01-10", "2023-06-30"]))
    holdings = read_content(
        f"Symbol,Purchase Date,Shares,Purchase Price\nAAA,2023-01-10,5,{price}", history=history
    )
    assert (holdings.value, list_lots(holdings.positions[0])) == (
        100 * quantity,
        [("2023-01-10", quantity, 5 * price)],
    )
    warnings = join_diagnostics(holdings, "suspicious")
    assert warning in warnings and bool(warning) == bool(warnings)


HEADER = "Symbol,Quantity,Value\n"


@pytest.mark.parametrize(
    "content",
    [
        f"Positions for all accounts\n\nJoint ...111\n{HEADER}AAA,3,300\nBBB,3,300\nAccount Total,--,600\n\n"
        f"Roth IRA ...222\n{HEADER}AAA,2,200\nCash,--,200\nAccount Total,--,400",
        f"Joint ...111\nStocks\n{HEADER}AAA,3,300\n\nFunds\n{HEADER}BBB,3,300\n\nRoth IRA ...222\n{HEADER}CCC,4,400",
        f"{HEADER}Joint ...111,,\nAAA,3,300\nBBB,3,300\nRoth IRA ...222,,\nAAA,4,400",
        f"Account,{HEADER}Joint ...111,AAA,3,300\n,BBB,3,300\nRoth IRA ...222,AAA,4,400",
    ],
)
def test_sections_and_columns_name_accounts(read_content, tmp_path, content):
    expected, household = {"Joint ...111": 600, "Roth IRA ...222": 400}, read_content(content)
    assert {name: household.select_account(name).value for name in household.accounts} == expected
    accounts = read_accounts(str(write_file(tmp_path, content)), list(PRICES), build_pricing(PRICES))
    assert {name: holdings.value for name, holdings in accounts.items()} == expected


def test_sections_with_their_own_cash_are_accounts(read_content):
    holdings = read_content("Ann\nSymbol,Quantity\nAAA,5\nCash,10\n\nBo\nSymbol,Quantity\nBBB,3\nCash,20")
    assert holdings.cash_by_account == {"Ann": 10, "Bo": 20}


def test_account_with_only_cash_is_kept(read_content):
    header = "Symbol,Description,Quantity,Price,Value,Type\n"
    holdings = read_content(
        f"Joint ...111\n{header}AAA,Alpha,3,100,300,Equity\nAccount Total,--,--,--,300,--\n\n"
        f"Savings ...222\n{header}Cash & Cash Investments,--,--,--,50,Cash and Money Market\n"
        "Account Total,--,--,--,50,--"
    )
    assert holdings.cash_by_account == {"Joint ...111": 0, "Savings ...222": 50}


def test_total_label_in_a_late_ticker_column_is_no_position(read_content):
    content = "Value,Price,Quantity,Description,Symbol\n300,100,3,Alpha,AAA\n300,--,--,--,Account Total"
    assert get_values(read_content(content)) == {"AAA": 300}


def test_all_sheets_are_accounts(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
        for name, value in (("Ann", 60), ("Bo", 40)):
            pd.DataFrame({"Ticker": ["AAA", "Cash"], "Value": value}).to_excel(
                writer, sheet_name=name, index=False
            )
    holdings = read_holdings(
        str(tmp_path / "book.xlsx"), list(PRICES), options=ReadOptions(holdings_sheet="all")
    )
    assert holdings.cash_by_account == {"Ann": 60, "Bo": 40}


def test_each_account_keeps_its_latest_snapshot(read_content):
    holdings = read_content(
        "As of,Account,Symbol,Value\n2023-05-31,A,AAA,1\n2023-06-30,A,AAA,60\n2023-06-29,B,AAA,40"
    )
    assert [(position.account, position.value) for position in holdings.positions] == [("A", 60), ("B", 40)]


# The quote, its multiplier to major units, and the currency of each item.
LISTINGS = {
    "AAA": (120.0, 1, "USD"),
    "BBB.DE": (45.0, 1, "EUR"),
    "CCC.L": (850.0, 0.01, "GBP"),
    "DDD.TO": (30.0, 1, "CAD"),
    "EEE.KW": (900.0, 0.001, "KWD"),
}


def generate_lots(seed):
    """Return a frame of random lots, with costs and values in major units of the local currency."""
    generator, rows = np.random.default_rng(seed), []
    for account in ["Joint ...111", "Roth IRA ...222", "Individual ...333"][: generator.integers(2, 4)]:
        for item in generator.choice(list(LISTINGS), generator.integers(2, 5), replace=False).tolist():
            quote, unit, currency = LISTINGS[item]
            for _ in range(generator.integers(1, 4)):
                quantity, paid = int(generator.integers(1, 400)), round(quote * generator.uniform(0.3, 2), 2)
                acquired = date.fromordinal(int(generator.integers(735_000, 738_000)))
                amounts = quantity * paid * unit, quantity * quote * unit
                rows.append((account, item, acquired, quantity, paid, currency, *amounts))
    columns = ["Account", "Symbol", "Acquired", "Quantity", "Price Paid", "Currency", "Cost Basis", "Value"]
    return pd.DataFrame(rows, columns=columns)


def format_lot_rows(lots):
    columns, lines = ["Quantity", "Cost Basis", "Value"], []
    for account, account_lots in lots.groupby("Account", sort=False):
        lines += ["", account, "Symbol,Currency,Quantity,Cost Basis,Value"]
        for (item, currency), rows in account_lots.groupby(["Symbol", "Currency"], sort=False):
            lines.append(",".join([item, currency, *map(str, rows[columns].sum())]))
            lines += [
                ",".join([str(row.Acquired), "", *map(str, row[columns])]) for _, row in rows.iterrows()
            ]
    return "\n".join(lines)


def format_base_values(lots):
    base_values = lots.Value * lots.Currency.map(USD_RATES)
    return (
        lots.drop(columns=["Price Paid", "Value"]).assign(**{"Value (USD)": base_values}).to_csv(index=False)
    )


LAYOUTS = {
    "unit costs": lambda lots: lots.iloc[:, :5].to_csv(index=False),
    "local totals": lambda lots: lots.drop(columns="Price Paid").to_csv(index=False, sep=";", decimal=","),
    "base values": format_base_values,
    "sections with lot rows": format_lot_rows,
    "trades": lambda lots: (
        lots.iloc[:, :5]
        .set_axis(["Account", "Symbol", "Date", "Quantity", "Price"], axis=1)
        .assign(Action="Buy")
        .to_csv(index=False)
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", range(8))
def test_random_lots_are_read_back(read_content, seed, layout):
    lots = generate_lots(seed)
    prices = {item: quote for item, (quote, _, _) in LISTINGS.items()}
    holdings = read_content(LAYOUTS[layout](lots), prices, currency="EUR")
    rates = lots.Currency.map(USD_RATES) / USD_RATES["EUR"]
    keys = lots.Account, lots.Symbol, lots.Acquired, lots.Quantity
    expected = sorted(zip(*keys, lots.Value * rates, lots["Cost Basis"] * rates, strict=True))
    actual = sorted(
        (position.account, position.item, lot.acquired, lot.quantity, lot.value, lot.cost)
        for position in holdings.positions
        for lot in position.lots
    )
    assert [row[:4] for row in actual] == [row[:4] for row in expected]
    np.testing.assert_allclose([row[4:] for row in actual], [row[4:] for row in expected])
    assert holdings.value == pytest.approx((lots.Value * rates).sum())


@pytest.mark.parametrize(
    "tickers", [("ＡＡＰＬ", "ＢＲＫ．Ｂ", "ｋｏ"), ("AAPL.", "BRK.B.", "KO."), ("aapl.", "BRK-B", "KO")]
)
def test_full_width_and_punctuated_tickers_match(read_content, tickers):
    content = "Symbol,Value\n" + "".join(f"{ticker},100\n" for ticker in tickers)
    prices = {"AAPL": 50.0, "BRK-B": 50.0, "KO": 50.0}
    assert get_values(read_content(content, prices)) == dict.fromkeys(prices, 100)


def test_london_padding_period_is_not_punctuation(read_content):
    holdings = read_content(
        "Symbol,Value (USD)\nAAPL,100\nBA.,100\nMSFT,100", {"AAPL": 5.0, "BA": 5.0, "MSFT": 5.0}
    )
    assert list(holdings.unmatched) == ["BA."]
