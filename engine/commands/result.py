"""The base classes of the commands' results, and the helpers that several commands share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import pandas as pd

from ..analysis import Analysis
from ..config import AnalysisConfig
from ..dataset import Diagnostic
from ..decomposition import Decomposition
from ..pipeline.approval import is_refitted_since_opening, is_stepped_since_opening
from ..progress import ProgressMonitor
from ..reporting import dataset_summary, exports
from ..reporting.blocks import Heading, Page, TableBlock
from ..reporting.formatters import format_clustering_key
from ..reporting.glyphs import escape_control_characters
from ..reporting.json_schema import to_record, to_records
from ..review import has_unsaved_decisions

ValueT = TypeVar("ValueT")


class BaseResult:
    """The representations that every command's result offers: a page, a JSON record, tables and DataFrames.

    A page is a sequence of headings, paragraphs, tables and charts. The app calls `build_page` on the UI thread, so
    slow work belongs in the command's `compute_result`.
    """

    def build_page(self) -> Page:
        """Return the page that the app, the terminal and notebooks show."""
        raise NotImplementedError

    def to_record(self) -> dict[str, Any]:
        """Return the record for `--json` and for `details` in the Python API."""
        raise NotImplementedError

    def format_selection(self) -> str:
        """Return the filter and the number of items that it selected, or "" if there is no filter."""
        return ""

    def prepare_record(self, monitor: ProgressMonitor) -> Self:
        """Return the result after any slow computation that only `to_record` needs."""
        return self

    def build_export_tables(self) -> Sequence[TableBlock]:
        """Return the exportable tables that the page truncates or omits."""
        return ()

    def to_frames(self) -> dict[str, pd.DataFrame]:
        """Return the DataFrames for the Python API, by name. An index or column of item ids must be named "item"."""
        return {}


@dataclass(frozen=True, eq=False)
class CommandResult(BaseResult, Generic[ValueT]):
    """The `value` that a command computed from an analysis."""

    analysis: Analysis
    value: ValueT

    default_table: ClassVar[str] = ""  # the table that --out writes without --table
    has_clustering: ClassVar[bool] = True  # whether the result depends on `fit`

    def build_collapsed_page(self) -> tuple[Page, str] | None:
        """Return a shorter page for the app to show first, with a label for the omitted part, or None."""
        return None

    def format_heading(self) -> str:
        """Return the page's first line, which names the dataset and its size."""
        return dataset_summary.format_dataset_headline(self.analysis.preprocessed)

    def format_selection(self) -> str:
        return dataset_summary.format_selection(self.analysis.preprocessed)

    def get_diagnostics(self) -> tuple[Diagnostic, ...]:
        """Return the diagnostics on data that was excluded, filled or repaired."""
        return self.analysis.preprocessed.diagnostics

    def get_extra_provenance(self) -> dict[str, str]:
        """Return the provenance fields of the second dataset, if the command has one."""
        return {}

    @property
    def fit(self) -> Decomposition:
        return self.analysis.selected_fit

    @property
    def validation_level(self) -> str | None:
        """The strength of the evidence for the clusters ("strong", "weak" or "none"), or None if not yet computed."""
        validation = self.analysis.get_validation(self.fit)
        return validation.level if validation else None

    def sync_with_analysis(self, analysis: Analysis) -> Self:
        """Return the result with the cluster names and validation that `analysis` now has for `fit`."""
        if not self.has_clustering or self.fit not in analysis.results.fits:
            return self
        updated_analysis = replace(
            self.analysis,
            results=analysis.results,
            custom_names=analysis.custom_names,
            glossary=analysis.glossary,
        )
        return replace(self, analysis=updated_analysis)


class CommandLineFormatter(Protocol):
    """The part of `Command` that provenance needs. Importing `Command` here would create an import cycle."""

    @property
    def options(self) -> frozenset[str]: ...
    def format_command_line(self, config: AnalysisConfig) -> str: ...


def build_provenance(
    analysis: Analysis, command: CommandLineFormatter, fit: Decomposition | None
) -> dict[str, Any]:
    """Return the JSON keys that identify a result's inputs and reproduce it.

    "command" is None if no single command line reproduces the result.
    """
    config = build_command_config(analysis, fit)
    validation = analysis.get_validation(fit) if fit else None
    return {
        **({"verdict": validation.level} if validation else {}),
        "version": analysis.results.version,
        "data": analysis.dataset.name,
        "data_sha256": analysis.digest,
        **dataset_summary.serialize_selection(analysis.preprocessed),
        "trail": to_records(analysis.results.lineage),
        "seed": config.settings.seed,
        "settings": to_record(analysis.preprocessed.settings),
        "strategy": to_record(config.portfolio),
        "grouping": to_record(fit.clustering_key) if fit else None,
        "command": None
        if has_unsaved_lineage(analysis)
        or ("decisions" in command.options and has_unsaved_decisions(analysis))
        else escape_control_characters(command.format_command_line(config)),
    }


def build_command_config(analysis: Analysis, fit: Decomposition | None) -> AnalysisConfig:
    """Return the options of the command line that reproduces `fit`, with `--refit` if it replaced saved clusters."""
    config = exports.build_reproduction_config(analysis, fit)
    return replace(config, refit=config.source.is_archive and is_refitted_since_opening(analysis))


def has_unsaved_lineage(analysis: Analysis) -> bool:
    """Return whether the clusters derive from another period or another seed, and have not been saved since."""
    has_other_seed = analysis.config.settings.seed != analysis.preprocessed.settings.seed
    is_derived = len(analysis.results.lineage) > 1 or has_other_seed
    return (is_derived and not analysis.config.source.is_archive) or is_stepped_since_opening(analysis)


def build_clustering_heading(fit: Decomposition) -> Heading:
    return Heading(f"Groups: {format_clustering_key(fit.clustering_key, fit.clusters)}")


def convert_table_to_frame(table_block: TableBlock) -> pd.DataFrame:
    """Return the unformatted values of `table_block`, as an export would hold them."""
    header, *rows = exports.iter_records(table_block)
    return pd.DataFrame(rows, columns=header)
