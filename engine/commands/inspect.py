"""The `inspect` command, which shows how the input was parsed and how it would be preprocessed."""

from dataclasses import dataclass
from typing import Any

from ..config import AnalysisConfig
from ..dataset import Dataset, Diagnostic
from ..errors import TrendtuiError
from ..messages import Message
from ..pipeline.filtering import resolve_config_filter
from ..pipeline.loader import load_dataset, open_analysis
from ..preprocessing import PreprocessedData, preprocess_dataset, select_items
from ..progress import ProgressMonitor
from ..reporting import dataset_summary, exports
from ..reporting.blocks import Page, Paragraph
from ..reporting.json_schema import to_records
from .result import BaseResult

MAX_LISTED_DETAILS = 200


@dataclass(frozen=True)
class InspectResult(BaseResult):
    dataset: Dataset
    diagnostics: tuple[Diagnostic, ...]
    filtered_data: PreprocessedData | None = None  # set if a filter selected the items of `dataset`

    def build_page(self) -> Page:
        heading, description, *details = dataset_summary.build_dataset_page(
            self.dataset, self.diagnostics, max_details=MAX_LISTED_DETAILS
        )
        selection = [Paragraph(f"Selected: {self.format_selection()}.")] if self.filtered_data else []
        return [heading, description, *selection, *details]

    def format_selection(self) -> str:
        return dataset_summary.format_selection(self.filtered_data) if self.filtered_data else ""

    def to_record(self) -> dict[str, Any]:
        return {
            "kind": self.dataset.kind,
            "items": self.dataset.items,
            "features": list(self.dataset.numeric_data.columns),
            "categories": self.dataset.categorical_columns,
            "warnings": dataset_summary.list_warning_messages(self.diagnostics),
            "notes": to_records(self.diagnostics),
            **(dataset_summary.serialize_selection(self.filtered_data) if self.filtered_data else {}),
        }

    def to_csv(self) -> str:
        """Return the data as it was parsed, before any filling or scaling."""
        dataset, escape = self.dataset, exports.escape_spreadsheet_text
        frame = dataset.numeric_data.rename(index=escape) if dataset.series is None else dataset.series
        index_label = "item" if dataset.series is None else "date"
        return frame.rename(columns=escape).to_csv(
            index_label=index_label, date_format="%Y-%m-%d", lineterminator="\n"
        )


def compute_result(config: AnalysisConfig, monitor: ProgressMonitor) -> InspectResult:
    if config.source.is_archive:
        analysis = open_analysis(config, monitor, uses_clusters=False)
        return _build_result(analysis.dataset, analysis.preprocessed)
    dataset = load_dataset(config, monitor)
    config = resolve_config_filter(config, dataset)
    try:
        preprocessed = preprocess_dataset(
            dataset, config.settings, None, monitor, options=config.source.read_options
        )
    except TrendtuiError as error:  # the parsed data is still shown, because it reveals the cause
        if config.settings.where:  # the whole dataset must not be mistaken for the selection
            raise
        message = Message("It cannot be clustered as it is. {reason}", reason=error.message)
        return InspectResult(dataset, (*dataset.diagnostics, Diagnostic("excluded", message)))
    return _build_result(dataset, preprocessed)


def _build_result(dataset: Dataset, preprocessed: PreprocessedData) -> InspectResult:
    if not preprocessed.settings.where:
        return InspectResult(dataset, preprocessed.diagnostics)
    return InspectResult(select_items(dataset, preprocessed.items), preprocessed.diagnostics, preprocessed)
