"""Identifies the security of each row: an item of the dataset, cash, or an instrument that the dataset lacks.

The candidates for a row are the items with its symbol. Those that the row's type, exchange, name or currency
contradicts are discarded, and the best of the others is the match if it is unique.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from .. import vendors
from ..exchanges import US_EXCHANGE, Exchange, split_ticker
from ..instruments import (
    SECURITY_ID_PATTERN,
    SUBUNIT_SIZES,
    USD,
    Instrument,
    fill_default_currency,
    infer_instrument,
    parse_currency,
    uses_yahoo_notation,
)
from ..name_matching import compare_company_names, normalize_ticker
from .currency_labels import parse_header_currency
from .pricing_context import MAX_PRICE_DEVIATION, SUBUNIT_THRESHOLD, UNIT_FACTORS, PricingContext
from .row_descriptions import RowDescription, compute_reference_prices, describe_rows
from .statements import Statement

MAX_STALE_PRICE_DEVIATION = 0.5  # this distinguishes listings in currencies of very different sizes
MIN_COMPARED_NAMES = 3  # with fewer, a column that is not one of company names cannot be recognized


@dataclass(frozen=True)
class Security:
    """The identity of one row."""

    name: str  # the row's ticker or other label, for messages
    file_instrument: Instrument  # as the file quotes it, which may be in pounds where the dataset has pence
    dataset_instrument: Instrument  # as the dataset quotes it
    item: str | None = None  # the matching series of the dataset
    is_cash: bool = False
    is_option: bool = False
    conflict: str = ""  # why the row does not match an item with its symbol
    name_mismatch: str = ""  # both company names, if the row matches although they differ


class _ItemIndex:
    """The items of the dataset by symbol, with their instruments."""

    def __init__(self, items: Sequence[str], pricing: PricingContext) -> None:
        self.instruments = {item: pricing.instruments.get(item) or infer_instrument(item) for item in items}
        self._items_by_key: dict[tuple[int, str], list[str]] = defaultdict(list)
        for item in items:
            for key in _list_symbol_keys(item, self.instruments[item].kind == "coin"):
                self._items_by_key[key].append(item)

    def find_candidates(self, ticker: str, is_coin: bool) -> list[str]:
        """Return the items with the symbol of `ticker`. A share class is joined to it only if there are none."""
        keys = _list_symbol_keys(ticker, is_coin) if ticker else []
        candidates = [item for key in keys if key[0] == 0 for item in self._items_by_key.get(key, ())]
        joined_candidates = [item for key in keys for item in self._items_by_key.get(key, ())]
        return list(dict.fromkeys(candidates or joined_candidates))


@lru_cache(maxsize=2**16)
def _list_symbol_keys(ticker: str, is_coin: bool) -> list[tuple[int, str]]:
    """Return the (tier, symbol) keys of `ticker`. Tier 1 has BRKB for BRK.B, and BTC for the coin BTC-USD."""
    symbol = normalize_ticker(split_ticker(ticker)[0])
    keys = [(0, normalize_ticker(ticker)), (0, symbol), (1, re.sub(r"\.(?=[ABC]$)", "", symbol))]
    return (
        [*keys, (0, "coin " + re.sub(r"(?<=\w{2})\.?(USD[TC]?|EUR|GBP|CAD)$", "", symbol))]
        if is_coin
        else keys
    )


def identify_securities(
    statement: Statement, items: Sequence[str], pricing: PricingContext
) -> dict[int, Security]:
    """Return the security of each row of `statement`, by line."""
    descriptions = list(describe_rows(statement))
    matcher = _Matcher(statement, descriptions, _ItemIndex(items, pricing), pricing)
    securities = {description: matcher.identify_security(description) for description in set(descriptions)}
    return {line: securities[row] for line, row in zip(statement.tickers.index, descriptions, strict=True)}


class _Matcher:
    """Matches the rows of one statement. The file as a whole determines which evidence is usable.

    In its methods, `stated` is the instrument that a row describes, and `listed` is that of an item of the dataset.
    """

    def __init__(
        self, statement: Statement, rows: list[RowDescription], index: _ItemIndex, pricing: PricingContext
    ) -> None:
        self.instruments, self.pricing = index.instruments, pricing
        quotes, major_prices, value_currencies = compute_reference_prices(statement)
        self.quotes, self.major_prices = (
            {row: price for row, price in zip(rows, prices.tolist(), strict=True) if 0 < price < math.inf}
            for prices in (quotes, major_prices)
        )
        self.value_currencies = dict(zip(rows, value_currencies, strict=True))
        self.candidates = {
            row: index.find_candidates(row.ticker, row.instrument.kind == "coin")
            for row in dict.fromkeys(rows)
        }
        pairs = [(row, item) for row, items in self.candidates.items() for item in items]
        # If most prices or names disagree, the prices are stale, or the names are not those of companies.
        price_counts = Counter(self._compare_prices(row, item) for row, item in pairs)
        self.are_prices_current = price_counts[True] >= price_counts[False]
        name_counts = Counter(self._compare_names(row, item) for row, item in pairs)
        self.are_names_usable = name_counts[False] < max(MIN_COMPARED_NAMES, name_counts[True])
        self.is_cash_subtype_usable = not all(row.has_cash_subtype for row, _ in pairs)

        labels = {row.currency_label for row in self.candidates} - {""}
        self.has_subunit_labels = any(parse_currency(label)[1] < 1 for label in labels)
        self.has_several_currencies = len(labels) > 1
        tickers = [row.ticker for row in self.candidates]
        inferred = fill_default_currency(
            {symbol: infer_instrument(symbol) for symbol in {*tickers, *(item for _, item in pairs)} - {""}}
        )
        self.default_currencies = {symbol: instrument.currency for symbol, instrument in inferred.items()}
        # Items without an exchange or a currency are taken to be from the country of most rows that have their symbols.
        default_exchange = US_EXCHANGE if uses_yahoo_notation(tickers) else None
        countries = Counter(
            exchange.country
            for row, item in pairs
            if not self.instruments[item].exchange
            and (exchange := row.instrument.exchange or default_exchange)
        )
        top_countries = [country for country, count in countries.items() if count == max(countries.values())]
        self.home_country = top_countries[0] if len(top_countries) == 1 else US_EXCHANGE.country
        self.default_exchange = default_exchange if US_EXCHANGE.country in top_countries else None

    def identify_security(self, row: RowDescription) -> Security:
        """Return `row` as cash, as its unique best candidate, or as unmatched."""
        conflicts = {item: self._find_conflict(row, item) for item in self.candidates[row]}
        ranks = {
            item: self._rank_candidate(row, item) for item, conflict in conflicts.items() if not conflict
        }
        best_items = [item for item, rank in ranks.items() if rank == max(ranks.values())]
        item = best_items[0] if len(best_items) == 1 else None
        if self._is_cash(row, item):
            currency = row.instrument.currency or parse_currency(parse_header_currency(row.label))[0]
            return Security(
                row.label, Instrument(currency=currency), Instrument(currency=currency), is_cash=True
            )
        if item is None:
            return self._describe_unmatched(row, conflicts, best_items)
        dataset_instrument = self._complete_dataset_instrument(row, item)
        file_instrument = dataset_instrument
        if row.instrument.currency and not row.instrument.is_currency_inferred:
            file_instrument = replace(row.instrument, kind=dataset_instrument.kind)
        has_other_name = self.are_names_usable and self._compare_names(row, item) is False
        name_mismatch = f"{row.instrument.name} as {self.instruments[item].name}" if has_other_name else ""
        return Security(row.label, file_instrument, dataset_instrument, item, name_mismatch=name_mismatch)

    def _describe_unmatched(
        self, row: RowDescription, conflicts: dict[str, str], tied_items: list[str]
    ) -> Security:
        """Return the `Security` of a `row` without a unique match.

        `conflicts` has the result of `_find_conflict` by candidate, and `tied_items` are the candidates that rank
        equally.
        """
        instrument, name = row.instrument, row.label
        if not instrument.currency and (currency := self.default_currencies.get(row.ticker)):
            instrument = replace(instrument, currency=currency, is_currency_inferred=True)
        is_option = (
            bool(vendors.OPTION_SYMBOL_PATTERN.fullmatch(row.ticker)) or row.derivative_type in vendors.OPTION
        )
        if row.derivative_type:  # an option may be listed under its stock's ticker
            return Security(f"{name} {row.derivative_type}", instrument, instrument, is_option=is_option)
        conflict = next((f"{name} is not {item}: {reason}" for item, reason in conflicts.items()), "")
        if tied_items:
            conflict = f"{name} may be {' or '.join(tied_items)}"
        if name in conflicts:  # the name must differ from the item's
            market = instrument.exchange.country if instrument.exchange else instrument.currency
            name += f" ({instrument.name or (instrument.kind == 'stock' and market) or instrument.kind})"
        return Security(name, instrument, instrument, is_option=is_option, conflict=conflict)

    def _is_cash(self, row: RowDescription, item: str | None) -> bool:
        """Return whether `row` is money. CASH and USD are tickers if they are items, barring other evidence."""
        has_cash_name = row.label in vendors.CASH or bool(vendors.CASH_SYMBOL_PATTERN.fullmatch(row.label))
        if row.derivative_type:
            return False
        if row.has_cash_type:
            return has_cash_name or not self.candidates[row]
        if row.label == row.currency_label or (row.has_cash_subtype and self.is_cash_subtype_usable):
            is_currency_code = parse_header_currency(row.label) == row.label
            if has_cash_name or is_currency_code:
                return self.quotes.get(row, 1) == 1 or item is None or not self._compare_prices(row, item)
        is_listed = item is not None and (item == row.ticker or bool(row.instrument.exchange))
        return has_cash_name and not (is_listed and self.quotes.get(row) != 1)

    def _find_conflict(self, row: RowDescription, item: str) -> str:
        """Return what shows that `row` is not `item`, or "" if nothing does."""
        stated, listed = row.instrument, self.instruments[item]
        if row.derivative_type:
            return "it is a derivative"
        prices_agree = self._compare_prices(row, item)
        names_agree = self._compare_names(row, item) if self.are_names_usable else None
        prices_differ = prices_agree is False and self.are_prices_current
        is_same_ticker = normalize_ticker(row.ticker) == normalize_ticker(item)
        if SECURITY_ID_PATTERN.fullmatch(item) or (is_same_ticker and split_ticker(item)[1]):
            return ""
        if stated.kind == "coin" and not (
            listed.kind == "coin" or listed.has_weekend_trading or prices_agree
        ):
            has_other_evidence = prices_differ or len(self.candidates[row]) > 1 or self.pricing.instruments
            return "it is a coin" if has_other_evidence else ""
        if listed.kind == "coin":
            return "that is a coin" if stated.is_kind_stated and stated.kind != "coin" else ""
        if stated.kind == "bond" and listed.kind != "bond" and prices_agree is False:
            return "it is a bond"
        if stated.exchange and self._is_other_market(stated.exchange, listed):
            # Only the dataset's own statements are certain. Its price and name can overrule an inference.
            is_certain = listed.currency and not listed.is_currency_inferred
            is_confirmed = (prices_agree and names_agree is not False) or (names_agree and not is_certain)
            if listed.exchange or not is_confirmed or (is_certain and stated.currency != listed.currency):
                return f"it is listed in {stated.exchange.country}"
        currency = parse_currency(row.currency_label)[0] or stated.currency
        has_other_currency = bool(currency and listed.currency) and currency != listed.currency
        if names_agree is False:
            # Within one market, a ticker denotes one company, which may have been renamed.
            is_same_market = currency == (listed.currency or USD)
            if prices_differ or has_other_currency or not (prices_agree or is_same_market):
                return f"it is {stated.name}, and that is {listed.name}"
        if has_other_currency and prices_differ and not names_agree:
            return f"it has another price, in {currency}"
        if listed.exchange and not (stated.exchange or prices_agree or names_agree):
            if has_other_currency and self.has_several_currencies:
                return f"it is in {currency}"
            if (
                not currency
                and self.default_exchange
                and self._is_other_market(self.default_exchange, listed)
            ):
                return "it has no suffix, like the US listings of the file"
        return ""

    def _is_other_market(self, exchange: Exchange, listed: Instrument) -> bool:
        """Return whether the dataset's instrument `listed` trades in another country than `exchange`."""
        if listed.exchange:
            return listed.exchange.country != exchange.country
        if listed.currency:
            return listed.currency != parse_currency(exchange.currency)[0]
        return exchange.country != self.home_country

    def _rank_candidate(self, row: RowDescription, item: str) -> tuple[bool, ...]:
        """Return a sort key that is greater the more of `row` agrees with `item`."""
        stated, listed = row.instrument, self.instruments[item]
        is_same_ticker = normalize_ticker(row.ticker) == normalize_ticker(item)
        return (
            is_same_ticker and split_ticker(item)[1] is not None,
            (stated.kind == "coin") == (listed.kind == "coin"),
            stated.exchange is not None and stated.exchange == (listed.exchange or US_EXCHANGE),
            bool(self._compare_prices(row, item)),
            bool(self._compare_names(row, item)),
            bool(stated.currency) and stated.currency == listed.currency,
            bool(self._compare_prices(row, item, MAX_STALE_PRICE_DEVIATION)),
            is_same_ticker,
            row.ticker == item,
        )

    def _compare_names(self, row: RowDescription, item: str) -> bool | None:
        return compare_company_names(row.instrument.name, self.instruments[item].name, split_ticker(item)[0])

    def _compare_prices(
        self, row: RowDescription, item: str, tolerance: float = MAX_PRICE_DEVIATION
    ) -> bool | None:
        """Return whether the price of `row` is near the last quote of `item`, or None if either is unknown."""
        price, quote = self.quotes.get(row) or self.major_prices.get(row), self.pricing.prices.get(item)
        if not price or not quote:
            return None
        source, target = row.instrument.currency, self.instruments[item].currency
        if row not in self.quotes:
            source = self.value_currencies[row] or source
        rate = self.pricing.exchange_rate(source, target) if source and target and source != target else None
        has_subunits = source in SUBUNIT_SIZES or target in SUBUNIT_SIZES or row.instrument.kind == "bond"
        return any(
            abs(price * factor * unit / quote - 1) <= tolerance
            for factor in (1, rate or 1)
            for unit in (UNIT_FACTORS if has_subunits else (1,))
        )

    def _complete_dataset_instrument(self, row: RowDescription, item: str) -> Instrument:
        """Return the instrument of `item`, with whatever the dataset does not state taken from `row`."""
        stated, listed = row.instrument, self.instruments[item]
        if listed.kind == "stock" and not (listed.is_kind_stated and stated.kind == "bond"):
            listed = replace(listed, kind=stated.kind)
        listed = replace(listed, exchange=listed.exchange or stated.exchange)
        if listed.currency and not listed.is_currency_inferred:
            return listed
        quote = self.pricing.prices.get(item, math.nan)
        if stated.currency != listed.currency and self._is_quote_currency(row, listed, quote):
            listed = replace(
                listed,
                currency=stated.currency,
                is_quoted_in_subunits=stated.is_quoted_in_subunits,
                is_currency_inferred=stated.is_currency_inferred,
            )
        if not listed.currency:
            return replace(listed, currency=self.default_currencies[item], is_currency_inferred=True)
        if listed.currency not in SUBUNIT_SIZES or listed.kind == "bond":
            return listed
        # Brokers also write GBP beside prices in pence, so that label is literal only for a fund, or beside GBX.
        is_literal = stated.currency == listed.currency and not stated.is_currency_inferred
        is_literal &= self.has_subunit_labels or listed.is_fund or not row.currency_label.isalpha()
        price = self._compute_local_price(row, listed, quote)
        if is_literal and math.isnan(price):
            price = self.quotes.get(row, math.nan) * stated.price_multiplier
        if not math.isnan(quote / price):
            return replace(listed, is_quoted_in_subunits=quote / price > SUBUNIT_THRESHOLD)
        if is_literal and self.has_subunit_labels:
            return replace(listed, is_quoted_in_subunits=stated.is_quoted_in_subunits)
        return listed

    def _compute_local_price(self, row: RowDescription, listed: Instrument, quote: float) -> float:
        """Return the value per share of `row` in major units of `listed.currency`, or NaN if it is unknown."""
        price, currency = self.major_prices.get(row, math.nan), self.value_currencies[row]
        if not currency and row in self.quotes:  # a value that is not quantity × price has been converted
            deviations = (abs(price * unit / self.quotes[row] - 1) for unit in UNIT_FACTORS)
            return price if any(deviation <= MAX_PRICE_DEVIATION for deviation in deviations) else math.nan
        source = currency or self.pricing.currency
        if source in ("", listed.currency):
            return price
        converted_price = price * (self.pricing.exchange_rate(source, listed.currency) or math.nan)
        deviation = abs(converted_price / (quote * listed.price_multiplier) - 1)
        return converted_price if currency or deviation <= MAX_PRICE_DEVIATION else price

    def _is_quote_currency(self, row: RowDescription, listed: Instrument, quote: float) -> bool:
        """Return whether the currency of `row` is that of the dataset's `quote`, and not only that of its account."""
        if not row.instrument.currency or not listed.currency:
            return bool(row.instrument.currency)
        if row.instrument.is_currency_inferred:
            return listed.exchange == row.instrument.exchange
        if row not in self.quotes or math.isnan(quote):
            return self.has_several_currencies
        # The two prices must be nearer as they are than after a conversion.
        rate = self.pricing.exchange_rate(row.instrument.currency, listed.currency)
        deviation = abs(self.quotes[row] / quote - 1)
        converted_quote = self.quotes[row] * (rate or math.inf) / listed.price_multiplier
        return deviation <= min(MAX_PRICE_DEVIATION, abs(converted_quote / quote - 1))
