"""The results that a report shows, and the sections that it is assembled from."""

from dataclasses import dataclass
from typing import NamedTuple

from ...analysis import Analysis
from ...portfolio import (
    HoldingsReview,
    MultiAccountReview,
    PortfolioAnalysis,
    WalkForwardResult,
)
from ...reporting.blocks import Chart, Page, Paragraph
from ..assign import AssignResult
from ..compare import CompareResult
from ..misfits import MisfitsResult


@dataclass(frozen=True, eq=False)
class ReportData:
    """The results that a report shows for `analysis.selected_fit`. A string explains why a result is missing."""

    analysis: Analysis
    recommendation: PortfolioAnalysis | HoldingsReview | MultiAccountReview | None = None  # only for prices
    backtest: WalkForwardResult | str | None = None
    misfits_result: MisfitsResult | str | None = None
    compare_result: CompareResult | None = None
    assign_result: AssignResult | None = None
    size_history_chart: Chart | None = None  # the clusters' sizes by period


class ReportSection(NamedTuple):
    title: str
    page: Page
    style: str = ""  # CSS classes of the section's element


def build_note_section(analysis: Analysis) -> ReportSection:
    """Return the text of --note, with a paragraph for each line. Without it, the section is empty and is omitted."""
    lines = (analysis.config.display.note or "").splitlines()
    return ReportSection("", [Paragraph(line) for line in lines if line.strip()], "note")
