"""Finds the series that could replace one stock, and the growth of that stock."""

from typing import NamedTuple

import numpy as np

from ..io import get_instruments
from ..preprocessing import Panel, PreprocessedData
from .cluster_metrics import INITIAL_VALUE, PEER_COUNT
from .trend_model import MIN_FUND_R_SQUARED

FUND_PEER_COUNT = 3


class Peers(NamedTuple):
    """Series by descending correlation with one stock."""

    indices: np.ndarray
    correlations: np.ndarray


def find_stock_and_fund_peers(
    preprocessed: PreprocessedData, stock_index: int, r_squared: np.ndarray | None
) -> tuple[Peers, Peers]:
    """Return the most correlated stocks and the most correlated funds, which would otherwise displace the stocks.

    A series is a fund if its type or name says so, or if its factor-model `r_squared` reaches `MIN_FUND_R_SQUARED`.
    """
    instruments, rows = get_instruments(preprocessed.dataset), preprocessed.standardized_returns
    is_fund = np.array([instruments[item].is_fund for item in preprocessed.items])
    if r_squared is not None:
        is_fund |= r_squared >= MIN_FUND_R_SQUARED
    correlations = rows @ rows[stock_index] / rows.shape[1]
    order = np.argsort(-correlations, kind="stable")
    is_tradable = preprocessed.roles.is_basket_eligible
    order = order[(order != stock_index) & is_tradable[order]]
    stocks, funds = order[~is_fund[order]][:PEER_COUNT], order[is_fund[order]][:FUND_PEER_COUNT]
    return Peers(stocks, correlations[stocks]), Peers(funds, correlations[funds])


def compute_stock_growth(panel: Panel, stock_index: int, dates: np.ndarray) -> np.ndarray:
    """Return the value at each of `dates` of `INITIAL_VALUE` invested on the panel's first date."""
    log_prices = panel.log_prices[stock_index]
    return INITIAL_VALUE * np.exp(log_prices[np.searchsorted(panel.dates, dates)] - log_prices[0])
