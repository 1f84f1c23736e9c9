"""Orders for seeded random households, with lots and currencies, checked against sums over the exported rows."""

from collections import defaultdict
from dataclasses import replace
from datetime import date, timedelta
from itertools import product

import numpy as np
import pandas as pd
import pytest

import trendtui
from tests.engine.portfolio.test_constraints import make_random_panel
from tests.engine.portfolio.test_currencies_and_orders import FAST_OPTIONS, PRICES, STOCKS, convert_prices
from trendtui.engine.config import PortfolioConfig
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.portfolio import Trade, qp_solver, to_order_options
from trendtui.engine.portfolio.account import Account
from trendtui.engine.portfolio.constraint_resolution import resolve_constraints
from trendtui.engine.portfolio.gains_search import optimize_under_gains_cap
from trendtui.engine.portfolio.qp_solver import Objective
from trendtui.engine.portfolio.tax_lots import TaxLots
from trendtui.engine.portfolio.universe import create_universe
from trendtui.engine.progress import NULL_MONITOR
from trendtui.engine.reporting.json_schema import JSON_KEYS

pytestmark = pytest.mark.filterwarnings("error")

COST_RATE = 0.002
SHARES = [item for item in STOCKS if not item.endswith("-USD")]


@pytest.fixture(scope="module")
def study():
    return trendtui.analyze(PRICES, **FAST_OPTIONS)


def make_random_household(seed):
    """Return an export with one row per lot, the options, and the last prices in the reporting currency."""
    rng = np.random.default_rng(seed)
    currency = str(rng.choice(["USD", "GBP", "JPY"]))
    prices = convert_prices(currency).iloc[-1]
    position_value = rng.choice([3e3, 1e5]) * (150 if currency == "JPY" else 1)
    accounts, rows = ["Joint", "Roth IRA", "Trust", "Solo"][: rng.integers(1, 5)], []
    for account in accounts:
        for item in rng.choice(SHARES[:14], rng.integers(1, 7), replace=False):
            for age_days in rng.choice(np.arange(1_000, 4_000), rng.choice([1, 2, 5]), replace=False):
                quantity = max(round(position_value * rng.uniform(0.1, 1) / prices[item]), 1)
                value = quantity * prices[item]
                cost = value * rng.uniform(0.2, 1.4) if rng.random() < 0.97 or not rows else np.nan
                acquired = PRICES.index[0].date() - timedelta(int(age_days))
                rows.append((account, item, quantity, value, cost, str(acquired)))
    columns = [
        "Account",
        "Symbol",
        "Quantity",
        f"Market Value ({currency})",
        f"Cost Basis ({currency})",
        "Date Acquired",
    ]
    export = pd.DataFrame(rows, columns=columns)
    deposit_account = str(rng.choice(accounts))
    account_value = export.loc[export["Account"] == deposit_account, columns[3]].sum()
    deposit = round(account_value * rng.choice([0, 0, 0.3, -0.2]))
    options = {
        "currency": currency,
        "cost": 10_000 * COST_RATE,
        "turnover": rng.choice([0.05, 0.2, 0.5, 1]),
        "lot_method": str(rng.choice(["fifo", "fifo", "highest-cost", "average"])),
        "tax_exempt": accounts[1:2] if rng.random() < 0.5 else (),
        "max_gains": [None, 0, round(0.02 * export[columns[3]].sum())][rng.integers(3)],
        "max_weight": [None, None, None, 0.3][rng.integers(4)],
    }
    if deposit:
        options |= {"deposit": deposit, "deposit_account": deposit_account}
    return export, options, prices


def compute_expected_lots(rows, share_count, price, lot_method):
    """Return the date, shares and gain of each lot that a sale takes from `rows`, the lots of one position."""
    lots = sorted((row[5], row[2], row[4] / row[2]) for row in rows.to_numpy())
    if lot_method == "highest-cost":
        lots.sort(key=lambda lot: np.inf if np.isnan(lot[2]) else -lot[2])
    if lot_method == "average":
        unit_cost = sum(quantity * cost for _, quantity, cost in lots) / rows["Quantity"].sum()
        lots = [(acquired, quantity, unit_cost) for acquired, quantity, _ in lots]
    expected_lots = []
    for acquired, quantity, unit_cost in lots:
        if sold_count := min(quantity, share_count):
            expected_lots.append((date.fromisoformat(acquired), sold_count, sold_count * (price - unit_cost)))
            share_count -= sold_count
    assert share_count == 0, "the sale exceeds the position"
    return expected_lots


def check_household(study, seed):
    """Assert every invariant of one household's orders, and return their number."""
    export, options, prices = make_random_household(seed)
    deposit, value = options.get("deposit", 0), export.iloc[:, 3].sum()
    try:
        result = study.portfolio(holdings=export, **options)
    except TrendtuiError as error:
        assert options["max_weight"] or (deposit < 0 and options["max_gains"] is not None), error
        return 0
    tolerance = 1e-8 * value
    cash, gains = defaultdict(float, {options.get("deposit_account"): deposit}), defaultdict(float)
    for trade in result.trades.itertuples():
        assert trade.value == pytest.approx(trade.shares * prices[trade.item])
        assert trade.shares % 1 == 0 or trade.item.endswith("-USD")
        cash[trade.account] += trade.value * ((1 if trade.side == "sell" else -1) - COST_RATE)
        if trade.side == "sell":
            rows = export[(export["Account"] == trade.account) & (export["Symbol"] == trade.item)]
            expected_lots = compute_expected_lots(
                rows, trade.shares, prices[trade.item], options["lot_method"]
            )
            assert [(lot["acquired"], lot["shares"]) for lot in trade.lots] == [
                lot[:2] for lot in expected_lots
            ]
            lot_gains = np.array([lot[2] for lot in expected_lots])
            actual_gains = np.array([lot["gain"] for lot in trade.lots], dtype=float)
            np.testing.assert_allclose(actual_gains, lot_gains, atol=tolerance)
            if trade.account not in options["tax_exempt"]:
                assert options["max_gains"] is None or np.isfinite(lot_gains).all()
                gains[trade.account] += np.nansum(lot_gains)

    assert result.details["value"] == pytest.approx(value)
    assert min(cash.values()) >= -tolerance
    if len(result.trades):
        assert result.household["cash_left"].to_dict() == pytest.approx(
            {account: cash[account] for account in export["Account"]}, abs=tolerance
        )
    taxable_gains = sum(max(gain, 0) for gain in gains.values())
    assert max(result.details["gains"] or 0, 0) == pytest.approx(taxable_gains, abs=tolerance)
    assert options["max_gains"] is None or taxable_gains <= options["max_gains"] + tolerance
    sales, purchases = (result.trades[result.trades["side"] == side] for side in ("sell", "buy"))
    assert not set(sales["item"]) & set(purchases["item"])
    withdrawal_allowance = -deposit / (1 - COST_RATE) + prices[sales["item"]].sum() if deposit < 0 else 0
    assert sales["value"].sum() <= options["turnover"] * value + withdrawal_allowance + tolerance

    if len(result.trades):
        trades = [
            Trade(**{JSON_KEYS[Trade][key]: cell for key, cell in row.items()})
            for row in result.details["trades"]
        ]
        replayed = study.portfolio(holdings=export, **options, **to_order_options(trades))
        columns = ["account", "item", "side", "shares", "gain"]
        pd.testing.assert_frame_equal(
            *(
                frame[columns].sort_values(columns[:2], ignore_index=True)
                for frame in (replayed.trades, result.trades)
            )
        )
    return len(result.trades)


@pytest.mark.parametrize("first_seed", range(0, 40, 10))
def test_household_orders_match_independent_sums(study, first_seed):
    trade_counts = [check_household(study, seed) for seed in range(first_seed, first_seed + 10)]
    assert np.count_nonzero(trade_counts) >= 6


def test_pence_holdings_valued_in_yen_match_independent_sums(study):
    assert check_household(study, 80)


def make_random_lots_problem(seed, stock_count, position_count, lot_count):
    """Return the objective and constraints for two taxable accounts, whose positions each have `lot_count` lots."""
    rng = np.random.default_rng(seed)
    universe = create_universe(*make_random_panel(rng, stock_count))
    position_indices = np.sort(rng.choice(2 * stock_count, position_count, replace=False))
    account_indices, item_indices = np.divmod(position_indices.repeat(lot_count), stock_count)
    weights, positions = rng.dirichlet(np.full(len(item_indices), 3)), np.zeros((2, stock_count))
    np.add.at(positions, (account_indices, item_indices), weights)
    lots = TaxLots(
        account_indices,
        item_indices,
        weights,
        rng.uniform(-0.5, 0.9, len(weights)),
        np.full(len(weights), None),
    )
    account = replace(Account.from_weights(positions), lots=lots, value=1e6)
    config = PortfolioConfig().replace_options(turnover=0.4, max_gains=rng.choice([0, 1e4, 3e4]))
    objective = Objective(universe.risk_model, np.zeros(stock_count))
    return objective, resolve_constraints(universe, config, account).constraints


def test_gains_search_is_near_exhaustive_optimum():
    reduction_ratios = []
    for seed in range(12):
        objective, constraints = make_random_lots_problem(seed, 25, 4, 2)
        sale_limits, losses = constraints.sale_limits, []
        # Every sale ends in some lot of its position, where the majorant at that lot's end is exact.
        for last_lots in product(
            *(range(lots.start, lots.stop) for lots in sale_limits.lots.slices.values())
        ):
            lots, sales = sale_limits.lots.select(list(last_lots)), np.zeros((2, 25))
            sales[lots.account_indices, lots.item_indices] = (
                sale_limits.lots.preceding_weights[list(last_lots)] + lots.weights
            )
            if (candidate := replace(constraints, sale_limits=sale_limits.majorize_at(sales))).is_feasible():
                losses.append(objective.compute_loss(objective.optimize_weights(candidate, NULL_MONITOR)))
        initial_loss = objective.compute_loss(constraints.initial_weights)
        loss = objective.compute_loss(optimize_under_gains_cap(objective, constraints, NULL_MONITOR)[0])
        reduction_ratios.append((initial_loss - loss + 1e-6) / (initial_loss - min(losses) + 1e-6))
    assert np.mean(reduction_ratios) > 0.97 and max(reduction_ratios) < 1.001


@pytest.mark.parametrize("seed", range(4))
def test_working_set_with_lots_matches_full_program(monkeypatch, seed):
    objective, constraints = make_random_lots_problem(seed, 150, 80, 6)
    losses = []
    for batch_size, max_dense_count in ((5, 0), (1_000, 1_000)):
        monkeypatch.setattr(qp_solver, "BATCH_SIZE", batch_size)
        monkeypatch.setattr(qp_solver, "MAX_DENSE_AUXILIARY_COUNT", max_dense_count)
        losses.append(objective.compute_loss(objective.optimize_weights(constraints, NULL_MONITOR)))
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
