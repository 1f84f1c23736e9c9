"""Describes a loaded dataset: its dimensions, a preview, and the diagnostics of loading and preprocessing."""

from collections.abc import Sequence
from typing import Any

from ..config import FEATURE_TRANSFORMS, PRICE_TRANSFORMS
from ..dataset import Dataset, Diagnostic
from ..diagnostics import format_count, format_truncated_list
from ..io import get_frequency_name
from ..messages import Message, OptionReference
from ..preprocessing import PreprocessedData
from .blocks import Block, Heading, Page, Paragraph, Span, TableBlock
from .formatters import build_numeric_column, build_text_column, make_nullable_formatter

PREVIEW_ROWS, PREVIEW_COLUMNS = 4, 20
MAX_PARAGRAPH_ENTRIES = 1000  # a longer list becomes a table, which lays out only its visible rows
_CATEGORY_TITLES = {
    "suspicious": "Suspicious values",
    "excluded": "Left out",
    "gap": "Gaps",
    "unmatched": "Not matched",
    "skipped": "Skipped",
}
_format_six_digits = make_nullable_formatter("{:.6g}".format)
_PERIOD_NAMES = {
    "daily": "day",
    "weekly": "week",
    "monthly": "month",
    "quarterly": "quarter",
    "yearly": "year",
}


def format_dimensions(preprocessed: PreprocessedData) -> str:
    total = f" of {len(preprocessed.unfiltered_items):,}" if preprocessed.settings.where else ""
    if not (panel := preprocessed.panel):
        item_count, feature_count = len(preprocessed.items), preprocessed.matrix.shape[1]
        items_text = f"{item_count:,}{total} items" if total else format_count(item_count, "item")
        return f"{items_text} × {format_count(feature_count, 'feature')}"
    period = _PERIOD_NAMES.get(get_frequency_name(panel.periods_per_year), "date")
    return f"{len(panel.items):,}{total} series × {format_count(len(panel.dates), period)}"


def get_transform_name(preprocessed: PreprocessedData) -> str:
    return (PRICE_TRANSFORMS | FEATURE_TRANSFORMS)[preprocessed.transform]


def format_dataset_headline(preprocessed: PreprocessedData) -> str:
    date_range = (
        f" · {preprocessed.panel.dates[0]} to {preprocessed.panel.dates[-1]}" if preprocessed.panel else ""
    )
    headline = f"{preprocessed.dataset.name} · {format_dimensions(preprocessed)}{date_range}"
    return headline + format_filter_suffix(preprocessed)


def format_filter_suffix(preprocessed: PreprocessedData) -> str:
    """Return the end of a headline that states the filter, or "" if there is none."""
    return f" · where {preprocessed.settings.where}" if preprocessed.settings.where else ""


def format_selection(preprocessed: PreprocessedData) -> str:
    """Return text such as "131 of 600 where fee > 1%", or "" if there is no filter."""
    if not (item_filter := preprocessed.settings.where):
        return ""
    return f"{len(preprocessed.items):,} of {len(preprocessed.unfiltered_items):,} where {item_filter}"


def serialize_selection(preprocessed: PreprocessedData) -> dict[str, Any]:
    """Return the `filter` entry of a JSON record, or no entry if there is no filter."""
    if not (item_filter := preprocessed.settings.where):
        return {}
    selected_count, total_count = len(preprocessed.items), len(preprocessed.unfiltered_items)
    return {"filter": {"where": str(item_filter), "selected": selected_count, "total": total_count}}


def list_warning_messages(diagnostics: Sequence[Diagnostic]) -> list[str]:
    return [diagnostic.message for diagnostic in diagnostics if diagnostic.is_warning]


def build_dataset_summary(preprocessed: PreprocessedData, details_key: str) -> Page:
    """Return the summary lines of the Datasets pane. `details_key` is the key that opens the full page."""
    dataset, warning_count = preprocessed.dataset, len(list_warning_messages(preprocessed.diagnostics))
    lines = [Span(dataset.name, "strong"), Span(format_dimensions(preprocessed))]
    if preprocessed.panel:
        lines.append(Span(f"{preprocessed.panel.dates[0]} to {preprocessed.panel.dates[-1]}"))
    if preprocessed.settings.where:
        lines.append(Span(f"where {preprocessed.settings.where}"))
    lines.append(
        Span(
            f"{format_count(warning_count, 'warning')} · {details_key} for details",
            "warn" if warning_count else "muted",
        )
    )
    return [Paragraph(line, is_clipped=True) for line in lines]


def build_dataset_page(
    dataset: Dataset, diagnostics: Sequence[Diagnostic], *, max_details: int | None = None
) -> Page:
    """Return the full dataset page.

    The first diagnostic that is not a warning must describe the data. `max_details` limits the entries that are listed
    for each diagnostic.
    """
    description, *decisions = (
        _build_decision_paragraph(diagnostic) for diagnostic in diagnostics if not diagnostic.is_warning
    )
    decision_blocks: list[Block] = [Heading("How it was read"), *decisions] if decisions else []
    return [
        Heading(f"What was read from {dataset.name}"),
        description,
        *build_warning_sections(diagnostics),
        Heading("Preview"),
        _build_preview_table(dataset),
        *decision_blocks,
        *build_diagnostic_details(diagnostics, max_details),
    ]


def _build_decision_paragraph(diagnostic: Diagnostic) -> Paragraph:
    """Return a bullet for one parsing decision, with the option that overrides it."""
    option = OptionReference(diagnostic.option)
    hint = Message.from_parts([" Change with ", option, "."]) if diagnostic.option else ""
    return Paragraph(diagnostic.message, Span(hint, "muted"), bullet="• ")


def build_warning_sections(diagnostics: Sequence[Diagnostic]) -> Page:
    blocks: list[Block] = []
    for category, title in _CATEGORY_TITLES.items():
        if warnings := [diagnostic for diagnostic in diagnostics if diagnostic.category == category]:
            blocks += [
                Heading(title, "warn"),
                *(Paragraph(diagnostic.message, bullet="! ") for diagnostic in warnings),
            ]
    return blocks


def build_diagnostic_details(diagnostics: Sequence[Diagnostic], max_details: int | None) -> Page:
    """Return the lists that the diagnostics' messages truncate, warnings first, with up to `max_details` entries."""
    blocks: list[Block] = []
    for diagnostic in sorted(
        (diagnostic for diagnostic in diagnostics if diagnostic.details),
        key=lambda diagnostic: not diagnostic.is_warning,
    ):
        visible_details = diagnostic.details[:max_details]
        blocks.append(Heading("In full: " + _truncate_at_colon(diagnostic.message), "strong"))
        if len(visible_details) <= MAX_PARAGRAPH_ENTRIES:
            blocks.append(Paragraph(format_truncated_list(diagnostic.details, len(visible_details))))
        else:
            blocks.append(TableBlock("list", [build_text_column("", visible_details)], has_header=False))
    return blocks


def _truncate_at_colon(text: str) -> Message:
    """Return the part of `text` before its first colon, keeping its option references."""
    parts: list[str | OptionReference] = []
    for part in Message("{text}", text=text).parts:
        if isinstance(part, str) and ":" in part:
            return Message.from_parts([*parts, part.partition(":")[0]])
        parts.append(part)
    return Message.from_parts(parts)


def _build_preview_table(dataset: Dataset) -> TableBlock:
    frame = dataset.numeric_data if dataset.series is None else dataset.series
    row_indices = range(len(frame))
    preview = frame.iloc[sorted({*row_indices[:PREVIEW_ROWS], *row_indices[-2:]}), :PREVIEW_COLUMNS]
    index_column = build_text_column(
        "item" if dataset.series is None else "date", preview.index.astype(str).tolist(), min_width=10
    )
    value_columns = [  # the leading space separates long headers
        build_numeric_column(
            f" {name}", preview[name].tolist(), _format_six_digits, drop_priority=1 + column_index
        )
        for column_index, name in enumerate(preview)
    ]
    return TableBlock("preview", [index_column, *value_columns])
