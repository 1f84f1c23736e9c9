"""The value of each trend's basket, and of the market, as investable portfolios.

A *trend* is a factor of the model of prices, and its *basket* is the long-only portfolio of stocks that defines it.
"""

import numpy as np

from ..preprocessing import Panel, PreprocessedData, assign_series_roles
from .periods import find_period_end_indices

# Daily rebalancing would earn the bid-ask bounce of illiquid stocks, which nobody can trade.
REBALANCING_PERIOD = "month"


def compute_market_growth(preprocessed: PreprocessedData) -> np.ndarray:
    """Return the value of 1 invested equally in every series that may be in a basket, whatever the filter."""
    panel = preprocessed.unfiltered_panel or preprocessed.panel
    assert panel
    is_eligible = assign_series_roles(preprocessed.dataset, panel.items).is_basket_eligible
    return compute_portfolio_growth(panel, is_eligible[None] / is_eligible.sum())[0]


def compute_portfolio_growth(panel: Panel, weights: np.ndarray) -> np.ndarray:
    """Return the values (portfolios × dates) of portfolios that are reset to `weights` each `REBALANCING_PERIOD`."""
    growth, start = np.ones((len(weights), len(panel.dates))), 0
    for end in find_period_end_indices(panel.dates, REBALANCING_PERIOD).tolist():
        stock_returns = np.expm1(panel.log_prices[:, start : end + 1] - panel.log_prices[:, start, None])
        growth[:, start : end + 1] = growth[:, start, None] * (1 + weights @ stock_returns)
        start = end
    return growth
