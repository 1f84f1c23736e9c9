"""Edits a config incrementally, as the user changes options during a session."""

from collections.abc import Mapping
from dataclasses import replace

from ...engine.config import AnalysisConfig, find_unused_options, update_config


def edit_config(config: AnalysisConfig, values: Mapping[str, object]) -> AnalysisConfig:
    """Return `update_config(config, values)`, in which no unused option is an error.

    An option that the objective does not use keeps its value but is no longer marked as explicit, so that it is not
    rejected and applies again if the objective changes back.
    """
    config = update_config(config, values)
    return replace(config, explicit_options=config.explicit_options.difference(find_unused_options(config)))
