"""Constraints hold on seeded random inputs, and a conflict is reported only for an infeasible problem."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, milp, minimize

from trendtui.engine.config import PortfolioConfig
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.portfolio import qp_solver
from trendtui.engine.portfolio.account import Account
from trendtui.engine.portfolio.constraint_resolution import resolve_constraints
from trendtui.engine.portfolio.optimizer import optimize_target_weights
from trendtui.engine.portfolio.qp_solver import Objective
from trendtui.engine.portfolio.rebalance import optimize_rebalance
from trendtui.engine.portfolio.tax_lots import TaxLots
from trendtui.engine.portfolio.universe import create_universe
from trendtui.engine.preprocessing.panel import Panel
from trendtui.engine.progress import NULL_MONITOR

pytestmark = pytest.mark.filterwarnings("error")

TOLERANCE = 1e-7


def make_random_panel(rng, stock_count, day_count=120):
    cluster_count = rng.integers(1, 7)
    labels = rng.choice(cluster_count, stock_count, p=rng.dirichlet(np.ones(cluster_count)))
    trends = rng.normal(size=(cluster_count + 1, day_count))
    returns = trends[-1] + trends[labels] + rng.normal(size=(stock_count, day_count))
    returns *= rng.lognormal(-5, 0.5, (stock_count, 1))
    labels[rng.random(stock_count) < rng.choice([0, 0.1])] = -1
    dates = np.arange(day_count).astype("datetime64[D]")
    return Panel(tuple(f"S{row}" for row in range(stock_count)), dates, returns.cumsum(axis=1), 252.0), labels


def make_random_case(seed):
    """Return a universe, a config and an account. Most accounts have holdings; some have shorts or a deposit."""
    rng = np.random.default_rng(seed)
    panel, labels = make_random_panel(rng, rng.choice([2, 3, 6, 20, 28, 60, 150, 400]))
    stock_count, initial_weights, keep = len(labels), np.zeros(len(labels)), ()

    def sample_optional(*values):
        return values[rng.integers(len(values))] if rng.random() < 0.35 else None

    if rng.random() < 0.7:
        position_indices = rng.choice(
            stock_count, min(stock_count, rng.choice([1, 4, 12, 25, 150])), replace=False
        )
        initial_weights[position_indices] = rng.dirichlet(np.full(len(position_indices), 3)) * rng.choice(
            [1, 1, 0.8]
        )
        if len(position_indices) > 3 and rng.random() < 0.2:
            initial_weights[position_indices[0]] *= -1
        keep = tuple(
            panel.items[index]
            for index in position_indices[rng.random(len(position_indices)) < rng.choice([0, 0.2])]
        )
    value, prices = rng.choice([3e3, 1e5, 1e7]), rng.lognormal(4, 1, stock_count)
    account = replace(
        Account.from_weights(initial_weights),
        value=value,
        prices=prices,
        lot_sizes=rng.choice([1, 1e-8, 1e-3], stock_count, p=[0.9, 0.05, 0.05]),
        quantities=initial_weights[None] * value / prices * (sample_optional(np.nan) or 1),
        lots=TaxLots.from_positions(
            initial_weights[None],
            np.where(rng.random(stock_count) < 0.95, rng.uniform(-0.5, 0.9, stock_count), np.nan),
        ),
    )
    if initial_weights.any() and (deposit_fraction := sample_optional(0.3, 0.02, -0.03, -0.25)):
        account = account.add_deposits(np.array([deposit_fraction]))[0]
    config = PortfolioConfig().replace_options(
        goal=rng.choice(["min-risk", "min-risk", "diversified", "track"]),
        max_weight=sample_optional(0.02, 0.05, 0.1, 1 / 3, 0.5, 1),
        max_group=sample_optional(0.2, 0.25, 0.5, 0.8, 1),
        stocks=sample_optional(1, 3, 10, 20, 24, 40),
        turnover=rng.choice([0, 0.01, 0.05, 0.2, 0.2, 0.5, 1]),
        max_gains=sample_optional(0, 0.002 * value, 0.03 * value) if initial_weights.any() else None,
        keep=keep,
        never=tuple(item for item in panel.items[1:] if rng.random() < 0.1),
        only=sample_optional(panel.items[::2]) or (),
        benchmark=sample_optional(panel.items[-1]),
        cost=rng.choice([0, 10, 100]),
    )
    universe = replace(
        create_universe(panel, labels), is_fund=rng.random(stock_count) < rng.choice([0, 0.15])
    )
    return universe.apply_config(config), config, account


def get_gain_rates(account):
    """Return the gain rate of each item's only lot, or NaN."""
    gain_rates = np.full(len(account.initial_weights), np.nan)
    gain_rates[account.lots.item_indices] = account.lots.gain_rates
    return gain_rates


def get_protected_fund_mask(universe, account):
    return universe.is_fund & (account.initial_weights > 0) & (universe.is_buyable & ~universe.is_fund).any()


def assert_constraints_satisfied(universe, config, resolved, account, weights):
    initial_weights = account.initial_weights
    withdrawal = max(-account.deposit_weight, 0) / (1 - config.cost_rate)
    is_fund_position = universe.is_fund & (initial_weights > 0)
    sales = np.maximum(initial_weights - weights, 0)
    is_bought = weights > initial_weights + TOLERANCE
    long_weights = np.maximum(weights, 0) * ~is_fund_position
    assert (weights[initial_weights >= 0] >= 0).all()
    np.testing.assert_array_equal(weights[initial_weights < 0], initial_weights[initial_weights < 0])
    assert (weights[is_bought] <= resolved.max_weight + TOLERANCE).all()
    assert (
        config.constraints.max_weight in (None, 1)
        or long_weights.max() <= config.constraints.max_weight + TOLERANCE
    )
    for label in np.unique(universe.labels[universe.labels >= 0]):
        is_member = (universe.labels == label) & ~is_fund_position
        default_cap = max(resolved.max_group, np.maximum(initial_weights, 0)[is_member].sum())
        assert (
            long_weights[is_member].sum()
            <= (default_cap if config.constraints.max_group in (None, 1) else config.constraints.max_group)
            + TOLERANCE
        )
    assert np.count_nonzero(weights) <= (config.constraints.stocks or len(weights))
    rounding = account.lot_weights[sales > 0].sum() + config.cost_rate if withdrawal else 0
    assert (
        sales.sum()
        <= config.constraints.turnover * (1 - account.deposit_weight) + withdrawal + rounding + TOLERANCE
    )
    assert sales[get_protected_fund_mask(universe, account)].sum() <= withdrawal + rounding + TOLERANCE
    assert sales[universe.build_item_mask(config.constraints.keep)].sum() <= TOLERANCE
    assert not is_bought[
        universe.build_item_mask([*config.constraints.never, config.objective.benchmark])
    ].any()
    assert not config.constraints.only or set(universe.select_items(is_bought)) <= set(
        config.constraints.only
    )


def is_feasible_by_milp(universe, config, account):
    """Return whether any weights satisfy the explicit constraints, by a mixed-integer linear program.

    Its variables are each stock's weight, a binary indicator of a position, and the weight sold.
    """
    stock_count, initial_weights = len(universe.labels), account.initial_weights
    identity = np.eye(stock_count)
    zeros = np.zeros((stock_count, stock_count))
    long_weights = np.maximum(initial_weights, 0)
    withdrawal = max(-account.deposit_weight, 0) / (1 - config.cost_rate)
    total = long_weights.sum() + max(account.deposit_weight, 0) - withdrawal
    is_fund_position = universe.is_fund & (initial_weights > 0)
    cap = 9 if config.constraints.max_weight in (None, 1) else config.constraints.max_weight
    upper = np.maximum(
        np.minimum(np.where(universe.is_buyable & (initial_weights >= 0), 1, long_weights), cap),
        long_weights * (is_fund_position | (cap > 1)),
    )
    lower = long_weights * np.maximum(
        universe.build_item_mask(config.constraints.keep),
        get_protected_fund_mask(universe, account) * (1 - withdrawal / (long_weights.sum() or 1)),
    )
    gains = np.nan_to_num(get_gain_rates(account))
    if config.orders.max_gains is not None:
        lower = np.where(np.isnan(get_gain_rates(account)), long_weights, lower)
        upper = np.where(gains < 0, np.minimum(long_weights, upper), upper)
    if (lower > upper).any():
        return False
    membership = (universe.labels == np.arange(universe.labels.max() + 2)[:, None]) * 1.0 * ~is_fund_position
    sums = np.kron(np.eye(3), np.ones(stock_count))
    max_long_count = (config.constraints.stocks or stock_count) - (initial_weights < 0).sum()
    constraints = [
        LinearConstraint(
            sums,
            [total, 0, 0],
            [total, max_long_count, config.constraints.turnover * (1 - account.deposit_weight) + withdrawal],
        ),
        LinearConstraint(
            np.hstack([membership, 0 * membership, 0 * membership]),
            ub=9 if config.constraints.max_group in (None, 1) else config.constraints.max_group,
        ),
        LinearConstraint(np.hstack([identity, -2 * identity, zeros]), ub=0),
        LinearConstraint(np.hstack([identity, zeros, identity]), lb=long_weights),
    ]
    # A position at a loss is never increased, so its sale equals the decrease in its weight.
    if config.orders.max_gains is not None:
        losses = np.minimum(gains, 0)
        gain_coefficients = np.concatenate([-losses, 0 * gains, gains - losses])
        constraints.append(
            LinearConstraint(
                gain_coefficients, ub=config.orders.max_gains / account.value - losses @ long_weights
            )
        )
    bounds = (
        np.append(lower, np.zeros(2 * stock_count)),
        np.concatenate([upper, np.ones(stock_count), long_weights]),
    )
    integrality = np.repeat([0, 1, 0], stock_count)
    return milp(
        np.zeros(3 * stock_count), constraints=constraints, integrality=integrality, bounds=bounds
    ).success


def check_case(seed):
    universe, config, account = make_random_case(seed)
    try:
        resolved = resolve_constraints(universe, config, account)
    except TrendtuiError as error:
        assert "--" in str(error)
        assert len(universe.labels) > 60 or not is_feasible_by_milp(universe, config, account)
        return
    assert_constraints_satisfied(
        universe, config, resolved, account, optimize_target_weights(universe, config, resolved)[0]
    )
    try:
        rebalance = optimize_rebalance(universe, config, account)
    except TrendtuiError as error:
        assert "whole shares" in str(error)
        assert (
            config.constraints.max_weight
            or config.constraints.max_group
            or config.constraints.stocks
            or account.deposit_weight < 0
        )
        return
    assert_constraints_satisfied(universe, config, resolved, account, rebalance.weights)
    cash, gains = account.deposit_weight * account.value, 0
    for trade in rebalance.trades:
        index = universe.panel.items.index(trade.item)
        lot_count = trade.quantity / account.lot_sizes[index]
        assert lot_count == pytest.approx(round(lot_count)) or trade.weight_after == 0
        assert trade.value == pytest.approx(trade.quantity * account.prices[index])
        assert trade.cost == pytest.approx(trade.value * config.cost / 10_000)
        cash += (trade.value if trade.side == "sell" else -trade.value) - trade.cost
        gains += trade.value * get_gain_rates(account)[index] if trade.side == "sell" else 0
    assert cash >= -1e-6 * account.value
    assert config.orders.max_gains is None or gains <= config.orders.max_gains + 1e-8 * account.value


@pytest.mark.parametrize("first_seed", range(0, 300, 50))
def test_constraints_hold_on_random_inputs(first_seed):
    for seed in range(first_seed, first_seed + 50):
        check_case(seed)


def test_gains_cap_infeasible_in_lots_yields_no_trades():
    universe = create_universe(*make_random_panel(np.random.default_rng(0), 30))
    weights, gain_rates = np.zeros((2, 1, 30))
    weights[0, :2], gain_rates[0, :2] = 0.5, [0.5, -0.5]
    # The loss that would offset a gain is in one share, which exceeds the turnover.
    prices = np.where(np.arange(30) == 1, 5_000.0, 10.0)
    account = replace(
        Account.from_weights(weights),
        value=1e4,
        prices=prices,
        lots=TaxLots.from_positions(weights, gain_rates),
    )
    config = PortfolioConfig().replace_options(max_gains=0)
    assert (
        optimize_target_weights(universe, config, resolve_constraints(universe, config, account))[0][:2] < 0.5
    ).all()
    assert not optimize_rebalance(universe, config, account).trades


def test_high_stock_cap_keeps_default_cluster_cap():
    panel, _ = make_random_panel(np.random.default_rng(0), 30)
    config = PortfolioConfig().replace_options(max_weight=1)
    assert resolve_constraints(create_universe(panel, np.arange(30) % 3), config).max_group == 0.35


def test_default_constraints_are_always_feasible():
    for seed in range(60):
        universe, config, account = make_random_case(seed)
        defaults = config.replace_options(max_weight=None, max_group=None, stocks=None, max_gains=None)
        if universe.is_buyable.any() and account.deposit_weight >= 0:
            assert resolve_constraints(universe, defaults, account).constraints.is_feasible()


@pytest.mark.parametrize("goal", ["min-risk", "diversified"])
@pytest.mark.parametrize("holding_count", [0, 20])
def test_working_set_matches_general_solver(goal, holding_count):
    panel, _ = make_random_panel(np.random.default_rng(3), 110)
    labels, config = (
        np.arange(110) % 4,
        PortfolioConfig().replace_options(goal=goal, max_weight=0.08, max_group=0.3),
    )
    universe = create_universe(panel, labels)
    initial_weights = (np.arange(110) < holding_count) / (holding_count or 1)
    resolved = resolve_constraints(universe, config, Account.from_weights(initial_weights))
    actual_weights, _ = optimize_target_weights(universe, config, replace(resolved, purchase_limit=None))
    covariance = universe.risk_model.compute_covariance(np.arange(110))
    scale = np.sqrt(np.diag(covariance)) if goal == "diversified" else np.ones(110)

    def compute_loss_and_gradient(weights):
        volatility, weighted_sum = np.sqrt(weights @ covariance @ weights), scale @ weights
        return volatility / weighted_sum, covariance @ weights / (
            volatility * weighted_sum
        ) - volatility * scale / weighted_sum**2

    constraints = [
        LinearConstraint(np.ones(110), 1, 1),
        LinearConstraint((labels == np.arange(4)[:, None]) * 1.0, ub=0.3),
        LinearConstraint((initial_weights == 0) * 1.0, ub=0.2 if holding_count else 1),
    ]
    # These bounds forbid increasing a holding, so they are slightly tighter than the optimizer's constraints.
    bounds = [(0, weight or 0.08) for weight in initial_weights]
    reference = minimize(
        compute_loss_and_gradient,
        np.full(110, 1 / 110),
        jac=True,
        bounds=bounds,
        constraints=constraints,
        tol=1e-10,
    )
    assert compute_loss_and_gradient(actual_weights)[0] <= 1.002 * reference.fun


def test_working_set_matches_full_quadratic_program(monkeypatch):
    comparison_count = 0
    for seed in range(150):
        universe, config, account = make_random_case(seed)
        if len(universe.labels) == 150 and account.deposit_weight >= 0:
            constraints = resolve_constraints(
                universe, config.replace_options(max_weight=None, max_group=None, stocks=None), account
            ).constraints
            objective, losses = Objective(universe.risk_model, np.zeros(150)), []
            for batch_size in (5, 1_000):
                monkeypatch.setattr(qp_solver, "BATCH_SIZE", batch_size)
                losses.append(objective.compute_loss(objective.optimize_weights(constraints, NULL_MONITOR)))
            assert losses[0] == pytest.approx(losses[1], rel=1e-4)
            comparison_count += 1
    assert comparison_count >= 10


@pytest.mark.parametrize(
    ("options", "holding_count", "message"),
    [
        ({"max_weight": 0.02}, 0, "--max-weight 2%, only 60.0% of the portfolio"),
        ({"max_group": 0.3}, 0, "--max-group 30%, only 90.0% of the portfolio"),
        ({"max_weight": 0.05, "stocks": 10}, 0, "--stocks 10 conflicts with --max-weight 5%"),
        ({"max_weight": 0.05}, 4, "selling 80.0% of your holdings, but --turnover is 20%"),
        ({"max_weight": 0.2, "keep": ("S0",)}, 4, r"--keep conflicts with --max-weight 20%.*S0 \(25.0%\)"),
        ({"stocks": 2}, 4, "from 4 holdings to --stocks 2 .* --turnover 20%"),
    ],
)
def test_infeasibility_error_names_conflicting_options(options, holding_count, message):
    panel, _ = make_random_panel(np.random.default_rng(0), 30)
    config = PortfolioConfig().replace_options(**options)
    account = Account.from_weights((np.arange(30) < holding_count) / (holding_count or 1))
    with pytest.raises(TrendtuiError, match=message):
        resolve_constraints(create_universe(panel, np.arange(30) % 3), config, account)


@pytest.mark.parametrize(
    ("stock_count", "cluster_count", "expected_caps", "expected_note_count"),
    [(40, 4, (0.05, 0.35), 0), (40, 2, (0.05, 0.5), 1), (6, 3, (0.25, 0.35), 1)],
)
def test_default_caps_relax_minimally_with_note(
    stock_count, cluster_count, expected_caps, expected_note_count
):
    panel, _ = make_random_panel(np.random.default_rng(0), stock_count)
    resolved = resolve_constraints(
        create_universe(panel, np.arange(stock_count) % cluster_count), PortfolioConfig()
    )
    assert (resolved.max_weight, resolved.max_group) == expected_caps
    assert sum("loosened" in note for note in resolved.notes) == expected_note_count


def test_default_caps_admit_equal_weights():
    panel, _ = make_random_panel(np.random.default_rng(0), 40)
    universe = create_universe(panel, np.maximum(np.arange(40) - 24, 0) // 4)
    assert resolve_constraints(universe, PortfolioConfig()).constraints.is_satisfied_by(
        universe.equal_weights
    )


def test_share_classes_have_joint_cap():
    panel, labels = make_random_panel(np.random.default_rng(0), 60)
    prices = panel.log_prices.copy()
    prices[:3] = np.random.default_rng(1).normal(0, 0.003, prices.shape[1]).cumsum()
    universe = create_universe(replace(panel, log_prices=prices), labels)
    assert optimize_rebalance(universe, PortfolioConfig(), Account.from_weights(np.zeros(60))).weights[
        :3
    ].sum() == pytest.approx(0.05)
