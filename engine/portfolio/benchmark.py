"""Selection of the default benchmark: a broad stock index in the data, or a fund that tracks one."""

import re
from collections.abc import Sequence

import numpy as np

from ..preprocessing import normalize_rows
from .risk_model import SampleRisk

# Capitalization-weighted indexes of a whole market and their funds, in order of preference. Funds come before their
# indexes, which omit dividends. The Dow Jones is last, because it has only 30 stocks.
_BROAD_TICKER_PATTERNS = [
    re.compile(rf"\^?(?:{tickers})(?:[. ](?:US|US EQUITY|INDEX|L|AS|DE|MI|SW|PA|TO|AX))?")
    for tickers in (
        "SPY",
        "IVV|VOO|SPLG|SPYM|VFIAX|VFINX|FXAIX|SWPPX|CSPX|VUSA|SXR8",
        "VTI|ITOT|SCHB|SCHX|IWB|IWV|VTSAX|FSKAX",
        "SP500TR|GSPC|SPX|SP500|S&P ?500|RUA|RUI|W5000",
        "VT|ACWI|URTH|IWDA|SWDA|EUNL|VWRL|VWRP|VWCE|XIU|XIC|VAS|STW",
        "STOXX|STOXX50E|SX5E|SXXP|FTSE|FTAS|UKX|GDAXI|FCHI|SSMI|N225|TOPX|HSI|GSPTSE|AXJO|NSEI|BSESN|KS11|BVSP",
        "DIA|DJI",
    )
]
# The name of a broad fund or index has one of the first terms, and none of the second, which mark a subset of the
# index or a strategy on it.
_BROAD_NAME_PATTERN = re.compile(
    r"(?i)s&p ?500|total (stock|world|(us )?market)|broad market|russell [13]000|msci (world|acwi|usa|europe|japan)"
    r"|all[- ](world|share)|ftse 100|stoxx (europe )?(50|600)|\bdax\b|topix|nikkei 225"
)
_NARROW_NAME_PATTERN = re.compile(
    r"(?i)sector|growth|value|dividend|equal|momentum|quality|vol|beta|small|mid|bond|income|call|buffer|\bex\b"
    r"|ultra|short|inverse|bear|bull|leverag|\dx|tech|health|financ|bank|energy|utilit|consumer|industrial|material"
)
# A recognized index must have this correlation with the mean of the stocks. Below it, it is of another country.
MIN_RECOGNIZED_CORRELATION = 0.3
# Of the indexes within this much of the highest correlation, the preferred one is selected. Indexes of one country
# differ by less, and those of two countries by more.
CORRELATION_TOLERANCE = 0.1
# An unrecognized fund or index is broad if it has this correlation with the mean of at least this many stocks, which
# a sector fund does not reach, and at most this multiple of the mean's volatility, which excludes leverage.
MIN_INFERRED_CORRELATION, MIN_MARKET_STOCKS, MAX_VOLATILITY_RATIO = 0.95, 50, 1.5


def find_broad_index(
    tickers: Sequence[str],
    names: Sequence[str],
    sample_risk: SampleRisk,
    is_stock: np.ndarray,
    is_incomplete: np.ndarray,
) -> int | None:
    """Return the position in `tickers` of the series that best represents the stock market, or None if none does.

    `is_stock` masks single companies, as opposed to funds, indexes and rates. A series in `is_incomplete` has imputed
    returns, so it is selected only if no complete one qualifies.
    """
    market_weights = is_stock / is_stock.sum() if is_stock.any() else np.full(len(tickers), 1 / len(tickers))
    scaled_returns = sample_risk.scaled_returns
    correlations = scaled_returns @ normalize_rows((market_weights @ scaled_returns)[None])[0]
    ranks = {
        index: rank
        for index in np.flatnonzero(correlations >= MIN_RECOGNIZED_CORRELATION).tolist()
        if (rank := _rank_broad_index(tickers[index], "" if is_stock[index] else names[index])) is not None
        and not (
            is_stock[index] and names[index] not in ("", tickers[index])
        )  # a company with an index's ticker
    }
    if not ranks and is_stock.sum() >= MIN_MARKET_STOCKS:
        market_volatility = np.linalg.norm((market_weights * sample_risk.volatility) @ scaled_returns)
        is_broad = ~is_stock & (correlations >= MIN_INFERRED_CORRELATION)
        is_broad &= sample_risk.volatility <= MAX_VOLATILITY_RATIO * market_volatility
        ranks = dict.fromkeys(np.flatnonzero(is_broad).tolist(), 0)
    if not ranks:
        return None
    min_correlation = correlations[list(ranks)].max() - CORRELATION_TOLERANCE
    return min(
        (index for index in ranks if correlations[index] >= min_correlation),
        key=lambda index: (is_incomplete[index], ranks[index], -correlations[index]),
    )


def _rank_broad_index(ticker: str, name: str) -> int | None:
    """Return the preference for a series as a benchmark, 0 being the highest, or None if it is no broad index."""
    for rank, pattern in enumerate(_BROAD_TICKER_PATTERNS):
        if pattern.fullmatch(ticker.upper()):
            return rank
    is_broad = _BROAD_NAME_PATTERN.search(name) and not _NARROW_NAME_PATTERN.search(name)
    return len(_BROAD_TICKER_PATTERNS) if is_broad else None
