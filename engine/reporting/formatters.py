"""Value formatters, and builders for the common column types."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..config import CONSENSUS_METHOD, METHOD_TITLES, USER_LABELS, ClusteringKey, format_cluster_id
from .blocks import Cell, Column, Span, get_cluster_style

if TYPE_CHECKING:
    from ..dataset import Dataset

MISSING_TEXT = "–"
_METHOD_DISPLAY_NAMES = METHOD_TITLES | {CONSENSUS_METHOD: "lasting groups", USER_LABELS: "your labels"}


def make_nullable_formatter(formatter: Callable[[float], str]) -> Callable[[float | None], str]:
    """Wrap `formatter` so that it formats None and NaN as `MISSING_TEXT`."""
    return lambda value: MISSING_TEXT if value is None or math.isnan(value) else formatter(value)


def _format_three_digits(value: float) -> str:
    """Format `value` with about three significant digits, in scientific notation if it is very large or small."""
    magnitude = abs(value)
    if 99.95 <= magnitude < 1e6:
        return f"{value:,.0f}"
    if magnitude < 0.1 and (magnitude >= 0.001 or not magnitude):
        return f"{value:.3f}" if magnitude else "0"
    return (
        f"{value:#.3g}" if 0.1 <= magnitude < 100 else f"{value:.1e}".replace("e+0", "e").replace("e-0", "e-")
    )


format_number = make_nullable_formatter(_format_three_digits)
format_two_decimals = make_nullable_formatter("{:z,.2f}".format)
format_signed = "{:+z.2f}".format
format_three_decimals = make_nullable_formatter("{:z.3f}".format)
format_percent = make_nullable_formatter("{:z.1%}".format)
format_integer_percent = make_nullable_formatter("{:z.0%}".format)
format_p_value = make_nullable_formatter(lambda p: "<.001" if p < 0.001 else f"{p:.3f}".removeprefix("0"))


def get_method_name(method: str) -> str:
    """Return the display name of `method`, such as "C-NMF" for "cnmf"."""
    return _METHOD_DISPLAY_NAMES[method]


def format_clustering_key(clustering_key: ClusteringKey, cluster_count: int | None = None) -> str:
    """Format `clustering_key`, naming the method unless it is `CONSENSUS_METHOD`.

    `cluster_count` is the number of non-empty clusters. If it differs from the requested k, both are shown.
    """
    k_text = (
        f"k={clustering_key.k}"
        if cluster_count in (None, clustering_key.k)
        else f"k={cluster_count} ({clustering_key.k} tried)"
    )
    return (
        k_text
        if clustering_key.method == CONSENSUS_METHOD
        else f"{get_method_name(clustering_key.method)} · {k_text}"
    )


def build_cluster_id_span(label: int) -> Span:
    """Return the letter of cluster `label` in the cluster's colour."""
    return Span(format_cluster_id(label), get_cluster_style(label))


def draw_bar(fraction: float, width: int) -> str:
    """Return a bar that fills `fraction` (clipped to 0..1) of `width` cells, in steps of one eighth of a cell."""
    eighths = round(8 * width * min(max(fraction, 0), 1))
    return "█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()


def draw_progress_bar(completed: float, total: float, width: int = 8) -> str:
    filled = int(width * min(1, completed / (total or 1)))
    return "▰" * filled + "▱" * (width - filled)


def build_numeric_column(
    name: str, values: Any, formatter: Callable[[Any], Cell] = format_number, drop_priority: int = 0
) -> Column:
    """Return a right-aligned column. In a narrow table, the highest `drop_priority` is hidden first, and 0 never."""
    return Column(name, values, formatter, "right", drop_priority)


def build_text_column(name: str, values: Any, drop_priority: int = 0, min_width: int = 8) -> Column:
    """Return a left-aligned column, whose text may be truncated to `min_width` terminal cells."""
    return Column(name, values, drop_priority=drop_priority, min_width=min_width)


def build_lazy_column(name: str, row_count: int, format_row: Callable[[int], str]) -> Column:
    """Return a text column that calls `format_row` only for the rows that are rendered or exported."""
    return Column(name, range(row_count), format_row, exporter=format_row, min_width=20)


def build_item_columns(
    dataset: "Dataset", items: Sequence[str], name: str = "item", drop_priority: int = 2
) -> list[Column]:
    """Return a column of `items`, followed by a column of their names if `dataset` has a name column."""
    columns = [build_text_column(name, items, min_width=min(max(map(len, items), default=0), 12))]
    if dataset.name_column:
        names = dataset.text_data[dataset.name_column].reindex(list(items), fill_value="").tolist()
        columns.append(build_text_column("name", names, drop_priority, min_width=14))
    return columns


def build_item_title_span(dataset: "Dataset", item: str) -> Span:
    """Return the id `item` in bold, followed by its name if `dataset` has one."""
    name = dataset.text_data[dataset.name_column].get(item, "") if dataset.name_column else ""
    return Span(f"{item} ({name})" if name and name != item else item, "strong")


def export_cluster_id(label: int) -> str:
    """Return the cluster id of `label` for an export, which is empty for an unassigned item."""
    return format_cluster_id(label) if label >= 0 else ""
