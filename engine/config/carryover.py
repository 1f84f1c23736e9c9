"""Decides which option values are kept when a configuration is edited, merged or reused.

Each option's `Scope` holds the rule. The *subjects* of an option are the options that its value depends on: `--account`
names an account in the file of `--holdings`, so another holdings file resets it.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from .analysis_config import AnalysisConfig
from .options import DEFAULT_CONFIG, OPTIONS, Option, apply_options


def update_config(config: AnalysisConfig, values: Mapping[str, object]) -> AnalysisConfig:
    """Return `config` with the options in `values` set, and with each other option reset if its subject changed."""
    updated = apply_options(config, values)
    return reset_options(updated, _find_outdated_options(config, updated, values) - values.keys())


def merge_configs(base: AnalysisConfig, config: AnalysisConfig) -> AnalysisConfig:
    """Return `config`, with the value from `base` for each option that it does not set and that is still valid."""
    set_names = {name for name, option in OPTIONS.items() if option.is_set(config)}
    for name in OPTIONS.keys() - set_names:
        config = OPTIONS[name].replace_value(config, OPTIONS[name].get_value(base))
    return reset_options(config, _find_outdated_options(base, config, set_names) - set_names)


def reset_options(config: AnalysisConfig, option_names: Iterable[str]) -> AnalysisConfig:
    """Return `config` as if the options in `option_names` had never been given."""
    option_names = set(option_names)
    for name in option_names:
        config = OPTIONS[name].replace_value(config, OPTIONS[name].get_value(DEFAULT_CONFIG))
    return replace(config, explicit_options=config.explicit_options - option_names)


def select_remembered_options(config: AnalysisConfig) -> AnalysisConfig:
    """Return `config` with only the options that the app restores when it reopens the dataset."""
    option_names = [name for name, option in OPTIONS.items() if not option.scope.is_remembered]
    if config.portfolio.accounts.by_account:  # reopen the list of accounts, not the last account viewed
        option_names.append("account")
    return reset_options(config, option_names)


def select_inherited_options(config: AnalysisConfig) -> AnalysisConfig:
    """Return `config` with only the options that a later period's analysis takes from this one."""
    return reset_options(config, (name for name, option in OPTIONS.items() if not option.scope.is_inherited))


def _find_outdated_options(
    previous: AnalysisConfig, current: AnalysisConfig, passed_names: Collection[str]
) -> set[str]:
    """Return the names of the options that have a subject whose value differs between `previous` and `current`.

    `passed_names` are the options that were passed to obtain `current`.
    """

    def has_subject_changed(option: Option, subject: Option) -> bool:
        previous_value = subject.get_value(previous)
        if option.scope.can_precede_subject and not previous_value:
            return False
        # A holdings file that is named again may have new contents, to which old orders must not apply.
        if subject.name == "holdings" and subject.name in passed_names and not option.scope.is_remembered:
            return True
        return subject.get_value(current) != previous_value

    return {
        name
        for name, option in OPTIONS.items()
        if any(has_subject_changed(option, OPTIONS[subject]) for subject in option.scope.subjects)
    }
