"""Creates an analysis from the data that a configuration names, or opens a saved one.

Clusters are *approved* if they come from a saved analysis, or from the model of an earlier period. An *archive* is the
file of a saved analysis.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..analysis import Analysis, AnalysisResults, Decision, LineageEntry, hash_dataset
from ..config import (
    ARCHIVE_SUFFIX,
    AUXILIARY_FILE_BY_OPTION,
    COMMON_READ_OPTIONS,
    OPTIONS,
    OPTIONS_BY_SECTION,
    SAVED_CLUSTERING_OPTIONS,
    USER_LABELS,
    AnalysisConfig,
    ClusteringConfig,
    DataInput,
    DataSource,
    DisplayOptions,
    expand_path,
    is_archive,
    merge_configs,
    select_inherited_options,
)
from ..dataset import Dataset
from ..decomposition import build_decomposition_from_labels
from ..errors import TrendtuiError
from ..io import read_dataset
from ..labeling import attach_glossary
from ..messages import Message
from ..monitoring import check_same_kind
from ..preprocessing import PreprocessedData, preprocess_dataset
from ..progress import NULL_MONITOR, ProgressMonitor
from ..review import import_decisions, inherit_decisions, merge_applicable_decisions
from ..storage.archive import read_archive
from . import approval
from .dated_tables import inherit_performance_options
from .filtering import override_filter, resolve_config_filter
from .info_columns import copy_info_columns

_DATA_KIND_DESCRIPTIONS = {"prices": "a history of prices", "table": "a table of features"}
_EXPLANATION_SETTINGS = ("alpha", "beta", "order", "search")  # the settings that affect only explanations


def open_analysis(
    config: AnalysisConfig,
    monitor: ProgressMonitor = NULL_MONITOR,
    earlier: Analysis | None = None,
    *,
    uses_clusters: bool = True,
    stored_decisions: Sequence[Decision] = (),
) -> Analysis:
    """Read and preprocess the data that `config` names, and return its analysis.

    `earlier` is an analysis of the same, unchanged files, not of an earlier period. Its dataset is reused, as are those
    of its results that `config` does not invalidate. Saved clusters are replaced only on request (see approval.py). A
    caller that neither shows nor saves clusters disables that check with `uses_clusters=False`.

    `stored_decisions` are review decisions from an earlier run of the app. Those that apply are added to the analysis.
    """
    analysis = _open_or_update_analysis(config, monitor, earlier, uses_clusters)
    analysis = merge_applicable_decisions(analysis, stored_decisions)
    is_decisions_file_imported = earlier and "decisions" not in config.explicit_options
    return analysis if is_decisions_file_imported else _apply_decisions_file(analysis, monitor)


def _apply_decisions_file(analysis: Analysis, monitor: ProgressMonitor) -> Analysis:
    return import_decisions(analysis, monitor) if analysis.config.review.decisions_file else analysis


def _open_or_update_analysis(
    config: AnalysisConfig, monitor: ProgressMonitor, earlier: Analysis | None, uses_clusters: bool
) -> Analysis:
    saved_key = None  # the archive's `--use`, unless `config` overrides it
    if earlier is None and _is_archive_source(config.source):
        _reject_read_options(config)
        monitor.report_progress("Opening", 0, 1)
        earlier = approval.clear_refit_state(read_archive(expand_path(str(config.source.data[0]))))
        saved_key = None if config.use else earlier.config.use
        config = _merge_saved_config(earlier.config, config)
    is_approved = uses_clusters and earlier is not None and approval.has_approved_clusters(earlier, config)
    if earlier and earlier.dataset.series is None and config.settings.end != earlier.config.settings.end:
        if not config.source.data or _is_archive_source(config.source):
            raise TrendtuiError(
                Message("A saved analysis holds its table as it was read, so --to does not apply.")
            )
        if is_approved and not config.refit:
            raise approval.build_refit_required_error(OPTIONS["to"])
        config, dated_table = (
            replace(config, refit=config.refit and not is_approved),
            earlier.dataset.dated_table,
        )
        dataset = (
            dated_table.build_dataset(config.settings.end) if dated_table else load_dataset(config, monitor)
        )
        return inherit_decisions(earlier, _preprocess_new_analysis(dataset, config, monitor))
    if earlier is None:
        return _preprocess_new_analysis(load_dataset(config, monitor), config, monitor)
    _reject_unused_options(config, earlier.dataset)
    config = resolve_config_filter(config, earlier.dataset, earlier.glossary)
    update_analysis = _update_approved_analysis if is_approved else _update_analysis
    analysis = update_analysis(earlier, config, monitor)
    if (
        saved_key
        and analysis.config.settings != earlier.config.settings
        and not analysis.results.get_fit(saved_key)
    ):
        analysis = replace(analysis, config=replace(analysis.config, use=None))
    return (
        analysis if config.display.glossary == earlier.config.display.glossary else attach_glossary(analysis)
    )


def create_analysis(
    dataset: Dataset, config: AnalysisConfig, monitor: ProgressMonitor = NULL_MONITOR
) -> Analysis:
    """Return a new analysis of `dataset`, preprocessed but not clustered."""
    return _apply_decisions_file(_preprocess_new_analysis(dataset, config, monitor), monitor)


def _preprocess_new_analysis(dataset: Dataset, config: AnalysisConfig, monitor: ProgressMonitor) -> Analysis:
    config = resolve_config_filter(config, dataset)
    preprocessed = preprocess_dataset(dataset, config.settings, None, monitor, config.source.read_options)
    return attach_glossary(
        _initialize_results(Analysis(config, dataset, hash_dataset(dataset), preprocessed))
    )


def open_saved_analysis(
    name: str, config: AnalysisConfig, monitor: ProgressMonitor = NULL_MONITOR
) -> Analysis:
    """Open the saved analysis `name` as the reference of `assign` or `compare`.

    Only `--use` and the display options of `config` apply to it. `--where` applies to the other data.
    """
    if not is_archive(name):
        # A shell command, so its flag is spelled the same in every interface.
        command_line = f"trendtui cluster DATA --save NAME{ARCHIVE_SUFFIX}"
        raise TrendtuiError(f"{name} is not a saved analysis. Make one with `{command_line}`.")
    saved = open_analysis(
        AnalysisConfig(DataSource((name,)), use=config.use, display=config.display), monitor
    )
    return override_filter(saved, config)


def open_later_analysis(
    earlier: Analysis, config: AnalysisConfig, monitor: ProgressMonitor = NULL_MONITOR
) -> Analysis:
    """Open the later period of a comparison. New data inherits the options of `earlier`; an archive keeps its own."""
    config = replace(
        config,
        use=None,
        display=DisplayOptions(title=config.display.title, note=config.display.note),
        explicit_options=config.explicit_options - SAVED_CLUSTERING_OPTIONS,
    )
    if config.source.is_archive:
        return open_for_comparison(config, monitor)
    config = inherit_performance_options(config, earlier.dataset)
    dataset = load_dataset(config, monitor)
    check_same_kind(earlier, dataset)
    if not config.source.info:
        dataset = copy_info_columns(dataset, earlier)
    config = resolve_config_filter(build_later_config(earlier, config, dataset), dataset, earlier.glossary)
    later = inherit_decisions(earlier, _preprocess_new_analysis(dataset, config, monitor))
    return _apply_decisions_file(later, monitor)


def inherit_filter(earlier: Analysis, later: Analysis, monitor: ProgressMonitor = NULL_MONITOR) -> Analysis:
    """Return `later` under the filter of `earlier`, unless it has its own or was explicitly given none."""
    if not earlier.config.settings.where or OPTIONS["where"].is_set(later.config):
        return later
    config = OPTIONS["where"].replace_value(later.config, earlier.config.settings.where)
    dataset = later.dataset if later.config.source.info else copy_info_columns(later.dataset, earlier)
    later = replace(later, dataset=dataset, digest=hash_dataset(dataset))
    return open_analysis(config, monitor, later, uses_clusters=False)


def open_for_comparison(
    config: AnalysisConfig, monitor: ProgressMonitor = NULL_MONITOR, earlier: Analysis | None = None
) -> Analysis:
    """Open one side of a comparison as `open_analysis` does, but leave `config.refit` for the comparison to apply."""
    analysis = open_analysis(replace(config, refit=False), monitor, earlier)
    return replace(analysis, config=replace(analysis.config, refit=config.refit))


def load_dataset(
    config: AnalysisConfig, monitor: ProgressMonitor = NULL_MONITOR, *, for_prediction: bool = False
) -> Dataset:
    """Return the dataset that `config` names, from its files or from a saved analysis.

    `for_prediction` marks new items for a fitted model, which may be a single item and may have empty columns.
    """
    if _is_archive_source(config.source):
        return open_analysis(config, monitor).dataset
    dataset = read_dataset(
        config.source,
        monitor,
        _get_auxiliary_files(config),
        for_prediction=for_prediction,
        as_of=config.settings.end,
    )
    _reject_unused_options(config, dataset)
    if for_prediction and dataset.series is not None and config.settings.end:
        raise TrendtuiError(
            Message("New stocks are placed on the dates of the saved analysis, so --to does not apply.")
        )
    return dataset


def load_new_items(
    analysis: Analysis, config: AnalysisConfig, monitor: ProgressMonitor = NULL_MONITOR
) -> Dataset:
    """Return the dataset that `config` names, read so that the model of `analysis` can predict its clusters."""
    return load_dataset(inherit_performance_options(config, analysis.dataset), monitor, for_prediction=True)


def _is_archive_source(source: DataSource) -> bool:
    """Return whether `source` is a saved analysis. Raise `TrendtuiError` if it names other data as well."""
    archives = [name for name in source.data if is_archive(name)]
    if archives and len(source.data) > 1:
        raise TrendtuiError(
            f"{archives[0]} is a saved analysis, which holds its own data, so name it alone. "
            "To use it with other data, run compare or assign."
        )
    return bool(archives)


def _reject_read_options(config: AnalysisConfig) -> None:
    """Raise for a read option given with a saved analysis, unless it applies to an auxiliary file."""
    has_auxiliary_file = any(_get_auxiliary_files(config))
    for option in OPTIONS_BY_SECTION["Reading"]:
        is_for_auxiliary_file = option.name in AUXILIARY_FILE_BY_OPTION or (
            has_auxiliary_file and option.name in COMMON_READ_OPTIONS
        )
        if option.to_text(config) and not is_for_auxiliary_file:
            template = "A saved analysis holds its data as read, so {flag} does not apply."
            raise TrendtuiError(Message(template, flag=Message(option.flag)))


def _reject_unused_options(config: AnalysisConfig, dataset: Dataset) -> None:
    """Raise for an explicit option that cannot apply to `dataset`. Options from saved state are ignored."""
    data_kind, other_kind = ("table", "prices") if dataset.series is None else ("prices", "table")
    for option in (OPTIONS[name] for name in sorted(config.explicit_options)):
        if option.required_data_kind == other_kind:
            raise TrendtuiError(
                Message(option.flag) + f" is for {_DATA_KIND_DESCRIPTIONS[other_kind]}, "
                f"and {dataset.name} is {_DATA_KIND_DESCRIPTIONS[data_kind]}."
            )
        file_option = AUXILIARY_FILE_BY_OPTION.get(option.name)
        if file_option and option.to_text(config) and not OPTIONS[file_option].get_value(config):
            template = "{flag} is about the file of {file_flag}, so give that too."
            raise TrendtuiError(
                Message(template, flag=Message(option.flag), file_flag=Message(OPTIONS[file_option].flag))
            )


def _get_auxiliary_files(config: AnalysisConfig) -> tuple[DataInput | None, ...]:
    """Return the holdings, labels, glossary and decisions inputs, with None for each that is not set."""
    return (
        config.portfolio.accounts.holdings,
        config.settings.labels,
        config.display.glossary,
        config.review.decisions_file,
    )


def _merge_saved_config(saved_config: AnalysisConfig, config: AnalysisConfig) -> AnalysisConfig:
    """Return `config` merged over `saved_config`."""
    merged = merge_configs(saved_config, config)
    return replace(
        merged, display=replace(merged.display, has_integer_items=saved_config.display.has_integer_items)
    )


def _initialize_results(analysis: Analysis) -> Analysis:
    """Return a new analysis with its first lineage entry, and a fit for any user-supplied labels."""
    preprocessed = analysis.preprocessed
    origin = LineageEntry.USER_LABELED if preprocessed.user_labels else LineageEntry.FITTED
    analysis = analysis.merge_results(AnalysisResults(lineage=(analysis.create_lineage_entry(origin),)))
    if not preprocessed.user_labels:
        return analysis
    cluster_ids, labels = preprocessed.user_clusters
    if not cluster_ids:
        raise TrendtuiError(f"{preprocessed.settings.labels} gives a label to none of the items analysed.")
    return analysis.merge_results(
        AnalysisResults(
            (build_decomposition_from_labels(preprocessed.matrix, USER_LABELS, labels, len(cluster_ids)),)
        )
    )


def _update_approved_analysis(
    approved: Analysis, config: AnalysisConfig, monitor: ProgressMonitor
) -> Analysis:
    """Return `approved` under `config`. Only `--refit`, another k or `--labels` replaces its clusters."""
    earlier_settings, settings = approved.config.settings, config.settings
    has_new_labels = settings.labels != earlier_settings.labels
    if config.refit and settings.labels:
        raise TrendtuiError(
            Message("--refit finds groups afresh, and these groups are your own labels. Leave it out.")
        )
    if settings.labels and has_new_labels:
        use = None if config.use == approved.config.use else config.use
        return approval.record_replacement(
            _update_analysis(approved, replace(config, use=use), monitor), approved
        )
    keeps_user_labels = not has_new_labels and approved.selected_fit.method == USER_LABELS
    if keeps_user_labels and approval.find_changed_fitting_options(approved, config):
        return _update_analysis(approved, config, monitor).merge_results(
            AnalysisResults(lineage=approved.results.lineage)
        )
    if not approval.should_refit(approved, config):
        if _are_equal_except(earlier_settings, settings, *_EXPLANATION_SETTINGS):
            return _update_analysis(approved, config, monitor)
        if not approval.is_refitted_since_opening(approved):
            config = approval.restore_equivalent_settings(approved, config)
            if config.settings == earlier_settings:
                return replace(approved, config=config)
            preprocessed = _preprocess_again(approved, config, monitor)
            return approval.keep_approved_clusters(approved, config, preprocessed)
    unfitted = replace(
        approved,
        config=replace(config, refit=False),
        preprocessed=_preprocess_again(approved, config, monitor),
        results=AnalysisResults(),
    )
    return approval.record_replacement(_initialize_results(unfitted), approved)


def _preprocess_again(
    earlier: Analysis, config: AnalysisConfig, monitor: ProgressMonitor
) -> PreprocessedData:
    """Preprocess the dataset of `earlier` under `config`, reusing its user labels if `--labels` is unchanged."""
    has_same_labels = earlier.config.settings.labels == config.settings.labels
    user_labels = earlier.preprocessed.user_labels if has_same_labels else None
    return preprocess_dataset(
        earlier.dataset, config.settings, user_labels, monitor, config.source.read_options
    )


def _update_analysis(earlier: Analysis, config: AnalysisConfig, monitor: ProgressMonitor) -> Analysis:
    """Return `earlier` under `config`, keeping the results that remain valid."""
    earlier_settings, settings = earlier.config.settings, config.settings
    if earlier_settings == settings:
        return replace(earlier, config=config)
    has_same_labels = earlier_settings.labels == settings.labels
    if _are_equal_except(earlier_settings, settings, *_EXPLANATION_SETTINGS):
        explanation_settings = {name: getattr(settings, name) for name in _EXPLANATION_SETTINGS}
        preprocessed = replace(
            earlier.preprocessed, settings=replace(earlier.preprocessed.settings, **explanation_settings)
        )
    else:
        preprocessed = _preprocess_again(earlier, config, monitor)
    has_same_settings = _are_equal_except(
        earlier_settings, settings, *_EXPLANATION_SETTINGS, "labels", "against"
    )
    analysis = _initialize_results(
        replace(earlier, config=config, preprocessed=preprocessed, results=AnalysisResults())
    )
    if has_same_settings and np.array_equal(earlier.preprocessed.matrix, preprocessed.matrix):
        fits = tuple(fit for fit in earlier.results.fits if fit.method != USER_LABELS)
        lineage = earlier.results.lineage if has_same_labels else ()
        return analysis.merge_results(replace(earlier.results, fits=fits, explanations={}, lineage=lineage))
    return analysis


def _are_equal_except(first: ClusteringConfig, second: ClusteringConfig, *names: str) -> bool:
    """Return whether `first` and `second` are equal in every field other than `names`."""
    return replace(first, **{name: getattr(second, name) for name in names}) == second


def build_later_config(earlier: Analysis, config: AnalysisConfig, dataset: Dataset) -> AnalysisConfig:
    """Return `config` merged over those options of `earlier` that still apply to `dataset`."""
    earlier_settings, user_labels = earlier.config.settings, earlier.preprocessed.user_labels
    names = {
        name.casefold()
        for name in (*dataset.numeric_data.columns, *dataset.text_data.columns, *dataset.items)
    }

    def keep_if_present(name: str | None) -> str | None:
        return name if name and name.casefold() in names else None

    settings = replace(
        earlier_settings,
        exclude=tuple(filter(keep_if_present, earlier_settings.exclude)),
        against=keep_if_present(earlier_settings.against),
        # A file of labels describes only the earlier period, so only a label column is inherited.
        labels=keep_if_present(user_labels.column) if user_labels else None,
    )
    return merge_configs(select_inherited_options(replace(earlier.config, settings=settings)), config)
