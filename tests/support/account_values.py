"""Small tables of account values by date, and a plain reference implementation of their metrics."""

import numpy as np
import pandas as pd

METRICS = ["return", "excess_return", "tracking_error", "volatility_ratio", "max_drawdown"]
MONTH_ENDS = pd.date_range("2022-12-31", "2024-12-31", freq="ME")


def make_account_values(dates=MONTH_ENDS, account_count=12, flow_probability=0.15, seed=0):
    """Return a row per account and date, with a value, a net flow, a benchmark level, a fee and a mandate."""
    rng, shape = np.random.default_rng(seed), (account_count, len(dates))
    scale = np.sqrt((dates[-1] - dates[0]).days / len(dates) / 30)
    benchmark_returns = rng.normal(0.005, 0.02, len(dates)) * scale
    returns = benchmark_returns + rng.normal(-0.001, 0.005, shape) * scale
    flow_fractions = (rng.random(shape) < flow_probability) * rng.uniform(-0.2, 0.25, shape)
    values = rng.lognormal(13, 1, (account_count, 1)) * np.cumprod(
        (1 + returns) * (1 + flow_fractions), axis=1
    )
    columns = {
        "account": np.array([f"A{index:02}" for index in range(account_count)])[:, None],
        "date": dates.to_numpy(),
        "value": values.round(2),
        "net_flow": (values * flow_fractions / (1 + flow_fractions)).round(2) + 0.0,
        "benchmark_value": (100 * np.cumprod(1 + benchmark_returns)).round(4),
        "fee_bps": rng.uniform(50, 150, shape).round(1),
        "mandate": np.resize(["Advisory", "Discretionary"], account_count)[:, None],
    }
    return pd.DataFrame({name: np.broadcast_to(matrix, shape).ravel() for name, matrix in columns.items()})


def compute_expected_metrics(rows, start="2023-12-31", end="2024-12-31", periods_per_year=12):
    """Return accounts × `METRICS` from the rows of `make_account_values` between `start` and `end`, inclusive."""
    metrics = {}
    for account, history in rows[rows["date"].between(start, end)].groupby("account"):
        returns = ((history["value"] - history["net_flow"]) / history["value"].shift() - 1)[1:]
        benchmark_returns = history["benchmark_value"].pct_change()[1:]
        growth = np.append(1, (1 + returns).cumprod())
        metrics[account] = [
            growth[-1] - 1,
            growth[-1] - (1 + benchmark_returns).prod(),
            (returns - benchmark_returns).std() * np.sqrt(periods_per_year),
            returns.std() / benchmark_returns.std(),
            (1 - growth / np.maximum.accumulate(growth)).max(),
        ]
    return pd.DataFrame.from_dict(metrics, "index", columns=METRICS)
