"""Builds imputed and scaled item features, from the columns of a dataset or from statistics of its prices."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..cache import CacheOwner
from ..dataset import Diagnostic
from ..diagnostics import format_truncated_list
from ..progress import NULL_MONITOR, ProgressMonitor
from .panel import Panel
from .row_blocks import map_row_blocks
from .scaling import SCALING_FUNCTIONS

MAX_LEVELS = 50  # per categorical feature; rarer levels share the all-zero encoding
ONE_HOT_SCALE = 2.0  # the distance between 0 and 1 in a balanced binary column scaled to unit variance


class PriceFeature(NamedTuple):
    """The display metadata of a feature that is computed from prices."""

    display_name: str
    is_fraction: bool = False
    high_phrase: str = ""  # describes a cluster with high values; overrides "high" plus `display_name`
    low_phrase: str = ""
    is_technical: bool = False  # unfamiliar to non-specialists, so cluster names avoid it


PRICE_FEATURES = {
    "annual_return": PriceFeature("yearly return", True, "outperformed", "lagged"),
    "volatility": PriceFeature("volatility", True, "swings more", "swings less"),
    "beta": PriceFeature("beta", low_phrase="defensive"),
    "market_correlation": PriceFeature("market correlation", False, "follows the market", "goes its own way"),
    "specific_volatility": PriceFeature("non-market volatility", True),
    "max_drawdown": PriceFeature("worst fall", True, "fell further", "fell less"),
    "momentum": PriceFeature("recent return", True, "ahead lately", "behind lately"),
    "skew": PriceFeature("skew", False, "jumps more upward", "jumps more downward", is_technical=True),
    "kurtosis": PriceFeature(
        "sudden jumps", False, "more sudden jumps", "fewer sudden jumps", is_technical=True
    ),
    "autocorrelation": PriceFeature("autocorrelation", is_technical=True),
}


@dataclass(frozen=True, eq=False)
class Features(CacheOwner):
    """The encoded features, numeric first. A categorical feature maps to a one-hot block of `scaled` columns."""

    names: tuple[str, ...]
    kinds: tuple[str, ...]  # number, flag (only 0 and 1) or category
    levels: tuple[tuple[str, ...], ...]  # a category's values, most frequent first; empty for other kinds
    raw: np.ndarray  # items × features in original units, NaN if missing; a category indexes `levels`
    scaled: np.ndarray  # items × encoded columns: centered and scaled, with median imputation
    feature_indices: np.ndarray  # the feature index of each column of `scaled`
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def numeric_count(self) -> int:
        """The number of non-categorical features."""
        return len(self.kinds) - self.kinds.count("category")

    @property
    def matrix(self) -> np.ndarray:
        """The scaled numeric columns, which are the input to clustering."""
        return self.scaled[:, : self.numeric_count]

    @property
    def is_missing(self) -> np.ndarray:
        """The items × features mask of missing values."""
        return np.isnan(self.raw)


def scale_features(
    numbers: pd.DataFrame,
    categories: pd.DataFrame,
    scaling: str = "rank",
    monitor: ProgressMonitor = NULL_MONITOR,
) -> Features:
    """Scale, encode and impute each column. All rows are kept; uninformative columns are excluded and reported.

    `numbers` and `categories` have one row per item. `scaling` is a key of `SCALING_FUNCTIONS`.
    """
    candidates = []
    for name, values in numbers.items():
        monitor.check_cancelled()
        candidates.append(_scale_numeric_column(str(name), values, SCALING_FUNCTIONS[scaling]))
    for name, values in categories.items():  # results refer to features by name, so names must be unique
        candidates.append(
            _encode_categorical_column(f"{name} (text)" if name in numbers.columns else str(name), values)
        )
    columns = [candidate for candidate in candidates if isinstance(candidate, _EncodedFeature)]
    exclusions = [candidate for candidate in candidates if isinstance(candidate, str)]
    empty_block = np.empty((0, len(numbers)))
    raw = np.vstack([empty_block, *(column.raw for column in columns)]).T  # column-major, as it is read
    diagnostics = _report_missing_values([column.name for column in columns], np.isnan(raw))
    if exclusions:
        diagnostics.append(
            Diagnostic(
                "excluded",
                f"Not used as features: {format_truncated_list(exclusions, 3)}.",
                tuple(exclusions),
            )
        )
    return Features(
        names=tuple(column.name for column in columns),
        kinds=tuple(column.kind for column in columns),
        levels=tuple(column.levels for column in columns),
        raw=raw,
        scaled=np.ascontiguousarray(np.vstack([empty_block, *(column.inputs.T for column in columns)]).T),
        feature_indices=np.repeat(np.arange(len(columns)), [column.inputs.shape[1] for column in columns]),
        diagnostics=tuple(diagnostics),
    )


@dataclass(frozen=True, eq=False)
class _EncodedFeature:
    name: str
    kind: str
    raw: np.ndarray
    inputs: np.ndarray  # items × its columns of `Features.scaled`
    levels: tuple[str, ...] = ()


def _scale_numeric_column(
    name: str, column: pd.Series, scale: Callable[[np.ndarray], np.ndarray]
) -> _EncodedFeature | str:
    """Return the scaled column, or its name and the reason for excluding it."""
    raw = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
    is_observed = np.isfinite(raw)
    raw[~is_observed] = np.nan
    values = raw[is_observed]
    if not values.size or values.min() == values.max():
        return f"{name} ({'constant' if values.size else 'empty'})"
    # Summing sorted values makes the result independent of the row order, to the last digit.
    order = np.argsort(values)
    scores = scale(values[order])
    median = scores[[(len(scores) - 1) // 2, len(scores) // 2]].mean()
    mean = (scores.sum() + median * (len(raw) - len(scores))) / len(raw)
    scaled = np.full(len(raw), median - mean)
    scaled[np.flatnonzero(is_observed)[order]] = scores - mean
    kind = "flag" if ((values == 0) | (values == 1)).all() else "number"
    return _EncodedFeature(name, kind, raw, scaled[:, None])


def _encode_categorical_column(name: str, column: pd.Series) -> _EncodedFeature | str:
    """Return the one-hot block, or the name and the reason for excluding it. A missing level gets the mean encoding."""
    text = column.astype("str").replace("", np.nan)
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if len(counts) < 2:
        return f"{name} ({'constant' if len(counts) else 'empty'})"
    level_count = min(MAX_LEVELS, int((counts > 1).sum()))
    if not level_count:
        return f"{name} (different in every row)"
    codes = counts.index.get_indexer(text)
    is_observed = codes >= 0
    one_hot = codes[:, None] == np.arange(level_count)
    inputs = ONE_HOT_SCALE * (one_hot - one_hot[is_observed].mean(axis=0)) * is_observed[:, None]
    return _EncodedFeature(
        name, "category", np.where(is_observed, codes, np.nan), inputs, tuple(counts.index)
    )


def _report_missing_values(names: list[str], is_missing: np.ndarray) -> list[Diagnostic]:
    counts = is_missing.sum(axis=0)
    details = [
        f"{names[index]}: {counts[index]:,} missing"
        for index in np.argsort(-counts, kind="stable")
        if counts[index]
    ]
    if not details:
        return []
    message = (
        f"Missing values: {counts.sum():,} ({is_missing.mean():.1%}), in {is_missing.any(axis=1).sum():,} of "
        f"{len(is_missing):,} rows. The suggested groups ignore those cells; other methods, and the tests, "
        "use their column's median."
    )
    return [Diagnostic("gap", message, tuple(details))]


def compute_price_features(panel: Panel) -> pd.DataFrame:
    """Return items × `PRICE_FEATURES`. Returns and volatilities are fractions, and undefined values are NaN.

    The market is the equal-weighted average of the panel's log returns.
    """
    log_prices = panel.log_prices
    market_returns = np.diff(log_prices.mean(axis=0))
    blocks = map_row_blocks(
        lambda rows: _compute_block_features(log_prices[rows], market_returns, panel.periods_per_year),
        log_prices,
        NULL_MONITOR,
    )
    features = pd.concat(blocks, ignore_index=True).set_axis(list(panel.items))
    return features.where(np.isfinite(features))


@np.errstate(all="ignore")  # skew is undefined for a constant series, and beta for a constant market
def _compute_block_features(
    log_prices: np.ndarray, market_returns: np.ndarray, periods_per_year: float
) -> pd.DataFrame:
    returns = np.diff(log_prices, axis=1)
    period_count = returns.shape[1]
    mean = returns.mean(axis=1)
    centered = returns - mean[:, None]
    squares = centered * centered
    variance = squares.mean(axis=1)
    centered_market = market_returns - market_returns.mean()
    covariance = centered @ centered_market / period_count
    beta = covariance / centered_market.var()
    # Momentum spans the last year, or half of a short panel, without the last twelfth, which tends to reverse.
    lookback = min(round(periods_per_year), period_count // 2) or 1
    return pd.DataFrame(
        {
            "annual_return": np.expm1(mean * periods_per_year),
            "volatility": np.sqrt(variance * periods_per_year),
            "beta": beta,
            "market_correlation": covariance / np.sqrt(variance * centered_market.var()),
            "specific_volatility": np.sqrt((variance - beta * covariance).clip(0) * periods_per_year),
            "max_drawdown": -np.expm1((log_prices - np.maximum.accumulate(log_prices, axis=1)).min(axis=1)),
            "momentum": np.expm1(log_prices[:, -1 - lookback // 12] - log_prices[:, -1 - lookback]),
            "skew": np.einsum("it,it->i", squares, centered) / period_count / variance**1.5,
            "kurtosis": np.einsum("it,it->i", squares, squares) / period_count / variance**2 - 3,
            "autocorrelation": np.einsum("it,it->i", centered[:, 1:], centered[:, :-1])
            / period_count
            / variance,
        }
    )
