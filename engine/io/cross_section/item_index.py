"""Selects the ID column of a feature table, and reduces the table to one row per item."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from itertools import islice

import numpy as np
import pandas as pd

from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics, format_count
from ...errors import TrendtuiError
from ...messages import Message
from .. import vendors
from ..dates import is_month_or_quarter, parse_dates
from ..name_matching import (
    are_nearly_unique,
    deduplicate_names,
    match_names,
    merge_name_variants,
    normalize_name,
    tokenize_name,
)
from ..numbers import is_missing
from .periods import (
    MIN_ROWS_PER_DATE,
    find_closed_items,
    is_publication_name,
    is_year_name,
    select_period_column,
    select_revision_column,
)
from .records import Records

MAX_CATEGORIES = 30
MAX_NAME_WORDS = 5  # on average; longer texts are descriptions
MIN_TIME_SERIES_DATES = 12  # per item: one year of monthly rows may be a time series
STALE_AFTER = pd.Timedelta(days=366)  # even an annual report is updated within this time
MAX_SCANNED_COLUMNS = 6


def rank_id_columns(records: Records) -> list[str]:
    """Return the candidate ID columns in order of priority, with row counters last."""
    text = records.text.drop(columns=list(records.date_columns))
    named_columns = vendors.ID.find_matches(text)
    unique_columns = [
        column
        for column in text
        if column not in named_columns and are_nearly_unique(text[column].nunique(), len(text))
    ]
    unique_columns.sort(key=lambda column: text[column].str.isdigit().all())
    return sorted(named_columns + unique_columns, key=lambda column: _is_row_counter(text[column]))


def _is_row_counter(column: pd.Series) -> bool:
    return column.iloc[0] in ("0", "1") and column.iloc[-1] == str(int(column.iloc[0]) + len(column) - 1)


def select_id_column(records: Records) -> str | None:
    """Return the best column that identifies the rows, alone or with a date or variable column, or None."""
    text = records.text
    secondary_keys = [*records.date_columns, *vendors.VARIABLE_NAME.find_matches(text)]
    # If items repeat over a few dates, the first other column identifies them, regardless of its name.
    panel_id_columns = (
        [column for column in text if column not in secondary_keys][:1] if secondary_keys else []
    )
    for column in dict.fromkeys([*rank_id_columns(records), *panel_id_columns]):
        rows_with_id = text[text[column] != ""]
        if len(rows_with_id) <= len(text) / 2:
            continue
        if column in vendors.TICKER or are_nearly_unique(rows_with_id[column].nunique(), len(rows_with_id)):
            return column
        is_panel = secondary_keys and MIN_ROWS_PER_DATE * rows_with_id[secondary_keys[0]].nunique() < len(
            rows_with_id
        )
        may_repeat = is_panel or column in vendors.ID
        if may_repeat and are_nearly_unique(
            len(rows_with_id.drop_duplicates([column, *secondary_keys])), len(rows_with_id)
        ):
            return column
    # Accept duplicates as a fallback, because share classes repeat a company's name.
    fallback_columns = [column for column in text if column not in (*secondary_keys, *records.code_columns)]
    return next(
        (column for column in fallback_columns if text[column].nunique() > max(len(text) / 2, 2)), None
    )


def find_name_column(text: pd.DataFrame, excluded_columns: tuple[str, ...]) -> str | None:
    """Return the column of company names, detected by its header or by nearly unique multi-word values, or None."""

    def contains_names(column: pd.Series) -> bool:
        counts = _count_texts(column)
        counts.pop("", None)
        if not are_nearly_unique(len(counts), sum(counts.values())):
            return False
        mean_space_count = np.mean([name.count(" ") for name in islice(counts, 100)])
        return "name" in tokenize_name(str(column.name)) or bool(0.5 < mean_space_count < MAX_NAME_WORDS)

    candidates = (
        column for column in text if column not in excluded_columns and contains_names(text[column])
    )
    return vendors.ITEM_NAME.find_best_match(text) or next(candidates, None)


def merge_id_variants(records: Records, id_column: str | None) -> Records:
    """Merge IDs that differ only in case, spacing or a trailing dot, if items have rows on several dates."""
    if id_column is None or not records.date_columns or (ids := records.text[id_column]).is_unique:
        return records
    (item_codes, items), diagnostics = pd.factorize(ids), list(records.diagnostics)
    date_codes = pd.factorize(records.text[select_period_column(records, ids)])[0]
    item_codes, items = merge_name_variants(item_codes, items.tolist(), date_codes, diagnostics)
    text = records.text.assign(**{id_column: pd.Index(items, dtype=str).take(item_codes)})
    return replace(records, text=text, diagnostics=tuple(diagnostics))


def build_undated_table_error(source_name: str) -> TrendtuiError:
    """Build the error for an as-of date on a table that has no date column."""
    return TrendtuiError(
        Message("--to filters a table by date, but {name} has no column of dates.", name=source_name)
    )


def list_period_dates(
    source_name: str, records: Records, id_column: str | None, date_order: str | None
) -> tuple[date, ...]:
    """Return the sorted, distinct period dates of `records`, or () unless some item has several rows."""
    if id_column is None or not records.date_columns or (ids := records.text[id_column]).is_unique:
        return ()
    cells = records.text[select_period_column(records, ids)].drop_duplicates()
    dates = sorted(set(parse_date_column(source_name, cells, date_order).dropna().dt.date))
    return tuple(dates) if len(dates) > 1 else ()


def filter_as_of(
    source_name: str, records: Records, id_column: str | None, date_order: str | None, as_of: date
) -> Records:
    """Drop the rows that are undated or dated after `as_of`, and the restatements that were filed after it.

    Raise `TrendtuiError` if no row remains.
    """
    if not records.date_columns:
        raise build_undated_table_error(source_name)
    ids = records.text[id_column] if id_column else None
    column = select_period_column(records, ids)
    dates = parse_date_column(source_name, records.text[column], date_order).dt.date
    row_mask = (dates.notna() & (dates <= as_of)).to_numpy()
    if not row_mask.any():
        raise TrendtuiError(
            f"{source_name} has no row up to {as_of}: its first {column} is {dates.dropna().min()}."
        )
    text = (
        f"The table is as of {as_of}: {row_mask.sum():,} of {len(row_mask):,} rows "
        f"have a {column} up to then."
    )
    if ids is not None and (revision_column := select_revision_column(records, ids, column)):
        revision_dates = parse_date_column(source_name, records.text[revision_column], date_order)
        is_restatement = revision_dates > revision_dates.groupby([ids, records.text[column]]).transform("min")
        row_mask = (
            row_mask & ~(is_restatement & (revision_dates.dt.normalize() > pd.Timestamp(as_of))).to_numpy()
        )
    return records.filter_rows(row_mask, Diagnostic("read", text, option="--to"))


def drop_discontinued_items(
    source_name: str, records: Records, id_column: str | None, date_order: str | None
) -> Records:
    """Drop the items that have stopped reporting, if the items of `records` report on the same dates."""
    if id_column is None or not records.date_columns or (ids := records.text[id_column]).is_unique:
        return records
    column = select_period_column(records, ids)
    if is_year_name(column):  # irregular dates, such as those of ratings, also share their years
        return records
    dates = parse_date_column(source_name, records.text[column], date_order)
    # Filings arrive over weeks, so an item that lacks only the latest one is late and not closed.
    grace_periods = int(any(map(is_publication_name, records.date_columns)))
    last_dates = find_closed_items(ids.where(ids != ""), dates, grace_periods)
    heading = (
        f"Left out {format_count(len(last_dates), 'closed item')}, whose rows stop while the others' go on"
    )
    descriptions = [f"{item} ({day:%F})" for item, day in last_dates.items()]
    return records.filter_rows(
        ~ids.isin(last_dates.index), *build_list_diagnostics("excluded", heading, descriptions, 4, "--to")
    )


def index_by_item(
    source_name: str, records: Records, id_column: str | None, date_order: str | None
) -> Records:
    """Return `records` with one row per item, indexed by `id_column`, or by row number if that is None."""
    line_numbers = records.text.index
    if id_column is None:
        ids = pd.Series(np.arange(1, len(line_numbers) + 1).astype(str), line_numbers)
        message = f"No column of {source_name} identifies the items, so they are named by row number."
    else:
        if (is_unnamed := (ids := records.text[id_column]) == "").any():
            ids = ids.mask(is_unnamed, "line " + line_numbers.astype(str))
        message = f"The items of {source_name} are named by {id_column}."
    records = replace(
        records, diagnostics=(*records.diagnostics, Diagnostic("read", message, option="--id-column"))
    )
    variable_column = vendors.VARIABLE_NAME.find_best_match(
        column for column in records.text if column not in (id_column, *records.date_columns)
    )
    if variable_column and records.numbers.shape[1] == 1 and not ids.is_unique:
        records = pivot_variables(records, ids, variable_column)
    if records.date_columns and not (ids := ids[records.text.index]).is_unique:
        records = _select_latest_rows(source_name, records, ids, date_order)
    if not (ids := ids[records.text.index]).is_unique:
        records = _drop_duplicate_rows(records, ids)
    index = pd.Index(deduplicate_names(ids[records.text.index].tolist()), dtype=str)
    cleaned_columns = {
        name: _clean_text_column(column).array for name, column in records.text.items() if name != id_column
    }
    text = pd.DataFrame(cleaned_columns, index, pd.Index(list(cleaned_columns), dtype=str))
    return replace(records, numbers=records.numbers.set_axis(index), text=text)


def pivot_variables(records: Records, ids: pd.Series, variable_column: str) -> Records:
    """Pivot long-format `records` to one column per variable. A repeated variable starts another row."""
    keys = [ids, *(records.text[column] for column in records.date_columns)]
    keys.append(ids.groupby([*keys, records.text[variable_column]]).cumcount())
    row_codes = ids.groupby(keys, sort=False).ngroup().to_numpy()
    column_codes, variable_names = pd.factorize(records.text[variable_column])
    values = np.full((row_codes.max() + 1, len(variable_names)), np.nan)
    values[row_codes, column_codes] = records.numbers.iloc[:, 0]
    text = records.text.iloc[np.unique(row_codes, return_index=True)[1]].drop(columns=variable_column)
    return replace(records, numbers=pd.DataFrame(values, text.index, variable_names), text=text)


def _select_latest_rows(
    source_name: str, records: Records, ids: pd.Series, date_order: str | None
) -> Records:
    """Keep the last revision of each item's latest period, and warn about items older than `STALE_AFTER`."""
    column = select_period_column(records, ids)
    dates = parse_date_column(source_name, records.text[column], date_order)
    timestamps = dates.astype(np.int64)  # NaT becomes the smallest integer
    is_latest = (timestamps == timestamps.groupby(ids).transform("max")).to_numpy(copy=True)
    if revision_column := select_revision_column(records, ids, column):
        revisions = parse_date_column(source_name, records.text[revision_column], date_order)
        timestamps = revisions.astype(np.int64)[is_latest]
        is_latest[is_latest.copy()] = timestamps == timestamps.groupby(ids[is_latest]).transform("max")
    if is_latest.all():
        return records
    text = f"Items have several dates: the latest {column} of each is used"
    text += f", which leaves {is_latest.sum():,} of {len(is_latest):,} rows."
    diagnostics = [Diagnostic("read", text, option="--to")]
    if len(is_latest) >= MIN_TIME_SERIES_DATES * is_latest.sum() or vendors.VALUE_FIELD.find_matches(
        records.numbers
    ):
        warning = Message(
            "Only each item's latest row is used. If the file is a history, name its --price-column, "
            "or pass --kind performance for account values."
        )
        diagnostics.append(Diagnostic("suspicious", warning))
    is_stale = is_latest & (dates < dates.max() - STALE_AFTER)
    stale_items = sorted(
        {f"{item} ({day:%F})" for item, day in zip(ids[is_stale], dates[is_stale], strict=True)}
    )
    heading = f"{format_count(len(stale_items), 'item')} last had a row over a year before the newest"
    return records.filter_rows(
        is_latest, *diagnostics, *build_list_diagnostics("gap", heading, stale_items, 4)
    )


def _drop_duplicate_rows(records: Records, ids: pd.Series) -> Records:
    """Drop the rows that duplicate an earlier row in all but their code columns."""
    content = records.text.drop(columns=list(records.code_columns))
    is_duplicate = (
        pd.concat([ids, records.numbers, content], axis=1, ignore_index=True).duplicated().to_numpy()
    )
    message = f"Dropped {format_count(is_duplicate.sum(), 'repeated row')}, identical to earlier ones."
    diagnostics, retained_ids = (
        [Diagnostic("skipped", message)] if is_duplicate.any() else [],
        ids[~is_duplicate],
    )
    conflicting_ids = retained_ids[retained_ids.duplicated()].unique().tolist()
    diagnostics += build_list_diagnostics(
        "suspicious", "Listed again with other values, and kept under a numbered name", conflicting_ids
    )
    return records.filter_rows(~is_duplicate, *diagnostics)


def parse_date_column(source_name: str, cells: pd.Series, date_order: str | None) -> pd.Series:
    """Return the timestamp of each cell, or NaT. A month or a quarter is dated by its last day, when it is complete."""
    codes, texts = pd.factorize(cells)
    timestamps = parse_dates(source_name, texts.tolist(), date_order)[0]
    if all(map(is_month_or_quarter, texts[~np.isnat(timestamps)])):
        timestamps = (timestamps.astype("datetime64[M]") + 1).astype(timestamps.dtype) - np.timedelta64(
            1, "D"
        )
    return pd.Series(timestamps[codes], cells.index)


def find_categorical_columns(records: Records) -> tuple[str, ...]:
    """Return the text columns with few enough distinct values to be tested as categorical features."""

    def is_category(column: str) -> bool:
        counts = _count_texts(records.text[column])
        counts.pop("", None)
        return (
            2 <= len(counts) <= min(MAX_CATEGORIES, sum(counts.values()) / 2)
            and column not in vendors.ITEM_NAME
        )

    return tuple(
        filter(
            is_category, records.text.columns.drop([*records.code_columns, *records.date_columns], "ignore")
        )
    )


def _count_texts(column: pd.Series) -> dict[str, int]:
    """Return the number of rows of each text, in order of appearance. `value_counts` has far more overhead."""
    codes, texts = column.array.factorize()
    return dict(zip(texts.to_numpy().tolist(), np.bincount(codes[codes >= 0]).tolist(), strict=True))


def find_missing_markers(column_name: str, texts: Iterable[str]) -> set[str]:
    """Return the `texts` that denote a missing value. NA is valid in ticker and region (North America) columns."""
    distinct_texts = set(texts)
    is_region_column = {"region", "country", "continent"} & set(
        tokenize_name(column_name)
    ) or distinct_texts & vendors.REGIONS
    valid_values = {"NA"} if is_region_column or column_name in vendors.TICKER else set()
    return set(filter(is_missing, distinct_texts)) - vendors.AMBIGUOUS_MISSING_MARKERS - valid_values


def _clean_text_column(column: pd.Series) -> pd.Series:
    """Replace missing-value markers with "", and merge the spelling variants in a low-cardinality column."""
    counts, name = _count_texts(column), str(column.name)
    replacements = dict.fromkeys(find_missing_markers(name, counts), "")
    if len(counts) <= 10 * MAX_CATEGORIES and name not in vendors.ID:
        canonical_by_key: dict[str, str] = {}
        texts_by_frequency = sorted(counts, key=lambda value: (-counts[value], len(value.encode())))
        for value in (text for text in texts_by_frequency if text not in replacements):
            # Short values are excluded, because the ratings Aa and AA differ.
            if len(value) > 3 and canonical_by_key.setdefault(normalize_name(value), value) != value:
                replacements[value] = canonical_by_key[normalize_name(value)]
    return column.map(replacements).fillna(column).astype(str) if any(replacements) else column


def find_matching_column(records: Records, items: Sequence[str]) -> tuple[str | None, dict[str, str]]:
    """Return the column that matches the most `items`, or None, and a mapping from its texts to those items."""
    best: tuple[str | None, dict[str, str]] = (None, {})
    for column in dict.fromkeys([*rank_id_columns(records), *records.text.columns[:MAX_SCANNED_COLUMNS]]):
        texts = records.text[column].unique().tolist()
        if len(texts) > len(best[1]) and len(matches := match_names(texts, items)) > len(best[1]):
            best = column, matches
        if len(set(best[1].values())) == len(items):
            break
    return best
