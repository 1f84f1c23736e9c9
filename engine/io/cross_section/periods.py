"""Finds the reporting period of each row of a feature table, and the items that have stopped reporting."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from .. import vendors
from ..dates import MONTH_NUMBERS, parse_year
from ..name_matching import Vocabulary, fold_text, normalize_id, tokenize_name
from .records import MIN_DATE_FRACTION, Records

MIN_ROWS_PER_DATE = 4  # in panel data; with fewer, the date is an attribute of each row
# A date column *separates* an item's rows if it has different dates in them. The period column separates at least this
# fraction of the rows that the finest date column separates.
MIN_SEPARATED_ROW_FRACTION = 0.2
MIN_CALENDAR_COVERAGE = 0.9  # items share a calendar if this fraction of the rows is on it
# If a larger fraction of the intervals between an item's rows skips a date, a missing row does not imply closure.
MAX_GAP_FRACTION = 0.05
# If a smaller fraction of the previous date's items has a row on a date, its reports are still arriving.
MIN_RETENTION = 2 / 3
ONE_YEAR = pd.Timedelta(days=366)

_PREFIX = "(?:f|fisc|fiscal|financial|cal|calendar|report|reporting|data|statement|period)?"
_SUFFIX = "(?:no|num|number|name)?"
_YEAR = Vocabulary(f"{_PREFIX}(?:year|yr) fy cy fyearq jahr geschaftsjahr annee ano anno")
_QUARTER = Vocabulary(f"{_PREFIX}(?:quarter|qtr|qrtr|qt|q){_SUFFIX} quartal trimestre")
_MONTH = Vocabulary(f"{_PREFIX}(?:month|mth|mon|mo){_SUFFIX} monat mois mes")
_HALF = Vocabulary(f"{_PREFIX}(?:half|halfyear|semester)")
_SUBPERIOD = Vocabulary(_MONTH, _QUARTER, _HALF, f"{_PREFIX}period{_SUFFIX} fp")
_DAY = Vocabulary("day dayofmonth")
_PERIOD_PATTERN = re.compile(r"period|fiscal|quarter|month|as ?of|balance|statement|snapshot|valuation|\bend")
_PUBLICATION_PATTERN = re.compile(
    r"\b(fil(l?ing|ed)|publi|announce|accepted|release|restate|revis|amend|update|modified|submi|received"
    r"|available|load|rdq)"
)
_YEAR_PATTERN = re.compile(r"(?:fy|cy)?[ ']*((?:19|20)?\d\d)")
_SUBPERIOD_PATTERN = re.compile(r"f?(?:q|qtr|quarter) ?[1-4]|[1-4]q|h[12]|[12]h")


def combine_period_columns(records: Records, feature_columns: Collection[str] = ()) -> Records:
    """Add a date column for a period that is written in parts, such as `FY` and `Qtr`, or as a label like `1Q24`.

    The date is the period's last day, and its source columns become codes. `feature_columns` are never sources.
    """
    feature_names = set(map(fold_text, feature_columns))
    columns = [name for name in (*records.text, *records.numbers) if fold_text(name) not in feature_names]
    source_columns, dates = (
        _parse_period_parts(records, columns) or _parse_period_labels(records) or ([], None)
    )
    if dates is None:
        return records
    date_column = f"end of {' and '.join(source_columns)}"
    source_texts = {column: _get_column_text(records, column) for column in source_columns}
    return replace(
        records,
        numbers=records.numbers.drop(columns=source_columns, errors="ignore"),
        text=records.text.assign(**source_texts, **{date_column: dates.dt.strftime("%Y-%m-%d").fillna("")}),
        code_columns=tuple(dict.fromkeys((*records.code_columns, *source_columns))),
        date_columns=(*(name for name in records.date_columns if name not in source_columns), date_column),
    )


def _get_column_text(records: Records, column: str) -> pd.Series:
    if column in records.text:
        return records.text[column]
    return records.numbers[column].map("{:g}".format, na_action="ignore").fillna("").astype(str)


def _parse_period_parts(records: Records, columns: list[str]) -> tuple[list[str], pd.Series] | None:
    """Return a year column with its month, quarter or half column, and each row's date; or None."""
    for year_column in _YEAR.find_matches(columns):
        years = _parse_years(_get_column_text(records, year_column))
        for part_column in _SUBPERIOD.find_matches(columns):
            source_columns = [year_column, part_column]
            months = _parse_end_months(part_column, _get_column_text(records, part_column))
            days = None
            if part_column in _MONTH and (day_column := _DAY.find_best_match(columns)):
                day_numbers = pd.to_numeric(_get_column_text(records, day_column), errors="coerce")
                if day_numbers.between(1, 31).all():
                    days, source_columns = day_numbers, [*source_columns, day_column]
            if (dates := _build_dates(years, months, days)) is not None:
                return source_columns, dates
    return None


def _parse_period_labels(records: Records) -> tuple[list[str], pd.Series] | None:
    """Return a text column of labels such as `FY2024`, `1Q24` or `FY24 Q1`, and each row's date; or None."""
    for column in records.text.columns.drop(list(records.date_columns)):
        if column not in _YEAR and column not in _SUBPERIOD:
            continue
        labels = records.text[column].str.casefold()
        parts = labels.str.extract(r"(^[1-4][qh]|[qh][1-4])", expand=False)
        year_texts = labels.str.replace(r"^[1-4][qh]|[qh][1-4]|[-_/]", " ", regex=True).str.strip()
        months = _parse_end_months(column, parts.fillna("fy").astype(str))
        has_marker = labels.str.contains("[a-z]")  # a bare number may be a count of periods
        if (dates := _build_dates(_parse_years(year_texts).where(has_marker), months)) is not None:
            return [column], dates
    return None


def _parse_years(texts: pd.Series) -> pd.Series:
    def parse_cell(text: str) -> float:
        match = _YEAR_PATTERN.fullmatch(normalize_id(fold_text(text)))
        return parse_year(match[1]) if match else np.nan

    return texts.map({text: parse_cell(text) for text in texts.unique()}).astype(float)


def _parse_end_months(column: str, texts: pd.Series) -> pd.Series:
    """Return the last month, from 1 to 12, of each period in `texts`, or NaN if the text names none."""
    max_number = pd.to_numeric(texts, errors="coerce").max()
    if column in _HALF:
        months_per_period = 6
    else:
        months_per_period = 1 if column in _MONTH or (column not in _QUARTER and max_number > 4) else 3

    def parse_month(text: str) -> float:
        text = normalize_id(fold_text(text)).rstrip(".")
        if text in ("fy", "annual"):
            return 12
        if _SUBPERIOD_PATTERN.fullmatch(text):
            return int(re.sub(r"\D", "", text)) * (6 if "h" in text else 3)
        if re.fullmatch(r"[mp]\d\d?", text):
            return int(text[1:])
        return int(text) * months_per_period if text.isdecimal() else MONTH_NUMBERS.get(text, np.nan)

    months = texts.map({text: parse_month(text) for text in texts.unique()}).astype(float)
    return months.where(months.between(1, 12))


def _build_dates(years: pd.Series, months: pd.Series, days: pd.Series | None = None) -> pd.Series | None:
    """Return the dates, at the month's end if `days` is None. Return None unless nearly every row has one."""
    is_valid = years.notna() & months.notna()
    if is_valid.mean() < MIN_DATE_FRACTION:
        return None
    month_starts = ((years - 1970) * 12 + months - 1).fillna(0).to_numpy(np.int64).astype("datetime64[M]")
    if days is None:
        dates = (month_starts + 1).astype("datetime64[D]") - 1
    else:
        dates = month_starts.astype("datetime64[D]") + days.to_numpy(np.int64) - 1
    return pd.Series(dates.astype("datetime64[s]"), years.index).where(is_valid)


def is_period_name(name: str) -> bool:
    """Return whether a date column called `name` gives the period that a row describes."""
    return not is_publication_name(name) and (
        name in vendors.DATE or bool(_PERIOD_PATTERN.search(" ".join(tokenize_name(name))))
    )


def is_year_name(name: str) -> bool:
    return name in _YEAR


def is_publication_name(name: str) -> bool:
    """Return whether a date column called `name` gives the day on which a row was filed or revised."""
    return bool(_PUBLICATION_PATTERN.search(" ".join(tokenize_name(name))))


def select_period_column(records: Records, ids: pd.Series | None) -> str:
    """Return the date column that gives each row's period, as opposed to a filing date or an item's attribute.

    The column must vary within items. Its name decides next, and then the number of distinct dates, because items
    share their periods but not their filing dates.

    `ids` has the item ID of each row, or is None if the table has no ID column.
    """
    columns = records.date_columns
    if len(columns) == 1:
        return columns[0]
    separated_counts = _count_separated_rows(records, ids, columns)
    max_count = max(separated_counts.values())

    def rank_column(column: str) -> tuple[bool, bool, int]:
        if is_period_name(column):
            # A bare year or quarter is coarser than a date beside it.
            return False, False, int(column in _YEAR or column in _SUBPERIOD)
        return is_publication_name(column), True, records.text[column].nunique() if max_count else 0

    return min(
        (column for column in columns if separated_counts[column] >= MIN_SEPARATED_ROW_FRACTION * max_count),
        key=lambda column: (*rank_column(column), -separated_counts[column]),
    )


def select_revision_column(records: Records, ids: pd.Series, period_column: str) -> str | None:
    """Return the date column that orders an item's several rows for one period, or None if there is none."""
    columns = [column for column in records.date_columns if column != period_column]
    if not columns:
        return None
    period_keys = ids.groupby([ids, records.text[period_column]]).ngroup()
    separated_counts = _count_separated_rows(records, period_keys, columns)
    column = max(columns, key=separated_counts.__getitem__)
    return column if separated_counts[column] else None


def _count_separated_rows(records: Records, keys: pd.Series | None, columns: Iterable[str]) -> dict[str, int]:
    """Return, by column, the number of distinct (key, date) pairs beyond one per key."""
    if keys is None:
        return dict.fromkeys(columns, 0)
    key_count = keys.nunique()
    return {column: keys.groupby([keys, records.text[column]]).ngroups - key_count for column in columns}


def find_closed_items(ids: pd.Series, dates: pd.Series, grace_periods: int) -> pd.Series:
    """Return the last date of each item that has stopped reporting, indexed by item.

    Only items on a common calendar can be closed: with irregular dates, a missing row means nothing. An item is closed
    if it has missed its median interval, plus `grace_periods`, by the last date whose reports are complete.

    `ids` and `dates` have one entry per row.
    """
    rows = pd.DataFrame({"item": ids, "date": dates.dt.normalize()}).dropna().drop_duplicates()
    rows = rows.sort_values("date", kind="stable")
    spans = rows.groupby("item")["date"].agg(["min", "max"])
    row_counts = rows["date"].value_counts().sort_index()
    started_counts = spans["min"].sort_values().searchsorted(row_counts.index, side="right")
    active_counts = started_counts - spans["max"].sort_values().searchsorted(row_counts.index)
    is_common = (row_counts >= MIN_ROWS_PER_DATE) & (2 * row_counts > active_counts)
    calendar_counts = row_counts[is_common]
    if calendar_counts.sum() < MIN_CALENDAR_COVERAGE * max(len(rows), 1):
        return spans["max"].iloc[:0]
    calendar = calendar_counts.index
    calendar_rows = rows.assign(period=calendar.get_indexer(rows["date"])).query("period >= 0")
    intervals = calendar_rows.groupby("item")["period"].diff()
    if (intervals > 1).sum() > MAX_GAP_FRACTION * intervals.count():
        return spans["max"].iloc[:0]
    retained_counts = np.bincount(calendar_rows["period"][intervals == 1], minlength=len(calendar))
    # Fiscal years that run ahead of the others give a few items later periods, which are not complete either.
    is_complete = (retained_counts >= MIN_RETENTION * calendar_counts.shift(fill_value=0)) & (
        2 * calendar_counts > calendar_counts.rolling(ONE_YEAR).max()
    )
    last_period = np.flatnonzero(is_complete)[-1]
    periods_by_item = calendar_rows.groupby("item")["period"]
    median_intervals = intervals.groupby(calendar_rows["item"]).median().fillna(1)
    is_overdue = last_period - periods_by_item.max() >= median_intervals + grace_periods
    follows_calendar = 2 * periods_by_item.size() >= rows.groupby("item").size()[is_overdue.index]
    last_dates = spans["max"][is_overdue.index]
    return last_dates[is_overdue & follows_calendar & (last_dates < calendar[last_period])]
