import numpy as np
import pandas as pd
import pytest
import yfinance
from curl_cffi.requests.exceptions import ConnectionError as CurlConnectionError

from tests.support.fake_yahoo import JPY_USD_RATES, PRICES, install_fake_yahoo
from tests.support.io_data import join_diagnostics, load_files, write_file
from trendtui.engine.commands.download import compute_result
from trendtui.engine.errors import OperationCancelledError, TrendtuiError
from trendtui.engine.market_data import yahoo
from trendtui.engine.market_data.downloader import download_prices
from trendtui.engine.market_data.price_file import read_price_file
from trendtui.engine.market_data.tickers import parse_ticker_arguments
from trendtui.engine.progress import NULL_MONITOR, ProgressMonitor
from trendtui.engine.reporting.blocks import collect_table_blocks


@pytest.fixture(autouse=True)
def fake_yahoo(monkeypatch, tmp_path_factory):
    return install_fake_yahoo(monkeypatch, tmp_path_factory)


@pytest.fixture
def existing_download(tmp_path):
    """The path of a downloaded price file with two tickers."""
    download_prices(["ALDA", "NA"], tmp_path / "prices.csv")
    return tmp_path / "prices.csv"


@pytest.mark.parametrize("file_name", ["prices.csv", "prices.csv.gz", "prices.parquet"])
def test_download_loads_with_metadata_and_updates(tmp_path, fake_yahoo, file_name):
    summary = download_prices(["alda,NA", "BRK.B", "7203.T"], tmp_path / file_name)
    assert (summary.added, summary.failures) == (("ALDA", "NA", "BRK.B", "7203.T", JPY_USD_RATES.name), {})
    assert not summary.diagnostics
    fake_yahoo.closes = {**PRICES, JPY_USD_RATES.name: JPY_USD_RATES}
    assert len(download_prices([], tmp_path / file_name).updated) == 5
    dataset = load_files(tmp_path / file_name)
    assert dataset.is_adjusted and list(dataset.series.index) == list(PRICES.index)
    np.testing.assert_allclose(dataset.series[list(summary.added)], PRICES.join(JPY_USD_RATES), rtol=1e-6)
    metadata = (
        dataset.text_data.loc[["ALDA", "7203.T", JPY_USD_RATES.name], ["Currency", "Type"]]
        .to_numpy()
        .tolist()
    )
    assert metadata == [["USD", "EQUITY"], ["JPY", "EQUITY"], ["USD", "CURRENCY"]]
    assert dataset.text_data[dataset.name_column]["ALDA"] == "ALDA Holdings, Inc."
    assert dataset.text_data[dataset.sector_column]["BRK.B"] == "Sector 1"
    assert fake_yahoo.request_counts["quoteSummary", "ALDA"] == 1 and yfinance.config.debug.hide_exceptions


@pytest.mark.parametrize(
    "row_selection", [slice(None), slice(40, None), np.r_[0:10, 30:60]], ids=["full", "late start", "gap"]
)
def test_update_after_split_rescales_old_prices(existing_download, fake_yahoo, row_selection):
    fake_yahoo.closes["ALDA"] = PRICES.ALDA.iloc[row_selection] / 4
    summary = download_prices(["BRK-B"], existing_download)
    assert (summary.added, summary.updated) == (("BRK-B",), ("ALDA", "NA"))
    np.testing.assert_allclose(load_files(existing_download).series.ALDA, PRICES.ALDA / 4)


@pytest.mark.parametrize(
    "response",
    [
        PRICES.ALDA[:30] / 4,
        PRICES.ALDA[55:] / 4,
        PRICES.ALDA[20:] * np.linspace(1, 2, 40),
        PRICES.ALDA * np.nan,
        PRICES.ALDA[:0],
        (200, "<html>Will be right back</html>"),
        (200, {"chart": {"result": [], "error": None}}),
        (500, "oops"),
        (0, CurlConnectionError("no route")),
    ],
    ids=[
        "early end",
        "no overlap",
        "inconsistent prices",
        "nulls",
        "no rows",
        "maintenance page",
        "empty result",
        "server error",
        "no connection",
    ],
)
def test_bad_response_preserves_existing_prices(existing_download, fake_yahoo, response):
    fake_yahoo.closes = dict(PRICES)
    if isinstance(response, tuple):
        fake_yahoo.queued_responses["chart", "ALDA"] = [response] * 20
    else:
        fake_yahoo.closes["ALDA"] = response
    summary = download_prices([], existing_download)
    assert (list(summary.failures), summary.updated) == (["ALDA"], ("NA",))
    np.testing.assert_allclose(load_files(existing_download).series.ALDA.dropna(), PRICES.ALDA[:50])


def test_missing_dividend_adjustment_is_repaired_and_reported(tmp_path, fake_yahoo):
    fake_yahoo.has_adjusted_close = False
    summary = download_prices(["ALDA", "NA"], tmp_path / "prices.csv")
    np.testing.assert_allclose(load_files(summary.path).series.ALDA, PRICES.ALDA[:50], rtol=1e-4)
    assert f"ALDA (1 day, {PRICES.index[0]:%Y-%m-%d}" in join_diagnostics(summary, "suspicious")


def test_wrong_unit_price_is_repaired_and_reported(tmp_path, fake_yahoo):
    fake_yahoo.closes["ALDA"] = PRICES.ALDA[:50] * np.where(np.arange(50) == 20, 100, 1)
    summary = download_prices(["ALDA", "NA"], tmp_path / "prices.csv")
    np.testing.assert_allclose(load_files(summary.path).series.ALDA, PRICES.ALDA[:50], rtol=1e-4)
    assert f"ALDA (1 day, {PRICES.index[20]:%Y-%m-%d}" in join_diagnostics(
        summary, "suspicious"
    ) and "NA" not in join_diagnostics(summary)


def test_missing_gbp_rate_for_pence_is_reported(tmp_path, fake_yahoo):
    fake_yahoo.closes["RIO.L"] = PRICES.NA[:50]
    assert download_prices(["RIO.L"], tmp_path / "prices.csv").tickers == ("RIO.L",)
    summary = download_prices(["ALDA"], tmp_path / "prices.csv")
    assert list(summary.failures) == ["GBPUSD=X"] and "GBPUSD=X" in join_diagnostics(summary, "gap")
    assert load_files(summary.path).text_data.Currency.to_dict() == {"ALDA": "USD", "RIO.L": "GBp"}


def download_quoted_history(tmp_path, fake_yahoo, ticker, factors):
    """Download `ticker` with a quote in subunits, and a history in subunits times `factors`.

    Return the stated currency, and the ratio of each downloaded price to the price in subunits. The history is
    recent, because yfinance compares only a recent close with the quote.
    """
    closes = PRICES.NA[:50].set_axis(
        pd.bdate_range(end=pd.Timestamp.now() - pd.Timedelta(days=2), periods=50).normalize()
    )
    fake_yahoo.closes[ticker], fake_yahoo.quotes[ticker] = closes * factors, closes.iloc[-1]
    history = read_price_file(download_prices([ticker], tmp_path / "prices.csv").path)[ticker]
    return history.currency, history.prices.to_numpy() / closes.to_numpy()


@pytest.mark.parametrize("zero_volume_rows", [[], [45]], ids=["no repair", "failed repair"])
@pytest.mark.parametrize(
    ("ticker", "factor", "expected_currency"),
    [
        ("RIO.L", 1, "GBp"),
        ("RIO.L", 0.01, "GBP"),
        ("NPN.JO", 0.01, "ZAR"),
        ("TEVA.TA", 0.01, "ILS"),
        ("NBK.KW", 1, "KWF"),
        ("NBK.KW", 0.001, "KWD"),
    ],
)
def test_currency_matches_unit_of_prices(
    tmp_path, fake_yahoo, ticker, factor, expected_currency, zero_volume_rows
):
    fake_yahoo.zero_volume_rows = zero_volume_rows
    currency, ratios = download_quoted_history(tmp_path, fake_yahoo, ticker, factor)
    assert currency == expected_currency
    np.testing.assert_allclose(ratios, factor, rtol=1e-4)


@pytest.mark.filterwarnings(
    "ignore:invalid value:RuntimeWarning"
)  # yfinance's, for the fake's constant volume
@pytest.mark.parametrize(
    ("ticker", "later_factor", "expected_currency", "expected_ratio"),
    [("RIO.L", 0.01, "GBp", 1), ("NBK.KW", 0.001, "KWD", 0.001)],
)
def test_currency_matches_repaired_unit_switch(
    tmp_path, fake_yahoo, ticker, later_factor, expected_currency, expected_ratio
):
    factors = np.where(np.arange(50) > 30, later_factor, 1)
    currency, ratios = download_quoted_history(tmp_path, fake_yahoo, ticker, factors)
    assert currency == expected_currency
    np.testing.assert_allclose(ratios, expected_ratio, rtol=1e-4)


def test_repair_that_raises_writes_no_prices(tmp_path, fake_yahoo):
    fake_yahoo.zero_volume_rows = [49]
    with pytest.raises(TrendtuiError, match=r"RIO.L \(Yahoo's reply is unusable"):
        download_quoted_history(tmp_path, fake_yahoo, "RIO.L", 0.01)
    assert not (tmp_path / "prices.csv").exists()


def test_metadata_needs_only_chart_endpoint(tmp_path, fake_yahoo):
    fake_yahoo.queued_responses["quoteSummary", "ALDA"] = [(500, "oops")] * 20
    fake_yahoo.instrument_types["NA"] = "ETF"
    summary = download_prices(["ALDA", "NA"], tmp_path / "prices.csv")
    metadata = load_files(summary.path).text_data[["Name", "Currency", "Type"]].to_numpy().tolist()
    assert metadata == [["ALDA Holdings, Inc.", "USD", "EQUITY"], ["NA Holdings, Inc.", "USD", "ETF"]]
    assert join_diagnostics(summary).endswith("asks again: ALDA.")


@pytest.mark.parametrize("status", [401, 500])
@pytest.mark.parametrize("body_key", ["finance", "chart"])
def test_json_error_response_counts_as_outage(tmp_path, fake_yahoo, status, body_key):
    body = {body_key: {"result": None, "error": {"code": "Error", "description": "Try later"}}}
    fake_yahoo.queued_responses |= {("chart", ticker): [(status, body)] * 99 for ticker in "ABCDE"}
    with pytest.raises(TrendtuiError, match=r"A \(Yahoo's reply is unusable.*D \(not asked for"):
        download_prices(list("ABCDE"), tmp_path / "prices.csv")


def test_unknown_isins_do_not_count_as_outage(tmp_path):
    isins = ["US0000000002", "US0000000010", "US0000000028"]
    summary = download_prices([*isins, "ALDA"], tmp_path / "prices.csv")
    assert summary.added == ("ALDA",) and summary.failures == dict.fromkeys(
        isins, "Yahoo finds no ticker for this ISIN"
    )


def test_version_0_2_price_file_is_updated(tmp_path):
    rows = [f"{day:%Y-%m-%d},ALDA,{price},Alda,Energy,Oil,USD" for day, price in PRICES.ALDA[:40].items()]
    path = write_file(tmp_path, "\n".join(["Date,Ticker,Adj Close,Name,Sector,Industry,Currency", *rows]))
    assert download_prices(["NA"], path).updated == ("ALDA",)
    assert load_files(path).text_data.loc["ALDA", ["Sector", "Type"]].tolist() == ["Energy", "EQUITY"]


def test_corrupt_price_file_is_reported_and_preserved(tmp_path):
    path = download_prices(["ALDA", "NA"], tmp_path / "prices.csv.gz").path
    original_bytes = path.read_bytes()
    for offset in range(10, len(original_bytes), 23):
        path.write_bytes(
            corrupt_bytes := original_bytes[:offset]
            + bytes([original_bytes[offset] ^ 4])
            + original_bytes[offset + 1 :]
        )
        with pytest.raises(TrendtuiError, match="damaged"):
            download_prices([], path)
        with pytest.raises(TrendtuiError):
            load_files(path)
        assert path.read_bytes() == corrupt_bytes
    assert download_prices(["ALDA"], path, force=True).added == ("ALDA",)


def test_download_command_lists_failed_tickers(tmp_path, fake_yahoo):
    fake_yahoo.queued_responses["quoteSummary", "NA"] = [(500, "oops")] * 20
    result = compute_result(["ALDA", "NOSUCH", "a/b?c", "NA"], tmp_path / "prices.csv", False, NULL_MONITOR)
    page, document = result.build_page(), result.to_record()
    assert document["items"] == ["ALDA", "NA"] and "NA" in document["warnings"][0]
    assert document["failed"] == {"NOSUCH": "Yahoo has no prices under this ticker", "A/B?C": "not a ticker"}
    assert collect_table_blocks(page)[0].columns[0].values == ["NOSUCH", "A/B?C"]


def test_rate_limit_wait_reports_progress(tmp_path, fake_yahoo):
    fake_yahoo.queued_responses["chart", "NA"], stages = [(429, "Too Many Requests")] * 4, []
    summary = download_prices(
        ["ALDA", "NA"],
        tmp_path / "prices.csv",
        monitor=ProgressMonitor(lambda progress: stages.append(progress.stage)),
    )
    assert (summary.added, summary.failures) == (("ALDA", "NA"), {})
    assert {"Downloading prices", "Waiting out Yahoo's rate limit"} <= set(stages)


def test_persistent_rate_limit_aborts_with_partial_result(tmp_path, fake_yahoo):
    fake_yahoo.queued_responses["chart", "NA"] = [(429, "Too Many Requests")] * 99
    summary = download_prices(["ALDA", "NA", "BRK-B"], tmp_path / "prices.csv")
    assert summary.tickers == ("ALDA",) and all(
        "rate limit" in reason for reason in summary.failures.values()
    )
    assert not fake_yahoo.request_counts["chart", "BRK-B"]


def test_rate_limit_wait_is_cancellable(existing_download, fake_yahoo, monkeypatch):
    monkeypatch.setattr(yahoo, "RATE_LIMIT_DELAYS", (600,))
    fake_yahoo.queued_responses["chart", "NA"] = [(429, "Too Many Requests")] * 9
    original_bytes = existing_download.read_bytes()
    monitor = ProgressMonitor(lambda progress: "Waiting" in progress.stage and monitor.cancel())
    with pytest.raises(OperationCancelledError):
        download_prices([], existing_download, monitor=monitor)
    assert existing_download.read_bytes() == original_bytes


def test_connection_failure_writes_no_file(tmp_path, fake_yahoo):
    fake_yahoo.queued_responses["all"] = [(0, CurlConnectionError("no route"))] * 999
    with pytest.raises(TrendtuiError, match=r"cannot be reached.*E \(not asked for"):
        download_prices(list("ABCDE"), tmp_path / "prices.csv")
    assert not list(tmp_path.iterdir())


def test_overwrite_requires_force_and_protects_ticker_list(tmp_path, fake_yahoo):
    other_file = write_file(tmp_path, "Date,Ticker,Adj Close\n2024-01-02,ALDA,3\n")
    with pytest.raises(TrendtuiError, match="--force"):
        download_prices(["ALDA"], other_file)
    with pytest.raises(TrendtuiError, match="read from it"):
        download_prices([str(other_file)], other_file, force=True)
    assert not fake_yahoo.request_counts
    assert download_prices(["ALDA"], other_file, force=True).added == ("ALDA",)


@pytest.mark.parametrize(
    "content",
    [
        "ALDA\nNA\nBRK.B\n",
        "# Mine\nalda, na  brk.b # a class\n",
        "Ticker\nALDA\nNA\nBRK.B\n",
        "SYMBOL,NAME\nALDA,ALDA\nNA,NANO\nBRK.B,BERK\n",
        "Name;Symbol;Value\nAlda Inc;ALDA;1.500\nNano;NA;20\nBerk;BRK.B;3\n",
        "ALDA,10\nNA,20\nBRK.B,5\n",
    ],
)
def test_ticker_file_formats_are_parsed(tmp_path, content):
    assert parse_ticker_arguments([str(write_file(tmp_path, content)), "alda"], NULL_MONITOR)[0] == [
        "ALDA",
        "NA",
        "BRK.B",
    ]


@pytest.mark.parametrize(
    ("tickers", "file_name", "message"),
    [
        (["nosuch.txt"], "a.csv", "No such file"),
        ([], "a.csv", "Name the tickers"),
        (["ALDA"], "a.xlsx", "ends in"),
    ],
)
def test_invalid_arguments_fail_before_any_request(tmp_path, fake_yahoo, tickers, file_name, message):
    with pytest.raises(TrendtuiError, match=message):
        download_prices(tickers, tmp_path / file_name)
    assert not fake_yahoo.request_counts
