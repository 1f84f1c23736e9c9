"""Validates the filter of a configuration against a dataset, and applies a saved filter to other data."""

from collections.abc import Mapping
from dataclasses import replace

from ..analysis import Analysis
from ..config import OPTIONS, AnalysisConfig, Filter
from ..dataset import Dataset
from ..errors import TrendtuiError
from ..labeling.glossary import read_glossary
from ..messages import Message
from ..preprocessing import FilterColumns, UnknownColumnError, check_filter_values, resolve_filter


def resolve_config_filter(
    config: AnalysisConfig, dataset: Dataset, glossary: Mapping[str, str] | None = None
) -> AnalysisConfig:
    """Return `config` with its filter in the column names of `dataset`. `glossary` adds to the one that it names.

    An explicit filter must name text values that `dataset` has. A saved one need not, because a category may vanish.
    """
    if not (item_filter := config.settings.where):
        return config
    is_explicit = "where" in config.explicit_options
    try:
        item_filter = _resolve_with_glossary(item_filter, config, dataset, glossary or {})
    except UnknownColumnError as error:
        if is_explicit:
            raise
        raise TrendtuiError(
            Message(
                "The saved filter, {where}, cannot be applied to {name}. {reason} Add the column with --info, "
                'give another filter with --where, or none with --where "".',
                where=item_filter,
                name=dataset.name,
                reason=error.message,
            )
        ) from None
    if is_explicit:
        check_filter_values(item_filter, dataset)
    return OPTIONS["where"].replace_value(config, item_filter)


def _resolve_with_glossary(
    item_filter: Filter, config: AnalysisConfig, dataset: Dataset, glossary: Mapping[str, str]
) -> Filter:
    """Resolve `item_filter`, reading the glossary file of `config` only if a name is otherwise unknown."""
    try:
        return resolve_filter(item_filter, dataset, glossary)
    except UnknownColumnError:
        if not (source := config.display.glossary):
            raise
    file_glossary = read_glossary(source, list(FilterColumns(dataset)), config.source.read_options)
    return resolve_filter(item_filter, dataset, file_glossary)


def override_filter(saved: Analysis, config: AnalysisConfig) -> Analysis:
    """Return `saved` with the explicit filter of `config`, if any, as the filter for other data.

    The clusters are unchanged, and `saved.preprocessed.settings.where` remains the filter that selected their items.
    """
    if "where" not in config.explicit_options:
        return saved
    return replace(saved, config=OPTIONS["where"].set_value(saved.config, config.settings.where))


def resolve_new_items_filter(saved: Analysis, new_dataset: Dataset) -> Analysis:
    """Return `saved` with the filter of its config in the column names of `new_dataset`."""
    config = saved.config
    if config.settings.where == saved.preprocessed.settings.where:  # it was given for the saved data
        config = replace(config, explicit_options=config.explicit_options - {"where"})
    return replace(saved, config=resolve_config_filter(config, new_dataset, saved.glossary))
