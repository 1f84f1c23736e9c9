"""The fitted model of an analysis, applied period by period. A timeline is derived from the model, and is not stored.

`compute_price_timeline` combines `trend_returns`, `emerging_trends`, one stock's rolling blends and `portfolio_risk`.
`compute_table_timeline` predicts the labels of a dated table as of the end of each period.

A *trend* is a factor of the model of prices, and a stock's *blend* is its loadings on the trends, normalized to sum to
1.
"""

from .emerging_trends import SIGNIFICANCE_LEVEL, EmergingTrend, find_emerging_trends
from .periods import MONTHS_PER_PERIOD, find_period_end_indices, format_period, format_period_header
from .portfolio_risk import PortfolioRisk
from .price_timeline import PriceTimeline, compute_price_timeline, compute_stock_blends
from .table_timeline import (
    ABSENT_LABEL,
    TableTimeline,
    Transition,
    compute_table_timeline,
    list_period_end_dates,
)
