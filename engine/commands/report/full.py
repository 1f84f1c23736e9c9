"""Renders the whole report: the two brief pages, the detail sections and the appendices."""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

from ...analysis import Analysis, LineageEntry
from ...clustering import rank_members
from ...config import METHODS
from ...decomposition import Decomposition
from ...labeling import list_cluster_labels
from ...portfolio import HoldingsReview, MultiAccountReview, PortfolioAnalysis, WalkForwardResult
from ...progress import ProgressMonitor
from ...reporting import (
    cluster_detail,
    dataset_summary,
    effect_table,
    fit_summary,
    portfolio,
    validation_summary,
)
from ...reporting.blocks import (
    Heading,
    Page,
    Paragraph,
    TableBlock,
    build_muted_paragraph,
    get_cluster_style,
)
from ...reporting.cluster_tables import build_cluster_column
from ...reporting.contingency_summary import build_contingency_page
from ...reporting.formatters import build_text_column
from ...reporting.html.renderer import load_template, render_blocks
from ...reporting.presenters import create_presenter
from .client_orders import build_orders_page
from .client_risk import build_risk_page
from .committee import build_cluster_overview, build_committee_pages, continue_committee_report
from .holdings_details import build_holdings_details
from .portfolio_sections import build_portfolio_pages
from .report_data import ReportData, ReportSection

MAX_APPENDIX_ITEMS, ITEMS_PER_TABLE = 3000, 48
MAX_FEATURES_PER_CLUSTER = 10
MAX_LISTED_WARNINGS = 1000
MAX_LISTED_DISAGREEMENTS = 40
MAX_BRIEF_LINEAGE_ENTRIES = 3  # on the second page
ORIGIN_DESCRIPTIONS = {
    LineageEntry.FITTED: "found",
    LineageEntry.USER_LABELED: "given by you",
    LineageEntry.TRANSFERRED: "kept",
    LineageEntry.REFITTED: "found afresh",
    LineageEntry.STEPPED: "moved to this date",
}


def render_report(report_data: ReportData, command_line: str, monitor: ProgressMonitor) -> str:
    """Return the report as HTML, quoting `command_line` as the way to reproduce it.

    Unless the report is brief or on holdings, the analysis must have its model selection and its explanation.
    """
    analysis = report_data.analysis
    sections_by_part = dict(zip(("first", "second", "rest"), _build_parts(report_data), strict=True))
    review = report_data.recommendation if isinstance(report_data.recommendation, HoldingsReview) else None
    rendered_parts: dict[str, list[tuple[ReportSection, str]]] = {name: [] for name in sections_by_part}
    sections = [
        (name, section)
        for name, part_sections in sections_by_part.items()
        for section in part_sections
        if section.page
    ]
    for index, (name, section) in enumerate(sections):
        monitor.report_progress("Drawing the report", index, len(sections))
        rendered_parts[name].append((section, render_blocks(section.page)))
    return load_template("page.html").render(
        title=analysis.config.display.title or _format_default_title(report_data),
        headline=f"Written on {date.today()} · {_describe_data(analysis, review)}",
        is_provenance_last=review is not None,
        command=command_line,
        version=analysis.results.version,
        seed=analysis.config.settings.seed,
        digest=analysis.digest,
        **rendered_parts,
    )


def _build_parts(report_data: ReportData) -> tuple[list[ReportSection], ...]:
    """Return the sections of the first page, of the second page, and of the rest, which a brief report omits."""
    analysis, recommendation = report_data.analysis, report_data.recommendation
    lineage, is_brief = analysis.results.lineage, analysis.config.brief
    lineage_title = "The analyses behind this report"
    if isinstance(recommendation, HoldingsReview):
        account_names = portfolio.mask_account_names(
            [cash_flow.name for cash_flow in recommendation.cash_flows]
        )
        lineage_section = ReportSection(lineage_title, _build_lineage_table(lineage, len(lineage)), "trail")
        return (
            build_risk_page(analysis, recommendation, account_names),
            build_orders_page(report_data, recommendation, account_names),
            [] if is_brief else [*build_holdings_details(report_data, recommendation), lineage_section],
        )
    first_page, second_page = (
        build_portfolio_pages(report_data, recommendation)
        if recommendation
        else build_committee_pages(report_data)
    )
    second_page.append(
        ReportSection(lineage_title, _build_lineage_table(lineage, MAX_BRIEF_LINEAGE_ENTRIES), "trail")
    )
    if is_brief:
        details = []
    elif isinstance(recommendation, MultiAccountReview):
        details = [*build_holdings_details(report_data, recommendation), _build_full_lineage_section(lineage)]
    elif recommendation:
        details = [*_build_new_portfolio_details(report_data, recommendation), *_build_appendices(analysis)]
    else:
        details = continue_committee_report(
            report_data, [*first_page, *second_page], _build_appendices(analysis)
        )
    return first_page, second_page, details


def _describe_data(analysis: Analysis, review: HoldingsReview | None) -> str:
    """Return the dataset's headline or, for a client, the masked account and the dates of the prices."""
    if review is None:
        return dataset_summary.format_dataset_headline(analysis.preprocessed)
    dates_text = f"Based on prices from {review.dates[0]} to {review.dates[-1]}"
    if review.is_household or not (name := review.cash_flows[0].name):
        return dates_text
    return f"{portfolio.mask_account_names([name])[name]} · {dates_text}"


def _format_default_title(report_data: ReportData) -> str:
    if isinstance(report_data.recommendation, HoldingsReview | MultiAccountReview):
        title = "Portfolio risk and trades"
    elif report_data.recommendation:
        title = "Trends and a portfolio"
    else:
        title = "Groups and findings"
    return f"{title}, as of {as_of}" if (as_of := report_data.analysis.as_of) else title


def _build_lineage_table(lineage: Sequence[LineageEntry], max_count: int) -> Page:
    """Return a table of the last `max_count` entries, oldest first."""
    entries = lineage[-max_count:]
    columns = [
        build_text_column("made on", [str(entry.date or "unknown") for entry in entries]),
        build_text_column(
            "data",
            [entry.dataset_name + (f", as of {entry.as_of}" if entry.as_of else "") for entry in entries],
        ),
        build_text_column("its groups were", [ORIGIN_DESCRIPTIONS[entry.origin] for entry in entries]),
        build_text_column("SHA-256 of the data", [f"{entry.data_sha256[:16]}…" for entry in entries]),
    ]
    truncation_notice = (
        [build_muted_paragraph(f"These are the last {max_count} of {len(lineage)}.")]
        if len(lineage) > max_count
        else []
    )
    return [TableBlock("trail", columns), *truncation_notice] if lineage else []


def _build_full_lineage_section(lineage: Sequence[LineageEntry]) -> ReportSection:
    """Return the whole lineage, or an empty section if the second page has all of it."""
    is_truncated = len(lineage) > MAX_BRIEF_LINEAGE_ENTRIES
    return ReportSection(
        "The whole trail", _build_lineage_table(lineage, len(lineage)) if is_truncated else []
    )


def _build_appendices(analysis: Analysis) -> list[ReportSection]:
    fit = analysis.selected_fit
    return [
        ReportSection("", build_contingency_page(analysis, fit, MAX_LISTED_DISAGREEMENTS)),
        _build_full_lineage_section(analysis.results.lineage),
        *_build_explanation_sections(analysis, fit),
        ReportSection("Appendix B. Can the groups be trusted?", _build_validation_appendix(analysis, fit)),
        ReportSection("Appendix C. The data, and what was left out", _build_data_appendix(analysis)),
        ReportSection("Appendix D. Every item", _build_item_appendix(analysis, fit), "grid fresh"),
    ]


def _build_new_portfolio_details(
    report_data: ReportData, recommendation: PortfolioAnalysis
) -> Iterator[ReportSection]:
    """Yield a section with the untruncated page of each result."""
    analysis, fit = report_data.analysis, report_data.analysis.selected_fit
    yield ReportSection(
        "The portfolio in full", portfolio.build_portfolio_page(analysis, fit, recommendation)
    )
    if isinstance(report_data.backtest, WalkForwardResult):
        yield ReportSection("The backtest in full", portfolio.build_backtest_page(report_data.backtest))
    if report_data.compare_result:
        yield ReportSection("What changed in full", report_data.compare_result.build_details())
    if report_data.assign_result:
        yield ReportSection("New items in full", report_data.assign_result.build_details())
    if isinstance(report_data.misfits_result, str):
        yield ReportSection("Items to review", [build_muted_paragraph(report_data.misfits_result)])
    elif report_data.misfits_result:
        yield ReportSection("Items to review in full", report_data.misfits_result.build_details())
    yield ReportSection("The groups in full", build_cluster_overview(analysis, fit))


def _build_explanation_sections(analysis: Analysis, fit: Decomposition) -> list[ReportSection]:
    explanation = analysis.get_explanation(fit)
    introduction = list(effect_table.build_term_definitions())
    if explanation and explanation.accuracy is not None:
        introduction.append(cluster_detail.build_accuracy_paragraph(explanation))
    sections = [ReportSection("Appendix A. What marks each group", introduction, "fresh")]
    for label in list_cluster_labels(fit):
        heading = Heading(
            cluster_detail.format_cluster_heading(analysis, fit, label), get_cluster_style(label)
        )
        sections.append(
            ReportSection(
                "",
                [
                    heading,
                    *cluster_detail.build_cluster_page(analysis, fit, label, 0, MAX_FEATURES_PER_CLUSTER),
                ],
                "card",
            )
        )
    return sections


def _build_validation_appendix(analysis: Analysis, fit: Decomposition) -> Page:
    model_selection = analysis.results.model_selection
    assert model_selection
    page = [
        *validation_summary.build_validation_page(analysis, fit),
        *validation_summary.build_model_selection_page(model_selection),
    ]
    # With a single method or a preset, the user asked for the methods' own fits.
    if fit.method in METHODS or analysis.preprocessed.settings.preset:
        page += [Heading("The fits"), *fit_summary.build_error_page(analysis, fit)]
    return page


def _build_data_appendix(analysis: Analysis) -> Page:
    diagnostics = analysis.preprocessed.diagnostics
    parsing_paragraphs = [
        Paragraph(diagnostic.message, bullet="•") for diagnostic in diagnostics if not diagnostic.is_warning
    ]
    warning_sections = dataset_summary.build_warning_sections(diagnostics) or [
        Paragraph("Nothing was left out.")
    ]
    return [
        *parsing_paragraphs,
        *warning_sections,
        *dataset_summary.build_diagnostic_details(
            [diagnostic for diagnostic in diagnostics if diagnostic.is_warning], MAX_LISTED_WARNINGS
        ),
    ]


def _build_item_appendix(analysis: Analysis, fit: Decomposition) -> Page:
    """List the items by cluster and descending confidence. A stock's largest loadings are named by cluster id."""
    assignment = analysis.get_assignment(fit.clustering_key)
    rows = np.concatenate([rank_members(fit, label, assignment) for label in list_cluster_labels(fit)])
    columns = [
        build_text_column("item", analysis.preprocessed.items),
        build_cluster_column(analysis, fit, fit.labels),
        *create_presenter(analysis).build_membership_columns(fit),
    ]
    truncation_notice = (
        f"The first {MAX_APPENDIX_ITEMS:,} of {len(rows):,} items are listed; an export holds them all."
    )
    listed_rows = rows[:MAX_APPENDIX_ITEMS]
    starts = range(0, len(listed_rows), ITEMS_PER_TABLE)
    tables = [TableBlock("items", columns, listed_rows[start : start + ITEMS_PER_TABLE]) for start in starts]
    return [build_muted_paragraph(truncation_notice), *tables] if len(rows) > MAX_APPENDIX_ITEMS else tables
