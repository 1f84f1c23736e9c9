"""The second datasets of assignment and comparison."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ...engine.config import AnalysisConfig

if TYPE_CHECKING:
    from ...engine.commands.compare import CompareResult


@dataclass(frozen=True)
class ComparisonContext:
    """The other datasets that the current analysis is used with.

    To *adopt* a comparison is to make its later side the current analysis, with the earlier side's cluster labels.

    Attributes:
        new_items_config: The dataset whose items are assigned to the current clusters.
        period_config: The other period of a comparison.
        is_earlier: Whether that period precedes the current analysis.
        previous_snapshot: The archive of the same file's previous contents, until its cluster labels are adopted.
        adopted_comparison: The comparison from which the displayed clusters took their labels.
        is_unread: Whether that comparison ran automatically and the user has not opened it yet.
    """

    new_items_config: AnalysisConfig | None = None
    period_config: AnalysisConfig | None = None
    is_earlier: bool = False
    previous_snapshot: Path | None = None
    adopted_comparison: "CompareResult | None" = None
    is_unread: bool = False
