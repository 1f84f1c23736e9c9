"""Infers the role of each column in a table with one row per item, and reads the table into `Records`."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics
from .. import vendors
from ..dates import is_date, parse_dates
from ..layout.grid_sample import CellType, parse_cell_values
from ..layout.summary_rows import find_item_rows
from ..layout.table_structure import TableLayout
from ..name_matching import INTEGER_PATTERN, are_nearly_unique, fold_text, normalize_id, tokenize_name
from ..numbers import SENTINELS, is_missing, parse_numbers, read_numbers

MAX_SCANNED_TEXTS = 300
MIN_DATE_FRACTION = 0.8  # of a column's texts; the rest may be remarks
MIN_SEQUENCE_LENGTH = 5  # fewer values can be consecutive by chance
MAX_ROWS_PER_ID = 50  # a first column with an ID name that repeats more often contains classes
MIN_PERCENT_SIGN_RATIO = 0.25  # cells with % per cell without; fewer are typing errors
MIN_PERCENT_SCALE_RATIO = 10  # among cells such as 12%, 15 is about 100 times larger, whereas 0.15 is not
MIN_ACCOUNT_NUMBERS = 15  # fewer amounts can have the same length by chance
# Salaries and house prices often have 5 to 7 digits.
MIN_ACCOUNT_DIGITS, MIN_FIRST_COLUMN_ACCOUNT_DIGITS = 8, 5


class ColumnRole(Enum):
    """The type of content in a column of a table with one row per item."""

    NUMBER = auto()
    PERCENT = auto()  # percentages of which only some have a % sign
    BOOLEAN = auto()
    TEXT = auto()
    CODE = (
        auto()
    )  # identifiers, such as account numbers or industry codes; read as text even if they are digits
    DATE = auto()
    EMPTY = auto()


@dataclass(frozen=True, eq=False)
class Records:
    """The numeric and text columns of a table, indexed by line number until `index_by_item` is applied.

    `code_columns` and `date_columns` are columns of `text`.
    """

    numbers: pd.DataFrame
    text: pd.DataFrame
    code_columns: tuple[str, ...] = ()
    date_columns: tuple[str, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()

    def filter_rows(self, row_mask: pd.Series | np.ndarray, *diagnostics: Diagnostic) -> "Records":
        """Return the rows selected by `row_mask`, with `diagnostics` appended."""
        return Records(
            self.numbers[row_mask],
            self.text[row_mask],
            self.code_columns,
            self.date_columns,
            (*self.diagnostics, *diagnostics),
        )


def read_records(layout: TableLayout) -> Records:
    """Read the data rows of `layout`, excluding annotations, summaries and repeated headers."""
    rows, diagnostics = find_item_rows(layout)
    layout.check_row_widths(rows)
    labels, roles = layout.build_column_labels(), _infer_column_roles(layout, rows)
    numeric_columns = [
        column for column, role in enumerate(roles) if role in (ColumnRole.NUMBER, ColumnRole.PERCENT)
    ]
    values, is_unparsed = read_numbers(layout.grid, rows, numeric_columns, layout.decimal)
    values_by_column = dict(zip(numeric_columns, map(_replace_sentinel_with_nan, values.T), strict=True))
    numbers, text, map_column = {}, {}, partial(layout.grid.map_column, rows)
    for column, (label, role) in enumerate(zip(labels, roles, strict=True)):
        if role == ColumnRole.NUMBER:
            numbers[label] = values_by_column[column]
        elif role == ColumnRole.PERCENT:
            numbers[label] = values_by_column[column] / map_column(
                column, lambda cell: 1 if "%" in cell else 100
            )
        elif role == ColumnRole.BOOLEAN:
            numbers[label] = map_column(
                column, lambda cell: vendors.BOOLEAN_VALUES.get(fold_text(cell), np.nan)
            )
        elif role != ColumnRole.EMPTY:
            codes, texts = layout.grid.encode_column(rows, column)
            if role == ColumnRole.CODE:
                texts = pc.replace_substring_regex(texts, INTEGER_PATTERN.pattern, r"\1")
            text[label] = pd.array(texts.take(codes), dtype="str")

    def list_columns(role: ColumnRole) -> tuple[str, ...]:
        return tuple(label for label, column_role in zip(labels, roles, strict=True) if column_role == role)

    empty_columns = [
        labels[index]
        for index, role in enumerate(roles)
        if role == ColumnRole.EMPTY and layout.column_names[index]
    ]
    unparsed_cells = [
        layout.format_cell_reference(row, column)
        for index, column in enumerate(numeric_columns)
        for row in rows[is_unparsed[:, index]][:5]
    ]
    percent_heading = "Cells that lack the % sign of the others are read as percent in"
    diagnostics += build_list_diagnostics(
        "read", "Yes and no are read as 1 and 0 in", list_columns(ColumnRole.BOOLEAN)
    )
    diagnostics += build_list_diagnostics("suspicious", percent_heading, list_columns(ColumnRole.PERCENT))
    diagnostics += build_list_diagnostics("skipped", "Columns dropped for having no values", empty_columns)
    diagnostics += build_list_diagnostics(
        "suspicious", f"Cells of {layout.name} that are not numbers count as missing", unparsed_cells, 4
    )
    frames = pd.DataFrame(numbers, rows + 1, dtype=float), pd.DataFrame(text, rows + 1, dtype=str)
    return Records(*frames, list_columns(ColumnRole.CODE), list_columns(ColumnRole.DATE), tuple(diagnostics))


def _replace_sentinel_with_nan(values: np.ndarray) -> np.ndarray:
    """Replace a sentinel such as -999 with NaN, if it is far below every other value."""
    minimum = np.fmin.reduce(values)
    if minimum in SENTINELS and (values[values > minimum] > minimum / 2).all():
        return np.where(values == minimum, np.nan, values)
    return values


def _infer_column_roles(layout: TableLayout, rows: np.ndarray) -> list[ColumnRole]:
    """Return the role of each column, from the read options or else inferred from its name and cells."""
    options, columns = layout.options, range(len(layout.column_names))
    roles = {layout.resolve_column(name, "as_features"): ColumnRole.NUMBER for name in options.as_features}
    if options.id_column:
        roles[layout.resolve_column(options.id_column, "id_column")] = ColumnRole.CODE
    sampled_cells = layout.sample_cells(columns)
    # Fast path: most columns are numeric features, which a few sampled cells are enough to show.
    for column in layout.find_columns_by_type(CellType.NUMBER):
        if layout.column_names[column] not in vendors.CODE and _has_non_integer_values(
            sampled_cells[:, column], layout.decimal
        ):
            roles.setdefault(column, ColumnRole.NUMBER)
    return [roles.get(column) or _ColumnProfile(layout, rows, column).infer_role() for column in columns]


def _has_non_integer_values(sampled_cells: np.ndarray, decimal: str) -> bool:
    """Return whether `sampled_cells` include a non-integer and no % sign.

    A sample with % signs is inconclusive, because the entire column must be checked for cells that lack one.
    """
    return bool((parse_cell_values(sampled_cells[:10], decimal) % 1 > 0).any()) and "%" not in "".join(
        sampled_cells
    )


class _ColumnProfile:
    """Statistics of all the cells in one column, and the tests that infer its role."""

    def __init__(self, layout: TableLayout, rows: np.ndarray, column_index: int) -> None:
        self.name = layout.column_names[column_index]
        self.cell_type = layout.column_types[column_index]
        self.row_count = len(rows)
        self.is_first, self.is_index = column_index == 0, column_index < layout.grid.index_column_count
        codes, dictionary = layout.grid.encode_column(rows, column_index)
        # Many distinct texts are names, which would be slow to parse individually.
        if self.cell_type == CellType.TEXT and len(dictionary) > MAX_SCANNED_TEXTS:
            values, is_text = np.full(len(rows), np.nan), np.ones(len(rows), dtype=bool)
        else:
            values, is_text = (array[codes] for array in parse_numbers(dictionary, layout.decimal))
        is_number = np.isfinite(values)
        self.numbers, self.text_count, self.distinct_count = values[is_number], is_text.sum(), len(dictionary)
        self.has_percent = np.asarray(pc.match_substring(dictionary, "%"))[codes][is_number]
        self.distinct_texts = [
            text for text in dictionary[:MAX_SCANNED_TEXTS].to_pylist() if not is_missing(text)
        ]

    def infer_role(self) -> ColumnRole:
        """Return the first role whose test passes.

        Only integer columns, and numeric columns whose header is in `vendors.CODE`, reach the last three tests.
        """
        name, is_numeric = self.name, len(self.numbers) > self.text_count
        may_be_feature = is_numeric and name not in vendors.CODE
        if not self.distinct_texts or self._is_isolated_cell():
            return ColumnRole.EMPTY
        if may_be_feature and (self.numbers % 1).any():
            return ColumnRole.PERCENT if self._has_missing_percent_signs() else ColumnRole.NUMBER
        if (
            self.cell_type == CellType.DATE
            or np.mean([*map(is_date, self.distinct_texts)]) > MIN_DATE_FRACTION
        ):
            return ColumnRole.DATE
        if (
            name not in vendors.ID
            and (folded_texts := {*map(fold_text, self.distinct_texts)}) <= vendors.BOOLEAN_VALUES.keys()
        ):
            # A column that contains only F may mean female.
            return ColumnRole.TEXT if folded_texts in ({"f"}, {"n"}, {"t"}) else ColumnRole.BOOLEAN
        if not is_numeric:
            return (
                ColumnRole.CODE
                if vendors.is_code_name(name) and name not in vendors.SECTOR
                else ColumnRole.TEXT
            )
        if may_be_feature and self.row_count > 2 and np.isin(self.numbers, (0, 1)).all():
            return ColumnRole.NUMBER
        if (
            vendors.is_date_name(name)
            and not np.isnat(parse_dates(name, self.distinct_texts, "dmy")[0]).any()
        ):
            return ColumnRole.DATE
        is_code = self._has_code_indicator() or self._are_row_numbers() or self._are_account_numbers()
        return ColumnRole.CODE if is_code else ColumnRole.NUMBER

    def _is_isolated_cell(self) -> bool:
        return (
            not self.name
            and self.row_count > MIN_SEQUENCE_LENGTH
            and len(self.numbers) + self.text_count == 1
        )

    def _has_missing_percent_signs(self) -> bool:
        magnitudes = np.abs(self.numbers)
        with_percent, without_percent = (
            magnitudes[self.has_percent & (magnitudes > 0)],
            magnitudes[~self.has_percent & (magnitudes > 0)],
        )
        are_mixed = len(with_percent) >= MIN_PERCENT_SIGN_RATIO * len(without_percent) > 0
        return are_mixed and bool(
            np.median(without_percent) > MIN_PERCENT_SCALE_RATIO * np.median(with_percent)
        )

    def _has_code_indicator(self) -> bool:
        """Return whether the column's name, leading zeros or use as a data frame's index indicate a code."""
        name, has_leading_zeros = self.name, any(re.fullmatch(r"0\d+", text) for text in self.distinct_texts)
        has_code_name = (
            vendors.is_code_name(name) or vendors.is_classification_name(name) or name in vendors.DATE_PART
        )
        is_id = (
            self.is_first and name in vendors.ID and MAX_ROWS_PER_ID * self.distinct_count > self.row_count
        )
        return has_code_name or is_id or self.is_index or has_leading_zeros

    def _are_row_numbers(self) -> bool:
        if not self.distinct_count == len(self.numbers) == self.row_count:
            return False
        is_consecutive = self.numbers[0] in (0, 1) and bool((np.diff(self.numbers) == 1).all())
        has_counter_name = self.name in vendors.ROW_NUMBER or tokenize_name(self.name)[-1:] in (
            ("number",),
            ("num",),
        )
        is_unnamed_first_column = self.is_first and not tokenize_name(self.name)
        return (
            has_counter_name
            or is_unnamed_first_column
            or (is_consecutive and self.row_count >= MIN_SEQUENCE_LENGTH)
        )

    def _are_account_numbers(self) -> bool:
        """Return whether the values are long, nearly unique integers of equal length.

        Amounts differ in length, or are formatted as money.
        """
        is_amount = vendors.compute_metric_fraction([self.name]) or self.name in vendors.SIZE
        if is_amount or len(self.numbers) < MIN_ACCOUNT_NUMBERS:
            return False
        ids = [*map(normalize_id, self.distinct_texts)]
        is_long = len(ids[0]) >= (MIN_FIRST_COLUMN_ACCOUNT_DIGITS if self.is_first else MIN_ACCOUNT_DIGITS)
        have_equal_length = all(text.isdecimal() and len(text) == len(ids[0]) for text in ids)
        return is_long and have_equal_length and are_nearly_unique(self.distinct_count, self.row_count)
