"""Historical performance metrics. All returns are simple returns, with periods on the last axis."""

from dataclasses import dataclass
from datetime import date

import numpy as np

TAIL_PROBABILITY = 0.05  # expected shortfall is the mean loss over this fraction of the worst periods
HORIZONS_PER_YEAR = {"day": 252, "week": 52, "month": 12, "quarter": 4, "year": 1}


@dataclass(frozen=True)
class PerformanceMetrics:
    """The metrics of one return series, as fractions. Volatility, return and the Sharpe ratio are annualized."""

    volatility: float
    max_drawdown: float  # the largest decline from a peak, as a positive fraction of that peak
    annual_return: float  # compounded
    sharpe_ratio: float  # mean return over volatility, with no risk-free rate
    expected_shortfall: float  # the mean loss per period in the tail, as a positive fraction


@dataclass(frozen=True)
class WorstPeriod:
    """The dates and returns of the portfolio's worst interval of one length."""

    horizon: str  # a key of HORIZONS_PER_YEAR
    start: date
    end: date
    portfolio_return: float
    benchmark_return: float  # over the same dates


def compute_equity_curve(returns: np.ndarray) -> np.ndarray:
    """Return the value of an investment of 1, initially and after each period. After a total loss it stays at 0."""
    return np.concatenate([[1.0], np.cumprod(np.maximum(1 + returns, 0))])


def compute_volatility(returns: np.ndarray, periods_per_year: float) -> np.ndarray:
    return returns.std(axis=-1, ddof=1) * np.sqrt(periods_per_year)


def compute_sharpe_ratio(returns: np.ndarray, periods_per_year: float) -> np.ndarray:
    return divide_or_zero(
        returns.mean(axis=-1) * periods_per_year, compute_volatility(returns, periods_per_year)
    )


def compute_performance(returns: np.ndarray, periods_per_year: float) -> PerformanceMetrics:
    equity_curve = compute_equity_curve(returns)
    tail_returns = np.sort(returns)[: max(1, round(TAIL_PROBABILITY * len(returns)))]
    return PerformanceMetrics(
        volatility=float(compute_volatility(returns, periods_per_year)),
        max_drawdown=float(np.max(1 - equity_curve / np.maximum.accumulate(equity_curve))),
        annual_return=float(equity_curve[-1] ** (periods_per_year / len(returns)) - 1),
        sharpe_ratio=float(compute_sharpe_ratio(returns, periods_per_year)),
        expected_shortfall=float(-tail_returns.mean()),
    )


def find_worst_periods(
    returns: np.ndarray, benchmark_returns: np.ndarray, dates: np.ndarray, periods_per_year: float
) -> tuple[WorstPeriod, ...]:
    """Return the worst day, week, month, quarter and year, omitting a horizon longer than half the history."""
    equity_curves = np.array([compute_equity_curve(returns), compute_equity_curve(benchmark_returns)])
    worst_periods = []
    for horizon, horizons_per_year in HORIZONS_PER_YEAR.items():
        period_count = round(periods_per_year / horizons_per_year)
        if not 1 <= period_count <= len(returns) / 2:
            continue
        rolling_returns = divide_or_zero(
            equity_curves[:, period_count:] - equity_curves[:, :-period_count],
            equity_curves[:, :-period_count],
        )
        start_index = int(rolling_returns[0].argmin())
        worst_periods.append(
            WorstPeriod(
                horizon,
                *dates[[start_index, start_index + period_count]].tolist(),
                *rolling_returns[:, start_index].tolist(),
            )
        )
    return tuple(worst_periods)


def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the quotient, or 0 where `denominator` is not positive, such as the volatility of a constant series."""
    return numerator / np.where(denominator > 0, denominator, np.inf)
