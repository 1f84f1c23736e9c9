"""Builds the shell commands that write a report again, through every period that its clusters depend on."""

from dataclasses import replace

import numpy as np

from ...analysis import Analysis
from ...config import ARCHIVE_SUFFIX, AnalysisConfig, DataSource
from ...labeling import get_cluster_id, list_cluster_labels
from ...portfolio import WalkForwardResult
from ...reporting.exports import build_reproduction_config
from ...review import has_unsaved_decisions
from .. import COMMANDS
from ..compare import CompareResult
from ..result import build_command_config, has_unsaved_lineage
from .report_data import ReportData

_OUTPUT_ARGS = ("--out", "report.html")


def format_report_commands(report_data: ReportData) -> str:
    """Return the commands, one per line."""
    analysis, command, comparison = report_data.analysis, COMMANDS["report"], report_data.compare_result
    config = build_command_config(analysis, analysis.selected_fit)
    if isinstance(report_data.backtest, WalkForwardResult) and not config.portfolio.accounts.holdings:
        portfolio_config = config.portfolio.replace_options(
            train=report_data.backtest.train_periods, test=report_data.backtest.test_periods
        )
        config = replace(config, portfolio=portfolio_config)
    if has_unsaved_decisions(analysis):
        path = f"analysis{ARCHIVE_SUFFIX}"
        lines, earlier_path = _format_save_commands(comparison, 1) if comparison else ([], "")
        since_args = ("--since", earlier_path) if comparison else ()
        config = replace(config, source=DataSource((path,)))
        comment = f"# The decisions were made in the app. First save the analysis as {path}."
        return "\n".join([*lines, comment, command.format_command_line(config, *since_args, *_OUTPUT_ARGS)])
    if comparison and np.array_equal(comparison.fit.labels, analysis.selected_fit.labels):
        lines, path = _format_save_commands(comparison, 1)
        config = _build_comparison_config(comparison, config)
        return "\n".join([*lines, command.format_command_line(config, "--since", path, *_OUTPUT_ARGS)])
    if has_unsaved_lineage(analysis):
        path = f"analysis{ARCHIVE_SUFFIX}"
        command_line = command.format_command_line(replace(config, source=DataSource((path,))), *_OUTPUT_ARGS)
        return f"{_format_save_comment(analysis, path)}\n{command_line}"
    return command.format_command_line(config, *_OUTPUT_ARGS)


def _format_save_commands(comparison: CompareResult, depth: int) -> tuple[list[str], str]:
    """Return the lines that save the earlier side of `comparison`, `depth` periods back, and the archive's path."""
    earlier, previous = comparison.earlier, comparison.previous
    config = build_command_config(earlier, earlier.selected_fit)
    path = f"earlier{'' if depth == 1 else f'-{depth}'}{ARCHIVE_SUFFIX}"
    if previous:
        lines, previous_path = _format_save_commands(previous, depth + 1)
        config = _build_comparison_config(previous, config)
        source = replace(config.source, data=(previous_path, *config.source.data))
        return [
            *lines,
            COMMANDS["compare"].format_command_line(replace(config, source=source), "--save", path),
        ], path
    if has_unsaved_lineage(earlier):
        return [_format_save_comment(earlier, path)], path
    if config.source.is_archive and not config.refit:
        return [], str(config.source.data[0])
    return [COMMANDS["cluster"].format_command_line(config, "--save", path)], path


def _build_comparison_config(comparison: CompareResult, later_config: AnalysisConfig) -> AnalysisConfig:
    """Return `later_config` with the options that select and name the clusters of the earlier analysis."""
    earlier, fit = comparison.earlier, comparison.earlier.selected_fit
    earlier_config = build_reproduction_config(earlier, fit)
    earlier_ids = {get_cluster_id(earlier, fit, label) for label in list_cluster_labels(fit)}
    names = dict(earlier_config.display.names) | {
        cluster_id: name for cluster_id, name in later_config.display.names if cluster_id in earlier_ids
    }
    display = replace(
        later_config.display, names=tuple(names.items()), glossary=earlier_config.display.glossary
    )
    return replace(later_config, use=earlier_config.use, display=display, refit=comparison.value.is_refitted)


def _format_save_comment(analysis: Analysis, path: str) -> str:
    as_of = f" as of {analysis.as_of}" if analysis.as_of else ""
    name = " ".join(analysis.dataset.name.splitlines())  # a line break would end the comment
    return f"# The groups come from earlier periods. First save the analysis of {name}{as_of} as {path}."
