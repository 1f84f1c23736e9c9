"""Simulates the month-end values of wealth-management accounts, some of which underperform for a known reason."""

import numpy as np
import pandas as pd

# The planted truth; the reader takes a column with such a name for a code, not a feature.
ISSUE_COLUMN = "issue_code"
NO_ISSUE = "None planted"
DESCRIPTION = f"Simulated account values: no client is real. The planted issues are in {ISSUE_COLUMN}."

_ACCOUNT_COUNT, _OPENED_COUNT, _CLOSED_COUNT = 612, 24, 12  # 600 are open at the end
_DATES = pd.date_range("2022-12-31", "2025-12-31", freq="ME")
_ISSUE_COUNTS = {"High fees": 48, "Idle cash": 54, "Churning": 36, "Concentrated": 60, "Too cautious": 42}
_CHANGING_FRACTION = 0.12  # of the issues begin, and as many end, during the last two years
_EQUITY_WEIGHTS = {"Conservative": 0.4, "Balanced": 0.6, "Growth": 0.8}  # of each risk profile's benchmark
# The annual return and volatility of each asset class.
_EQUITIES, _BONDS, _CASH_RETURN = (0.14, 0.11), (0.04, 0.035), 0.005
_STOCK_VOLATILITY = 0.3  # of one stock against the market, a year
_TRADING_COST = 0.007  # per unit of turnover


def simulate_account_values(seed: int = 0) -> pd.DataFrame:
    """Return a row per account and month, with its value, net flow, benchmark level and descriptive columns.

    Each return follows from the row's columns: the asset mix, the largest holding's own risk, fees and trading costs.
    So an issue lowers the excess return only as far as it would in practice, and sound accounts can lag by chance.
    """
    rng = np.random.default_rng(seed)
    shape = _ACCOUNT_COUNT, len(_DATES)
    issues = _assign_issues(rng)
    columns = _simulate_descriptive_columns(issues, rng)
    profiles = rng.choice(list(_EQUITY_WEIGHTS), _ACCOUNT_COUNT, p=[0.25, 0.4, 0.35])
    target_weights = np.array([_EQUITY_WEIGHTS[profile] for profile in profiles])[:, None]
    equity_returns, bond_returns = (_simulate_asset_returns(*asset, rng) for asset in (_EQUITIES, _BONDS))
    benchmark_returns = target_weights * equity_returns + (1 - target_weights) * bond_returns

    equity_weights, cash_weights = target_weights + columns["equity_gap_pct"] / 100, columns["cash_pct"] / 100
    invested_returns = equity_weights * equity_returns + (1 - equity_weights) * bond_returns
    specific_volatility = np.hypot(_STOCK_VOLATILITY * columns["top_holding_pct"] / 100, 0.004)
    returns = (
        (1 - cash_weights) * invested_returns
        + cash_weights * _CASH_RETURN / 12
        + specific_volatility / np.sqrt(12) * rng.standard_normal(shape)
        - (columns["fee_bps"] / 1e4 + _TRADING_COST * columns["turnover_pct"] / 100) / 12
    )
    # A flow is a fraction of the value before it, and is part of the value on its row.
    flow_fractions = (rng.random(shape) < 0.08) * rng.normal(0.02, 0.1, shape).clip(-0.3, 0.5)
    values = (
        700_000
        * rng.lognormal(0, 0.9, (_ACCOUNT_COUNT, 1))
        * np.cumprod((1 + returns) * (1 + flow_fractions), axis=1)
    )
    flows = values * flow_fractions / (1 + flow_fractions)

    first_months, last_months = np.zeros(_ACCOUNT_COUNT, int), np.full(_ACCOUNT_COUNT, len(_DATES) - 1)
    first_months[-_OPENED_COUNT:] = np.sort(rng.integers(1, len(_DATES) - 1, _OPENED_COUNT))
    closed_accounts = rng.choice(_ACCOUNT_COUNT - _OPENED_COUNT, _CLOSED_COUNT, replace=False)
    last_months[closed_accounts] = rng.integers(len(_DATES) - 13, len(_DATES) - 1, _CLOSED_COUNT)
    months = np.arange(len(_DATES))
    is_open = (months >= first_months[:, None]) & (months <= last_months[:, None])
    benchmark_levels = np.cumprod(1 + benchmark_returns, axis=1)
    matrices = {
        "account": np.array([f"AC{20_001 + index}" for index in range(_ACCOUNT_COUNT)])[:, None],
        "date": _DATES.strftime("%Y-%m-%d").to_numpy(),
        "value": values.round(2),
        "net_flow": flows.round(2) + 0.0,
        "benchmark_value": (100 * benchmark_levels / benchmark_levels[:, :1]).round(4),
        "risk_profile": profiles[:, None],
        "mandate": rng.choice(["Advisory", "Discretionary"], (_ACCOUNT_COUNT, 1)),
        "region": rng.choice(["Americas", "Europe", "Asia"], (_ACCOUNT_COUNT, 1), p=[0.5, 0.3, 0.2]),
        **{name: matrix.round(1) for name, matrix in columns.items()},
        ISSUE_COLUMN: issues,
    }
    return pd.DataFrame({name: np.broadcast_to(matrix, shape)[is_open] for name, matrix in matrices.items()})


def _assign_issues(rng: np.random.Generator) -> np.ndarray:
    """Return accounts × months of issue names. An account has at most one issue, for one span of months."""
    counts = [*_ISSUE_COUNTS.values(), _ACCOUNT_COUNT - sum(_ISSUE_COUNTS.values())]
    issues = rng.permutation(np.repeat([*_ISSUE_COUNTS, NO_ISSUE], counts))[:, None]
    is_after_change = np.arange(len(_DATES)) >= rng.integers(12, len(_DATES), (_ACCOUNT_COUNT, 1))
    draws = rng.random((_ACCOUNT_COUNT, 1))
    is_absent = np.where(is_after_change, draws < _CHANGING_FRACTION, draws > 1 - _CHANGING_FRACTION)
    return np.where(is_absent, NO_ISSUE, issues)


def _simulate_asset_returns(
    annual_return: float, annual_volatility: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a monthly return per date. The noise sums to 0 in each year, so that no year is a crash by chance."""
    noise = rng.standard_normal((len(_DATES) // 12, 12))
    noise = np.append(0, noise - noise.mean(axis=1, keepdims=True))
    return annual_return / 12 + annual_volatility / np.sqrt(12) * noise


def _simulate_descriptive_columns(issues: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return accounts × months for each column. An account keeps its own level, with a little noise each month."""

    def sample_column(
        issue: str, baseline: tuple[float, float], with_issue: tuple[float, float], monthly_noise: float
    ) -> np.ndarray:
        """Return log-normal values. `baseline` and `with_issue` are each a median and a log standard deviation."""
        baseline_levels, issue_levels = (
            median * rng.lognormal(0, spread, (_ACCOUNT_COUNT, 1))
            for median, spread in (baseline, with_issue)
        )
        return np.where(issues == issue, issue_levels, baseline_levels) * rng.lognormal(
            0, monthly_noise, issues.shape
        )

    equity_gaps = rng.normal(0, 3, (_ACCOUNT_COUNT, 1)) + rng.normal(0, 0.7, issues.shape)
    return {
        "fee_bps": sample_column("High fees", (70, 0.2), (230, 0.14), 0),
        "turnover_pct": sample_column("Churning", (20, 0.45), (340, 0.22), 0.06),
        "cash_pct": sample_column("Idle cash", (2, 0.5), (34, 0.2), 0.06),
        "top_holding_pct": sample_column("Concentrated", (2, 0.4), (35, 0.22), 0.04),
        "equity_gap_pct": equity_gaps - 28 * (issues == "Too cautious"),
    }
