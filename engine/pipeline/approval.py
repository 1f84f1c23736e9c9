"""Prevents a change of options from replacing approved clusters without notice.

Clusters are *approved* if they come from a saved analysis, or from the model of an earlier period. Users may have acted
on them, so only `--refit`, another k or `--labels` replaces them.

A *step* moves the as-of date of an open analysis in the app (see stepping.py). Steps and refits leave a notice among
the diagnostics, which the `is_..._since_opening` functions test for.
"""

from dataclasses import replace

import numpy as np

from ..analysis import Analysis, AnalysisResults, LineageEntry
from ..config import OPTIONS, USER_LABELS, AnalysisConfig, Option
from ..dataset import Diagnostic
from ..errors import TrendtuiError
from ..messages import Message
from ..preprocessing import PreprocessedData

_REFIT_NOTICE = Diagnostic("suspicious", "The groups were found afresh, and are not the approved groups.")
_LABELS_NOTICE = Diagnostic("suspicious", "The groups are your own labels, and not the approved groups.")
_STEP_NOTICE = Diagnostic(
    "read", "The as-of date was stepped in the app, so only a saved analysis reproduces these groups."
)
_STEP_REFIT_NOTICE = Diagnostic(
    "suspicious", "The groups were refitted as of another date, and are not the approved groups."
)
_SESSION_NOTICES = (_REFIT_NOTICE, _LABELS_NOTICE, _STEP_NOTICE, _STEP_REFIT_NOTICE)
# The options that can change without a refit. The seed affects a new fit too, but then applies only to explanations.
_NON_FITTING_OPTIONS = frozenset({"seed", "against", "alpha", "beta", "order", "search"})
_SETTINGS_PREFIX = "settings."


def has_approved_clusters(analysis: Analysis, config: AnalysisConfig) -> bool:
    """Return whether `analysis`, opened under `config`, holds clusters that were saved or kept from another period."""
    is_fitted = analysis.results.get_fit(analysis.config.use or analysis.preferred_key) is not None
    return is_fitted and (config.source.is_archive or len(analysis.results.lineage) > 1)


def is_refitted_since_opening(analysis: Analysis) -> bool:
    """Return whether the approved clusters of `analysis` were replaced, and the result has not been saved since."""
    return _REFIT_NOTICE in analysis.preprocessed.diagnostics


def is_stepped_since_opening(analysis: Analysis) -> bool:
    """Return whether the clusters of `analysis` come from a step of the as-of date, and not from its source."""
    return _STEP_NOTICE in analysis.preprocessed.diagnostics


def add_step_notices(preprocessed: PreprocessedData, *, replaces_approved: bool) -> PreprocessedData:
    """Return `preprocessed` with the diagnostics that mark a step of the as-of date."""
    notices = (_STEP_REFIT_NOTICE, _STEP_NOTICE) if replaces_approved else (_STEP_NOTICE,)
    return replace(preprocessed, diagnostics=(*notices, *preprocessed.diagnostics))


def clear_refit_state(analysis: Analysis) -> Analysis:
    """Return a saved `analysis` without `config.refit` and the notices of refits and steps. Its lineage is kept."""
    preprocessed = analysis.preprocessed
    diagnostics = tuple(entry for entry in preprocessed.diagnostics if entry not in _SESSION_NOTICES)
    return replace(
        analysis,
        config=replace(analysis.config, refit=False),
        preprocessed=replace(preprocessed, diagnostics=diagnostics),
    )


def should_refit(approved: Analysis, config: AnalysisConfig) -> bool:
    """Return whether `config` asks to replace the clusters of `approved`, by `--refit` or by another k."""
    fit, ks = approved.selected_fit, config.settings.ks
    requests_other_k = (
        fit.method != USER_LABELS
        and ks not in ((), approved.config.settings.ks)
        and {fit.k, fit.clusters}.isdisjoint(ks)
    )
    return config.refit or requests_other_k


def restore_equivalent_settings(approved: Analysis, config: AnalysisConfig) -> AnalysisConfig:
    """Return `config` with the value of `approved` for each setting that differs but means the same.

    An example is an explicit `--transform` that equals the default which was used. Call this only if `should_refit` is
    False, because it also restores k.
    """
    resolved_config = replace(approved.config, settings=approved.preprocessed.settings)
    for option in find_changed_fitting_options(approved, config):
        if option.name == "k" or option.get_value(config) == option.get_value(resolved_config):
            config = option.replace_value(config, option.get_value(approved.config))
    return config


def keep_approved_clusters(
    approved: Analysis, config: AnalysisConfig, preprocessed: PreprocessedData
) -> Analysis:
    """Return `approved` under `config`, without its explanations. `preprocessed` is its dataset under `config`.

    Raise `TrendtuiError` for a setting that only a refit could apply.
    """
    earlier = approved.preprocessed
    has_same_matrix = np.array_equal(earlier.matrix, preprocessed.matrix)
    for option in find_changed_fitting_options(approved, config):
        if not (has_same_matrix and option.name in ("exclude", "from", "to", "ticks")):
            raise build_refit_required_error(option)
    if not has_same_matrix:  # the `against` column is one of the features that define the clusters
        preprocessed = replace(earlier, settings=preprocessed.settings)
    elif is_stepped_since_opening(approved):
        preprocessed = add_step_notices(
            preprocessed, replaces_approved=_STEP_REFIT_NOTICE in earlier.diagnostics
        )
    return replace(
        approved, config=config, preprocessed=preprocessed, results=replace(approved.results, explanations={})
    )


def build_refit_required_error(option: Option) -> TrendtuiError:
    template = (
        "{flag} would replace the approved groups. Pass --refit too, to find the groups afresh, "
        "or leave {flag} as it was to keep them."
    )
    return TrendtuiError(Message(template, flag=Message(option.flag)))


def record_replacement(analysis: Analysis, approved: Analysis) -> Analysis:
    """Return `analysis`, whose clusters replace those of `approved`, with a lineage entry and a notice."""
    lineage = approved.results.lineage[: -1 if is_refitted_since_opening(approved) else None]
    if analysis.preprocessed.user_labels:
        origin, notice = LineageEntry.USER_LABELED, _LABELS_NOTICE
    else:
        origin, notice = LineageEntry.REFITTED, _REFIT_NOTICE
    diagnostics = (notice, *analysis.preprocessed.diagnostics)
    return replace(
        analysis, preprocessed=replace(analysis.preprocessed, diagnostics=diagnostics)
    ).merge_results(AnalysisResults(lineage=(*lineage, analysis.create_lineage_entry(origin))))


def find_changed_fitting_options(approved: Analysis, config: AnalysisConfig) -> list[Option]:
    """Return the options that affect clustering, and whose value in `config` differs from that of `approved`."""
    return [
        option
        for option in OPTIONS.values()
        if option.attribute_path.startswith(_SETTINGS_PREFIX)
        and option.name not in _NON_FITTING_OPTIONS
        and option.get_value(config) != option.get_value(approved.config)
    ]
