"""The timeline of prices: the trends' returns, emerging trends, and the rolling blends of a stock and a portfolio.

A *trend* is a factor that a long-only basket of stocks defines. A stock's *blend* is its loadings on the trends,
normalized to sum to 1.
"""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from ..analysis import Analysis, require_panel
from ..clustering import get_trend_model
from ..decomposition import Decomposition
from ..monitoring import estimate_rolling_loadings, get_rolling_window_length
from ..parallel import limit_library_threads
from ..portfolio import compute_basket_weights, load_current_holdings
from ..progress import NULL_MONITOR, ProgressMonitor
from .emerging_trends import EmergingTrend, find_emerging_trends
from .periods import find_period_end_indices
from .portfolio_risk import PortfolioRisk, compute_portfolio_risk
from .trend_returns import compute_market_growth, compute_portfolio_growth

YEAR_START_TOLERANCE = np.timedelta64(5, "D")  # weekends and holidays shift a trading day by less


@dataclass(frozen=True, eq=False)
class PriceTimeline:
    """The results for each calendar period. Arrays with an axis of length k are indexed by label."""

    period: str  # "month", "quarter" or "year"
    dates: np.ndarray  # those of the panel
    end_indices: np.ndarray  # into `dates`: the last date of each period
    basket_weights: np.ndarray  # k × the panel's items, as fractions of money
    trend_growth: np.ndarray  # k × dates: the value of 1 invested in each basket
    market_growth: np.ndarray  # dates
    emerging_trends: list[EmergingTrend] | None  # None if the data is too small for the test
    window_length: int  # the number of returns behind each period of `blends` and `portfolio_risk`
    item: str | None  # the stock that `blends` describes
    blends: np.ndarray | None  # periods × k; see `compute_stock_blends`
    portfolio_risk: PortfolioRisk | None  # None without holdings

    @property
    def end_dates(self) -> list[date]:
        return self.dates[self.end_indices].tolist()

    @property
    def trend_returns(self) -> np.ndarray:
        """The simple returns, as k × periods. The first period begins on the first date."""
        return _compute_period_returns(self.trend_growth, self.end_indices)

    @property
    def market_returns(self) -> np.ndarray:
        return _compute_period_returns(self.market_growth, self.end_indices)

    def compute_trailing_year_returns(self) -> tuple[np.ndarray, float] | None:
        """Return the returns of the trends and of the market over the last year, or None for a shorter date range."""
        year_start = np.datetime64(pd.Timestamp(self.dates[-1]) - pd.DateOffset(years=1), "D")
        if self.dates[0] - year_start > YEAR_START_TOLERANCE:
            return None
        # Prefer a month's end, so that the year equals the periods that it seems to span.
        month_end_indices = find_period_end_indices(self.dates, "month")
        nearby_indices = month_end_indices[
            np.abs(self.dates[month_end_indices] - year_start) <= YEAR_START_TOLERANCE
        ]
        start_index = nearby_indices[0] if len(nearby_indices) else np.abs(self.dates - year_start).argmin()
        return (
            self.trend_growth[:, -1] / self.trend_growth[:, start_index] - 1,
            float(self.market_growth[-1] / self.market_growth[start_index] - 1),
        )


def _compute_period_returns(growth: np.ndarray, end_indices: np.ndarray) -> np.ndarray:
    return growth[..., end_indices] / growth[..., np.append(0, end_indices[:-1])] - 1


@limit_library_threads()
def compute_price_timeline(
    analysis: Analysis, item: str | None, monitor: ProgressMonitor = NULL_MONITOR
) -> PriceTimeline:
    """Return the timeline of `analysis.selected_fit`, with the blends of the stock `item`, if it is given."""
    panel, preprocessed, fit = require_panel(analysis), analysis.preprocessed, analysis.selected_fit
    period = analysis.config.timeline.period
    end_indices = 1 + find_period_end_indices(panel.dates[1:], period)  # the first date has no return
    model, holdings = (
        get_trend_model(preprocessed, fit, monitor),
        load_current_holdings(analysis, fit, monitor),
    )
    basket_weights = compute_basket_weights(model, np.arange(len(panel.items)), panel.returns)
    return PriceTimeline(
        period,
        panel.dates,
        end_indices,
        basket_weights,
        compute_portfolio_growth(panel, basket_weights),
        compute_market_growth(preprocessed),
        # Cached, because it is the slowest part and does not depend on the period or the holdings.
        preprocessed.cache.get_or_compute(
            (EmergingTrend, fit), lambda: find_emerging_trends(preprocessed, model, monitor)
        ),
        get_rolling_window_length(panel),
        item,
        None if item is None else compute_stock_blends(analysis, fit, panel.items.index(item), end_indices),
        holdings and compute_portfolio_risk(model, panel, holdings, end_indices, monitor),
    )


def compute_stock_blends(
    analysis: Analysis, fit: Decomposition, item_index: int, end_indices: np.ndarray
) -> np.ndarray:
    """Return a stock's membership weights (`end_indices` × k) over the rolling window up to each of those dates.

    A row sums to 1, is 0 if the stock then followed no trend, and is NaN if the window is too short.
    """
    model = get_trend_model(analysis.preprocessed, fit)
    window_length = get_rolling_window_length(require_panel(analysis))
    return np.array(
        [
            np.full(len(model.baskets), np.nan) if loadings is None else loadings.membership_weights[0]
            for loadings in estimate_rolling_loadings(
                model, np.array([item_index]), end_indices, window_length
            )
        ]
    )
