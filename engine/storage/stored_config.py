"""Stores a configuration as its command-line options, whose names and syntax are already a public contract."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..config import (
    DEFAULT_CONFIG,
    OPTIONS,
    AnalysisConfig,
    InMemoryInput,
    apply_options,
    format_options,
    update_config,
)

StoredOptions = dict[str, str]

# Format 1 stored field names. These are the fields whose option has a different name.
_FORMAT_1_OPTIONS = {"methods": "method", "ks": "k", "start": "from", "end": "to"}
_FORMAT_1_SELECTION_DEFAULTS = {"pick": "typical", "per_group": 2, "weighting": "equal"}


def serialize_config(config: AnalysisConfig) -> StoredOptions:
    """Return the text of each non-default option.

    DataFrame inputs are omitted, except that `--labels` keeps its name: the analysis stores the labels themselves.
    Options that describe a DataFrame of holdings are omitted with it, so that they cannot apply to another client.
    """
    if isinstance(config.portfolio.accounts.holdings, InMemoryInput):
        config = update_config(config, {"holdings": None})
    return {
        name: text
        for name, text in format_options(config).items()
        if name == "labels" or not isinstance(OPTIONS[name].get_value(config), InMemoryInput)
    }


def deserialize_config(options: Mapping[str, str], data: tuple[str, ...] = ()) -> AnalysisConfig:
    """Return the configuration with the stored `options` and the inputs `data`. No option counts as explicit."""
    if unknown_options := options.keys() - OPTIONS.keys():
        raise ValueError(f"there is no option {min(unknown_options)!r}")
    config = apply_options(DEFAULT_CONFIG, options)
    return replace(config, source=replace(config.source, data=data), explicit_options=frozenset())


def migrate_format_1_options(stored_config: Mapping[str, Any]) -> StoredOptions:
    """Return the options of a format 1 configuration, which was stored field by field."""
    source = stored_config.get("source", {})
    fields = {"info": source.get("info"), **source.get("options", {}), **stored_config["settings"]}
    # Format 1 stored the default selection options too. Passing them on would imply --goal picks.
    fields |= {
        name: value
        for name, value in stored_config.get("strategy", {}).items()
        if value != _FORMAT_1_SELECTION_DEFAULTS.get(name)
    }
    if fields["beta"] is None:
        fields["beta"] = "auto"
    if not fields["alpha"]:  # format 1 accepted an alpha of 0, which is now invalid
        del fields["alpha"]
    if use := stored_config.get("use"):
        fields["use"] = (use["method"], use["k"])
    values = {
        _FORMAT_1_OPTIONS.get(name, name.replace("_", "-")): value
        for name, value in fields.items()
        if value not in (None, [])
    }
    return serialize_config(apply_options(DEFAULT_CONFIG, values))
