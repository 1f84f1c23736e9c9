"""A simulated market with a crash and funds, and a broker's statement of holdings in it."""

import numpy as np
import pandas as pd

from tests.support.simulated_market import simulate_labeled_market
from trendtui.engine.io import Holdings, Instrument, Position

MARKET = simulate_labeled_market(60, 600, cluster_count=4, trend_strength=0.6)
CRASH_ROWS = slice(100, 120)


def make_market_prices():
    """Return prices with a 35% crash and three added series: an index fund, a bond fund and a member of cluster 1."""
    prices, rng = MARKET.dataset.series.copy(), np.random.default_rng(0)
    returns = prices.pct_change().fillna(0)
    returns.iloc[CRASH_ROWS] -= 0.021
    returns["FUND"] = returns.mean(axis=1)
    returns["BOND"] = rng.normal(0, 0.003, 600)
    returns["NEW"] = returns.loc[:, returns.columns[:60][MARKET.labels == 1]].mean(axis=1) + rng.normal(
        0, 0.012, 600
    )
    return (50 * (1 + returns).cumprod()).round(4)


COMPLETE_PRICES = make_market_prices()
PRICES = COMPLETE_PRICES.assign(NEW=COMPLETE_PRICES["NEW"].iloc[480:])  # NEW is a recent listing
LAST_PRICES = PRICES.iloc[-1]
# Six stocks of one cluster, which make a concentrated portfolio, and three of another.
CONCENTRATED_TICKERS = list(PRICES.columns[:60][MARKET.labels == 0][:6])
OTHER_CLUSTER_TICKERS = list(PRICES.columns[:60][MARKET.labels == 2][:3])
# Each holding's cost basis divided by its current value.
COST_BASIS_RATIOS = dict(
    zip([*CONCENTRATED_TICKERS, "FUND"], [0.2, 0.4, 0.6, 0.8, 1.0, 1.3, 0.5], strict=True)
)


def make_statement(shares=None, cost_basis_ratios=COST_BASIS_RATIOS, cash=20_000):
    """Return holdings in the layout of a broker's export. By default, each position is worth about 50,000."""
    shares = pd.Series(shares or {item: round(50_000 / LAST_PRICES[item]) for item in cost_basis_ratios})
    values = shares * LAST_PRICES[shares.index]
    statement = pd.DataFrame(
        {
            "Quantity": shares,
            "Price": LAST_PRICES[shares.index],
            "Market Value": values,
            "Cost Basis": values * pd.Series(cost_basis_ratios),
        }
    )
    statement.loc["Cash", "Market Value"] = cash
    return statement.rename_axis("Symbol").reset_index()


STATEMENT = make_statement()
MARKET_VALUES = STATEMENT.set_index("Symbol")["Market Value"]


def compute_post_trade_values(result, initial_values=MARKET_VALUES):
    """Return the market value of each position after the trades of the portfolio `result`."""
    trades = result.trades.set_index("item")
    net_purchases = trades["shares"] * LAST_PRICES[trades.index] * trades["side"].map({"buy": 1, "sell": -1})
    return initial_values.drop("Cash").add(net_purchases, fill_value=0)


def compute_forecast_volatility(study, weights):
    """Return the annualized volatility of `weights` (by item) under the covariance of `study`."""
    return np.sqrt(weights @ study.covariance().loc[weights.index, weights.index] @ weights)


def compute_realized_gains(result):
    """Return the capital gain of each sale in `result`, by item, at the cost in `COST_BASIS_RATIOS`."""
    sales = result.trades[result.trades["side"] == "sell"].set_index("item")
    return sales["shares"] * LAST_PRICES[sales.index] * (1 - pd.Series(COST_BASIS_RATIOS)[sales.index])


def make_lot_statement(lots):
    """Return an export with a row for each of `lots`: (account, item, shares, cost divided by value, date acquired)."""
    statement = pd.DataFrame(lots, columns=["Account", "Symbol", "Quantity", "Cost Basis", "Date Acquired"])
    statement["Market Value"] = statement["Quantity"] * LAST_PRICES[statement["Symbol"]].to_numpy()
    statement["Cost Basis"] *= statement["Market Value"]
    return statement.loc[:, statement.astype(object).fillna("").astype(bool).any()]


def make_weight_holdings(weights, cash=0.0):
    """Return the reader's record for one account with these `weights` by item."""
    positions = (Position("", item, item, Instrument(), None, weight) for item, weight in weights.items())
    return Holdings(tuple(positions), {"": cash})
