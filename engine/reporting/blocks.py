"""The document model: a page is a sequence of blocks, which each renderer (terminal, HTML, export) lays out.

Text is never parsed as markup. A style is a role name (muted, faint, strong, accent, good, warn, bad, high, low,
cursor, group3, gain2, loss2), and the renderer maps it to a colour.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ..messages import Message

if TYPE_CHECKING:
    import numpy as np

CLUSTER_STYLE_COUNT = 12
VALIDATION_STYLES = {"strong": "good", "weak": "warn", "none": "bad"}
# A verdict is the validation level of a clustering. The titles mention the groups, so that a verdict shown
# above a portfolio is not read as a rating of the portfolio.
VALIDATION_TITLES = {"strong": "strong groups", "weak": "weak groups", "none": "none to rely on"}


class Span(NamedTuple):
    """A run of text in one style."""

    text: str
    style: str = ""


Cell: TypeAlias = str | Span
RowIndices: TypeAlias = "Sequence[int] | np.ndarray"  # indices into a table's column values


def to_span(cell: Cell) -> Span:
    return Span(cell) if isinstance(cell, str) else cell


def get_cluster_style(label: int) -> str:
    """Return the style name of cluster `label`. Styles repeat cyclically, and unassigned items (-1) are muted."""
    return f"group{label % CLUSTER_STYLE_COUNT}" if label >= 0 else "muted"


class Paragraph:
    """Text that is wrapped to the available width, or truncated to one line if `is_clipped`."""

    def __init__(self, *parts: Cell, is_clipped: bool = False, bullet: Cell = "") -> None:
        self.parts, self.is_clipped, self.bullet = parts, is_clipped, bullet


def build_muted_paragraph(text: str) -> Paragraph:
    return Paragraph(Span(text, "muted"))


@dataclass(frozen=True)
class Heading:
    text: str
    style: str = "accent"


def _format_as_text(value: object) -> str:
    """Return `str(value)`, except that a `Message` keeps its option references."""
    return value if isinstance(value, Message) else str(value)


@dataclass(frozen=True, eq=False)
class Column:
    """A table column. Values are formatted only when their row is rendered, so a long column is cheap to build."""

    name: str
    values: "Sequence[Any] | np.ndarray"
    formatter: Callable[[Any], Cell] = _format_as_text
    align: str = "left"
    # If the table is too wide, all columns with the highest priority are dropped first. 0 is never dropped.
    drop_priority: int = 0
    exporter: Callable[[Any], Any] | None = None  # converts a value for export; None exports the raw value
    min_width: int | None = None  # the narrowest width to which text may be truncated
    header_style: str = "muted"
    is_monospace: bool = False  # the cells are character graphics, which need a fixed-width font
    width: int | None = None  # the width of the widest cell; if None, a sample of the cells is measured
    # Returns muted text that fills the unused width of a cell. It is never exported.
    annotator: Callable[[Any], str] | None = None
    is_wrapped: bool = False  # wrap long cells instead of truncating them; applies to the last column only
    gap: int | None = None  # the number of blank cells before the column; if None, the layout chooses it

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the results of the callbacks for every row, because most callbacks are unpicklable lambdas."""

        def precompute_by_row(function: Callable[[Any], Any] | None) -> Callable[[int], Any]:
            return list(map(function, self.values) if function else self.values).__getitem__

        functions = {
            "formatter": precompute_by_row(self.formatter),
            "exporter": precompute_by_row(self.exporter),
            "annotator": self.annotator and precompute_by_row(self.annotator),
        }
        return Column, (self.name, ()), vars(self) | functions | {"values": range(len(self.values))}


@dataclass(frozen=True, eq=False)
class TableBlock:
    """A table of equally long columns. `name` identifies it in exports and in the Python API."""

    name: str
    columns: Sequence[Column]
    row_order: "RowIndices | None" = None  # the rows to show, in order; None shows all
    is_selectable: bool = False
    has_header: bool = True

    @property
    def row_indices(self) -> RowIndices:
        return range(len(self.columns[0].values)) if self.row_order is None else self.row_order

    def drop_columns(self, *names: str) -> "TableBlock":
        return replace(self, columns=[column for column in self.columns if column.name not in names])


@dataclass(frozen=True, eq=False)
class Trace:
    """One data series of a chart."""

    name: str
    x: "np.ndarray"  # numbers or dates
    y: "np.ndarray"
    style: str
    is_faint: bool = False  # drawn dimmed, so that another trace is highlighted


@dataclass(frozen=True, eq=False)
class Chart:
    """Lines, points or stacked bands. Every trace is labelled, so that colour alone never identifies it."""

    title: str
    traces: Sequence[Trace]
    x_label: str = ""
    is_scatter: bool = False
    height: int | None = None  # in lines; None uses the remaining height of the viewport
    y_label: str = ""  # if empty, `x_label` is shown as a caption beside the title
    is_log_scale: bool = False  # applies to the vertical axis, whose values must then be positive
    is_stacked: bool = False  # the traces are fractions on shared dates, drawn as bands from the bottom up
    # A name for each x value of the traces, such as a period. Ticks are then at those values, ending with the last.
    x_names: Sequence[str] = ()
    is_zero_based: bool = False  # whether the vertical axis starts at 0, as that of counts should

    def select_named_ticks(self, max_count: int) -> tuple["np.ndarray", Sequence[str]]:
        """Return at most `max_count` evenly spaced x values, and their `x_names`."""
        step = -(-len(self.x_names) // max_count)
        ticks = slice((len(self.x_names) - 1) % step, None, step)
        return self.traces[0].x[ticks], self.x_names[ticks]


@dataclass(frozen=True)
class SideBySide:
    """Two pages side by side. They are stacked if either would be narrower than `min_width` columns."""

    left: "Page"
    right: "Page"
    min_width: int = 36
    max_right_fraction: float = 0.5  # of the total width; the left page gets the remainder
    left_width: int | None = None  # if set, the right page gets the remainder instead


Block: TypeAlias = Paragraph | Heading | TableBlock | Chart | SideBySide
Page: TypeAlias = Sequence[Block]


def flatten_blocks(page: Page) -> Iterator[Block]:
    """Yield the blocks of `page`, replacing each `SideBySide` by its contents."""
    for block in page:
        yield from flatten_blocks([*block.left, *block.right]) if isinstance(block, SideBySide) else [block]


def collect_table_blocks(page: Page) -> list[TableBlock]:
    return [block for block in flatten_blocks(page) if isinstance(block, TableBlock)]
