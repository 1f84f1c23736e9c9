"""The dataset's prices as the holdings reader needs them, and the thresholds for comparing a file's prices to them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date

import pandas as pd

from ..instruments import Instrument

MAX_PRICE_DEVIATION = 0.1  # a larger relative deviation from the last price exceeds a few days' change
UNIT_FACTORS = (1.0, 100.0, 0.01, 1000.0, 0.001)  # between a currency and its subunit, or a bond's two prices
SUBUNIT_THRESHOLD = 10  # a quote over this multiple of a price in pounds is in pence


@dataclass(frozen=True, eq=False)
class PricingContext:
    """The dataset's prices, instruments and exchange rates, and the currency that the user requested."""

    prices: Mapping[str, float] = field(default_factory=dict)  # last quote by item; empty for returns
    price_date: date | None = None  # the date of `prices`
    instruments: Mapping[str, Instrument] = field(default_factory=dict)
    # Returns the value of one unit of `source` in `target`, or None if it is unknown.
    exchange_rate: Callable[[str, str], float | None] = lambda source, target: None
    repaired_items: tuple[str, ...] = ()  # items whose suspect last price was replaced by the previous one
    currency: str = ""
    price_history: pd.DataFrame | None = None  # dates × items: split-adjusted quotes, in the unit of `prices`
