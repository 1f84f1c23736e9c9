"""Checks that new data is compatible with a saved analysis, and aligns its columns with those of the saved model."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd

from ..analysis import Analysis
from ..dataset import Dataset, Diagnostic
from ..decomposition import Decomposition
from ..diagnostics import build_list_diagnostics, format_count, format_truncated_list
from ..errors import TrendtuiError
from ..messages import Message
from ..preprocessing import FeatureScaler, select_items

# With fewer values in a column, a change of units is indistinguishable from a few outliers.
MIN_UNIT_CHECK_COUNT = 8
# Values that are larger or smaller by this factor are in different units. Percentages differ by 100.
MIN_UNIT_CHANGE_FACTOR = 20


def check_same_kind(saved: Analysis, new_dataset: Dataset) -> None:
    """Raise `TrendtuiError` unless `saved` and `new_dataset` both hold time series, or both hold tables."""
    if saved.preprocessed.panel is None and new_dataset.series is not None:
        raise TrendtuiError(
            f"The saved analysis is of a table with a row per item, but {new_dataset.name} holds "
            f"{new_dataset.kind} over time. Pass a table with the columns of {saved.dataset.name}."
        )
    if saved.preprocessed.panel is not None and new_dataset.series is None:
        raise TrendtuiError(
            f"The saved analysis is of prices over time, but {new_dataset.name} is a table with a row per item. "
            "Pass prices or returns, with their dates."
        )


def check_has_clusters(fit: Decomposition) -> None:
    """Raise `TrendtuiError` if every label of `fit` is -1."""
    if not fit.clusters:
        raise TrendtuiError(Message("This grouping leaves every item unassigned. Choose another with --use."))


def extract_model_features(scaling: FeatureScaler, dataset: Dataset) -> tuple[np.ndarray, list[Diagnostic]]:
    """Return the values of `dataset` (items × `scaling.columns`), and diagnostics on how the columns were matched.

    A column that is missing or in different units is set to NaN, so that only the other columns affect predictions.
    """
    names = scaling.columns
    matched_columns = _match_columns(names, dataset)
    values = np.full((len(dataset.items), len(names)), np.nan, order="F")
    for index, name in enumerate(names):
        if name in matched_columns:
            values[:, index] = _to_numeric_column(dataset, matched_columns[name])
    values[np.isinf(values)] = np.nan
    empty_columns = sorted(names[index] for index in np.flatnonzero(np.isnan(values).all(axis=0)))
    factors = _detect_unit_changes(scaling.compute_percentiles(), values)
    values[:, list(factors)] = np.nan
    rescaled_columns = [
        f"{names[index]} (about {max(factor, 1 / factor):,.0f} times {'larger' if factor > 1 else 'smaller'})"
        for index, factor in factors.items()
    ]
    renamed_columns = [f"{column} as {name}" for name, column in matched_columns.items() if column != name]
    return values, [
        *build_list_diagnostics(
            "suspicious", "These columns seem to be in other units now, and are left out", rescaled_columns
        ),
        *build_list_diagnostics("unmatched", "Columns matched by their spelling", renamed_columns),
        *build_list_diagnostics(
            "gap", f"Empty or missing in {dataset.name}, so the other columns place the items", empty_columns
        ),
    ]


def get_member_features(scaling: FeatureScaler, analysis: Analysis) -> np.ndarray:
    """Return the values (`preprocessed.items` × `scaling.columns`) of the analyzed items. Do not modify the array."""
    return analysis.preprocessed.cache.get_latest(
        get_member_features,
        (scaling, analysis.dataset),
        lambda: extract_model_features(scaling, select_items(analysis.dataset, analysis.preprocessed.items))[
            0
        ],
    )


def check_required_columns(
    column_names: Sequence[str], new_dataset: Dataset, max_missing_fraction: float = 0
) -> None:
    """Raise `TrendtuiError` if `new_dataset` lacks more than `max_missing_fraction` of `column_names`."""
    matched_columns = _match_columns(column_names, new_dataset)
    missing_columns = sorted(name for name in column_names if name not in matched_columns)
    if len(missing_columns) <= max_missing_fraction * len(column_names):
        return
    unmatched_columns = [
        name for name in new_dataset.numeric_data.columns if name not in matched_columns.values()
    ]
    suggestions = [
        f"{close_matches[0]} for {name}"
        for name in missing_columns
        if (close_matches := get_close_matches(name, unmatched_columns, 1))
    ]
    hint = f" It may have {format_truncated_list(suggestions)}." if suggestions else ""
    raise TrendtuiError(
        f"{new_dataset.name} lacks {format_count(len(missing_columns), 'column')} that the saved model requires: "
        f"{format_truncated_list(missing_columns, 12)}.{hint} Rename each column to its saved name, or add it with "
        "empty cells to assign the items by the other columns."
    )


def report_unknown_categories(saved: Analysis, new_dataset: Dataset) -> list[Diagnostic]:
    """Return a warning that lists the categories of `new_dataset` that do not occur in `saved`, if there are any."""
    unknown_categories = []
    for column in (
        name for name in saved.preprocessed.dataset.categorical_columns if name in new_dataset.text_data
    ):
        saved_categories = ["", *saved.dataset.text_data[column].unique()]
        counts = new_dataset.text_data[column].value_counts().drop(saved_categories, errors="ignore")
        unknown_categories += [
            f"{column} {category} ({format_count(count, 'item')})" for category, count in counts.items()
        ]
    return build_list_diagnostics(
        "unmatched",
        "Categories that the saved data never had (only numbers place an item)",
        unknown_categories,
    )


def _match_columns(column_names: Sequence[str], dataset: Dataset) -> dict[str, str]:
    """Map each of `column_names` to its unique match in `dataset`, if any, ignoring case, spaces and punctuation."""
    columns = {*dataset.numeric_data.columns, *dataset.text_data.columns}
    unmatched_columns = columns.difference(column_names)
    matched_columns = {}
    for name in column_names:
        normalized_matches = (
            column
            for column in unmatched_columns
            if _normalize_column_name(column) == _normalize_column_name(name)
        )
        candidates = [name] if name in columns else list(normalized_matches)
        if len(candidates) == 1:
            matched_columns[name] = candidates[0]
    return matched_columns


def _normalize_column_name(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name).casefold()


def _to_numeric_column(dataset: Dataset, column: str) -> np.ndarray:
    """Return `column` as floats, even if it was loaded as text, as integers that resemble category codes are."""
    if column in dataset.numeric_data:
        return dataset.numeric_data[column].to_numpy(dtype=float, na_value=np.nan)
    texts = dataset.text_data[column]
    numbers = pd.to_numeric(texts, errors="coerce")
    if (invalid_cells := texts[numbers.isna() & (texts != "")]).size:
        raise TrendtuiError(
            f"The column {column} of {dataset.name} holds text, such as {invalid_cells.iloc[0]!r}, where the saved "
            "analysis has numbers. Replace the text with numbers or empty cells."
        )
    return numbers.to_numpy(dtype=float, na_value=np.nan)


def _detect_unit_changes(before: np.ndarray, after: np.ndarray) -> dict[int, float]:
    """Return, by column index, the ratio of `after` to `before` for the columns that seem to have changed units.

    A change of units scales both the median and the interquartile range, which a change of items rarely does.
    """
    factors = {}
    for index in range(before.shape[1]):
        statistics = [_compute_median_and_iqr(values[:, index]) for values in (before, after)]
        if all(median_and_iqr.all() for median_and_iqr in statistics):
            ratios = statistics[1] / statistics[0]
            if ratios.min() > MIN_UNIT_CHANGE_FACTOR or ratios.max() < 1 / MIN_UNIT_CHANGE_FACTOR:
                factors[index] = float(10 ** np.round(np.log10(ratios).mean()))
    return factors


def _compute_median_and_iqr(column: np.ndarray) -> np.ndarray:
    """Return both statistics of the non-zero absolute values, or zeros if there are too few of those."""
    magnitudes = np.abs(column[~np.isnan(column) & (column != 0)])
    if len(magnitudes) < MIN_UNIT_CHECK_COUNT:
        return np.zeros(2)
    lower_quartile, median, upper_quartile = np.quantile(magnitudes, [0.25, 0.5, 0.75])
    return np.array([median, upper_quartile - lower_quartile])
