"""The `against` command, which builds the contingency table of the clusters and a reference column."""

from typing import Any

import pandas as pd

from ..analysis import Analysis
from ..errors import TrendtuiError
from ..monitoring import ContingencyTable, build_contingency_table
from ..progress import ProgressMonitor
from ..reporting import validation_summary
from ..reporting.blocks import Page
from ..reporting.contingency_summary import build_contingency_page, serialize_contingency
from .result import CommandResult


def compute_result(
    analysis: Analysis, monitor: ProgressMonitor, reference: pd.Series | None = None
) -> "ContingencyResult":
    """Build the contingency table. `reference` replaces the configured column, with one value per item in order."""
    if not (contingency := build_contingency_table(analysis, analysis.selected_fit, reference)):
        raise TrendtuiError("No reference column is set. Pass a column name or a Series of reference labels.")
    return ContingencyResult(analysis, contingency)


class ContingencyResult(CommandResult[ContingencyTable]):
    default_table = "against"

    def build_page(self) -> Page:
        analysis, fit = self.analysis, self.fit
        return [
            validation_summary.build_validation_summary(analysis, fit),
            *build_contingency_page(analysis, fit, None, self.value),
        ]

    def to_record(self) -> dict[str, Any]:
        return serialize_contingency(self.analysis, self.fit, self.value)

    def to_frames(self) -> dict[str, pd.DataFrame]:
        return {"rates": pd.DataFrame(self.to_record()["rates"])}
