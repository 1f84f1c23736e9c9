"""Computes time-weighted returns net of flows, and the performance metrics of a window."""

import numpy as np
import pandas as pd

# Decimals that the metrics keep. Further digits depend on the rows before the window, through rounding errors.
METRIC_DECIMALS = 10


def compute_log_index(
    account_codes: np.ndarray, values: np.ndarray, flows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's cumulative log return, and the number of undefined returns up to it.

    The rows are sorted by account and date. A return is `(value - flow) / previous value - 1`, and is undefined unless
    both terms are positive. A row whose value is NaN passes its flow to the account's next value, and gets NaN.

    `account_codes` has each row's account index, and `flows` its net deposit.
    """
    valued_rows = np.flatnonzero(~np.isnan(values))
    codes, values = account_codes[valued_rows], values[valued_rows]
    # The flows after an account's last value reach the first value of the next account, which has no return.
    next_valued_indices = valued_rows.searchsorted(np.arange(len(flows)))
    values_before_flows = values - np.bincount(next_valued_indices, flows, len(values) + 1)[:-1]
    previous_values = np.roll(values, 1)
    is_defined = (np.diff(codes, prepend=-1) == 0) & (previous_values > 0) & (values_before_flows > 0)
    log_returns = np.zeros(len(values))
    log_returns[is_defined] = np.log(values_before_flows[is_defined] / previous_values[is_defined])
    log_index, undefined_counts = np.full((2, len(flows)), np.nan)
    log_index[valued_rows] = pd.Series(log_returns).groupby(codes).cumsum()
    undefined_counts[valued_rows] = np.cumsum(~is_defined)
    return log_index, undefined_counts


def compute_period_returns(log_levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the simple return since the previous observation, and the number of periods that it spans.

    `log_levels` is accounts × dates, with NaN where unobserved. Both results are accounts × (dates - 1), and the
    return is NaN where there is none.
    """
    columns = np.arange(log_levels.shape[1])
    previous_columns = np.maximum.accumulate(np.where(np.isnan(log_levels), 0, columns), axis=1)[:, :-1]
    returns = np.expm1(log_levels[:, 1:] - np.take_along_axis(log_levels, previous_columns, axis=1))
    return returns, columns[1:] - previous_columns


@np.errstate(all="ignore")  # a deviation needs two returns, and a ratio a benchmark that varies
def compute_metrics(
    log_index: np.ndarray, log_benchmark: np.ndarray | None, periods_per_year: float
) -> pd.DataFrame:
    """Return accounts × metrics, as fractions, over a window. Undefined metrics are NaN.

    Both arrays are accounts × dates, from the start of the window to its end, with NaN where unobserved. Without a
    benchmark, `volatility` replaces the three relative metrics.
    """
    metrics = {"return": np.expm1(log_index[:, -1] - log_index[:, 0])}
    if log_benchmark is None:
        metrics["volatility"] = _compute_deviation(*compute_period_returns(log_index)) * np.sqrt(
            periods_per_year
        )
    else:
        is_paired = ~np.isnan(log_index + log_benchmark)
        is_paired &= is_paired[:, [0]] & is_paired[:, [-1]]
        returns, lengths = compute_period_returns(np.where(is_paired, log_index, np.nan))
        benchmark_returns, _ = compute_period_returns(np.where(is_paired, log_benchmark, np.nan))
        benchmark_deviation = _compute_deviation(benchmark_returns, lengths).round(METRIC_DECIMALS + 2)
        metrics |= {
            "excess_return": metrics["return"] - np.expm1(log_benchmark[:, -1] - log_benchmark[:, 0]),
            "tracking_error": _compute_deviation(returns - benchmark_returns, lengths)
            * np.sqrt(periods_per_year),
            "volatility_ratio": _compute_deviation(returns, lengths) / benchmark_deviation,
        }
    metrics["max_drawdown"] = -np.expm1(
        np.fmin.reduce(log_index - np.fmax.accumulate(log_index, axis=1), axis=1)
    )
    frame = pd.DataFrame(metrics)
    return frame.where(np.isfinite(frame)).round(METRIC_DECIMALS) + 0.0  # adding 0.0 turns -0.0 into 0.0


def _compute_deviation(returns: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return each row's sample standard deviation per period.

    A return that spans `lengths` periods has that many times the mean and the variance of one period.
    """
    is_observed = ~np.isnan(returns)
    means = np.nansum(returns, axis=1) / (lengths * is_observed).sum(axis=1)
    sums_of_squares = np.nansum((returns - means[:, None] * lengths) ** 2 / lengths, axis=1)
    counts = is_observed.sum(axis=1)
    return np.where(counts > 1, np.sqrt(sums_of_squares / (counts - 1)), np.nan)
