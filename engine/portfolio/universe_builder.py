"""Construction of the `Universe` of an analysis: prices extended to the latest date, imputed, and in one currency.

The clusters may have been fitted on a date range that ends early or omits recent listings. A portfolio may hold any
series that still trades, so missing returns are imputed from the series' loadings on the trends.

A *trend* is the common return series of one cluster, and its *basket* is the weighted set of stocks that produces it.
`member_indices` has each series' index among the clustered series, or -1 if it was not clustered.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ..analysis import Analysis
from ..clustering import MIN_RETURN_COUNT, FactorLoadings, TrendModel, build_trend_model
from ..dataset import Dataset
from ..decomposition import Decomposition
from ..errors import TrendtuiError
from ..io import Holdings, find_exchange_rate, get_instruments
from ..messages import Message
from ..preprocessing import Panel, PreprocessedData, build_unbalanced_panel
from ..progress import NULL_MONITOR, ProgressMonitor
from .drawdowns import find_drawdowns
from .performance import divide_or_zero
from .risk_model import estimate_sample_risk, winsorize_doubtful_jumps
from .universe import REASON_EXCLUDED, REASON_OUTSIDE_FILTER, Universe, create_universe

# An analysis that ends within this many days, or one row, of the end of the data is not extended.
MAX_ANALYSIS_LAG_DAYS = 7
DELISTING_THRESHOLD_DAYS = 31  # a series without a price for longer than this is treated as delisted
# The history extends back before the analysis to the first date on which this fraction of the series was listed.
MIN_PERFORMANCE_COVERAGE = 3 / 4  # for historical metrics, so that one recent listing does not shorten them
MIN_DRAWDOWN_COVERAGE = 1 / 3  # for market drawdowns, so that a few old stocks do not represent the market


def get_full_panel(preprocessed: PreprocessedData, monitor: ProgressMonitor = NULL_MONITOR) -> Panel:
    """Return the panel of every series on every date up to --to, with NaN for missing prices. It is cached."""
    panel, dataset = preprocessed.panel, preprocessed.dataset
    assert panel and dataset.series is not None
    first_date, last_date = dataset.series.index[[0, -1]]
    if panel.items == dataset.items and panel.dates[0] <= first_date and panel.dates[-1] >= last_date:
        return panel
    return preprocessed.cache.get_or_compute(
        _build_full_panel, partial(_build_full_panel, preprocessed, dataset, monitor)
    )


def _build_full_panel(preprocessed: PreprocessedData, dataset: Dataset, monitor: ProgressMonitor) -> Panel:
    panel, settings = preprocessed.panel, preprocessed.settings
    assert panel
    full_panel = build_unbalanced_panel(
        dataset, None, settings.end, repair=settings.is_repair_enabled, monitor=monitor
    )
    if not np.isin(panel.dates[1:], full_panel.dates).all():  # --from selected a range with another frequency
        full_panel = build_unbalanced_panel(
            dataset, settings.start, settings.end, repair=settings.is_repair_enabled, monitor=monitor
        )
    return full_panel


def get_universe(
    analysis: Analysis,
    fit: Decomposition,
    currency: str,
    holdings: Holdings | None = None,
    monitor: ProgressMonitor = NULL_MONITOR,
) -> Universe:
    """Return the universe for the clustering `fit`, in `currency`.

    It includes the series of `holdings` that --exclude removed from the clustering, because their risk remains. It
    depends on no portfolio option, so it is cached and all forecasts share one risk model.
    """
    preprocessed = analysis.preprocessed
    restored_items = frozenset(holdings.weights if holdings else ()).intersection(analysis.dataset.items)
    restored_items = restored_items.difference(preprocessed.dataset.items)
    instruments = get_instruments(analysis.dataset if restored_items else preprocessed.dataset).values()
    if all(instrument.currency in ("", currency) for instrument in instruments):
        currency = ""
    return preprocessed.cache.get_or_compute(
        (_build_universe, fit, currency, restored_items),
        partial(_build_universe, analysis, fit, currency, restored_items, monitor),
    )


def _restore_series(analysis: Analysis, items: frozenset[str]) -> Dataset:
    """Return the dataset of `analysis` with the series that are not excluded, and those in `items`."""
    dataset = analysis.dataset
    assert dataset.series is not None
    is_included = dataset.series.columns.isin([*analysis.preprocessed.dataset.items, *items])
    return replace(
        dataset,
        series=dataset.series.loc[:, is_included],
        volume=None if dataset.volume is None else dataset.volume.loc[:, is_included],
        numeric_data=dataset.numeric_data[is_included],
        text_data=dataset.text_data[is_included],
    )


def _build_universe(
    analysis: Analysis,
    fit: Decomposition,
    currency: str,
    restored_items: frozenset[str],
    monitor: ProgressMonitor,
) -> Universe:
    preprocessed = analysis.preprocessed
    assert preprocessed.panel
    analysis_panel = preprocessed.panel
    dataset = _restore_series(analysis, restored_items) if restored_items else preprocessed.dataset
    full_panel, analysis_start = _extend_to_latest_date(preprocessed, dataset, monitor)
    # A series that was not analyzed has index -1.
    member_indices = pd.Index(analysis_panel.items).get_indexer(full_panel.items)
    returns = full_panel.returns
    is_missing = np.isnan(returns)
    is_incomplete = is_missing[:, analysis_start:].any(axis=1) | (member_indices < 0)
    if np.sum(~is_incomplete) < 2:
        raise TrendtuiError(
            Message(
                "The stocks analysed, from {start} to {end}, no longer trade on {latest_date}. Choose later dates "
                "with --from, or give --to {end} for a portfolio as of that date.",
                start=analysis_panel.dates[0],
                end=analysis_panel.dates[-1],
                latest_date=full_panel.dates[-1],
            )
        )

    # Select the first period for the drawdowns, and for the risk model and historical metrics.
    coverage = 1 - is_missing[~is_incomplete].mean(axis=0)
    drawdown_start = int(np.argmax(coverage >= MIN_DRAWDOWN_COVERAGE))
    risk_start = (
        analysis_start
        if preprocessed.settings.start
        else int(np.argmax(coverage >= MIN_PERFORMANCE_COVERAGE))
    )

    # Impute missing returns from the trends.
    model = build_trend_model(preprocessed, fit, monitor)
    baskets = compute_basket_weights(model, member_indices, returns[:, analysis_start:])
    factor_loadings = _extend_factor_loadings(
        model, member_indices, returns[:, analysis_start:], len(analysis_panel.dates) - 1, baskets
    )
    performance_panel = risk_panel = full_panel
    if full_panel is not analysis_panel:
        gap_indices = np.flatnonzero(is_missing.any(axis=1))

        def predict_gap_returns(all_returns: np.ndarray) -> np.ndarray:
            trend_returns = compute_trend_returns(baskets, all_returns)
            betas = compute_trend_betas(
                all_returns[gap_indices, analysis_start:],
                factor_loadings.loadings[gap_indices],
                trend_returns[:, analysis_start:],
            )
            return betas @ trend_returns

        # Doubtful jumps are winsorized first, because the imputation would repeat them on other dates.
        winsorized_panel = winsorize_doubtful_jumps(full_panel)
        risk_returns = winsorized_panel.returns
        risk_returns[gap_indices, risk_start:] = _impute_with_residuals(
            risk_returns[gap_indices, risk_start:], predict_gap_returns(risk_returns)[:, risk_start:]
        )
        risk_panel = _build_panel(winsorized_panel, risk_start, risk_returns[:, risk_start:])
        returns[gap_indices] = np.where(
            is_missing[gap_indices], predict_gap_returns(returns), returns[gap_indices]
        )
        performance_panel = _build_panel(full_panel, risk_start, returns[:, risk_start:])

    # Convert to the reporting currency.
    log_rates, sample_risk = (
        compute_log_exchange_rates(dataset, full_panel.items, full_panel.dates, currency),
        None,
    )
    if log_rates is not None:
        returns += np.diff(log_rates)
        performance_panel = _build_panel(full_panel, risk_start, returns[:, risk_start:])
    if performance_panel is not analysis_panel:
        sample_risk = estimate_sample_risk(
            risk_panel, None if log_rates is None else log_rates[:, risk_start:], monitor
        )

    labels = np.where(member_indices >= 0, fit.labels[member_indices], factor_loadings.labels)
    universe = create_universe(
        performance_panel,
        labels,
        dataset,
        sample_risk=sample_risk,
        is_incomplete=is_incomplete,
        monitor=monitor,
    )
    sectors = (
        dataset.sector_column
        and dataset.text_data[dataset.sector_column].loc[list(full_panel.items)].tolist()
    )
    is_outside_filter = universe.build_item_mask(preprocessed.unfiltered_items) & (member_indices < 0)
    return replace(
        universe.attach_trends(baskets, factor_loadings),
        exclusion_masks={
            REASON_EXCLUDED: universe.build_item_mask(restored_items),
            REASON_OUTSIDE_FILTER: is_outside_filter,
            **universe.exclusion_masks,
        },
        sectors=sectors or None,
        drawdowns=find_drawdowns(
            full_panel.dates[drawdown_start:],
            returns[:, drawdown_start:],
            is_missing[:, drawdown_start:],
            universe.benchmark_weights > 0,
        ),
        imputed_periods={
            full_panel.items[index]: _describe_missing_dates(
                performance_panel.dates, is_missing[index, risk_start:]
            )
            for index in np.flatnonzero(is_missing[:, risk_start:].any(axis=1))
        },
        notes=_describe_date_extension(analysis_panel, performance_panel, int(np.sum(~is_incomplete))),
    )


def _extend_to_latest_date(
    preprocessed: PreprocessedData, dataset: Dataset, monitor: ProgressMonitor
) -> tuple[Panel, int]:
    """Return the full panel of the series that still trade, and the index of the analysis' first date in it."""
    full_panel = (
        get_full_panel(preprocessed, monitor)
        if dataset is preprocessed.dataset
        else _build_full_panel(preprocessed, dataset, monitor)
    )
    analysis_panel = preprocessed.panel
    assert analysis_panel
    if full_panel is analysis_panel:
        return full_panel, 0
    start_index, end_index = full_panel.dates.searchsorted(analysis_panel.dates[[0, -1]]).clip(
        max=len(full_panel.dates) - 1
    )
    lag_days = (full_panel.dates[-1] - full_panel.dates[end_index]).astype(int)
    if lag_days > MAX_ANALYSIS_LAG_DAYS and end_index < len(full_panel.dates) - 2:
        end_index = len(full_panel.dates) - 1
    dates, is_observed = (
        full_panel.dates[: end_index + 1],
        np.isfinite(full_panel.log_prices[:, : end_index + 1]),
    )
    is_active = is_observed[:, dates >= dates[-1] - np.timedelta64(DELISTING_THRESHOLD_DAYS, "D")].any(axis=1)
    has_enough_returns = is_observed[:, start_index:].sum(axis=1) > min(
        MIN_RETURN_COUNT, end_index - start_index
    )
    is_retained = is_active & has_enough_returns
    items = tuple(np.array(full_panel.items, dtype=object)[is_retained])
    return replace(
        full_panel, items=items, dates=dates, log_prices=full_panel.log_prices[is_retained, : end_index + 1]
    ), int(start_index)


def compute_basket_weights(model: TrendModel, member_indices: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """Return the baskets as portfolio weights: the model's weights on standardized returns, divided by volatility.

    The result is trends × series. `returns` is series × periods, and `member_indices` has each series' column in
    `model.baskets`, or -1.
    """
    baskets = model.baskets[:, member_indices] * (member_indices >= 0)
    is_in_basket = baskets.any(axis=0)
    baskets[:, is_in_basket] = divide_or_zero(
        baskets[:, is_in_basket], np.nanstd(returns[is_in_basket], axis=1)
    )
    return divide_or_zero(baskets, baskets.sum(axis=1, keepdims=True))


def _extend_factor_loadings(
    model: TrendModel, member_indices: np.ndarray, returns: np.ndarray, period_count: int, baskets: np.ndarray
) -> FactorLoadings:
    """Return each series' loadings on the trends, estimating those of unanalyzed series on the model's periods."""
    factor_loadings = model.member_loadings[member_indices]
    if len(new_indices := np.flatnonzero(member_indices < 0)):
        aligned_returns = np.full((len(new_indices), period_count), np.nan)
        aligned_returns[:, : returns.shape[1]] = returns[new_indices, :period_count]
        estimated = model.estimate_loadings(aligned_returns)
        factor_loadings.weights[new_indices] = estimated.weights
        factor_loadings.loadings[new_indices] = estimated.loadings
        # A series with too few returns for a regression gets equal loadings, so it follows the market.
        factor_loadings.loadings[new_indices[np.isfinite(aligned_returns).sum(axis=1) < MIN_RETURN_COUNT]] = (
            baskets.any(axis=1)
        )
        factor_loadings.r_squared[new_indices] = estimated.r_squared
    return factor_loadings


def compute_trend_returns(baskets: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """Return each basket's mean observed log return, as trends × periods.

    In a period in which none of a basket's stocks has a return, it takes the mean over all baskets.
    """
    is_in_basket = baskets.any(axis=0)
    weighted_sums = baskets[:, is_in_basket] @ np.nan_to_num(returns[is_in_basket])
    observed_weights = baskets[:, is_in_basket] @ np.isfinite(returns[is_in_basket])
    return np.where(
        observed_weights > 0,
        divide_or_zero(weighted_sums, observed_weights),
        divide_or_zero(weighted_sums.sum(axis=0), observed_weights.sum(axis=0)),
    )


def compute_trend_betas(returns: np.ndarray, loadings: np.ndarray, trend_returns: np.ndarray) -> np.ndarray:
    """Return `loadings` rescaled to betas, as series × trends, so that `returns ≈ betas @ trend_returns`."""
    unscaled_betas, is_observed = divide_or_zero(loadings, trend_returns.std(axis=1)), np.isfinite(returns)
    fitted_returns = (unscaled_betas @ trend_returns) * is_observed
    fitted_returns -= (
        is_observed * divide_or_zero(fitted_returns.sum(axis=1), is_observed.sum(axis=1))[:, None]
    )
    return (
        unscaled_betas
        * divide_or_zero(
            np.vecdot(fitted_returns, np.nan_to_num(returns)), np.vecdot(fitted_returns, fitted_returns)
        )[:, None]
    )


def _impute_with_residuals(returns: np.ndarray, fitted_returns: np.ndarray) -> np.ndarray:
    """Impute missing returns as `fitted_returns` plus the series' observed residuals, repeated as needed.

    The fitted values alone would understate the risk.
    """
    imputed_returns = returns.copy()
    for row, fitted_row in zip(imputed_returns, fitted_returns, strict=True):
        is_missing = np.isnan(row)
        row[is_missing] = fitted_row[is_missing] + np.resize(
            (row - fitted_row)[~is_missing], is_missing.sum()
        )
    return imputed_returns


def _build_panel(full_panel: Panel, start_index: int, returns: np.ndarray) -> Panel:
    log_prices = np.pad(returns, ((0, 0), (1, 0))).cumsum(axis=1)
    return replace(full_panel, dates=full_panel.dates[start_index:], log_prices=log_prices)


def compute_log_exchange_rates(
    dataset: Dataset, items: Sequence[str], dates: np.ndarray, currency: str
) -> np.ndarray | None:
    """Return log exchange rates to `currency` as items × dates, with 0 for unconverted items, or None if all are."""
    instruments = map(get_instruments(dataset).__getitem__, items)
    item_currencies = np.array(
        [instrument.currency if instrument.kind != "exchange rate" else "" for instrument in instruments]
    )
    log_rates = None
    for source_currency in set(item_currencies) - {"", currency}:
        if (rate := find_exchange_rate(dataset, source_currency, currency)) is not None:
            log_rates = np.zeros((len(items), len(dates))) if log_rates is None else log_rates
            log_rates[item_currencies == source_currency] = np.log(
                rate.bfill().to_numpy()[rate.index.searchsorted(dates)]
            )
    return log_rates


def _describe_missing_dates(dates: np.ndarray, is_missing: np.ndarray) -> str:
    """Return a phrase that states when a series has no prices."""
    observed_indices = np.flatnonzero(~is_missing)
    ranges = [f"before {dates[observed_indices[0]]}"] if is_missing[0] else []
    if is_missing[-1]:
        ranges.append(f"after {dates[observed_indices[-1] + 1]}")
    return " and ".join(ranges) or "in gaps"


def _describe_date_extension(analysis_panel: Panel, risk_panel: Panel, active_count: int) -> tuple[str, ...]:
    if risk_panel.dates[-1] <= analysis_panel.dates[-1]:
        return ()
    return (
        f"The groups were found up to {analysis_panel.dates[-1]}. Risk is measured up to {risk_panel.dates[-1]}, "
        f"on the {active_count:,} of {len(analysis_panel.items):,} series that still trade.",
    )
