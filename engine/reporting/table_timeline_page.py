"""Builds the timeline page of a dated table: the clusters' sizes, the transitions, and the items' paths."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from ..analysis import Analysis
from ..dataset import Dataset
from ..decomposition import Decomposition
from ..diagnostics import format_count
from ..labeling import format_cluster_title, get_cluster_id
from ..timeline import ABSENT_LABEL, TableTimeline, format_period
from .blocks import (
    Cell,
    Chart,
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
from .formatters import build_item_columns, build_item_title_span
from .growth_charts import MAX_TRACES
from .period_tables import (
    build_period_columns,
    build_period_export_table,
    build_sortable_table,
    select_displayed_columns,
)
from .reason_text import MAX_LISTED_ITEMS, build_truncation_notice
from .timeline_view import TimelineView

HEADLINE_PERIOD_COUNT = 8  # the headline compares the first and last of this many latest periods
SIZE_CHART_HEIGHT = 12
DOMINANT_SIZE_RATIO = (
    4  # beside a cluster this many times as large, the others would share a few lines of the chart
)


@dataclass(frozen=True, eq=False)
class TableTimelinePresenter:
    """Formats `timeline`, whose labels are those of the clustering `fit` of `analysis`."""

    analysis: Analysis
    fit: Decomposition
    timeline: TableTimeline
    dataset: Dataset  # the latest one, which names the items

    @property
    def labels(self) -> list[int]:
        return list(self.fit.cluster_sizes)

    @property
    def _displayed_labels(self) -> list[int]:
        """The labels of the clusters, followed by -1 if any item is ever unassigned."""
        return [*self.labels, -1] if (self.timeline.labels == -1).any() else self.labels

    def count_value_columns(self) -> int:
        return len(self.timeline.end_dates)

    def build_page(self, view: TimelineView | None = None) -> Page:
        view, timeline = view or TimelineView(), self.timeline
        note = (
            f"One fixed model assigns each item by its latest row up to the end of each {timeline.period}. "
            f"The last period ends on {timeline.end_dates[-1]}."
        )
        return [
            self._build_headline(),
            *self._build_item_blocks(timeline.item or view.selected_item),
            Heading("Members by period"),
            self._build_size_table(view),
            replace(self.build_size_chart(), height=SIZE_CHART_HEIGHT),
            build_muted_paragraph(note),
            *self._build_transition_blocks(),
            *self._build_path_blocks(view),
        ]

    def _build_headline(self) -> Paragraph:
        """Return a paragraph on the clusters whose fraction of the items rose and fell most in the latest periods."""
        timeline = self.timeline
        first_index = max(0, len(timeline.end_dates) - HEADLINE_PERIOD_COUNT)
        sizes = timeline.count_members(self.labels)[:, [first_index, -1]]
        totals = np.count_nonzero(timeline.labels[:, [first_index, -1]] != ABSENT_LABEL, axis=0)
        fractions = sizes / totals.clip(min=1)
        # The arcsine stabilizes the variance of a proportion, so the largest cluster's noise does not win.
        changes = np.diff(np.arcsin(np.sqrt(fractions)))[:, 0]
        first_period, last_period = (
            format_period(timeline.end_dates[i], timeline.period) for i in (first_index, -1)
        )
        parts: list[Cell] = [Span(f"From {first_period} to {last_period}:", "strong")]
        for row in dict.fromkeys([changes.argmax(), changes.argmin()]):
            if sizes[row, 0] != sizes[row, 1]:
                parts += [
                    " ",
                    build_cluster_title_span(self.analysis, self.fit, self.labels[row]),
                    " went from {:,} to {:,} members ({:.0%} to {:.0%} of all).".format(
                        *sizes[row], *fractions[row]
                    ),
                ]
        return Paragraph(*parts, f" In all, {totals[0]:,} items then and {totals[1]:,} now.")

    def build_size_chart(self) -> Chart:
        """Return a line for each of the `MAX_TRACES` largest clusters, except one that would flatten all others."""
        timeline, period = self.timeline, self.timeline.period
        sizes = dict(zip(self.labels, timeline.count_members(self.labels), strict=True))
        labels, caption = sorted(sizes, key=lambda label: -sizes[label].max()), f"by {period}"
        if len(labels) > 1 and sizes[labels[0]].min() > DOMINANT_SIZE_RATIO * sizes[labels[1]].max():
            dominant_label = labels.pop(0)
            title = format_cluster_title(self.analysis, self.fit, dominant_label)
            caption += f", without {title} (now {sizes[dominant_label][-1]:,})"
        dates = np.array(timeline.end_dates, "datetime64[D]")
        traces = [
            Trace(
                format_cluster_title(self.analysis, self.fit, label),
                dates,
                sizes[label],
                get_cluster_style(label),
            )
            for label in sorted(labels[:MAX_TRACES])
        ]
        subject = "each group" if len(labels) <= MAX_TRACES else "the largest groups"
        period_names = [format_period(end_date, period) for end_date in timeline.end_dates]
        return Chart(f"Members of {subject}", traces, caption, x_names=period_names, is_zero_based=True)

    def _build_size_table(self, view: TimelineView) -> TableBlock:
        timeline, labels = self.timeline, self._displayed_labels
        sizes = timeline.count_members(labels)
        counts = np.vstack([sizes, sizes.sum(axis=0), timeline.is_relabeled.sum(axis=0)])
        titles = [build_cluster_title_span(self.analysis, self.fit, label) for label in labels]
        titles += [Span("all", "muted"), Span("changed group", "muted")]
        row_header = Column(
            "group", titles, lambda title: title, exporter=lambda title: title.text, min_width=12
        )
        columns = build_period_columns(timeline.end_dates, timeline.period, counts, "{:,}".format)
        return build_sortable_table("sizes", row_header, columns, view, len(self.labels))

    def _build_transition_blocks(self) -> Page:
        """Return the matrix of the changes of label, summed over all consecutive periods."""
        counts = Counter[tuple[int, int]]()
        for transition in self.timeline.transitions:
            counts[transition.earlier_label, transition.later_label] += transition.item_count
        if not counts:
            return [Heading("Transitions"), Paragraph("No item changed group, entered or left.")]
        labels = [*self._displayed_labels, ABSENT_LABEL]
        row_header = Column(
            "from",
            labels,
            lambda label: self._build_title_span(label, "entered"),
            exporter=lambda label: self._build_title_span(label, "entered").text,
            min_width=12,
        )
        columns = [
            Column(
                {ABSENT_LABEL: "left", -1: "to none"}.get(label) or f"to {self._build_id_span(label).text}",
                [counts[earlier_label, label] for earlier_label in labels],
                lambda count: f"{count:,}" if count else Span("·", "muted"),
                "right",
                header_style=get_cluster_style(label),
            )
            for label in labels
        ]
        return [
            Heading("Transitions from one period to the next, in total"),
            TableBlock("transition-totals", [row_header, *columns]),
            build_muted_paragraph(
                "They include borderline cases, which `compare` tells apart from clear moves."
            ),
        ]

    def _build_path_blocks(self, view: TimelineView) -> Page:
        """Return the labels of the items that changed cluster, the most recent changes first."""
        timeline = self.timeline
        last_change_indices = (timeline.is_relabeled * np.arange(len(timeline.end_dates))).max(axis=1)
        changed_count = int(np.count_nonzero(last_change_indices))
        rows = np.lexsort((timeline.is_relabeled.sum(axis=1), -last_change_indices))
        rows = rows[: min(changed_count, MAX_LISTED_ITEMS)]
        if not changed_count:
            return []
        columns = build_period_columns(
            timeline.end_dates, timeline.period, timeline.labels[rows], self._build_id_span
        )
        item_columns = build_item_columns(self.dataset, [timeline.items[row] for row in rows])
        return [
            Heading(
                f"Paths of the {format_count(changed_count, 'item')} that changed group, the latest first"
            ),
            TableBlock("paths", [*item_columns, *select_displayed_columns(columns, view.marked_column)]),
            *build_truncation_notice(changed_count, len(rows)),
        ]

    def _build_item_blocks(self, item: str | None) -> Page:
        if item is None or item not in self.timeline.items:
            return []
        return [Paragraph(build_item_title_span(self.dataset, item), ": ", *self._describe_path(item))]

    def _describe_path(self, item: str) -> list[Cell]:
        """Return each run of the labels of `item` with its first period, such as "A Steady from 2015 Q1, then ..."."""
        timeline, parts = self.timeline, list[Cell]()
        path = zip(timeline.labels[timeline.items.index(item)].tolist(), timeline.end_dates, strict=True)
        for label, run in groupby(path, lambda entry: entry[0]):
            if parts or label != ABSENT_LABEL:
                first_period = format_period(next(run)[1], timeline.period)
                parts += [
                    ", then " if parts else "",
                    self._build_title_span(label, "absent"),
                    f" from {first_period}",
                ]
        return [*parts, "."]

    def _build_title_span(self, label: int, absent_text: str) -> Span:
        if label == ABSENT_LABEL:
            return Span(absent_text, "muted")
        return build_cluster_title_span(self.analysis, self.fit, label)

    def _build_id_span(self, label: int) -> Span:
        cluster_id = "" if label == ABSENT_LABEL else get_cluster_id(self.analysis, self.fit, label)
        return Span(cluster_id, get_cluster_style(label))

    def build_export_tables(self) -> list[TableBlock]:
        """Return the sizes and every item's path, with a column for each period, and the transitions by period."""
        timeline, labels = self.timeline, self._displayed_labels
        cluster_ids = np.array(
            [self._build_id_span(label).text for label in range(ABSENT_LABEL, len(self.fit.trends))]
        )
        transitions = timeline.transitions
        transition_columns = [
            Column("period", [transition.end_date for transition in transitions]),
            Column(
                "from", [self._build_title_span(step.earlier_label, "entered").text for step in transitions]
            ),
            Column("to", [self._build_title_span(step.later_label, "left").text for step in transitions]),
            Column("count", [transition.item_count for transition in transitions]),
        ]
        return [
            build_period_export_table(
                "sizes",
                [build_cluster_column(self.analysis, self.fit, labels)],
                timeline.end_dates,
                timeline.count_members(labels),
            ),
            build_period_export_table(
                "paths",
                build_item_columns(self.dataset, timeline.items),
                timeline.end_dates,
                cluster_ids[timeline.labels - ABSENT_LABEL],
            ),
            TableBlock("transitions", transition_columns),
        ]
