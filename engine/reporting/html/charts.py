"""Renders a chart as a matplotlib figure or as SVG. Only this module imports matplotlib."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter
from rich.cells import cell_len

from ..blocks import Chart
from ..colors import LIGHT_THEME_COLORS
from ..glyphs import escape_control_characters

FIGURE_WIDTH, FIGURE_HEIGHT = 9, 3.3  # inches
LEGEND_HANDLE_WIDTH, LABEL_MARGIN = 0.6, 0.2  # inches
FONT_SIZE = 9
MAX_LABEL_LENGTH = 40
MAX_LEGEND_ROWS = 13
MAX_NAMED_TICKS = 9
MIN_LABEL_SPACING = 0.055  # between two line labels, as a fraction of the axes' height
# A line with at most this many points gets markers and a dash pattern, so that it is legible in black and white.
MAX_POINTS_WITH_MARKERS = 40
MAX_SCATTER_POINTS = 400  # per trace
_COLORS_BY_STYLE = {f"group{index}": color for index, color in enumerate(LIGHT_THEME_COLORS)}
_LEGEND_OPTIONS: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
_RC_PARAMS = {
    "svg.fonttype": "none",
    "svg.hashsalt": "trendtui",
    "text.parse_math": False,
    "font.size": FONT_SIZE,
}


class ChartFigure(Figure):
    """A figure that a notebook displays as SVG, even if pyplot has not been imported."""

    def _repr_svg_(self) -> str:
        buffer = io.StringIO()
        with _apply_rc_params():
            self.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return buffer.getvalue()[buffer.getvalue().index("<svg") :]


def build_figure(chart: Chart) -> ChartFigure:
    """Return a line chart, stacked bands, a scatter plot or, if the x values are strings, a bar chart.

    The margins, and if necessary the figure, are widened to fit the labels.
    """
    with _apply_rc_params():
        figure = ChartFigure(figsize=(FIGURE_WIDTH, FIGURE_HEIGHT))
        axes = figure.add_subplot()
        left_margin = 1.0 if chart.y_label else 0.65
        right_margin = _measure_label_width(trace.name for trace in chart.traces)
        if chart.traces and np.asarray(chart.traces[0].x).dtype.kind == "U":
            _plot_bars(axes, chart)
            left_margin, right_margin = (
                _measure_label_width(chart.traces[0].x),
                right_margin + LEGEND_HANDLE_WIDTH,
            )
        elif chart.is_stacked:
            _plot_bands(axes, chart)
            right_margin += LEGEND_HANDLE_WIDTH
        elif chart.is_scatter:
            right_margin = (right_margin + LEGEND_HANDLE_WIDTH) * _plot_scatter(axes, chart)
        elif chart.traces:
            _plot_lines(axes, chart)
        _label_axes(axes, chart)
        figure.set_figwidth(width := max(FIGURE_WIDTH, left_margin + right_margin + FIGURE_WIDTH / 2))
        figure.subplots_adjust(
            left_margin / width, 0.02 if axes.containers else 0.14, 1 - right_margin / width, 0.9
        )
    return figure


@contextmanager
def _apply_rc_params() -> Iterator[None]:
    # The browser renders the text, so warnings about glyphs missing from matplotlib's font are irrelevant.
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        yield


def _format_label(name: str) -> str:
    return escape_control_characters(
        name if len(name) <= MAX_LABEL_LENGTH else name[: MAX_LABEL_LENGTH - 1] + "…"
    )


def _measure_label_width(names: Iterable[str]) -> float:
    """Return the width in inches of the longest label, including `LABEL_MARGIN`.

    Chinese and Japanese characters are twice as wide as the placeholder glyph that matplotlib measures for them.
    """
    font, max_width_points = FontProperties(size=FONT_SIZE), 0.0
    for name in filter(None, map(_format_label, names)):
        width = text_to_path.get_text_width_height_descent(name, font, ismath=False)[0]
        max_width_points = max(max_width_points, width * cell_len(name) / len(name))
    return max_width_points / 72 + LABEL_MARGIN


def _plot_bars(axes: Axes, chart: Chart) -> None:
    """Plot horizontal bars, labelling integer values as counts and other values as percentages."""
    thickness, row_indices = 0.8 / len(chart.traces), np.arange(len(chart.traces[0].x))
    for index, trace in enumerate(chart.traces):
        positions = row_indices - 0.4 + (index + 0.5) * thickness
        bars = axes.barh(
            positions,
            trace.y,
            0.9 * thickness,
            color=_get_color(trace.style),
            label=_format_label(trace.name),
        )
        label_format = "{:,}" if trace.y.dtype.kind == "i" else "{:z.1%}"
        axes.bar_label(bars, [*map(label_format.format, trace.y.tolist())], padding=3, fontsize=FONT_SIZE - 2)
    axes.set_yticks(row_indices, [*map(_format_label, chart.traces[0].x)])
    axes.set(xticks=[], ylim=(len(row_indices) - 0.5, -0.5), xmargin=0.1)
    axes.tick_params(length=0)
    axes.spines["bottom"].set_visible(False)
    axes.legend(**_LEGEND_OPTIONS)


def _plot_bands(axes: Axes, chart: Chart) -> None:
    """Stack the traces, with a hatch pattern for each so that the chart is legible in black and white."""
    bands = axes.stackplot(
        chart.traces[0].x,
        [np.nan_to_num(trace.y) for trace in chart.traces],
        colors=[_get_color(trace.style) for trace in chart.traces],
        hatch=["", "//", "..", "\\\\", "xx", "--"],
        edgecolor="white",
    )
    axes.margins(0)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:.0%}"))
    axes.legend(bands[::-1], [_format_label(trace.name) for trace in chart.traces[::-1]], **_LEGEND_OPTIONS)


def _plot_lines(axes: Axes, chart: Chart) -> None:
    for index, trace in enumerate(chart.traces):
        is_short = len(trace.x) <= MAX_POINTS_WITH_MARKERS
        line_style = ["-", "--", ":"][index // 4 % 3] if is_short else "-"
        axes.plot(
            trace.x,
            trace.y,
            line_style,
            color=_get_color(trace.style),
            linewidth=1.1,
            marker="." if is_short else "",
        )
    if chart.is_log_scale:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    if np.asarray(chart.traces[0].x).dtype.kind == "i":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if chart.x_names:
        axes.set_xticks(*chart.select_named_ticks(MAX_NAMED_TICKS))
    if chart.is_zero_based:
        axes.set_ylim(bottom=0)
    axes.margins(x=0.01)
    _annotate_lines(axes, chart)


def _annotate_lines(axes: Axes, chart: Chart) -> None:
    """Label each line at its right end, without overlaps, so that the chart is legible in black and white."""
    scale = np.log if chart.is_log_scale else np.asarray
    low, high = scale(axes.get_ylim())
    sorted_traces = sorted(chart.traces, key=lambda trace: trace.y[-1])
    height = -MIN_LABEL_SPACING
    for rank, trace in enumerate(sorted_traces):
        max_height = 1 - MIN_LABEL_SPACING * (len(sorted_traces) - 1 - rank)
        height = min(
            max(float((scale(trace.y[-1]) - low) / (high - low)), height + MIN_LABEL_SPACING), max_height
        )
        name = _format_label(trace.name)
        axes.text(1.01, height, name, color=_get_color(trace.style), va="center", transform=axes.transAxes)


def _plot_scatter(axes: Axes, chart: Chart) -> int:
    """Plot the traces as points, and return the number of legend columns."""
    for trace, marker in zip(chart.traces, cycle("osv^D<>p")):
        step = -(-len(trace.x) // MAX_SCATTER_POINTS)
        style = {"color": _get_color(trace.style), "markersize": 2.5, "alpha": 0.6}
        axes.plot(trace.x[::step], trace.y[::step], marker, **style)  # type: ignore[arg-type]
    names = [_format_label(trace.name) for trace in chart.traces]
    column_count = max(1, -(-len(names) // MAX_LEGEND_ROWS))
    axes.legend(axes.lines, names, markerscale=2.5, ncols=column_count, **_LEGEND_OPTIONS)
    return column_count


def _label_axes(axes: Axes, chart: Chart) -> None:
    if chart.y_label:
        axes.set_title(escape_control_characters(chart.title), loc="left")
        axes.set_xlabel(escape_control_characters(chart.x_label))
        axes.set_ylabel(escape_control_characters(chart.y_label).replace(", ", ",\n"), fontsize=8)
    else:
        axes.set_title(
            escape_control_characters(" · ".join(filter(None, (chart.title, chart.x_label)))), loc="left"
        )
    axes.spines[["top", "right"]].set_visible(False)
    if not (axes.containers or chart.is_stacked):
        axes.grid(axis="y", color="#e6e6e6")


def _get_color(style: str) -> str:
    return _COLORS_BY_STYLE.get(style, "#a3a9b2")
