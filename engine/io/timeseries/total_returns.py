"""Adjusts prices and returns for splits, dividends and delistings, using the auxiliary columns of the file."""

from collections import defaultdict

import numpy as np

from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics
from ...progress import ProgressMonitor
from .series_plan import SeriesField
from .units import to_simple_returns

MIN_GROSS_RETURN = 1e-4  # the floor for a total loss, because a price of zero has no logarithm
RETURN_TOLERANCE = 2e-6  # the rounding error of a return written with six decimals
# Of the median price change; with a larger median error, a column is not the return.
MAX_RETURN_MISMATCH = 0.25
MIN_LOG_LIKELIHOOD_RATIO = 7  # odds of 1,000 to 1 override a vendor's default adjustment convention
LOG_RETURN_SAMPLE_SIZE = 10
MIN_VOLATILITY = 0.002  # the per-period floor for a nearly constant series
MIN_LOG_SPLIT_RATIO = 0.15  # a 6-for-5 split is 0.18, and a dividend is seldom as large
MAX_DIVIDENDS_PER_YEAR = 60  # a few funds pay weekly; a dividend on every date is the annual total, repeated
UNUSED_DIVIDENDS_MESSAGE = "Dividends that stand on too many rows to be payments, and are not added"
UNUSED_RETURNS_MESSAGE = "Returns that do not follow the prices beside them, and are not used"
SPLIT_IN_RETURNS_MESSAGE = "The returns beside the prices show a split, which is taken out"

FieldValues = dict[SeriesField, np.ndarray]  # the first axis is the date


def apply_delisting_returns(values: FieldValues, unit: str) -> list[Diagnostic]:
    """Compound the returns in `values`, which are already fractions, with any delisting returns, in place."""
    if SeriesField.DELISTING_RETURN not in values:
        return []
    returns = values[SeriesField.VALUE]
    delisting_returns = to_simple_returns(values[SeriesField.DELISTING_RETURN], unit)
    is_valid = delisting_returns >= -1  # lower values are missing-value codes
    returns[is_valid] = (1 + np.nan_to_num(returns[is_valid])) * (1 + delisting_returns[is_valid]) - 1
    return [Diagnostic("read", f"Delisting returns are included, for {is_valid.any(axis=0).sum():,} series.")]


def adjust_to_total_return(
    values: FieldValues, items: list[str], periods_per_year: float, monitor: ProgressMonitor
) -> tuple[list[Diagnostic], bool]:
    """Adjust the prices in `values` in place, so that each change is a total return and the last price is as quoted.

    Return the diagnostics, and whether a return column differs from the prices by a split.
    """
    fields: list[SeriesField] = [
        field for field in values if field not in (SeriesField.VALUE, SeriesField.VOLUME)
    ]
    items_by_message, year_count = defaultdict(list), len(values[SeriesField.VALUE]) / periods_per_year
    for column, item in enumerate(items if fields else []):
        monitor.check_cancelled()
        events = {
            field: field_values
            for field in fields
            if np.isfinite(field_values := values[field][:, column]).any()
        }
        if (
            SeriesField.DIVIDEND in events
            and np.sum(events[SeriesField.DIVIDEND] > 0) > MAX_DIVIDENDS_PER_YEAR * year_count
        ):
            del events[SeriesField.DIVIDEND]
            items_by_message[UNUSED_DIVIDENDS_MESSAGE].append(item)
        if events and np.isfinite(values[SeriesField.VALUE][:, column]).sum() > 1:
            for message in _PriceAdjuster(values[SeriesField.VALUE][:, column], events).adjust_prices():
                items_by_message[message].append(item)
    diagnostics = []
    for message, names in items_by_message.items():
        diagnostics += build_list_diagnostics(
            "suspicious" if message in (UNUSED_RETURNS_MESSAGE, UNUSED_DIVIDENDS_MESSAGE) else "read",
            message,
            names,
        )
    return diagnostics, SPLIT_IN_RETURNS_MESSAGE in items_by_message


class _PriceAdjuster:
    """Adjusts one item's prices by its auxiliary fields. A step is the log change between adjacent observed prices."""

    def __init__(self, prices: np.ndarray, events: FieldValues) -> None:
        self.prices, self.events, self.observed_rows = prices, events, np.flatnonzero(np.isfinite(prices))
        self.log_changes = np.diff(np.log(prices[self.observed_rows]))

    def adjust_prices(self) -> list[str]:
        """Adjust the prices in place, and return a message for each kind of adjustment."""
        prices, events, rows, last_row = self.prices, self.events, self.observed_rows, self.observed_rows[-1]
        splits = self._compute_split_adjustments()
        dividends = self._compute_dividend_adjustments(is_unadjusted=bool(splits.any()))
        residuals, scale = np.zeros(len(self.log_changes)), 1
        reported_returns = events.get(SeriesField.TOTAL_RETURN, events.get(SeriesField.RETURN))
        if reported_returns is not None and (
            scale := _infer_return_scale(reported_returns[rows[1:]], np.expm1(self.log_changes))
        ):
            returns = reported_returns / scale
            log_returns = (
                returns if _are_log_returns(returns[rows[1:]], self.log_changes) else _to_log_returns(returns)
            )
            residuals = self._compute_residual_adjustments(log_returns, splits + dividends)
            trailing_returns = log_returns[last_row + 1 :]  # a final return may have no price
            prices[last_row + 1 :] = np.where(
                np.isnan(trailing_returns), np.nan, prices[last_row] * np.exp(np.nancumsum(trailing_returns))
            )
        prices[rows[:-1]] *= np.exp(-np.cumsum((splits + dividends + residuals)[::-1])[::-1])
        if SeriesField.SPLIT_DIVISOR in events:  # the divisor may include splits after the last date
            prices /= _fill_forward(events[SeriesField.SPLIT_DIVISOR])[last_row]
        delisting_returns = _to_log_returns(
            events.get(SeriesField.DELISTING_RETURN, np.zeros(0)) / (scale or 1)
        )
        for row in np.flatnonzero(np.isfinite(delisting_returns))[-1:]:
            prices[row] = _fill_forward(prices)[row] * np.exp(delisting_returns[row])
        condition_by_message = {
            "Splits are taken out": splits.any(),
            "Dividends are added": dividends.any(),
            "The returns beside the prices are followed": residuals.any(),
            SPLIT_IN_RETURNS_MESSAGE: (np.abs(residuals) > MIN_LOG_SPLIT_RATIO).any(),
            UNUSED_RETURNS_MESSAGE: scale == 0,
            "Delisting returns are included": np.isfinite(delisting_returns).any(),
        }
        return [message for message, applies in condition_by_message.items() if applies]

    def _compute_split_adjustments(self) -> np.ndarray:
        """Return the log split ratio of each step, or 0 where the prices are already adjusted."""
        if SeriesField.SPLIT_DIVISOR in self.events:
            return -self._compute_factor_log_changes(self.events[SeriesField.SPLIT_DIVISOR])
        if SeriesField.SPLIT not in self.events:
            return np.zeros(len(self.log_changes))
        ratios = np.where(self.events[SeriesField.SPLIT] > 0, self.events[SeriesField.SPLIT], np.nan)
        is_cumulative = (
            np.count_nonzero(
                (np.diff(ratios[self.observed_rows]) == 0) & (ratios[self.observed_rows[1:]] != 1)
            )
            > 1
        )
        log_ratios = (
            self._compute_factor_log_changes(ratios) if is_cumulative else self._sum_per_step(np.log(ratios))
        )
        # Vendors write a 2-for-1 split as 2 or as 0.5, and the prices may be adjusted already.
        return self._apply_max_likelihood_sign(
            log_ratios, (0, 1, -1) if SeriesField.DIVIDEND_IN_PRICE in self.events else (1, 0, -1)
        )

    def _compute_dividend_adjustments(self, is_unadjusted: bool) -> np.ndarray:
        """Return the log dividend yield to add to each step.

        `is_unadjusted` means that the prices contained a split, and therefore exclude dividends too.
        """
        if SeriesField.DIVIDEND_FACTOR in self.events:
            return self._compute_factor_log_changes(self.events[SeriesField.DIVIDEND_FACTOR])
        dividends = self.events.get(SeriesField.DIVIDEND, self.events.get(SeriesField.DIVIDEND_IN_PRICE))
        if dividends is None or not (dividends > 0).any():
            return np.zeros(len(self.log_changes))
        log_yields = np.log1p(self._sum_per_step(dividends.clip(min=0)) / self.prices[self.observed_rows[1:]])
        return (
            log_yields
            if SeriesField.DIVIDEND in self.events or is_unadjusted
            else self._apply_max_likelihood_sign(log_yields, (0, 1))
        )

    def _compute_residual_adjustments(
        self, log_returns: np.ndarray, event_adjustments: np.ndarray
    ) -> np.ndarray:
        """Return the part of `log_returns` in each step that the prices and `event_adjustments` do not explain."""
        residuals = self._sum_per_step(log_returns) - self.log_changes - event_adjustments
        # After a gap, a return may or may not span back to the last price, so only a split-sized residual is used.
        is_complete = self._sum_per_step(np.isnan(log_returns)) == 0
        is_usable = np.isfinite(log_returns[self.observed_rows[1:]]) & (
            is_complete | (np.abs(residuals) > MIN_LOG_SPLIT_RATIO)
        )
        if SeriesField.TOTAL_RETURN in self.events:
            # A total return overrides the events, which may count a spin-off twice, unless it equals the price change.
            is_trusted = np.abs(residuals + event_adjustments) >= np.abs(event_adjustments) / 10
        else:  # the return may omit a split or a dividend, so it must roughly agree with the events
            is_trusted = (event_adjustments == 0) | (np.abs(residuals) < np.abs(event_adjustments) / 2)
        return np.where(is_usable & is_trusted & (np.abs(residuals) > RETURN_TOLERANCE), residuals, 0)

    def _apply_max_likelihood_sign(self, log_adjustments: np.ndarray, signs: tuple[int, ...]) -> np.ndarray:
        """Return `log_adjustments` times the element of `signs` that minimizes the squared adjusted returns.

        `signs[0]` is the default, which another sign must beat by `MIN_LOG_LIKELIHOOD_RATIO`.
        """
        if not (event_indices := np.flatnonzero(log_adjustments)).size:
            return log_adjustments
        # The standard deviation is about 1.5 times the median absolute change.
        volatility = max(1.5 * np.median(np.abs(self.log_changes)), MIN_VOLATILITY)
        negative_log_likelihoods = [
            np.sum(
                ((self.log_changes[event_indices] + sign * log_adjustments[event_indices]) / volatility) ** 2
            )
            / 2
            for sign in signs
        ]
        negative_log_likelihoods[0] -= MIN_LOG_LIKELIHOOD_RATIO
        return log_adjustments * signs[int(np.argmin(negative_log_likelihoods))]

    def _sum_per_step(self, amounts: np.ndarray) -> np.ndarray:
        """Sum `amounts` over the rows after each observed price, up to and including the next."""
        return np.add.reduceat(
            np.nan_to_num(amounts[: self.observed_rows[-1] + 1].astype(float)), self.observed_rows[:-1] + 1
        )

    def _compute_factor_log_changes(self, factors: np.ndarray) -> np.ndarray:
        """Return the log change of the cumulative `factors` in each step."""
        return np.diff(np.log(_fill_forward(factors)[self.observed_rows]))


def _infer_return_scale(returns: np.ndarray, price_returns: np.ndarray) -> int:
    """Return 1 if `returns` match `price_returns` as fractions, 100 if they match in percent, and 0 otherwise."""
    is_comparable = np.isfinite(returns) & (price_returns != 0)
    if not is_comparable.any():
        return 1
    returns, price_returns = returns[is_comparable], price_returns[is_comparable]
    tolerance = MAX_RETURN_MISMATCH * np.median(np.abs(price_returns))
    return next(
        (scale for scale in (1, 100) if np.median(np.abs(returns / scale - price_returns)) < tolerance), 0
    )


def _are_log_returns(returns: np.ndarray, log_changes: np.ndarray) -> bool:
    """Return whether most of the largest `returns` are clearly closer to `log_changes` than to the simple returns."""
    largest_indices = np.argsort(-np.abs(returns))[:LOG_RETURN_SAMPLE_SIZE]
    largest_returns, log_changes = returns[largest_indices], log_changes[largest_indices]
    return bool(
        np.mean(2 * np.abs(largest_returns - log_changes) < np.abs(largest_returns - np.expm1(log_changes)))
        > 0.5
    )


def _to_log_returns(returns: np.ndarray) -> np.ndarray:
    """Convert simple returns to log returns. A return below -1 is a missing-value code, and becomes NaN."""
    return np.log(np.where(returns >= -1, np.maximum(1 + returns, MIN_GROSS_RETURN), np.nan))


def _fill_forward(levels: np.ndarray) -> np.ndarray:
    """Forward-fill the positive `levels`, and back-fill the first one. Return ones if no level is positive."""
    valid_indices = np.flatnonzero(levels > 0)
    if not len(valid_indices):
        return np.ones(len(levels))
    return levels[
        valid_indices[np.maximum(valid_indices.searchsorted(np.arange(len(levels)), side="right") - 1, 0)]
    ]
