"""Detection of the market's deepest drawdowns, which are the historical scenarios."""

import numpy as np

from .performance import compute_equity_curve, divide_or_zero
from .universe import Drawdown

MAX_DRAWDOWN_COUNT = 4  # the number of historical scenarios
MIN_DRAWDOWN_DEPTH = 0.1  # the conventional size of a correction; the deepest drawdown is reported regardless


def find_drawdowns(
    dates: np.ndarray, returns: np.ndarray, is_missing: np.ndarray, is_in_market: np.ndarray
) -> tuple[Drawdown, ...]:
    """Return the deepest non-overlapping drawdowns of the series in `is_in_market`, equally weighted, deepest first.

    In a period in which none of them has a price, their imputed returns are used.

    `returns` are log returns. They and the mask `is_missing` are series × (`dates` - 1).
    """
    is_observed = ~is_missing[is_in_market]
    is_observed |= ~is_observed.any(axis=0)
    market_index = compute_equity_curve(
        divide_or_zero(
            np.expm1(returns[is_in_market]).sum(axis=0, where=is_observed), is_observed.sum(axis=0)
        )
    )

    def find_deepest_drawdown(start: int, stop: int) -> tuple[float, int, int, int, int]:
        """Return the depth, peak and trough of the deepest drawdown in `start:stop`, followed by `start` and `stop`."""
        depths = 1 - divide_or_zero(market_index[start:stop], np.maximum.accumulate(market_index[start:stop]))
        trough = start + int(depths.argmax())
        return (
            float(depths.max()),
            start + int(market_index[start : trough + 1].argmax()),
            trough,
            start,
            stop,
        )

    candidates, drawdowns = [find_deepest_drawdown(0, len(market_index))], list[Drawdown]()
    while len(drawdowns) < MAX_DRAWDOWN_COUNT and max(candidates)[0] > (
        MIN_DRAWDOWN_DEPTH if drawdowns else 0
    ):
        candidates.sort()
        _, peak, trough, start, stop = candidates.pop()
        candidates += [find_deepest_drawdown(start, peak + 1), find_deepest_drawdown(trough, stop)]
        cumulative_returns = np.expm1(returns[:, peak:trough].sum(axis=1))
        is_imputed = np.asarray(is_missing[:, peak:trough].any(axis=1))
        drawdowns.append(Drawdown(dates[peak].item(), dates[trough].item(), cumulative_returns, is_imputed))
    return tuple(drawdowns)
