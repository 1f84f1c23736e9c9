"""Selection of trades: the optimal ones, or those of minimum turnover that reach --target-risk."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import scipy

from ..cache import cached_property
from ..config import PortfolioConfig
from ..config.portfolio_config import format_percentage
from ..dataset import Diagnostic
from ..errors import TrendtuiError
from ..messages import Message
from ..progress import NULL_MONITOR, ProgressMonitor
from .account import Account
from .constraint_resolution import ResolvedConstraints, resolve_constraints, should_keep_funds
from .infeasibility import compute_turnover_option
from .optimizer import MIN_REBALANCE_IMPROVEMENT, optimize_target_weights
from .orders import AccountCashFlow, Trade, build_trades, summarize_cash_flows
from .rounding import round_to_positions
from .tax_lots import sum_taxable_gains
from .universe import Universe

TURNOVER_TOLERANCE = 0.001  # precision of the search for the minimum turnover that reaches --target-risk


@dataclass(frozen=True, eq=False)
class Rebalance:
    """The weights after trading, with the inputs that determined them."""

    universe: Universe
    config: PortfolioConfig
    account: Account  # includes any additional deposit that manual purchases require
    resolved_constraints: ResolvedConstraints | None  # None for manual orders
    position_weights: np.ndarray  # accounts × items
    warnings: tuple[Diagnostic, ...] = ()
    exceeds_purchase_limit: bool = False  # true if the purchases could not be divided among enough clusters

    @cached_property
    def weights(self) -> np.ndarray:
        return self.position_weights.sum(axis=0)

    @cached_property
    def cash_flows(self) -> tuple[AccountCashFlow, ...]:
        return summarize_cash_flows(self.account, self.trades)

    @cached_property
    def trades(self) -> tuple[Trade, ...]:
        return build_trades(self.universe, self.account, self.position_weights, self.config.cost_rate)

    @cached_property
    def forecast_volatility(self) -> float:
        return self.universe.risk_model.predict_volatility(self.weights)

    @property
    def is_target_met(self) -> bool:
        """Whether --target-risk is met. The tolerance prevents a second rebalance for an excess too small to trade."""
        return self.forecast_volatility * (1 - MIN_REBALANCE_IMPROVEMENT) <= (
            self.config.constraints.target_risk or -1
        )

    @property
    def sold_weight(self) -> float:
        return float(sum(trade.weight for trade in self.trades if trade.side == "sell"))

    @property
    def turnover(self) -> float:
        """The fraction of the current portfolio that is sold. With borrowed cash it can exceed 1."""
        return self.sold_weight / self.account.current_scale

    @property
    def required_turnover(self) -> float:
        """The lowest --turnover that allows these trades."""
        return compute_turnover_option(self.config, self.account, self.sold_weight)

    @property
    def realized_gains(self) -> float | None:
        """The gains that --max-gains caps, from the lots with a cost, or None if no taxable sale has one."""
        sellers = {trade.account for trade in self.trades if trade.side == "sell"}
        gains = [
            flow.realized_gains for flow in self.cash_flows if flow.name in sellers and not flow.is_tax_exempt
        ]
        if not gains:
            return 0.0 if self.account.has_cost_basis else None
        known_gains = [gain for gain in gains if gain is not None]
        return sum_taxable_gains(known_gains) if known_gains else None

    @property
    def remaining_cash(self) -> float | None:
        """The cash left from the deposit and the sales after costs, or None without trades or an account value."""
        if not (self.trades and self.account.value):
            return None
        return round(sum(flow.remaining_cash or 0.0 for flow in self.cash_flows), 6) + 0.0


def plan_rebalance(
    universe: Universe, config: PortfolioConfig, account: Account, monitor: ProgressMonitor = NULL_MONITOR
) -> Rebalance:
    """Trade to --target-risk if it is set, and otherwise to the optimum."""
    if config.constraints.target_risk and not account.is_new:
        return replace(_rebalance_to_target_risk(universe, config, account, monitor), config=config)
    return optimize_rebalance(universe, config, account, monitor)


def optimize_rebalance(
    universe: Universe, config: PortfolioConfig, account: Account, monitor: ProgressMonitor = NULL_MONITOR
) -> Rebalance:
    """Return the rebalance that minimizes the objective under the constraints, rounded to whole lots."""
    resolved_constraints = resolve_constraints(universe, config, account)
    target_weights, sale_limits = optimize_target_weights(universe, config, resolved_constraints, monitor)
    is_initially_feasible = resolved_constraints.constraints.is_satisfied_by(account.initial_weights)
    try:
        positions = round_to_positions(
            account,
            resolved_constraints.constraints,
            sale_limits or resolved_constraints.sale_limits,
            resolved_constraints.purchase_limit,
            target_weights,
            config.cost_rate,
        )
    except TrendtuiError:  # no rounding to whole lots satisfies the constraints
        if not is_initially_feasible:
            raise
        positions = account.position_weights
    if is_initially_feasible and (positions <= account.position_weights).all():
        positions = account.position_weights  # the proceeds cannot buy one share
    purchase_limit = resolved_constraints.purchase_limit
    exceeds_purchase_limit = purchase_limit is not None and not purchase_limit.is_satisfied_by(
        np.maximum(target_weights - account.initial_weights, 0)
    )
    return Rebalance(
        universe,
        config,
        account,
        resolved_constraints,
        positions,
        exceeds_purchase_limit=exceeds_purchase_limit,
    )


def _rebalance_to_target_risk(
    universe: Universe, config: PortfolioConfig, account: Account, monitor: ProgressMonitor
) -> Rebalance:
    """Return the rebalance of minimum turnover that reaches --target-risk, or the optimal one if none does."""
    assert config.constraints.target_risk
    target_risk, rebalances = config.constraints.target_risk, dict[float, Rebalance]()

    def compute_excess_risk(turnover: float) -> float:
        if turnover not in rebalances:
            with suppress(TrendtuiError):  # this turnover is infeasible under the other constraints
                rebalances[turnover] = optimize_rebalance(
                    universe, config.replace_options(turnover=turnover), account, monitor
                )
        return (
            rebalances[turnover].forecast_volatility - target_risk if turnover in rebalances else target_risk
        )

    resolved_constraints = resolve_constraints(universe, config, account)
    untraded = Rebalance(universe, config, account, resolved_constraints, account.position_weights)
    # The costs of an earlier rebalance raise a position that was at its cap slightly above it.
    if untraded.is_target_met and resolved_constraints.constraints.is_satisfied_by(
        account.initial_weights, MIN_REBALANCE_IMPROVEMENT
    ):
        return untraded
    compute_excess_risk(0)
    if 0 in rebalances and rebalances[0].is_target_met:  # a deposit may be enough
        return rebalances[0]
    rebalances[config.constraints.turnover] = optimize_rebalance(universe, config, account, monitor)
    if compute_excess_risk(config.constraints.turnover) > 0:
        return rebalances[config.constraints.turnover]
    scipy.optimize.brentq(
        compute_excess_risk, 0, config.constraints.turnover, xtol=TURNOVER_TOLERANCE, disp=False
    )
    return min(
        (rebalance for rebalance in rebalances.values() if rebalance.forecast_volatility <= target_risk),
        key=lambda rebalance: rebalance.turnover,
    )


def explain_missed_target(rebalance: Rebalance, monitor: ProgressMonitor) -> Message:
    """Return a message on how to reach --target-risk, found by relaxing the constraints one at a time."""
    universe, config, account = rebalance.universe, rebalance.config, rebalance.account
    assert config.constraints.target_risk
    target_text = format_percentage(config.constraints.target_risk)
    relaxations = [(config.replace_options(turnover=1), Message())]
    if config.orders.max_gains is not None:
        relaxations.append((relaxations[-1][0].replace_options(max_gains=None), Message()))
    if should_keep_funds(universe, config) and (universe.is_fund & (account.initial_weights > 0)).any():
        relaxations.append((relaxations[-1][0].replace_options(funds="sell"), Message(", with --funds sell")))
    if config.constraints.keep:
        relaxed_config, condition = relaxations[-1]
        relaxations.append((relaxed_config.replace_options(keep=()), condition + Message(", without --keep")))
    for relaxed_config, condition in relaxations:
        relaxed = _rebalance_to_target_risk(universe, relaxed_config, account, monitor)
        if relaxed.is_target_met:
            requirement = Message("selling {percent:.0f}%", percent=np.ceil(100 * relaxed.required_turnover))
            if account.deposit_weight < 0:
                requirement += " beyond the withdrawal"
            if relaxed.required_turnover > config.constraints.turnover:
                requirement += Message(" (--turnover)")
            if account.value and (gains := relaxed.realized_gains):
                requirement += f" and realising gains of {account.format_amount(gains / account.value)}"
                if config.orders.max_gains is not None and gains > config.orders.max_gains:
                    requirement += Message(" (--max-gains)")
            return f"Reaching {target_text} would take " + requirement + condition + "."
    return Message(
        "No turnover reaches {target}: the lowest within the caps is {volatility:.1%}. "
        "It would take moving {cash_percent:.0f}% of that portfolio into cash{alternative}.",
        target=target_text,
        volatility=relaxed.forecast_volatility,
        cash_percent=np.ceil(100 * (1 - config.constraints.target_risk / relaxed.forecast_volatility)),
        alternative=" or a longer list of stocks to buy"
        if config.constraints.only or config.constraints.never
        else "",
    )
