"""Charts the growth of the clusters of price data."""

import numpy as np

from ..analysis import Analysis, require_panel
from ..clustering import compute_cluster_growth
from ..decomposition import Decomposition
from ..labeling import format_cluster_title
from ..preprocessing import Panel
from .blocks import Chart, Trace, get_cluster_style

MAX_TRACES = 12  # the number of cluster colours
MAX_PLOTTED_DATES = 400
# The ratio of maximum to minimum above which the top curve would flatten the others on a linear axis.
LOG_SCALE_THRESHOLD = 6


def build_growth_chart(
    analysis: Analysis, fit: Decomposition, *, selected_label: int | None = None, max_traces: int = MAX_TRACES
) -> Chart:
    """Return the growth of the `max_traces` largest clusters. `selected_label` is always included and highlighted."""
    sizes = fit.cluster_sizes
    visible_labels = sorted(
        sorted(sizes, key=lambda label: (label != selected_label, -sizes[label]))[:max_traces]
    )
    traces = [
        Trace(
            format_cluster_title(analysis, fit, label),
            *get_growth_curve(analysis, fit, label),
            get_cluster_style(label),
            is_faint=selected_label in sizes and label != selected_label,
        )
        for label in visible_labels
    ]
    return build_auto_scaled_chart(
        "Trends",
        traces,
        f"{len(visible_labels)} of {len(sizes)}, " if len(visible_labels) < len(sizes) else "",
    )


def build_trend_chart(analysis: Analysis, fit: Decomposition, label: int) -> Chart:
    return build_auto_scaled_chart(
        "Trend", [Trace("", *get_growth_curve(analysis, fit, label), get_cluster_style(label))]
    )


def build_auto_scaled_chart(title: str, traces: list[Trace], caption_prefix: str = "") -> Chart:
    """Return a chart of `traces` that start at 100, on a logarithmic axis if they span a wide range."""
    values = [trace.y for trace in traces]
    is_log_scale = bool(values) and bool(np.max(values) > LOG_SCALE_THRESHOLD * np.min(values))
    return Chart(
        title,
        traces,
        f"{caption_prefix}growth of 100{', ratio scale' if is_log_scale else ''}",
        is_log_scale=is_log_scale,
    )


def get_growth_curve(analysis: Analysis, fit: Decomposition, label: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the plotted dates and, for each, the value of 100 invested in the members of cluster `label`."""
    dates, curves = analysis.preprocessed.cache.get_latest(
        _compute_growth_curves, fit, lambda: _compute_growth_curves(require_panel(analysis), fit)
    )
    return dates, curves[label]


def _compute_growth_curves(panel: Panel, fit: Decomposition) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    date_indices = np.unique(np.linspace(0, len(panel.dates) - 1, MAX_PLOTTED_DATES).round().astype(int))
    return panel.dates[date_indices], compute_cluster_growth(panel, fit.labels, date_indices)


def draw_sparkline(values: np.ndarray, width: int) -> str:
    """Return `width` block characters for evenly spaced `values`, scaled from their minimum to their maximum."""
    glyphs = "▁▂▃▄▅▆▇█"
    points = values[np.linspace(0, len(values) - 1, max(2, width)).astype(int)]
    heights = (points - points.min()) / (np.ptp(points) or 1)
    return "".join(glyphs[min(int(height * len(glyphs)), len(glyphs) - 1)] for height in heights)
