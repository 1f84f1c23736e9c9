"""Reads and writes the price file of a download, and merges newly fetched prices into it."""

import gzip
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from ..diagnostics import format_count
from ..errors import TrendtuiError
from ..messages import Message

METADATA_COLUMNS = ["Name", "Sector", "Industry", "Currency", "Type"]
# This header identifies a file as a download.
PRICE_FILE_COLUMNS = ["Date", "Ticker", "Adj Close", *METADATA_COLUMNS]
PRICE_FILE_SUFFIXES = (".csv", ".csv.gz", ".parquet")
MIN_OVERLAP_DAYS = 3  # to estimate the adjustment factor; excludes the last old price, which may be intraday
ADJUSTMENT_TOLERANCE = 0.002  # relative variation allowed in the adjustment factor, since Yahoo rounds prices


class DataUnavailableError(Exception):
    """The data of one ticker is unavailable. The message is a short reason that is shown to the user."""


class UnknownTickerError(DataUnavailableError):
    """The service responded, but has no prices for this ticker."""


@dataclass(frozen=True, eq=False)
class PriceHistory:
    """One ticker's adjusted closing prices by date, with its values for `METADATA_COLUMNS`."""

    prices: pd.Series
    name: str = ""
    sector: str = ""
    industry: str = ""
    currency: str = ""  # Yahoo's code, in which GBp is pence
    instrument_type: str = ""  # EQUITY, ETF, MUTUALFUND, INDEX, CURRENCY, ...
    # These fields are set only on a newly fetched history, and are not stored:
    symbol: str = ""  # Yahoo's symbol for the ticker
    repaired_dates: tuple[date, ...] = ()  # the dates whose prices yfinance corrected


def validate_price_file_suffix(path: Path) -> None:
    if not path.name.lower().endswith(PRICE_FILE_SUFFIXES):
        raise TrendtuiError(
            Message(
                "Cannot download to {path}. Give --out a name that ends in {suffixes}.",
                path=path,
                suffixes=", ".join(PRICE_FILE_SUFFIXES),
            )
        )


def read_price_file(path: Path) -> dict[str, PriceHistory] | None:
    """Return the histories by ticker, or None if `path` is missing, corrupt or not a downloaded price file."""
    try:
        if path.suffix.lower() == ".parquet":
            rows = pd.read_parquet(path)
        elif _has_price_file_header(pd.read_csv(path, nrows=0)):
            rows = pd.read_csv(path, dtype=str, keep_default_na=False)
        else:
            return None
        if not _has_price_file_header(rows) or rows.duplicated(["Date", "Ticker"]).any():
            return None
        rows = rows.reindex(columns=PRICE_FILE_COLUMNS)
        rows["Adj Close"] = rows["Adj Close"].astype(float)
        rows = rows.set_index(pd.to_datetime(rows["Date"], format="%Y-%m-%d")).sort_index()
    except (OSError, EOFError, ValueError, zlib.error):
        return None
    return {
        ticker: PriceHistory(
            ticker_rows["Adj Close"], *ticker_rows[METADATA_COLUMNS].iloc[-1].astype(object).fillna("")
        )
        for ticker, ticker_rows in rows.groupby("Ticker")
    }


def _has_price_file_header(frame: pd.DataFrame) -> bool:
    return list(frame.columns) in (PRICE_FILE_COLUMNS, PRICE_FILE_COLUMNS[:-1])  # version 0.2 wrote no Type


def serialize_price_file(histories: Mapping[str, PriceHistory], path: Path) -> bytes:
    """Return the file content in the format of `path`'s suffix, with one row per ticker and date.

    Only the last row of each ticker contains its metadata.
    """
    frames = []
    for ticker, history in sorted(histories.items()):
        dates, closes = history.prices.index.date, history.prices.to_numpy()
        frame = pd.DataFrame({"Date": dates, "Ticker": ticker, "Adj Close": closes})
        frame[METADATA_COLUMNS] = ""
        frame.loc[len(frame) - 1, METADATA_COLUMNS] = (
            history.name,
            history.sector,
            history.industry,
            history.currency,
            history.instrument_type,
        )
        frames.append(frame)
    rows = pd.concat(frames, ignore_index=True)
    if path.suffix.lower() == ".parquet":
        return rows.to_parquet(index=False)
    content = rows.to_csv(index=False, float_format="%.8g", lineterminator="\n").encode()
    return gzip.compress(content) if path.suffix.lower() == ".gz" else content


def merge_adjusted_prices(old_prices: pd.Series, new_prices: pd.Series) -> pd.Series:
    """Return `new_prices`, extended with the dates that only `old_prices` has, rescaled to the new adjustment.

    A split or dividend since the last download multiplies every old price by the same factor. Raise
    `DataUnavailableError` if `new_prices` ends earlier, or if the overlap does not determine one factor.
    """
    partial_response_error = DataUnavailableError(
        f"the reply is partial: {format_count(len(new_prices), 'day')} to {new_prices.index[-1]:%Y-%m-%d}"
    )
    if new_prices.index[-1] < old_prices.index[-1]:
        raise partial_response_error
    old_only_prices = old_prices[~old_prices.index.isin(new_prices.index)]
    if old_only_prices.empty:
        return new_prices
    factors = (new_prices / old_prices.iloc[:-1]).dropna()
    if len(factors) < MIN_OVERLAP_DAYS or not np.allclose(
        factors, factors.median(), rtol=ADJUSTMENT_TOLERANCE
    ):
        raise partial_response_error
    return pd.concat([old_only_prices * factors.median(), new_prices]).sort_index()
