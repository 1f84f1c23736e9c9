"""Decomposition of forecast risk by holding, trend and sector, and detection of highly correlated holdings.

A *trend* is the common return series of one cluster. It has that cluster's label. A holding's *membership weights* are
its fractions in each trend, and a *risk share* is a fraction of the portfolio's forecast variance.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from ..io import Holdings
from .performance import divide_or_zero
from .universe import Universe, encode_sectors

# Holdings with at least this mean correlation form a set. Two banks have about 0.8, and two random stocks 0.3.
MIN_HOLDINGS_CORRELATION = 0.65
MAX_CORRELATED_SETS = 3  # the number of sets reported
MAX_COMPARED_HOLDINGS = 300  # only the holdings with the largest risk shares are compared


@dataclass(frozen=True)
class HoldingRisk:
    """One holding's weight, share of the portfolio's variance, and trend membership."""

    item: str
    label: int
    sector: str  # "" where unknown
    weight: float
    risk_share: float
    membership_weights: tuple[float, ...]  # indexed by trend label; all 0 if it follows no trend
    explained_variance_ratio: float  # the fraction of its variance that the trends explain
    is_fund: bool


@dataclass(frozen=True)
class Exposure:
    """The portfolio's exposure to one trend or sector."""

    label: int  # the trend's label, or the sector's index in alphabetical order (-1 for no sector)
    name: str  # the sector; "" for a trend
    holding_count: int  # holdings assigned to this cluster or sector
    weight: float  # net of short positions; for a trend, allocated by membership weights
    risk_share: float


@dataclass(frozen=True)
class RiskBreakdown:
    """A portfolio's forecast risk, decomposed by holding and by trend."""

    volatility: float  # forecast, annualized
    holdings: tuple[HoldingRisk, ...]  # in descending order of risk share
    trend_exposures: tuple[Exposure, ...]  # in descending order of risk share
    specific_risk_share: float = 0.0  # explained by no trend; it sums to 1 with the trends' risk shares
    effective_trend_count: float = 0.0  # the number of equally weighted trends with the same concentration

    @property
    def risk_by_item(self) -> dict[str, float]:
        return {holding.item: holding.risk_share for holding in self.holdings}

    @property
    def risk_by_trend(self) -> dict[int, float]:
        return {exposure.label: exposure.risk_share for exposure in self.trend_exposures}


@dataclass(frozen=True)
class CorrelatedHoldings:
    """A set of highly correlated holdings."""

    items: tuple[str, ...]  # in descending order of risk share
    correlation: float  # the mean pairwise forecast correlation
    weight: float
    risk_share: float


def compute_asset_allocation(universe: Universe, holdings: Holdings) -> dict[str, float]:
    """Return the net weight of "stocks", "funds" and "cash", and of "bonds" and "other" if any are held.

    A holding that the data lacks is "other" unless its file identifies it.
    """
    fund_items = set(universe.select_items(universe.is_fund))
    amounts = dict.fromkeys(("stocks", "funds", "bonds", "other", "cash"), 0.0)
    for position in (position for position in holdings.positions if position.is_sized):
        instrument = position.instrument
        if instrument.is_fund or position.item in fund_items:
            amounts["funds"] += position.value
        elif instrument.kind == "bond":
            amounts["bonds"] += position.value
        elif instrument.kind == "stock" and (position.item or instrument.is_kind_stated):
            amounts["stocks"] += position.value
        else:
            amounts["other"] += position.value
    amounts["cash"] = sum(holdings.cash_by_account.values())
    return {
        asset_class: amount / holdings.gross_amount
        for asset_class, amount in amounts.items()
        if amount or asset_class not in ("bonds", "other")
    }


def compute_risk_breakdown(universe: Universe, weights: np.ndarray) -> RiskBreakdown:
    """Split each holding's variance share into specific risk and trend risk, allocated by its membership weights."""
    assert universe.factor_loadings
    risk_model = universe.risk_model
    labels = universe.labels
    volatility = universe.risk_model.predict_volatility(weights)
    risk_shares, position_indices = risk_model.compute_risk_shares(weights), np.flatnonzero(weights)
    position_indices = position_indices[np.argsort(-risk_shares[position_indices], kind="stable")]
    memberships = universe.factor_loadings.membership_weights[position_indices]
    r_squared = universe.factor_loadings.r_squared[position_indices]
    specific_variance = (weights * risk_model.sample_risk.volatility)[position_indices] ** 2 * (1 - r_squared)
    specific_risk_shares = divide_or_zero(specific_variance, np.array(volatility**2))
    trend_risk_shares = (risk_shares[position_indices] - specific_risk_shares) @ memberships
    trend_weights = weights[position_indices] @ memberships
    holding_counts = np.bincount(labels[position_indices] + 1, minlength=memberships.shape[1] + 1)[1:]
    trend_exposures = [
        Exposure(
            label,
            "",
            int(holding_counts[label]),
            float(trend_weights[label]),
            float(trend_risk_shares[label]),
        )
        for label in np.flatnonzero(memberships.any(axis=0)).tolist()
    ]
    holdings = tuple(
        HoldingRisk(
            item=universe.panel.items[index],
            label=int(labels[index]),
            sector=universe.sectors[index] if universe.sectors else "",
            weight=float(weights[index]),
            risk_share=float(risk_shares[index]),
            membership_weights=tuple(membership),
            explained_variance_ratio=explained_ratio,
            is_fund=bool(universe.is_fund[index]),
        )
        for index, membership, explained_ratio in zip(
            position_indices.tolist(), memberships.tolist(), r_squared.tolist(), strict=True
        )
    )
    return RiskBreakdown(
        volatility=volatility,
        holdings=holdings,
        trend_exposures=_sort_by_risk_share(trend_exposures),
        specific_risk_share=float(risk_shares.sum() - trend_risk_shares.sum()),
        effective_trend_count=_compute_effective_count(np.abs(weights[position_indices]) @ memberships),
    )


def compute_sector_exposures(
    universe: Universe, weights: np.ndarray
) -> tuple[tuple[Exposure, ...], float | None]:
    """Return the exposure to each sector and the effective number of sectors, which is None without sectors."""
    if universe.sectors is None or (labels := encode_sectors(universe.sectors)) is None:
        return (), None
    risk_shares, exposures = universe.risk_model.compute_risk_shares(weights), []
    for label in np.unique(labels[weights != 0]).tolist():
        indices = np.flatnonzero((labels == label) & (weights != 0))
        name = universe.sectors[indices[0]]
        exposures.append(
            Exposure(
                label, name, len(indices), float(weights[indices].sum()), float(risk_shares[indices].sum())
            )
        )
    return _sort_by_risk_share(exposures), _compute_effective_count(
        np.bincount(labels + 1, np.abs(weights))[1:]
    )


def find_correlated_holdings(universe: Universe, weights: np.ndarray) -> tuple[CorrelatedHoldings, ...]:
    """Cluster the long positions by average linkage on forecast correlations, and return the riskiest sets.

    A broad fund correlates with every stock and would link unrelated ones, so funds are clustered only with funds.
    """
    risk_shares, long_indices = universe.risk_model.compute_risk_shares(weights), np.flatnonzero(weights > 0)
    indices = long_indices[np.argsort(-risk_shares[long_indices], kind="stable")][:MAX_COMPARED_HOLDINGS]
    if len(indices) < 2:
        return ()
    correlations = universe.risk_model.compute_correlations(indices)
    distances = 1 - correlations * (universe.is_fund[indices] == universe.is_fund[indices, None])
    linkage = scipy.cluster.hierarchy.average(distances[np.triu_indices(len(indices), 1)].clip(0))
    clusters = scipy.cluster.hierarchy.fcluster(linkage, 1 - MIN_HOLDINGS_CORRELATION, "distance")
    correlated_sets = []
    for cluster in np.flatnonzero(np.bincount(clusters) > 1):
        subset = np.flatnonzero(clusters == cluster)
        pair_correlations = correlations[np.ix_(subset, subset)][np.triu_indices(len(subset), 1)]
        member_indices = indices[subset]
        items = tuple(universe.panel.items[index] for index in member_indices)
        weight, risk_share = float(weights[member_indices].sum()), float(risk_shares[member_indices].sum())
        correlated_sets.append(CorrelatedHoldings(items, float(pair_correlations.mean()), weight, risk_share))
    return tuple(
        sorted(correlated_sets, key=lambda correlated_set: -correlated_set.risk_share)[:MAX_CORRELATED_SETS]
    )


def _sort_by_risk_share(exposures: list[Exposure]) -> tuple[Exposure, ...]:
    return tuple(sorted(exposures, key=lambda exposure: -exposure.risk_share))


def _compute_effective_count(sizes: np.ndarray) -> float:
    """Return the inverse Herfindahl index of `sizes`."""
    return float(sizes.sum() ** 2 / (sizes @ sizes)) if sizes.any() else 0.0
