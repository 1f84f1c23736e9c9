"""A fake Yahoo Finance server behind the real yfinance. No request leaves the process."""

import json
import socket
from collections import Counter
from dataclasses import replace
from urllib.parse import urlsplit

import curl_cffi
import numpy as np
import pandas as pd
import pytest
import yfinance
from curl_cffi.requests import Response, Session

from tests.support.io_data import make_prices
from trendtui.engine.market_data import downloader, universe, yahoo

START_DATE = (pd.Timestamp.now() - pd.Timedelta(days=200)).strftime("%Y-%m-%d")
PRICES = make_prices(("ALDA", "NA", "BRK-B", "7203.T"), 60, START_DATE)
JPY_USD_RATES = make_prices(["JPYUSD=X"], 60, START_DATE, seed=1).squeeze() / 6000
CURRENCY_BY_SUFFIX = {"T": "JPY", "L": "GBp", "JO": "ZAc", "TA": "ILA", "KW": "KWF"}


class FakeYahoo:
    """Simulates Yahoo's endpoints.

    `closes` holds the adjusted closes by ticker. `queued_responses` holds (status, body) pairs that are served before
    any regular response, by (endpoint, ticker) or under "all". A body that is an exception is raised.

    `quotes` holds the latest price, where it is not the last close. `zero_volume_rows` make yfinance attempt a
    repair from hourly prices, and every request for those fails.
    """

    def __init__(self):
        self.closes = {ticker: PRICES[ticker][:50] for ticker in PRICES}
        self.closes[JPY_USD_RATES.name] = JPY_USD_RATES[:50]
        self.instrument_types = {}
        self.quotes = {}
        self.names = {}
        self.sectors = {}
        self.zero_volume_rows = []
        self.queued_responses = {}
        self.has_adjusted_close = True
        self.request_counts = Counter()

    def handle_request(self, method, url, params=None, **_):
        path = urlsplit(url).path
        endpoint, _, ticker = path.rpartition("/")
        endpoint, ticker = endpoint.rpartition("/")[2], (params or {}).get("symbols", ticker)
        self.request_counts[endpoint, ticker] += 1
        if endpoint == "chart" and (params or {}).get("interval") != "1d":  # a repair requests hourly prices
            ticker = "no such"
        queue = self.queued_responses.get((endpoint, ticker)) or self.queued_responses.get("all")
        status, body = queue.pop(0) if queue else self.build_response(endpoint, ticker)
        if isinstance(body, Exception):
            raise body
        response = Response()
        response.url, response.status_code, response.ok = url, status, status < 400
        response.content = (body if isinstance(body, str) else json.dumps(body)).encode()
        return response

    def build_response(self, endpoint, ticker):
        if endpoint == "chart" and ticker in self.closes:
            return 200, {"chart": {"result": [self.build_chart(ticker)], "error": None}}
        if endpoint == "chart":
            error = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
            return 404, {"chart": {"result": None, "error": error}}
        if endpoint == "quoteSummary":
            sector = self.sectors.get(ticker, f"Sector {len(ticker) % 2}")
            profile = {"assetProfile": {"sector": sector, "industry": "Things"}}
            return 200, {"quoteSummary": {"result": [profile]}}
        if endpoint == "finance":
            return 200, {"quoteResponse": {"result": [{"symbol": ticker}]}, "quotes": []}
        return 200, {"timeseries": {"result": []}} if endpoint == "timeseries" else "crumb"

    def build_chart(self, ticker):
        closes, time_zone = self.closes[ticker], "Asia/Tokyo" if ticker.endswith(".T") else "America/New_York"
        timestamps = [
            int(day.timestamp()) for day in (closes.index + pd.Timedelta(hours=9)).tz_localize(time_zone)
        ]
        # One dividend, on the second day, so only the first close differs from its adjusted one.
        dividend = float(closes.iloc[0]) / 200 if len(closes) > 1 and closes.notna().all() else 0
        unadjusted_closes = (closes + dividend * (np.arange(len(closes)) == 0)).tolist()
        quote = {
            "open": unadjusted_closes,
            "close": unadjusted_closes,
            "volume": [0 if row in self.zero_volume_rows else 9000 for row in range(len(closes))],
        }
        quote |= {
            "high": [close * 1.004 for close in unadjusted_closes],
            "low": [close * 0.996 for close in unadjusted_closes],
        }
        indicators = {"quote": [quote]}
        if self.has_adjusted_close:
            indicators["adjclose"] = [{"adjclose": closes.tolist()}]
        metadata = {
            "instrumentType": "CURRENCY" if "=" in ticker else self.instrument_types.get(ticker, "EQUITY"),
            "exchangeTimezoneName": time_zone,
            "currency": CURRENCY_BY_SUFFIX.get(ticker.partition(".")[2], "USD"),
            "longName": self.names.get(ticker, f"{ticker} Holdings, Inc."),
            "regularMarketPrice": self.quotes.get(
                ticker, unadjusted_closes[-1] if unadjusted_closes else None
            ),
            "validRanges": ["1d"],
        }
        dividends = {
            str(timestamp): {"amount": dividend, "date": timestamp}
            for timestamp in timestamps[1:2]
            if dividend
        }
        return {
            "meta": metadata,
            "timestamp": timestamps,
            "indicators": indicators,
            "events": {"dividends": dividends},
        }


def install_fake_yahoo(monkeypatch, tmp_path_factory):
    """Route every yfinance request to a new `FakeYahoo`, block network access, and return the fake."""

    def fail_on_network_access(*_, **__):
        pytest.fail("the test attempted to access the network")

    fake_yahoo = FakeYahoo()
    monkeypatch.setattr(curl_cffi.Curl, "perform", fail_on_network_access)
    monkeypatch.setattr(socket.socket, "connect", fail_on_network_access)
    monkeypatch.setattr(socket, "getaddrinfo", fail_on_network_access)
    monkeypatch.setattr(
        Session, "request", lambda _, *args, **kwargs: fake_yahoo.handle_request(*args, **kwargs)
    )
    monkeypatch.setattr(yahoo, "RATE_LIMIT_DELAYS", (0.01, 0.01))
    monkeypatch.setattr(yahoo, "RETRY_DELAYS", (0,))
    yfinance.set_tz_cache_location(str(tmp_path_factory.mktemp("yfinance")))
    return fake_yahoo


def install_small_universe(monkeypatch, members):
    """Limit the reference market "us" to `members`, because yfinance is slow to parse hundreds of responses."""
    small_universe = replace(universe.load_universe("us"), members=tuple(members))
    for module in (downloader, universe):
        monkeypatch.setattr(module, "load_universe", lambda name: small_universe)
