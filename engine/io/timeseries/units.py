"""Infers whether values are prices or returns, and the unit of the returns."""

import numpy as np

from ...errors import AmbiguousInputError

KIND_DESCRIPTIONS = {
    "prices": "prices or index levels",
    "returns": "returns as fractions (0.01 is 1%)",
    "percent": "returns in percent (1 is 1%)",
    "features": "a table of features, with a row per item",
}
UNIT_DESCRIPTIONS = KIND_DESCRIPTIONS | {"log": "log returns", "gross": "gross returns (1.01 is 1%)"}
MAGNITUDE_SAMPLE_SERIES, DYNAMICS_SAMPLE_SERIES = 50, 20  # series sampled for their magnitude and dynamics
MIN_ROWS_FOR_UNIT_DETECTION = 30  # needed to assess the dynamics of a series
MAX_PRICE_STEP_RATIO = 0.6  # median step over median absolute deviation; independent values give 1.4
# Prices have only a few bad ticks below zero; half of all returns are negative.
MAX_NEGATIVE_PRICE_FRACTION = 0.1
MIN_MEDIAN_PRICE = 0.1  # smaller positive values are prices only if `is_price_like` holds
# Gross returns lie close to 1, and cross it about every other step. An exchange rate near parity seldom does.
MAX_GROSS_OFFSET, MAX_GROSS_SPREAD, MIN_GROSS_CROSSING_RATE = 0.02, 0.3, 0.3
# An annualized median absolute return is about 0.2 as a fraction and 20 in percent.
MAX_ANNUALIZED_FRACTION, ANNUALIZED_PERCENT_RANGE, MIN_DECLARED_PERCENT = 1, (2, 300), 0.4
MAX_INVALID_RETURN_FRACTION = 0.002  # the fraction of fractional returns that may be bad ticks below -1
MAX_MISSING_RETURN_CODE = -50  # CRSP has codes from -55 to -99 for a missing return
# A random walk reverses direction at half of its steps, white noise at two thirds, and a sorted column never.
RANDOM_WALK_REVERSAL_RANGE = (0.25, 0.58)
# Over 9 steps, a random walk moves 3 times as far as over one step, and white noise no further.
RANDOM_WALK_LAG, MIN_RANDOM_WALK_GROWTH = 9, 2


def infer_unit(
    source_name: str,
    values: np.ndarray,
    declared_kind: str | None,
    requested_kind: str | None,
    periods_per_year: float,
) -> str:
    """Return the key of `UNIT_DESCRIPTIONS` that describes `values` (dates × items).

    `declared_kind` comes from the file and `requested_kind` from the user. Raise `AmbiguousInputError` if the values
    match no unit.
    """
    if declared_kind == "fractions" and requested_kind != "prices":  # the cells contain % signs
        return "returns"
    if requested_kind or declared_kind == "prices":
        return requested_kind or "prices"
    sample = values[:, :: max(1, values.shape[1] // MAGNITUDE_SAMPLE_SERIES)]
    nonzero_values = sample[np.isfinite(sample) & (sample != 0)]
    if not len(nonzero_values):
        return "prices"
    median_magnitude = np.median(np.abs(nonzero_values))
    # A column named "total return" can be an index level.
    are_price_levels = len(sample) >= MIN_ROWS_FOR_UNIT_DETECTION and is_price_like(sample)
    if (declared_kind is None or are_price_levels) and np.mean(
        nonzero_values < 0
    ) < MAX_NEGATIVE_PRICE_FRACTION:
        if _are_gross_returns(sample, nonzero_values):
            return "gross"
        if median_magnitude > MIN_MEDIAN_PRICE or is_price_like(sample):
            return "prices"
    annualized_magnitude = median_magnitude * np.sqrt(periods_per_year)
    if declared_kind is not None or not are_price_levels:
        if declared_kind == "percent" and annualized_magnitude > MIN_DECLARED_PERCENT:
            return "percent"
        if (
            annualized_magnitude < MAX_ANNUALIZED_FRACTION
            and np.mean((nonzero_values < -1) & (nonzero_values > MAX_MISSING_RETURN_CODE))
            < MAX_INVALID_RETURN_FRACTION
        ):
            return "log" if declared_kind == "log" else "returns"
        if ANNUALIZED_PERCENT_RANGE[0] < annualized_magnitude < ANNUALIZED_PERCENT_RANGE[1]:
            return "percent"
    question = (
        f"{source_name} has values from {nonzero_values.min():g} to {nonzero_values.max():g}. What are they?"
    )
    raise AmbiguousInputError(question, "kind", list(KIND_DESCRIPTIONS.items()))


def to_simple_returns(returns: np.ndarray, unit: str) -> np.ndarray:
    """Convert percent, gross or log `returns` to fractions. Any other `unit` is returned unchanged."""
    if unit == "percent":
        return returns / 100
    if unit == "gross":
        return returns - 1
    return np.expm1(returns.clip(max=50)) if unit == "log" else returns


def _are_gross_returns(sample: np.ndarray, nonzero_values: np.ndarray) -> bool:
    if len(sample) <= MIN_ROWS_FOR_UNIT_DETECTION or abs(np.median(nonzero_values) - 1) >= MAX_GROSS_OFFSET:
        return False
    crossing_rate = np.mean((sample[1:] - 1) * (sample[:-1] - 1) < 0)
    return bool(
        np.quantile(np.abs(nonzero_values - 1), 0.95) < MAX_GROSS_SPREAD
        and crossing_rate > MIN_GROSS_CROSSING_RATE
    )


def _sample_varying_columns(values: np.ndarray) -> list[np.ndarray]:
    """Return the finite values of evenly spaced columns, omitting constant columns and those with under 3 values."""
    columns = (
        column[np.isfinite(column)]
        for column in values.T[:: max(1, values.shape[1] // DYNAMICS_SAMPLE_SERIES)]
    )
    return [column for column in columns if len(column) > 2 and column.min() < column.max()]


def is_price_like(values: np.ndarray) -> bool:
    """Return whether consecutive values are close in at least half of the columns, unlike returns or unrelated rows."""
    columns = _sample_varying_columns(values)
    has_small_steps = [
        np.median(np.abs(np.diff(column)))
        < MAX_PRICE_STEP_RATIO * np.median(np.abs(column - np.median(column)))
        for column in columns
    ]
    return sum(has_small_steps) >= len(has_small_steps) / 2


def are_random_walks(values: np.ndarray) -> bool:
    """Return whether the columns are random walks. Unlike `is_price_like`, this rejects sorted or grouped rows."""
    columns = [
        column for column in _sample_varying_columns(values) if len(column) >= MIN_ROWS_FOR_UNIT_DETECTION
    ]
    if len(columns) < 2:
        return False
    has_diffusive_growth = [
        np.median(np.abs(column[RANDOM_WALK_LAG:] - column[:-RANDOM_WALK_LAG]))
        > MIN_RANDOM_WALK_GROWTH * np.median(np.abs(np.diff(column)))
        for column in columns
    ]
    reversal_rates = [np.mean(np.diff(column)[1:] * np.diff(column)[:-1] < 0) for column in columns]
    return bool(
        np.mean(has_diffusive_growth) > 0.5
        and RANDOM_WALK_REVERSAL_RANGE[0] < np.median(reversal_rates) < RANDOM_WALK_REVERSAL_RANGE[1]
    )
