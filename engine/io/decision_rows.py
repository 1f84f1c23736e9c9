"""Reads a file of review decisions: an id, a decision, and optionally a note and dates."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..config import DataInput, ReadOptions
from ..dataset import Diagnostic
from ..diagnostics import build_list_diagnostics, format_count, format_truncated_list
from ..errors import TrendtuiError
from ..progress import ProgressMonitor
from .dates import parse_dates
from .layout.table_structure import TableLayout
from .name_matching import Vocabulary, match_names
from .table_selection import read_auxiliary_table

_HEADERS_BY_FIELD = {
    "decision": Vocabulary("decisions? reviewdecision disposition outcome finding conclusion"),
    "note": Vocabulary("notes? comments? remarks?"),
    "date": Vocabulary("decided decidedon decisiondate reviewed reviewedon reviewdate date"),
    "as_of": Vocabulary("asof"),
}
# An export puts an apostrophe before text that a spreadsheet would run as a formula.
_FORMULA_ESCAPE_PATTERN = re.compile(r"^'(?=[=+\-@])")


class DecisionRow(NamedTuple):
    item: str
    decision: str  # "" if the item is listed but undecided
    note: str
    date: datetime.date | None  # when the decision was made
    as_of: datetime.date | None  # the date of the data that was reviewed


def is_decision_file_header(name: str) -> bool:
    return any(name in headers for headers in _HEADERS_BY_FIELD.values())


def read_decision_rows(
    source: DataInput, items: Sequence[str], options: ReadOptions, monitor: ProgressMonitor
) -> tuple[list[DecisionRow], list[Diagnostic]]:
    """Return the rows of `source` whose id is one of `items`, and diagnostics that name the other rows.

    Raise `TrendtuiError` if there is no decision column, if no id matches, or if two rows contradict each other.
    """
    layout = _locate_header(read_auxiliary_table(source, items, options, monitor))
    layout.check_row_widths(layout.body_rows)
    all_columns = range(len(layout.column_names))
    column_by_field = {
        field: columns[0]
        for field, headers in _HEADERS_BY_FIELD.items()
        if (columns := layout.find_columns_by_name(headers, all_columns))
    }
    if "decision" not in column_by_field:
        labels = format_truncated_list(layout.build_column_labels())
        raise TrendtuiError(f"{layout.name} has no column named decision. Its columns are: {labels}.")
    cells = [
        [_FORMULA_ESCAPE_PATTERN.sub("", text) for text in texts]
        for texts in layout.grid.get_text(layout.body_rows, np.array(all_columns)).T.tolist()
    ]
    matches_by_column = {
        column: match_names(cells[column], items)
        for column in all_columns
        if column not in column_by_field.values()
    }
    id_column = max(matches_by_column, key=lambda column: len(matches_by_column[column]), default=None)
    if id_column is None or not matches_by_column[id_column]:
        raise TrendtuiError(
            f"{layout.name} names none of the items. Add a column of ids, such as {items[0]}."
        )

    def get_texts(field: str) -> list[str]:
        return cells[column_by_field[field]] if field in column_by_field else [""] * len(layout.body_rows)

    fields = zip(
        get_texts("decision"),
        get_texts("note"),
        _parse_date_cells(layout, get_texts("date")),
        _parse_date_cells(layout, get_texts("as_of")),
        strict=True,
    )
    rows, unmatched_ids = [], []
    for line_index, item_id, values in zip(layout.body_rows.tolist(), cells[id_column], fields, strict=True):
        row = DecisionRow(matches_by_column[id_column].get(item_id, ""), *values)
        if row.item:
            rows.append(row)
        elif item_id or row.decision:
            unmatched_ids.append(item_id or f"line {line_index + 1}, which has no id")
    rows = _merge_repeated_rows(layout.name, rows)
    decision_count = format_count(sum(bool(row.decision) for row in rows), "decision")
    return rows, [
        Diagnostic("read", f"Read {decision_count} from {layout.name}."),
        *build_list_diagnostics("unmatched", f"In {layout.name} but not in the data", unmatched_ids),
    ]


def _locate_header(layout: TableLayout) -> TableLayout:
    """Return `layout` with the last row up to its first data row that names a decision column as its header.

    In a table that has only text, layout detection may take the header for a title or for data.
    """
    rows = layout.grid.non_empty_rows
    for row in rows[rows <= layout.body_rows[0]][::-1].tolist():
        [cells] = layout.grid.get_text(np.array([row]), np.arange(len(layout.column_types))).tolist()
        if _HEADERS_BY_FIELD["decision"].find_matches(cells):
            body_rows = layout.body_rows[layout.body_rows > row]
            return replace(layout, header_rows=np.array([row]), headers=[cells], body_rows=body_rows)
    return layout


def _parse_date_cells(layout: TableLayout, texts: list[str]) -> list[datetime.date | None]:
    """Return the date of each text, or None for an empty one. Raise `TrendtuiError` for any other text."""
    if not (distinct_texts := [text for text in dict.fromkeys(texts) if text]):
        return [None] * len(texts)
    timestamps, _ = parse_dates(layout.name, distinct_texts, layout.options.date_order)
    date_by_text = dict(zip(distinct_texts, timestamps.astype("datetime64[D]").tolist(), strict=True))
    if invalid_texts := [text for text, date in date_by_text.items() if date is None]:
        raise TrendtuiError(
            f"{layout.name} has {invalid_texts[0]} in a column of dates. Write it as 2024-06-30."
        )
    return [date_by_text.get(text) for text in texts]


def _merge_repeated_rows(source_name: str, rows: list[DecisionRow]) -> list[DecisionRow]:
    """Return one row for each item and period. Raise `TrendtuiError` if an item has two different decisions."""
    merged_rows: dict[tuple[str, datetime.date | None], DecisionRow] = {}
    for row in rows:
        first = merged_rows.setdefault((row.item, row.as_of), row)
        if first.decision and row.decision and first.decision.casefold() != row.decision.casefold():
            raise TrendtuiError(
                f"{source_name} gives {row.item} both {first.decision} and {row.decision}. Keep one row for it."
            )
        merged_rows[row.item, row.as_of] = first._replace(
            decision=first.decision or row.decision,
            note="; ".join(filter(None, dict.fromkeys((first.note, row.note)))),
            date=first.date or row.date,
        )
    return list(merged_rows.values())
