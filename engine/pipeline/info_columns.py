"""Carries the columns of an earlier period's `--info` file over to a later dataset that was read without one."""

from dataclasses import replace

import pandas as pd

from ..analysis import Analysis
from ..config import OPTIONS
from ..dataset import Dataset, Diagnostic
from ..diagnostics import format_truncated_list
from ..messages import Message

_INFO_FLAG = OPTIONS["info"].flag


def copy_info_columns(dataset: Dataset, earlier: Analysis) -> Dataset:
    """Return `dataset` with the `--info` columns of `earlier` that it lacks, matched by item.

    A time series also takes the earlier names and sectors if it has no text columns. Its numeric `--info` columns
    go out of date and define no cluster, so only the `--against` column is copied.
    """
    earlier_dataset = earlier.dataset
    is_time_series = dataset.series is not None
    columns = _get_info_columns(earlier_dataset)
    if is_time_series and dataset.text_data.columns.empty:
        columns = list(dict.fromkeys([*earlier_dataset.text_data, *columns]))
    existing_names = {name.casefold() for name in (*dataset.numeric_data, *dataset.text_data)}
    # Copied labels would pass for labels that the user gave to the later period.
    user_labels = earlier.preprocessed.user_labels
    if user_labels and user_labels.column and not is_time_series:
        existing_names.add(user_labels.column.casefold())
    columns = [name for name in columns if name.casefold() not in existing_names]
    text_columns = [name for name in columns if name in earlier_dataset.text_data]
    numeric_columns = [name for name in columns if name in earlier_dataset.numeric_data]
    diagnostics = []
    if is_time_series:
        against = earlier.preprocessed.settings.against
        if outdated_columns := [name for name in numeric_columns if name != against]:
            template = "Numbers from the earlier --info file may be out of date, and are left out: {names}."
            message = Message(template, names=format_truncated_list(outdated_columns))
            diagnostics.append(Diagnostic("excluded", message))
        numeric_columns = [name for name in numeric_columns if name == against]
    if copied_columns := (*text_columns, *numeric_columns):
        message = Message(
            "These columns keep their values from {name}, unless --info gives newer ones: {names}.",
            name=earlier_dataset.name,
            names=format_truncated_list(copied_columns),
        )
        diagnostics.append(
            Diagnostic("read" if is_time_series else "unmatched", message, copied_columns, _INFO_FLAG)
        )
    items = dataset.numeric_data.index

    def keep_if_copied(name: str | None) -> str | None:
        return name if name in text_columns else None

    return replace(
        dataset,
        numeric_data=pd.concat(
            [dataset.numeric_data, earlier_dataset.numeric_data[numeric_columns].reindex(items)], axis=1
        ),
        text_data=pd.concat(
            [dataset.text_data, earlier_dataset.text_data[text_columns].reindex(items).fillna("")], axis=1
        ),
        name_column=dataset.name_column or keep_if_copied(earlier_dataset.name_column),
        sector_column=dataset.sector_column or keep_if_copied(earlier_dataset.sector_column),
        categorical_columns=(
            *dataset.categorical_columns,
            *filter(keep_if_copied, earlier_dataset.categorical_columns),
        ),
        diagnostics=(*dataset.diagnostics, *diagnostics),
    )


def _get_info_columns(dataset: Dataset) -> list[str]:
    """Return the columns that came from an `--info` file, which the diagnostics for that option list."""
    return [
        name
        for diagnostic in dataset.diagnostics
        if diagnostic.option == _INFO_FLAG
        for name in diagnostic.details
    ]
