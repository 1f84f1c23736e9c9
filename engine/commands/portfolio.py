"""The `portfolio` command, which builds a new portfolio, or reviews the user's holdings and proposes trades."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from ..analysis import Analysis
from ..dataset import Diagnostic
from ..decomposition import Decomposition
from ..messages import Message
from ..portfolio import (
    IN_SAMPLE_NOTE,
    AccountCashFlow,
    Exposure,
    HistoricalScenario,
    HoldingRisk,
    HoldingsReview,
    LotSale,
    MultiAccountReview,
    PortfolioAnalysis,
    ShockScenario,
    TargetPosition,
    Trade,
    construct_portfolio,
    review_accounts,
    review_holdings,
    validate_portfolio_config,
)
from ..progress import ProgressMonitor
from ..reporting import dataset_summary, validation_summary
from ..reporting.blocks import Heading, Page, Paragraph, TableBlock, build_muted_paragraph
from ..reporting.cluster_tables import serialize_clusters
from ..reporting.download_summary import report_small_universe
from ..reporting.json_schema import to_frame, to_record, to_records
from ..reporting.portfolio import (
    build_account_features_table,
    build_account_orders_table,
    build_accounts_page,
    build_holdings_page,
    build_lots_table,
    build_portfolio_page,
    build_portfolio_tables,
    build_review_tables,
    generate_account_notes,
    has_distinct_lots,
    summarize_accounts,
    summarize_review,
)
from .result import CommandResult, ValueT, convert_table_to_frame


def prepare_command(analysis: Analysis, monitor: ProgressMonitor) -> None:
    validate_portfolio_config(analysis, monitor)


def compute_result(
    analysis: Analysis, monitor: ProgressMonitor
) -> "PortfolioResult | HoldingsReviewResult | MultiAccountResult":
    if analysis.config.portfolio.accounts.is_multi_account:
        return compute_multi_account_result(analysis, monitor)
    return (
        compute_holdings_result(analysis, monitor)
        if analysis.config.portfolio.accounts.holdings
        else compute_portfolio_result(analysis, monitor)
    )


def compute_portfolio_result(analysis: Analysis, monitor: ProgressMonitor) -> "PortfolioResult":
    """Build a new portfolio, ignoring any holdings. The app shows this and the holdings review on separate pages."""
    return PortfolioResult(analysis, construct_portfolio(analysis, analysis.selected_fit, monitor))


def compute_holdings_result(analysis: Analysis, monitor: ProgressMonitor) -> "HoldingsReviewResult":
    return HoldingsReviewResult(analysis, review_holdings(analysis, analysis.selected_fit, monitor))


def compute_multi_account_result(analysis: Analysis, monitor: ProgressMonitor) -> "MultiAccountResult":
    return MultiAccountResult(analysis, review_accounts(analysis, analysis.selected_fit, monitor))


class PortfolioResult(CommandResult[PortfolioAnalysis]):
    default_table = "portfolio"

    def build_page(self) -> Page:
        return _build_result_page(self, build_portfolio_page)

    def to_record(self) -> dict[str, Any]:
        profiles = self.value.profiles
        return {
            **_build_portfolio_record(self),
            "performance": {name: to_record(profile.performance) for name, profile in profiles.items()},
            "stocks": {name: profile.stock_count for name, profile in profiles.items()},
            "caveat": IN_SAMPLE_NOTE,
        }

    def build_export_tables(self) -> list[TableBlock]:
        return build_portfolio_tables(self.analysis, self.fit, self.value)

    def to_frames(self) -> dict[str, pd.DataFrame]:
        return _build_portfolio_frames(self.value)


class HoldingsReviewResult(CommandResult[HoldingsReview]):
    default_table = "trades"

    def get_diagnostics(self) -> tuple[Diagnostic, ...]:
        return (*super().get_diagnostics(), *report_small_universe(self.analysis))

    def build_page(self) -> Page:
        footnote = (
            "The exports and the report add the risk by sector, the past, and the portfolio after the trades."
        )
        return _build_result_page(self, build_holdings_page, build_muted_paragraph(footnote))

    def to_record(self) -> dict[str, Any]:
        review = self.value
        return {
            **_build_portfolio_record(self),
            "conclusion": summarize_review(self.analysis, self.fit, review),
            "holdings": to_records(review.holdings),
            "cash": review.cash_weight,
            "unmatched": to_records(review.unmatched_holdings),
            "unmatched_weight": review.unmatched_weight,
            "forecast_before": review.forecast_volatility_before,
            "by_trend": to_records(review.trend_exposures),
            "trends_not_held": review.absent_trend_labels,
            "by_sector": to_records(review.sector_exposures),
            "effective_sectors": review.effective_sector_count,
            "same_bets": to_records(review.correlated_holdings),
            "shocks": to_records(review.shock_scenarios),
            "turnover": review.turnover,
            "gains": review.realized_gains,
            "steps": to_records(review.turnover_steps),
            "why_no_trades": review.no_trades_reason,
            "target_missed": review.missed_target_message,
            "deposit": review.config.orders.deposit or 0.0,
            "effective_trends": review.breakdown_before.effective_trend_count,
            "own_risk_share": review.breakdown_before.specific_risk_share,
            "effective_trends_after": review.breakdown_after.effective_trend_count,
            "before": to_record(review.profile_before.performance),
            "after": to_record(review.profile.performance),
            "value": review.value_before,
            "gross_value": review.gross_value_before,
            "episodes": to_records(review.historical_scenarios),
            "worst_periods_before": to_records(review.profile_before.worst_periods),
            "coverage": review.coverage,
            "target_met": review.is_target_met,
            "household": to_records(review.cash_flows),
        }

    def build_export_tables(self) -> list[TableBlock]:
        return build_review_tables(self.analysis, self.fit, self.value)

    def to_frames(self) -> dict[str, pd.DataFrame]:
        review = self.value
        by_trend = to_frame(review.trend_exposures, Exposure)
        return _build_portfolio_frames(review) | {
            "holdings": to_frame(review.holdings, HoldingRisk).set_index("item"),
            "by_trend": by_trend.set_index("label"),
            "episodes": to_frame(review.historical_scenarios, HistoricalScenario),
            "shocks": to_frame(review.shock_scenarios, ShockScenario),
            "lots": _build_lots_frame(review.trades),
            "household": to_frame(review.cash_flows, AccountCashFlow).set_index("account"),
        }


class MultiAccountResult(CommandResult[MultiAccountReview]):
    default_table = "trades"

    def get_diagnostics(self) -> tuple[Diagnostic, ...]:
        return (*super().get_diagnostics(), *report_small_universe(self.analysis))

    def build_page(self) -> Page:
        return _build_result_page(self, build_accounts_page)

    def to_record(self) -> dict[str, Any]:
        accounts, failures = self.value.accounts, self.value.failures
        return {
            "verdict": self.validation_level,
            "groups": serialize_clusters(self.analysis, self.fit),
            "conclusion": summarize_accounts(self.value),
            "accounts": [
                {
                    "account": account.name,
                    "value": account.value,
                    "currency": account.currency,
                    "forecast_before": account.forecast_volatility_before,
                    "largest_trend": account.largest_trend_label,
                    "largest_trend_share": account.largest_trend_risk_share,
                    "worst_episode": account.worst_scenario_return,
                    "forecast_volatility": account.forecast_volatility,
                    "gains": account.realized_gains,
                    "trades": to_records(account.trades),
                    "effective_trends": account.breakdown.effective_trend_count,
                    "own_risk_share": account.breakdown.specific_risk_share,
                    "by_trend": to_records(account.breakdown.trend_exposures),
                    "warnings": dataset_summary.list_warning_messages(account.warnings),
                    "coverage": account.coverage,
                    "rank": rank if account.is_covered else None,
                    "missing_rates": account.unconverted_currencies,
                }
                for rank, account in enumerate(accounts, 1)
            ],
            "failed": [{"account": name, "reason": reason} for name, reason in failures.items()],
            "warnings": [
                Message("{name} is left out. {reason}", name=name, reason=reason)
                for name, reason in failures.items()
            ],
            "notes": list(generate_account_notes(self.value)),
        }

    def build_export_tables(self) -> list[TableBlock]:
        return [
            build_account_orders_table(self.analysis, self.fit, self.value),
            build_account_features_table(self.analysis, self.fit, self.value),
            *([build_lots_table(self._trades)] if has_distinct_lots(self._trades) else []),
        ]

    def to_frames(self) -> dict[str, pd.DataFrame]:
        trades = to_frame(self._trades, Trade)
        trades.insert(0, "account", trades.pop("account"))
        return {
            "accounts": convert_table_to_frame(
                build_account_features_table(self.analysis, self.fit, self.value)
            ).set_index("account"),
            "trades": trades,
            "lots": _build_lots_frame(self._trades),
        }

    @property
    def _trades(self) -> list[Trade]:
        return [trade for account in self.value.accounts for trade in account.trades]


def _build_lots_frame(trades: Sequence[Trade]) -> pd.DataFrame:
    lots = to_frame((lot for trade in trades for lot in trade.lots), LotSale)
    lots.insert(0, "account", [trade.account for trade in trades for _ in trade.lots])
    lots.insert(1, "item", [trade.item for trade in trades for _ in trade.lots])
    return lots


def _build_portfolio_frames(portfolio: PortfolioAnalysis) -> dict[str, pd.DataFrame]:
    positions = to_frame(portfolio.positions, TargetPosition)
    return {"positions": positions.set_index("item"), "trades": to_frame(portfolio.trades, Trade)}


def _build_result_page(
    result: CommandResult[ValueT],
    page_builder: Callable[[Analysis, Decomposition, ValueT], Page],
    *footnotes: Paragraph,
) -> Page:
    """Return the page, followed by the clusters' validation level. Above the orders, it would seem to rate them."""
    return [
        *page_builder(result.analysis, result.fit, result.value),
        *footnotes,
        Heading("The groups behind these figures"),
        validation_summary.build_validation_summary(result.analysis, result.fit),
    ]


def _build_portfolio_record(result: PortfolioResult | HoldingsReviewResult) -> dict[str, Any]:
    portfolio = result.value
    return {
        "verdict": result.validation_level,
        "groups": serialize_clusters(result.analysis, result.fit),
        "goal": portfolio.config.objective.goal,
        "rule": portfolio.rule_description,
        "max_weight": portfolio.max_weight,
        "max_group": portfolio.max_group,
        "positions": to_records(portfolio.positions),
        "benchmark": portfolio.benchmark_name,
        "currency": portfolio.currency,
        **to_record(portfolio.profile),
        "expected_shortfall": portfolio.profile.performance.expected_shortfall,
        "worst_periods": to_records(portfolio.profile.worst_periods),
        "forecasts": {name: to_record(profile) for name, profile in portfolio.profiles.items()},
        "trades": to_records(portfolio.trades),
        "cash_left": portfolio.remaining_cash,
        "notes": portfolio.notes,
        "warnings": dataset_summary.list_warning_messages(portfolio.warnings),
        "missing_rates": portfolio.unconverted_currencies,
    }
