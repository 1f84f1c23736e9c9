"""Transforms a price panel into the matrix to factorize."""

import numpy as np

from ..progress import NULL_MONITOR, ProgressMonitor
from .panel import Panel
from .row_blocks import iter_row_blocks, map_row_blocks

CLIP_SIGMAS = 4.0  # limits the influence of one extreme day on a correlation
MAD_TO_SIGMA = 1.4826  # a Gaussian's standard deviation over its median absolute deviation


def transform_prices(panel: Panel, transform: str, monitor: ProgressMonitor = NULL_MONITOR) -> np.ndarray:
    """Return items × observations for `transform`, one of `PRICE_TRANSFORMS`, with doubtful jumps removed.

    "log" gives log prices, "growth" prices divided by the first, "returns" standardized log returns, and "neutral"
    those returns without the market factor. A *doubtful* jump is a large price change that may be either a data error
    or a real move.
    """
    if transform in ("log", "growth"):
        doubtful_cells = panel.locate_doubtful_jumps()
        log_prices = panel.log_prices.copy() if doubtful_cells else panel.log_prices
        for item_index, period_index in doubtful_cells:
            log_prices[item_index, : period_index + 1] += (
                log_prices[item_index, period_index + 1] - log_prices[item_index, period_index]
            )
        return log_prices if transform == "log" else np.exp(log_prices - log_prices[:, :1])
    returns = panel.returns
    for item_index, period_index in panel.locate_doubtful_jumps():
        returns[item_index, period_index] = 0
    scores = standardize_returns(returns, monitor, out=returns)
    return _remove_market_factor(scores) if transform == "neutral" else scores


def standardize_returns(
    returns: np.ndarray, monitor: ProgressMonitor = NULL_MONITOR, out: np.ndarray | None = None
) -> np.ndarray:
    """Center and scale each row robustly, clip it at ±`CLIP_SIGMAS`, and rescale it to mean 0 and variance 1.

    `returns` and the result are items × periods. The result is written to `out`, which may be `returns` itself.
    """
    scores = np.empty(returns.shape) if out is None else out

    def standardize_block(rows: slice) -> None:
        centered = returns[rows] - _compute_row_medians(returns[rows])
        magnitudes = np.abs(centered)
        # A thinly traded stock has mostly zero returns, so its median absolute deviation is near zero.
        limit = CLIP_SIGMAS * np.maximum(
            MAD_TO_SIGMA * _compute_row_medians(magnitudes), _compute_trimmed_means(magnitudes)
        )
        scores[rows] = _scale_to_unit_variance(np.clip(centered, -limit, limit, out=centered))

    map_row_blocks(standardize_block, returns, monitor)
    return scores


def normalize_rows(series: np.ndarray) -> np.ndarray:
    """Return centered, unit-norm rows, whose dot products are correlations. Constant rows become 0."""
    centered = series - series.mean(axis=1, keepdims=True)
    norms = np.sqrt(np.einsum("ij,ij->i", centered, centered))
    centered /= np.where(norms > 1e-12, norms, np.inf)[:, None]
    return centered


def compute_inverse_volatility_weights(scores: np.ndarray) -> np.ndarray:
    """Return a weight per period of `scores` that equalizes volatility, so that crisis periods do not dominate."""
    volatility = np.sqrt(np.einsum("ij,ij->j", scores, scores) / len(scores))
    # Low-volatility periods are not scaled up: with few stocks, or on a holiday, that would amplify noise.
    return (1 / np.maximum(volatility, np.median(volatility) + 1e-12)).astype(np.float32)


def compute_removed_drift(panel: Panel, transform: str) -> np.ndarray | None:
    """Return each item's mean return in standard deviations, or None if `transform` does not remove the mean.

    Without this drift, the cumulative sum of every transformed row would end at zero.
    """
    if transform not in ("returns", "neutral"):
        return None
    blocks = (np.diff(panel.log_prices[rows]) for rows in iter_row_blocks(panel.log_prices, NULL_MONITOR))
    drift = np.concatenate([block.mean(axis=1) / np.maximum(block.std(axis=1), 1e-6) for block in blocks])
    return drift - drift.mean() if transform == "neutral" else drift


def _remove_market_factor(scores: np.ndarray) -> np.ndarray:
    # Sort before summing row by row, so that even rounding errors are independent of the item order.
    market = np.sort(scores, axis=0).mean(axis=0)
    if squared_norm := market @ market:
        scores -= np.outer(np.einsum("ij,j->i", scores, market) / squared_norm, market)
    return _scale_to_unit_variance(scores)


def _compute_row_medians(rows: np.ndarray) -> np.ndarray:
    """Return the median of each row. `np.median` is several times slower, because it checks for NaN."""
    middle = rows.shape[1] // 2
    partitioned = np.partition(rows, middle, axis=1)
    upper = partitioned[:, middle : middle + 1]
    return upper if rows.shape[1] % 2 else (upper + partitioned[:, :middle].max(axis=1, keepdims=True)) / 2


def _compute_trimmed_means(magnitudes: np.ndarray) -> np.ndarray:
    """Return each row's mean with its largest value counted as 0, unless that is its only nonzero value."""
    total = magnitudes.sum(axis=1, keepdims=True)
    trimmed_total = total - magnitudes.max(axis=1, keepdims=True)
    return np.where(trimmed_total > 0, trimmed_total, total) / magnitudes.shape[1]


def _scale_to_unit_variance(rows: np.ndarray) -> np.ndarray:
    rows -= rows.mean(axis=1, keepdims=True)
    std = np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1])[:, None]
    rows /= np.where(std > 1e-12, std, 1.0)
    return rows
