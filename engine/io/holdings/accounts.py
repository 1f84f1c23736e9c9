"""Finds the account of each row of a statement, from a column or from the titles of sections and sheets."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import vendors
from ..cross_section.records import Records
from ..dates import is_date
from ..layout.table_structure import TableLayout

NO_ACCOUNT = "(no account)"
MAX_HEADING_WORDS = 8  # a longer cell is a remark


def _find_account_title(titles: Sequence[str]) -> str:
    """Return the last of `titles` that names an account, without any date of the statement, or "" if none does."""
    names = (
        re.sub(r"(?i)^positions for (account )?|,? as of .*", "", title).strip() for title in reversed(titles)
    )
    return next(
        (name for name in names if vendors.ACCOUNT_TITLE_PATTERN.search(name) and not is_date(name)), ""
    )


def are_account_sections(layouts: list[TableLayout]) -> bool:
    """Return whether the titles of `layouts` name several accounts, and otherwise only asset classes."""
    accounts = [_find_account_title(layout.preamble_lines) for layout in layouts]
    return len(set(accounts) - {""}) > 1 and all(
        account or vendors.ASSET_CLASS_TITLE_PATTERN.search("".join(layout.preamble_lines[-1:]))
        for account, layout in zip(accounts, layouts, strict=True)
    )


def list_section_accounts(
    layouts: list[TableLayout], parts: list[Records], is_each_table_an_account: bool
) -> list[str]:
    """Return the account of each row of `parts`: the title above it, or its sheet. An asset class is no account.

    `parts` has the records of each of `layouts`. If `is_each_table_an_account` is true, a title need not resemble an
    account name.
    """
    accounts, account, sheet = [], NO_ACCOUNT, None
    has_several_sheets = len({layout.grid.sheet for layout in layouts}) > 1
    for layout, part in zip(layouts, parts, strict=True):
        title = "".join(layout.preamble_lines[-1:])
        if has_several_sheets and layout.grid.sheet != sheet:
            is_asset_class = vendors.ASSET_CLASS_TITLE_PATTERN.search(layout.grid.sheet or "")
            account = (
                account
                if is_asset_class and not _find_account_title([layout.title])
                else layout.grid.sheet or ""
            )
        elif account_title := _find_account_title(layout.preamble_lines):
            account = account_title
        elif is_each_table_an_account and not vendors.ASSET_CLASS_TITLE_PATTERN.search(title):
            account = title
        sheet, rows = layout.grid.sheet, part.numbers.index.to_numpy() - 1
        # A title may also be a row of the table, if the header is not repeated below it.
        title_by_row = {}
        for row in np.setdiff1d(layout.body_rows, rows[part.numbers.notna().any(axis=1)]).tolist():
            cells = list(filter(None, layout.grid.get_row(row, len(layout.column_types))))
            if len(cells) == 1 and cells[0] not in layout.items and _is_account_heading(cells[0]):
                title_by_row[row] = _find_account_title(cells)
        for row in sorted({*rows.tolist(), *title_by_row}):
            account = title_by_row.get(row) or account
            title_by_row[row] = account
        accounts += [title_by_row[row] for row in rows.tolist()]
    return accounts


def _is_account_heading(cell: str) -> bool:
    return (
        len(cell.split()) <= MAX_HEADING_WORDS
        and cell not in vendors.TOTAL_ROW_LABEL
        and not cell.endswith(".")
    )


def resolve_account_column(records: Records, key_column: str) -> tuple[Records, str | None]:
    """Return `records` with account numbers converted to text, and the account column with the most unique values."""
    numeric_columns = vendors.ACCOUNT.find_matches(records.numbers)
    if numeric_columns := [
        column for column in numeric_columns if (records.numbers[column].dropna() % 1 == 0).all()
    ]:
        text_columns = {
            column: records.numbers[column].map("{:.0f}".format).replace("nan", "")
            for column in numeric_columns
        }
        records = replace(
            records,
            numbers=records.numbers.drop(columns=numeric_columns),
            text=records.text.assign(**text_columns),
        )
    columns = [
        column
        for column in records.text
        if column != key_column and (column in vendors.ACCOUNT or column in vendors.ACCOUNT_SYNONYM)
    ]
    columns = columns or [
        column
        for column in vendors.ACCOUNT_TYPE.find_matches(records.text)
        if not all(cell in vendors.FUNDING_TYPE for cell in records.text[column].unique() if cell)
    ]
    return records, max(columns, key=lambda column: records.text[column].nunique(), default=None)
