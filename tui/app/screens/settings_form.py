"""Builds the settings form from the declarations of the command-line options."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from ....engine.config import (
    AUXILIARY_FILE_BY_OPTION,
    OPTIONS,
    OPTIONS_BY_SECTION,
    AnalysisConfig,
    Option,
    find_unused_options,
)
from ....engine.errors import TrendtuiError
from ..config_updates import edit_config
from ..form_fields import FormField, FormValues, build_option_field
from .form import FormDialog

if TYPE_CHECKING:
    from ....engine.analysis import Analysis

# The most frequently changed options. Those that do not apply to the dataset are omitted.
_MAIN_OPTIONS = (
    "k",
    "from",
    "to",
    "holdings",
    "goal",
    "info",
    "where",
    "exclude",
    "labels",
    "against",
    "glossary",
)
# Omitted from the form, because the app has keys for selecting a clustering, renaming and reading decisions.
_KEY_BOUND_OPTIONS = ("use", "names", "decisions")
# Read options apply before the kind of data is known, so they cannot declare a `required_data_kind`. The command
# line accepts a solver for a table, but a table's suggested clusters never depend on it.
_REQUIRED_DATA_KINDS = {"price-column": "prices", "solver": "prices"}
# Changing one of these changes which clusterings exist, so it clears the selected one.
_RECLUSTERING_OPTIONS = {"method", "k", "labels", "preset", "where"}


def build_settings_form(
    config: AnalysisConfig,
    analysis: "Analysis | None",
    first_section: str | None,
    on_apply: Callable[[AnalysisConfig], None],
) -> FormDialog:
    """Return the form, with the options of `first_section` first. It calls `on_apply` with the new config."""
    sections = {first_section: OPTIONS_BY_SECTION[first_section]} if first_section else {}
    sections["Main"] = tuple(OPTIONS[name] for name in _MAIN_OPTIONS)
    fields: dict[str, FormField] = {}
    for section, options in (sections | OPTIONS_BY_SECTION).items():
        for option in options:
            if option.name not in fields and _is_option_applicable(option, config, analysis):
                fields[option.name] = replace(build_option_field(option, config, analysis), section=section)

    def find_hidden_fields(values: FormValues) -> set[str]:
        """Return the options that are inactive for the objective and the files currently in the form."""
        draft_config = config
        with suppress(TrendtuiError):
            draft_config = edit_config(
                config, {name: values[name] for name in ("goal", "holdings", "labels") if name in values}
            )
        return set(find_unused_options(draft_config))

    def submit(values: FormValues) -> None:
        changed_values = {name: text for name, text in values.items() if text != fields[name].value}
        new_config = edit_config(config, changed_values)
        on_apply(
            replace(new_config, use=None) if changed_values.keys() & _RECLUSTERING_OPTIONS else new_config
        )

    return FormDialog("Settings", list(fields.values()), submit, find_hidden_fields)


def _is_option_applicable(option: Option, config: AnalysisConfig, analysis: "Analysis | None") -> bool:
    if option.name in _KEY_BOUND_OPTIONS:
        return False
    if option.name == "refit":  # it permits other settings to replace saved or inherited clusters
        return analysis is not None and (config.source.is_archive or len(analysis.results.lineage) > 1)
    is_data_read_option = option.section == "Reading" and option.name not in AUXILIARY_FILE_BY_OPTION
    if is_data_read_option and config.source.is_archive:  # an archive holds already parsed data
        return False
    required_kind = option.required_data_kind or _REQUIRED_DATA_KINDS.get(option.name)
    if required_kind is None or analysis is None:
        return True
    return required_kind == ("prices" if analysis.preprocessed.panel else "table")
