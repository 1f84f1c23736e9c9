"""Renders a chart as terminal text. Only this module imports plotext, which keeps one global figure."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import plotext
from rich.text import Text

from ..blocks import Chart, Span, Trace
from ..glyphs import to_ascii
from .axis_ticks import CELLS_PER_TICK, compute_log_ticks, compute_x_ticks, compute_y_ticks
from .rich_text import to_rich_text
from .stacked_bands import draw_stacked_bands

MAX_CHART_POINTS = 700  # plotext's run time grows with the point count, and more points add no detail
MAX_LINE_POINTS = 200
MAX_FAINT_LINE_POINTS = 30  # for the dimmed traces behind a highlighted one
MIN_PLOT_WIDTH, MIN_PLOT_HEIGHT = 20, 4  # in a smaller area, only the title is drawn
_MARKERS = {"braille": "braille", "block": "hd", "ascii": "*"}
_FIRST_COLOR_CODE = 16  # a trace's index is passed through plotext as a 256-colour code with this offset
_ANSI_COLOR_PREFIX = "38;5;"
_ANSI_ESCAPE_PATTERN = re.compile(r"\x1b\[([0-9;]*)m")


def draw_chart(chart: Chart, width: int, height: int, marker: str) -> list[Text]:
    """Return at most `height` lines of `width` cells. `marker` is "braille", "block" or "ascii"."""
    caption = f"↑ {chart.y_label}" if chart.y_label else chart.x_label
    title = to_rich_text(Span(chart.title, "strong"), Span(f" · {caption}" if caption else "", "muted"))
    footer_lines = [to_rich_text(Span(f"→ {chart.x_label}".rjust(width), "muted"))] if chart.y_label else []
    for line in (title, *footer_lines):
        line.truncate(width, overflow="ellipsis")
    if chart.is_stacked:
        return [title, *draw_stacked_bands(chart.traces, width, height - 1)]
    return [title, *_plot_traces(chart, width, height - 1 - len(footer_lines), marker), *footer_lines]


def _plot_traces(chart: Chart, width: int, height: int, marker: str) -> list[Text]:
    traces = _prepare_traces(chart)
    if not traces or width < MIN_PLOT_WIDTH or height < MIN_PLOT_HEIGHT:
        return []

    row_count = height - 2  # excludes the x axis and its tick labels
    x_low, x_high = _compute_axis_limits([trace.x for trace in traces])
    y_low, y_high = _compute_axis_limits(
        [trace.y for trace in traces] + ([np.zeros(1)] if chart.is_zero_based else [])
    )
    labels_by_row = {} if chart.is_scatter else _assign_label_rows(traces, y_low, y_high, row_count)
    margin = min(max((label.cell_len for label in labels_by_row.values()), default=0), 2 * width // 5)
    plotext.clear_figure()
    plotext.theme("clear")
    plotext.limit_size(False, False)
    plotext.plot_size(width - margin, height)
    plotext.xaxes(True, False)
    plotext.yaxes(True, False)
    plotext.xlim(x_low, x_high)
    plotext.ylim(y_low, y_high)
    tick_count = max(2, (width - margin) // CELLS_PER_TICK)
    if chart.x_names:
        x_ticks, x_labels = chart.select_named_ticks(tick_count)
        plotext.xticks(x_ticks.astype(float).tolist(), list(x_labels))
    else:
        plotext.xticks(*compute_x_ticks(chart.traces[0].x, x_low, x_high, tick_count))
    plotext.yticks(
        *(compute_log_ticks if chart.is_log_scale else compute_y_ticks)(
            y_low, y_high, max(3, min(6, row_count // 2))
        )
    )
    for color_code, trace in enumerate(traces, _FIRST_COLOR_CODE):
        points = trace.x.tolist(), trace.y.tolist()
        if chart.is_scatter:
            plotext.scatter(*points, marker=to_ascii(trace.name[0]), color=color_code)
        else:
            glyph = "." if marker == "ascii" and trace.is_faint else _MARKERS[marker]
            plotext.plot(*points, marker=glyph, color=color_code)
    lines = [_parse_ansi_line(line, traces) for line in plotext.build().split("\n")[:height]]
    for row, label in labels_by_row.items():
        label.truncate(margin, overflow="ellipsis")
        lines[row].append_text(label)
    return lines


def _prepare_traces(chart: Chart) -> list[Trace]:
    """Return the non-empty traces, downsampled. Faint traces come first, so that the others are drawn over them."""
    points_per_trace = MAX_CHART_POINTS // max(1, len(chart.traces))
    has_faint_traces = any(trace.is_faint for trace in chart.traces)
    traces = []
    for trace in sorted(chart.traces, key=lambda trace: not trace.is_faint):
        if chart.is_scatter:
            max_points = points_per_trace
        elif trace.is_faint:
            max_points = min(points_per_trace, MAX_FAINT_LINE_POINTS)
        else:
            max_points = MAX_LINE_POINTS if has_faint_traces else min(points_per_trace, MAX_LINE_POINTS)
        traces.append(_resample_trace(trace, max_points, chart.is_log_scale))
    return [trace for trace in traces if len(trace.x)]


def _resample_trace(trace: Trace, max_points: int, is_log_scale: bool) -> Trace:
    """Return `trace` with at most `max_points` finite points, as floats.

    With `is_log_scale`, y is replaced by its logarithm, because plotext's own log axis crashes.
    """
    x, y = np.asarray(trace.x).astype(float), np.asarray(trace.y, dtype=float)
    if is_log_scale:
        y = np.log10(np.where(y > 0, y, np.nan))
    indices = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(indices) > max_points:
        indices = indices[np.linspace(0, len(indices) - 1, max(2, max_points)).round().astype(int)]
    return replace(trace, x=x[indices], y=y[indices])


def _compute_axis_limits(series: Sequence[np.ndarray]) -> tuple[float, float]:
    low, high = float(min(map(np.min, series))), float(max(map(np.max, series)))
    padding = 0 if high - low > 1e-9 * max(abs(low), abs(high)) else max(1, abs(low) / 100)
    return low - padding, high + padding


def _parse_ansi_line(line: str, traces: Sequence[Trace]) -> Text:
    """Convert a line of plotext's output to Rich text, mapping each colour code back to its trace's style."""
    text, style = Text(end=""), "muted"
    for index, token in enumerate(_ANSI_ESCAPE_PATTERN.split(line)):
        if index % 2 == 0:
            text.append(token, style)
        elif token.startswith(_ANSI_COLOR_PREFIX):
            trace = traces[int(token.removeprefix(_ANSI_COLOR_PREFIX)) - _FIRST_COLOR_CODE]
            style = "faint" if trace.is_faint else trace.style
        else:
            style = "muted"
    return text


def _assign_label_rows(traces: Sequence[Trace], low: float, high: float, row_count: int) -> dict[int, Text]:
    """Return the trace labels by row, each near the end of its line and in the same vertical order.

    With more traces than rows, labels share rows and are shortened to their first word unless they are highlighted.
    """
    has_faint_traces = any(trace.is_faint for trace in traces)
    labels_by_row: dict[int, Text] = {}
    row = -1
    for rank, trace in enumerate(sorted(traces, key=lambda trace: -trace.y[-1])):
        is_highlighted, name = has_faint_traces and not trace.is_faint, trace.name
        if len(traces) <= row_count:
            end_row = round((high - trace.y[-1]) / (high - low) * (row_count - 1))
            row = min(max(end_row, row + 1), row_count - (len(traces) - rank))
        else:
            row = rank * row_count // len(traces)
            name = name if is_highlighted else name.partition(" ")[0]
        if is_highlighted:
            labels_by_row[row] = to_rich_text(Span(f"◂{name}", trace.style)) + labels_by_row.get(row, Text())
        else:
            label = Span(f" {name}", "muted" if trace.is_faint else trace.style)
            labels_by_row[row] = labels_by_row.get(row, Text()) + to_rich_text(label)
    return labels_by_row
