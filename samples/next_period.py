"""Simulates the samples one period later, with known changes for `compare`, `assign` and `misfits` to detect."""

from dataclasses import replace

import numpy as np
import pandas as pd

from .accounts import INTERACTION_CLUSTER, LABEL_COLUMN, simulate_accounts
from .market import DEFAULT_TREND_STRENGTH, SECTORS, simulate_market, simulate_prices
from .simulation import Simulation

MOVED_STOCK_COUNT, DELISTED_STOCK_COUNT, NEW_STOCK_COUNT = 6, 4, 5
MOVED_ACCOUNT_COUNT, CLOSED_ACCOUNT_COUNT, OPENED_ACCOUNT_COUNT = 12, 20, 30
DRIFT_STD = 0.04  # the standard deviation of the relative change in `DRIFT_COLUMNS` over a quarter
DRIFT_COLUMNS = [
    "assets_usd",
    "tracking_error_pct",
    "turnover_pct",
    "commissions_bps",
    "top_holding_pct",
    "cash_pct",
]
# Each entry is (behavior, column, value): one account of that behavior gets this atypical value.
INJECTED_OUTLIERS = [
    ("Idle cash", "turnover_pct", 900.0),
    ("Churned", "cash_pct", 60.0),
    ("Concentrated", "commissions_bps", 400.0),
    ("Leveraged", "top_holding_pct", 95.0),
]


def simulate_next_year() -> Simulation:
    """Return the `market` sample for 2025, in which a few stocks change trend, are delisted or are new."""
    previous, replacements, rng = simulate_market(), simulate_market(40, 2, seed=1), np.random.default_rng(1)
    assert previous.prices is not None
    changed_indices = rng.choice(
        len(previous.labels), MOVED_STOCK_COUNT + DELISTED_STOCK_COUNT, replace=False
    )
    moved_indices, delisted_indices = changed_indices[:MOVED_STOCK_COUNT], changed_indices[MOVED_STOCK_COUNT:]
    cluster_count = previous.labels.max() + 1
    labels = previous.labels.copy()
    labels[moved_indices] = (
        labels[moved_indices] + rng.integers(1, cluster_count, MOVED_STOCK_COUNT)
    ) % cluster_count
    new_indices = np.flatnonzero(~replacements.text_columns.index.isin(previous.text_columns.index))[
        :NEW_STOCK_COUNT
    ]
    is_retained = ~np.isin(np.arange(len(labels)), delisted_indices)
    labels = np.concatenate([labels[is_retained], replacements.labels[new_indices]])
    text_columns = pd.concat(
        [previous.text_columns[is_retained], replacements.text_columns.iloc[new_indices]]
    )

    dates = pd.bdate_range("2025-01-01", "2025-12-31")
    price_paths = simulate_prices(
        labels,
        pd.Index(SECTORS).get_indexer(text_columns["sector"]),
        cluster_count,
        len(dates),
        DEFAULT_TREND_STRENGTH,
        rng,
    )
    prices = pd.DataFrame(price_paths.T, dates, text_columns.index)
    prices *= (previous.prices.iloc[-1].reindex(text_columns.index) / prices.iloc[0]).fillna(1.0)
    description = (
        f"Simulated: the year after the sample market. {MOVED_STOCK_COUNT} stocks follow another trend, "
        f"{DELISTED_STOCK_COUNT} are gone and {NEW_STOCK_COUNT} are new. Every company and figure is invented."
    )
    numeric_columns = pd.concat(
        [previous.numeric_columns[is_retained], replacements.numeric_columns.iloc[new_indices]]
    )
    return Simulation(
        "market-next (simulated)",
        description,
        prices,
        numeric_columns,
        text_columns,
        previous.categorical_column_names,
        labels,
    )


def simulate_next_quarter() -> Simulation:
    """Return the `accounts` sample a quarter later: a few change behavior, close, open or get an outlier value."""
    previous, replacements, rng = simulate_accounts(), simulate_accounts(seed=1), np.random.default_rng(1)
    numeric_columns, text_columns = previous.numeric_columns.copy(), previous.text_columns.copy()
    numeric_columns[DRIFT_COLUMNS] = (
        numeric_columns[DRIFT_COLUMNS]
        * rng.lognormal(0, DRIFT_STD, (len(numeric_columns), len(DRIFT_COLUMNS)))
    ).round(1)
    unchanged_accounts = list(
        rng.permutation(text_columns.index[text_columns[LABEL_COLUMN] != INTERACTION_CLUSTER])
    )
    behavior_columns = numeric_columns.columns.drop("client_age")
    for account in (unchanged_accounts.pop() for _ in range(MOVED_ACCOUNT_COUNT)):
        has_other_behavior = ~replacements.text_columns[LABEL_COLUMN].isin(
            [INTERACTION_CLUSTER, text_columns.loc[account, LABEL_COLUMN]]
        )
        donor = rng.choice(replacements.text_columns.index[has_other_behavior])
        numeric_columns.loc[account, behavior_columns] = replacements.numeric_columns.loc[
            donor, behavior_columns
        ]
        text_columns.loc[account, LABEL_COLUMN] = replacements.text_columns.loc[donor, LABEL_COLUMN]
    closed = [unchanged_accounts.pop() for _ in range(CLOSED_ACCOUNT_COUNT)]
    for behavior, column, value in INJECTED_OUTLIERS:
        account = next(
            name for name in unchanged_accounts if text_columns.loc[name, LABEL_COLUMN] == behavior
        )
        numeric_columns.loc[account, column] = value

    opened = pd.Index(
        [f"AC{20_001 + row}" for row in range(OPENED_ACCOUNT_COUNT)], name=text_columns.index.name
    )
    numeric_columns = pd.concat(
        [numeric_columns.drop(closed), replacements.numeric_columns[:OPENED_ACCOUNT_COUNT].set_axis(opened)]
    )
    text_columns = pd.concat(
        [text_columns.drop(closed), replacements.text_columns[:OPENED_ACCOUNT_COUNT].set_axis(opened)]
    )
    description = (
        f"Simulated: the quarter after the sample accounts. {MOVED_ACCOUNT_COUNT} accounts changed habit, "
        f"{CLOSED_ACCOUNT_COUNT} closed, {OPENED_ACCOUNT_COUNT} opened, and {len(INJECTED_OUTLIERS)} have one odd "
        "figure. No client is real."
    )
    labels = np.unique(text_columns[LABEL_COLUMN], return_inverse=True)[1]
    return replace(
        previous,
        name="accounts-next (simulated)",
        description=description,
        numeric_columns=numeric_columns,
        text_columns=text_columns,
        labels=labels,
    )
