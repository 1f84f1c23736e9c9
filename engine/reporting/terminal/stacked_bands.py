"""Renders fractions over time as stacked bands of characters. Each band has its own glyph, so colour is optional."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from rich.text import Text

from ..blocks import Span, Trace
from .axis_ticks import CELLS_PER_TICK, compute_x_ticks
from .rich_text import to_rich_text

BAND_GLYPHS = "█▒▓░×-"  # from the bottom up; their ASCII fallbacks differ too
MIN_BAND_WIDTH = 12


def draw_stacked_bands(traces: Sequence[Trace], width: int, height: int) -> list[Text]:
    """Return at most `height` lines: the bands, whose full height is 100%, with a legend and a date axis."""
    legend = [
        to_rich_text(Span(f" {glyph} {trace.name}", trace.style))
        for glyph, trace in zip(BAND_GLYPHS, traces, strict=False)
    ]
    legend_width = min(max(line.cell_len for line in legend), 2 * width // 5)
    band_width, row_count = width - legend_width, height - 1
    if band_width < MIN_BAND_WIDTH or row_count < len(traces):
        return []
    dates = traces[0].x
    date_indices = np.arange(band_width) * len(dates) // band_width
    upper_edges = np.nan_to_num([trace.y[date_indices] for trace in traces]).cumsum(axis=0)
    lines = []
    for row in reversed(range(row_count)):
        band_indices = (upper_edges <= (row + 0.5) / row_count).sum(axis=0)  # len(traces) is above all bands
        line = to_rich_text(
            *(
                Span(BAND_GLYPHS[index] * len(list(run)), traces[index].style)
                if index < len(traces)
                else " " * len(list(run))
                for index, run in groupby(band_indices.tolist())
            )
        )
        if row < len(legend):
            legend[row].truncate(legend_width, overflow="ellipsis")
            line.append_text(legend[row])
        lines.append(line)
    return [*lines, _draw_date_axis(dates, band_width)]


def _draw_date_axis(dates: np.ndarray, width: int) -> Text:
    """Return labels that start where their dates do, on an axis that gives each of `dates` an equal width."""
    day_numbers, axis = dates.astype(float), ""
    ticks, labels = compute_x_ticks(dates, day_numbers[0], day_numbers[-1], max(2, width // CELLS_PER_TICK))
    for tick, label in zip(ticks, labels, strict=True):
        column = -(-int(day_numbers.searchsorted(tick)) * width // len(dates))
        if len(axis) < column <= width - len(label):
            axis = axis.ljust(column) + label
    return to_rich_text(Span(axis, "muted"))
