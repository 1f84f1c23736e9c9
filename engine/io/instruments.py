"""Infers each series' instrument kind, exchange, currency, price unit, trading days and lot size.

The holdings reader, the risk model and order generation share this description. It is inferred from the data's
type, exchange, currency and name columns, and otherwise from the ticker.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from ..cache import memoize_on_owner
from ..dataset import Dataset
from . import vendors
from .exchanges import US_EXCHANGE, Exchange, find_exchange, split_ticker
from .name_matching import match_names, normalize_ticker
from .numbers import CURRENCY_CODES, is_missing

InstrumentKind: TypeAlias = Literal[
    "stock", "fund", "mutual fund", "bond", "coin", "index", "future", "exchange rate"
]

USD = "USD"
# Pence, South African cents, agorot and fils.
SUBUNIT_CURRENCIES = {
    "GBp": "GBP",
    "GBX": "GBP",
    "p": "GBP",
    "PENCE": "GBP",
    "ZAC": "ZAR",
    "ILA": "ILS",
    "KWF": "KWD",
}
SUBUNIT_SIZES = {"GBP": 0.01, "ZAR": 0.01, "ILS": 0.01, "KWD": 0.001}
KRONA_SYMBOL = "kr"  # of Sweden, Norway or Denmark
CURRENCY_BY_SYMBOL = {
    "$": "USD", "US$": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "AU$": "AUD", "NZ$": "NZD", "HK$": "HKD",
    "S$": "SGD", "SG$": "SGD", "NT$": "TWD", "R$": "BRL", "MX$": "MXN", "€": "EUR", "£": "GBP", "¥": "JPY",
    "JP¥": "JPY", "円": "JPY", "CN¥": "CNY", "RMB": "CNY", "元": "CNY", "₩": "KRW", "₹": "INR", "Rs": "INR",
    "Rs.": "INR", "₽": "RUB", "₺": "TRY", "₪": "ILS", "฿": "THB", "zł": "PLN", "Kč": "CZK", "Fr.": "CHF",
    "kr": KRONA_SYMBOL, "kr.": KRONA_SYMBOL,
}  # fmt: skip

# Matched against the stated type in this order, so that bond funds and index funds are funds.
_TYPE_PATTERNS: dict[InstrumentKind, str] = {
    "mutual fund": r"mutual|money ?market",
    "fund": r"\bet[fnpc]s?\b|fund|fonds",
    "bond": r"bond|fixed income|anleihe|obliga",
    "coin": r"crypto|krypto|^coins?$|digital (asset|currency)",
    "index": r"^index$",
    "future": r"^futures?$",
    "exchange rate": r"^currency$",
}
_FUND_NAME_PATTERN = re.compile(
    r"(?i)\b(et[fnc]s?|ucits|funds?|fds?|index|idx|exch(ange)?[ -]traded"  # includes brokers' abbreviations
    r"|spdr|ishares|proshares|powershares|xtrackers|vaneck|direxion|lyxor|qqq)\b|^vanguard"
)
# Widely held US funds, for files with neither types nor names. Prices alone cannot distinguish a foreign-equity or
# sector fund from a company.
_FUND_TICKER_PATTERN = re.compile(
    """(SPY|IVV|VOO|VTI|ITOT|QQQM?|DIA|RSP|MDY|IJ[HR]|IW[BDFMNORV]|IV[EW]|VUG|VTV|VIG|VYM|VB[KR]?|VO|VXF  # US stocks
    |SCH[ABDFGHPXZ]|DVY|SDY|DGRO|USMV|MTUM|QUAL|JEP[IQ]|ARKK
    |EFA|IEFA|EEM|IEMG|VEA|VEU|VWO|VXUS|IXUS|VT|ACW[IX]|VGK|EZU|FXI|MCHI|INDA|EW[ACGHJTUWYZ]  # foreign stocks
    |XL[BCEFIKPUVY]|XLRE|VGT|VHT|VNQ|IYR|SMH|SOXX|IBB|XBI|KRE|XOP|GDXJ?  # sectors
    |AGG|BNDX?|BSV|BIV|TLT|IEF|SHY|SHV|BIL|SGOV|TIP|LQD|VCIT|VCSH|HYG|JNK|EMB|MUB|VTEB  # bonds
    |GLDM?|IAU|SLV|USO|DBC  # commodities
    |VFIAX|VFINX|VTSAX|VTIAX|VBTLX|FXAIX|FSKAX|SWPPX)  # mutual funds
    ([. ]US(\\ EQUITY)?)?""",
    re.VERBOSE,
)
_BOND_NAME_PATTERN = re.compile(r"\d ?% .*(\d\d/\d\d|20\d\d)")  # a coupon followed by a maturity
SECURITY_ID_PATTERN = re.compile(r"[A-Z]{2}\w{9}\d|\d{3}\w{5}\d")  # an ISIN or a CUSIP
_EQUITY_TYPE_PATTERN = re.compile(r"equit|stock|share|aktie|^stk$", re.MULTILINE)
_US_TICKER_PATTERN = re.compile(r"[A-Z]{1,6}([-./ ][A-Z]|-\w+)?")
_CRYPTO_PAIR_PATTERN = re.compile(rf"\w+-({CURRENCY_CODES})")
_FX_PAIR_PATTERN = re.compile(
    rf"([A-Z]{{3}})?([A-Z]{{3}})=X|({CURRENCY_CODES})[/.]?({CURRENCY_CODES})(?: CURNCY)?"
)
# The minimum order quantity of each kind that is not traded in single shares. A bond's quantity is its nominal value.
_LOT_SIZES: dict[InstrumentKind, float] = {"coin": 1e-8, "mutual fund": 1e-3, "bond": 1000}


@dataclass(frozen=True)
class Instrument:
    """The trading properties of one series."""

    kind: InstrumentKind = "stock"
    currency: str = ""  # an ISO 4217 code, or "" if unknown
    is_quoted_in_subunits: bool = False  # for example in pence
    has_weekend_trading: bool = False
    exchange: Exchange | None = None
    is_currency_inferred: bool = False  # from the ticker or the exchange, so a stated currency overrules it
    is_kind_stated: bool = False  # by a type column, as opposed to inferred from the ticker or the name
    name: str = field(default="", compare=False)

    @property
    def price_multiplier(self) -> float:
        """The value in `currency` of a quoted price of 1. A bond is quoted in percent of its nominal value."""
        if self.kind == "bond":
            return 0.01
        return SUBUNIT_SIZES[self.currency] if self.is_quoted_in_subunits else 1.0

    @property
    def is_fund(self) -> bool:
        return self.kind in ("fund", "mutual fund")

    @property
    def is_tradable(self) -> bool:
        return self.kind not in ("index", "future", "exchange rate")

    @property
    def lot_size(self) -> float:
        """Orders are multiples of this quantity."""
        return _LOT_SIZES.get(self.kind, 1.0)


def infer_instrument(
    ticker: str,
    instrument_type: str = "",
    currency: str = "",
    name: str = "",
    exchange: Exchange | None = None,
) -> Instrument:
    """Infer an instrument from `ticker` and from the type, currency, name and exchange that a file states for it."""
    kind = _infer_instrument_kind(ticker.upper(), instrument_type.lower(), name)
    exchange = exchange or split_ticker(ticker)[1]
    crypto_pair = _CRYPTO_PAIR_PATTERN.fullmatch(ticker.upper())
    listing_currency = crypto_pair[1] if crypto_pair else exchange.currency if exchange else ""
    currency = "" if is_missing(currency) else currency.strip()
    code, multiplier = parse_currency(currency or listing_currency)
    return Instrument(
        kind,
        code,
        is_quoted_in_subunits=multiplier < 1,
        exchange=exchange,
        is_currency_inferred=not currency,
        is_kind_stated=any(
            re.search(pattern, instrument_type.lower(), re.MULTILINE)
            for pattern in (_EQUITY_TYPE_PATTERN.pattern, *_TYPE_PATTERNS.values())
        ),
        name=name,
    )


def _infer_dataset_instruments(dataset: Dataset) -> list[Instrument]:
    text = dataset.text_data
    # One line per type column: a fund may be classified as equity in one column and as an ETF in another.
    types = map("\n".join, text[vendors.INSTRUMENT_TYPE.find_matches(text)].to_numpy())
    columns = (
        vendors.CURRENCY.find_best_match(text),
        dataset.name_column,
        vendors.EXCHANGE.find_best_match(text),
    )
    currencies, names, exchanges = (
        text[column].tolist() if column else [""] * len(text) for column in columns
    )
    return list(
        map(
            infer_instrument,
            dataset.items,
            types,
            currencies,
            names,
            map(find_exchange, exchanges, currencies),
        )
    )


def parse_currency(text: str) -> tuple[str, float]:
    """Return the currency code and price multiplier of `text`: ("GBP", 0.01) for `GBp`, ("USD", 1) for `$`."""
    if code := SUBUNIT_CURRENCIES.get(text) or SUBUNIT_CURRENCIES.get(text.upper()):
        return code, SUBUNIT_SIZES[code]
    return CURRENCY_BY_SYMBOL.get(text, text.upper()), 1.0


def find_dominant_currency(currencies: Iterable[str]) -> str:
    """Return the most frequent non-empty currency, or "" if there is none."""
    counts = Counter(filter(None, currencies))
    return max(sorted(counts), key=counts.__getitem__, default="")


def _infer_instrument_kind(ticker: str, instrument_type: str, name: str) -> InstrumentKind:
    if _FX_PAIR_PATTERN.fullmatch(ticker):
        return "exchange rate"
    if ticker.startswith("^") or ticker.endswith(" INDEX"):
        return "index"
    if ticker.endswith("=F"):
        return "future"
    stated_kind = next(
        (
            kind
            for kind, pattern in _TYPE_PATTERNS.items()
            if re.search(pattern, instrument_type, re.MULTILINE)
        ),
        None,
    )
    if stated_kind and stated_kind != "bond":
        return stated_kind
    if _FUND_NAME_PATTERN.search(name) or (
        name.upper() in ("", ticker) and _FUND_TICKER_PATTERN.fullmatch(ticker)
    ):
        return "fund"
    # A listed note has a coupon and a maturity, but is traded in shares.
    if _BOND_NAME_PATTERN.search(name) and not _EQUITY_TYPE_PATTERN.search(instrument_type):
        return "bond"
    if stated_kind:  # brokers also classify bond funds as bonds, but an individual bond has no ticker
        return "bond" if SECURITY_ID_PATTERN.fullmatch(ticker) else "fund"
    return "coin" if _CRYPTO_PAIR_PATTERN.fullmatch(ticker) else "stock"


def match_listings(
    tickers: Iterable[str], items: Iterable[str], instruments: Mapping[str, Instrument]
) -> dict[str, str]:
    """Map `tickers` to `items` as `match_names` does, omitting a ticker whose exchange contradicts its item.

    An item with neither an exchange nor a currency in `instruments` is taken to be a US listing.
    """

    def is_same_listing(ticker: str, item: str) -> bool:
        exchange, listed = split_ticker(ticker)[1], instruments.get(item) or infer_instrument(item)
        if exchange is None or normalize_ticker(ticker) == normalize_ticker(item):
            return True
        if listed.exchange or listed.currency in ("", USD):
            return exchange.country == (listed.exchange or US_EXCHANGE).country
        return listed.currency == parse_currency(exchange.currency)[0]

    return {
        ticker: item for ticker, item in match_names(tickers, items).items() if is_same_listing(ticker, item)
    }


def uses_yahoo_notation(tickers: Iterable[str]) -> bool:
    """Return whether a ticker without a suffix is a US listing: some have a foreign suffix or =X, and none a US one."""
    exchanges = {ticker: split_ticker(ticker)[1] for ticker in tickers}
    return US_EXCHANGE not in exchanges.values() and any(
        exchange or ticker.upper().endswith("=X") or _CRYPTO_PAIR_PATTERN.fullmatch(ticker.upper())
        for ticker, exchange in exchanges.items()
    )


def fill_default_currency(instruments: dict[str, Instrument]) -> dict[str, Instrument]:
    """Assign USD to the US listings among tickers in Yahoo Finance notation, and to no other ticker."""
    if not uses_yahoo_notation(instruments):
        return instruments
    return instruments | {
        ticker: replace(instrument, currency=USD, is_currency_inferred=True)
        for ticker, instrument in instruments.items()
        if not instrument.currency and _US_TICKER_PATTERN.fullmatch(ticker.upper())
    }


@memoize_on_owner
def get_instruments(dataset: Dataset) -> dict[str, Instrument]:
    """Return the instrument of each series, in the order of `dataset.items`."""
    instruments = _infer_dataset_instruments(dataset)
    for index in np.flatnonzero(_detect_weekend_trading(dataset)):
        instruments[index] = replace(instruments[index], has_weekend_trading=True)
    return fill_default_currency(dict(zip(dataset.items, instruments, strict=True)))


def _detect_weekend_trading(dataset: Dataset) -> np.ndarray:
    """Return a mask of the series whose price changes on most Saturdays, when all stock exchanges are closed."""
    if dataset.series is None:
        return np.zeros(len(dataset.items), dtype=bool)
    values, weekdays = (
        dataset.series.to_numpy(),
        pd.DatetimeIndex(dataset.series.index).day_of_week.to_numpy(),
    )
    saturday_indices = np.flatnonzero((weekdays[1:] == 5) & (weekdays[:-1] == 4)) + 1
    friday_values, saturday_values = values[saturday_indices - 1], values[saturday_indices]
    unchanged_values = friday_values if dataset.kind == "prices" else 0
    has_changed = np.isfinite(friday_values + saturday_values) & (saturday_values != unchanged_values)
    return has_changed.sum(axis=0) > np.isfinite(friday_values).sum(axis=0) / 2


def list_exchange_rate_tickers(currencies: Iterable[str]) -> list[str]:
    """Return the Yahoo Finance tickers of the USD rates of `currencies`, or [] if they are all one currency."""
    codes = {parse_currency(currency)[0] for currency in currencies} - {""}
    return [f"{code}{USD}=X" for code in sorted(codes - {USD})] if len(codes) > 1 else []


def find_exchange_rate(dataset: Dataset, source_currency: str, target_currency: str) -> pd.Series | None:
    """Return the value of one unit of `source_currency` in `target_currency` on each date of `dataset`.

    The rate may be direct, inverse, or crossed through a third currency. Return None if `dataset` lacks it.
    """
    if dataset.kind != "prices" or dataset.series is None:
        return None
    rates: dict[tuple[str, str], pd.Series] = {}
    for item, instrument in get_instruments(dataset).items():
        if instrument.kind == "exchange rate" and (pair := _FX_PAIR_PATTERN.fullmatch(item.upper())):
            base, quote = pair[1] or pair[3] or USD, pair[2] or pair[4]
            rate = dataset.series[item].where(dataset.series[item] > 0).ffill()
            if rate.notna().any():
                rates[base, quote], rates[quote, base] = rate, 1 / rate
    if (source_currency, target_currency) in rates:
        return rates[source_currency, target_currency]
    cross_rates = (
        rate * rates[intermediate, target_currency]
        for (base, intermediate), rate in rates.items()
        if base == source_currency and (intermediate, target_currency) in rates
    )
    return next(cross_rates, None)
