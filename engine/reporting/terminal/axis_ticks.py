"""Chooses the positions and labels of the ticks on a chart's axes."""

import numpy as np

from ..formatters import format_number

MAX_TICK_LABEL_LENGTH = 7
CELLS_PER_TICK = 14  # on a horizontal axis


def _compute_round_ticks(low: float, high: float, max_intervals: int, min_step: float = 0) -> np.ndarray:
    """Return at most `max_intervals` + 1 ticks, with a step of 1, 2 or 5 times a power of ten."""
    steps = 10 ** np.floor(np.log10((high - low) / max_intervals)) * np.array([1, 2, 5, 10])
    step = max(min_step, steps[steps >= (high - low) / max_intervals][0])
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0


def compute_x_ticks(
    x_values: np.ndarray, low: float, high: float, max_intervals: int
) -> tuple[list[float], list[str]]:
    kind = np.asarray(x_values).dtype.kind
    if kind != "M":
        ticks = _compute_round_ticks(low, high, 2 * max_intervals, min_step=kind in "iu")
        return ticks.tolist(), [f"{tick:g}" for tick in ticks]
    first_date, last_date = np.array([low, high]).astype(int).astype("datetime64[D]")
    unit = "Y" if high - low > 3 * 365 else "M" if high - low > 90 else "D"
    dtype, step = f"datetime64[{unit}]", np.timedelta64(1, unit)  # type: ignore[call-overload]
    date_ticks = np.arange(first_date.astype(dtype) + step, last_date.astype(dtype) + step, step)
    date_ticks = date_ticks[
        :: max(1, -(-len(date_ticks) // (2 * max_intervals if unit == "Y" else max_intervals)))
    ]
    return date_ticks.astype("datetime64[D]").astype(float).tolist(), date_ticks.astype(str).tolist()


def compute_y_ticks(low: float, high: float, max_intervals: int) -> tuple[list[float], list[str]]:
    ticks = _compute_round_ticks(low, high, max_intervals)
    return ticks.tolist(), _format_tick_labels(ticks)


def compute_log_ticks(low: float, high: float, max_intervals: int) -> tuple[list[float], list[str]]:
    """Return the positions and labels of ticks at 1, 2 and 5 times the powers of ten, or fewer if those do not fit.

    `low`, `high` and the positions are base-10 logarithms.
    """
    powers = 10.0 ** np.arange(np.floor(low), np.ceil(high) + 1)
    for multiples in ([1, 2, 5], [1, 3], [1]):
        ticks = np.outer(powers, multiples).ravel()
        ticks = ticks[(np.log10(ticks) >= low) & (np.log10(ticks) <= high)]
        if len(ticks) <= max_intervals + 1:
            break
    return np.log10(ticks).tolist(), _format_tick_labels(ticks)


def _format_tick_labels(ticks: np.ndarray) -> list[str]:
    precise_labels = [f"{tick:.6g}" for tick in ticks]
    return (
        precise_labels
        if max(map(len, precise_labels), default=0) <= MAX_TICK_LABEL_LENGTH
        else [format_number(tick) for tick in ticks]
    )
