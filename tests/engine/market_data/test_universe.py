"""Tests the reference market of `download --universe`, and the tickers that are read from a broker's statement."""

import json
from collections import Counter

import pytest

import trendtui
from tests.support.fake_yahoo import PRICES, install_fake_yahoo, install_small_universe
from tests.support.io_data import join_diagnostics, write_file
from trendtui.engine.errors import OperationCancelledError, TrendtuiError
from trendtui.engine.market_data import yahoo
from trendtui.engine.market_data.downloader import download_prices
from trendtui.engine.market_data.price_file import read_price_file
from trendtui.engine.market_data.tickers import list_yahoo_symbols, parse_ticker_arguments
from trendtui.engine.market_data.universe import load_universe
from trendtui.engine.progress import NULL_MONITOR, ProgressMonitor
from trendtui.tui.cli.main import main

MEMBERS = ("AAPL", "BRK.B", "JPM", "KO", "XOM")
RATE_LIMITED = [(429, "Too Many Requests")] * 99


@pytest.fixture(autouse=True)
def fake_yahoo(monkeypatch, tmp_path_factory):
    fake = install_fake_yahoo(monkeypatch, tmp_path_factory)
    fake.closes |= dict.fromkeys(["AAPL", "JPM", "KO", "XOM", "AOS", "SPY"], PRICES.ALDA[:50])
    fake.instrument_types["SPY"] = "ETF"
    return fake


@pytest.fixture
def output_path(monkeypatch, tmp_path):
    install_small_universe(monkeypatch, MEMBERS)
    return tmp_path / "prices.csv"


def test_bundled_list_covers_every_sector():
    universe = load_universe("us")
    sector_sizes = Counter(universe.find_company(ticker).sector for ticker in universe.members)
    assert 240 <= len(set(universe.members)) == len(universe.members) <= 290
    assert len(sector_sizes) == 11 and min(sector_sizes.values()) >= 10
    assert all(all(company) and list_yahoo_symbols(company.ticker) for company in universe.companies.values())


def test_listed_stocks_need_no_sector_request(output_path, fake_yahoo):
    fake_yahoo.sectors["ALDA"] = "Technology"
    result = trendtui.download(["ALDA", "AOS"], output_path, universe="us")
    histories = read_price_file(output_path)
    assert set(histories) == {"ALDA", "AOS", "SPY", *MEMBERS} and result.details["universe"] == "us"
    assert (histories["AOS"].sector, histories["AOS"].industry) == ("Industrials", "Building Products")
    assert histories["ALDA"].sector == histories["AAPL"].sector == "Information Technology"
    assert {ticker for endpoint, ticker in fake_yahoo.request_counts if endpoint == "quoteSummary"} == {
        "ALDA"
    }


@pytest.mark.parametrize(
    ("spelling", "expected"), [("BRK-B", "BRK-B"), ("BRK/B", "BRK/B"), ("BRKB", "BRK.B")]
)
def test_member_in_other_spelling_is_listed_once(output_path, spelling, expected):
    summary = download_prices([spelling], output_path, universe_name="us")
    assert [ticker for ticker in summary.tickers if "BRK" in ticker] == [expected] and not summary.failures


def test_delisted_member_is_a_note(output_path, fake_yahoo, capsys):
    del fake_yahoo.closes["KO"]
    assert main(["download", "--universe", "us", "--out", str(output_path), "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["delisted"], record["failed"], record["warnings"]) == (["KO"], {}, [])
    assert "KO" in record["notes"][0]


def test_delisted_holding_is_a_failure(output_path, fake_yahoo):
    del fake_yahoo.closes["KO"]
    assert list(download_prices(["KO"], output_path, universe_name="us").failures) == ["KO"]


def test_many_unknown_members_are_failures(output_path, fake_yahoo):
    del fake_yahoo.closes["KO"], fake_yahoo.closes["JPM"], fake_yahoo.closes["XOM"]
    summary = download_prices([], output_path, universe_name="us")
    assert len(summary.failures) == 3 and not summary.delisted


def test_update_recognizes_reference_market(output_path, fake_yahoo):
    download_prices([], output_path, universe_name="us")
    del fake_yahoo.closes["KO"]
    fake_yahoo.sectors["ALDA"] = "Healthcare"
    summary = download_prices(["ALDA"], output_path)
    assert (summary.delisted, summary.failures, len(summary.updated)) == (("KO",), {}, 5)
    assert "KO" in summary.tickers and "KO" in join_diagnostics(summary, "read")
    assert read_price_file(output_path)["ALDA"].sector == "Health Care"


def test_download_resumes_after_rate_limit(output_path, fake_yahoo):
    fake_yahoo.queued_responses["chart", "KO"] = list(RATE_LIMITED)
    result = trendtui.download("ALDA", output_path, universe="us")
    assert list(result.details["failed"]) == ["KO", "XOM"] and "it resumes" in " ".join(str(result).split())
    fake_yahoo.queued_responses.clear()
    fake_yahoo.request_counts.clear()
    summary = download_prices(["ALDA"], output_path, universe_name="us")
    assert (summary.added, summary.failures, len(summary.tickers)) == (("KO", "XOM"), {}, 7)
    assert not fake_yahoo.request_counts["chart", "AAPL"]


def test_cancelled_download_retains_fetched_members(output_path, fake_yahoo, monkeypatch):
    monkeypatch.setattr(yahoo, "RATE_LIMIT_DELAYS", (600,))
    fake_yahoo.queued_responses["chart", "KO"] = list(RATE_LIMITED)
    monitor = ProgressMonitor(lambda progress: "Waiting" in progress.stage and monitor.cancel())
    with pytest.raises(OperationCancelledError):
        download_prices([], output_path, universe_name="us", monitor=monitor)
    assert set(read_price_file(output_path)) == {"SPY", "AAPL", "BRK.B", "JPM"}


def test_unknown_universe_fails_before_any_request(tmp_path, fake_yahoo):
    with pytest.raises(TrendtuiError, match="--universe cannot be 'uk': choose us"):
        download_prices(["ALDA"], tmp_path / "prices.csv", universe_name="uk")
    assert not fake_yahoo.request_counts


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "Symbol,Description,Quantity,Current Value\nSPAXX**,HELD IN MONEY MARKET,,400\nAAPL,APPLE INC,5,900\n"
            " -AAPL250117C200,AAPL JAN 17 2025 $200 CALL,1,50\nKO,COCA COLA,9,500\nPending Activity,,,12\n"
            "Account Total,,,1862\n",
            ["AAPL", "KO"],
        ),
        ("Ticker,Shares\nAAPL,5\nCASH,4000\nko,3\n", ["AAPL", "KO"]),
        ("Ticker,Name,Shares\nAAPL,Apple,5\nCASH,Pathward Financial,40\n", ["AAPL", "CASH"]),
        (
            "Symbol,Exchange,Type,Quantity\nSHOP,TSX,Stock,5\nKO,NYSE,Stock,3\nBTC,,Crypto,1\nVOD LN,,Stock,9\n",
            ["SHOP.TO", "KO", "BTC-USD", "VOD.L"],
        ),
        (
            "Code,Stock,Units held,Price (pence),Value (£)\nBA.,BAE,5,1000,50\nBT.A,BT,10,100,10\nGSK,GSK,1,900,9\n",
            ["BA.L", "BT-A.L", "GSK.L"],
        ),
        (
            "Trades,Header,Symbol,Date/Time,Quantity,Proceeds\nTrades,Data,OLD,2024-01-15,-5,500\n"
            "Open Positions,Header,Symbol,Quantity,Close Price,Value\nOpen Positions,Data,AAPL,5,100,500\n"
            "Open Positions,Data,BRK B,3,100,300\nOpen Positions,Total,,,,800\n",
            ["AAPL", "BRK B"],
        ),
    ],
    ids=["Fidelity", "typed cash", "CASH as a stock", "exchanges", "pence", "Interactive Brokers"],
)
def test_statement_gives_only_its_securities(tmp_path, content, expected):
    assert parse_ticker_arguments([str(write_file(tmp_path, content))], NULL_MONITOR)[0] == expected
