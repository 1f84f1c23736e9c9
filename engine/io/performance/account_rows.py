"""Reads a long or wide table of account values into one sorted row per account and date."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...config import ReadOptions
from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics, format_count
from ...errors import TrendtuiError
from ...messages import Message
from .. import vendors
from ..cross_section.item_index import merge_id_variants, parse_date_column, pivot_variables, select_id_column
from ..cross_section.periods import combine_period_columns, select_period_column, select_revision_column
from ..cross_section.records import Records, read_records
from ..layout.table_structure import TableLayout, build_ambiguous_column_error
from ..name_matching import find_name_index
from .column_names import ACCOUNT, BENCHMARK, FLOW, MIN_ROWS_PER_ACCOUNT, VALUE

_LABEL_SEPARATOR_PATTERN = re.compile(r"[\s_:|/.-]+")


@dataclass(frozen=True, eq=False)
class AccountRows:
    """The rows of a table, sorted by account and then by date. `records` is indexed by position."""

    records: Records
    id_column: str
    date_column: str
    accounts: pd.Index  # in order of first appearance
    account_codes: np.ndarray  # each row's index into `accounts`
    days: np.ndarray  # each row's date, as datetime64[D]

    def filter_rows(self, row_mask: np.ndarray) -> "AccountRows":
        """Return the rows selected by `row_mask`, without the accounts that then have none."""
        records = self.records.filter_rows(row_mask)
        records = replace(
            records, numbers=records.numbers.reset_index(drop=True), text=records.text.reset_index(drop=True)
        )
        retained_codes, account_codes = np.unique(self.account_codes[row_mask], return_inverse=True)
        return replace(
            self,
            records=records,
            accounts=self.accounts[retained_codes],
            account_codes=account_codes,
            days=self.days[row_mask],
        )

    def shift_within_accounts(self, values: np.ndarray) -> np.ndarray:
        """Return, for each row, the latest non-NaN entry of `values` in the account's earlier rows, or NaN."""
        filled = pd.Series(values).groupby(self.account_codes).ffill()
        return filled.groupby(self.account_codes).shift().to_numpy()


def read_account_rows(source_name: str, layout: TableLayout) -> AccountRows:
    """Read `layout`, which has a row per account and date, or a row per date and columns per account.

    Raise `TrendtuiError` if it has no dates, or if an account has two different rows on one date.
    """
    options = layout.options
    labels = layout.build_column_labels()
    # Whole amounts can resemble codes. `options.as_features` may also name metrics, which are not columns yet.
    numeric_names = (
        *options.as_features,
        options.value_column,
        options.flow_column,
        options.benchmark_column,
    )
    numeric_labels = [
        labels[index]
        for name in numeric_names
        if name and (index := find_name_index(name, labels)) is not None
    ]
    records = read_records(replace(layout, options=replace(options, as_features=tuple(numeric_labels))))
    records = combine_period_columns(records)
    if options.date_column:
        records = _use_date_column(records, labels[layout.resolve_column(options.date_column, "date_column")])
    if not records.date_columns:
        template = (
            "{name} has no column of dates, which --kind performance requires. Name it with --date-column, "
            "or pass --kind features if the table has its metrics already."
        )
        raise TrendtuiError(Message(template, name=source_name))
    id_column = (
        labels[layout.resolve_column(options.id_column, "id_column")]
        if options.id_column
        else _select_account_column(records)
    )
    date_column = select_period_column(records, records.text[id_column] if id_column else None)
    if id_column is None:
        if len(records.text) >= MIN_ROWS_PER_ACCOUNT * records.text[date_column].nunique():
            question = f"{source_name} has several rows for each date. Which column identifies the account?"
            raise build_ambiguous_column_error(question, "id_column", labels)
        records, id_column, date_column = _melt_wide_table(records, date_column, options), "account", "date"
    elif (field_column := vendors.VARIABLE_NAME.find_best_match(records.text)) and records.numbers.shape[
        1
    ] == 1:
        records = pivot_variables(records, records.text[id_column], field_column)
    return _sort_rows(source_name, merge_id_variants(records, id_column), id_column, date_column, options)


def _use_date_column(records: Records, column: str) -> Records:
    """Return `records` with `column` as its only date column, whatever role was inferred for it."""
    text = records.text
    if column in records.numbers:
        text = text.assign(**{column: records.numbers[column].map("{:.0f}".format).astype(str)})
    return replace(
        records,
        numbers=records.numbers.drop(columns=column, errors="ignore"),
        text=text,
        code_columns=(*records.code_columns, *records.date_columns),
        date_columns=(column,) if column in text else (),
    )


def _select_account_column(records: Records) -> str | None:
    """Return the column that names each row's account, or None if the table has one row per date."""
    text = records.text
    date_count = max(text[column].nunique() for column in records.date_columns)
    named_columns = [column for column in ACCOUNT.find_matches(text) if column not in records.date_columns]
    if named_columns:  # a client may have several accounts
        return max(named_columns, key=lambda column: text[column].nunique())
    if len(text) < MIN_ROWS_PER_ACCOUNT * date_count and not vendors.ID.find_matches(text):
        return None
    column = select_id_column(records)
    return column if column and not text[column].is_unique else None


def _melt_wide_table(records: Records, date_column: str, options: ReadOptions) -> Records:
    """Return `records` in long format, with the columns `account`, `date` and one for each field.

    A header is an account and a field, as in `A1 value` or `flow_A1`, or only an account, whose values it holds. A
    field without an account, such as `benchmark`, applies to all accounts.
    """
    # Large whole amounts resemble account numbers, which a wide table does not have.
    codes = records.text[list(records.code_columns)].apply(pd.to_numeric, errors="coerce")
    is_amount = [name not in vendors.CALENDAR and name not in vendors.ROW_NUMBER for name in codes]
    numbers = pd.concat([records.numbers, codes.loc[:, is_amount].dropna(axis=1, how="all")], axis=1)
    requested_fields = [
        *filter(None, (options.value_column, options.benchmark_column)),
        *(options.flow_column or "").split(","),
    ]

    def is_field(name: str) -> bool:
        is_requested = find_name_index(name, requested_fields) is not None
        return bool(name) and (name in VALUE or name in FLOW or name in BENCHMARK or is_requested)

    shared_labels = [label for label in numbers if is_field(label) and label not in VALUE]
    splits = {label: _list_label_splits(label) for label in numbers.columns.drop(shared_labels)}
    accounts = {
        account
        for pairs in splits.values()
        for field, account in pairs
        if field in VALUE or field == options.value_column
    }
    # One account named "Growth Value" does not make the others' headers fields.
    has_value_fields = len(accounts) > 1 and 2 * sum(
        any(account in accounts for _, account in pairs) for pairs in splits.values()
    ) > len(splits)
    if not has_value_fields:
        accounts = set(splits)
    columns: dict[str, dict[str, pd.Series]] = {}
    for label, pairs in splits.items():
        matches = [pair for pair in pairs if pair[1] in accounts and (has_value_fields or is_field(pair[0]))]
        field, account = min(matches, key=lambda pair: not is_field(pair[0]), default=("value", label))
        columns.setdefault(account, {})[field] = numbers[label]
    if not columns:
        raise TrendtuiError("The table has no column of account values.")
    shared_columns = {label: numbers[label] for label in shared_labels}
    long_numbers = pd.concat([pd.DataFrame(shared_columns | fields) for fields in columns.values()])
    text = {
        "account": np.repeat(list(columns), len(numbers)),
        "date": np.tile(records.text[date_column], len(columns)),
    }
    diagnostics = (
        *records.diagnostics,
        Diagnostic("read", "The layout is a row per date and columns per account."),
    )
    return Records(
        long_numbers, pd.DataFrame(text, long_numbers.index, dtype=str), (), ("date",), diagnostics
    )


def _list_label_splits(label: str) -> list[tuple[str, str]]:
    """Return each (field, account) into which a separator divides `label`, longest field first."""
    halves = [
        (label[: match.start()], label[match.end() :]) for match in _LABEL_SEPARATOR_PATTERN.finditer(label)
    ]
    return sorted([*halves, *((right, left) for left, right in halves)], key=lambda pair: -len(pair[0]))


def _sort_rows(
    source_name: str, records: Records, id_column: str, date_column: str, options: ReadOptions
) -> AccountRows:
    """Sort `records`, dropping the rows without an account or a date, repeated rows and superseded revisions."""
    ids = records.text[id_column]
    days = parse_date_column(source_name, records.text[date_column], options.date_order).to_numpy(
        "datetime64[D]"
    )
    if (ids == "").any() and 1 < (
        ids != ""
    ).sum() == ids.nunique() - 1:  # a pivot table names each account once
        ids = ids.mask(ids == "").ffill().fillna("")
        records = replace(records, text=records.text.assign(**{id_column: ids.array}))
    is_usable = ~np.isnat(days) & (ids != "").to_numpy()
    if not is_usable.any():
        raise TrendtuiError(f"{source_name} has no row with a {id_column} and a valid date in {date_column}.")
    line_numbers = records.text.index.to_numpy()
    diagnostics = build_list_diagnostics(
        "skipped",
        f"Rows skipped for having no {id_column} or no valid date",
        [f"line {line}" for line in np.unique(line_numbers[~is_usable])],
    )
    account_codes, accounts = pd.factorize(ids)
    sort_keys = [days.astype(np.int64), account_codes]
    if revision_column := select_revision_column(records, ids, date_column):
        revisions = parse_date_column(source_name, records.text[revision_column], options.date_order)
        sort_keys.insert(0, revisions.to_numpy().astype(np.int64))
    order = np.lexsort(sort_keys)
    order = order[is_usable[order]]
    repeated_indices = np.flatnonzero(
        (np.diff(account_codes[order]) == 0) & (np.diff(days[order]).astype(int) == 0)
    )
    first_rows, second_rows = order[repeated_indices], order[repeated_indices + 1]
    values = records.numbers.to_numpy()
    is_conflict = ~np.isclose(values[first_rows], values[second_rows], rtol=1e-9, equal_nan=True).all(axis=1)
    if revision_column:
        is_conflict &= sort_keys[0][first_rows] == sort_keys[0][second_rows]
    if is_conflict.any():
        first_row, second_row = first_rows[is_conflict][0], second_rows[is_conflict][0]
        template = (
            "{name} has two different rows for {account} on {day}, in lines {first_line} and {second_line} "
            "({count} in all). Keep one row for each account and date, or skip the others with --skip-lines."
        )
        raise TrendtuiError(
            Message(
                template,
                name=source_name,
                account=ids.iloc[first_row],
                day=days[first_row],
                first_line=line_numbers[first_row],
                second_line=line_numbers[second_row],
                count=format_count(int(is_conflict.sum()), "conflict"),
            )
        )
    if len(repeated_indices):
        rule = f"superseded by a later {revision_column}" if revision_column else "identical to earlier ones"
        message = f"Dropped {format_count(len(repeated_indices), 'repeated row')}, {rule}."
        diagnostics.append(Diagnostic("skipped", message))
    order = np.delete(order, repeated_indices)
    sorted_records = replace(
        records,
        numbers=records.numbers.iloc[order],
        text=records.text.iloc[order],
        diagnostics=(*records.diagnostics, *diagnostics),
    )
    rows = AccountRows(sorted_records, id_column, date_column, accounts, account_codes[order], days[order])
    return rows.filter_rows(np.ones(len(order), dtype=bool))
