"""Reads user-supplied labels from a column of the dataset or from a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import lexists

import numpy as np

from ..config import DataInput, InMemoryInput, ReadOptions, expand_path
from ..dataset import Dataset, Diagnostic
from ..diagnostics import build_list_diagnostics, format_count, format_truncated_list
from ..errors import AmbiguousInputError, TrendtuiError
from ..messages import Message
from ..progress import NULL_MONITOR, ProgressMonitor
from . import vendors
from .cross_section.item_index import find_missing_markers
from .cross_section.leakage import check_label_leakage
from .layout.grid_sample import CellType, classify_cell
from .layout.table_structure import TableLayout
from .name_matching import find_name_index, match_names
from .table_selection import read_auxiliary_table

NOISE_LABEL = "-1"  # scikit-learn's label for an item that is in no cluster
MAX_SCANNED_COLUMNS = 60
NON_INTEGER_PATTERN = re.compile(r"-?\d*[.,]0*[1-9]\d*")


@dataclass(frozen=True)
class UserLabels:
    """A user-supplied clustering."""

    label_by_item: dict[str, str]
    column: str | None  # the dataset column that the labels come from, or None for a file
    diagnostics: tuple[Diagnostic, ...] = ()


def read_labels(
    column_or_file: DataInput,
    dataset: Dataset,
    options: ReadOptions | None = None,
    monitor: ProgressMonitor = NULL_MONITOR,
) -> UserLabels:
    """Read labels from the column of `dataset` named `column_or_file`, or else from that file or data frame.

    Items with a missing label or `NOISE_LABEL` are omitted. Raise `TrendtuiError` if no item has a label.
    """
    columns = [*dataset.text_data.columns, *dataset.numeric_data.columns]
    is_file = isinstance(column_or_file, InMemoryInput) or (
        bool(column_or_file) and lexists(expand_path(column_or_file))
    )
    column_index = (
        find_name_index(str(column_or_file), columns) if column_or_file in columns or not is_file else None
    )
    column: str | None = None
    diagnostics: list[Diagnostic] = []
    if column_index is not None:
        column = columns[column_index]
        values = (
            dataset.text_data[column]
            if column in dataset.text_data
            else dataset.numeric_data[column].map("{:.15g}".format)
        )
        labels = {item: text for item, text in values.items() if text not in ("", "nan")}
    elif is_file:
        options = options or ReadOptions()
        layout = read_auxiliary_table(column_or_file, dataset.items, options, monitor)
        labels, diagnostics = _read_label_file(layout, dataset.items, options.label_column)
    else:
        template = "--labels {value} is neither a file nor a column of {name}. Its columns are: {columns}."
        column_list = format_truncated_list(columns, 20) or Message("none; add some with --info")
        raise TrendtuiError(Message(template, value=column_or_file, name=dataset.name, columns=column_list))
    distinct_labels = set(labels.values())
    # On an ordinal scale, -1 is an ordinary value and does not mean noise.
    is_ordinal_scale = distinct_labels == {NOISE_LABEL, "1"} or "-2" in distinct_labels
    if not is_ordinal_scale:
        labels = {item: label for item, label in labels.items() if label != NOISE_LABEL}
    if not labels:
        raise TrendtuiError(f"{column_or_file} has no label for any item. Choose another column or file.")
    unlabeled_items = [item for item in dataset.items if item not in labels]
    diagnostics += build_list_diagnostics(
        "unmatched", f"{format_count(len(unlabeled_items), 'item')} without a label", unlabeled_items
    )
    diagnostics += check_label_leakage(dataset, labels, column)
    return UserLabels(
        {item: labels[item] for item in dataset.items if item in labels}, column, tuple(diagnostics)
    )


def _read_label_file(
    layout: TableLayout, items: Sequence[str], requested_column: str | None
) -> tuple[dict[str, str], list[Diagnostic]]:
    """Return the label of each item and the diagnostics, matching rows by ID, by row number or by row order."""
    grid, columns = layout.grid, np.flatnonzero(layout.column_types != CellType.EMPTY)[:MAX_SCANNED_COLUMNS]
    if len(columns) == 1:  # a single column in the order of the items, with or without a header
        rows = grid.non_empty_rows
        layout = replace(layout, body_rows=rows[1:] if len(rows) == len(items) + 1 else rows)
    cells_by_column = dict(
        zip(columns.tolist(), grid.get_text(layout.body_rows, columns).T.tolist(), strict=True)
    )
    key_column, item_by_key = (
        _find_key_column(layout, cells_by_column, items) if len(cells_by_column) > 1 else (None, {})
    )
    # A column of unique values contains IDs, so it is the label column only if there is no other candidate.
    id_columns = {
        column
        for column, texts in cells_by_column.items()
        if len(cells_by_column) > 1 and len(set(texts)) == len(texts) > 2
    }
    non_key_columns = [column for column in cells_by_column if column != key_column]
    candidate_columns = [column for column in non_key_columns if column not in id_columns] or non_key_columns
    is_in_item_order = len(layout.body_rows) == len(items) and not any(
        _are_non_positional_ids(cells_by_column[column]) for column in id_columns
    )
    if not candidate_columns or (key_column is None and not is_in_item_order):
        raise TrendtuiError(
            f"{layout.name} names none of the items, and is not a single column of {len(items):,} labels "
            f"(it has {len(layout.body_rows):,} rows). Add a column of ids, such as {items[0]}."
        )
    if requested_column:
        column = layout.resolve_column(requested_column, "label_column")
        cells_by_column[column] = grid.get_text(layout.body_rows, np.array([column]))[:, 0].tolist()
    else:
        column = _find_label_column(layout, {column: cells_by_column[column] for column in candidate_columns})
    match_method = (
        "row order"
        if key_column is None
        else layout.column_names[key_column] or f"the ids or row numbers in column {key_column + 1}"
    )
    origin = f"{layout.get_column_label(column)} of {layout.name}"
    diagnostics = [Diagnostic("read", f"Labels come from {origin}, matched by {match_method}.")]
    row_items = (
        list(items) if key_column is None else [item_by_key.get(text) for text in cells_by_column[key_column]]
    )
    labels: dict[str, str] = {}
    missing_markers = find_missing_markers(layout.column_names[column], cells_by_column[column])
    for item, text in zip(row_items, cells_by_column[column], strict=True):
        label = f"{float(text):.15g}" if re.fullmatch(r"-?\d+\.(0+|\d+e\+\d\d)", text) else text
        if item and text not in missing_markers and labels.setdefault(item, label) != label:
            raise TrendtuiError(
                f"{layout.name} labels {item} both {labels[item]} and {label}. Keep one row for it."
            )
    if key_column is not None:
        unmatched_keys = [text for text in cells_by_column[key_column] if text and text not in item_by_key]
        heading = f"In {layout.name} but not in the data"
        diagnostics += build_list_diagnostics("unmatched", heading, unmatched_keys)
    return labels, diagnostics


def _find_key_column(
    layout: TableLayout, cells_by_column: dict[int, list[str]], items: Sequence[str]
) -> tuple[int | None, dict[str, str]]:
    """Return the column that identifies each row's item, or None, and a mapping from its texts to `items`."""
    first_column = min(cells_by_column)
    matches_by_column = {
        column: match_names(texts, items)
        for column, texts in cells_by_column.items()
        if column == first_column or len(set(texts)) > len(texts) / 2 or not any(map(str.isdecimal, texts))
    }
    first_cells = cells_by_column[first_column]
    item_by_row_number = _match_row_numbers(first_cells, items)
    is_saved_index = (
        bool(layout.headers) and not layout.column_names[first_column] and items[-1] == str(len(items))
    )
    if all(map(str.isdecimal, first_cells)) and "0" not in items and ("0" in first_cells or is_saved_index):
        matches_by_column[first_column] = {}  # a 0-based index, whereas item numbers start at 1
    key_column = max(matches_by_column, key=lambda column: len(matches_by_column[column]))
    if matches_by_column[key_column]:
        return key_column, matches_by_column[key_column]
    return (first_column if item_by_row_number else None), item_by_row_number


def _match_row_numbers(texts: list[str], items: Sequence[str]) -> dict[str, str]:
    """Map `texts` to `items` if they are row numbers in any order, 0-based (pandas) or 1-based (R), or return {}."""
    item_by_number = {str(number): item for number, item in enumerate(items, 0 if "0" in texts else 1)}
    has_boundary_number = "0" in texts or str(len(items)) in texts
    if (
        has_boundary_number
        and len(set(texts)) == len(texts)
        and all(text in item_by_number for text in texts)
    ):
        return {text: item_by_number[text] for text in texts}
    return {}


def _are_non_positional_ids(texts: list[str]) -> bool:
    """Return whether the unique `texts` are names or unsorted numbers, which rules out matching by row order."""
    if all(text.isdecimal() for text in texts):
        return texts != sorted(texts, key=float)
    return classify_cell(texts[0]) == CellType.TEXT


def _find_label_column(layout: TableLayout, cells_by_column: dict[int, list[str]]) -> int:
    """Return the column with the best label-like name, preferring columns without fractional numbers.

    Raise `AmbiguousInputError` on a tie.
    """
    non_fractional_columns = [
        column
        for column, texts in cells_by_column.items()
        if not any(map(NON_INTEGER_PATTERN.fullmatch, texts))
    ]
    ranks = {
        column: vendors.LABEL.rank_name(layout.column_names[column])
        for column in non_fractional_columns or cells_by_column
    }
    best_columns = [column for column, rank in ranks.items() if rank == min(ranks.values())]
    if len(best_columns) > 1:
        column_list = format_truncated_list([*map(layout.get_column_label, best_columns)])
        question = f"Which column of {layout.name} holds the labels: {column_list}?"
        choices = [
            (
                layout.get_column_label(column),
                format_truncated_list(list(dict.fromkeys(cells_by_column[column])), 4),
            )
            for column in best_columns
        ]
        raise AmbiguousInputError(question, "label_column", choices)
    return best_columns[0]
