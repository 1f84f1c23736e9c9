"""Builds the timeline page of prices: returns by trend, emerging trends, and a stock's and a portfolio's bands.

A trend is a cluster's common factor. A stock's blend is its loadings on the trends, normalized to sum to 1. Bands are
the layers of a stacked chart.
"""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from ..analysis import Analysis, require_panel
from ..decomposition import Decomposition
from ..diagnostics import format_count, format_truncated_list
from ..labeling import format_cluster_title, get_cluster_id
from ..timeline import (
    MONTHS_PER_PERIOD,
    SIGNIFICANCE_LEVEL,
    EmergingTrend,
    PortfolioRisk,
    PriceTimeline,
    format_period,
)
from .band_charts import build_band_chart_blocks
from .blocks import (
    Block,
    Cell,
    Column,
    Heading,
    Page,
    Paragraph,
    Span,
    TableBlock,
    Trace,
    build_muted_paragraph,
    get_cluster_style,
)
from .cluster_tables import build_cluster_column, build_cluster_title_span
from .formatters import build_item_title_span, format_integer_percent, format_percent
from .growth_charts import build_auto_scaled_chart, draw_sparkline
from .period_tables import (
    build_period_columns,
    build_period_export_table,
    build_sortable_table,
    select_displayed_columns,
)
from .timeline_view import TimelineView

# The absolute quarterly returns from which a cell gets each shade. They scale with the root of the period's length.
HEAT_MAP_THRESHOLDS = np.array([0.02, 0.05, 0.1])
MIN_JUMP_EFFECT = 0.01  # on a trend's return; the heat map rounds to whole percentages
SPARKLINE_WIDTH = 12
PATH_CHART_HEIGHT = 14
CHARTED_PATH_COUNT = 3  # from each end of the sorted table
MAX_LISTED_MEMBERS, MAX_LISTED_SECTORS = 20, 4
MAX_LISTED_RISK_TRENDS = 6
MARKET_NAME, SPECIFIC_RISK_NAME = "the market", "security-specific"
EMERGING_CAVEAT = (
    "This is co-movement beyond what the trends explain, and no forecast of returns. The search overstates it: "
    "in tests on past prices, about half of the correlation lasted into the next quarter."
)


@dataclass(frozen=True, eq=False)
class PriceTimelinePresenter:
    """Formats `timeline`, which is that of the clustering `fit` of `analysis`."""

    analysis: Analysis
    fit: Decomposition
    timeline: PriceTimeline
    fitted_to: date  # the last date of the prices on which the baskets were fitted

    @property
    def labels(self) -> list[int]:
        return list(self.fit.cluster_sizes)

    def build_page(self, view: TimelineView | None = None) -> Page:
        """Return the page under `view` or, for printing, with the returns both less the market and with it."""
        views = [view] if view else [TimelineView(), TimelineView(is_relative=False)]
        tables = [self._build_returns_table(table_view) for table_view in views]
        page: list[Block] = [self._build_headline(), *self._build_emerging_headline()]
        for table_view, table in zip(views, tables, strict=True):
            page += [
                Heading(f"Returns by trend, {'less' if table_view.is_relative else 'with'} the market"),
                table,
            ]
        return [
            *page,
            self._describe_hindsight(),
            *self._build_jump_warning(),
            *self._build_emerging_blocks(),
            *self._build_item_blocks(),
            *self._build_risk_blocks(views[0]),
            *self._build_path_blocks(views[0], [self.labels[row] for row in tables[0].row_indices[:-1]]),
        ]

    def _compute_displayed_returns(self) -> np.ndarray:
        """Return the trends' and then the market's returns in each period, followed by the last year's, if any."""
        timeline = self.timeline
        returns = np.vstack([timeline.trend_returns[self.labels], timeline.market_returns])
        if (year_returns := timeline.compute_trailing_year_returns()) is None:
            return returns
        return np.column_stack([returns, np.append(year_returns[0][self.labels], year_returns[1])])

    def count_value_columns(self) -> int:
        return self._compute_displayed_returns().shape[1]

    def _build_headline(self) -> Paragraph:
        returns = self._compute_displayed_returns()
        excess_returns = returns[:-1, -1] - returns[-1, -1]
        span = "year" if returns.shape[1] > len(self.timeline.end_indices) else self.timeline.period
        parts: list[Cell] = [Span(f"In the last {span}, against the market: ", "strong")]
        for row in dict.fromkeys([excess_returns.argmax(), excess_returns.argmin()]):
            title = build_cluster_title_span(self.analysis, self.fit, self.labels[row])
            parts += [", " if parts[1:] else "", title, f" {excess_returns[row]:+z.0%}"]
        return Paragraph(*parts, ".")

    def _build_emerging_headline(self) -> Page:
        """Return one line on the strongest emerging trend, because the list may be off a small screen."""
        if not (trends := self.timeline.emerging_trends):
            return []
        title = Span(f"Emerging since {trends[0].start_date:%Y-%m}: ", "strong")
        remainder = f" Below: {format_count(len(trends) - 1, 'other set')}." if trends[1:] else ""
        return [Paragraph(title, f"{format_truncated_list(trends[0].items, 4)}.{remainder}")]

    def _build_returns_table(self, view: TimelineView) -> TableBlock:
        timeline, returns = self.timeline, self._compute_displayed_returns()
        period_count = len(timeline.end_indices)
        if view.is_relative:
            returns[:-1] -= returns[-1]
        format_cell = partial(_format_heat_map_cell, MONTHS_PER_PERIOD[timeline.period])
        columns = build_period_columns(
            timeline.end_dates, timeline.period, returns[:, :period_count], format_cell
        )
        if returns.shape[1] > period_count:
            columns.append(Column("1 year", returns[:, -1], partial(_format_heat_map_cell, 12), "right"))
        name = "relative-returns" if view.is_relative else "returns"
        table = build_sortable_table(
            name, self._build_trend_column(MARKET_NAME), columns, view, len(self.labels)
        )
        paths = np.log([*self._compute_paths(view, self.labels), timeline.market_growth])
        sparklines = [
            Span(draw_sparkline(path, SPARKLINE_WIDTH), get_cluster_style(label))
            for path, label in zip(paths, [*self.labels, -1], strict=True)
        ]
        path_column = Column(
            f"since {timeline.dates[0].item():%Y}",
            sparklines,
            lambda sparkline: sparkline,
            drop_priority=1,
            exporter=lambda sparkline: sparkline.text,
            is_monospace=True,
        )
        return replace(table, columns=[*table.columns, path_column])

    def _build_trend_column(self, *other_names: str, labels: list[int] | None = None) -> Column:
        """Return the titles of `labels`, by default all, followed by `other_names`."""
        titles = [build_cluster_title_span(self.analysis, self.fit, label) for label in labels or self.labels]
        titles += [Span(name, "muted") for name in other_names]
        return Column("trend", titles, lambda title: title, exporter=lambda title: title.text, min_width=12)

    def _compute_paths(self, view: TimelineView, labels: list[int]) -> np.ndarray:
        """Return the growth of 1 in each of the trends `labels`, as a ratio to the market's if `view` is relative."""
        return self.timeline.trend_growth[labels] / (self.timeline.market_growth if view.is_relative else 1)

    def _describe_hindsight(self) -> Paragraph:
        last_date = self.timeline.end_dates[-1]
        subject = "these returns" if self.fitted_to >= last_date else "the returns up to then"
        return build_muted_paragraph(
            f"The baskets were fitted on prices up to {self.fitted_to}, so {subject} carry hindsight. Each basket, "
            f"and the market of all stocks in equal parts, is rebalanced monthly. The last period ends on {last_date}."
        )

    def _build_jump_warning(self) -> Page:
        """Return a warning if a price jump that may be a data error visibly changes a trend's return."""
        panel, timeline, entries = require_panel(self.analysis), self.timeline, []
        for row, column in panel.locate_doubtful_jumps():
            jump = np.expm1(panel.log_prices[row, column + 1] - panel.log_prices[row, column])
            period_name = format_period(panel.dates[column + 1].item(), timeline.period)
            entries += [
                f"{get_cluster_id(self.analysis, self.fit, label)} in {period_name} "
                f"({effect:+.0%} from {panel.items[row]})"
                for label in self.labels
                if abs(effect := timeline.basket_weights[label, row] * jump) >= MIN_JUMP_EFFECT
            ]
        text = (
            f"These returns include a jump that may be a split or a fault: {format_truncated_list(entries)}."
        )
        return [Paragraph(Span(text, "warn"))] if entries else []

    def _build_path_blocks(self, view: TimelineView, sorted_labels: list[int]) -> Page:
        labels = sorted({*sorted_labels[:CHARTED_PATH_COUNT], *sorted_labels[-CHARTED_PATH_COUNT:]})
        traces = [
            Trace(
                format_cluster_title(self.analysis, self.fit, label),
                self.timeline.dates,
                100 * path,
                get_cluster_style(label),
            )
            for label, path in zip(labels, self._compute_paths(view, labels), strict=True)
        ]
        chart = build_auto_scaled_chart(
            "Against the market" if view.is_relative else "With the market", traces
        )
        heading = (
            "Paths" if len(labels) == len(sorted_labels) else "Paths of the table's first and last trends"
        )
        return [Heading(heading), replace(chart, height=PATH_CHART_HEIGHT)]

    def _build_emerging_blocks(self) -> Page:
        heading, trends = Heading("Emerging trends"), self.timeline.emerging_trends
        if trends is None:
            return [heading, Paragraph("Not tested: there are too few stocks or too few dates.")]
        if not trends:
            text = "None. No set of stocks has lately moved together beyond the trends, tested at the {:.0%} level."
            return [heading, Paragraph(text.format(SIGNIFICANCE_LEVEL))]
        bullets = [Paragraph(*self._describe_emerging_trend(trend), bullet="• ") for trend in trends]
        return [heading, *bullets, build_muted_paragraph(EMERGING_CAVEAT)]

    def _describe_emerging_trend(self, trend: EmergingTrend) -> list[Cell]:
        parts: list[Cell] = [
            Span(f"Since about {trend.start_date}: ", "strong"),
            f"{format_truncated_list(trend.items, MAX_LISTED_MEMBERS)}. Their residual correlation rose from "
            f"{trend.correlation_before:z.2f} to {trend.correlation_now:z.2f} (p={trend.p_value:.2f}).",
        ]
        if sector_counts := self._count_sectors(trend):
            sectors = [f"{sector} ({count})" for sector, count in sector_counts.items()]
            parts.append(f" Sectors: {format_truncated_list(sectors, MAX_LISTED_SECTORS)}.")
        if risk := self.timeline.portfolio_risk:
            held_items = [item for item in trend.items if item in risk.weights_by_item]
            held_text = f"{format_percent(risk.sum_weights(trend.items))} of the portfolio is in it"
            parts.append(
                Span(f" {held_text}: {format_truncated_list(held_items)}.", "warn")
                if held_items
                else " The portfolio holds none of them."
            )
        return parts

    def _count_sectors(self, trend: EmergingTrend) -> dict[str, int]:
        dataset = self.analysis.dataset
        sectors = dataset.text_data[dataset.sector_column][list(trend.items)] if dataset.sector_column else ()
        return dict(Counter(filter(None, sectors)).most_common())

    def serialize_emerging_trends(self) -> list[dict[str, Any]]:
        """Return a JSON record for each emerging trend. `held` is None without holdings."""
        risk = self.timeline.portfolio_risk
        return [
            {
                "items": list(trend.items),
                "since": trend.start_date,
                "correlation_before": trend.correlation_before,
                "correlation_now": trend.correlation_now,
                "p": trend.p_value,
                "sectors": self._count_sectors(trend),
                "held": risk and risk.sum_weights(trend.items),
            }
            for trend in self.timeline.emerging_trends or ()
        ]

    def _build_item_blocks(self) -> Page:
        item, blends = self.timeline.item, self.timeline.blends
        if item is None or blends is None:
            return []
        chart = build_band_chart_blocks(self.analysis, self.fit, "Its blend", self._end_dates, blends)
        return [
            Heading(f"{build_item_title_span(self.analysis.dataset, item).text} through time"),
            *(chart or [Paragraph("It follows a trend in fewer than two of these periods.")]),
            *([self._describe_window()] if chart else []),
        ]

    def _build_risk_blocks(self, view: TimelineView) -> Page:
        if (risk := self.timeline.portfolio_risk) is None:
            return []
        fractions = risk.trend_risk_fractions
        chart = build_band_chart_blocks(
            self.analysis, self.fit, "Share of its variance", self._end_dates, fractions, SPECIFIC_RISK_NAME
        )
        coverage_text = (
            f"The data covers {format_integer_percent(risk.coverage)} of the portfolio, and the rest is taken to "
            "behave alike."
        )
        return [
            Heading("Today's portfolio: risk by trend"),
            *([Paragraph(Span(coverage_text, "warn"))] if risk.coverage < 1 else []),
            *chart,
            self._build_risk_table(risk, view),
            self._describe_window(),
        ]

    def _build_risk_table(self, risk: PortfolioRisk, view: TimelineView) -> TableBlock:
        """Return the fractions of the variance for the trends that now have the largest, and the volatility."""
        latest_fractions = np.nan_to_num(risk.trend_risk_fractions[-1])
        labels = sorted(self.labels, key=lambda label: -latest_fractions[label])[:MAX_LISTED_RISK_TRENDS]
        columns = build_period_columns(
            self.timeline.end_dates,
            self.timeline.period,
            _stack_risk_rows(risk, labels),
            format_integer_percent,
        )
        marked_column = max(0, (view.marked_column or 0) - (self.count_value_columns() - len(columns)))
        trend_column = self._build_trend_column(SPECIFIC_RISK_NAME, "volatility a year", labels=labels)
        return TableBlock("risk", [trend_column, *select_displayed_columns(columns, marked_column)])

    def _describe_window(self) -> Paragraph:
        window_text = format_count(self.timeline.window_length, "return")
        return build_muted_paragraph(
            f"Each period is measured on the {window_text} up to its end, or fewer at first."
        )

    @property
    def _end_dates(self) -> np.ndarray:
        return self.timeline.dates[self.timeline.end_indices]

    def build_export_tables(self) -> list[TableBlock]:
        """Return every table in full, with a column for each period."""
        timeline, labels, end_dates = self.timeline, self.labels, self.timeline.end_dates
        trend_column = build_cluster_column(self.analysis, self.fit, labels, "trend")
        returns, market_returns = timeline.trend_returns[labels], timeline.market_returns
        records = self.serialize_emerging_trends()
        member_rows = [record | {"item": item} for record in records for item in record["items"]]
        emerging_columns = [
            Column("set", [number for number, record in enumerate(records, 1) for _ in record["items"]]),
            *(
                Column(key, [row[key] for row in member_rows])
                for key in ("item", "since", "correlation_before", "correlation_now", "p")
            ),
        ]
        tables = [
            build_period_export_table(
                "returns",
                [self._build_trend_column(MARKET_NAME)],
                end_dates,
                np.vstack([returns, market_returns]),
            ),
            build_period_export_table(
                "relative-returns", [trend_column], end_dates, returns - market_returns
            ),
            TableBlock("emerging", emerging_columns),
        ]
        if timeline.blends is not None:
            tables.append(
                build_period_export_table("item-blends", [trend_column], end_dates, timeline.blends.T[labels])
            )
        if risk := timeline.portfolio_risk:
            row_header = self._build_trend_column(SPECIFIC_RISK_NAME, "volatility a year")
            tables.append(
                build_period_export_table("risk", [row_header], end_dates, _stack_risk_rows(risk, labels))
            )
        return tables


def _stack_risk_rows(risk: PortfolioRisk, labels: list[int]) -> np.ndarray:
    return np.vstack([risk.trend_risk_fractions.T[labels], risk.specific_risk_fractions, risk.volatility])


def _format_heat_map_cell(month_count: int, simple_return: float) -> Span:
    """Return `simple_return`, earned over `month_count` months, in the style of its sign and size."""
    level = np.count_nonzero(abs(simple_return) >= HEAT_MAP_THRESHOLDS * np.sqrt(month_count / 3))
    return Span(
        f"{simple_return:+z.0%}", f"{'gain' if simple_return > 0 else 'loss'}{level}" if level else "muted"
    )
