"""Simulates wealth-management accounts that underperform their benchmarks, each for a known reason."""

import numpy as np
import pandas as pd
from scipy.special import expit

from .simulation import Simulation

LABEL_COLUMN = "review_group"
INTERACTION_CLUSTER = "Unsuitable"
INTERACTION_FEATURES = ("risk_tolerance", "equity_pct")

# How each behavior shifts the latent variables of `_simulate_features`, in standard deviations.
_LATENT_SHIFTS_BY_BEHAVIOR = {
    "Churned": {"trading": 3.2, "costs": 1.8},
    "Concentrated": {"focus": 3.2, "wealth": 0.8},
    "Idle cash": {"idleness": 3.2, "trading": -1.2, "age": 0.8},
    "Leveraged": {"borrowing": 3.2, "age": -0.8},
}
_BEHAVIOR_PROBABILITIES = (0.27, 0.25, 0.28, 0.2)
_ACCOUNT_COUNT, _UNSUITABLE_COUNT = 900, 150
_MISSING_RATES = {"client_age": 0.03, "days_since_review": 0.04, "product_cost_bps": 0.02}


def simulate_accounts(seed: int = 0) -> Simulation:
    """Return 900 accounts. `LABEL_COLUMN` of `text_columns` holds the true clusters, and is not a feature.

    Every account has one of four behaviors, which clustering recovers. The equity weight correlates positively with
    the client's risk tolerance, except in `INTERACTION_CLUSTER`, where it correlates negatively. That cluster has
    the same mix of behaviors as the rest, so neither a single column nor distance-based clustering identifies it.
    """
    rng = np.random.default_rng(seed)
    behaviors = rng.choice(list(_LATENT_SHIFTS_BY_BEHAVIOR), _ACCOUNT_COUNT, p=_BEHAVIOR_PROBABILITIES)
    is_unsuitable = rng.permutation(_ACCOUNT_COUNT) < _UNSUITABLE_COUNT
    index = pd.Index([f"AC{10_001 + row}" for row in range(_ACCOUNT_COUNT)], name="account")
    numeric_columns = pd.DataFrame(_simulate_features(behaviors, is_unsuitable, rng), index).astype(float)
    for column, missing_rate in _MISSING_RATES.items():
        numeric_columns.loc[rng.random(_ACCOUNT_COUNT) < missing_rate, column] = np.nan
    is_commission_based = rng.random(_ACCOUNT_COUNT) < np.where(behaviors == "Churned", 0.85, 0.15)
    text_columns = pd.DataFrame(
        {
            LABEL_COLUMN: np.where(is_unsuitable, INTERACTION_CLUSTER, behaviors),
            "mandate": np.where(
                is_commission_based, "Brokerage", rng.choice(["Advisory", "Discretionary"], _ACCOUNT_COUNT)
            ),
            "region": rng.choice(["Americas", "Europe", "Asia"], _ACCOUNT_COUNT, p=[0.5, 0.3, 0.2]),
        },
        index,
    )
    description = (
        f"Simulated accounts: no client is real. The planted groups are in {LABEL_COLUMN}. Explain them with "
        f"--labels {LABEL_COLUMN} to see one, {INTERACTION_CLUSTER}, that only an interaction marks."
    )
    labels = np.unique(text_columns[LABEL_COLUMN], return_inverse=True)[1]
    return Simulation(
        "accounts (simulated)",
        description,
        None,
        numeric_columns,
        text_columns,
        ("mandate", "region"),
        labels,
    )


def _simulate_features(
    behaviors: np.ndarray, is_unsuitable: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    def sample_noise(scale: float = 1.0) -> np.ndarray:
        return rng.normal(0, scale, len(behaviors))

    def sample_latent(name: str) -> np.ndarray:
        shifts = [_LATENT_SHIFTS_BY_BEHAVIOR[behavior].get(name, 0.0) for behavior in behaviors]
        return np.array(shifts) + sample_noise(0.6)

    trading, costs, concentration, idleness = map(sample_latent, ("trading", "costs", "focus", "idleness"))
    borrowing, wealth, age = map(sample_latent, ("borrowing", "wealth", "age"))
    risk_sign = rng.choice([-1, 1], len(behaviors))
    turnover = 45 * np.exp(0.5 * (trading + sample_noise(0.6)))
    return {
        "assets_usd": np.round(850_000 * np.exp(0.6 * wealth + sample_noise(0.7)), -3),
        "client_age": np.round(57 + 7 * age + sample_noise(9)).clip(21, 96),
        "risk_tolerance": np.round(50 + risk_sign * 20 + sample_noise(8)).clip(1, 100),
        "equity_pct": np.round(
            50 + np.where(is_unsuitable, -risk_sign, risk_sign) * 22 + sample_noise(9), 1
        ).clip(0, 100),
        "excess_return_pct": -np.round(
            2.2 * np.exp(0.12 * (costs + idleness + concentration) + sample_noise(0.4)), 2
        ),
        "tracking_error_pct": np.round(
            3.5 * np.exp(0.3 * (concentration + 0.4 * borrowing + sample_noise(0.7))), 2
        ),
        "max_drawdown_pct": np.round(
            100 * expit(-1.9 + 0.3 * (borrowing + 0.4 * concentration + sample_noise(0.7))), 1
        ),
        "turnover_pct": np.round(turnover, 1),
        "trades_per_year": np.round(0.5 * turnover * np.exp(sample_noise(0.15))),
        "commissions_bps": np.round(18 * np.exp(0.3 * (trading + costs + sample_noise(0.8))), 1),
        "product_cost_bps": np.round(45 * np.exp(0.25 * (costs + sample_noise(0.8)))),
        "top_holding_pct": np.round(100 * expit(-2.3 + 0.6 * (concentration + sample_noise(0.6))), 1),
        "holdings": np.ceil(38 * np.exp(-0.45 * (concentration + sample_noise(0.7)))),
        "cash_pct": np.round(25 * expit(-1.8 + 0.8 * (idleness + sample_noise(0.6))), 1),
        "days_since_review": np.round(110 * np.exp(0.4 * (idleness + sample_noise(0.8)))),
        "logins_per_year": np.round(30 * np.exp(-0.5 * (idleness + sample_noise(0.9)))),
        "loan_to_value_pct": np.round(11 * (borrowing + sample_noise(0.5)), 1).clip(0, 75),
        "interest_paid_bps": np.round(55 * (borrowing + sample_noise(0.8))).clip(0),
        "margin_call": rng.random(len(behaviors)) < expit(-5 + 1.6 * borrowing),
        "complaint": rng.random(len(behaviors)) < 0.04,
    }
