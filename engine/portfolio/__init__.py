"""Portfolio construction, review of the user's holdings, rebalancing and backtesting.

`service` has the entry points. They share four steps:

1. `universe_builder` builds the `universe` of series, its `risk_model` and its `benchmark`. `account_builder` aligns
   the holdings with it, as an `account` with `tax_lots` and `pricing`, after `option_resolution` and `account_names`
   match the options.
2. `constraint_resolution` converts the options to `constraints`, `sale_limits` and a `purchase_limit`, or
   `infeasibility` explains why not.
3. `rebalance` gets target weights from `optimizer`, which calls `gains_search` and `qp_solver`. `rounding` converts
   them to `orders` in whole lots for each account. `manual_orders` replaces this step for the user's own trades.
4. `portfolio_analysis` and `holdings_review` report the result's `exposure`, `scenarios` and past `performance`.

`walk_forward` repeats the first three steps in each of the `backtest_windows`, and reports `backtest_scores` and
`backtest_conclusions`.

Terms: a *weight* is a fraction of the portfolio's value. A *risk share* is a fraction of its forecast variance, while
a number of shares is a *quantity*. A *holdings review* is the risk analysis of the user's holdings with the proposed
trades; it is unrelated to the compliance review queue of `engine.review`. A *household* is several accounts that are
one portfolio for risk. A *trend* is the common return series of one cluster, and has that cluster's label. Its *basket*
is the weighted set of stocks that produces it.
"""

from .account_builder import MIN_COVERAGE, format_coverage
from .backtest_conclusions import select_tested_and_baseline
from .backtest_scores import PORTFOLIO_DISPLAY_NAMES, OutOfSampleScore
from .backtest_windows import BacktestWindow
from .exposure import CorrelatedHoldings, Exposure, HoldingRisk, RiskBreakdown
from .holdings_review import (
    AccountSummary,
    HoldingsReview,
    MultiAccountReview,
    TurnoverStep,
    UnmatchedHolding,
)
from .orders import AccountCashFlow, LotSale, Trade, to_order_options
from .performance import TAIL_PROBABILITY, PerformanceMetrics, WorstPeriod
from .portfolio_analysis import IN_SAMPLE_NOTE, PortfolioAnalysis, RiskProfile, TargetPosition
from .scenarios import SHOCK_RETURN, HistoricalScenario, RiskComparison, ShockScenario
from .service import (
    CurrentHoldings,
    compare_holdings_risk,
    construct_portfolio,
    forecast_covariance,
    load_current_holdings,
    review_accounts,
    review_holdings,
    run_backtest,
    validate_portfolio_config,
)
from .universe_builder import compute_basket_weights
from .walk_forward import WalkForwardResult
