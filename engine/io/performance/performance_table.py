"""Builds the dataset of performance metrics as of any date, and warns about accounts with unreliable metrics."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from ...config import OPTIONS, ReadOptions
from ...dataset import Dataset, DatedTable, Diagnostic
from ...diagnostics import build_list_diagnostics, format_count
from ...errors import TrendtuiError
from ...messages import Message
from ..cross_section.feature_dataset import build_item_dataset, read_joined_table
from ..cross_section.item_index import index_by_item
from ..dates import get_frequency_name
from ..layout.table_structure import TableLayout, build_ambiguous_column_error
from ..name_matching import find_name_index
from .account_rows import read_account_rows
from .column_roles import find_size_columns, select_account_series
from .metrics import compute_log_index
from .valuation_calendar import MAX_DAYS_MOVED, build_calendar
from .window_measurement import MAX_LISTED_ACCOUNTS, AccountWindow, measure_window

# The fields of `ReadOptions` that apply only to account values.
PERFORMANCE_OPTIONS = ("value_column", "flow_column", "benchmark_column", "months")
# These depend on the account's benchmark and the market. As features, they would cluster the accounts by risk
# tolerance, and would shift for every account in the next quarter.
ABSOLUTE_METRICS = ("return", "max_drawdown")


def read_performance_table(
    source_name: str, layouts: Sequence[TableLayout], diagnostics: Sequence[Diagnostic]
) -> DatedTable:
    """Read the account values in the first of `layouts`. The columns of the others are joined by account.

    Raise `TrendtuiError` if the values do not span the window of `--months`.
    """
    builder = _MetricsBuilder(source_name, layouts, diagnostics)
    return DatedTable(tuple(builder.end_dates.tolist()), builder.build_dataset)


class _MetricsBuilder:
    """Holds what does not depend on the as-of date: each row's cumulative return, and the calendar."""

    def __init__(
        self, source_name: str, layouts: Sequence[TableLayout], diagnostics: Sequence[Diagnostic]
    ) -> None:
        layout, self._source_name, self._options = layouts[0], source_name, layouts[0].options
        rows = read_account_rows(source_name, layout)
        self._series = series = select_account_series(
            source_name, rows, layout.build_column_labels(), self._options
        )
        self._rows = rows = series.rows
        self._diagnostics = [*diagnostics, *series.diagnostics]
        self._auxiliary_tables = [*map(read_joined_table, layouts[1:])]

        # An account is emptied by a withdrawal. Any other zero stands for a missing value.
        values = np.where((series.values == 0) & (series.flows == 0), np.nan, series.values)
        self._log_index, self._undefined_counts = compute_log_index(rows.account_codes, values, series.flows)
        if not (calendar := build_calendar(rows.account_codes, rows.days, values > 0)):
            template = (
                "No account in {name} has a positive value on two dates, which --kind performance requires."
            )
            raise TrendtuiError(Message(template, name=source_name))
        self._calendar = calendar
        self._window_starts = calendar.find_window_starts(self._options.months)
        self._end_periods = np.flatnonzero(self._window_starts >= 0)
        self.end_dates = calendar.dates[self._end_periods]
        self._check_window()

        records = rows.records
        requested_features = _resolve_names(self._options.as_features, list(records.numbers))
        unused_sources = [name for name in series.source_columns if name not in requested_features]
        numbers = records.numbers.drop(columns=unused_sources, errors="ignore")
        self._size_columns = find_size_columns(numbers, series.values)
        text = records.text.mask(records.text == "")
        self._latest_records = replace(
            records,
            numbers=numbers.groupby(rows.account_codes).ffill(),
            text=text.groupby(rows.account_codes).ffill().fillna(""),
        )

    def _check_window(self) -> None:
        calendar, months = self._calendar, self._options.months
        step = calendar.months_per_period or 1
        if months % step:
            template = "{name} has a value every {step} months, so --months must be a multiple of {step}, not {months}."
            raise TrendtuiError(Message(template, name=self._source_name, step=step, months=months))
        if len(self.end_dates):
            return
        shorter_windows = (
            count
            for count in range(months - step, 0, -step)
            if (calendar.find_window_starts(count) >= 0).any()
        )
        max_months = next(shorter_windows, None)
        first_date, last_date = calendar.dates[~np.isnat(calendar.dates)][[0, -1]]
        raise TrendtuiError(
            Message(
                "The values of {name} run from {first_date} to {last_date}, which does not cover a window of "
                "{window}. "
                + ("Pass --months {max_months}, or export" if max_months else "Export")
                + " earlier values.",
                name=self._source_name,
                first_date=first_date,
                last_date=last_date,
                window=format_count(months, "month"),
                max_months=max_months,
            )
        )

    def build_dataset(self, as_of: date | None) -> Dataset:
        """Return the metrics over the last complete window that ends by `as_of`, for the open accounts."""
        calendar, end = self._calendar, self._find_end_period(as_of)
        start = self._window_starts[end]
        window_rows = calendar.select_window_rows(start, end)
        is_open = window_rows[:, -1] >= 0
        metrics, warnings = measure_window(
            self._build_window(window_rows, is_open, calendar.dates[start : end + 1])
        )

        records = self._latest_records
        end_rows = window_rows[is_open, -1]
        clashing_names = {name: f"{name} (file)" for name in records.numbers if name.casefold() in metrics}
        numbers = records.numbers.iloc[end_rows].rename(columns=clashing_names)
        records = replace(
            records,
            numbers=pd.concat([metrics.set_axis(numbers.index), numbers], axis=1),
            text=records.text.iloc[end_rows],
        )
        candidates = [
            *(ABSOLUTE_METRICS if "excess_return" in metrics else ()),
            *self._size_columns,
            *clashing_names.values(),
        ]
        requested_features = _resolve_names(self._options.as_features, list(records.numbers))
        if unknown_names := [
            name for name in self._options.as_features if not _resolve_names([name], list(records.numbers))
        ]:
            question = (
                f"{self._source_name} has no metric or numeric column {unknown_names[0]}. Which one is meant?"
            )
            raise build_ambiguous_column_error(question, "as_features", list(records.numbers))
        descriptive_columns = [name for name in dict.fromkeys(candidates) if name not in requested_features]
        summary = (
            f"Read {format_count(len(metrics), 'account')} as performance over "
            f"{format_count(self._options.months, 'month')}, from {get_frequency_name(calendar.periods_per_year)} "
            f"values of {calendar.dates[start]} to {calendar.dates[end]}."
        )
        diagnostics = [
            *self._diagnostics,
            Diagnostic("read", f"The metrics are as of {calendar.dates[end]}.", option="--to"),
            *build_list_diagnostics(
                "read",
                "Shown but not clustered, since they follow the market or the account's size",
                descriptive_columns,
                option="--as-features",
            ),
            *self._report_later_dates(end, as_of),
            *self._report_closed_accounts(is_open, end),
            *warnings,
        ]
        item_records = index_by_item(self._source_name, records, self._rows.id_column, None)
        return replace(
            build_item_dataset(self._source_name, item_records, summary, diagnostics, self._auxiliary_tables),
            id_column=self._rows.id_column,
            descriptive_columns=tuple(descriptive_columns),
            latest_date=calendar.dates[end].item(),
            performance_options=_format_inherited_options(self._options),
        )

    def _find_end_period(self, as_of: date | None) -> int:
        index = self.end_dates.searchsorted(np.datetime64(as_of or date.max), side="right") - 1
        if index < 0:
            template = (
                "{name} has no window of {window} that ends by {as_of}: the first ends on {first_date}. "
                "Choose a later --to, or fewer --months."
            )
            window = format_count(self._options.months, "month")
            raise TrendtuiError(
                Message(
                    template, name=self._source_name, window=window, as_of=as_of, first_date=self.end_dates[0]
                )
            )
        return int(self._end_periods[index])

    def _build_window(self, window_rows: np.ndarray, is_open: np.ndarray, dates: np.ndarray) -> AccountWindow:
        """Return the window of the accounts where `is_open`. `window_rows` is all accounts × `dates`, -1 if absent."""
        series, calendar, rows = self._series, self._calendar, window_rows[is_open]
        log_benchmark = None
        if series.log_benchmark is not None:
            log_benchmark = np.where(rows >= 0, series.log_benchmark[rows], np.nan)
            if series.is_benchmark_compounded:
                log_benchmark[np.isnan(log_benchmark).any(axis=1)] = np.nan
        return AccountWindow(
            self._rows.accounts[is_open],
            dates,
            np.where(rows >= 0, self._log_index[rows], np.nan),
            log_benchmark,
            self._undefined_counts[rows[:, -1]] > self._undefined_counts[rows[:, 0]],
            calendar.periods_per_year,
            MAX_DAYS_MOVED + 1 if calendar.is_daily else 1,
        )

    def _report_closed_accounts(self, is_open: np.ndarray, end: int) -> list[Diagnostic]:
        """Name the accounts that had a value before period `end`, and have none in it."""
        last_rows = self._calendar.row_indices[~is_open, : end + 1].max(axis=1)
        last_rows = last_rows[last_rows >= 0]
        last_rows = last_rows[np.argsort(-self._rows.days[last_rows].astype(np.int64), kind="stable")]
        accounts = self._rows.accounts[self._rows.account_codes[last_rows]]
        names = [
            f"{account} (until {day})"
            for account, day in zip(accounts, self._rows.days[last_rows], strict=True)
        ]
        heading = (
            f"Left out {format_count(len(names), 'account')} with no positive value on {self._calendar.dates[end]}, "
            "as closed"
        )
        return build_list_diagnostics("excluded", heading, names, MAX_LISTED_ACCOUNTS)

    def _report_later_dates(self, end: int, as_of: date | None) -> list[Diagnostic]:
        """Warn if the window ends well before `as_of`, or before the table's last rows."""
        calendar, end_date = self._calendar, self._calendar.dates[end]
        last_day = np.datetime64(as_of or date.max)
        if len(later_dates := calendar.dates[(calendar.dates > end_date) & (calendar.dates <= last_day)]):
            template = "The window ends on {end_date}: no values precede {later_date} by --months {months}."
            message = Message(
                template, end_date=end_date, later_date=later_dates[-1], months=self._options.months
            )
            return [Diagnostic("skipped", message)]
        if calendar.incomplete_date is not None and calendar.incomplete_date <= last_day:
            template = "The period to {later_date} is incomplete, so the window ends on {end_date}."
            return [
                Diagnostic(
                    "skipped", Message(template, later_date=calendar.incomplete_date, end_date=end_date)
                )
            ]
        period_days = 365 / calendar.periods_per_year
        if as_of and (as_of - end_date.item()).days > period_days + MAX_DAYS_MOVED:
            return [Diagnostic("gap", f"The last complete window up to {as_of} ends on {end_date}.")]
        return []


def _resolve_names(requested_names: Sequence[str], columns: list[str]) -> set[str]:
    return {
        columns[index] for name in requested_names if (index := find_name_index(name, columns)) is not None
    }


def _format_inherited_options(options: ReadOptions) -> dict[str, str]:
    """Return the text of the options, by name, that decide which metrics and features the values give."""
    texts = {}
    for field_name in ("kind", *PERFORMANCE_OPTIONS, "as_features"):
        if value := getattr(options, field_name):
            option = OPTIONS[field_name.replace("_", "-")]
            texts[option.name] = option.format_value(value)
    return texts
