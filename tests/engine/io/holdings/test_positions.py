"""Tests the selection of position tables and position rows."""

import pandas as pd
import pytest

from tests.support.holdings_data import ITEMS, UNIFORM_PRICES
from tests.support.io_data import join_diagnostics, write_file
from trendtui.engine.config import InMemoryInput, ReadOptions
from trendtui.engine.errors import AmbiguousInputError, TrendtuiError
from trendtui.engine.io.holdings import read_accounts, read_holdings
from trendtui.engine.io.name_matching import match_names

STATEMENTS = {
    "weights": "ticker,weight\nALDA,0.5\nBRK.B,0.3\nZED,0.2\n",
    "no header": "ALDA,50\nbrk-b,30\nZED,20\n",
    "no header, unmatched ticker first": "ZED,20\nALDA,50\nbrk-b,30\n",
    "space-separated": "alda 50%\nBRK/B 30%\nZED 20%",
    "German": "Depot vom 01.02.2024\n\nKürzel;Kurswert\n"
    "ALDA;5.000,00 €\nBRK.B;3.000,00 €\nZED;2.000,00 €\nSumme;10.000,00 €\n",
    "colons, missing percent sign": "ALDA: 50%\nBRK.B: 30\nZED: 20%",
    "transposed": "ALDA,BRK.B,ZED\n0.5,0.3,0.2",
    "two accounts": "Symbol,Value,Percent Of Account\nALDA,500,100%\nBRK.B,300,60%\nZED,200,40%",
    "lots": "Symbol,Value\nALDA,200\nalda,300\nBRK.B,300\nZED,200\n,1000\n",
    "shares and prices": "Symbol,Shares,Cost Price,Price\nALDA,1,7,500\nBRK.B,2,7,150\nZED,4,7,50\n",
    "benchmark": "Ticker,Benchmark Weight,Portfolio Weight,Active Weight\nALDA,.1,.5,.4\nBRK.B,.1,.3,.2\n"
    "ZED,.8,.2,-.6",
    "target": "Ticker,Weight (target),Value\nALDA,.1,50\nBRK.B,.1,30\nZED,.8,20",
    "currencies": "Ticker,Currency,Market Value (Local),Market Value (USD)\n"
    "ALDA,JPY,7500,50\nBRK.B,USD,30,30\nZED,EUR,18,20",
    "snapshots": "Date,Ticker,Weight\n2019-02-28,ALDA,.5\n2019-02-28,BRK.B,.3\n2019-02-28,ZED,.2\n2019-01-31,CORV,1",
    "snapshots of values": "As of,Ticker,Value\n2019-01-31,ALDA,9\n2019-01-31,ZED,9\n2019-02-28,ALDA,50\n"
    "2019-02-28,BRK.B,30\n2019-02-28,ZED,20",
    "dated lots": "Purchase date,Ticker,Value\n2019-01-15,ALDA,20\n2019-02-15,ALDA,30\n"
    "2019-03-15,BRK.B,30\n2019-04-15,ZED,20",
    "tax terms": "Ticker,Type,Value\nALDA,Long Term,50\nBRK.B,Short Term,30\nZED,Long Term,20",
    "trades": "Date,Action,Ticker,Shares,Price\n2019-01-14,Buy,ALDA,9,3\n2019-01-15,Sell,ALDA,4,10\n"
    "2019-01-16,Buy,BRK.B,3,10\n2019-01-16,Buy,ZED,2,10",
    "numbered": "#,Ticker,%\n1,ALDA,50\n2,BRK.B,30\n3,ZED,20\n",
    "broker": "Positions for account 123\n\nSymbol,Description,Qty,Price,Day Change %,Market Value\n"
    'ALDA,Alda Inc,10,$500.00,1%,"$5,000.00"\nBRK B,Berk,30,$100.00,-2%,"$3,000.00"\n'
    'ZED,Zed,20,$100.00,0%,"$2,000.00"\nAccount Total,--,--,--,1%,"$10,000.00"\n\n"Prices are delayed."\n',
    "class without a separator": "Symbol,Value\nALDA,50\nBRKB,30\nZED,20\n",
    "values beside costs": "Symbol,Quantity,Cost Basis,Beginning Value,Ending Value,Gain\nALDA,1,9,9,50,41\n"
    "BRK.B,1,9,9,30,21\nZED,1,9,9,20,11",
    "unknown names, by their product": "Tunnus,Kpl,Kurssi,Arvo\nALDA,5,10,50\nBRK.B,2,15,30\nZED,4,5,20\n",
    "converted values": "Symbol,Currency,Quantity,Price,Value\nALDA,USD,5,10,50\nBRK.B,CHF,2,13,30\nZED,JPY,4,750,20",
    "a rate to the base": "Symbol,Currency,PositionValue,FXRateToBase\nALDA,USD,50,1\nBRK.B,CHF,25,1.2\n"
    "ZED,JPY,2000,0.01",
    "local and base values": "Product,Symbool/ISIN,Aantal,Slotkoers,Lokale waarde,,Waarde in EUR\n"
    'A,ALDA,5,"10,00",EUR,"50,00","50,00"\nB,BRK.B,3,"11,00",USD,"33,00","30,00"\n'
    'Z,ZED,2,"10,00",EUR,"20,00","20,00"',
    "subtotals": "Symbol,Name,Value\nALDA,Alda,50\nBRK.B,Berk,30\nTotal stocks,,80\nZED,Zed,20\n"
    ",Total funds,20\n,,100",
    "lots under their position": "Symbol,Level,Value\nALDA,Summary,50\nALDA,Lot,20\nALDA,Lot,30\nBRK.B,Summary,30\n"
    "BRK.B,Lot,30\nZED,Summary,20\nZED,Lot,20",
    "a total with a currency": "Kind,Class,Currency,Symbol,Value\nA,Stocks,USD,ALDA,50\nB,Stocks,USD,BRK.B,30\n"
    "C,Funds,USD,ZED,20\nD,All,USD,,100",
    "headings": "Symbol,Value\nTechnology,80\nALDA,50\nBRK.B,30\nEnergy,20\nZED,20\n",
    "lots by date": "Symbol,Qty,Value\nALDA,5,50\n2019-01-15,2,20\n2019-02-15,3,30\nBRK.B,3,30\nZED,2,20",
    "analyst ratings": "Ticker,Action,Rating,Value\nALDA,Sell,Sell,50\nBRK.B,Hold,Buy,30\nZED,Buy,Sell,20",
    "dividend as investment style": "Purchase date,Ticker,Type,Value\n2019-01-15,ALDA,Dividend,50\n"
    "2019-01-16,BRK.B,Growth,30\n"
    "2019-01-17,ZED,Dividend,20",
    "action word in a name": "Date,Ticker,Name,Value\n2019-01-15,ALDA,Best Buy,50\n2019-01-15,BRK.B,Berk,30\n"
    "2019-01-15,ZED,Zed,20",
    "the holding period": "Ticker,Term,Value\nALDA,Long,50\nBRK.B,Short,30\nZED,Long,20",
    "buys with the cash paid": "Date,Instrument,Trans Code,Quantity,Price,Amount\n2019-01-14,ALDA,Buy,5,$10,($50)\n"
    "2019-01-15,BRK.B,Buy,3,$10,($30)\n2019-01-16,ZED,Buy,2,$10,($20)",
    "signed trades": "Date,Symbol,Quantity,Price,Value\n2019-01-14,ALDA,9,3,-27\n2019-01-15,ALDA,-4,10,40\n"
    "2019-01-16,BRK.B,3,10,-30\n2019-01-16,ZED,2,10,-20",
    "a summary, then positions, then trades": "Account,Beginning Value,Ending Value\nX1,90.5,100.5\n\n"
    "Symbol,Quantity,Price,Value\nALDA,5,10,50\nBRK.B,3,10,30\nZED,2,10,20\n\n\n"
    "Date,Type,Symbol,Shares,Amount\n2019-01-14,Buy,ALDA,1,-10\n2019-01-15,Dividend,BRK.B,0,2\n"
    "2019-01-16,Buy,CORV,1,-10\n",
    "sections by kind of asset": "Stocks\nSymbol,Quantity,Value\nALDA,5,50\nBRK.B,3,30\n\nFunds\n"
    "Symbol,Quantity,Value\nZED,2,20\n",
    "sections in the first column": "Statement,Header,Field Name,Field Value\nStatement,Data,Title,Activity\n"
    "Performance Summary,Header,Symbol,Quantity,Value\nPerformance Summary,Data,ALDA,1,7\n"
    "Performance Summary,Data,BRK.B,1,7\n"
    "Performance Summary,Data,CORV,1,7\nOpen Positions,Header,Currency,Symbol,Quantity,Value\n"
    "Open Positions,Data,USD,ALDA,5,50\n"
    "Open Positions,Data,USD,BRK.B,3,30\nOpen Positions,Data,USD,ZED,2,20\nOpen Positions,Total,USD,,,100\n",
}
EXPECTED_WEIGHTS = {"ALDA": 0.5, "BRK.B": 0.3}


@pytest.mark.parametrize("case", STATEMENTS)
def test_statement_formats_give_expected_weights(read_holdings_file, case):
    holdings = read_holdings_file(STATEMENTS[case])
    assert holdings.weights == pytest.approx(EXPECTED_WEIGHTS)
    assert holdings.unmatched == pytest.approx({"ZED": 0.2})
    assert "ZED (20.0%)" in holdings.diagnostics[0].message


@pytest.mark.parametrize(
    "content",
    [
        "Action,Ticker,Amount\nBuy,ALDA,20\nBuy,CORV,40\nDividend,ALDA,3",
        "Type,Buy / Sell,Ticker,Quantity\nDIVIDEND,,ALDA,5\nORDER,BUY,ALDA,5\nORDER,BUY,CORV,3",
        "Action,Ticker,Shares,Total\nDeposit,,,99\nMarket buy,ALDA,5,50\nMarket buy,CORV,3,30",
        "Run Date,What,Symbol,Quantity\n2019-01-14,YOU BOUGHT ALDA,ALDA,5\n2019-01-15,FEE CHARGED,CORV,0",
        "Datum,Vorgang,Ticker,Anzahl\n2019-01-14,Kauf,ALDA,5\n2019-01-15,Dividende,ALDA,5",
        "Date,Type,Symbol,Amount\n2019-01-14,Dividend,ALDA,5\n2019-01-15,Dividend,CORV,5",
        "Date,Code,Symbol,Quantity,Amount\n2019-01-14,BY,ALDA,5,-50\n2019-01-15,BY,CORV,3,-30\n2019-03-15,DV,ALDA,5,1",
        "Date,Symbol,Amount\n2019-01-14,ALDA,-50\n2019-01-15,CORV,-30",
        "Action,Ticker,Shares\nBuy,ALDA,20\nBuy,CORV,40\nExercise,ALDA,3",
        "Date,Action,Ticker,Shares\n2019-01-14,Buy,ALDA,20\n2019-01-15,Sell,CORV,40",
    ],
)
def test_transaction_history_rejected_with_remedy(read_holdings_file, content):
    with pytest.raises(TrendtuiError, match=r"history of transactions.*export of current positions"):
        read_holdings_file(content, UNIFORM_PRICES)


TWO_ACCOUNTS = (
    "Mine\nSymbol,Qty,Value\nALDA,1,10\nCORV,3,30\n\nJoint\nSymbol,Qty,Value\nALDA,5,50\nCORV,1,10\n"
)
DATED_ROWS = "Date,Ticker,Value\n2019-01-15,ALDA,2\n2019-01-15,CORV,5\n2019-02-15,ALDA,3"


@pytest.mark.parametrize(
    ("content", "option", "choice", "weight"),
    [
        ("Ticker,Weight A,Weight B\nALDA,.1,.5\nCORV,.9,.5", "size_column", "Weight A", 0.1),
        ("Ticker,Price\nALDA,10\nCORV,90", "size_column", "equal", 0.5),
        ("Ticker,Amount,Price\nALDA,10,9\nCORV,10,1", "size_column", "Amount × Price", 0.9),
        ("Ticker,Shares,Cost\nALDA,1,10\nCORV,1,30", "size_column", "Cost", 0.25),
        ("Ticker;Wert\nALDA;1.500\nCORV;500", "decimal", "comma", 0.75),
        (
            "Date,Ticker,Weight\n01/05/2024,ALDA,1\n03/01/2024,ALDA,.2\n03/01/2024,CORV,.8",
            "date_order",
            "mdy",
            0.2,
        ),
        (DATED_ROWS, "dated_rows", "add", 0.5),
        (DATED_ROWS, "dated_rows", "latest", 1),
        (TWO_ACCOUNTS, "holdings_sheet", "Mine", 0.25),
        (TWO_ACCOUNTS, "holdings_sheet", "all", 0.6),
    ],
)
def test_offered_choice_resolves_ambiguity(read_holdings_file, content, option, choice, weight):
    with pytest.raises(AmbiguousInputError) as error_info:
        read_holdings_file(content)
    assert error_info.value.option == option and choice in dict(error_info.value.choices)
    assert read_holdings_file(content, **{option: choice}).weights["ALDA"] == pytest.approx(weight)


def test_borrowed_cash_is_fraction_of_net_value(read_holdings_file):
    holdings = read_holdings_file("Ticker,Value\nALDA,150\nCash,-50")
    assert (holdings.weights, holdings.cash, holdings.value) == ({"ALDA": 1.5}, -0.5, 100)


def test_single_position_with_cash_is_read(read_holdings_file):
    assert (
        read_holdings_file("Ticker,Shares,Price,Market Value\nALDA,120,50.00,6000.00\nCash,,,4000").cash
        == 0.4
    )


@pytest.mark.parametrize(
    ("header", "names"), [("Account", ("7001", "7002", "7003")), ("Client", ("Ann", "Bo", "Cy"))]
)
def test_accounts_read_separately_or_as_one_household(read_holdings_file, tmp_path, header, names):
    first, second, third = names
    content = (
        f"{header},Symbol,Value\n{first},ALDA,75\n{first},CORV,25\n"
        f"{second},ALDA,10\n{second},Cash,30\n{third},ZED,60\n"
    )
    accounts = read_accounts(str(write_file(tmp_path, content)), ITEMS)
    assert accounts[first].weights == {"ALDA": 0.75, "CORV": 0.25}
    assert (accounts[second].cash, accounts[second].value) == (0.75, 40) and isinstance(
        accounts[third], TrendtuiError
    )
    household = read_holdings_file(content)
    assert (household.value, household.cash_by_account) == (200, {first: 0, second: 30, third: 0})
    assert household.select_account(second).positions == accounts[second].positions
    assert not join_diagnostics(household, "suspicious")


@pytest.mark.parametrize(
    ("rows", "matched", "unmatched"),
    [
        ("SUM,20", ["SUM"], []),
        ("LOW,20", [], ["LOW"]),
        ("HIGH,20\nMAX,5", [], ["HIGH", "MAX"]),
        ("TOTAL,80", [], []),
        ("Sum,80", [], []),
    ],
)
def test_total_row_detection_requires_matching_sum(read_holdings_file, rows, matched, unmatched):
    holdings = read_holdings_file(f"Ticker,Value\nALDA,50\nCORV,30\n{rows}\n")
    assert (list(holdings.weights), list(holdings.unmatched)) == (["ALDA", "CORV", *matched], unmatched)


@pytest.mark.parametrize(
    "row",
    [
        "Cash,,,25",
        "SPAXX**,HELD IN MONEY MARKET,,25",
        "Cash & Cash Investments,--,--,25",
        ",Cash balance,,25",
        "USD,,25,25",
        "CASH,US Dollar cash,,25",
    ],
)
def test_cash_row_variants_are_recognized(read_holdings_file, row):
    holdings = read_holdings_file(
        f"Symbol,Description,Quantity,Value\nALDA,Alda,5,50\nCORV,Cash Cows ETF,2,25\n{row}\n"
    )
    assert (holdings.weights, holdings.unmatched, holdings.cash) == ({"ALDA": 0.5, "CORV": 0.25}, {}, 0.25)
    assert (holdings.value, holdings.shares) == (100, {"ALDA": 5, "CORV": 2})
    assert holdings.prices == {"ALDA": 10, "CORV": 12.5}


def test_cash_ticker_read_as_stock_with_warning(read_holdings_file):
    holdings = read_holdings_file("Symbol,Value\nALDA,75\nCASH,25\n")
    assert holdings.weights["CASH"] == 0.25 and "CASH is read as the stock" in join_diagnostics(
        holdings, "suspicious"
    )


def test_sheet_options_select_or_list_tables(read_holdings_file):
    assert read_holdings_file(TWO_ACCOUNTS, sheet="Mine").weights["ALDA"] == 0.25
    with pytest.raises(AmbiguousInputError, match=r"(?s)no table called Hers.*Joint"):
        read_holdings_file(TWO_ACCOUNTS, holdings_sheet="Hers")


def test_holdings_read_from_data_frame():
    frame = pd.DataFrame({"weight": [0.5, 0.3, 0.2]}, ["ALDA", "BRK-B", "ZED"])
    assert read_holdings(InMemoryInput("holdings", frame), ITEMS).weights == pytest.approx(EXPECTED_WEIGHTS)


def test_position_sheet_detected_in_workbook(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
        pd.DataFrame({"Ticker": ITEMS, "Sector": "Things"}).to_excel(writer, sheet_name="Info", index=False)
        pd.DataFrame({"Ticker": ["ALDA", "CORV"], "Value": [75, 25]}).to_excel(
            writer, sheet_name="Mine", index=False
        )
    holdings = read_holdings(str(tmp_path / "book.xlsx"), ITEMS, options=ReadOptions(sheet="Info"))
    assert holdings.weights == {"ALDA": 0.75, "CORV": 0.25}


def test_share_class_matches_without_separator_if_unique():
    assert match_names(["BRKB", "BF.B", "BAL"], ["BRK-A", "BRK-B", "BFB", "BA.L"]) == {
        "BRKB": "BRK-B",
        "BF.B": "BFB",
    }
    assert match_names(["ABCB"], ["ABCB", "ABC.B"]) == {"ABCB": "ABCB"}
    assert match_names(["ABCB", "ABC.B"], ["ABC.B"]) == {"ABC.B": "ABC.B"}


def test_no_match_error_lists_both_ticker_sets(read_holdings_file):
    with pytest.raises(TrendtuiError, match=r"ZED.*ALDA"):
        read_holdings_file("ticker,weight\nZED,1\nYAK,2\n")
