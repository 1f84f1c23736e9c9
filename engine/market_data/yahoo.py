"""Fetches data from Yahoo Finance through yfinance, and converts its failures to `DataUnavailableError`.

Each ticker is requested separately, because `yfinance.download` suppresses errors, including rate limits.
"""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from http import HTTPStatus
from typing import Any, TypeVar

import yfinance
from yfinance.data import YfData
from yfinance.exceptions import YFRateLimitError

from ..io import parse_currency
from ..progress import ProgressMonitor
from .price_file import DataUnavailableError, PriceHistory, UnknownTickerError
from .tickers import list_yahoo_symbols

RATE_LIMIT_DELAYS = (15, 30, 60, 120, 240, 480)  # seconds; about 15 minutes in total
RETRY_DELAYS = (1, 3)  # seconds, after a connection error or a malformed response
MAX_CONSECUTIVE_FAILURES = 3  # after this many tickers fail in a row, the service counts as unreachable
TIMEOUT_SECONDS = 20
# A quote and a last close in the same unit are within this factor. Units differ by 100 or more.
MAX_QUOTE_RATIO = 3
CHART_URL = "https://query2.finance.yahoo.com/v8/finance/chart/"

ResponseT = TypeVar("ResponseT")


class YahooClient:
    """The client for one download. After a persistent rate limit or outage, it sends no further requests."""

    def __init__(self, monitor: ProgressMonitor) -> None:
        self._monitor = monitor
        self._failure_count = 0
        self._abort_reason = ""

    @property
    def abort_reason(self) -> str:
        """Why the client sends no further requests, or "" if it still does."""
        return self._abort_reason

    def fetch_history(self, ticker: str, start: date) -> PriceHistory:
        """Return the repaired daily closes since `start`, adjusted for splits and dividends.

        Dates are in the exchange's time zone. Raise `DataUnavailableError` if the prices cannot be fetched.
        """
        last_error = UnknownTickerError("not a ticker")
        for symbol in list_yahoo_symbols(ticker):
            try:
                return self._call_with_retries(_fetch_price_history, symbol, start)
            except UnknownTickerError as error:
                last_error = error
        raise last_error

    def fetch_sector(self, history: PriceHistory) -> PriceHistory:
        """Return a copy of the newly fetched `history` with its sector and industry."""
        info = self._call_with_retries(lambda: yfinance.Ticker(history.symbol).info)
        if not info.get("sector"):
            raise DataUnavailableError("the reply has no sector")
        return replace(
            history,
            sector=_normalize_whitespace(info["sector"]),
            industry=_normalize_whitespace(info.get("industry")),
        )

    def _call_with_retries(self, send_request: Callable[..., ResponseT], *arguments: object) -> ResponseT:
        """Return `send_request(*arguments)`, retrying after `RATE_LIMIT_DELAYS` or `RETRY_DELAYS`."""
        if self._abort_reason:
            raise DataUnavailableError(f"not asked for: {self._abort_reason}")
        rate_limit_delays, retry_delays = list(RATE_LIMIT_DELAYS), list(RETRY_DELAYS)
        while True:
            YfData.cache_get.cache_clear()  # yfinance also caches error responses
            try:
                response = send_request(*arguments)
            except DataUnavailableError:  # the service responded, so this is not an outage
                self._failure_count = 0
                raise
            except YFRateLimitError as error:
                if not rate_limit_delays:
                    self._abort_reason = "Yahoo's rate limit did not lift"
                    raise DataUnavailableError(self._abort_reason) from error
                self._wait_with_progress(rate_limit_delays.pop(0), "Waiting out Yahoo's rate limit")
            except Exception as error:  # a malformed response can raise anything from OSError to KeyError
                if not retry_delays:
                    raise self._record_failure(error) from error
                self._wait_with_progress(retry_delays.pop(0), "Trying again")
            else:
                self._failure_count = 0
                return response

    def _record_failure(self, error: Exception) -> DataUnavailableError:
        """Count a failed request towards `MAX_CONSECUTIVE_FAILURES`, and return the error to raise for it."""
        is_connection_error = isinstance(error, OSError) and not _get_http_status(error)
        reason = "Yahoo cannot be reached" if is_connection_error else "Yahoo's reply is unusable"
        self._failure_count += 1
        if self._failure_count >= MAX_CONSECUTIVE_FAILURES:
            self._abort_reason = reason
        return DataUnavailableError(f"{reason} ({type(error).__name__})")

    def _wait_with_progress(self, seconds: float, stage: str) -> None:
        start = time.monotonic()
        while (elapsed := time.monotonic() - start) < seconds:
            self._monitor.report_progress(stage, elapsed, seconds)
            time.sleep(0.05)


@contextmanager
def open_yahoo_client(monitor: ProgressMonitor) -> Iterator[YahooClient]:
    """Yield a client, with yfinance's logging silenced until the context exits.

    yfinance's `hide_exceptions` is enabled, because a price repair would otherwise stop at its first error.
    """
    logger = logging.getLogger("yfinance")
    previous_hide_exceptions, previous_level = yfinance.config.debug.hide_exceptions, logger.level
    yfinance.config.debug.hide_exceptions = True
    logger.setLevel(logging.CRITICAL)
    try:
        yield YahooClient(monitor)
    finally:
        yfinance.config.debug.hide_exceptions = previous_hide_exceptions
        logger.setLevel(previous_level)


def _get_http_status(error: Exception) -> int:
    """Return the HTTP status code of the response that caused `error`, or 0 if there was no response."""
    return getattr(getattr(error, "response", None), "status_code", 0)


def _fetch_price_history(symbol: str, start: date) -> PriceHistory:
    ticker = _create_ticker(symbol)
    parameters = {
        "start": start.isoformat(),
        "auto_adjust": False,
        "repair": True,
        "timeout": TIMEOUT_SECONDS,
    }
    rows = ticker.history(**parameters)
    if rows.empty:
        _fetch_chart_metadata(ticker.ticker)  # raises the underlying error, which yfinance suppresses
        rows = _create_ticker(symbol).history(**parameters)  # the service and the symbol work, so retry once
    if rows.empty or (rows := rows[rows["Adj Close"] > 0].tz_localize(None)).empty:
        raise UnknownTickerError("the reply has no prices")
    # If a response has no adjusted closes, yfinance silently substitutes the unadjusted ones.
    if rows["Dividends"].iloc[1:].any() and rows["Adj Close"].equals(rows["Close"]):
        raise DataUnavailableError("the reply is not adjusted for dividends")
    metadata = ticker.history_metadata
    # A repair may relabel the currency, and its request for hourly prices replaces the metadata, or clears it.
    if "instrumentType" not in metadata or "currencyRepaired" in metadata or rows["Repaired?"].eq(True).any():
        metadata = _fetch_chart_metadata(ticker.ticker)
    return PriceHistory(
        rows["Adj Close"],
        name=_normalize_whitespace(metadata.get("longName") or metadata.get("shortName")),
        currency=_resolve_price_currency(metadata, rows["Close"].iloc[-1]),
        instrument_type=_normalize_whitespace(metadata.get("instrumentType")),
        symbol=symbol,
        repaired_dates=tuple(rows.index[rows["Repaired?"].eq(True)].date),
    )


def _resolve_price_currency(metadata: Mapping[str, Any], last_close: float) -> str:
    """Return the currency code of a history that ends at `last_close`, given Yahoo's unmodified `metadata`.

    Yahoo may state a subunit such as GBp or KWF, and send the history in pounds or dinars. yfinance's label does not
    survive every repair, so the unit is determined from the latest quote, which is in the stated currency.
    """
    stated_currency = _normalize_whitespace(metadata.get("currency"))
    main_currency, multiplier = parse_currency(stated_currency)
    quote_in_main_units = (metadata.get("regularMarketPrice") or 0) * multiplier
    is_in_main_units = last_close / MAX_QUOTE_RATIO < quote_in_main_units < last_close * MAX_QUOTE_RATIO
    return main_currency if is_in_main_units else stated_currency


def _create_ticker(symbol: str) -> yfinance.Ticker:
    try:
        return yfinance.Ticker(symbol)
    except ValueError as error:
        if "ISIN" in str(error):
            raise UnknownTickerError("Yahoo finds no ticker for this ISIN") from error
        raise


def _fetch_chart_metadata(symbol: str) -> dict[str, Any]:
    """Return the metadata of the latest chart. Only its HTTP status distinguishes an unknown symbol from an outage."""
    response = YfData().get(
        CHART_URL + symbol, params={"range": "1d", "interval": "1d"}, timeout=TIMEOUT_SECONDS
    )
    if response.status_code == HTTPStatus.NOT_FOUND:
        raise UnknownTickerError("Yahoo has no prices under this ticker")
    response.raise_for_status()
    return response.json()["chart"]["result"][0]["meta"]


def _normalize_whitespace(text: object) -> str:
    return " ".join(str(text or "").split())
