"""Tests the path from a broker's export, through a download from the fake Yahoo server, to orders and a report."""

import pandas as pd
import pytest

from tests.support.app_driver import run_test_app
from tests.support.fake_yahoo import install_fake_yahoo, install_small_universe
from trendtui.engine.market_data.universe import load_universe
from trendtui.samples.catalog import REAL_SAMPLES

pytestmark = pytest.mark.usefixtures("stub_classifier")

FAST_OPTIONS = {"k": 6, "method": "kmeans"}
HOLDING_TICKERS = ["NVDA", "INTC", "AMAT", "MU", "TXN", "ADBE", "CRM", "MSFT", "ORCL", "AAPL", "JPM", "XOM"]
OTHER_MEMBERS = ["SO", "DUK", "AEP", "XEL", "KO", "PEP", "PG", "CL", "BAC", "WFC", "C", "CVX", "COP", "SLB"]
DELISTED_MEMBER = "ANET"
DAY_COUNT = 400


@pytest.fixture
def fake_yahoo(monkeypatch, tmp_path_factory, working_directory):
    """A fake server with the sample's real prices at recent dates. It also writes `positions.csv`."""
    fake, tickers = install_fake_yahoo(monkeypatch, tmp_path_factory), [*HOLDING_TICKERS, *OTHER_MEMBERS]
    install_small_universe(monkeypatch, [*tickers, DELISTED_MEMBER])
    prices = pd.read_csv(REAL_SAMPLES["sp500"][0], usecols=tickers).tail(DAY_COUNT)
    prices.index = pd.bdate_range(
        end=pd.Timestamp.now().normalize() - pd.Timedelta(days=1), periods=DAY_COUNT
    )
    fake.closes = {**prices, "SPY": 200 * (prices / prices.iloc[0]).mean(axis=1)}
    fake.names = {ticker: load_universe("us").find_company(ticker).name for ticker in tickers}
    fake.instrument_types["SPY"] = "ETF"
    rows = [
        f"Z12345678,{ticker},{fake.names[ticker]},200,{price:.2f},{200 * price:.2f},{150 * price:.2f}"
        for ticker, price in prices[HOLDING_TICKERS].iloc[-1].items()
    ]
    header = "Account Number,Symbol,Description,Quantity,Last Price,Current Value,Cost Basis Total"
    cash_row = "Z12345678,SPAXX**,HELD IN MONEY MARKET,,,5000.00,"
    (working_directory / "positions.csv").write_text("\n".join([header, cash_row, *rows]))
    return fake


async def test_export_leads_to_orders_and_report(fake_yahoo, working_directory):
    async with run_test_app("positions.csv", size=(80, 24)) as driver:
        await driver.wait_for_text("download a market")
        await driver.press_keys("enter")
        await driver.wait_for_text("Download prices from Yahoo Finance")
        assert not fake_yahoo.request_counts
        await driver.press_keys("enter")
        await driver.wait_for_text(DELISTED_MEMBER)
        await driver.wait_for_text("trades, selling")
        await driver.type_text("e\r")
        await driver.wait_until((working_directory / "prices-trades.csv").exists)
        await driver.type_text("r\r")
        await driver.wait_until((working_directory / "prices-report.html").exists)
    orders = pd.read_csv(working_directory / "prices-trades.csv").groupby("side")["item"].agg(set)
    assert orders["sell"] <= set(HOLDING_TICKERS) and orders["buy"] & set(OTHER_MEMBERS)
    report = (working_directory / "prices-report.html").read_text()
    assert [text for text in ("Semiconductors", "SPY", *orders["buy"]) if text not in report] == []
    assert not any(endpoint == "quoteSummary" for endpoint, _ in fake_yahoo.request_counts)


async def test_holdings_option_without_data_offers_download(fake_yahoo):
    async with run_test_app(holdings="positions.csv") as driver:
        await driver.wait_for_text("download a market")
        await driver.press_keys("escape", "H")
        await driver.type_text("positions.csv\r")
        await driver.wait_for_text("Download prices from Yahoo Finance", "positions.csv", "‹ us ›")
    assert not fake_yahoo.request_counts


async def test_small_universe_is_stated_and_can_be_extended(fake_yahoo):
    async with run_test_app(holdings="positions.csv", **FAST_OPTIONS) as driver:
        await driver.wait_for_text("download tickers")
        await driver.press_keys("down", "enter", "enter")
        await driver.wait_for_text("only those of the 12 securities", "D downloads")
        await driver.type_text("D\r")
        await driver.wait_for_text("27 series")
