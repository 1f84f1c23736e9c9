"""The investable universe: the series, their clusters and risk model, and which of them may be bought.

A *trend* is the common return series of one cluster, and its *basket* is the weighted set of stocks that produces it.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np

from ..cache import cached_property
from ..clustering import MIN_FUND_R_SQUARED, FactorLoadings
from ..config import PortfolioConfig
from ..dataset import Dataset
from ..errors import TrendtuiError
from ..io import Holdings, find_dominant_currency, get_instruments
from ..messages import Message
from ..preprocessing import Panel, normalize_rows
from ..progress import NULL_MONITOR, ProgressMonitor
from .benchmark import find_broad_index
from .risk_model import STOCKS_PER_BLOCK, RiskModel, SampleRisk, estimate_sample_risk, fit_risk_model

EQUAL_WEIGHT_BENCHMARK = "every stock equally"
# If the user holds more than this fraction of the series, their equally weighted portfolio is not the market.
MAX_HELD_MARKET_FRACTION = 0.5
SHARE_CLASS_CORRELATION = 0.97  # above this, two series are share classes or listings of one company
# An inverse fund's correlation with some cluster is below this. Long bonds reach only −0.7, even in a crisis.
INVERSE_FUND_CORRELATION = -0.8
INVERSE_FUND_PATTERN = re.compile(r"(?i)\b(inverse|ultrashort|bear)\b|proshares (ultrapro )?short")
# A Treasury bill fund's volatility is below both this value and this fraction of the median volatility.
MAX_BILL_VOLATILITY, MAX_BILL_VOLATILITY_RATIO = 0.02, 0.25
# An index fund's fraction of variance unexplained by the market is below this multiple of the lower quartile.
# Among the S&P 500's stocks, in windows of one to ten years, the lowest multiple is 0.53.
MAX_INDEX_FUND_RESIDUAL_RATIO = 0.5
# Bonds and gold have a market correlation below the first value. The test applies if the median exceeds the second.
MAX_NON_EQUITY_CORRELATION, MIN_MEDIAN_MARKET_CORRELATION = 0.15, 0.3

# The reasons for excluding a series from purchases. They are the keys of `Universe.exclusion_masks`.
REASON_NOT_TRADABLE = "an index, a future or an exchange rate is no security"
REASON_STALE_PRICES = "stale or smoothed prices hide their risk"
REASON_INCOMPLETE_HISTORY = "their prices do not cover the dates analysed"
REASON_OUTSIDE_FILTER = "they do not match the filter"
REASON_EXCLUDED = "they are excluded"
REASON_INVERSE_FUND = "an inverse fund only undoes other holdings"
REASON_BILL_FUND = "they barely move, and only park the money"
# Naming a series in --only overrides these reasons.
OVERRIDABLE_REASONS = (REASON_INCOMPLETE_HISTORY, REASON_INVERSE_FUND, REASON_BILL_FUND)


@dataclass(frozen=True, eq=False)
class Drawdown:
    """One of the default benchmark's deepest drawdowns, from peak to trough."""

    start: date
    end: date
    returns: np.ndarray  # of each series
    is_imputed: np.ndarray  # whether a series has missing returns here, which are imputed from the trends


@dataclass(frozen=True, eq=False)
class Universe:
    """The series available to a portfolio. Arrays and weights are in the order of `panel.items`."""

    panel: Panel  # converted to the reporting currency, where the data has exchange rates
    labels: np.ndarray  # each series' cluster; -1 if unclustered
    risk_model: RiskModel
    cluster_correlation: np.ndarray  # each series' correlation with its cluster's mean; NaN if unclustered
    summed_returns: np.ndarray  # per period, over all series; speeds up `compute_portfolio_returns`
    is_fund: np.ndarray
    exclusion_masks: dict[str, np.ndarray]  # masks of the series that may not be bought, by reason
    is_eligible: np.ndarray  # the members of the equally weighted portfolio
    is_buyable: np.ndarray
    benchmark_weights: np.ndarray
    benchmark_item: str | None = None  # --benchmark or a broad index; None for the equally weighted series
    # False if the benchmark is mostly the user's holdings, equally weighted.
    has_market_benchmark: bool = True
    baskets: np.ndarray | None = None  # weights, as trends × series
    factor_loadings: FactorLoadings | None = None
    # The remaining fields keep their defaults in a backtest window.
    sectors: Sequence[str] | None = None
    drawdowns: tuple[Drawdown, ...] = ()
    imputed_periods: dict[str, str] = field(default_factory=dict)  # describes the imputed dates, by item
    notes: tuple[str, ...] = ()

    @property
    def equal_weights(self) -> np.ndarray:
        return self.is_eligible / self.is_eligible.sum()

    @property
    def benchmark_name(self) -> str:
        if self.has_market_benchmark:
            return self.benchmark_item or EQUAL_WEIGHT_BENCHMARK
        return f"the {self.is_eligible.sum():,} series in the data, equally weighted"

    @cached_property
    def benchmark_returns(self) -> np.ndarray:
        return self.compute_portfolio_returns(self.benchmark_weights)

    def replace_labels(self, labels: np.ndarray) -> "Universe":
        """Return a copy with the risk model refitted to `labels`."""
        risk_model = fit_risk_model(self.risk_model.sample_risk, labels)
        cluster_correlation = _compute_cluster_correlation(self.panel, labels)
        return replace(self, labels=labels, risk_model=risk_model, cluster_correlation=cluster_correlation)

    def attach_trends(self, baskets: np.ndarray, factor_loadings: FactorLoadings) -> "Universe":
        """Return a copy with the trends, in which a series that they explain almost entirely is marked as a fund.

        A share class of a basket's stock is not marked.
        """
        is_fund = factor_loadings.r_squared >= MIN_FUND_R_SQUARED
        scaled_returns = self.risk_model.sample_risk.scaled_returns
        fund_indices, basket_indices = np.flatnonzero(is_fund), np.flatnonzero(baskets.any(axis=0))
        correlations = scaled_returns[fund_indices] @ scaled_returns[basket_indices].T
        is_share_class = (correlations > SHARE_CLASS_CORRELATION) & (fund_indices[:, None] != basket_indices)
        is_fund[fund_indices[is_share_class.any(axis=1)]] = False
        return replace(self, baskets=baskets, factor_loadings=factor_loadings, is_fund=self.is_fund | is_fund)

    def apply_config(self, config: PortfolioConfig, holdings: Holdings | None = None) -> "Universe":
        """Return a copy with --benchmark, --only and --never applied, and the funds in `holdings` marked."""
        is_benchmark = self.build_item_mask([config.objective.benchmark or ""])
        if config.objective.benchmark and not is_benchmark.any():
            raise TrendtuiError(
                Message(
                    "The benchmark {benchmark} is not among the series analysed from {start} to {end}. "
                    "Choose dates that it covers with --from and --to, and do not --exclude it.",
                    benchmark=config.objective.benchmark,
                    start=self.panel.dates[0],
                    end=self.panel.dates[-1],
                )
            )
        fund_items = (
            [item for item, instrument in holdings.instruments.items() if instrument.is_fund]
            if holdings
            else []
        )
        is_allowlisted = self.build_item_mask(config.constraints.only)
        exclusion_masks = self.exclusion_masks | {
            reason: self.exclusion_masks[reason] & ~is_allowlisted for reason in OVERRIDABLE_REASONS
        }
        benchmark_item = config.objective.benchmark or self.benchmark_item
        # The default benchmark may be bought like any fund, except to track itself.
        is_denied = self.build_item_mask(
            [
                *config.constraints.never,
                *([benchmark_item] if benchmark_item and config.objective.goal == "track" else []),
            ]
        )
        is_buyable = ~np.any([*exclusion_masks.values(), is_benchmark, is_denied], axis=0)
        is_held = self.build_item_mask(holdings.weights if holdings else ())
        return replace(
            self,
            is_fund=self.is_fund | self.build_item_mask(fund_items),
            exclusion_masks=exclusion_masks,
            is_eligible=self.is_eligible & ~is_benchmark,
            is_buyable=is_buyable & is_allowlisted if config.constraints.only else is_buyable,
            benchmark_weights=is_benchmark.astype(float)
            if config.objective.benchmark
            else self.benchmark_weights,
            benchmark_item=benchmark_item,
            has_market_benchmark=bool(
                benchmark_item or is_held[self.is_eligible].mean() <= MAX_HELD_MARKET_FRACTION
            ),
        )

    def build_item_mask(self, items: Collection[str]) -> np.ndarray:
        """Return a mask of the series that are in `items`."""
        item_set = set(items)
        return np.array([item in item_set for item in self.panel.items])

    def select_items(self, mask: np.ndarray) -> list[str]:
        return [self.panel.items[index] for index in np.flatnonzero(mask)]

    def compute_returns(self, indices: np.ndarray) -> np.ndarray:
        """Return the simple returns of the series at `indices`, as series × periods."""
        return _compute_simple_returns(self.panel, indices)

    def compute_portfolio_returns(self, weights: np.ndarray) -> np.ndarray:
        """Return the historical returns of a portfolio that is rebalanced to `weights` every period."""
        # Only the stocks whose weight differs from the median are read, which makes equal weights fast.
        median_weight = np.median(weights)
        return median_weight * self.summed_returns + _compute_weighted_returns(
            self.panel, weights - median_weight
        )


def create_universe(
    panel: Panel,
    labels: np.ndarray,
    dataset: Dataset | None = None,
    *,
    sample_risk: SampleRisk | None = None,
    is_incomplete: np.ndarray | None = None,
    monitor: ProgressMonitor = NULL_MONITOR,
) -> Universe:
    """Fit the risk model, and detect funds, excluded series and the default benchmark.

    Without `dataset`, every instrument is a stock. `is_incomplete` masks the series whose prices do not cover the
    analyzed dates.
    """
    sample_risk = sample_risk or estimate_sample_risk(panel, monitor=monitor)
    empty_mask = np.zeros(len(labels), dtype=bool)
    is_fund, is_untradable, is_named_inverse = empty_mask, empty_mask, empty_mask
    is_incomplete = empty_mask if is_incomplete is None else is_incomplete
    benchmark_index = None
    if dataset:
        instruments_by_item = get_instruments(dataset)
        instruments = [instruments_by_item[item] for item in panel.items]
        is_fund = np.array([instrument.is_fund for instrument in instruments])
        # If no series is tradable, all are indexes, and they are treated as proxies for their funds.
        if any(instrument.is_tradable for instrument in instruments):
            is_untradable = np.array([not instrument.is_tradable for instrument in instruments])
        if dataset.name_column:
            names = dataset.text_data[dataset.name_column].loc[list(panel.items)]
            is_named_inverse = is_fund & np.array([bool(INVERSE_FUND_PATTERN.search(name)) for name in names])
        # A series with a sector is a company. A foreign currency implies other trading hours, which lower correlations.
        dominant_currency = find_dominant_currency(instrument.currency for instrument in instruments)
        may_be_fund = np.array(
            [
                instrument.kind == "stock" and instrument.currency == dominant_currency
                for instrument in instruments
            ]
        )
        if dataset.sector_column:
            may_be_fund &= dataset.text_data[dataset.sector_column].loc[list(panel.items)].to_numpy() == ""
        is_fund |= may_be_fund & _detect_funds(sample_risk, labels)
        benchmark_index = find_broad_index(
            panel.items,
            [instrument.name for instrument in instruments],
            sample_risk,
            ~is_fund & np.array([instrument.kind == "stock" for instrument in instruments]),
            is_incomplete,
        )
    volatility = sample_risk.volatility
    exclusion_masks = {
        REASON_NOT_TRADABLE: is_untradable,
        REASON_INCOMPLETE_HISTORY: is_incomplete,
        REASON_INVERSE_FUND: is_named_inverse
        | _detect_inverse_funds(sample_risk, np.where(is_untradable, -1, labels)),
        REASON_BILL_FUND: volatility
        < min(MAX_BILL_VOLATILITY, MAX_BILL_VOLATILITY_RATIO * np.median(volatility)),
    }
    is_eligible = ~np.any(list(exclusion_masks.values()), axis=0)
    is_eligible = is_eligible if is_eligible.sum() > 1 else ~empty_mask
    return Universe(
        panel=panel,
        labels=labels,
        risk_model=fit_risk_model(sample_risk, labels),
        cluster_correlation=_compute_cluster_correlation(panel, labels),
        summed_returns=_compute_weighted_returns(panel, np.ones(len(labels))),
        is_fund=is_fund,
        exclusion_masks=exclusion_masks | {REASON_STALE_PRICES: sample_risk.is_stale},
        is_eligible=is_eligible,
        is_buyable=is_eligible & ~sample_risk.is_stale,
        benchmark_weights=is_eligible / is_eligible.sum()
        if benchmark_index is None
        else 1.0 * (np.arange(len(labels)) == benchmark_index),
        benchmark_item=None if benchmark_index is None else panel.items[benchmark_index],
    )


def _compute_simple_returns(panel: Panel, indices: np.ndarray) -> np.ndarray:
    return np.expm1(np.diff(panel.log_prices[indices], axis=1))


def _compute_weighted_returns(panel: Panel, weights: np.ndarray) -> np.ndarray:
    position_indices, returns = np.flatnonzero(weights), np.zeros(len(panel.dates) - 1)
    for block_start in range(0, len(position_indices), STOCKS_PER_BLOCK):
        indices = position_indices[block_start : block_start + STOCKS_PER_BLOCK]
        returns += weights[indices] @ _compute_simple_returns(panel, indices)
    return returns


def _compute_cluster_correlation(panel: Panel, labels: np.ndarray) -> np.ndarray:
    correlations = np.full(len(labels), np.nan)
    for label in np.unique(labels[labels >= 0]):
        member_indices = np.flatnonzero(labels == label)
        normalized_returns = normalize_rows(_compute_simple_returns(panel, member_indices))
        correlations[member_indices] = (
            normalized_returns @ normalize_rows(normalized_returns.mean(axis=0, keepdims=True))[0]
        )
    return correlations


def _detect_funds(sample_risk: SampleRisk, labels: np.ndarray) -> np.ndarray:
    """Return a mask of the series that behave like index funds, or like bonds: of low volatility and uncorrelated."""
    correlations = (
        sample_risk.scaled_returns @ normalize_rows(sample_risk.scaled_returns.mean(axis=0, keepdims=True))[0]
    )
    residual_ratio = 1 - correlations.clip(0) ** 2
    is_index_fund = residual_ratio < MAX_INDEX_FUND_RESIDUAL_RATIO * np.quantile(residual_ratio, 0.25)
    has_low_volatility = (sample_risk.volatility < np.median(sample_risk.volatility)) & ~sample_risk.is_stale
    # A cluster of utilities can have a correlation near 0, so a clustered series needs a negative one.
    is_uncorrelated = correlations < np.where(labels < 0, MAX_NON_EQUITY_CORRELATION, 0)
    return is_index_fund | (
        has_low_volatility & is_uncorrelated & (np.median(correlations) > MIN_MEDIAN_MARKET_CORRELATION)
    )


def _detect_inverse_funds(sample_risk: SampleRisk, labels: np.ndarray) -> np.ndarray:
    """Return a mask of the series that move against the market, or against a cluster that moves with the market."""
    scaled_returns = sample_risk.scaled_returns
    is_member = labels == np.unique(labels[labels >= 0])[:, None]
    mean_returns = normalize_rows(np.vstack([scaled_returns.mean(axis=0), is_member @ scaled_returns]))
    correlations = scaled_returns @ mean_returns[mean_returns @ mean_returns[0] >= 0].T
    return correlations.min(axis=1) < INVERSE_FUND_CORRELATION


def encode_sectors(sectors: Sequence[str] | None) -> np.ndarray | None:
    """Return `sectors` as labels in alphabetical order, with -1 for a blank, or None for fewer than two sectors."""
    names = [] if sectors is None else list(sectors)
    labels_by_name = {name: label for label, name in enumerate(sorted(set(names) - {""}))}
    return np.array([labels_by_name.get(name, -1) for name in names]) if len(labels_by_name) > 1 else None
