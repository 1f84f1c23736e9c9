"""Tests the sizes and the cost basis of positions."""

from datetime import date

import pytest

from tests.support.holdings_data import ITEMS, UNIFORM_PRICES
from tests.support.io_data import join_diagnostics, write_file
from trendtui.engine.errors import AmbiguousInputError, TrendtuiError
from trendtui.engine.io.holdings import PricingContext, read_accounts


@pytest.mark.parametrize(
    "content",
    [
        "Ticker,Side,Market Value\nALDA,Long,50\nCORV,Short,50\n",
        "Ticker,Side,Market Value\nALDA,Buy,50\nCORV,Sell,-50\n",
        "Ticker,Book,Market Value\nALDA,Long,50\nCORV,Short,50\n",
        "Ticker,L/S,Weight\nALDA,L,50\nCORV,S,50\n",
        "Ticker,Quantity,Market Value\nALDA,5,50\nCORV,-5,50\n",
        "Date,Ticker,Action,Shares\n2019-01-14,ALDA,Buy,5\n2019-01-15,CORV,Sell short,7\n"
        "2019-01-16,CORV,Buy to cover,2",
    ],
)
def test_short_positions_have_negative_weights(read_holdings_file, content):
    assert read_holdings_file(content, UNIFORM_PRICES).weights == {"ALDA": 0.5, "CORV": -0.5}


def test_percent_quote_applies_to_bonds_not_funds(read_holdings_file):
    holdings = read_holdings_file(
        "Symbol,Description,Asset Class,Quantity,Price\nALDA,Alda Aggregate,Bond,100,98\n"
        "CORV,CORV 4.25% 05/15/2030,Bond,10000,98"
    )
    assert (holdings.weights, holdings.value) == ({"ALDA": 0.5, "CORV": 0.5}, 19_600)


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("Cost Basis", (1000, 2000, 6000)),
        ("Average Cost Basis", (10, 20, 60)),
        ("Purchase Price", (10, 20, 60)),
        ("Cost", (10, 20, 60)),
        ("Total Gain/Loss Dollar", (4000, 3000, -1000)),
    ],
)
def test_gains_computed_from_cost_basis_variants(read_holdings_file, column, cells):
    rows = "".join(
        f"{item},100,50,5000,{cell}\n" for item, cell in zip(["ALDA", "ALDA", "CORV"], cells, strict=True)
    )
    holdings = read_holdings_file(f"Symbol,Quantity,Price,Value,{column}\n{rows}SUM,1,50,50,\nCash,,,70,\n")
    lots = [(position.item, lot.value, lot.cost) for position in holdings.positions for lot in position.lots]
    expected_lots = [("ALDA", 5000, 1000), ("ALDA", 5000, 2000), ("CORV", 5000, 6000), ("SUM", 50, None)]
    assert lots == [pytest.approx(lot) for lot in expected_lots]
    assert ("cost basis is" in join_diagnostics(holdings, "read")) == ("Cost Basis" not in column)


def test_portfolio_value_requires_value_column(read_holdings_file):
    assert read_holdings_file("Ticker,Weight\nALDA,75\nCORV,25").value is None
    assert read_holdings_file("Ticker,Weight,Value\nALDA,75,300\nCORV,25,100").value == pytest.approx(400)


def test_stale_statement_emits_warnings(read_holdings_file):
    content = "As of,Ticker,Shares,Value\n2019-01-15,ALDA,5,51\n2019-01-15,CORV,5,30\n2019-01-15,SUM,5,5000\n"
    warnings = join_diagnostics(read_holdings_file(content, UNIFORM_PRICES, date(2019, 6, 28)), "suspicious")
    assert (
        "CORV (6.00 against 10.00)." in warnings and "is of 2019-01-15" in warnings and "ALDA" not in warnings
    )
    assert not join_diagnostics(
        read_holdings_file(content, UNIFORM_PRICES | {"CORV": 6.1}, date(2019, 1, 18)), "suspicious"
    )


@pytest.mark.parametrize("header", ["", "Ticker\n"])
def test_ticker_list_gets_equal_weights(read_holdings_file, header):
    assert read_holdings_file(f"{header}ALDA\nCORV\n").weights == {"ALDA": 0.5, "CORV": 0.5}


@pytest.mark.parametrize("cell", ["", "n/a", "#REF!", "tbd"])
@pytest.mark.parametrize("header", ["Value", "Quantity", "Weight", "Amount", "Size"])
def test_non_numeric_size_column_is_ambiguous(read_holdings_file, header, cell):
    content_without_score = f"Ticker,{header}\nALDA,{cell}\nCORV,{cell}\n"
    content_with_score = f"Ticker,{header},Score\nALDA,{cell},1.5\nCORV,{cell},4.5\n"
    for content in (content_without_score, content_with_score):
        with pytest.raises(AmbiguousInputError, match=f"no numbers under {header}"):
            read_holdings_file(content, UNIFORM_PRICES)
        assert read_holdings_file(content, UNIFORM_PRICES, size_column="equal").weights == {
            "ALDA": 0.5,
            "CORV": 0.5,
        }


@pytest.mark.parametrize("header", ["Position", "Portfolio", "Share"])
def test_empty_potential_size_column_is_ambiguous(read_holdings_file, header):
    with pytest.raises(AmbiguousInputError, match=f"no numbers under {header}"):
        read_holdings_file(f"Ticker,{header}\nALDA,\nCORV,\n")


def test_empty_size_column_uses_populated_alternative(read_holdings_file, tmp_path):
    for header in ("Value,Shares", "Shares,Value", "Value,Weight"):
        assert read_holdings_file(f"Ticker,{header}\nALDA,,75\nCORV,,25\n", UNIFORM_PRICES).weights == {
            "ALDA": 0.75,
            "CORV": 0.25,
        }
    path = write_file(tmp_path, "Account,Ticker,Shares,Value\nA,ALDA,5,50\nB,ALDA,3,\nB,CORV,1,\nC,ALDA,,\n")
    accounts = read_accounts(str(path), ITEMS, PricingContext(UNIFORM_PRICES))
    assert accounts["B"].weights == {"ALDA": 0.75, "CORV": 0.25}
    assert "no numbers under Shares, Value" in str(accounts["C"])


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("Notes", ""),
        ("", ""),
        ("Target Weight", ""),
        ("Position", "Long"),
        ("Portfolio", "Mine"),
        ("Share", "Ord"),
    ],
)
def test_non_size_columns_preserve_equal_weights(read_holdings_file, header, cell):
    assert read_holdings_file(f"Ticker,{header}\nALDA,{cell}\nCORV,{cell}\n").weights == {
        "ALDA": 0.5,
        "CORV": 0.5,
    }


def test_sequential_sizes_distinguished_from_row_numbers(read_holdings_file):
    rows = list(enumerate(ITEMS[:5], 1))
    assert read_holdings_file("".join(f"{item},{number}\n" for number, item in rows)).weights[
        "CORV"
    ] == pytest.approx(3 / 15)
    assert read_holdings_file("".join(f"{number},{item}\n" for number, item in rows)).weights[
        "ALDA"
    ] == pytest.approx(1 / 5)


def test_unsized_trade_error_names_line(read_holdings_file):
    with pytest.raises(TrendtuiError, match="ALDA on line 2"):
        read_holdings_file("Action,Ticker,Shares\nBuy,ALDA,n/a\nBuy,ALDA,5\nBuy,CORV,3", UNIFORM_PRICES)


def test_share_quantities_require_prices(read_holdings_file):
    content = "ticker,shares\nALDA,10\nCORV,10\nZED,3\nCash,40\n"
    with pytest.raises(TrendtuiError, match="no prices"):
        read_holdings_file(content)
    holdings = read_holdings_file(content, {"ALDA": 3, "CORV": 1})
    assert (holdings.weights, holdings.cash) == ({"ALDA": 0.375, "CORV": 0.125}, 0.5)
    assert holdings.unsized == {"ZED": "not in the data"}
