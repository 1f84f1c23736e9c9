"""Converts the arguments of a Python call to an `AnalysisConfig`.

A `Study` (study.py) is the Python API's object for one clustered dataset. Its methods run the commands.
"""

import os
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

import pandas as pd

from ..commands import Command, InputKind
from ..config import (
    AUXILIARY_FILE_BY_OPTION,
    COMMON_READ_OPTIONS,
    OPTIONS,
    SAVED_CLUSTERING_OPTIONS,
    AnalysisConfig,
    DataSource,
    InMemoryInput,
    get_option_names,
    update_config,
)
from ..errors import TrendtuiError

_OPTION_BY_KEYWORD = {option.keyword: name for name, option in OPTIONS.items()}
# The options that accept a pandas object in place of a file, each with the column name for an unnamed Series.
_DEFAULT_SERIES_COLUMNS = {
    "info": "sector",
    "labels": "label",
    "holdings": "weight",
    "glossary": "name",
    "decisions": "decision",
}


def get_study_method_options(command: Command) -> frozenset[str]:
    """Return the options that the `Study` method for `command` accepts.

    Options that defined the study are excluded, except those needed to read new items or holdings.
    """
    if command.input_kind is InputKind.NEW_ITEMS:
        return command.options - SAVED_CLUSTERING_OPTIONS
    options = command.options - get_option_names("Reading", "Clustering", "Groups")
    if "decisions" in options:
        options |= set(COMMON_READ_OPTIONS)
    return (
        options | {*AUXILIARY_FILE_BY_OPTION, *COMMON_READ_OPTIONS} - {"label-column"}
        if "holdings" in options
        else options
    )


def build_config(
    data: Any, arguments: Mapping[str, Any], allowed_options: Collection[str], caller: str
) -> AnalysisConfig:
    """Return the config for `data`, which is a DataFrame, a Series, a path or a list of paths, with `arguments` set."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return apply_keyword_arguments(
            AnalysisConfig(DataSource((InMemoryInput("DataFrame", data),))),
            arguments,
            allowed_options,
            caller,
        )
    paths = data if isinstance(data, list | tuple) else [data]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TrendtuiError(
            f"data has type {type(data).__name__}. Pass a pandas DataFrame, a path, a list of paths or a sample "
            "name. For a NumPy array, use trendtui.estimators."
        )
    return apply_keyword_arguments(
        AnalysisConfig(DataSource(tuple(map(os.fspath, paths)))), arguments, allowed_options, caller
    )


def apply_keyword_arguments(
    config: AnalysisConfig, arguments: Mapping[str, Any], allowed_options: Collection[str], caller: str
) -> AnalysisConfig:
    """Return `config` with the keyword `arguments` set.

    A keyword outside `allowed_options` raises `TrendtuiError`, which names the function `caller`.
    """
    keywords = [keyword for keyword, name in _OPTION_BY_KEYWORD.items() if name in allowed_options]
    for keyword in arguments:
        if keyword not in keywords:
            close_matches = get_close_matches(keyword, keywords, 1)
            hint = (
                f"Did you mean {close_matches[0]}?" if close_matches else f"It takes: {', '.join(keywords)}."
            )
            raise TrendtuiError(f"{caller}() has no keyword {keyword}. {hint}")
    return update_config(
        config,
        {
            _OPTION_BY_KEYWORD[keyword]: _convert_argument(keyword, value)
            for keyword, value in arguments.items()
        },
    )


def _convert_argument(keyword: str, value: Any) -> Any:
    """Wrap a dict, Series or DataFrame that replaces a file in an `InMemoryInput`. Return other values unchanged."""
    if keyword not in _DEFAULT_SERIES_COLUMNS or value is None or isinstance(value, str | os.PathLike):
        return value
    if isinstance(value, Mapping):
        value = pd.Series(value)
    if isinstance(value, pd.Series):
        # The reader of decisions finds their column by its header, so that Series never keeps its own name.
        keeps_name = isinstance(value.name, str) and keyword != "decisions"
        value = value.to_frame(value.name if keeps_name else _DEFAULT_SERIES_COLUMNS[keyword])
    if not isinstance(value, pd.DataFrame):
        raise TrendtuiError(
            f"{keyword} has type {type(value).__name__}, which has no item ids. "
            "Pass a Series or a dict keyed by item, a DataFrame or a path."
        )
    return InMemoryInput(keyword, value)
