"""The prices that determine order quantities, converted to the reporting currency or else left unknown."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ..config import PortfolioConfig
from ..dataset import Dataset
from ..diagnostics import format_truncated_list
from ..io import (
    Holdings,
    Instrument,
    PricingContext,
    find_dominant_currency,
    find_exchange_rate,
    get_instruments,
)
from ..messages import Message
from ..preprocessing import Panel, PreprocessedData
from ..progress import NULL_MONITOR, ProgressMonitor
from .universe_builder import get_full_panel

# Holdings' prices that differ from the data's by more than this factor are in another currency or unit.
UNIT_MISMATCH_FACTOR = 3
# Holdings' prices confirm that the data's are in the same currency if they typically agree within this factor.
# It admits a statement that is some days old, and excludes most exchange rates.
CURRENCY_MATCH_FACTOR = 1.05
UNCONFIRMED_JUMP_PERIODS = 5  # a change of units within this many final periods may be a bad last price
NO_PRICES_NOTE = (
    "Shares are blank without a price, and a file of returns has no prices. Trade those by value."
)


@dataclass(frozen=True, eq=False)
class OrderPrices:
    """The price of each item of the universe in the reporting currency, with what is uncertain about it."""

    prices: np.ndarray  # per share or unit; NaN where unknown
    lot_sizes: np.ndarray
    notes: tuple[str, ...]  # which prices the order quantities use, or why the quantities are blank
    # The currency of each item that the data has no exchange rate for; "" for the other items.
    unconverted_currencies: np.ndarray
    is_repaired: np.ndarray  # whether the last price was replaced by the one before
    is_currency_assumed: bool  # --currency was given, but the data declares no currency
    is_currency_unknown: bool  # the holdings state a currency, and nothing shows that the data is in it

    def list_unconverted_currencies(self, *weights: np.ndarray) -> tuple[str, ...]:
        """Return the currencies without an exchange rate among the items that have any of `weights`."""
        return tuple(sorted(set(self.unconverted_currencies[np.any(weights, axis=0)].tolist()) - {""}))


def get_pricing(
    preprocessed: PreprocessedData, dataset: Dataset, monitor: ProgressMonitor = NULL_MONITOR
) -> PricingContext:
    """Return the last prices and exchange rates, cached on `preprocessed`.

    `dataset` is the data before exclusions, because a holding of an excluded series also needs a value.
    """
    return preprocessed.cache.get_or_compute(
        _build_pricing, partial(_build_pricing, preprocessed, dataset, monitor)
    )


def _build_pricing(
    preprocessed: PreprocessedData, dataset: Dataset, monitor: ProgressMonitor
) -> PricingContext:
    assert dataset.series is not None
    series, full_panel = dataset.series, get_full_panel(preprocessed, monitor)
    prices, cutoff_date = {}, full_panel.dates[-UNCONFIRMED_JUMP_PERIODS:][0].item()
    # The first date of each item's repaired final prices. The price after a split is valid, so it is not replaced.
    repair_dates = {
        jump.item: jump.date for jump in full_panel.jumps if jump.kind == "units" and jump.date >= cutoff_date
    }
    if dataset.kind == "prices":
        last_prices = series.iloc[-1].copy()
        if (is_missing := ~(last_prices > 0)).any():
            last_prices[is_missing] = (
                series.loc[:, is_missing].where(lambda frame: frame > 0).ffill().iloc[-1]
            )
        for item, repair_date in repair_dates.items():
            previous_date = np.datetime64(repair_date) - np.timedelta64(1, "D")
            last_prices[item] = series[item][:previous_date].dropna().iloc[-1]
        prices = last_prices.dropna().to_dict()
    price_date = series.index[-1].date() if preprocessed.settings.end else full_panel.dates[-1].item()
    return PricingContext(
        prices,
        price_date,
        get_instruments(dataset),
        cache(partial(_get_last_exchange_rate, dataset)),
        tuple(repair_dates),
        price_history=dataset.series if dataset.kind == "prices" else None,
    )


def _get_last_exchange_rate(dataset: Dataset, source_currency: str, target_currency: str) -> float | None:
    rate = find_exchange_rate(dataset, source_currency, target_currency)
    return None if rate is None else float(rate.iloc[-1])


def resolve_reporting_currency(
    dataset: Dataset, config: PortfolioConfig, holdings: Holdings | None = None
) -> str:
    """Return --currency, else the holdings' currency, else the data's most common one, else an empty string."""
    holdings = holdings or Holdings()
    return (
        config.accounts.currency
        or holdings.currency
        or find_dominant_currency(instrument.currency for instrument in holdings.instruments.values())
        or find_dominant_currency(
            instrument.currency for instrument in get_instruments(dataset).values() if instrument.is_tradable
        )
    )


def resolve_order_prices(
    panel: Panel, pricing: PricingContext, config: PortfolioConfig, currency: str, holdings: Holdings
) -> OrderPrices:
    """Return the prices of the items of `panel` in `currency`. Those of `holdings` take precedence."""

    def align_to_items(values: Mapping[str, float]) -> np.ndarray:
        return np.array([values.get(item, np.nan) for item in panel.items])

    instruments = _resolve_instruments(panel, pricing, holdings)
    source_currencies = np.array([instrument.currency for instrument in instruments])
    exchange_rates = {
        source: 1.0 if source in ("", currency) else pricing.exchange_rate(source, currency) or np.nan
        for source in set(source_currencies.tolist())
    }
    # These convert a quoted price to the price of one unit in the reporting currency.
    price_factors = np.array(
        [instrument.price_multiplier * exchange_rates[instrument.currency] for instrument in instruments]
    )
    holdings_prices = align_to_items(_compute_holdings_prices(holdings))
    last_prices = align_to_items(pricing.prices) * price_factors
    is_undeclared = np.array([not pricing.instruments[item].currency for item in panel.items])
    is_undeclared &= np.isin(source_currencies, ["", currency])
    is_currency_unknown = bool(
        holdings.has_values
        and holdings.currency
        and not config.accounts.currency
        and np.isfinite(last_prices[is_undeclared]).any()
        and not _compute_price_mismatch_factor(holdings_prices[is_undeclared], last_prices[is_undeclared])
        <= CURRENCY_MATCH_FACTOR
    )
    if is_currency_unknown:
        last_prices[is_undeclared] = np.nan
    prices, price_note = _select_order_prices(holdings_prices, last_prices, pricing)
    return OrderPrices(
        prices=prices,
        lot_sizes=np.array([instrument.lot_size for instrument in instruments]),
        notes=(
            *([price_note] if np.isfinite(prices).any() or not is_currency_unknown else []),
            *_generate_currency_notes(panel, instruments, currency, config),
        ),
        unconverted_currencies=np.where(np.isnan(price_factors), source_currencies, ""),
        is_repaired=np.isin(panel.items, pricing.repaired_items),
        is_currency_assumed=bool(config.accounts.currency)
        and not any(instrument.currency for instrument in pricing.instruments.values())
        and bool(is_undeclared.all()),
        is_currency_unknown=is_currency_unknown,
    )


def _compute_holdings_prices(holdings: Holdings) -> dict[str, float]:
    """Return the value of one share of each item, over its long and short positions in all accounts."""
    totals: dict[str, tuple[float, float]] = {}
    for position in holdings.positions if holdings.has_values else ():
        if position.item and position.quantity and position.value / position.quantity > 0:
            value, quantity = totals.get(position.item, (0.0, 0.0))
            totals[position.item] = value + abs(position.value), quantity + abs(position.quantity)
    return {item: value / quantity for item, (value, quantity) in totals.items()}


def _compute_price_mismatch_factor(holdings_prices: np.ndarray, last_prices: np.ndarray) -> float:
    """Return the median factor, at least 1, by which the prices differ, or NaN if no item has both."""
    log_ratios = np.log(holdings_prices / last_prices)
    return float(np.exp(abs(np.nanmedian(log_ratios)))) if np.isfinite(log_ratios).any() else np.nan


def _resolve_instruments(panel: Panel, pricing: PricingContext, holdings: Holdings) -> list[Instrument]:
    """Return each item's instrument. A missing currency defaults to the most common one that only `holdings` states."""
    data_instruments = pricing.instruments
    default_currency = find_dominant_currency(
        instrument.currency
        for item, instrument in holdings.instruments.items()
        if item in data_instruments and not data_instruments[item].currency
    )

    @cache
    def fill_currency(instrument: Instrument) -> Instrument:
        return instrument if instrument.currency else replace(instrument, currency=default_currency)

    return [fill_currency(holdings.instruments.get(item) or data_instruments[item]) for item in panel.items]


def _select_order_prices(
    holdings_prices: np.ndarray, last_prices: np.ndarray, pricing: PricingContext
) -> tuple[np.ndarray, str]:
    """Return the prices for orders and a note on their source. `holdings_prices` take precedence."""
    if not pricing.prices:
        return holdings_prices, NO_PRICES_NOTE
    if _compute_price_mismatch_factor(holdings_prices, last_prices) > UNIT_MISMATCH_FACTOR:
        return holdings_prices, (
            "Shares are blank for new holdings, since the prices in your holdings are in another currency or unit than "
            "those in the data. Buy those by value."
        )
    source = "your holdings' own prices, or else " if np.isfinite(holdings_prices).any() else ""
    return np.where(np.isnan(holdings_prices), last_prices, holdings_prices), (
        f"Shares are counted at {source}the data's last prices, of {pricing.price_date}. "
        "Check them against the market before ordering."
    )


def _generate_currency_notes(
    panel: Panel, instruments: list[Instrument], currency: str, config: PortfolioConfig
) -> Iterator[str]:
    if not config.accounts.currency and any(
        instrument.currency not in ("", currency) for instrument in instruments
    ):
        yield Message(
            "The data is in several currencies. Amounts are in {currency}; --currency chooses another.",
            currency=currency,
        )
    if subunit_items := [
        item
        for item, instrument in zip(panel.items, instruments, strict=True)
        if instrument.is_quoted_in_subunits
    ]:
        item_list = format_truncated_list(subunit_items, 4)
        yield f"Read as quoted in pence or the like, and shown in whole units: {item_list}."
