"""Fits a table's columns to the available width, and renders its rows lazily."""

from collections.abc import Iterable
from itertools import pairwise
from numbers import Real

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.text import Text

from ..blocks import Column, RowIndices, TableBlock, to_span
from ..glyphs import escape_control_characters
from .rich_text import WRAP_CONSOLE

WIDTH_SAMPLE_SIZE = 120  # the number of evenly spaced cells from which a column's width is measured
MIN_READABLE_WIDTH = 24  # a required text column is truncated below this only to keep an important column
MIN_ANNOTATION_WIDTH = 6
MAX_IMPORTANT_DROP_PRIORITY = 2  # the highest `Column.drop_priority` of an important column


class TableLines:
    """The rendered lines of a table: the header, if any, and one line per row. A table without rows has no lines.

    Column widths are measured on a sample of the rows unless `measure_all_rows` is true.
    """

    def __init__(self, table: TableBlock, width: int, measure_all_rows: bool) -> None:
        self._table, self._row_indices = table, table.row_indices
        row_count = len(table.columns[0].values)
        sample_indices = (
            self._row_indices
            if measure_all_rows
            else range(0, row_count, max(1, row_count // WIDTH_SAMPLE_SIZE))
        )
        content_widths = {
            column: column.width or _measure_column_width(column, sample_indices, table.has_header)
            for column in table.columns
        }
        self._widths = _allocate_column_widths(content_widths, width)
        self._gaps = [0, *_compute_gaps(self._widths, width)]

    def __len__(self) -> int:
        return len(self._row_indices) + self._table.has_header if len(self._row_indices) else 0

    def __getitem__(self, line: int) -> Text:
        row = line - self._table.has_header
        text = Text(end="")
        for (column, width), gap in zip(self._widths.items(), self._gaps, strict=True):
            if row < 0:
                text.append(" " * gap)
                text.append(
                    _align_text(escape_control_characters(column.name), width, column.align),
                    column.header_style,
                )
            else:
                _append_cell(text, column, column.values[self._row_indices[row]], gap, width)
        return text

    def wrap_lines(self) -> list[Text]:
        """Return all lines, with the overlong cells of the last column wrapped onto continuation lines."""
        (*_, (column, width)), lines = self._widths.items(), []
        indent = sum(self._widths.values()) + sum(self._gaps) - width
        for line in range(len(self)):
            row, text = line - self._table.has_header, self[line]
            if row < 0 or not column.is_wrapped:
                lines.append(text)
                continue
            cell_text, style = to_span(column.formatter(column.values[self._row_indices[row]]))
            first_line, *continuation_lines = Text(escape_control_characters(cell_text), style).wrap(
                WRAP_CONSOLE, max(1, width)
            )
            lines.append(Text.assemble(text[: len(chop_cells(text.plain, indent)[0])], first_line))
            lines += [Text.assemble(" " * indent, continuation) for continuation in continuation_lines]
        return lines


def _append_cell(line: Text, column: Column, value: object, gap: int, width: int) -> None:
    text, style = to_span(column.formatter(value))
    text, annotation = (
        escape_control_characters(text),
        escape_control_characters(column.annotator(value)) if column.annotator else "",
    )
    # A gap in the same style as the next cell merges with it, which halves the escape sequences of a grid.
    line.append(" " * gap, style)
    if annotation and (remaining_width := width - cell_len(text)) >= MIN_ANNOTATION_WIDTH:
        line.append(text, style)
        line.append(_align_text(f" {annotation}", remaining_width, "left"), "muted")
    else:
        line.append(_align_text(text, width, column.align), style)


def _measure_column_width(column: Column, sample_indices: RowIndices, has_header: bool) -> int:
    values = [column.values[row] for row in sample_indices]
    if values and isinstance(values[0], Real | str):
        values = list(set(values))
    if column.align == "right" and len(sample_indices) < len(column.values):
        # A number must never be truncated, so the minimum and maximum are measured too.
        numbers = [value for value in column.values if isinstance(value, float | Real) and value == value]
        values += [min(numbers), max(numbers)] if numbers else []
    cells = {to_span(column.formatter(value)).text for value in values} | {column.name if has_header else ""}
    return max(cell_len(escape_control_characters(cell)) for cell in cells)


def _flag_ambiguous_gaps(columns: Iterable[Column]) -> list[bool]:
    """Return, for each gap, whether an adjacent header contains a space, so that a one-cell gap is ambiguous."""
    return [" " in left.name + right.name for left, right in pairwise(columns)]


def _compute_gaps(widths: dict[Column, int], available_width: int) -> list[int]:
    """Return the gap widths: 2 for all if that fits, otherwise 2 for the ambiguous gaps if that fits, otherwise 1."""
    ambiguous_flags = _flag_ambiguous_gaps(widths)
    unused_width = available_width - _compute_total_width(widths)
    return [
        column.gap
        or (2 if unused_width >= (sum(ambiguous_flags) if is_ambiguous else len(ambiguous_flags)) else 1)
        for column, is_ambiguous in zip(list(widths)[1:], ambiguous_flags, strict=True)
    ]


def _compute_total_width(widths: dict[Column, int]) -> int:
    return sum(widths.values()) + len(widths) - 1


def _allocate_column_widths(content_widths: dict[Column, int], available_width: int) -> dict[Column, int]:
    """Return the width of each column that fits in `available_width`.

    Columns are dropped by descending `drop_priority`, and the remaining width is shared among the truncated columns.
    """
    widths = {
        column: min(content_width, column.min_width or content_width)
        for column, content_width in content_widths.items()
    }
    reserved_width = sum(
        max(0, min(content_width, MIN_READABLE_WIDTH) - widths[column])
        for column, content_width in content_widths.items()
        if not column.drop_priority
    )
    for priority in sorted({column.drop_priority for column in content_widths} - {0}, reverse=True):
        if available_width - _compute_total_width(widths) < (
            reserved_width if priority > MAX_IMPORTANT_DROP_PRIORITY else 0
        ):
            widths = {column: width for column, width in widths.items() if column.drop_priority != priority}
    for _ in range(available_width - _compute_total_width(widths) - sum(_flag_ambiguous_gaps(widths))):
        if not (
            truncated_columns := [column for column in widths if widths[column] < content_widths[column]]
        ):
            break
        widths[min(truncated_columns, key=lambda column: (column.drop_priority > 0, widths[column]))] += 1
    return widths


def _align_text(text: str, width: int, align: str) -> str:
    padding = width - cell_len(text)
    if padding < 0:
        return set_cell_size(text, max(0, width - 1)) + "…"
    left_padding = {"left": 0, "center": padding // 2, "right": padding}[align]
    return " " * left_padding + text + " " * (padding - left_padding)
