"""The `timeline` command, which applies the fitted model of prices or of a dated table period by period.

In its output, `blends` are rolling membership weights, `emerging` lists the emerging trends, and `own` risk is specific
risk. An axis of groups follows the order of `groups`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from ..analysis import Analysis, LineageEntry, require_panel
from ..dataset import DatedTable, Diagnostic
from ..errors import TrendtuiError
from ..io import match_names
from ..messages import Message
from ..monitoring import check_has_clusters, get_fitted_model
from ..pipeline.comparison import compare_analyses
from ..pipeline.filtering import resolve_new_items_filter
from ..progress import ProgressMonitor
from ..reporting.blocks import Chart, Page, TableBlock
from ..reporting.cluster_tables import serialize_clusters
from ..reporting.price_timeline_page import PriceTimelinePresenter
from ..reporting.table_timeline_page import TableTimelinePresenter
from ..reporting.validation_summary import build_validation_summary
from ..timeline import (
    ABSENT_LABEL,
    PriceTimeline,
    TableTimeline,
    compute_price_timeline,
    compute_table_timeline,
    list_period_end_dates,
)
from .result import CommandResult

EMERGING_COLUMNS = ["items", "since", "correlation_before", "correlation_now", "p", "sectors", "held"]


def prepare_command(analysis: Analysis, monitor: ProgressMonitor, earlier: Analysis | None = None) -> None:
    if analysis.preprocessed.panel:
        _resolve_item(analysis, analysis.preprocessed.items)
    else:
        _require_dated_table(analysis)


def compute_result(
    analysis: Analysis, monitor: ProgressMonitor, earlier: Analysis | None = None
) -> "PriceTimelineResult | TableTimelineResult":
    """Return the timeline of `analysis`, under the model of `earlier` if that is given."""
    if earlier:
        earlier, comparison = compare_analyses(earlier, analysis, monitor)
        analysis = comparison.later
    check_has_clusters(analysis.selected_fit)
    if analysis.preprocessed.panel:
        item = _resolve_item(analysis, analysis.preprocessed.items)
        return PriceTimelineResult(analysis, compute_price_timeline(analysis, item, monitor))
    timeline = _compute_table_timeline(analysis, _require_dated_table(analysis), earlier, monitor)
    return TableTimelineResult(
        analysis, replace(timeline, item=_resolve_item(analysis, timeline.items)), earlier
    )


def build_size_history_chart(
    analysis: Analysis, monitor: ProgressMonitor, earlier: Analysis | None = None
) -> Chart | None:
    """Return each cluster's size by period, or None unless `analysis` is of a table with rows in several periods.

    `analysis` must be clustered. `earlier` is the analysis whose model gave it those clusters, if there is one.
    """
    table = analysis.dataset.dated_table
    if table is None or len(list_period_end_dates(analysis, table)) < 2 or not analysis.selected_fit.clusters:
        return None
    if analysis.results.lineage[-1].origin != LineageEntry.TRANSFERRED:
        earlier = None
    timeline = _compute_table_timeline(analysis, table, earlier, monitor)
    return TableTimelineResult(analysis, timeline, earlier).presenter.build_size_chart()


def _compute_table_timeline(
    analysis: Analysis, table: DatedTable, earlier: Analysis | None, monitor: ProgressMonitor
) -> TableTimeline:
    """Prefer the model of `earlier`, because a transferred model has lost the clusters that are now empty."""
    model_analysis = resolve_new_items_filter(earlier, analysis.dataset) if earlier else analysis
    model = get_fitted_model(model_analysis, model_analysis.selected_fit)
    return compute_table_timeline(model, analysis, table, monitor)


def _require_dated_table(analysis: Analysis) -> DatedTable:
    """Return the source of the table of `analysis`, or raise `TrendtuiError` unless it spans several periods."""
    name, period = analysis.dataset.name, analysis.config.timeline.period
    if (table := analysis.dataset.dated_table) is None:
        raise TrendtuiError(
            Message(
                "A saved analysis holds only one date of its table. Open the dated table, and pass the analysis "
                "with --since."
                if analysis.config.source.is_archive
                else "{name} has one row for each item, so it has no timeline. That needs prices, or a table with a "
                "date column and a row for each item and date.",
                name=name,
            )
        )
    if len(list_period_end_dates(analysis, table)) < 2:
        template = (
            "All rows of {name} are in one {period}. Pass a shorter --period or a later --to, or add rows."
        )
        raise TrendtuiError(Message(template, name=name, period=period))
    return table


def _resolve_item(analysis: Analysis, items: tuple[str, ...]) -> str | None:
    """Return the one of `items` that `--item` names, or None if it is unset. Raise `TrendtuiError` if none does."""
    if not (name := analysis.config.timeline.item):
        return None
    if item := match_names([name], items).get(name):
        return item
    if match_names([name], analysis.dataset.items):
        hint = Message(
            " It is in the data, but has gaps, or is left out by --exclude, --where, --from or --to."
        )
    else:
        close_matches = get_close_matches(name.upper(), items, 1)
        hint = Message(" Did you mean {item}?", item=close_matches[0]) if close_matches else Message()
    template = "--item {name} is not among the items analysed in {dataset}.{hint}"
    raise TrendtuiError(Message(template, name=name, dataset=analysis.dataset.name, hint=hint))


class PriceTimelineResult(CommandResult[PriceTimeline]):
    default_table = "returns"

    @property
    def presenter(self) -> PriceTimelinePresenter:
        fit_dates = [
            entry.as_of for entry in self.analysis.results.lineage if entry.origin != LineageEntry.TRANSFERRED
        ]
        fitted_to = fit_dates[-1] if fit_dates else None
        return PriceTimelinePresenter(
            self.analysis, self.fit, self.value, fitted_to or require_panel(self.analysis).dates[-1].item()
        )

    def build_page(self) -> Page:
        return [build_validation_summary(self.analysis, self.fit), *self.presenter.build_page()]

    def build_export_tables(self) -> list[TableBlock]:
        return self.presenter.build_export_tables()

    def get_diagnostics(self) -> tuple[Diagnostic, ...]:
        risk = self.value.portfolio_risk
        return super().get_diagnostics() + (risk.diagnostics if risk else ())

    def to_record(self) -> dict[str, Any]:
        timeline, presenter, labels = self.value, self.presenter, self.presenter.labels
        items = self.analysis.preprocessed.items
        record = {
            "verdict": self.validation_level,
            "groups": serialize_clusters(self.analysis, self.fit),
            "period": timeline.period,
            "periods": timeline.end_dates,
            "returns": timeline.trend_returns[labels].tolist(),
            "market": timeline.market_returns.tolist(),
            "money_weights": [
                {items[index]: float(weights[index]) for index in np.flatnonzero(weights)}
                for weights in timeline.basket_weights[labels]
            ],
            "fitted_to": presenter.fitted_to,
            "emerging": presenter.serialize_emerging_trends(),
            "emerging_tested": timeline.emerging_trends is not None,
        }
        if timeline.blends is not None:
            record |= {"item": timeline.item, "blends": timeline.blends[:, labels].tolist()}
        if risk := timeline.portfolio_risk:
            record["portfolio"] = {
                "volatility": risk.volatility.tolist(),
                "by_trend": risk.trend_risk_fractions.T[labels].tolist(),
                "own_risk_share": risk.specific_risk_fractions.tolist(),
                "coverage": risk.coverage,
            }
        return record

    def to_frames(self) -> dict[str, pd.DataFrame]:
        """Return the frames by name. `blends` has no rows without `--item`, nor has `risk` without holdings."""
        timeline, labels, risk = self.value, self.presenter.labels, self.value.portfolio_risk
        periods, columns = _build_period_index(timeline.end_dates), pd.Index(labels, name="label")

        def build_frame(values: np.ndarray | None) -> pd.DataFrame:
            if values is None:
                return pd.DataFrame(index=periods[:0], columns=columns, dtype=float)
            return pd.DataFrame(values[:, labels], periods, columns)

        return {
            "returns": build_frame(timeline.trend_returns.T),
            "market": pd.DataFrame({"return": timeline.market_returns}, periods),
            "emerging": pd.DataFrame(self.presenter.serialize_emerging_trends(), columns=EMERGING_COLUMNS),
            "blends": build_frame(timeline.blends),
            "risk": build_frame(risk.trend_risk_fractions if risk else None).assign(
                own=risk.specific_risk_fractions if risk else np.nan,
                volatility=risk.volatility if risk else np.nan,
            ),
        }


@dataclass(frozen=True, eq=False)
class TableTimelineResult(CommandResult[TableTimeline]):
    earlier: Analysis | None = None  # the analysis whose model and names apply, if it is not `analysis`

    default_table = "sizes"

    @property
    def presenter(self) -> TableTimelinePresenter:
        model_analysis = self.earlier or self.analysis
        return TableTimelinePresenter(
            model_analysis, model_analysis.selected_fit, self.value, self.analysis.dataset
        )

    def build_page(self) -> Page:
        return [build_validation_summary(self.analysis, self.fit), *self.presenter.build_page()]

    def build_export_tables(self) -> list[TableBlock]:
        return self.presenter.build_export_tables()

    def get_diagnostics(self) -> tuple[Diagnostic, ...]:
        return super().get_diagnostics() + self.value.diagnostics

    def to_record(self) -> dict[str, Any]:
        timeline, presenter = self.value, self.presenter
        return {
            "verdict": self.validation_level,
            "groups": serialize_clusters(presenter.analysis, presenter.fit),
            "period": timeline.period,
            "periods": timeline.end_dates,
            "sizes": timeline.count_members(presenter.labels).tolist(),
            "unassigned": timeline.count_members([-1])[0].tolist(),
            "items": timeline.items,
            "labels": np.where(timeline.labels == ABSENT_LABEL, np.array(None), timeline.labels).tolist(),
            "transitions": self._serialize_transitions(),
        }

    def _serialize_transitions(self) -> list[dict[str, Any]]:
        return [
            {
                "period": end_date,
                "from": None if earlier_label == ABSENT_LABEL else earlier_label,
                "to": None if later_label == ABSENT_LABEL else later_label,
                "count": item_count,
            }
            for end_date, earlier_label, later_label, item_count in self.value.transitions
        ]

    def to_frames(self) -> dict[str, pd.DataFrame]:
        timeline, labels = self.value, self.presenter.labels
        periods = _build_period_index(timeline.end_dates)
        item_labels = pd.DataFrame(
            timeline.labels, pd.Index(timeline.items, name="item"), periods, dtype="Int64"
        )
        transitions = pd.DataFrame(self._serialize_transitions(), columns=["period", "from", "to", "count"])
        return {
            "sizes": pd.DataFrame(timeline.count_members(labels).T, periods, pd.Index(labels, name="label")),
            "labels": item_labels.mask(timeline.labels == ABSENT_LABEL),
            "transitions": transitions.astype({"period": periods.dtype, "from": "Int64", "to": "Int64"}),
        }


def _build_period_index(end_dates: Iterable[date]) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(list(end_dates), name="period")
