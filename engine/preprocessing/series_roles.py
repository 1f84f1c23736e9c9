"""Determines which series may be in a basket, and which are only exchange rates for converting prices.

A *basket* is the weighted set of series whose combined return represents one cluster.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..dataset import Dataset
from ..io import get_instruments

MAX_RATES_PER_SERIES = 2  # converting a price takes one exchange rate, or two through a third currency
MIN_CONSTITUENT_COUNT = 2  # fewer series cannot be clustered


@dataclass(frozen=True, eq=False)
class SeriesRoles:
    """Masks over a list of series. An index among stocks is in neither: it has a cluster, but is in no basket."""

    is_basket_eligible: np.ndarray
    is_conversion_rate: np.ndarray  # present only to convert prices, so in no basket and in no cluster


def assign_series_roles(dataset: Dataset, items: Sequence[str]) -> SeriesRoles:
    """Return the roles of `items`. A basket is a portfolio, so it holds only tradable series.

    The exceptions are data sets that are about untradable series: those with more exchange rates than any conversion
    could need, and those in which most other series are indexes or futures.
    """
    instruments = get_instruments(dataset)
    is_rate = np.array([instruments[item].kind == "exchange rate" for item in items])
    is_tradable = np.array([instruments[item].is_tradable for item in items])
    other_count = int(np.sum(~is_rate))
    if other_count < max(MIN_CONSTITUENT_COUNT, is_rate.sum() / MAX_RATES_PER_SERIES):
        return SeriesRoles(np.ones_like(is_rate), np.zeros_like(is_rate))
    is_mostly_tradable = is_tradable.sum() >= max(MIN_CONSTITUENT_COUNT, other_count / 2)
    return SeriesRoles(is_tradable if is_mostly_tradable else ~is_rate, is_rate)
