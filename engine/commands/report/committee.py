"""The sections of a report without a portfolio, which a compliance committee reads and signs."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np

from ...analysis import Analysis
from ...decomposition import Decomposition
from ...labeling import get_cluster_description, list_cluster_labels
from ...monitoring import PeriodComparison, build_contingency_table
from ...portfolio import (
    HoldingsReview,
    MultiAccountReview,
)
from ...reporting import dataset_summary, review_tables, trend_charts, validation_summary
from ...reporting.blocks import Chart, Column, Page, Paragraph, Span, TableBlock, Trace, build_muted_paragraph
from ...reporting.cluster_tables import build_cluster_table, build_rule_blocks, build_rules_page
from ...reporting.contingency_summary import build_outcome_rate_blocks
from ...reporting.presenters import create_presenter
from ...reporting.reason_text import build_truncation_notice
from ...reporting.result_summary import build_result_summary
from ...review import ReviewQueue, build_review_queue, get_current_decisions
from ..misfits import MisfitsResult
from .continuation import PrintedContent
from .report_data import ReportData, ReportSection, build_note_section
from .truncation import APPENDIX_REFERENCE, MAX_BARS, truncate_page

MAX_DESCRIBED_CLUSTERS = 6  # with more clusters, the page fits their rules but not their descriptions too
MAX_LIST_ENTRIES = 4  # per list of items, when the changes share the page with the outliers
MAX_DATA_WARNINGS = 2
SIGN_OFF_ROLES = ("Prepared by", "Approved by")
_OUTLIERS_TITLE = "Statistical outliers"


def build_committee_pages(report_data: ReportData) -> list[list[ReportSection]]:
    """Return the sections of the first two pages: the selection and its clusters, and then the findings."""
    analysis, queue = report_data.analysis, _find_review_queue(report_data.analysis)
    second_page = [ReportSection("The outcome by group", _build_outcome_blocks(report_data))]
    if queue:
        estimate_blocks = review_tables.build_estimate_blocks(analysis, analysis.selected_fit, queue)
        page = [review_tables.build_review_headline(queue), *truncate_page(estimate_blocks)]
        second_page.append(ReportSection("The review", page))
    second_page += build_change_sections(report_data, lists_largest_changes=not queue)
    if report_data.misfits_result and not queue:  # the page has no space for both
        second_page.append(
            ReportSection(_OUTLIERS_TITLE, _build_outlier_blocks(report_data, report_data.misfits_result))
        )
    return [
        build_cluster_sections(report_data),
        [*second_page, ReportSection("Sign-off", [_build_sign_off_table()], "sign-off wide")],
    ]


def continue_committee_report(
    report_data: ReportData, first_sections: Sequence[ReportSection], appendices: Sequence[ReportSection]
) -> list[ReportSection]:
    """Return the sections after the first two pages, and `appendices`, without anything that was printed before."""
    analysis, fit = report_data.analysis, report_data.analysis.selected_fit
    printed = PrintedContent()
    for section in first_sections:
        printed.add_page(section.page)
    sections = []
    for section in _build_detail_sections(report_data):
        sections.append(section._replace(page=printed.omit_from_page(section.page)))
        printed.add_page(section.page)
    # The tables of clusters have these, and each cluster's appendix would begin with them.
    for label in list_cluster_labels(fit):
        printed.add_page([Paragraph(get_cluster_description(analysis, fit, label))])
        printed.add_page(build_rule_blocks(analysis, fit, label))
    return [
        *sections,
        *(section._replace(page=printed.omit_from_page(section.page)) for section in appendices),
    ]


def _build_detail_sections(report_data: ReportData) -> Iterator[ReportSection]:
    """Yield the untruncated page of each result."""
    analysis, fit = report_data.analysis, report_data.analysis.selected_fit
    if queue := _find_review_queue(analysis):
        page = [
            *review_tables.build_estimate_blocks(analysis, fit, queue),
            review_tables.build_queue_table(analysis, fit, queue),
            *dataset_summary.build_warning_sections(analysis.decision_diagnostics),
        ]
        yield ReportSection("The review, item by item", page, "wide")
    if report_data.compare_result:
        yield ReportSection("What changed, continued", report_data.compare_result.build_details())
    if report_data.assign_result:
        yield ReportSection("New items, continued", report_data.assign_result.build_details())
    if isinstance(outliers := report_data.misfits_result, str):
        yield ReportSection(_OUTLIERS_TITLE, [build_muted_paragraph(outliers)])
    elif outliers:
        yield ReportSection(_OUTLIERS_TITLE + ("" if queue else ", continued"), outliers.build_details())
    yield ReportSection("The groups, continued", build_cluster_overview(analysis, fit))


def build_cluster_overview(analysis: Analysis, fit: Decomposition) -> Page:
    """Return every cluster's size, description and rule, followed by the overview charts."""
    return [
        build_cluster_table(analysis, fit),
        *build_rules_page(analysis, fit),
        *create_presenter(analysis).build_overview_page(fit),
    ]


def _find_review_queue(analysis: Analysis) -> ReviewQueue | None:
    """Return the review queue, or None if there is neither a sample nor a decision on a selected item."""
    has_decisions = not get_current_decisions(analysis).keys().isdisjoint(analysis.preprocessed.items)
    has_review = analysis.config.review.sample_size or has_decisions
    return build_review_queue(analysis, analysis.selected_fit) if has_review else None


def _build_selection_blocks(analysis: Analysis) -> Page:
    preprocessed = analysis.preprocessed
    if not (item_filter := preprocessed.settings.where):
        return []
    counts_text = f"{len(preprocessed.items):,} of {len(preprocessed.unfiltered_items):,} items"
    return [
        Paragraph(
            f"This report covers {counts_text}: those where ",
            Span(str(item_filter), "strong"),
            ". Its groups and estimates say nothing about the others.",
        )
    ]


def _build_sign_off_table() -> TableBlock:
    blank_columns = [Column(name, [""] * len(SIGN_OFF_ROLES)) for name in ("name", "signature", "date")]
    return TableBlock("sign-off", [Column("", SIGN_OFF_ROLES), *blank_columns])


def build_cluster_sections(report_data: ReportData) -> list[ReportSection]:
    """Return the first page, which a report on a new portfolio shares."""
    analysis, fit = report_data.analysis, report_data.analysis.selected_fit
    summary_blocks = [
        build_result_summary(analysis, fit, None),
        validation_summary.build_validation_summary(analysis, fit),
    ]
    return [
        ReportSection("", summary_blocks, "answer"),
        build_note_section(analysis),
        ReportSection("The selection", _build_selection_blocks(analysis)),
        ReportSection("The groups", _build_cluster_blocks(report_data), "groups"),
        ReportSection("The data", _build_warning_blocks(analysis)),
    ]


def build_change_sections(
    report_data: ReportData, *, lists_largest_changes: bool = True
) -> Iterator[ReportSection]:
    """Yield the comparison with an earlier period, and any new items."""
    if compare_result := report_data.compare_result:
        page = truncate_page(compare_result.build_summary())
        if not isinstance(report_data.recommendation, HoldingsReview | MultiAccountReview):
            page = [*page, *compare_result.build_move_list(MAX_LIST_ENTRIES)]
            if lists_largest_changes:
                page += compare_result.build_largest_change_list(MAX_LIST_ENTRIES - 1)
        yield ReportSection("What changed", page)
    if report_data.assign_result:
        yield ReportSection("New items", [report_data.assign_result.build_headline()])


def _build_cluster_blocks(report_data: ReportData) -> Page:
    analysis, fit = report_data.analysis, report_data.analysis.selected_fit
    if not fit.clusters:
        return []
    chart = report_data.size_history_chart or (
        _build_cluster_size_chart(report_data.compare_result.value)
        if report_data.compare_result
        else trend_charts.build_overview_chart(analysis, fit)
    )
    cluster_table, rules_page = build_cluster_table(analysis, fit), build_rules_page(analysis, fit)
    # The note and the selection each take about the space of one cluster's description and rule.
    extra_section_count = bool(analysis.config.display.note) + bool(analysis.preprocessed.settings.where)
    if rules_page and fit.clusters + extra_section_count > MAX_DESCRIBED_CLUSTERS:
        return [chart, *truncate_page(rules_page)]
    return [
        chart,
        *truncate_page([cluster_table]),
        build_muted_paragraph("A group's values are its members' medians."),
        *truncate_page(rules_page),
    ]


def _build_warning_blocks(analysis: Analysis) -> Page:
    messages = dataset_summary.list_warning_messages(analysis.preprocessed.diagnostics)
    paragraphs = [Paragraph(message, bullet="!") for message in messages[:MAX_DATA_WARNINGS]]
    return [*paragraphs, *build_truncation_notice(len(messages), len(paragraphs), APPENDIX_REFERENCE)]


def _build_cluster_size_chart(comparison: PeriodComparison) -> Chart:
    changes = sorted(
        comparison.cluster_changes, key=lambda change: -max(change.earlier_size, change.later_size)
    )
    changes = sorted(changes[: MAX_BARS + 2], key=comparison.cluster_changes.index)
    names = np.array([change.title for change in changes])
    traces = [
        Trace("before", names, np.array([change.earlier_size for change in changes]), "muted"),
        Trace("now", names, np.array([change.later_size for change in changes]), "group0"),
    ]
    subject = "each group" if len(changes) == len(comparison.cluster_changes) else "the largest groups"
    return Chart(f"Members of {subject}", traces)


def _build_outcome_blocks(report_data: ReportData) -> Page:
    """Return the outcome rates for `--against`. If the page also has a comparison, only the paragraphs fit."""
    analysis, fit = report_data.analysis, report_data.analysis.selected_fit
    contingency = build_contingency_table(analysis, fit)
    page = (
        build_outcome_rate_blocks(analysis, fit, contingency)
        if contingency and contingency.compared_count
        else []
    )
    if report_data.compare_result:
        return list(takewhile(lambda block: isinstance(block, Paragraph), page))
    return truncate_page(page)


def _build_outlier_blocks(report_data: ReportData, misfits_result: MisfitsResult | str) -> Page:
    if isinstance(misfits_result, str):
        return [build_muted_paragraph(misfits_result)]
    max_count = MAX_LIST_ENTRIES if report_data.compare_result else 3 * MAX_LIST_ENTRIES
    if report_data.analysis.preprocessed.settings.against:
        max_count //= 2  # the outcome rates share the page
    return [
        *misfits_result.build_outlier_list(max_count),
        *misfits_result.build_extreme_value_list(max_count // 2),
    ]
